"""Play a set of episodes as one batch, and keep a record of each."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dino_envs.agents.base import Contexts
from dino_envs.arena.referee import ILLEGAL, Fault, Referee
from dino_envs.engine.chance import mix_arrays
from dino_envs.engine.contract import TRUNCATED
from dino_envs.engine.game import Game
from dino_envs.envs.batch import Batch


@dataclass
class Fixtures:
    """Episodes to be played."""

    numbers: np.ndarray  # (E,) which seed the agents' random keys
    deals: np.ndarray  # (E,) the episode of the seed whose deal, dice and opening each uses
    lineups: np.ndarray  # (E, players) the agent in each seat

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> "Fixtures":
        return Fixtures(self.numbers[rows], self.deals[rows], self.lineups[rows])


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


@dataclass
class Played:
    episodes: list[Episode]
    # By agent, as text because they are stored as JSON:
    clocks: dict[str, list[float]] = field(default_factory=dict)  # seconds and moves
    roles: dict[str, list[list[int]]] = field(default_factory=dict)  # games won and lost in each role


def play_episodes(
    game: Game, agents: Mapping[int, Any], fixtures: Fixtures, seed: int, timeout: float | None = None
) -> Played:
    batch = Batch(game, len(fixtures), autoreset=False, threads=1)
    t = batch.reset(seed, episodes=fixtures.deals)
    traces = game.key(batch.live.states)
    contexts = Contexts(len(fixtures), game.players, seed)
    live = np.arange(len(fixtures))
    observations, masks, players = t.observation, t.action_mask, t.player
    histories: list[list[int]] = [[] for _ in live]
    forfeits: dict[int, tuple[int, str]] = {}

    with contextlib.ExitStack() as stack:
        referees = {
            index: stack.enter_context(contextlib.closing(Referee(agents[index], timeout)))
            for index in np.unique(fixtures.lineups).tolist()
        }
        while len(live):
            actions, movers = np.empty(len(live), np.int64), fixtures.lineups[live, players]
            for index in np.unique(movers).tolist():
                turn = np.flatnonzero(movers == index)
                context = contexts.next(players[turn], fixtures.numbers[live[turn]], live[turn])
                cause = "chose an illegal action"
                try:
                    actions[turn] = referees[index].ask(observations[turn], masks[turn], context)
                except Fault as fault:
                    actions[turn], cause = ILLEGAL, str(fault)
                for row in turn[actions[turn] == ILLEGAL]:
                    forfeits[live[row]] = int(players[row]), cause
            live, actions = live[actions != ILLEGAL], actions[actions != ILLEGAL]
            for row, action in zip(live.tolist(), actions.tolist()):
                histories[row].append(action)
            traces[live] = mix_arrays(traces[live], actions)
            t = batch.step_rows(live, actions)
            going = ~t.done
            live, observations, masks, players = (
                a[going] for a in (live, t.observation, t.action_mask, t.player)
            )

    states = batch.live.states
    traces, shares = mix_arrays(traces, game.key(states)), game.shares(states)
    played = Played([], {str(index): [referee.seconds, referee.moves] for index, referee in referees.items()})
    for row, lineup in enumerate(fixtures.lineups):
        seat, why = forfeits.get(row, (None, None))
        if seat is not None:
            # The offender gains nothing through a second seat of its own.
            others = (
                lineup != lineup[seat] if (lineup != lineup[seat]).any() else np.arange(len(lineup)) != seat
            )
            shares[row] = others / others.sum()
        played.episodes.append(
            Episode(
                int(fixtures.numbers[row]), int(fixtures.deals[row]), lineup.tolist(), shares[row].tolist(),
                histories[row], int(traces[row]), bool(states["status"][row] == TRUNCATED), seat, why,
            )
        )  # fmt: skip
    finished = game.done(states)
    if game.spec.role_results and finished.any():
        results, lineups = game.spec.role_results(states[finished]), fixtures.lineups[finished]
        played.roles = {str(index): results[lineups == index].sum(axis=0).tolist() for index in referees}
    return played
