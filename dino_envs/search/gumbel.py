"""Gumbel AlphaZero's search (Danihelka and others, ICLR 2022), with a value for each seat.

The trees are in compiled code, and the network evaluates one leaf from every tree in one batch. A lone tree
predicts its next leaves and has them evaluated together, which changes no result. As in `mcts`, a simulation
samples what is hidden afresh, and nodes are found by the key of what is seen.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dino_envs.engine.chance import mix_arrays
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.game import Game
from dino_envs.search.forest import COUNTERS, SUMS, VISITS, Forest, conclude, halving_schedule
from dino_envs.search.growth import Kernels, kernels_for
from dino_envs.search.transpositions import MAX_DEPTH, slots_for

MAX_SIMULATIONS = 100_000

# From observations and the numbers of players to logits (N, A) and win shares (N, 4), the mover's first.
Evaluator = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Roots(NamedTuple):
    observations: np.ndarray
    masks: np.ndarray
    keys: np.ndarray  # (N,), which seed the hidden tokens and the dice of each tree
    noise: np.ndarray  # (N, A), added to the root's logits: Gumbel noise to sample, or zeros


class Scaling(NamedTuple):
    """How much the shares that a search finds count against the network's logits."""

    value_scale: float
    rescales: bool  # whether each node's shares are first stretched to run from 0 to 1


PLAIN_SHARES = Scaling(1.0, False)  # the paper's choice for board games
AS_IN_MCTX = Scaling(0.1, True)


class Result(NamedTuple):
    actions: np.ndarray
    policies: np.ndarray  # the improved policy, which is the training target
    shares: np.ndarray  # the mover's first
    visits: np.ndarray
    action_values: np.ndarray  # the mover's mean share; NaN without a visit


def tree_bytes(game: Game, simulations: int) -> int:
    """The memory that one tree takes."""
    node_bytes = 4 * (SUMS + MAX_PLAYERS) * game.num_actions + 4 * MAX_PLAYERS  # its edges and its values
    index_bytes = 16 * (slots_for(simulations) + MAX_DEPTH)  # the transpositions and the path
    return index_bytes + (simulations + 1) * node_bytes


def _grow_together(kernels: Kernels, forest: Forest, evaluate: Evaluator, observations: np.ndarray) -> None:
    """Evaluate one leaf of every unfinished tree at a time. The first leaves are the roots."""
    rows = np.arange(len(observations))
    leaves = observations.copy()
    players = forest.roots["players"].astype(np.int64)
    no_root_actions = np.empty(0, np.int64)
    while len(rows):
        logits, shares = evaluate(leaves[: len(rows)], players[rows])
        waiting = kernels.grow(forest, rows, logits, shares, leaves, no_root_actions)
        rows = rows[:waiting]


def _grow_alone(kernels: Kernels, forest: Forest, evaluate: Evaluator, observations: np.ndarray) -> None:
    """Evaluate a whole halving round of the one tree at a time."""
    longest_round = len(forest.halving) - 1
    leaves = observations.repeat(longest_round + 1, axis=0)
    root_actions = np.empty(longest_round, np.int64)
    players = forest.roots["players"].astype(np.int64).repeat(len(leaves))
    unanswered_rows = np.arange(1)  # only the root joins the tree before it has its answer
    waiting = 1
    while waiting:
        logits, shares = evaluate(leaves[:waiting], players[:waiting])
        waiting = kernels.grow(forest, unanswered_rows, logits, shares, leaves, root_actions)
        unanswered_rows = unanswered_rows[:0]


def search(
    game: Game,
    evaluate: Evaluator,
    roots: Roots,
    simulations: int,
    candidates: int,
    guidance: float = 0.0,
    templates: np.ndarray | None = None,
    forced_too: bool = False,
    scaling: Scaling = PLAIN_SHARES,
) -> Result:
    """Search from each root, spreading the `simulations` over at most `candidates` of its actions.

    `guidance`, from 0 to 1, is the weight of the game's hints and playouts against the evaluator's answers.
    Where the rows have different options, `templates` holds each row's `game.template`.
    A root with only one legal action is searched only with `forced_too`.
    """
    observations, masks, keys, noise = roots
    templates = game.template.repeat(len(masks)) if templates is None else templates
    kernels = kernels_for(game.spec)
    count, actions = masks.shape
    forest = Forest(
        roots=templates.copy(),
        transpositions=np.zeros((count, slots_for(simulations), 2), np.int64),
        edges=np.empty((count, simulations + 1, SUMS + MAX_PLAYERS, actions), np.float32),
        values=np.empty((count, simulations + 1, MAX_PLAYERS), np.float32),
        paths=np.empty((count, MAX_DEPTH, 2), np.int64),
        counters=np.zeros((count, COUNTERS), np.int64),
        generators=mix_arrays(keys, actions),
        noise=noise,
        halving=halving_schedule(max(min(candidates, simulations), 2), simulations),
        guidance=float(guidance),
        value_scale=scaling.value_scale,
        rescales=scaling.rescales,
        fewest_choices=1 if forced_too else 2,
        spare_states=templates[:1].repeat(2),
        spare_mask=np.empty(actions, np.int8),
        scores=np.empty(actions, np.float32),
        shares=np.empty(MAX_PLAYERS, np.float32),
    )
    game.check_possible(kernels.plant(forest, observations, masks))
    grow = _grow_alone if count == 1 and not guidance else _grow_together
    grow(kernels, forest, evaluate, observations)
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
