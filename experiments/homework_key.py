"""The figures in the instructors' keys: a table for each of the homework's twenty questions.

They go to dqn_tools/teaching/keys/measured.json. Two use what atari_laptop and maze stored.
"""

import json
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
import tyro

import dqn_atari
from dqn_tools.agent.loading import load_agent
from dqn_tools.runs import Run
from dqn_tools.teaching.homework.answer_key import MEASURED
from dqn_tools.teaching.homework.assigned_runs import plan_of
from experiments import atari_laptop, maze
from experiments.shared.records import RESULTS, Row, latest, read_rows, record, spread
from experiments.shared.trials import Trials, column, curves, pack_curve, run_trials
from rl_helpers import project_distribution

DEFAULTS = Trials(RESULTS / "homework_key.csv")
SEEDS, TEN_SEEDS = range(101, 104), range(101, 111)
TICKET = "dqn_per.py --env-id experiments.homework_key:Ticket --total-timesteps 6000 --end-e 1"
COMMANDS = {  # The handouts' own. The maze's are slow, and `maze` has ten seeds of them.
    f"{name}-{run['name']}": (" ".join(run["command"]), SEEDS if name == "cql_rnd" else TEN_SEEDS)
    for name in ("dqn", "per", "c51", "cql_rnd")
    for run in plan_of(name)["runs"]
} | {
    "per-no-weights": (f"{TICKET} --alpha 1 --start-beta 0 --end-beta 0", SEEDS),
    "per-weights": (f"{TICKET} --alpha 1 --start-beta 1 --end-beta 1", SEEDS),
}
BY_QUARTER = dict(
    returns="charts/episodic_return",
    loss="losses/td_loss",
    q="losses/q_values",
    weight="losses/importance_weight",
    clipped="charts/clipped_mass",
)
AT_THE_END = dict(
    predicted="eval/predicted_q", real="eval/discounted_return", coverage="charts/coverage"
)
TITLES = dict(
    score="Final score",
    returns="Training return, by quarter",
    loss="Loss, by quarter",
    q="Q, by quarter",
    peak="Highest Q",
    weight="Mean weight, by quarter",
    clipped="Clipped mass, by quarter",
    predicted="Predicted Q",
    real="Discounted return",
    coverage="Share of cells visited",
    flags="Training episodes that reached the flag",
    ticket="Q of the action",
    goals="Goals in the data",
    near="Share of steps in the first room",
    error="Error: first, by quarter of exploring",
    largest="Largest Q in the data's states",
    length="Steps in a random game",
    wrong="Share of states wrong",
)
# For each question: the runs, and the columns. The others are worked out below.
ASKED = {
    ("dqn", 1): ("replay no-replay", "score returns"),
    ("dqn", 2): ("frozen-target", "q score"),
    ("dqn", 3): ("whole frozen-target", "score returns loss"),
    ("dqn", 4): ("single double", "peak q"),
    ("per", 1): ("prioritized uniform", "score flags returns"),
    ("per", 2): ("three-step prioritized", "flags q"),
    ("per", 3): ("prioritized uniform", "weight"),
    ("per", 4): ("no-weights weights", "ticket"),
    ("c51", 1): ("narrow whole", "score clipped q"),
    ("c51", 2): ("coarse whole", "score q"),
    ("c51", 3): ("whole narrow coarse", "loss score"),
    ("cql_rnd", 1): ("rnd random", "coverage near goals"),
    ("cql_rnd", 2): ("rnd", "error"),
    ("cql_rnd", 3): ("rnd no-cql", "score predicted real"),
    ("cql_rnd", 4): ("rnd no-cql", "largest"),
    ("atari", 4): ("random", "length wrong"),
}


class Ticket(gym.Env):
    """One choice. Action 1 pays 10 one time in ten, and all else pays nothing."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        return 0, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        return 0, 10.0 * action * (self.np_random.random() < 0.1), True, False, {}


def by_quarter(run: Run, metric: str, until: int) -> str:
    """The median in each quarter of the steps. A mean would mostly show the loss's spikes."""
    steps, values = run.curve(metric).T
    return " ".join(f"{np.median(values[(steps - 1) * 4 // until == i]):.3g}" for i in range(4))


@torch.no_grad()
def measure(run: Run) -> Row:
    task = run.args["env_id"]
    if "Ticket" in task:
        return dict(ticket=f"{load_agent(run.folder).network(torch.ones(1, 1))[0, 1]:.3g}")
    row = {n: f"{run.curve(m)[-1, 1]:.3g}" for n, m in AT_THE_END.items() if m in run.metrics}
    if "Maze" not in task:
        present = {name: metric for name, metric in BY_QUARTER.items() if metric in run.metrics}
        row |= {n: by_quarter(run, m, run.args["total_timesteps"]) for n, m in present.items()}
        row["peak"] = f"{run.curve('losses/q_values')[:, 1].max():.3g}"
        row |= dict(curve=pack_curve(run, points=16), q_curve=pack_curve(run, "losses/q_values"))
        if "MountainCar" in task:
            row["flags"] = str((run.curve("charts/episodic_return")[:, 1] > -200).sum())
        return row
    with np.load(run.folder / "dataset.npz") as data:
        observations, row["goals"] = data["observations"], str(data["terminals"].sum())
    cells = (observations + 1) / 2 * (21, 16)  # The first room is the first 7 by 5 of these.
    row["near"] = f"{(cells < (7, 5)).all(axis=1).mean():.2f}"
    row["largest"] = f"{load_agent(run.folder).network(torch.as_tensor(observations)).max():.3f}"
    if (metric := "losses/bonus_model_loss") in run.metrics:
        later = by_quarter(run, metric, run.args["exploration_steps"])
        row["error"] = f"{run.curve(metric)[0, 1]:.3g} {later}"
    return row


