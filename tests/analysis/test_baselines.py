"""`diagnose` and `check` on tasks that plain DQN does not suit, and beside simple rules."""

import shlex
from pathlib import Path

import pytest
from recipe_support import made
from support import edited, tiny_run

import dqn
from dqn_tools.environments import assumptions
from dqn_tools.environments.lookup import open_task
from dqn_tools.environments.random_play import play
from dqn_tools.source.scripts import load_script


@pytest.fixture
def diagnosis(tool):
    """What it says of a short run whose greedy policy is made to take one action."""

    def call(env_id, action, **settings):
        script = edited(dqn, ("    largest = max(q_values)\n", f"    return {action}\n"))
        folder = tiny_run(script, env_id=env_id, total_timesteps=400, end_e=0.5, **settings)
        return " ".join(tool("diagnose", folder)[1].split())

    return call


def test_a_run_is_set_beside_random_play_and_the_best_fixed_action(diagnosis):
    said = diagnosis("outside_envs:Stall", 0, env_kwargs='{"factor": 9000}', eval_episodes=20)
    assert "episodes of random play" in said and "episodes of always action 3" in said
    assert "A fixed action does better" in said and "No fault found" not in said


@pytest.mark.parametrize(
    ("name", "kwargs", "words"),
    [
        ("Counter", '{"fine": 9999}', "A fine of -9,999 drowns"),
        ("Counter", "{}", "repeat a move that changes nothing"),
        ("SharedStep", "{}", "self-play recipe"),
        ("Diary", "{}", "covers only the start of its data"),
    ],
)
def test_a_fault_of_the_task_is_named_and_no_setting_is_blamed(diagnosis, name, kwargs, words):
    said = diagnosis(f"outside_envs:{name}", 0, env_kwargs=kwargs)
    assert words in said and "No fault found" not in said
    assert name == "Diary" or "Next:" not in said


@pytest.mark.parametrize("recipes", [None, ["dueling"]])
def test_hidden_state_comes_with_commands_that_run(tool, cli, recipes):
    script = made("double_dqn", *recipes) if recipes else dqn
    out = tool("diagnose", tiny_run(script, env_id="experiments.tasks:HiddenSpeeds-v0"))[1]
    new, train = map(shlex.split, out.partition("Next:\n")[2].splitlines())
    assert "Part of the state is hidden" in out and tool(*new[3:])[0] == 0
    assert cli(mine := load_script(Path(train[1]).resolve()), *train[2:])[0] == 0
    assert hasattr(mine, "History") and hasattr(mine, "Dueling") == bool(recipes)


def test_it_says_when_it_could_not_compare(tool):
    own = edited(dqn, ('env.get_wrapper_attr("episode_returns")  #', "len(rewards)  #"))
    assert "a score of its own" in " ".join(tool("diagnose", tiny_run(own))[1].split())


@pytest.mark.parametrize(
    "env_id",
    [
        "CartPole-v1",
        "Acrobot-v1",
        "MountainCar-v0",
        "FrozenLake-v1",
        "CliffWalking-v1",
        "MazeHard-v0",
    ],
)
def test_an_ordinary_task_breaks_no_assumption(env_id):
    seen = play((task := open_task(env_id, {}, None)).env, 5000, limit=task.limit)
    for test in (assumptions.hidden_state, assumptions.two_players, assumptions.drowning_fine):
        assert test(seen) is None


@pytest.mark.parametrize(
    ("env_id", "words"),
    [
        ("experiments.tasks:HiddenSpeeds-v0", "--with history"),
        ("experiments.tasks:BitFlip", "--with hindsight"),
        ("pettingzoo.classic.tictactoe_v3:env", "--with self-play"),
        ("outside_envs:SharedStep", "TWO. `turn` flips"),
    ],
)
def test_check_names_the_recipe_that_a_task_needs(tool, env_id, words):
    status, out, _ = tool("check", env_id, "--steps", 3000, "--seconds", 100)
    assert status == 0 and words in out
