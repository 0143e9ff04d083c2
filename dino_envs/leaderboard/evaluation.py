"""Play one agent on a track."""

import importlib.metadata
from collections.abc import Mapping
from typing import Any

from dino_envs.arena.entrants import enter
from dino_envs.arena.packing import EVALUATION
from dino_envs.arena.result import Result
from dino_envs.arena.seeds import training_of
from dino_envs.arena.shards import DEFAULT_TIMEOUT, Logistics, played_in_shards
from dino_envs.arena.standings import outcome_arrays
from dino_envs.arena.storing import check_result_path, store_result
from dino_envs.arena.tournament import build_result
from dino_envs.common.errors import whole_number
from dino_envs.common.files import PathLike
from dino_envs.common.trust import decides_trust
from dino_envs.common.workers import Workers
from dino_envs.leaderboard.budget import budget_of
from dino_envs.leaderboard.claims import entrants_scores
from dino_envs.leaderboard.claims import read_evaluation as read_evaluation
from dino_envs.leaderboard.tracks import find_track


def unstated(result: Result) -> list[str]:
    """The keys that its budget should have, and lacks."""
    missing = [key for key, value in result.budget.items() if value is None]
    is_transfer = find_track(result.track).training_options is not None
    return [key for key in missing if is_transfer or key != "held_out"]


@decides_trust
def evaluate(
    agent: Any,
    track: str,
    *,
    name: str | None = None,
    method: str | None = None,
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
    """Play `agent`, a name or a live one, on a `track`. `name` is what the leaderboard shows.

    Results with the same `method` are training seeds of one entry on the leaderboard. A slow agent
    may play only the first `episodes` against each opponent, and is then marked as partial.
    `budget` declares what a run folder would have said: `steps`, `cpu_minutes`, `parameters`,
    `simulations`, the aids `features`, `hints`, `shaping` and `scripted_opponents`, and on a transfer track
    `held_out`. The other arguments are those of `tournament`.
    An unknown track, or an agent that does not fit one of its boards, is a `UserError`.
    """
    chosen = find_track(track)
    game = chosen.game()
    logistics = Logistics(Workers(jobs, ray), timeout, journal, progress)
    count = chosen.episodes if episodes is None else whole_number("episodes", episodes, 1, chosen.episodes)
    if out is not None:
        check_result_path(out)

    entrant = enter(agent, game, name, any_board=bool(chosen.boards))
    for board in chosen.boards:  # so that a misfit shows before any play
        entrant.build(game.with_options(board), 0)
    spent = budget_of(entrant, chosen, budget)
    training = training_of(entrant)
    entrants = [entrant, *(enter(opponent, game) for opponent in chosen.opponents)]
    trainings = [training, *(None for _ in chosen.opponents)]
    entries = [(each.label, [index]) for index, each in enumerate(entrants)]

    with played_in_shards(game, entrants, chosen.fixtures(count), chosen.seed, logistics) as played:
        lineups, shares, _ = outcome_arrays(played)
        score, by_opponent = entrants_scores(chosen, lineups, shares)
        claims: dict[str, Any] = {
            "track": chosen.id,
            "agent": entrant.label,
            "method": None if method is None else str(method),
            "valid": all(episode.forfeit_seat is None for episode in played.episodes),
            "episodes_per_table": len(lineups) // chosen.tables,
            "score": score,
            "scores": by_opponent,
            "boards": list(chosen.boards),
            "budget": spent.model_dump(),
            "training": None if training is None else training.model_dump(),
            "versions": {library: importlib.metadata.version(library) for library in ("numpy", "numba")},
        }
        result = build_result(EVALUATION, game, chosen.seed, entrants, entries, played, trainings, **claims)
        if out is not None:
            store_result(result, out)
    return result
