"""Lesson 1: does minimal_dqn.py solve CartPole, seed after seed?"""

import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import tyro

from dqn_tools.source.scripts import ROOT
from experiments.shared.records import RESULTS, print_table, record, spread, stored_rows
from experiments.shared.trials import column


@dataclass
class Settings:
    """Run the file with each seed in place of its own, one at a time, and print a table."""

    seeds: int = 10
    """0 only prints what is stored."""
    out: Path = RESULTS / "minimal.csv"


DEFAULTS = Settings()


def main(settings: Settings) -> None:
    before, after = (ROOT / "docs/lessons/minimal_dqn.py").read_text("utf-8").split("\nSEED = 1 ")
    for seed in range(101, 101 + settings.seeds):
        started = time.monotonic()
        printed = subprocess.check_output(
            [sys.executable, "-c", f"{before}\nSEED = {seed} {after}"]
        )
        seconds = round(time.monotonic() - started)
        row = dict(seed=seed, score=float(printed.split()[-1]), seconds=seconds)
        record(settings.out, row, key=("seed",))
    rows = stored_rows(settings.out)
    scores, times = column(rows, "score"), column(rows, "seconds")
    solved = f"{sum(score >= 475 for score in scores)} of {len(scores)}"
    cells = ["`minimal_dqn.py`", solved, spread(scores, ".0f"), spread(times, ".0f")]
    print_table(["File", "Seeds that solve CartPole", "Final score", "Seconds"], [cells])


if __name__ == "__main__":
    main(tyro.cli(Settings))
