# /// script
# requires-python = ">=3.11"
# dependencies = ["filelock>=3.13", "gymnasium>=1.3", "numpy>=1.26", "tensorboard>=2.21",
#                 "torch>=2.6", "tqdm>=4.66", "tyro>=1.0.6", "ale-py>=0.12"]
# ///
"""Rainbow: six improvements to DQN at once, on Atari, each with a switch to turn it off.

Each aims at a different fault. In the paper's long runs the whole beat every part, though double
and dueling added little. In a short run, do not count on beating DQN. Four you have met:

  - Double: one network picks the next action, the other values it (double_dqn.py).   --no-double
  - Prioritized replay: surprising transitions are drawn more (dqn_per.py).      --no-prioritized
  - n-step returns: several real rewards before the first guess (dqn_per.py).          --n-step 1
  - Distributions: a probability for each possible return (c51.py).           --no-distributional

Two are new:

  - Dueling: learn how good the state is apart from how much better each action is.  --no-dueling
  - Noisy layers: explore by shaking the weights, by a learned amount, not by epsilon. --no-noisy

They fit together like this. The network being trained picks a* by its mean. The target network's
distribution for a* is shifted by n rewards and projected, and each loss is also the priority:

    m = project(r_1 + ... + γ^(n-1) · r_n + γ^n · Z_target(s_n, a*))      loss = KL(m ‖ p(s, a))

Paper: Hessel et al. 2018, "Rainbow: combining improvements in deep reinforcement learning".
https://arxiv.org/abs/1710.02298. It trains for 50 million steps, and we for 10.
Dueling: Wang et al. 2016, https://arxiv.org/abs/1511.06581.
Noisy layers (NoisyNet): Fortunato et al. 2018, https://arxiv.org/abs/1706.10295.
Changed from dqn_atari.py: `NoisyLinear`, `QNetwork`, the buffer's priorities, `td_target`,
`td_loss`, and the lines of `train` that use them. With all six off, and the same settings, this
learns the very same weights as dqn_atari.py.

    python rainbow_atari.py --laptop      wins at Pong on a CPU, in about half an hour
    python rainbow_atari.py --compile     the standard run, for a GPU: 10 million steps of Pong
    python rainbow_atari.py --env-id ALE/Breakout-v5 --no-dueling
    python rainbow_atari.py --help

Reading map: `Args`, the game's rules (`protocol`), then seeing (`Eyes`, `QNetwork`), remembering
(`ReplayBuffer`), acting (`select_action`), learning (`td_target`, `td_loss`), and `train`, which
joins them. The speed tricks follow `evaluate`: they change no idea, so leave them for later.
Shapes: B transitions in a batch, E emulators, A actions, N atoms, S pixels along a frame's side.
"""

from __future__ import annotations

import copy
import inspect
import json
import os
import shlex
import sys
import time
import warnings
import zipfile
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

import ale_py
import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
import tyro
from filelock import FileLock
from torch import Tensor, nn
from tqdm import tqdm

from rl_helpers import SumTree, project_distribution

sys.modules.setdefault("tensorboard.compat.notf", type(sys)("notf"))  # TensorFlow may crash torch.
from torch.utils.tensorboard import SummaryWriter  # noqa: E402

STACK = 4  # Frames in a state, one from each step.


@dataclass
class Args:
    """The task and the hyperparameters. A step is one action in one emulator.

    Add --laptop for defaults that learn on a CPU in minutes. Any other flag still overrides them.
    """

    env_id: str = "PongNoFrameskip-v4"
    """A game, as <Game>NoFrameskip-v4 or ALE/<Game>-v5. They differ only in sticky actions."""
    env_kwargs: str = "{}"
    """Emulator options, as JSON: noop_max, use_fire_reset, full_action_space, num_threads."""
    max_episode_steps: int = 27_000
    """Steps after which a game is cut off: 108,000 frames, or half an hour of play."""
    sticky_actions: float | None = None
    """The chance, at each frame, that the console keeps to the last action. It stops an agent from
    memorising one winning sequence. None follows the id: 0.25 for v5, and 0 for v4."""
    life_loss_ends: bool = True
    """Learn as if a lost life ended the episode, to teach caution. The game goes on
    regardless, and scores are always for the whole game."""
    clip_rewards: bool = True
    """Learn from each reward's sign alone. Turn it off where every step costs, as in Skiing."""
    seed: int = 1
    """Decides every random choice. Judge an idea on several seeds: one may just be lucky."""
    total_timesteps: int = 10_000_000
    """Steps to train for, over all emulators, rounded up to a multiple of their number."""
    num_envs: int = 16
    """Emulators playing at once. More keep a GPU busier, and each then plays fewer games.
    The number of gradient steps for each step does not depend on it."""

    frame_size: int = 84
    """Pixels along a frame's side, a multiple of 21. Fewer save memory, but blur details."""
    subtract_background: bool = False
    """Show the network how each frame differs from the game's average one."""
    conv_channels: tuple[int, ...] = (32, 64, 64)
    """Filters in each of up to three convolutions. Too few miss objects; more are slower."""
    hidden_sizes: tuple[int, ...] = (512,)
    """Units in each hidden layer. Too few cannot tell states apart; more are slower."""
    layer_norm: bool = False
    """Normalise each hidden layer, as dqn.py does. The paper's network does not."""
    learning_rate: float = 6.25e-5
    """Adam's step size. Too low and it crawls; if it stays too high, the policy never settles."""
    adam_epsilon: float = 1.5e-4
    """Gradients smaller than this get smaller steps. That steadies a long run, and stalls a short
    one: most of this network's gradients are tiny. dqn_atari.py has Adam's usual 1e-8."""
    anneal_lr: bool = False
    """Lower the learning rate to 0 over the run. Without it, a good policy may be lost again."""
    gamma: float = 0.99
    """The discount factor: the agent looks about 1 / (1 - gamma) steps ahead (its horizon).
    Too low and it cannot see the goal; too near 1 and errors take very long to fade."""
    n_step: int = 3
    """Real rewards in each target. More spread news faster, but bring in the exploring moves
    and the mistakes of an old policy."""
    double: bool = True
    """Use Double DQN's target. Without it, DQN's."""
    batch_size: int = 32
    """Transitions in a gradient step. Fewer make it noisy; more make it slow."""
    buffer_size: int = 1_000_000
    """Transitions remembered, at 7 kB each.
    Too few and it forgets what its mistakes led to; too many and they do not fit in memory."""
    learning_starts: int = 20_000
    """Steps before the first gradient step, and again after resuming, to refill the buffer.
    Too few and it overfits a handful of transitions."""
    train_frequency: int = 4
    """Steps between gradient steps. Lower learns more from each step and takes longer."""
    target_network_frequency: int = 8_000
    """Steps (not gradient steps) between target updates; 0 never updates it.
    At or below the train frequency, hard updates are like having no target network.
    Too low and Q chases its own target; too high and news of a reward travels back slowly."""
    tau: float = 1.0
    """How far each update moves the target towards the network. 1 copies it (a hard update).
    For soft updates (Polyak averaging), try 0.004 with a target network frequency of 4.
    Too high and Q chases its own target; too low and the target falls far behind."""
    max_grad_norm: float = 0.0
    """Cap a gradient's length (gradient clipping); 0 does not. It damps rare, real news too."""
    loss: Literal["huber", "mse"] = "huber"
    """Only with --no-distributional. Huber withstands outliers, but plays down rare events."""

    prioritized: bool = True
    """Draw transitions by their priority. Without it, uniformly."""
    alpha: float = 0.5
    """How much priorities count. 0 is uniform replay; near 1, a few transitions crowd out the
    rest, and those may be merely noisy."""
    start_beta: float = 0.4
    """How fully importance sampling undoes the bias at first: 0 not at all, 1 entirely."""
    end_beta: float = 1.0
    """The same at the last step. Below 1, the Q-values of a random task settle wrong."""
    min_priority: float = 1e-4
    """Added to each error. Too low and a transition that once looked right is never checked
    again; too high and replay is uniform."""

    distributional: bool = True
    """Learn the distribution of the return. Without it, only the mean."""
    n_atoms: int = 51
    """Possible returns that get a probability. Too few blur the distribution; more are slower."""
    v_min: float = -10.0
    """The lowest atom, in units of discounted return. Anything worse counts as this."""
    v_max: float = 10.0
    """The highest atom. Too narrow a range makes good and great look alike; too wide a range
    leaves few atoms where the returns really are."""

    dueling: bool = True
    """Give the state's value a stream of its own. Without it, one stream gives Q."""
    noisy: bool = True
    """Explore with noisy weights. Without it, with epsilon and the three flags that follow."""
    noise_scale: float = 0.5
    """How noisy the weights are at first. Too low and it never explores; too high and the noise
    drowns the values until it has been trained away."""

    start_e: float = 1.0
    """Epsilon, the chance of a random action, at first. Too low and it sticks to a first guess."""
    end_e: float = 0.01
    """Epsilon in the end. At 0 it may stop discovering; too high and it seldom gets far."""
    exploration_fraction: float = 0.1
    """The share of the run over which epsilon falls.
    Too short and the agent may never find a reward; too long and it has little time to practise."""

    # How the run is kept and watched. Skip these on a first reading.
    run_dir: str | None = None
    """The run's folder. None makes a new one under runs/."""
    resume: str | None = None
    """A run's folder, to continue it with its own settings. --total-timesteps trains it on."""
    init_from: str | None = None
    """The folder of a finished run, to start from its weights."""
    checkpoint_frequency: int = 100_000
    """Steps between checkpoints, which leave out the buffer. 0 saves none."""
    eval_frequency: int = 1_000_000
    """Steps between evaluations; the best is kept. 0 leaves only the final one."""
    eval_episodes: int = 10
    """Games in each evaluation, all played at once. 0 evaluates nothing."""
    eval_epsilon: float = 0.01
    """The chance of a random action in evaluation. At 0 a policy can get stuck, say before FIRE."""
    device: str = "auto"
    """cpu, cuda or mps. auto takes cuda if there is one, or else the cpu. mps is untried."""
    compile: bool = False
    """Compile the network and the loss, for a GPU. It needs a C++ compiler and Triton."""
    given: tyro.conf.Suppress[str] = ""
    """Filled in for you: the names of the flags that you set."""


