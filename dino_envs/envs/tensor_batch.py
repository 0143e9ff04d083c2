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
from dino_envs.envs import gpu_check, tensors
from dino_envs.envs.action_guard import HALTED, ActionGuard, Legality, Proposal
from dino_envs.envs.batch import Batch
from dino_envs.envs.batch_state import BatchState
from dino_envs.envs.kernels import NOT_ENDED, Endings, Games, Moves, Shown, env_kernels
from dino_envs.envs.tensors import Records, Resident, host_copy, integer_tensor
from dino_envs.envs.torch_modes import keeps_tensors

ROOM_FOR_ROLLS = 4096  # of a set-up. One with more needs a new tensor, and so a new CUDA graph.


@dataclass(eq=False)
class TensorTimestep:
    """A `Timestep` whose arrays are torch tensors on the batch's device."""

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
        """Every seat's last observation where `done`, and zeros elsewhere, int8 `(N, players, ...)`."""
        rows, endings = len(self.player), self.endings
        final = self.observation.new_empty((rows, self.game.players, *self.game.observation_shape))
        kernel = env_kernels(self.game.spec).observe_endings
        tensors.launch(kernel, final.device, rows, endings.states, endings.places, final)
        return final


def _on_host(values: Any) -> Any:
    return values.cpu().numpy() if isinstance(values, Tensor) else values


