"""What a visitor takes home: the course as a zip, a script that runs alone, and links to both."""

import os
import re
import subprocess
import zipfile
from contextlib import suppress
from pathlib import Path

from dqn_tools.recipes import with_helpers
from dqn_tools.source.definitions import split
from dqn_tools.source.scripts import NAMES

ARCHIVE = "deep-q-course.zip"
# Only these are published, so that an instructor's marks or runs in the top folder never are.
FILES = [*(f"{name}.py" for name in NAMES), "rl_helpers.py", "README.md", "CHANGELOG.md", "LICENSE"]
FILES += ["CONTRIBUTING.md", "Makefile", "pyproject.toml", "requirements.txt", "constraints.txt"]
FOLDERS = ["docs", "dqn_tools", "experiments", "maintenance", "tests", "website", ".ci", ".github"]
MADE = {"__pycache__", "node_modules", ".ipynb_checkpoints"}


def write_archive(root: Path, out: Path) -> None:
    paths = [root / name for name in FILES if (root / name).is_file()]
    for top in FOLDERS:
        for folder, inside, files in os.walk(root / top):
            inside[:] = sorted(set(inside) - MADE)
            paths += [Path(folder, name) for name in sorted(files)]
    with zipfile.ZipFile(out / ARCHIVE, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as file:
        for path in paths:
            file.write(path, Path(ARCHIVE).stem / path.relative_to(root))


def standing_alone(source: str) -> str:
    """A script with what it imports from rl_helpers.py copied in."""
    if "\nfrom rl_helpers import" not in source:
        return source
    lesson, below_banner = split(source)
    return with_helpers(lesson) + below_banner


def packages_of(source: str) -> list[str]:
    """Those in a script's header."""
    return re.findall(r'"(.+?)"', source.partition("dependencies = [")[2].partition("]")[0])


def github_address(root: Path) -> str:
    """The repository's address, if it is cloned from GitHub. Never with a name or a token in it."""
    with suppress(OSError):
        command = ["git", "-C", str(root), "config", "remote.origin.url"]
        origin = subprocess.run(command, capture_output=True, text=True).stdout.strip()
        if found := re.search(r"[/@]github\.com[:/]([\w.-]+/[\w.-]+?)(\.git)?/?$", origin):
            return f"https://github.com/{found[1]}"
    return ""


def colab_address(repository: str, path: str) -> str:
    """Colab opens notebooks from GitHub, and from no other host."""
    name = repository.removeprefix("https://github.com/").rstrip("/")
    on_github = repository.startswith("https://github.com/")
    return f"https://colab.research.google.com/github/{name}/blob/main/{path}" if on_github else ""
