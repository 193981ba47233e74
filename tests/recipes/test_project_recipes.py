"""history, hindsight, self-play, vector-envs and shifts, on numbers worked by hand and in runs."""

import io
import json

import gymnasium as gym
import numpy as np
import pytest
import torch
import toy_atari
from recipe_support import give, made, task
from support import TINY_ATARI, interrupt, load, make_batch, metric, same_weights, spy, tiny_run

import dqn_tools
from experiments.tasks.tictactoe import seats_that_can_lose

TICTACTOE = dict(env_id="pettingzoo.classic.tictactoe_v3:env")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def outside(name, **kwargs):
    return dict(env_id=f"outside_envs:{name}", env_kwargs=json.dumps(kwargs))


def test_history_holds_each_earlier_step_and_forgets_the_episode_before():
    script = made("dqn", "history")
    env = script.make_env(script.Args(history=3, **outside("Line")))
    for _ in range(2):
        start, none = [2, 7, 0], [0, 0, 0, 0, 0]  # The goal, the wind and the place.
        assert env.reset(seed=0)[0].tolist() == [*start, *start, *none, *start, *none]
        env.step(0), env.step(1)
        back, forth = [2, 7, -1, 0, 1, 0, 0, 1], [2, 7, 0, 0, 1, 0, 0, 1]
        assert env.step(1)[0].tolist() == [2, 7, 1, *forth, *back]


def test_a_policy_with_a_history_must_be_told_of_each_episode_and_then_plays_as_in_evaluation():
    script = made("dqn", "history")
    folder = tiny_run(script)
    policy, task_env = dqn_tools.load_policy(folder, script="my_idea.py"), gym.make("CartPole-v1")
    with pytest.raises(dqn_tools.ToolError, match="policy.reset"):
        policy(task_env.reset(seed=1)[0])
    env, network = script.make_env(policy.agent.args), policy.agent.network
    (obs, _), (state, _) = task_env.reset(seed=1), env.reset(seed=1)
    policy.reset()
    for _ in range(7):
        action = policy(obs)
        assert action == network(torch.tensor(state)).argmax()
        obs, state = task_env.step(action)[0], env.step(action)[0]


def relabelled(actions, **kwargs):
    """Each distinct (place, goal, reward, next place, terminated) that an episode gives."""
    script = made("dqn", "hindsight")
    env, episode = script.make_env(script.Args(**outside("Line", **kwargs))), []
    obs, _ = env.reset(seed=0)
    for action in actions:
        next_obs, _, terminated, _, info = env.step(action)
        episode.append((obs, action, next_obs, terminated, info))
        obs = next_obs
    buffer = script.ReplayBuffer(50 * len(actions), 3)
    script.relabel(episode, script.Goals(env), buffer, 50, np.random.default_rng(0))
    assert (buffer.obs[:, :2] == buffer.next_obs[:, :2]).all() and (buffer.obs[:, 1] == 7).all()
    fields = buffer.obs[:, 2], buffer.obs[:, 0], buffer.reward, buffer.next_obs[:, 2]
    return set(zip(*(field.tolist() for field in (*fields, buffer.terminated)), strict=True))


def test_hindsight_swaps_in_later_goals_and_keeps_a_crash():
    assert relabelled([0, 0]) == {(0, -1, 0, -1, 1), (0, -2, -1, -1, 0), (-1, -2, 0, -2, 1)}


def test_hindsight_ends_at_a_goal_only_if_the_task_does():
    assert relabelled([1, 1]) == {(0, 1, 0, 1, 1), (0, 2, -1, 1, 0), (1, 2, 0, 2, 1)}
    rows = relabelled([1, 1, 1], goal_ends=False)
    assert {row for row in rows if row[0] > 0} == {
        (1, 2, 0, 2, 0),
        (1, 3, -1, 2, 0),
        (2, 3, 0, 3, 0),
    }


def test_hindsight_refuses_a_task_without_goals():
    script = made("dqn", "hindsight")
    with pytest.raises(script.RunError, match="needs achieved_goal"):
        tiny_run(script)


