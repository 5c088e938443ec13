"""The progress of a run, on the terminal or in a log."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from pathlib import Path

from rich.status import Status

from kmbench.cli.console import err, say, show
from kmbench.memory import format_size
from kmbench.report.blocks import Block, Lines, printable
from kmbench.runner.observer import Observer, Progress

_FIRST_ESTIMATE_SECONDS = 2
_ESTIMATE_SECONDS = 15  # the estimate uses the rate over this period
_FIRST_LOG_SECONDS = 10.0
_MIN_ANNOUNCED_BYTES = 20e6  # a smaller file is read within about a second


@cache
def _announce_compiling() -> None:
    """Arrange for one message when this process first compiles a kernel."""
    from kmbench.engine.numba_internals import on_compile

    on_compile(lambda: say("Compiling the algorithms; later runs will reuse them.", err))


@dataclass(frozen=True)
class ConsoleObserver(Observer):
    """Prints what was read, and shows the progress of the trials."""

    describe_builtin_data: bool = True
    describe_files: bool = True
    verbose: bool = False
    _shown: list[Block | str] = field(default_factory=list)
    _spinner: Status = field(default_factory=lambda: err.status("Loading"))

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Show a spinner on a terminal until the first data set has been read."""
        if err.is_terminal:
            self._spinner.start()
        try:
            yield
        finally:
            self._spinner.stop()

    def reading(self, path: Path) -> None:
        if (size := path.stat().st_size) >= _MIN_ANNOUNCED_BYTES:
            say(f"Reading {path.name} ({format_size(size)}).", err)

    def data_loaded(self, description: str, builtin: bool) -> None:
        self._spinner.stop()
        is_wanted = self.describe_builtin_data if builtin else self.describe_files
        if is_wanted:
            say(description)

    def progress(self, name: str) -> AbstractContextManager[Progress]:
        return _trial_progress(name)

    def partial_report(self, blocks: Sequence[Block]) -> None:
        """Print those of the blocks and lines that have not been printed yet."""
        for block in blocks:
            for part in block.lines if isinstance(block, Lines) else [block]:
                if part in self._shown:
                    continue
                if not isinstance(part, str):
                    show([part], self.verbose)
                elif self._shown and isinstance(self._shown[-1], str):
                    say(printable(part))
                else:
                    show([Lines([part])])  # after a blank line
                self._shown.append(part)


@contextmanager
def _trial_progress(name: str) -> Iterator[Progress]:
    """Show a bar on a terminal while trials are missing, or print occasional lines in a log.

    The first update reports the stored trials."""
    from rich import progress

    _announce_compiling()
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[estimate]}"),
        console=err,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        speed_estimate_period=_ESTIMATE_SECONDS,
        disable=not err.is_terminal,
    )

    def end() -> None:
        if bar.live.is_started:
            bar.stop()

    next_log_seconds = _FIRST_LOG_SECONDS

    def update(done: float, total: int) -> None:
        nonlocal next_log_seconds
        if not bar.task_ids:
            if done:
                say(f"{done:,} of {total:,} trials are stored; --fresh runs them again.", err)
            bar.add_task(printable(name), total=total, completed=int(done), estimate="")
            bar.start()
        (task,) = bar.tasks
        elapsed = task.elapsed or 0
        left = task.time_remaining if elapsed > _FIRST_ESTIMATE_SECONDS else None
        estimate = f"about {timedelta(seconds=left)} left" if left else ""
        bar.update(task.id, completed=done, total=total, estimate=estimate)
        if elapsed > next_log_seconds and not err.is_terminal:
            next_log_seconds = 2 * elapsed  # so that a log of hours has a dozen lines
            status = f"{task.percentage:.0f}% after {timedelta(seconds=round(elapsed))}"
            say(", ".join(filter(None, [f"{printable(name)}: {status}", estimate])), err)
        if done == total:
            end()

    try:
        yield update
    finally:
        end()
