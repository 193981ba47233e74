"""One DQN run of Stable-Baselines3 or its JAX twin SBX on CartPole-v1, for other files to time."""

import importlib
import json
from pathlib import Path
from typing import Any, Literal

import tyro
from stable_baselines3.common.callbacks import EvalCallback, StopTrainingOnRewardThreshold
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from torch import nn

import dqn

# The RL Baselines3 Zoo's settings for this task.
TUNED_STEPS = 50_000
TUNED: dict[str, Any] = dict(
    policy_kwargs=dict(net_arch=[256, 256]),
    learning_rate=2.3e-3,
    batch_size=64,
    buffer_size=100_000,
    learning_starts=1_000,
    gamma=0.99,
    target_update_interval=10,
    train_freq=256,
    gradient_steps=128,
    exploration_fraction=0.16,
    exploration_final_eps=0.04,
)


def same_work(args: dqn.Args, num_envs: int = 1) -> dict[str, Any]:
    """dqn.py's network, batch, update rate and schedules, in Stable-Baselines3's terms."""
    widths = iter(args.hidden_sizes * 2)  # It builds the network, and then the target network.

    def norm_and_relu() -> nn.Module:
        return nn.Sequential(nn.LayerNorm(next(widths)), nn.ReLU())

    return dict(
        policy_kwargs=dict(net_arch=list(args.hidden_sizes), activation_fn=norm_and_relu),
        learning_rate=lambda remaining: args.learning_rate * remaining,
        batch_size=args.batch_size,
        buffer_size=args.buffer_size,
        learning_starts=args.learning_starts,
        gamma=args.gamma,
        target_update_interval=args.target_network_frequency,
        tau=args.tau,
        train_freq=args.train_frequency // num_envs,  # It counts rounds of all environments.
        exploration_fraction=args.exploration_fraction,
        exploration_final_eps=args.end_e,
    )


def main(
    recipe: Literal["same-work", "plain", "tuned"],
    seed: int,
    run_dir: Path,
    total_timesteps: int = 0,
    library: Literal["stable_baselines3", "sbx"] = "stable_baselines3",
    num_envs: Literal[1, 8] = 1,
    eval_frequency: int = 0,
) -> None:
    """Train, and write the score to summary.json. plain leaves out LayerNorm.

    It evaluates at the end. With `eval_frequency`, it does so that often, and stops once solved.
    """
    args = dqn.Args()
    settings, steps = same_work(args, num_envs), args.total_timesteps
    if recipe == "tuned":
        settings, steps = TUNED, TUNED_STEPS
    if recipe == "plain":
        del settings["policy_kwargs"]["activation_fn"]
    algorithm, env = importlib.import_module(library).DQN, make_vec_env(args.env_id, num_envs)
    model = algorithm("MlpPolicy", env, seed=seed, device="cpu", **settings)
    fresh = make_vec_env(args.env_id, seed=seed + 1000)
    stop = StopTrainingOnRewardThreshold(475)
    check = EvalCallback(fresh, stop, None, args.eval_episodes, eval_frequency // num_envs)
    model.learn(total_timesteps or steps, check if eval_frequency else None)
    score: Any = check.last_mean_reward
    if not eval_frequency:
        score, _ = evaluate_policy(model, fresh, args.eval_episodes)
    summary = {"eval_return_mean": float(score), "steps": model.num_timesteps}
    (run_dir / "summary.json").write_text(json.dumps(summary), encoding="utf-8")


if __name__ == "__main__":
    tyro.cli(main)
