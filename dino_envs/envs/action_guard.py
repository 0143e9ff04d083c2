"""The check of actions that are in a tensor, made on its device so that the host need not wait.

A refused action sets a flag that halts every row. The host raises when it sees the flag: at once on the CPU,
and on a GPU at a later step, or when something else makes it wait anyway.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dino_envs.common.errors import UserError
from dino_envs.engine.jit.compiling import inline_rule
from dino_envs.engine.jit.launcher import RowKernel
from dino_envs.envs import tensors
from dino_envs.envs.batch import FORFEIT_WARNING, refusal
from dino_envs.envs.kernels import has_a_move, is_legal

NO_MOVE = -1  # in place of an action: the row stays as it is
# The flags: an action was refused, one forfeited its episode, or a row finds no episode to offer its learner.
HALTED, FORFEITED, STALLED = range(3)
NO_MOVE_FOR_THE_LEARNER = "episodes keep ending before the learner's seat has a move: raise max_turns"


class Proposal(NamedTuple):
    rows: Any
    actions: Any  # one for each of `rows`, as is the next
    is_playing: Any


class Legality(NamedTuple):
    """How an action is read in each game."""

    legal_bits: Any
    symmetry: Any  # by row
    action_maps: Any  # by symmetry, from an action as it was seen to the action in the game itself
    may_forfeit: bool


class Verdicts(NamedTuple):
    flags: Any
    is_refused: Any  # by row, as is the next
    refused_action: Any


@inline_rule
def _check_row(
    index: int, proposal: Proposal, legality: Legality, verdicts: Verdicts, moves: np.ndarray
) -> None:
    row, action = proposal.rows[index], proposal.actions[index]
    moves[index] = NO_MOVE
    if not (proposal.is_playing[index] and has_a_move(legality.legal_bits[row])):
        return
    if 0 <= action < legality.action_maps.shape[1]:
        moves[index] = legality.action_maps[legality.symmetry[row], action]
        if is_legal(legality.legal_bits[row], moves[index]):
            return
        if legality.may_forfeit:
            verdicts.flags[FORFEITED] = True
            return
    verdicts.flags[HALTED] = True
    if not verdicts.is_refused[row]:
        verdicts.is_refused[row] = True
        verdicts.refused_action[row] = action


check_kernel = RowKernel("the check of actions", _check_row, chunk=4096)


class ActionGuard:
    def __init__(self, legality: Legality) -> None:
        rows, self._device = len(legality.legal_bits), legality.legal_bits.device
        self._num_actions = legality.action_maps.shape[1]
        self._legality = tensors.Resident(legality)
        self._verdicts = tensors.Resident(
            Verdicts(
                flags=torch.zeros(3, dtype=torch.bool, device=self._device),
                is_refused=torch.zeros(rows, dtype=torch.bool, device=self._device),
                refused_action=torch.zeros(rows, dtype=torch.int64, device=self._device),
            )
        )
        self.flags = self._verdicts.tensors.flags  # for the kernel that steps
        self._mailbox = tensors.Mailbox(self.flags)

    def checked_moves(self, proposal: Proposal) -> Tensor:
        """The actions in the games themselves, with NO_MOVE in rows that do not play."""
        moves = torch.empty_like(proposal.actions)
        tensors.launch(
            check_kernel, self._device, len(moves), proposal, self._legality, self._verdicts, moves
        )
        self.poll()
        return moves

    def poll(self) -> None:
        """Raise as `report` does, but wait only if an error has already reached the host."""
        self._mailbox.send()
        halted, forfeited, stalled = self._mailbox.arrived()
        if self.flags.is_cuda and torch.cuda.is_current_stream_capturing():
            return  # nothing may wait now, and the flags keep until the capture is over
        if halted or stalled:
            self.report()
        elif forfeited:
            self.flags[FORFEITED].zero_()
            warnings.warn(FORFEIT_WARNING, stacklevel=2)

    def report(self) -> None:
        """Wait for the device, then raise or warn about what it has found. Play can then go on."""
        halted, forfeited, stalled = self._mailbox.fetch()
        if not (halted or forfeited or stalled):
            return
        verdicts = self._verdicts.tensors
        row = int(verdicts.is_refused.byte().argmax())
        action = int(verdicts.refused_action[row])
        verdicts.flags.zero_()
        verdicts.is_refused.zero_()
        self._mailbox.fetch()
        if stalled:
            raise UserError(NO_MOVE_FOR_THE_LEARNER)
        if halted:
            raise UserError(f"{refusal(action, row, self._num_actions)} No row has moved since.")
        warnings.warn(FORFEIT_WARNING, stacklevel=2)
