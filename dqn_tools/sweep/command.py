"""`sweep`: scripts x tasks x seeds x a grid of flag values. Run it again to finish the rest."""

import argparse
import itertools
import math
import os
import re
import sys
from collections import Counter
from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache
from pathlib import Path

from filelock import AcquireReturnProxy, FileLock, Timeout
from tqdm import tqdm

from dqn_tools import ToolError
from dqn_tools.common import number, warn
from dqn_tools.runs import read_run
from dqn_tools.shell import tool_command
from dqn_tools.source.defaults import flags_of
from dqn_tools.source.identity import digest, read_source
from dqn_tools.source.scripts import script_path
from dqn_tools.sweep.jobs import Job, run_locally
from dqn_tools.sweep.versions import Version, given_in, present_version

RESERVED = {"seed": "--seeds", "run-dir": "--out", "resume": "the same command again"}
MARKED = re.compile(r"(.*?)(?:__(v[0-9a-f]{6}))?(__[0-9a-f]{8})")  # The name of a run's folder.
MOST_RUNS = 100_000
MOST_WORKERS = 256  # On one machine, unless it has more cores than this.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, count = parser.add_argument, number(int, 1)
    parser.epilog = "Flags after -- go to every run: sweep dqn --out DIR -- --total-timesteps 3000"
    add("scripts", nargs="*", help="names such as dqn, or .py files")
    add("--script", action="append", default=[], help="one more .py file to run")
    add("--out", type=Path, required=True, help="the folder for the runs")
    add("--seeds", type=number(int, 0), nargs="+", default=[1, 2, 3], help="default: 1 2 3")
    add("--env-ids", "--env-id", nargs="+", default=[None], help="default: each script's own")
    grid = "a flag without its dashes, and its values: --grid tau 0.1 1. May be repeated"
    add("--grid", nargs="+", action="append", default=[], metavar=("FLAG", "VALUE"), help=grid)
    add("--workers", type=count, help="runs at once (default: one a core; on Slurm, all)")
    add("--no-fork", action="store_true", help="start Python afresh for every run")
    add("--slurm", action="store_true", help="run on a Slurm cluster")
    add(
        "--minutes", type=count, help="Slurm's time limit, after which a job requeues (default: 60)"
    )
    add("--sbatch", nargs="+", default=[], metavar="OPTION=VALUE", help="such as partition=gpu")


def grid_flags(script: Path, types: dict[str, str], name: str, value: str) -> list[str]:
    """One value of a grid, as this script's command line wants it."""
    if not (kind := types.get(name.replace("-", "_"))):
        raise ToolError(f"{script.name} has no flag --{name}.")
    if kind == "bool":
        if value.lower() not in ("true", "false"):
            raise ToolError(f"--grid {name} takes true and false, not {value}.")
        return [f"--{name}" if value.lower() == "true" else f"--no-{name}"]
    return [f"--{name}", *(value.split() if kind.startswith(("tuple", "list")) else [value])]


def split_flags(options: argparse.Namespace) -> tuple[list[str], str | None]:
    """The flags for every run, without --device, and the device. Refuses any set twice."""
    parser = argparse.ArgumentParser(prog="sweep", add_help=False, allow_abbrev=False)
    parser.add_argument("--device")
    known, flags = parser.parse_known_args(options.flags)
    names = [name for name, *_ in options.grid] + ["env-id"] * (options.env_ids != [None])
    for name, count in Counter(x.replace("_", "-") for x in [*names, *given_in(flags)]).items():
        if name in RESERVED:
            raise ToolError(f"a sweep sets --{name} itself. Use {RESERVED[name]}.")
        if count > 1:
            raise ToolError(f"--{name} is given twice. Either vary it or fix it.")
    return flags, known.device


def plan(options: argparse.Namespace) -> list[Job]:
    """Every job of the sweep, once each, with all settings of one seed before the next seed."""
    scripts = list(dict.fromkeys(map(script_path, options.scripts + options.script)))
    if not scripts or len({script.stem for script in scripts}) < len(scripts):
        raise ToolError("name at least one script, and no two with the same file name.")
    if any(len(axis) < 2 for axis in options.grid):
        raise ToolError("--grid takes a flag's name and then its values: --grid tau 0.1 1")
    common, device = split_flags(options)
    seeds, tasks = dict.fromkeys(options.seeds), dict.fromkeys(options.env_ids)
    axes = [
        [(name.replace("_", "-"), value) for value in dict.fromkeys(values)]
        for name, *values in options.grid
    ]
    if (runs := math.prod(map(len, [seeds, tasks, scripts, *axes]))) > MOST_RUNS:
        raise ToolError(f"a sweep has at most {MOST_RUNS:,} runs, and this has {runs:,}. Split it.")
    types = {script: flags_of(read_source(script)) for script in scripts}
    jobs = []
    for seed, task, script, *point in itertools.product(seeds, tasks, scripts, *axes):
        flags = [*common, *(["--env-id", task] if task else []), "--seed", str(seed)]
        label = f"{task}__{script.stem}" if task else script.stem
        for name, value in sorted(point):
            flags += grid_flags(script, types[script], name, value)
            label += f"__{name}={value}"
        jobs.append(Job(script, tuple(flags), options.out, f"{label}__{seed}", device))
    return list(dict.fromkeys(jobs))


