"""Write the lessons' notebooks: python -m docs.make_notebooks.

docs/notebooks/outlines/NAME.txt is Markdown. Its `python` fences become code cells, and each of
these comments, on a line of its own, brings in text from elsewhere:

    <!-- lesson "The problem" "The idea" -->   these sections of the lesson of the same name
    <!-- install -->                           the install cell, and then the script's imports
    <!-- script c51.py -->                     the script that is meant by the next two
    <!-- cells QNetwork td_loss -->            a cell for each, from the script or rl_helpers.py
    <!-- cells from FILE Casino -->            the same, from another file
    <!-- rest -->                              all else above the banner that the notebook needs
    <!-- part chart -->                        outlines/_chart.txt

In a lesson's section, an excerpt or a diff becomes cells with the whole of what it shows.
"""

import ast
import base64
import re
import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from docs.refresh import BLOCK
from dqn_tools.source.definitions import BANNER
from dqn_tools.source.scripts import ROOT

LESSONS, NOTEBOOKS = ROOT / "docs/lessons", ROOT / "docs/notebooks"
OUTLINES = NOTEBOOKS / "outlines"
PIECE = re.compile(r"(?ms)^(```python\n.*?^```|<!-- [^\n]+ -->)$")
IMPORTS = ["import io", "import os", "import time", "from collections import defaultdict"]
IMPORTS += ["from types import SimpleNamespace", "import matplotlib.pyplot as plt"]
IMPORTS += ["import PIL.Image", "from IPython.display import Image, display"]
REST = "The rest of the script"


@dataclass
class Statement:
    """One of a file's top-level statements, with the comment above it."""

    text: str
    defines: set[str]
    is_import: bool


def names_used(code: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}


def statements(source: str) -> Iterator[Statement]:
    lines, end = source.splitlines(), 0
    for node in ast.parse(source).body:
        text, end = "\n".join(lines[end : node.end_lineno]).strip(), node.end_lineno or 0
        match node:
            case ast.Import() | ast.ImportFrom():
                for alias in node.names[:]:  # One for each name, so that unused ones drop out.
                    node.names, name = [alias], (alias.asname or alias.name).partition(".")[0]
                    yield Statement(ast.unparse(node), {name}, is_import=True)
            case ast.FunctionDef() | ast.ClassDef():
                yield Statement(text, {node.name}, is_import=False)
            case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                yield Statement(text, {name}, is_import=False)
            case ast.AugAssign(ast.Name(name)):
                yield Statement(text, {name}, is_import=False)
            case ast.For(iter=ast.Call(ast.Attribute(ast.Name("MAZES")))):  # It registers them.
                yield Statement(text, {"MAZES"}, is_import=False)


def read(file: str) -> list[Statement]:
    """What a file holds, down to its banner if it has one."""
    return list(statements(BANNER.split((ROOT / file).read_text(encoding="utf-8"))[0]))


def sections(lesson: str, headings: list[str]) -> str:
    """These sections, in the outlines' own terms, and with no link into the repository."""
    text = (LESSONS / f"{lesson}.md").read_text(encoding="utf-8")
    parts = {part.partition("\n")[0]: part for part in re.split(r"(?m)^## ", text)}
    text = "".join(f"## {parts[heading]}" for heading in headings)

    def as_cells(block: re.Match[str]) -> str:
        match shlex.split(block[1]):
            case ["code", _, name, "from", *_]:
                return f"<!-- cells {name} -->"
            case ["code", _, *names] | ["diff", _, _, *names]:
                return f"<!-- cells {' '.join(name.partition('.')[0] for name in names)} -->"
        return "\n".join(block[0].splitlines()[1:-1])

    text = BLOCK.sub(as_cells, text)
    text = re.sub(r"(?m)^<!-- figure .*\n", "", text)
    text = re.sub(r"(?ms)^```sh\n.*?^```\n", "", text)  # They need a clone.
    text = re.sub(r"(?ms)^```math\n(.*?)^```", r"$$\n\1$$", text)
    return re.sub(r"(?<!!)\[([^][]*)\]\((?!https?:)[^)\s]*\)", r"\1", text)


def with_images(text: str) -> str:
    """Markdown that holds its images, as Jupyter and Colab can both show them."""

    def inline(image: re.Match[str]) -> str:
        path = LESSONS / image[2]
        kind = {".svg": "svg+xml", ".png": "png"}[path.suffix]
        content = base64.b64encode(path.read_bytes()).decode()
        return f"![{image[1]}](data:image/{kind};base64,{content})"

    return re.sub(r"!\[([^][]*)\]\(([^)]*)\)", inline, text)


