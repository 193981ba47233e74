"""A run is never lost or mistaken for another, whatever befalls it and however it is started."""

import errno
import hashlib
import importlib
import linecache
import os
import shlex
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import torch
from filelock import FileLock
from support import (
    ROOT,
    contents,
    edited,
    interrupt,
    load,
    metric,
    same_weights,
    spy,
    tiny,
    tiny_flags,
    tiny_run,
    toy,
)

import c51
import cql_rnd
import dqn


def test_resuming_changed_code_keeps_every_source(any_script, cli, monkeypatch):
    short = dict(total_timesteps=40, max_episode_steps=10, checkpoint_frequency=20, eval_episodes=0)
    interrupt(edited(any_script), cli, monkeypatch, 30, **tiny(any_script) | short)
    before = Path("my_idea.py").read_bytes()
    assert cli(edited(any_script, ("nn.ReLU()", "nn.Tanh()")), "--resume", "my run")[0] == 0
    sources = {name: data for name, data in contents("my run").items() if "source" in name}
    assert sources == {"source.py": before, "source-20.py": Path("my_idea.py").read_bytes()}


def test_another_script_is_told_which_the_run_needs(any_script, cli):
    other = c51 if any_script is dqn else dqn
    before = contents(tiny_run(other, total_timesteps=1, run_dir="run"))
    status, _, err = cli(any_script, "--resume", "run")
    assert status == 1 and f"needs {other.__name__}.py" in err and contents("run") == before


@pytest.mark.parametrize("episodes", [[], ["--eval-episodes", 0]])
def test_training_is_on_disk_before_the_last_evaluation(any_script, cli, monkeypatch, episodes):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(any_script, "evaluate", lambda *_: 1 / 0)
        tiny_run(any_script, total_timesteps=40, run_dir="run")
    assert same_weights("run", unbroken := tiny_run(any_script, total_timesteps=40))
    assert cli(any_script, "--resume", "run", *episodes)[0] == 0
    score = None if episodes else load(unbroken, "summary.json")["eval_return_mean"]
    assert load("run", "summary.json")["eval_return_mean"] == score


def test_no_episodes_means_no_evaluation(any_script, monkeypatch):
    monkeypatch.setattr(any_script, "evaluate", None)
    folder = tiny_run(any_script, total_timesteps=40, eval_episodes=0, eval_frequency=10)
    assert {"model.pt", "summary.json"} <= set(contents(folder)) and not list(folder.glob("best*"))


def test_a_run_that_took_no_step_leaves_nothing_in_the_way(script):
    Path("mine").mkdir()
    Path("mine/notes.txt").touch()
    for folder in ("new/run", "mine"):
        with pytest.raises(ValueError, match="user's step"):
            tiny_run(script, **toy("Counter", fault="crash", at=1), run_dir=folder)
    assert sorted(map(str, Path().rglob("*"))) == ["mine", str(Path("mine/notes.txt"))]


def test_a_folder_has_one_trainer(any_script, cli, monkeypatch):
    interrupt(any_script, cli, monkeypatch, 30, checkpoint_frequency=10)
    before, refusals = contents("my run"), []
    with FileLock("my run/.lock"):
        status, _, err = cli(any_script, "--resume", "my run")
        assert status == 1 and ".lock" in err and "delete it" in err and "\n" not in err
        assert cli(any_script, *tiny_flags(any_script, run_dir="my run"))[0] == 1
    assert contents("my run") | {".lock": b""} == before | {".lock": b""}
    args = any_script.Args(**tiny(any_script) | dict(run_dir="run", total_timesteps=10))
    any_script.run(args, lambda *_: refusals.append(cli(any_script, "--resume", "run")))
    assert refusals[0][0] == 1 and ".lock" in refusals[0][2]


@contextmanager
def disk_full(monkeypatch, name):
    """Let half of any file whose name starts so be written, and then fail as a full disk does."""

    def failing(write, place):
        def fail(*arguments, **options):
            if not (path := Path(arguments[place])).name.startswith(name):
                return write(*arguments, **options)
            path.write_bytes(b"half")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        return fail

    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", failing(torch.save, 1))
        patch.setattr(Path, "write_text", failing(Path.write_text, 0))
        yield


@pytest.mark.parametrize("name", ["config", "checkpoint", "model", "summary"])
def test_after_a_full_disk_in_training_on_the_printed_command_goes_on(
    any_script, cli, monkeypatch, name
):
    short = dict(total_timesteps=30, max_episode_steps=10, checkpoint_frequency=20)
    before = contents(tiny_run(any_script, **short, run_dir="run"))
    shutil.copytree("run", "roomy")
    assert cli(any_script, "--resume", "roomy", "--total-timesteps", 60)[0] == 0
    with disk_full(monkeypatch, name):
        status, out, err = cli(any_script, "--resume", "run", "--total-timesteps", 60)
    assert status == 1 and "Is the disk full?" in err and b"half" not in contents("run").values()
    _, _, *flags = shlex.split(out.splitlines()[-1].removeprefix("To go on: "))
    assert cli(any_script, *flags)[0] == 0
    assert load("run", "summary.json")["steps"] == 60 and same_weights("run", "roomy")
    assert load("run", "config.json")["extended_at"] == [30]
    assert load("run", "summary.json")["extended_at"] == [30]
    for file in ("model.pt", "best.pt", "summary.json"):
        assert contents("run")[file.replace(".", "-30.")] == before[file]


