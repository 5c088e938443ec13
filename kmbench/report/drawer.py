"""Drawing pages in a child process, which loads matplotlib while the command is still starting."""

import gc
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Self

from kmbench.errors import InputError
from kmbench.process import Died, Process, core_count

Page = Callable[[int], dict[str, bytes]]  # picklable; given the cores to use, returns its files


class Drawer:
    """A context manager that draws a command's pages in turn. With one job, it has no child."""

    def __init__(self, wanted: bool, jobs: int | None = None) -> None:
        self.wanted = wanted
        self._jobs = jobs
        self._child = Process() if wanted and jobs != 1 else None
        self._loading = True
        if self._child:
            self._scratch = tempfile.TemporaryDirectory(prefix="kmbench-")
            self._child.send(_load, self._scratch.name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._child:
            self._child.close()
            self._scratch.cleanup()

    def begin(self, page: Page) -> Iterator[dict[str, bytes]]:
        """Start on a page, if pages are wanted. Return an iterator that waits for its files."""
        if self._child:
            with suppress(Died):  # that is reported once the tables are safe
                if self._loading:
                    self._loading = False
                    self._child.receive()
                self._child.send(_draw, page, core_count(self._jobs))
        return self._files_of(page)

    def _files_of(self, page: Page) -> Iterator[dict[str, bytes]]:
        if self._child:
            try:
                reply = self._child.receive()
            except Died as death:
                raise InputError(f"the tables are saved, but not the page: {death}") from None
            if isinstance(reply, Exception):
                raise reply
            yield reply
        elif self.wanted:
            yield page(1)


# The rest runs in the child.
def _load(scratch: str) -> None:
    tempfile.tempdir = scratch  # the parent clears it, since this process ends by being killed
    gc.disable()  # importing makes many objects, and all of them last
    from kmbench.report import (
        html,
        illustrator,  # noqa: F401 (a page will need them)
    )
    from kmbench.report.figures import rendering

    html.template()
    rendering.warm_up()
    gc.freeze()
    gc.enable()


def _draw(page: Page, cores: int) -> dict[str, bytes] | Exception:
    try:
        return page(cores)
    except Exception as error:
        error.add_note(traceback.format_exc())
        return error
