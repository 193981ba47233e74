"""`evaluate`: a saved agent's mean return on fresh episodes, and how sure that is."""

import argparse
import inspect
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from dqn_tools import ToolError
from dqn_tools.agent.held_out import judge_by_log, report_on_log
from dqn_tools.agent.loading import Agent, add_agent_arguments, agent_from
from dqn_tools.agent.rules import load_rule, playing, seed_effect
from dqn_tools.analysis.stats import mean_interval
from dqn_tools.common import check_output, counted, format_like, number, read_env_kwargs, write_json
from dqn_tools.source.scripts import messages_of, plays_atari

MOST_EPISODES = 100_000
DIFFERENCE = ("difference", "difference_low", "difference_high")
GAMES_AT_ONCE = 16  # Each Atari game has an emulator of its own.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_agent_arguments(parser)
    add("--episodes", type=number(int, 1, MOST_EPISODES), help="default: 100, or 30 on Atari")
    add("--seed", type=number(int, 0, 2**30), default=0, help="each gives other episodes")
    add("--against", metavar="MODULE:FUNCTION", help="a rule, function(obs), to compare with")
    add("--env-kwargs", metavar="JSON", help="score it on a variant of its task")
    add("--json", type=Path, metavar="FILE", help="write the result here too")


def fresh_episodes(agent: Agent, episodes: int, seed: int) -> dict[str, np.ndarray]:
    """The script's evaluation, on episodes that neither training nor choosing best.pt has seen."""
    at_once, parts = GAMES_AT_ONCE if plays_atari(agent.script) else episodes, []
    for done in range(0, episodes, at_once):
        args = replace(agent.args, eval_episodes=min(at_once, episodes - done))
        stream = (seed + 1) * MOST_EPISODES + done  # A run itself uses streams 1 and 2.
        if "stream" in inspect.signature(agent.script.evaluate).parameters:
            parts.append(agent.script.evaluate(agent.network, args, stream=stream))
        else:  # In version 0.1, the seed alone decides the episodes.
            args.seed = int(np.random.default_rng([args.seed, stream]).integers(2**62))
            parts.append(agent.script.evaluate(agent.network, args))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def count_cut_off(results: dict[str, np.ndarray]) -> int:
    return int(np.sum(results.get("cut_off", 0)))


def usual_episodes(agent: Agent) -> int:
    """How many to play. Episodes that never end take 10,000 steps each, so they get fewer."""
    if plays_atari(agent.script):
        return 30
    return 10 if count_cut_off(fresh_episodes(agent, 1, 0)) else 100


def report(agent: Agent, results: dict[str, np.ndarray], independent: bool) -> str:
    text = report_on_returns(results["episodic_return"], independent)
    if "success_rate" in results:
        text += f"\nSuccess rate: {results['success_rate'].mean():.1%}"
    if not (count := count_cut_off(results)):
        return text
    steps = agent.args.max_episode_steps if plays_atari(agent.script) else 10_000
    episodes = counted(count, "episode")
    return f"{text}\nCut off after {steps:,} steps, and scored up to there: {episodes}."


def report_on_returns(returns: np.ndarray, independent: bool = True) -> str:
    """The mean and the deviation, and what so many episodes can tell of the true mean."""
    mean, count = returns.mean(), len(returns)
    form = format_like(mean, returns.std())
    text = f"Return: {mean:{form}} +/- {returns.std():{form}} over {counted(count, 'episode')}"
    text += " (mean +/- standard deviation)\n"
    more = f"For more, give --episodes {min(MOST_EPISODES, max(100, 10 * count))}."
    if not independent:
        return (
            f"{text}No interval: each episode follows the one before, whatever its seed, so they "
            f"are not independent draws.\nThis score covers the first {count:,} episodes of a new "
            "environment. To cover all of its data, raise --episodes."
        )
    if count == 1:
        return f"{text}One episode cannot tell the mean. {more}"
    if np.ptp(returns) == 0:
        # If something else happened more often, the chance of never seeing it is under 5%.
        share = 1 - 0.05 ** (1 / count)
        return f"{text}All were the same. Up to {100 * share:.2g}% of episodes could still differ."
    low, high = mean_interval(returns)
    form = format_like(low, high)
    text += f"95% interval for this agent's mean: {low:{form}} to {high:{form}}"
    if high - mean > 0.1 * abs(mean) and count < MOST_EPISODES:
        text += f"\n{count} episodes cannot tell the mean to within a tenth. {more}"
    return text


