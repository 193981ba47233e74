"""The files that a student gets: scripts with blanks or with a bug, the text and a notebook."""

import json
import random
import re
from collections.abc import Callable
from pathlib import Path
from string import Template

from dqn_tools.source.definitions import definitions
from dqn_tools.teaching.homework import student, written_questions
from dqn_tools.teaching.homework.assignments import ASSIGNMENTS, TEXTS, Mistake
from dqn_tools.teaching.homework.blanks import blank, borrow, remove, replace_lines
from dqn_tools.teaching.homework.kit import Files, kit_files, requirements, text
from dqn_tools.teaching.homework.lessons import reading
from dqn_tools.teaching.homework.rubric import Rubric, files_of, read_source, standard_rubric

MENTIONS = [("def", "("), ("class", ":"), ("@@", " @@")]  # How code in a lesson names a function.
# The scripts' messages name tools that a handout lacks. These words take their place.
WITHOUT_TOOLS = {
    "Run: python -m dqn_tools check": "The task was",
    "python -m dqn_tools {recipe}": "the same with --ignore-mask, to train anyway.",
    "To judge it: python -m dqn_tools evaluate": "The agent is in",
}


def whole_scripts(name: str) -> dict[str, str]:
    """The assignment's scripts, and only as much of the helpers as they use."""
    sources = {script: read_source(script) for script in files_of(name)}
    for command, words in WITHOUT_TOOLS.items():
        sources = {script: re.sub(command, words, code) for script, code in sources.items()}
    if helpers := sources.get("rl_helpers"):
        for unused in {n for n in definitions(helpers) if "." not in n} - {
            *ASSIGNMENTS[name].helpers
        }:
            helpers = remove(helpers, unused)
        docstring_end = helpers[: helpers.index('"""', 3)].count("\n") + 1
        docstring = f'"""Machinery that {ASSIGNMENTS[name].scripts[0]}.py imports."""'
        sources["rl_helpers"] = replace_lines(helpers, 1, docstring_end, [docstring])
    return sources


def blanked_scripts(rubric: Rubric, hints: int) -> dict[str, str]:
    """The scripts with each task's function gone, from its own script and from any sibling."""
    sources, names = whole_scripts(rubric.assignment), {task.name for task in rubric.tasks}
    for task in rubric.tasks:
        script, _, function = task.name.partition(".")
        shown = list(task.hints if hints == 2 else task.hints[:hints])
        sources[script] = blank(sources[script], f"{script}.py", function, shown, task.terms)
        for sibling in ASSIGNMENTS[rubric.assignment].scripts[1:]:
            if f"{sibling}.{function}" in names:
                continue
            if function == "train" or function.startswith(("Logbook.", "QNetwork.", "run", "main")):
                # These depend on the script that they stand in, so they cannot be borrowed.
                advice = [f"Copy yours from {script}.py."]
                source, file = sources[sibling], f"{sibling}.py"
                sources[sibling] = blank(source, file, function, advice, task.terms)
            elif (owner := function.split(".")[0]) in definitions(sources[sibling]):
                sources[sibling] = borrow(sources[sibling], owner, script)
    return sources


def notebook(name: str, commands: list[str], files: list[str]) -> bytes:
    """A notebook that unpacks the handout on Colab, checks it, trains, and packs the answer."""
    fields = dict(title=ASSIGNMENTS[name].title, files=repr(files), commands="\n".join(commands))
    cells = []
    for index, cell in enumerate(
        Template(text("notebook.txt")).substitute(fields).split("%% ")[1:]
    ):
        kind, _, source = cell.partition("\n")
        cells.append(dict(cell_type=kind, id=f"cell-{index}", metadata={}, source=source.strip()))
        if kind == "code":
            cells[-1].update(execution_count=None, outputs=[])  # type: ignore[call-overload]
    kernel = dict(name="python3", display_name="Python 3", language="python")
    content = dict(cells=cells, metadata=dict(kernelspec=kernel), nbformat=4, nbformat_minor=5)
    return json.dumps(content, indent=1).encode()


def points_table(rubric: Rubric) -> str:
    rows = ["| What | In | Points |", "|---|---|---|"]
    tested = {test["name"] for test in rubric.tests}
    for test in rubric.tests:
        name = test["name"].removeprefix(test["script"].removesuffix("py")).replace("|", "\\|")
        notes = " extra" * test.get("extra_credit", False)
        notes += ", checked after you hand in" * test.get("hidden", False)
        rows.append(f"| `{name}` | `{test['script']}` | {test['points']:g}{notes} |")
    for script, _, function in (
        t.name.partition(".") for t in rubric.tasks if t.name not in tested
    ):
        rows.append(f"| `{function}` | `{script}.py` | no automatic check |")
    return "\n".join(rows)


