"""The kernel behind `TrainingGames`. It takes one game from the learner's action to its next decision.

On the way it plays the scripted opponents' moves, scores an episode that ends, and deals and seats the next.
It stops early where an opponent is to move that has to be asked, such as a network.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dino_envs.agents.scripts import Choice, script_choice
from dino_envs.agents.seat_draws import LEARNER, draw_seats
from dino_envs.engine.chance import SEAT_STREAM, mix
from dino_envs.engine.contract import MAX_PLAYERS, RUNNING, TERMINATED, TRUNCATED, GameSpec, State
from dino_envs.engine.jit.arrays import clear, stack_array
from dino_envs.engine.jit.compiling import inline_rule, pasted_rule, rule
from dino_envs.engine.jit.launcher import RowKernel
from dino_envs.engine.rules import outcome_reward, win_share
from dino_envs.envs.action_guard import HALTED, NO_MOVE, STALLED
from dino_envs.envs.kernels import EPISODE, NOT_ENDED, Games, drawn_variant, row_rules

NEW_EPISODE = -2  # in place of an action
SELF_PLAY, ASKED = -1, -2  # kinds of opponent. Those from 0 up are the kernel's scripts.
# Streams of an episode's key. The first four draw the seats' opponents, and the last four are the seats' own.
SYMMETRY_DRAW, FIRST_SEAT_KEY = MAX_PLAYERS, 2 * MAX_PLAYERS
MAX_EMPTY_EPISODES = 100  # in a row, that end before the learner has a move

_new_points = stack_array((MAX_PLAYERS,), np.float32)


class Tables(NamedTuple):
    """Each row belongs to one table, which has its own options and its own odds for the opponents."""

    of_row: Any
    first_template: Any  # table k draws from the templates `first_template[k]` to `first_template[k + 1]`
    pays_points: Any  # by row
    symmetries: int
    is_mixed: bool


class Opponents(NamedTuple):
    """By opponent."""

    weights: Any  # (tables, opponents), cumulative
    kinds: Any
    templates: Any  # of the game that a script was made for
    memory_bytes: Any  # that a script keeps for each seat
    scores: Any  # (N, opponents, 2): the sum of the learner's shares against it, and their number


class Episodes(NamedTuple):
    """By row, about the episode in progress."""

    key: Any
    symmetry: Any
    seats: Any  # (N, 4): an opponent's index, or LEARNER
    decisions: Any  # (N, 4): how many each seat has made
    script_memory: Any  # (N, 4, bytes)
    empty_streak: Any  # episodes just before this one in which the learner had no move
    opponent_moves: Any  # in all the row's episodes so far


class Request(NamedTuple):
    moves: Any  # by row: an action, NO_MOVE or NEW_EPISODE
    flags: Any  # of the `ActionGuard`
    starts_step: bool  # otherwise the moves are those of asked opponents, within a step


class TrainingStep(NamedTuple):
    """The learner's next decision in each of N games, and the results of its last actions.

    Every field is a torch tensor on the games' device, and the games never write to it again. Seats are
    absolute: column 0 is seat 0, whoever is to move. Where an episode has ended, the row's observation
    already belongs to the next episode.

    Attributes:
        observation: The observation of the seat to move, `(N, ...)` int8.
        action_mask: That seat's legal actions, `(N, A)` int8.
        player: The seat to move, `(N,)` int64.
        players: The number of seats in the episode, `(N,)` int64.
        episode: The episode's number, `(N,)` int64.
        first: Whether this is the seat's first decision of the episode, `(N,)` bool. A recurrent network
            should reset its memory there.
        key: A random number that depends only on the seed, the episode and the decision, `(N,)` int64.
        moved: Whether the row played an action in this step, `(N,)` bool.
        rewards: What each seat received since the learner's last action, up to the episode's end, `(N, 4)`
            float32. The game's `reward` option decides what is paid.
        points: What `reward="points"` would have paid each seat, `(N, 4)` float32.
        shares: Each seat's share of the win where an episode ended, and otherwise zeros, `(N, 4)` float32.
        terminated: Whether an episode ended by the game's rules in this step, `(N,)` bool.
        truncated: Whether an episode was cut short in this step, `(N,)` bool.
        final_states: The last state as raw bytes, `(N, bytes)` uint8, defined only where an episode ended.
            `TrainingGames.final_observation` turns it into observations.
        final_symmetry: The symmetry under which the ended episode was seen, `(N,)` int64. It is negative
            where no episode ended.
    """

    observation: Any
    action_mask: Any
    player: Any
    players: Any
    episode: Any
    first: Any
    key: Any
    moved: Any
    rewards: Any
    points: Any
    shares: Any
    terminated: Any
    truncated: Any
    final_states: Any
    final_symmetry: Any

    @property
    def done(self) -> Any:
        """Whether an episode was terminated or truncated in this step, `(N,)` bool."""
        return self.terminated | self.truncated


def _by_number(choices: Sequence[Choice]) -> Choice:
    """One function for several scripts, whose first argument says which."""
    first = choices[0]
    if len(choices) == 1:

        @pasted_rule
        def choose_last(
            number: int, template: Any, observation: Any, mask: Any, memory: Any, key: int
        ) -> int:
            return first(template, observation, mask, memory, key, np.bool_(True))

        return choose_last
    others = _by_number(choices[1:])

    @pasted_rule
    def choose(number: int, template: Any, observation: Any, mask: Any, memory: Any, key: int) -> int:
        if number == 0:
            return first(template, observation, mask, memory, key, np.bool_(True))
        return others(number - 1, template, observation, mask, memory, key)

    return choose


@pasted_rule
def _decision_key(episodes: Episodes, row: int, seat: int) -> int:
    return mix(mix(episodes.key[row], FIRST_SEAT_KEY + seat), episodes.decisions[row, seat])


@rule
def _has_learner_moved(seats: np.ndarray, decisions: np.ndarray) -> bool:
    has_moved = False
    for seat in range(MAX_PLAYERS):
        has_moved |= seats[seat] == LEARNER and decisions[seat] > 0
    return has_moved


@pasted_rule
def _seat_players(row: int, players: int, tables: Tables, opponents: Opponents, episodes: Episodes) -> None:
    key, seats = episodes.key[row], episodes.seats[row]
    draw_seats(seats, key, key % players, opponents.weights[tables.of_row[row]], tables.is_mixed)
    for seat in range(MAX_PLAYERS):
        if seat >= players or (seats[seat] != LEARNER and opponents.kinds[seats[seat]] == SELF_PLAY):
            seats[seat] = LEARNER
    episodes.symmetry[row] = mix(key, SYMMETRY_DRAW) % tables.symmetries
    clear(episodes.decisions[row])
    clear(episodes.script_memory[row])


@rule
def _add_scores(seats: np.ndarray, shares: np.ndarray, scores: np.ndarray) -> None:
    """The share of the learner's first seat counts once against each opponent at the table."""
    own_seat = 0
    while seats[own_seat] != LEARNER:
        own_seat += 1
    for seat in range(MAX_PLAYERS):
        is_new = seats[seat] != LEARNER
        for earlier in range(seat):
            is_new &= seats[earlier] != seats[seat]
        if is_new:
            scores[seats[seat], 0] += shares[own_seat]
            scores[seats[seat], 1] += 1


