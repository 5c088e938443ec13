"""Running a config."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from kmbench.benchmark.result import BenchmarkResult
from kmbench.core.result import Result
from kmbench.runner.config import load_config
from kmbench.runner.execute import Execution, Progress, execute
from kmbench.runner.plan import Plan, make_plan
from kmbench.store.folder import Content, OutputFolder
from kmbench.store.results import claim_folder
from kmbench.store.trial_store import TrialStore

Exporter = Callable[[BenchmarkResult], Iterable[Mapping[str, Content]]]


def run(
    config: str | Path | Mapping[str, Any],
    *,
    out: str | Path | None = None,
    jobs: int | None = None,
    trials: int | None = None,
    seed: int | None = None,
    measure: str | None = None,
    resamples: int | None = None,
    plugins: Iterable[str | Path] = (),
    scheduler: str | None = None,
    fresh: bool = False,
    reuse: bool = False,
) -> BenchmarkResult:
    """Run a config: a path, a shipped config's name or a dict. The options are the command's.

    Nothing is written unless `out` is given. Then the run can resume, and the result is stored
    there for `kmbench.load_result` and `kmbench report`."""
    execution = Execution(jobs, scheduler, fresh, reuse)
    files = [plugins] if isinstance(plugins, str | Path) else plugins
    overrides = {"trials": trials, "seed": seed, "measure": measure, "resamples": resamples}
    loaded = load_config(config, files, **overrides)
    folder = None if out is None else claim_folder(Path(out), "run")
    return run_plan(make_plan(loaded), folder, execution)


def run_plan(
    plan: Plan,
    folder: OutputFolder | None,
    execution: Execution,
    *,
    analyse: Callable[[Result], Result] = lambda result: result,
    progress: Progress | None = None,
    export: Exporter = lambda result: (),
) -> BenchmarkResult:
    """Carry out a plan, and save its result in the folder, if there is one.

    `analyse` adds what must be found while the data is at hand. `export` yields further files,
    which are written together with the result so that all stay in step."""
    with folder or nullcontext():
        store = TrialStore()
        if folder:
            reused = plan.jobs if execution.reuse else ()
            store = TrialStore.open(folder, fresh=execution.fresh, reuse=reused)
        result = BenchmarkResult.of(analyse(execute(plan, store, execution, progress)))
        selections = [(row.trials, row.resamples) for row in (*plan.rows, *plan.proofs)]
        store.save(result, selections, export(result))
    return result
