"""A trainer's games on one board: a batch for each variant, with its opponents seated, seen as one."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dino_envs.agents.lineup import CALLER
from dino_envs.agents.names import build_agent
from dino_envs.agents.seated import SeatedBatch
from dino_envs.algorithms.base import Setup, is_own
from dino_envs.engine.chance import mix_arrays
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.game import Game, win_shares
from dino_envs.envs.batch import Batch
from dino_envs.policies.tensor_files import prefixed, under
from dino_envs.policies.values import SELF, SNAPSHOTS

OPPONENT_DRAW, SYMMETRY_DRAW, SEAT_DRAWS = range(3)  # streams of an episode's key
STAGGER = 64  # the learner's moves


class View(NamedTuple):
    """Decisions that wait for the learner."""

    observation: np.ndarray
    action_mask: np.ndarray
    player: np.ndarray


class Outcome(NamedTuple):
    """What happened from the learner's actions until its next decisions. Seats are absolute."""

    terminated: np.ndarray
    truncated: np.ndarray
    points: np.ndarray  # (N, 4)
    shares: np.ndarray  # (N, 4), of the win, where an episode ended
    players: np.ndarray
    pays_points: np.ndarray  # whether the row's option `reward` is "points"
    cut_short: np.ndarray  # the last state of each truncated episode


@dataclass(frozen=True)
class _DrawnSeats:
    """Each episode draws the learner's seat, and one opponent for all the others, or if `mixed` for each."""

    width: int  # of the table
    odds: np.ndarray  # cumulative
    seated_as: np.ndarray  # each opponent's index, or CALLER for `self`
    mixed: bool

    def __call__(self, keys: np.ndarray, players: np.ndarray) -> np.ndarray:
        streams = SEAT_DRAWS + np.arange(self.width) if self.mixed else np.full(self.width, OPPONENT_DRAW)
        drawn = np.searchsorted(self.odds, mix_arrays(keys[:, None], streams) / 2**62, side="right")
        seats = self.seated_as[np.minimum(drawn, len(self.odds) - 1)]
        seats[np.arange(len(keys)), keys % players] = CALLER
        return seats


@dataclass
class Part:
    rows: slice
    seated: SeatedBatch
    names: list[str]  # of `seated.agents`
    pays_points: bool

    def widened(self, by_seat: np.ndarray) -> np.ndarray:
        wide = np.zeros((len(by_seat), MAX_PLAYERS), np.float32)
        wide[:, : by_seat.shape[1]] = by_seat
        return wide

    def outcome(self, step: Any) -> Outcome:
        """Of a `SeatedStep` or a `Timestep`."""
        shares, done = (
            np.zeros((len(step.rewards), MAX_PLAYERS), np.float32),
            step.terminated | step.truncated,
        )
        if len(step.final_states):
            players = self.seated.game.players
            shares[done, :players] = win_shares(step.final_states, players)
        cut_short = step.final_states.compress(step.truncated[done])
        table = np.full(len(done), self.seated.game.players), np.full(len(done), self.pays_points)
        return Outcome(step.terminated, step.truncated, self.widened(step.rewards), shares, *table, cut_short)


def _joined(parts: Sequence[Sequence[np.ndarray]]) -> Any:
    return parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts))


