"""The compiled steps behind every environment: rules, dice, restarts and outputs, one row at a time."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dino_envs.engine.chance import DEAL_STREAM, DICE_STREAM, VARIANT_STREAM, first_above, mix, scale
from dino_envs.engine.contract import RUNNING, TERMINATED, TRUNCATED, GameSpec, State
from dino_envs.engine.jit.arrays import BLOCK, clear, fetch_and_add, packed
from dino_envs.engine.jit.bits import as_int64
from dino_envs.engine.jit.compiling import inline_rule, kernel, pasted_rule, rule
from dino_envs.engine.jit.launcher import RowKernel, WholeRange
from dino_envs.engine.rules import rules_of

# Columns of `rng_state`, which lives beside each game's state, out of reach of any search.
EPISODE, GENERATOR, DRAWS, SCRIPTED = range(4)
RNG_COLUMNS = 4
ALL_LEGAL, BAD_ROWS = -1, -2
NOT_ENDED = -1


class Games(NamedTuple):
    """Games in progress. The first three have a row for each."""

    states: Any
    rng_state: Any
    legal_bits: Any  # the masks, packed, since a user may change those that were returned
    script: Any  # the rolls that a set-up fixed
    templates: Any  # for each variant, a state that holds only its settings
    thresholds: Any  # the variants' cumulative odds
    seed: Any  # (1,): an array, so that a captured CUDA graph sees a new seed


class Moves(NamedTuple):
    rows: Any  # ascending
    actions: Any  # one for each of `rows`
    halted: Any  # (1,): while it is set, no row moves
    pay_points: bool
    autoreset: bool


class Shown(NamedTuple):
    """The arrays of a `Timestep`."""

    observation: Any
    action_mask: Any
    player: Any
    episode: Any
    rewards: Any
    terminated: Any
    truncated: Any


class Endings(NamedTuple):
    """The last states of ended episodes, packed, since few end and an untouched page costs nothing."""

    states: Any
    places: Any  # for each row, its place in `states`, or NOT_ENDED
    count: Any  # (1,)


class RowRules(NamedTuple):
    """What kernels are built from. Each works on one game."""

    deal: Callable[..., None]
    roll: Callable[..., None]
    move: Callable[..., None]
    show: Callable[..., None]


class EnvKernels(NamedTuple):
    deal: RowKernel
    show: RowKernel
    step: RowKernel
    restart: RowKernel
    observe: RowKernel
    reveal: RowKernel
    observe_endings: RowKernel
    step_one: Callable[..., int]


@inline_rule
def _forfeit(state: State, rewards: np.ndarray) -> None:
    everyone = (1 << state.players) - 1
    state.status = TERMINATED
    state.winners = everyone ^ (1 << state.player)
    for seat in range(state.players):
        rewards[seat] = -1 if seat == state.player else 1 / (state.players - 1)


@inline_rule
def is_legal(legal_bits: np.ndarray, action: int) -> bool:
    block = action // BLOCK if action >= BLOCK else 0
    return (legal_bits[block] >> (action - BLOCK * block)) & 1 == 1


@inline_rule
def has_a_move(legal_bits: np.ndarray) -> bool:
    marked = 0
    for block in range(len(legal_bits)):
        marked |= legal_bits[block]
    return marked != 0


@inline_rule
def _pack_mask(mask: np.ndarray, legal_bits: np.ndarray) -> None:
    for block in range(len(legal_bits)):
        legal_bits[block] = packed(mask, BLOCK * block)


@inline_rule
def drawn_variant(thresholds: np.ndarray, seed: int, episode: int) -> int:
    """As `Draws.of_episodes`."""
    return first_above(thresholds, mix(mix(seed, VARIANT_STREAM), episode))


def _first_illegal(
    legal_bits: np.ndarray, rows: np.ndarray, actions: np.ndarray, limit: int, masked: bool
) -> int:
    """The first action that is outside the space, or with `masked` is not legal. Ended rows take any."""
    previous_row = -1
    for index in range(len(rows)):
        row, action = rows[index], actions[index]
        if not previous_row < row < len(legal_bits):
            return BAD_ROWS
        previous_row = row
        is_playable = 0 <= action < limit and (not masked or is_legal(legal_bits[row], action))
        if not is_playable and has_a_move(legal_bits[row]):
            return index
    return ALL_LEGAL


first_illegal = kernel(_first_illegal, "the check of actions", release_gil=False)


@pasted_rule
def _clear_rewards(first: int, stop: int, groups: tuple[Games, Moves, Shown, Endings]) -> None:
    out = groups[2]
    clear(out.rewards[first:stop])


@pasted_rule
def _clear_views(first: int, stop: int, groups: tuple[Games, Moves, Shown, Endings]) -> None:
    out = groups[2]
    clear(out.observation[first:stop])
    clear(out.action_mask[first:stop])


@functools.cache
def row_rules(spec: GameSpec) -> RowRules:
    rules = rules_of(spec)
    start, observe = spec.start, spec.observe
    play, resolve, legal = rules.step, rules.resolve, rules.legal

    @rule
    def deal(state: State, rng_state: np.ndarray, seed: int) -> None:
        """On a copy of a template. The deal and the dice have separate streams."""
        rng_state[GENERATOR] = mix(mix(seed, DEAL_STREAM), rng_state[EPISODE])
        start(state, rng_state[GENERATOR:])
        rng_state[GENERATOR] = mix(mix(seed, DICE_STREAM), rng_state[EPISODE])
        rng_state[DRAWS] = 0
        rng_state[SCRIPTED] = 0

    @pasted_rule
    def roll(
        state: State, rng_state: np.ndarray, script: np.ndarray, pay_points: bool, rewards: np.ndarray
    ) -> None:
        while state.chance and state.status == RUNNING:
            draw = rng_state[DRAWS]
            rng_state[DRAWS] += 1
            if draw < min(rng_state[SCRIPTED], len(script)):
                outcome = script[draw] % state.chance
            else:
                outcome = scale(mix(rng_state[GENERATOR], draw), state.chance)
            resolve(state, outcome, pay_points, rewards)

    @pasted_rule
    def move(games: Games, row: int, action: int, pay_points: bool, rewards: np.ndarray) -> None:
        """Play an action in a running game, or forfeit it if the action is masked out."""
        state = games.states[row]
        if is_legal(games.legal_bits[row], action):
            play(state, action, pay_points, rewards)
            roll(state, games.rng_state[row], games.script, pay_points, rewards)
        else:
            _forfeit(state, rewards)

    @pasted_rule
    def show(state: State, legal_bits: np.ndarray, observation: np.ndarray, mask: np.ndarray) -> None:
        """Write the mover's view."""
        clear(observation)
        observe(state, as_int64(state.player), observation)
        legal(state, mask)
        _pack_mask(mask, legal_bits)

    return RowRules(deal, roll, move, show)


