"""`check`: will the scripts learn this environment, and with what command?"""

import argparse
import json
import os
import textwrap
import warnings
from pathlib import Path
from typing import Any

import gymnasium as gym

from dqn_tools import ToolError
from dqn_tools.common import free_name, number, read_env_kwargs, writing
from dqn_tools.environments.adapter import Adapter, check_file_name, importing
from dqn_tools.environments.examination import Examination
from dqn_tools.environments.findings import clipping_erases
from dqn_tools.environments.lookup import TryAgain, open_task
from dqn_tools.environments.random_play import seed_globals
from dqn_tools.shell import as_flags, command, quoted, tool_command

ATARI_KWARGS = ("noop_max", "use_fire_reset", "full_action_space")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("env_id", help="an id, or module:Name for an id, a class or a function of your own")
    add("--env-kwargs", default="{}", help="its arguments, as JSON")
    add("--max-episode-steps", type=number(int, 1), help="in place of its own step limit")
    add("--write", type=Path, metavar="FILE", help="where to write an adapter, if it needs one")
    add("--steps", type=number(int, 1, 10**6), default=10_000, help="to play (default: 10000)")
    add("--seconds", type=number(float, 0), default=5, help="unless this long passes (default: 5)")


def check_again(options: argparse.Namespace, env_id: str, write: Path | None) -> str:
    given = {"max_episode_steps": options.max_episode_steps, "write": write}
    given["env_kwargs"] = options.env_kwargs if options.env_kwargs != "{}" else None
    return tool_command("check", env_id, *as_flags({k: v for k, v in given.items() if v}))


def show(label: str, text: str) -> None:
    indents: Any = dict(initial_indent=f"{label:10}", subsequent_indent=" " * 10)
    print(textwrap.fill(" ".join(text.split()), 100, break_on_hyphens=False, **indents))


def write_adapter(adapter: Adapter, options: argparse.Namespace) -> None:
    path, source = options.write, adapter.source().encode()
    if path.is_file() and path.read_bytes() == source:
        print(f"{path} holds this adapter already.")
        return
    if os.path.lexists(path):
        again = check_again(options, options.env_id, free_name(path))
        raise ToolError(f"{path} exists already, and is left as it is. Run:\n  {again}")
    with writing(path) as partial:
        partial.write_bytes(source)
    print(f"Wrote {path}.")


def atari_command(exam: Examination) -> str:
    kwargs, settings = dict(exam.adapter.kwargs), dict[str, Any](env_id=exam.atari_id)
    if kept := {name: kwargs.pop(name) for name in ATARI_KWARGS if name in kwargs}:
        settings["env_kwargs"] = json.dumps(kept)
    if "repeat_action_probability" in kwargs:
        settings["sticky_actions"] = kwargs.pop("repeat_action_probability")
    if exam.options.max_episode_steps:
        settings["max_episode_steps"] = exam.options.max_episode_steps
    if clipping_erases(exam.seen):
        settings["clip_rewards"] = False
    show("Adapter", "None, but an Atari game needs dqn_atari.py, which brings its own emulators.")
    if kwargs:
        show("", f"It does NOT take {', '.join(kwargs)}, so the command leaves that out.")
    show("", 'To learn from the RAM in its place, check with --env-kwargs \'{"obs_type": "ram"}\'.')
    return command("dqn_atari", "--laptop", *as_flags(settings))


def next_commands(exam: Examination) -> list[str]:
    """Say what adapter is needed, write it if asked to, and return the commands to run."""
    adapter, options, prefix = exam.adapter, exam.options, ""
    if exam.atari_id:
        return [atari_command(exam)]
    task = {"env_id": adapter.env_id}
    for i, reason in enumerate(adapter.reasons):
        show("" if i else "Adapter", reason)
    if not adapter.reasons:
        show("Adapter", "None is needed" + (", so nothing was written." if options.write else "."))
        task |= {"env_kwargs": options.env_kwargs} if adapter.kwargs else {}
    elif not options.write:
        return [check_again(options, options.env_id, free_name(Path("adapter.py")))]
    else:
        write_adapter(adapter, options)
        module, prefix = importing(options.write)
        task = {"env_id": f"{module}:make"}
    flags = as_flags(task | exam.flags())
    if not exam.recipes:
        return [prefix + command("dqn", *flags)]
    script = free_name(Path("my_dqn.py"))
    new = tool_command("new", script, "--from", "dqn", "--with", *exam.recipes)
    return [new, prefix + command(script.stem, *flags)]


def game_commands(adapter: Adapter, options: argparse.Namespace) -> list[str]:
    """For a PettingZoo environment, which is not played here."""
    game: Any = adapter.env
    if len(game.possible_agents) != 2 or not hasattr(game, "last"):
        raise ToolError(
            f"{options.env_id} is a PettingZoo environment. The self-play recipe takes only those "
            "for two players who take turns (the AEC interface, from the function `env`)."
        )
    print(f"{options.env_id} is a PettingZoo game for two players.")
    show("Players", "The self-play recipe learns both sides, if the game is zero-sum.")
    task = {"env_id": options.env_id} | (
        {"env_kwargs": options.env_kwargs} if adapter.kwargs else {}
    )
    script = free_name(Path("my_dqn.py"))
    new = tool_command("new", script, "--from", "dqn", "--with", "self-play")
    return [new, command(script.stem, *as_flags(task))]


def open_or_explain(options: argparse.Namespace) -> Adapter:
    seed_globals(0)
    try:
        kwargs = read_env_kwargs(options.env_kwargs)
        return open_task(options.env_id, kwargs, options.max_episode_steps)
    except TryAgain as error:
        steps = [quoted("python", "-m", "pip", "install", error.install)] if error.install else []
        steps.append(check_again(options, error.env_id, options.write))
        raise ToolError("\n  ".join([f"{error.problem} Run:", *steps])) from None
    except gym.error.Error as error:
        raise ToolError(str(error)) from None


def main(options: argparse.Namespace) -> int:
    if options.write:
        check_file_name(options.write)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="gymnasium")  # The report says what matters.
        adapter = open_or_explain(options)
        close = getattr(adapter.env, "close", lambda: None)
        try:
            if hasattr(adapter.env, "possible_agents"):
                print("\nRun:", *game_commands(adapter, options), sep="\n  ")
                return 0
            exam = Examination(adapter, options)
            print(f"{options.env_id}, after {len(exam.seen.rewards):,} random steps:")
            for label, text in exam.report().items():
                show(label, text)
        finally:
            close()
    print("\nRun:", *next_commands(exam), sep="\n  ")
    return 0
