"""What PPO learns from: a rollout, and the minibatches that it is cut into."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Sequences(NamedTuple):
    """How a minibatch is packed for a network with memory. The fields are arguments of `Policy.unroll`."""

    memory: Tensor
    first: Tensor
    widths: list[int]


class Minibatch(NamedTuple):
    """B of the learner's decisions for PPO's `loss`, as tensors on the network's device.

    Attributes:
        observation: The observations, `(B, ...)` int8.
        features: The game's fixed features, `(B, ...)` int8, or `None` if the network takes none.
        action_mask: The legal actions, `(B, A)` int8.
        action: The action that was taken, `(B,)` int64.
        old_log_prob: The action's log-probability when it was taken, `(B,)` float32.
        old_value: The value estimate when the action was taken, `(B,)` float32.
        advantage: The GAE advantage, not yet normalised, `(B,)` float32.
        returns: The target for the value, `(B,)` float32.
        players: The number of players in the episode, `(B,)` int64.
        sequences: For a network with memory, the `memory`, `first` and `widths` that `Policy.unroll` takes.
            It is `None` for any other network.
    """

    observation: Tensor
    features: Tensor | None
    action_mask: Tensor
    action: Tensor
    old_log_prob: Tensor
    old_value: Tensor
    advantage: Tensor
    returns: Tensor
    players: Tensor
    sequences: Sequences | None = None


class Experience(NamedTuple):
    """A rollout of T steps in N games on one size of board. Decision `t * N + n` is step `t` of game `n`.

    Attributes:
        decisions: All the decisions, as one `Minibatch` of `T * N` rows.
        seat: Who made each decision, as `n * 4` plus the seat that moved, `(T * N,)`.
        first: Whether each decision was that seat's first of the episode, `(T * N,)`.
        memory: The network's memory before the rollout, `(N * 4, memory_size)`, indexed by `seat`.
    """

    decisions: Minibatch
    seat: np.ndarray
    first: np.ndarray
    memory: np.ndarray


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
