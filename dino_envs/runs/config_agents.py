"""Agents that a config names."""

from dino_envs.agents.names import parse_name
from dino_envs.common.trust import check_may_import
from dino_envs.engine.game import Game


def check_trusted(name: str, game: Game) -> None:
    """Refuse a module:factory that only a file names, unless imports are allowed."""
    parsed = parse_name(name, game)
    if parsed.kind == "factory":
        check_may_import(parsed.target)
