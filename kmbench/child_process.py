"""A child process that calls functions, and that can be killed or can crash without harm.

It exits, together with any processes that it has started, as soon as its parent does."""

import ctypes
import os
import pickle
import signal
import struct
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any, cast

_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_BROKEN_PIPE = OSError, EOFError, pickle.UnpicklingError
# Windows' JOBOBJECT_EXTENDED_LIMIT_INFORMATION: its class, and a value whose only limit is
# JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE.
_JOB_LIMITS_CLASS = 9
_JOB_LIMITS = struct.pack("16xI124x", 0x2000)


class ProcessDied(Exception):
    """The child process ended before it replied."""


class ProcessTimedOut(ProcessDied):
    """The child process was killed at its time limit."""


class ChildProcess:
    """A Python process that starts at once, and runs one call at a time."""

    def __init__(self) -> None:
        path = os.pathsep.join(map(str, sys.path))  # a notebook may have added a Path
        environment = dict.fromkeys(_THREAD_LIMITS, "1") | {"PYTHONPATH": path}
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | environment,
            # On POSIX and on Windows, these keep Ctrl-C from reaching the child.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._requests = cast(IO[bytes], self._child.stdin)
        self._replies = cast(IO[bytes], self._child.stdout)
        self.alive = True

    def call(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        timeout: float | None = None,
        callback: Callable[[Any], None] | None = None,
    ) -> Any:
        """Return the function's result, or raise ProcessTimedOut or ProcessDied.

        With `callback`, the function receives one more argument: a function that passes a message
        to `callback` in this process."""
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            self.kill()

        timer = threading.Timer(timeout or 0, expire)
        timer.daemon = True
        if timeout:
            timer.start()
        try:
            _send((function, arguments, callback is not None), _require_open(self._requests))
            is_result, message = pickle.load(_require_open(self._replies))
            while callback and not is_result:
                callback(message)
                is_result, message = pickle.load(_require_open(self._replies))
            return message
        except _BROKEN_PIPE:
            self.close()
            if expired.is_set():
                raise ProcessTimedOut(f"no result within {timeout:g} s") from None
            code = self._child.returncode
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            raise ProcessDied(f"the process died ({cause})") from None
        finally:
            timer.cancel()

    def kill(self) -> None:
        """Kill the process, and any processes that it has started."""
        self.alive = False
        if self._child.returncode is None:
            _kill_process_group(self._child.pid)
        self._child.kill()

    def close(self) -> None:
        self.kill()
        self._child.wait()
        for pipe in self._requests, self._replies:
            with suppress(OSError):
                pipe.close()


def _kill_process_group(pid: int) -> None:
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)


def _join_windows_job() -> None:
    """Make Windows, which cannot kill a process group, end this process's descendants with it."""
    if sys.platform == "win32":
        kernel32, handle = ctypes.WinDLL("kernel32"), ctypes.c_void_p
        kernel32.CreateJobObjectW.restype = kernel32.GetCurrentProcess.restype = handle
        job = handle(kernel32.CreateJobObjectW(None, None))  # it closes when this process ends
        kernel32.SetInformationJobObject(job, _JOB_LIMITS_CLASS, _JOB_LIMITS, len(_JOB_LIMITS))
        kernel32.AssignProcessToJobObject(job, handle(kernel32.GetCurrentProcess()))


def _require_open(pipe: IO[bytes]) -> IO[bytes]:
    if pipe.closed:  # by another thread
        raise EOFError
    return pipe


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, protocol=5)  # this protocol keeps read-only arrays read-only
    pipe.flush()


def _serve() -> None:
    """Answer calls in the child process. A thread reads them, and notices if the parent exits."""
    _join_windows_job()
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # whatever a plug-in prints must not mix with the replies
    if hasattr(os, "register_at_fork"):  # an open copy of the pipe would hide this process's death
        os.register_at_fork(after_in_child=replies.close)
    calls: SimpleQueue[Any] = SimpleQueue()

    def read_requests() -> None:
        try:
            while True:
                calls.put(pickle.load(requests))
        except (EOFError, pickle.UnpicklingError):
            _kill_process_group(os.getpid())
        except Exception:
            traceback.print_exc()
        os._exit(1)

    threading.Thread(target=read_requests, daemon=True).start()
    try:
        while True:
            function, arguments, has_callback = calls.get()
            if has_callback:
                arguments += (lambda message: _send((False, message), replies),)
            _send((True, function(*arguments)), replies)
    except BrokenPipeError:
        pass
    except BaseException:
        traceback.print_exc()
    os._exit(1)


if __name__ == "__main__":
    _serve()
