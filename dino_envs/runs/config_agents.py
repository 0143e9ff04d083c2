"""Agents that a config names. A config is a file, so it imports code only with permission."""

import warnings
from typing import TYPE_CHECKING, Any

from dino_envs.agents.names import build_agent, check_may_make
from dino_envs.common.errors import UserError
from dino_envs.engine.game import Game
from dino_envs.policies.onnx_policy import OnnxPolicy

if TYPE_CHECKING:
    from dino_envs.policies.policy import Policy


def trusted_agent(name: str, game: Game) -> Any:
    check_may_make(name, game)
    return build_agent(name, game, 0)


def starting_policy(name: str, game: Game) -> "Policy":
    """The weights that `start_from` names."""
    from dino_envs.policies.policy import Policy

    agent = trusted_agent(name, game)
    policy = getattr(agent, "policy", None)
    if isinstance(policy, OnnxPolicy):  # a champion names the weights that it was exported from
        policy = Policy.load(agent.weight_files[0], game.id, options=game.options)
    if not isinstance(policy, Policy):
        raise UserError(f"{name} is not a config, a run folder, a saved policy or a champion")
    if getattr(agent, "simulations", 0) or getattr(agent, "temperature", 0):
        warnings.warn(
            f"start_from takes only the weights of {name}, not its settings for search or temperature.",
            stacklevel=1,
        )
    return policy
