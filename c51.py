# /// script
# requires-python = ">=3.11"
# dependencies = ["filelock>=3.13", "gymnasium>=1.3", "numpy>=1.26", "tensorboard>=2.21",
#                 "torch>=2.6", "tqdm>=4.66", "tyro>=1.0.6"]
# ///
"""C51: learn the whole distribution of the return, not only its mean (distributional RL).

An action that always returns 0, and one that returns +50 or -50 on the toss of a coin, have the
same Q-value. C51 tells them apart. It fixes N evenly spaced returns z_1 ... z_N, the atoms, and
the network gives each a probability. The random return Z obeys a Bellman equation, like its mean Q:

    Z(s, a) is distributed as r + γ · Z(s', a*)        where a* has the largest mean in s'

So to make a target, take the distribution for s', shrink it by γ and shift it by r. Its atoms no
longer lie on ours, so project it back onto them. Then learn it as a classifier would:

    m = project(r + γ · Z_target(s', a*))        minimise -Σ_i m_i · log p_i(s, a)

The agent still acts on the mean, Q(s, a) = Σ_i z_i · p_i(s, a). What it gains is a richer thing
to learn, and a loss whose gradient stays bounded however wrong it is. That paid off on Atari. Do
not expect a higher score on CartPole, where DQN already gets the most there is.

The atoms must span the discounted returns, not the rewards. With γ = 0.99, CartPole's +1 a step
adds up to 1 / (1 - γ) = 100, and Acrobot's -1 a step to -100. Hence the default range.
Unless you set it yourself, it follows the unit of reward, and widens whenever returns outgrow it.

Paper: Bellemare, Dabney and Munos 2017, "A distributional perspective on reinforcement learning"
(Eq. 7, Algorithm 1), https://arxiv.org/abs/1707.06887. C is for categorical, and 51 is N.
Changed from dqn.py: `QNetwork`, `td_target`, `td_loss`, Adam's epsilon, and the functions from
`largest_return` on, which keep the atoms' range right. The projection is in rl_helpers.py.

    python c51.py                        learns CartPole; most seeds score 500
    python c51.py --env-id Acrobot-v1    swings the arm up in under 100 steps

Reading map: `Args`, then what is learned (`QNetwork`) and from what (`ReplayBuffer`), acting
(`select_action`), learning (`td_target`, `td_loss`), and `train`, which joins them.
Shapes: B transitions in a batch, O numbers in an observation, A actions, N atoms.
"""

from __future__ import annotations

import copy
import hashlib
import importlib
import inspect
import json
import os
import random
import shlex
import sys
import time
import warnings
import zipfile
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
import tyro
from filelock import FileLock
from numpy.random import Generator
from torch import Tensor, nn
from tqdm import tqdm

from rl_helpers import project_distribution

sys.modules.setdefault("tensorboard.compat.notf", type(sys)("notf"))  # TensorFlow may crash torch.
from torch.utils.tensorboard import SummaryWriter  # noqa: E402


@dataclass
class Args:
    """The task and the hyperparameters. A step is one action taken in the environment."""

    env_id: str = "CartPole-v1"
    """A Gymnasium task with discrete actions. For your own, use module:Name."""
    env_kwargs: str = "{}"
    """Arguments for the environment, as JSON: '{"is_slippery": false}'."""
    max_episode_steps: int | None = None
    """Steps after which an episode is cut off. None keeps the task's own limit."""
    seed: int = 1
    """Decides every random choice. Judge an idea on several seeds: one may just be lucky."""
    total_timesteps: int = 80_000
    """Steps to train for. The schedules below stretch to fit."""

    hidden_sizes: tuple[int, ...] = (64, 64)
    """Units in each hidden layer. Too few cannot tell states apart; more are slower."""
    learning_rate: float = 3e-3
    """Adam's step size. Too low and it crawls; if it stays too high, the policy never settles."""
    anneal_lr: bool = True
    """Lower the learning rate to 0 over the run. Without it, a good policy may be lost again."""
    gamma: float = 0.99
    """The discount factor: the agent looks about 1 / (1 - gamma) steps ahead (its horizon).
    Too low and it cannot see the goal; too near 1 and errors take very long to fade."""
    batch_size: int = 128
    """Transitions in a gradient step. Fewer make it noisy; more make it slow."""
    buffer_size: int = 20_000
    """Transitions remembered.
    Too few and it forgets what its mistakes led to; too many and early play drowns the rest."""
    learning_starts: int = 1_000
    """Steps before the first gradient step. Too few and it overfits a handful of transitions."""
    train_frequency: int = 8
    """Steps between gradient steps. Lower learns more from each step and takes longer."""
    target_network_frequency: int = 100
    """Steps (not gradient steps) between target updates; 0 never updates it.
    At or below the train frequency, hard updates are like having no target network.
    Too low and Q chases its own target; too high and news of a reward travels back slowly."""
    tau: float = 1.0
    """How far each update moves the target towards the network. 1 copies it (a hard update).
    For soft updates (Polyak averaging), try 0.08 with a target network frequency of 8.
    Too high and Q chases its own target; too low and the target falls far behind."""
    max_grad_norm: float = 0.0
    """Cap a gradient's length (gradient clipping); 0 does not. It damps rare, real news too."""

    n_atoms: int = 51
    """Possible returns that get a probability. Too few blur the distribution; more are slower."""
    v_min: float = -100.0
    """The lowest atom, in units of discounted return. Anything worse counts as this."""
    v_max: float = 100.0
    """The highest atom. Too narrow a range makes good and great look alike; too wide a range
    leaves few atoms where the returns really are."""

    exploration: Literal["epsilon-greedy", "boltzmann"] = "epsilon-greedy"
    """Explore by sometimes acting at random, or by drawing actions according to their values."""
    start_e: float = 1.0
    """Epsilon, the chance of a random action, at first. Too low and it sticks to a first guess."""
    end_e: float = 0.02
    """Epsilon in the end. At 0 it may stop discovering; too high and it seldom gets far."""
    start_temperature: float = 1.0
    """Boltzmann's temperature at first, in the network's unit of reward (see `choose_units`).
    Far above the gaps between Q-values the agent acts at random; far below them, greedily."""
    end_temperature: float = 0.05
    """Boltzmann's temperature in the end. Too high and it stays careless; 0 is greedy."""
    exploration_fraction: float = 0.1
    """The share of the run over which epsilon or the temperature falls.
    Too short and the agent may never find a reward; too long and it has little time to practise."""

    # How the run is kept and watched. Skip these on a first reading.
    run_dir: str | None = None
    """The run's folder. None makes a new one under runs/."""
    resume: str | None = None
    """A run's folder, to continue it with its own settings. --total-timesteps trains it on."""
    init_from: str | None = None
    """The folder of a finished run, to start from its weights."""
    checkpoint_frequency: int = 10_000
    """Steps between checkpoints; each waits for its episode to end. 0 saves none."""
    eval_frequency: int = 16_000
    """Steps between evaluations of the greedy policy; the best is kept. 0 leaves the final one."""
    eval_episodes: int = 10
    """Episodes in each evaluation. 0 evaluates nothing."""
    device: str = "cpu"
    """cpu, cuda or mps. A network this small has little to gain from a GPU."""
    rescale: bool = True
    """Convert observations and rewards that come in awkward units, as `choose_units` explains."""
    ignore_mask: bool = False
    """Train even if the task marks some actions as forbidden. This script may take them."""
    given: tyro.conf.Suppress[str] = ""
    """Filled in for you: the names of the flags that you set."""


