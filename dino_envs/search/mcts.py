"""`mcts:N`: one Monte Carlo tree search for all games.

Each simulation samples what is hidden afresh and rolls its own dice. Nodes are found by the key of
what the mover sees, so move orders that transpose share a node, and no choice in the tree depends
on a hidden token. An edge keeps the mean win share of the seat that chooses it. Selection uses
only + - * / and square roots, which are exact on every processor, so games can be replayed anywhere.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dino_envs.common.threads import with_helpers
from dino_envs.engine.chance import below, mix, random_action
from dino_envs.engine.contract import MAX_PLAYERS, RUNNING, GameSpec, State
from dino_envs.engine.game import Game
from dino_envs.engine.jit.arrays import clear
from dino_envs.engine.jit.compiling import inline_rule, kernel, rule
from dino_envs.engine.rules import rules_of, win_share
from dino_envs.search.transpositions import MAX_DEPTH, NODE, find_slot, slots_for

MAX_SIMULATIONS = 1_000_000
SIMULATIONS_A_CALL = 10_000  # of the kernel, over all its rows
EXPLORATION = 1.5
PLAYOUTS_BEFORE_EXPANDING = 2
# Rows of a node's edges. PUCT (Silver and others, 2017) scores an edge MEAN + BONUS * sqrt(node's visits),
# where the exploration bonus is EXPLORATION * prior / (1 + the edge's visits).
MEAN, BONUS, VISITS = range(3)
UNPLAYABLE = -1000.0  # as a mean
_NO_ROOTS = np.zeros((0, 3, 0), np.float32)


class Tree(NamedTuple):
    """One thread's tree, for a game of A actions. It is used again for each row."""

    transpositions: np.ndarray  # until a position has a node, its NODE holds minus its visits
    edges: np.ndarray  # (nodes, 3, A)
    visits: np.ndarray  # (nodes,)
    path: np.ndarray  # node, action and seat at each depth
    states: np.ndarray  # the root, and the state being simulated
    shares: np.ndarray  # of the win, by seat, at the end of a simulation
    generator: np.ndarray
    spare_mask: np.ndarray
    spare_observation: np.ndarray


def tree_bytes(game: Game, simulations: int) -> int:
    """The memory that one tree takes."""
    node_bytes = 3 * 4 * game.num_actions
    edge_bytes = simulations * node_bytes // (PLAYOUTS_BEFORE_EXPANDING + 1)
    return 16 * slots_for(simulations) + edge_bytes


def _new_tree(game: Game, simulations: int) -> Tree:
    nodes = simulations // (PLAYOUTS_BEFORE_EXPANDING + 1) + 2
    return Tree(
        transpositions=np.empty((slots_for(simulations), 2), np.int64),
        edges=np.empty((nodes, 3, game.num_actions), np.float32),
        visits=np.empty(nodes, np.int64),
        path=np.empty((MAX_DEPTH, 3), np.int64),
        states=np.empty(2, game.spec.dtype),
        shares=np.empty(MAX_PLAYERS),
        generator=np.empty(1, np.int64),
        spare_mask=np.empty(game.num_actions, np.int8),
        spare_observation=np.empty(game.observation_shape, np.int8),
    )


@inline_rule
def _open_edges(edges: np.ndarray, first_guess: float) -> None:
    """Turn the weights in the BONUS row into fresh edges, whose means start at `first_guess`."""
    total = 0.0
    for weight in edges[BONUS]:
        total += weight
    for action in range(edges.shape[1]):
        edges[MEAN, action] = first_guess if edges[BONUS, action] > 0 else UNPLAYABLE
        edges[BONUS, action] *= np.float32(EXPLORATION / total)
        edges[VISITS, action] = 0


@inline_rule
def _select(edges: np.ndarray, visits: int) -> int:
    boost = np.float32(math.sqrt(visits + 1))
    choice, best = 0, np.float32(2 * UNPLAYABLE)
    for action in range(edges.shape[1]):
        score = edges[MEAN, action] + edges[BONUS, action] * boost
        if score > best:
            choice, best = action, score
    return choice


@inline_rule
def _update(edges: np.ndarray, action: int, share: float) -> None:
    visits = edges[VISITS, action] + 1
    edges[VISITS, action] = visits
    edges[MEAN, action] += (share - edges[MEAN, action]) / visits
    edges[BONUS, action] *= visits / (visits + 1)


@rule
def _most_visited(edges: np.ndarray, generator: np.ndarray) -> int:
    """Equal visits go to the higher mean, and what is still equal is drawn."""
    choice, best, ties = 0, -1.0, 0
    for action in range(edges.shape[1]):
        merit = float(edges[VISITS, action]) + float(edges[MEAN, action])
        if merit > best:
            best, ties = merit, 0
        if merit == best:
            ties += 1
            if below(generator, ties) == 0:
                choice = action
    return choice


