"""`diagnose`: say why a run did not learn, and what to try next."""

import argparse
import textwrap
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from dqn_tools import ToolError
from dqn_tools.analysis import baselines
from dqn_tools.analysis.evidence import Evidence
from dqn_tools.analysis.symptoms import SUPPORT, Finding, doubts, find_causes, is_solved
from dqn_tools.common import free_name, readable
from dqn_tools.runs import Run, read_run
from dqn_tools.shell import as_flags, command, quoted, tool_command
from dqn_tools.source.defaults import defaults_of, fields_of, flags_of
from dqn_tools.source.identity import code_of, read_source
from dqn_tools.source.scripts import NAMES, script_path

WRAP = textwrap.TextWrapper(100, "  ", "  ", break_on_hyphens=False)  # Indents every line.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_dir", type=Path)


def script_text(run: Run) -> str:
    """The script that a command for this run would start. Empty if that is unknown."""
    # The course's own may have changed since the run. A flag is then needed to repeat it.
    unedited = run.codes and run.codes[-1].unedited and run.script in NAMES
    path = script_path(run.script) if unedited else run.source
    return read_source(path) if path else ""


def unusual_settings(seen: Evidence) -> dict[str, Any]:
    """The defaults of the settings that are far enough from them to do harm."""
    args, usual = seen.args, seen.args | defaults_of(script_text(seen.run))

    def far(ratio: float) -> bool:
        return not 1 / 5 < ratio < 5

    def lag(values: dict[str, Any]) -> float:
        return values["target_network_frequency"] / values["tau"]

    suspects: dict[str, Callable[[Any], bool]] = {
        "learning_rate": lambda rate: far(rate / usual["learning_rate"]),
        "gamma": lambda gamma: not 0.7 < gamma < 0.999,
        "target_network_frequency": lambda _: far(lag(args) / lag(usual)),
        "tau": lambda _: far(lag(args) / lag(usual)),
        "train_frequency": lambda period: period >= 5 * usual["train_frequency"],
        "buffer_size": lambda size: size <= 1000,
        "batch_size": lambda size: size <= 8,
        "hidden_sizes": lambda sizes: min(sizes, default=0) <= 8,
        "end_e": lambda epsilon: epsilon >= 0.3,
        "anneal_lr": lambda on: not on,
        "rescale": lambda on: not on,
    }
    found = {}
    for name, suspect in suspects.items():
        with suppress(KeyError, ZeroDivisionError):  # An edited script may have dropped a flag.
            if args[name] != usual[name] and suspect(args[name]):
                found[name] = usual[name]
    return found


def own_file(run: Run) -> str | None:
    """The run's script, if that is not one of the course's: here, or else the run's own copy."""
    if not run.source or run.codes[-1] in map(code_of, map(script_path, NAMES)):
        return None
    here = Path(f"{run.script}.py")
    return str(here if here.is_file() and code_of(here) == run.codes[-1] else run.source)


def script_flag(run: Run) -> list[str]:
    return ["--script", file] if (file := own_file(run)) else []


def next_command(run: Run, changes: dict[str, Any], script: str | None = None) -> str:
    """The command for the run as it was, but for these changes, and with this script if any."""
    if run.script == "notebook" and not script:
        return f"Run it again with {', '.join(f'{k}={v!r}' for k, v in changes.items())}"
    defaults = defaults_of(source := script_text(run))
    skipped = {"run_dir", "resume", "given", *fields_of(source).keys() - flags_of(source).keys()}
    if not run.has_simulator:  # The script sets these itself, from the dataset.
        skipped |= {"env_id", "env_kwargs", "eval_episodes"}
    settings = {
        name: value
        for name, value in (run.args | changes).items()
        if name in run.args.keys() - skipped
        and value is not None
        and (value != defaults.get(name) or name in run.given or name in changes.keys() & SUPPORT)
    }
    if run.script not in NAMES and not Path(f"{run.script}.py").exists():
        script = script or own_file(run)
    return command((script or run.script).removesuffix(".py"), *as_flags(settings))