def make_env(args: Args) -> gym.Env:
    """The task. Training and each evaluation make a new copy of it, wrappers and all."""
    env: gym.Env = gym.wrappers.RecordEpisodeStatistics(FlatTask(args))
    # Wrappers of your own go here: env = MyWrapper(env). Reward shaping changes what is learned,
    # but not the score. Leave normalising to `choose_units`: a wrapper's statistics are not saved.
    return env


class QNetwork(nn.Module):
    """Estimates the distribution of each action's return. Calling it gives their means, Q(s, a)."""

    def __init__(self, obs_size: int, n_actions: int, args: Args) -> None:
        super().__init__()
        self.n_actions = n_actions
        self.device = torch.device(args.device)  # Where `train` puts it, so where inputs must go.
        layers: list[nn.Module] = []
        width = obs_size
        for size in args.hidden_sizes:
            # The network learns from its own guesses, so a wild guess about an unfamiliar
            # state can feed on itself. LayerNorm bounds the features, and with them the guess.
            layers += [nn.Linear(width, size), nn.LayerNorm(size), nn.ReLU()]
            width = size
        self.layers = nn.Sequential(*layers, nn.Linear(width, n_actions * args.n_atoms))
        support = torch.linspace(args.v_min, args.v_max, args.n_atoms)
        self.support = nn.Buffer(support, persistent=False)  # It moves to the device with us.
        # Any network must keep and use these three. `choose_units` sets the first two. In training
        # Q counts in `log.reward_unit`. Saved weights hold that in the third, to convert Q back.
        self.obs_offset = nn.Buffer(torch.zeros(obs_size))
        self.obs_scale = nn.Buffer(torch.ones(obs_size))
        self.reward_unit = nn.Buffer(torch.tensor(1.0))
        self.register_load_state_dict_pre_hook(fill_in_units)

    @property
    def atoms(self) -> Tensor:
        """The returns z_1 ... z_N that get a probability, together called the support. [N]."""
        return self.support * self.reward_unit

    def logits(self, obs: Tensor) -> Tensor:
        """Scores that a softmax over the atoms turns into probabilities. [B, O] -> [B, A, N]."""
        inputs = (obs - self.obs_offset) / self.obs_scale
        return self.layers(inputs).view(obs.shape[0], self.n_actions, -1)

    def forward(self, obs: Tensor) -> Tensor:
        """Q(s, a), the mean of each action's distribution. [B, O] -> [B, A]."""
        return self.logits(obs).softmax(dim=2) @ self.atoms  # Σ_i p_i · z_i: [B, A, N] -> [B, A]


class Batch(NamedTuple):
    """B transitions. Each says: in this state I did that, got this, and ended up there."""

    obs: Tensor  # [B, O]
    action: Tensor  # [B]
    reward: Tensor  # [B]
    next_obs: Tensor  # [B, O]
    terminated: Tensor  # [B]  1 where the task itself ended; 0 otherwise, also at a time limit


class ReplayBuffer:
    """The latest `capacity` transitions, in a ring where each new one replaces the oldest.

    Old transitions stay useful, although a worse policy made them (the behaviour policy): what an
    action leads to does not depend on why it was chosen. That is why Q-learning can be off-policy.
    """

    def __init__(self, capacity: int, obs_size: int, device: str = "cpu") -> None:
        self.capacity = capacity
        self.device = device
        self.added = 0  # Transitions ever added, including those since replaced.
        # One array for each field, so that a whole batch is fetched by indexing, without a loop.
        self.obs = np.zeros((capacity, obs_size), dtype=np.float32)
        self.action = np.zeros(capacity, dtype=np.int64)
        self.reward = np.zeros(capacity, dtype=np.float32)
        self.next_obs = np.zeros((capacity, obs_size), dtype=np.float32)
        self.terminated = np.zeros(capacity, dtype=np.float32)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(
        self, obs: np.ndarray, action: int, reward: float, next_obs: np.ndarray, terminated: bool
    ) -> None:
        """Store one transition, in place of the oldest if the buffer is full."""
        slot = self.added % self.capacity
        self.obs[slot] = obs
        self.action[slot] = action
        self.reward[slot] = reward
        self.next_obs[slot] = next_obs
        self.terminated[slot] = terminated
        self.added += 1

    def sample(self, batch_size: int, rng: Generator) -> Batch:
        """Draw stored transitions with `rng`, all equally likely, with replacement."""
        # Up to len(self), not the capacity: slots never written hold zeros that never happened.
        slots = rng.integers(len(self), size=batch_size)
        fields = (self.obs, self.action, self.reward, self.next_obs, self.terminated)
        return Batch(*(torch.as_tensor(field[slots], device=self.device) for field in fields))


def linear_schedule(start: float, end: float, duration: float, step: int) -> float:
    """Go in a straight line from `start` at step 0 to `end` at step `duration`, then stay."""
    if step >= duration:
        return end
    return start + (end - start) * step / duration


def exploration_schedule(args: Args, step: int) -> tuple[float, float]:
    """Epsilon and the temperature at this step. The one that is not in use is 0."""
    # At first the Q-values mean nothing, so exploring costs nothing. Later the agent must mostly
    # follow them, or it would never reach the states that only a good policy gets to.
    duration = args.exploration_fraction * args.total_timesteps
    if args.exploration == "boltzmann":
        return 0.0, linear_schedule(args.start_temperature, args.end_temperature, duration, step)
    return linear_schedule(args.start_e, args.end_e, duration, step), 0.0


