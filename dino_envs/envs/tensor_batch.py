"""The batch in torch tensors, on the CPU or on a GPU.

It runs the kernels of the NumPy batch, so an episode of a seed is the same in both. A step has fixed shapes
and never waits for the host. What is rare, such as a set-up, is done by a NumPy batch and copied over.
"""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dino_envs.common.errors import UserError
from dino_envs.engine.game import Game, as_array, integers
from dino_envs.envs import tensors
from dino_envs.envs.action_guard import HALTED, ActionGuard, Legality, Proposal
from dino_envs.envs.batch import Batch
from dino_envs.envs.batch_state import BatchState
from dino_envs.envs.kernels import NOT_ENDED, Endings, Games, Moves, Shown, env_kernels
from dino_envs.envs.tensors import Records, Resident, host_copy, integer_tensor

ROOM_FOR_ROLLS = 4096  # of a set-up. One with more needs a new tensor, and so a new CUDA graph.


@dataclass(eq=False)
class TensorTimestep:
    """As `Timestep`, in tensors."""

    observation: Tensor
    action_mask: Tensor
    player: Tensor
    episode: Tensor
    rewards: Tensor
    terminated: Tensor
    truncated: Tensor
    endings: Endings = field(repr=False)
    game: Game = field(repr=False)

    @property
    def done(self) -> Tensor:
        return self.terminated | self.truncated

    @property
    def final_observation(self) -> Tensor:
        """Every seat's last observation, (N, players, ...). Rows that did not end are zero."""
        rows, endings = len(self.player), self.endings
        final = self.observation.new_empty((rows, self.game.players, *self.game.observation_shape))
        kernel = env_kernels(self.game.spec).observe_endings
        tensors.launch(kernel, final.device, rows, endings.states, endings.places, final)
        return final


def _on_host(values: Any) -> Any:
    return values.cpu().numpy() if isinstance(values, Tensor) else values


