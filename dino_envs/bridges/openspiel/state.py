"""A node of the game's tree as a `pyspiel.State`."""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyspiel

from dino_envs.bridges.openspiel.nodes import Node, Odds, Tree
from dino_envs.common.errors import UserError
from dino_envs.engine.contract import RUNNING

CHANCE, TERMINAL = int(pyspiel.PlayerId.CHANCE), int(pyspiel.PlayerId.TERMINAL)


class Moment(NamedTuple):
    """All that a state holds. It never changes, so clones share it."""

    node: Node
    mover: int  # a seat, CHANCE or TERMINAL
    rewards: tuple[float, ...]  # since the last decision
    returns: tuple[float, ...]
    origin: str = ""  # what stands for the history, in a state that did not start from the deal
    recollections: tuple[bytes, ...] = ()  # where players have secrets: a digest of each one's past

    def __deepcopy__(self, memo: Any) -> "Moment":
        return self


def has_secrets(tree: Tree) -> bool:
    """Whether one player may know what another does not. Face-down tokens are unknown to all alike."""
    spec = tree.game.spec
    return spec.guess is not None and spec.face_down is None and not spec.perfect_information


def _mover_at(node: Node) -> int:
    if node.next_draw or node.flip is not None:
        return CHANCE
    states = node.states
    if states["status"][0] != RUNNING:
        return TERMINAL
    return CHANCE if states["chance"][0] else int(states["player"][0])


def _digest(*parts: bytes) -> bytes:
    return hashlib.blake2b(b"".join(parts), digest_size=16).digest()


def first_moment(tree: Tree, node: Node, origin: str = "") -> Moment:
    seats = range(tree.game.players)
    nothing = tuple(0.0 for _ in seats)
    recollections = [_digest(tree.observe(node, seat).tobytes()) for seat in seats if has_secrets(tree)]
    return Moment(node, _mover_at(node), nothing, nothing, origin, tuple(recollections))


class OpenSpielState(pyspiel.State):
    """A `pyspiel.State` of an `OpenSpielGame`.

    It has OpenSpiel's usual methods, and adds `observation_of` and `to_numpy`. An illegal action raises a
    `UserError`, and leaves the state unchanged.
    """

    def __init__(self, game: pyspiel.Game, moment: Moment) -> None:
        super().__init__(game)
        self.moment = moment

    @property
    def _tree(self) -> Tree:
        return self.get_game().tree

    def current_player(self) -> int:
        return self.moment.mover

    def is_terminal(self) -> bool:
        return self.moment.mover == TERMINAL

    def is_chance_node(self) -> bool:
        return self.moment.mover == CHANCE

    def _legal_actions(self, player: int) -> list[int]:
        return self._tree.legal_actions(self.moment.node)

    def chance_outcomes(self) -> Odds:
        return self._tree.odds(self.moment.node) if self.is_chance_node() else []

    def rewards(self) -> list[float]:
        return list(self.moment.rewards)

    def returns(self) -> list[float]:
        return list(self.moment.returns)

    def _apply_action(self, action: int) -> None:
        tree, before = self._tree, self.moment
        paid = np.zeros((1, len(before.returns)))  # in float32, thirds would not add up to zero
        if before.mover == CHANCE:
            _check_is_among(action, [outcome for outcome, _ in tree.odds(before.node)])
            node = tree.after_outcome(before.node, action, paid)
        else:
            _check_is_among(action, tree.legal_actions(before.node))
            node = tree.after_action(before.node, action, paid)

        # OpenSpiel reads rewards only where a player is to move, so those of chance nodes add up.
        rewards = before.rewards if before.mover == CHANCE else (0.0,) * len(before.returns)
        returns, new_rewards = before.returns, paid[0].tolist()
        if any(new_rewards):
            rewards = tuple(old + new for old, new in zip(rewards, new_rewards))
            returns = tuple(old + new for old, new in zip(returns, new_rewards))
        recollections = before.recollections and self._recollections_after(action, node)
        self.moment = Moment(node, _mover_at(node), rewards, returns, before.origin, recollections)

    def _recollections_after(self, action: int, node: Node) -> tuple[bytes, ...]:
        """Each player recalls its own actions, and every observation that it has had."""
        recollections = []
        for seat, earlier in enumerate(self.moment.recollections):
            own_action = str(action).encode() if seat == self.moment.mover else b""
            recollections.append(_digest(earlier, self._tree.observe(node, seat).tobytes(), own_action))
        return tuple(recollections)

    def observation_of(self, player: int) -> np.ndarray:
        """Return a player's observation as this package's agents take it: int8, in the game's own shape.

        Args:
            player: The observer's seat.
        """
        return self._tree.observe(self.moment.node, player)

    def to_numpy(self) -> np.ndarray:
        """Return this position as NumPy states of shape `(1,)`, for the methods of a `Game`.

        Tokens that nobody has seen yet have arbitrary faces in the result.
        """
        return self.moment.node.states.copy()

    def knowledge_of(self, player: int) -> str:
        """Internal: the information state string. In a game without secrets, it is the whole history."""
        if self.moment.recollections:
            return f"player_{player}: {self.moment.recollections[player].hex()}"
        return f"player_{player}: {self.moment.origin}{self.history_str()}"

    def resample_from_infostate(self, player: int, sampler: Callable[[], float]) -> "OpenSpielState":
        """Return a state that a player cannot tell from this one.

        If the players have no secrets from each other, the result is a clone. Otherwise it is sampled, and
        has no history.

        Args:
            player: The player whose knowledge is kept.
            sampler: A function that returns a random number from 0 to 1.
        """
        tree, moment = self._tree, self.moment
        if not moment.recollections:
            return self.clone()  # unseen tokens have no faces yet, so there is nothing to sample
        if moment.node.next_draw:
            raise UserError("a state cannot be resampled before the deal is complete")
        node = tree.sampled(self.observation_of(player), player, seed=int(sampler() * 2**53))
        sampled = first_moment(tree, node)
        recollections = list(sampled.recollections)
        recollections[player] = moment.recollections[player]
        kept = {"rewards": moment.rewards, "returns": moment.returns, "recollections": tuple(recollections)}
        return OpenSpielState(self.get_game(), sampled._replace(**kept))  # type: ignore[arg-type]

    def _action_to_string(self, player: int, action: int) -> str:
        game, node = self._tree.game, self.moment.node
        if player != CHANCE:
            is_nameable = game.spec.action_name is not None and not node.next_draw
            return game.action_name(node.states[0], action) if is_nameable else f"action {action}"
        if node.flip is not None and game.spec.face_down is not None:
            return f"the token is {game.spec.face_down.names[action]}"
        return f"{'deal' if node.next_draw else 'roll'} outcome {action}"

    def __str__(self) -> str:
        game, node = self._tree.game, self.moment.node
        if node.next_draw:
            return f"The deal has drawn {list(node.draws)} so far."
        waiting = (
            ""
            if node.flip is None
            else f"\nWaiting for the face: {game.action_name(node.states[0], node.flip)}"
        )
        return game.describe(node.states[0]) + waiting


def _check_is_among(action: int, legal: list[int]) -> None:
    if action not in legal:
        raise UserError(f"action {action} is illegal: choose from legal_actions()")
