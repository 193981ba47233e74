"""The homework checks: right answers pass, and each wrong one is caught, named and costs once."""

import json
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import toy_atari
from right_solutions import SOLUTIONS
from support import TINY, TINY_ATARI

from dqn_tools.source.definitions import definitions
from dqn_tools.teaching.checks import results, runner, worker
from dqn_tools.teaching.homework.assignments import ASSIGNMENTS
from dqn_tools.teaching.homework.blanks import blank, replace_body
from dqn_tools.teaching.homework.handout import pick_mistake, whole_scripts
from dqn_tools.teaching.homework.rubric import check_files, read_source, standard_rubric
from maintenance.homework import record_answers
from maintenance.homework.swapping import EXTENSIONS, TASKS, feedback, plain, solution, swapped

CATALOGUE = [
    pytest.param(name, mistake, id=f"{mistake.task}: {mistake.story}")
    for name, assignment in ASSIGNMENTS.items()
    for mistake in assignment.mistakes
]


@pytest.fixture
def submit(monkeypatch, tmp_path):
    """Write these scripts, and have them imported in place of the real ones."""
    names = ["rl_helpers", *(script for a in ASSIGNMENTS.values() for script in a.scripts)]
    real = {name: sys.modules.pop(name) for name in names if name in sys.modules}
    monkeypatch.syspath_prepend(tmp_path)

    def write(sources):
        for script, source in sources.items():
            Path(f"{script}.py").write_text(source, encoding="utf-8")

    yield write
    for name in names:
        sys.modules.pop(name, None)
    sys.modules.update(real)


def problems(name):
    """The feedback of every check that fails, by the check's name."""
    tests = standard_rubric(name, [task.name for task in ASSIGNMENTS[name].tasks]).tests[:-1]
    found = {test["name"]: worker.run_check(test, Path.cwd()) for test in tests}
    return {test: problem["message"] for test, problem in found.items() if problem}


def edited(name, *edit):
    ((_, code),) = record_answers.mistakes(name, solution(name), {"": list(edit)})
    return code


@pytest.mark.parametrize("name", ASSIGNMENTS)
def test_right_answers_written_differently_pass(submit, name):
    sources = ours = whole_scripts(name)
    for task, body in SOLUTIONS.items():
        script, _, function = task.partition(".")
        if f"def {function.split('.')[-1]}(" in sources.get(script, ""):
            lines = textwrap.dedent(body).strip().splitlines()
            sources = sources | {script: replace_body(sources[script], function, lines)}
    submit(sources)
    assert sources != ours and problems(name) == {}


@pytest.mark.parametrize("name", ASSIGNMENTS)
def test_each_of_our_answers_passes_while_all_the_others_are_blank(submit, name):
    """So a mistake costs once."""
    sources = whole_scripts(name)
    for task in ASSIGNMENTS[name].tasks:
        script, _, function = task.name.partition(".")
        sources[script] = blank(sources[script], f"{script}.py", function, [])
    submit(sources)
    found = problems(name)
    for task in ASSIGNMENTS[name].tasks:
        script, _, function = task.name.partition(".")
        assert function in found[task.name] and "not written yet" in found[task.name]
        __import__(script)
        assert feedback(task.name, solution(task.name)) is None


@pytest.mark.parametrize("name", ASSIGNMENTS)
def test_the_stored_answers_are_those_of_todays_scripts(name):
    """This also shows that each mistake of *.causes.toml is caught, and told from the others."""
    stored = json.loads(record_answers.stored_file(name).read_bytes())
    fresh = record_answers.fresh_answers(name)
    stale = [
        check for check in fresh if not record_answers.nearly_equal(fresh[check], stored.get(check))
    ]
    assert not stale, "Run python -m maintenance.homework.record_answers"


def test_a_changed_answer_is_stale():
    name = "dqn_per.importance_weights"
    ours = record_answers.record(name, solution(name), {})
    theirs = json.loads(json.dumps(ours))
    theirs["right"][1][0] += 0.01
    assert record_answers.nearly_equal(ours, ours) and not record_answers.nearly_equal(ours, theirs)


@pytest.mark.parametrize("name", ASSIGNMENTS)
def test_every_check_is_shown_to_catch_a_mistake(name):
    """The next test applies each mistake. Without one, a check might pass any code that runs."""
    tried = {TASKS[mistake.task].check for a in ASSIGNMENTS.values() for mistake in a.mistakes}
    assert {task.check for task in ASSIGNMENTS[name].tasks} <= tried


