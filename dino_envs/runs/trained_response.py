"""Train a best response to a frozen agent with PPO."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dino_envs.agents.names import parse_name
from dino_envs.agents.policy import PolicyAgent
from dino_envs.arena.entrants import Entrant
from dino_envs.common.errors import UserError
from dino_envs.common.imports import trusting
from dino_envs.engine.game import Game
from dino_envs.runs.folder import RunFolder
from dino_envs.runs.overrides import (
    Overrides,
    as_dotted,
    check_not_shadowed_by_variants,
    check_order,
    merged,
    overridden,
)

if TYPE_CHECKING:
    from dino_envs.runs.plan import Plan

# Keys of a config that mean nothing to a best response, and what to do instead.
_UNUSED_KEYS = {
    "env": "Use --env",
    "seeds": "Run it once for each --seed",
    "grid": "Run it once for each setting",
    "evaluation.final_episodes": "Use --episodes",
}


def train_response(
    agent: str, target: Entrant, game: Game, folder: RunFolder, overrides: Overrides, progress: bool
) -> None:
    """Train in `folder`, which is claimed already, against the `target` that the name `agent` stands for."""
    from dino_envs.runs.training import train_here

    name = parse_name(agent, game)
    typed_factories = [name.target] if name.kind == "factory" else []
    with trusting(typed_factories):
        train_here(_plan(agent, target, game, folder, overrides), show_progress=progress)


def _recipe(agent: str, game: Game, has_weights: bool) -> dict[str, Any]:
    """A best response that starts as the agent's own policy has only that policy's flaws to learn."""
    ppo: dict[str, Any] = {"opponents": {agent: 1}, "rollout_steps": 32, "epochs": 1}
    config: dict[str, Any] = {"env": game.id, "options": game.options, "evaluation": {"opponents": [agent]}}
    is_board_game = len(game.observation_shape) == 3
    if is_board_game:
        config |= {"steps": 400_000, "num_envs": 256, "network": {"kind": "conv", "depth": 1}}
        ppo |= {"batch_size": 256, "gae_lambda": 0.8}
    else:
        config |= {"steps": 10_000_000, "num_envs": 2048, "network": {"kind": "mlp", "width": 128}}
        ppo |= {"batch_size": 4096, "gae_lambda": 0.4}
    if has_weights:
        config |= {"start_from": agent, "network": None, "learning_rate": [5e-4, 0]}
        ppo |= {"entropy": [0.02, 0.005], "shaping": [0, 0]}
    else:
        config |= {"learning_rate": [2e-3, 0]}
        ppo |= {"entropy": [0.08, 0.005], "shaping": [0.2, 0]}
    return config | {"ppo": ppo}


def _check_overrides(given: Overrides) -> None:
    check_order(given, "--set")
    for key in [*given, *as_dotted(given)]:
        if mend := _UNUSED_KEYS.get(key) or _UNUSED_KEYS.get(key.partition(".")[0]):
            raise UserError(f"--set: {key!r} has no effect on a best response. {mend}.")


def _plan(agent: str, target: Entrant, game: Game, folder: RunFolder, given: Overrides) -> "Plan":
    from dino_envs.runs.plan import Plan, resolve
    from dino_envs.runs.resuming import changed_inputs, resumed_config
    from dino_envs.runs.stage_checks import blaming, untrained_policy

    _check_overrides(given)
    if changed := changed_inputs(folder, game.id):
        raise UserError(
            f"cannot resume {folder.path}: {changed[0]} has changed since it began. Choose another --out."
        )
    name = parse_name(agent, game)
    is_trainable = name.kind != "factory" and not name.target.lower().endswith(".onnx")
    has_weights = is_trainable and isinstance(target.build(game, 0), PolicyAgent)
    overrides = merged(folder.read_facts().overrides, given)
    data = overridden(_recipe(agent, game, has_weights), overrides, "--set")
    if folder.config.exists():
        stated = {key: data[key] for key in ("env", "options")}
        stated["ppo"] = {"opponents": data["ppo"]["opponents"]}
        data = resumed_config(folder, stated, given, "--set")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "start_from takes only the weights")
        plan = resolve(data, "--set", folder, overrides)
    if not folder.config.exists():
        check_not_shadowed_by_variants(given, plan.config, "--set")
    with blaming("--set"):
        untrained_policy(plan.setup).for_game(game, "the best response")

    *earlier, last = plan.stages
    return Plan((*earlier, replace(last, facts=last.facts.model_copy(update={"exploits": agent}))))
