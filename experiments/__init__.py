"""One module for each figure or table in the docs. Run one with `python -m experiments.NAME`."""
