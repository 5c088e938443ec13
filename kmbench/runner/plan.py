"""From a config to its jobs. All that can be refused is refused here, before any trial."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import version
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import kmbench
from kmbench.core.method import Method
from kmbench.engine.thread_limits import single_threaded
from kmbench.errors import InputError
from kmbench.optimum.proof import can_prove, prover
from kmbench.runner.config import AlgorithmSpec, Config, require_few_trials
from kmbench.runner.dataset_specs import DatasetSpec
from kmbench.runner.prepared import PreparedData, Resampling
from kmbench.stats.measures import measure_for, require_measurable
from kmbench.store.results import NO_TRIALS, TrialRange
from kmbench.store.trial_store import PLUGIN_PREFIX

DEFAULT_DRAWS = 40
FEWEST_SEEDS_PER_DRAW = 2  # with one, the seeds' noise would pass for that of the samples
MOST_SEEDS_PER_DRAW = 10
TRIALS_FOR_EACH_SEED = 10  # so that a row's draws cost about twice its trials
# Unless the config says otherwise, the samples are drawn only where that is cheap:
CHEAP_SAMPLES = 10_000
CHEAP_CELLS_READ = 20_000_000  # these two hold where the pipeline must be refitted
CHEAP_CELLS_KEPT = 3_000_000
# and only where half of them can still be clustered.
FEWEST_SAMPLES_PER_CLUSTER = 4


@dataclass(frozen=True)
class Job:
    """The trials of one method on one data set at one k. Rows that are alike share a job."""

    key: str  # the hash of everything that its trials depend on
    data: int  # its place in `Plan.datasets`
    method: Method
    k: int
    seed: int
    timeout: float | None
    count: int
    resampling: Resampling | None = None  # None: on all the samples


class PlannedRow(NamedTuple):
    data: PreparedData
    entry: AlgorithmSpec
    k: int
    trials: TrialRange
    resamples: TrialRange
    known_sse: float


@dataclass
class Plan:
    """The rows of a result, and the jobs that will fill them."""

    manifest: dict[str, Any]  # the name and the config; the run adds the rest
    seed: int
    timeout: float | None = None
    resample_only_if_cheap: bool = False
    show_planar_trials: bool = False  # keep the labels of each row's typical and worst trial
    datasets: list[PreparedData] = field(default_factory=list)
    rows: list[PlannedRow] = field(default_factory=list)
    proofs: list[PlannedRow] = field(default_factory=list)
    jobs: dict[str, Job] = field(default_factory=dict)

    def add_row(
        self,
        data: PreparedData,
        entry: AlgorithmSpec,
        k: int,
        resampling: Resampling | None = None,
        known_sse: float = np.nan,
    ) -> None:
        entry.method.check(data.problem, k)
        if data not in self.datasets:
            self.datasets.append(data)
        trials = self._add_job(data, entry.method, k, entry.trials, None)
        resamples = NO_TRIALS
        if resampling:
            count = resampling.draws * resampling.seeds_per_subsample
            resamples = self._add_job(data, entry.method, k, count, resampling)
        self.rows.append(PlannedRow(data, entry, k, trials, resamples, known_sse))

    def add_proof(self, data: PreparedData, k: int, seconds: float) -> None:
        """Plan a lower bound on the SSE of a data set that has rows at this k."""
        method = prover().configure({"seconds": seconds})
        method.check(data.problem, k)
        trial = self._add_job(data, method, k, 1, None)
        self.jobs[trial.key] = replace(self.jobs[trial.key], timeout=None)  # it has its own
        self.proofs.append(
            PlannedRow(data, AlgorithmSpec(method.name, method, 1), k, trial, NO_TRIALS, np.nan)
        )

    def _add_job(
        self, data: PreparedData, method: Method, k: int, count: int, resampling: Resampling | None
    ) -> TrialRange:
        if not count:
            return NO_TRIALS
        facts: list[Any] = [data.sha256, k, self.seed]
        facts += [method.name, method.parameters, method.external_code]
        if resampling:  # more draws carry on from fewer, so their number is no part of the key
            facts += [data.origin, vars(replace(resampling, draws=0))]
        digest = hashlib.sha256(
            as_json([facts, builtin_code(), library_versions()]).encode()
        ).hexdigest()[:32]
        key = PLUGIN_PREFIX + digest if method.external_code else digest
        if key not in self.jobs or self.jobs[key].count < count:
            place = self.datasets.index(data)
            self.jobs[key] = Job(key, place, method, k, self.seed, self.timeout, count, resampling)
        return TrialRange(key, count, resampling.seeds_per_subsample if resampling else 0)


def make_plan(config: Config, announce: Callable[[str, bool], None] | None = None) -> Plan:
    """Read and preprocess the data, and check each row. `announce` hears each data set's
    description, and whether it is built in."""
    settings = config.settings
    manifest = {"name": config.name, "config": config.as_config()}
    only_if_cheap = settings.resamples is None
    plan = Plan(manifest, settings.seed, settings.timeout, only_if_cheap, show_planar_trials=True)
    with single_threaded():
        for member in config.suite:
            with config.document.at("dataset"):
                raw = member.source.load()
            prepared = []
            for pipeline, steps in config.pipelines.items():
                with config.document.at("preprocess" if steps else "dataset"):
                    prepared.append(PreparedData(raw, pipeline, steps))
                if announce:
                    announce(prepared[-1].description, raw.builtin)
            for data in prepared:
                _add_rows(plan, config, member, data, all(map(_is_cheap_to_draw, prepared)))
    with config.document.at():
        require_measurable(settings.measure, any(data.info.classes for data in plan.datasets))
        require_few_trials(sum(job.count for job in plan.jobs.values()))
    if len(ks := {row.k for row in plan.rows}) == 1:
        plan.manifest["config"]["k"] = ks.pop()
    return plan


def _add_rows(
    plan: Plan, config: Config, member: DatasetSpec, data: PreparedData, cheap: bool
) -> None:
    name, classes = data.info.name, len(data.info.class_sizes)
    if not (member.ks or config.ks or classes):
        raise config.document.error(f"{name} has no labels, so give 'k'", "dataset")
    has_rivals = len(config.entries) * len(config.pipelines) > 1
    useful = has_rivals and measure_for(config.settings.measure, bool(classes)).judged_on_subsamples
    for k, best_sse in zip_longest(member.ks or config.ks or [classes], member.best_sse):
        try:
            data.problem.require_distinct(k)
        except InputError as error:
            place = "dataset" if member.ks else "k"
            raise config.document.error(f"{name}: {error}", place) from None
        draws = config.settings.resamples
        if draws is None:
            divisible = data.problem.n >= FEWEST_SAMPLES_PER_CLUSTER * k
            draws = DEFAULT_DRAWS if useful and cheap and divisible else 0
        for entry in config.entries:
            resampling = Resampling(draws, _seeds_per_draw(entry.trials)) if draws else None
            try:
                plan.add_row(data, entry, k, resampling, best_sse or np.nan)
            except InputError as error:
                message = f"{entry.label} on {name}: {error}"
                raise config.document.error(message, *entry.place) from None
        if config.settings.prove and can_prove():
            try:
                plan.add_proof(data, k, config.settings.prove)
            except InputError as error:
                raise config.document.error(f"{name}: {error}; remove 'prove'", "prove") from None


def _seeds_per_draw(trials: int) -> int:
    seeds = max(trials // TRIALS_FOR_EACH_SEED, FEWEST_SEEDS_PER_DRAW)
    return min(seeds, MOST_SEEDS_PER_DRAW, trials)


def _is_cheap_to_draw(data: PreparedData) -> bool:
    if data.problem.n > CHEAP_SAMPLES:
        return False
    if data.raw is None:
        return True
    return data.raw.X.size <= CHEAP_CELLS_READ and data.problem.X.size <= CHEAP_CELLS_KEPT


@cache
def builtin_code() -> str:
    """Return the hash of the package's source code. It does not depend on the line endings."""
    paths = sorted(Path(kmbench.__file__).parent.rglob("*.py"), key=Path.as_posix)
    source = "\0".join(path.read_text(encoding="utf-8") for path in paths)
    return hashlib.sha256(source.encode()).hexdigest()


@cache
def library_versions() -> dict[str, str]:
    """Return the versions of the libraries whose arithmetic decides a trial."""
    return {name: version(name) for name in ("numpy", "scipy", "numba", "scikit-learn")}


def as_json(value: Any) -> str:
    """Return a value as JSON. A parameter can be an array, and a plug-in's default any object."""
    arrays = np.ndarray | np.generic
    return json.dumps(value, default=lambda x: x.tolist() if isinstance(x, arrays) else repr(x))