def interval(values: np.ndarray, independent: bool) -> tuple:
    return mean_interval(values) if independent and len(values) > 1 else (None, None)


def report_on_rule(name: str, result: dict, same_episodes: bool) -> str:
    rule, gap, low, high = (result[key] for key in ("rule_mean", *DIFFERENCE))
    form = format_like(rule, gap)
    which = "the same episodes" if same_episodes else "other episodes, since a seed does not repeat"
    text = f"{name}: {rule:{form}} on {which}\nAgent less rule: {gap:+{form}}"
    if low is None:
        return f"{text} on these episodes. With no interval, that proves nothing about others."
    text += f" (95% interval {low:{form}} to {high:{form}})\n"
    if low == high == 0:
        return f"{text}They scored the same in every episode."
    if low > 0 or high < 0:
        better, worse = ("agent", "rule") if low > 0 else ("rule", "agent")
        return f"{text}The {better} is better than the {worse}."
    return f"{text}These episodes cannot tell which is better. More --episodes narrow the interval."


def on_variant(agent: Agent, env_kwargs: str) -> Agent:
    """The same agent, with these arguments for its task in place of the run's own."""
    kwargs = json.loads(agent.args.env_kwargs) | read_env_kwargs(env_kwargs)
    args, script = replace(agent.args, env_kwargs=json.dumps(kwargs)), agent.script

    def sizes(its: object) -> object:
        if plays_atari(script):
            return script.count_actions(script.make_env(its, 1))
        with script.make_env(its) as env:
            return script.env_sizes(env)

    try:
        if sizes(args) == sizes(agent.args):
            return replace(agent, args=args)
    except TypeError as error:
        raise ToolError(f"bad --env-kwargs: {error!s:.200}") from None
    raise ToolError("--env-kwargs changes the number of observed values or of actions.")


def judge_by_play(agent: Agent, options: argparse.Namespace) -> dict:
    rule = load_rule(options.against) if options.against else None
    agent = on_variant(agent, options.env_kwargs) if options.env_kwargs else agent
    episodes, decides = options.episodes or usual_episodes(agent), seed_effect(agent)
    independent, seeds = decides != "before", list[int]()
    with playing(agent, seeds):
        results = fresh_episodes(agent, episodes, options.seed)
    print(report(agent, results, independent), flush=True)
    low, high = interval(returns := results["episodic_return"], independent)
    result = {"mean": float(returns.mean()), "low": low, "high": high, "episodes": episodes}
    result |= {"cut_off": count_cut_off(results), "returns": returns.tolist()}
    result |= {name: float(results[name].mean()) for name in results.keys() & {"success_rate"}}
    if rule:
        with playing(agent, seeds, rule):
            its = fresh_episodes(agent, episodes, options.seed)["episodic_return"]
        gaps = returns - its  # Episode by episode, so that the luck which both had cancels.
        result |= {"rule_mean": float(its.mean()), "rule_returns": its.tolist()}
        result |= zip(DIFFERENCE, [float(gaps.mean()), *interval(gaps, independent)], strict=True)
        print(report_on_rule(options.against, result, decides != "chance"))
    return result


def main(options: argparse.Namespace) -> int:
    check_output(options.json, flag="--json")
    agent = agent_from(options)
    result: dict
    if agent.run.has_simulator:
        with messages_of(agent.script, options.run_dir):
            result = judge_by_play(agent, options)
    elif options.against or options.env_kwargs:
        raise ToolError("--against and --env-kwargs need a simulator, and this run has only a log.")
    elif options.episodes or options.seed:
        raise ToolError("a log's held-out episodes are fixed. Leave out --episodes and --seed.")
    else:
        result = judge_by_log(agent)
        print(report_on_log(result, agent.run.reward_shift))
    if options.json:
        write_json(options.json, result)
    return 0
