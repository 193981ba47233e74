"""Signs in random play that a task is not what DQN assumes. Each gives its evidence, or None."""

import numpy as np

from dqn_tools.common import readable
from dqn_tools.environments.random_play import Play

LOOKS_BACK, FEATURES = 3, 100
PETTINGZOO = "Write the game for PettingZoo, and use the self-play recipe."


def two_players(seen: Play) -> str | None:
    """Does something that is named like a turn flip at most steps?"""
    for name, values in seen.turns.items():
        flips = sum(now != before for before, now in zip(values, values[1:], strict=False))
        if len(set(values)) == 2 and flips > 0.4 * len(seen.rewards):
            return (
                f"`{name}` flips from step to step, so two players seem to share `step`. A script "
                "would choose both sides' moves to raise one reward, so its score means nothing."
            )
    return None


def drowning_fine(seen: Play) -> str | None:
    rewards = np.array(seen.rewards)
    fine, others = rewards.min(), np.abs(rewards[rewards > rewards.min() / 100])
    # Most tasks with one large penalty, such as a cliff or a crash, also end or restart there.
    if fine < 0 and np.ptp(others if len(others) else [0]) > 0:
        if (rewards < fine / 2).sum() > 2 * seen.endings + 2 and -fine > 300 * others.max():
            return (
                f"A fine of {readable(fine)} drowns the other rewards, which are at most "
                f"{readable(others.max())} in size. The network's errors on the fine outweigh "
                'all else. Forbid those moves with info["action_mask"], or make the fine only a '
                "few times an ordinary reward."
            )
    return None


def idle_share(seen: Play) -> float:
    """The share of steps that changed nothing and earned nothing, if repeating one does no more."""
    rows, actions = seen.rows, seen.actions
    idle = {
        step
        for step, row in enumerate(rows[:-1])
        if rows[step + 1] == row + 1 < len(seen.vectors)  # The episode went on.
        and np.array_equal(seen.vectors[row], seen.vectors[row + 1])
        and seen.rewards[step] <= 0
    }
    again = [step + 1 in idle for step in idle if actions[step + 1] == actions[step]]
    return len(idle) / len(rows) if again and np.mean(again) > 0.8 else 0.0


def unexplained(inputs: np.ndarray, actions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each target, a ridge regression's mean squared error on the last third of the rows."""
    errors, tested = np.zeros_like(targets), np.arange(len(inputs)) > 2 * len(inputs) / 3
    for action in np.unique(actions):
        x, y = inputs[learn := (actions == action) & ~tested], targets[learn]
        weights = np.linalg.solve(x.T @ x + 1e-4 * np.eye(x.shape[1]), x.T @ y)
        errors[actions == action] = (inputs @ weights - targets)[actions == action]
    return np.square(errors[tested]).mean(axis=0)


def hidden_state(seen: Play) -> str | None:
    """Do earlier steps foretell the next one far better than the observation and action do?"""
    vectors, rows = np.array(seen.vectors), np.array(seen.rows)
    # Steps whose episode has gone on for a while, so that their rows are consecutive.
    steps = np.flatnonzero(rows[LOOKS_BACK:] - rows[:-LOOKS_BACK] == LOOKS_BACK) + LOOKS_BACK
    steps = steps[rows[steps] + 1 < len(vectors)]
    kinds, actions = np.unique(seen.actions, return_inverse=True)
    size = vectors.shape[1]
    if size > 100 or len(steps) < 3 * len(kinds) * (FEATURES + 4 * size):
        return None  # Too few steps to tell.
    vectors = (vectors - vectors.mean(axis=0)) / (vectors.std(axis=0) + 1e-12)
    now, rng = vectors[rows[steps]], np.random.default_rng(0)
    # Random features let the regression bend, so that a curved rule is not taken for a hidden one.
    bends = np.tanh(now @ rng.normal(0, size**-0.5, (size, FEATURES)) + rng.normal(size=FEATURES))
    present = np.column_stack([np.ones(len(now)), now, bends])
    past = [vectors[rows[steps] - back] for back in range(1, LOOKS_BACK + 1)]
    past += [np.eye(len(kinds))[actions[steps - back]] for back in range(1, LOOKS_BACK + 1)]
    targets = np.column_stack([vectors[rows[steps] + 1] - now, np.array(seen.rewards)[steps]])
    targets = (targets - targets.mean(axis=0)) / (targets.std(axis=0) + 1e-12)
    without, with_past = (
        unexplained(x, actions[steps], targets) for x in (present, np.hstack([present, *past]))
    )
    gain = np.where(with_past < without / 3, np.minimum(without, 1) - with_past, 0)
    if gain.max() < 0.2:
        return None
    best = int(gain.argmax())
    what = "the reward" if best == size else f"the next change in number {best}"
    return (
        f"The observation and the action foretell {max(0, 1 - without[best]):.0%} of {what}, but "
        f"with the {LOOKS_BACK} steps before them it is {1 - with_past[best]:.0%}. So the "
        "observation seems to hide part of the state. The history recipe remembers those steps."
    )
