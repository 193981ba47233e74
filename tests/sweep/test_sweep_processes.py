"""A sweep's trainers: when they are forked, and that none outlives it."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from filelock import FileLock
from support import ROOT

from dqn_tools.sweep.jobs import Job

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, and forks")
QUICK = (
    (ROOT / "tests/helpers/quick_script.py").read_text(encoding="utf-8").replace('"auto"', '"cpu"')
)
SWEEP = ["sweep", "quick.py", "--out", "out", "--workers", "1"]
TORCH = """
print("imported", file=open("imports", "a"), flush=True)
print("A library's greeting.")
class default_generator:
    seed = staticmethod(int)
"""


@pytest.fixture(autouse=True)
def light_libraries(empty_working_directory, monkeypatch):
    """A script that imports a stand-in for PyTorch, which counts how often that happens."""
    Path("libraries/torch").mkdir(parents=True)
    Path("libraries/torch/__init__.py").write_text(TORCH)
    for name in ("torch/_dynamo", "gymnasium", "tyro"):
        Path(f"libraries/{name}.py").touch()
    Path("quick.py").write_text(f"import torch\n{QUICK}")
    monkeypatch.setenv("PYTHONPATH", f"{Path('libraries').absolute()}:{ROOT}")


def sweep_apart(*words):
    """A sweep in a process of its own, and so with a fork server that finds those stand-ins."""
    command = [sys.executable, "-m", "dqn_tools", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout


def wait_for(condition):
    deadline = time.monotonic() + 120  # Only so that a failure ends.
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except OSError:
        return False


@pytest.fixture
def stuck():
    """Start a sweep whose trainer hangs. Gives it, and the ids of parent, trainer, simulator."""
    started = []

    def start(*flags):
        Path("hang").touch()
        sweep = subprocess.Popen([sys.executable, "-m", "dqn_tools", *SWEEP, *flags])
        started.append(sweep.pid)
        wait_for(lambda: Path("pids").exists() and Path("pids").read_text().endswith("\n"))
        Path("hang").unlink()
        started.extend(map(int, Path("pids").read_text().split()))
        return sweep, *started[1:]

    yield start
    for pid in filter(alive, started):
        os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("flags", [[], ["--no-fork"]])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_nothing_outlives_a_sweep_and_the_next_one_resumes(stuck, tool, name, flags):
    if signal.getsignal(signal.Signals[name]) is signal.SIG_IGN:
        pytest.skip("a sweep would inherit that this signal is ignored")
    sweep, parent, trainer, simulator = stuck("--seeds", "1", *flags)
    sweep.send_signal(signal.Signals[name])
    assert sweep.wait() != 0
    wait_for(lambda: not any(map(alive, [parent, trainer, simulator])))
    status, out, _ = tool(*SWEEP, "--seeds", 1, "--no-fork")
    assert status == 0 and "1 to resume" in out


@pytest.mark.parametrize("victim", [0, 1], ids=["fork server", "trainer"])
def test_a_killed_process_takes_its_run_with_it_and_the_other_runs_go_on(stuck, victim):
    sweep, *family = stuck("--seeds", "1", "2")
    os.kill(family[victim], signal.SIGKILL)
    assert sweep.wait() == 1
    wait_for(lambda: not any(map(alive, family)))
    assert [path.parent.name[:8] for path in Path("out").glob("*/summary.json")] == ["quick__2"]


def test_a_sweep_killed_while_pytorch_loads_starts_no_run():
    slow = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)\n"
    announce = "import os; print(os.getpid(), file=open('server', 'w'), flush=True)\n"
    Path("libraries/torch/__init__.py").write_text(announce + slow + TORCH)
    sweep = subprocess.Popen([sys.executable, "-m", "dqn_tools", *SWEEP], stdout=subprocess.PIPE)
    try:
        wait_for(lambda: Path("server").exists() and Path("server").read_text().endswith("\n"))
    finally:
        sweep.kill()
        sweep.wait()
        Path("go").touch()
    wait_for(lambda: not alive(int(Path("server").read_text())))  # It outlives all its forks.
    sweep.stdout.close()
    assert not Path("calls").exists()


def test_a_second_sweep_never_trains_what_the_first_does(stuck, tool):
    stuck("--seeds", "1", "2")
    status, out, err = tool(*SWEEP, "--seeds", 2, 1)
    assert (status, out) == (1, "") and "another sweep is running these runs" in err
    status, out, _ = tool(*SWEEP, "--seeds", 1, 3, "--no-fork")
    assert status == 1 and "another sweep is running it" in out and "1 finished, 1 failed" in out
    assert len(Path("calls").read_text().splitlines()) == 2


def test_a_job_can_be_stopped_and_is_never_run_twice_at_once():
    Path("hang").touch()
    job, stop = Job(Path("quick.py"), (), Path("out"), "job"), threading.Event()
    stop.set()
    assert "exit status" in job(stop) and not job.finished
    with FileLock(job.log.with_suffix(".lock")):
        assert job().startswith("another sweep is running it. If none is, delete ")


@pytest.mark.parametrize(
    ("flags", "imports"), [([], 1), (["--no-fork"], 3), (["--", "--device", "cuda"], 3)]
)
def test_pytorch_is_imported_once_unless_the_runs_cannot_be_forked(flags, imports):
    status, out = sweep_apart(*SWEEP, "--seeds", 1, 13, 2, *flags)
    assert status == 1 and "exit status 1: error: unlucky" in out and "2 finished" in out
    assert len(Path("imports").read_text().split()) == imports


def test_a_forked_run_is_as_one_by_itself():
    Path("mine").mkdir()
    Path("mine/beside.py").write_text("runs, notes = [], open('notes', 'a')")
    probe = """import atexit, random, sys, beside, numpy
beside.runs.append(1)
beside.notes.write("never closed ")
print(len(beside.runs), repr(sys.stdin.read()), random.random(), numpy.random.rand())
atexit.register(print, "goodbye")
"""
    Path("mine/quick.py").write_text(probe + QUICK)
    assert sweep_apart("sweep", "mine/quick.py", *SWEEP[2:], "--seeds", 1, 2)[0] == 0
    one, other = (path.read_text().split() for path in Path("out/logs").glob("*.log"))
    assert one[:2] == other[:2] == ["1", "''"] and one[4:] == other[4:] == ["goodbye"]
    assert one[2] != other[2] and one[3] != other[3] and Path("imports").exists()
    assert Path("notes").read_text() == "never closed " * 2


def test_a_library_that_cannot_be_imported_is_each_runs_own_error():
    Path("libraries/torch/__init__.py").write_text("raise ImportError('no wheel')")
    status, out = sweep_apart(*SWEEP, "--seeds", 1)
    assert status == 1 and "ImportError: no wheel" in out
