"""Environments so small that the right behaviour, or the true Q-values, can be worked out."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Table(gym.Env):
    """Starts in state 0. `moves[state][action]` lists equally likely (reward, next state).

    A next state of None terminates.
    """

    def __init__(self, moves):
        self.moves = moves
        self.observation_space = spaces.Discrete(len(moves))
        self.action_space = spaces.Discrete(len(moves[0]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return self.state, {}

    def step(self, action):
        outcomes = self.moves[self.state][action]
        reward, following = outcomes[self.np_random.integers(len(outcomes))]
        self.state = self.state if following is None else following
        return self.state, reward, following is None, False, {}


class Counter(gym.Env):
    """Counts 0, 1, 2, ... and from 100 in the next episode, all in one array that it reuses.

    A `fault` ("observation", "reward" or "crash") strikes at step `at`,
    counted over all episodes.
    """

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, reuse=True, fault=None, at=0):
        if fault == "constructor":
            raise TypeError("a bug in the user's constructor")
        self.reuse, self.fault, self.at = reuse, fault, at
        self.count = np.zeros(1, np.float32)
        self.episodes = self.steps = 0

    def observe(self):
        return self.count if self.reuse else self.count.copy()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count[0] = 100 * self.episodes
        self.episodes += 1
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        fault = self.fault if self.steps == self.at else None
        if fault == "crash":
            raise ValueError("a bug in the user's step")
        self.count += np.nan if fault == "observation" else 1
        return self.observe(), np.inf if fault == "reward" else 1.0, False, False, {}


SPACES = {
    "grid": spaces.Box(0, 1, (5, 5)),
    "dict": spaces.Dict(a=spaces.Box(0, 1, (3,)), b=spaces.Discrete(4)),
    "float64": spaces.Box(0, 1, (2,), np.float64),
    "integer": spaces.Box(0, 9, (2,), np.int64),
    "bool": spaces.Box(0, 1, (2,), np.bool_),
    "scalar": spaces.Box(0, 1, ()),
    "offset": spaces.Discrete(3, start=5),
    "multi-discrete": spaces.MultiDiscrete([2, 3]),
    "multi-binary": spaces.MultiBinary(4),
    "sequence": spaces.Sequence(spaces.Discrete(2)),
}


class Noise(gym.Env):
    """Random observations from one of SPACES, NumPy rewards, and the actions -1, 0 and 1."""

    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, space="grid"):
        self.observation_space = SPACES[space]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), np.float64(action), np.bool_(False), False, {}


for toy in (Table, Counter, Noise):
    gym.register(f"{toy.__name__}-v0", toy, max_episode_steps=10, disable_env_checker=True)
