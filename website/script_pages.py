"""A script's page: its comments beside its code."""

from functools import partial

from dqn_tools.source.definitions import definitions, first_line
from website.addresses import Addresses
from website.annotate import Line, annotate
from website.differences import folded_rows, mark_differences, runs_of
from website.downloads import packages_of, standing_alone
from website.highlight import highlighted, line_html
from website.outline import Outline, Script
from website.prose import prose_html
from website.templating import render


def script_html(outline: Outline, script: Script) -> tuple[str, str]:
    """All but the plumbing, and the plumbing. Only the first is worth searching."""
    addresses = Addresses(outline, script.name)
    link = partial(addresses.of_name, script=script)
    about, parts = annotate(script.source)
    ours = theirs = highlighted(script.source, "python", link)
    gone = []
    if script.parent:
        parent = outline.scripts[script.parent].source
        gone, theirs = mark_differences(parts, annotate(parent)[1]), highlighted(parent, "python")

    def code(line: Line) -> str:
        if line.mark == "removed":
            return line_html(theirs[line.number - 1], line.mark)
        return line_html(ours[line.number - 1], line.mark, line.number)

    values = dict(
        script=script,
        addresses=addresses,
        code=code,
        folded_rows=folded_rows,
        runs_of=runs_of,
        lines={k: f"{first_line(v)}-{v.end_lineno}" for k, v in definitions(script.source).items()},
        text=dict(source=script.source, alone=standing_alone(script.source)),
        packages=packages_of(script.source),
        prose=lambda text: prose_html(text, lambda n: None if n == script.path else link(n)),
    )
    lessons = [outline.pages[path] for path, its in outline.lessons.items() if its is script]
    shown = [part for part in parts if not part.is_plumbing]
    folded = [part for part in parts if part.is_plumbing]
    return (
        render("script.html", about=about, parts=shown, lessons=lessons, gone=gone, **values),
        render("plumbing.html", parts=folded, **values),
    )
