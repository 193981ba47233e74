"""The shortest DQN: it learns to balance a pole on a cart, in under a minute.

    python docs/lessons/minimal_dqn.py

Lesson 1 builds this file piece by piece. dqn.py is the same algorithm, for any task.
Shapes: B transitions in a batch, 4 numbers in an observation, 2 actions.
"""

import copy
from collections import deque

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

SEED = 1  # Decides every random choice.
TOTAL_TIMESTEPS = 60_000  # Steps to train for. A step is one push of the cart.
GAMMA = 0.99  # The discount factor: a reward is multiplied by this for each step of waiting.
LEARNING_RATE = 3e-3
BATCH_SIZE = 128
BUFFER_SIZE = 20_000  # Transitions remembered.
LEARNING_STARTS = 1_000  # Steps before the first gradient step.
TRAIN_FREQUENCY = 8  # Steps between gradient steps.
TARGET_NETWORK_FREQUENCY = 100  # Steps between copies into the target network.


class QNetwork(nn.Sequential):
    """Estimates Q(s, a): an observation goes in, and a value for each action comes out."""

    def __init__(self, obs_size: int, n_actions: int) -> None:
        super().__init__()
        # LayerNorm limits each layer's outputs, so that a wrong value cannot keep growing.
        self.extend([nn.Linear(obs_size, 64), nn.LayerNorm(64), nn.ReLU()])
        self.extend([nn.Linear(64, 64), nn.LayerNorm(64), nn.ReLU()])
        self.append(nn.Linear(64, n_actions))  # No activation: a value can have any size.


@torch.no_grad()
def select_action(q_network: QNetwork, obs: np.ndarray) -> int:
    """The greedy action: the one with the largest Q(s, a)."""
    return int(q_network(torch.as_tensor(obs)).argmax())


def sample(buffer: deque, rng: np.random.Generator) -> list[Tensor]:
    """Draw transitions at random. Returns a tensor for each of their five fields."""
    transitions = [buffer[i] for i in rng.integers(len(buffer), size=BATCH_SIZE)]
    fields = zip(*transitions, strict=True)  # All the observations, then all the actions...
    return [torch.as_tensor(np.array(field, dtype=np.float32)) for field in fields]


@torch.no_grad()  # The target is a fixed label. Training moves only Q.
def td_target(
    target_network: QNetwork, reward: Tensor, next_obs: Tensor, terminated: Tensor
) -> Tensor:
    """y = r + γ · max_a' Q_target(s', a'), or just r if the pole fell. Returns [B]."""
    next_value = target_network(next_obs).amax(dim=1)  # [B, 2] -> [B]
    return reward + GAMMA * (1 - terminated) * next_value


def td_loss(q_network: QNetwork, obs: Tensor, action: Tensor, target: Tensor) -> Tensor:
    """The mean of (Q(s, a) - y)²."""
    # A transition tells us only about the action that was taken, so pick that one from each row.
    q_taken = q_network(obs)[torch.arange(len(obs)), action.long()]  # [B, 2] -> [B]
    return F.mse_loss(q_taken, target)


def train(q_network: QNetwork, env: gym.Env, seed: int) -> None:
    """Act, remember, and learn from memory."""
    rng = np.random.default_rng(seed)
    target_network = copy.deepcopy(q_network)
    optimizer = torch.optim.Adam(q_network.parameters(), LEARNING_RATE, fused=True)
    buffer: deque = deque(maxlen=BUFFER_SIZE)  # When it is full, the oldest transition drops out.

    obs, _ = env.reset(seed=seed)
    for step in range(1, TOTAL_TIMESTEPS + 1):
        # Act: at random with chance epsilon, which falls to 0.02 in the first tenth of the run.
        progress = step / TOTAL_TIMESTEPS
        explore = rng.random() < max(1 - 10 * progress, 0.02)
        action = rng.integers(2) if explore else select_action(q_network, obs)
        next_obs, reward, terminated, truncated, _ = env.step(action)

        # Remember. Only a fall (`terminated`) has no future. A time limit (`truncated`) has one.
        buffer.append((obs, action, reward, next_obs, terminated))
        obs = env.reset()[0] if terminated or truncated else next_obs

        # Learn, from a random batch. The learning rate falls to 0, so that the policy settles.
        if step >= LEARNING_STARTS and step % TRAIN_FREQUENCY == 0:
            states, actions, rewards, next_states, endings = sample(buffer, rng)
            target = td_target(target_network, rewards, next_states, endings)
            optimizer.zero_grad()
            td_loss(q_network, states, actions, target).backward()
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - progress)
            optimizer.step()
        if step % TARGET_NETWORK_FREQUENCY == 0:
            target_network.load_state_dict(q_network.state_dict())
        if step % 5000 == 0:
            print(f"Step {step}: the last episode scored", env.get_wrapper_attr("return_queue")[-1])


def evaluate(q_network: QNetwork, env: gym.Env) -> float:
    """Play one episode greedily. Returns its score: the sum of its rewards."""
    (obs, _), score, episode_over = env.reset(), 0.0, False
    while not episode_over:
        obs, reward, terminated, truncated, _ = env.step(select_action(q_network, obs))
        score, episode_over = score + float(reward), terminated or truncated
    return score


if __name__ == "__main__":
    torch.set_num_threads(1)  # Layers this small are fastest on one core.
    torch.manual_seed(SEED)
    env: gym.Env = gym.wrappers.RecordEpisodeStatistics(gym.make("CartPole-v1"))
    q_network = QNetwork(obs_size=4, n_actions=2)
    train(q_network, env, SEED)
    print("Greedy score, out of 500:", np.mean([evaluate(q_network, env) for _ in range(10)]))
