"""What the search page looks through: each section of a page, and each function of a script."""

import json
from collections.abc import Iterator
from pathlib import Path

from bs4 import BeautifulSoup, Tag

from website.outline import Outline

UNREAD = "script, .headerlink, .ways, .functions, .plumbing, .maths, .play form, .caption, .column"


def words(*parts: Tag) -> str:
    return " ".join(" ".join(part.get_text() for part in parts).split())


def sections(html: str, is_lesson: bool) -> Iterator[dict[str, object]]:
    article = BeautifulSoup(html, "html.parser")
    # A lesson's excerpts are found in their scripts.
    for unread in article.select(UNREAD + ", .code" * is_lesson):
        unread.decompose()
    for block in article.select(".block.definition"):
        for heading in block.select("h3"):
            heading.decompose()
        text = words(*block.select(".prose"))
        yield dict(
            anchor=block["id"], heading=block["id"], text=text, code=words(*block.select(".code"))
        )
    for block in article.select(".part, .switch, .gone, .take-home"):
        block.decompose()
    for section in reversed(article.select("section")):  # The innermost first, so each has its own.
        heading = section.extract().select("h1, h2, h3, h4, h5, h6")[0].extract()
        # A lesson puts a term in bold where it defines it.
        terms = [words(bold) for bold in section.select("strong")] if is_lesson else []
        anchor = "" if heading.name == "h1" else section["id"]
        yield dict(anchor=anchor, heading=words(heading), terms=terms, text=words(section))


def write_index(outline: Outline, bodies: dict[str, str], file: Path) -> None:
    """As a script, since a page that is opened from the disk may not fetch data."""
    titles = {page.name: page.title for page in outline.pages.values()}
    titles |= {script.name: script.path for script in outline.scripts.values()}
    lessons = {outline.pages[path].name for path in outline.lessons}
    found = [
        section | dict(page=f"{name}.html", title=titles[name])
        for name, body in bodies.items()
        for section in sections(body, name in lessons)
    ]
    file.write_text(f"window.SECTIONS = {json.dumps(found)};", encoding="utf-8")
