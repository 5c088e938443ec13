"""Random numbers for kernels, from SplitMix64 (Steele, Lea and Flood 2014).

A stream is the generator's entire state, an array of one uint64, so it is very fast to create.
"""

import numpy as np

from kmbench.engine.jit import inline

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)  # the state's step: 2^64 over the golden ratio
_MANTISSA_BITS = 53  # the random bits that a float64 can hold
_LAST_BIT = 2.0**-_MANTISSA_BITS  # the spacing of uniform draws


@inline
def scramble(value: np.uint64) -> np.uint64:
    """Return SplitMix64's hash of the value. The shifts and multipliers are the published ones."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


def trial_seeds(seed: int, start: int, stop: int) -> np.ndarray:
    """Return the seeds of trials start to stop. Each depends only on `seed` and its number."""
    base = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    states = base + _GOLDEN_GAMMA * np.arange(start, stop, dtype=np.uint64)
    return scramble.py_func(states)  # the uncompiled function accepts an array


def stream_from(rng: np.random.Generator) -> np.ndarray:
    """Return a new stream, seeded by one draw from NumPy's generator."""
    return rng.bit_generator.random_raw(1)


def uniforms(stream: np.ndarray, count: int) -> np.ndarray:
    """Return the next `count` results of `uniform`. This function is for Python callers."""
    states = stream + _GOLDEN_GAMMA * np.arange(1, count + 1, dtype=np.uint64)
    stream[0] = states[-1]
    return (scramble.py_func(states) >> np.uint64(64 - _MANTISSA_BITS)) * _LAST_BIT


@inline
def uniform(stream: np.ndarray) -> float:
    """Return a random float in [0, 1)."""
    stream[0] += _GOLDEN_GAMMA
    bits = scramble(stream[0]) >> np.uint64(64 - _MANTISSA_BITS)
    return np.int64(bits) * _LAST_BIT


@inline
def random_index(stream: np.ndarray, limit: int) -> int:
    """Return a random integer in [0, limit)."""
    return int(uniform(stream) * limit)


@inline
def fill_normal(stream: np.ndarray, draws: np.ndarray, squares: np.ndarray) -> None:
    """Fill draws with standard normal numbers, by Marsaglia's polar method.

    `squares`, of the same length, is working memory.
    """
    count = 0
    while count < len(draws):  # a branch on each rejection would often be mispredicted
        x, y = 2 * uniform(stream) - 1, 2 * uniform(stream) - 1
        squared_radius = x * x + y * y
        draws[np.uint64(count)], squares[np.uint64(count)] = x, squared_radius
        count += (squared_radius > 0) & (squared_radius < 1)
    for position in range(len(draws)):
        draws[position] *= np.sqrt(-2 * np.log(squares[position]) / squares[position])


@inline
def shuffle_step(stream: np.ndarray, order: np.ndarray, position: int) -> int:
    """Swap a random entry of order[position:] to its front, and return it (a Fisher-Yates step)."""
    other = position + random_index(stream, len(order) - position)
    order[position], order[other] = order[other], order[position]
    return order[position]
