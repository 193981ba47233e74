"""Each experiment runs at a tiny size, and the docs show what its stored numbers give."""

import pytest
from support import ROOT

from experiments import reliability, speed
from experiments.records import read_rows, record


def test_reliability_records_each_seed(tmp_path, capsys):
    out = tmp_path / "scores.csv"
    tiny = dict(seeds=2, episodes=1, total_timesteps=20, workers=1)
    reliability.main(reliability.Settings(("c51",), **tiny, out=out))
    assert [(row["seed"], row["steps"]) for row in read_rows(out)] == [("101", "20"), ("102", "20")]
    assert "| CartPole-v1 | `c51.py` | 20 | 0 of 2 |" in capsys.readouterr().out


def test_speed_runs_a_contestant(tmp_path, capsys):
    speed.main(speed.Settings(("dqn",), rounds=1, total_timesteps=20, out=tmp_path / "times.csv"))
    assert "| 1.00 (1.00 to 1.00) |" in capsys.readouterr().out


def test_a_repeated_run_replaces_only_its_own_row(tmp_path):
    for seed, score in [(1, 10), (2, 20), (1, 30)]:
        record(tmp_path / "rows.csv", dict(seed=seed, score=score), key=("seed",))
    assert [row["score"] for row in read_rows(tmp_path / "rows.csv")] == ["20", "30"]


@pytest.mark.parametrize(
    ("experiment", "settings"), [(reliability, dict(seeds=0)), (speed, dict(rounds=0))]
)
def test_the_docs_show_the_stored_results(experiment, settings, capsys):
    experiment.main(experiment.Settings(**settings))
    table = capsys.readouterr().out
    assert table.count("\n") > 2
    assert table in (ROOT / "docs/results.md").read_text(encoding="utf-8")