def what_next(run: Run, findings: list[Finding], unusual: dict[str, Any]) -> list[str]:
    """Commands to try, of which the last trains."""
    causes, commands = [finding.cause for finding in findings], []
    if "hidden-state" in causes and not run.two_agents:
        parent = run.script if run.script in NAMES or not own_file(run) else own_file(run)
        file = str(free_name(Path("with_history.py")))
        new = tool_command("new", file, "--from", parent, "--with", "history")
        return [new, next_command(run, {}, file)]
    if {"two-players", "fine", "stuck", "hidden-state"} & set(causes):
        return []  # The task must change.
    if "follows-on" in causes:
        commands.append(tool_command("evaluate", run.folder, "--episodes", 1000, *script_flag(run)))
    if "collapsed" in causes and (run.folder / "best.pt").exists():
        commands.append(tool_command("evaluate", run.folder, "--best", *script_flag(run)))
    if {"no-reward", "no-progress"} & set(causes) and not run.args.get("dataset"):
        task = {name: run.args[name] for name in ("env_kwargs", "max_episode_steps")}
        flags = as_flags({name: value for name, value in task.items() if value not in ("{}", None)})
        commands.append(tool_command("check", run.args["env_id"], *flags))
    changes: dict[str, Any] = {}
    for finding in reversed(findings):
        # Where a setting is the likely culprit, put it right before changing anything else.
        blamed = unusual and finding.cause in ("wrong-q", "collapsed", "no-progress")
        changes |= unusual if blamed else finding.changes
    resumable = (run.folder / "checkpoint.pt").exists() and run.script != "notebook"
    if changes.keys() == {"total_timesteps"} and "still-improving" in causes and resumable:
        return [*commands, command(run.script, "--resume", run.folder, *as_flags(changes))]
    if changes:
        return [*commands, next_command(run, changes)]
    return commands if run.summary else [*commands, command(run.script, "--resume", run.folder)]


def report_on_game(seen: Evidence) -> str:
    """For the self-play recipe, where only the evaluations say how well it plays."""
    lines = [f"  {level}" for level in seen.evaluations] or ["  It has no evaluation yet."]
    lines.append(
        "Those are mean results against a random opponent. Random play scores 0 on average,"
    )
    return "\n".join([*lines, "and winning every game scores 1. Self-play is not judged further."])


def against_rules(seen: Evidence, findings: list[Finding]) -> tuple[list[Finding], list[str]]:
    """The findings once the task has been played, and lines on what the run was compared with."""
    try:
        rules = baselines.measure(seen)
    except ToolError as reason:
        return findings, [f"It was not compared with random play or a fixed action: {reason}."]
    lines = [f"Compared with: {' and '.join(map(str, rules.levels.values()))}."] * bool(
        rules.levels
    )
    lines = lines or ["It was not compared with simple rules: none ended an episode in time."]
    if seen.just_begun or seen.updates == 0:
        return findings, lines
    beaten = baselines.beaten(seen, rules)
    if outside := baselines.outside_the_model(seen, rules):  # It explains the others.
        return [outside], lines
    if rules.follows_on:  # Then a gap between training and evaluation may be one between days.
        findings = [x for x in findings if x.cause not in ("collapsed", "wrong-q")]
        findings.append(baselines.FOLLOWS_ON)
    if (end := seen.end) and not beaten and not is_solved(seen):
        equals = [rule for rule, its in rules.levels.items() if not end.above(its, 2)]
        lines += [f"Its {readable(end.mean)} is not clearly above {' or '.join(equals)}."] * bool(
            equals
        )
    return [*findings, *filter(None, [beaten])], lines


def main(options: argparse.Namespace) -> int:
    run = read_run(options.run_dir)
    try:
        seen = Evidence(run)
        findings, unusual = find_causes(seen), unusual_settings(seen)
    except KeyError as error:
        raise ToolError(f"{run.folder / 'config.json'} lacks the setting {error}.") from None
    state = "" if run.summary else f" of {run.args['total_timesteps']:,}, unfinished"
    print(f"{run.script}.py on {run.args['env_id']}, {seen.steps:,} steps{state}")
    if "class TwoPlayers" in script_text(run):
        print(report_on_game(seen))
        return 0
    findings, compared = against_rules(seen, findings)
    for name, value in {"Start": seen.start, "Peak": seen.peak, "End": seen.end}.items():
        if value and (name != "Peak" or not seen.end or value.mean > seen.end.mean):
            print(f"  {name + ':':7}{value}")
    print(*map(WRAP.fill, compared), sep="\n")
    for finding in findings:
        print(f"\n{finding.title}.\n{WRAP.fill(finding.evidence)}\n{WRAP.fill(finding.advice)}")
    if not findings and seen.end and not seen.just_begun:
        print("\nNo fault found. Whether a better policy exists is more than a run can show.")
        for doubt in doubts(seen):
            print(WRAP.fill(doubt))
    elif not findings:
        print("\nNothing is wrong so far, but it has too few scored episodes to judge its play.")
    if unusual:
        print("\nSettings far from the script's defaults:")
        print(WRAP.fill(quoted(*as_flags({name: run.args[name] for name in unusual}))))
    if commands := what_next(run, findings, unusual):
        print("\nNext:", *commands, sep="\n  ")
    return 0