class TensorBatch:
    """See `dino_envs.make_batch`. It takes over `host`, a batch that has not been reset."""

    def __init__(self, host: Batch, device: Any) -> None:
        self.device = tensors.games_device(device)
        self.game, self.players, self.num_envs = host.game, host.players, host.num_envs
        self.autoreset, self.on_illegal, self.threads = host.autoreset, host.on_illegal, host.threads
        self.single_observation_space = host.single_observation_space
        self.single_action_space = host.single_action_space
        self.rows = torch.arange(self.num_envs, device=self.device)
        self._host = host
        self._resident: Resident[Games] | None = None

    @property
    def is_reset(self) -> bool:
        return self._resident is not None

    @property
    def _games(self) -> Resident[Games]:
        if self._resident is None:
            raise UserError("call reset() first")
        return self._resident

    @functools.cached_property
    def _guard(self) -> ActionGuard:
        unchanged = torch.arange(self.game.num_actions, device=self.device)[None]
        legal_bits, may_forfeit = self._games.tensors.legal_bits, self.on_illegal == "forfeit"
        return ActionGuard(Legality(legal_bits, torch.zeros_like(self.rows), unchanged, may_forfeit))

    def reset(
        self, seed: int | None = None, options: Any = None, *, rows: Any = None, episodes: Any = None
    ) -> TensorTimestep:
        """As `Batch.reset`. With only `rows`, as a Boolean tensor, it does not wait for the host."""
        is_mask = isinstance(rows, Tensor) and rows.dtype == torch.bool and rows.shape == self.rows.shape
        if is_mask and seed is None and options is None and episodes is None:
            restarting = torch.where(rows.to(self.device), self.rows, -1)
            restart = env_kernels(self.game.spec).restart
            self._launch(restart, self.num_envs, self._games, restarting, self._empty_outputs(self.num_envs))
            return self.current()
        if self.is_reset:
            self._download()
        self._host.reset(seed, options, rows=_on_host(rows), episodes=_on_host(episodes))
        return self._upload()

    def current(self) -> TensorTimestep:
        """The positions as they stand, with no rewards or endings."""
        shown = self._empty_outputs(self.num_envs)
        self._launch(env_kernels(self.game.spec).show, self.num_envs, self._games, self.rows, shown)
        endings = self._empty_endings(self.num_envs)
        endings.places.fill_(NOT_ENDED)
        return TensorTimestep(*shown, endings, self.game)

    def step(self, actions: Any) -> TensorTimestep:
        """Play `actions`, integers (N,), and return the next timestep. Ended rows ignore theirs.

        After an action that is refused, no row moves. On the CPU the `UserError` is raised at once. On a GPU
        it comes from a later step, or from `check`.
        """
        return self._step(self.rows, actions)

    def step_rows(self, rows: Any, actions: Any) -> TensorTimestep:
        """`step` for some rows alone, given as ascending numbers. The result has only those rows."""
        rows = _on_host(rows)
        rows = integers("rows", rows, as_array("rows", rows).size)
        if (np.diff(rows, prepend=-1, append=self.num_envs) <= 0).any():
            raise UserError(f"rows must be ascending numbers from 0 to {self.num_envs - 1}")
        return self._step(torch.tensor(rows, device=self.device), actions)

    def _step(self, rows: Tensor, actions: Any) -> TensorTimestep:
        count, games = len(rows), self._games
        actions = integer_tensor("actions", actions, count, self.device)
        checked = self._guard.checked_moves(Proposal(rows, actions, torch.ones_like(rows, dtype=torch.bool)))
        moves = Moves(rows, checked, self._guard.flags[HALTED:], self.game.pay_points, self.autoreset)
        shown, endings = self._empty_outputs(count), self._empty_endings(count)
        self._launch(env_kernels(self.game.spec).step, count, games, moves, shown, endings)
        return TensorTimestep(*shown, endings, self.game)

    def check(self) -> None:
        """Wait for the device, and raise if it has refused an action."""
        self._guard.report()

    def observe(self, seat: Any) -> Tensor:
        """The observations (N, ...) of one `seat`, or of one for each row, whether or not it is to move.

        Seats that are on a GPU are not checked: one that a row lacks sees zeros.
        """
        if isinstance(seat, int):  # filled in on the device, since a copy from the host would wait
            seat = torch.full_like(self.rows, self.game.checked_seats(seat, 1).item())
        elif not isinstance(seat, Tensor) or seat.is_cpu:
            seat = self.game.checked_seats(_on_host(seat), self.num_envs)
        seats = integer_tensor("seat", seat, self.num_envs, self.device)
        observations = self._empty((self.num_envs, *self.game.observation_shape), torch.int8)
        states = self._games.tensors.states
        self._launch(env_kernels(self.game.spec).observe, self.num_envs, states, seats, observations)
        return observations

    def state(self) -> Tensor:
        """The full truth of each game, int8 (N, ...), for central critics."""
        truth = self._empty((self.num_envs, *self.game.state_high.shape), torch.int8)
        self._launch(env_kernels(self.game.spec).reveal, self.num_envs, self._games.tensors.states, truth)
        return truth

    @property
    def variant(self) -> Tensor:
        """What the episode in each row has drawn, as an index into `game.variants`."""
        return torch.tensor(self._download().variant, device=self.device)

    def running(self) -> Tensor:
        """Which rows have not ended."""
        return self._games.tensors.legal_bits.any(dim=1)

    def positions(self) -> list[str]:
        """Each game as one line, as `game.position` writes it."""
        return self._download().positions()

    def get_state(self) -> BatchState:
        """A copy of every position and of the dice to come. It fits a like batch on any device."""
        return self._download().get_state()

    def set_state(self, saved: BatchState) -> TensorTimestep:
        """Go back to `saved`, from `get_state` of a like batch. Any other is a `UserError`."""
        if self.is_reset:
            self.check()
        self._host.set_state(saved)
        return self._upload()

    def _download(self) -> Batch:
        """Bring the NumPy batch up to date."""
        self.check()
        games, live = self._games.tensors, self._host.live
        live.states = games.states.numpy()
        live.rng_state = host_copy(games.rng_state)
        live.legal_bits = host_copy(games.legal_bits)
        return self._host

    def _upload(self) -> TensorTimestep:
        """Into the same tensors as before, since a captured CUDA graph holds their addresses."""
        new = tensors.games_on(self.device, self._host.live.for_kernels())
        if self._resident is None:
            room = torch.zeros(ROOM_FOR_ROLLS, dtype=torch.int64, device=self.device)
            self._resident = Resident(new._replace(script=room))
        games = self._resident.tensors
        games.states.bytes.copy_(new.states.bytes)
        for name in ("rng_state", "legal_bits", "seed"):
            getattr(games, name).copy_(getattr(new, name))
        if len(new.script) > len(games.script):
            self._outgrown = games.script  # kept alive for any graph that still reads it
            self._resident = Resident(games._replace(script=new.script))
        else:
            games.script[: len(new.script)] = new.script
        return self.current()

    def _launch(self, kernel: Any, rows: int, *groups: Any) -> None:
        tensors.launch(kernel, self.device, rows, *groups, threads=self.threads)

    def _empty(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def _empty_outputs(self, rows: int) -> Shown:
        return Shown(
            observation=self._empty((rows, *self.game.observation_shape), torch.int8),
            action_mask=self._empty((rows, self.game.num_actions), torch.int8),
            player=self._empty((rows,), torch.int64),
            episode=self._empty((rows,), torch.int64),
            rewards=self._empty((rows, self.players), torch.float32),
            terminated=self._empty((rows,), torch.bool),
            truncated=self._empty((rows,), torch.bool),
        )

    def _empty_endings(self, rows: int) -> Endings:
        return Endings(
            states=Records.empty(rows, self.game.spec.dtype, self.device),
            places=self._empty((rows,), torch.int64),
            count=torch.zeros(1, dtype=torch.int64, device=self.device),
        )
