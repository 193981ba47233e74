"""What does one setting, with the shifts recipe, learn of four Atari games in 100,000 steps?"""

import tyro

from dqn_tools.recipes import build
from experiments.shared.records import RESULTS, print_table
from experiments.shared.trials import Commands, Trials, listed, pack_curve, run_trials, written

DEFAULTS = Trials(RESULTS / "atari_100k.csv")
FLAGS = (
    "--laptop --total-timesteps 100000 --num-envs 1 --frame-size 42 --conv-channels 16 32 32"
    " --learning-rate 8e-4 --gamma 0.97 --n-step 7 --double --learning-starts 1600"
    " --exploration-fraction 0.02 --target-network-frequency 200 --max-shift 1"
)
# The quartiles of 100 runs of DrQ(ε), by Agarwal et al. 2021: https://arxiv.org/abs/2108.13264
# The runs' scores are in https://github.com/eloialonso/iris, under results/data.
PUBLISHED = {
    "Pong": (-15.8, -11.0, -6.6),
    "Breakout": (14.7, 16.2, 19.1),
    "Boxing": (7.0, 8.5, 10.7),
    "Freeway": (0.0, 27.7, 28.7),
}
UNSHIFTED = "Boxing, unshifted"


def commands_of(settings: Trials) -> Commands:
    """Write the script, and give every run's command."""
    script = written(build("dqn_atari", ["shifts"]), "shifts", settings)
    commands = {game: f"{script} --env-id {game}NoFrameskip-v4 {FLAGS}" for game in PUBLISHED}
    commands[UNSHIFTED] = commands["Boxing"].replace("--max-shift 1", "--max-shift 0")
    return {name: (command, range(101, 103)) for name, command in commands.items()}


def main(settings: Trials) -> None:
    results = run_trials(commands_of(settings), settings, lambda run: {"curve": pack_curve(run)})
    table = []
    for name, rows in results.items():
        low, median, high = PUBLISHED[name.split(",")[0]]
        table.append([name, listed(rows), f"{median}", f"{low} to {high}"])
    print_table(["Game", "Final scores", "DrQ(ε)'s median", "Its middle half"], table)


if __name__ == "__main__":
    main(tyro.cli(Trials, default=DEFAULTS))
