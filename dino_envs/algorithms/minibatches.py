"""What PPO learns from: a rollout, and the minibatches that it is cut into."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Sequences(NamedTuple):
    """How a minibatch is packed for a network with memory: see `Policy.unroll`."""

    memory: Tensor
    first: Tensor
    widths: list[int]


class Minibatch(NamedTuple):
    """B of the learner's decisions, as tensors on the policy's device."""

    observation: Tensor  # (B, ...) int8
    features: Tensor | None  # (B, ...) int8, if the network takes them
    action_mask: Tensor  # (B, A) int8
    action: Tensor  # (B,), as are the rest
    old_log_prob: Tensor  # of the action, when it was taken
    old_value: Tensor
    advantage: Tensor  # not normalised
    returns: Tensor  # the value's target
    players: Tensor  # at that table
    sequences: Sequences | None = None


class Experience(NamedTuple):
    """A rollout on one board. Decision `t * N + n` is step `t` of game `n`."""

    decisions: Minibatch
    seat: np.ndarray  # n * 4 + the seat that moved
    first: np.ndarray  # whether it was that seat's first decision of the episode
    memory: np.ndarray  # (N * 4, memory_size), by `seat`, before the rollout


def selected(decisions: Minibatch, rows: Tensor, sequences: Sequences | None = None) -> Minibatch:
    columns = (None if column is None else column.index_select(0, rows) for column in decisions[:-1])
    return Minibatch(*columns, sequences=sequences)  # type: ignore[misc, arg-type]


def shuffled(experience: Experience, size: int) -> Iterator[Minibatch]:
    """Only the last differs in size, since torch prepares its kernels anew for each. It is never tiny."""
    decisions = experience.decisions
    total = len(decisions.action)
    order = torch.randperm(total, device=decisions.action.device)
    for rows in order.tensor_split(list(range(size, total - size // 2, size))):
        yield selected(decisions, rows)


def whole_sequences(
    experience: Experience, count: int, generator: np.random.Generator
) -> Iterator[tuple[np.ndarray, Sequences]]:
    """The rows of `count` minibatches. Each seat's decisions form a sequence, and the longest come first."""
    device = experience.decisions.action.device
    by_seat = np.argsort(experience.seat, kind="stable")
    seats, starts, lengths = np.unique(experience.seat[by_seat], return_index=True, return_counts=True)
    for chosen in np.array_split(generator.permutation(len(seats)), min(count, len(seats))):
        chosen = chosen[np.argsort(-lengths[chosen], kind="stable")]
        steps = np.arange(lengths[chosen[0]])[:, None]
        is_present = steps < lengths[chosen]  # (steps, sequences)
        rows = by_seat[(starts[chosen] + steps)[is_present]]
        sequences = Sequences(
            memory=torch.as_tensor(experience.memory[seats[chosen]], device=device),
            first=torch.as_tensor(experience.first[rows], device=device),
            widths=is_present.sum(axis=1).tolist(),
        )
        yield rows, sequences


def interleaved(boards: Sequence[Iterable[Minibatch]], sizes: Sequence[int]) -> Iterator[Minibatch]:
    """The minibatches of boards with `sizes` decisions. The one that is least far along goes next."""
    sources = dict(enumerate(map(iter, boards)))
    progress = dict.fromkeys(sources, 0.0)
    while sources:
        board = min(sources, key=progress.__getitem__)
        minibatch = next(sources[board], None)
        if minibatch is None:
            del sources[board]
        else:
            progress[board] += len(minibatch.action) / sizes[board]
            yield minibatch
