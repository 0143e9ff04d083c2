"""Check that every figure in an evaluation's file follows from its episodes."""

import importlib.metadata
import math
from collections.abc import Iterator
from typing import Any

from dino_envs.arena.episodes import Played
from dino_envs.arena.estimates import INTERVAL_METHOD, estimate
from dino_envs.arena.seeds import Review, Seed, review_seeds
from dino_envs.arena.standings import Estimator, anchor_of, summarise
from dino_envs.common.errors import UserError, brief
from dino_envs.leaderboard.bootstrap import BootstrapEstimates
from dino_envs.leaderboard.claims import SCORE_ROUNDING, Stored

_ESTIMATORS: dict[str, Estimator] = {INTERVAL_METHOD: estimate, "bootstrap": BootstrapEstimates}
# Another NumPy may draw other replicates for a bootstrap. An interval's ends then move by this share of it.
BOOTSTRAP_SLACK = 0.25
_RATING_ROUNDING = 0.11  # files give ratings to one place
_RATING_KEYS = ("rating", "difference", "low", "high")
_INTERVALS = (("low", "high"), ("score_low", "score_high"))
_UNSEEN = {"random_moves", "moves"}  # a TextAgent's, which no replay can tell


def check_figures(stored: Stored, played: Played) -> None:
    """`played` are the file's episodes, as they were replayed."""
    claims, method = stored.claims, stored.content.get("interval_method")
    if not isinstance(method, str) or method not in _ESTIMATORS:
        raise UserError(
            f"{stored.path} is damaged: its interval_method is {brief(method)}, which is not a known method"
        )
    entries = [(agent.label, [index]) for index, agent in enumerate(claims.agents)]
    reviews = [review_seeds(claims.agent, [Seed(claims.agent, claims.training)])]
    reviews += [Review() for _ in stored.track.opponents]
    anchor = anchor_of([[agent.identity] for agent in claims.agents])
    figures = summarise(played, entries, reviews, anchor, stored.track.game().spec.roles, _ESTIMATORS[method])

    has_other_draws = method == "bootstrap" and claims.versions.get("numpy") != importlib.metadata.version(
        "numpy"
    )
    interval_slack = BOOTSTRAP_SLACK if has_other_draws else 0.0
    for key, found in figures.items():
        differences = _differences(stored.content.get(key), found, key, interval_slack, SCORE_ROUNDING)
        if difference := next(differences, None):
            raise UserError(
                f"{stored.path} fails verification: "
                f"its standings do not follow from its episodes ({difference})"
            )


def _tolerance(row: dict[str, Any], key: str, interval_slack: float) -> float:
    tolerance = _RATING_ROUNDING if key in _RATING_KEYS else SCORE_ROUNDING
    for low, high in _INTERVALS:
        if key in (low, high):
            tolerance += interval_slack * (row[high] - row[low])
    return tolerance


def _expected(claimed: dict[str, Any], found: dict[str, Any], key: str) -> Any:
    """What a row should hold under `key`: as a rule, what was found."""
    if key == "told_apart" and isinstance(claimed["low"], float):  # which may be off by its tolerance
        return claimed["low"] > 0
    if key == "seconds_per_move":  # no replay can tell, so any possible time will do
        is_possible = isinstance(claimed[key], float) and 0 <= claimed[key] < math.inf
        return claimed[key] if is_possible else 0.0
    return found[key]


def _differences(
    claimed: Any, found: Any, where: str, interval_slack: float, tolerance: float
) -> Iterator[str]:
    """The places at which `claimed` is not `found`."""
    if isinstance(found, dict) and isinstance(claimed, dict) and claimed.keys() - _UNSEEN == found.keys():
        for key in found:
            expected, own_tolerance = _expected(claimed, found, key), _tolerance(found, key, interval_slack)
            yield from _differences(claimed[key], expected, f"{where}.{key}", interval_slack, own_tolerance)
    elif isinstance(found, list) and isinstance(claimed, list) and len(claimed) == len(found):
        for index, (claimed_item, found_item) in enumerate(zip(claimed, found)):
            yield from _differences(claimed_item, found_item, f"{where}.{index}", interval_slack, tolerance)
    elif isinstance(found, float) and type(claimed) in (int, float):
        if not found - tolerance <= claimed <= found + tolerance:
            yield f"{where} is {brief(claimed)}, not {found}"
    elif type(claimed) is not type(found) or claimed != found:
        yield f"{where} is {brief(claimed)}, not {brief(found)}"
