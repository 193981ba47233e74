"""Checks for dqn.py and double_dqn.py."""

from typing import Any

import numpy as np
import torch
from torch import nn

from . import learning, storing
from .inputs import Network, a_tensor, distinct, seeded, tensor, transitions
from .tools import Wrong
from .trial import Trial, judged


@judged
def add(module: Any, trial: Trial) -> None:
    buffer = module.ReplayBuffer(storing.CAPACITY, storing.OBS_SIZE)
    added: list[dict[str, Any]] = []
    for transition in storing.story(module.Batch._fields):
        advice = storing.WRAP * (len(added) >= storing.CAPACITY)
        trial.case(f"With room for {storing.CAPACITY}, adding transition {len(added) + 1}", advice)
        buffer.add(*transition.values())
        added.append(transition)
        if len(added) in storing.LOOKS:
            storing.see_contents(trial, buffer, added)


@judged
def sample(module: Any, trial: Trial) -> None:
    def draw(size: int, rng: Any) -> list[int]:
        return storing.slots_of(module, buffer, buffer.sample(size, rng), size, trial.inputs)

    advice = "Draw with replacement: a batch may be larger than the buffer. Draw below len(self):"
    advice += " `added` goes on past the capacity."
    for added in (5, 1, 8, 19):
        buffer, rng = storing.numbered(module.ReplayBuffer(8, 2), added), np.random.default_rng(0)
        trial.case(f"With room for 8, and {added} added", advice)
        drawn = [slot for size in (len(buffer), *[100] * 30, 1) for slot in draw(size, rng)]
        trial.see_draws("slots", drawn, np.ones(len(buffer)))
    trial.claim_seeded(lambda rng: draw(40, rng))
    trial.case("In 300 batches of 4 from 8")
    small = [draw(4, rng) for _ in range(300)]
    trial.see_draws("slots", sum(small, []), np.ones(8))
    repeats = sum(len(set(slots)) < 4 for slots in small)
    advice = "Draw each row by itself, with replacement, and not a run of neighbours."
    trial.claim(repeats > 0, f"no transition ever came twice. {advice}")
    trial.claim(repeats < 300, "every batch repeats a transition. Draw each row by itself.")


@judged
def select_action(module: Any, trial: Trial) -> None:
    def chosen(q_values: list, draws: int, rng: Any, *exploration: float) -> list[int]:
        network, obs = Network([q_values[::-1], q_values]), np.array([0, 1], np.float32)
        actions = [module.select_action(network, obs, rng, *exploration) for _ in range(draws)]
        for action in actions:
            if not isinstance(action, int | np.integer):
                kind = type(action).__name__
                raise Wrong(f"You returned a {kind}. Return the action as an int, for `env.step`.")
            if not 0 <= action < len(q_values):
                raise Wrong(f"For Q = {q_values} you returned {action}, which is no action.")
        return actions

    def see(q: list, draws: int, exploration: tuple, odds: list, advice: str = "") -> None:
        epsilon, temperature = (*exploration, 0, 0)[:2]
        trial.case(f"For Q = {q}, epsilon {epsilon} and temperature {temperature}", advice)
        trial.see_draws("actions", chosen(q, draws, np.random.default_rng(0), *exploration), odds)

    def seeded_draws(q: list, *exploration: float) -> None:
        trial.case(f"For Q = {q}")
        trial.claim_seeded(lambda rng: chosen(q, 40, rng, *exploration))

    trial.part("epsilon-greedy", 0.5)
    see([1, 2.5, 2], 300, (), [0, 1, 0])
    see([-7, -2, -3], 30, (0.0, 0.0), [0, 1, 0], "Values can all be negative.")
    see([0.5, 0.5005, 0], 60, (0.0,), [0, 1, 0], "Only equal values are a tie.")
    see([1, 3, 2], 1500, (0.7,), [0.7 / 3, 0.3 + 0.7 / 3, 0.7 / 3])
    see([1, 3, 2, 0, 4], 600, (1.0,), [1] * 5)
    seeded_draws([1, 2, 0, 1], 0.5)
    trial.part("ties", 0.2)
    see([1, 2, 0, 2, 2], 900, (), [0, 1, 0, 1, 1], "Break ties at random.")
    see([-2, -3, -2], 100, (), [1, 0, 1], "Two equal values are a tie too.")
    seeded_draws([1, 1, 0, 1])
    trial.part("the temperature", 0.3)
    see([0, 4, 2], 1500, (0.0, 4.0), [0.1863, 0.5065, 0.3072])
    see([0.1, 0.2], 700, (0.0, 0.08), [0.2227, 0.7773], "A temperature below 1 counts too.")
    see([-3, 2, 1], 1200, (0.3, 1.0), [0.1034, 0.6092, 0.2874])
    advice = "exp(Q / T) overflows, or is all 0. Subtract the largest value first, and do not clip."
    for level in (1000, -1000):
        see([level - 1, level, level - 500], 60, (0.0, 0.01), [0, 1, 0], advice)
    seeded_draws([1, 1, 0, 1], 0.0, 1.0)


def target_by_hand(module: Any, trial: Trial, right: list[float]) -> None:
    online = Network([[7, 0, 9], [7, 0, 9], [1, 5, 0], [1, 5, 0]])
    frozen = Network([[30, 40, 30], [30, 40, 30], [10, 2, -3], [10, 2, -3]])
    trial.case(
        "With Q(s') = [1, 5, 0], Q_target(s') = [10, 2, -3] and gamma = 0.5, for rewards [1, 3] "
        "of which the second terminated"
    )
    batch = transitions(module, 2, reward=[1, 3], terminated=[0, 1])
    trial.see("the target", module.td_target(online, frozen, batch, 0.5), right)


