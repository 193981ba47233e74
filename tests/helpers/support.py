"""Short runs of the scripts, and ways to look at what they did."""

import ast
import csv
import importlib
import json
from pathlib import Path

import numpy as np
import torch

from dqn_tools.source.scripts import NAMES, load_script, plays_atari

ROOT = Path(__file__).parents[2]
ATARI = [name for name in NAMES if plays_atari(importlib.import_module(name))]
SCRIPTS = [name for name in NAMES if name not in ATARI]
TINY = dict(
    total_timesteps=200,
    learning_starts=20,
    train_frequency=4,
    batch_size=16,
    buffer_size=1000,
    hidden_sizes=(16,),
    eval_episodes=2,
)
TINY_ATARI = TINY | dict(num_envs=2, frame_size=21, conv_channels=(4, 4), max_episode_steps=30)
TINY_ATARI |= dict(device="cpu", eval_episodes=1)


def tiny(script):
    return TINY_ATARI if script and script.__name__ in ATARI else TINY


def tiny_run(script, **settings):
    """Train for a moment through the real loop. Returns the run folder."""
    return Path(script.run(script.Args(**tiny(script) | settings))["run_dir"])


def tiny_flags(script=None, **settings):
    """The same short run, as a command line. None leaves a flag out."""
    flags = []
    for name, value in (tiny(script) | settings).items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            flags.append(f"--{flag}" if value else f"--no-{flag}")
        elif value is not None:
            flags += [f"--{flag}", *map(str, value if isinstance(value, tuple) else [value])]
    return flags


def command_line(script):
    """The body of the script's `if __name__ == "__main__":`, compiled."""
    tree = ast.parse(Path(script.__file__).read_bytes())
    [block] = [n for n in tree.body if isinstance(n, ast.If) and "__main__" in ast.unparse(n.test)]
    return compile(ast.Module(block.body, []), script.__file__, "exec")


def interrupt(script, cli, monkeypatch, at, **settings):
    """Press Ctrl-C after step `at` of a run in the folder "my run". Returns what was printed."""
    step = script.Logbook.step

    def step_and_stop(log, number, *rest, **charts):
        step(log, number, *rest, **charts)
        if number == at:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(script.Logbook, "step", step_and_stop)
        status, out, _ = cli(script, *tiny_flags(script, run_dir="my run", **settings))
    assert status == 130
    return out


def toy(name, **kwargs):
    """The settings that select an environment of toy_envs.py."""
    return dict(env_id=f"toy_envs:{name}-v0", env_kwargs=json.dumps(kwargs))


def load(folder, name):
    path = Path(folder, name)
    if path.suffix == ".json":
        return json.loads(path.read_text(encoding="utf-8"))
    return torch.load(path, weights_only=True)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def same_weights(folder, other):
    ours, theirs = load(folder, "model.pt"), load(other, "model.pt")
    return all(torch.equal(ours[name], theirs[name]) for name in ours)


def metric_rows(folder):
    with Path(folder, "metrics.csv").open(encoding="utf-8", newline="") as file:
        return [(int(r["step"]), r["name"], float(r["value"])) for r in csv.DictReader(file)]


def metric(folder, name):
    """One metric, as {step: value}."""
    return {step: value for step, found, value in metric_rows(folder) if found == name}


def trained_network(script, folder):
    args = script.Args(**load(folder, "config.json")["args"])
    network = script.QNetwork(*script.env_sizes(script.make_env(args)), args)
    network.load_state_dict(load(folder, "model.pt"))
    return network


def constant_network(script, outputs, **settings):
    """A real QNetwork whose last layer gives `outputs`, one row an action, in every state."""
    network = script.QNetwork(1, len(outputs), script.Args(hidden_sizes=(), **settings))
    with torch.no_grad():
        network.layers[-1].weight.zero_()
        network.layers[-1].bias.copy_(torch.tensor(outputs).flatten())
    return network


def network_with_values(script, q_values):
    """A network with these whole-number Q-values. C51's is certain of each."""
    if script.__name__ != "c51":
        return constant_network(script, q_values)
    logits = [[100.0 * (atom == q) for atom in range(-20, 21)] for q in q_values]
    return constant_network(script, logits, n_atoms=41, v_min=-20, v_max=20)


def make_batch(script, **columns):
    """A batch with the given columns, and plain values in the others."""
    size = len(next(iter(columns.values())))
    plain = dict(obs=[0], action=0, reward=0, next_obs=[0], terminated=0, steps=1)
    return script.Batch(
        *(
            torch.tensor(
                columns.get(name, [plain.get(name)] * size),
                dtype=torch.int64 if name == "action" else torch.float32,
            )
            for name in script.Batch._fields
        )
    )


def pixel_network(script, q_values, **settings):
    """An Atari script's network with these whole-number Q-values in every state, and its Args."""
    if script.__name__ == "rainbow_atari":
        settings = dict(noisy=False, dueling=False, n_atoms=41, v_min=-20, v_max=20) | settings
    args = script.Args(**TINY_ATARI | settings)
    network, outputs = script.QNetwork(len(q_values), args), torch.tensor(q_values).float()
    if getattr(args, "distributional", False):
        outputs = 100.0 * torch.isclose(outputs[:, None], network.atoms, atol=1e-3)
    network.layers[-1].weight.data.zero_()
    network.layers[-1].bias.data = outputs.flatten()
    return network, args


def pixel_batch(script, **columns):
    batch = make_batch(script, **columns)
    black = torch.zeros(len(batch.action), 4, 21, 21, dtype=torch.uint8)
    return batch._replace(obs=black, next_obs=black)


def sample(script, buffer, size, seed=0):
    drawn = buffer.sample(size, np.random.default_rng(seed))
    return drawn if isinstance(drawn, script.Batch) else drawn[0]


def spy(monkeypatch, owner, name):
    """Let a function work as before, and collect the arguments of each call."""
    calls, original = [], getattr(owner, name)

    def wrapper(*args, **kwargs):
        calls.append(args)
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, wrapper)
    return calls


def own(name, **kwargs):
    """The settings that select a class or function of toy_envs.py that was never registered."""
    return dict(env_id=f"toy_envs:{name}", env_kwargs=json.dumps(kwargs))


def edited(script, *changes, name="my_idea.py"):
    """A copy of a script with each (old, new) replaced, imported from the working directory."""
    text = Path(script.__file__).read_text(encoding="utf-8")
    for old, new in changes:
        assert old in text, old
        text = text.replace(old, new)
    Path(name).write_text(text, encoding="utf-8")
    return load_script(Path(name).resolve())


def learner(script, **settings):
    """Settings with which a script learns the true values of a toy task in a second or two."""
    recipe = dict(total_timesteps=700, learning_starts=100, train_frequency=2, batch_size=32)
    recipe |= dict(learning_rate=0.02, end_e=1.0, target_network_frequency=20, eval_episodes=10)
    if script.__name__ == "cql_rnd":  # Its values are a hundred times as large inside.
        recipe |= dict(cql_alpha=0, learning_rate=0.05)
    return recipe | settings
