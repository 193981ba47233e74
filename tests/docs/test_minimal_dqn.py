"""The shortest DQN: short, and right."""

import runpy
from pathlib import Path

import gymnasium as gym
import pytest
import torch
from support import ROOT

from docs.lessons import minimal_dqn

PATH = ROOT / "docs/lessons/minimal_dqn.py"


def test_it_has_at_most_130_lines():
    assert len(PATH.read_text(encoding="utf-8").splitlines()) <= 130


def test_the_target_and_the_loss_are_those_that_lesson_1_works_by_hand():
    def target_network(obs):
        return torch.tensor([[20.0, 30.0]] * 2)

    target = minimal_dqn.td_target(target_network, torch.ones(2), None, torch.tensor([0.0, 1.0]))
    assert target.tolist() == pytest.approx([30.7, 1])
    values = torch.tensor([[99.0, 28.0], [2.0, 99.0]])
    loss = minimal_dqn.td_loss(lambda obs: obs, values, torch.tensor([1.0, 0.0]), target)
    assert loss.item() == pytest.approx((7.29 + 1) / 2, rel=1e-5)


def test_a_time_limit_is_not_stored_as_an_ending(monkeypatch):
    buffers, sample = [], minimal_dqn.sample
    monkeypatch.setattr(minimal_dqn, "TOTAL_TIMESTEPS", 1000)
    monkeypatch.setattr(minimal_dqn, "sample", lambda b, rng: buffers.append(b) or sample(b, rng))
    env = gym.make("CartPole-v1", max_episode_steps=3)  # Too soon for the pole to fall.
    minimal_dqn.train(minimal_dqn.QNetwork(4, 2), env, seed=1)
    assert len(buffers[0]) == 1000 and not any(ended for *_, ended in buffers[0])


def test_it_learns_and_its_last_line_is_the_greedy_score(capsys):
    source = PATH.read_text(encoding="utf-8")
    Path("short.py").write_text(source.replace("= 60_000", "= 15_000"), encoding="utf-8")
    runpy.run_path("short.py", run_name="__main__")
    words = capsys.readouterr().out.splitlines()[-1].split()
    assert words[0] == "Greedy" and float(words[-1]) > 60  # Random play scores 22.
