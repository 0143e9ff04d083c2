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

from dino_envs.agents.base import BuiltInAgent, Context
from dino_envs.common.errors import whole_number
from dino_envs.common.threads import thread_count, with_helpers
from dino_envs.engine.chance import below, mix
from dino_envs.engine.contract import MAX_PLAYERS, RUNNING, GameSpec, State
from dino_envs.engine.game import Game
from dino_envs.engine.jit.arrays import clear, random_action
from dino_envs.engine.jit.compiling import inline_rule, kernel, rule
from dino_envs.engine.rules import rules_of, win_share

MAX_SIMULATIONS = 1_000_000
SIMULATIONS_A_CALL = 10_000
MAX_DEPTH = 64
EXPLORATION = 1.5
PLAYOUTS_BEFORE_EXPANDING = 2
# Rows of a node's edges. An edge scores MEAN + URGE * sqrt(visits of the node).
MEAN, URGE, VISITS = range(3)
UNPLAYABLE = -1000.0
KEY, NODE = range(2)  # columns of the table; NODE holds minus the visits until the node is expanded


class Tree(NamedTuple):
    table: np.ndarray
    edges: np.ndarray
    visits: np.ndarray
    path: np.ndarray  # node, action and seat at each depth
    states: np.ndarray  # the root, and the state being simulated
    shares: np.ndarray
    generator: np.ndarray
    spare_mask: np.ndarray
    spare_observation: np.ndarray


def _new_tree(game: Game, simulations: int) -> Tree:
    nodes = simulations // (PLAYOUTS_BEFORE_EXPANDING + 1) + 2
    return Tree(
        table=np.empty((1 << (2 * simulations).bit_length(), 2), np.int64),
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
def find_slot(table: np.ndarray, key: int) -> int:
    """The key's slot, claimed if it is new. The table is never more than half full."""
    slot = mix(key, 0) & (len(table) - 1)
    while table[slot, NODE] != 0 and table[slot, KEY] != key:
        slot = (slot + 1) & (len(table) - 1)
    table[slot, KEY] = key
    return slot


@inline_rule
def _open_edges(edges: np.ndarray, first_guess: float) -> None:
    """Turn the weights in the URGE row into fresh edges."""
    total = 0.0
    for weight in edges[URGE]:
        total += weight
    for action in range(edges.shape[1]):
        edges[MEAN, action] = first_guess if edges[URGE, action] > 0 else UNPLAYABLE
        edges[URGE, action] *= np.float32(EXPLORATION / total)
        edges[VISITS, action] = 0


@inline_rule
def _select(edges: np.ndarray, visits: int) -> int:
    boost = np.float32(math.sqrt(visits + 1))
    choice, best = 0, np.float32(2 * UNPLAYABLE)
    for action in range(edges.shape[1]):
        score = edges[MEAN, action] + edges[URGE, action] * boost
        if score > best:
            choice, best = action, score
    return choice


@inline_rule
def _update(edges: np.ndarray, action: int, share: float) -> None:
    visits = edges[VISITS, action] + 1
    edges[VISITS, action] = visits
    edges[MEAN, action] += (share - edges[MEAN, action]) / visits
    edges[URGE, action] *= visits / (visits + 1)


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
def _search_kernel(spec: GameSpec) -> Callable[..., None]:
    rules, restore = rules_of(spec), spec.restore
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
            slot = find_slot(tree.table, public_key(state, tree.spare_observation))
            node = tree.table[slot, NODE]
            if node == -PLAYOUTS_BEFORE_EXPANDING and nodes < len(tree.visits):
                node = tree.table[slot, NODE] = nodes
                nodes += 1
                tree.visits[node] = 0
                hints(state, tree.edges[node, URGE], tree.spare_mask)
                _open_edges(tree.edges[node], 1 / state.players)
            elif node <= 0:
                tree.table[slot, NODE] -= 1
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

    def search(
        first: int,
        stop: int,
        tree: Tree,
        blank: np.ndarray,
        simulations: int,
        observations: np.ndarray,
        masks: np.ndarray,
        keys: np.ndarray,
        actions: np.ndarray,
    ) -> None:
        root, state = tree.states[0], tree.states[1]
        for row in range(first, stop):
            tree.states[0] = blank[0]
            restore(root, 0, observations[row])
            tree.generator[0] = mix(keys[row], 0)
            actions[row] = random_action(masks[row], tree.generator[0])
            if root.status != RUNNING or root.player != 0:
                continue
            tree.states[1] = root
            guess(state, 0, tree.generator)
            weights = tree.edges[0, URGE]
            hints(state, weights, tree.spare_mask)
            choices = 0
            for action in range(len(weights)):
                weights[action] *= masks[row, action] != 0
                if weights[action] > 0:
                    choices += 1
                    actions[row] = action
            if choices < 2:
                continue
            _open_edges(tree.edges[0], 1.0)  # at the root, try every action once
            clear(tree.table)
            tree.visits[0], nodes = 0, 1
            for _ in range(simulations):
                tree.states[1] = root
                guess(state, 0, tree.generator)
                nodes = simulate(tree, state, nodes)
            actions[row] = _most_visited(tree.edges[0], tree.generator)

    return kernel(search, f"tree search for {spec.id}")


class MctsAgent(BuiltInAgent):
    def __init__(self, game: Game, seed: int | None, simulations: int, threads: int | None = 1) -> None:
        super().__init__(game, seed)
        self.simulations = whole_number("the number of simulations", simulations, 1, MAX_SIMULATIONS)
        self.threads = thread_count(threads)
        self.name = f"mcts-v0:{simulations}"

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        game, actions = self.game, np.empty(len(masks), np.int64)
        search = _search_kernel(game.spec)
        # A few rows at a time, so that threads can share them and Ctrl-C gets through.
        at_once = max(SIMULATIONS_A_CALL // self.simulations, 1)
        firsts = iter(range(0, max(len(masks), 1), at_once))

        def search_rows(helping: bool) -> bool:
            tree = _new_tree(game, self.simulations)
            for first in firsts:
                stop = min(first + at_once, len(masks))
                search(first, stop, tree, game.blank, self.simulations, observations, masks, keys, actions)
            return False

        with_helpers(search_rows, min(self.threads, len(masks)) - 1)
        return actions
