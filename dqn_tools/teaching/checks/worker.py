"""The process in which a student's code runs. It reports on one check after another."""

import importlib
import io
import json
import os
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any

from .loading import Missing, load

MOST_PRINTED = 1000  # Bytes of a student's own output that are shown.
# Why a check failed: a `message` for the student, its `kind`, and any share of `credit` even so.
Problem = dict[str, Any]
# The kinds of failure that are not a "wrong" answer. runner.py adds "time" and "crash".
KINDS = dict(
    missing=Missing,
    blank=NotImplementedError,
    syntax=SyntaxError,
    module=ModuleNotFoundError,
    memory=MemoryError,
)


class Printed(io.BytesIO):
    """Keeps only the start of what is printed. Like a real stream, it may be wrapped again."""

    name = "<stdout>"

    def write(self, data: Any) -> int:
        super().write(data[: max(0, MOST_PRINTED - self.tell())])
        return len(data)

    def close(self) -> None:
        """A wrapper does this when it is discarded."""

    def fileno(self) -> int:
        return os.open(os.devnull, os.O_WRONLY)

    def as_text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self, "utf-8", "replace", write_through=True)


def kind_of(error: BaseException) -> str:
    if "allocate memory" in str(error):  # PyTorch has no exception of its own for that.
        return "memory"
    return next((kind for kind, cause in KINDS.items() if isinstance(error, cause)), "wrong")


def explain(error: BaseException, folder: Path) -> str:
    """What went wrong, on what input, and on which of the student's lines."""
    from .tools import Wrong  # Not before: it imports PyTorch, and `main` reports if that fails.

    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if Path(frame.filename).parent == folder]
    text = str(error)[:1500]
    if isinstance(error, SyntaxError):
        where = f"{Path(error.filename or '').name}, line {error.lineno}"
        return f"Python cannot read {where}: {error.msg}\n    {(error.text or '').strip()[:200]}"
    if isinstance(error, NotImplementedError) or (isinstance(error, AssertionError) and not theirs):
        return text
    if isinstance(error, Wrong):  # From a stand-in, which the student's code called.
        message = text
    elif isinstance(error, SystemExit):
        message = "Your code called exit. Remove that call."
    elif kind_of(error) == "memory":
        message = "Your code ran out of memory. Look for a list or tensor that grows without end."
    elif isinstance(error, EOFError):
        message = "Your code asked for input, and there is nobody to type it."
    elif theirs:
        message = f"Your code raised {type(error).__name__}: {text}"
    else:
        message = f"The result is not as the docstring describes ({type(error).__name__}: {text})."
    for frame in theirs[-1:]:
        message += (
            f"\n    {Path(frame.filename).name}, line {frame.lineno}: {(frame.line or '')[:200]}"
        )
    if not isinstance(error, Wrong):
        inputs, advice = getattr(error, "inputs", ""), getattr(error, "advice", "")
        message = "\n".join(filter(None, [inputs and f"{inputs}:", message, advice]))
    return message


def run_check(test: dict[str, Any], folder: Path) -> Problem | None:
    """Run one check on the files in `folder`, which must be first on the path. None is a pass."""
    module, _, function = test["run"].partition(":")
    check = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    printed, script = Printed(), None
    try:
        with redirect_stdout(printed.as_text()), redirect_stderr(printed.as_text()):
            check(script := load(folder, test["script"]))
    except BaseException as error:
        lines = [explain(error, folder) or "An assertion of this check failed."]
        if earned := getattr(error, "earned", None):
            lines.append(f"You have the points for: {', '.join(earned)}.")
        lines.append(getattr(script, "__note__", ""))
        if output := printed.getvalue().decode(errors="replace"):
            lines += ["Your code printed:", output]
        problem: Problem = dict(kind=kind_of(error), message="\n".join(filter(None, lines)))
        problem |= {"credit": sum(earned.values())} if earned else {}
        if isinstance(error, ModuleNotFoundError):
            problem["module"] = str(error.name)[:60]
        return problem
    return None


def limit_memory(megabytes: int) -> None:
    """Allow this much beyond what is in use now. Only Linux can do it."""
    with suppress(OSError, ValueError):
        if sys.platform == "linux":
            import resource

            used = int(Path("/proc/self/status").read_text().split("VmData:")[1].split()[0]) * 1024
            resource.setrlimit(resource.RLIMIT_DATA, (used + megabytes * 2**20,) * 2)


def main(job_file: str | Path) -> None:
    """Write a line to the job's report when ready, and then one after each check."""
    job = json.loads(Path(job_file).read_bytes())
    folder = Path(job["folder"])
    with open(job["report"], "w", encoding="utf-8", buffering=1) as report:
        try:
            # Slow imports come first, so that they count against neither limit.
            for name in ("torch._dynamo", "torch.utils.tensorboard", "gymnasium", "tqdm", "tyro"):
                importlib.import_module(name)
            for test in job["tests"]:
                importlib.import_module(f"{__package__}.{test['run'].partition(':')[0]}")
        except Exception as error:
            print(json.dumps({"message": f"{type(error).__name__}: {error}"}), file=report)
            return
        os.chdir(folder)
        sys.path.insert(0, str(folder))
        limit_memory(job["megabytes"])
        print("null", file=report)
        for test in job["tests"]:
            print(json.dumps(run_check(test, folder)), file=report)