def place(job: Job, version: Version, marks: list[str]) -> tuple[Job, str | None]:
    """The job in its folder for this version, and why its earlier runs will not do, if none will.

    `marks` are those of the folders that it has already.
    """
    job, reason = replace(job, version=version), None
    if version.mark in marks:
        return replace(job, mark=version.mark), None
    for earlier in (replace(job, mark=mark) for mark in marks):
        try:
            reason = version.changes_since(read_run(earlier.folder), job.script, job.flags)
        except ToolError:  # It is damaged. The job will report that.
            reason = None
        if reason is None:
            return earlier, None
    plain = version.code.unedited and not version.inputs and "" not in marks
    return replace(job, mark="" if plain else version.mark), reason


def match_versions(jobs: list[Job]) -> list[Job]:
    """Give each job its folder, and say which earlier runs are passed by."""
    marks: dict[str, list[str]] = {}
    for path in sorted(jobs[0].out.glob("*/config.json")):
        if name := MARKED.fullmatch(path.parent.name):
            marks.setdefault(name[1] + name[3], []).append(name[2] or "")
    version = cache(present_version)
    placed = [place(job, version(*job.depends_on), marks.get(job.folder.name, [])) for job in jobs]
    for reason, count in Counter(reason for _, reason in placed if reason).items():
        warn(
            f"{reason} since {count} of these runs began. They stay as they are, and new runs go "
            "beside them. To finish an earlier one, give its folder to the script's --resume."
        )
    return [job for job, _ in placed]


def count_workers(wanted: int | None, runs: int) -> int:
    cores = (len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()) or 1
    if min(wanted or cores, runs) > (most := max(MOST_WORKERS, cores)):
        raise ToolError(f"--workers must be at most {most} on this machine, not {wanted}.")
    return wanted or cores


def lock_out_copies(jobs: list[Job]) -> AcquireReturnProxy:
    """Refuse a second copy of a sweep. Those that only overlap are kept apart run by run."""
    name = f"sweep-{digest(sorted(job.folder.name for job in jobs))}.lock"
    try:
        return FileLock(jobs[0].log.with_name(name), timeout=0).acquire()
    except Timeout as error:
        advice = f"If none is, delete {error.lock_file}."
        raise ToolError(f"another sweep is running these runs in {jobs[0].out}. {advice}") from None


def report(ended: Generator[tuple[Job, str | None], None, None], total: int) -> int:
    """Print each of so many runs as it ends. Returns how many failed."""
    failures = 0
    with closing(ended), tqdm(total=total, unit="run", ascii=True, disable=None) as bar:
        for count, (job, problem) in enumerate(ended, 1):
            failures += problem is not None
            outcome = f"FAILED: {problem}" if problem else "finished"
            tqdm.write(f"[{count}/{total}] {job.folder.name} {outcome}")
            bar.update()
    return failures


def main(options: argparse.Namespace) -> int:
    if not options.slurm and (options.minutes or options.sbatch):
        raise ToolError("--minutes and --sbatch have no effect without --slurm.")
    jobs = match_versions(plan(options))
    to_do = [job for job in jobs if not job.finished or job()]  # A damaged one is to be reported.
    with ExitStack() as stack:
        if options.slurm and to_do:
            from dqn_tools.sweep.slurm import run_on_slurm

            minutes = options.minutes or 60
            ended = run_on_slurm(to_do, options.out, minutes, options.workers, options.sbatch)
        else:
            workers = count_workers(options.workers, len(to_do))
            stack.enter_context(lock_out_copies(jobs))
            ended = run_locally(to_do, workers, fork=not options.no_fork)
        done, resumed = len(jobs) - len(to_do), sum(j.started and not j.finished for j in to_do)
        print(f"{len(jobs)} runs: {done} already finished, {resumed} to resume.", flush=True)
        failures = report(ended, len(to_do))
    print(f"{len(jobs) - failures} finished, {failures} failed.")
    if failures < len(jobs):
        print(f"See them with: {tool_command('plot', options.out.as_posix())}")
    return 1 if failures else 0
