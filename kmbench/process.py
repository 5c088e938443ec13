"""A child process that calls functions, and that can be stopped or can die without harm.

The standard pools lose every worker's task when one dies, and the pools that do not leave busy
workers behind when their parent is killed. This child ends as soon as its parent's pipe closes."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any, cast

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
                  "VECLIB_MAXIMUM_THREADS")  # fmt: skip
_BROKEN = OSError, EOFError, pickle.UnpicklingError  # what a pipe to a dead child gives


def core_count(jobs: int | None) -> int:
    """Return how many cores `--jobs` asks for: by default, and for -1, all."""
    if jobs is None or jobs == -1:
        from joblib import cpu_count  # unlike the standard one, it heeds a container's quota

        return cpu_count()
    return jobs


class Died(Exception):
    """The child ended before it replied."""


class TimedOut(Died):
    """The child was stopped at its time limit."""


class Process:
    def __init__(self) -> None:
        path = os.pathsep.join(map(str, sys.path))  # a notebook may have added a Path
        settings = dict.fromkeys(_THREAD_LIMITS, "1") | {"PYTHONPATH": path}
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | settings,
            start_new_session=True,  # Ctrl-C is for the parent
        )
        self._requests = cast(IO[bytes], self._child.stdin)
        self._replies = cast(IO[bytes], self._child.stdout)
        self.alive = True

    def call(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        limit: float | None = None,
        on_note: Callable[[Any], None] | None = None,
    ) -> Any:
        """Return the function's result. Raises TimedOut after `limit` seconds, or Died.

        With `on_note`, the function gets a last argument by which it can call that here."""
        expired = threading.Event()

        def stop() -> None:
            expired.set()
            self.kill()

        timer = threading.Timer(limit or 0, stop)
        timer.daemon = True
        if limit:
            timer.start()
        try:
            self.send(function, *arguments, wants_notes=on_note is not None)
            return self.receive(on_note)
        except Died:
            if expired.is_set():
                raise TimedOut(f"no result within {limit:g} s") from None
            raise
        finally:
            timer.cancel()

    def send(
        self, function: Callable[..., Any], *arguments: Any, wants_notes: bool = False
    ) -> None:
        """Have the child begin a call. Raises Died."""
        try:
            _send((function, arguments, wants_notes), self._open(self._requests))
        except _BROKEN:
            raise self._death() from None

    def receive(self, on_note: Callable[[Any], None] | None = None) -> Any:
        """Wait for the result of the earliest call that has not been received. Raises Died."""
        try:
            is_result, message = pickle.load(self._open(self._replies))
            while on_note and not is_result:
                on_note(message)
                is_result, message = pickle.load(self._replies)
            return message
        except _BROKEN:
            raise self._death() from None

    def _open(self, pipe: IO[bytes]) -> IO[bytes]:
        if pipe.closed:
            raise self._death()
        return pipe

    def _death(self) -> Died:
        """Clear up after the child, and return the error that says how it ended."""
        self.close()
        code = self._child.returncode
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return Died(f"the process died ({cause})")

    def kill(self) -> None:
        self.alive = False
        if hasattr(os, "killpg") and self._child.returncode is None:
            with suppress(OSError):
                os.killpg(self._child.pid, signal.SIGKILL)  # with whatever it has started
        self._child.kill()

    def close(self) -> None:
        self.kill()
        self._child.wait()
        for pipe in self._requests, self._replies:
            with suppress(OSError):
                pipe.close()


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, protocol=5)  # keeps read-only arrays read-only
    pipe.flush()


def _serve() -> None:
    """Answer calls, in the child. A thread listens meanwhile, to notice if the parent goes."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # whatever a plug-in prints must not mix with the replies
    if hasattr(os, "register_at_fork"):  # or a fork would hide this one's death from the parent
        os.register_at_fork(after_in_child=replies.close)
    calls: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                calls.put(pickle.load(requests))
        except (EOFError, pickle.UnpicklingError):
            if hasattr(os, "killpg"):
                os.killpg(os.getpid(), signal.SIGKILL)
        except Exception:
            traceback.print_exc()
        os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    try:
        while True:
            function, arguments, wants_notes = calls.get()
            if wants_notes:
                arguments += (lambda note: _send((False, note), replies),)
            _send((True, function(*arguments)), replies)
    except BrokenPipeError:
        pass
    except BaseException:
        traceback.print_exc()
    os._exit(1)


if __name__ == "__main__":
    _serve()
