"""One of our scripts on CartPole-v1, stopped once it is solved, for time_to_solve.py to time."""

from pathlib import Path

import tyro

from dqn_tools.source.scripts import load_script


def main(script: Path, seed: int, run_dir: str, eval_frequency: int) -> None:
    """Train with the script's defaults until an evaluation scores 475."""
    module = load_script(script)
    args = module.Args(seed=seed, run_dir=run_dir, eval_frequency=eval_frequency)
    module.run(args, callback=lambda step, score: score >= 475)


if __name__ == "__main__":
    tyro.cli(main)
