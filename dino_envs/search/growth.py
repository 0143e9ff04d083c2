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
    is_growing,
    round_of,
    select,
)
from dino_envs.search.transpositions import MAX_DEPTH, NODE, find_slot

PLAYOUTS = 8  # for each leaf, while the search is guided
NO_LEAF = -1


class Kernels(NamedTuple):
    plant: Callable[..., bool]
    grow: Callable[..., int]


@rule
def _position_among(leaves: np.ndarray, leaf: np.ndarray) -> int:
    for index in range(len(leaves)):
        differences = 0
        for theirs, ours in zip(leaves[index].flat, leaf.flat):
            differences |= theirs ^ ours
        if not differences:
            return index
    return NO_LEAF


@functools.cache
def kernels_for(spec: GameSpec) -> Kernels:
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
            add_node(forest, row, forest.spare_mask, 0)
            if forest.guidance:
                forest.spare_states[0] = root
                guess(forest.spare_states[0], 0, forest.generators[row : row + 1])
                guide(forest, row)
        return True

    @rule
    def descend(forest: Forest, row: int, observation: np.ndarray) -> int:
        """Walk down a tree, in the first spare state, and change no node.

        Return the slot of a new leaf, which is then in `observation`. Without one, `forest.shares` has the
        value at which the walk ended.
        """
        generator, index, counters = (
            forest.generators[row : row + 1],
            forest.transpositions[row],
            forest.counters[row],
        )
        forest.spare_states[0] = forest.roots[row]
        state = forest.spare_states[0]
        guess(state, 0, generator)
        first_stage = stage(state)
        node = counters[DEPTH] = 0
        while counters[DEPTH] < MAX_DEPTH and stage(state) == first_stage:
            action = select(forest, row, node, as_int64(state.player), node == 0)
            forest.paths[row, counters[DEPTH], 0], forest.paths[row, counters[DEPTH], 1] = node, action
            counters[DEPTH] += 1
            advance(state, action, generator)
            if state.status != RUNNING:
                for seat in range(MAX_PLAYERS):
                    forest.shares[seat] = win_share(state, seat) if seat < state.players else 0
                return NO_LEAF
            # With the depth in the key, a position that comes round again cannot trap the walk.
            key = mix(public_key(state, observation), counters[DEPTH])
            if stage(state) != first_stage:
                key = stage(state)
                for points in state.points:
                    key = mix(key, points)
            slot = find_slot(index, key)
            node = index[slot, NODE]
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
        """Take the network's answers for `rows`. Put those with a new leaf first, and count them."""
        waiting = 0
        for index in range(len(rows)):
            row = rows[index]
            fill_node(forest, row, logits[index], shares[index])
            while is_growing(forest, row):
                slot = descend(forest, row, leaves[waiting])
                if slot != NO_LEAF:
                    add_leaf(forest, row, slot)
                    if forest.guidance:
                        guide(forest, row)
                    rows[waiting] = row
                    waiting += 1
                    break
                back_up(forest, row, forest.shares)
        return waiting

    @rule
    def foresee(forest: Forest, leaves: np.ndarray, taken: np.ndarray) -> int:
        """Write the leaves that the rest of this round should reach, and count them. The tree stays as it is.

        Each simulation of a round goes under another of the root's actions, so few depend on an earlier one.
        """
        generator, done, this_round = forest.generators[0], forest.counters[0, DONE], round_of(forest, 0)
        visits, found, walks = forest.edges[0, 0, VISITS], 0, 0
        most_walks = min(len(taken), forest.counters[0, CHOICES])
        while walks < most_walks and is_growing(forest, 0) and round_of(forest, 0) == this_round:
            found += descend(forest, 0, leaves[found]) != NO_LEAF
            taken[walks] = forest.paths[0, 0, 1]
            visits[taken[walks]] += 1
            forest.counters[0, DONE] += 1
            walks += 1
        for action in taken[:walks]:
            visits[action] -= 1
        forest.generators[0], forest.counters[0, DONE] = generator, done
        return found

    @inline_rule
    def grow_alone(
        forest: Forest, logits: np.ndarray, shares: np.ndarray, leaves: np.ndarray, taken: np.ndarray
    ) -> int:
        """Grow one tree without guidance, from the answers for the first of `leaves`. The last is spare.

        At a leaf that has no answer, write it and those that are foreseen, and count them.
        """
        while is_growing(forest, 0):
            generator = forest.generators[0]
            slot = descend(forest, 0, leaves[-1])
            if slot == NO_LEAF:
                back_up(forest, 0, forest.shares)
                continue
            answer = _position_among(leaves[: len(logits)], leaves[-1])
            if answer == NO_LEAF:
                forest.generators[0] = generator
                return foresee(forest, leaves, taken)
            add_leaf(forest, 0, slot)
            fill_node(forest, 0, logits[answer], shares[answer])
        return 0

    def grow(
        forest: Forest,
        rows: np.ndarray,
        logits: np.ndarray,
        shares: np.ndarray,
        leaves: np.ndarray,
        taken: np.ndarray,
    ) -> int:
        """`rows` await an answer for their newest node. A lone tree has room in `taken` for a round.

        Both ways are in one kernel, so that a tournament's first move compiles all that it will need.
        """
        if not len(taken):
            return grow_together(forest, rows, logits, shares, leaves)
        for row in rows:
            fill_node(forest, row, logits[0], shares[0])
        return grow_alone(forest, logits, shares, leaves, taken)

    label = f"guided search for {spec.id}"
    return Kernels(kernel(plant, label), kernel(grow, label))