# What --laptop changes: a network a fraction of the size, and all that helps it to learn early.
LAPTOP: dict[str, Any] = dict(
    total_timesteps=200_000,
    num_envs=8,
    subtract_background=True,
    conv_channels=(16, 32),
    hidden_sizes=(256,),
    layer_norm=True,
    learning_rate=4e-4,
    anneal_lr=True,
    n_step=5,
    buffer_size=100_000,
    learning_starts=10_000,
    target_network_frequency=250,  # Each update narrows the first, flat distribution only a little.
    adam_epsilon=1e-8,
)


def protocol(args: Args) -> dict[str, Any]:
    """The game and the rules that it is played by. Scores compare only where these are the same."""
    game = gym.spec(args.env_id).kwargs
    usual = game["repeat_action_probability"]
    return dict(
        game=game["game"],
        # Frame skip: an action is held for four frames, since little changes in a 60th of a second.
        # The agent sees the brighter of the last two, because some games draw objects by turns.
        frameskip=4,
        # The console has no randomness, so an agent could memorise one winning sequence of moves.
        # Hence each game begins with a random number of idle frames (no-ops)...
        noop_max=30,
        # ...and at any frame the console may keep to the last action (sticky actions).
        repeat_action_probability=usual if args.sticky_actions is None else args.sticky_actions,
        use_fire_reset=True,  # Some games wait until FIRE is pressed.
        max_num_frames_per_episode=4 * args.max_episode_steps,
    ) | json.loads(args.env_kwargs)


def make_env(args: Args, count: int) -> ale_py.AtariVectorEnv:
    """This many emulators, giving stacks of grey frames and the game's own rewards."""
    # ale-py could clip rewards and end episodes at a lost life for us. But the first hides the
    # score, and the second restarts the whole game, so `learning_signal` does both.
    size: Any = dict(img_height=args.frame_size, img_width=args.frame_size, stack_num=STACK)
    return ale_py.AtariVectorEnv(num_envs=count, reward_clipping=False, **size, **protocol(args))


class Eyes(nn.Module):
    """Turns a frame stack into a vector of features, with convolutions: the encoder."""

    def __init__(self, args: Args) -> None:
        super().__init__()
        self.background = nn.Buffer(torch.zeros(args.frame_size, args.frame_size))  # Not learned.
        # What differs from the background is a few faint pixels, so it gets more contrast.
        self.scale = 1 / 64 if args.subtract_background else 1 / 255

        # At 84 pixels the paper's first filters are 8 wide and 4 apart. Ours shrink with the
        # frame, so that each covers the same part of the screen.
        first = args.frame_size // 21
        shapes = [(2 * first, first), (4, 2), (3, 1)]  # Each layer's kernel and stride.
        self.layers = nn.Sequential()
        channels, side = STACK, args.frame_size
        for filters, (kernel, stride) in zip(args.conv_channels, shapes, strict=False):
            self.layers.extend([nn.Conv2d(channels, filters, kernel, stride), nn.ReLU()])
            channels, side = filters, (side - kernel) // stride + 1
        self.n_features = channels * side * side

    def forward(self, obs: Tensor) -> Tensor:
        """The convolutions of (pixel - background) · scale, flat. [B, 4, S, S] -> [B, n_features].

        `obs` holds bytes, from 0 to 255.
        """
        # Pixels stay bytes, a quarter the size of floats, until this line. Scaling them here, and
        # nowhere else, means that acting, learning and evaluation cannot disagree about it.
        return self.layers(subtract(obs, self.background).mul_(self.scale)).flatten(1)


