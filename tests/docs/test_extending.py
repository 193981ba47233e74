"""docs/using/extending.md and the recipes' pages, run as they are printed."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, load, metric

from dqn_tools.recipes import RECIPES, build
from dqn_tools.recipes.hunks import apply, read_hunks
from dqn_tools.source.scripts import load_script, script_path

PAGE = (ROOT / "docs/using/extending.md").read_text(encoding="utf-8")


@pytest.fixture
def follow(cli, tool, monkeypatch):
    """Do all that a section says. Gives the names that its notebook cell defines, if it has one."""
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = {}

    def section(title):
        (text,) = [part for part in re.split(r"\n###? ", PAGE) if part.startswith(title)]
        for kind, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
            if kind == "diff":
                source = build("dqn")
                for hunk in read_hunks(code):
                    source = apply(source, hunk)
                Path("my_idea.py").write_text(source, encoding="utf-8")
            elif kind == "python":
                exec(code, names)
            for _, first, *words in map(shlex.split, code.splitlines() if kind == "sh" else []):
                if first == "-m":
                    status, _, err = tool(*words[1:])
                else:
                    status, _, err = cli(load_script(script_path(first)), *words)
                assert status == 0, err
        return names

    return section


def test_a_new_script_trains_and_is_evaluated(follow):
    follow("A script of your own")
    assert any(".advantage." in name for name in load("runs/first", "model.pt"))


def test_a_wrapper_serves_training_and_the_tools(follow):
    follow("A wrapper")
    assert load("runs/wrapped", "model.pt")["layers.0.weight"].shape == (64, 3)
    assert Path("agent.gif").exists()


def test_shaping_changes_what_is_learned_and_not_the_score(follow):
    follow("Reward shaping")
    assert load("runs/cost", "checkpoint.pt")["buffer"]["reward"].unique().tolist() == [0.75]
    returns, lengths = (metric("runs/cost", f"charts/episodic_{x}") for x in ("return", "length"))
    assert returns and returns == lengths  # CartPole pays 1 a step.
    runs = list(Path("runs/grid").glob("my*"))
    assert sorted(load(run, "config.json")["args"]["step_cost"] for run in runs) == [0, 2]
    assert all(load(run, "summary.json")["eval_return_mean"] > 5 for run in runs)
    assert Path("curves.png").exists()


def test_another_optimiser_is_annealed_from_its_own_rate(follow):
    follow("Another optimiser")
    (group,) = load("runs/rmsprop", "checkpoint.pt")["optimizer"]["param_groups"]
    assert group["alpha"] == 0.95 and group["lr"] == pytest.approx(0.0005 / 1200)


def test_another_buffer_trains_and_resumes(follow):
    follow("Another replay buffer")
    assert load("runs/newest", "summary.json")["steps"] == 1300
    buffer = load_script(script_path("my_idea.py")).ReplayBuffer(100, 1)
    for reward in range(150):
        buffer.add(np.zeros(1), 0, reward, np.zeros(1), False)
    assert buffer.sample(4, np.random.default_rng(0)).reward[0] == 149


def test_a_new_metric_is_recorded_with_the_losses(follow):
    follow("A metric")
    assert list(metric("runs/metric", "losses/q_targets")) == [1000]
    assert load("runs/metric", "summary.json")["gradient_steps"] == 26  # 1000, 1008 ... 1200.


def test_a_second_network_is_trained_saved_and_given_a_target(follow):
    follow("More than one network")
    script = load_script(script_path("my_idea.py"))
    torch.manual_seed(1)
    at_first = script.QNetwork(4, 2, script.Args()).second[0].weight
    at_last = load("runs/two", "model.pt")["second.0.weight"]
    assert 0 < (at_last - at_first).abs().max() < 0.1
    assert load("runs/two", "checkpoint.pt")["target_network"]["second.0.weight"].equal(at_last)


def test_a_score_of_ones_own_reaches_the_summary_and_the_tools(follow):
    follow("A score of your own")
    assert 0 <= load("runs/score", "summary.json")["eval_return_mean"] <= 1
    assert 0 <= load(".", "score.json")["mean"] <= 1
    assert min(metric("runs/score", "charts/episodic_return").values()) > 5


def test_the_notebook_cell_draws_two_curves(follow):
    plt = follow("A notebook cell")["plt"]
    assert [len(line.get_xdata()) > 10 for line in plt.gca().lines] == [True, True]
    plt.close()


@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_is_listed_and_is_measured_or_said_not_to_be(name):
    assert f"(recipes/{name}.md)" in PAGE
    assert f"`{name}`" in PAGE.partition("### Do they help?")[2].partition("\n## ")[0]
