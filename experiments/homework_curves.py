"""The handouts' reference curves, drawn from what homework_key, maze and atari_laptop stored."""

from dataclasses import dataclass
from pathlib import Path

import tyro

from dqn_tools.teaching.homework.assignments import TEXTS
from experiments import atari_laptop, homework_key, maze
from experiments.shared.charts import EVERY_SEED, draw_seeds, new_figure, save
from experiments.shared.records import latest, read_rows
from experiments.shared.trials import curves

RETURN, Q = ("curve", "training return"), ("q_curve", "mean Q")
# For each assignment, its panels: a title, the stored column with its axis label, and the runs.
PANELS = {
    "dqn": [
        ("CartPole", RETURN, "whole"),
        ("Acrobot", RETURN, "replay no-replay"),
        ("CartPole", Q, "frozen-target"),
        ("The slippery lake", Q, "single double"),
    ],
    "per": [
        ("MountainCar", RETURN, "prioritized uniform three-step"),
        ("MountainCar", Q, "prioritized uniform three-step"),
    ],
    "c51": [("CartPole", RETURN, "whole narrow coarse"), ("CartPole", Q, "whole narrow coarse")],
    "cql_rnd": [("The hard maze", ("curve", "share of the cells visited"), "rnd random")],
    "atari": [("Pong", ("curve", "score of a training game"), "pong pong-sticky")],
}
ELSEWHERE = {"cql_rnd": maze.DEFAULTS.out, "atari": atari_laptop.DEFAULTS.out}


@dataclass
class Settings:
    """Draw each assignment's figure. Nothing is trained."""

    out: Path = TEXTS
    """The folder for the figures."""


DEFAULTS = Settings()


def main(settings: Settings) -> None:
    for name, panels in PANELS.items():
        stored = latest(read_rows(ELSEWHERE.get(name, homework_key.DEFAULTS.out)), "name")
        prefix, rows = "" if name in ELSEWHERE else f"{name}-", (len(panels) + 1) // 2
        figure, _ = new_figure(rows, len(panels) // rows, 0.6 + 3.2 * rows)
        for axes, (title, (column, label), runs) in zip(figure.axes, panels, strict=True):
            for index, run in enumerate(runs.split()):
                draw_seeds(axes, curves(stored[prefix + run,], column), index, run)
            axes.set(title=title, xlabel="steps", ylabel=label)
            axes.legend()
        save(figure, settings.out / f"{name}.png", EVERY_SEED)


if __name__ == "__main__":
    main(tyro.cli(Settings))
