"""Small tasks for the lessons, each made to bring out one fault.

From the repository's folder: python dqn.py --env-id experiments.tasks:Casino-v0
"""

from typing import Any

import gymnasium as gym
import numpy as np


class Casino(gym.Env):
    """An evening of fair bets. Each action wins or loses 1 on the toss of a coin.

    So every policy, and every action in every state, is worth exactly 0. All that the agent sees
    is how much of the evening has gone.
    """

    def __init__(self, tables: int = 10, rounds: int = 20) -> None:
        self.rounds, self.played = rounds, 0
        self.observation_space = gym.spaces.Box(-1, 1, (1,), np.float32)
        self.action_space = gym.spaces.Discrete(tables)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.played = 0
        return self.observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.played += 1
        reward = 1.0 if self.np_random.random() < 0.5 else -1.0
        return self.observe(), reward, self.played == self.rounds, False, {}

    def observe(self) -> np.ndarray:
        return np.array([2 * self.played / self.rounds - 1], dtype=np.float32)


class Lottery(gym.Env):
    """One choice. Action 0 pays nothing. Action 1, a ticket, pays 5 one time in ten, or else -1."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        return 0, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        ticket = 5.0 if self.np_random.random() < 0.1 else -1.0
        return 0, ticket if action else 0.0, True, False, {}


def many_buttons(buttons: int = 32) -> gym.Env:
    """CartPole with many actions, of which the even ones push left and the odd ones right."""
    cart_pole = gym.make("CartPole-v1").unwrapped
    actions = gym.spaces.Discrete(buttons)
    return gym.wrappers.TransformAction(cart_pole, lambda action: action % 2, actions)


def hidden_speeds() -> gym.Env:
    """CartPole, showing only where the cart is and how the pole leans."""
    space = gym.spaces.Box(-5, 5, (2,), np.float32)
    cart_pole = gym.make("CartPole-v1").unwrapped
    return gym.wrappers.TransformObservation(cart_pole, lambda obs: obs[[0, 2]], space)


class BitFlip(gym.Env):
    """Turn one row of bits into another, a flip at a time. Each step short of that costs 1."""

    def __init__(self, bits: int = 16) -> None:
        row = gym.spaces.MultiBinary(bits)
        self.observation_space = gym.spaces.Dict(achieved_goal=row, desired_goal=row)
        self.action_space, self.size = gym.spaces.Discrete(bits), bits

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        (self.bits, self.goal), self.flips = self.np_random.integers(2, size=(2, self.size)), 0
        return self.observe(), {}

    def step(self, action: int) -> tuple[dict, float, bool, bool, dict]:
        self.bits[action], self.flips = 1 - self.bits[action], self.flips + 1
        reward = self.compute_reward(self.bits, self.goal, {})
        won = reward == 0
        return self.observe(), reward, won, self.flips == self.size, {"is_success": won}

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, _: dict) -> float:
        return 0.0 if np.array_equal(achieved_goal, desired_goal) else -1.0

    def observe(self) -> dict[str, np.ndarray]:
        return dict(achieved_goal=self.bits.astype(np.int8), desired_goal=self.goal.astype(np.int8))


# A maze whose one way folds back on itself, so that no fixed heading gets far.
SNAKE = """
    S....................
    .....................
    ##################...
    .....................
    .....................
    ...##################
    .....................
    .....................
    ##################...
    .....................
    .....................
    ...##################
    .....................
    ....................G
"""

gym.register("Snake-v0", "cql_rnd:Maze", max_episode_steps=200, kwargs={"layout": SNAKE})
gym.register("HiddenSpeeds-v0", f"{__name__}:hidden_speeds", max_episode_steps=500)
gym.register("Casino-v0", f"{__name__}:Casino", max_episode_steps=1000)
gym.register("Lottery-v0", f"{__name__}:Lottery", max_episode_steps=1000)
gym.register("ManyButtons-v0", f"{__name__}:many_buttons", max_episode_steps=500)
