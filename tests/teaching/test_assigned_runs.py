"""A student's seeds, student.py, and what `grade` says of the runs that they hand in."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from class_support import read_json, table, use_quick_checks, write
from support import ROOT

import c51
from dqn_tools.teaching.grading.submitted_runs import examine
from dqn_tools.teaching.homework import student
from dqn_tools.teaching.homework.assigned_runs import plan_of

PLAN = plan_of("dqn")
CODE = {"dqn.py": "def f():\n    return 1\n", "double_dqn.py": "def f():\n    return 2\n"}


def test_seeds_follow_from_the_id_and_must_never_change():
    # Worked outside Python, from the SHA-256 of "dqn/0/0/s123" and so on.
    assert student.seeds_of(" S123 ", PLAN) == [42747591, 62330389, 42304404]
    others = [plan_of("per"), plan_of("dqn", class_seed=1)]
    lists = [student.seeds_of(f"s{n}", plan) for n in range(300) for plan in [PLAN, *others]]
    assert len({seed for seeds in lists for seed in seeds}) == 2700
    assert {student.version_of(f"s{n}", PLAN) for n in range(300)} == set(range(1, 21))


def hand_in(folder, who):
    """What a student who did all as asked would have."""
    files = CODE | {"student.json": json.dumps({"id": who})}
    for seed in student.seeds_of(who, PLAN):
        for run in PLAN["runs"]:
            config = dict(script=run["command"][0][:-3], args=run["settings"] | dict(seed=seed))
            place = f"runs/{run['name']}-{seed}"
            files[f"{place}/config.json"] = json.dumps(config)
            files[f"{place}/summary.json"] = '{"steps": 80000}'
            files[f"{place}/metrics.csv"] = f"1,charts/episodic_return,{seed}\n1,charts/SPS,{who}"
            files[f"{place}/source.py"] = CODE[run["command"][0]]
    return write(folder, files)


FIRST, SECOND = (Path(f"a/runs/whole-{seed}") for seed in student.seeds_of("s1", PLAN)[:2])


def swap(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("change", "verdict", "words"),
    [
        (lambda: None, "18 yes yes yes", "s1: 18 of 18"),
        (lambda: swap(FIRST / "source.py", "return 1", "return (1)  # One."), "18 yes yes yes", ""),
        (lambda: swap(FIRST / "config.json", '"dqn"', '"notebook"'), "18 yes yes yes", ""),
        (lambda: FIRST.rename("a/first try"), "18 yes yes yes", ""),
        (lambda: Path("a/student.json").unlink(), "18 yes yes yes", ""),
        (
            lambda: swap(shutil.copytree(FIRST, Path("a/b")) / "config.json", "0.99", "0.5"),
            "18 yes yes yes",
            "",
        ),
        (lambda: swap(FIRST / "config.json", FIRST.name[6:], "1"), "17 no yes yes", FIRST.name[6:]),
        (lambda: swap(FIRST / "config.json", "0.99", "0.5"), "17 yes no yes", "--gamma is 0.5"),
        (
            lambda: swap(FIRST / "config.json", '"init_from": null', '"init_from": "x"'),
            "17 yes no yes",
            "--init-from",
        ),
        (lambda: (FIRST / "summary.json").unlink(), "17 yes no yes", "did not finish"),
        (lambda: swap(FIRST / "source.py", "1", "3"), "17 yes yes no", "from dqn.py in f"),
        (lambda: (FIRST / "source-1.py").write_text("x = 1"), "17 yes yes no", "source-1.py"),
        (lambda: (FIRST / "source.py").unlink(), "17 yes yes no", "no source.py"),
        (lambda: shutil.copy(FIRST / "metrics.csv", SECOND), "18 no yes yes", "very same numbers"),
        (lambda: (FIRST / "config.json").write_text("[]"), "17 no yes yes", "cannot read"),
        (lambda: shutil.rmtree("a/runs"), "0 no no no", "No run folder"),
    ],
)
def test_each_fault_of_a_run_is_reported_in_its_own_column(change, verdict, words):
    hand_in("a", "s1")
    change()
    found = examine(Path("a"), PLAN, CODE, {"12345", "S1"})
    assert " ".join([found.runs.split()[0], found.seeds, found.settings, found.code]) == verdict
    assert words in "\n".join(found.lines)


def test_borrowed_runs_and_ids_are_noticed_across_the_class(tool, monkeypatch):
    use_quick_checks(monkeypatch)
    for folder, who in {"s1": "s1", "s2": "s1", "s3": "my nickname", "s4": "s4"}.items():
        hand_in(f"class/{folder}", who)
    tool("grade", "class", "--assignment", "dqn", "--csv", "marks.csv")
    assert table("runs_seeds") == [["yes"], ["no"], ["unconfirmed"], ["yes"]]
    reviews = [review for (review,) in table("review")]
    assert (
        "a run of s2" in reviews[0] and "an id that s1 has" in reviews[1] and not any(reviews[2:])
    )
    assert table("written_version")[3] == [str(student.version_of("s4", PLAN))]
    assert "s2" not in Path("marks-feedback/s1.txt").read_text()
    _, out, _ = tool("grade", "class/s4", "--assignment", "dqn", "--student", "s4")
    assert "Seeds: yes. Settings: yes. Code: yes." in out


def test_real_runs_go_from_student_py_through_the_zip_to_the_grader(tool, cli, monkeypatch, capsys):
    tool("homework", "c51", "--out", "hw", "--seed", 5)
    monkeypatch.chdir("hw")
    home, plan = Path.cwd(), read_json("experiments.json")
    plan["runs"] = plan["runs"][1:2]
    plan["runs"][0]["command"] += ["--total-timesteps", "100"]
    plan["runs"][0]["settings"]["total_timesteps"] = 100
    write(".", {"experiments.json": json.dumps(plan), "report.pdf": ""})
    scripts = {
        name: (ROOT / name).read_text(encoding="utf-8") for name in ("c51.py", "rl_helpers.py")
    }
    write(".", scripts)

    def run(words, cwd):  # In this process, which has imported PyTorch already.
        return subprocess.CompletedProcess(words, cli(c51, *words[2:])[0])

    with pytest.raises(SystemExit, match="give your id"):
        student.main(home, ["--pack"])
    student.main(home, ["s7", "--pack"])
    assert capsys.readouterr().out.count("has not finished") == 3
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "run", run)
        student.main(home, ["--run", "--pack"])
    assert "warning" not in capsys.readouterr().out
    names = zipfile.ZipFile("submission.zip").namelist()
    assert len(names) == 5 + 3 * 5 and "report.pdf" in names
    found = examine(Path("submission.zip"), plan, scripts, ["s7"])
    assert [found.runs, found.seeds, found.settings, found.code] == ["3 of 3", "yes", "yes", "yes"]
    assert examine(Path("submission.zip"), plan | dict(class_seed=0), scripts, ["s7"]).seeds == "no"

    scripts["rl_helpers.py"] = scripts["rl_helpers.py"].replace("lower + 1, upper", "lower, upper")
    assert "in project_distribution" in examine(Path("submission.zip"), plan, scripts, []).lines[1]
    write(".", scripts)
    student.main(home, ["--pack"])
    assert capsys.readouterr().out.count("your code has changed") == 3


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_packing_on_a_full_disk_leaves_the_earlier_zip(tool):
    tool("homework", "dqn", "--out", "hw")
    student.main(Path("hw"), ["s7", "--pack"])
    before = {path: path.read_bytes() for path in Path("hw").glob("*.*") if path.is_file()}
    command = ["sh", "-c", 'ulimit -f 1 && exec "$0" hw/student.py --pack', sys.executable]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stderr.startswith("error:") and "File too large" in done.stderr
    assert {path: path.read_bytes() for path in Path("hw").glob("*.*") if path.is_file()} == before
