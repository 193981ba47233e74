"""Turn a page that was written for GitHub, once it is parsed, into a page of the site."""

import re
from functools import partial
from html import escape

from docutils import nodes

from website.addresses import Addresses
from website.downloads import ARCHIVE, colab_address
from website.figures import figure_html
from website.highlight import code_block
from website.node import typeset
from website.outline import LESSONS, Outline, Script
from website.pages import Page, linked_path
from website.prose import preformatted
from website.templating import render

WORDY = 60  # Characters in a cell.


def raw(html: str) -> nodes.raw:
    return nodes.raw("", html, format="html")


def comment(node: nodes.Node | None) -> str:
    """What an HTML comment says. Nothing, for any other node."""
    found = isinstance(node, nodes.raw) and re.fullmatch(r"<!--(.*)-->\s*", node.astext(), re.S)
    return found[1].strip() if found else ""


class Markup:
    def __init__(self, outline: Outline, page: Page, tree: nodes.document) -> None:
        self.outline, self.page, self.tree = outline, page, tree
        self.addresses = Addresses(outline, page.name)
        self.script = outline.lessons.get(page.path)
        self.top = next(tree.findall(nodes.section))

    def apply(self) -> None:
        self.headings()
        self.drop_trail()
        self.links()
        self.maths()
        self.names()
        self.code()
        self.tables()
        self.captions()
        self.figures()
        self.additions()

    def headings(self) -> None:
        """Give each the anchor that it has on GitHub, and no other."""
        for section in self.tree.findall(nodes.section):
            section["ids"] = [section["slug"]] if "slug" in section else section["ids"]

    def drop_trail(self) -> None:
        """Drop a lesson's "Before · Lessons · Next" line: the theme has its own."""
        first = self.top.next_node(nodes.paragraph)
        if first and self.page in self.outline.course and " · " in first.astext():
            hrefs = [link.get("refuri", "") for link in first.findall(nodes.reference)]
            if LESSONS in [linked_path(self.outline.root, self.page.path, h) for h in hrefs]:
                first.parent.remove(first)

    def links(self) -> None:
        for link in self.tree.findall(nodes.reference):
            if "refuri" in link:
                link["refuri"] = self.addresses.of_link(self.page.path, link["refuri"])

    def maths(self) -> None:
        """Typeset both of GitHub's forms: a fence of `math`, and $`...`$ within a line."""
        found: list[nodes.Element] = [
            block for block in self.tree.findall(nodes.literal_block) if block["language"] == "math"
        ]
        for code in list(self.tree.findall(nodes.literal)):
            parent, at = code.parent, code.parent.index(code)
            before = str(parent[at - 1]) if at else ""
            after = str(parent[at + 1]) if at + 1 < len(parent) else ""
            if before.endswith("$") and after.startswith("$"):
                parent[at - 1], parent[at + 1] = nodes.Text(before[:-1]), nodes.Text(after[1:])
                found.append(code)
        formulas = [(node.astext(), isinstance(node, nodes.literal_block)) for node in found]
        for node, (_, alone), html in zip(found, formulas, typeset(formulas), strict=True):
            node.parent.replace(node, raw(f'<div class="maths">{html}</div>' if alone else html))

    def names(self) -> None:
        """Link `c51.py` to its page and, in a lesson, `td_target` to that function."""
        for code in list(self.tree.findall(nodes.literal)):
            href = self.addresses.of_name(code.astext(), self.script)
            if href and isinstance(code.parent, nodes.paragraph):
                link = nodes.reference("", "", code.deepcopy(), refuri=href, classes=["quiet"])
                code.parent.replace(code, link)

    def source(self, request: str) -> tuple[str, Script | None]:
        """A caption and the script for an excerpt, from what docs/refresh.py was asked for."""
        match request.split():
            case ["code", file, name, "from", *_]:
                before, names = "", [name]
            case ["code", file, *names]:
                before = ""
            case ["diff", parent, file, *names]:
                before = f"{escape(parent)} → "
            case _:
                return "", None
        script = self.outline.scripts.get(file)
        links = [(n, script and self.addresses.of_path(file, n)) for n in names]
        shown = [f'<a href="{to}">{escape(n)}</a>' if to else escape(n) for n, to in links]
        return f"<b>{before}{escape(file)}</b> {', '.join(shown)}", script

    def code(self) -> None:
        for block in list(self.tree.findall(nodes.literal_block)):
            caption, script = self.source(comment(block.previous_sibling()))
            link = partial(self.addresses.of_name, script=script)
            html = code_block(block.astext(), block["language"], link, caption)
            if (
                "/recipes/" in self.page.path
                and " = " in block.astext()
                and block["language"] != "diff"
            ):
                html = preformatted(block.astext().splitlines())  # As in a script's docstring.
            block.parent.replace(block, raw(html))

    def tables(self) -> None:
        """On a phone, a table that holds sentences is stacked, with a label in each cell."""
        for table in self.tree.findall(nodes.table):
            head, *rows = [list(row.findall(nodes.entry)) for row in table.findall(nodes.row)]
            if any(len(cell.astext()) > WORDY for row in rows for cell in row):
                table["classes"].append("wordy")
                for label, *cells in zip(head, *rows, strict=True):
                    for cell in (cell for cell in cells if cell.astext() and label.astext()):
                        cell.insert(0, raw(f'<span class="column">{escape(label.astext())}</span>'))

    def captions(self) -> None:
        """An image that stands alone gets its description as a caption."""
        for image in list(self.tree.findall(nodes.image)):
            holder = image.parent
            if isinstance(holder, nodes.paragraph) and len(holder.children) == 1:
                caption = raw(f'<p class="caption" aria-hidden="true">{escape(image["alt"])}</p>')
                picture = nodes.container("", image, caption, classes=["picture"])
                holder.parent.replace(holder, picture)

    def figures(self) -> None:
        for node in list(self.tree.findall(nodes.raw)):
            match comment(node).split():
                case ["figure", *name]:
                    node.parent.replace(node, raw(figure_html(self.outline, " ".join(name))))
                case [_, *_]:
                    node.parent.remove(node)

    def additions(self) -> None:
        """What only the site has: the ways in on the front page, and the links to slides."""
        lessons = [self.outline.pages[path] for path in self.outline.lessons]
        values: dict = dict(addresses=self.addresses, lessons=lessons, decks=self.outline.decks)
        if self.page.path == "README.md":
            self.top["classes"].append("front")
            agent = figure_html(self.outline, "cartpole")
            self.top.insert(2, raw(render("front.html", archive=ARCHIVE, **values) + agent))
        elif self.page.path == LESSONS:
            table = next(self.top.findall(nodes.table))
            table.parent.insert(table.parent.index(table) + 1, raw(render("decks.html", **values)))
        elif self.page in lessons:
            notebook = next((path for path in self.page.links if path.endswith(".ipynb")), "")
            colab = notebook and colab_address(self.outline.repository, notebook)
            values |= dict(deck=self.outline.decks.get(self.page.path), script=self.script)
            html = render("lesson.html", notebook=notebook, colab=colab, **values)
            self.top.insert(1, raw(html))