@functools.cache
def _search_kernel(spec: GameSpec) -> Callable[..., bool]:
    # Compiled code can call the functions that it closes over, but cannot look them up in `rules`.
    rules = rules_of(spec)
    restore, legal = rules.restore, rules.legal
    guess, advance, public_key, hints = rules.guess, rules.advance, rules.public_key, rules.hints
    playout, stage, appraise = rules.playout, rules.stage, rules.appraise

    @inline_rule
    def simulate(tree: Tree, state: State, nodes: int) -> int:
        """Run one simulation from the root, node 0. Return how many nodes there are now."""
        first_stage = stage(state)
        node = depth = 0
        while True:
            action = _select(tree.edges[node], tree.visits[node])
            tree.visits[node] += 1
            tree.path[depth, 0] = node
            tree.path[depth, 1] = action
            tree.path[depth, 2] = state.player
            depth += 1
            advance(state, action, tree.generator)
            if state.status != RUNNING or stage(state) != first_stage or depth == MAX_DEPTH:
                break
            slot = find_slot(tree.transpositions, public_key(state, tree.spare_observation))
            node = tree.transpositions[slot, NODE]
            if node == -PLAYOUTS_BEFORE_EXPANDING and nodes < len(tree.visits):  # it has earned a node
                node = tree.transpositions[slot, NODE] = nodes
                nodes += 1
                tree.visits[node] = 0
                hints(state, tree.edges[node, BONUS], tree.spare_mask)
                _open_edges(tree.edges[node], 1 / state.players)
            elif node <= 0:  # a leaf: count the visit
                tree.transpositions[slot, NODE] -= 1
                break

        if state.status != RUNNING:
            for seat in range(state.players):
                tree.shares[seat] = win_share(state, seat)
        elif stage(state) != first_stage:
            appraise(state, tree.generator, tree.shares, tree.spare_mask)
        else:
            playout(state, tree.generator, tree.shares, tree.spare_mask)
        for node, action, seat in tree.path[:depth]:
            _update(tree.edges[node], action, tree.shares[seat])
        return nodes

    @inline_rule
    def weigh_root(tree: Tree, state: State, mask: np.ndarray) -> tuple[int, int, int]:
        """Write the hints for the actions that `mask` allows as the root's weights.

        Return how many legal actions it allows, how many of them have a weight, and the last of those.
        """
        weights = tree.edges[0, BONUS]
        hints(state, weights, tree.spare_mask)
        legal(state, tree.spare_mask)
        allowed = hinted = last_hinted = 0
        for action in range(len(weights)):
            weights[action] *= mask[action] != 0
            allowed += mask[action] != 0 and tree.spare_mask[action] != 0
            if weights[action] > 0:
                hinted += 1
                last_hinted = action
        if not hinted:  # the hints rule out every action that is allowed, so all count alike
            for action in range(len(weights)):
                weights[action] = mask[action] != 0 and tree.spare_mask[action] != 0
        return allowed, hinted, last_hinted

    def search_rows(
        first: int,
        stop: int,
        tree: Tree,
        template: np.ndarray,
        simulations: int,
        observations: np.ndarray,
        masks: np.ndarray,
        keys: np.ndarray,
        actions: np.ndarray,
        roots: np.ndarray,
    ) -> bool:
        """Return whether every observation could occur. If `roots` has rows, they get the roots' edges."""
        root, state = tree.states[0], tree.states[1]
        is_analysis = len(roots) > 0
        for row in range(first, stop):
            tree.states[0] = template[0]
            if not restore(root, 0, observations[row]):
                return False
            tree.generator[0] = mix(keys[row], 0)
            actions[row] = random_action(masks[row], tree.generator[0])  # unless a search does better
            if root.status != RUNNING or root.player != 0:
                continue
            tree.states[1] = root
            guess(state, 0, tree.generator)
            allowed, hinted, last_hinted = weigh_root(tree, state, masks[row])
            if hinted:
                actions[row] = last_hinted
            if not allowed or (hinted < 2 and not is_analysis):
                continue

            _open_edges(tree.edges[0], 1.0)  # at the root, try every action once
            clear(tree.transpositions)
            tree.visits[0] = 0
            nodes = 1
            for _ in range(simulations):
                tree.states[1] = root
                guess(state, 0, tree.generator)
                nodes = simulate(tree, state, nodes)
            actions[row] = _most_visited(tree.edges[0], tree.generator)
            if is_analysis:
                for action in range(tree.edges.shape[2]):
                    roots[row, MEAN, action] = tree.edges[0, MEAN, action]
                    roots[row, VISITS, action] = tree.edges[0, VISITS, action]
        return True

    return kernel(search_rows, f"tree search for {spec.id}")


def search(
    game: Game,
    observations: np.ndarray,
    masks: np.ndarray,
    keys: np.ndarray,
    simulations: int,
    threads: int,
    roots: np.ndarray = _NO_ROOTS,
) -> np.ndarray:
    """The most visited action for each observation.

    `roots`, float32 (N, 3, A), gets each root's MEAN and VISITS. Then a forced move is searched too.
    """
    compiled = _search_kernel(game.spec)
    actions = np.empty(len(masks), np.int64)
    # A few rows at a time, so that threads can share them and Ctrl-C gets through.
    at_once = max(SIMULATIONS_A_CALL // simulations, 1)
    # The threads all take from this one iterator. Without rows there is still one call, which compiles.
    firsts = iter(range(0, max(len(masks), 1), at_once))

    def search_rows(helping: bool) -> bool:
        tree = _new_tree(game, simulations)
        for first in firsts:
            stop = min(first + at_once, len(masks))
            could_occur = compiled(
                first, stop, tree, game.template, simulations, observations, masks, keys, actions, roots
            )
            game.check_possible(could_occur)
        return False

    with_helpers(search_rows, min(threads, len(masks)) - 1)
    return actions