def random_game(seed: int) -> Row:
    """A game of Pong. Only its first three states could reach back into the game before."""
    envs, rng = dqn_atari.make_env(dqn_atari.Args(), 1), np.random.default_rng(seed)
    envs.reset(seed=seed)
    steps = 1
    while not envs.step(rng.integers(dqn_atari.count_actions(envs), size=1))[2].any():
        steps += 1
    return dict(name="atari-random", seed=seed, length=steps, wrong=f"{3 / steps:.2%}")


def table(header: list[str], rows: list[list[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def pong_scores() -> str:
    stored, rows = latest(read_rows(atari_laptop.DEFAULTS.out), "name"), []
    for name in ("pong", "pong-sticky"):
        for row, curve in zip(stored[name,], curves(stored[name,]), strict=True):
            won = curve[curve[:, 1] > 0, 0]
            rows.append(
                [f"`{name}`", row["seed"], row["score"], f"{won[0]:,.0f}" if won.size else "never"]
            )
    return table(
        ["Run", "Seed", "Final score", "Step near which training games are first won"], rows
    )


def maze_scores() -> str:
    stored = latest(read_rows(maze.DEFAULTS.out), "name")
    found = {name: stored[name,] for name in ("rnd", "no-cql")}
    rows = [[f"`{name}`", len(rows), spread(column(rows, "score"))] for name, rows in found.items()]
    return table(
        ["Run, scored on more episodes", "Seeds", "Median score (lowest to highest)"], rows
    )


def pong_clocks(args: dqn_atari.Args) -> str:
    steps = range(args.learning_starts, args.total_timesteps + 1)
    updates = sum(dqn_atari.every(args.train_frequency, step) for step in steps)
    frames, replays = 4 * args.total_timesteps, updates * args.batch_size / args.total_timesteps
    header = ["Steps", "Frames", "Minutes of play", "Gradient steps", "Replays of a transition"]
    numbers = [f"{args.total_timesteps:,}", f"{frames:,}", f"{frames / 3600:.0f}", f"{updates:,}"]
    return table(header, [[*numbers, f"{replays:.1f}"]])


def pong_bytes(args: dqn_atari.Args) -> str:
    """The sizes of a real buffer's arrays. Its frames are never written, so take no memory."""
    buffer = dqn_atari.ReplayBuffer(args)
    arrays = {n: a for n, a in vars(buffer).items() if isinstance(a, np.ndarray | torch.Tensor)}
    sizes = {f"`{name}`": array.nbytes // len(array) for name, array in arrays.items()}
    sizes["All of these"] = sum(sizes.values())
    sizes["Two stacks as float32"] = 2 * dqn_atari.STACK * args.frame_size**2 * 4
    rows = [[n, f"{size:,}", f"{size * args.buffer_size / 1e6:,.1f}"] for n, size in sizes.items()]
    return table(["What", "Bytes a transition", f"MB for {args.buffer_size:,}"], rows)


def supports() -> str:
    """Where the real projection comes to rest, in a state that pays the same for ever."""
    rows = []
    for low, high in [(-2, 5), (-20, 50), (-40, 100), (-100, 100)]:
        atoms, probs = torch.linspace(low, high, 51).double(), torch.ones(2, 51).double() / 51
        rewards, discounts = probs.new_tensor([-2, 5]), probs.new_tensor([0.95, 0.95])
        for _ in range(300):
            probs = project_distribution(atoms, probs, rewards, discounts)
        rows.append([f"{low} to {high}", *(f"{q:.1f}" for q in probs @ atoms), (high - low) / 50])
    return table(["Support", "Q at -2 a step", "Q at 5 a step", "Spacing of 51 atoms"], rows)


def tables(results: Path) -> dict[str, list[str]]:
    """For each assignment, the table of each question."""
    stored = latest(read_rows(results), "name")
    laptop = dqn_atari.Args(**dqn_atari.LAPTOP, device="cpu")
    found = {("c51", 4): supports(), ("atari", 1): pong_scores()}
    found |= {("atari", 2): pong_clocks(laptop), ("atari", 3): pong_bytes(laptop)}
    for (assignment, number), (runs, columns) in ASKED.items():
        rows = [
            [f"`{run}`", row["seed"], *(row[c].replace(" ", ", ") for c in columns.split())]
            for run in runs.split()
            for row in stored.get((f"{assignment}-{run}",), [])
        ]
        found[assignment, number] = table(
            ["Run", "Seed", *(TITLES[c] for c in columns.split())], rows
        )
    found["cql_rnd", 3] += f"\n\n{maze_scores()}"
    return {name: [found[name, number] for number in (1, 2, 3, 4)] for name, _ in sorted(found)}


def main(settings: Trials, figures: Path | None = None) -> None:
    """Results that are stored elsewhere, by --out, get their figures beside them."""
    run_trials(COMMANDS, settings, measure)
    first = SEEDS.start if settings.first_seed is None else settings.first_seed
    count = len(SEEDS) if settings.seeds is None else settings.seeds
    for seed in () if settings.only else range(first, first + count):
        record(settings.out, random_game(seed), key=("name", "seed"))
    figures = figures or (
        MEASURED if settings.out == DEFAULTS.out else settings.out.with_suffix(".json")
    )
    figures.write_text(json.dumps(tables(settings.out), indent=1) + "\n", encoding="utf-8")
    print(f"Wrote {figures}")


if __name__ == "__main__":
    main(tyro.cli(Trials, default=DEFAULTS))
