"""`evaluate` against a user's rule, on a variant of the task, and on episodes that follow on."""

import json
from pathlib import Path

import pytest
import torch
from support import load, tiny_run

import dqn
import dqn_atari


def always_margin_1(script=dqn, name="Stall"):
    folder = tiny_run(script, env_id=f"outside_envs:{name}", hidden_sizes=(), rescale=False)
    weights = load(folder, "model.pt")
    weights["layers.0.weight"].zero_(), weights["layers.0.bias"].copy_(torch.tensor([1, 0, 0]))
    torch.save(weights, folder / "model.pt")
    return folder


@pytest.fixture
def evaluate(tool):
    def call(*words):
        status, out, err = tool("evaluate", *words, "--json", "score.json")
        assert status == 0, err
        return json.loads(Path("score.json").read_bytes()), out

    return call


def test_the_luck_that_both_had_cancels_though_the_rule_takes_more_steps(evaluate):
    folder = always_margin_1()
    result, out = evaluate(folder, "--against", "outside_envs:best_margin")
    assert result["high"] - result["low"] > 50 and "Success rate: 0.0%" in out
    gaps = [result[key] for key in ("difference", "difference_low", "difference_high")]
    assert gaps == pytest.approx([-2] * 3) and "The rule is better than the agent." in out
    assert evaluate(folder)[0]["returns"] == result["returns"]


def test_a_variant_of_the_task_changes_the_score_but_may_not_change_the_sizes(evaluate, tool):
    folder = always_margin_1()
    usual, richer = (
        evaluate(folder, *flags)[0] for flags in ([], ["--env-kwargs", '{"factor": 6}'])
    )
    assert richer["mean"] - usual["mean"] == pytest.approx(5)
    lake = tiny_run(dqn, env_id="FrozenLake-v1")
    assert "changes the number" in tool("evaluate", lake, "--env-kwargs", '{"map_name": "8x8"}')[2]
    assert "bad --env" in tool("evaluate", folder, "--env-kwargs", '{"fact": 6}')[2]


def test_episodes_that_follow_one_another_get_no_interval(evaluate):
    result, out = evaluate(always_margin_1(name="Diary"), "--episodes", 9)
    assert (result["mean"], result["low"]) == (6, None) and "the first 9 episodes" in out


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("outside_envs:no_margin", "returned 0, which is no action"),
        ("outside_envs:nothing", "has no function nothing"),
        ("nowhere:rule", "No module named 'nowhere'"),
        ("best_margin", "must be module:function"),
    ],
)
def test_a_bad_rule_is_named(tool, rule, message):
    status, _, err = tool("evaluate", always_margin_1(), "--against", rule)
    assert status == 1 and message in err


def test_a_rule_plays_atari_from_a_stack_of_frames(evaluate):
    Path("waits.py").write_text("def wait(obs):\n    assert obs.shape[0] == 4\n    return 0\n")
    folder = tiny_run(dqn_atari, total_timesteps=40, max_episode_steps=120)
    result, _ = evaluate(folder, "--against", "waits:wait", "--episodes", 2)
    assert result["rule_mean"] < 0  # It misses the ball.
