"""`homework`: what is in a handout, what must not be, and the instructor's choices."""

import ast
import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from PIL import Image

import dqn
from dqn_tools.runs.groups import INCIDENTAL
from dqn_tools.source.definitions import definitions
from dqn_tools.source.scripts import load_script
from dqn_tools.teaching.grading.command import autograder_kit
from dqn_tools.teaching.homework import lessons
from dqn_tools.teaching.homework.assignments import ASSIGNMENTS
from dqn_tools.teaching.homework.handout import pick_mistake, whole_scripts
from dqn_tools.teaching.homework.rubric import CHECKS, choose_tasks, read_source


def texts(folder):
    files = [path for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".png"]
    return {p.relative_to(folder).as_posix(): p.read_text(encoding="utf-8") for p in files}


def answer_lines(task):
    """The lines of our solution that say something: any with a call, an operator or an index."""
    script, _, function = task.partition(".")
    source = read_source(script)
    node = definitions(source)[function]
    body = node.body[-1:] if function == "train" else node.body
    body = [part for part in body if "state_dict" not in getattr(part, "name", "")]  # Given.
    parts = [p for part in body for p in ast.walk(part) if isinstance(p, ast.Assign | ast.Return)]
    lines = [ast.get_source_segment(source, part.value) for part in parts if part.value]
    return [line for line in lines if len(line) > 32]


@pytest.mark.parametrize("name", ASSIGNMENTS)
def test_no_answer_is_anywhere_in_the_folder(tool, name):
    assert tool("homework", name, "--out", "hw")[0] == 0
    files = texts("hw")
    answers = [line for task in choose_tasks(name, None) for line in answer_lines(task.name)]
    everything = "".join(files.values())
    assert len(answers) > 4 and [line for line in answers if line in everything] == []
    scripts = {f"{script}.py" for script in whole_scripts(name)} | {"extension.py", "check.py"}
    extras = {"README.md", "homework.ipynb", "requirements.txt", "assignment.json", "student.py"}
    extras |= {"experiments.json", "written.md", ".gitignore", *["watch.py"] * (name == "dqn")}
    assert {file for file in files if "/" not in file} == scripts | extras
    assert (
        not re.search("(from|import) dqn_tools", everything)
        and Path("hw/reference.png").stat().st_size > 1000
    )
    assert ("ale-py" in files["requirements.txt"]) == (name == "atari")
    assert not ("class SumTree" in everything and "def project_distribution" in everything)


@pytest.mark.parametrize("name", ASSIGNMENTS)
def test_a_blank_keeps_its_signature_and_docstring(tool, name):
    tool("homework", name, "--out", "hw", "--blanks", "default", "train")
    for task in choose_tasks(name, ["default", "train"]):
        script, _, function = task.name.partition(".")
        source = texts("hw")[f"{script}.py"]
        ours, theirs = definitions(read_source(script))[function], definitions(source)[function]
        assert ast.get_docstring(ours) == ast.get_docstring(theirs)
        if isinstance(ours, ast.FunctionDef):
            assert ast.dump(ours.args) == ast.dump(theirs.args)
            assert isinstance(theirs.body[-1], ast.Raise)
        assert re.search(
            "# TODO.*\n( *# [- ].*\n)* *# HINT", ast.get_source_segment(source, theirs)
        )


@pytest.mark.parametrize("name", ASSIGNMENTS)
def test_the_texts_commands_give_the_settings_that_the_grader_expects(tool, cli, monkeypatch, name):
    tool("homework", name, "--out", "hw")
    commands = re.findall(r"(?m)^python (\w+)\.py(.*--run-dir.*)$", texts("hw")["README.md"])
    cells = json.loads(texts("hw")["homework.ipynb"])["cells"]
    assert len(commands) >= 2 and any('student.py "{ID}" --run' in c["source"] for c in cells)
    plan = json.loads(texts("hw")["experiments.json"])
    for (file, flags), run in zip(commands, plan["runs"], strict=True):
        script, seen = __import__(file), []
        monkeypatch.setattr(script, "train", lambda args, *_, s=seen: sys.exit(s.append(args)))
        cli(script, *flags.split())
        stored = json.loads(json.dumps(vars(seen[0])))
        assert {
            key: value for key, value in stored.items() if key not in {*INCIDENTAL, "given"}
        } == run["settings"]


