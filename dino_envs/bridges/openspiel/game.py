"""A registered game as a `pyspiel.Game`, with its options as parameters."""

import contextlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyspiel

from dino_envs.bridges.openspiel.nodes import Tree
from dino_envs.bridges.openspiel.state import OpenSpielState, first_moment
from dino_envs.common.errors import UserError, brief, whole_number
from dino_envs.common.yaml_input import parse_yaml
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.game import Game

LARGEST_INTEGER = 2**31 - 1


def _is_plain(value: Any) -> bool:
    return isinstance(value, bool | int | float | str)


def parameters_of(game: Game) -> dict[str, Any]:
    """A list is written as "[1;2;3]", because commas separate the parameters in a game's name."""
    parameters = {}
    for name, value in game.options.items():
        if isinstance(value, int) and abs(value) > LARGEST_INTEGER:
            raise UserError(f"OpenSpiel takes {name} up to {LARGEST_INTEGER:,}, not {brief(value)}")
        parameters[name] = value if _is_plain(value) else json.dumps(value, separators=(";", ":"))
    return parameters


def options_from(parameters: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    options = dict(parameters)
    for name, value in parameters.items():
        if isinstance(value, str) and name in defaults and not _is_plain(defaults[name]):
            options[name] = parse_yaml(f"{name}: {value.replace(';', ', ')}", f"the parameter {name}")[name]
    return options


def _has_chance(game: Game) -> bool:
    if game.spec.resolve is not None or game.spec.face_down is not None:
        return True
    generators = np.zeros(1, np.int64)
    with contextlib.suppress(Exception):  # the tree says what is wrong with a deal, once it is needed
        game.spec.start(game.template.copy()[0], generators)
        return bool(generators[0])  # which every draw advances
    return True


def _game_type(game: Game) -> pyspiel.GameType:
    kinds = pyspiel.GameType
    is_all_seen = game.spec.face_down is None and (game.spec.guess is None or game.spec.perfect_information)
    information = kinds.Information
    return pyspiel.GameType(
        short_name=game.id,
        long_name=f"dino-envs {game.id}",
        dynamics=kinds.Dynamics.SEQUENTIAL,
        chance_mode=kinds.ChanceMode.EXPLICIT_STOCHASTIC
        if _has_chance(game)
        else kinds.ChanceMode.DETERMINISTIC,
        information=information.PERFECT_INFORMATION if is_all_seen else information.IMPERFECT_INFORMATION,
        utility=kinds.Utility.GENERAL_SUM if game.pay_points else kinds.Utility.ZERO_SUM,
        reward_model=kinds.RewardModel.REWARDS if game.pay_points else kinds.RewardModel.TERMINAL,
        max_num_players=MAX_PLAYERS,
        min_num_players=2,
        provides_information_state_string=True,
        provides_information_state_tensor=False,
        provides_observation_string=True,
        provides_observation_tensor=True,
        parameter_specification=parameters_of(Game(game.id)),
    )


def _game_info(game: Game) -> pyspiel.GameInfo:
    layout = game.layout
    return pyspiel.GameInfo(
        num_distinct_actions=game.num_actions,
        max_chance_outcomes=layout.max_outcomes if _has_chance(game) else 0,
        num_players=game.players,
        min_utility=-layout.max_points if game.pay_points else -1,
        max_utility=layout.max_points if game.pay_points else 1,
        utility_sum=None if game.pay_points else 0,
        max_game_length=min(layout.max_steps, LARGEST_INTEGER // 4),  # OpenSpiel adds chance nodes to it
    )


class OpenSpielGame(pyspiel.Game):
    """A game as a `pyspiel.Game`, as `dino_envs.make_openspiel` returns it.

    It has OpenSpiel's usual methods, and adds `state_from_observation`.

    Attributes:
        rules: The same game as a `Game`, as `dino_envs.game` returns it.
    """

    def __init__(self, rules: Game) -> None:
        if rules.has_variants:
            raise UserError("an OpenSpiel game has fixed options: give them without variants")
        super().__init__(_game_type(rules), _game_info(rules), parameters_of(rules))
        self.rules, self.tree = rules, Tree(rules)
        self._first_moment = first_moment(self.tree, self.tree.root)

    def __reduce__(self) -> tuple[Any, ...]:
        return OpenSpielGame, (self.rules,)

    def new_initial_state(self) -> OpenSpielState:
        return OpenSpielState(self, self._first_moment)

    def state_from_observation(
        self, observation: Any, seed: int | None = None, seat: int = 0
    ) -> OpenSpielState:
        """Sample a state that is consistent with an observation, as `Game.sample` does.

        Args:
            observation: One observation, in the game's observation shape.
            seed: Seeds the guess of whatever the observation leaves out.
            seat: The seat in which to put the observer.

        Returns:
            An `OpenSpielState` with no history.
        """
        seen = self.rules.checked_observations([observation])[0]
        seat = whole_number("seat", seat, 0, self.rules.players - 1)
        node = self.tree.sampled(seen, seat, seed)
        return OpenSpielState(self, first_moment(self.tree, node, origin=f"from {_as_text(seen)}: "))

    def make_py_observer(self, kind: Any = None, parameters: Mapping[str, Any] | None = None) -> "Observer":
        if isinstance(kind, Mapping):  # OpenSpiel passes the parameters first when it names no kind
            kind, parameters = None, kind
        if parameters:
            raise UserError(f"the observations of {self.rules.id} take no parameters")
        is_one_players_view = kind is None or (
            kind.public_info and kind.private_info == pyspiel.PrivateInfoType.SINGLE_PLAYER
        )
        if not is_one_players_view:
            raise UserError(
                f"{self.rules.id} offers only a player's whole view: "
                "ask for public_info=True with private_info=SINGLE_PLAYER"
            )
        return Observer(self.rules, recalls=kind is not None and kind.perfect_recall)


def _as_text(observation: np.ndarray) -> str:
    return observation.tobytes().hex()


class Observer:
    """OpenSpiel's protocol for observations. With perfect recall there is a string, and no tensor."""

    def __init__(self, rules: Game, recalls: bool) -> None:
        self._recalls = recalls
        planes = np.zeros(rules.observation_shape, np.float32)
        self.tensor = None if recalls else planes.reshape(-1)
        self.dict = {} if recalls else {"observation": planes}

    def set_from(self, state: OpenSpielState, player: int) -> None:
        if not self._recalls:
            self.dict["observation"][...] = state.observation_of(player)

    def string_from(self, state: OpenSpielState, player: int) -> str:
        if self._recalls:
            return state.knowledge_of(player)
        return f"player_{player}: {_as_text(state.observation_of(player))}"


def register(env_id: str) -> None:
    defaults = Game(env_id)

    # OpenSpiel lets go of a factory after Python has shut down, which crashes unless it is a class.
    class Loaded(OpenSpielGame):
        def __init__(self, parameters: Mapping[str, Any] | None = None) -> None:
            super().__init__(Game(env_id, **options_from(parameters or {}, defaults.options)))

    pyspiel.register_game(_game_type(defaults), Loaded)
