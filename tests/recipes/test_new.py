"""`new`, the format of recipes, and that they all build."""

import ast
import itertools
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from recipe_support import made
from support import ROOT, same_weights, tiny_run

import dqn_tools.recipes
from dqn_tools.recipes import RECIPES, build, read_recipe
from dqn_tools.recipes.hunks import apply, read_hunks
from dqn_tools.source.definitions import definitions, split
from dqn_tools.source.scripts import NAMES

SOURCE = """\
class Args:
    size: int = 1
    "How large."
    rate: float = 2.0


SIZES = {
    1: "small",
}


def area(size):
    # Why.
    side = size  # In metres.

    # And why.
    return side * side


def other(size):
    side = size
"""


def patched(text):
    (hunk,) = read_hunks(text)
    return apply(SOURCE, hunk)


@pytest.mark.parametrize(
    ("hunk", "old", "new"),
    [
        ("in area\n-    side = size\n+    side = 2", "size  # In metres.", "2"),
        ("in area\n     side = ...\n+    side += 1", "metres.\n", "metres.\n    side += 1\n"),
        ("in area\n+    side += 1\n     return ...", "    # And", "    side += 1\n    # And"),
        ("in area\n-    # ...\n     side = size", "    # Why.\n", ""),
        ("remove Args.size", '    size: int = 1\n    "How large."\n', ""),
        ("after Args.size\n+    more: int = 3", 'large."\n', 'large."\n    more: int = 3\n'),
        ("before other\n+def new(): ...", "def other", "def new(): ...\n\n\ndef other"),
        ("after SIZES\n+SIZES[2] = 'large'", "}\n", "}\nSIZES[2] = 'large'\n"),
        ("remove other", "\n\ndef other(size):\n    side = size\n", ""),
    ],
)
def test_a_hunk_changes_what_it_names_and_nothing_else(hunk, old, new):
    assert SOURCE.count(old) == 1 and patched(f"@@ {hunk}") == SOURCE.replace(old, new)


@pytest.mark.parametrize(
    "hunk", ["in *\n-    side = size", "in area\n-    side = 3", "remove gone"]
)
def test_a_hunk_must_fit_in_exactly_one_place(hunk):
    with pytest.raises(ValueError, match="has (it|no) "):
        patched(f"@@ {hunk}")


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_suits_each_script_or_says_why_not_and_names_its_paper(name):
    recipe = read_recipe(name)
    assert sorted([*recipe.scripts, *" ".join(recipe.not_for).split()]) == sorted(NAMES)
    assert re.search(r'Paper: .* (19|20)\d\d, "', recipe.about)
    assert all(hunk.only_if | hunk.unless <= {*NAMES, *RECIPES} for hunk in recipe.hunks)


def choices(script):
    """No recipe, each alone, each pair, and as many as will go together."""
    names = [name for name in RECIPES if script in read_recipe(name).scripts]
    found = [choice for count in (0, 1, 2) for choice in itertools.combinations(names, count)]
    for order in (names, names[::-1]):
        most = ()
        for name in order:
            most += (name,) * combine([*most, name])
        found.append(most)
    return list(filter(combine, found))


def combine(names):
    return not any(read_recipe(name).not_with.keys() & {*names} for name in names)


def test_every_combination_builds_keeps_the_part_below_the_banner_and_passes_ruff():
    for script in NAMES:
        plumbing = split((ROOT / f"{script}.py").read_text(encoding="utf-8"))[1]
        for i, choice in enumerate(choices(script)):
            source = build(script, choice)
            assert source.endswith(plumbing) and source == build(script, choice[::-1])
            assert not re.search(r"(?m)^(from|import) (rl_helpers|dqn_tools)", source)
            Path(f"{script}_{i}.py").write_text(source, encoding="utf-8")
    for words in (["check"], ["format", "--diff"]):
        command = [sys.executable, "-m", "ruff", *words, "--config", ROOT / "pyproject.toml", "."]
        result = subprocess.run(command, capture_output=True, encoding="utf-8")
        assert result.returncode == 0, result.stdout


