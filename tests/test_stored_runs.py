"""Run folders written in each released format must keep opening, whole."""

import shutil

import pytest
from support import ROOT, load, metric_rows


@pytest.mark.parametrize("version", ["format_1"])
def test_a_stored_run_resumes_with_all_that_it_held(script, version):
    stored = ROOT / "tests/stored_runs" / version / script.__name__
    shutil.copytree(stored, "run")
    result = script.run(script.Args(resume="run"))  # Stopped after step 50 of 60.
    assert (result["steps"], result["gradient_steps"]) == (60, 11)
    before, after = (load(folder, "checkpoint.pt")["buffer"]["obs"] for folder in (stored, "run"))
    assert len(before) == 50 and after[:50].equal(before)
    assert metric_rows("run")[: len(metric_rows(stored))] == metric_rows(stored)
