"""The trees of the guided search: what a node holds, which action a simulation takes, and the back-up.

The equations are those of "Policy improvement by planning with Gumbel" (Danihelka and others, ICLR 2022).
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.jit.arrays import clear
from dino_envs.engine.jit.compiling import inline_rule, kernel, rule

# An action's win share counts (VISIT_OFFSET + the most visits) * `value_scale` times against its logit.
VISIT_OFFSET = 50.0
# Rows of a node's edges. From SUMS on, each seat has a row with the sum of its win shares.
LOGIT, PRIOR, VISITS, SUMS = range(4)
ILLEGAL = -1e9  # as a logit

# A tree's counters.
NODES = 0
DEPTH = 1  # of the current simulation's path
DONE = 2  # simulations
CHOICES = 3  # legal actions at the root
LEAF_SEAT = 4  # the mover at the newest node
COUNTERS = 5


class Forest(NamedTuple):
    """N trees, one a row, for a game of A actions. Seats are counted from the one that moves at the root."""

    roots: np.ndarray  # (N,) states
    transpositions: np.ndarray  # (N, slots, 2): from a position's key to its node
    edges: np.ndarray  # (N, nodes, SUMS + seats, A)
    values: np.ndarray  # (N, nodes, seats): the network's win shares
    paths: np.ndarray  # (N, depth, 2): each node and action of the current simulation
    counters: np.ndarray  # (N, COUNTERS)
    generators: np.ndarray  # (N,)
    noise: np.ndarray  # (N, A), added to the root's logits
    halving: np.ndarray  # from `halving_schedule`
    guidance: float  # the weight of the game's own hints and playouts, from 0 to 1
    value_scale: float
    rescales: bool  # whether each node's shares are first stretched to run from 0 to 1, as in mctx
    fewest_choices: int  # a root with fewer is not searched
    # Scratch space, which the trees use in turn.
    spare_states: np.ndarray  # (2,): the state of a simulation, and that of a playout
    spare_mask: np.ndarray  # (A,)
    scores: np.ndarray  # (A,)
    shares: np.ndarray  # (seats,)


@functools.cache
def halving_schedule(candidates: int, simulations: int) -> np.ndarray:
    """Sequential halving: give each candidate equally many visits, drop the worse half, and repeat.

    Row `m` is for `m` candidates. For each simulation it says how many visits the action that is to be taken
    must have so far. The best action with that many is taken, so the dropped ones fall behind for good.
    """
    schedule = np.zeros((candidates + 1, simulations), np.int64)
    for count in range(2, candidates + 1):
        phases = math.ceil(math.log2(count))
        remaining = count
        visits = 0
        row: list[int] = []
        while len(row) < simulations:
            rounds = max(1, simulations // (phases * remaining))
            for _ in range(rounds):
                row += [visits] * remaining
                visits += 1
            remaining = max(2, remaining // 2)
        schedule[count] = row[:simulations]
    return schedule


@inline_rule
def _completed_share(edges: np.ndarray, seat: int, action: int, untried_share: float) -> float:
    count = edges[VISITS, action]
    return edges[SUMS + seat, action] / count if count else untried_share


@rule
def _range_of_shares(edges: np.ndarray, seat: int, untried_share: float) -> tuple[float, float]:
    """The lowest of a node's shares, and how far the highest is above it."""
    lowest, highest = math.inf, -math.inf
    for action in range(edges.shape[1]):
        share = _completed_share(edges, seat, action, untried_share)
        lowest, highest = min(lowest, share), max(highest, share)
    return lowest, max(highest - lowest, 1e-8)


@rule
def _improved_logits(forest: Forest, row: int, node: int, seat: int) -> float:
    """Write to `scores` each action's logit plus its scaled win share for `seat`. Return the node's visits.

    An action that was never tried gets the paper's mixed value: the network's value of the node, mixed
    with the mean share of the tried actions, weighted by their priors.
    """
    edges, value, scores = forest.edges[row, node], forest.values[row, node, seat], forest.scores
    visits = most_visits = tried_prior = tried_value = 0.0
    for action in range(len(scores)):
        count = edges[VISITS, action]
        if count:
            visits += count
            most_visits = max(most_visits, count)
            tried_prior += edges[PRIOR, action]
            tried_value += edges[PRIOR, action] * edges[SUMS + seat, action] / count
    mixed_value = (value + visits * tried_value / max(tried_prior, 1e-30)) / (1 + visits)
    lowest, spread = 0.0, 1.0
    if forest.rescales:
        lowest, spread = _range_of_shares(edges, seat, mixed_value)
    weight = (VISIT_OFFSET + most_visits) * forest.value_scale / spread
    for action in range(len(scores)):
        share = _completed_share(edges, seat, action, mixed_value)
        scores[action] = edges[LOGIT, action] + weight * (share - lowest)
    return visits


@rule
def _softmax(scores: np.ndarray) -> None:
    """In place. Illegal actions get 0."""
    top, total = -math.inf, 0.0
    for score in scores:
        top = max(top, score)
    for action in range(len(scores)):
        if scores[action] > ILLEGAL / 2:
            scores[action] = math.exp(max(scores[action] - top, -40.0))
        else:
            scores[action] = 0
        total += scores[action]
    for action in range(len(scores)):
        scores[action] /= max(total, 1.0)


