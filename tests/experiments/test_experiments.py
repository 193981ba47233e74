"""Each experiment runs at a tiny size, and the docs show what its stored numbers give."""

import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest
from support import ROOT, spy, tiny_flags

import dqn
import dqn_atari
from dqn_tools.runs import read_run
from dqn_tools.teaching.homework.assignments import ASSIGNMENTS
from experiments import (
    atari_100k,
    atari_laptop,
    atari_speed,
    best_weights,
    gpu,
    homework_curves,
    lander,
    maze,
    minatar_games,
    packages,
    reliability,
    speed,
    time_to_solve,
    winding,
    yardstick,
)
from experiments.shared import stopwatch
from experiments.shared.records import read_rows, record


def test_reliability_records_each_seed(tmp_path, capsys):
    out = tmp_path / "scores.csv"
    tiny = dict(seeds=2, episodes=1, total_timesteps=20, workers=1)
    reliability.main(reliability.Settings(("c51",), **tiny, out=out))
    assert [(row["seed"], row["steps"]) for row in read_rows(out)] == [("101", "20"), ("102", "20")]
    assert "| CartPole-v1 | `c51.py` | 20 | 0 of 2 |" in capsys.readouterr().out


def test_reliability_counts_the_seeds_that_reach_the_threshold(capsys):
    for seed, score in enumerate([474, 500, 475, 9]):
        row = dict(script="dqn", env_id="CartPole-v1", seed=seed, steps=5, score=score)
        record(Path("scores.csv"), row, key=("seed",))
    reliability.main(reliability.Settings(seeds=0, out=Path("scores.csv")))
    assert "| 5 | 2 of 4 | 9 | 474.5 | 500 |" in capsys.readouterr().out


def test_reliability_keeps_the_other_scripts_and_their_order_when_one_is_measured_again(capsys):
    for name, code, score in [("dqn", "old", 1), ("c51", "old", 2), ("dqn", "new", 3)]:
        row = dict(script=name, env_id="CartPole-v1", seed=101, steps=5, score=score, code=code)
        record(Path("scores.csv"), row, key=("script", "seed"))
    reliability.main(reliability.Settings(seeds=0, out=Path("scores.csv")))
    assert capsys.readouterr().out.splitlines()[2:] == [
        "| CartPole-v1 | `dqn.py` | 5 | 0 of 1 | 3 | 3 | 3 |",
        "| CartPole-v1 | `c51.py` | 5 | 0 of 1 | 2 | 2 | 2 |",
    ]


def test_the_stopwatch_times_a_real_run_of_the_length_asked():
    found = stopwatch.time_process("dqn.py --total-timesteps 20", 101)
    alone = dqn.run(dqn.Args(seed=101, total_timesteps=20))
    assert found["score"] == round(alone["eval_return_mean"], 1) and found["seconds"] > 0


@pytest.fixture
def times(monkeypatch):
    """Stands in for the stopwatch. dqn.py's times are a third, two thirds and half of the rest."""

    def time_process(words, seed):
        seconds = [10, 20, 40] if "dqn.py" in words else [30, 30, 80]
        return dict(seconds=seconds[seed - 101], score=[474.9, 475, 500][seed - 101], steps=5000)

    monkeypatch.setattr(stopwatch, "time_process", time_process)
    record(Path("times.csv"), dict(name="dqn", seed=7, seconds=1, score=0), key=("seed",))
    return Path("times.csv")


def test_speed_divides_each_time_by_ours_in_the_same_round(times, capsys):
    speed.main(speed.Settings(("dqn", "c51"), out=times))
    out = capsys.readouterr().out
    assert "| c51 | 30 (30 to 80) | 2.00 (1.50 to 3.00) |" in out
    assert "| dqn | 20 (10 to 40) | 1.00 (1.00 to 1.00) |" in out  # Not the earlier sitting's row.


def test_the_time_to_solve_counts_the_runs_that_reach_the_threshold(times, capsys):
    time_to_solve.main(time_to_solve.Settings(3, times))
    assert "| SBX | 2 of 3 | 30 (30 to 80) |" in capsys.readouterr().out


def test_a_repeated_run_replaces_only_its_own_row(tmp_path):
    for seed, score in [(1, 10), (2, 20), (1, 30)]:
        record(tmp_path / "rows.csv", dict(seed=seed, score=score), key=("seed",))
    assert [row["score"] for row in read_rows(tmp_path / "rows.csv")] == ["20", "30"]


