"""The docs must describe the scripts as they are."""

import re
from pathlib import Path

import pytest
from support import ROOT, metric_rows, tiny_run

REFERENCE = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def test_every_flag_is_listed_with_its_default(script):
    for name, default in vars(script.Args()).items():
        shown = " ".join(map(str, default)) if isinstance(default, tuple) else default
        assert f"| `--{name.replace('_', '-')}` | `{shown}` |" in REFERENCE


def test_every_metric_is_listed(script):
    for _, name, _ in metric_rows(tiny_run(script, exploration="boltzmann")):
        assert f"`{name}`" in REFERENCE


def test_the_python_example_rebuilds_the_policy_that_was_scored():
    names = {}
    exec(re.search(r"```python\n(.*?)```", REFERENCE, re.DOTALL)[1], names)
    assert names["returns"].mean() == names["result"]["eval_return_mean"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not Path(page.parent, link).exists()] == []