@rule
def _best_at_root(edges: np.ndarray, scores: np.ndarray, noise: np.ndarray, visits: float) -> int:
    """The best action among those that have exactly that many `visits`."""
    choice, best = 0, -math.inf
    for action in range(len(scores)):
        penalty = 0 if edges[VISITS, action] == visits else ILLEGAL / 4  # still above any illegal action
        merit = scores[action] + noise[action] + penalty
        if merit > best:
            choice, best = action, merit
    return choice


@inline_rule
def is_growing(forest: Forest, row: int) -> bool:
    counters = forest.counters[row]
    simulations = forest.halving.shape[1]
    return counters[DONE] < simulations and counters[CHOICES] >= forest.fewest_choices


@inline_rule
def halving_round(forest: Forest, row: int) -> int:
    """The round of the next simulation: how many visits the root action that it takes has so far."""
    candidates = min(forest.counters[row, CHOICES], len(forest.halving) - 1)
    return forest.halving[candidates, forest.counters[row, DONE]]


@rule
def select(forest: Forest, row: int, node: int, seat: int, at_root: bool) -> int:
    """The action that a simulation takes at `node`, where `seat` moves."""
    edges, scores = forest.edges[row, node], forest.scores
    visits = _improved_logits(forest, row, node, seat)
    if at_root:
        return _best_at_root(edges, scores, forest.noise[row], halving_round(forest, row))
    # Below the root, take the action whose share of the visits lags most behind the improved policy.
    _softmax(scores)
    choice, best = 0, -math.inf
    for action in range(len(scores)):
        lag = scores[action] - edges[VISITS, action] / (1 + visits)
        if lag > best and edges[LOGIT, action] > ILLEGAL:
            choice, best = action, lag
    return choice


@rule
def back_up(forest: Forest, row: int, shares: np.ndarray) -> None:
    """Add a visit and the win `shares` to every edge of the current path."""
    for node, action in forest.paths[row, : forest.counters[row, DEPTH]]:
        forest.edges[row, node, VISITS, action] += 1
        for seat in range(MAX_PLAYERS):
            forest.edges[row, node, SUMS + seat, action] += shares[seat]
    forest.counters[row, DONE] += forest.counters[row, DEPTH] > 0  # the root's evaluation is no simulation


@inline_rule
def add_node(forest: Forest, row: int, mask: np.ndarray, seat: int) -> None:
    """Add a node at which `seat` moves. It lacks the network's answer until `fill_node`."""
    node = forest.counters[row, NODES]
    edges = forest.edges[row, node]
    clear(edges)
    clear(forest.values[row, node])
    for action in range(len(mask)):
        edges[LOGIT, action] = 0 if mask[action] else ILLEGAL
    forest.counters[row, NODES] += 1
    forest.counters[row, LEAF_SEAT] = seat


@rule
def fill_node(forest: Forest, row: int, logits: np.ndarray, shares: np.ndarray) -> None:
    """Give the newest node the network's answer, and back it up. `shares` start with that node's mover.

    With guidance, the node already holds the part that the hints and playouts contribute.
    """
    node = forest.counters[row, NODES] - 1
    players = forest.roots[row].players
    edges, value = forest.edges[row, node], forest.values[row, node]
    for action in range(len(logits)):
        if edges[LOGIT, action] > ILLEGAL:
            edges[LOGIT, action] = logits[action] if abs(logits[action]) < 1e6 else 0  # NaN becomes 0 too
        forest.scores[action] = edges[LOGIT, action]
    _softmax(forest.scores)
    for action in range(len(logits)):
        edges[PRIOR, action] += (1 - forest.guidance) * forest.scores[action]
        if forest.guidance and edges[LOGIT, action] > ILLEGAL:
            edges[LOGIT, action] = math.log(edges[PRIOR, action] + 1e-30)
    for offset in range(players):
        share = shares[offset] if shares[offset] >= 0 else 0
        seat = (forest.counters[row, LEAF_SEAT] + offset) % players
        value[seat] += (1 - forest.guidance) * share
    back_up(forest, row, value)


def _conclude(forest: Forest, actions: np.ndarray, policies: np.ndarray, shares: np.ndarray) -> None:
    """Write each root's chosen action, its improved policy, and the win shares under that policy."""
    for row in range(len(actions)):
        edges, scores = forest.edges[row, 0], forest.scores
        _improved_logits(forest, row, 0, 0)
        most_visits = 0.0
        for count in edges[VISITS]:
            most_visits = max(most_visits, count)
        actions[row] = _best_at_root(edges, scores, forest.noise[row], most_visits)
        _softmax(scores)
        for action in range(len(scores)):
            policies[row, action] = scores[action]
            count = edges[VISITS, action]
            for seat in range(MAX_PLAYERS):
                share = edges[SUMS + seat, action] / count if count else forest.values[row, 0, seat]
                shares[row, seat] += scores[action] * share


conclude = kernel(_conclude, "guided search")
