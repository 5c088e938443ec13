"""Labels and the count of distances are the same whatever vectors the CPU has."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest

from kmbench.engine.arrays import kernel_input
from kmbench.engine.lloyd import lloyd_from
from kmbench.estimators import HartiganKMeans, HKMeans


def fingerprint():
    rng = np.random.default_rng(0)
    found = []
    for n, d, k in (100, 9, 3), (20_000, 2, 30), (200_000, 3, 9), (3000, 70, 90), (700, 600, 20):
        X = rng.standard_t(5, (n, d)) + rng.normal(size=(k, d))[rng.integers(k, size=n)]
        state, outcome = lloyd_from(kernel_input(X), X[:k].copy(), None)
        found.append((int(state.labels @ np.arange(n)), outcome.iterations, outcome.distances))
    for d in 30, 100, 200:  # sparse counts, in which many distances tie
        X = rng.poisson(0.05, (600, d))
        for model in HartiganKMeans(60, init="forgy", random_state=0), HKMeans(20):
            found.append(int(model.fit(X).labels_ @ np.arange(600)))
    return str(found)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names an x86 CPU")
@pytest.mark.slow
def test_a_cpu_with_128_bits_and_no_fused_multiply_add_counts_the_same():
    old_cpu = {"NUMBA_CPU_NAME": "nehalem", "NUMBA_CPU_FEATURES": ""}
    environment = os.environ | old_cpu | {"PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, __file__], env=environment, text=True)
    assert printed.strip() == fingerprint()


if __name__ == "__main__":
    print(fingerprint())
