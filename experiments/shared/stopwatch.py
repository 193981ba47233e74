"""Times whole processes on CartPole, one at a time and each on one core."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from dqn_tools.recipes import build
from experiments.shared.records import RESULTS, Row, group, read_rows, record, spread


def time_process(words: str, seed: int) -> Row:
    """Seconds from start to exit, imports and evaluation included, and how the run ended.

    `words` follow `python`. In them, `{vector_envs}` stands for dqn.py with that recipe.
    """
    with tempfile.TemporaryDirectory() as folder:
        script, run = Path(folder, "vector_envs.py"), Path(folder, "run")
        script.write_text(build("dqn", ["vector-envs"]), encoding="utf-8")
        run.mkdir()
        command = [sys.executable, *(w.format(vector_envs=script) for w in shlex.split(words))]
        command += ["--seed", str(seed), "--run-dir", str(run)]
        if sys.platform == "linux":  # JAX ignores OMP_NUM_THREADS, and takes every core it may.
            command = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0))), *command]
        env = os.environ | {"OMP_NUM_THREADS": "1"}
        started = time.perf_counter()
        subprocess.run(command, check=True, env=env, cwd=RESULTS.parents[1], stdout=subprocess.PIPE)
        seconds = time.perf_counter() - started
        summary = json.loads((run / "summary.json").read_bytes())
    score = round(summary["eval_return_mean"], 1)
    return {"seconds": round(seconds, 2), "score": score, "steps": summary["steps"]}


def race(commands: dict[str, str], rounds: int, out: Path) -> dict[str, list[Row]]:
    """Run every command once a round, each round on a new seed. Gives the stored rows by name."""
    if rounds:
        out.unlink(missing_ok=True)  # Times from different sittings do not compare.
    for seed in range(101, 101 + rounds):
        for name, words in commands.items():
            row = {"name": name, "seed": seed, **time_process(words, seed)}
            record(out, row, key=("name", "seed"))
            print(*row.values(), flush=True)
    return {name: rows for (name,), rows in group(read_rows(out), "name").items()}


def times_the_first(rows: list[Row], first: list[Row]) -> list[str]:
    """These runs' seconds, and each one's ratio to the `first` run of its round."""
    seconds = {row["seed"]: float(row["seconds"]) for row in first}
    ratios = [float(row["seconds"]) / seconds[row["seed"]] for row in rows]
    return [spread([float(row["seconds"]) for row in rows], ".0f"), spread(ratios, ".2f")]
