"""The trees of the guided search: what a node holds, which action a simulation takes, and the back-up."""

import functools
import math
from typing import NamedTuple

import numpy as np

from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.jit.arrays import clear
from dino_envs.engine.jit.compiling import inline_rule, kernel, rule

# An action's win share counts (VISIT_OFFSET + the most visits) * VALUE_SCALE times against its logit.
VISIT_OFFSET, VALUE_SCALE = 50.0, 1.0
LOGIT, PRIOR, VISITS, SUMS = range(4)  # rows of a node's edges; SUMS has one for each seat
ILLEGAL = -1e9
NODES, DEPTH, DONE, CHOICES, LEAF_SEAT = range(5)  # a tree's counters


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


@functools.cache
def halving_schedule(candidates: int, simulations: int) -> np.ndarray:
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


@inline_rule
def is_growing(forest: Forest, row: int) -> bool:
    counters = forest.counters[row]
    return counters[DONE] < forest.halving.shape[1] and counters[CHOICES] >= forest.fewest_choices


@inline_rule
def round_of(forest: Forest, row: int) -> int:
    """The visits so far of the root's action that the next simulation takes."""
    candidates = min(forest.counters[row, CHOICES], len(forest.halving) - 1)
    return forest.halving[candidates, forest.counters[row, DONE]]


@rule
def select(forest: Forest, row: int, node: int, seat: int, at_root: bool) -> int:
    edges, scores = forest.edges[row, node], forest.scores
    visits = _improved_logits(edges, forest.values[row, node, seat], seat, scores)
    if at_root:
        return _best_at_root(edges, scores, forest.noise[row], round_of(forest, row))
    _softmax(scores)
    choice, best = 0, -math.inf
    for action in range(len(scores)):
        owed = scores[action] - edges[VISITS, action] / (1 + visits)
        if owed > best and edges[LOGIT, action] > ILLEGAL:
            choice, best = action, owed
    return choice


@rule
def back_up(forest: Forest, row: int, shares: np.ndarray) -> None:
    for node, action in forest.paths[row, : forest.counters[row, DEPTH]]:
        forest.edges[row, node, VISITS, action] += 1
        for seat in range(MAX_PLAYERS):
            forest.edges[row, node, SUMS + seat, action] += shares[seat]
    forest.counters[row, DONE] += forest.counters[row, DEPTH] > 0


@inline_rule
def add_node(forest: Forest, row: int, mask: np.ndarray, seat: int) -> None:
    edges = forest.edges[row, forest.counters[row, NODES]]
    clear(edges)
    clear(forest.values[row, forest.counters[row, NODES]])
    for action in range(len(mask)):
        edges[LOGIT, action] = 0 if mask[action] else ILLEGAL
    forest.counters[row, NODES] += 1
    forest.counters[row, LEAF_SEAT] = seat


@rule
def fill_node(forest: Forest, row: int, logits: np.ndarray, shares: np.ndarray) -> None:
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
    back_up(forest, row, value)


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


conclude = kernel(_conclude, "guided search")
