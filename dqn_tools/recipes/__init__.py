"""Recipes: short patches that each add one idea to the course's scripts.

NAME.recipe begins with the fields of `Recipe`, in TOML. Its hunks follow: see hunks.py.
"""

import re
import textwrap
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from dqn_tools import ToolError
from dqn_tools.recipes.hunks import Hunk, apply, lines_of, read_hunks, span
from dqn_tools.source.definitions import split
from dqn_tools.source.identity import read_source
from dqn_tools.source.scripts import NAMES, ROOT

# They are applied in this order, whatever order they are asked for in.
RECIPES = [
    "quantiles",
    "iql",
    "munchausen",
    "convolutions",
    "action-input",
    "dueling",
    "staged-epsilon",
    "history",
    "hindsight",
    "vector-envs",
    "action-masks",
    "self-play",
    "shifts",
]


@dataclass(frozen=True)
class Recipe:
    summary: str
    about: str  # The idea and its paper, for the script's docstring and the docs.
    scripts: list[str]  # The docs show it applied to the first.
    hunks: list[Hunk]
    needs: list[str] = field(default_factory=list)  # Recipes that come with it.
    not_for: dict[str, str] = field(default_factory=dict)  # Scripts, with spaces between -> why.
    not_with: dict[str, str] = field(default_factory=dict)  # Another recipe -> why.


@cache
def read_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        raise ToolError(f"there is no recipe {name}. There are: {', '.join(sorted(RECIPES))}.")
    text = Path(__file__).with_name(f"{name}.recipe").read_text(encoding="utf-8")
    return Recipe(**tomllib.loads(text.partition("\n@@")[0]), hunks=read_hunks(text))


def check_choice(script: str, names: list[str]) -> None:
    """Refuse, with the reason, recipes that do not suit this script or each other."""
    if script not in NAMES:
        raise ToolError(f"--from must be one of {', '.join(NAMES)}, not {script}.")
    for name, recipe in {name: read_recipe(name) for name in names}.items():
        for scripts, why in recipe.not_for.items():
            if script in scripts.split():
                choices = " or ".join(recipe.scripts)
                raise ToolError(f"{name} is not for {script}.py: {why} Use --from {choices}.")
        for other, why in recipe.not_with.items():
            if other in names:
                raise ToolError(f"{name} and {other} do not combine: {why}")


def with_helpers(lesson: str) -> str:
    """Copy in what the lesson imports from rl_helpers.py, unless a recipe has made it idle."""
    if not (line := re.search(r"\nfrom rl_helpers import (.+)\n", lesson)):
        return lesson
    helpers = (ROOT / "rl_helpers.py").read_text(encoding="utf-8")
    used = [name for name in line[1].split(", ") if f"{name}(" in lesson]
    copied = [lines_of(helpers, span(helpers, name)) for name in used]
    lesson = lesson.replace(line[0], "")
    if "NDArray" in "".join(copied):
        typing = "from numpy.typing import ArrayLike, NDArray\n"
        lesson = lesson.replace("\nfrom torch import", f"\n{typing}from torch import", 1)
    above, gap, limits = lesson.rpartition("\n\n\n")  # They go after the last function.
    note = "# Copied from rl_helpers.py, so that this file stands alone.\n"
    return gap.join([above, *(note + text for text in copied), limits])


def introduction(script: str, names: list[str]) -> str:
    """What the new script's docstring says before its parent's."""
    title = f"A copy of {script}.py{' with ' * bool(names)}{' + '.join(names)}."
    parts = [textwrap.fill(title, 96, break_on_hyphens=False)]
    parts.append("It was written by `python -m dqn_tools new`, and is yours to edit.")
    parts += [
        f"{name}: {read_recipe(name).summary}.\n\n{read_recipe(name).about}" for name in names
    ]
    parts.append(f"The rest of this docstring is about {script}.py itself, before any change.")
    return "".join(f"{part.strip()}\n\n" for part in parts)


def ancestry(source: str) -> tuple[str, list[str]]:
    """The course's script that a user's names or is most like, and the recipes that it names."""
    lines = set(source.splitlines())
    texts = {name: (ROOT / f"{name}.py").read_text(encoding="utf-8") for name in NAMES}
    said = [name for name in NAMES if f"A copy of {name}.py" in source] or NAMES
    parent = min(said, key=lambda name: len(lines ^ set(texts[name].splitlines())))
    return parent, [name for name in RECIPES if f"{name}: {read_recipe(name).summary}." in source]


def build(script: str | Path, names: Iterable[str] = ()) -> str:
    """The text of a script, the course's or a user's, with these recipes. It stands alone."""
    path, had = script if isinstance(script, Path) else ROOT / f"{script}.py", list[str]()
    if isinstance(script, Path):
        script, had = ancestry(read_source(path))
    check_choice(script, [*had, *(names := list(names))])
    names += [other for name in names for other in read_recipe(name).needs]
    names = [name for name in RECIPES if name in names and name not in had]
    try:
        lesson, below_banner = split(read_source(path))
        for hunk in (hunk for name in names for hunk in read_recipe(name).hunks):
            if hunk.is_for({script, *had, *names}):
                lesson = apply(lesson, hunk)
        lesson = with_helpers(lesson)
    except (SyntaxError, ValueError) as error:
        problem = f"{path} has been edited, and no longer fits: {error}"
        advice = f"Start again from the course's own {script}.py, and repeat your edits."
        raise ToolError(f"{problem}. {advice}") from None
    return lesson.replace('\n"""', '\n"""' + introduction(path.stem, names), 1) + below_banner
