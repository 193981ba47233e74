"""Tasks on which a careless default gives a wrong number in silence."""

from pathlib import Path

import numpy as np
import pytest
import torch
import toy_atari
import toy_envs
from support import (
    interrupt,
    learner,
    load,
    metric,
    own,
    same_weights,
    spy,
    tiny_flags,
    tiny_run,
    toy,
    trained_network,
)

import c51
import cql_rnd
import dqn_per

TEN_STEPS = (1 - 0.99**10) / 0.01  # Ten rewards of 1, discounted.


def lottery(sure, prize, odds):
    return toy("Table", moves=[[[(sure, None)], [(0, None)] * (odds - 1) + [(prize, None)]]])


@pytest.mark.parametrize("sign", [1, -1])
def test_c51_values_a_rare_prize_or_fine_in_full(sign):
    settings = learner(c51, total_timesteps=2000, buffer_size=2000, batch_size=64)
    folder = tiny_run(c51, **lottery(10 * sign, 400 * sign, 20), **settings)
    network, stored = trained_network(c51, folder), load(folder, "checkpoint.pt")["buffer"]
    mean = stored["reward"][stored["action"] == 1].mean().item()  # 20, give or take its luck.
    assert network(torch.ones(1, 1))[0].tolist() == pytest.approx([10 * sign, mean], rel=0.2)
    assert abs(mean) > 14 and network.atoms[0] <= -400 and network.atoms[-1] >= 400


@pytest.mark.parametrize("prize", [450, -450])
def test_c51s_support_covers_a_return_seen_once_between_two_logged_steps(prize):
    # The episode ends at step 130. Of the 46 gradient steps, only the first is logged.
    folder = tiny_run(c51, **own("Corridor", length=130, pays=[0.1, 0.1], prize=prize))
    atoms = trained_network(c51, folder).atoms
    assert atoms[0] <= prize <= atoms[-1] and list(metric(folder, "charts/clipped_mass")) == [20]


@pytest.mark.parametrize("mask", ["info", "method", "dict"])
def test_a_mask_is_refused_with_the_recipes_command(script, refusal, mask):
    command = f"python -m dqn_tools new masked.py --from {script.__file__} --with action-masks"
    assert refusal(script, **own("Corridor", mask=mask)).endswith(command)
    folder = tiny_run(script, **own("Corridor", mask=mask), ignore_mask=True)
    assert load(folder, "summary.json")["eval_return_mean"] == 10


def test_a_long_episode_is_played_to_its_own_end(script):
    year = own("Corridor", length=1500, pays=[0, 0], prize=100)
    folder = tiny_run(script, **year, total_timesteps=1500, train_frequency=500, eval_episodes=1)
    assert metric(folder, "charts/episodic_return") == {1500: 100}
    assert metric(folder, "eval/episodic_return") == {1500: 100}
    assert metric(folder, "eval/cut_off") == {1500: 0}


def test_training_and_evaluation_reach_every_row_of_a_year_of_hours(script):
    series = own("Corridor", length=8760)
    folder = tiny_run(
        script,
        **series,
        total_timesteps=8760,
        train_frequency=0,
        eval_episodes=1,
        end_e=1,
        eval_frequency=0,
    )
    assert metric(folder, "charts/episodic_length") == {8760: 8760}
    assert load(folder, "summary.json")["eval_return_mean"] == 8760


def test_a_task_that_never_ends_is_checkpointed_and_its_score_says_what_it_covers(
    script, cli, monkeypatch
):
    forever = own("Forever") | dict(total_timesteps=2200, eval_episodes=1)
    interrupt(
        script, cli, monkeypatch, 2100, **forever, checkpoint_frequency=500, train_frequency=0
    )
    assert 500 <= load("my run", "checkpoint.pt")["summary"]["steps"] <= 2100
    status, out, _ = cli(script, "--resume", "my run")
    assert status == 0 and "cover 10,000 steps" in out
    assert metric("my run", "charts/episodic_length") == {}
    assert metric("my run", "eval/episodic_return") == {2200: 10_000}
    assert metric("my run", "eval/cut_off") == {2200: 1}


def test_evaluating_makes_a_walk_through_a_series_skip_no_day(script):
    often, never = (tiny_run(script, **own("Diary"), eval_frequency=n) for n in (30, 0))
    days = load(often, "checkpoint.pt")["buffer"]["reward"] * 1000
    assert days.round().tolist() == list(range(1, 201)) and same_weights(often, never)


def test_resuming_says_that_the_task_starts_afresh(script, cli, monkeypatch):
    interrupt(script, cli, monkeypatch, 150, **own("Diary"), checkpoint_frequency=100)
    assert "after step 100. The task itself starts afresh" in cli(script, "--resume", "my run")[1]


def test_a_simulator_that_allows_one_instance_is_trained_on_and_scored(script, monkeypatch):
    monkeypatch.setattr(toy_envs.Licensed, "in_use", False)
    folder = tiny_run(script, **own("Licensed"), eval_frequency=50)
    assert metric(folder, "eval/episodic_return") == dict.fromkeys([50, 100, 150, 200], 10)
    assert not toy_envs.Licensed.in_use