class TensorBatch:
    """Many games that are stepped together in torch tensors, as `make_batch(..., device=...)` returns them.

    It plays the same episodes as a `Batch`, and has the same attributes. Its timesteps have the array fields
    of `Timestep`, as tensors on the device, except for `final_states`. `step`, `observe`, `state`,
    `final_observation` and `reset(rows=mask)` have fixed shapes and never wait for the host, so a CUDA graph
    can capture them. Call each once before you capture it.

    Attributes:
        device: The `torch.device` that holds the games.
    """

    @keeps_tensors
    def __init__(self, host: Batch, device: Any) -> None:
        self.device = tensors.games_device(device)
        self.game, self.players, self.num_envs = host.game, host.players, host.num_envs
        self.autoreset, self.on_illegal, self.threads = host.autoreset, host.on_illegal, host.threads
        self.single_observation_space = host.single_observation_space
        self.single_action_space = host.single_action_space
        self.rows = torch.arange(self.num_envs, device=self.device)
        self._host = host
        self._resident: Resident[Games] | None = None
        gpu_check.check_once(_compare_with_cpu, self.game, self.device)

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

    @keeps_tensors
    def reset(
        self, seed: int | None = None, options: Any = None, *, rows: Any = None, episodes: Any = None
    ) -> TensorTimestep:
        """Start new episodes, in all rows or in some.

        Args:
            seed: Starts episodes 0 to N - 1 of this seed. Without a seed, a batch that has been reset before
                moves each row on to its next episode.
            options: A dict whose key `"setup"` fixes how every row's first episode starts.
            rows: Moves only these rows on to their next episodes. Give row numbers or a Boolean mask `(N,)`,
                and no other argument. With a Boolean tensor, the call does not wait for the host.
            episodes: The number of the episode to start in each row, integers `(N,)`.

        Returns:
            A timestep of all N rows, with zero rewards and no row marked as done.
        """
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
        """Return the current positions as a timestep, with zero rewards and no row marked as done."""
        shown = self._empty_outputs(self.num_envs)
        self._launch(env_kernels(self.game.spec).show, self.num_envs, self._games, self.rows, shown)
        endings = self._empty_endings(self.num_envs)
        endings.places.fill_(NOT_ENDED)
        return TensorTimestep(*shown, endings, self.game)

    def step(self, actions: Any) -> TensorTimestep:
        """Play one action in every game.

        Args:
            actions: The action of the seat to move in each row, integers `(N,)`. Without `autoreset`, a row
                whose episode has ended ignores its action.

        Returns:
            The next timestep.

        Raises:
            UserError: If an action is outside the action space, or if it is masked out and `on_illegal` is
                `"raise"`. On the CPU this step raises the error. On a GPU a later step or `check` raises it,
                and no row moves until then.
        """
        return self._step(self.rows, actions)

    def step_rows(self, rows: Any, actions: Any) -> TensorTimestep:
        """Play one action in some of the games, as `step` does in all.

        Args:
            rows: The numbers of the rows to step, in ascending order.
            actions: One action for each of `rows`.

        Returns:
            A timestep of only those rows.
        """
        rows = _on_host(rows)
        rows = integers("rows", rows, as_array("rows", rows).size)
        if (np.diff(rows, prepend=-1, append=self.num_envs) <= 0).any():
            raise UserError(f"rows must be ascending numbers from 0 to {self.num_envs - 1}")
        return self._step(torch.tensor(rows, device=self.device), actions)

    @keeps_tensors
    def _step(self, rows: Tensor, actions: Any) -> TensorTimestep:
        count, games = len(rows), self._games
        actions = integer_tensor("actions", actions, count, self.device)
        checked = self._guard.checked_moves(Proposal(rows, actions, torch.ones_like(rows, dtype=torch.bool)))
        moves = Moves(rows, checked, self._guard.flags[HALTED:], self.game.pay_points, self.autoreset)
        shown, endings = self._empty_outputs(count), self._empty_endings(count)
        self._launch(env_kernels(self.game.spec).step, count, games, moves, shown, endings)
        return TensorTimestep(*shown, endings, self.game)

    @keeps_tensors
    def check(self) -> None:
        """Wait for the device, and report any illegal action that it has found.

        Raises:
            UserError: If an earlier step was given an action that it refused. The games stand as they did
                before that step, and play can go on.
        """
        self._guard.report()

    def observe(self, seat: Any) -> Tensor:
        """Return what a seat sees in each game, whether or not that seat is to move.

        Args:
            seat: The observer, as one integer or as one for each row. A tensor on a GPU is not checked, and a
                seat that a row does not have gets an observation of zeros.

        Returns:
            Observations, int8 `(N, ...)`.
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
        """Return each game's whole state, hidden parts included, for centralised critics, int8 `(N, ...)`."""
        truth = self._empty((self.num_envs, *self.game.state_high.shape), torch.int8)
        self._launch(env_kernels(self.game.spec).reveal, self.num_envs, self._games.tensors.states, truth)
        return truth

    @property
    def variant(self) -> Tensor:
        """The options that each row's episode has drawn, as an index into `game.variants`, `(N,)`."""
        return torch.tensor(self._download().variant, device=self.device)

    def running(self) -> Tensor:
        """Return whether each row's episode is still in progress, bool `(N,)`."""
        return self._games.tensors.legal_bits.any(dim=1)

    def positions(self) -> list[str]:
        """Return a list with each game's position as a line of text, as `Game.position` writes it."""
        return self._download().positions()

    def get_state(self) -> BatchState:
        """Return a copy of every position and its future dice, which `set_state` takes on any device."""
        return self._download().get_state()

    @keeps_tensors
    def set_state(self, saved: BatchState) -> TensorTimestep:
        """Restore the positions and dice that `get_state` saved.

        Args:
            saved: What `get_state` returned, from a batch with the same game, options and `num_envs`, on any
                device.

        Returns:
            A timestep of the restored positions.

        Raises:
            UserError: If `saved` is damaged, or comes from another kind of batch.
        """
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


def _compare_with_cpu(game: Game, device: torch.device) -> None:
    """Play the same random moves on both, through every kernel of the batch."""
    batches = [TensorBatch(Batch(game, gpu_check.ROWS), each) for each in (device, gpu_check.CPU)]
    generator = torch.Generator().manual_seed(0)
    steps = [batch.reset(seed=0) for batch in batches]
    has_seen_an_end = False
    for move in range(gpu_check.MOST_STEPS):
        gpu_check.require_equal(game, device, *map(_all_outputs, batches, steps))
        has_seen_an_end |= bool(steps[1].done.any())
        if has_seen_an_end and move >= gpu_check.FEWEST_STEPS:
            break
        actions = gpu_check.random_actions(steps[1].action_mask, generator)
        steps = [batch.step(actions) for batch in batches]
    steps = [batch.reset(rows=batch.rows % 2 == 0) for batch in batches]
    gpu_check.require_equal(game, device, *map(_all_outputs, batches, steps))


def _all_outputs(batch: TensorBatch, step: TensorTimestep) -> dict[str, Tensor]:
    outputs = {name: getattr(step, name) for name in (*Shown._fields, "final_observation")}
    return outputs | {"state()": batch.state(), "observe(0)": batch.observe(0)}
