import os
import re
import signal
import subprocess
import sys
import time
from functools import partial

import pytest
import typer

import kmbench
from kmbench.cli import app, invoke
from kmbench.core.result import TIMES

posix_only = pytest.mark.skipif(os.name != "posix", reason="sends signals")

# From its tenth call on it hangs, for as long as the file `hang` exists.
HANGING = """
import itertools, os, time
import kmbench
calls = itertools.count()

@kmbench.algorithm("hanging")
def hanging(X, k, rng):
    if next(calls) >= 10 and os.path.exists("hang"):
        open("started", "w").close()
        time.sleep(600)
    return rng.integers(k, size=len(X))
"""
# Like a kernel, this call releases Python's lock but never looks for signals.
IN_A_KERNEL = """
import hashlib, kmbench.cli
def invoke():
    open("started", "w").close()
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)
kmbench.cli.invoke = invoke
kmbench.cli.main()
"""
IN_JOBLIB_PROCESSES = """
import sys, time, kmbench.cli
from kmbench.parallel import parallel_map
def hang():
    open("started", "w").close()
    time.sleep(600)
kmbench.cli.app.command("hang")(lambda: list(parallel_map(hang, [(), ()], 2, "processes")))
sys.argv[1:] = ["hang"]
kmbench.cli.main()
"""
ACCELERATE_LIMITS = """
import os, sys, kmbench.cli
def invoke():
    print("numpy" in sys.modules, os.getenv("VECLIB_MAXIMUM_THREADS"))
    from kmbench.parallel import parallel_map
    print(*parallel_map(os.getenv, [("VECLIB_MAXIMUM_THREADS",)], 2, "processes"))
os.environ["VECLIB_MAXIMUM_THREADS"] = "8"
kmbench.cli.invoke = invoke
kmbench.cli.main()
"""


def stop(arguments, folder, signal_number):
    """Start Python, and signal it once it has made the file `started`."""
    # A background job inherits an ignored SIGINT, which Python would then leave ignored.
    restore = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, preexec_fn=restore) as run:
        try:
            while not (folder / "started").exists() and run.poll() is None:
                time.sleep(0.02)
            time.sleep(0.2)
            run.send_signal(signal_number)
            errors = run.communicate(timeout=30)[1]  # the pipe stays open while any worker lives
        finally:
            run.kill()
    assert b"Traceback" not in errors and b"Warning" not in errors
    return run.returncode


@pytest.mark.parametrize("command", ["", *typer.main.get_command(app).commands])
def test_every_help_has_an_example(command, capsys):
    assert invoke([*command.split(), "--help"]) == 0
    assert capsys.readouterr().out.count(f"kmbench {command}") > 1  # one is the usage line


def test_running_out_of_memory_is_one_line(monkeypatch, capsys, tmp_path):
    def greedy(*arguments):
        raise MemoryError

    monkeypatch.setattr("kmbench.core.method.Method.fit", greedy)
    assert invoke(["run", "leukemia50", "--out", str(tmp_path)]) == 2
    assert capsys.readouterr().err.splitlines()[-1].startswith("Error: out of memory")


def test_a_closed_pipe_loses_nothing(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = ["run", "leukemia50", "--trials=2", "--no-figures", f"--out={tmp_path}"]
    ended = subprocess.run(
        [sys.executable, "-m", "kmbench", *arguments], stdout=writer, stderr=writer
    )
    os.close(writer)
    assert ended.returncode == 0 and (tmp_path / "trials.csv").exists()


def test_accelerate_is_limited_before_it_loads_and_in_the_workers():
    printed = subprocess.check_output([sys.executable, "-c", ACCELERATE_LIMITS], text=True)
    assert printed.split() == ["False", "1", "1"]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "kmbench", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    names = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in names
    assert not names & {"numba", "numpy", "pandas", "sklearn"}


@posix_only
@pytest.mark.parametrize(("signal_number", "status"), [(signal.SIGINT, 130), (9, -9)])
def test_a_stopped_run_leaves_no_worker_and_resumes(tmp_path, capsys, signal_number, status):
    config, plugin = tmp_path / "c.yaml", tmp_path / "hanging.py"
    config.write_text("dataset: iris\nalgorithms: [kmeans, hanging]\ntrials: 50\nresamples: 0")
    plugin.write_text(HANGING)
    (tmp_path / "hang").touch()
    arguments = ["run", str(config), f"--plugin={plugin}", f"--out={tmp_path}", "-j1"]
    assert stop(["-m", "kmbench", *arguments], tmp_path, signal_number) == status

    assert invoke([*arguments, "--no-figures"]) == 0
    stored = re.search(r"(\d+) of 100 trials are stored", capsys.readouterr().err)
    assert 50 < int(stored[1]) <= 60  # those of kmeans, and some before the plug-in hung
    if signal_number != signal.SIGINT:
        resumed = kmbench.load_result(tmp_path).trials
        whole = kmbench.run(config, plugins=plugin, jobs=1).trials
        assert resumed.drop(columns=TIMES).equals(whole.drop(columns=TIMES))


@posix_only
@pytest.mark.parametrize(("signal_number", "status"), [(signal.SIGINT, 130), (9, -9)])
def test_a_stopped_command_leaves_no_joblib_process(tmp_path, signal_number, status):
    assert stop(["-c", IN_JOBLIB_PROCESSES], tmp_path, signal_number) == status


@posix_only
def test_ctrl_c_does_not_wait_for_a_kernel(tmp_path):
    assert stop(["-c", IN_A_KERNEL], tmp_path, signal.SIGINT) == 130
