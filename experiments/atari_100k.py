"""The laptop preset was tuned on Pong. What does it learn of other games in 100,000 steps?"""

import tyro

from experiments.shared.records import RESULTS, print_table
from experiments.shared.trials import Trials, listed, minutes, pack_curve, run_trials

DEFAULTS = Trials(RESULTS / "atari_100k.csv")
# DrQ(ε), from Agarwal et al. 2021: https://arxiv.org/abs/2108.13264
PUBLISHED = {"Pong": -9.1, "Breakout": 19.8, "Boxing": 9.0, "Freeway": 20.3}
SHARED = "--laptop --total-timesteps 100000 --env-id {}NoFrameskip-v4"
FREEWAY = "--frame-size 42 --train-frequency 16 --learning-starts 1000 --exploration-fraction 0.01"
# A name, which starts with the game's -> the script, and the flags that follow the shared ones.
SETTINGS = {
    "Pong": ("dqn_atari.py", ""),
    "Breakout": ("dqn_atari.py", ""),
    "Breakout-tuned": (
        "rainbow_atari.py",
        "--conv-channels 32 64 32 --learning-rate 6e-4 --learning-starts 4000 --gamma 0.97"
        " --n-step 8 --v-min -2 --v-max 6 --n-atoms 41 --target-network-frequency 500"
        " --no-double --no-noisy --exploration-fraction 0.05",
    ),
    "Boxing": ("dqn_atari.py", ""),
    "Boxing-tuned": (
        "rainbow_atari.py",
        "--frame-size 42 --conv-channels 16 32 32 --learning-rate 6e-4 --learning-starts 4000"
        " --gamma 0.95 --v-min -4 --v-max 6 --n-atoms 21 --noise-scale 0.1",
    ),
    "Freeway": ("dqn_atari.py", ""),
    "Freeway-tuned": ("dqn_atari.py", f"{FREEWAY} --num-envs 1"),
    "Freeway-eight-emulators": ("dqn_atari.py", FREEWAY),
}


def game_of(name: str) -> str:
    return name.split("-")[0]


COMMANDS = {
    name: (f"{script} {SHARED.format(game_of(name))} {flags}", range(101, 103))
    for name, (script, flags) in SETTINGS.items()
}


def main(settings: Trials) -> None:
    results = run_trials(COMMANDS, settings, lambda run: {"curve": pack_curve(run)})
    table = []
    for name, rows in results.items():
        game, command = game_of(name), " ".join(SETTINGS[name]).strip()
        table.append([game, f"`{command}`", listed(rows), f"{PUBLISHED[game]}", minutes(rows)])
    print_table(["Game", "Script and further flags", "Final scores", "DrQ(ε)", "Minutes"], table)


if __name__ == "__main__":
    main(tyro.cli(Trials, default=DEFAULTS))
