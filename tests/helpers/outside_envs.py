"""Tasks that lie outside what plain DQN assumes."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import AECEnv


class Stall(gym.Env):
    """One day's takings: a luck of 100 to 1,000, plus a margin of 1, 2 or 3 times `factor`."""

    observation_space, action_space = Box(0, 1000, (1,), np.float64), Discrete(3, start=1)

    def __init__(self, factor=1):
        self.factor = factor

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.crowd, self.waited = self.np_random.uniform(100, 1000), False
        return np.array([self.crowd]), {}

    def step(self, action):
        if action == 3 and not self.waited:  # The best margin takes two steps.
            self.waited = True
            return np.array([self.crowd]), 0, False, False, {}
        paid = self.crowd + action * self.factor
        return np.array([0.0]), paid, True, False, {"is_success": action == 3}


def best_margin(obs):
    assert 100 <= obs[0] <= 1000 and obs.dtype == np.float64  # The task's own observation.
    return 3


def no_margin(obs):
    return 0


class Diary(Stall):
    """Each reset is the next day, whatever the seed."""

    day = 0

    def reset(self, *, seed=None, options=None):
        self.crowd = self.day = self.day + 1
        self.waited = True
        return np.array([float(self.crowd)]), {}


class Counter(gym.Env):
    """A count from 0 to 3. Action 0 waits, 1 adds and pays 1, and 2 takes away and pays 2.

    Going out of range changes nothing, and costs `fine`.
    """

    observation_space, action_space = Discrete(4), Discrete(3)

    def __init__(self, fine=0):
        self.fine = fine

    def reset(self, *, seed=None, options=None):
        self.count = self.steps = 0
        return 0, {}

    def step(self, action):
        allowed = 0 <= (count := self.count + (0, 1, -1)[action]) <= 3
        self.count, self.steps = count if allowed else self.count, self.steps + 1
        return self.count, action if allowed else -self.fine, False, self.steps == 20, {}


class SharedStep(gym.Env):
    """Two players count to 6, through one `step`. The first is paid if they say 6."""

    observation_space, action_space = Dict(n=Discrete(8), turn=Discrete(2)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.state = dict(n=0, turn=0)
        return self.state, {}

    def step(self, action):
        self.state = dict(n=self.state["n"] + 1 + action, turn=1 - self.state["turn"])
        over = self.state["n"] >= 6
        return self.state, over * (2 * self.state["turn"] - 1), over, False, {}


class Line(gym.Env):
    """Walk from 0 to the goal at 2, left or right. -2 is a cliff. The keys are not sorted."""

    place = Box(-9, 9, (1,))
    observation_space = Dict([("desired_goal", place), ("wind", place), ("achieved_goal", place)])
    action_space = Discrete(2)

    def __init__(self, goal_ends=True):
        self.goal_ends = goal_ends

    def look(self):
        return dict(achieved_goal=np.float32([self.x]), wind=[7], desired_goal=np.float32([2]))

    def reset(self, *, seed=None, options=None):
        self.x = 0
        return self.look(), {}

    def step(self, action):
        self.x += 2 * action - 1
        ended = self.x == -2 or (self.x == 2 and self.goal_ends)
        return self.look(), self.compute_reward([self.x], [2], {}), ended, self.x == 3, {}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return 0.0 if achieved_goal[0] == desired_goal[0] else -1.0


class Race(AECEnv):
    """Whoever counts to 4 wins. Action 0 adds 1 and passes the turn. Action 1, once a game, adds 1
    and keeps it. The mask is in the infos."""

    possible_agents, metadata = ["ann", "bo"], {}

    def __init__(self, loser_gets=-1):
        self.loser_gets = loser_gets

    def observation_space(self, agent):
        return Box(0, 4, (2,))

    def action_space(self, agent):
        return Discrete(2)

    def observe(self, agent):
        return np.float32([self.count, self.spare])

    def reset(self, seed=None, options=None):
        self.count, self.spare, self.agent_selection = 0, 1, "ann"
        self.update()

    def step(self, action):
        assert action <= self.spare
        self.count, self.spare = self.count + 1, self.spare - action
        self.update()
        if action == 0:
            self.agent_selection = "bo" if self.agent_selection == "ann" else "ann"

    def update(self):
        over, players = self.count == 4, self.possible_agents
        paid = {p: 1 if p == self.agent_selection else self.loser_gets for p in players}
        self.rewards = {player: over * reward for player, reward in paid.items()}
        self.terminations, self.truncations = (dict.fromkeys(players, x) for x in (over, False))
        self.infos = dict.fromkeys(players, {"action_mask": np.int8([1, self.spare])})
