"""Gumbel AlphaZero's search (Danihelka and others, ICLR 2022), with a value for each seat.

The trees are in compiled code, and each round evaluates one leaf from every tree in one batch. As in
`mcts`, a simulation samples what is hidden afresh, and nodes are found by the key of what is seen.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dino_envs.engine.chance import mix, mix_arrays
from dino_envs.engine.contract import MAX_PLAYERS, RUNNING, GameSpec, State
from dino_envs.engine.game import Game
from dino_envs.engine.jit.arrays import clear
from dino_envs.engine.jit.bits import wide
from dino_envs.engine.jit.compiling import inline_rule, kernel, rule
from dino_envs.engine.rules import rules_of, win_share
from dino_envs.search.transpositions import MAX_DEPTH, NODE, find_slot, slots_for

MAX_SIMULATIONS = 100_000
# An action's win share counts (VISIT_OFFSET + the most visits) * VALUE_SCALE times against its logit.
VISIT_OFFSET, VALUE_SCALE = 50.0, 1.0
PLAYOUTS = 8  # for each leaf, while the search is guided
LOGIT, PRIOR, VISITS, SUMS = range(4)  # rows of a node's edges; SUMS has one for each seat
ILLEGAL = -1e9
NODES, DEPTH, DONE, CHOICES, LEAF_SEAT = range(5)  # a tree's counters


# From observations and the numbers of players to logits (N, A) and win shares (N, 4), the mover's first.
Evaluator = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Roots(NamedTuple):
    observations: np.ndarray
    masks: np.ndarray
    keys: np.ndarray
    noise: np.ndarray  # (N, A), added to the root's logits: Gumbel noise to sample, or zeros


class Forest(NamedTuple):
    """One tree a row. Seats are counted from the one that moves at the root."""

    roots: np.ndarray
    transpositions: np.ndarray
    edges: np.ndarray
    values: np.ndarray  # the network's, at each node
    paths: np.ndarray
    counters: np.ndarray
    generators: np.ndarray
    noise: np.ndarray
    halving: np.ndarray
    guidance: float
    fewest_choices: int  # that are worth a search
    spare_states: np.ndarray
    spare_mask: np.ndarray
    scores: np.ndarray
    shares: np.ndarray


class Result(NamedTuple):
    actions: np.ndarray
    policies: np.ndarray  # the improved policy, which is the training target
    shares: np.ndarray  # the mover's first
    visits: np.ndarray
    action_values: np.ndarray  # the mover's mean share; NaN without a visit


@functools.cache
def _halving(candidates: int, simulations: int) -> np.ndarray:
    """Sequential halving: row `m` gives the visits so far of the action that each simulation takes."""
    schedule = np.zeros((candidates + 1, simulations), np.int64)
    for count in range(2, candidates + 1):
        order: list[int] = []
        alive, phases = count, math.ceil(math.log2(count))
        while len(order) < simulations:
            for _ in range(max(1, simulations // (phases * alive))):
                order += [order[-1] + 1 if order else 0] * alive
            alive = max(2, alive // 2)
        schedule[count] = order[:simulations]
    return schedule


@rule
def _improved_logits(edges: np.ndarray, value: float, seat: int, scores: np.ndarray) -> float:
    """Write the logits shifted by each action's value, and return the node's visits."""
    visits = most = tried_prior = tried_value = 0.0
    for action in range(len(scores)):
        count = edges[VISITS, action]
        if count:
            visits += count
            most = max(most, count)
            tried_prior += edges[PRIOR, action]
            tried_value += edges[PRIOR, action] * edges[SUMS + seat, action] / count
    untried = (value + visits * tried_value / max(tried_prior, 1e-30)) / (1 + visits)
    for action in range(len(scores)):
        count = edges[VISITS, action]
        share = edges[SUMS + seat, action] / count if count else untried
        scores[action] = edges[LOGIT, action] + (VISIT_OFFSET + most) * VALUE_SCALE * share
    return visits


@rule
def _softmax(scores: np.ndarray) -> None:
    top, total = -math.inf, 0.0
    for score in scores:
        top = max(top, score)
    for action in range(len(scores)):
        scores[action] = math.exp(max(scores[action] - top, -40.0)) if scores[action] > ILLEGAL / 2 else 0
        total += scores[action]
    for action in range(len(scores)):
        scores[action] /= max(total, 1.0)


@rule
def _best_at_root(edges: np.ndarray, scores: np.ndarray, noise: np.ndarray, visits: float) -> int:
    choice, best = 0, -math.inf
    for action in range(len(scores)):
        merit = scores[action] + noise[action] + (0 if edges[VISITS, action] == visits else ILLEGAL / 4)
        if merit > best:
            choice, best = action, merit
    return choice


@rule
def _select(forest: Forest, row: int, node: int, seat: int, at_root: bool) -> int:
    edges, scores = forest.edges[row, node], forest.scores
    visits = _improved_logits(edges, forest.values[row, node, seat], seat, scores)
    if at_root:
        candidates = min(forest.counters[row, CHOICES], len(forest.halving) - 1)
        return _best_at_root(
            edges, scores, forest.noise[row], forest.halving[candidates, forest.counters[row, DONE]]
        )
    _softmax(scores)
    choice, best = 0, -math.inf
    for action in range(len(scores)):
        owed = scores[action] - edges[VISITS, action] / (1 + visits)
        if owed > best and edges[LOGIT, action] > ILLEGAL:
            choice, best = action, owed
    return choice


@rule
def _back_up(forest: Forest, row: int, shares: np.ndarray) -> None:
    for node, action in forest.paths[row, : forest.counters[row, DEPTH]]:
        forest.edges[row, node, VISITS, action] += 1
        for seat in range(MAX_PLAYERS):
            forest.edges[row, node, SUMS + seat, action] += shares[seat]
    forest.counters[row, DONE] += forest.counters[row, DEPTH] > 0


@inline_rule
def _add_node(forest: Forest, row: int, mask: np.ndarray, seat: int) -> None:
    edges = forest.edges[row, forest.counters[row, NODES]]
    clear(edges)
    clear(forest.values[row, forest.counters[row, NODES]])
    for action in range(len(mask)):
        edges[LOGIT, action] = 0 if mask[action] else ILLEGAL
    forest.counters[row, NODES] += 1
    forest.counters[row, LEAF_SEAT] = seat


@rule
def _fill_node(forest: Forest, row: int, logits: np.ndarray, shares: np.ndarray) -> None:
    node, players = forest.counters[row, NODES] - 1, forest.roots[row].players
    edges, value = forest.edges[row, node], forest.values[row, node]
    for action in range(len(logits)):
        if edges[LOGIT, action] > ILLEGAL:
            edges[LOGIT, action] = logits[action] if abs(logits[action]) < 1e6 else 0  # NaN too
        forest.scores[action] = edges[LOGIT, action]
    _softmax(forest.scores)
    for action in range(len(logits)):
        edges[PRIOR, action] += (1 - forest.guidance) * forest.scores[action]
        if forest.guidance and edges[LOGIT, action] > ILLEGAL:
            edges[LOGIT, action] = math.log(edges[PRIOR, action] + 1e-30)
    for offset in range(players):
        share = shares[offset] if shares[offset] >= 0 else 0
        value[(forest.counters[row, LEAF_SEAT] + offset) % players] += (1 - forest.guidance) * share
    _back_up(forest, row, value)


def _conclude(forest: Forest, actions: np.ndarray, policies: np.ndarray, shares: np.ndarray) -> None:
    for row in range(len(actions)):
        edges, scores = forest.edges[row, 0], forest.scores
        _improved_logits(edges, forest.values[row, 0, 0], 0, scores)
        most = 0.0
        for count in edges[VISITS]:
            most = max(most, count)
        actions[row] = _best_at_root(edges, scores, forest.noise[row], most)
        _softmax(scores)
        for action in range(len(scores)):
            policies[row, action] = scores[action]
            count = edges[VISITS, action]
            for seat in range(MAX_PLAYERS):
                share = edges[SUMS + seat, action] / count if count else forest.values[row, 0, seat]
                shares[row, seat] += scores[action] * share


@functools.cache
def _kernels(spec: GameSpec) -> tuple[Callable[..., bool], Callable[..., int], Callable[..., None]]:
    rules, observe = rules_of(spec), spec.observe
    guess, advance, public_key, legal, stage = (
        rules.guess,
        rules.advance,
        rules.public_key,
        rules.legal,
        rules.stage,
    )
    restore, hints, playout = rules.restore, rules.hints, rules.playout

    @rule
    def guide(forest: Forest, row: int) -> None:
        """Start the newest node, for the first spare state, with the game's own hints and playouts."""
        node, spare = forest.counters[row, NODES] - 1, forest.spare_states
        priors, total = forest.edges[row, node, PRIOR], 0.0
        hints(spare[0], priors, forest.spare_mask)
        for weight in priors:
            total += weight
        for action in range(len(priors)):
            priors[action] *= forest.guidance / total
        for _ in range(PLAYOUTS):
            spare[1] = spare[0]
            playout(spare[1], forest.generators[row : row + 1], forest.shares, forest.spare_mask)
            for seat in range(spare[0].players):
                forest.values[row, node, seat] += forest.guidance / PLAYOUTS * forest.shares[seat]

    def plant(forest: Forest, observations: np.ndarray, masks: np.ndarray) -> bool:
        """Return whether every observation could occur."""
        for row in range(len(masks)):
            root = forest.roots[row]
            if not restore(root, 0, observations[row]):
                return False
            legal(root, forest.spare_mask)
            for action in range(masks.shape[1]):
                forest.spare_mask[action] &= masks[row, action] != 0 and root.player == 0
                forest.counters[row, CHOICES] += forest.spare_mask[action]
            _add_node(forest, row, forest.spare_mask, 0)
            if forest.guidance:
                forest.spare_states[0] = root
                guess(forest.spare_states[0], 0, forest.generators[row : row + 1])
                guide(forest, row)
        return True

    @inline_rule
    def simulate(forest: Forest, row: int, state: State, observation: np.ndarray) -> bool:
        """Walk down a tree. Return whether a new leaf, now in `observation`, awaits the network."""
        generator, index, counters = (
            forest.generators[row : row + 1],
            forest.transpositions[row],
            forest.counters[row],
        )
        guess(state, 0, generator)
        first_stage = stage(state)
        node = counters[DEPTH] = 0
        while counters[DEPTH] < MAX_DEPTH and stage(state) == first_stage:
            action = _select(forest, row, node, wide(state.player), node == 0)
            forest.paths[row, counters[DEPTH], 0], forest.paths[row, counters[DEPTH], 1] = node, action
            counters[DEPTH] += 1
            advance(state, action, generator)
            if state.status != RUNNING:
                for seat in range(MAX_PLAYERS):
                    forest.shares[seat] = win_share(state, seat) if seat < state.players else 0
                _back_up(forest, row, forest.shares)
                return False
            # With the depth in the key, a position that comes round again cannot trap the walk.
            key = mix(public_key(state, observation), counters[DEPTH])
            if stage(state) != first_stage:
                key = stage(state)
                for points in state.points:
                    key = mix(key, points)
            slot = find_slot(index, key)
            node = index[slot, NODE]
            if node == 0:
                index[slot, NODE] = counters[NODES]
                legal(state, forest.spare_mask)
                _add_node(forest, row, forest.spare_mask, state.player)
                clear(observation)
                observe(state, wide(state.player), observation)
                if forest.guidance:
                    guide(forest, row)
                return True
        _back_up(forest, row, forest.values[row, node])
        return False

    def grow(
        forest: Forest, rows: np.ndarray, logits: np.ndarray, shares: np.ndarray, leaves: np.ndarray
    ) -> int:
        """Take the network's answers for `rows`. Put those with a new leaf first, and count them."""
        waiting = 0
        for index in range(len(rows)):
            row = rows[index]
            _fill_node(forest, row, logits[index], shares[index])
            while (
                forest.counters[row, DONE] < forest.halving.shape[1]
                and forest.counters[row, CHOICES] >= forest.fewest_choices
            ):
                forest.spare_states[0] = forest.roots[row]
                if simulate(forest, row, forest.spare_states[0], leaves[waiting]):
                    rows[waiting] = row
                    waiting += 1
                    break
        return waiting

    label = f"guided search for {spec.id}"
    return kernel(plant, label), kernel(grow, label), _conclude_kernel