@pytest.mark.parametrize("flags", [[], ["--bug"]])
@pytest.mark.parametrize("name", ASSIGNMENTS)
def test_a_handout_links_its_lessons_and_names_no_page_or_tool_that_it_lacks(tool, name, flags):
    tool("homework", name, "--out", "hw", *flags)
    pages = {file: text for file, text in texts("hw").items() if file.endswith(".md")}
    for lesson in lessons.READING[name]:
        assert f"](lessons/{lesson}.md)" in pages["README.md"]
        assert len(pages[f"lessons/{lesson}.md"]) > 3000
    for file, text in pages.items():
        for target in re.findall(r"\]\((?!http)([^)#]+)", re.sub(r"(?s)```.*?```", "", text)):
            path = Path("hw", file).parent / target
            assert path.is_file() and path.resolve().is_relative_to(Path("hw").resolve()), target
    assert not re.findall("-m (?:dqn_tools|experiments).*", "".join(texts("hw").values()))
    if flags:  # Their code would show the line without its bug.
        assert not re.search("```(python|diff)", "".join(pages.values()))


def test_published_lessons_are_linked_and_missing_ones_are_named(tool, monkeypatch):
    tool("homework", "c51", "--out", "hw", "--lessons", "https://example.org/rl/{}.html")
    assert "](https://example.org/rl/4-c51.html)" in texts("hw")["README.md"]
    monkeypatch.setattr(lessons, "FOLDER", Path("not installed"))
    assert "give --lessons" in tool("homework", "c51", "--out", "bare")[2]
    assert "4-c51.md" in texts("bare")["README.md"] and not list(Path().glob("*/lessons"))


def test_the_workflow_runs_the_checks_and_reports_the_points(tool):
    yaml = pytest.importorskip("yaml")
    tool("homework", "c51", "--out", "hw")
    workflow = yaml.safe_load(texts("hw")[".github/workflows/classroom.yml"])
    assert workflow["name"] == "Autograding Tests" and "push" in workflow[True]  # YAML's `on`.
    *_, check, report = workflow["jobs"]["run-autograding-tests"]["steps"]
    assert check["run"].endswith("python check.py --json results.json\n")
    tests = [dict(score=2.5, max_score=2.5), dict(score=0, max_score=7.5)]
    Path("results.json").write_text(json.dumps(dict(tests=tests)))
    printed = subprocess.check_output([sys.executable, "-c", report["run"]], text=True)
    assert "::notice title=Autograding complete::Points 2.5/10\n" in printed


@pytest.mark.parametrize("name", ASSIGNMENTS)
def test_both_kits_carry_the_stored_answers_but_the_handout_none_of_a_hidden_check(tool, name):
    hidden = choose_tasks(name, None)[0]
    Path("rubric.toml").write_text(f'["{hidden.name}"]\nhidden = true')
    tool("homework", name, "--out", "hw", "--autograder", "hw.zip", "--rubric", "rubric.toml")
    file = f"checks/for_{name}.json"
    ours = json.loads((CHECKS.parent / file).read_bytes())
    assert json.loads(autograder_kit(Path("hw.zip"))[file]) == ours
    del ours[hidden.check.partition(":")[2]]
    assert json.loads(Path("hw", file).read_bytes()) == ours


def test_a_sibling_uses_the_students_one_answer(tool, monkeypatch):
    tool("homework", "dqn", "--out", "hw")
    sibling = load_script(Path("hw/double_dqn.py").resolve())
    monkeypatch.setattr("dqn.update_target", lambda *arguments: arguments)
    assert sibling.update_target(1, 2, tau=3) == (1, 2, 3)
    assert sibling.ReplayBuffer.__module__ == "dqn"
    with pytest.raises(NotImplementedError, match="td_target in double_dqn.py"):
        sibling.td_target(None, None, None, 1)


@pytest.mark.parametrize("hints", [0, 1, 2])
def test_the_instructor_chooses_the_blanks_and_hints(tool, hints):
    blanks = ["--blanks", "td_loss", "every", "--hints", hints]
    _, out, err = tool("homework", "per", "--out", "hw", *blanks)
    source = texts("hw")["dqn_per.py"]
    assert re.findall(r"TODO: write (\w+)", source) == ["td_loss", "td_error", "every"]
    assert source.count("# HINT") == 2 * hints
    assert "dqn_per.td_error" in out and "every has no built-in check" in err


