"""What `diagnose` learns by opening a run's task: how simple rules score, and what it breaks."""

import warnings
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dqn_tools import ToolError
from dqn_tools.analysis.evidence import Evidence, Level, level
from dqn_tools.analysis.symptoms import Finding, is_solved
from dqn_tools.common import read_env_kwargs
from dqn_tools.environments import assumptions
from dqn_tools.environments.adapter import Adapter
from dqn_tools.environments.lookup import open_task
from dqn_tools.environments.random_play import Play, play, repeats
from dqn_tools.source.identity import read_source

SECONDS, LONGEST = 4, 10_000  # For each kind of rule; and an episode, as in the scripts.
USUAL_SCORE = 'score = env.get_wrapper_attr("episode_returns")'
FOLLOWS_ON = Finding(
    "follows-on",
    "Its score covers only the start of its data",
    "Each episode follows the one before, whatever its seed, and evaluation starts from the first.",
    "Score enough episodes to cover the data, or draw each episode's start with self.np_random.",
)


@dataclass
class Baselines:
    random_play: Play
    levels: dict[str, Level]  # By the rule's description.
    follows_on: bool  # Does each episode follow the one before, whatever its seed?


def measure(seen: Evidence) -> Baselines:
    """Play at random, and then each action. Raises ToolError, with the reason, if it cannot."""
    run, args = seen.run, seen.args
    if seen.atari or not run.has_simulator:
        raise ToolError("that is not done on Atari, or without a simulator")
    if run.source and not run.codes[-1].unedited and USUAL_SCORE not in read_source(run.source):
        raise ToolError("its script has a score of its own")

    def opened() -> Adapter:
        kwargs = read_env_kwargs(args["env_kwargs"])
        return open_task(args["env_id"], kwargs, args["max_episode_steps"])

    def played(seconds: float, steps: int = LONGEST, **options: Any) -> Play:
        # A new one each time, so that a task which walks through data starts where evaluation did.
        with closing((task := opened()).env) as env:
            return play(env, steps, seconds, limit=task.limit or LONGEST, **options)

    try:
        with warnings.catch_warnings(action="ignore"):
            with closing(opened().env) as env:
                space: Any = env.action_space
                actions, repeatable = (
                    (space.start + np.arange(space.n)).tolist(),
                    repeats(env, 50, True),
                )
            first, anew = (played(np.inf, steps=50) for _ in range(2))
            follows_on = not repeatable and np.array_equal(first.vectors, anew.vectors)
            plays = {"random play": played(SECONDS)}
            tried = {a: played(SECONDS / len(actions), always=a, episodes=20) for a in actions[:50]}
            means = {action: np.mean(its.returns) for action, its in tried.items() if its.returns}
            if means:  # The winner had some luck, so it plays again.
                best = max(means, key=lambda action: means[action])
                plays[f"always action {best}"] = played(SECONDS, always=best, episodes=100, seed=1)
    except Exception as error:  # The task is the user's code, and the rest needs only the folder.
        raise ToolError(f"its task could not be played here: {error}") from None
    levels = {
        rule: level(np.array(its.returns), f"of {rule}")
        for rule, its in plays.items()
        if its.returns
    }
    return Baselines(plays["random play"], levels, follows_on)


def outside_the_model(seen: Evidence, rules: Baselines) -> Finding | None:
    """A fault of the task, which no setting mends."""
    end, random_play = seen.end, rules.random_play
    if evidence := assumptions.two_players(random_play):
        return Finding("two-players", "It plays both sides", evidence, assumptions.PETTINGZOO)
    if not end or is_solved(seen):
        return None
    beats_them = all(end.above(other, 2) for other in rules.levels.values())
    if not beats_them and (evidence := assumptions.drowning_fine(random_play)):
        rule, best = max(rules.levels.items(), key=lambda item: item[1].mean)
        verdict = "does better than" if best.mean > end.mean else "does about as well as"
        who = rule if rule == "random play" else "a fixed action"
        advice = f"As it is, {who} {verdict} the agent: {best}, against {end}."
        return Finding("fine", "A fine drowns the rest", evidence, advice)
    greedy, idle = seen.evaluations[-1:], assumptions.idle_share(random_play)
    # A random move gets it out again, so all play that has some does better.
    freer = [*filter(None, [rules.levels.get("random play"), seen.lately])]
    if greedy and idle > 0.02 and freer and all(other.above(greedy[0], 3) for other in freer):
        return Finding(
            "stuck",
            "The greedy policy seems to repeat a move that changes nothing",
            f"In random play, {idle:.0%} of the moves changed nothing. A greedy policy that picks "
            f"one sees the same state, and picks it again for ever. It scores {greedy[0]}, "
            f"against {freer[-1]}.",
            'Forbid those moves with info["action_mask"], and use the action-masks recipe.',
        )
    if "history" not in seen.args and (evidence := assumptions.hidden_state(random_play)):
        advice = "More training cannot show it what it does not see."
        return Finding("hidden-state", "Part of the state is hidden", evidence, advice)
    return None


def beaten(seen: Evidence, rules: Baselines) -> Finding | None:
    if not (end := seen.end) or not rules.levels:
        return None
    rule, best = max(rules.levels.items(), key=lambda item: item[1].mean)
    # Ten episodes that were all alike may have been lucky, so allow them the rule's own spread.
    if not best.above(replace(end, spread=max(end.spread, best.spread)), 2):
        return None
    title = "Random play does better" if rule == "random play" else "A fixed action does better"
    evidence, advice = f"The return is {end}, against {best}.", "It has learned nothing useful yet."
    changes = {"total_timesteps": 4 * seen.args["total_timesteps"]} if seen.run.summary else {}
    return Finding("beaten", title, evidence, advice, changes)
