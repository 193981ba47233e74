"""Playing an environment at random, as the scripts would at first, and keeping what happened."""

import copy
import random
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from dqn_tools import ToolError
from dqn_tools.environments.masks import allowed_actions

KEPT = 10_000_000  # Observed numbers.
TURN = re.compile(r"(?i)player|(^|_)(turn|mark|mover)($|_)|to_(play|move)|current_agent")


@dataclass
class Play:
    """Only the first observations are kept, and those that the scripts would refuse."""

    observations: list[Any] = field(default_factory=list)
    vectors: list[np.ndarray] = field(default_factory=list)  # The same, flat.
    refused: list[Any] = field(default_factory=list)
    breach: str | None = None  # The first observation that was not as declared, in words.
    rewards: list[float] = field(default_factory=list)
    actions: list[int] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)  # For each step, the vector that it acted on.
    turns: dict[str, list[str]] = field(default_factory=dict)  # What may say whose turn it is.
    endings: int = 0  # Episodes that terminated.
    allowed: list[int] = field(default_factory=list)  # With a mask: how many, at each step.
    returns: list[float] = field(default_factory=list)  # Of those that ended or were cut off.
    lengths: list[int] = field(default_factory=list)
    seconds: float = 0.0  # Spent in the environment.
    reset_seconds: float = 0.0

    @property
    def rate(self) -> float:
        """The environment's own steps a second."""
        return len(self.rewards) / max(self.seconds, 1e-9)

    def observe(self, space: gym.Space, obs: Any) -> None:
        vector, step = None, len(self.rewards)
        with suppress(LookupError, TypeError, ValueError):
            vector = as_vector(space, obs)
        if vector is not None and not np.isfinite(vector).all():
            raise ToolError(f"after {step} steps, the observation is not finite: {obs!r:.200}.")
        if not self.breach and (vector is None or not is_within_bounds(space, obs)):
            shape = f", of shape {obs.shape}" if isinstance(obs, np.ndarray) else ""
            came = " ".join(repr(obs).split())[:150] + shape
            self.breach = f"It declares {space!s:.200}, but at step {step} gave {came}."
        if vector is None:
            self.refused += [copy.deepcopy(obs)] if len(self.refused) < 1000 else []
        elif len(self.vectors) * len(vector) < KEPT:
            self.observations.append(copy.deepcopy(obs))
            self.vectors.append(vector)

    def note_turn(self, named: dict) -> None:
        if not self.rewards:
            self.turns = {name: [] for name in named if TURN.search(str(name))}
        for name, values in self.turns.items():
            value = named.get(name)
            values.append(str(value) if getattr(value, "size", 1) == 1 else "")


def parts_of(space: gym.Space) -> dict[Any, gym.Space]:
    """The parts of a Dict or a Tuple, by key. Any other space has none."""
    if isinstance(space, spaces.Dict):
        return dict(space.items())
    return dict(enumerate(space)) if isinstance(space, spaces.Tuple) else {}


def as_vector(space: gym.Space, obs: Any) -> np.ndarray:
    """The numbers that a script takes from an observation. Raises if it would refuse it."""
    if (parts := parts_of(space)) and len(obs) == len(parts):
        return np.concatenate([as_vector(part, obs[key]) for key, part in parts.items()])
    if isinstance(space, spaces.Box):
        return np.array(obs, float).reshape(space.low.size)
    if obs not in space:
        raise ValueError
    return np.array(spaces.flatten(space, obs), float)


def is_within_bounds(space: gym.Space, obs: Any) -> bool:
    """Has each Box the bounds, shape and kind of number declared? float64 may stand for float32."""
    if not isinstance(space, spaces.Box):
        return all(is_within_bounds(part, obs[key]) for key, part in parts_of(space).items())
    cast = np.asarray(obs).astype(space.dtype)
    return cast in space and (space.dtype.kind == "f" or bool((cast == obs).all()))


def as_number(reward: Any) -> float:
    with suppress(TypeError, ValueError):
        if np.isfinite(number := np.asarray(reward, float).item()):
            return number
    raise ToolError(
        f"a reward must be one finite number, not {reward!r:.100}. If it has several parts, "
        "weigh them: gym.wrappers.TransformReward(env, lambda reward: np.dot(reward, weights))."
    )


def seed_globals(seed: int) -> None:
    """As the scripts do at each reset, since many tasks draw from these generators."""
    random.seed(seed)
    np.random.seed(seed)


def play(
    env: Any,
    steps: int,
    seconds: float = np.inf,
    seed: int = 0,
    limit: int | None = None,
    with_globals: bool = True,
    episodes: float = np.inf,
    always: int | None = None,
) -> Play:
    """Play for so many steps or episodes, or until the time is up.

    It takes the action `always`, if there is one, but never a forbidden action.
    """
    seen, rng, began = Play(), np.random.default_rng(seed), time.perf_counter()
    actions, length = env.unwrapped.action_space, 0
    while len(seen.rewards) < steps and (not seen.rewards or time.perf_counter() - began < seconds):
        if len(seen.returns) >= episodes:
            break
        if length == 0:
            episode = int(rng.integers(2**31))
            if with_globals:
                seed_globals(episode)
            before = time.perf_counter()
            obs, info = env.reset(seed=episode)
            seen.reset_seconds = time.perf_counter() - before
            seen.seconds += seen.reset_seconds
            seen.observe(env.observation_space, obs)
        if (now := env.unwrapped.action_space) is not actions and now != actions:
            raise ToolError(
                f"its action_space changed from {actions} to {now}, but a network has a fixed "
                'number of outputs. Keep the largest space, and give an info["action_mask"].'
            )
        if (allowed := allowed_actions(env, obs, info)) is not None:
            seen.allowed.append(len(allowed))
        else:
            allowed = env.action_space.start + np.arange(env.action_space.n)
        action = always if always is not None and always in allowed else int(rng.choice(allowed))
        seen.actions.append(action)
        seen.rows.append(len(seen.rewards) + len(seen.returns))
        seen.note_turn(vars(env.unwrapped) | info | (obs if isinstance(obs, dict) else {}))
        before = time.perf_counter()
        obs, reward, terminated, truncated, info = env.step(action)
        seen.seconds += time.perf_counter() - before
        seen.rewards.append(as_number(reward))
        seen.observe(env.observation_space, obs)
        length += 1
        if terminated or truncated or length == limit:
            seen.returns.append(sum(seen.rewards[-length:]))
            seen.lengths.append(length)
            seen.endings += bool(terminated)
            length = 0
    return seen


def repeats(env: gym.Env, steps: int, with_globals: bool) -> bool:
    """Do the same seeds and actions give the same episodes, though others are played between?"""
    first, _, again = (play(env, steps, seed=seed, with_globals=with_globals) for seed in (1, 2, 1))
    same_states = np.array_equal(first.vectors, again.vectors)
    return same_states and (first.rewards, first.lengths) == (again.rewards, again.lengths)