@pytest.mark.parametrize("name", ASSIGNMENTS)
def test_five_neighbours_get_five_different_bugs(name):
    bugs = {pick_mistake(name, seed) for seed in range(3, 8)}
    assert len(bugs) == 5 and all(bug.silent for bug in bugs)


@pytest.mark.parametrize(("name", "mistake"), CATALOGUE)
def test_a_mistake_is_named_and_a_silent_one_runs(monkeypatch, name, mistake):
    script, _, function = mistake.task.partition(".")
    code = plain(definitions(mistake.apply(read_source(script))[0])[function])
    assert mistake.feedback.lower() in feedback(mistake.task, code).lower()
    if mistake.silent:
        with swapped(mistake.task, code) as module:
            settings = TINY_ATARI if name == "atari" else TINY
            if script == "rl_helpers":
                helper, module = vars(module)[function], __import__(ASSIGNMENTS[name].scripts[0])
                monkeypatch.setattr(module, function, helper)
            if name == "atari":
                toy_atari.install(monkeypatch, module, [(1, 3), (-1, 2)] * 5 + ["over"])
            assert module.run(module.Args(**settings))["gradient_steps"] > 40


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("dqn.ReplayBuffer.add", "self.terminated[slot] = terminated",
         "if terminated: self.terminated[slot] = 1", "an old 1 survives"),
        ("c51.greedy_distribution", "(probs @ network.atoms)",
         "(network.logits(obs) * network.atoms).sum(-1)", "Logits are not probabilities"),
        ("cql_rnd.RandomDistillation.forward", "mean(dim=1)", "mean(1).detach()", "no gradient"),
        ("cql_rnd.novelty_bonus", " * (errors != errors[0]).any()", "", "all are equal"),
    ],
)  # fmt: skip
def test_a_mistake_that_only_some_inputs_show_is_named(name, old, new, words):
    assert words in feedback(name, edited(name, old, new))


PER_POINTS = "(np.arange(batch_size) + rng.random(batch_size)) * self.tree.total / batch_size"
EVERY_CHANCE = "self.tree[np.arange(len(self))] / self.tree.total"
PENALTY = "-q_network(batch.obs).log_softmax(1)[range(len(y)), batch.action]"
OWN_STEP = """optimizer.param_groups[0]['lr'] = args.learning_rate * (
                1 - args.anneal_lr * step / args.total_timesteps)
            loss.backward()
            nn.utils.clip_grad_norm_(q_network.parameters(), args.max_grad_norm or np.inf)
            optimizer.step(), optimizer.zero_grad()"""
OWN_UPDATE = """for old, new in zip(target_network.parameters(), q_network.parameters()):
                old.data += args.tau * (new.data - old.data)"""


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("dqn.td_target", "target_network(batch.next_obs)",
         "torch.stack([target_network(row) for row in batch.next_obs])"),
        ("dqn.ReplayBuffer.sample", "rng.integers(len(self), size=batch_size)",
         "torch.randint(len(self), (batch_size,)).numpy()"),
        ("dqn_per.ReplayBuffer.sample", PER_POINTS, "rng.uniform(0, self.tree.total, batch_size)"),
        ("dqn_per.ReplayBuffer.sample", "self.tree.find(points)",
         f"rng.choice(len(self), batch_size, p={EVERY_CHANCE})"),
        ("dqn_per.ReplayBuffer.sample", "self.tree[slots]",
         "self.tree._nodes[slots + self.tree._first_leaf]"),
        ("cql_rnd.exploiter_losses", "cql_penalty(q_network(batch.obs), batch.action)", PENALTY),
        ("cql_rnd.explorer_losses", "novelty_bonus(errors)",
         "(errors - errors.mean()) / errors.std()"),
        ("cql_rnd.train",
         "offline or (step >= args.learning_starts and every(args.train_frequency, step))",
         "step > args.learning_starts and (offline or every(args.train_frequency, step))"),
        ("c51.train", "choose_units([q_network, target_network], batch, buffer, log)", "pass"),
        ("dqn.train", "gradient_step(optimizer, loss, args, step)", OWN_STEP),
        ("dqn.train", "update_target(q_network, target_network, args.tau)", OWN_UPDATE),
        ("dqn.train", "td_target(q_network, target_network, batch, args.gamma)",
         "(batch.reward + args.gamma * (1 - batch.terminated)"
         " * target_network(batch.next_obs).amax(1)).detach()"),
    ],
)  # fmt: skip
def test_another_way_to_the_same_result_passes(name, old, new):
    assert feedback(name, edited(name, old, new)) is None


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("dqn.train", "batch.reward / log.reward_unit", "batch.reward", "divide its rewards"),
        ("dqn.train", "2 ** 31", "2", "different seeds"),
        ("dqn_per.train", "new.reward / log.reward_unit", "new.reward", "td_error's `batch`"),
        ("cql_rnd.train", "as_seen_by(explorer, batch)", "batch", "as_seen_by"),
        ("cql_rnd.train", "args.offline and (not exploring)", "not exploring", "called 0 times"),
        ("dqn_atari.train", "terminated | truncated", "terminated ^ truncated", "`game_over`"),
    ],
)
def test_a_loop_is_tried_under_its_rarer_settings(name, old, new, words):
    assert words in feedback(name, edited(name, old, new))