@pasted_rule
def _clear_results(row: int, out: TrainingStep) -> None:
    for seat in range(MAX_PLAYERS):
        out.rewards[row, seat] = out.points[row, seat] = out.shares[row, seat] = 0
    out.terminated[row] = out.truncated[row] = False
    out.final_symmetry[row] = NOT_ENDED


@pasted_rule
def _record_ending(row: int, state: State, episodes: Episodes, out: TrainingStep) -> None:
    out.terminated[row] = state.status == TERMINATED
    out.truncated[row] = state.status == TRUNCATED
    out.final_states[row] = state
    out.final_symmetry[row] = episodes.symmetry[row]
    for seat in range(state.players):
        share = win_share(state, seat)
        out.shares[row, seat] = share
        if state.status == TERMINATED:
            out.rewards[row, seat] = outcome_reward(share, state.players)


@pasted_rule
def _describe_decision(row: int, state: State, episodes: Episodes, out: TrainingStep) -> None:
    out.player[row] = state.player
    out.players[row] = state.players
    out.first[row] = episodes.decisions[row, state.player] == 0
    out.key[row] = _decision_key(episodes, row, state.player)


@functools.cache
def advance_kernel(spec: GameSpec, scripts: tuple[str, ...]) -> RowKernel:
    """For opponents whose kinds index `scripts`."""
    deal, roll, move, show = row_rules(spec)
    choose = _by_number([script_choice(spec, name) for name in scripts])

    @pasted_rule
    def deal_next_episode(row: int, games: Games, tables: Tables, episodes: Episodes, unpaid: Any) -> None:
        rng_state, seed, table = games.rng_state[row], games.seed[0], tables.of_row[row]
        rng_state[EPISODE] += len(games.states)
        first, stop = tables.first_template[table], tables.first_template[table + 1]
        variant = first + drawn_variant(games.thresholds[first:stop], seed, rng_state[EPISODE])
        games.states[row] = games.templates[variant]
        deal(games.states[row], rng_state, seed)
        roll(games.states[row], rng_state, games.script, False, unpaid)
        episodes.key[row] = mix(mix(seed, SEAT_STREAM), rng_state[EPISODE])

    @inline_rule
    def advance_row(
        row: int,
        games: Games,
        tables: Tables,
        opponents: Opponents,
        episodes: Episodes,
        request: Request,
        out: TrainingStep,
    ) -> None:
        action = NO_MOVE if request.flags[HALTED] else request.moves[row]
        if request.starts_step:
            _clear_results(row, out)
            out.moved[row] = action >= 0
        elif action == NO_MOVE:
            return
        state, seats, decisions = games.states[row], episodes.seats[row], episodes.decisions[row]
        observation, mask = out.observation[row], out.action_mask[row]
        unpaid = _new_points()  # points from before the learner's first move belong to none of its actions
        clear(unpaid)

        while True:
            if action == NEW_EPISODE:
                deal_next_episode(row, games, tables, episodes, unpaid)
                _seat_players(row, state.players, tables, opponents, episodes)
            elif action != NO_MOVE:
                decisions[state.player] += 1
                episodes.opponent_moves[row] += seats[state.player] != LEARNER
                points = out.points[row] if _has_learner_moved(seats, decisions) else unpaid
                move(games, row, action, True, points)

            if state.status != RUNNING:
                if _has_learner_moved(seats, decisions):
                    _record_ending(row, state, episodes, out)
                    _add_scores(seats, out.shares[row], opponents.scores[row])
                    episodes.empty_streak[row] = 0
                else:
                    episodes.empty_streak[row] += 1
                if episodes.empty_streak[row] < MAX_EMPTY_EPISODES:
                    action = NEW_EPISODE
                    continue
                request.flags[STALLED] = True

            show(state, games.legal_bits[row], observation, mask)
            mover = seats[state.player]
            if state.status != RUNNING or mover == LEARNER or opponents.kinds[mover] == ASKED:
                break
            memory = episodes.script_memory[row, state.player, : opponents.memory_bytes[mover]]
            template, key = opponents.templates[mover : mover + 1], _decision_key(episodes, row, state.player)
            action = choose(opponents.kinds[mover], template, observation, mask, memory, key)

        _describe_decision(row, state, episodes, out)
        out.episode[row] = games.rng_state[row, EPISODE]
        if tables.pays_points[row]:
            for seat in range(MAX_PLAYERS):
                out.rewards[row, seat] = out.points[row, seat]

    return RowKernel(f"training games of {spec.id}", advance_row, chunk=32, rows_per_thread=512)
