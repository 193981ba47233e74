"""Fixtures that let one test run over every script."""

import importlib
import sys

import pytest
import torch
from support import SCRIPTS

torch.set_num_threads(1)


@pytest.fixture(params=SCRIPTS)
def script(request):
    return importlib.import_module(request.param)


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())  # A script may add the directory to it.


@pytest.fixture
def cli(monkeypatch, capsys):
    """Call a script's `main` with flags. Gives the exit status and all that was printed.

    An exception that would reach the user as a traceback fails the test.
    """

    def call(script, *flags):
        capsys.readouterr()
        monkeypatch.setattr("sys.argv", [script.__file__, *map(str, flags)])
        status = 0
        try:
            script.main()
        except SystemExit as stop:
            status = stop.code or 0
        out, err = capsys.readouterr()
        if isinstance(status, str):  # Python prints this on stderr and exits with 1.
            status, err = 1, err + status
        return status, out, err

    return call