MASKED = """
def td_target(q_network, target_network, batch, gamma, double=True):
    values = target_network(batch.next_obs).detach()
    q = q_network(batch.next_obs) if double else values
    best = (q == q.amax(1, keepdim=True)).float()
    discount = gamma ** getattr(batch, "steps", 1) * (1 - batch.terminated)
    return batch.reward + discount * (values * {}).sum(1)
"""


@pytest.mark.parametrize("name", ["double_dqn.td_target", "dqn_per.td_target"])
def test_tied_actions_may_be_averaged_but_not_added_up(name):
    assert "Where actions tie" in feedback(name, MASKED.format("best"))
    assert feedback(name, MASKED.format("best / best.sum(1, keepdim=True)")) is None


def test_an_unknown_mistake_gets_facts_and_no_cause():
    code = edited("dqn.td_target", "(1 - batch.terminated)", "(1 - 0.75 * batch.terminated)")
    message = feedback("dqn.td_target", code)
    assert "is [6, 4.25], but should be [6, 3]" in message and "mistake" not in message
    code = edited(
        "cql_rnd.cql_penalty", "soft_maximum - q_values", "3 * soft_maximum - 3 * q_values"
    )
    assert "mistake" not in feedback("cql_rnd.cql_penalty", code)


def test_fair_draws_are_accepted_and_a_small_bias_is_not():
    chances, rng = [0.1, 0.2, 0.7], np.random.default_rng(0)
    assert all(results.could_be(counts, chances) for counts in rng.multinomial(1500, chances, 3000))
    assert not results.could_be(np.array([255, 300, 945]), chances)
    assert not results.could_be(np.array([1, 999]), [0, 1])


@pytest.mark.parametrize("name", EXTENSIONS)
def test_an_extension_that_returns_its_input_is_told_what_is_wrong(name):
    code = f"def {name.partition('.')[2]}(first, *others): return first"
    assert "should" in feedback(name, code)


def test_a_hidden_checks_answers_are_left_out_of_the_handout():
    rubric = standard_rubric("dqn")
    shown = [test for test in rubric.tests if test["name"] != "dqn.td_loss"]
    checks = [
        json.loads(check_files(rubric, t)["checks/for_dqn.json"]) for t in (rubric.tests, shown)
    ]
    assert checks[0].keys() - checks[1].keys() == {"td_loss"}


@pytest.mark.parametrize(
    ("edits", "points"),
    [
        (["best[0] if len(best) == 1 else int(rng.choice(best))", "int(np.argmax(q_values))"], 16),
        (["(np.array(q_values) - largest)", "np.array(q_values)"], 14),
        (["int(rng.choice(best))", "best[0]", "temperature > 0", "False"], 10),
        (["rng.random() < epsilon", "rng.random() > epsilon"], 0),
        (["q_values = action_values(q_network, obs)", "raise NotImplementedError"], 0),
    ],
)
def test_select_action_earns_points_for_each_part_that_is_right(submit, edits, points):
    source = whole_scripts("dqn")["dqn"]
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        source = source.replace(old, new)
    submit({"dqn": source})
    (test, _) = standard_rubric("dqn", ["select_action"]).tests
    problem = worker.run_check(test, Path.cwd())
    (result,) = runner.marked({"tests": [test]}, [problem], [], 0)["tests"]
    assert (result["score"], result["max_score"], result["status"]) == (points, 20, "failed")
    assert ("You have the points for: epsilon-greedy" in result["output"]) == (points > 0)
