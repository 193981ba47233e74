"""Can any opponent beat an agent at tic-tac-toe? We try every game that it could be led into."""

import numpy as np
import torch

LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


@torch.no_grad()
def can_lose(network: torch.nn.Module, own: frozenset, other: frozenset, to_move: bool) -> bool:
    """Is there a way to beat its greedy policy, from the position in which these are marked?"""
    free = [cell for cell in range(9) if cell not in own | other]
    if any(other.issuperset(line) for line in LINES):
        return True
    if not free or any(own.issuperset(line) for line in LINES):
        return False
    if not to_move:
        return any(can_lose(network, own, other | {cell}, True) for cell in free)
    # As the self-play recipe lays it out: PettingZoo's mask and board, and then the mask again.
    mask, board = np.isin(range(9), free), [(cell in own, cell in other) for cell in range(9)]
    obs = torch.tensor([[*mask, *np.ravel(board), *mask]], dtype=torch.float32)
    return can_lose(network, own | {int(network(obs).argmax())}, other, False)


def seats_that_can_lose(network: torch.nn.Module) -> int:
    return sum(can_lose(network, frozenset(), frozenset(), first) for first in (True, False))