def giveaway(rubric: Rubric, sources: dict[str, str]) -> Callable[[str], bool]:
    """A test for whether a lesson's code shows a blank: by its name, or by a line of the answer."""

    def lines_of(code: str) -> set[str]:
        return {line.lstrip("+-").split("  #")[0].strip() for line in code.splitlines()}

    whole = lines_of("\n".join(whole_scripts(rubric.assignment).values()))
    answers = {line for line in whole - lines_of("\n".join(sources.values())) if len(line) > 20}
    names = [task.name.rpartition(".")[2] for task in rubric.tasks]
    headings = [f"{word} {name}{end}" for name in names for word, end in MENTIONS]
    return lambda code: bool(answers & lines_of(code)) or any(h in code for h in headings)


def handout_files(
    rubric: Rubric, hints: int, class_seed: int = 0, lessons: str | None = None
) -> Files:
    """An assignment with blanks. `lessons` is where those are published, with {} for a name."""
    name, assignment = rubric.assignment, ASSIGNMENTS[rubric.assignment]
    sources = blanked_scripts(rubric, hints) | {"extension": text(f"{name}.extension")}
    files = {f"{script}.py": source.encode() for script, source in sources.items()}
    introduction, experiments = text(f"{name}.md").split("## Experiments\n")
    links, copies = reading(name, lessons, giveaway(rubric, sources))
    has_film = (TEXTS / f"{name}.watch.md").exists()
    readme = Template(text("README.md")).substitute(
        finale=text(f"{name}.watch.md") if has_film else "",
        lessons=links,
        title=assignment.title,
        hours=assignment.hours,
        introduction=introduction.strip(),
        points=points_table(rubric),
        experiments=experiments.strip(),
        files=", ".join(f"`{file}`" for file in files),
    )
    commands = ['!python student.py "{ID}" --run']
    files["homework.ipynb"] = notebook(name, commands, list(files))
    files["reference.png"] = (TEXTS / f"{name}.png").read_bytes()
    files |= {"README.md": readme.encode(), "student.py": Path(student.__file__).read_bytes()}
    files["written.md"] = (
        text("written.md") + written_questions.page(name, class_seed, False)
    ).encode()
    files[".gitignore"] = text("gitignore.txt").encode()
    files[".github/workflows/classroom.yml"] = text("classroom.yml").encode()
    files |= copies | kit_files(rubric, for_student=True, class_seed=class_seed)
    if has_film:
        files["watch.py"] = text(f"{name}.watch.py.txt").encode()
        files["requirements.txt"] += b"pillow>=10.1\npygame-ce>=2.4\n"
    return files


def pick_mistake(name: str, seed: int) -> Mistake:
    """A silent mistake. Neighbouring seeds get different ones, until all have been used."""
    graded = {test["name"] for test in standard_rubric(name, bug=True).tests}
    silent = [m for m in ASSIGNMENTS[name].mistakes if m.silent and m.task in graded]
    random.Random(0).shuffle(silent)
    return silent[seed % len(silent)]


def bug_files(rubric: Rubric, seed: int, lessons: str | None = None) -> tuple[Files, str]:
    """Whole scripts with one silent mistake, and the instructor's key."""
    if rubric.all_or_nothing is None:
        raise ValueError("finding a bug needs the rubric of standard_rubric(name, bug=True)")
    name, mistake = rubric.assignment, pick_mistake(rubric.assignment, seed)
    script, graded = mistake.task.partition(".")[0], {test["script"] for test in rubric.tests}
    sources = {
        other: code for other, code in whole_scripts(name).items() if f"{other}.py" in graded
    }
    sources[script], line = mistake.apply(sources[script])
    files = {f"{other}.py": source.encode() for other, source in sources.items()}
    command = f"python {next(iter(files))}{' --laptop' * (name == 'atari')}"
    fields = dict(files=" and ".join(f"`{file}`" for file in files), command=command)
    # The lessons' code is the scripts' without the bug, so none of it goes along.
    fields["lessons"], copies = reading(name, lessons, lambda code: not code.startswith("```math"))
    readme = Template(text("bug.md")).substitute(fields, points=rubric.all_or_nothing["points"])
    files["homework.ipynb"] = notebook(name, [f"!{command}"], list(files))
    files |= {"README.md": readme.encode(), "requirements.txt": requirements(rubric)} | copies
    key = f"{name}, seed {seed}: {script}.py, line {line}, in {mistake.task.partition('.')[2]}\n"
    key += f"Right: {mistake.right.strip()}\nWrong: {mistake.wrong or '(the line is missing)'}\n"
    return files, f"{key}{mistake.story}\n"
