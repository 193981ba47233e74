"""`new`: a script of your own to edit, from one of the course's and any recipes."""

import argparse
import os
import sys
from pathlib import Path

from dqn_tools import ToolError
from dqn_tools.common import writing
from dqn_tools.recipes import RECIPES, build, read_recipe
from dqn_tools.shell import quoted
from dqn_tools.source.scripts import NAMES, ROOT

LIBRARIES = {"ale_py", "filelock", "gymnasium", "numpy", "tensorboard", "torch", "tqdm", "tyro"}
LIBRARIES |= {"dqn_tools", "rl_helpers", *sys.stdlib_module_names}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="the .py file to write; it must not exist")
    parser.add_argument(
        "--from", dest="script", required=True, help=f"your own .py file, or {', '.join(NAMES)}"
    )
    parser.add_argument(
        "--with",
        dest="recipes",
        metavar="RECIPE",
        action="extend",
        nargs="+",
        default=[],
        help="recipes to apply, in any order",
    )
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    rows = [f"  {name:16}{read_recipe(name).summary}" for name in sorted(RECIPES)]
    parser.epilog = "\n".join(["recipes:", *rows])


def starting_point(text: str) -> str | Path:
    """The name of one of the course's scripts, or the path of a user's own."""
    path = Path(text)
    if path.suffix == ".py" and path.is_file():
        same = [name for name in NAMES if path.read_bytes() == (ROOT / f"{name}.py").read_bytes()]
        return same[0] if same else path
    return path.stem if path.suffix == ".py" and path.stem in NAMES else text


def main(options: argparse.Namespace) -> int:
    path = options.file
    if path.suffix != ".py":
        raise ToolError(f"the new script's name must end in .py, unlike {path}.")
    if path.stem in LIBRARIES:
        raise ToolError(f"{path.name} would hide Python's module {path.stem}. Choose another name.")
    if os.path.lexists(path):
        raise ToolError(f"{path} exists already, and is left as it is. Choose another name.")
    text = build(starting_point(options.script), options.recipes)
    with writing(path) as partial:
        partial.write_bytes(text.encode())
    print(f"Wrote {path}. To see its flags: {quoted('python', str(path), '--help')}")
    return 0
