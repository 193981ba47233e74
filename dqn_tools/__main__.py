"""The command line. Each command is a module with `add_arguments(parser)` and `main(options)`."""

import argparse
import importlib
import io
import sys

from dqn_tools import ToolError

COMMANDS = {  # Name -> (its module in dqn_tools, what it does).
    "watch": ("agent.watch", "evaluate a saved agent, and record it or show it in a window"),
    "evaluate": ("agent.evaluate", "score a saved agent on fresh episodes, with an interval"),
    "play": ("agent.play", "play a game against an agent of the self-play recipe"),
    "export": ("agent.export", "write a saved agent's Q-network as an ONNX file"),
    "plot": ("analysis.plot", "draw learning curves over seeds, and print the final scores"),
    "compare": ("analysis.compare", "say whether one group of runs is better than another"),
    "sweep": ("sweep.command", "run scripts over tasks, seeds and a grid of flags"),
    "check": ("environments.command", "say whether and how a script can learn an environment"),
    "diagnose": ("analysis.diagnose", "name the likely causes of a run that did not learn"),
    "dataset": ("datasets.command", "make a dataset from a run, a CSV log or Minari"),
    "new": ("recipes.command", "write a script of your own, with any recipes"),
    "homework": ("teaching.homework.command", "build a handout, a bug to find, or an autograder"),
    "grade": ("teaching.grading.command", "check a submission, or a folder of them"),
}


def main(words: list[str]) -> int:
    """Run the command that these words give. Returns the exit status."""
    parser = argparse.ArgumentParser(prog="python -m dqn_tools")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (module_name, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if words[:1] == [name]:  # Import only the one in use: some take seconds.
            module = importlib.import_module(f"dqn_tools.{module_name}")
            module.add_arguments(command)
    # In a sweep, all that follows `--` is for the scripts.
    split = words.index("--") if "--" in words and words[0] == "sweep" else len(words)
    options = parser.parse_args(words[:split], argparse.Namespace(flags=words[split + 1 :]))
    try:
        return module.main(options)
    except (ToolError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    if isinstance(sys.stdout, io.TextIOWrapper):  # A user's text may not fit their terminal.
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(main(sys.argv[1:]))
