"""The nodes of a game's tree, with every random draw as a chance node of its own. Nodes never change.

A face-down token gets its face when it is first turned up, with the odds of those that are still unseen. So a
node holds no secret that a search could read. Any other deal is drawn before the first move.
"""

import functools
from typing import NamedTuple

import numpy as np

from dino_envs.common.errors import UserError, described
from dino_envs.engine.game import Game

Odds = list[tuple[int, float]]  # each possible outcome, with its probability


class Node(NamedTuple):
    states: np.ndarray  # (1,)
    draws: tuple[int, ...] = ()  # of the deal, so far
    next_draw: int = 0  # how many outcomes the deal's next draw has, or 0 once the deal is whole
    unseen: np.ndarray | None = None  # (1, places): the face-down tokens that have no face yet
    flip: int | None = None  # an action that waits for the face of the token that it turns up


class _DrawNeeded(Exception):
    def __init__(self, outcomes: int) -> None:
        self.outcomes = outcomes


class _KnownDraws:
    """Stands in for the generator of a deal, and stops the deal at the first draw that it does not know."""

    def __init__(self, draws: tuple[int, ...]) -> None:
        self._remaining = list(draws)

    def below(self, outcomes: int) -> int:
        if not self._remaining:
            raise _DrawNeeded(int(outcomes))
        return self._remaining.pop(0)


def _copy(states: np.ndarray) -> np.ndarray:
    """NumPy's own copy goes field by field, which takes longer than a step."""
    return np.frombuffer(bytearray(states.tobytes()), states.dtype)


class Tree:
    """The steps between the nodes of one game."""

    def __init__(self, game: Game) -> None:
        self.game, self._compiled, self._face_down = game, game.compiled, game.spec.face_down
        self._dealt = functools.lru_cache(maxsize=4096)(self._deal)
        self._seats = [np.array([seat]) for seat in range(game.players)]

    @functools.cached_property
    def root(self) -> Node:
        if self._face_down is None:
            return self._dealt(())
        states = self.game.template.copy()
        self._compiled.deal(states, self.game.template, self.game.generators(1, seed=0))
        return Node(states, unseen=self._face_down.dealt(states))

    def _deal(self, draws: tuple[int, ...]) -> Node:
        """Run the game's `start` as plain Python, as far as the `draws` take it."""
        states = self.game.template.copy()
        try:
            self.game.spec.start(states[0], _KnownDraws(draws))  # type: ignore[arg-type]
        except _DrawNeeded as needed:
            return Node(self.game.template, draws, needed.outcomes)
        except Exception as error:
            raise UserError(
                f"OpenSpiel needs the deal of {self.game.id} to run as plain Python, and to draw only with "
                f"dino_envs.below: {described(error)}"
            ) from error
        return Node(states)

    def sampled(self, observation: np.ndarray, seat: int, seed: int | None) -> Node:
        """A node that could lie behind the observation of `seat`."""
        states = self.game.sample(observation[None], seed, seat)
        return Node(states, unseen=None if self._face_down is None else self._unseen_by(states, seat))

    def _unseen_by(self, states: np.ndarray, seat: int) -> np.ndarray:
        """A token is unseen if it could change places with an unlike one, and the seat would not notice."""
        assert self._face_down is not None
        is_down, faces = self._face_down.dealt(states)[0], self._face_down.faces(states)[0]
        first, second = np.nonzero(np.triu(is_down & is_down[:, None] & (faces != faces[:, None])))
        swapped = self._face_down.swapped(states.repeat(len(first)), first, second)
        views = self.game.observe(swapped, seat) == self.game.observe(states, seat)
        is_unnoticed = views.all(axis=tuple(range(1, views.ndim)))
        unseen = np.zeros((1, len(faces)), bool)
        unseen[0, first[is_unnoticed]] = unseen[0, second[is_unnoticed]] = True
        return unseen

    def odds(self, node: Node) -> Odds:
        if node.flip is not None:
            assert self._face_down is not None and node.unseen is not None
            by_face = self._face_down.odds(node.states, node.unseen)[0][0]
            return [(face, probability) for face, probability in enumerate(by_face.tolist()) if probability]
        outcomes = node.next_draw or int(node.states["chance"][0])
        if outcomes > self.game.layout.max_outcomes:
            raise UserError(f"{self.game.id} draws from {outcomes} outcomes: raise its Layout.max_outcomes")
        return [(outcome, 1 / outcomes) for outcome in range(outcomes)]

    def legal_actions(self, node: Node) -> list[int]:
        masks = np.empty((1, self.game.num_actions), np.int8)
        self._compiled.legal_actions(node.states, masks)
        return masks[0].nonzero()[0].tolist()

    def observe(self, node: Node, seat: int) -> np.ndarray:
        """Return what a seat sees, which is all zeros until the deal is whole."""
        observations = np.zeros((1, *self.game.observation_shape), np.int8)
        if not node.next_draw:
            self._compiled.observe(node.states, self._seats[seat], observations)
        return observations[0]

    def after_action(self, node: Node, action: int, rewards: np.ndarray) -> Node:
        """Return the node after an action, and add what it earns to `rewards`, (1, players)."""
        if node.unseen is not None:
            place = self._place_turned_by(node, action)
            if place >= 0 and node.unseen[0, place]:
                return node._replace(flip=action)
        return Node(self._stepped(_copy(node.states), action, rewards), unseen=node.unseen)

    def after_outcome(self, node: Node, outcome: int, rewards: np.ndarray) -> Node:
        if node.next_draw:
            return self._dealt((*node.draws, outcome))
        if node.flip is not None:
            return self._after_flip(node, outcome, rewards)
        states = _copy(node.states)
        self._compiled.resolve(states, np.array([outcome]), self.game.pay_points, rewards)
        return Node(states, unseen=node.unseen)

    def _after_flip(self, node: Node, face: int, rewards: np.ndarray) -> Node:
        assert self._face_down is not None and node.unseen is not None and node.flip is not None
        place = self._place_turned_by(node, node.flip)
        place_with_that_face = self._face_down.odds(node.states, node.unseen)[1][:, face]
        states = self._face_down.swapped(node.states, np.array([place]), place_with_that_face)
        unseen = node.unseen.copy()
        unseen[0, place] = False
        return Node(self._stepped(states, node.flip, rewards), unseen=unseen)

    def _place_turned_by(self, node: Node, action: int) -> int:
        assert self._face_down is not None
        return int(self._face_down.turned(node.states, np.array([action]))[0])

    def _stepped(self, states: np.ndarray, action: int, rewards: np.ndarray) -> np.ndarray:
        self._compiled.step(states, np.array([action]), self.game.pay_points, rewards)
        return states
