"""Play a set of episodes as one batch, and keep a record of each."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dino_envs.agents.behaviour import RecordedBehaviour, knows_its_odds
from dino_envs.agents.compiled import script_of
from dino_envs.agents.lineup import Lineup
from dino_envs.arena.referee import Referee, refereed
from dino_envs.engine.chance import mix_arrays
from dino_envs.engine.contract import TRUNCATED
from dino_envs.engine.game import Game
from dino_envs.envs.batch import Batch


@dataclass
class Fixtures:
    """Episodes to be played."""

    numbers: np.ndarray  # (E,) unique in the event; they seed the agents' random keys
    deals: np.ndarray  # (E,) the episode of the seed whose deal, dice and opening each uses
    lineups: np.ndarray  # (E, players) the agent in each seat
    board: Mapping[str, Any] = field(default_factory=dict)  # options that differ from the event's

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> "Fixtures":
        return Fixtures(self.numbers[rows], self.deals[rows], self.lineups[rows], self.board)


@dataclass
class Episode:
    number: int
    deal: int
    lineup: list[int]
    shares: list[float]  # of the win, by seat
    actions: list[int]
    trace: int  # a hash of the first position, the actions and the last position
    truncated: bool = False
    forfeit_seat: int | None = None
    forfeit_cause: str | None = None
    luck: list[float] | None = None  # what chance was worth to each seat, if that was measured
    probabilities: list[list[float]] | None = None  # of each seat's actions, if they were recorded


@dataclass
class Played:
    episodes: list[Episode]
    # By agent, as text because they are stored as JSON:
    clocks: dict[str, list[float]] = field(default_factory=dict)  # seconds and moves
    roles: dict[str, list[list[int]]] = field(default_factory=dict)  # games won and lost in each role
    random_moves: dict[str, int] = field(default_factory=dict)  # played in place of an unreadable reply


class Scorer:
    """Keeps the record of a batch's episodes, from their deal on."""

    def __init__(self, batch: Batch, fixtures: Fixtures) -> None:
        self.batch = batch
        self.fixtures = fixtures
        self._traces = batch.game.key(batch.live.states)
        self._histories: list[list[int]] = [[] for _ in range(len(fixtures))]

    def note(self, rows: np.ndarray, actions: np.ndarray) -> None:
        for row, action in zip(rows.tolist(), actions.tolist()):
            self._histories[row].append(action)
        self._traces[rows] = mix_arrays(self._traces[rows], actions)

    def played(self, causes: Mapping[int, str]) -> Played:
        """Return the episodes so far. In each row of `causes`, the seat to move has forfeited."""
        game, states, fixtures = self.batch.game, self.batch.live.states, self.fixtures
        traces = mix_arrays(self._traces, game.key(states))
        shares = game.shares(states)
        episodes = []
        for row, lineup in enumerate(fixtures.lineups):
            episode = Episode(
                number=int(fixtures.numbers[row]),
                deal=int(fixtures.deals[row]),
                lineup=lineup.tolist(),
                shares=shares[row].tolist(),
                actions=self._histories[row],
                trace=int(traces[row]),
                truncated=bool(states["status"][row] == TRUNCATED),
            )
            if row in causes:
                episode.forfeit_seat = int(states["player"][row])
                episode.forfeit_cause = causes[row]
                episode.shares = _forfeited(lineup, episode.forfeit_seat).tolist()
            episodes.append(episode)
        return Played(episodes, roles=self._roles())

    def _roles(self) -> dict[str, list[list[int]]]:
        game, states = self.batch.game, self.batch.live.states
        finished = game.done(states)
        if not game.spec.role_results or not finished.any():
            return {}
        results = game.spec.role_results(states[finished])
        lineups = self.fixtures.lineups[finished]
        return {str(agent): results[lineups == agent].sum(axis=0).tolist() for agent in np.unique(lineups)}


def _forfeited(lineup: np.ndarray, seat: int) -> np.ndarray:
    """The shares after a forfeit. The offender gains nothing through a second seat of its own."""
    others = lineup != lineup[seat]
    if not others.any():
        others = np.arange(len(lineup)) != seat
    return others / others.sum()


def play_episodes(
    game: Game,
    agents: Mapping[int, Any],
    fixtures: Fixtures,
    seed: int,
    timeout: float | None = None,
    with_probabilities: bool = False,
) -> Played:
    recorders = {}
    if with_probabilities:
        recorders = {
            index: RecordedBehaviour(agent, game) for index, agent in agents.items() if knows_its_odds(agent)
        }
        agents = {**agents, **recorders}
    batch = Batch(game, len(fixtures), autoreset=False, threads=1)
    first = batch.reset(seed, episodes=fixtures.deals)
    scorer = Scorer(batch, fixtures)
    present, seats = np.unique(fixtures.lineups, return_inverse=True)
    scripts = [script_of(agents[index]) for index in present.tolist()]
    with contextlib.ExitStack() as stack:
        referees = [stack.enter_context(refereed(agents[index], timeout)) for index in present.tolist()]
        lineup = Lineup(referees, seats.reshape(fixtures.lineups.shape), seed, fixtures.numbers, scripts)
        lineup.play(batch, first, batch.rows, scorer.note)

    played = scorer.played(_forfeits_by_row(lineup, referees, game.players))
    for place, referee in enumerate(referees):
        agent = str(present[place])
        if scripts[place]:  # it played inside the kernel, and never met its referee
            played.clocks[agent] = [lineup.script_seconds[place], lineup.moves_made[place]]
        else:
            played.clocks[agent] = [referee.seconds, referee.moves]
        if referee.random_moves:
            played.random_moves[agent] = referee.random_moves
    if recorders:
        _note_probabilities(played.episodes, lineup, recorders)
    return played


def _note_probabilities(
    episodes: list[Episode], lineup: Lineup, recorders: Mapping[int, RecordedBehaviour]
) -> None:
    seat_ids = lineup.contexts.current().id.reshape(len(episodes), -1).tolist()
    for episode, own_ids in zip(episodes, seat_ids):
        episode.probabilities = [
            recorders[agent].probabilities[seat_id] if agent in recorders else []
            for agent, seat_id in zip(episode.lineup, own_ids)
        ]


def _forfeits_by_row(lineup: Lineup, referees: list[Referee], players: int) -> dict[int, str]:
    """The cause of each forfeit, which its referee knows only by the seat's context id."""
    causes: dict[int, str] = {}
    for referee in referees:
        causes |= referee.causes
    seat_ids = lineup.contexts.current().id.tolist()
    return {place // players: causes[seat_id] for place, seat_id in enumerate(seat_ids) if seat_id in causes}


def warm_up(agent: Any, game: Game) -> None:
    """Let an agent move, so that its kernels compile now, and not in every worker or on the clock."""
    batch = Batch(game, 1, autoreset=False)
    first = batch.reset(0)
    lineup = Lineup([agent], np.zeros((1, game.players), np.int64), 0)
    if script_of(agent):
        lineup.play(batch, first, batch.rows)
    else:
        lineup.moves(batch.rows, first, batch.rows)
