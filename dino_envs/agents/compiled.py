"""Scripts that play inside one kernel, with no Python between their moves.

Each still gets only its seat's observation, and the key that `Contexts` would give it, so it plays exactly
as it does through `act`.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dino_envs.agents.base import Contexts
from dino_envs.agents.baselines import RandomAgent, ScriptedAgent, script_choice
from dino_envs.common.threads import with_helpers
from dino_envs.engine.chance import mix
from dino_envs.engine.contract import RUNNING, TERMINATED, TRUNCATED, GameSpec
from dino_envs.engine.jit.arrays import fetch_and_add
from dino_envs.engine.jit.compiling import kernel
from dino_envs.engine.jit.sharing import (
    THREADS,
    all_done,
    begin,
    calls_begun,
    chunk_done,
    new_counters,
    next_chunk,
)
from dino_envs.envs.batch import Batch, Timestep
from dino_envs.envs.kernels import EPISODE, row_rules

CHUNK = 32  # rows that a thread takes at a time
ROWS_WORTH_A_THREAD = 128
MAX_MOVES = 16  # of one row in a call that records them
_NONE = np.zeros(0, np.int64)


class Script(NamedTuple):
    name: str
    template: np.ndarray  # the settings of the game that its agent was made for


def script_of(agent: Any) -> Script | None:
    """If the agent is one of ours, unchanged, and keeps no memory."""
    is_script = type(agent) is RandomAgent or (type(agent) is ScriptedAgent and agent.memory is None)
    if not is_script or vars(agent).keys() & {"act", "choose"}:
        return None
    return Script(getattr(agent, "kind", RandomAgent.name), agent.game.template)


@functools.cache
def _kernel(spec: GameSpec, name: str) -> Callable[..., bool]:
    choose, (move, show) = script_choice(spec, name), row_rules(spec)

    def play_script(
        calls: np.ndarray,
        counters: np.ndarray,
        rows: np.ndarray,
        actions: np.ndarray,
        states: np.ndarray,
        luck: np.ndarray,
        legal_bits: np.ndarray,
        rolls: np.ndarray,
        points: bool,
        seats: np.ndarray,
        agent: int,
        template: np.ndarray,
        spares: np.ndarray,
        generators: np.ndarray,
        context_key: int,
        numbers: np.ndarray,
        ids: np.ndarray,
        decisions: np.ndarray,
        observations: np.ndarray,
        masks: np.ndarray,
        players: np.ndarray,
        rewards: np.ndarray,
        terminated: np.ndarray,
        truncated: np.ndarray,
        record: np.ndarray,
        counts: np.ndarray,
        helping: bool,
    ) -> bool:
        """Play any `actions`, then the script's moves. They and the last two arrays go by index in `rows`."""
        this_call, chunks = begin(calls, helping), (len(rows) + CHUNK - 1) // CHUNK
        own = 2 * fetch_and_add(counters, THREADS, 1)  # apart, so that threads share no cache line
        spare, generator, no_memory = spares[own : own + 1], generators[8 * own : 8 * own + 1], masks[0, :0]
        chunk = next_chunk(counters, chunks, helping)
        while chunk >= 0:
            for index in range(CHUNK * chunk, min(CHUNK * (chunk + 1), len(rows))):
                row, count = rows[index], 0
                state = states[row]
                was_running, action = state.status == RUNNING, actions[index] if len(actions) else -1
                while True:
                    if action >= 0 and state.status == RUNNING:
                        move(state, luck[row], legal_bits[row], rolls, action, points, rewards[row])
                    if count or len(actions):
                        show(state, legal_bits[row], observations[row], masks[row])
                    seat = state.player
                    if state.status != RUNNING or seats[row, seat] != agent or count == record.shape[1] > 0:
                        break
                    number = numbers[row] if len(numbers) else luck[row, EPISODE]
                    seat_id = mix(context_key, number * seats.shape[1] + seat)
                    made = decisions[row, seat] if ids[row, seat] == seat_id else 0
                    ids[row, seat], decisions[row, seat] = seat_id, made + 1
                    generator[0] = mix(seat_id, made)
                    action = choose(
                        template, spare, observations[row], masks[row], no_memory, generator, np.bool_(True)
                    )
                    if record.shape[1]:
                        record[index, count] = action
                    count += 1
                players[row], counts[index] = state.player, count
                terminated[row] |= was_running and state.status == TERMINATED
                truncated[row] |= was_running and state.status == TRUNCATED
            chunk_done(counters)
            chunk = next_chunk(counters, chunks, helping)
        return all_done(calls, this_call, counters, chunks, helping)

    return kernel(play_script, f"{name.removesuffix('-v0')} for {spec.id}")


def play_script(
    script: Script,
    batch: Batch,
    t: Timestep,
    rows: np.ndarray,
    seats: np.ndarray,
    agent: int,
    contexts: Contexts,
    numbers: np.ndarray | None,
    actions: np.ndarray | None,
    recording: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Play any `actions` in `rows`, then move for `agent` for as long as it is to move.

    It brings `t`, which shows all rows, up to date. Returns each row's moves, if `recording`,
    and their number.
    """
    live, helpers = batch.live, max(min(batch.threads, len(rows) // ROWS_WORTH_A_THREAD) - 1, 0)
    record, counts = np.empty((len(rows), MAX_MOVES * recording), np.int64), np.empty(len(rows), np.int64)
    spares, generators = np.empty(2 * helpers + 2, live.states.dtype), np.empty(16 * helpers + 16, np.int64)
    with_helpers(
        _kernel(batch.game.spec, script.name), helpers, calls_begun, new_counters(),
        rows, _NONE if actions is None else actions,
        live.states, live.luck, live.legal_bits, live.script, batch.game.pay_points,
        seats, agent, script.template, spares, generators,
        contexts.key, _NONE if numbers is None else numbers, *contexts.arrays().values(),
        t.observation, t.action_mask, t.player, t.rewards, t.terminated, t.truncated, record, counts,
    )  # fmt: skip
    return record, counts
