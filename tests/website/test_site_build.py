"""The site's generator, on small made-up sources and with no browser."""

import base64
import html
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from site_support import needs_node
from support import tiny_run

import dqn
from dqn_tools.source.scripts import NAMES
from website import ROOT, SiteError, agent
from website.annotate import annotate
from website.build import MARK, build
from website.differences import mark_differences
from website.highlight import diff_lines, highlighted
from website.outline import read_outline
from website.prose import prose_html

SCRIPT = '''# /// script
"""About."""

class Args:
    """Settings."""

    # The first.
    seed: int = 1
    """Luck."""
    plain: int = 2

@decorated
def f(x):
    """Doubles."""
    y = """
    # No comment.
    """
    # Why,
    # at length.
    return 2 * x  # Beside.

# ==========
# The algorithm ends here.
# ==========
# ruff: noqa
LAST = 1
'''


def rows(parts):
    return [(block.name, row) for part in parts for block in part.blocks for row in block.rows]


def test_comments_and_docstrings_stand_beside_the_code_that_they_explain():
    about, parts = annotate(SCRIPT)
    assert about == "About." and [part.is_plumbing for part in parts] == [False, True]
    assert [(name, row.prose, [x.number for x in row.lines]) for name, row in rows(parts)] == [
        ("", "", [1]),
        ("Args", "Settings.", [4]),
        ("Args", "The first.\n\nLuck.", [8]),
        ("Args", "", [10]),
        ("f", "Doubles.", [12, 13, 15, 16, 17]),
        ("f", "Why,\nat length.", [20]),
        ("", "", [25]),
        ("LAST", "", [26]),
    ]


@pytest.mark.parametrize("name", [*NAMES, "rl_helpers"])
def test_no_word_of_a_script_is_lost_or_shown_twice(name):
    source = (ROOT / f"{name}.py").read_text(encoding="utf-8")
    about, parts = annotate(source)
    coloured = highlighted(source, "python")
    shown = [prose_html(about, lambda _: None), *(html.escape(part.title) for part in parts)]
    for _, row in rows(parts):
        shown += [prose_html(row.prose, lambda _: None)]
        shown += [coloured[line.number - 1] for line in row.lines]
    text = html.unescape(re.sub(r"<[^>]+>", " ", "\n".join(shown)))
    assert sorted(re.findall(r"[^\W_]", text)) == sorted(re.findall(r"[^\W_]", source))


def test_differences_are_marked_where_they_happen():
    child = SCRIPT.replace("2 * x", "3 * x").replace("Luck.", "Chance.").replace("LAST", "NEW")
    child = child.replace("    plain: int = 2\n", "").replace("Why,\n    # at", "Why, at")
    parts = annotate(child)[1]
    assert mark_differences(parts, annotate(SCRIPT)[1]) == ["LAST"]
    marks = [(x.mark, x.text.split("#")[0].strip()) for _, row in rows(parts) for x in row.lines]
    assert [each for each in marks if each[0]] == [
        ("removed", "plain: int = 2"),
        ("removed", "return 2 * x"),
        ("added", "return 3 * x"),
        ("added", "NEW = 1"),
    ]
    assert [row.prose for _, row in rows(parts) if row.reworded] == ["The first.\n\nChance."]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a* <b> and `f`", '<p>a* &lt;b&gt; and <a href="#f"><code>f</code></a></p>'),
        ("See https://a.b/c.", '<p>See <a href="https://a.b/c">https://a.b/c</a>.</p>'),
        ("Two:\n  - a\n    b\n  - c", "<p>Two:</p>\n<ul><li>a\n    b\n</li><li>c</li></ul>"),
        ("    y = r < 1     or r", '<pre class="formula">y = r &lt; 1\nor r</pre>'),
        ("p_i^α, q_values, no_x", "<p>p<sub>i</sub><sup>α</sup>, q_values, no_x</p>"),
        ("As [B, A]\n-> [B].", "<p>As [B,\xa0A]\xa0→\xa0[B].</p>"),
        (
            "    y = γ^(n-1) max_a' Q_new - 1",
            '<pre class="formula">y = γ<sup>n−1</sup> max<sub>a\'</sub> Q<sub>new</sub> − 1</pre>',
        ),
        ("    python c_1.py --x 2^3", "<pre>python c_1.py --x 2^3</pre>"),
        ("atoms  [N]\nprobs  [B]", "<pre>atoms  [N]\nprobs  [B]</pre>"),
    ],
)
def test_prose_keeps_its_shape_and_stays_text(text, expected):
    assert prose_html(text, {"f": "#f"}.get) == expected


def test_a_diff_that_begins_inside_a_docstring_is_coloured_rightly():
    _, words, _, code = diff_lines('@@ f @@\n-    if so.\n     """\n+    if x:\n', lambda _: None)
    assert "keyword" not in words and '<span class="keyword">if</span>' in code


def write(files):
    for path, text in files.items():
        Path("repo", path).parent.mkdir(parents=True, exist_ok=True)
        Path("repo", path).write_text(text, encoding="utf-8", errors="surrogateescape")


@pytest.fixture
def repo():
    scripts = "".join(f"| `{name}.py` | {'`dqn.py`' * (name != 'dqn')} |\n" for name in NAMES)
    manual = "## Documentation\n\n| Page | Holds |\n|-|-|\n"
    manual += "| [B](docs/b.md) | |\n| [A](docs/a.md) | [C](docs/c.md) |\n"
    write({f"{name}.py": SCRIPT for name in [*NAMES, "rl_helpers"]})
    write(
        {
            "README.md": f"# Toy\n\nHello.\n\n| Script | Builds on |\n|-|-|\n{scripts}\n{manual}",
            "docs/lessons/README.md": "# All\n\n| Lesson | Script |\n|-|-|\n| [0](0.md) | dqn.py |",
            "docs/lessons/0.md": "# Zero\n\nText.\n",
            "docs/a.md": "# A\n\n[New](more/new.md)\n",
            "docs/b.md": "# B\n\n[New](more/new.md) [E](../experiments/)\n",
            "docs/c.md": "# C\n",
            "experiments/README.md": "# E\n",
            "docs/more/new.md": "# New\n\nPart of [A](../a.md).\n",
        }
    )
    return Path("repo").resolve()


