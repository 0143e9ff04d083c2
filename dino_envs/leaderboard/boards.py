"""Rank the results of one track, in one fit."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dino_envs.agents.name_syntax import names_a_built_in
from dino_envs.arena.estimates import estimate
from dino_envs.arena.seeds import Review, review_seeds
from dino_envs.arena.standings import Row, best_first, rating_fields
from dino_envs.arena.tallies import Tallies
from dino_envs.common.errors import UserError
from dino_envs.common.registry import versioned
from dino_envs.leaderboard.budget import AIDS, Budget
from dino_envs.leaderboard.entries import Entry
from dino_envs.leaderboard.tracks import ENTRANT, Track
from dino_envs.policies.provenance import any_known

HELD_OUT, UNSTATED = "trained on held-out options", "training options not stated"
_FLAGS = (*AIDS, "held_out")  # the keys of a budget that are not amounts


@dataclass
class TrackRanking:
    track: Track
    rows: list[Row]  # best first, but those that are `apart` last. A mere opponent has no score.
    anchored: bool
    notes: list[str] = field(default_factory=list)
    result_files: dict[str, Path] = field(default_factory=dict)  # by row, that of its first seed


def _is_opponent(entry: Entry) -> bool:
    """Whether one of the track's own opponents was evaluated, whose row it then shares."""
    entrant, *opponents = (agent.identity for agent in entry.claims.agents)
    return entrant in opponents and not entry.claims.method


def row_name(entry: Entry) -> str:
    """A built-in agent goes by its versioned name, unless it was given another. No other agent does."""
    label, identity = entry.claims.agent, entry.claims.agents[ENTRANT].identity
    if entry.claims.method:
        return entry.claims.method
    if _is_opponent(entry) or label.lower().replace("-v0", "") == identity.replace("-v0", ""):
        return identity
    if names_a_built_in(label) and versioned(label.partition(":")[0]) != identity.partition(":")[0]:
        return f"{label} (not the built-in agent)"
    return label


def _by_row(track: Track, results: list[Entry]) -> dict[str, list[Entry]]:
    """The results of each row, starting with the track's opponents. Only a method's seeds share a row."""
    rows: dict[str, list[Entry]] = {opponent: [] for opponent in track.opponents}
    for entry in sorted(results, key=lambda entry: (entry.claims.method or "", entry.claims.agent)):
        name, claims = row_name(entry), entry.claims
        earlier = [each.claims for each in rows.setdefault(name, [])]
        is_further_seed = all(
            claims.method and each.method and each.agent != claims.agent for each in earlier
        )
        if not is_further_seed or (name in track.opponents and not _is_opponent(entry)):
            raise UserError(
                f"{entry.source} repeats the name {name!r} on {track.id}. Evaluate it with another --name."
            )
        rows[name].append(entry)
    return rows


def _review(name: str, results: list[Entry]) -> Review:
    """As in a tournament, and also for what can only differ between separate evaluations."""
    review = review_seeds(name, [entry.as_seed() for entry in results])
    claims = [entry.claims for entry in results]
    if len({each.episodes_per_table for each in claims}) > 1:
        counts = "; ".join(f"{each.agent} {each.episodes_per_table:,}" for each in claims)
        review.add("unequal episodes", f"The seeds of {name} played unequal episodes a table: {counts}.")
    sizes = {each.agent: each.budget.parameters for each in claims if each.budget and each.budget.parameters}
    if len(set(sizes.values())) > 1:
        counts = "; ".join(f"{agent} {parameters:,}" for agent, parameters in sizes.items())
        review.add("unlike networks", f"The seeds of {name} have unequal parameters: {counts}.")
    if random_moves := sum(entry.random_moves for entry in results):
        review.add(
            f"{random_moves:,} random moves",
            f"{name} gave no readable move {random_moves:,} times, and played at random.",
        )
    return review


