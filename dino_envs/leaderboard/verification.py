"""Check an evaluation's file by playing it again, without the entrant's code."""

import itertools
from typing import Any

import numpy as np

from dino_envs.agents.base import Contexts
from dino_envs.agents.names import build_agent
from dino_envs.arena.standings import Row, Standings, anchor_of
from dino_envs.common.errors import UserError
from dino_envs.common.files import PathLike
from dino_envs.common.terminal import progress_bar
from dino_envs.engine.game import Game
from dino_envs.envs.batch import Batch
from dino_envs.leaderboard.evaluation import ENTRANT, Stored, read_evaluation


def verify(path: PathLike, progress: bool = False) -> dict[str, Any]:
    """Return the track, agent, episodes and score if the file holds, and raise a ValueError if not.

    It holds if every move is legal, every opponent's move is what that opponent plays there, and the
    outcomes and ratings follow. That cannot show which policy chose the entrant's moves.
    """
    stored = read_evaluation(path)
    claims, track = stored.claims, stored.track
    if not claims.valid:
        raise UserError(f"{path} is invalid: its agent forfeited episodes")
    game = Game(track.env, **track.options)
    with progress_bar("Verifying", len(stored.records.deals), show=progress) as update:
        for table in range(len(stored.fixtures)):
            _replay_table(stored, game, table)
            update((table + 1) * claims.episodes_per_table)
    _check_standings(stored)
    return {
        "track": track.id,
        "agent": claims.agent,
        "episodes": len(stored.records.deals),
        "score": claims.score,
    }


def _replay_table(stored: Stored, game: Game, table: int) -> None:
    fixtures, track, name = stored.fixtures[table], stored.track, stored.track.opponents[table]
    offset = table * len(fixtures)
    recorded = stored.records.actions[offset : offset + len(fixtures)]
    lengths = np.array([len(actions) for actions in recorded])
    opponent = build_agent(name, game, 0)
    batch = Batch(game, len(fixtures), autoreset=False)
    t = batch.reset(track.seed, episodes=fixtures.deals)
    contexts = Contexts(len(fixtures), game.players, track.seed)

    def refuse(rows: np.ndarray, problem: str) -> None:
        if len(rows):
            raise UserError(f"{stored.path} does not hold: in episode {offset + rows[0]}, {problem}")

    for step in range(lengths.max() + 1):
        running = t.action_mask.any(axis=1)
        refuse(
            np.flatnonzero(running & (lengths == step)),
            f"the record ends after step {step}, before the episode",
        )
        refuse(np.flatnonzero(~running & (lengths > step)), f"step {step + 1} comes after the end")
        live = np.flatnonzero(running)
        actions = np.zeros(len(fixtures), np.int64)
        actions[live] = [recorded[row][step] for row in live]
        legal = (actions < game.num_actions) & (
            t.action_mask[np.arange(len(actions)), actions % game.num_actions] != 0
        )
        refuse(np.flatnonzero(running & ~legal), f"step {step + 1} is illegal")
        turn = live[fixtures.lineups[live, t.player[live]] != ENTRANT]
        context = contexts.next(t.player[turn], fixtures.numbers[turn], turn)
        expected = opponent.act(t.observation[turn], t.action_mask[turn], context)
        refuse(turn[expected != actions[turn]], f"step {step + 1} is not the move that {name} makes")
        t = batch.step(actions)
    claimed = np.array(stored.records.shares[offset : offset + len(fixtures)])
    wrong = ~np.isclose(game.shares(batch.live.states), claimed).all(axis=1)
    refuse(np.flatnonzero(wrong), "the recorded outcome is not the one that the moves lead to")


def _check_standings(stored: Stored) -> None:
    records, agents = stored.records, stored.claims.agents
    entries = [(agent.label, [index]) for index, agent in enumerate(agents)]
    anchor = anchor_of([[agent.identity] for agent in agents])
    rows = Standings(
        np.array(records.lineups), np.array(records.shares), np.array(records.deals), entries, anchor
    ).rows()
    for row, claimed in itertools.zip_longest(rows, stored.claims.standings, fillvalue=Row()):
        # The ends of the intervals are left out: they depend on NumPy's generator, which may change.
        for key, slack in (("episodes", 0), ("score", 2e-6), ("rating", 0.2)):
            value = claimed.get(key)
            if (
                claimed.get("agent") != row.get("agent")
                or not isinstance(value, int | float)
                or not abs(value - row[key]) <= slack
            ):
                raise UserError(f"{stored.path} does not hold: its standings do not follow from its episodes")
