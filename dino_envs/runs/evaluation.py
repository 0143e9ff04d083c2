"""The games that a run trains on and is evaluated on, and its evaluation as it trains."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from dino_envs.agents.names import build_agent
from dino_envs.agents.policy import PolicyAgent
from dino_envs.arena.episodes import play_episodes
from dino_envs.arena.seating import against
from dino_envs.arena.tournament import rated_game
from dino_envs.common.errors import UserError
from dino_envs.engine.game import Game
from dino_envs.engine.registry import find_spec
from dino_envs.engine.variants import split_by_table, written_out
from dino_envs.policies.policy import Policy
from dino_envs.runs.config import Config, EvaluatedVariant
from dino_envs.runs.metrics import Row

EVALUATIONS = 10  # in a run, unless the config says otherwise
VALIDATION_SEED = 2**31 - 1  # no track or default tournament uses it


def table_options(env_id: str, options: dict[str, Any]) -> list[dict[str, Any]]:
    """The options, once for each board, number of players and reward that they draw."""
    spec = find_spec(env_id)
    tables = split_by_table(spec, written_out(spec, options, f"options of {env_id}"))
    return [{key: table[key] for key in options} for table in tables]


def options_label(options: dict[str, Any]) -> str:
    return " ".join(f"{key}={json.dumps(value)}" for key, value in options.items())


def evaluated_game(config: Config, changes: dict[str, Any]) -> Game:
    """Return the main game of a config's evaluations, with `changes` to its options."""
    options = config.options | config.evaluation.options | changes
    return rated_game(config.env, table_options(config.env, options)[0])


def default_opponents(game: Game) -> list[str]:
    return ["random", *(name for name in ("greedy", "expert") if getattr(game.spec, name))]


@dataclass(frozen=True)
class Evaluation:
    """How a policy is scored while it trains, and in the closing tournament."""

    game: Game
    variants: dict[str, Game]  # by label, each with a curve of its own
    opponents: list[str]
    opponent_labels: list[str]  # their names in the metrics, which stay the same wherever a run is resumed
    temperature: float
    every: int
    episodes: int
    final_episodes: int

    @classmethod
    def of(cls, config: Config, opponent_labels: list[str] | None) -> "Evaluation":
        section = config.evaluation
        game = evaluated_game(config, {})
        opponents = default_opponents(game) if section.opponents is None else section.opponents
        return cls(
            game=game,
            variants=_evaluated_variants(config, game),
            opponents=opponents,
            opponent_labels=opponent_labels or opponents,
            temperature=section.temperature,
            every=section.every or max(config.steps // EVALUATIONS, 1),
            episodes=section.episodes,
            final_episodes=section.final_episodes,
        )

    def scores_of(self, policy: Policy) -> Row:
        """The mean share of the win against a table of each opponent. Shaping has no part in it."""
        games = {"": self.game}
        for label, game in self.variants.items():
            games[f" on {label}"] = game
        scores = {}
        for where, game in games.items():
            learner = PolicyAgent(policy.for_game(game, "the policy"), temperature=self.temperature)
            for label, opponent in zip(self.opponent_labels, self.opponents):
                scores[f"eval/{label}{where}"] = self._mean_share(learner, opponent, game)
        return scores

    def _mean_share(self, learner: PolicyAgent, opponent: str, game: Game) -> float:
        agents = {0: learner, 1: build_agent(opponent, game, 0)}
        fixtures = against(0, 1, game.players, self.episodes)
        shares = []
        for episode in play_episodes(game, agents, fixtures, VALIDATION_SEED).episodes:
            if episode.forfeit_seat is not None:
                offender = "the policy" if episode.lineup[episode.forfeit_seat] == 0 else opponent
                raise UserError(f"in an evaluation, {offender} {episode.forfeit_cause}")
            shares.append(episode.shares[episode.lineup.index(0)])
        return float(np.mean(shares))


def _evaluated_variants(config: Config, main_game: Game) -> dict[str, Game]:
    """Return the variants that the evaluation lists, or else every table of the training but the main."""
    listed = config.evaluation.variants
    is_listed = listed is not None
    if listed is None:
        listed = [EvaluatedVariant(options=each.options) for each in config.variants] or [EvaluatedVariant()]
    games: dict[str, Game] = {}
    for variant in listed:
        given = config.options | config.evaluation.options | variant.options
        for options in table_options(config.env, given):
            drawn = {key: value for key, value in options.items() if value != given[key]}
            if variant.name:
                label = f"{variant.name} {options_label(drawn)}".strip()
                if label in games:
                    raise UserError(f"two variants are named {variant.name!r}")
            else:
                label = options_label(variant.options | drawn) or "the same options"
            game = rated_game(config.env, options)
            if is_listed or game.options != main_game.options:
                games[label] = game
    return games
