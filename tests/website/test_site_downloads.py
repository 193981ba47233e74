"""What a visitor copies or downloads from the site must run."""

import ast
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from site_support import lesson, needs_browser

from dqn_tools.source.definitions import definitions
from website import ROOT, downloads

pytest_plugins = ["site_support"]
pytestmark = needs_browser
# Notes what would go to the clipboard.
CLIPBOARD = """() => {
  navigator.clipboard.writeText = async (text) => { window.copied = text; };
  addEventListener("copy", (copy) => { window.copied = copy.clipboardData.getData("text/plain"); });
}"""


@pytest.mark.parametrize("name", ["c51", "dqn_per", "rainbow_atari"])
def test_a_downloaded_script_stands_alone_and_its_page_names_the_packages(visit, site, name):
    page = visit(f"scripts/{name}.html")
    href = page.get_by_role("link", name="Download", exact=True).get_attribute("href")
    source = (site / "scripts" / href).read_text(encoding="utf-8")
    assert "\nfrom rl_helpers import" not in source
    assert {"SumTree", "project_distribution"} & set(definitions(source))
    install = page.locator(".take-home pre").inner_text()
    assert 'pip install "filelock' in install and ("ale-py" in install) == ("atari" in name)


def test_a_downloaded_script_trains_with_no_other_file(site):
    code = "import runpy, sys; sys.modules['rl_helpers'] = None; sys.argv[:1] = [];"
    code += "runpy.run_path(sys.argv[0], run_name='__main__')"
    command = [sys.executable, "-c", code, site / "files/c51.py", "--total-timesteps", "1010"]
    assert b"Greedy return" in subprocess.check_output(command)


def test_what_is_copied_is_python_with_its_comments(visit, site):
    page = visit("scripts/c51.html")
    page.evaluate(CLIPBOARD)
    source = (ROOT / "c51.py").read_text(encoding="utf-8")
    page.locator("#td_loss").get_by_role("button", name="Copy").press("Enter")
    function = page.evaluate("copied")
    assert function in source and "# Softmax and then log" in function
    assert list(definitions(function)) == ["td_loss"]
    page.locator('[id="QNetwork.logits"]').get_by_role("button", name="Copy").press("Enter")
    assert ast.parse(page.evaluate("copied")).body[0].name == "logits"
    page.locator("#td_loss").evaluate("(block) => getSelection().selectAllChildren(block)")
    page.keyboard.press("ControlOrMeta+c")
    assert page.evaluate("copied") == function
    page.get_by_role("button", name="Copy the file").click()
    assert page.evaluate("copied") == (site / "files/c51.py").read_text(encoding="utf-8")


def test_every_page_offers_the_course_and_each_lesson_its_notebook(visit, site):
    page = visit(lesson(3))
    hrefs = [
        site
        / "docs/lessons"
        / page.get_by_role("link", name=name, exact=True).get_attribute("href")
        for name in ("Download the course", "Notebook")
    ]
    assert (
        hrefs[1].read_bytes() == (ROOT / "docs/notebooks/3-prioritized-replay.ipynb").read_bytes()
    )
    names = {name.removeprefix("deep-q-course/") for name in zipfile.ZipFile(hrefs[0]).namelist()}
    assert {"dqn.py", "rl_helpers.py", "Makefile", "docs/notebooks/1-dqn.ipynb"} <= names
    assert not [name for name in names if "node_modules" in name or name.endswith(".pyc")]


def test_an_instructors_own_files_and_tokens_are_not_published():
    for name in ("dqn.py", "marks.csv", "runs/a/model.pt", "week1/key.md"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    downloads.write_archive(Path(), Path())
    assert zipfile.ZipFile(downloads.ARCHIVE).namelist() == ["deep-q-course/dqn.py"]
    subprocess.run(["git", "init", "--quiet"], check=True)
    for origin, address in [
        ("https://me:secret@github.com/some/course.git", "https://github.com/some/course"),
        ("git@github.com:some/course", "https://github.com/some/course"),
        ("https://example.org/course.git", ""),
    ]:
        subprocess.run(["git", "config", "remote.origin.url", origin], check=True)
        assert downloads.github_address(Path()) == address