def action_values(q_network: QNetwork, obs: np.ndarray) -> list[float]:
    """What the network thinks each action is worth in one state. [O] -> [A]."""
    # This runs at nearly every step, on so few numbers that overhead is most of the cost. Hence
    # inference_mode, which is a leaner no_grad, and a plain list for the result.
    with torch.inference_mode():
        batch_of_one = torch.as_tensor(obs[None], device=q_network.device)
        (q_values,) = q_network(batch_of_one).tolist()  # [1, O] -> [1, A] -> [A]
    if not abs(sum(q_values)) < np.inf:
        raise RunError("training has diverged: Q is not finite. Lower --learning-rate.")
    return q_values


def select_action(
    q_network: QNetwork, obs: np.ndarray, rng: Generator, epsilon: float = 0, temperature: float = 0
) -> int:
    """Choose an action, drawing with `rng`. With neither epsilon nor a temperature, be greedy.

    With probability epsilon, any action, all equally likely. Otherwise:
      at temperature 0, the action with the largest Q(s, a), with ties broken at random;
      at temperature T, action a with probability proportional to exp(Q(s, a) / T).
    """
    # An agent that only exploits its favourite action never explores its way to a better one.
    if rng.random() < epsilon:
        return int(rng.integers(q_network.n_actions))

    q_values = action_values(q_network, obs)  # [A]
    largest = max(q_values)
    if temperature > 0:
        # Boltzmann exploration tries near-best actions often, and terrible ones hardly ever.
        # Subtracting the largest value changes no probability and keeps exp from overflowing.
        odds = np.exp((np.array(q_values) - largest) / temperature)
        return int(rng.choice(len(odds), p=odds / odds.sum()))

    # argmax would always give the first of equal values, and so a hidden taste for action 0.
    best = [action for action, value in enumerate(q_values) if value == largest]
    return best[0] if len(best) == 1 else int(rng.choice(best))


def greedy_distribution(network: QNetwork, obs: Tensor) -> Tensor:
    """The return distribution of the action with the largest mean. [B, O] -> [B, N]."""
    probs = network.logits(obs).softmax(dim=2)  # [B, A, N]
    # There is no max of distributions. We rank the actions by their means, and keep the winner's.
    best = (probs @ network.atoms).argmax(dim=1)  # [B]
    return probs[torch.arange(len(best), device=best.device), best]


@torch.no_grad()  # The target is a label: Q moves towards it, never it towards Q (semi-gradient).
def td_target(q_network: QNetwork, target_network: QNetwork, batch: Batch, gamma: float) -> Tensor:
    """What the distribution of (s, a) should have been, judging by one step. Returns [B, N].

        m = project(r + γ · Z_target(s', a*))        or just project(r), if the episode terminated

    As in dqn.py, the target network picks a* too, and `q_network` has no part in this.
    """
    next_probs = greedy_distribution(target_network, batch.next_obs)  # [B, N]

    # Only a true ending has no future: a discount of 0 moves every atom to r. At a time limit
    # the pole is still up and we merely stopped watching, so there the next state keeps its value.
    discounts = gamma * (1 - batch.terminated)  # [B]
    return project_distribution(target_network.atoms, next_probs, batch.reward, discounts)


def td_loss(q_network: QNetwork, batch: Batch, target: Tensor) -> tuple[Tensor, Tensor]:
    """How far p(s, a) is from its target m. Returns the mean loss, and Q(s, a) as [B].

    A transition's loss is the cross-entropy, -Σ_i m_i · log p_i(s, a).
    """
    # A transition tells us only about the action that was taken, so pick that one from each row.
    taken = batch.action.view(-1, 1, 1).expand(-1, 1, len(q_network.atoms))  # [B, 1, N]
    logits = q_network.logits(batch.obs).gather(1, taken).squeeze(1)  # [B, N]

    # Softmax and then log would round a tiny probability to 0 and give -inf. Clamping it first
    # would cut off the gradient just where the network is most wrong. log_softmax does neither.
    log_probs = F.log_softmax(logits, dim=1)

    # Do not expect this loss to reach 0. Even a perfect prediction pays the target's entropy,
    # and the targets keep moving. Judge progress by the return.
    loss = -(target * log_probs).sum(dim=1).mean()
    return loss, log_probs.detach().exp() @ q_network.atoms


@torch.no_grad()
def clipped_mass(target_network: QNetwork, batch: Batch, gamma: float) -> float:
    """The share of the targets' probability that fell outside the support, from 0 to 1.

    The projection puts it on the end atoms without complaint, so a wrong support fails silently.
    """
    atoms = target_network.atoms
    discounts = gamma * (1 - batch.terminated)
    moved = batch.reward.unsqueeze(1) + discounts.unsqueeze(1) * atoms  # [B, N]
    slack = 1e-6 * atoms.abs().max()  # Landing on an end, give or take rounding, is not outside.
    outside = (moved < atoms[0] - slack) | (moved > atoms[-1] + slack)
    return (greedy_distribution(target_network, batch.next_obs) * outside).sum(dim=1).mean().item()


def gradient_step(optimizer: torch.optim.Optimizer, loss: Tensor, args: Args, step: int) -> None:
    """Move the network's weights a little, in the direction that lowers the loss."""
    optimizer.zero_grad()
    loss.backward()
    if args.max_grad_norm > 0:
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        nn.utils.clip_grad_norm_(weights, args.max_grad_norm)
    if args.anneal_lr and "initial_lr" not in optimizer.param_groups[0]:
        # A small change in Q can flip the best action, so at full speed the policy never settles.
        # Slowing down lets it rest. A PyTorch scheduler of yours would add that key, and take over.
        for group in optimizer.param_groups:
            first_rate = group.setdefault("first_rate", group["lr"])
            group["lr"] = linear_schedule(first_rate, 0.0, args.total_timesteps, step - 1)
    optimizer.step()


@torch.no_grad()
def update_target(q_network: QNetwork, target_network: QNetwork, tau: float) -> None:
    """Move the target network's weights towards the network's, in place.

        θ_target ← (1 - τ) · θ_target + τ · θ

    A hard update (τ = 1, seldom) holds the target still and then jumps. A soft one (small τ, often)
    lets it trail behind: Polyak averaging. Either way it lags, by about frequency / τ steps.
    """
    for target, online in zip(target_network.parameters(), q_network.parameters(), strict=True):
        target.lerp_(online, tau)
    for old, new in zip(target_network.buffers(), q_network.buffers(), strict=True):
        old.copy_(new)  # What is measured and not learned: units, BatchNorm's statistics.


def every(period: int, step: int) -> bool:
    """Is something with this period due at this step? A period of 0 means never."""
    return period > 0 and step % period == 0


