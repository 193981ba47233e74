"""Stable-Baselines3's DQN on Pong with dqn_atari.py's default work, for other files to time."""

import json
import time
from typing import Any

import tyro
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack


def main(warm_up: int, steps: int, device: str = "cpu", num_envs: int = 1) -> None:
    """Time `steps` steps of learning after a warm-up. Prints the speed and the buffer's size.

    Several emulators, a multiple of 4, each get a process.
    """
    kind = SubprocVecEnv if num_envs > 1 else DummyVecEnv
    games = make_atari_env("ale_py:PongNoFrameskip-v4", num_envs, seed=1, vec_env_cls=kind)
    work: dict[str, Any] = dict(batch_size=32, target_update_interval=1000, buffer_size=10_000)
    work |= dict(exploration_initial_eps=0.01, exploration_final_eps=0.01)
    # It counts `train_freq` in rounds of all the emulators. Both give a gradient step in 4 steps.
    work |= dict(train_freq=1, gradient_steps=num_envs // 4) if num_envs > 1 else dict(train_freq=4)
    env = VecFrameStack(games, n_stack=4)
    model = DQN("CnnPolicy", env, learning_starts=warm_up - 100, device=device, **work)
    model.learn(warm_up)
    started = time.perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    speed = steps / (time.perf_counter() - started)
    n_bytes = sum(getattr(value, "nbytes", 0) for value in vars(model.replay_buffer).values())
    env.close()
    print(json.dumps({"speed": speed, "bytes": n_bytes / 10_000}))


if __name__ == "__main__":
    tyro.cli(main)
