"""Each lesson's notebook is up to date, runs alone, and learns what its script does."""

import importlib
import re

import nbformat
import pytest
import torch
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell
from support import ROOT, load

from docs import make_notebooks

PATHS = make_notebooks.paths()
each_notebook = pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
SHORT = dict(total_timesteps=400, learning_starts=200, eval_episodes=1, max_episode_steps=30)
SHORT |= dict(buffer_size=1000, batch_size=8)
# The first run also leaves its settings and its weights behind.
SHORTEN = f"""
import dataclasses, pathlib
full_run = run
def run(args, *rest):
    log = full_run(dataclasses.replace(args, **{SHORT}), *rest)
    if not pathlib.Path("first.pt").exists():
        torch.save([dataclasses.asdict(log.args), log.network.cpu().state_dict()], "first.pt")
        log.network.to(log.args.device)
    return log
"""
# Importing any file of the course would fail on Colab.
ALONE = "import sys; sys.modules.update(dict.fromkeys(['dqn', 'rl_helpers', 'dqn_tools']))"


def test_there_is_a_notebook_for_each_lesson_and_no_other():
    assert len(PATHS) == 9 and sorted(ROOT.glob("docs/notebooks/*.ipynb")) == PATHS


@each_notebook
def test_a_notebook_is_up_to_date_and_linked_from_its_lesson(path):
    text = path.read_text(encoding="utf-8")
    assert text == make_notebooks.notebook_text(path.stem), "Run python -m docs.make_notebooks."
    nbformat.validate(notebook := nbformat.reads(text, 4))
    assert not any(cell.get("outputs") for cell in notebook.cells)
    prose = "".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    assert re.findall(r"\]\((?!https?:|data:).*|<!--|```math", prose) == []
    lesson = (ROOT / f"docs/lessons/{path.stem}.md").read_text(encoding="utf-8")
    assert f"(../notebooks/{path.name})" in lesson


@each_notebook
def test_the_one_install_cell_names_every_package_that_is_imported(path):
    code = [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell for cell in code if "pip " in cell] == code[:1]
    imported = set(re.findall(r"(?m)^(?:import|from) (\w+)", "\n".join(code)))
    imported -= {*make_notebooks.sys.stdlib_module_names, "IPython"}
    packages = {name.replace("_", "-").replace("PIL", "pillow") for name in imported}
    assert packages <= set(re.findall(r'"([\w-]+)>=', code[0]))


@each_notebook
def test_a_notebook_runs_alone_draws_and_learns_its_scripts_weights(path, tmp_path):
    notebook = nbformat.read(path, 4)
    for cell in notebook.cells:
        cell.source = re.sub(r"Settings\(steps=\w+", "Settings(steps=2000", cell.source)
        cell.source += SHORTEN * ("\ndef run(" in cell.source)
    notebook.cells.insert(0, new_code_cell(ALONE))
    place = {"metadata": {"path": str(tmp_path)}}
    NotebookClient(notebook, timeout=300, skip_cells_with_tag="install", resources=place).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert {"image/png", "image/gif"} <= {kind for o in outputs for kind in o.get("data", ())}

    if found := re.search(r"code is that of `(\w+)\.py`", notebook.cells[1].source):
        script, (args, weights) = importlib.import_module(found[1]), torch.load("first.pt")
        script.run(script.Args(**args | dict(run_dir="run")))
        torch.testing.assert_close(weights, load("run", "model.pt"), check_dtype=False)
    assert found or path.stem == "0-tables"
