"""A student who types a lesson's commands, or looks up its names and terms, must find them."""

import importlib
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import tyro
from support import ROOT, load

import dqn
from docs import refresh
from dqn_tools.recipes import RECIPES
from dqn_tools.source.scripts import NAMES

LESSONS = sorted(ROOT.glob("docs/lessons/*.md"))
MANUAL = [ROOT / f"docs/using/{name}.md" for name in ("reference", "cql_rnd", "atari")]
PROSE = {  # What was typed by hand, and so can go stale.
    page.name: refresh.BLOCK.sub("", page.read_text(encoding="utf-8")) for page in LESSONS + MANUAL
}
ALL = "\n".join(PROSE.values())
TYPED = sorted(set(re.findall(r"(?m)(?:^|`)python ([^`\n]+)", ALL)))
COMMANDS = [shlex.split(command, comments=True) for command in TYPED]


class Accepted(Exception):
    """The script has checked its flags, made its task and networks, and is about to train."""


def test_every_script_command_gets_as_far_as_training(cli, monkeypatch):
    def accept(*_, **__):
        raise Accepted

    # Those with <...> need a run of the reader's own.
    commands = [words for words in COMMANDS if words[0] != "-m" and "<" not in "".join(words)]
    commands.remove(["docs/lessons/minimal_dqn.py"])  # It has no flags, and a test of its own.
    assert {words[0] for words in commands} == {f"{name}.py" for name in NAMES}
    obs, zeros = np.zeros((9, 2)), np.zeros(9)
    columns = dict(actions=zeros, rewards=zeros, terminals=zeros)
    np.savez("shown.npz", observations=obs, next_observations=obs, **columns)
    for file, *flags in commands:
        script = importlib.import_module(file.removesuffix(".py"))
        monkeypatch.setattr(script.Logbook, "start", accept)
        small = ["--buffer-size", 1000, "--num-envs", 1, "--device", "cpu"] * ("atari" in file)
        with pytest.raises(Accepted):
            pytest.fail(f"{file} {flags}: {cli(script, *flags, *small)}")


def test_every_experiment_command_is_valid():
    commands = [words[1:] for words in COMMANDS if "-m experiments." in " ".join(words)]
    assert commands
    for name, *flags in commands:
        module = importlib.import_module(name)
        settings = tyro.cli(type(module.DEFAULTS), default=module.DEFAULTS, args=flags)
        assert set(getattr(settings, "only", ())) <= set(getattr(module, "COMMANDS", ()))


def test_every_flag_in_the_text_belongs_to_a_script():
    known = {"--help", "--laptop", "--out", "--seeds", "--epsilon", "--json"}  # Also tools'.
    for name in NAMES:
        for field, default in vars(importlib.import_module(name).Args()).items():
            prefixes = ["--", "--no-"] if isinstance(default, bool) else ["--"]
            known |= {prefix + field.replace("_", "-") for prefix in prefixes}
    named = re.findall(r"--[\w-]+", " ".join(re.findall(r"`(--[^`]+)`", ALL)))
    assert named and set(named) - known == set()


@pytest.mark.parametrize("page", LESSONS, ids=lambda page: page.name)
def test_every_name_in_a_lesson_is_in_the_code(page):
    files = [*(f"{name}.py" for name in NAMES), "rl_helpers.py", "experiments/tabular.py"]
    files += ["docs/lessons/minimal_dqn.py"]
    code = "".join((ROOT / file).read_text(encoding="utf-8") for file in files)
    elsewhere = {"sweep", "VecNormalize", *RECIPES}  # A tool, another library's, and recipes.
    names = set(re.findall(r"`(\w+)`", PROSE[page.name]))
    assert names - set(re.findall(r"\w+", code)) - elsewhere == set()


def section(page, anchor):
    """The text from this heading to the next, in lower case and on one line."""
    for part in re.split(r"(?m)^#+ ", PROSE[page]):
        heading = part.partition("\n")[0].lower()
        if re.sub(r"[^\w -]", "", heading).replace(" ", "-") == anchor:
            return " ".join(part.lower().split())
    return ""


def test_each_term_in_the_glossary_links_to_the_section_that_defines_it():
    table = PROSE["glossary.md"].partition("|---|\n")[2].partition("\n\n")[0]
    for row in table.splitlines():
        links = re.findall(r"\[(.+?)\]\((.+?)#(.+?)\)", row.split("|")[1])
        assert links, row
        for term, page, anchor in links:
            assert f"**{term.lower()}**" in section(page, anchor), term
    assert table


@pytest.mark.parametrize("name", NAMES)
def test_a_script_and_its_lesson_give_the_same_address_for_each_paper(name):
    paper = r"https://(?:arxiv\.org/abs|doi\.org)/[\w./]*\w"
    links = set(re.findall(paper, importlib.import_module(name).__doc__))
    assert links and links <= set(re.findall(paper, ALL))


def test_the_shop_gets_the_units_that_are_worked_by_hand():
    Path("shop.py").write_text(
        "import gymnasium as gym, numpy as np\n"
        "class Shop(gym.Env):\n"
        "    observation_space = gym.spaces.Box(-30, 0, (1,))\n"
        "    action_space = gym.spaces.Discrete(2)\n"
        "    def reset(self, seed=None, options=None):\n"
        "        super().reset(seed=seed)\n"
        "        return self.step(0)[0], {}\n"
        "    def step(self, action):\n"
        "        return np.float32([self.np_random.normal(-18, 0.5)]), 3000, False, False, {}\n"
    )
    dqn.run(dqn.Args(env_id="shop:Shop", total_timesteps=1000, eval_episodes=0, run_dir="run"))
    weights = load("run", "model.pt")
    units = [float(weights[name]) for name in ("reward_unit", "obs_offset", "obs_scale")]
    assert units == pytest.approx([10_000, -18, 0.5], rel=0.1)  # As in units.md, "By hand".
