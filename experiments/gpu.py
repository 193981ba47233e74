"""All that needs a GPU, in one command: the CUDA tests, eager against compiled, and Pong.

It is sized for 8 minutes on an H100. Pong is stopped when the time is up, and scored as it stands.
"""

import json
import os
import subprocess
import sys
import threading
import time
import traceback
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import torch
import tyro

from dqn_tools.runs import read_run
from dqn_tools.source.scripts import ROOT, script_path
from dqn_tools.sweep.jobs import Job
from experiments.atari_speed import time_script
from experiments.shared.records import RESULTS, Row, print_table, record
from experiments.shared.trials import RUNS, pack_curve

# Each replays 8 transitions for every step taken. Rainbow's has all six pieces, noise included.
SPEEDS: dict[str, Row] = {
    "eager": dict(),
    "compiled": dict(compile=True),
    "compiled, batch 256": dict(compile=True, batch_size=256, train_frequency=32, num_envs=64),
    "rainbow, compiled": dict(compile=True),
}
# Collecting the other tests would import packages that are not in requirements.txt.
CUDA_TESTS = ["tests/scripts/test_atari_devices.py"]
PONG = "--laptop --conv-channels 32 64 64 --hidden-sizes 512 --num-envs 16 --total-timesteps 300000"


@dataclass
class Settings:
    """Test, time and train on a GPU, and record the figures."""

    device: str = "cuda"
    minutes: float = 8
    """Pong gets what the tests and timings leave of this."""
    tests: bool = True
    speeds: tuple[str, ...] = tuple(SPEEDS)
    steps: int = 60_000
    """Steps that each timing covers. A fifth as many come first, and it learns in half of those:
    compiling and recording the graphs take several gradient steps, which may be 32 steps apart."""
    peer: bool = True
    """Time Stable-Baselines3 too, if it and OpenCV are installed, on the defaults' work."""
    pong_flags: str = f"{PONG} --compile"
    out: Path = RESULTS / "gpu.csv"
    runs: Path = RUNS


DEFAULTS = Settings()


def time_peer(settings: Settings) -> float:
    """Stable-Baselines3's steps a second. It is slower, so it is timed over fewer steps."""
    flags = f"--warm-up 1000 --steps {settings.steps // 8} --num-envs 16 --device {settings.device}"
    command = [sys.executable, "-m", "experiments.peers.sb3_atari", *flags.split()]
    return json.loads(subprocess.check_output(command, cwd=ROOT).splitlines()[-1])["speed"]


def main(settings: Settings) -> None:
    started = time.monotonic()
    if settings.device == "cuda" and not torch.cuda.is_available():
        sys.exit("This experiment needs a CUDA GPU, and PyTorch finds none.")
    card = torch.cuda.get_device_name() if settings.device == "cuda" else settings.device
    table = []

    def note(what: str, result: str, curve: str = "") -> None:
        row = dict(hardware=f"{card}, {os.cpu_count()} cores", what=what, result=result)
        record(settings.out, row | {"curve": curve}, key=("hardware", "what"))
        table.append(list(row.values()))

    if settings.tests:
        command = [sys.executable, "-m", "pytest", "-q", "-m", "cuda", *CUDA_TESTS]
        try:
            subprocess.run(command, cwd=ROOT, check=True, timeout=25 * settings.minutes)
            note("CUDA tests", "passed" if torch.cuda.is_available() else "skipped")
        except subprocess.SubprocessError as error:
            note("CUDA tests", f"FAILED: {type(error).__name__}")
    for name in settings.speeds:
        torch.compiler.reset()
        changes = SPEEDS[name] | dict(device=settings.device)
        script = "rainbow_atari" if name.startswith("rainbow") else "dqn_atari"
        warm_up = max(200, settings.steps // 5)
        try:
            timing = time_script(script, warm_up, settings.steps, warm_up // 2, **changes)
            note(name, f"{timing['speed']:.0f} steps a second")
        except Exception as error:  # Time on a GPU is scarce, so the rest still runs.
            traceback.print_exc()
            note(name, f"FAILED: {type(error).__name__}")
    if settings.peer and find_spec("stable_baselines3") and find_spec("cv2"):
        try:
            note("Stable-Baselines3", f"{time_peer(settings):.0f} steps a second")
        except subprocess.SubprocessError as error:
            note("Stable-Baselines3", f"FAILED: {type(error).__name__}")

    flags = (*settings.pong_flags.split(), "--seed", "101")
    label = f"gpu-pong-{time.time_ns()}"  # Never an earlier run, from another card.
    job = Job(script_path("dqn_atari"), flags, settings.runs, label, settings.device)
    time_is_up = threading.Event()
    timer = threading.Timer(
        60 * settings.minutes - (time.monotonic() - started) - 5, time_is_up.set
    )
    timer.daemon = True
    timer.start()
    problem = job(time_is_up)
    if job.started and (time_is_up.is_set() or not problem):
        run = read_run(job.folder)
        curve = pack_curve(run)
        if run.summary:
            note(
                "Pong",
                "{eval_return_mean:.1f} after {steps} steps, {seconds:.0f} s".format(**run.summary),
                curve,
            )
        else:
            note("Pong", f"unfinished; last step:training score {curve.rpartition(' ')[2]}", curve)
    else:
        note("Pong", "no time left" if time_is_up.is_set() else f"FAILED: {problem}")
    print_table(["Hardware", "What", "Result"], table)
    if any("FAILED" in result for *_, result in table):
        sys.exit(1)


if __name__ == "__main__":
    main(tyro.cli(Settings))
