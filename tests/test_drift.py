"""A script is its parent plus its lesson. All other text must match, comments included."""

import ast

import pytest
from support import ROOT, SCRIPTS

# For each script: its parents, and the parts that none of them need have in the same words.
LADDER = {
    "double_dqn": (["dqn"], "td_target"),
    "dqn_per": (
        ["double_dqn"],
        """imports Args.alpha Args.start_beta Args.end_beta Args.min_priority Args.new_priority
        Args.n_step Args.double Batch.reward Batch.steps ReplayBuffer ReplayBuffer.__init__
        ReplayBuffer.add ReplayBuffer.sample ReplayBuffer.fetch ReplayBuffer.update_priorities
        importance_weights n_step_transitions td_target td_loss td_error train
        RANGES check_memory buffer_state restore_buffer""",
    ),
    "c51": (
        ["dqn"],
        """imports Args.loss Args.n_atoms Args.v_min Args.v_max QNetwork QNetwork.atoms
        QNetwork.__init__ QNetwork.logits QNetwork.forward greedy_distribution td_target td_loss
        clipped_mass train RANGES check_args Logbook.__init__ Logbook.start Logbook.support""",
    ),
}


def source(name):
    return (ROOT / f"{name}.py").read_text(encoding="utf-8")


def parts(text):
    """Split a script into named parts. Each takes along the comments above it."""
    ends = []  # (name, last line), in order.

    def visit(body, owner):
        name = owner or "docstring"
        for node in body:
            prefix = f"{owner}." if owner else ""
            match node:
                case ast.ClassDef():
                    visit(node.body, node.name)
                    continue
                case ast.FunctionDef():
                    name = prefix + node.name
                case ast.AnnAssign(target=target) | ast.Assign(targets=[target]):
                    name = prefix + ast.unparse(target)
                case ast.Import() | ast.ImportFrom():
                    name = "imports"
                case ast.Expr(value=ast.Constant()):
                    pass  # A docstring belongs to what it follows.
                case _:
                    name = "other statements"
            ends.append((name, node.end_lineno))

    visit(ast.parse(text).body, "")
    lines, start, found = text.splitlines(keepends=True), 0, {}
    for name, end in ends:
        found[name] = found.get(name, "") + "".join(lines[start:end])
        start = end
    found["header"] = text[: text.index('"""')]
    del found["docstring"]
    return found


def drift(child, parents):
    """The parts that the child has added, changed or dropped."""
    ours, theirs = parts(child), [parts(parent) for parent in parents]
    names = set(ours).union(*theirs)
    return {name for name in names if all(ours.get(name) != p.get(name) for p in theirs)}


@pytest.mark.parametrize("name", SCRIPTS[1:])
def test_only_the_lesson_differs_from_the_parent(name):
    parents, lesson = LADDER[name]
    assert drift(source(name), map(source, parents)) == set(lesson.split())


@pytest.mark.parametrize(
    ("old", "new", "part"),
    [
        ("# argmax would", "# Argmax would", "select_action"),
        ("seed: int = 1", "seed: int = 2", "Args.seed"),
        ("Episodes in each evaluation", "Games", "Args.eval_episodes"),
        ("self.added += 1", "self.added += 2", "ReplayBuffer.add"),
        ("@torch.no_grad()\ndef update", "def update", "update_target"),
        ("The rest is plumbing", "Plumbing", "SCRIPT"),
        ("numpy>=", "numpy==", "header"),
    ],
)
def test_a_small_edit_is_noticed(old, new, part):
    assert drift(source("dqn").replace(old, new), [source("dqn")]) == {part}