@dataclass
class Notebook:
    name: str
    cells: list = field(default_factory=list)
    source: list[Statement] = field(default_factory=lambda: list(statements("\n".join(IMPORTS))))
    places: dict[str, int] = field(default_factory=dict)  # Where `install` and `rest` stand.

    def add(self, outline: str) -> None:
        for piece in filter(None, map(str.strip, PIECE.split(outline))):
            if piece.startswith("```python"):
                self.cells.append(new_code_cell("\n".join(piece.splitlines()[1:-1])))
            elif piece.startswith("<!--"):
                self.fetch(shlex.split(piece[4:-3]))
            else:  # A heading starts a cell, so that it can be folded and linked to.
                parts = filter(None, re.split(r"(?m)^(?=#+ )", with_images(piece)))
                self.cells += [new_markdown_cell(part.strip()) for part in parts]

    def fetch(self, request: list[str]) -> None:
        match request:
            case ["lesson", *headings]:
                self.add(sections(self.name, headings))
            case ["part", name]:
                self.add((OUTLINES / f"_{name}.txt").read_text(encoding="utf-8"))
            case ["script", file]:
                self.source = read("rl_helpers.py") + read(file) + self.source
            case ["cells", "from", file, *names]:
                self.source += [s for s in read(file) if s.is_import or s.defines & {*names}]
                self.fetch(["cells", *names])
            case ["cells", *names]:
                for name in names:
                    found = [s for s in self.source if name in s.defines and not s.is_import]
                    if not found:
                        raise ValueError(f"{self.name}: the script has no {name}")
                    if name not in self.defined():
                        self.cells.append(new_code_cell(found[0].text))
            case ["install" | "rest" as place]:
                self.places[place] = len(self.cells)
            case _:
                raise ValueError(f"{self.name}: cannot understand <!-- {' '.join(request)} -->")

    def code(self) -> str:
        return "\n".join(cell.source for cell in self.cells if cell.cell_type == "code")

    def defined(self) -> set[str]:
        return {name for each in statements(self.code()) for name in each.defines}

    def missing(self) -> list[Statement]:
        """What the cells use and do not define, and what that uses in turn."""
        defined, wanted = self.defined(), names_used(self.code())
        while True:
            found = [s for s in self.source if s.defines & (wanted - defined)]
            if (more := names_used("\n".join(s.text for s in found))) <= wanted:
                return found
            wanted |= more

    def finish(self) -> nbformat.NotebookNode:
        missing = self.missing()
        if rest := [new_code_cell(s.text) for s in missing if not s.is_import]:
            heading = new_markdown_cell(
                f"### {REST}", metadata={"jp-MarkdownHeadingCollapsed": True}
            )
            self.cells[self.places["rest"] : self.places["rest"]] = [heading, *rest]
        imports = {s.text for s in missing if s.is_import and "rl_helpers" not in s.text}
        self.cells[self.places["install"] : self.places["install"]] = setting_up(imports)
        for index, cell in enumerate(self.cells):
            cell.id = cell.metadata.id = f"cell-{index}"  # Colab reads the second.
        folded = [cell.id for cell in self.cells if cell.source == f"### {REST}"]
        kernel = dict(name="python3", display_name="Python 3", language="python")
        metadata: dict = dict(kernelspec=kernel, colab=dict(collapsed_sections=folded))
        metadata |= dict(accelerator="GPU") if "import ale_py" in imports else {}
        return new_notebook(cells=self.cells, metadata=metadata)


def setting_up(imports: set[str]) -> list[nbformat.NotebookNode]:
    """The install cell and the imports. Gymnasium draws with pygame."""
    modules = {line: re.split(r"[ .]", line)[1] for line in imports}
    packages = {name.replace("_", "-") for name in modules.values()} | {"pillow", "pygame-ce"}
    bounds = re.findall(r"(?m)^([\w-]+)(>=[\d.]+)", (ROOT / "requirements.txt").read_text())
    install = " ".join(f'"{name}{bound}"' for name, bound in bounds if name in packages)
    groups = [["from __future__ import annotations"], [], []]
    for line in sorted(imports, key=lambda line: (line.startswith("from"), line.lower())):
        group = groups[1 if modules[line] in sys.stdlib_module_names else 2]
        start, _, name = line.rpartition(" ")
        if line.startswith("from") and group and group[-1].startswith(start):
            group[-1] += f", {name}"
        else:
            group.append(line)
    return [
        new_code_cell(f"%pip install --quiet {install}", metadata={"tags": ["install"]}),
        new_code_cell("\n\n".join("\n".join(group) for group in groups)),
    ]


def notebook_text(name: str) -> str:
    title = (LESSONS / f"{name}.md").read_text(encoding="utf-8").partition("\n")[0]
    notebook = Notebook(name)
    notebook.add(f"{title}\n\n" + (OUTLINES / f"{name}.txt").read_text(encoding="utf-8"))
    return nbformat.writes(notebook.finish()) + "\n"


def paths() -> list[Path]:
    return [NOTEBOOKS / f"{lesson.stem}.ipynb" for lesson in sorted(LESSONS.glob("[0-9]-*.md"))]


if __name__ == "__main__":
    for path in paths():
        path.write_text(notebook_text(path.stem), encoding="utf-8", newline="\n")
