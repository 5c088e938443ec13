"""A semidefinite relaxation of k-means, its cutting planes, and a solver-independent bound.

A partition is a matrix Z (n x n), with 1 / size for two samples in one cluster and 0 elsewhere. Its
SSE is <costs, Z>, where the costs are half the squared distances. Peng and Wei (2007) minimise that
over all Z that are positive semidefinite and non-negative, with rows that sum to 1 and trace k.

Every partition also obeys the cuts of Piccialli, Sudoso and Wiegele (2022). The cut (i, j, h) is
Z_ij + Z_ih <= Z_ii + Z_jh. With h = n, a sample that shares no cluster, it is Z_ij <= Z_ii."""

import signal
from collections.abc import Iterator
from time import perf_counter

import numpy as np
import scs
from scipy import sparse
from scipy.linalg import eigvalsh, helmert

# The number of cuts added in each round. More cuts slow the iterations without saving any.
CUTS_PER_SAMPLE = 15
MIN_VIOLATION = 1e-4  # a cut is added only if violated by this fraction of a typical 1 / size
ITERATIONS_PER_ROUND = 60
# The length of the first round with each of SCS's linear solvers, which times an iteration.
FIRST_ITERATIONS = 10
# SCS's `scale`. Where the objective is nearly flat, Z moves slowly and violates no cut for
# thousands of iterations. So a round that has stalled is followed by one of longer steps.
USUAL_SCALE = 0.1
LONG_STEP_SCALE = 0.01
STALLED_FRACTION = 0.9  # a round has stalled if it leaves more than this fraction of the gap
_SIGNS = np.array([1, 1, -1, -1])  # the coefficients of a cut, in the order of `_entries`
# A factor on the usual error bounds of a sum and of LAPACK's eigenvalues, with constants near 1.
_ROUNDING = 8 * np.finfo(float).eps


def partition_matrix(labels: np.ndarray) -> np.ndarray:
    """Return the matrix Z (n x n) of a partition."""
    return (labels[:, None] == labels) / np.bincount(labels)[labels]