@judged
def td_target(module: Any, trial: Trial) -> None:
    target_by_hand(module, trial, [6, 3])
    learning.targets(module, trial, module.td_target)


@judged
def double_td_target(module: Any, trial: Trial) -> None:
    target_by_hand(module, trial, [2, 3])
    learning.targets(module, trial, module.td_target)
    learning.tied_target(module, trial, module.td_target)


@judged
def td_loss(module: Any, trial: Trial) -> None:
    learning.losses(module, trial, dict(mse=4.625, huber=1.3125), weighted=False)


@judged
def gradient_step(module: Any, trial: Trial) -> None:
    def moved(steps: list[int], slopes: Any, **settings: Any) -> torch.Tensor:
        weights = [torch.zeros((), requires_grad=True) for _ in slopes[0]]
        settings = dict(learning_rate=1, total_timesteps=10**6, anneal_lr=False) | settings
        optimizer = torch.optim.SGD(weights, lr=settings["learning_rate"])
        for step, slope in zip(steps, slopes, strict=True):
            loss = torch.stack(weights) @ tensor(slope)
            module.gradient_step(optimizer, loss, module.Args(**settings), step)
        return torch.stack(weights)

    steps, slopes, what = [500_000, 750_000], [[3, 4]] * 2, "the change in the weights"
    case = "In two steps of plain gradient descent at rate 1, on a gradient of [3, 4]"
    trial.case(case)
    trial.see(what, moved(steps, slopes), [-6, -8])
    for limit, right in ((0.5, [-0.6, -0.8]), (10, [-6, -8])):
        trial.case(f"{case}, with max_grad_norm = {limit}")
        trial.see(what, moved(steps, slopes, max_grad_norm=limit), right)
    trial.case(f"{case}, annealed, a half and three quarters through the run")
    trial.see(what, moved(steps, slopes, anneal_lr=True), [-2.25, -3])
    trial.case("In six annealed steps at rate 0.3, on random gradients, with max_grad_norm = 9")
    steps, settings = [1, *range(200_000, 10**6 + 1, 200_000)], dict(learning_rate=0.3)
    slopes = distinct(seeded(4), 6, 4).tolist()
    trial.see(what, moved(steps, slopes, anneal_lr=True, max_grad_norm=9, **settings))


@judged
def update_target(module: Any, trial: Trial) -> None:
    def network(values: Any) -> nn.Module:
        made = Network(np.zeros((2, 2)))
        made.layers.extend([nn.LayerNorm(2), nn.ReLU(), nn.Linear(2, 2)])
        nn.utils.vector_to_parameters(tensor(np.broadcast_to(values, 16)), made.parameters())
        return made

    def weights(network: nn.Module) -> torch.Tensor:
        return nn.utils.parameters_to_vector(network.parameters())

    online, target = network(8), network(4)
    trial.case("With tau = 0.25, from weights of 4 towards weights of 8")
    module.update_target(online, target, 0.25)
    trial.see("the target network's first weight", weights(target)[0], 5)
    trial.advice = "Move every parameter: all layers, their biases, and LayerNorm's too."
    trial.see("the list of the target network's parameters", weights(target), [5] * 16)
    trial.see("the list of the trained network's parameters", weights(online), [8] * 16)
    values = distinct(seeded(5), 2, 16)
    online, target = network(values[0]), network(values[1])
    for tau in (0.005, 0.7, 1.0):
        trial.case(f"With tau = {tau}, on random weights")
        module.update_target(online, target, tau)
        trial.see("the list of the target network's parameters", weights(target), tolerance=2e-5)
    before = weights(target)
    for parameter in online.parameters():
        parameter.data.add_(1)
    message = "the two networks share memory, so the target never stands still. Copy the values."
    trial.claim(torch.equal(weights(target), before), message)
    attached = any(parameter.grad_fn for parameter in target.parameters())
    trial.claim(not attached, "the update was recorded for gradients. Keep @torch.no_grad().")


@judged
def expected_sarsa_target(module: Any, trial: Trial) -> None:
    def target(*inputs: Any) -> torch.Tensor:
        given = map(trial.lend, ("next_q", "reward", "terminated"), map(tensor, inputs))
        return a_tensor(module.expected_sarsa_target(*given, *inputs[3:]), "The target")

    trial.case("With Q(s') = [1, 4, -2], r = 1, gamma = 0.5 and epsilon = 0.3")
    trial.see("the target", target([[1, 4, -2]] * 2, [1, 1], [0, 0], 0.5, 0.3), [2.55, 2.55])
    random = seeded(6)
    for rows, actions, epsilon in ((7, 4, 0.2), (3, 3, 0.6), (1, 2, 0.1), (4, 5, 0.0), (4, 2, 1.0)):
        next_q, reward = distinct(random, rows, actions) - 2, distinct(random, rows)
        ended = np.arange(rows) % 3 == 1
        case = f"With gamma = 0.9 and epsilon = {epsilon}"
        trial.case(case, next_q=next_q, r=reward, terminated=ended)
        trial.see("the target", target(next_q, reward, ended, 0.9, epsilon))
    trial.case("With Q(s') = [3, 0, 3]", "Actions that tie share the greedy choice between them.")
    trial.see("the target", target([[3, 0, 3]] * 2, [0, 0], [0, 0], 0.5, 0.3), [1.35, 1.35])
