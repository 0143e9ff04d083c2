"""A match: agents, the fixtures that they play, and the result of playing them."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dino_envs.arena.entrants import Entrant
from dino_envs.arena.episodes import Episode, Fixtures, Played
from dino_envs.arena.luck import Judge, has_luck
from dino_envs.arena.result import Result, result_from, store_result
from dino_envs.arena.result_file import TOURNAMENT, pack
from dino_envs.arena.seeds import review_seeds, seeds_of, training_of
from dino_envs.arena.shards import Logistics, played_in_shards
from dino_envs.arena.standings import (
    Entry,
    Estimator,
    Row,
    all_copies,
    anchor_of,
    distinct_names,
    scale_fields,
    scored_arrays,
    summarise,
    with_fixed_ratings,
)
from dino_envs.arena.stats.payoffs import payoff_intervals
from dino_envs.arena.stats.ratings import INTERVAL_METHOD, Tallies, estimate
from dino_envs.arena.stats.sequential import SEQUENTIAL_METHOD, Duel, DuelEstimates
from dino_envs.common.errors import UserError
from dino_envs.common.files import PathLike
from dino_envs.common.formats import Format
from dino_envs.engine.game import Game
from dino_envs.policies.provenance import Provenance


@dataclass
class Match:
    """What is to be played. Tournaments, evaluations, cross-play, exploits and exports are all matches."""

    game: Game
    entrants: list[Entrant]
    fixtures: list[Fixtures]  # by table
    seed: int
    methods: list[Entry] | None = None  # groups of entrants, if each is not to be ranked by itself
    anchor: str | None = None  # the entry to rate 1,000, in place of `greedy`
    judge: Judge | None = None  # with one, the scores are corrected for luck
    duel: Duel | None = None  # with one, play stops once it is decided
    fixed_ratings: Mapping[str, float] | None = None  # by versioned name, in place of an anchor

    @property
    def entries(self) -> list[Entry]:
        return self.methods or [(entrant.label, [index]) for index, entrant in enumerate(self.entrants)]

    def play(
        self,
        logistics: Logistics,
        out: PathLike | None = None,
        kind: Format = TOURNAMENT,
        facts: Callable[[Played], dict[str, Any]] = lambda played: {},
    ) -> Result:
        """Play the fixtures and rank the entries. `facts` gives further keys for the result's file."""
        trainings = [training_of(entrant) for entrant in self.entrants]
        is_enough = None if self.duel is None else functools.partial(_is_decided, self.duel)
        with played_in_shards(
            self.game, self.entrants, self.fixtures, self.seed, logistics, self.judge, is_enough
        ) as played:
            result = self._result(played, trainings, kind, self._own_facts(played) | facts(played))
            if self.judge is not None and not has_luck(self.game):
                result.warnings.append(
                    f"{self.game.id} leaves nothing to chance after the deal, and rotating the seats already "
                    "cancels that. So correcting for luck changed no score."
                )
            if self.anchor is not None:
                result = result.anchored(self.anchor)
            if out is not None:
                store_result(result, out)
        return result

    def record(self, logistics: Logistics, with_probabilities: bool = False) -> Played:
        """Play the fixtures and return the bare episodes. A forfeit is an error, as nothing would show it."""
        with played_in_shards(
            self.game,
            self.entrants,
            self.fixtures,
            self.seed,
            logistics,
            with_probabilities=with_probabilities,
        ) as played:
            for episode in played.episodes:
                if episode.forfeit_seat is not None:
                    offender = self.entrants[episode.lineup[episode.forfeit_seat]]
                    raise UserError(f"{offender.label} {episode.forfeit_cause}")
        return played

    def _own_facts(self, played: Played) -> dict[str, Any]:
        facts: dict[str, Any] = {"episodes_per_table": len(played.episodes) // len(self.fixtures)}
        if self.judge is not None:
            facts["luck_values"] = self.judge.label
        if self.duel is not None:
            facts["most_episodes"] = len(self.fixtures[0])
        return facts

    def _result(
        self, played: Played, trainings: Sequence[Provenance | None], kind: Format, facts: dict[str, Any]
    ) -> Result:
        game, entrants, entries, duel = self.game, self.entrants, self.entries, self.duel
        estimator: Estimator = estimate if duel is None else functools.partial(DuelEstimates, duel)
        if self.fixed_ratings:
            estimator = with_fixed_ratings([entrant.identity for entrant in entrants], self.fixed_ratings)
        seeds = seeds_of(entrants, trainings, played.episodes)
        reviews = [review_seeds(label, [seeds[member] for member in members]) for label, members in entries]
        anchor = anchor_of([[entrants[member].identity for member in members] for _, members in entries])
        data = kind.stamped(
            env=game.id,
            options=game.options,
            seed=int(self.seed),
            **facts,
            agents=[
                {"label": each.label, "identity": each.identity, "sha256": each.digest} for each in entrants
            ],
            interval_method=INTERVAL_METHOD if duel is None else SEQUENTIAL_METHOD,
            **summarise(played, entries, reviews, anchor, game.spec.roles, estimator),
            records=pack(played.episodes),
        )
        if self.fixed_ratings:
            data |= scale_fields(self.fixed_ratings)
        data["forfeited_episodes"] = [
            {"episode": index, "seat": episode.forfeit_seat, "cause": episode.forfeit_cause}
            for index, episode in enumerate(played.episodes)
            if episode.forfeit_seat is not None
        ]
        if kind is TOURNAMENT:
            agents_by_name = dict(
                zip(distinct_names([label for label, _ in entries]), [each for _, each in entries])
            )
            data["entries"] = members = [agents_by_name[row.name] for row in data["standings"]]
            ends = _payoff_ends(data["standings"], members, all_copies(entries, reviews), played, duel)
            data["head_to_head_low"], data["head_to_head_high"] = np.where(
                np.isnan(ends), np.array(None), ends
            ).tolist()
        return result_from(data, played.episodes)


def _is_decided(duel: Duel, episodes: list[Episode]) -> bool:
    low, high = duel.ends(Tallies.of(*scored_arrays(episodes)))
    return not low <= 0.5 <= high


def _payoff_ends(
    standings: list[Row], members: list[list[int]], copies: dict[int, int], played: Played, duel: Duel | None
) -> np.ndarray:
    """Return both ends of each head-to-head score's interval, (2, n, n), in the order of the standings."""
    if duel is not None:  # the score of two agents is their payoff
        first, second = standings
        low = [[np.nan, first.score_low], [second.score_low, np.nan]]
        high = [[np.nan, first.score_high], [second.score_high, np.nan]]
        return np.array([low, high])
    return payoff_intervals(*scored_arrays(played.episodes), members, copies).round(4)
