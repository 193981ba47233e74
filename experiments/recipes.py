"""Does each recipe beat its parent, on a task that needs it? Needs PettingZoo and POPGym."""

import numpy as np
import tyro

from dqn_tools.agent.loading import load_agent
from dqn_tools.analysis.verdict import judge
from dqn_tools.recipes import build
from dqn_tools.runs import Run
from experiments.shared.records import RESULTS, Row, print_table
from experiments.shared.trials import Commands, Trials, column, listed, minutes, run_trials, written
from experiments.tasks.tictactoe import seats_that_can_lose

DEFAULTS = Trials(RESULTS / "recipes.csv", flags="--eval-frequency 0")
SEEDS, FEW = range(101, 106), "--eval-episodes 30"
REPEAT = f"--env-id popgym:popgym-RepeatPreviousEasy-v0 {FEW}"
TASKS = {  # Each one's recipe, and its flags.
    "Taxi": ("action-masks", f"--env-id Taxi-v4 --total-timesteps 40000 {FEW}"),
    "Hidden speeds": ("history", f"--env-id experiments.tasks:HiddenSpeeds-v0 {FEW}"),
    "Repeat previous": ("history", REPEAT),
    "Repeat previous, gamma 0.8": ("history", f"{REPEAT} --gamma 0.8"),
    "Bit flipping": ("hindsight", "--env-id experiments.tasks:BitFlip --eval-episodes 100"),
    "CartPole": ("vector-envs", FEW),
}
GAMES = {
    "Tic-tac-toe": "--eval-episodes 500",
    "Connect Four": "--env-id pettingzoo.classic.connect_four_v3:env --eval-episodes 500",
}
# dqn.py cannot open a game. The nearest to it learns with the random opponent as part of its task.
BOTH_SIDES = "    game.opponent = None"


def measure(run: Run) -> Row:
    if "tictactoe" not in run.args["env_id"]:
        return {}
    return {"losing_seats": seats_that_can_lose(load_agent(run.folder, str(run.source)).network)}


def commands_of(settings: Trials) -> Commands:
    """Write each script that is needed, and give every run's command."""
    commands = {}
    for task, (recipe, flags) in TASKS.items():
        unmasked = " --ignore-mask" * (recipe == "action-masks")  # Or the parent refuses the task.
        commands[f"{task}, parent"] = f"dqn.py {flags}{unmasked}"
        commands[task] = f"{written(build('dqn', [recipe]), recipe, settings)} {flags}"
    source = build("dqn", ["self-play"])
    both_sides = written(source, "self-play", settings)
    commands |= {game: f"{both_sides} {flags}" for game, flags in GAMES.items()}
    one_side = written(source.replace(BOTH_SIDES, f"    # {BOTH_SIDES}"), "one-side", settings)
    commands["Tic-tac-toe, one side"] = f"{one_side} {GAMES['Tic-tac-toe']}"
    return {name: (command, SEEDS) for name, command in commands.items()}


def compared(before: list[Row], after: list[Row]) -> list[str]:
    """The scores, and what `python -m dqn_tools compare` makes of them."""
    found = judge([(np.array(column(before, "score")), np.array(column(after, "score")))])
    digits = 2 if max(map(abs, column(before + after, "score"))) <= 1 else 1
    gap = f"{found.difference:+z.{digits}f}"
    gap += "" if found.low is None else f" ({found.low:z.{digits}f} to {found.high:z.{digits}f})"
    return [listed(before, digits=digits), listed(after, digits=digits), gap, found.verdict]


def main(settings: Trials) -> None:
    rows = run_trials(commands_of(settings), settings, measure)
    table = [
        [f"`{recipe}`", task, *compared(rows[f"{task}, parent"], rows[task])]
        for task, (recipe, _) in TASKS.items()
        if {task, f"{task}, parent"} <= rows.keys()
    ]
    header = ["Recipe", "Task", "Scores of `dqn.py`", "Scores with the recipe"]
    print_table([*header, "Difference (95% interval)", "Verdict"], table)
    table = []
    for name in filter(rows.get, ["Tic-tac-toe", "Tic-tac-toe, one side", "Connect Four"]):
        seats = [row.get("losing_seats") for row in rows[name]]
        unbeaten = f"{seats.count('0')} of {len(seats)}" if all(seats) else ""
        table.append([name, listed(rows[name], digits=2), unbeaten, minutes(rows[name])])
    print()
    print_table(["`self-play` on", "Results against random", "Unbeatable", "Minutes"], table)


if __name__ == "__main__":
    main(tyro.cli(Trials, default=DEFAULTS))
