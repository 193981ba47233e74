"""How long do whole processes take, ours and those of our peers? Run it on an idle machine.

Needs the benchmark extra: pip install ".[benchmark]".
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import tyro

from experiments.shared.records import RESULTS, print_table
from experiments.shared.stopwatch import race, times_the_first

PEER = "-m experiments.peers.sb3_cartpole --recipe "
COMMANDS = {
    "dqn": "dqn.py",
    "dqn_per": "dqn_per.py",
    "c51": "c51.py",
    "sb3-same-work": PEER + "same-work",
    "sb3-plain": PEER + "plain",
    "sbx-plain": PEER + "plain --library sbx",
    "vector-envs": "{vector_envs}",
    "sb3-plain-8": PEER + "plain --num-envs 8",
    "sbx-plain-8": PEER + "plain --library sbx --num-envs 8",
}


@dataclass
class Settings:
    """Time each contestant on CartPole-v1, in turn and on one core, and print a table."""

    contestants: tuple[str, ...] = tuple(COMMANDS)
    rounds: int = 3
    """Each round runs every contestant once, on a new seed. 0 only prints the table."""
    total_timesteps: int | None = None
    """None keeps each contestant's default."""
    out: Path = RESULTS / "speed.csv"


DEFAULTS = Settings()


def main(settings: Settings) -> None:
    if settings.contestants[:1] != ("dqn",) or not set(settings.contestants) <= set(COMMANDS):
        sys.exit(f"--contestants must start with dqn, and come from: {' '.join(COMMANDS)}")
    length = f" --total-timesteps {settings.total_timesteps}" if settings.total_timesteps else ""
    commands = {name: COMMANDS[name] + length for name in settings.contestants}
    results = race(commands, settings.rounds, settings.out)
    table = [
        [name, *times_the_first(rows, results["dqn"]), ", ".join(row["score"] for row in rows)]
        for name, rows in results.items()
    ]
    print_table(["Run", "Seconds", "Times `dqn.py`'s", "Scores"], table)


if __name__ == "__main__":
    main(tyro.cli(Settings))
