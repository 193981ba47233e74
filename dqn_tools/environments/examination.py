"""Fitting an open task to the scripts, step by step, and playing it."""

import argparse
from typing import Any

import gymnasium as gym

from dqn_tools import ToolError
from dqn_tools.environments import assumptions, findings, known_tasks, observations
from dqn_tools.environments.action_lists import fit_actions
from dqn_tools.environments.adapter import Adapter
from dqn_tools.environments.masks import fit_mask
from dqn_tools.environments.old_gym import fit_interface
from dqn_tools.environments.random_play import Play, parts_of, play
from dqn_tools.source.defaults import defaults_of
from dqn_tools.source.identity import read_source
from dqn_tools.source.scripts import script_path

PATIENCE = 1200  # Seconds in a slow environment that the suggested run may take.
BUFFER_BYTES = 2 * 10**9


class Examination:
    def __init__(self, adapter: Adapter, options: argparse.Namespace) -> None:
        self.adapter, self.options = adapter, options
        fit_interface(adapter)
        self.spaces = adapter.env.observation_space, adapter.env.action_space
        self.package, self.atari_id = known_tasks.package_of(adapter), known_tasks.atari_id(adapter)
        script = script_path("dqn_atari" if self.atari_id else "dqn")
        self.usual = defaults_of(read_source(script), laptop=True)
        self.recipes: list[str] = []
        self.mask: str | None = None
        self.seen = self.play() if self.atari_id else self.fit_and_play()
        self.hidden = None
        if not (self.atari_id or {"convolutions", "hindsight"} & {*self.recipes}):
            self.hidden = assumptions.hidden_state(self.seen)
            self.recipes += ["history"] * bool(self.hidden)

    def play(self) -> Play:
        options = self.options
        return play(self.adapter.env, options.steps, options.seconds, limit=self.adapter.limit)

    def fit_and_play(self) -> Play:
        """It is played again after each change to its observations."""
        adapter = self.adapter
        if "max_episode_steps" in adapter.kwargs:
            adapter.reasons.append("The scripts cannot pass on an argument max_episode_steps.")
        known_tasks.fit_package(adapter, self.package)
        fit_actions(adapter)
        self.mask = fit_mask(adapter, self.spaces[1])
        if self.mask:
            self.recipes.append("action-masks")
        goals = {"achieved_goal", "desired_goal"} <= {*parts_of(adapter.env.observation_space)}
        self.recipes += ["hindsight"] * (goals and adapter.env.has_wrapper_attr("compute_reward"))
        observations.fit_size(adapter)
        if (seen := self.play()).refused:
            observations.fit_declaration(adapter, seen)
            if (seen := self.play()).refused:
                raise ToolError(f"{seen.breach} Mend the environment or its space.")
        if "hindsight" not in self.recipes and observations.fit_image(adapter):
            self.recipes.append("convolutions")
            seen = self.play()
        return self.play() if observations.fit_precision(adapter, seen) else seen

    def flags(self) -> dict[str, Any]:
        """The settings, beyond the task, for a first run of dqn.py."""
        seen, flags = self.seen, dict(known_tasks.FLAGS.get(self.package, {}))
        if self.options.max_episode_steps:
            flags["max_episode_steps"] = self.options.max_episode_steps
        if "convolutions" in self.recipes:
            flags |= {"channels": "last", "batch_size": 32, "learning_rate": 5e-4}
        elif (slots := BUFFER_BYTES // (8 * len(seen.vectors[0]))) < self.usual["buffer_size"]:
            flags["buffer_size"] = max(100, slots)
        if PATIENCE * seen.rate < (self.usual | flags)["total_timesteps"]:
            # Where steps are dear, learn more from each, and spend few on evaluations.
            total = max(1000, int(float(f"{PATIENCE * seen.rate:.1g}")))
            flags |= {"total_timesteps": total, "learning_starts": min(1000, total // 10)}
            flags |= {"train_frequency": 1 if total < 20_000 else 4}
            flags |= {"eval_frequency": 0, "eval_episodes": 3}
        return flags

    def report(self) -> dict[str, str]:
        """Each line's label and text."""
        env, seen, flags = self.adapter.env, self.seen, {} if self.atari_id else self.flags()
        run, adapted = self.usual | flags, "With the adapter: " if self.adapter.reasons else ""
        limit = self.options.max_episode_steps or run["max_episode_steps"] or self.adapter.limit
        lines = {
            "Observes": f"{self.spaces[0]!s:.300}",
            "Actions": f"{self.spaces[1]!s:.300}",
            "Contract": adapted + findings.contract(env, seen, self.options.seconds),
            "Seeding": findings.seeding(env, seen),
            "Units": findings.units(seen),
            "Rewards": findings.rewards(seen),
            "Episodes": findings.episodes(seen, run["gamma"], "gamma" not in flags),
            "Limit": findings.step_limit(seen, limit or getattr(env.spec, "max_episode_steps", 0)),
            "Speed": findings.speed(seen, run["total_timesteps"]),
            "Mask": findings.mask(seen, self.mask, gym.spaces.flatdim(env.action_space)),
        }
        if "hindsight" in self.recipes:
            lines["Goals"] = "It sets goals, so the hindsight recipe can learn from its failures."
        if self.hidden:
            lines["State"] = f"HIDDEN. {self.hidden}"
        if players := assumptions.two_players(seen):
            lines["Players"] = f"TWO. {players} {assumptions.PETTINGZOO}"
        if fine := assumptions.drowning_fine(seen):
            lines["Fine"] = fine
        if self.atari_id:
            lines["Clipping"] = findings.clipping(seen)
        if "buffer_size" in flags:
            lines["Memory"] = "The usual replay buffer would exceed 2 GB, so it is made smaller."
        return lines
