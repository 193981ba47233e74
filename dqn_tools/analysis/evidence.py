"""What a run folder shows about how learning went: its returns at the start, peak and end."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import gymnasium as gym
import numpy as np

from dqn_tools.common import counted, readable
from dqn_tools.runs import Run

NO_ROWS = np.zeros((0, 2))
Q_METRICS = ("losses/q_values", "eval/predicted_q", "eval/discounted_return")


@dataclass
class Level:
    """The mean return of some episodes, their spread and number, and in words which they are."""

    mean: float
    spread: float
    count: int
    of: str

    @property
    def error(self) -> float:
        return self.spread / math.sqrt(self.count)

    def as_noisy_as(self, other: "Level") -> "Level":
        """A few episodes can be alike by luck. If nothing has changed, they vary as the others."""
        return replace(self, spread=max(self.spread, other.spread))

    def above(self, other: "Level", errors: float, by: float = 0.0) -> bool:
        """Is it higher, by so many standard errors of the difference, and `by` at the least?"""
        rounding = 1e-6 * max(abs(self.mean), abs(other.mean))
        chance = errors * math.hypot(self.error, other.error)
        return self.mean - other.mean > max(chance, by) + rounding

    def __str__(self) -> str:
        return f"{readable(self.mean)} ({self.of})"


def level(returns: np.ndarray, when: str) -> Level:
    count = len(returns)
    spread = returns.std(ddof=1) if count > 1 else 0.0
    return Level(returns.mean(), spread, count, f"{counted(count, 'episode')} {when}")


def q_scale(run: Run) -> float:
    """What the rewards are multiplied by in the logged Q. Only cql_rnd.py before 0.3 did so."""
    since_0_3 = "ignore_mask" in run.args
    if since_0_3 or not run.two_agents or "reward_unit" in (run.summary or {}):
        return 1.0
    scale = run.args.get("reward_scale") or 100.0
    return scale if run.summary else max(scale, 1.0)


class Evidence:
    """A run's curves, each as rows of (step, value), and what follows from them."""

    def __init__(self, run: Run) -> None:
        self.run, self.args = run, run.args
        logged = [int(rows[-1, 0]) for rows in run.metrics.values()]
        self.steps: int = run.summary["steps"] if run.summary else max(logged, default=0)
        self.just_begun = not run.summary and self.steps < 2 * self.args["learning_starts"]
        self.training = self.curve("charts/episodic_return")
        self.greedy = self.curve("eval/episodic_return")
        self.predicted = self.last("eval/predicted_q")  # In a first state, and what then came.
        self.earned = self.last("eval/discounted_return")
        self.updates: int | None = (run.summary or {}).get("gradient_steps")
        self.atari = "frame_size" in self.args
        self.clips_rewards = self.atari and self.args.get("clip_rewards", True)
        self.returns, self.lengths = self.training[:, 1], self.curve("charts/episodic_length")[:, 1]
        if self.args.get("dataset"):
            data = run.read_dataset()
            episode = np.cumsum(data["ends"]) - data["ends"]
            self.returns, self.lengths = np.bincount(episode, data["rewards"]), np.bincount(episode)
        # An unfinished run may have stopped between the two rows of an episode.
        count = min(len(self.returns), len(self.lengths))
        self.returns, self.lengths = self.returns[:count], self.lengths[:count]

    def curve(self, name: str) -> np.ndarray:
        rows = self.run.metrics.get(name, NO_ROWS)
        return rows[~np.isnan(rows[:, 1])] / [1, q_scale(self.run) if name in Q_METRICS else 1]

    def last(self, name: str) -> float | None:
        return float(rows[-1, 1]) if len(rows := self.curve(name)) else None

    def latest(self, name: str, share: float) -> np.ndarray:
        """The last of a curve's values: this share of them, and one at least if there is any."""
        values = self.curve(name)[:, 1]
        return values[int(len(values) * (1 - share)) :]

    def between(self, rows: np.ndarray, low: float, high: float) -> np.ndarray:
        """A curve's values between these shares of the run."""
        return rows[(rows[:, 0] > low * self.steps) & (rows[:, 0] <= high * self.steps), 1]

    def stretch(self, low: float, high: float, least: int = 3) -> Level | None:
        """The training episodes between these shares of the run, if there are enough to go by."""
        returns = self.between(self.training, low, high)
        when = f"of training, steps {low * self.steps:,.0f} to {high * self.steps:,.0f}"
        return level(returns, when) if len(returns) >= least and not self.run.two_agents else None

    def stretches(self, count: int, least: int = 3) -> list[Level | None]:
        """Training from the end of the warm-up on, in so many equal parts."""
        begun = min(self.args["learning_starts"] / max(self.steps, 1), 0.5)
        edges = np.linspace(begun, 1, count + 1)
        return [self.stretch(low, high, least) for low, high in pairwise(edges)]

    @cached_property
    def first_returns(self) -> np.ndarray:
        """The episodes before it had learned anything: in the warm-up, or at a high epsilon."""
        if not len(self.training) or self.args.get("init_from"):
            return NO_ROWS[:, 1]
        exploring = self.args.get("exploration_fraction", 0) * self.args["total_timesteps"]
        until = min(max(self.args["learning_starts"], 0.2 * exploring), self.steps / 2)
        untrained = max(1, (self.training[:, 0] <= until).sum())
        # In a short run, epsilon falls before the warm-up ends. What follows is not random play
        # but the untrained network's habit, so take only as much of it as a mean needs.
        mostly_random = (self.training[:, 0] <= exploring / 2).sum()
        return self.training[: min(untrained, max(mostly_random, untrained // 4, 10)), 1]

    @cached_property
    def start(self) -> Level | None:
        return level(self.first_returns, "at the start") if len(self.first_returns) else None

    @cached_property
    def evaluations(self) -> list[Level]:
        """Each with the best guess at its spread, which is recorded only for the last and best."""
        summary, count = self.run.summary or {}, max(1, self.args["eval_episodes"])
        recorded = [summary.get(f"{which}_return_std") or 0.0 for which in ("eval", "best")]
        levels = []
        for step, mean in self.greedy:
            share = step / max(self.steps, 1)
            if summary and step == self.greedy[-1, 0]:
                spread = recorded[0]
            elif nearby := self.stretch(share - 0.1, share, least=5):
                spread = nearby.spread
            else:
                spread = max(recorded) if summary or not len(self.returns) else self.returns.std()
            levels.append(Level(mean, spread, count, f"greedy, step {step:,.0f}"))
        return levels

    @cached_property
    def lately(self) -> Level | None:
        """The last of training."""
        return self.stretch(0.9, 1) or self.stretch(0.7, 1)

    @cached_property
    def noise(self) -> float:
        """The standard error of the last evaluation. Many training episodes have a say too."""
        greedy, late = self.evaluations[-1], self.lately
        return (greedy.as_noisy_as(late) if late and late.count >= 20 else greedy).error

    @cached_property
    def peak(self) -> Level | None:
        """The highest level that can be trusted, after the warm-up and before the end."""
        parts = filter(None, [*self.stretches(10)[:-1], *self.stretches(5)[:-1]])
        earlier = self.evaluations[:-1] if self.run.summary else self.evaluations
        return max([*parts, *earlier], key=lambda x: x.mean - 2 * x.error, default=None)

    @cached_property
    def end(self) -> Level | None:
        """The last evaluation; or the last of training, if that is newer, or alike and clearer."""
        training = self.lately
        if not self.evaluations or (training and self.greedy[-1, 0] < 0.9 * self.steps):
            return training
        greedy = self.evaluations[-1]
        if not training:
            return greedy
        unsure = greedy.as_noisy_as(training)
        alike = not (unsure.above(training, 3) or training.above(unsure, 3))
        span = np.ptp([x.mean for x in (self.start, self.peak, training) if x])
        return training if alike and unsure.error > max(training.error, 0.1 * span) else greedy

    @cached_property
    def mark(self) -> float | None:
        """The return at which the task counts as solved, if Gymnasium lists one."""
        spec, args = gym.registry.get(self.args["env_id"]), self.args
        as_published = args["env_kwargs"] == "{}" and not args["max_episode_steps"]
        return spec.reward_threshold if spec and as_published else None

    @cached_property
    def cut_off(self) -> bool:
        """Do most recent episodes last the longest time, as at a step limit?"""
        return bool(len(self.lengths) and np.median(self.lengths[-20:]) == self.lengths.max() > 1)

    @cached_property
    def discount(self) -> float:
        """The share of a recent episode's return that is left after discounting, roughly."""
        length, gamma = max(np.median(self.lengths[-20:]), 1), self.args["gamma"]
        return (1 - gamma**length) / (1 - gamma) / length if gamma < 1 else 1.0

    @cached_property
    def paid(self) -> float | None:
        """The last evaluation's discounted rewards, without Q's guess beyond a step limit."""
        if self.earned is None or self.predicted is None or not self.cut_off:
            return self.earned
        return self.earned - self.args["gamma"] ** self.lengths.max() * self.predicted

    @cached_property
    def worth(self) -> np.ndarray:
        """Each episode's discounted return, roughly: as if its rewards had come evenly."""
        gamma = self.args["gamma"]
        if gamma == 1 or not len(self.returns):
            return self.returns
        # The longest episodes may have been cut off, and Q counts what would have come after.
        goes_on = self.lengths == self.lengths.max()
        share = np.where(goes_on & (self.lengths > 1), 1, 1 - gamma**self.lengths)
        return self.returns / np.maximum(self.lengths, 1) * share / (1 - gamma)

    @cached_property
    def ceiling(self) -> float:
        """The largest size of Q that anything seen could justify."""
        horizon = 1 / max(1 - self.args["gamma"], 1e-9)
        if self.clips_rewards:  # Its rewards of -1, 0 and 1 may cancel in the score.
            return min(horizon, np.abs(self.worth).max(initial=5.0) if len(self.worth) else horizon)
        size = max(map(abs, [*self.returns, *self.worth, *self.greedy[:, 1]]), default=math.inf)
        if not all(code.unedited for code in self.run.codes):  # A wrapper may shape its rewards.
            size = max(size, abs(self.paid or 0.0))
        size += horizon * abs(self.run.reward_shift)
        return size or 5.0  # With no reward at all, Q keeps its first size, about 1.