def test_a_rubric_changes_points_hides_checks_and_adds_some(tool):
    Path("secret.py").write_text("def mine(script):\n    assert script.SECRET, 'no secret'\n")
    rubric = '["dqn.td_target"]\npoints = 2.5\n["dqn.td_loss"]\nhidden = true\n'
    rubric += '[Mine]\nrun = "secret.py:mine"\nhidden = true\n[limits]\nseconds = 3\n'
    Path("rubric.toml").write_text(rubric, encoding="utf-8-sig")
    flags = ["--out", "hw", "--autograder", "hw.zip", "--rubric", "rubric.toml"]
    assert tool("homework", "dqn", *flags)[0] == 0
    files = texts("hw")
    assert "SECRET" not in "".join(files.values())
    assert "def td_loss" not in files["checks/for_dqn.py"]
    assert "| `td_target` | `dqn.py` | 2.5 |" in files["README.md"]
    with zipfile.ZipFile("hw.zip") as archive:
        full = json.loads(archive.read("assignment.json"))
        assert b"SECRET" in archive.read("checks/own_1.py")
        assert archive.getinfo("run_autograder").external_attr >> 16 & 0o111
    names = [{t["name"] for t in a["tests"]} for a in (full, json.loads(files["assignment.json"]))]
    assert names[0] - names[1] == {"dqn.td_loss", "Mine"} and full["seconds"] == 3


@pytest.mark.parametrize(
    ("rubric", "words"),
    [
        ("[", "not valid TOML"),
        ("[dqn.td_loss]\npoints = 1", "Quote a name"),
        ('["dqn.td_loss"]\npoints = "1"', "takes only"),
        ('["dqn.td_loss"]\npoints = -1', "0 or more"),
        ('["dqn.td_lost"]\npoints = 1', "dqn.td_loss"),
        ('[Mine]\nrun = "absent.py:mine"', "absent.py"),
    ],
)
def test_a_bad_rubric_is_refused(tool, rubric, words):
    Path("rubric.toml").write_text(rubric)
    status, _, err = tool("homework", "dqn", "--out", "hw", "--rubric", "rubric.toml")
    assert status == 1 and words in err and not Path("hw").exists()


def test_nothing_is_overwritten_and_no_flag_ignored(tool):
    Path("hw").mkdir()
    for flags, words in [
        (["--out", "hw"], "never overwritten"),
        ([], "give --out"),
        (["--out", "new", "--blanks", "td_targte"], "td_target"),
        (["--autograder", "a.zip", "--bug", "--seed", 1], "without --out"),
        (["--out", "new", "--key", "new/key.md"], "outside"),
        (["--out", "new", "--bug", "--key", "key.md"], "no effect"),
        (["--key", "dqn.py"], ".md file"),
        (["--out", "new", "--lessons", "https://example.org"], "with the {}"),
        (["--out", "new", "--bug", "--hints", 0], "no effect"),
        (["--out", "new", "--autograder", "new/a.zip"], "outside"),
    ]:
        status, _, err = tool("homework", "dqn", *flags)
        assert status == 1 and words in err
    assert list(Path().rglob("*")) == [Path("hw")]


@pytest.mark.parametrize("name", ASSIGNMENTS)
def test_a_bug_variant_differs_in_one_place_and_the_key_is_kept_apart(tool, name):
    assert len({pick_mistake(name, seed) for seed in range(7)}) == 7
    assert tool("homework", name, "--out", "hw", "--bug", "--seed", 3)[0] == 0
    files, key = texts("hw"), Path("hw-key.txt").read_text(encoding="utf-8")
    ours = {f"{script}.py": source for script, source in whole_scripts(name).items()}
    (changed,) = [file for file in files if file.endswith(".py") and files[file] != ours[file]]
    pairs = zip(ours[changed].splitlines(), files[changed].splitlines(), strict=False)
    line = next(number for number, (a, b) in enumerate(pairs, 1) if a != b)
    assert f"{changed}, line {line}," in key and "check.py" not in files
    assert pick_mistake(name, 3).story not in "".join(files.values())
    assert tool("homework", name, "--autograder", "bugs.zip", "--bug")[0] == 0
    graded = json.loads(zipfile.ZipFile("bugs.zip").read("assignment.json"))["files"]
    assert set(graded) == {file for file in files if file.endswith(".py")}


def test_the_first_week_ends_with_a_film_of_the_students_own_agent(tool):
    tool("homework", "dqn", "--out", "hw")
    assert "pygame-ce" in texts("hw")["requirements.txt"] and "watch.py" in texts("hw")["README.md"]
    Path("hw/dqn.py").write_text(whole_scripts("dqn")["dqn"], encoding="utf-8")
    args = dqn.Args(total_timesteps=1100, eval_episodes=1, run_dir="hw/runs/whole-7")
    dqn.run(args)
    printed = subprocess.check_output([sys.executable, "hw/watch.py"], text=True)
    score = int(re.search(r"runs/whole-7 scored (\d+) out of 500", printed)[1])
    assert Image.open("hw/agent.gif").n_frames == 1 + score // 2 and Path("hw/agent.png").exists()
