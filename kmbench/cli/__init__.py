"""The commands. Each imports what it needs when it runs, so that --help is instant."""

import gc
import io
import os
import signal
import socket
import sys
import threading
import time

import typer

import kmbench
from kmbench.cli.check import check
from kmbench.cli.cluster import cluster
from kmbench.cli.console import err, say
from kmbench.cli.inspect import inspect
from kmbench.cli.listing import list_names
from kmbench.cli.predict import predict
from kmbench.cli.report import report
from kmbench.cli.run import compare, run
from kmbench.cli.verify import verify
from kmbench.errors import InputError

INTERRUPTED = 130
_GRACE_SECONDS = 1.0

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in run, compare, report, cluster, predict, inspect, check, verify:
    app.command()(command)
app.command("list")(list_names)


def _show_version(asked: bool) -> None:
    if asked:
        say(f"kmbench {kmbench.__version__}")
        raise typer.Exit


@app.callback()
def _overview(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version and exit."
    ),
) -> None:
    """Benchmark k-means algorithms, and find clusters in your own data.

    Exit status: 0 done; 1 a trial failed or a check differs; 2 bad input.

    Example: kmbench run leukemia50
    """


def invoke(arguments: list[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    try:
        app(arguments, prog_name="kmbench")
    except SystemExit as ending:
        return int(ending.code or 0)
    except (InputError, OSError) as error:
        say(f"Error: {error}", err, "red")
        return 2
    except MemoryError:
        advice = "use fewer --jobs, fewer samples or features, or a machine with more"
        say(f"Error: out of memory; {advice}", err, "red")
        return 2
    return 0


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a letter in a name
        sys.stdout.reconfigure(errors="backslashreplace")
    # Importing and compiling create millions of long-lived objects, so collect garbage rarely.
    gc.set_threshold(1_000_000)
    # After Ctrl-C, joblib's resource tracker cleans up, but would also warn of a leak.
    filters = [os.environ.get("PYTHONWARNINGS"), "ignore:resource_tracker"]
    os.environ["PYTHONWARNINGS"] = ",".join(filter(None, filters))
    # The workers provide the parallelism. Once loaded, Apple's Accelerate cannot be limited, and
    # OpenBLAS has started threads that spin, so limit both before NumPy is imported. The worker
    # processes inherit the variables.
    os.environ["VECLIB_MAXIMUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    _enforce_ctrl_c()
    status = invoke()
    if status == INTERRUPTED:
        _exit_interrupted()
    gc.freeze()  # skips the garbage collection that Python would make at exit
    sys.exit(status)


def _enforce_ctrl_c() -> None:
    """Python raises KeyboardInterrupt only once a kernel returns, which can take minutes. So a
    thread also receives the signal, and exits if the orderly shutdown takes too long."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())

    def watch() -> None:
        while reader.recv(1)[0] != signal.SIGINT:
            pass
        time.sleep(_GRACE_SECONDS)
        _exit_interrupted()

    threading.Thread(target=watch, daemon=True).start()


def _exit_interrupted() -> None:
    err.show_cursor()
    say("Interrupted.", err)
    os._exit(INTERRUPTED)  # without waiting for threads that are still in a kernel
