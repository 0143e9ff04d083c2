"""Play one agent on a track."""

import importlib.metadata
from collections.abc import Mapping
from typing import Any

from dino_envs.arena.entrants import enter
from dino_envs.arena.episodes import Played
from dino_envs.arena.match import Match
from dino_envs.arena.result import Result
from dino_envs.arena.result_file import EVALUATION
from dino_envs.arena.seeds import training_of
from dino_envs.arena.shards import DEFAULT_TIMEOUT, Logistics
from dino_envs.arena.standings import scored_arrays
from dino_envs.common.errors import text, whole_number
from dino_envs.common.files import PathLike, check_writable
from dino_envs.common.imports import decides_trust
from dino_envs.common.workers import Workers
from dino_envs.leaderboard.budget import budget_of
from dino_envs.leaderboard.claims import entrants_scores
from dino_envs.leaderboard.tracks import find_track


def unstated(result: Result) -> list[str]:
    """The keys that its budget should have, and lacks."""
    is_transfer = find_track(result.track).training_options is not None
    optional = ["training_simulations"] if is_transfer else ["training_simulations", "held_out"]
    return [key for key, value in result.budget.items() if value is None and key not in optional]


@decides_trust
def evaluate(
    agent: Any,
    track: str,
    *,
    name: str | None = None,
    method: str | None = None,
    description: str | None = None,
    episodes: int | None = None,
    jobs: int = 1,
    ray: str | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
    out: PathLike | None = None,
    journal: PathLike | None = None,
    progress: bool = False,
    allow_imports: bool = False,
    budget: Mapping[str, Any] | None = None,
) -> Result:
    """Play one agent against a track's fixed opponents, to get a result for the leaderboard.

    Args:
        agent: The agent, as a name, a path or an agent object.
        track: The track's id, such as `"dominance-2p-v0"`.
        name: The name that the leaderboard shows. The default is the agent's own name.
        method: The name of the agent's method. The leaderboard treats results with the same method as
            training seeds of one entry.
        description: A sentence that says what the agent is, for the leaderboard.
        episodes: Plays only this many of the track's episodes at each table, for a slow agent. The result is
            then marked as partial.
        jobs: The number of worker processes.
        ray: Plays on Ray. Give `"local"`, `"auto"` or a cluster's address.
        timeout: The seconds that one call of an agent may take before the agent forfeits, or `None` for no
            limit. Built-in agents and saved policies have no limit.
        out: A JSON file to write the result to. A file that is already there is moved aside.
        journal: A folder that keeps finished work, so that the same call resumes after an interruption.
        progress: Whether to show a progress bar.
        allow_imports: Whether a policy file may import the module that defines its network.
        budget: Declares what the agent cost, if it does not come from a run folder that records this. The
            numbers are `steps`, `training_simulations`, `cpu_minutes`, `parameters` and `simulations`. The
            flags are `features`, `hints`, `shaping`, `scripted_opponents` and, on a transfer track,
            `held_out`. A declaration may raise a known cost, but not lower it.

    Returns:
        The `Result`, with the agent's `score`, its `scores` against each opponent, and every episode.

    Raises:
        UserError: If the track is unknown, or if the agent cannot play on one of its boards.
    """
    chosen = find_track(track)
    game = chosen.game()
    logistics = Logistics(Workers(jobs, ray), timeout, journal, progress)
    count = chosen.episodes if episodes is None else whole_number("episodes", episodes, 1, chosen.episodes)
    if description is not None:
        text("description", description)
    if out is not None:
        check_writable(out)

    entrant = enter(agent, game, name, any_board=bool(chosen.boards))
    for board in chosen.boards:  # so that a misfit shows before any play
        entrant.build(game.with_options(board), 0)
    spent = budget_of(entrant, chosen, budget)
    training = training_of(entrant)
    entrants = [entrant, *(enter(opponent, game) for opponent in chosen.opponents)]

    def claims(played: Played) -> dict[str, Any]:
        lineups, shares, _ = scored_arrays(played.episodes)
        score, by_opponent = entrants_scores(chosen, lineups, shares)
        return {
            "track": chosen.id,
            "agent": entrant.label,
            "method": None if method is None else str(method),
            "description": description,
            "valid": all(episode.forfeit_seat is None for episode in played.episodes),
            "episodes_per_table": len(lineups) // chosen.tables,
            "score": score,
            "scores": by_opponent,
            "boards": list(chosen.boards),
            "budget": spent.model_dump(),
            "training": None if training is None else training.own_run(),
            "versions": {library: importlib.metadata.version(library) for library in ("numpy", "numba")},
        }

    fixtures = chosen.fixtures(count)
    match = Match(
        game, entrants, fixtures, chosen.seed, judge=chosen.judge(), fixed_ratings=chosen.fixed_ratings
    )
    return match.play(logistics, out, EVALUATION, claims)
