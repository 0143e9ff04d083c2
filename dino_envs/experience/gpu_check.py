"""The comparison of `TrainingGames` on a GPU with the CPU, which runs before their first step there."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from dino_envs.engine.features import feature_versions, features_of
from dino_envs.engine.game import Game
from dino_envs.envs.gpu_check import (
    CPU,
    FEWEST_STEPS,
    MOST_STEPS,
    ROWS,
    differing_rows,
    miscompiled,
    random_actions,
)
from dino_envs.experience.sampling import tensor_features
from dino_envs.policies.model import SELF

# A script that weighs its moves in floating point may break a near tie otherwise on a GPU.
TOLERATED_SHARE_OF_REPLIES = 0.1


def compare_with_cpu(
    game: Game, device: torch.device, scripts: tuple[str, ...], make_games: Callable[..., Any]
) -> None:
    """Play the same random moves on both, in self-play and against `scripts`.

    `make_games` is the class `TrainingGames`, whose module imports this one.
    """
    opponents = {SELF: len(scripts)} | dict.fromkeys(scripts, 1)
    arguments = {"opponents": opponents, "seed": 0, "symmetries": True, **game.options}
    on_gpu, on_cpu = (make_games(game.id, ROWS, device=each, **arguments) for each in (device, CPU))
    generator = torch.Generator().manual_seed(0)
    on_gpu.reset(), on_cpu.reset()
    moves_before = torch.zeros(ROWS, dtype=torch.int64)
    replies = other_replies = 0
    has_seen_an_end = False
    for move in range(MOST_STEPS):
        moves = on_cpu.state_dict()["opponent_moves"]
        has_replied, moves_before = moves != moves_before, moves
        differences = differing_rows(_all_outputs(on_gpu), _all_outputs(on_cpu))
        for name, rows in differences.items():
            if (rows & ~has_replied).any():
                raise miscompiled(game, device, name)
        differs = torch.stack(list(differences.values())).any(dim=0)
        replies, other_replies = replies + int(has_replied.sum()), other_replies + int(differs.sum())
        has_seen_an_end |= bool((on_cpu.current().done & ~has_replied).any())
        if has_seen_an_end and move >= FEWEST_STEPS:
            break
        if differs.any():
            on_gpu.load_state_dict(on_cpu.state_dict())
        actions = random_actions(on_cpu.current().action_mask, generator)
        on_gpu.step(actions), on_cpu.step(actions)
    if other_replies > TOLERATED_SHARE_OF_REPLIES * replies:
        raise miscompiled(game, device, "the opponents' moves")


def _all_outputs(games: Any) -> dict[str, Tensor]:
    step, saved = games.current(), games.state_dict()
    outputs = step._asdict() | {name: saved[name] for name in ("states", "rng_state", "decisions")}
    del outputs["final_states"]  # undefined where no episode ended
    outputs["final_observation"] = games.final_observation(step)
    for version in feature_versions(games.game):
        features = features_of(games.game, version)
        outputs[f"the features {version}"] = tensor_features(features, step.observation)
    return outputs
