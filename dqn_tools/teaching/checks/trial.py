"""How most checks judge: watch a function on many inputs, and only then give a verdict.

Each result is compared with one worked out by hand, or with one stored from the real script. If any
differs, all of them are compared with the stored fingerprints of well-known mistakes. A mistake is
named only where it explains the results. The stored numbers lie beside each module, as JSON.
"""

import json
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .inputs import copied
from .results import Counts, Result
from .tools import Wrong, numbers

Stored = dict[str, Any]  # One check's "right" results, what it is "given", and known "causes".
ONE_ROW = "With a single row, squeeze() without a dimension drops the batch's dimension too."


class Trial:
    """A check's notes on one function. It must note as many results whatever the function does."""

    def __init__(self, stored: Stored, recording: bool = False, alone: bool = True) -> None:
        self.stored, self.recording, self.alone = stored, recording, alone
        self.results: list[Result] = []
        self.broken: list[str] = []  # The claims that did not hold.
        self.lent: list[tuple[str, Any, np.ndarray]] = []
        self.replaced: list[tuple[Any, str, Any]] = []
        self.error: Exception | None = None
        self.parts: list[tuple[str, float, int, int]] = []  # With its first result and claim.
        self.case("")

    def part(self, name: str, share: float) -> None:
        """What follows, up to the next part, earns this share of the points by itself."""
        self.parts.append((name, share, len(self.results), len(self.broken)))

    def case(self, inputs: str, advice: str = "", **rows: Any) -> None:
        """Say what the next calls are given. Each of `rows` has an entry for each row."""
        single = any(len(column) == 1 for column in rows.values())
        self.inputs, self.advice, self.rows = inputs, advice or ONE_ROW * single, rows

    def see(self, what: str, found: Any, right: Any = None, tolerance: float = 2e-4) -> None:
        """Note a result. Unless it is given here, the right one is that of the real script."""
        found, right = numbers(found).copy(), right if right is None else numbers(right).copy()
        self.results.append(
            Result(self.inputs, what, found, right, self.advice, tolerance, self.rows)
        )

    def see_gradient(self, what: str, *result: Any, **settings: Any) -> None:
        """Note a gradient, after the values that it belongs to."""
        self.advice = "The values are right and a gradient is not. Look for detach or no_grad."
        self.see(what, *result, **settings)

    def see_draws(self, things: str, drawn: list[int], odds: Any) -> None:
        """Note random choices, which should come up in proportion to these odds."""
        counts, chances = np.bincount(drawn, minlength=len(odds)), np.divide(odds, sum(odds))
        what = f"over {len(drawn)} draws, the shares of the {things}"
        self.results.append(Counts(self.inputs, what, counts, chances, self.advice, 0, {}))

    def claim(self, holds: Any, message: str) -> None:
        """Note something that must hold. Wrong numbers say more, so they are reported first."""
        if not holds:
            self.broken.append(f"{self.inputs}: {message}")

    def claim_seeded(self, draw: Callable[[np.random.Generator], list]) -> None:
        """The seed must decide the draws, and each draw must be a new one."""

        def two_draws() -> tuple[list, list]:
            torch.manual_seed(0)  # As `train` does, so PyTorch's own generator is fine too.
            rng = np.random.default_rng(0)
            return draw(rng), draw(rng)

        first, second = two_draws()
        advice = "Draw with `rng`, not with np.random, `random` or a generator of your own."
        self.claim((first, second) == two_draws(), f"the same seed gave other draws. {advice}")
        advice = "Draw afresh with `rng` each time, and do not seed or copy a generator."
        self.claim(first != second, f"every call gives the same draws. {advice}")

    def lend(self, name: str, value: Any) -> Any:
        """A copy of an input, which the function must leave as it is."""
        copy = value.clone() if isinstance(value, torch.Tensor) else np.copy(value)
        self.lent.append((name, copy, numbers(value).copy()))
        return copy

    def lend_batch(self, batch: Any, names: str = "") -> Any:
        """A copy of a batch. The function must leave these columns as they are, or else all."""
        kept = names.split() or batch._fields
        return copied(batch)._replace(**{n: self.lend(n, getattr(batch, n)) for n in kept})

    def given(self, name: str, from_the_real_script: Callable[[], Any]) -> torch.Tensor:
        """Numbers for a stand-in, which were worked out when the answers were stored."""
        if self.recording:
            self.stored["given"][name] = numbers(from_the_real_script()).tolist()
        return torch.tensor(self.stored["given"][name], dtype=torch.float32)

    def stand_in(self, owner: Any, name: str, replacement: Any) -> None:
        """Replace another of the student's functions, so that a mistake there costs nothing."""
        if self.alone and not self.recording:
            self.replaced.append((owner, name, getattr(owner, name)))
            setattr(owner, name, replacement)

    def run(self, check: Callable, module: Any) -> "Trial":
        try:
            with np.errstate(all="ignore"):
                check(module, self)
        except Exception as error:
            self.error = error
            vars(error).update(inputs=self.inputs, advice=self.advice)  # For the worker's message.
        finally:
            for owner, name, own in reversed(self.replaced):
                setattr(owner, name, own)
        for name, copy, before in self.lent:
            if not np.array_equal(numbers(copy), before):
                self.broken.append(f"You changed `{name}` in place, and it is used again.")
        return self

    def right(self, index: int) -> np.ndarray:
        by_hand = self.results[index].right
        return numbers(self.stored["right"][index] if by_hand is None else by_hand)

    def symptoms(self) -> dict[int, Result]:
        """The results that are wrong, by their place."""
        return {i: r for i, r in enumerate(self.results) if not r.agrees(self.right(i))}

    def causes(self) -> tuple[float, list[str]]:
        """The known mistakes that explain the symptoms best, and what share of them they do."""
        symptoms = self.symptoms()
        shares: dict[str, float] = {}
        for cause in self.stored["causes"]:
            both = min(len(self.results), cause["results"])  # Either may have stopped early.
            its = {int(i): mark for i, mark in cause["symptoms"].items() if int(i) < both}
            ours = {i: result for i, result in symptoms.items() if i < both}
            if alike := sum(i in its and result.fits(its[i]) for i, result in ours.items()):
                share = alike / len(its.keys() | ours.keys())
                share *= 1 if len(self.results) == cause["results"] else 0.9
                shares[cause["text"]] = max(share, shares.get(cause["text"], 0))
        best = max(shares.values(), default=0)
        return best, [text for text, share in shares.items() if share == best]

    def earned(self) -> dict[str, float]:
        """The parts that were finished with no fault, and their shares."""
        ends = [part[2:] for part in self.parts[1:]]
        ends += [] if self.error else [(len(self.results), len(self.broken))]
        return {
            name: share
            for (name, share, first, claims), (last, broken) in zip(self.parts, ends, strict=False)
            if claims == broken and not self.symptoms().keys() & range(first, last)
        }

    def problem(self) -> Exception | None:
        """What to tell the student, if anything."""
        if not (symptoms := self.symptoms()):
            return Wrong(self.broken[0]) if self.broken else self.error
        index, first = next(iter(symptoms.items()))
        share, causes = self.causes()
        fact, pattern = first.difference(self.right(index))
        lines = [f"{first.case}: {fact}"]
        if share == 1 and len(causes) == 1:
            lines.append(f"All your results fit this mistake: {causes[0]}")
        else:
            lines.append(f"{pattern} {first.advice}".strip())
            if share >= 0.5 and len(causes) <= 2:
                lines.append(f"Some of your results fit this mistake: {' Or: '.join(causes)}")
        return Wrong("\n".join(filter(None, lines)))


@cache
def stored_answers(module_file: str) -> dict[str, Stored]:
    return json.loads(Path(module_file).with_suffix(".json").read_bytes())


def judged(watch: Callable[[Any, Trial], None]) -> Callable[[Any], None]:
    """Make a check of a function that fills in a Trial."""

    def check(module: Any) -> None:
        stored = stored_answers(str(sys.modules[watch.__module__].__file__))[watch.__name__]
        trial = Trial(stored).run(watch, module)
        problem = trial.problem()
        # No stand-in does all that the real thing does. What is right with the student's own
        # helpers is right.
        if problem and trial.replaced and not isinstance(problem, NotImplementedError):
            if not Trial(stored, alone=False).run(watch, module).problem():
                return
        if problem:
            vars(problem).update(earned=trial.earned())  # For the worker's report.
            raise problem

    vars(check).update(watch=watch)
    check.__name__, check.__doc__ = watch.__name__, watch.__doc__
    return check
