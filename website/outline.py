"""Which pages the site has, and in what order. It is all read from the Markdown's own links."""

import ast
from dataclasses import dataclass
from pathlib import Path

from dqn_tools.source.scripts import NAMES
from website import SiteError
from website.pages import Cell, Page, read_page, read_text

LESSONS = "docs/lessons/README.md"


@dataclass
class Script:
    path: str
    source: str
    parent: str | None = None

    @property
    def name(self) -> str:
        """Its address on the site, without .html."""
        return f"scripts/{self.path.removesuffix('.py')}"


@dataclass
class Outline:
    """The dicts are keyed by paths from the repository's top folder."""

    root: Path
    pages: dict[str, Page]
    scripts: dict[str, Script]
    lessons: dict[str, Script | None]  # The script that each is about.
    course: list[Page]
    manual: list[Page]
    decks: dict[str, Page]  # The slides of each lesson that has them.
    repository: str  # Its address, if that is known.


def rows_of(page: Page, label: str) -> list[list[Cell]]:
    """The rows of the table that has this heading above it, or this as its first column."""
    for table in page.tables:
        if label in (table.heading, table.header[0]):
            return table.rows
    raise SiteError(f'{page.path} needs a table headed "{label}": the navigation is read from it.')


def read_script(root: Path, path: str, parent: str | None) -> Script:
    source = read_text(root, path)
    try:
        ast.parse(source)
    except SyntaxError as error:
        raise SiteError(f"{path}:{error.lineno}: {error.msg}") from None
    return Script(path, source, parent)


def read_scripts(root: Path, readme: Page) -> dict[str, Script]:
    parents = {row[0].text: row[1].text or None for row in rows_of(readme, "Script")}
    paths = [f"{name}.py" for name in NAMES]
    if set(parents) != set(paths) or set(parents.values()) - {None, *paths}:
        raise SiteError("README.md's table of scripts must list each once, and then its parent.")
    parents["rl_helpers.py"] = None
    return {path: read_script(root, path, parent) for path, parent in parents.items()}


def adopt(waiting: dict[str, Page], placed: list[Page]) -> None:
    """Put each page under one that links to it: if there is a choice, one that it links back to."""
    while found := [p for p in waiting.values() if any(p.path in q.links for q in placed)]:
        for page in found:
            hosts = {host.path: host for host in placed if page.path in host.links}
            host = hosts[next(path for path in [*page.links, *hosts] if path in hosts)]
            host.children.append(waiting.pop(page.path))
        placed = placed + found


def read_outline(root: Path, repository: str = "") -> Outline:
    files = [*root.glob("*.md"), *root.glob("docs/**/*.md"), *root.glob("experiments/README.md")]
    paths = sorted(file.relative_to(root).as_posix() for file in files)
    for path in {"README.md", LESSONS} - set(paths):
        raise SiteError(f"{root} has no {path}.")
    pages = {path: read_page(root, path) for path in paths}
    waiting = {path: page for path, page in pages.items() if path != "README.md"}

    def take(links: list[str]) -> list[Page]:
        return [waiting.pop(path) for path in links if path in waiting]

    readme, index = pages["README.md"], pages[LESSONS]
    scripts = read_scripts(root, readme)
    rows = rows_of(index, "Lesson")
    if not all(row[0].links and row[0].links[0] in pages for row in rows):
        raise SiteError(f"each row of the table in {LESSONS} must begin with a link to a lesson.")
    lessons = {row[0].links[0]: scripts.get(row[1].text) for row in rows}
    course = take([LESSONS, *lessons, *(p for p in index.links if p.startswith("docs/lessons/"))])

    slides = {path: path.replace("docs/lessons/", "docs/slides/") for path in lessons}
    decks = {lesson: waiting.pop(path) for lesson, path in slides.items() if path in waiting}

    rows = rows_of(readme, "Documentation")
    firsts, manual = [take(row[0].links) for row in rows], []
    for row, first in zip(rows, firsts, strict=True):
        others = take([link for cell in row[1:] for link in cell.links])
        manual += first or others
        if first:
            first[-1].children += others

    adopt(waiting, [*manual, *(child for page in manual for child in page.children), *course])
    manual += take(readme.links)
    if lost := [path for path in waiting if path.startswith("docs/")]:
        advice = "Link to it from README.md's Documentation table, or from a page that is in it."
        raise SiteError(f"no page links to {', '.join(lost)}, so it has no place. {advice}")
    pages = {path: page for path, page in pages.items() if path not in waiting}
    return Outline(root, pages, scripts, lessons, course, manual, decks, repository)
