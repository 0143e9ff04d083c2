"""The kernel in which a lineup's scripts play, with no Python between their moves."""

import functools
from typing import Any, NamedTuple

import numpy as np

from dino_envs.agents.base import is_patched
from dino_envs.agents.baselines import RandomAgent, ScriptedAgent
from dino_envs.agents.scripts import RANDOM, script_choice
from dino_envs.common.registry import short
from dino_envs.engine.chance import mix
from dino_envs.engine.contract import RUNNING, TERMINATED, TRUNCATED, GameSpec
from dino_envs.engine.jit.compiling import inline_rule, pasted_rule
from dino_envs.engine.jit.launcher import RowKernel
from dino_envs.envs.kernels import EPISODE, Games, Shown, row_rules


class Script(NamedTuple):
    name: str
    template: np.ndarray  # the settings of the game that its agent was made for


class Turn(NamedTuple):
    """What the kernel is asked to do."""

    rows: np.ndarray
    actions: np.ndarray  # to play first, one for each of `rows`; or empty
    pay_points: bool
    agent: int  # the script's index in the lineup
    template: np.ndarray


class Seating(NamedTuple):
    """A lineup's seats, and the arrays of its `Contexts`."""

    seats: np.ndarray
    numbers: np.ndarray  # that the rows' keys follow; or empty, if they follow the episodes
    key: int
    seat_keys: np.ndarray
    decisions: np.ndarray


class Record(NamedTuple):
    """The script's moves, indexed as `Turn.rows` is."""

    actions: np.ndarray  # a row stops when its record is full; without columns, nothing is recorded
    counts: np.ndarray


def any_script_of(agent: Any) -> Script | None:
    """If the agent is `random` or one of the game's scripts, unchanged."""
    if type(agent) not in (RandomAgent, ScriptedAgent) or is_patched(agent):
        return None
    return Script(getattr(agent, "kind", RANDOM), agent.game.template)


def script_of(agent: Any) -> Script | None:
    """As `any_script_of`, for one that keeps no memory."""
    script = any_script_of(agent)
    return script if script is not None and agent.memory is None else None


@pasted_rule
def _next_key(seating: Seating, row: int, seat: int, episode: int) -> int:
    """As `Contexts.next`."""
    number = seating.numbers[row] if len(seating.numbers) else episode
    seat_key = mix(seating.key, number * seating.seats.shape[1] + seat)
    decisions = seating.decisions[row, seat] if seating.seat_keys[row, seat] == seat_key else 0
    seating.seat_keys[row, seat] = seat_key
    seating.decisions[row, seat] = decisions + 1
    return mix(seat_key, decisions)


@functools.cache
def turn_kernel(spec: GameSpec, name: str) -> RowKernel:
    choose = script_choice(spec, name)
    _, _, move, show = row_rules(spec)

    @inline_rule
    def play_row(index: int, games: Games, turn: Turn, seating: Seating, out: Shown, record: Record) -> None:
        """Play any action, then move for the script for as long as it is to move. `out` has all rows."""
        row = turn.rows[index]
        state, observation, mask = games.states[row], out.observation[row], out.action_mask[row]
        was_running = state.status == RUNNING
        has_action = len(turn.actions) > 0
        action = turn.actions[index] if has_action else 0
        count, most_moves = 0, record.actions.shape[1]
        while True:
            if has_action:
                if state.status == RUNNING:
                    move(games, row, action, turn.pay_points, out.rewards[row])
                show(state, games.legal_bits[row], observation, mask)
            is_its_move = state.status == RUNNING and seating.seats[row, state.player] == turn.agent
            if not is_its_move or 0 < most_moves == count:
                break
            key = _next_key(seating, row, state.player, games.rng_state[row, EPISODE])
            action = choose(turn.template, observation, mask, mask[:0], key, np.bool_(True))
            has_action = True
            if most_moves:
                record.actions[index, count] = action
            count += 1
        record.counts[index] = count
        out.player[row] = state.player
        out.terminated[row] |= was_running and state.status == TERMINATED
        out.truncated[row] |= was_running and state.status == TRUNCATED

    return RowKernel(f"{short(name)} for {spec.id}", play_row, chunk=32, rows_per_thread=128)