def train(args: Args, env: gym.Env, log: Logbook) -> None:
    """Act, remember, and learn from memory, for `total_timesteps` steps."""
    check_support(args)
    rng = np.random.default_rng(args.seed)
    torch.manual_seed(args.seed)
    obs_size, n_actions = env_sizes(env)
    q_network = QNetwork(obs_size, n_actions, args).to(args.device)
    target_network = copy.deepcopy(q_network).eval()
    # Adam scales even the faintest gradient, such as that of an atom that never occurs, up to a
    # full step. The paper's large epsilon damps those, and a larger batch needs less damping.
    eps = 0.01 / args.batch_size
    # Fused Adam does the same arithmetic in one call, where the plain one makes dozens.
    optimizer = torch.optim.Adam(q_network.parameters(), args.learning_rate, eps=eps, fused=True)
    buffer = ReplayBuffer(args.buffer_size, obs_size, args.device)
    parts = dict(q_network=q_network, target_network=target_network, optimizer=optimizer)
    steps_done = log.start(buffer, rng, **parts)  # Saves these for --resume. A new run gets 0.

    episode_over, rewards = True, []
    for step in range(steps_done + 1, args.total_timesteps + 1):
        if episode_over:
            obs, _ = env.reset(seed=int(rng.integers(2**31)))

        # Act, and remember what happened. An episode can end in two ways: it is `terminated`
        # when the task is won or lost, and `truncated` when time runs out. Both call for a
        # reset, and either way we keep the transition, but only the first means "no future".
        epsilon, temperature = exploration_schedule(args, step)
        action = select_action(q_network, obs, rng, epsilon, temperature)
        next_obs, reward, terminated, truncated, info = env.step(action)
        episode_over = terminated or truncated
        buffer.add(obs, action, float(reward), next_obs, terminated)
        obs = next_obs

        # A return beyond the last atom counts as that atom, so make room for the rewards we store.
        rewards.append(float(reward))
        if episode_over or len(rewards) == 1000:
            cover(largest_return(rewards, args.gamma), log)
            rewards = []

        # Learn, not from the step just taken but from a random batch of all those remembered.
        if step >= args.learning_starts and every(args.train_frequency, step):
            batch = buffer.sample(args.batch_size, rng)
            choose_units([q_network, target_network], batch, buffer, log)
            batch = batch._replace(reward=batch.reward / log.reward_unit)  # Into Q's own units.
            target = td_target(q_network, target_network, batch, args.gamma)
            loss, q_taken = td_loss(q_network, batch, target)
            log.losses(step, td_loss=loss, q_values=q_taken)
            watch_clipping(target_network, batch, log, step)
            gradient_step(optimizer, loss, args, step)

        # Each target update carries news of a reward one step further into the past.
        if every(args.target_network_frequency, step):
            update_target(q_network, target_network, args.tau)

        log.step(step, info, episode_over, epsilon=epsilon, temperature=temperature)


def evaluate(q_network: QNetwork, args: Args, stream: int = 1) -> dict[str, np.ndarray]:
    """Play greedily, in a new environment. For each episode: the return, and Q beside the truth."""
    rng, policy = np.random.default_rng([args.seed, stream]), copy.deepcopy(q_network).eval()
    results = []
    with make_env(args) as env:
        limit = (env.spec and env.spec.max_episode_steps) or 10_000  # Some episodes never end.
        for _ in range(args.eval_episodes):
            obs, _ = env.reset(seed=int(rng.integers(2**31)))
            predicted, rewards = max(action_values(policy, obs)), list[float]()
            terminated = truncated = False
            while not (terminated or truncated or len(rewards) == limit):
                obs, reward, terminated, truncated, info = env.step(select_action(policy, obs, rng))
                rewards.append(float(reward))
            # Q counts the rewards beyond a time limit too, so its own estimate stands in for them.
            tail = 0.0 if terminated else max(action_values(policy, obs))
            discounted = np.dot([*rewards, tail], args.gamma ** np.arange(len(rewards) + 1))
            score = env.get_wrapper_attr("episode_returns")  # As the task paid it, unshaped.
            success = np.any(info["is_success"]) if "is_success" in info else np.nan
            results.append((score, predicted, discounted, success, not (terminated or truncated)))
    names = ("episodic_return", "predicted_q", "discounted_return", "success_rate", "cut_off")
    columns = zip(names, np.array(results, float).reshape(-1, 5).T, strict=True)
    return {name: np.nan_to_num(column) for name, column in columns if not np.isnan(column).all()}


