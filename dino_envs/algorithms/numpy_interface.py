"""The games, the actor and the buffer in NumPy, for subclasses that override a trainer's steps in NumPy."""

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from dino_envs.engine.contract import MAX_PLAYERS, Symmetries
from dino_envs.envs.tensors import Records, host_copy
from dino_envs.experience.games import TrainingGames
from dino_envs.experience.kernels import TrainingStep
from dino_envs.experience.replay import ReplayBuffer


class View(NamedTuple):
    """Decisions that wait for the learner."""

    observation: np.ndarray
    action_mask: np.ndarray
    player: np.ndarray


class Outcome(NamedTuple):
    """What happened between the learner's actions and its next decisions, as NumPy arrays of R rows.

    Seats are absolute: column 0 is seat 0, whoever moved.

    Attributes:
        terminated: Whether the episode ended by the game's rules, `(R,)`.
        truncated: Whether the episode was cut short, `(R,)`.
        points: What `reward="points"` would have paid each seat, `(R, 4)`.
        shares: Each seat's share of the win where an episode ended, and otherwise zeros, `(R, 4)`.
        players: The number of players, `(R,)`.
        pays_points: Whether the row's `reward` option is `points`, `(R,)`.
        cut_short: The last state of each truncated episode.
    """

    terminated: np.ndarray
    truncated: np.ndarray
    points: np.ndarray
    shares: np.ndarray
    players: np.ndarray
    pays_points: np.ndarray
    cut_short: np.ndarray


class Decision(NamedTuple):
    """The learner's, one for each row. All are as it saw them, under the episode's symmetry."""

    observation: torch.Tensor
    features: torch.Tensor | None
    action_mask: np.ndarray
    action: np.ndarray
    log_prob: np.ndarray
    value: np.ndarray
    first: np.ndarray  # whether it is the seat's first of the episode
    move: np.ndarray  # the action in the game itself


Reward = Callable[[Outcome], np.ndarray]  # by seat


def view_of(step: TrainingStep) -> View:
    return View(host_copy(step.observation), host_copy(step.action_mask), host_copy(step.player))


def _unturned(view: View, symmetries: Symmetries, chosen: np.ndarray) -> View:
    """As the games themselves are, from a view under the `chosen` symmetries."""
    if not chosen.any():
        return view
    inverse = Symmetries(symmetries.observations.argsort(axis=1), symmetries.actions.argsort(axis=1))
    observation = inverse.of_observations(view.observation, chosen)
    return View(observation, inverse.of_actions(view.action_mask, chosen), view.player)


def outcome_of(games: TrainingGames, steps: Sequence[tuple[TrainingStep, TrainingStep]]) -> Outcome:
    """For each step as it was before and after the learner's actions, with their rows joined."""

    def joined(columns: Iterable[torch.Tensor]) -> np.ndarray:
        return torch.cat(list(columns)).cpu().numpy()

    afterwards = [after for _, after in steps]
    cut_short = torch.cat([after.final_states[after.truncated] for after in afterwards])
    return Outcome(
        terminated=joined(after.terminated for after in afterwards),
        truncated=joined(after.truncated for after in afterwards),
        points=joined(after.points for after in afterwards),
        shares=joined(after.shares for after in afterwards),
        players=joined(before.players for before, _ in steps),
        pays_points=joined(games.pays_points for _ in steps),
        cut_short=Records(cut_short, games.game.spec.dtype).numpy(),
    )


class NumpyGames:
    def __init__(self, games: TrainingGames) -> None:
        self.training_games = games

    @property
    def moves(self) -> int:
        """Of all seats, so far."""
        return self.training_games.moves

    @property
    def players(self) -> np.ndarray:
        return host_copy(self.training_games.current().players)

    @property
    def templates(self) -> np.ndarray:
        """For each row, a state that holds only the settings of its table."""
        tables = self.training_games.tables
        templates = np.concatenate([table.game.template for table in tables])
        return templates.view(tables[0].game.spec.dtype).repeat([table.num_envs for table in tables])

    blanks = templates

    def view(self) -> View:
        return view_of(self.training_games.current())

    def step(self, actions: np.ndarray) -> Outcome:
        before = self.training_games.current()
        return outcome_of(self.training_games, [(before, self.training_games.step(actions))])

    def reset(self, generator: np.random.Generator) -> None:
        self.training_games.reset(int(generator.integers(2**32, 2**63)))

    def stagger(self, generator: np.random.Generator) -> None:
        self.training_games.stagger()