_conclude_kernel = kernel(_conclude, "guided search")


def tree_bytes(game: Game, simulations: int) -> int:
    edges = 4 * (SUMS + MAX_PLAYERS) * game.num_actions
    return 16 * (slots_for(simulations) + MAX_DEPTH) + (simulations + 1) * (edges + 4 * MAX_PLAYERS)


def search(
    game: Game,
    evaluate: Evaluator,
    roots: Roots,
    simulations: int,
    candidates: int,
    guidance: float = 0.0,
    blanks: np.ndarray | None = None,
    forced_too: bool = False,
) -> Result:
    """Search from each root. `blanks` holds each row's settings, where they are not all those of `game`.

    `guidance`, from 0 to 1, is the weight of the game's hints and playouts beside the evaluator's word.
    A forced move is searched only with `forced_too`.
    """
    observations, masks, keys, noise = roots
    blanks = game.blank.repeat(len(masks)) if blanks is None else blanks
    plant, grow, conclude = _kernels(game.spec)
    count, actions = masks.shape
    forest = Forest(
        roots=blanks.copy(),
        transpositions=np.zeros((count, slots_for(simulations), 2), np.int64),
        edges=np.empty((count, simulations + 1, SUMS + MAX_PLAYERS, actions), np.float32),
        values=np.empty((count, simulations + 1, MAX_PLAYERS), np.float32),
        paths=np.empty((count, MAX_DEPTH, 2), np.int64),
        counters=np.zeros((count, LEAF_SEAT + 1), np.int64),
        generators=mix_arrays(keys, actions),
        noise=noise,
        halving=_halving(max(min(candidates, simulations), 2), simulations),
        guidance=float(guidance),
        fewest_choices=1 if forced_too else 2,
        spare_states=blanks[:1].repeat(2),
        spare_mask=np.empty(actions, np.int8),
        scores=np.empty(actions, np.float32),
        shares=np.empty(MAX_PLAYERS, np.float32),
    )
    game.check_possible(plant(forest, observations, masks))
    rows, leaves, players = np.arange(count), observations.copy(), forest.roots["players"].astype(np.int64)
    while len(rows):
        logits, shares = evaluate(leaves[: len(rows)], players[rows])
        rows = rows[: grow(forest, rows, logits, shares, leaves)]
    visits, sums = forest.edges[:, 0, VISITS], forest.edges[:, 0, SUMS]
    result = Result(
        np.empty(count, np.int64),
        np.empty(masks.shape, np.float32),
        np.zeros((count, MAX_PLAYERS), np.float32),
        visits.astype(np.int64),
        sums / np.where(visits > 0, visits, np.nan),
    )
    conclude(forest, result.actions, result.policies, result.shares)
    return result