class NoisyLinear(nn.Linear):
    """A linear layer whose weights are shaken afresh on each call, by amounts that it learns.

        y = (W + σ_W ⊙ ε_out ε_inᵀ) x + b + σ_b ⊙ ε_out        ⊙ multiplies element by element

    Epsilon explores blindly, as much in familiar states as in new ones. Here noise that hurts the
    prediction gets trained away, and the rest stays. In evaluation mode there is none.
    """

    def __init__(self, inputs: int, outputs: int, noise_scale: float = 0.5) -> None:
        super().__init__(inputs, outputs)
        self.weight_sigma = nn.Parameter(torch.full((outputs, inputs), noise_scale / inputs**0.5))
        self.bias_sigma = nn.Parameter(torch.full((outputs,), noise_scale / inputs**0.5))

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return super().forward(x)
        # "Factorised" noise: one random number for each input and each output, and a weight gets
        # the product of its two. The square root keeps that product about as large as one draw.
        draws = torch.randn(self.in_features + self.out_features, device=x.device)
        noise = draws.sign() * draws.abs().sqrt()
        noise_in, noise_out = noise[: self.in_features], noise[self.in_features :]
        # The formula, rearranged so that the large noisy matrix is never built.
        shake = F.linear(x * noise_in, self.weight_sigma, self.bias_sigma) * noise_out
        return super().forward(x) + shake


def stream(width: int, outputs: int, args: Args) -> nn.Sequential:
    """The fully connected layers that lead from the features to one kind of output."""

    def linear(inputs: int, outputs: int) -> nn.Linear:
        if args.noisy:
            return NoisyLinear(inputs, outputs, args.noise_scale)
        return nn.Linear(inputs, outputs)

    layers: list[nn.Module] = []
    for size in args.hidden_sizes:
        norm = nn.LayerNorm(size) if args.layer_norm else nn.Identity()
        layers += [linear(width, size), norm, nn.ReLU()]
        width = size
    # Rewards are rare, and random first values would bury them, so start all values near 0.
    last = linear(width, outputs)
    nn.init.normal_(last.weight, std=0.01 / width**0.5)
    nn.init.zeros_(last.bias)
    return nn.Sequential(*layers, last)


class QNetwork(nn.Module):
    """Estimates the distribution of each action's return. Calling it gives their means, Q(s, a)."""

    def __init__(self, n_actions: int, args: Args) -> None:
        super().__init__()
        self.n_actions = n_actions
        self.device = torch.device(args.device)  # Where `train` puts it, so where inputs must go.
        self.distributional = args.distributional
        outputs = args.n_atoms if args.distributional else 1  # For each action.
        self.eyes = Eyes(args)
        self.layers = stream(self.eyes.n_features, n_actions * outputs, args)
        self.value = stream(self.eyes.n_features, outputs, args) if args.dueling else None
        atoms = torch.linspace(args.v_min, args.v_max, args.n_atoms)
        self.atoms = nn.Buffer(atoms, persistent=False)  # [N]  z_1 ... z_N: the support

    def logits(self, obs: Tensor) -> Tensor:
        """Each action's score for each atom, as [B, A, N]. With no distribution, Q as [B, A, 1].

        With dueling, that is V(s) + A(s, a) - the mean over b of A(s, b).
        """
        features = self.eyes(obs)
        advantage = self.layers(features).unflatten(1, (self.n_actions, -1))  # [B, A, N]
        if self.value is None:
            return advantage
        # A transition is about one action, but mostly it tells us how good the state is. Through V
        # that news reaches all the actions at once. Without subtracting the mean, any amount could
        # be moved from V to A and change nothing, and V would not mean what its name says.
        return self.value(features).unsqueeze(1) + advantage - advantage.mean(dim=1, keepdim=True)

    def forward(self, obs: Tensor) -> Tensor:
        if not self.distributional:
            return self.logits(obs).squeeze(2)  # [B, A, 1] -> [B, A]
        return self.logits(obs).softmax(dim=2) @ self.atoms  # Σ_i p_i · z_i: [B, A, N] -> [B, A]


class Batch(NamedTuple):
    """B transitions. Each says: in this state I did that, got this, and ended up there."""

    obs: Tensor  # [B, 4, S, S]  bytes, the oldest frame first
    action: Tensor  # [B]
    reward: Tensor  # [B]  the discounted sum of the rewards on the way
    next_obs: Tensor  # [B, 4, S, S]
    terminated: Tensor  # [B]  1 where the task itself ended; 0 otherwise, also at a time limit
    steps: Tensor  # [B]  how far next_obs is from obs: n, or fewer where the episode ended