@pytest.mark.parametrize(
    "left", [["config.tmp"], ["config.json"], ["config.json", "source.py"]], ids=str
)
def test_a_kill_among_the_first_files_does_not_spoil_the_folder(any_script, cli, left):
    flags = tiny_flags(any_script, total_timesteps=30, eval_episodes=0)
    assert cli(any_script, *flags, "--run-dir", "unbroken")[0] == 0
    Path("run").mkdir()
    for name in [".lock", *left]:
        Path("run", name).write_bytes(contents("unbroken").get(name, b""))
    again = ["--resume", "run"] if "config.json" in left else [*flags, "--run-dir", "run"]
    assert cli(any_script, *again)[0] == 0
    assert same_weights("run", "unbroken")
    assert contents("run")["source.py"] == Path(any_script.__file__).read_bytes()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (dict(batch_size=10**9), "--batch-size must be from 1"),
        (dict(hidden_sizes=(10**6,)), "--hidden-sizes must be from 1"),
        (dict(total_timesteps=10**400), "--total-timesteps must be from 1"),
        (dict(n_atoms=10**8), "--n-atoms must be from 2 to 10,000"),
        (dict(num_envs=10_000), "--num-envs must be from 1 to 1,024"),
        (dict(n_step=10**9), "--n-step must be from 1"),
        (dict(loss="Huber"), "--loss must be one of ('huber', 'mse')"),
        (dict(exploration="softmax"), "'epsilon-greedy', 'boltzmann'"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_program_is_refused_as_the_command_line_would_be(any_script, settings, words):
    if settings.keys() <= vars(any_script.Args()).keys():
        with pytest.raises(any_script.RunError) as refusal:
            tiny_run(any_script, **settings)
        assert words in str(refusal.value) and not list(Path().iterdir())
    else:
        with pytest.raises(TypeError, match="unexpected keyword"):
            any_script.Args(**settings)


def test_a_notebooks_values_mean_what_the_flags_do(script):
    lake = dict(env_id="FrozenLake-v1")
    loose = dict(total_timesteps=2e2, hidden_sizes=16, env_kwargs={"is_slippery": False})
    exact = tiny_run(script, **lake, env_kwargs='{"is_slippery": false}')
    assert same_weights(exact, tiny_run(script, **lake, **loose))


def test_a_script_pasted_into_a_cell_trains(any_script, monkeypatch):
    text = Path(any_script.__file__).read_text(encoding="utf-8")
    settings = tiny(any_script) | dict(total_timesteps=40, run_dir="run")
    cell = text.replace("        run(flags)\n", f"        run(Args(**{settings!r}))\n")
    monkeypatch.setattr("sys.argv", ["ipykernel_launcher.py", "-f", "kernel.json"])
    monkeypatch.setitem(linecache.cache, "<cell>", (0, None, cell.splitlines(True), "<cell>"))
    monkeypatch.setitem(sys.modules, "__main__", main := ModuleType("__main__"))  # As IPython does.
    exec(compile(cell, "<cell>", "exec"), names := vars(main))
    assert load("run", "summary.json")["steps"] == 40
    assert Path("run/source.py").read_text(encoding="utf-8") == cell
    assert names["flags"] == names["Args"]()  # The kernel's own flags were not taken for ours.


def test_the_best_weights_are_kept_and_scored_afresh(any_script, cli, monkeypatch):
    scores, seen = iter([1, 7, 7, 3, 5]), []

    def evaluate(network, args, *rest):
        seen.append((network.state_dict(), rest[-1]))
        return {"episodic_return": np.array([next(scores)], dtype=float), "cut_off": np.zeros(1)}

    monkeypatch.setattr(any_script, "evaluate", evaluate)
    out = cli(any_script, *tiny_flags(any_script, eval_frequency=50, run_dir="run"))[1]
    summary = load("run", "summary.json")
    assert [summary[k] for k in ("eval_return_mean", "best_step", "best_return_mean")] == [
        3,
        150,
        5,
    ]
    assert "from step 150: 5 " in out and [stream for _, stream in seen] == [1, 1, 1, 1, 2]
    for name, index in [("best.pt", 2), ("best.pt", 4), ("model.pt", 3)]:
        torch.testing.assert_close(load("run", name), dict(seen[index][0]), check_dtype=False)


def test_the_last_weights_are_scored_once_when_they_are_the_best(any_script, cli, monkeypatch):
    calls = spy(monkeypatch, any_script, "evaluate")
    out = cli(any_script, *tiny_flags(any_script, total_timesteps=30, run_dir="run"))[1]
    summary = load("run", "summary.json")
    assert len(calls) == 1 and "best.pt" not in out
    assert (summary["best_step"], summary["best_return_mean"]) == (30, summary["eval_return_mean"])


@pytest.mark.parametrize(("total", "calls", "end"), [(200, 2, 40), (40, 2, 40), (50, 3, 50)])
def test_a_callback_sees_each_score_and_can_end_the_run_at_any(any_script, total, calls, end):
    seen, short = [], dict(total_timesteps=total, max_episode_steps=14, eval_frequency=20)
    args = any_script.Args(**tiny(any_script) | short, run_dir="run")
    result = any_script.run(args, lambda *call: seen.append(call) or len(seen) == calls)
    scores = metric("run", "eval/episodic_return")
    assert seen == list(scores.items()) and list(scores) == [20, 40, 50][:calls]
    assert (result["steps"], result["eval_return_mean"]) == (end, scores[end])
    torch.testing.assert_close(load("run", "model.pt"), load("run", "checkpoint.pt")["model"])


def test_training_on_equals_one_long_run_where_no_schedule_differs(script, cli):
    settings = toy("Noise") | dict(anneal_lr=False)
    settings |= dict(end_beta=0.4) if "end_beta" in vars(script.Args()) else {}
    before = contents(tiny_run(script, **settings, exploration_fraction=1, run_dir="run"))
    assert cli(script, "--resume", "run", "--total-timesteps", 400)[0] == 0
    assert same_weights(
        "run", tiny_run(script, **settings, total_timesteps=400, exploration_fraction=0.5)
    )
    for name in ("model.pt", "best.pt", "summary.json"):
        assert contents("run")[name.replace(".", "-200.")] == before[name]
    assert load("run", "summary.json")["extended_at"] == [200]
    assert "already finished" in cli(script, "--resume", "run", "--total-timesteps", 400)[1]


def test_training_on_needs_a_checkpoint(any_script, cli):
    tiny_run(any_script, checkpoint_frequency=0, total_timesteps=9, run_dir="run")
    before = contents("run")
    status, _, err = cli(any_script, "--resume", "run", "--total-timesteps", 400)
    assert status == 1 and "checkpoint.pt" in err and contents("run") == before


def test_the_folder_keeps_the_helpers_that_the_script_uses(any_script):
    files = contents(tiny_run(any_script, total_timesteps=2, eval_episodes=0))
    uses = any_script.__name__ in ("dqn_per", "c51", "rainbow_atari")
    assert files.get("rl_helpers.py") == ((ROOT / "rl_helpers.py").read_bytes() if uses else None)


def test_the_folder_tells_each_version_of_the_tasks_module(script, cli, monkeypatch):
    monkeypatch.delitem(sys.modules, "task_in_this_folder", raising=False)
    versions = [b"from toy_envs import Corridor\n", b"from toy_envs import Diary as Corridor\n"]
    first, second = (hashlib.sha256(text).hexdigest() for text in versions)
    Path("task_in_this_folder.py").write_bytes(versions[0])
    importlib.invalidate_caches()
    tiny_run(script, env_id="task_in_this_folder:Corridor", total_timesteps=10, run_dir="run")
    assert load("run", "config.json")["inputs"] == {"task": first}
    Path("task_in_this_folder.py").write_bytes(versions[1])
    assert cli(script, "--resume", "run", "--total-timesteps", 20)[0] == 0
    assert load("run", "config.json")["inputs"] == {"task": f"{first}>{second}"}


def test_the_folder_tells_which_dataset_it_learned_from():
    data = tiny_run(cql_rnd) / "dataset.npz"
    cql_rnd.run(cql_rnd.Args(dataset=str(data), total_timesteps=1, eval_episodes=0, run_dir="run"))
    digest = hashlib.sha256(data.read_bytes()).hexdigest()
    data.unlink()  # The run has its own copy.
    assert cql_rnd.run(cql_rnd.Args(resume="run", total_timesteps=2))["steps"] == 2
    assert load("run", "config.json")["inputs"] == {"dataset": digest}


def test_resuming_keeps_the_record_of_which_flags_were_given(any_script, cli):
    flags = tiny_flags(any_script, total_timesteps=10, eval_episodes=0, gamma=any_script.Args.gamma)
    assert cli(any_script, *flags, "--run-dir", "run")[0] == 0
    given = load("run", "config.json")["args"]["given"]
    assert cli(any_script, "--resume", "run", "--total-timesteps", 20)[0] == 0
    assert load("run", "config.json")["args"]["given"] == given and "gamma" in given.split()