def choose_units(networks: list[Any], batch: Batch, buffer: ReplayBuffer, log: Logbook) -> None:
    """If the layers would meet numbers far from 1, change the units that they count in.

    Adam moves each weight by about the learning rate, whatever the error. So an input of 1,000
    drowns the others, a Q of a million is never reached, and one of 0.0001 is lost in the jitter.
    """
    # Look at the first gradient step, at each power of 2, and when a reward is 10 times the record.
    # Change nothing in the run's last quarter, which is too short to learn the values again.
    args, count, step = log.args, log.summary["gradient_steps"], log.summary["steps"] + 1
    surprised = batch.reward.abs().max().item() > 10 * log.largest_reward
    due = count == 0 or surprised or (count >= 128 and count.bit_count() == 1)
    if not (due and args.rescale) or args.init_from or count and step > 0.75 * args.total_timesteps:
        return
    rng, early = np.random.default_rng(step), count == 0 or step < 2000
    draws = min(5000 // args.batch_size, 10**7 // batch.obs.numel())  # Images would fill memory.
    batches = [buffer.sample(args.batch_size, rng) for _ in range(draws)]
    sample = Batch(*(torch.cat(part).cpu().double() for part in zip(batch, *batches, strict=True)))

    obs = sample.obs.clamp(sample.obs.quantile(0.01, dim=0), sample.obs.quantile(0.99, dim=0))
    seen = (obs - networks[0].obs_offset.cpu()) / networks[0].obs_scale.cpu()  # [B, O]
    mean, spread = seen.mean(dim=0).abs(), seen.std(dim=0)  # [O]  without the rare glitches
    varies = obs.std(dim=0) > 1e-7 * obs.mean(dim=0).abs()  # By more than rounding.
    # A number that varies very little, such as 300.0 to 300.1, looks constant to the network.
    faint = varies & (spread < (mean / 200).clamp(min=0.0015) * min(1, len(buffer) / 1000))
    measured = ((obs != 0) & (obs != 1)).any(dim=0)  # Switches and one-hot codes are fine.
    # A change undoes some of what was learned, so later on only very large inputs cause one.
    if (measured & ((mean > 2) | (spread > 5) | faint if early else mean + spread > 30)).any():
        scale = torch.where(varies, obs.std(dim=0), obs.mean(dim=0).abs().clamp(min=1))
        for network in networks:
            network.obs_offset.copy_(obs.mean(dim=0) * measured)
            network.obs_scale.copy_(torch.where(measured, scale, 1))
        tqdm.write(f"Rescaled the observations at step {step}. --no-rescale turns this off.")

    # A return is about a typical reward, times the steps until the discount or an ending stops it.
    horizon = 1 / max(1 - args.gamma * (1 - sample.terminated.mean().item()), 0.001)
    log.largest_reward = max(log.largest_reward, sample.reward.abs().max().item())
    size = max(sample.reward.abs().mean().item() * horizon, log.largest_reward)
    most = 2000 if 0 < sample.reward.abs().median() * horizon <= 500 else 500  # Allow rare spikes.
    if size > 0 and not support_is_fixed(args) and not 0.5 <= size / log.reward_unit <= most:
        log.reward_unit = size / 30
        tqdm.write(f"Rescaled the rewards at step {step}. --no-rescale turns this off.")


def largest_return(rewards: list[float], gamma: float) -> float:
    """The largest size of a discounted return that followed any step of this episode."""
    return max(map(abs, accumulate(reversed(rewards), lambda later, r: r + gamma * later)))


def cover(size: float, log: Logbook) -> None:
    """Widen the support until it holds a return of this size, on either side of 0."""
    # One prize in a thousand can decide which action is best, so however rare it is, it must fit.
    args, progress = log.args, log.summary["steps"] / log.args.total_timesteps
    end = max(-args.v_min, args.v_max) * log.reward_unit
    size = log.largest_reward = max(log.largest_reward, size)  # `choose_units` reads this too.
    # Doubling the unit of reward doubles what each atom stands for. The network then has to learn
    # its values again, and in the run's last quarter there is too little time for that.
    if size > end and (support_is_fixed(args) or progress > 0.75):
        warnings.warn("returns fall outside the support. Set --v-min and --v-max.", stacklevel=1)
    elif size > end and log.summary["gradient_steps"]:  # Until then, leave it to `choose_units`.
        log.reward_unit *= 2 ** float(np.ceil(np.log2(size / end)))
        tqdm.write(f"Widened the support: it now ends at {args.v_max * log.reward_unit:.7g}.")


def watch_clipping(target_network: QNetwork, batch: Batch, log: Logbook, step: int) -> None:
    """Now and then, see if the targets fit. With a time limit they exceed the returns seen."""
    if log.summary["gradient_steps"] % 100 == 1:
        clipped = clipped_mass(target_network, batch, log.args.gamma)
        log.scalar(step, "charts/clipped_mass", clipped)
        if clipped > 0.1:
            cover(2 * max(-log.args.v_min, log.args.v_max) * log.reward_unit, log)


def support_is_fixed(args: Args) -> bool:
    """Did you choose the support? Atoms count in the unit of reward, which must then stay 1."""
    chosen = (args.v_min, args.v_max) != (-100, 100) or {"v_min", "v_max"} & {*args.given.split()}
    return bool(chosen) or not args.rescale


def check_support(args: Args) -> None:
    """Refuse an empty support, and weights that were learned on another."""
    if not -1e30 <= np.float32(args.v_min) < np.float32(args.v_max) <= 1e30:
        raise RunError(f"--v-min ({args.v_min}) must be finite, and below --v-max ({args.v_max}).")
    if args.init_from and not args.resume:
        theirs = load(Path(args.init_from, "config.json"))["args"]
        if (ends := (theirs.get("v_min"), theirs.get("v_max"))) != (args.v_min, args.v_max):
            raise RunError("those weights need --v-min {} --v-max {}.".format(*ends))


LIMITS = {  # The least and the most that each flag may be.
    (0, 1): "gamma tau start_e end_e exploration_fraction",
    (1e-30, 1e30): "learning_rate tau",
    (2, 10_000): "n_atoms",
    (1, 100_000): "batch_size hidden_sizes",
    (1, 10**12): "total_timesteps max_episode_steps buffer_size",
    (0, 1e30): "max_grad_norm start_temperature end_temperature",
    (0, 10**12): "train_frequency target_network_frequency checkpoint_frequency eval_frequency",
    (0, 2**64 - 1): "seed learning_starts eval_episodes",
}

# ==================================================================================================
# The algorithm ends here. The rest opens the task, keeps the run folder, and reads the flags.
# ==================================================================================================

SCRIPT = Path(globals().get("__file__", "notebook.py"))
CODE = {"source.py": "".join(inspect.findsource(train)[0])}  # As it was when it was imported.
if "\nfrom rl_helpers " in CODE["source.py"]:
    CODE["rl_helpers.py"] = inspect.getsource(sys.modules["rl_helpers"])


class RunError(Exception):
    """A problem that the user can put right, shown without a traceback."""


class FlatTask(gym.Wrapper):
    """What --env-id names, with float32 vectors for observations, and actions from 0."""

    def __init__(self, args: Args) -> None:
        flags = shlex.join([args.env_id, "--env-kwargs", args.env_kwargs])
        self.args, self.advice = args, f"Run: python -m dqn_tools check {flags}"
        self.new_run, self.recent = False, list[np.ndarray]()
        random.seed(args.seed)  # Many tasks draw from these generators, and not from their own.
        np.random.seed(args.seed % 2**32)
        module, _, name = args.env_id.rpartition(":")
        try:  # The name is a registered one, or else that of a class or a function of the module.
            maker = getattr(importlib.import_module(module), name, None) if module else None
            own = [s for s in gym.registry.values() if s.name == name and module in str(s)]
            task = gym.envs.registration.EnvSpec(name, maker) if maker and not own else args.env_id
            super().__init__(gym.make(task, args.max_episode_steps, **json.loads(args.env_kwargs)))
        except (gym.error.Error, ImportError, TypeError, json.JSONDecodeError) as error:
            raise RunError(f"bad --env-id or --env-kwargs: {error}. {self.advice}") from error
        self.space, actions = self.env.observation_space, self.env.action_space
        if not (isinstance(actions, gym.spaces.Discrete) and self.space.is_np_flattenable):
            raise RunError(f"this needs Discrete actions, and a fixed size of state. {self.advice}")
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (gym.spaces.flatdim(self.space),))
        self.action_space, self.first = gym.spaces.Discrete(actions.n), int(actions.start)

    def flat(self, space: Any, obs: Any) -> np.ndarray:
        """Numbers as they come, and categories one-hot."""
        with suppress(LookupError, TypeError, ValueError):
            if isinstance(space, gym.spaces.Box) and np.isfinite(obs).all():
                return np.array(obs, float).reshape(space.low.size)
            if isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
                keys: Any = space if isinstance(space, gym.spaces.Dict) else range(len(space))
                return np.concatenate([self.flat(space[key], obs[key]) for key in keys])
            if not isinstance(space, gym.spaces.Box) and space.contains(obs):
                return np.asarray(gym.spaces.flatten(space, obs))
        raise RunError(f"the task declares {space}, but returned {obs!r:.200}. {self.advice}")

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        if seed is not None:
            random.seed(seed)
            np.random.seed(seed)
        obs, info = self.env.reset(seed=seed, options=options)
        keys = [*info, *(obs if isinstance(obs, dict) else [])]
        masked = "action_mask" in keys or self.has_wrapper_attr("action_masks")
        if masked and self.new_run and not self.args.ignore_mask:
            recipe = f"new masked.py --from {shlex.quote(str(SCRIPT))} --with action-masks"
            raise RunError(f"this would disobey an action mask. Run: python -m dqn_tools {recipe}")
        return self.flat(self.space, obs).astype(np.float32), info

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        obs, paid, terminated, truncated, info = self.env.step(action + self.first)
        if (reward := np.asarray(paid, float)).size != 1 or not abs(reward.item()) < np.inf:
            raise RunError(f"a reward must be one finite number, not {reward}. {self.advice}")
        self.recent.append(obs := self.flat(self.space, obs))
        if len(self.recent) == 500:
            span, self.recent = np.ptp(self.recent, axis=0), []
            if self.new_run and ((1e-6 < span) & (span < 1e-6 * abs(obs))).any():
                raise RunError(f"float32 erases the changes in a large reading. {self.advice}")
        info = {key: info[key] for key in info.keys() - {"episode"}}  # That key is `make_env`'s.
        return obs.astype(np.float32), reward.item(), terminated, truncated, info