@functools.cache
def env_kernels(spec: GameSpec) -> EnvKernels:
    rules = rules_of(spec)
    observe, reveal, play, legal = spec.observe, rules.reveal, rules.step, rules.legal
    mark_legal = spec.legal
    deal, roll, move, show = row_rules(spec)

    @pasted_rule
    def deal_episode(games: Games, row: int) -> None:
        variant = drawn_variant(games.thresholds, games.seed[0], games.rng_state[row, EPISODE])
        games.states[row] = games.templates[variant]
        deal(games.states[row], games.rng_state[row], games.seed[0])

    @pasted_rule
    def next_episode(games: Games, row: int, rewards: np.ndarray) -> None:
        games.rng_state[row, EPISODE] += len(games.states)
        deal_episode(games, row)
        roll(games.states[row], games.rng_state[row], games.script, False, rewards)

    @pasted_rule
    def show_position(games: Games, row: int, out: Shown, place: int) -> None:
        """With no rewards or endings."""
        show(games.states[row], games.legal_bits[row], out.observation[place], out.action_mask[place])
        clear(out.rewards[place])
        out.player[place] = games.states[row].player
        out.episode[place] = games.rng_state[row, EPISODE]
        out.terminated[place] = False
        out.truncated[place] = False

    @inline_rule
    def deal_row(index: int, games: Games, rows: np.ndarray) -> None:
        deal_episode(games, rows[index])

    @inline_rule
    def show_row(index: int, games: Games, rows: np.ndarray, out: Shown) -> None:
        """Make any first roll, and show the position. `out` is indexed as `rows` is."""
        row = rows[index]
        roll(games.states[row], games.rng_state[row], games.script, False, out.rewards[index])
        show_position(games, row, out, index)

    @inline_rule
    def restart_row(index: int, games: Games, rows: np.ndarray, out: Shown) -> None:
        """Start the next episode. `out` has all rows of the batch, and a row of -1 is skipped."""
        row = rows[index]
        if row >= 0:
            next_episode(games, row, out.rewards[row])
            show_position(games, row, out, row)

    @inline_rule
    def step_row(index: int, games: Games, moves: Moves, out: Shown, endings: Endings) -> None:
        """`out` is indexed as `moves.rows` is."""
        row = moves.rows[index]
        state, rewards = games.states[row], out.rewards[index]
        is_moving = state.status == RUNNING and not moves.halted[0]
        if is_moving:
            move(games, row, moves.actions[index], moves.pay_points, rewards)
        out.terminated[index] = is_moving and state.status == TERMINATED
        out.truncated[index] = is_moving and state.status == TRUNCATED
        endings.places[index] = NOT_ENDED
        if is_moving and state.status != RUNNING:
            place = fetch_and_add(endings.count, 0, 1)
            endings.places[index] = place
            endings.states[place] = state
            if moves.autoreset:
                next_episode(games, row, rewards)
        out.player[index] = state.player
        out.episode[index] = games.rng_state[row, EPISODE]

    @inline_rule
    def write_observation(index: int, games: Games, moves: Moves, out: Shown, endings: Endings) -> None:
        state = games.states[moves.rows[index]]
        observe(state, as_int64(state.player), out.observation[index])

    @inline_rule
    def write_mask(index: int, games: Games, moves: Moves, out: Shown, endings: Endings) -> None:
        state = games.states[moves.rows[index]]
        if state.status == RUNNING:
            mark_legal(state, out.action_mask[index])

    @inline_rule
    def keep_mask(index: int, games: Games, moves: Moves, out: Shown, endings: Endings) -> None:
        _pack_mask(out.action_mask[index], games.legal_bits[moves.rows[index]])

    @inline_rule
    def observe_row(row: int, states: np.ndarray, seats: np.ndarray, observations: np.ndarray) -> None:
        """A seat that the row's table lacks sees zeros."""
        clear(observations[row])
        if 0 <= seats[row] < states[row].players:
            observe(states[row], seats[row], observations[row])

    @inline_rule
    def reveal_row(row: int, states: np.ndarray, out: np.ndarray) -> None:
        clear(out[row])
        reveal(states[row], out[row])

    @inline_rule
    def observe_ending(row: int, states: np.ndarray, places: np.ndarray, observations: np.ndarray) -> None:
        """Every seat's last observation where an episode ended, and zeros elsewhere."""
        clear(observations[row])
        if places[row] != NOT_ENDED:
            state = states[places[row]]
            for seat in range(as_int64(state.players)):
                observe(state, seat, observations[row, seat])

    def step_one(
        states: np.ndarray,
        rng_state: np.ndarray,
        script: np.ndarray,
        action: int,
        pay_points: bool,
        rewards: np.ndarray,
        observation: np.ndarray,
        mask: np.ndarray,
    ) -> int:
        """For the AEC loop. Return the seat to move, plus 4 times the status, plus 16 if any was paid."""
        state = states[0]
        clear(rewards)
        if mask[action]:
            play(state, action, pay_points, rewards)
            roll(state, rng_state[0], script, pay_points, rewards)
        else:
            _forfeit(state, rewards)
        clear(observation)
        observe(state, as_int64(state.player), observation)
        legal(state, mask)
        paid = False
        for reward in rewards:
            paid |= reward != 0
        return state.player + 4 * state.status + 16 * paid

    label = f"the rules of {spec.id}"
    return EnvKernels(
        deal=RowKernel(label, deal_row),
        show=RowKernel(label, show_row),
        step=RowKernel(
            label,
            WholeRange(_clear_rewards),
            step_row,
            WholeRange(_clear_views),
            write_observation,
            write_mask,
            keep_mask,
            fixed_types=True,
        ),
        restart=RowKernel(label, restart_row),
        observe=RowKernel(label, observe_row),
        reveal=RowKernel(label, reveal_row),
        observe_endings=RowKernel(label, observe_ending),
        step_one=kernel(step_one, label),
    )
