"""Mistakes get a short message with the cause and the remedy; real bugs keep their traceback."""

import sys
from pathlib import Path

import pytest
from support import load, tiny_flags, tiny_run, toy

import c51
import cql_rnd
import dqn_per

pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (dict(env_id="Pendulum-v1"), ["Discrete actions", "dqn_tools check Pendulum-v1"]),
        (dict(env_id="LunarLander-v2"), ["deprecated", "LunarLander-v3"]),
        (dict(env_id="cartpole-v1"), ["doesn't exist", "CartPole"]),
        (dict(env_id="no_such_module:Task-v0"), ["No module named 'no_such_module'"]),
        (dict(env_id="a:b:c"), ["--env-id", "check a:b:c"]),
        (dict(env_kwargs="{slippery: no}"), ["--env-kwargs", "dqn_tools check"]),
        (dict(env_kwargs="[1]"), ["--env-kwargs", "dqn_tools check"]),
        (
            dict(env_id="CartPole-v1", env_kwargs='{"colour": 1}'),
            ["unexpected keyword argument 'colour'"],
        ),
        (dict(env_kwargs='{"max_episode_steps": 1}'), ["multiple values", "max_episode_steps"]),
        (toy("Noise", space="sequence"), ["fixed size"]),
        (dict(buffer_size=10**12), ["allocate", "--buffer-size"]),
        (dict(device="cuda:99"), ["--device cuda:99", "cpu"]),
        (dict(device="abacus"), ["--device abacus"]),
        (dict(init_from="nowhere"), ["nowhere", "No such file"]),
        (dict(exploration="boltzmann", end_e=0.5), ["--end-e has no effect"]),
        (dict(start_temperature=3), ["--start-temperature has no effect"]),
        (dict(tau=0.5, target_network_frequency=0), ["--tau has no effect"]),
    ],
)
def test_the_message_names_the_cause(script, refusal, settings, words):
    message = refusal(script, **settings)
    assert all(word in message for word in words), message


def test_every_number_has_a_range(any_script, refusal):
    for name, default in vars(any_script.Args()).items():
        wrong = {int: [-1], float: ["nan", "inf", -1e31], tuple: [(8, 0)]}.get(type(default), [])
        for value in wrong:
            message = refusal(any_script, **{name: value})
            assert f"--{name.replace('_', '-')} " in message and "must be" in message


def test_values_just_outside_their_range_are_refused(script, refusal):
    wrong = dict(gamma=1.01, tau=0, end_e=1.01, learning_rate=0, total_timesteps=0, seed=2**64)
    for name, value in (wrong | dict(max_episode_steps=0, eval_episodes=-1, batch_size=0)).items():
        assert f"--{name.replace('_', '-')} must be" in refusal(script, **{name: value})


def test_each_algorithms_own_limits(refusal):
    assert "--n-atoms must be from 2" in refusal(c51, n_atoms=1)
    assert "below --v-max" in refusal(c51, v_min=5, v_max=5)
    assert "below --v-max" in refusal(c51, v_min=6, v_max=5)
    assert "need --v-min -5" in refusal(c51, init_from=tiny_run(c51, v_min=-5))
    assert "--n-step must be" in refusal(dqn_per, n_step=0)
    assert "--min-priority must be" in refusal(dqn_per, min_priority=0)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (dict(explore_weight="fast"), "a weight must be"),
        (dict(explore_weight="0:1,5"), "a weight must be"),
        (dict(explore_weight="0:1:2"), "a weight must be"),
        (dict(exploit_weight="9:1,9:0"), "a weight must be"),
        (dict(exploit_weight="nan"), "a weight must be"),
        (dict(exploration_steps=0), "leaves no data"),
        (dict(dataset=""), "leaves no data"),
        (dict(offline=False), "--offline has no effect"),
        (dict(exploration_steps=10, exploit_weight=2), "the explorer never learns"),
        (dict(bonus="none", explore_weight=2), "--explore-weight has no effect"),
        (dict(bonus="none", end_e=0.5), "--end-e has no effect"),
        (dict(bonus="prediction-error", rnd_sharpness=1), "--rnd-sharpness has no effect"),
        (
            dict(
                dataset="data.npz",
                env_id="CartPole-v1",
                buffer_size=None,
                learning_starts=None,
                train_frequency=None,
                bonus="none",
            ),
            "--bonus has no effect",
        ),
    ],
)
def test_cql_rnds_own_limits(refusal, settings, words):
    assert words in refusal(cql_rnd, **settings)


def test_a_missing_extra_comes_with_its_install_command(script, refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "Box2D", None)
    assert 'pip install "gymnasium[box2d]"' in refusal(script, env_id="LunarLander-v3")


def test_a_run_dir_that_is_a_file_is_refused(any_script, refusal):
    Path("notes.txt").write_text("the user's own")
    assert "notes.txt" in refusal(any_script, run_dir="notes.txt")


def test_weights_of_another_shape_are_refused(script, cli):
    source = tiny_run(script, hidden_sizes=(8,))
    assert "size mismatch" in cli(script, *tiny_flags(init_from=source, run_dir="run"))[2]
    assert not Path("run").exists()


@pytest.mark.parametrize("fault", ["observation", "reward"])
def test_a_broken_environment_ends_the_run_at_that_step(script, cli, fault):
    task = toy("Counter", fault=fault, at=125)
    status, _, err = cli(script, *tiny_flags(**task, run_dir="run", checkpoint_frequency=50))
    assert (
        status == 1 and {"observation": "returned array([nan]", "reward": "not inf"}[fault] in err
    )
    assert "dqn_tools check toy_envs:Counter-v0" in err
    assert load("run", "checkpoint.pt")["summary"]["steps"] == 100


@pytest.mark.parametrize("epsilon", [0, 1], ids=["seen in acting", "seen in learning"])
def test_divergence_ends_the_run_and_keeps_a_good_checkpoint(script, cli, epsilon):
    settings = dict(learning_rate=1e30, start_e=epsilon, end_e=epsilon, checkpoint_frequency=10)
    status, _, err = cli(script, *tiny_flags(**toy("Noise"), **settings, run_dir="run"))
    assert status == 1 and "not finite" in err and "--learning-rate" in err
    assert all(w.isfinite().all() for w in load("run", "checkpoint.pt")["q_network"].values())
    assert not Path("run/summary.json").exists()


def test_a_bug_in_the_users_step_keeps_its_traceback(script, cli):
    with pytest.raises(ValueError, match="a bug in the user's"):
        cli(script, *tiny_flags(**toy("Counter", fault="crash", at=5)))


def test_a_task_that_cannot_be_made_is_sent_to_check(script, refusal):
    message = refusal(script, **toy("Counter", fault="constructor"))
    assert "a bug in the user's constructor" in message and "dqn_tools check" in message


def test_a_syntax_error_in_the_users_module_keeps_its_traceback(script, cli):
    Path("broken_task.py").write_text("def")
    with pytest.raises(SyntaxError):
        cli(script, "--env-id", "broken_task:Task-v0")


def test_a_file_of_the_users_own_is_not_overwritten_by_the_copy_of_the_script(any_script, refusal):
    Path("mine").mkdir()
    Path("mine/source.py").write_text("my work")
    assert "holds a run's files" in refusal(any_script, run_dir="mine")
    assert Path("mine/source.py").read_text() == "my work"