def take_scores(boards: Iterable[NumpyGames]) -> dict[str, float]:
    """The mean share of the win against each opponent since the last call, on all boards together."""
    totals: dict[str, np.ndarray] = {}
    for games in boards:
        for name, (score, episodes) in games.training_games.scores().items():
            totals[name] = totals.get(name, 0) + np.array([score * episodes, episodes])
    return {name: float(shares / episodes) for name, (shares, episodes) in sorted(totals.items())}


class NumpyActor:
    """The NumPy side of `Actor`. Its draws follow the games' own keys, so a `generator` goes unused."""

    training_games: TrainingGames
    seat_memory: torch.Tensor

    @property
    def games(self) -> NumpyGames:
        return NumpyGames(self.training_games)

    @property
    def rows(self) -> np.ndarray:
        return np.arange(self.training_games.num_envs)

    @property
    def memory(self) -> np.ndarray:
        return self.seat_memory.cpu().numpy()

    @property
    def is_new(self) -> np.ndarray:
        """(N, 4): whether the learner has yet to move for that seat in this episode."""
        return host_copy(~self.training_games.seats_in_play())

    def step(self: Any, generator: np.random.Generator) -> tuple[View, Decision, Outcome, np.ndarray]:
        """`play`. The last array holds, in truncated rows, every seat's value of its last position."""
        games = self.training_games
        symmetry = games.symmetry()
        turn = self.play()
        chosen, before = turn.decision, turn.before
        in_numpy = (before.action_mask, chosen.action, chosen.log_prob, chosen.value, before.first)
        move = games.game.symmetries.actions[host_copy(symmetry), host_copy(chosen.action)]
        decision = Decision(chosen.observation, chosen.features, *map(host_copy, in_numpy), move)  # type: ignore[call-arg]
        outcome = outcome_of(games, [(before, turn.after)])
        view = _unturned(view_of(before), games.game.symmetries, host_copy(symmetry))
        return view, decision, outcome, host_copy(self.final_values([turn])[0])

    def look_ahead(
        self: Any, generator: np.random.Generator, reward: Reward
    ) -> tuple[np.ndarray, np.ndarray]:
        """`bootstrap`, with rewards from an `Outcome`."""

        def pay(turns: Sequence[Any]) -> torch.Tensor:
            outcome = outcome_of(self.training_games, [(turn.before, turn.after) for turn in turns])
            paid = torch.tensor(np.asarray(reward(outcome), np.float32), device=self.training_games.device)
            return paid.view(len(turns), -1, MAX_PLAYERS)

        earned, values = self.bootstrap(pay)
        return host_copy(earned), host_copy(values)


class NumpyColumns(MutableMapping[str, np.ndarray]):
    """A replay buffer on the CPU as a dict of arrays, oldest row first. Writing to it changes the buffer."""

    def __init__(self, buffer: ReplayBuffer) -> None:
        self._buffer = buffer

    def __getitem__(self, name: str) -> np.ndarray:
        return self._buffer.columns()[name].numpy()

    def __iter__(self) -> Iterator[str]:
        return iter(self._buffer.columns())

    def __len__(self) -> int:
        return len(self._buffer.columns())

    def __setitem__(self, name: str, column: np.ndarray) -> None:
        self.replace({**self, name: column})

    def __delitem__(self, name: str) -> None:
        self.replace({other: column for other, column in self.items() if other != name})

    def extend(self, rows: Mapping[str, np.ndarray]) -> None:
        """Add `rows`. Columns that they lack are dropped, and the others take their types."""
        types = {name: column.dtype for name, column in rows.items()}
        if len(self._buffer) and types != {name: column.dtype for name, column in self.items()}:
            self.replace({name: self[name].astype(rows[name].dtype) for name in self if name in rows})
        self._buffer.add({name: np.ascontiguousarray(column) for name, column in rows.items()})

    def replace(self, columns: Any) -> None:
        columns = {name: np.ascontiguousarray(column) for name, column in columns.items()}
        self._buffer.clear()
        if columns:
            self._buffer.add(columns)