def _tallies(track: Track, results: list[Entry], agents: list[int]) -> Tallies:
    """The track's opponents are agents 0, 1, and so on. `agents` has the number of each result's entrant."""
    lineups = []
    for entry, agent in zip(results, agents):
        new_numbers = np.array([agent, *range(len(track.opponents))], np.int16)
        lineups.append(new_numbers[entry.lineups])
    shares = np.concatenate([entry.shares for entry in results])
    return Tallies.of(np.concatenate(lineups), shares, np.concatenate([entry.deals for entry in results]))


def rank(track: Track, results: list[Entry]) -> TrackRanking:
    """The entrants never meet, so the track's opponents are what connects them."""
    results_by_name = _by_row(track, results)
    reviews = {name: _review(name, own) for name, own in results_by_name.items()}

    agents_by_name: dict[str, list[int]] = {}
    ordered: list[Entry] = []
    entrants: list[int] = []
    copies: dict[int, int] = {}
    next_agent = 0
    for name, own in results_by_name.items():
        agents = agents_by_name[name] = list(range(next_agent, next_agent + max(len(own), 1)))
        next_agent += len(agents)
        ordered += own
        entrants += agents[: len(own)]
        copies |= reviews[name].copies_among(agents)

    names = list(results_by_name)
    anchor = names.index(track.anchor) if track.anchor in names else None
    estimates = estimate(_tallies(track, ordered, entrants), list(agents_by_name.values()), anchor, copies)
    rows = []
    for index in best_first(estimates, len(names)):
        name = names[index]
        own, review = results_by_name[name], reviews[name]
        budget = _mean_budget(own)
        rows.append(
            Row(
                name=name,
                seeds=len(agents_by_name[name]),
                caveats=review.caveats,
                **rating_fields(estimates, index),
                **_scores(track, own, review),
                budget=budget,
                apart=_why_apart(track, budget) if own else "",
            )
        )
    rows.sort(key=lambda row: bool(row.apart))
    notes = [warning for row in rows for warning in reviews[row.name].warnings]
    sources = {name: Path(own[0].source) for name, own in results_by_name.items() if own}
    files = {name: source for name, source in sources.items() if source.is_file()}  # a shipped entry has none
    return TrackRanking(track, rows, anchor is not None, notes, files)


def _scores(track: Track, results: list[Entry], review: Review) -> dict[str, Any]:
    """From the row's own results alone: an opponent's episodes against other entrants do not count."""
    if not results:
        return {"score": None, "scores": [None] * len(track.opponents), "episodes": 0, "partial": False}
    opponents = len(track.opponents)
    seeds = list(range(opponents, opponents + len(results)))
    entries = [seeds, *([opponent] for opponent in range(opponents))]
    score = estimate(_tallies(track, results, seeds), entries, None, review.copies_among(seeds)).score(0)

    distinct = [entry.claims for place, entry in enumerate(results) if place not in review.copies]
    by_opponent = [[claims.scores[name] for name in track.opponents] for claims in distinct]
    fewest_episodes = min(claims.episodes_per_table for claims in distinct)
    return {
        "score": score.value,
        "score_low": score.low,
        "score_high": score.high,
        "scores": np.mean(by_opponent, axis=0).tolist(),
        "episodes": fewest_episodes * track.tables,
        "partial": fewest_episodes < track.episodes,
    }


def _mean_budget(results: list[Entry]) -> Row:
    """Amounts are the mean over the seeds, if all of them state it. A flag is set if it is for any seed."""
    budgets = [entry.claims.budget or Budget() for entry in results]
    mean = Row(dict.fromkeys(Budget.model_fields))
    for key in Budget.model_fields:
        values = [getattr(budget, key) for budget in budgets]
        if key in _FLAGS:
            mean[key] = any_known(values)
        elif values and None not in values:
            mean[key] = float(np.mean(values))
    return mean


def _why_apart(track: Track, budget: Row) -> str:
    """Empty for an entry that is ranked with the rest."""
    if track.training_options is None or budget.held_out is False:
        return ""
    return HELD_OUT if budget.held_out else UNSTATED