def test_a_reading_that_float32_erases_stops_the_run_with_the_cause(script, cli):
    flags = tiny_flags(**own("Reading", base=1.7e9), total_timesteps=900, run_dir="run")
    status, _, err = cli(script, *flags)
    assert status == 1 and "float32 erases" in err and "dqn_tools check toy_envs:Reading" in err
    assert not Path("run/summary.json").exists()


@pytest.mark.parametrize("task", [dict(base=1e6), dict(tail=6e7)], ids=str)
def test_large_numbers_that_float32_can_hold_are_learned_from(script, task):
    folder = tiny_run(script, **own("Reading", **task), **learner(script, eval_episodes=50))
    assert load(folder, "summary.json")["eval_return_mean"] == 1


def test_exploring_moves_do_not_bias_prioritized_replays_values():
    ledge = own("Corridor", pays=[1, -20])
    folder = tiny_run(dqn_per, **ledge, **learner(dqn_per, total_timesteps=2000, end_e=0.3))
    assert metric(folder, "eval/predicted_q")[2000] == pytest.approx(TEN_STEPS, rel=0.05)


def test_cql_rnd_reports_values_in_the_tasks_own_units():
    settings = learner(cql_rnd, total_timesteps=1500, exploration_steps=500, cql_alpha=1)
    folder = tiny_run(cql_rnd, **own("Corridor"), **settings | dict(learning_rate=0.1), gamma=0.99)
    assert metric(folder, "eval/discounted_return")[1500] == pytest.approx(TEN_STEPS)
    assert metric(folder, "eval/predicted_q")[1500] == pytest.approx(TEN_STEPS, rel=0.05)
    q_values = trained_network(cql_rnd, folder)(torch.zeros(1, 1))
    assert q_values.max().item() == pytest.approx(TEN_STEPS, rel=0.05)
    assert 1 < list(metric(folder, "losses/q_values").values())[-1] < TEN_STEPS


def test_with_a_shift_q_is_of_the_shifted_rewards_and_says_so(cli):
    flags = tiny_flags(**own("Corridor"), reward_shift=2, gamma=0.99, run_dir="run")
    assert "count each reward as +2 more" in cli(cql_rnd, *flags)[1]
    assert metric("run", "eval/discounted_return")[200] == pytest.approx(3 * TEN_STEPS)
    assert metric("run", "eval/episodic_return")[200] == 10


def write_log(random_share):
    """A policy that follows the gauge of toy_envs.Scaled, but for this share of its steps."""
    rng = np.random.default_rng(0)
    side = rng.integers(2, size=1000)
    actions = np.where(rng.random(1000) < random_share, rng.integers(2, size=1000), side)
    obs = np.stack([2.0 * side - 1, np.zeros(1000)], axis=1)
    steps = dict(actions=actions, rewards=1.0 * (actions == side), terminals=np.ones(1000))
    np.savez("log.npz", observations=obs, next_observations=obs, **steps)
    return ["--dataset", "log.npz", "--env-id", "toy_envs:Scaled", "--run-dir", "run"]


@pytest.mark.parametrize(("random_share", "alpha"), [(0, 100), (1, 1)], ids=["narrow", "broad"])
def test_the_penalty_follows_how_narrow_the_data_is(cli, monkeypatch, random_share, alpha):
    calls = spy(monkeypatch, cql_rnd, "exploiter_losses")
    status, out, _ = cli(cql_rnd, *write_log(random_share), "--total-timesteps", 100)
    assert status == 0 and f"--cql-alpha {alpha}.0" in out
    assert load("run", "config.json")["args"]["cql_alpha"] == alpha
    assert load("run", "summary.json")["eval_return_mean"] == 1
    assert cli(cql_rnd, "--resume", "run", "--total-timesteps", 101)[0] == 0
    assert [call[-1].cql_alpha for call in calls] == [alpha] * 101


def test_a_penalty_that_is_given_stays_even_if_it_is_the_default(cli):
    assert cli(cql_rnd, *write_log(0), "--total-timesteps", 1, "--cql-alpha", 1)[0] == 0
    assert load("run", "config.json")["args"]["cql_alpha"] == 1


@pytest.mark.filterwarnings("ignore:returns exceed the support")
@pytest.mark.parametrize(
    ("flags", "stored"), [([], [-1, -1]), (["--no-clip-rewards"], [-6, -9004])]
)
def test_clipping_rewards_has_a_switch(atari, cli, monkeypatch, flags, stored):
    toy_atari.install(monkeypatch, atari, [(-6, 3), (-9004, 3), "over"])
    calls = spy(monkeypatch, atari.ReplayBuffer, "add")
    short = tiny_flags(atari, num_envs=1, total_timesteps=30, run_dir="run")
    assert f"'clip_rewards': {not flags}" in cli(atari, *short, *flags)[1]
    assert calls[0][0].reward[:2].tolist() == stored
    assert load("run", "summary.json")["eval_return_mean"] == -9010
