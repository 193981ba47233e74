"""How long until CartPole is solved, by each library at its best? Run it on an idle machine.

Needs the benchmark extra: pip install ".[benchmark]".
"""

from dataclasses import dataclass
from pathlib import Path

import tyro

from experiments.shared.records import RESULTS, print_table, spread
from experiments.shared.stopwatch import race

OURS = "-m experiments.peers.until_solved --eval-frequency 5000 --script "
PEER = "-m experiments.peers.sb3_cartpole --eval-frequency 5000 --recipe tuned"
COMMANDS = {
    "`dqn.py`": OURS + "dqn.py",
    "`dqn.py` with `vector-envs`": OURS + "{vector_envs}",
    "Stable-Baselines3": PEER,
    "SBX": PEER + " --library sbx",
}


@dataclass
class Settings:
    """Train each contestant until an evaluation scores 475, in turn, and print a table."""

    rounds: int = 10
    """Each round runs every contestant once, on a new seed. 0 only prints the table."""
    out: Path = RESULTS / "time_to_solve.csv"


DEFAULTS = Settings()


def main(settings: Settings) -> None:
    table = []
    for name, rows in race(COMMANDS, settings.rounds, settings.out).items():
        solved = f"{sum(float(row['score']) >= 475 for row in rows)} of {len(rows)}"
        seconds, steps = ([float(row[key]) for row in rows] for key in ("seconds", "steps"))
        table.append([name, solved, spread(seconds, ".0f"), spread(steps, ",.0f")])
    print_table(["Library", "Solved", "Seconds", "Steps"], table)


if __name__ == "__main__":
    main(tyro.cli(Settings))
