"""One run of a script in its own process, which can be started again until it has finished."""

import json
import re
import threading
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from dqn_tools import ToolError
from dqn_tools.common import write_json
from dqn_tools.runs import read_run
from dqn_tools.source.identity import Code, digest, history
from dqn_tools.sweep.processes import run_script
from dqn_tools.sweep.versions import Version, present_version, setting


@dataclass(frozen=True)
class Job:
    """A script and its flags. The same job always has the same folder under `out`."""

    script: Path
    flags: tuple[str, ...]
    out: Path
    label: str
    device: str | None = None  # Kept apart from the flags: a run may move to another.
    version: Version | None = None  # If given, the job refuses to train or count any other.
    mark: str = ""  # In the folder's name, it keeps apart the runs of different versions.

    @property
    def folder(self) -> Path:
        # The digest keeps apart jobs whose flags differ in ways that the label does not show.
        ending = digest([self.script.stem, self.flags])[:8]
        name = re.sub(r"[^A-Za-z0-9=._-]", "_", self.label)[:120]
        return self.out / "__".join(filter(None, [name, self.mark, ending]))

    @property
    def log(self) -> Path:
        return self.out / "logs" / f"{self.folder.name}.log"

    @property
    def started(self) -> bool:
        return (self.folder / "config.json").exists()

    @property
    def finished(self) -> bool:
        return (self.folder / "summary.json").exists()

    @property
    def depends_on(self) -> tuple[Path, str | None, str | None]:
        """Its script, its task's id and its dataset."""
        env_id, dataset = (setting(self.script, self.flags, name) for name in ("env_id", "dataset"))
        return self.script, env_id, dataset

    def __call__(self, stop: threading.Event | None = None, fork: bool = False) -> str | None:
        """Start or resume the run, and wait for it. Returns what went wrong, or None."""
        try:
            with FileLock(self.log.with_suffix(".lock"), timeout=0):  # This makes logs/ too.
                self.check_folder()
                if not self.finished and (status := self.execute(stop or threading.Event(), fork)):
                    lines = self.log.read_text(encoding="utf-8", errors="replace").splitlines()
                    words = [line for line in lines if re.search("[A-Za-z]", line)] or ["no output"]
                    return f"exit status {status}: {words[-1].strip()} (see {self.log})"
                if read_run(self.folder).summary is None:
                    return f"the script ended without finishing the run (see {self.log})"
                self.check_folder()  # A file may have been saved just as the run began.
                self.record_inputs()
        except Timeout as error:
            return f"another sweep is running it. If none is, delete {error.lock_file}"
        except (ToolError, OSError) as error:
            return str(error)
        return None

    def check_folder(self) -> None:
        """Refuse a folder that another version has trained in."""
        if not (self.version and self.started):
            return
        recorded, advice = read_run(self.folder).inputs, "Move it away to run again."
        # Not every script keeps a copy of rl_helpers.py. The folder's mark vouches for that.
        if set(history(self.folder)) - {self.version.code, Code(self.version.code.script)}:
            raise ToolError(f"other code has trained in {self.folder}. {advice}")
        if any(recorded.get(name, now) != now for name, now in self.version.inputs):
            raise ToolError(f"{self.folder} has trained on another task or dataset. {advice}")

    def record_inputs(self) -> None:
        """A copy of an older script records none, so note them for `plot` and `compare`."""
        config = json.loads((path := self.folder / "config.json").read_bytes())
        if self.version and self.version.inputs and "inputs" not in config:
            write_json(path, config | {"inputs": dict(self.version.inputs)})

    def execute(self, stop: threading.Event, fork: bool) -> int:
        """Run the script until it ends or `stop` is set. Returns its exit status."""
        if self.version and present_version(*self.depends_on) != self.version:
            files = f"{self.script.name}, the task's module or the dataset"
            raise ToolError(f"{files} has changed since this sweep began.")
        where = str(self.folder.absolute())
        flags = ["--resume", where] if self.started else [*self.flags, "--run-dir", where]
        flags += ["--device", self.device] if self.device else []
        device = self.device or setting(self.script, self.flags, "device")
        fork = fork and device == "cpu"  # A GPU's driver does not survive a fork.
        return run_script([str(self.script.absolute()), *flags], self.log, fork, stop)


def run_locally(
    jobs: list[Job], workers: int, fork: bool = True
) -> Generator[tuple[Job, str | None], None, None]:
    """Run jobs side by side. Yields each as it ends, with what went wrong, if anything."""
    stop, pool = threading.Event(), ThreadPoolExecutor(workers)
    try:
        futures = {pool.submit(job, stop, fork): job for job in jobs}
        for future in as_completed(futures):
            yield futures[future], future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        stop.set()
        pool.shutdown()
