"""Where our pages plug into Sphinx."""

from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

from website import SiteError
from website.downloads import standing_alone
from website.file_pages import file_pages
from website.markup import Markup, raw
from website.outline import Outline, Script
from website.pages import Page
from website.script_pages import script_html
from website.search import write_index

WIDE = {"hide-toc": ""}  # Furo then leaves out "On this page", and our styles take its room.


def toctree(parent: str, pages: Sequence[Page | Script], caption: str = "") -> nodes.compound:
    """These pages' entries in the sidebar. Their order is that of "Next" and "Previous" too."""
    names = [page.name for page in pages]
    tree = addnodes.toctree(parent=parent, entries=[(None, n) for n in names], includefiles=names)
    tree.attributes.update(caption=caption, rawcaption=caption, hidden=True, glob=False)
    return nodes.compound("", tree, classes=["toctree-wrapper"])


class Extension:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.pages = {page.name: page for page in outline.pages.values()}
        self.scripts = {script.name: script for script in outline.scripts.values()}
        self.lesson_of = {deck.name: outline.pages[path] for path, deck in outline.decks.items()}
        self.bodies: dict[str, str] = {}  # The HTML of each page that is searched.

    def connect(self, app: Sphinx) -> None:
        app.connect("doctree-read", self.read, priority=100)  # Before Sphinx gathers the contents.
        app.connect("html-page-context", self.choose_template)
        app.builder.search = False  # type: ignore[attr-defined]  # We have our own.
        app.connect("html-collect-pages", self.more_pages)

    def read(self, app: Sphinx, tree: nodes.document) -> None:
        name = app.env.docname
        if name in self.scripts:
            self.read_script(app, self.scripts[name], tree)
        else:
            self.read_page(self.pages[name], tree)
        if name in self.lesson_of:
            app.env.metadata[name]["orphan"] = True  # Slides are not in the menu.

    def read_page(self, page: Page, tree: nodes.document) -> None:
        try:
            Markup(self.outline, page, tree).apply()
        except SiteError as error:
            raise SiteError(f"{page.path}: {error}") from None
        top = next(tree.findall(nodes.section))
        if page.path == "README.md":
            top += toctree(page.name, self.outline.course, "The course")
            top += toctree(page.name, list(self.scripts.values()), "The scripts, annotated")
            top += toctree(page.name, self.outline.manual, "The manual")
        elif page.children:
            top += toctree(page.name, page.children)

    def read_script(self, app: Sphinx, script: Script, tree: nodes.document) -> None:
        lesson, plumbing = map(raw, script_html(self.outline, script))
        top = next(tree.findall(nodes.section))
        top["classes"].append("script")
        top += [lesson, plumbing]
        app.env.metadata[script.name].update(WIDE)

    def choose_template(self, app: Sphinx, name: str, _: str, context: dict, tree: Any) -> Any:
        if name in self.lesson_of:
            context["lesson"] = self.lesson_of[name].name
            return "slides.html"
        if name in self.pages or name in self.scripts:
            self.bodies[name] = context["body"]
        return None

    def more_pages(self, app: Sphinx) -> Iterator[tuple[str, dict[str, Any], str]]:
        yield "search", {"title": "Search", "meta": WIDE}, "search.html"
        (app.outdir / "_static").mkdir(exist_ok=True)
        write_index(self.outline, self.bodies, app.outdir / "_static/sections.js")
        for name, title, body in file_pages(self.outline, app.outdir):
            yield name, {"title": escape(title), "body": body, "meta": WIDE}, "page.html"
        (app.outdir / "files").mkdir(exist_ok=True)
        for path, script in self.outline.scripts.items():
            (app.outdir / "files" / path).write_bytes(standing_alone(script.source).encode())
