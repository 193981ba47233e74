"""A saved agent as a function, from the environment's own observation to its own action."""

import copy
import random
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker

from dqn_tools import ToolError
from dqn_tools.agent.loading import Agent, load_agent
from dqn_tools.source.scripts import messages_of, plays_atari


class StandIn(gym.Env):
    """Has a task's spaces. It shows whatever it is told to, and notes the actions that reach it."""

    def __init__(self, task: gym.Env) -> None:
        self.observation_space, self.action_space = task.observation_space, task.action_space
        self.spec, self.metadata = task.spec, task.metadata
        self.showing: tuple[Any, dict] = (None, {})
        self.actions: list[Any] = []
        if task.has_wrapper_attr("action_masks"):
            self.action_masks = self.given_mask

    def given_mask(self) -> Any:
        if "action_mask" not in self.showing[1]:
            raise ToolError('give the mask too: policy(obs, {"action_mask": env.action_masks()}).')
        return self.showing[1]["action_mask"]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        self.actions = []
        return self.showing

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        self.actions.append(action)
        return self.showing[0], 0.0, False, False, self.showing[1]


def layers_of(env: gym.Env) -> list[Any]:
    """An environment's wrappers, outermost first, and then what they wrap."""
    return [env, *layers_of(env.env)] if isinstance(env, gym.Wrapper) else [env]


def task_depth(layers: list[Any]) -> int:
    """Which of these, outermost first, gym.make returned. A task may have wrappers of its own."""
    checks = [isinstance(layer, OrderEnforcing | PassiveEnvChecker) for layer in layers]
    depth = checks.index(True) if any(checks) else len(layers) - 1
    # Outside its two checks, gym.make adds a time limit and any wrappers registered with the id.
    registered = gym.registry.get(getattr(layers[-1].spec, "id", ""))
    added = ["TimeLimit", *(w.name for w in getattr(registered, "additional_wrappers", ()))]
    for name in added:
        depth -= depth > 0 and type(layers[depth - 1]).__name__ == name
    return depth


def around_stand_in(agent: Agent) -> Any:
    """All that the script puts around its task, around a `StandIn`.

    So observations and actions are converted by the code that did it in training, however edited.
    """
    layers = layers_of(agent.script.make_env(agent.args))
    with layers[depth := task_depth(layers)] as task:
        stand_in = StandIn(task)
    if depth == 0:
        return stand_in
    layers[depth - 1].env = stand_in
    return layers[0]


class Policy:
    """An agent's greedy policy: `action = policy(obs)` or `policy(obs, info)`."""

    def __init__(self, agent: Agent) -> None:
        self.agent, self.rng = agent, np.random.default_rng(0)  # It only breaks ties.
        with messages_of(agent.script, "load_policy"):
            self.env = around_stand_in(agent)  # Starts afresh at each call.
            self.episode = around_stand_in(agent)  # Follows an episode, for wrappers with memory.
        self.follows_episodes = False
        self.last_choice: int | None = None
        self.earlier: tuple[tuple[Any, dict], np.ndarray] | None = None

    def reset(self) -> None:
        """Say that an episode begins. Needed only if the script wraps its task with a memory."""
        self.follows_episodes, self.last_choice = True, None

    def __call__(self, obs: Any, info: dict | None = None) -> Any:
        script, shown = self.agent.script, (obs, info or {})
        with messages_of(script, "policy(obs, info)"):
            self.env.unwrapped.showing = shown
            vector = self.env.reset()[0]
            if vector.shape != self.env.observation_space.shape:
                space = self.env.unwrapped.observation_space
                raise ToolError(f"the policy needs one observation from {space}.")
            seen = self.in_episode(shown) if self.follows_episodes else vector
            self.last_choice = script.select_action(self.agent.network, seen, self.rng)
            return self.own_action(shown, vector)

    def in_episode(self, shown: tuple[Any, dict]) -> np.ndarray:
        """The network's input, given all the observations since `reset`."""
        self.episode.unwrapped.showing = shown
        self.episode.unwrapped.actions.clear()
        first = self.last_choice is None
        return (self.episode.reset() if first else self.episode.step(self.last_choice))[0]

    def own_action(self, shown: tuple[Any, dict], vector: np.ndarray) -> Any:
        """What the wrappers make of the chosen action. Refuses any that we cannot follow."""
        # Without memory, an earlier observation gives the same input now as it did then.
        task, now = self.env.unwrapped, (copy.deepcopy(shown), vector.copy())
        task.showing, expected = self.earlier or now
        unchanged = np.array_equal(self.env.step(self.last_choice)[0], expected)
        if not (unchanged or self.follows_episodes):
            raise ToolError(
                "this script's view of its task depends on earlier steps. Call policy.reset() "
                "before each episode, and then the policy once at every step."
            )
        if len(task.actions) != 1:
            raise ToolError("this script takes several steps of its task for each action.")
        self.earlier, (action,) = now, task.actions
        return action.item() if isinstance(action, np.generic) else action


class AtariPolicy:
    """An Atari agent's greedy policy, for a stack of frames [4, S, S] or several, [E, 4, S, S]."""

    def __init__(self, agent: Agent) -> None:
        self.agent, self.rng = agent, np.random.default_rng(0)
        self.shape = agent.script.make_env(agent.args, 1).single_observation_space.shape

    def reset(self) -> None:
        """Nothing is remembered: the stack of frames is the memory."""

    def __call__(self, obs: Any, info: dict | None = None) -> Any:
        frames = np.array(obs)
        if frames.shape[-3:] != self.shape or frames.ndim > 4 or frames.dtype != np.uint8:
            raise ToolError(
                f"the policy needs grey frames, stacked as uint8 {self.shape}, not {frames.dtype} "
                f"{frames.shape}. policy.agent.script.make_env(policy.agent.args, 1) gives those."
            )
        with messages_of(self.agent.script, "policy(obs)"):
            batch = frames.reshape(-1, *self.shape)
            actions = self.agent.script.select_action(self.agent.network, batch, self.rng)
        return actions if frames.ndim == 4 else int(actions[0])


def policy_of(folder: Path, script_file: str | None, best: bool) -> Policy | AtariPolicy:
    """What `dqn_tools.load_policy` returns."""
    # Opening a task seeds the global generators, from which the caller may be drawing.
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        with torch.random.fork_rng(devices=[]):
            agent = load_agent(folder, script_file, best)
            return AtariPolicy(agent) if plays_atari(agent.script) else Policy(agent)
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
