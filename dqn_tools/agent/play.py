"""`play`: a game against an agent of the self-play recipe, in the terminal."""

import argparse
from typing import Any

import numpy as np

from dqn_tools import ToolError
from dqn_tools.agent.loading import add_agent_arguments, agent_from
from dqn_tools.source.scripts import messages_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_agent_arguments(parser)
    parser.add_argument("--second", action="store_true", help="let the agent move first")


def board_of(obs: Any, n_actions: int) -> str:
    """A grid whose two planes are the player's pieces and the other's. Anything else, as it is."""
    planes = np.asarray(obs.get("observation", obs) if isinstance(obs, dict) else obs)
    if planes.ndim != 3 or planes.shape[2] != 2:
        return str(planes)
    height, width, _ = planes.shape
    numbers = np.arange(height * width).reshape(height, width).astype(str)
    empty = numbers if n_actions == height * width else "."  # An action is a cell, or a column.
    rows = [*np.where(planes[..., 0], "X", np.where(planes[..., 1], "O", empty))]
    rows += [numbers[0]] if n_actions == width else []
    return "\n".join("".join(f"{cell:>3}" for cell in row) for row in rows)


def main(options: argparse.Namespace) -> int:
    agent, rng = agent_from(options), np.random.default_rng()
    if "TwoPlayers" not in vars(agent.script):
        raise ToolError("play needs a run of the self-play recipe. To see this one, use watch.")

    def ask(obs: Any, allowed: np.ndarray) -> int:
        print(f"\n{board_of(obs, agent.network.n_actions)}")
        moves = [str(move) for move in allowed]
        try:
            while (
                typed := input(f"You are X. Your move ({' '.join(moves)}): ").strip()
            ) not in moves:
                print("That is not one of your moves.")
        except EOFError:
            raise ToolError("the game was left unfinished.") from None
        return int(typed)

    with messages_of(agent.script, options.run_dir), agent.script.make_env(agent.args) as env:
        game, seat = env.unwrapped, int(not options.second)
        game.opponent, result, ended = ask, 0.0, [False]
        obs, _ = env.reset(seed=int(rng.integers(2**31)), options={"seat": seat})
        while not any(ended):
            obs, reward, *ended, _ = env.step(agent.script.select_action(agent.network, obs, rng))
            result += reward
        print(f"\n{board_of(game.look(game.players[1 - seat])[0], agent.network.n_actions)}")
    print("You win." if result < 0 else "You lose." if result > 0 else "It is a draw.")
    return 0
