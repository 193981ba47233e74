"""Using a trained agent: `evaluate`, `export` and `load_policy`."""

import json
import random
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from scipy import stats
from support import ATARI, ROOT, load, spy, tiny_run
from tool_support import replaced, write

import cql_rnd
import dqn
import dqn_atari
from dqn_tools import ToolError, load_policy
from dqn_tools.agent import evaluate
from dqn_tools.agent.loading import load_agent
from dqn_tools.source.scripts import load_script

SOURCE = (ROOT / "dqn.py").read_text(encoding="utf-8")


class Gauge(gym.Env):
    """A reading of 1,000 ± 2. Action 6 pays a little if it is high, and action 5 if it is low."""

    observation_space = gym.spaces.Dict(
        reading=gym.spaces.Box(990, 1010, (1,)), shift=gym.spaces.Discrete(2, start=1)
    )
    action_space = gym.spaces.Discrete(2, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.reading = self.np_random.uniform(998, 1002, 1).astype(np.float32)
        return {"shift": 2, "reading": self.reading}, {"broken": self.reading[0] < 1000}

    def step(self, action):
        reward = 1e-4 * (action == 5 + (self.reading[0] > 1000))
        obs, info = self.reset()
        return obs, reward, True, False, info


GAUGE = dict(env_id="test_policy:Gauge", learning_starts=100)


def copy_with(wrapped, text=SOURCE):
    """A copy of dqn.py that wraps its task."""
    text = replaced("    return env\n", f"    return {wrapped}\n", text)
    return load_script(write("mine.py", text))


def exported(tool, folder, *words):
    onnxruntime = pytest.importorskip("onnxruntime")
    status, _, err = tool("export", folder, "--out", "q.onnx", *words)
    assert (status, err) == (0, "")
    session = onnxruntime.InferenceSession("q.onnx")
    return lambda batch: session.run(["q_values"], {"observation": batch})[0]


def test_every_scripts_policy_and_export_act_as_its_network_does(any_script, tool):
    folder = tiny_run(any_script, total_timesteps=60)
    policy, q_values = load_policy(str(folder), best=True), exported(tool, folder, "--best")
    if any_script.__name__ in ATARI:
        seen = inputs = np.random.default_rng(0).integers(256, size=(5, 4, 21, 21), dtype=np.uint8)
        assert policy(inputs).tolist() == [policy(obs) for obs in inputs]
    else:
        env = gym.make(policy.agent.args.env_id)
        seen = [env.reset(seed=0)[0], *(env.step(action)[0] for action in (0, 1, 1, 1))]
        inputs = np.float32([gym.spaces.flatten(env.observation_space, obs) for obs in seen])
    expected = policy.agent.network(torch.as_tensor(inputs)).detach().numpy()
    np.testing.assert_allclose(q_values(inputs), expected, rtol=1e-3, atol=1e-5)
    assert [policy(obs) for obs in seen] == expected.argmax(axis=1).tolist()


def test_a_rescaled_run_works_in_its_tasks_own_observations_actions_and_rewards(tool):
    folder = tiny_run(dqn, **GAUGE, total_timesteps=800, train_frequency=1, learning_rate=0.03)
    assert "reward_unit" in load(folder, "model.pt")
    policy = load_policy(folder)
    assert [policy({"reading": [x], "shift": 2}) for x in (998.5, 1001.5)] == [5, 6]
    q_values = exported(tool, folder)(np.float32([[998.5, 0, 1], [1001.5, 0, 1]]))
    np.testing.assert_allclose(q_values, [[1e-4, 0], [0, 1e-4]], atol=2.5e-5)
    assert "Return: 0.00 " not in tool("evaluate", folder)[1]
    with pytest.raises(ToolError, match="declares"):
        policy({"reading": [1, 2], "shift": 2})


def test_the_policy_goes_through_a_copys_own_wrappers():
    text = replaced(
        "class Batch(",
        """class Mine(gym.Wrapper):
    def reset(self, **kwargs):
        obs, info = self.env.reset(**kwargs)
        return self.read(obs, info), info

    def step(self, action):
        obs, *rest, info = self.env.step(1 - action)
        return self.read(obs, info), *rest, info

    def read(self, obs, info):
        if "broken" not in info:
            raise RunError("there is no info")
        return np.float32([obs[0], not info["broken"], info["broken"]])


class Batch(""",
        SOURCE,
    )
    script = copy_with("Mine(env)", text)
    policy = load_policy(tiny_run(script, **GAUGE), script=Path("mine.py"))
    chosen = []
    policy.agent.script.select_action = lambda _, vector, rng: chosen.append(vector.tolist()) or 0
    obs = {"reading": np.float32([999]), "shift": 2}
    assert [policy(obs, {"broken": broken}) for broken in (False, True)] == [6, 6]
    assert chosen == [[999, 1, 0], [999, 0, 1]]
    with pytest.raises(ToolError, match="no info"):
        policy(obs)


def test_wrappers_with_a_memory_need_reset_and_then_see_what_they_did_in_training():
    script = copy_with(
        "gym.wrappers.FlattenObservation(gym.wrappers.FrameStackObservation(env, 2))"
    )
    policy = load_policy(tiny_run(script, total_timesteps=30), script="mine.py")
    first, second, third = np.float32([[0.1] * 4, [0.2] * 4, [0.3] * 4])
    with pytest.raises(ToolError, match=r"policy\.reset\(\)"):
        policy(first), policy(second)
    stacks = []
    policy.agent.script.select_action = lambda _, vector, rng: stacks.append(vector[::4]) or 0
    for episode in ([first, second, third], [second]):
        policy.reset()
        for obs in episode:
            policy(obs)
    np.testing.assert_allclose(stacks, [[0.1, 0.1], [0.1, 0.2], [0.2, 0.3], [0.2, 0.2]])


def test_a_mask_that_a_method_gave_in_training_is_passed_in_the_info(tool):
    assert tool("new", "mine.py", "--from", "dqn", "--with", "action-masks")[0] == 0
    script = load_script(Path("mine.py").resolve())
    folder = tiny_run(script, env_id="faulty_envs:MethodMask", total_timesteps=30)
    policy = load_policy(folder, script="mine.py")
    assert [policy([0], {"action_mask": mask}) for mask in np.eye(3)] == [0, 1, 2]
    with pytest.raises(ToolError, match=r"env\.action_masks\(\)"):
        policy([0])


def doubled(env):
    return gym.wrappers.TransformObservation(
        env, lambda obs: 2 * obs[:2], gym.spaces.Box(-9, 9, (2,))
    )


def wrapped_pole():
    return doubled(gym.make("CartPole-v1"))


gym.register(
    "WrappedPole-v0",
    gym.spec("CartPole-v1").entry_point,
    max_episode_steps=50,
    additional_wrappers=(
        gym.envs.registration.WrapperSpec("TransformObservation", "test_policy:doubled", {}),
    ),
)


@pytest.mark.parametrize("env_id", ["test_policy:wrapped_pole", "WrappedPole-v0"])
def test_a_tasks_own_wrappers_are_not_applied_a_second_time(env_id, monkeypatch):
    policy, seen = load_policy(tiny_run(dqn, env_id=env_id, total_timesteps=30)), []
    monkeypatch.setattr(dqn, "select_action", lambda _, obs, rng: seen.append(obs.tolist()) or 0)
    assert policy(np.float32([1, 2])) == 0 and seen == [[1, 2]]


class Endless(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 1.0, False, False, {}


def test_a_task_that_never_ends_is_cut_off_and_gets_fewer_episodes(tool, monkeypatch):
    folder = tiny_run(dqn, env_id="test_policy:Endless", total_timesteps=30, eval_episodes=0)
    monkeypatch.setattr(dqn, "select_action", lambda *_: 0)  # Only for speed.
    out = tool("evaluate", folder, "--json", "e.json")[1]
    assert "Return: 10000.00" in out and "Cut off after 10,000 steps" in out
    assert load(".", "e.json")["cut_off"] == load(".", "e.json")["episodes"] == 10
    assert "Cut off" in tool("watch", folder, "--episodes", 1, "--max-frames", 2)[1]


def test_a_run_with_no_simulator_can_be_used_but_not_played(tool):
    rng = np.random.default_rng(0)
    obs, actions = rng.normal(size=(300, 2)).astype(np.float32), rng.integers(2, size=300)
    data = dict(observations=obs, next_observations=obs, actions=actions, terminals=np.ones(300))
    names = dict(action_names=["wait", "buy"], observation_names=["x", "y"])
    np.savez("log.npz", **data, **names, rewards=1.0 * (actions == (obs[:, 0] > 0)))
    folder = cql_rnd.run(cql_rnd.Args(dataset="log.npz", total_timesteps=200))["run_dir"]
    Path("log.npz").unlink()
    policy, inputs = load_policy(folder), np.float32([[-1, 0], [1, 0]])
    assert (
        [policy(obs) for obs in inputs]
        == [0, 1]
        == exported(tool, folder)(inputs).argmax(1).tolist()
    )
    status, _, err = tool("watch", folder)
    assert status == 1 and "no simulator" in err and "dqn_tools evaluate" in err


def test_an_export_that_would_be_wrong_is_refused(tool):
    pytest.importorskip("onnxruntime")
    frozen = "self.layers(torch.tensor(inputs.tolist()))"  # Tracing takes that for a constant.
    script = load_script(write("mine.py", replaced("self.layers(inputs)", frozen, SOURCE)))
    folder = tiny_run(script, total_timesteps=30)
    status, _, err = tool("export", folder, "--script", "mine.py", "--out", "q.onnx")
    assert status == 1 and "ONNX" in err and not Path("q.onnx").exists()


def test_a_policy_leaves_the_callers_random_numbers_alone():
    folder = tiny_run(dqn, total_timesteps=30)
    np.random.seed(7), random.seed(7), torch.manual_seed(7)
    load_policy(folder)([0, 0, 0, 0])
    assert np.random.random() == np.random.RandomState(7).random()
    assert random.random() == random.Random(7).random()
    assert torch.rand(1) == torch.rand(1, generator=torch.Generator().manual_seed(7))


def test_best_is_best_pt_or_a_refusal():
    folder = tiny_run(dqn, total_timesteps=30)
    torch.save({name: 0 * w for name, w in load(folder, "model.pt").items()}, folder / "best.pt")
    totals = [
        sum(w.abs().sum() for w in load_agent(folder, best=b).network.parameters())
        for b in (True, False)
    ]
    assert totals[0] == 0 < totals[1]
    (folder / "best.pt").unlink()
    with pytest.raises(ToolError, match="no best.pt"):
        load_policy(folder, best=True)


def test_evaluate_gives_students_interval_on_episodes_that_the_run_never_saw(tool, monkeypatch):
    resets, reset = [], dqn.FlatTask.reset

    def noting(env, *, seed, options):
        resets.append(seed)
        return reset(env, seed=seed)

    monkeypatch.setattr(dqn.FlatTask, "reset", noting)
    folder = tiny_run(dqn, env_id="Blackjack-v1", eval_frequency=50, eval_episodes=10)
    seeds, results = [set(resets)], []
    for seed in (0, 1, 2):
        resets.clear()
        out = tool("evaluate", folder, "--episodes", 10, "--seed", seed, "--json", "e.json")[1]
        seeds.append(set(resets))
        results.append(json.loads(Path("e.json").read_bytes()))
    # Seed 1 only tries whether a seed decides an episode. No score comes from it.
    assert len(set.union(*seeds) - {1}) == len(seeds[0]) + 30
    result = results[-1]
    expected = stats.ttest_1samp(result["returns"], 0).confidence_interval()
    assert (result["low"], result["high"]) == pytest.approx(expected) and result["episodes"] == 10
    assert result["mean"] == np.mean(result["returns"])
    assert "10 episodes cannot tell" in out and "--episodes 100" in out
    words = ["--episodes", 10, "--seed", 2, "--max-frames", 1]
    assert out in tool("watch", folder, *words)[1]


def test_a_copy_from_the_first_release_gets_fresh_episodes_too(monkeypatch):
    agent, evaluated = load_agent(tiny_run(dqn, total_timesteps=30)), []

    def without_streams(network, args):
        evaluated.append(args.seed)
        return {"episodic_return": np.zeros(args.eval_episodes)}

    monkeypatch.setattr(dqn, "evaluate", without_streams)
    assert all(evaluate.fresh_episodes(agent, 3, seed) for seed in (0, 1, 1))
    assert len({agent.args.seed, *evaluated}) == 3


def test_many_atari_games_share_a_few_emulators(monkeypatch):
    agent = load_agent(tiny_run(dqn_atari, total_timesteps=2))
    monkeypatch.setattr(evaluate, "GAMES_AT_ONCE", 2)
    calls = spy(monkeypatch, dqn_atari, "make_env")
    assert len(evaluate.fresh_episodes(agent, 3, 0)["episodic_return"]) == 3
    assert [c[1] for c in calls] == [2, 1]


def test_importing_the_tools_or_comparing_imports_no_torch():
    code = "import sys, dqn_tools.analysis.compare; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
