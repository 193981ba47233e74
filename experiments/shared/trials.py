"""Running documented commands over seeds, and keeping a row of numbers for each run."""

import shlex
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from dqn_tools.common import writing
from dqn_tools.runs import Run, read_run
from dqn_tools.source.scripts import NAMES, script_path
from dqn_tools.sweep.jobs import Job, run_locally
from experiments.shared.inputs import code_digest, data_digest
from experiments.shared.records import Row, latest, record, stored_rows

# A name -> what follows `python`, and its seeds. In a command, {seed} stands for the run's seed.
Commands = dict[str, tuple[str, range]]
RUNS = Path("runs/experiments")


@dataclass
class Trials:
    """Run each command on its seeds, record the results, and print a table."""

    out: Path
    only: tuple[str, ...] = ()
    """The names of the commands to run, if not all."""
    first_seed: int | None = None
    """If not each command's own. Tuning used only lower seeds than those."""
    seeds: int | None = None
    """How many, if not each command's own number. 0 only prints the table."""
    workers: int = 2
    flags: str = ""
    """Flags for every run, in place of this default. Give --out too, to keep the published rows."""
    runs: Path = RUNS
    """Where the run folders go. A finished one is used again until its code changes."""


def written(source: str, name: str, settings: Trials) -> str:
    """Save a script, such as a recipe makes, beside the runs. Gives its path, for a command."""
    file = settings.runs / "recipes" / f"{name.replace('-', '_')}.py"
    if settings.seeds != 0:
        with writing(file) as path:
            path.write_text(source, encoding="utf-8")
    return shlex.quote(str(file))


def name_or_path(file: str) -> str:
    """A script of the course goes by its name, wherever we are. Any other goes by its path."""
    return file.removesuffix(".py") if file.removesuffix(".py") in NAMES else file


def train(
    commands: list[tuple[str, str, int]], runs: Path, workers: int
) -> Iterator[tuple[str, str, Run, dict[str, Any]]]:
    """Run each (name, command, seed). Yields the name, the code's digest, the run and its summary.

    A run's folder is named after its code and data, so a finished one is used again only if
    training it again would give the same.
    """
    jobs = {}
    for name, command, seed in commands:
        file, *flags = shlex.split(command.replace("{seed}", str(seed)))
        script = script_path(name_or_path(file))
        code = code_digest(script, flags)
        label = f"{name[:80]}__{seed}__{code}{data_digest(flags)}"
        jobs[Job(script, (*flags, "--seed", str(seed)), runs, label)] = name, code
    with closing(run_locally(list(jobs), workers)) as ended:
        for job, problem in ended:
            # Going on without it would drop a bad seed from the table.
            if problem or (run := read_run(job.folder)).summary is None:
                sys.exit(f"{job.folder} failed: {problem}")
            name, code = jobs[job]
            if code_digest(job.script, job.flags) != code:
                shutil.rmtree(job.folder)  # Its name may promise code that it did not run.
                sys.exit(f"The code of {name} changed while it trained. Start again.")
            if run.summary["eval_return_mean"] is None:
                sys.exit(f"{job.folder} has no score to record. Leave out --eval-episodes 0.")
            yield name, code, run, run.summary


def run_trials(
    commands: Commands, settings: Trials, measure: Callable[[Run], Row] = lambda run: {}
) -> dict[str, list[Row]]:
    """Train, and record each run's score, time and what `measure` finds. Returns rows by name."""
    if not set(settings.only) <= set(commands):
        sys.exit(f"--only takes some of: {' '.join(commands)}")
    wanted = []
    for name in settings.only or commands:
        command, seeds = commands[name]
        first = seeds.start if settings.first_seed is None else settings.first_seed
        count = len(seeds) if settings.seeds is None else settings.seeds
        wanted += [(name, f"{command} {settings.flags}", first + i) for i in range(count)]
    for name, code, run, summary in train(wanted, settings.runs, settings.workers):
        score, seconds = round(summary["eval_return_mean"], 2), round(summary["seconds"])
        row = dict(name=name, seed=run.args["seed"], score=score, seconds=seconds)
        print(*row.values(), flush=True)
        record(settings.out, row | measure(run) | {"code": code}, key=("name", "seed"))
    rows = latest(stored_rows(settings.out), "name")
    return {name: rows[name,] for name in commands if (name,) in rows}


def column(rows: list[Row], name: str) -> list[float]:
    return [float(row[name]) for row in rows]


def listed(rows: list[Row], name: str = "score", digits: int = 1) -> str:
    """Each seed's value, in the order of the seeds."""
    return ", ".join(f"{value:.{digits}f}" for value in column(rows, name))


def minutes(rows: list[Row]) -> str:
    return f"{median(column(rows, 'seconds')) / 60:.1f}"


def pack_curve(run: Run, metric: str = "charts/episodic_return", points: int = 25) -> str:
    """A metric's mean in each of so many equal parts of a run, as "step:value step:value ..."."""
    if metric not in run.metrics:
        return ""
    steps, values = run.curve(metric).T
    part = (steps - 1) * points // run.args["total_timesteps"]
    pairs = [(steps[part == i].mean(), values[part == i].mean()) for i in np.unique(part)]
    return " ".join(f"{step:.0f}:{value:.4g}" for step, value in pairs)


def curves(rows: list[Row], name: str = "curve") -> list[np.ndarray]:
    """What `pack_curve` stored in these rows, as rows of (step, value)."""
    texts = [row[name] for row in rows if row[name]]
    return [np.array([pair.split(":") for pair in text.split()], dtype=float) for text in texts]
