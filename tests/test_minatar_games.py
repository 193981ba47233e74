"""The MinAtar comparison: our scripts really train, and the peer gets a fair share of time."""

import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from experiments import minatar_games
from experiments.shared.records import read_rows, write_rows

SETTINGS = replace(minatar_games.DEFAULTS, out=Path("games.csv"), runs=Path("my runs"), seeds=1)


@pytest.fixture
def peer(monkeypatch):
    """Stands in for Stable-Baselines3, and keeps what it was asked to do."""
    calls = []

    def train(game, args, seconds):
        calls.append((game, args.seed, args.batch_size, seconds))
        return dict(score=3.0, seconds=seconds, steps=2000)

    monkeypatch.setitem(sys.modules, "experiments.sb3_minatar", SimpleNamespace(train=train))
    return calls


def test_the_peer_gets_our_settings_and_the_slower_scripts_time_on_that_game_and_seed(peer, capsys):
    times = [("freeway-dqn", 101, 50), ("freeway-dqn_per", 101, 70), ("freeway-dqn", 102, 90)]
    times += [("breakout-dqn", 101, 99), ("freeway-sb3", 101, 95)]
    rows = [dict(name=n, seed=seed, score=1, seconds=s, steps=1000) for n, seed, s in times]
    write_rows(SETTINGS.out, rows)
    minatar_games.main(replace(SETTINGS, only=("freeway-sb3",), flags="--batch-size 7"))
    assert peer == [("freeway", 101, 7, 70)]
    assert "| Freeway | Stable-Baselines3 | 3.0 | 3.0 | 2,000 | 1.2 |" in capsys.readouterr().out


def test_the_peer_cannot_go_first(peer):
    with pytest.raises(SystemExit, match="Train breakout-dqn on seed 101 first"):
        minatar_games.main(replace(SETTINGS, only=("breakout-sb3",)))
    assert not peer


def test_our_command_trains_convolutions_on_the_game():
    pytest.importorskip("minatar")
    flags = "--total-timesteps 120 --learning-starts 100 --eval-episodes 1"
    minatar_games.main(replace(SETTINGS, only=("space_invaders-dqn_per",), flags=flags))
    (row,) = read_rows(SETTINGS.out)
    (log,) = SETTINGS.runs.glob("logs/*.log")
    assert row["steps"] == "120" and "The grid is (10, 10, 6)" in log.read_text(encoding="utf-8")
