"""Fill the pages' excerpts, diffs and tables from their sources: python -m docs.refresh.

A page asks for one with a comment, and all from there to the next `<!-- end -->` is rewritten:

    <!-- code dqn.py td_target ReplayBuffer.add -->            these definitions
    <!-- code dqn.py train from "for step" to "log.step" -->   part of one, by words in its lines
    <!-- diff dqn.py double_dqn.py td_target -->               how they differ from the parent's
    <!-- flags dqn.py -->                                      every flag, with its default
    <!-- flags dqn.py c51.py -->                               how they differ from the parent's
    <!-- preset dqn_atari.py LAPTOP -->                        the flags that a preset stands for
    <!-- paper dqn.py end_e=0.1 loss=huber -->                 a paper's settings beside ours
    <!-- table cliffwalk -->                                   an experiment's stored numbers
    <!-- recipe dueling -->                                    its idea, its limits and its patch
"""

import difflib
import importlib
import io
import re
import shlex
import shutil
import sys
import tempfile
import textwrap
from contextlib import redirect_stdout
from dataclasses import fields, replace
from pathlib import Path

import tyro

from docs import flag_tables
from dqn_tools.common import writing
from dqn_tools.recipes import RECIPES, build, read_recipe
from dqn_tools.source.definitions import definitions, first_line, split
from dqn_tools.source.scripts import ROOT

DOCS = ROOT / "docs"
REQUEST = r"<!-- ((?:code|diff|flags|preset|paper|table|recipe) [^\n]+) -->"
BLOCK = re.compile(rf"^{REQUEST}\n(?:(?!^<!-- ).)*?^<!-- end -->$", re.MULTILINE | re.DOTALL)


def lines_of(file: str, name: str) -> list[str]:
    """A function, class or method as it stands in a file, with its decorators."""
    source = (ROOT / file).read_text(encoding="utf-8")
    node = definitions(source).get(name)
    if node is None:
        raise ValueError(f"{file} has no {name}")
    return source.splitlines()[first_line(node) - 1 : node.end_lineno]


def line_with(text: str, lines: list[str]) -> int:
    found = [index for index, line in enumerate(lines) if text in line]
    if len(found) != 1:
        raise ValueError(f'"{text}" is on {len(found)} lines, and must be on one')
    return found[0]


def code(file: str, *words: str) -> str:
    match words:
        case (name, "from", first, "to", last):
            lines = lines_of(file, name)
            parts = [lines[line_with(first, lines) : line_with(last, lines) + 1]]
            if not parts[0]:
                raise ValueError(f'"{first}" comes after "{last}"')
        case _:
            parts = [lines_of(file, name) for name in words]
    return "```python\n" + "\n\n".join(textwrap.dedent("\n".join(p)) for p in parts) + "\n```\n"


def diff(parent: str, child: str, *names: str) -> str:
    lines = [f"--- {parent}", f"+++ {child}"]
    for name in names:
        changes = list(difflib.unified_diff(lines_of(parent, name), lines_of(child, name), n=2))
        if not changes:
            raise ValueError(f"{name} is the same in {parent} and {child}")
        # Line numbers would go stale with every edit above, so each hunk is named instead.
        lines += [f"@@ {name} @@" if line.startswith("@@") else line for line in changes[2:]]
    return "```diff\n" + "\n".join(line.rstrip() for line in lines) + "\n```\n"


def table(name: str) -> str:
    """What an experiment prints from its stored numbers. It works on a copy, and trains nothing."""
    experiment = importlib.import_module(f"experiments.{name}")
    settings = experiment.DEFAULTS
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()) as printed:
        none = {field.name: 0 for field in fields(settings) if field.name in ("seeds", "rounds")}
        if settings.out.exists():
            shutil.copy(settings.out, folder)
        experiment.main(replace(settings, out=Path(folder, settings.out.name), **none))
    return f"\n{printed.getvalue()}\n"


def recipe(name: str) -> str:
    """A recipe's own text, and its diff against the first of its scripts."""
    found = read_recipe(name)
    script = found.scripts[0]
    limits = [f"It applies to {', '.join(f'`{each}.py`' for each in found.scripts)}.\n"]
    limits += [f"- It brings [`{other}`]({other}.md) with it." for other in found.needs]
    for scripts, why in found.not_for.items():
        limits.append(f"- Not for {', '.join(f'`{each}.py`' for each in scripts.split())}: {why}")
    for other in RECIPES:
        if clash := found.not_with.get(other) or read_recipe(other).not_with.get(name):
            limits.append(f"- Not with [`{other}`]({other}.md): {clash}")
    before, after = (
        split(build(script, names))[0].partition("\nfrom __future__")[2].splitlines()
        for names in (found.needs, [name])
    )
    patch = []
    for line in list(difflib.unified_diff(before, after, n=2))[2:]:
        if start := re.match(r"@@ -(\d+)", line):  # Name the definition that it begins in.
            above = re.findall(
                r"(?m)^(?:def |class )?(\w+)(?:[(:]| =)", "\n".join(before[: int(start[1]) + 1])
            )
            line = f"@@ {above[-1] if above else 'imports'} @@"
        patch.append(line.rstrip())
    parts = [
        found.about.strip(),
        f"```sh\npython -m dqn_tools new my_idea.py --from {script} --with {name}\n```",
        "\n".join(limits).strip(),
        "\n".join([f"## What it changes in {script}.py", "", "```diff", *patch, "```"]),
    ]
    return "\n" + "\n\n".join(parts) + "\n\n"


def refreshed(text: str) -> str:
    """A page with every block up to date."""

    def fill(block: re.Match[str]) -> str:
        match shlex.split(block[1]):
            case ["code", file, name, *more]:
                content = code(file, name, *more)
            case ["diff", parent, child, name, *more]:
                content = diff(parent, child, name, *more)
            case ["flags", file]:
                content = flag_tables.flags(file)
            case ["flags", parent, child]:
                content = flag_tables.changed_flags(parent, child)
            case ["preset", file, name]:
                content = flag_tables.preset(file, name)
            case ["paper", file, *settings]:
                content = flag_tables.beside_paper(file, *settings)
            case ["table", name]:
                content = table(name)
            case ["recipe", name] if name in RECIPES:
                content = recipe(name)
            case _:
                raise ValueError(f"cannot understand <!-- {block[1]} -->")
        return f"<!-- {block[1]} -->\n{content}<!-- end -->"

    if re.search(f"{REQUEST}|<!-- end -->", BLOCK.sub("", text)):
        raise ValueError("each request needs an <!-- end --> of its own")
    return BLOCK.sub(fill, text)


def main(folder: Path = DOCS, check: bool = False) -> None:
    """Bring every page under a folder up to date. With --check, only fail if any is stale."""
    faults = []
    for page in sorted(folder.rglob("*.md")):
        old = page.read_text(encoding="utf-8")
        try:
            new = refreshed(old)
        except (ValueError, OSError, ImportError, AttributeError) as error:
            faults.append(f"{page}: {error}")
            continue
        if new != old and check:
            faults.append(f"{page} is stale. Run python -m docs.refresh.")
        elif new != old:
            with writing(page) as path:
                path.write_text(new, encoding="utf-8", newline="\n")
            print(f"Updated {page}. Check that its text still fits.")
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    tyro.cli(main)