def test_hindsight_learns_from_another_librarys_goals():
    settings = dict(env_id="stable_baselines3.common.envs:BitFlippingEnv", total_timesteps=2500)
    settings |= dict(env_kwargs='{"n_bits": 6}', train_frequency=2, eval_episodes=30, gamma=0.9)
    script = made("dqn", "hindsight")
    folder = script.run(script.Args(**settings, learning_starts=200))["run_dir"]
    assert metric(folder, "eval/success_rate")[2500] > 0.8


@pytest.mark.parametrize("parent", ["dqn", "double_dqn"])
def test_self_play_counts_the_other_players_best_against_the_mover(parent):
    script = made(parent, "self-play")
    network = script.QNetwork(2, 2, script.Args(hidden_sizes=()))
    give(network.layers[-1], [0.2, 0.8])
    masks, ended = [[1, 1], [1, 0], [1, 1], [1, 1]], [0, 0, 0, 1]
    batch = make_batch(script, next_obs=masks, reward=ended, terminated=ended, sign=[-1, -1, 1, -1])
    assert script.td_target(network, network, batch, 0.5).tolist() == pytest.approx(
        [-0.4, -0.1, 0.4, 1]
    )


def test_self_play_finds_the_true_values_of_a_game_with_an_extra_move():
    script = made("dqn", "self-play")
    settings = dict(total_timesteps=3000, learning_starts=200, train_frequency=2, gamma=1.0)
    folder = script.run(script.Args(**settings, **outside("Race"), hidden_sizes=(32,)))["run_dir"]
    network = dqn_tools.load_policy(folder, script="my_idea.py").agent.network
    # With the spare move gone, whoever is at an odd count wins. So use it at an even one.
    q_values = network(torch.tensor([[0.0, 1, 1, 1], [1, 1, 1, 1], [2, 1, 1, 1]])).tolist()
    assert q_values == [pytest.approx(row, abs=0.15) for row in ([1, 1], [-1, -1], [-1, 1])]


def test_self_play_scores_both_seats_and_refuses_what_is_not_a_zero_sum_game():
    script = made("dqn", "self-play")
    env = script.make_env(script.Args())
    assert {env.reset(seed=seed)[0][9:27].sum() for seed in range(9)} == {0, 1}  # Marks so far.
    with pytest.raises(script.RunError, match="zero-sum"):
        tiny_run(script, **outside("Race", loser_gets=0))
    with pytest.raises(script.RunError, match="not a PettingZoo game"):
        tiny_run(script, env_id="CartPole-v1")


def test_a_person_can_play_against_it_and_a_wrong_move_is_asked_again(tool, monkeypatch):
    script = made("dqn", "self-play")
    folder = tiny_run(script, **TICTACTOE, hidden_sizes=())
    weights = load(folder, "model.pt")  # It takes the highest free cell.
    weights["layers.0.weight"].zero_(), weights["layers.0.bias"].copy_(torch.arange(9))
    torch.save(weights, folder / "model.pt")
    monkeypatch.setattr("sys.stdin", io.StringIO("0\n8\nhelp\n1\n2\n"))
    status, out, _ = tool("play", folder, "--script", "my_idea.py")
    assert status == 0 and out.count("not one of your moves") == 2
    assert out.endswith("  X  X  X\n  3  4  5\n  6  O  O\nYou win.\n")
    monkeypatch.setattr("sys.stdin", io.StringIO("0\n1\n"))
    assert tool("play", folder, "--script", "my_idea.py", "--second")[1].endswith("You lose.\n")
    policy = dqn_tools.load_policy(folder, script="my_idea.py")
    assert seats_that_can_lose(policy.agent.network) == 2
    board = dict(observation=np.zeros((3, 3, 2), np.int8), action_mask=np.int8([1] * 7 + [0] * 2))
    assert policy(board) == 6


@pytest.mark.parametrize("parent", ["dqn", "dqn_per", "c51"])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_vector_envs_store_true_transitions_and_count_every_step(parent, asynchronous):
    settings = dict(num_envs=3, asynchronous=asynchronous, total_timesteps=100, end_e=1)
    folder = tiny_run(made(parent, "vector-envs"), **settings, **outside("Line", goal_ends=False))
    buffer, summary = load(folder, "checkpoint.pt")["buffer"], load(folder, "summary.json")
    after = buffer["next_obs"][:, 2]
    assert (after - buffer["obs"][:, 2]).tolist() == (2 * buffer["action"] - 1).tolist()
    assert buffer["terminated"].tolist() == (after == -2).tolist() and 3 in after
    assert len(after) == summary["steps"] == 100
    assert len(metric(folder, "charts/episodic_return")) == (after == -2).sum() + (after == 3).sum()
    alone = tiny_run(made(parent), total_timesteps=100, **outside("Line"))
    assert summary["gradient_steps"] == load(alone, "summary.json")["gradient_steps"]


