"""Code as HTML, a line at a time, so that lines can be marked, moved and wrapped."""

import re
from collections.abc import Callable
from functools import cache
from html import escape
from typing import Any

from pygments.lexers import get_lexer_by_name
from pygments.token import Token
from pygments.util import ClassNotFound

Linker = Callable[[str], str | None]  # A name's link, if it has one.
CLASSES = [  # The first that fits counts.
    (Token.Comment, "comment"),
    (Token.String.Doc, "comment"),
    (Token.String, "string"),
    (Token.Number, "number"),
    (Token.Keyword, "keyword"),
    (Token.Operator.Word, "keyword"),
    (Token.Name.Function, "defined"),
    (Token.Name.Class, "defined"),
    (Token.Name.Decorator, "builtin"),
    (Token.Name.Builtin.Pseudo, ""),
    (Token.Name.Builtin, "builtin"),
]


@cache
def style_of(kind: Any) -> str:
    return next((name for family, name in CLASSES if kind in family), "")


@cache  # A parent is shown again on each of its children's pages.
def tokens_of(code: str, language: str) -> list[tuple[Any, str]]:
    try:
        lexer = get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:  # GitHub shows these as plain text too.
        lexer = get_lexer_by_name("text", stripnl=False)
    return list(lexer.get_tokens(code))


def highlighted(code: str, language: str, link: Linker = lambda name: None) -> list[str]:
    """One piece of HTML for each line of the code."""
    lines, tokens = [""], tokens_of(code, language)
    texts = ["", *(text for _, text in tokens), ""]
    for before, (kind, text), after in zip(texts, tokens, texts[2:], strict=False):
        # Only a call or a class: a variable or an attribute may share a function's name.
        refers = kind is Token.Name and before != "." and (after == "(" or text[0].isupper())
        style, href = style_of(kind), link(text) if refers else None
        for index, piece in enumerate(escape(text, quote=False).split("\n")):
            lines += [""] * (index > 0)
            if href:
                piece = f'<a href="{escape(href)}" tabindex="-1">{piece}</a>'
            lines[-1] += f'<span class="{style}">{piece}</span>' if style and piece else piece
    return lines[:-1]


def line_html(html: str, mark: str = "", number: int | None = None) -> str:
    """`mark` is "added", "removed", "hunk" or nothing. With a number, #L12 leads to it."""
    tag = {"added": "ins", "removed": "del"}.get(mark, "span")
    classes, place = f"line {mark}".strip(), f' id="L{number}"' if number else ""
    text = re.sub(r"<[^>]*>", "", html)
    if indent := len(text) - len(text.lstrip(" ")):  # What wraps must stay to the right of this.
        place += f' style="--indent:{indent}"'
    return f'<{tag} class="{classes}"{place}>{html}\n</{tag}>'


def fragment(lines: list[str], link: Linker) -> list[str]:
    """Highlight lines of Python that may begin or end in the middle of a docstring."""
    text = "".join(f"{line}\n" for line in lines)
    first = next((line.strip() for line in lines if '"""' in line), "")
    begins_inside = first.endswith('"""') and first.count('"""') == 1 and "= " not in first
    text = '"""\n' * begins_inside + text
    text += '"""\n' * (text.count('"""') % 2)
    return highlighted(text, "python", link)[begins_inside:][: len(lines)]


def diff_lines(diff: str, link: Linker) -> list[str]:
    """A diff of Python, in Python's colours."""
    found = []
    diff = re.sub(r"\A--- .*\n\+\+\+ .*\n", "", diff)
    for piece in re.split(r"(?m)^(@@.*)\n", diff):
        if piece.startswith("@@"):
            found.append(line_html(escape(piece.strip("@ ")), "hunk"))
            continue
        lines = piece.rstrip("\n").splitlines()
        old = iter(fragment([line[1:] for line in lines if line[:1] != "+"], link))
        new = iter(fragment([line[1:] for line in lines if line[:1] != "-"], link))
        for line in lines:
            if line[:1] == "+":
                found.append(line_html(next(new), "added"))
            elif line[:1] == "-":
                found.append(line_html(next(old), "removed"))
            else:
                next(old)
                found.append(line_html(next(new)))
    return found


def code_block(code: str, language: str, link: Linker, caption: str = "") -> str:
    """An excerpt or a command, as it stands in a page of the Markdown."""
    if language == "diff":
        lines = diff_lines(code, link)
    else:
        lines = [line_html(line) for line in highlighted(code, language, link)]
    caption = caption and f'<div class="source">{caption}</div>'
    pre = f'<pre tabindex="0">{"".join(lines)}</pre>'
    return f'<div class="code" data-language="{escape(language)}">{caption}{pre}</div>'