def _entries(cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and the columns (each cuts x 4) of the entries of Z in each cut."""
    return cuts[:, [0, 0, 0, 1]], cuts[:, [1, 2, 0, 2]]


def safe_bound(
    costs: np.ndarray, k: int, cuts: np.ndarray, cut_duals: np.ndarray, sign_duals: np.ndarray
) -> float:
    """Return a number below <costs, Z> for every partition, whatever the multipliers are.

    `cut_duals` has a Lagrange multiplier for each cut, and `sign_duals` (n x n) has one for each
    Z_ij >= 0. The Lagrangian can only be below the objective. Z projects on the ones vector
    and on k - 1 directions orthogonal to it, which at best are the lowest eigenvectors."""
    n = len(costs)
    weights, sign_duals = np.fmax(cut_duals, 0)[:, None], np.fmax(sign_duals, 0)
    lagrangian, magnitudes = np.pad(costs - sign_duals, (0, 1)), np.pad(costs + sign_duals, (0, 1))
    with np.errstate(all="ignore"):
        np.add.at(lagrangian, _entries(cuts), weights * _SIGNS)
        np.add.at(magnitudes, _entries(cuts), weights)
        allowance = _ROUNDING * (n + _longest_sum(cuts)) * k
        allowance *= np.linalg.norm(magnitudes)
    if not np.isfinite(allowance):
        return 0.0
    lagrangian = (lagrangian + lagrangian.T)[:n, :n] / 2
    basis = helmert(n)  # spans the vectors orthogonal to the ones vector
    lowest = eigvalsh(basis @ lagrangian @ basis.T)[: k - 1]
    return max(float(lagrangian.sum() / n + lowest.sum() - allowance), 0.0)


def _longest_sum(cuts: np.ndarray) -> int:
    """Return the largest number of cuts that share a sample, which bounds an entry's terms."""
    return int(np.bincount(cuts.ravel()).max(initial=0))


def violated_cuts(Z: np.ndarray, k: int, known: np.ndarray) -> np.ndarray:
    """Return, for each sample, the cuts that Z violates the most, apart from the `known` ones."""
    n = len(Z)
    padded = np.pad(Z, [(0, 0), (0, 1)])
    thresholds = np.where(np.tri(n, n + 1), np.inf, padded + MIN_VIOLATION * k / n)  # for j < h
    found = []
    for i in range(n):
        excess = (Z[i] - Z[i, i])[:, None] + padded[i] - thresholds
        own = known[known[:, 0] == i]
        excess[own[:, 1], own[:, 2]] = 0
        violated = np.flatnonzero(excess > 0)
        worst = violated[np.argsort(-excess.flat[violated])[:CUTS_PER_SAMPLE]]
        found.append(np.c_[np.full(len(worst), i), *np.divmod(worst, n + 1)])
    return np.concatenate(found)


class Relaxation:
    """The relaxation in SCS's standard form, with the current primal and dual solutions.

    SCS's variables are the upper triangle of Z, times sqrt(2) off the diagonal. Its rows are
    the equations, the signs, the cuts and the semidefinite cone, in that order."""

    def __init__(self, costs: np.ndarray, k: int, labels: np.ndarray) -> None:
        n = len(costs)
        self._costs, self._k = costs, k
        self._upper = rows, columns = np.triu_indices(n)
        self._weights = np.where(rows == columns, 1, np.sqrt(0.5))  # from a variable to its entry
        self._variable_index = np.zeros((n, n), int)
        variables = np.arange(len(rows))
        self._variable_index[rows, columns] = self._variable_index[columns, rows] = variables
        basis = helmert(n)
        # SCS is fastest when the norm of the multipliers is about that of Z, which is sqrt(k).
        self._scale = np.sqrt(k) / (np.linalg.norm(basis @ costs @ basis.T) or 1)
        all_rows, all_columns = np.indices((n, n))
        equations = [
            self._rows(all_rows, all_columns, 1),
            self._rows(all_columns[:1], all_columns[:1], 1),
        ]
        self._fixed = sparse.vstack([*equations, -sparse.eye_array(len(rows))])
        self._cuts = np.empty((0, 3), int)
        self._x = partition_matrix(labels)[self._upper] / self._weights
        self._y = np.zeros(self._fixed.shape[0] + len(rows))
        self._step_scale, self._linear_solver = USUAL_SCALE, "qdldl"
        self.bound = 0.0  # the highest lower bound so far

    @property
    def Z(self) -> np.ndarray:
        return (self._x * self._weights)[self._variable_index].clip(0, 1)

    def rounds(self, deadline: float, sse: float) -> Iterator[None]:
        """Raise `bound` towards a known SSE until the deadline, and yield after each round."""
        iterations = FIRST_ITERATIONS
        while iterations > 0:
            began, gap = perf_counter(), sse - self.bound
            solver, slacks = self._set_up(iterations)
            ready = perf_counter()
            solved = self._solve(solver, slacks)
            solving = perf_counter() - ready
            self.bound = max(self.bound, self._safe_bound())
            yield
            if not self._renew_cuts() and solved:
                return  # the relaxation cannot be tightened further
            stalled = sse - self.bound > STALLED_FRACTION * gap
            use_long_steps = stalled and self._step_scale == USUAL_SCALE
            self._step_scale = LONG_STEP_SCALE if use_long_steps else USUAL_SCALE
            overhead = perf_counter() - began - solving
            affordable = iterations * (deadline - perf_counter() - overhead) / solving
            # A factorisation fills in as cuts are added, and cannot be stopped in time.
            if iterations == ITERATIONS_PER_ROUND and ready - began > solving:
                self._linear_solver = "cpu_indirect"
                affordable = min(affordable, FIRST_ITERATIONS)
            iterations = int(min(affordable, ITERATIONS_PER_ROUND))

    def _safe_bound(self) -> float:
        _, sign_duals, cut_duals, _ = self._multipliers()
        signs = (sign_duals * self._weights)[self._variable_index]
        with np.errstate(over="ignore"):
            multipliers = cut_duals / self._scale, signs / self._scale
        return safe_bound(self._costs, self._k, self._cuts, *multipliers)

    def _set_up(self, iterations: int) -> tuple[scs.SCS, np.ndarray]:
        """Return a solver for the current cuts, and the slacks at the current point."""
        n, size = len(self._costs), len(self._x)
        cuts = self._rows(*_entries(self._cuts), _SIGNS)
        A = sparse.vstack([self._fixed, cuts, -sparse.eye_array(size)], format="csc")
        b = np.r_[np.ones(n), self._k, np.zeros(A.shape[0] - n - 1)]
        c = self._costs[self._upper] / self._weights * self._scale
        slacks, inequalities = b - A @ self._x, slice(n + 1, -size)
        slacks[: n + 1] = 0
        slacks[inequalities] = slacks[inequalities].clip(0) * (self._y[inequalities] <= 0)
        solver = scs.SCS(
            {"A": A, "b": b, "c": c},
            {"z": n + 1, "l": size + len(self._cuts), "s": [n]},
            linear_solver=self._linear_solver,
            scale=self._step_scale,
            normalize=False,
            max_iters=iterations,
            eps_abs=1e-9,
            eps_rel=1e-9,
            verbose=False,
        )
        return solver, slacks

    def _solve(self, solver: scs.SCS, slacks: np.ndarray) -> bool:
        """Continue from the current point. Return whether SCS has converged."""
        solution = solver.solve(x=self._x, y=self._y, s=slacks)
        if solution["info"]["status_val"] == scs.SIGINT:  # SCS has intercepted Ctrl-C
            signal.raise_signal(signal.SIGINT)
        if np.isfinite(solution["x"]).all() and np.isfinite(solution["y"]).all():
            self._x, self._y = solution["x"], solution["y"]
        return solution["info"]["status_val"] == scs.SOLVED

    def _renew_cuts(self) -> int:
        """Drop the slack cuts and add violated ones. Return the number of cuts added."""
        equation_duals, sign_duals, cut_duals, cone_duals = self._multipliers()
        kept = cut_duals > 0
        new = violated_cuts(self.Z, self._k, self._cuts[kept])
        self._cuts = np.concatenate([self._cuts[kept], new])
        self._y = np.r_[equation_duals, sign_duals, cut_duals[kept], np.zeros(len(new)), cone_duals]
        return len(new)

    def _multipliers(self) -> list[np.ndarray]:
        return np.split(self._y, np.cumsum([len(self._costs) + 1, len(self._x), len(self._cuts)]))

    def _rows(
        self, rows: np.ndarray, columns: np.ndarray, signs: np.ndarray | int
    ) -> sparse.coo_array:
        """Return a constraint for each row of these indices: the signed sum of those entries."""
        real = columns < len(self._costs)
        variables = self._variable_index[rows[real], columns[real]]
        values = np.broadcast_to(signs, rows.shape)[real] * self._weights[variables]
        shape = len(rows), len(self._weights)
        return sparse.coo_array((values, (np.nonzero(real)[0], variables)), shape)
