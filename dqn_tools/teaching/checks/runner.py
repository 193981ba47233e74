"""Grading a submission by a kit: a folder with assignment.json and these checks.

The student's code runs in another process, with limits on time and memory, so that an accident
still gives a result. This is no sandbox: that code can do all that you can.
"""

import argparse
import json
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .processes import worker_process
from .submission import Upload, collect
from .worker import Problem

START_SECONDS = 120  # For importing PyTorch on a slow machine.
TOTAL_SECONDS = 420  # Gradescope gives a score of 0, and no feedback, after 600.
CRASHED = "Python stopped abruptly. Look for os._exit, or huge use of memory."
ENDLESS = "Look for an endless loop, or for training that starts on import."
Json = dict[str, Any]


class CannotCheck(Exception):
    """The checks themselves could not start. That is no fault of the submission."""


class Grader:
    """Grades many submissions by one kit, each in a process of its own.

    On Linux, PyTorch is imported only once for all of them. Several threads may call `grade`.
    """

    def __init__(self, kit: Path) -> None:
        self.kit = kit.resolve()
        self.assignment = json.loads((kit / "assignment.json").read_bytes())
        self.stopped = threading.Event()  # Setting it interrupts `grade` in every thread.

    def outcomes(self, job: Json) -> Iterator[Problem | None]:
        """Yield each check's problem, or None, up to the first that hangs or kills the worker."""
        report, job_file = Path(job["report"]), Path(job["report"]).with_name("job.json")
        report.write_bytes(b"")
        job_file.write_text(json.dumps(job), encoding="utf-8")
        with worker_process(self.kit, job_file) as worker:
            for line in range(len(job["tests"]) + 1):
                seconds = self.assignment["seconds"] if line else START_SECONDS
                deadline, ending = time.monotonic() + seconds, None
                while not ending:
                    alive, lines = worker.is_alive(), report.read_bytes().split(b"\n")[:-1]
                    if len(lines) > line:
                        break
                    if not alive:
                        ending = dict(kind="crash", message=CRASHED)
                    elif time.monotonic() > deadline:
                        message = f"Stopped after {seconds:g} seconds. {ENDLESS}"
                        ending = dict(kind="time", message=message)
                    if self.stopped.wait(0.02):
                        raise KeyboardInterrupt
                problem = ending or json.loads(lines[line])
                if line == 0 and problem:
                    cause, advice = problem["message"], "Is requirements.txt installed?"
                    raise CannotCheck(f"the checks could not start ({cause}). {advice}")
                if line:
                    yield problem
                if ending:
                    return

    def grade(self, upload: Upload) -> Json:
        """The results for one submission, in Gradescope's format."""
        assignment, started = self.assignment, time.monotonic()
        tests = assignment["tests"]
        problems: list[Problem | None] = []
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            folder = Path(scratch, "submission").resolve()
            folder.mkdir()
            notes = collect(upload, assignment["files"], folder)
            job = dict(folder=str(folder), report=f"{scratch}/report")
            job["megabytes"] = assignment["megabytes"]
            while len(problems) < len(tests) and time.monotonic() - started < TOTAL_SECONDS:
                problems += self.outcomes(job | {"tests": tests[len(problems) :]})
        return marked(assignment, problems, notes, time.monotonic() - started)


def marked(
    assignment: Json, problems: list[Problem | None], notes: list[str], seconds: float
) -> Json:
    """The results for these problems, one for each check that was run."""
    tests = assignment["tests"]
    not_run = dict(kind="time", message="Not run: the checks before it took all the time.")
    problems += [not_run] * (len(tests) - len(problems))
    failures = [p | {"check": t["name"]} for t, p in zip(tests, problems, strict=True) if p]
    messages = [problem["message"] if problem else "" for problem in problems]
    credits = [problem.get("credit", 0) if problem else 1 for problem in problems]
    if whole := assignment.get("all_or_nothing"):
        credits = [0 if failures else 1]
        tests, messages = [whole], ["\n".join(f"{f['check']}: {f['message']}" for f in failures)]
    results = [
        {
            "name": test["name"],
            "score": round(credit * test["points"], 6),
            "max_score": 0 if test.get("extra_credit") else test["points"],
            "status": "failed" if message else "passed",
            "output": message,
            "output_format": "text",
            "visibility": "after_published" if test.get("hidden") else "visible",
        }
        for test, message, credit in zip(tests, messages, credits, strict=True)
    ]
    return {
        "output": "\n".join(notes),
        "output_format": "text",
        "tests": results,
        "execution_time": round(seconds, 1),
        "extra_data": {"failures": failures},  # Gradescope ignores this.
    }


def totals(results: Json) -> tuple[float, float]:
    """The points earned, and the points on offer without extra credit."""
    return sum(t["score"] for t in results["tests"]), sum(t["max_score"] for t in results["tests"])


def describe(results: Json) -> str:
    """The results as text for a terminal, with nothing in it that a terminal would obey."""
    lines = results["output"].splitlines()
    for test in results["tests"]:
        optional, score = test["max_score"] == 0, f"{test['score']:g}"
        verdict = "ok" if test["status"] == "passed" else "--" if optional else "FAIL"
        points = f"{score} extra (optional)" if optional else f"{score}/{test['max_score']:g}"
        lines.append(f"{verdict:4} {test['name']}  {points}")
        lines += [f"       {line}" for line in test["output"].splitlines()]
    lines.append("Total: {:g}/{:g}".format(*totals(results)))
    return "\n".join("".join(c if " " <= c <= "~" else ascii(c)[1:-1] for c in x) for x in lines)


def main(kit: Path) -> int:
    """The command line of a handout's check.py."""
    parser = argparse.ArgumentParser(description="Check your homework.")
    parser.add_argument("submission", type=Path, nargs="?", default=kit, help="default: here")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    options = parser.parse_args()
    try:
        results = Grader(kit).grade(options.submission)
    except CannotCheck as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        return 130
    if options.json:
        options.json.write_text(json.dumps(results, indent=2), encoding="utf-8")
    print(describe(results))
    return int(any(test["score"] < test["max_score"] for test in results["tests"]))