def test_trials_run_a_command_and_keep_its_numbers():
    flags = "--total-timesteps 500 --exploration-steps 500 --eval-episodes 1"
    maze.main(replace(maze.DEFAULTS, out=Path("maze.csv"), only=("random",), seeds=1, flags=flags))
    (row,) = read_rows(Path("maze.csv"))
    assert (row["name"], row["seed"], row["score"], row["goals"]) == (
        "random",
        "101",
        "-100.0",
        "0",
    )
    assert row["curve"].startswith("500:0.") and 0.05 < float(row["coverage"]) < 0.6


@pytest.mark.parametrize("experiment", [atari_laptop, lander, maze, winding])
def test_every_command_of_an_experiment_is_valid(experiment, cli, monkeypatch):
    for command, _ in experiment.COMMANDS.values():
        file, *flags = shlex.split(command)
        script = __import__(file.removesuffix(".py"))
        monkeypatch.setattr(script, "make_env", Mock(side_effect=SystemExit(7)))
        assert cli(script, *flags, "--device", "cpu")[0] == 7  # The flags passed their checks.


def test_the_100k_experiment_trains_with_and_without_shifts():
    flags = "--total-timesteps 200 --learning-starts 100 --max-episode-steps 20 --eval-episodes 1"
    tiny = dict(out=Path("100k.csv"), only=("Boxing", atari_100k.UNSHIFTED), seeds=1, flags=flags)
    atari_100k.main(replace(atari_100k.DEFAULTS, **tiny))
    runs = [read_run(path.parent) for path in Path("runs").rglob("summary.json")]
    assert sorted(run.args["max_shift"] for run in runs) == [0, 1]
    assert {row["name"] for row in read_rows(Path("100k.csv"))} == set(tiny["only"])


def test_the_gpu_experiment_works_on_a_cpu(monkeypatch, capsys):
    monkeypatch.setitem(gpu.SPEEDS, "eager", dict(frame_size=21, num_envs=2))
    flags = " ".join(tiny_flags(dqn_atari, device=None))
    tiny = dict(tests=False, speeds=("eager",), steps=20, pong_flags=flags, out=Path("gpu.csv"))
    gpu.main(gpu.Settings("cpu", peer=False, **tiny))
    speed, pong = (row["result"] for row in read_rows(Path("gpu.csv")))
    assert float(speed.split()[0]) > 0 and "after 200 steps" in pong


def test_the_gpu_experiment_names_every_file_with_a_cuda_test():
    marked = [
        path.relative_to(ROOT).as_posix()
        for path in sorted(ROOT.glob("tests/*/test_*.py"))
        if "\n@pytest.mark.cuda" in path.read_text(encoding="utf-8")
    ]
    assert marked == gpu.CUDA_TESTS


def test_the_handouts_curves_redraw_from_the_stored_numbers(tmp_path, monkeypatch):
    drawn = spy(monkeypatch, homework_curves, "draw_seeds")
    homework_curves.main(homework_curves.Settings(tmp_path))
    assert {path.stem for path in tmp_path.glob("*.png")} == set(ASSIGNMENTS)
    seeds = {run: len(curves) for _, curves, _, run in drawn}
    assert seeds["no-replay"] == seeds["uniform"] == seeds["narrow"] == seeds["random"] == 10


@pytest.mark.parametrize(
    ("experiment", "settings"),
    [
        (reliability, reliability.Settings(seeds=0)),
        (atari_speed, atari_speed.Settings(rounds=0)),
        (yardstick, yardstick.Settings(ids=())),
        *(
            (trials, replace(trials.DEFAULTS, seeds=0))
            for trials in (maze, lander, minatar_games, atari_laptop, best_weights)
        ),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_docs_show_the_stored_results(experiment, settings, capsys):
    copy = Path(shutil.copy(settings.out, "."))  # Figures are drawn beside it.
    experiment.main(replace(settings, out=copy))
    table = capsys.readouterr().out
    assert table.count("\n") > 2
    assert table in (ROOT / "docs/results/README.md").read_text(encoding="utf-8")


def test_the_docs_show_the_stored_results_on_other_packages(capsys):
    packages.main(replace(packages.DEFAULTS, seeds=0))
    table, page = capsys.readouterr().out, ROOT / "docs/using/environments.md"
    assert table.count("\n") > 4 and table in page.read_text(encoding="utf-8")
