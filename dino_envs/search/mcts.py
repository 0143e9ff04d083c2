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
SIMULATIONS_A_CALL = 10_000
EXPLORATION = 1.5
PLAYOUTS_BEFORE_EXPANDING = 2
# Rows of a node's edges. PUCT (Silver and others, 2017) scores an edge MEAN + BONUS * sqrt(node's visits),
# where the exploration bonus is EXPLORATION * prior / (1 + the edge's visits).
MEAN, BONUS, VISITS = range(3)
UNPLAYABLE = -1000.0
_NO_ROOTS = np.zeros((0, 3, 0), np.float32)


class Tree(NamedTuple):
    transpositions: np.ndarray  # NODE holds minus the visits until the node is expanded
    edges: np.ndarray
    visits: np.ndarray
    path: np.ndarray  # node, action and seat at each depth
    states: np.ndarray  # the root, and the state being simulated
    shares: np.ndarray
    generator: np.ndarray
    spare_mask: np.ndarray
    spare_observation: np.ndarray


def tree_bytes(game: Game, simulations: int) -> int:
    return 16 * slots_for(simulations) + simulations * 12 * game.num_actions // (
        PLAYOUTS_BEFORE_EXPANDING + 1
    )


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
    """Turn the weights in the BONUS row into fresh edges."""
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
    choice, best, ties = 0, -1.0, 0
    for action in range(edges.shape[1]):
        merit = float(edges[VISITS, action]) + float(edges[MEAN, action])
        if merit > best:
            best, ties = merit, 0
        if merit == best:
            ties += 1
            choice = action if below(generator, ties) == 0 else choice
    return choice


@functools.cache
def _search_kernel(spec: GameSpec) -> Callable[..., bool]:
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
            tree.path[depth, 0], tree.path[depth, 1], tree.path[depth, 2] = node, action, state.player
            depth += 1
            advance(state, action, tree.generator)
            if state.status != RUNNING or stage(state) != first_stage or depth == MAX_DEPTH:
                break
            slot = find_slot(tree.transpositions, public_key(state, tree.spare_observation))
            node = tree.transpositions[slot, NODE]
            if node == -PLAYOUTS_BEFORE_EXPANDING and nodes < len(tree.visits):
                node = tree.transpositions[slot, NODE] = nodes
                nodes += 1
                tree.visits[node] = 0
                hints(state, tree.edges[node, BONUS], tree.spare_mask)
                _open_edges(tree.edges[node], 1 / state.players)
            elif node <= 0:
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
        for row in range(first, stop):
            tree.states[0] = template[0]
            if not restore(root, 0, observations[row]):
                return False
            tree.generator[0] = mix(keys[row], 0)
            actions[row] = random_action(masks[row], tree.generator[0])
            if root.status != RUNNING or root.player != 0:
                continue
            tree.states[1] = root
            guess(state, 0, tree.generator)
            weights = tree.edges[0, BONUS]
            hints(state, weights, tree.spare_mask)
            legal(state, tree.spare_mask)
            choices = allowed = 0
            for action in range(len(weights)):
                weights[action] *= masks[row, action] != 0
                allowed += masks[row, action] != 0 and tree.spare_mask[action] != 0
                if weights[action] > 0:
                    choices += 1
                    actions[row] = action
            for action in range(len(weights) if len(roots) and not choices else 0):
                # The hints rule out every move that is allowed, so all count alike.
                weights[action] = masks[row, action] != 0 and tree.spare_mask[action] != 0
            if not allowed or (choices < 2 and not len(roots)):
                continue
            _open_edges(tree.edges[0], 1.0)  # at the root, try every action once
            clear(tree.transpositions)
            tree.visits[0], nodes = 0, 1
            for _ in range(simulations):
                tree.states[1] = root
                guess(state, 0, tree.generator)
                nodes = simulate(tree, state, nodes)
            actions[row] = _most_visited(tree.edges[0], tree.generator)
            for action in range(len(weights) if len(roots) else 0):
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
    compiled, actions = _search_kernel(game.spec), np.empty(len(masks), np.int64)
    # A few rows at a time, so that threads can share them and Ctrl-C gets through.
    at_once = max(SIMULATIONS_A_CALL // simulations, 1)
    firsts = iter(range(0, max(len(masks), 1), at_once))

    def search_rows(helping: bool) -> bool:
        tree = _new_tree(game, simulations)
        for first in firsts:
            stop = min(first + at_once, len(masks))
            game.check_possible(
                compiled(
                    first, stop, tree, game.template, simulations, observations, masks, keys, actions, roots
                )
            )
        return False

    with_helpers(search_rows, min(threads, len(masks)) - 1)
    return actions
