"""Mark in an annotated script what is not as in its parent."""

from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import groupby

from website.annotate import Block, Line, Part, Row

WORTH_FOLDING = 4  # Unchanged lines in a row.


def rows_by_name(parts: list[Part]) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    for part in parts:
        for block in part.blocks:
            found.setdefault(block.name, []).extend(block.rows)
    return found


def code_of(rows: list[Row]) -> list[tuple[Row, Line]]:
    return [(row, line) for row in rows for line in row.lines if line.text.strip()]


def likeness(old: str, new: str) -> float:
    """From 0 to 1, and 1 more if they begin with the same word."""
    same_start = old.split()[0] == new.split()[0]
    return SequenceMatcher(None, old.strip(), new.strip()).ratio() + same_start


def mark_rows(ours: list[Row], theirs: list[Row]) -> None:
    known = [row.prose.split() for row in theirs]
    for row in ours:
        row.reworded = bool(row.prose) and row.prose.split() not in known

    old, new = code_of(theirs), code_of(ours)
    texts = [line.text for _, line in old], [line.text for _, line in new]
    matcher = SequenceMatcher(None, *texts, autojunk=False)
    for verb, old_start, old_end, start, end in matcher.get_opcodes():
        if verb == "equal":
            continue
        for _, line in new[start:end]:
            line.mark = "added"
        # What was removed goes just above what took its place, or else below what it followed.
        below = start == end and start > 0
        at = start - below
        for _, gone in reversed(old[old_start:old_end]) if below else old[old_start:old_end]:
            scores = [likeness(gone.text, line.text) for _, line in new[at:end]]
            if not below and max(scores, default=0) > 0.5:
                at += scores.index(max(scores))
            row, neighbour = new[at]
            row.lines.insert(row.lines.index(neighbour) + below, replace(gone, mark="removed"))


def mark_differences(child: list[Part], parent: list[Part]) -> list[str]:
    """Compare each block with its namesake. Returns the names that only the parent has."""
    ours, theirs = rows_by_name(child), rows_by_name(parent)
    for name, rows in ours.items():
        mark_rows(rows, theirs.get(name, []))
    return [name for name in theirs if name and name not in ours]


def folded_rows(block: Block) -> Iterator[tuple[int, list[Row]]]:
    """Runs of a block's rows, each with the number of lines that the switch hides of it."""
    for shown, run in groupby(block.rows, lambda row: row.differs or row is block.rows[0]):
        count = len(code_of(rows := list(run)))
        yield count * (block.differs and not shown and count >= WORTH_FOLDING), rows


def runs_of(part: Part) -> list[tuple[bool, list[Block]]]:
    """Runs of a part's blocks, each with whether they differ."""
    return [(differs, list(run)) for differs, run in groupby(part.blocks, lambda b: b.differs)]