def test_vector_envs_add_up_each_copys_own_n_steps():
    settings = dict(num_envs=3, n_step=2, total_timesteps=99, end_e=1, **outside("Line"))
    buffer = load(tiny_run(made("dqn_per", "vector-envs"), **settings), "checkpoint.pt")["buffer"]
    moved = buffer["next_obs"][:, 2] - buffer["obs"][:, 2]
    assert 2 in buffer["steps"] and (moved % 2).tolist() == (buffer["steps"] % 2).tolist()


def test_vector_envs_explore_each_by_itself_and_obey_or_refuse_a_mask():
    script = made("dqn", "vector-envs")
    network, rng = script.QNetwork(1, 2, script.Args(hidden_sizes=())), np.random.default_rng(0)
    give(network.layers[-1], [0.0, np.log(3).item()])
    for rates, share in [((0, 0), 1), ((0.4, 0), 0.8), ((0, 1), 0.75)]:
        actions = script.select_actions(network, np.zeros((4000, 1), np.float32), rng, *rates)
        assert actions.mean() == pytest.approx(share, abs=0.03)
    with pytest.raises(script.RunError, match="action mask"):
        tiny_run(script, **task("Doors"))
    masked = made("dqn", "vector-envs", "action-masks")
    assert load(tiny_run(masked, end_e=1, **task("Doors")), "summary.json")["steps"] == 200


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("history", {}),
        ("hindsight", outside("Line")),
        ("self-play", TICTACTOE),
        ("vector-envs", {}),
    ],
)
def test_each_recipe_resumes_and_serves_the_tools(recipe, settings, cli, tool, monkeypatch):
    script, settings = made("dqn", recipe), settings | dict(checkpoint_frequency=40)
    settings |= dict(max_episode_steps=9)
    folder = tiny_run(script, **settings)
    interrupt(script, cli, monkeypatch, 100, **settings)
    assert cli(script, "--resume", "my run")[0] == 0
    assert same_weights(folder, "my run") == (recipe != "vector-envs")
    for words in (["evaluate"], ["watch"], ["export", "--out", "q.onnx"]):
        status, _, err = tool(*words, "my run", "--script", "my_idea.py")
        assert status == 0, err
    assert tool("diagnose", "my run")[0] == 0


def test_a_shift_moves_a_whole_stack_repeats_the_edge_and_leaves_the_background():
    script = made("dqn_atari", "shifts")
    frames = torch.arange(1, 10, dtype=torch.uint8).view(3, 3).expand(2, 4, 3, 3)
    moved = script.shifted(frames, torch.zeros(3, 3), torch.tensor([[0, -2], [1, 0]]))
    assert moved.tolist() == [[[[2, 3, 3], [5, 6, 6], [8, 9, 9]]] * 4, [[[1, 2, 3]] * 3] * 4]
    ball = frames[:1].clone()
    ball[..., 1, 1] += 100
    moved = script.shifted(ball, frames[0, 0].float(), torch.tensor([[1], [1]]))
    assert moved[0, 0].tolist() == [[101, 2, 3], [4, 5, 6], [7, 8, 9]]


def test_only_learning_is_shifted_and_no_shift_is_the_parent(atari, monkeypatch):
    script, game = made(atari.__name__, "shifts"), [([1, 0], 3), (0, 2)] * 4 + ["over"]
    for each in (atari, script):
        toy_atari.install(monkeypatch, each, game)
    settings = TINY_ATARI | dict(total_timesteps=60)
    settings |= {"noisy": False} if "noisy" in vars(atari.Args) else {}
    assert same_weights(tiny_run(script, max_shift=0, **settings), tiny_run(atari, **settings))
    calls = spy(monkeypatch, script, "shifted")
    updates = load(tiny_run(script, max_shift=1, **settings), "summary.json")["gradient_steps"]
    assert len(calls) == 2 * updates > 0
    assert torch.cat([moves for *_, moves in calls]).unique().tolist() == [-1, 0, 1]