def env_sizes(env: gym.Env) -> tuple[int, int]:
    """How many numbers an observation has, and how many actions there are."""
    return gym.spaces.flatdim(env.observation_space), gym.spaces.flatdim(env.action_space)


def fill_in_units(network: QNetwork, weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Weights that were saved without units leave the network's as they are."""
    for name in ("obs_offset", "obs_scale", "reward_unit"):
        weights.setdefault(prefix + name, getattr(network, name))


def save(path: Path, content: Any) -> None:
    """Write a .json or .pt file whole or not at all, so that a crash cannot leave half."""
    partial = path.with_suffix(".tmp")
    try:
        if path.suffix == ".json":
            partial.write_text(json.dumps(content, indent=2, default=str))
        else:
            torch.save(content, partial)
        partial.replace(path)
    except (OSError, RuntimeError) as error:  # The second is how torch reports a full disk.
        partial.unlink(missing_ok=True)
        raise OSError(f"cannot write {path}. Is the disk full?") from error


def load(path: Path, use: Any = dict) -> Any:
    """Read a .json or .pt file without running anything that is in it, and pass it to `use`."""
    try:
        if path.suffix == ".json":
            return use(json.loads(path.read_bytes()))
        if zipfile.ZipFile(path).testzip():  # torch.load skips the checksums.
            raise ValueError("it is damaged")
        return use(torch.load(path, "cpu", weights_only=True))
    except Exception as error:
        raise RunError(f"cannot use {path}: {error}") from error


class Logbook:
    """Keeps the run folder: the curves, the checkpoint, and the weights to evaluate."""

    def __init__(self, args: Args, env: gym.Env, cleanup: ExitStack, callback: Any) -> None:
        self.args, self.closing, self.callback = args, cleanup.enter_context, callback
        self.folder, self.metrics = Path(str(args.resume or args.run_dir)), "step,name,value\n"
        self.summary: dict[str, Any] = {"steps": 0, "gradient_steps": 0, "seconds": 0.0}
        self.best: dict[str, Any] = {"score": -np.inf}
        self.unscored: dict[int, dict] = {}  # The weights that await evaluation, by their step.
        self.reward_unit, self.largest_reward, self.ask = 1.0, 0.0, env.get_wrapper_attr
        self.inputs = {"task": getattr(sys.modules.get(args.env_id.split(":")[0]), "__file__", "")}

    def start(self, buffer: ReplayBuffer, rng: Generator, **parts: Any) -> int:
        """Note what a checkpoint must hold, and restore it if there is one. Returns the step."""
        self.buffer, self.rng, self.parts, self.is_open = buffer, rng, parts, False
        if (self.folder / "checkpoint.pt").exists() or (self.folder / "summary.json").exists():
            load(self.folder / "checkpoint.pt", self.restore)
        elif self.args.init_from:
            load(Path(self.args.init_from, "model.pt"), self.take_weights)
        self.saved_at, self.started = self.summary["steps"], time.time() - self.summary["seconds"]
        return self.saved_at

    def open(self) -> None:
        """Make the folder and open the logs. This comes late, so a failed start leaves nothing."""
        args, folder, done, self.is_open = self.args, self.folder, self.summary["steps"], True
        self.closing(FileLock(folder / ".lock", timeout=0))  # This makes the folder too.
        config: dict[str, Any] = dict(format=1, script=SCRIPT.stem, args=asdict(args), inputs={})
        config["versions"] = {module.__name__: module.__version__ for module in (torch, gym, np)}
        config |= load(folder / "config.json") if args.resume else {}
        if config["args"]["total_timesteps"] != args.total_timesteps:
            config["extended_at"] = [*config.get("extended_at", []), done]
        self.summary |= {key: config[key] for key in config if key == "extended_at"}
        for name in filter(self.inputs.get, self.inputs):  # A changed file leaves both its digests.
            now = hashlib.sha256(Path(self.inputs[name]).read_bytes()).hexdigest()
            config["inputs"][name] = ">".join(dict.fromkeys([config["inputs"].get(name, now), now]))
        if (folder / "summary.json").exists():  # Training on keeps the earlier result.
            for path in [folder / "summary.json", folder / "model.pt", *folder.glob("best.pt")]:
                path.replace(path.with_stem(f"{path.stem}-{done}"))
        save(folder / "config.json", config | {"args": asdict(args) | {"resume": None}})
        for name, code in CODE.items():
            (folder / (name.replace(".", f"-{done}.") if done else name)).write_bytes(code.encode())
        self.csv = self.closing((folder / "metrics.csv").open("w", buffering=1))
        self.csv.write(self.metrics)
        self.board = self.closing(SummaryWriter(str(folder), purge_step=done + 1))
        self.bar = self.closing(tqdm(total=args.total_timesteps, initial=done, disable=None))

    def scalar(self, step: int, name: str, value: float) -> None:
        """Record one number, in metrics.csv and for TensorBoard."""
        if not self.is_open:
            self.open()
        self.csv.write(f"{step},{name},{float(value)}\n")
        self.board.add_scalar(name, value, step)

    def losses(self, step: int, **values: Tensor) -> None:
        """Record the means of these at every 100th gradient step. Each `td_loss` counts as one."""
        self.summary["gradient_steps"] += "td_loss" in values
        if "td_loss" in values and not abs(values["td_loss"].item()) < np.inf:
            raise RunError(f"the loss is not finite at step {step}. Lower --learning-rate.")
        for name, value in values.items() if self.summary["gradient_steps"] % 100 == 1 else []:
            unit = self.reward_unit if name.startswith("q_") else 1
            self.scalar(step, f"losses/{name}", torch.as_tensor(value).float().mean().item() * unit)

    def step(self, step: int, info: dict, episode_over: bool = False, **charts: float) -> None:
        """Note a step, and do whatever falls due with it. `charts` are recorded now and then."""
        if not self.is_open:
            self.open()
        args, self.summary["steps"] = self.args, step
        if episode_over and "episode" not in info:  # A wrapper of yours has ended it early.
            info = {"episode": dict(r=self.ask("episode_returns"), l=self.ask("episode_lengths"))}
        if episode := info.get("episode"):
            self.scalar(step, "charts/episodic_return", episode["r"])
            self.scalar(step, "charts/episodic_length", episode["l"])
            self.bar.set_postfix(episodic_return=episode["r"], refresh=False)
        if every(500, step) or step == args.total_timesteps:
            for name, value in (charts | {"SPS": step / (time.time() - self.started)}).items():
                self.scalar(step, f"charts/{name}", value)
            self.bar.update(step - self.bar.n)
        if self.bar.disable and every(args.total_timesteps // 10, step):
            print(f"step {step:,}", vars(self.bar).get("postfix", ""), flush=True)
        if every(args.eval_frequency, step):
            self.unscored[step] = self.weights()
        # Between episodes the next seed decides all that follows, so a checkpoint made there is
        # exact. It waits for that, but not for ever.
        period, waited = args.checkpoint_frequency, step - self.saved_at
        if period and waited > step % period and (episode_over or waited > 2 * max(period, 1000)):
            self.checkpoint()
        if self.callback:
            self.score()

    def weights(self) -> dict[str, Tensor]:
        """A copy of the network's weights, which gives Q in the task's own rewards."""
        weights, unit = copy.deepcopy(self.parts["q_network"]).cpu().state_dict(), self.reward_unit
        return {k: v.double() * unit if k == "reward_unit" else v for k, v in weights.items()}

    def take_weights(self, weights: dict[str, Tensor]) -> None:
        """The reverse of `weights`, for the network and its target."""
        self.reward_unit = float(weights.pop("reward_unit", self.reward_unit))
        for name in ("q_network", "target_network"):
            self.parts[name].load_state_dict(weights)

    def checkpoint(self) -> None:
        """Save all that training needs to go on as it would have."""
        self.saved_at, self.summary["seconds"] = self.summary["steps"], time.time() - self.started
        state: dict = {"buffer": {}} | {k: part.state_dict() for k, part in self.parts.items()}
        for name, value in vars(buffer := self.buffer).items():
            if isinstance(value, np.ndarray) and value.dtype != object:  # Less its empty slots.
                value = torch.tensor(value if value[len(buffer) :].any() else value[: len(buffer)])
            if type(value) in (Tensor, int, float, bool, str, list, tuple, dict):
                state["buffer"][name] = value
        state.update(numpy_rng=self.rng.bit_generator.state, torch_rng=torch.get_rng_state())
        state.update(summary=self.summary, best=self.best, unscored=self.unscored)
        state.update(model=self.weights(), metrics=(self.folder / "metrics.csv").read_text())
        save(self.folder / "checkpoint.pt", state | {"largest_reward": self.largest_reward})

    def restore(self, state: dict[str, Any]) -> None:
        """Put back what `checkpoint` saved."""
        self.take_weights(state.get("model", state["q_network"]))
        for name, part in self.parts.items():
            if isinstance(part, torch.optim.Optimizer):  # Version 0.2 did not store this.
                state[name]["param_groups"][0].setdefault("first_rate", part.param_groups[0]["lr"])
            part.load_state_dict((state["buffer"] | state)[name])
        for name in vars(self.buffer).keys() - {"args", "device", *self.parts}:
            if (saved := state["buffer"].get(name)) is None:
                raise ValueError(f"it could not hold the buffer's `{name}`. Keep that in an array")
            if isinstance(getattr(self.buffer, name), np.ndarray):
                getattr(self.buffer, name)[: len(saved)] = saved
            else:
                setattr(self.buffer, name, saved)
        if "units" in state and "temperature" in self.args.given:  # 0.2 took it in task rewards.
            for name in ("start_temperature", "end_temperature"):
                vars(self.args)[name] = state["config"]["args"][name] / state["units"]["reward"]
        self.rng.bit_generator.state = state["numpy_rng"]
        torch.set_rng_state(state["torch_rng"])
        self.summary, self.best = state["summary"], state.get("best", self.best)
        self.unscored, self.metrics = dict(state.get("unscored", {})), state["metrics"]
        self.largest_reward = state.get("largest_reward", 0.0)
        print(f"Resuming after step {self.summary['steps']}. The task itself starts afresh.")

    def play(self, weights: dict[str, Tensor], name: str) -> dict[str, np.ndarray]:
        """Evaluate these weights, and put their score in the summary as `eval` or as `best`."""
        policy = copy.deepcopy(self.parts["q_network"])
        policy.load_state_dict(weights)
        results = evaluate(policy, self.args, 1 if name == "eval" else 2)
        self.summary[f"{name}_return_mean"] = float(results["episodic_return"].mean())
        self.summary[f"{name}_return_std"] = float(results["episodic_return"].std())
        if cut_off := int(results["cut_off"].sum()):
            tqdm.write(f"{cut_off} episodes were cut off: their scores cover 10,000 steps.")
        return results

    def score(self) -> None:
        """Evaluate the weights that are waiting for it, and keep the best."""
        for step in [*self.unscored] if self.args.eval_episodes else []:
            for name, values in self.play(weights := self.unscored.pop(step), "eval").items():
                self.scalar(step, f"eval/{name}", values.mean())
            if (mean := self.summary["eval_return_mean"]) >= self.best["score"]:
                self.best = {"score": mean, "step": step, "weights": weights}
            if self.callback and self.callback(step, mean) and step < self.args.total_timesteps:
                raise InterruptedError  # This ends `train`, and `run` then finishes as usual.

    def finish(self) -> dict[str, Any]:
        """Save the weights, evaluate them, and write the summary, which marks the run as done."""
        args, folder, summary, step = self.args, self.folder, self.summary, self.summary["steps"]
        save(folder / "model.pt", self.weights())
        if args.checkpoint_frequency and self.is_open:  # Unless it was resumed at its last step.
            self.checkpoint()
        if not every(args.eval_frequency, step):
            self.unscored[step] = self.weights()
        summary.update(eval_episodes=args.eval_episodes, reward_unit=self.reward_unit)
        self.score()
        if args.eval_episodes:
            mean, std, best = summary["eval_return_mean"], summary["eval_return_std"], self.best
            print(f"Greedy return: {mean:.7g} (std dev {std:.7g}) in {args.eval_episodes} episodes")
            summary.update(best_step=best["step"], best_return_mean=mean, best_return_std=std)
            save(folder / "best.pt", best["weights"])
            if best["step"] != step:  # Winning took some luck, so the best plays fresh episodes.
                fresh = self.play(best["weights"], "best")["episodic_return"].mean()
                print(f"best.pt, from step {best['step']}: {fresh:.7g} over as many fresh ones")
        summary = dict(eval_return_mean=None, eval_return_std=None) | summary
        save(folder / "summary.json", summary := summary | {"seconds": time.time() - self.started})
        print(f"Run folder: {folder}")
        return summary | {"run_dir": str(folder)}


def settings(args: Args, given: set[str]) -> Args:
    """The flags of a new run, or the stored ones of a resumed run, checked."""
    values, usual = asdict(replace(args, given=" ".join(sorted(given)))), asdict(Args())
    if args.resume:
        config = load(Path(args.resume, "config.json"))
        if config["script"] != SCRIPT.stem or (stored := config["args"]).keys() - usual.keys():
            raise RunError(f"{args.resume} needs {config['script']}.py. Its source.py is a copy.")
        if given - {"resume", "device", "total_timesteps", "eval_episodes"}:
            raise RunError("--resume takes only --device, --total-timesteps and --eval-episodes.")
        values = usual | {"rescale": False} | stored | {k: values[k] for k in {*given, "device"}}
        shrink = stored["total_timesteps"] / values["total_timesteps"]  # Exploring keeps its steps.
        values["exploration_fraction"] = min(1.0, stored["exploration_fraction"] * shrink)
    else:
        name = f"{args.env_id}__{SCRIPT.stem}__{args.seed}__{datetime.now():%Y%m%d-%H%M%S-%f}"
        values["run_dir"] = args.run_dir or "runs/" + name.replace(":", "_").replace("/", "_")
        files = "config.json metrics.csv model.pt best.pt checkpoint.pt dataset.npz summary.json"
        if any(Path(values["run_dir"], file).exists() for file in [*files.split(), *CODE]):
            raise RunError(f"{args.run_dir} holds a run's files. Use --resume or a new --run-dir.")
    boltzmann, frozen = values.get("exploration") == "boltzmann", args.target_network_frequency == 0
    unused = ("start_e", "end_e") if boltzmann else ("start_temperature", "end_temperature")
    for name, kind in get_type_hints(Args, globals()).items():
        value, flag = values[name], "--" + name.replace("_", "-")
        for (least, most), names in LIMITS.items():
            numbers: Any = np.ravel(value) if name in names.split() and value is not None else []
            if not all(least <= x <= most for x in numbers):
                raise RunError(f"{flag} must be from {least} to {most:,}, not {value}.")
        if (name in unused or frozen and name == "tau") and value != usual[name]:
            raise RunError(f"{flag} has no effect with the other flags as they are.")
        if kind in (int, float, Path):  # A notebook may pass 2e3, and JSON has no paths or tuples.
            values[name] = kind(value)
        elif get_origin(kind) is tuple:
            values[name] = tuple(np.ravel(value).tolist())
        elif kind is str and isinstance(value, dict):
            values[name] = json.dumps(value)
        elif get_origin(kind) is Literal and value not in get_args(kind):
            raise RunError(f"{flag} must be one of {get_args(kind)}, not {value!r}.")
    with suppress(Exception):
        torch.zeros(1, device=args.device)
        return Args(**values)
    raise RunError(f"--device {args.device} is not available here. Try cpu.")


def run(args: Args, callback: Any = None) -> dict[str, Any]:
    """Train, as in `run(Args(seed=2))`. Returns what summary.json holds, and the `run_dir`.
    `callback(step, score)` follows each evaluation. If it returns true, the run ends there."""
    given = {k for k, v in asdict(Args()).items() if k in args.given.split() or v != vars(args)[k]}
    args = settings(args, given := given - {"given"})
    if (done := Path(folder := str(args.resume or args.run_dir), "summary.json")).exists():
        if "total_timesteps" not in given or args.total_timesteps <= load(done)["steps"]:
            print(f"{folder} has already finished. A larger --total-timesteps trains it on.")
            return load(done) | {"run_dir": folder}
    torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS", 1)))  # Small layers want just one.
    sys.path.append(os.getcwd())  # The task's module may be there.
    try:
        with ExitStack() as cleanup:
            cleanup.callback(np.random.set_state, np.random.get_state())  # The caller's own.
            cleanup.callback(random.setstate, random.getstate())
            # Evaluation waits until this environment is closed: a simulator may allow only one,
            # and a task that walks through data would lose its place. A callback cannot wait.
            with make_env(args) as env, suppress(InterruptedError):
                env.set_wrapper_attr("new_run", not args.resume)
                train(args, env, log := Logbook(args, env, cleanup, callback))
            return log.finish()
    except MemoryError as error:
        raise RunError(f"{error}. Lower --buffer-size.") from error
    except (TypeError, ValueError) as error:
        if "argument 'seed'" in str(error) or "(expected 5, got 4)" in str(error):
            raise RunError(f"this is old Gym code. {env.get_wrapper_attr('advice')}") from error
        raise
    except (KeyboardInterrupt, OSError):
        if Path(folder, "config.json").exists():
            flags = f"--total-timesteps {args.total_timesteps} --device {args.device}"
            print("To go on:", shlex.join(["python", str(SCRIPT), "--resume", folder]), flags)
        raise


if __name__ == "__main__":
    words = sys.argv[1:] if "__file__" in globals() else []  # A notebook's are not for us.
    flags = tyro.cli(Args, args=words)
    flags.given = " ".join(w[2:].split("=")[0].replace("-", "_") for w in words if w[:2] == "--")
    try:
        run(flags)
    except (RunError, OSError, KeyboardInterrupt) as error:
        advice = " If no run is under way there, delete it." if hasattr(error, "lock_file") else ""
        sys.exit(f"error: {error}{advice}" if str(error) else 130)
