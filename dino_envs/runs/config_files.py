"""Find a config, apply overrides, and check everything that can be checked before work starts."""

import copy
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dino_envs.agents.names import parse_name
from dino_envs.arena.tournament import rated_game
from dino_envs.common.errors import UserError, brief, suggestion
from dino_envs.common.schema import parse
from dino_envs.common.yaml_input import dump_yaml, read_yaml
from dino_envs.engine.game import Game
from dino_envs.engine.registry import find_spec
from dino_envs.runs.config import SELF, SNAPSHOTS, Config

CONFIG_FILE = "config.yaml"
MAX_ROLLOUT = 2**23


def shipped_configs() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_config(name: str | os.PathLike[str]) -> Path:
    """A file, a run folder's config, or a shipped config by name."""
    path = Path(name).expanduser()
    for candidate in (path, path / CONFIG_FILE):
        if os.path.isfile(candidate):  # noqa: PTH113  (Path's raises for an overlong name)
            return candidate
    shipped, short = shipped_configs(), str(name).lower().removesuffix(".yaml")
    if short not in shipped:
        raise UserError(
            f"there is no config file or shipped config {brief(str(name), 200)}. {suggestion(short, shipped)}"
        )
    return shipped[short]


def overridden(data: Any, overrides: Mapping[str, Any], source: str) -> dict[str, Any]:
    """A copy of `data` with dotted keys set."""
    if not isinstance(data, dict):
        raise UserError(
            f"{source}: a config holds keys with values, starting with a line like env: dominance-v0"
        )
    data = copy.deepcopy(data)
    for key, value in overrides.items():
        *sections, last = key.split(".")
        place = data
        for section in sections:
            if place.get(section) is None:
                place[section] = {}
            place = place[section]
            if not isinstance(place, dict):
                raise UserError(
                    f"{source}: cannot set {brief(key)}, because {brief(section)} is not a section"
                )
        place[last] = value
    return data


def checked_config(data: Any, source: str, allow_imports: bool = False) -> Config:
    config = parse(Config, data, source)
    spec = find_spec(config.env)
    parse(spec.options, config.options, source, "options.")
    for index, variant in enumerate(config.variants):
        parse(spec.options, config.options | variant.options, source, f"variants.{index}.options.")
    games = training_games(config)
    problem = _misfit(config, games)
    if problem:
        raise UserError(f"{source}: {problem}")
    for key, names in opponent_names(config).items():
        for name in names:
            try:
                if parse_name(name).kind == "factory" and not allow_imports:
                    raise UserError(f"{name} would import code. If you trust it, pass --allow-imports.")
            except UserError as error:
                raise UserError(f"{source}: {key!r}: {error}") from None
    return config


def first_stage(config: Config, allow_imports: bool = False) -> Config | None:
    """The config that `start_from` names, if it names one and not a policy."""
    name = config.start_from or ""
    if name not in shipped_configs() and not name.lower().endswith((".yaml", ".yml")):
        return None
    file = find_config(shipped_configs().get(name, name))
    data = read_yaml(file)
    if isinstance(data, dict) and any(data.get(key) for key in ("start_from", "seeds", "grid")):
        raise UserError(f"{file} cannot be a first stage, as it has start_from, seeds or a grid of its own")
    stage = checked_config(data, str(file), allow_imports)
    if (stage.env, stage.network) != (config.env, config.network):
        raise UserError(f"{file} cannot be a first stage, as its env or network differs")
    return stage


def _misfit(config: Config, games: list[Game]) -> str | None:
    first = Game(config.env, **config.options)
    if any(game.observation_shape != first.observation_shape for game in games):
        return "'variants' must all have observations of one shape, so that one network plays them"
    if config.network.kind == "conv" and len(first.observation_shape) != 3:
        return f"'network.kind' conv needs a board, which {config.env} has not. Use mlp."
    if config.algorithm == "alphazero" and any(game.pay_points for game in games):
        return "'options.reward' must be outcome with algorithm: alphazero, which learns shares of the win"
    if config.num_envs * getattr(config, config.algorithm).rollout_steps > MAX_ROLLOUT:
        return f"'num_envs' times 'rollout_steps' should be at most {MAX_ROLLOUT:,}, to fit in memory"
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", config.device):
        return (
            f"'device' is {brief(config.device)}. {suggestion(config.device, ['auto', 'cpu', 'cuda', 'mps'])}"
        )
    return None


def opponent_names(config: Config) -> dict[str, list[str]]:
    """The agents that a config names, by key."""
    trained_against = [
        name for mix in config.opponent_mixes for name in mix if name.lower() not in (SELF, SNAPSHOTS)
    ]
    return {
        "ppo.opponents": trained_against if config.algorithm == "ppo" else [],
        "evaluation.opponents": evaluation_opponents(config),
    }


def evaluation_opponents(config: Config) -> list[str]:
    if config.evaluation.opponents is not None:
        return config.evaluation.opponents
    spec = find_spec(config.env)
    return ["random", *(name for name in ("greedy", "expert") if getattr(spec, name))]


def training_games(config: Config) -> list[Game]:
    changes = [variant.options for variant in config.variants] or [{}]
    return [Game(config.env, **config.options | change) for change in changes]


def evaluation_game(config: Config) -> Game:
    return rated_game(config.env, config.options)


def config_text(config: Config) -> str:
    """The config with every default written out."""
    unused = "alphazero" if config.algorithm == "ppo" else "ppo"
    return dump_yaml(config.model_dump(mode="json", exclude={unused}))