def test_a_new_page_is_placed_under_the_page_that_it_belongs_to(repo):
    manual = read_outline(repo).manual
    shape = [(page.title, [child.title for child in page.children]) for page in manual]
    assert shape == [("B", ["E"]), ("A", ["C", "New"])]


@pytest.mark.parametrize(
    ("path", "text", "message"),
    [
        ("docs/lost.md", "# Lost", "no page links to docs/lost.md"),
        ("docs/c.md", "# C\n[x](gone.py)", "docs/c.md links to gone.py, which is not"),
        ("docs/c.md", "# C\n![x](../../repo/dqn.py)", "which is not in the repository"),
        ("docs/c.md", "## C", "docs/c.md must have one `# Title`"),
        ("docs/c.md", "# C\n# D", "docs/c.md must have one `# Title`"),
        ("docs/c.md", "# Caf\udce9", "docs/c.md is not saved as UTF-8"),
        ("docs/c.md", "# C\n![x](https://a.invalid/b.png)", "docs/c.md shows https://a.invalid"),
        ("c51.py", "\ndef (:", "c51.py:2: invalid syntax"),
        ("README.md", "# Toy", 'README.md needs a table headed "Script"'),
        pytest.param(
            "docs/c.md", "# C\n<!-- figure x -->", "c.md: .*no figure x", marks=needs_node
        ),
        pytest.param("docs/c.md", "# C\n```math\n\\oops\n```", "c.md: .*oops", marks=needs_node),
        pytest.param(
            "docs/c.md", "# C\n[x](#c) [y](a.md#c)", "^docs/c.md links to a.md#c,", marks=needs_node
        ),
        pytest.param(
            "experiments/README.md", "# E\n### F", "^experiments/README.md:2: ", marks=needs_node
        ),
    ],
)
def test_a_fault_in_the_markdown_is_named_and_the_last_site_is_kept(repo, path, text, message):
    write({path: text, f"site/{MARK}": ""})
    with pytest.raises(SiteError, match=message):
        build(repo / "site", repo)
    assert (repo / "site" / MARK).exists()


def test_a_folder_that_is_not_the_site_is_never_replaced(repo):
    with pytest.raises(SiteError, match="holds something other than this site"):
        build(repo / "docs", repo)
    assert (repo / "docs/a.md").exists()


@needs_node
def test_markdown_means_on_the_site_what_it_means_on_github(repo):
    text = """# Zero

$`x^2`$ $`y`$ costs $5 or $6 with --flag, and `f` is in [it](../../dqn.py#L13).
See [this](/.ci/run), [these](../../data/) and [that](#1-dont-panic).

% of runs

## 1. Don't panic

> [!NOTE]
> Mind.
"""
    write({"docs/lessons/0.md": text, ".ci/run": "a <b>", "data/x y.csv": "1"})
    write({f"site/{MARK}": "", "site/stale.html": ""})
    build(repo / "site", repo)
    page = (repo / "site/docs/lessons/0.html").read_text(encoding="utf-8")
    assert page.count('class="katex"') == 2 and "</span> costs $5 or $6 with --flag" in page
    for part in ["% of runs", 'id="1-dont-panic"', "admonition note", "../scripts/dqn.html#f"]:
        assert part in page
    for link, content in [
        ("scripts/dqn.html#L13", 'id="L13"'),
        ("files/dot-ci/run.html", "a &lt;b&gt;"),
        ("files/data.html", 'href="data/x%20y.csv"'),
    ]:
        assert f'href="../../{link}"' in page
        assert content in (repo / "site" / link.split("#")[0]).read_text(encoding="utf-8")
    assert (repo / "site/files/data/x y.csv").exists() and not (repo / "site/stale.html").exists()


@needs_node
def test_a_known_repository_is_linked_and_so_is_colab(repo):
    write(
        {"docs/lessons/0.md": "# Zero\n\n[It](../notebooks/0.ipynb)", "docs/notebooks/0.ipynb": ""}
    )
    build(repo / "site", repo, "https://github.com/some/course")
    page = (repo / "site/docs/lessons/0.html").read_text(encoding="utf-8")
    assert 'href="https://github.com/some/course"' in page
    assert "colab.research.google.com/github/some/course/blob/main/docs/notebooks/0.ipynb" in page


def test_building_needs_neither_pytorch_nor_the_homework_code():
    unwanted = {"torch", "dqn_tools.teaching"}
    code = f"import sys, website.build; sys.exit(len({unwanted} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


def test_a_runs_weights_are_stored_exactly_and_another_task_is_refused():
    run = tiny_run(dqn, rescale=False)
    agent.main(run, Path("agent.json"))
    stored = json.loads(Path("agent.json").read_bytes())["weights"]
    weights = torch.load(run / "model.pt")
    for name, tensor in ((k, v) for k, v in weights.items() if k.startswith("layers")):
        assert np.array_equal(np.frombuffer(base64.b64decode(stored[name]), "<f4"), tensor.ravel())
    with pytest.raises(SystemExit, match="only play dqn.py on CartPole"):
        agent.main(tiny_run(dqn, env_id="Acrobot-v1", max_episode_steps=20), Path("other.json"))