def test_no_recipe_defines_a_homework_extension():
    texts = [p.read_text(encoding="utf-8") for p in ROOT.glob("dqn_tools/teaching/**/*.extension")]
    names = [name for text in texts for name in definitions(text)]
    patches = "".join(x for n in RECIPES for hunk in read_recipe(n).hunks for x in hunk.lines)
    assert names and not [name for name in names if name in patches]


@pytest.mark.parametrize("script", ["dqn_per", "c51"], indirect=True)
def test_a_plain_copy_needs_no_helpers_and_learns_as_its_parent_does(script, monkeypatch):
    parent = tiny_run(script)
    monkeypatch.setitem(sys.modules, "rl_helpers", None)
    assert same_weights(tiny_run(made(script.__name__)), parent)


def test_the_docstring_says_what_the_script_is(tool):
    words = "--from double_dqn.py --with dueling --with action-masks dueling".split()
    assert tool("new", "my folder/idea.py", *words)[0] == 0
    docstring = ast.get_docstring(ast.parse(Path("my folder/idea.py").read_bytes()))
    assert docstring.startswith("A copy of double_dqn.py with dueling + action-masks.\n")
    assert "Wang et al. 2016" in docstring and "van Hasselt" in docstring


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("mine.py --from dqn", "exists already"),
        ("idea --from dqn", "must end in .py"),
        ("random.py --from dqn", "would hide"),
        ("idea.py --from ppo", "must be one of dqn, double_dqn"),
        ("idea.py --from c51.py", "no longer fits"),
        ("idea.py --from dqn --with duelling", "There are: action-input"),
        ("idea.py --from dqn --with ../hunks", "there is no recipe"),
        ("idea.py --from dqn --with quantiles", "Use --from c51"),
        ("idea.py --from dqn --with dueling action-input", "must not see the action"),
        ("idea.py --from dqn --with action-input dueling", "must not see the action"),
    ],
)
def test_a_refusal_gives_its_reason_and_changes_nothing(tool, words, message):
    for name in ("mine.py", "c51.py"):
        Path(name).write_text("mine")
    status, _, err = tool("new", *words.split())
    assert status == 1 and message in err
    assert [path.read_text() for path in Path().iterdir()] == ["mine", "mine"]


def test_recipes_are_added_to_a_users_own_script_with_its_edits(tool):
    source = build("c51", ["quantiles"]).replace("gamma: float = 0.99", "gamma: float = 0.5")
    Path("mine.py").write_text(source, encoding="utf-8")
    assert (
        tool("new", "both.py", "--from", "mine.py", "--with", "action-masks", "quantiles")[0] == 0
    )
    expected = build("c51", ["quantiles", "action-masks"]).replace("float = 0.99", "float = 0.5")
    ours, theirs = (ast.parse(text).body[1:] for text in (Path("both.py").read_bytes(), expected))
    assert [*map(ast.dump, ours)] == [*map(ast.dump, theirs)]


def test_recipes_outlast_new_comments_and_name_the_code_that_they_miss(tool, monkeypatch):
    names = ["munchausen", "convolutions", "dueling", "action-masks"]
    expected = ast.dump(ast.parse(build("dqn", names)))
    source = Path(shutil.copy(ROOT / "dqn.py", ".")).read_text(encoding="utf-8")
    monkeypatch.setattr(dqn_tools.recipes, "ROOT", Path())
    Path("dqn.py").write_text(re.sub(r"  # .*", "  # Reworded.", source), encoding="utf-8")
    assert ast.dump(ast.parse(build("dqn", names))) == expected

    Path("dqn.py").write_text(source.replace("width", "breadth"), encoding="utf-8")
    status, _, err = tool("new", "idea.py", "--from", "dqn", "--with", "dueling")
    assert status == 1 and "QNetwork.__init__ must have" in err and not Path("idea.py").exists()
