"""Playing a user's own rule on the very episodes that an agent played, and comparing the two."""

import importlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import gymnasium as gym
import numpy as np

from dqn_tools import ToolError
from dqn_tools.agent.loading import Agent
from dqn_tools.agent.policy import layers_of, task_depth
from dqn_tools.source.scripts import plays_atari

Rule = Callable[[Any], Any]


def load_rule(name: str) -> Rule:
    module, _, function = name.rpartition(":")
    sys.path.append(os.getcwd())
    if not all(part.isidentifier() for part in [*module.split("."), function]):
        raise ToolError(f"--against must be module:function, as in my_rules:cheapest, not {name}.")
    try:
        rule = getattr(importlib.import_module(module.removesuffix(".py")), function, None)
    except ModuleNotFoundError as error:
        raise ToolError(f"--against {name}: {error}.") from None
    if not callable(rule):
        raise ToolError(f"--against {name}: {module} has no function {function}.")
    return rule


def choice_of(rule: Rule, obs: Any, actions: Any) -> int:
    action = np.asarray(chosen := rule(obs))
    if action.size != 1 or action.item() not in range(actions.start, actions.start + actions.n):
        raise ToolError(f"the rule returned {chosen!r:.100}, which is no action of {actions}.")
    return int(action.item())


class RuleActs(gym.Wrapper):
    """Around the task itself, this takes the rule's action in place of the one that it is given."""

    def __init__(self, env: gym.Env, rule: Rule) -> None:
        super().__init__(env)
        self.rule = rule

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        self.obs, info = self.env.reset(seed=seed, options=options)
        return self.obs, info

    def step(self, action: Any) -> tuple:
        self.obs, *rest = self.env.step(choice_of(self.rule, self.obs, self.action_space))
        return self.obs, *rest


class SameSeeds(gym.Wrapper):
    """Notes each episode's seed in a list. If the list has one already, that one is used."""

    def __init__(self, env: gym.Env, seeds: list) -> None:
        super().__init__(env)
        self.seeds, self.episodes = seeds, 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        self.episodes += 1
        self.seeds += [seed] * (len(self.seeds) < self.episodes)
        return self.env.reset(seed=self.seeds[self.episodes - 1], options=options)


@contextmanager
def playing(agent: Agent, seeds: list, rule: Rule | None = None) -> Iterator[None]:
    """While this lasts, the script's own `evaluate` plays these seeds, and by this rule if any."""
    script, make_env = agent.script, agent.script.make_env

    def make_task(args: Any) -> gym.Env:
        layers = layers_of(make_env(args))
        if rule:
            depth = task_depth(layers)
            layers[depth] = layers[depth - 1].env = RuleActs(layers[depth], rule)
        return SameSeeds(layers[0], seeds)

    def act_on_atari(network: Any, stacks: np.ndarray, *_: Any) -> np.ndarray:
        actions = gym.spaces.Discrete(network.n_actions)
        return np.array([choice_of(rule, stack, actions) for stack in stacks if rule])

    changes: dict[str, Any] = {"make_env": make_task}
    if plays_atari(script):  # Its games' seeds are drawn before any action is.
        changes = {"select_action": act_on_atari} if rule else {}
    with patch.dict(vars(script), changes):
        yield


def seed_effect(agent: Agent) -> str:
    """What decides an episode: its "seed", the episodes "before" it, or unseeded "chance"."""
    if plays_atari(agent.script):
        return "seed"

    def opening(env: gym.Env, seed: int) -> list:
        (obs, _), rng, ended = env.reset(seed=seed), np.random.default_rng(0), [False]
        seen = [obs.tobytes()]
        while not any(ended) and len(seen) < 60:
            action = agent.script.select_action(agent.network, obs, rng, 1.0)
            obs, reward, *ended, _ = env.step(action)
            seen += [obs.tobytes(), float(reward)]
        return seen

    with agent.script.make_env(agent.args) as env:
        first = opening(env, 1)
    with agent.script.make_env(agent.args) as env:
        anew, *later = (opening(env, 1) for _ in range(3))
    return "chance" if anew != first else "seed" if later == [first] * 2 else "before"
