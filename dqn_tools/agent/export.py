"""`export`: a saved agent's Q-network as an ONNX file, which is checked against PyTorch."""

import argparse
import io
import json
import os
import warnings
from contextlib import redirect_stderr
from importlib.util import find_spec
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import torch

from dqn_tools import ToolError
from dqn_tools.agent.episodes import play
from dqn_tools.agent.loading import Agent, add_agent_arguments, agent_from
from dqn_tools.agent.policy import around_stand_in
from dqn_tools.common import check_output, writing
from dqn_tools.source.scripts import messages_of, plays_atari

SAMPLES = 32  # Observations on which the file is checked.
OPSET = 18  # The oldest that PyTorch's exporter writes.
SUSPECTS = "Look in QNetwork for randomness, NumPy, or an `if` that depends on the input."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_agent_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, help="the .onnx file to write")


def sample_inputs(agent: Agent) -> np.ndarray:
    """Inputs such as the network really meets: in the task's own units, and with real masks."""
    if not agent.run.has_simulator:
        return np.random.default_rng(0).choice(agent.run.read_dataset()["observations"], SAMPLES)
    # Pairing leaves out each episode's last observation, in which a mask may forbid everything.
    pairs = (pair for seed in range(SAMPLES) for pair in pairwise(play(agent, seed, draws=False)))
    return np.array([moment.obs for moment, _ in islice(pairs, SAMPLES)])


def notes(agent: Agent) -> dict[str, str]:
    """What the file's user needs to know to feed it, and to act on its answer."""
    about = {"env_id": agent.args.env_id}
    if agent.run.reward_shift:
        about["reward_shift"] = str(agent.run.reward_shift)
    if plays_atari(agent.script):
        return about | {"protocol": json.dumps(agent.script.protocol(agent.args))}
    with around_stand_in(agent) as env:
        task = env.unwrapped
        about |= {"observation_space": str(task.observation_space)}
        return about | {"action_space": str(task.action_space)}


def convert(agent: Agent, inputs: np.ndarray) -> bytes:
    """The network as an ONNX model that takes a batch of any size."""
    with warnings.catch_warnings(), redirect_stderr(io.StringIO()):
        warnings.simplefilter("ignore")  # Whatever the exporter gets wrong, `check` will find.
        try:
            program = torch.onnx.export(
                agent.network,
                (torch.as_tensor(inputs[:2]),),
                input_names=["observation"],
                output_names=["q_values"],
                dynamic_shapes=({0: torch.export.Dim("batch")},),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
        except RuntimeError as error:
            cause = str(error.__cause__ or error).partition("\n")[0]
            raise ToolError(f"ONNX cannot express this network: {cause:.200}. {SUSPECTS}") from None
    assert program is not None
    program.model.metadata_props.update(notes(agent))
    return program.model_proto.SerializeToString()


def check(model: bytes, agent: Agent, inputs: np.ndarray) -> None:
    """Refuse a model whose Q-values are not the network's."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Otherwise it reports to Microsoft.
    import onnxruntime

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    if any(isinstance(given.shape[0], int) for given in session.get_inputs()):
        raise ToolError(f"the ONNX model takes only one size of batch. {SUSPECTS}")
    for batch in (inputs, inputs[-1:]):
        with torch.no_grad():
            expected = agent.network(torch.as_tensor(batch)).numpy()
        # A model that the tracer has reduced to a constant has no input left.
        (found,) = session.run(None, {given.name: batch for given in session.get_inputs()})
        slack = 1e-4 * abs(expected.max(axis=1)).max()  # Rounding, at the size of the best values,
        if agent.distributional:  # and of the atoms, whose mean may be far smaller than they are.
            slack += 1e-6 * float(agent.network.atoms.abs().max())
        if found.shape != expected.shape or not np.allclose(found, expected, 1e-3, slack):
            raise ToolError(
                f"ONNX gives other Q-values than the network, so nothing was written. {SUSPECTS}"
            )


def main(options: argparse.Namespace) -> int:
    check_output(options.out, ".onnx")
    if not (find_spec("onnxscript") and find_spec("onnxruntime")):
        raise ToolError(
            "export needs the onnx extra. In the course's folder: pip install '.[onnx]'"
        )
    agent = agent_from(options)
    with messages_of(agent.script, options.run_dir):
        inputs = sample_inputs(agent)
        model = convert(agent, inputs)
    check(model, agent, inputs)
    with writing(options.out) as path:
        path.write_bytes(model)
    shape = ", ".join(map(str, inputs.shape[1:]))
    print(f"Wrote {options.out}. It agrees with PyTorch on {SAMPLES} observations.")
    print(f"In: observation, {inputs.dtype} [batch, {shape}].", end=" ")
    print(f"Out: q_values, float32 [batch, {agent.network.n_actions}].")
    if agent.run.reward_shift:
        print(agent.shift_note)
    return 0
