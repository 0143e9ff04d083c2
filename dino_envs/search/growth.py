"""The guided search's simulations, compiled for one game."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dino_envs.engine.chance import mix
from dino_envs.engine.contract import MAX_PLAYERS, RUNNING, GameSpec
from dino_envs.engine.jit.arrays import clear
from dino_envs.engine.jit.bits import as_int64
from dino_envs.engine.jit.compiling import inline_rule, kernel, rule
from dino_envs.engine.rules import rules_of, win_share
from dino_envs.search.forest import (
    CHOICES,
    DEPTH,
    DONE,
    NODES,
    PRIOR,
    VISITS,
    Forest,
    add_node,
    back_up,
    fill_node,
    halving_round,
    is_growing,
    select,
)
from dino_envs.search.transpositions import MAX_DEPTH, NODE, find_slot

PLAYOUTS = 8  # for each leaf, while the search is guided
NO_LEAF = -1


class Kernels(NamedTuple):
    plant: Callable[..., bool]  # make the roots
    grow: Callable[..., int]  # take the network's answers, and simulate until it is needed again


@rule
def _index_among(leaves: np.ndarray, leaf: np.ndarray) -> int:
    """Which of the observations `leaves` equals `leaf`, or NO_LEAF."""
    for index in range(len(leaves)):
        differences = 0
        for theirs, ours in zip(leaves[index].flat, leaf.flat):
            differences |= theirs ^ ours
        if not differences:
            return index
    return NO_LEAF


@functools.cache
def kernels_for(spec: GameSpec) -> Kernels:
    # Compiled code can call the functions that it closes over, but cannot look them up in `rules`.
    rules, observe = rules_of(spec), spec.observe
    restore, guess, legal, advance = rules.restore, rules.guess, rules.legal, rules.advance
    public_key, stage, hints, playout = rules.public_key, rules.stage, rules.hints, rules.playout

    @rule
    def add_guidance(forest: Forest, row: int) -> None:
        """Give the newest node, whose state is the first spare one, the game's own hints and playouts."""
        node = forest.counters[row, NODES] - 1
        spare = forest.spare_states
        priors = forest.edges[row, node, PRIOR]
        hints(spare[0], priors, forest.spare_mask)
        total = 0.0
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
        """Make each tree's root from its observation. Return whether every observation could occur."""
        for row in range(len(masks)):
            root = forest.roots[row]
            if not restore(root, 0, observations[row]):
                return False
            legal(root, forest.spare_mask)
            for action in range(masks.shape[1]):
                is_allowed = masks[row, action] != 0 and root.player == 0
                forest.spare_mask[action] &= is_allowed
                forest.counters[row, CHOICES] += forest.spare_mask[action]
            add_node(forest, row, forest.spare_mask, 0)
            if forest.guidance:
                forest.spare_states[0] = root
                guess(forest.spare_states[0], 0, forest.generators[row : row + 1])
                add_guidance(forest, row)
        return True

    @rule
    def descend(forest: Forest, row: int, observation: np.ndarray) -> int:
        """Walk down a tree with the first spare state, and change no node.

        If the walk reaches a new position, write its `observation` and return its slot among the
        transpositions. Otherwise return NO_LEAF, with the value at which it ended in `forest.shares`.
        """
        generator = forest.generators[row : row + 1]
        transpositions = forest.transpositions[row]
        counters = forest.counters[row]
        forest.spare_states[0] = forest.roots[row]
        state = forest.spare_states[0]
        guess(state, 0, generator)
        first_stage = stage(state)
        node = counters[DEPTH] = 0
        while counters[DEPTH] < MAX_DEPTH and stage(state) == first_stage:
            action = select(forest, row, node, as_int64(state.player), node == 0)
            forest.paths[row, counters[DEPTH], 0] = node
            forest.paths[row, counters[DEPTH], 1] = action
            counters[DEPTH] += 1
            advance(state, action, generator)
            if state.status != RUNNING:
                for seat in range(MAX_PLAYERS):
                    forest.shares[seat] = win_share(state, seat) if seat < state.players else 0
                return NO_LEAF
            # With the depth in the key, a position that comes round again cannot trap the walk.
            key = mix(public_key(state, observation), counters[DEPTH])
            if stage(state) != first_stage:  # all starts of the next stage with equal points share a node
                key = stage(state)
                for points in state.points:
                    key = mix(key, points)
            slot = find_slot(transpositions, key)
            node = transpositions[slot, NODE]
            if node == 0:
                clear(observation)
                observe(state, as_int64(state.player), observation)
                return slot
        for seat in range(MAX_PLAYERS):
            forest.shares[seat] = forest.values[row, node, seat]
        return NO_LEAF

    @inline_rule
    def add_leaf(forest: Forest, row: int, slot: int) -> None:
        state = forest.spare_states[0]
        forest.transpositions[row, slot, NODE] = forest.counters[row, NODES]
        legal(state, forest.spare_mask)
        add_node(forest, row, forest.spare_mask, state.player)

    @inline_rule
    def grow_together(
        forest: Forest, rows: np.ndarray, logits: np.ndarray, shares: np.ndarray, leaves: np.ndarray
    ) -> int:
        """Take the network's answers for `rows`, and simulate in each until it has a new leaf.

        The rows that found one move to the front of `rows`, as their `leaves` do. Return how many they are.
        """
        waiting = 0
        for index in range(len(rows)):
            row = rows[index]
            fill_node(forest, row, logits[index], shares[index])
            while is_growing(forest, row):
                slot = descend(forest, row, leaves[waiting])
                if slot != NO_LEAF:
                    add_leaf(forest, row, slot)
                    if forest.guidance:
                        add_guidance(forest, row)
                    rows[waiting] = row
                    waiting += 1
                    break
                back_up(forest, row, forest.shares)
        return waiting

    @rule
    def predict_leaves(forest: Forest, leaves: np.ndarray, root_actions: np.ndarray) -> int:
        """Write the leaves that the rest of this halving round should reach, and return their number.

        Each simulation of a round starts with another of the root's actions, so few depend on an earlier
        one. The walks count as visits only for the moment: the tree is left as it was.
        """
        generator_before, done_before = forest.generators[0], forest.counters[0, DONE]
        this_round = halving_round(forest, 0)
        visits = forest.edges[0, 0, VISITS]
        most_walks = min(len(root_actions), forest.counters[0, CHOICES])
        found = walks = 0
        while walks < most_walks and is_growing(forest, 0) and halving_round(forest, 0) == this_round:
            if descend(forest, 0, leaves[found]) != NO_LEAF:
                found += 1
            root_actions[walks] = forest.paths[0, 0, 1]
            visits[root_actions[walks]] += 1
            forest.counters[0, DONE] += 1
            walks += 1

        for action in root_actions[:walks]:
            visits[action] -= 1
        forest.generators[0] = generator_before
        forest.counters[0, DONE] = done_before
        return found

    @inline_rule
    def grow_alone(
        forest: Forest, logits: np.ndarray, shares: np.ndarray, leaves: np.ndarray, root_actions: np.ndarray
    ) -> int:
        """Grow one tree without guidance, for as long as its leaves are among those already evaluated.

        `logits` and `shares` answer the first rows of `leaves`, whose last row is scratch space. At a leaf
        that has no answer, write it and those that should follow into `leaves`, and return their number.
        """
        while is_growing(forest, 0):
            generator_before = forest.generators[0]
            slot = descend(forest, 0, leaves[-1])
            if slot == NO_LEAF:
                back_up(forest, 0, forest.shares)
                continue
            answer = _index_among(leaves[: len(logits)], leaves[-1])
            if answer == NO_LEAF:
                forest.generators[0] = generator_before  # so that this walk can be repeated
                return predict_leaves(forest, leaves, root_actions)
            add_leaf(forest, 0, slot)
            fill_node(forest, 0, logits[answer], shares[answer])
        return 0

    def grow(
        forest: Forest,
        rows: np.ndarray,
        logits: np.ndarray,
        shares: np.ndarray,
        leaves: np.ndarray,
        root_actions: np.ndarray,
    ) -> int:
        """Return how many of `leaves` need the network next. `rows` await an answer for their newest node.

        `root_actions` is scratch space for a lone tree, and empty for trees that grow together.
        Both ways are in one kernel, so that a tournament's first move compiles all that it will need.
        """
        if not len(root_actions):
            return grow_together(forest, rows, logits, shares, leaves)
        for row in rows:
            fill_node(forest, row, logits[0], shares[0])
        return grow_alone(forest, logits, shares, leaves, root_actions)

    label = f"guided search for {spec.id}"
    return Kernels(kernel(plant, label), kernel(grow, label))