class ReplayBuffer:
    """The latest steps of E emulators, in a ring that holds each frame once.

    A slot holds the newest frame that the agent saw, what it did, and what it got. Each round of
    steps fills E slots, so one emulator's story is every E-th slot. For one of them, with n = 2:

        frame       a  b  c  d  e  f | g  h  i         f is the last of a game, g the first
        state at d  a  b  c  d                         its next state, at f: c d e f
        state at g           .  .  .   g               its next state, at i: . g h i      . is blank

    Frames are on the GPU, if they fit. The rest is small, and stays in NumPy, so that choosing a
    batch never has to ask the GPU a question and wait for the answer.
    """

    def __init__(self, args: Args, storage: str = "cpu") -> None:
        self.n_envs, self.n_step, self.gamma = args.num_envs, args.n_step, args.gamma
        self.capacity = capacity = args.buffer_size // args.num_envs * args.num_envs
        self.device = torch.device(args.device)
        self.added = 0  # Slots ever filled, including those since replaced.
        self.n_ready = 0
        shape = (capacity + 1, args.frame_size, args.frame_size)
        self.frames = torch.empty(shape, dtype=torch.uint8, device=storage)
        self.frames[capacity] = 0  # The extra one is the blank, for what came before a game began.
        self.action = np.zeros(capacity, dtype=np.int64)
        self.reward = np.zeros(capacity, dtype=np.float32)
        self.terminated = np.zeros(capacity, dtype=bool)  # Has this step no future?
        self.game_over = np.zeros(capacity, dtype=bool)  # Was it a game's last, for any reason?
        self.final = np.ones(capacity, dtype=bool)  # Is this frame the last of its game?
        self.age = np.zeros(capacity, dtype=np.int8)  # Earlier frames of its game, up to 3.
        self.ready = np.zeros(capacity, dtype=bool)  # Does a whole transition start here?

        self.prioritized, self.alpha = args.prioritized, args.alpha
        self.min_priority = args.min_priority
        self.max_priority = 1.0  # The largest p so far, before the power α.
        self.tree = SumTree(capacity)  # Holds p^α, and 0 for any slot that is not ready.

    def __len__(self) -> int:
        return self.n_ready

    def shift(self, slots: np.ndarray, steps: Any) -> np.ndarray:
        """The slots of the same emulators, this many steps later (or, if negative, earlier)."""
        return (slots + steps * self.n_envs) % self.capacity

    def add(
        self,
        frame: np.ndarray,
        action: np.ndarray,
        reward: np.ndarray,
        terminated: np.ndarray,
        game_over: np.ndarray,
    ) -> None:
        """Store a step of each emulator: the frame it acted on [E, S, S], and the rest as [E].

        After a game is over, an emulator shows its final frame and ignores one action while it
        restarts. That frame is stored, as a next state, but no transition starts from it.
        Any other slot is ready from n steps after it was filled until its stack loses a frame.
        """
        start = self.added % self.capacity
        slots = np.arange(start, start + self.n_envs)
        before = self.shift(slots, -1)
        self.frames[start : start + self.n_envs] = upload(frame, self.frames.device)
        self.action[slots], self.reward[slots] = action, reward
        self.age[slots] = np.where(self.final[before], 0, np.minimum(self.age[before] + 1, 3))
        self.final[slots] = self.game_over[before]
        self.terminated[slots], self.game_over[slots] = terminated, game_over
        self.added += self.n_envs

        # The frame just replaced was in four stacks: its own, and the next three.
        self.set_ready(self.shift(slots[:, None], np.arange(STACK)).ravel(), False)
        # The step n back now has its next state. Slots never filled count as final, so stay out.
        complete = self.shift(slots, -self.n_step)
        self.set_ready(complete[~self.final[complete]], True)

    def set_ready(self, slots: np.ndarray, ready: bool) -> None:
        """Allow or forbid drawing these slots."""
        self.n_ready += ready * len(slots) - int(self.ready[slots].sum())
        self.ready[slots] = ready
        if self.prioritized:  # We do not know a new transition's error yet, so assume the worst.
            self.tree.update(slots, np.full(len(slots), ready * self.max_priority**self.alpha))

    def stacks(self, slots: np.ndarray) -> Tensor:
        """The states whose newest frames are in these slots. [B] -> [B, 4, S, S].

        Frames from before the game began are blank, as the emulator shows them.
        """
        back = np.arange(STACK)[::-1]  # 3, 2, 1, 0 steps ago.
        index = self.shift(slots[:, None], -back)  # [B, 4]
        index[back > self.age[slots, None]] = self.capacity  # Never the end of the game before.
        frames = self.frames.index_select(0, upload(index.ravel(), self.frames.device))
        return upload(frames, self.device).unflatten(0, index.shape)

    def fetch(self, slots: np.ndarray) -> Batch:
        """The transitions that start in these slots, each of n steps or up to its episode's end."""
        ahead = self.shift(slots[:, None], np.arange(self.n_step))  # [B, n]
        ends = self.terminated[ahead] | self.game_over[ahead]
        counts = ends.cumsum(axis=1) - ends == 0  # A step counts if none before it was an end.
        steps = counts.sum(axis=1)  # [B]
        reward = (self.reward[ahead] * counts) @ self.gamma ** np.arange(self.n_step)
        terminated = self.terminated[self.shift(slots, steps - 1)]
        return Batch(
            obs=self.stacks(slots),
            action=upload(self.action[slots], self.device),
            reward=upload(reward.astype(np.float32), self.device),
            next_obs=self.stacks(self.shift(slots, steps)),
            terminated=upload(terminated.astype(np.float32), self.device),
            steps=upload(steps.astype(np.float32), self.device),
        )

    def uniform_slots(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw ready slots at random, all equally likely, with replacement."""
        if len(self) == 0:
            raise ValueError("there is no whole transition to draw yet")
        filled = min(self.added, self.capacity)
        slots = rng.integers(filled, size=count)
        while (unready := ~self.ready[slots]).any():  # Nearly all are ready: draw the rest again.
            slots[unready] = rng.integers(filled, size=unready.sum())
        return slots

    def sample(
        self, batch_size: int, rng: np.random.Generator, beta: float = 1.0
    ) -> tuple[Batch, np.ndarray, Tensor]:
        """Draw transitions by `rng`, with probability P(i). Returns them, slots and weights."""
        if not self.prioritized:
            slots = self.uniform_slots(batch_size, rng)
            return self.fetch(slots), slots, torch.ones(batch_size, device=self.device)
        # Picture the values p^α laid end to end. Cut that line into B equal parts and pick a
        # point in each. Such stratified sampling gives a steadier mix than B independent draws.
        points = (np.arange(batch_size) + rng.random(batch_size)) * self.tree.total / batch_size
        slots = self.tree.find(points)
        weights = importance_weights(self.tree[slots] / self.tree.total, beta)
        return self.fetch(slots), slots, upload(weights, self.device)

    def update_priorities(self, slots: np.ndarray, td_errors: Tensor) -> None:
        """Give these slots the priority p = |δ| + min_priority, from their TD errors δ."""
        # Only what was just replayed is measured again. All other priorities go stale as the
        # network changes, which is why none may be 0: that one would never get another look.
        priorities = td_errors.abs().cpu().numpy().astype(np.float64) + self.min_priority
        if not np.isfinite(priorities).all():
            raise RunError("training has diverged: an error is not finite. Lower --learning-rate.")
        self.tree.update(slots, priorities**self.alpha)
        self.max_priority = max(self.max_priority, float(priorities.max()))


def importance_weights(probabilities: np.ndarray, beta: float) -> np.ndarray:
    """How much each drawn transition should count, given its chance P(i). [B] -> [B], float32.

        w_i = (n_stored · P(i))^-β / the largest such weight in the batch

    With β = 1, a transition that is drawn twice as often counts half as much.
    """
    # Dividing by the largest means that weights only ever shrink a step, which keeps learning
    # stable. It also cancels n_stored, so we need not know it.
    weights = probabilities**-beta
    return (weights / weights.max()).astype(np.float32)


def learning_signal(
    reward: np.ndarray, terminated: np.ndarray, lost_life: np.ndarray, args: Args
) -> tuple[np.ndarray, np.ndarray]:
    """The rewards and endings to learn from, given the game's own. All are [E].

    `args.clip_rewards` keeps only a reward's sign. `args.life_loss_ends` makes a lost life an end.
    """
    # Games pay from 1 to thousands. Keeping only the sign (reward clipping) lets one learning rate
    # suit them all, but the agent cannot tell a jackpot from a crumb. Scores use the real rewards.
    reward = np.sign(reward) if args.clip_rewards else reward
    return reward, terminated | (lost_life & args.life_loss_ends)


def set_background(buffer: ReplayBuffer, rng: np.random.Generator, *networks: QNetwork) -> None:
    """Give these networks the average stored frame, to subtract from all that they see."""
    # In most games nearly every pixel is scenery. Left in, it makes all states look alike, and the
    # network spends a long time learning to ignore it.
    average = buffer.stacks(buffer.uniform_slots(1000, rng))[:, -1].float().mean(dim=0)
    for network in networks:
        network.eyes.background.copy_(average)


def linear_schedule(start: float, end: float, duration: float, step: int) -> float:
    """Go in a straight line from `start` at step 0 to `end` at step `duration`, then stay."""
    if step >= duration:
        return end
    return start + (end - start) * step / duration


def exploration_schedule(args: Args, step: int) -> float:
    """Epsilon at this step."""
    if args.noisy:
        return 0.0  # The noise in the weights does the exploring.
    # At first the Q-values mean nothing, so exploring costs nothing. Later the agent must mostly
    # follow them, or it would never reach the states that only a good policy gets to.
    duration = args.exploration_fraction * args.total_timesteps
    return linear_schedule(args.start_e, args.end_e, duration, step)


@torch.no_grad()
def action_values(q_network: QNetwork, obs: np.ndarray) -> np.ndarray:
    """What the network thinks each action is worth in each game. [E, 4, S, S] -> [E, A]."""
    # Here we have to wait for the GPU, because the emulators need an answer.
    torch.compiler.cudagraph_mark_step_begin()  # See `compiled`.
    q_values = q_network(upload(obs, q_network.device)).cpu().numpy()
    if not np.isfinite(q_values).all():
        raise RunError("training has diverged: Q is not finite. Lower --learning-rate.")
    return q_values


def select_action(
    q_network: QNetwork, obs: np.ndarray, rng: np.random.Generator, epsilon: float = 0.0
) -> np.ndarray:
    """An action for each emulator, as [E]: any with probability epsilon, or else the best."""
    q_values = action_values(q_network, obs)  # [E, A]
    # Each emulator tosses its own coin. With one coin for all, they would all explore at once.
    explore = rng.random((len(obs), 1)) < epsilon
    allowed = explore | (q_values == q_values.max(axis=1, keepdims=True))  # [E, A]
    # Each allowed action draws a lottery ticket, and the highest wins. That breaks ties too.
    return (allowed * rng.uniform(1, 2, allowed.shape)).argmax(axis=1)


def take(logits: Tensor, actions: Tensor) -> Tensor:
    """From each row, the part that belongs to its action. [B, A, N], [B] -> [B, N]."""
    return logits.gather(1, actions.view(-1, 1, 1).expand(-1, 1, logits.shape[2])).squeeze(1)


@torch.no_grad()  # The target is a label: Q moves towards it, never it towards Q (semi-gradient).
def td_target(
    q_network: QNetwork, target_network: QNetwork, batch: Batch, gamma: float, double: bool = True
) -> Tensor:
    """What (s, a) should have predicted, judging by k = `batch.steps` steps.

        m = project(r + γ^k · Z_target(s', a*))        as [B, N], or with no distribution
        y = r + γ^k · Q_target(s', a*)                 as [B]

    a* is the best action in s' by the target network or, with `double`, by the one being trained.
    If the episode terminated, only r counts.
    """
    # Only a true ending has no future. At the frame cap the game is still on and we
    # merely stopped watching, so there the next state keeps its value.
    discounts = gamma**batch.steps * (1 - batch.terminated)  # [B]
    logits = target_network.logits(batch.next_obs)  # [B, A, N]
    if not target_network.distributional:
        best = (q_network(batch.next_obs) if double else logits.squeeze(2)).argmax(dim=1)  # [B]
        return batch.reward + discounts * take(logits, best).squeeze(1)

    # There is no max of distributions. We rank the actions by their means, and keep the winner's.
    probs, atoms = logits.softmax(dim=2), target_network.atoms
    best = (q_network(batch.next_obs) if double else probs @ atoms).argmax(dim=1)  # [B]
    return project_distribution(atoms, take(probs, best), batch.reward, discounts)


def td_loss(
    q_network: QNetwork, batch: Batch, target: Tensor, kind: str, weights: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the mean of w · loss, Q(s, a) as [B], and the errors that set priorities as [B].

    With a distribution, the loss and the error are both KL = Σ_i m_i · (log m_i - log p_i(s, a)).
    Without, the error is δ = Q(s, a) - y, and the loss is that of `kind`: "mse" or "huber".
    """
    taken = take(q_network.logits(batch.obs), batch.action)  # [B, N]
    if q_network.distributional:
        # KL is c51.py's cross-entropy minus the target's entropy, so it has the same gradient, but
        # is 0 where p equals this transition's m. Luck in the step itself still gets priority: if r
        # is +1 or -1 at even odds, even the true distribution is log 2 = 0.69 from each target.
        log_probs = F.log_softmax(taken, dim=1)
        errors = losses = F.kl_div(log_probs, target, reduction="none").sum(dim=1)  # [B]
        q_taken = log_probs.exp() @ q_network.atoms
    else:
        q_taken = taken.squeeze(1)
        errors = q_taken - target
        loss_function = F.huber_loss if kind == "huber" else F.mse_loss
        losses = loss_function(q_taken, target, reduction="none")  # [B]

    # Keep the losses apart until each has met its own weight. Averaging them first would only
    # scale the whole gradient, and correct nothing.
    return (weights * losses).mean(), q_taken.detach(), errors.detach()


def batch_loss(
    q_network: QNetwork, target_network: QNetwork, batch: Batch, args: Args, weights: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """All from a batch to its loss, in one piece that can be compiled. Returns as `td_loss`."""
    # Nothing in here may look at a tensor's value (.item(), an `if`, a print). That would make
    # Python wait for the GPU, and the GPU then wait for Python.
    target = td_target(q_network, target_network, batch, args.gamma, args.double)
    return td_loss(q_network, batch, target, args.loss, weights)


@torch.no_grad()
def clipped_mass(target_network: QNetwork, batch: Batch, gamma: float) -> float:
    """The share of the targets' probability that fell outside the support, from 0 to 1.

    The projection puts it on the end atoms without complaint, so a wrong support fails silently.
    """
    atoms = target_network.atoms
    discounts = gamma**batch.steps * (1 - batch.terminated)
    moved = batch.reward.unsqueeze(1) + discounts.unsqueeze(1) * atoms  # [B, N]
    slack = 1e-6 * atoms.abs().max()  # Landing on an end, give or take rounding, is not outside.
    outside = (moved < atoms[0] - slack) | (moved > atoms[-1] + slack)
    probs = target_network.logits(batch.next_obs).softmax(dim=2)  # [B, A, N]
    return (take(probs, (probs @ atoms).argmax(dim=1)) * outside).sum(dim=1).mean().item()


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


def train(args: Args, envs: ale_py.AtariVectorEnv, log: Logbook) -> None:
    """Act, remember, and learn from memory, for `total_timesteps` steps."""
    check_switches(args)
    rng = np.random.default_rng(args.seed)
    torch.manual_seed(args.seed)
    q_network = QNetwork(count_actions(envs), args).to(args.device)
    speed_up(q_network, args)
    target_network = copy.deepcopy(q_network)  # Not in evaluation mode: it has noise of its own.
    # Fused Adam does the same arithmetic in one call, where the plain one makes dozens.
    optimizer = torch.optim.Adam(
        q_network.parameters(), args.learning_rate, eps=args.adam_epsilon, fused=True
    )
    buffer = ReplayBuffer(args, choose_storage(args))
    parts = dict(q_network=q_network, target_network=target_network, optimizer=optimizer)
    steps_done = log.start(rng, **parts)  # Saves these for --resume. A new run gets 0.
    actor, loss_of = compiled(q_network, args), compiled(batch_loss, args)
    learning_starts = steps_done + args.learning_starts  # A resumed run's buffer is empty too.
    needs_background = args.subtract_background and not q_network.eyes.background.any()

    # The only reset: from here on, each emulator starts its next game by itself.
    obs, info = envs.reset(seed=int(rng.integers(2**30)))  # [E, 4, S, S]
    for first in range(steps_done + 1, args.total_timesteps + 1, args.num_envs):
        # Act. `send` returns at once, and the emulators work in the background while we learn.
        epsilon = exploration_schedule(args, first)
        action = select_action(actor, obs, rng, epsilon)
        envs.send(action)

        # Learn. A round is E steps, and each is counted, so no period depends on E.
        for step in range(first, first + args.num_envs):
            if step >= learning_starts and every(args.train_frequency, step) and len(buffer) > 0:
                if needs_background:
                    set_background(buffer, rng, q_network, target_network)
                    needs_background = False
                beta = linear_schedule(args.start_beta, args.end_beta, args.total_timesteps, step)
                batch, slots, weights = buffer.sample(args.batch_size, rng, beta)
                torch.compiler.cudagraph_mark_step_begin()  # See `compiled`.
                loss, q_taken, errors = loss_of(q_network, target_network, batch, args, weights)
                log.losses(step, td_loss=loss, q_values=q_taken, importance_weight=weights)
                watch_clipping(target_network, batch, log, step)
                gradient_step(optimizer, loss, args, step)
                if args.prioritized:  # The tree is on the CPU, so this does wait for the GPU.
                    buffer.update_priorities(slots, errors)
            if every(args.target_network_frequency, step):
                update_target(q_network, target_network, args.tau)

        # Remember. Three frames of the four in `obs` are in the buffer already.
        lives = info["lives"]
        next_obs, points, terminated, truncated, info = envs.recv()
        game_over, lost_life = terminated | truncated, info["lives"] < lives
        reward, ended = learning_signal(points, terminated, lost_life, args)
        buffer.add(obs[:, -1], action, reward, ended, game_over)
        obs = next_obs

        log.step(step, points, game_over, epsilon=epsilon)


def evaluate(q_network: QNetwork, args: Args, stream: int = 1) -> dict[str, np.ndarray]:
    """Play a `stream` of whole games. For each: the score, and whether it was cut off."""
    rng, policy = np.random.default_rng([args.seed, stream]), copy.deepcopy(q_network).eval()
    # One game from each emulator. Taking the first games to end would favour the short ones.
    envs = make_env(args, args.eval_episodes)
    obs, _ = envs.reset(seed=int(rng.integers(2**30)))
    scores, cut_off = np.zeros((2, args.eval_episodes))
    playing = np.ones(args.eval_episodes, dtype=bool)
    while playing.any():
        action = select_action(policy, obs, rng, args.eval_epsilon)
        obs, points, terminated, truncated, _ = envs.step(action)
        scores += points * playing
        cut_off += truncated & ~terminated & playing
        playing &= ~(terminated | truncated)
    return {"episodic_return": scores, "cut_off": cut_off}


def watch_clipping(target_network: QNetwork, batch: Batch, log: Logbook, step: int) -> None:
    """Now and then, see if the targets fit on the support."""
    if target_network.distributional and log.summary["gradient_steps"] % 100 == 1:
        clipped = clipped_mass(target_network, batch, log.args.gamma)
        log.scalar(step, "charts/clipped_mass", clipped)
        if clipped > 0.1:
            warnings.warn("returns exceed the support. Set --v-min and --v-max.", stacklevel=1)


# The speed tricks start here. They change how soon the numbers come, and not the numbers.
def upload(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """`torch.as_tensor(array, device=device)`, without waiting for a GPU to finish its work."""
    tensor = torch.as_tensor(array)
    if tensor.is_cpu and device.type == "cuda":  # A GPU can fetch pinned memory when it is ready.
        # Pinning keeps the gaps in a slice, and one with gaps would be copied the ordinary way.
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def subtract(obs: Tensor, background: Tensor) -> Tensor:
    """`obs - background`, as floats. [B, 4, S, S], [S, S] -> [B, 4, S, S]."""
    # Convolutions are faster with a pixel's channels side by side in memory (channels last).
    pixels = torch.stack(obs.unbind(dim=1), dim=3).float()  # [B, S, S, 4]
    return pixels.sub_(torch.stack([background] * STACK, dim=2)).permute(0, 3, 1, 2)


def compiled(function: Any, args: Args) -> Any:
    """The same, compiled if --compile asks. Mark each call: it overwrites the last one's result."""
    # A GPU finishes a batch of 32 sooner than Python can ask for its dozens of operations one by
    # one. This mode records them once, as a CUDA graph, and then replays them with a single call.
    return torch.compile(function, mode="reduce-overhead") if args.compile else function


def speed_up(q_network: QNetwork, args: Args) -> None:
    """Change nothing that is learned, but set PyTorch up to learn it sooner."""
    if args.device != "mps":  # Channels last, as in `subtract`. MPS may misread such weights.
        q_network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    # Having once freed a block this large, Linux's allocator keeps smaller ones for reuse. If not,
    # it hands each batch's arrays back to the system, and pays dearly to fetch them again.
    np.empty(32_000_000, dtype=np.uint8)
    if args.device.startswith("cuda"):
        torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS", 1)))  # Leave the rest to games.
        torch.backends.cudnn.benchmark = True  # Try each way to convolve once, and keep the best.
        torch.set_float32_matmul_precision("high")  # Tensor cores: less precise, and faster.


def choose_storage(args: Args) -> str:
    """The GPU, if the buffer fits there. Refuses now, and not hours later, if it fits nowhere."""
    size = args.buffer_size * (args.frame_size**2 + 49)  # The networks need room beside that.
    print(f"Learning on {args.device}. The buffer takes {size / 1e9:,.1f} GB.")
    if args.device.startswith("cuda") and size + 2e9 < torch.cuda.mem_get_info(args.device)[0]:
        return args.device
    if os.name != "nt" and size + 5e8 > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        raise RunError(f"a {size / 1e9:,.1f} GB buffer exceeds memory. Lower --buffer-size.")
    return "cpu"


def check_switches(args: Args) -> None:
    """Refuse an empty support, and a flag that belongs to an idea which is switched off."""
    if not -1e30 <= np.float32(args.v_min) < np.float32(args.v_max) <= 1e30:
        raise RunError(f"--v-min ({args.v_min}) must be finite, and below --v-max ({args.v_max}).")
    unused = "loss" if args.distributional else "n_atoms v_min v_max"
    unused += "" if args.prioritized else " alpha start_beta end_beta min_priority"
    unused += " start_e end_e exploration_fraction" if args.noisy else " noise_scale"
    for name in unused.split() if not args.resume else []:
        if getattr(args, name) != getattr(Args, name):
            raise RunError(f"--{name.replace('_', '-')} has no effect with these switches.")


LIMITS = {  # The least and the most that each flag may be.
    (0, 1): "gamma tau start_e end_e exploration_fraction sticky_actions eval_epsilon"
    " alpha start_beta end_beta",
    (1e-30, 1e30): "learning_rate tau adam_epsilon min_priority noise_scale",
    (2, 10_000): "n_atoms",
    (1, 1024): "num_envs conv_channels n_step",
    (0, 1024): "eval_episodes",
    (1, 20_000): "batch_size hidden_sizes",
    (10, 10**8): "max_episode_steps",
    (1, 10**12): "total_timesteps buffer_size",
    (0, 10**12): "train_frequency target_network_frequency checkpoint_frequency eval_frequency",
    (0, 2**64 - 1): "seed max_grad_norm learning_starts",
}

# ==================================================================================================
# The algorithm ends here. The rest keeps the run folder and reads the flags.
# ==================================================================================================

SCRIPT = Path(globals().get("__file__", "notebook.py"))
CODE = {"source.py": "".join(inspect.findsource(train)[0])}  # As it was when it was imported.
if "\nfrom rl_helpers " in CODE["source.py"]:
    CODE["rl_helpers.py"] = inspect.getsource(sys.modules["rl_helpers"])


class RunError(Exception):
    """A problem that the user can put right, shown without a traceback."""


def count_actions(envs: ale_py.AtariVectorEnv) -> int:
    """How many actions the game has."""
    return gym.spaces.flatdim(envs.single_action_space)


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

    def __init__(self, args: Args, cleanup: ExitStack, callback: Any) -> None:
        self.args, self.closing, self.callback = args, cleanup.enter_context, callback
        self.folder, self.metrics = Path(str(args.resume or args.run_dir)), "step,name,value\n"
        self.summary: dict[str, Any] = {"steps": 0, "gradient_steps": 0, "seconds": 0.0}
        self.best: dict[str, Any] = {"score": -np.inf}
        self.scores, self.lengths = np.zeros((2, args.num_envs))  # Of the games under way.

    def start(self, rng: np.random.Generator, **parts: Any) -> int:
        """Restore the checkpoint, if any, and open the folder's logs. Returns the steps done."""
        self.rng, self.parts, args, folder = rng, parts, self.args, self.folder
        if (folder / "checkpoint.pt").exists() or (folder / "summary.json").exists():
            load(folder / "checkpoint.pt", self.restore)
        elif args.init_from:
            load(Path(args.init_from, "model.pt"), self.take_weights)
        done, self.started = self.summary["steps"], time.time() - self.summary["seconds"]
        self.closing(FileLock(folder / ".lock", timeout=0))  # This makes the folder too.
        config: dict[str, Any] = dict(format=1, script=SCRIPT.stem, args=asdict(args))
        config["versions"] = {lib.__name__: lib.__version__ for lib in (torch, gym, np, ale_py)}
        config |= load(folder / "config.json") if args.resume else {}
        if config["args"]["total_timesteps"] != args.total_timesteps:
            config["extended_at"] = [*config.get("extended_at", []), done]
        self.summary |= {key: config[key] for key in config if key == "extended_at"}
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
        return done

    def scalar(self, step: int, name: str, value: float) -> None:
        """Record one number, in metrics.csv and for TensorBoard."""
        self.csv.write(f"{step},{name},{float(value)}\n")
        self.board.add_scalar(name, value, step)

    def losses(self, step: int, **values: Tensor) -> None:
        """Record the means of these at every 100th gradient step. Each `td_loss` counts as one."""
        self.summary["gradient_steps"] += "td_loss" in values
        if self.summary["gradient_steps"] % 100 == 1:  # Reading a value waits for the GPU.
            for name, value in values.items():
                self.scalar(step, f"losses/{name}", torch.as_tensor(value).float().mean().item())

    def step(self, step: int, points: np.ndarray, game_over: np.ndarray, **charts: float) -> None:
        """Note the round of steps that ends with this one, and do whatever fell due in it."""
        args, self.summary["steps"] = self.args, step
        self.scores += points
        self.lengths += 1
        for i in np.flatnonzero(game_over):
            its_step = step - args.num_envs + 1 + int(i)
            self.scalar(its_step, "charts/episodic_return", self.scores[i])
            self.scalar(its_step, "charts/episodic_length", self.lengths[i])
            self.bar.set_postfix(episodic_return=self.scores[i], refresh=False)
            self.scores[i], self.lengths[i] = 0, -1  # Its next step is only the restart.
        if self.due(2000) or step >= args.total_timesteps:
            for name, value in (charts | {"SPS": step / (time.time() - self.started)}).items():
                self.scalar(step, f"charts/{name}", value)
            self.bar.update(min(step, args.total_timesteps) - self.bar.n)
        if self.bar.disable and self.due(args.total_timesteps // 20):
            print(f"step {step:,}", vars(self.bar).get("postfix", ""), flush=True)
        if self.due(args.eval_frequency) and step < args.total_timesteps and self.score():
            raise InterruptedError  # This ends `train`, and `run` then finishes as usual.
        if self.due(args.checkpoint_frequency):
            self.checkpoint()

    def due(self, period: int) -> bool:
        """Did this period come round during the latest round of steps?"""
        return period > 0 and self.summary["steps"] % period < self.args.num_envs

    def weights(self) -> dict[str, Tensor]:
        """A copy of the network's weights, unless they have diverged."""
        if not all(weight.isfinite().all() for weight in self.parts["q_network"].parameters()):
            raise RunError("training has diverged: a weight is not finite. Lower --learning-rate.")
        return copy.deepcopy(self.parts["q_network"]).cpu().state_dict()

    def take_weights(self, weights: dict[str, Tensor]) -> None:
        """Start from another run's weights, if they mean here what they meant there."""
        theirs = load(Path(str(self.args.init_from), "config.json"))["args"]
        for name in ("subtract_background", "v_min", "v_max"):
            if theirs.get(name) != vars(self.args).get(name):
                raise ValueError(f"it needs --{name.replace('_', '-')} {theirs.get(name)}")
        for name in ("q_network", "target_network"):
            self.parts[name].load_state_dict(weights)

    def checkpoint(self) -> None:
        """Save all that training needs to go on, but for the buffer, which is too large."""
        self.summary["seconds"] = time.time() - self.started
        state = {name: part.state_dict() for name, part in self.parts.items()}
        state.update(numpy_rng=self.rng.bit_generator.state, torch_rng=torch.get_rng_state())
        state.update(model=self.weights(), metrics=(self.folder / "metrics.csv").read_text())
        save(self.folder / "checkpoint.pt", state | dict(summary=self.summary, best=self.best))

    def restore(self, state: dict[str, Any]) -> None:
        """Put back what `checkpoint` saved."""
        for name, part in self.parts.items():
            if isinstance(part, torch.optim.Optimizer):  # Version 0.2 did not store this.
                state[name]["param_groups"][0].setdefault("first_rate", part.param_groups[0]["lr"])
            part.load_state_dict(state[name])
        self.rng.bit_generator.state = state["numpy_rng"]
        torch.set_rng_state(state["torch_rng"])
        vars(self).update({k: state[k] for k in state.keys() & {"summary", "best", "metrics"}})
        torch.cuda.manual_seed_all(self.summary["steps"])  # Or a GPU would repeat its first noise.
        print("Resuming is not exact: new games start, and the buffer refills before it learns.")

    def play(self, weights: dict[str, Tensor], name: str) -> dict[str, np.ndarray]:
        """Evaluate these weights, and put their score in the summary as `eval` or as `best`."""
        policy = copy.deepcopy(self.parts["q_network"])
        policy.load_state_dict(weights)
        results = evaluate(policy, self.args, 1 if name == "eval" else 2)
        self.summary[f"{name}_return_mean"] = float(results["episodic_return"].mean())
        self.summary[f"{name}_return_std"] = float(results["episodic_return"].std())
        if cut_off := int(results["cut_off"].sum()):
            tqdm.write(f"{cut_off} evaluation games were cut off by the frame cap.")
        return results

    def score(self) -> bool:
        """Evaluate the weights as they are, and keep the best. Does the callback say to stop?"""
        if not self.args.eval_episodes:
            return False
        step = self.summary["steps"]
        for name, values in self.play(weights := self.weights(), "eval").items():
            self.scalar(step, f"eval/{name}", values.mean())
        if (mean := self.summary["eval_return_mean"]) >= self.best["score"]:
            self.best = {"score": mean, "step": step, "weights": weights}
        save(self.folder / "best.pt", self.best["weights"])
        return bool(self.callback and self.callback(step, mean))

    def finish(self) -> dict[str, Any]:
        """Save the weights, evaluate them, and write the summary, which marks the run as done."""
        args, folder, summary, step = self.args, self.folder, self.summary, self.summary["steps"]
        save(folder / "model.pt", self.weights())
        if args.checkpoint_frequency:
            self.checkpoint()
        if step >= args.total_timesteps:  # Otherwise the callback stopped it, just after a score.
            self.score()
        if args.eval_episodes:
            mean, std, best = summary["eval_return_mean"], summary["eval_return_std"], self.best
            print(f"Score: {mean:.7g} (std dev {std:.7g}) in {args.eval_episodes} games")
            summary.update(best_step=best["step"], best_return_mean=mean, best_return_std=std)
            if best["step"] != step:  # Winning took some luck, so the best plays fresh games.
                fresh = self.play(best["weights"], "best")["episodic_return"].mean()
                print(f"best.pt, from step {best['step']}: {fresh:.7g} over as many fresh ones")
        summary.update(eval_episodes=args.eval_episodes, seconds=time.time() - self.started)
        summary = dict(eval_return_mean=None, eval_return_std=None) | summary
        save(folder / "summary.json", summary)
        print(f"Run folder: {folder}")
        return summary | {"run_dir": str(folder)}


def settings(args: Args, given: set[str]) -> Args:
    """The flags of a new run, or the stored ones of a resumed run, checked."""
    values, usual = asdict(replace(args, given=" ".join(sorted(given)))), asdict(Args())
    if args.resume:
        config = load(Path(args.resume, "config.json"))
        if config["script"] != SCRIPT.stem or (stored := config["args"]).keys() - usual.keys():
            raise RunError(f"{args.resume} needs {config['script']}.py. Its source.py is a copy.")
        if given - {"resume", "device", "compile", "total_timesteps", "eval_episodes"}:
            raise RunError("--resume keeps the run's settings. Leave the other flags out.")
        values = usual | stored | {k: values[k] for k in {*given, "device"}}
        shrink = stored["total_timesteps"] / values["total_timesteps"]  # Exploring keeps its steps.
        values["exploration_fraction"] = min(1.0, stored["exploration_fraction"] * shrink)
    else:
        name = f"{args.env_id}__{SCRIPT.stem}__{args.seed}__{datetime.now():%Y%m%d-%H%M%S-%f}"
        values["run_dir"] = args.run_dir or "runs/" + name.replace(":", "_").replace("/", "_")
        files = "config.json metrics.csv model.pt best.pt checkpoint.pt summary.json"
        if any(Path(values["run_dir"], file).exists() for file in [*files.split(), *CODE]):
            raise RunError(f"{args.run_dir} holds a run's files. Use --resume or a new --run-dir.")
    for name, kind in get_type_hints(Args, globals()).items():
        value, flag = values[name], "--" + name.replace("_", "-")
        for (least, most), names in LIMITS.items():
            numbers: Any = np.ravel(value) if name in names.split() and value is not None else []
            if not all(least <= x <= most for x in numbers):
                raise RunError(f"{flag} must be from {least} to {most:,}, not {value}.")
        if name == "tau" and args.target_network_frequency == 0 and value != usual[name]:
            raise RunError(f"{flag} has no effect with the other flags as they are.")
        if kind in (int, float, Path):  # A notebook may pass 2e3, and JSON has no paths or tuples.
            values[name] = kind(value)
        elif get_origin(kind) is tuple:
            values[name] = tuple(np.ravel(value).tolist())
        elif kind is str and isinstance(value, dict):
            values[name] = json.dumps(value)
        elif get_origin(kind) is Literal and value not in get_args(kind):
            raise RunError(f"{flag} must be one of {get_args(kind)}, not {value!r}.")
    args = Args(**values)
    if args.frame_size not in range(21, 211, 21) or not 1 <= len(args.conv_channels) <= 3:
        raise RunError("--frame-size must be 21, 42 ... 210, and --conv-channels 1 to 3 numbers.")
    if args.buffer_size < (least := (STACK + args.n_step) * args.num_envs):
        raise RunError(f"--buffer-size must be at least {least}: a transition for each emulator.")
    if not (args.env_id.startswith("ALE/") or args.env_id.endswith("NoFrameskip-v4")):
        raise RunError("--env-id must be an Atari game, like ALE/Pong-v5 or PongNoFrameskip-v4.")
    try:
        make_env(args, 1)
    except (gym.error.Error, TypeError, ValueError) as error:
        raise RunError(f"bad --env-id or --env-kwargs: {error!s:.200}") from error
    args.device = args.device.replace("auto", "cuda" if torch.cuda.is_available() else "cpu")
    with suppress(Exception):
        torch.zeros(1, device=args.device)
        return args
    raise RunError(f"--device {args.device} is not available here. Try cpu.")


def run(args: Args, callback: Any = None) -> dict[str, Any]:
    """Train, as in `run(Args(**LAPTOP))`. Returns what summary.json holds, and the `run_dir`.
    `callback(step, score)` follows each evaluation. If it returns true, the run ends there."""
    given = {k for k, v in asdict(Args()).items() if k in args.given.split() or v != vars(args)[k]}
    args = settings(args, given := given - {"given"})
    if (done := Path(folder := str(args.resume or args.run_dir), "summary.json")).exists():
        if "total_timesteps" not in given or args.total_timesteps <= load(done)["steps"]:
            print(f"{folder} has already finished. A larger --total-timesteps trains it on.")
            return load(done) | {"run_dir": folder}
    rules = {name: vars(args)[name] for name in ("clip_rewards", "life_loss_ends", "eval_epsilon")}
    print("Protocol:", protocol(args) | rules)
    try:
        with ExitStack() as cleanup:
            with suppress(InterruptedError):
                train(args, make_env(args, args.num_envs), log := Logbook(args, cleanup, callback))
            return log.finish()
    except torch._dynamo.exc.BackendCompilerFailed as error:
        raise RunError("compiling needs C++, and on CUDA Triton. Give --no-compile.") from error
    except (KeyboardInterrupt, OSError):
        if Path(folder, "config.json").exists():
            flags = f"--total-timesteps {args.total_timesteps} --device {args.device}"
            print("To go on:", shlex.join(["python", str(SCRIPT), "--resume", folder]), flags)
        raise


if __name__ == "__main__":
    words = sys.argv[1:] if "__file__" in globals() else []  # A notebook's are not for us.
    preset = LAPTOP if "--laptop" in words else {}
    flags = tyro.cli(Args, default=Args(**preset), args=[w for w in words if w != "--laptop"])
    names = [word[2:].split("=")[0].removeprefix("no-") for word in words if word[:2] == "--"]
    flags.given = " ".join(names).replace("-", "_")
    try:
        run(flags)
    except (RunError, OSError, KeyboardInterrupt) as error:
        advice = " If no run is under way there, delete it." if hasattr(error, "lock_file") else ""
        sys.exit(f"error: {error}{advice}" if str(error) else 130)