class Mixture:
    def __init__(
        self,
        setup: Setup,
        opponents: Sequence[Mapping[str, float]],
        snapshot: Any = None,
        mixed: bool = False,
    ) -> None:
        """`setup` is one board's. `opponents` has weights by name for each of its variants.

        `snapshot` is the agent for `snapshots`. With `mixed`, each seat draws its own opponent.
        """
        bounds = np.cumsum([0, *(variant.num_envs for variant in setup.variants)])
        self.parts = []
        for variant, mix, (first, stop) in zip(setup.variants, opponents, itertools.pairwise(bounds)):
            game, drawn = variant.game, [name for name in mix if mix[name]]
            names = [name.lower() if is_own(name) else name for name in drawn]
            own = {SELF: None, SNAPSHOTS: snapshot}
            agents = [own[name] if name in own else build_agent(name, game, setup.seed) for name in names]
            odds = np.cumsum([mix[name] for name in drawn])
            seated_as = np.array([CALLER if name == SELF else index for index, name in enumerate(names)])
            # The batch pays points, and the outcome is read off the final states, so both are at hand.
            paying = Game(game.id, **game.options | {"reward": "points"})
            # One thread, since torch's keep the other cores busy by waiting awake.
            batch = Batch(paying, int(stop - first), autoreset=False, threads=1)
            seated = SeatedBatch(batch, agents, _DrawnSeats(game.players, odds / odds[-1], seated_as, mixed))
            self.parts.append(Part(slice(first, stop), seated, names, game.pay_points))
        sizes, games = np.diff(bounds), [variant.game for variant in setup.variants]
        self.players = np.repeat([game.players for game in games], sizes)
        self.templates = (
            np.concatenate([game.template for game in games]).view(setup.game.spec.dtype).repeat(sizes)
        )
        self.scores: dict[str, list[np.ndarray]] = {}  # the learner's, against each opponent

    def reset(self, generator: np.random.Generator) -> None:
        for part in self.parts:
            # Seeds from 2**32 up, so that training never meets the deals of an everyday seed or a track.
            part.seated.reset(int(generator.integers(2**32, 2**63)))

    def stagger(self, generator: np.random.Generator) -> None:
        """Play each game on at random for a different number of moves.

        Between weak players episodes are all of one length, so games that start together stay in step. A
        whole rollout could then hold no ending, and its normalised advantages would be nothing but noise.
        """
        for part in self.parts:
            seated = part.seated
            restarts_after = generator.integers(STAGGER + 1, size=len(seated.rows))
            for step in range(1, STAGGER + 1):
                mask = seated.now.action_mask
                seated.step((mask * generator.uniform(1, 2, mask.shape)).argmax(axis=1))
                seated.restart(np.flatnonzero(restarts_after == step))

    @property
    def moves(self) -> int:
        """Of all seats, so far."""
        return sum(part.seated.moves for part in self.parts)

    def view(self) -> View:
        shown = [
            (each.seated.now.observation, each.seated.now.action_mask, each.seated.now.player)
            for each in self.parts
        ]
        return View(*_joined(shown))

    def symmetry(self, count: int) -> np.ndarray:
        """One of `count` symmetries for each row, which holds throughout its episode."""
        keys = np.concatenate([part.seated.episode_keys(part.seated.rows) for part in self.parts])
        return mix_arrays(keys, SYMMETRY_DRAW) % count

    def step(self, actions: np.ndarray) -> Outcome:
        outcomes = []
        for part in self.parts:
            step = part.seated.step(actions[part.rows])
            outcomes.append(part.outcome(step))
            if len(step.ended):
                own_seats = step.final_seats.argmin(axis=1)
                shares = outcomes[-1].shares[step.ended, own_seats]
                for index in set(step.final_seats.ravel().tolist()) - {CALLER}:
                    has_met = (step.final_seats == index).any(axis=1)
                    self.scores.setdefault(part.names[index], []).append(shares[has_met])
        return Outcome(*_joined(outcomes))

    def arrays(self) -> dict[str, np.ndarray]:
        groups = (prefixed(str(index), part.seated.arrays()) for index, part in enumerate(self.parts))
        return {name: array for group in groups for name, array in group.items()}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        for index, part in enumerate(self.parts):
            part.seated.restore(under(str(index), arrays))


def take_scores(mixtures: Iterable[Mixture]) -> dict[str, float]:
    """The mean share of the win against each opponent since the last call."""
    scores: dict[str, list[np.ndarray]] = {}
    for games in mixtures:
        while games.scores:
            name, shares = games.scores.popitem()
            scores.setdefault(name, []).extend(shares)
    return {name: float(np.concatenate(shares).mean()) for name, shares in sorted(scores.items())}
