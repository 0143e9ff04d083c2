"""Which results `dino-envs evaluate` makes of an agent or a sweep, and where they go."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from dino_envs.agents.name_syntax import split_name
from dino_envs.arena.entrants import sweep_agents
from dino_envs.arena.result_file import EVALUATION, TOURNAMENT
from dino_envs.arena.seeds import Seed, review_seeds
from dino_envs.common.errors import UserError
from dino_envs.common.files import PathLike
from dino_envs.common.formats import Content, read_json
from dino_envs.common.schema import parse
from dino_envs.leaderboard.claims import Claims
from dino_envs.leaderboard.tracks import ENTRANT, find_track
from dino_envs.policies.provenance import provenance_in
from dino_envs.policies.run_files import find_policy_file

RESULTS = Path("results")


@dataclass(frozen=True)
class Submission:
    agent: str
    name: str | None
    method: str | None


def _result_in(file: Path) -> Content:
    """Return the result that a file holds, or nothing if it holds something else."""
    try:
        return read_json(file, TOURNAMENT, EVALUATION)
    except UserError:
        return {}


def file_stem(label: str) -> str:
    """Return a label in the characters that a file's name can have on any system."""
    return re.sub(r"[^A-Za-z0-9_.]+", "-", label).strip("-.")[-80:] or "agent"


def default_file(track: str, label: str) -> Path:
    """results/TRACK/NAME.json, or else NAME-2.json and so on if that file is not a result of this name."""
    folder = RESULTS / find_track(track).id
    stem = file_stem(label)
    path, number = folder / f"{stem}.json", 1
    while path.exists() and _result_in(path).get("agent") != label:
        number += 1
        path = folder / f"{stem}-{number}.json"
    return path


def submissions(
    agent: str, track: str, name: str | None, method: str | None, has_out: bool
) -> tuple[list[Submission], list[str]]:
    """The results to make, and warnings about their seeds. A sweep's folder gives one for each run."""
    points = sweep_agents(agent)
    if not points:
        return [Submission(agent, name, method)], []
    if name or has_out:
        raise UserError("a sweep's runs are named after its grid: leave out --name and --out")

    earlier = _earlier_results(track)
    planned, warnings = [], []
    for point, runs in points.items():
        own_method = method or point
        if method and len(points) > 1:
            own_method = f"{method} {point}"
        seeds = [_as_seed(own_method, run) for run in runs]
        _check_no_other_sweep(own_method, seeds, earlier)
        warnings += review_seeds(own_method, seeds).warnings
        planned += [Submission(str(run), seed.label, own_method) for run, seed in zip(runs, seeds)]
    return planned, warnings


def _as_seed(method: str, agent: PathLike) -> Seed:
    """Describe one run of a sweep, whose name may end in a step and in settings."""
    stem = split_name(str(agent))[0] if isinstance(agent, str) else str(agent)
    policy = find_policy_file(stem)
    assert policy is not None  # a sweep's runs are there
    digest = hashlib.sha256(policy.read_bytes()).hexdigest()
    return Seed(f"{method} {Path(stem).name.partition('@')[0]}", provenance_in(policy), [digest])


def _earlier_results(track: str) -> dict[Path, Claims]:
    """Return the stored results that have a method, which the leaderboard would join with new ones."""
    found = {}
    for file in sorted((RESULTS / find_track(track).id).glob("*.json")):
        content = _result_in(file)
        if content.get("method"):
            found[file] = parse(Claims, content, f"{file} is damaged")
    return found


def _belongs_with(claims: Claims, seeds: list[Seed]) -> bool:
    """Whether a result is of one of these seeds, at any point of its training, or of a further one."""
    for seed in seeds:
        if claims.agents[ENTRANT].sha256 in seed.fingerprints:
            return True
        theirs, ours = claims.training, seed.training
        if theirs is None or ours is None or theirs.recipe is None or theirs.recipe != ours.recipe:
            continue
        if claims.agent == seed.label or theirs.planned_steps == ours.planned_steps:
            return True
    return False


def _check_no_other_sweep(method: str, seeds: list[Seed], earlier: dict[Path, Claims]) -> None:
    for file, claims in earlier.items():
        if claims.method == method and not _belongs_with(claims, seeds):
            raise UserError(
                f"{file} is a seed of another method that is also called {method!r}, and the leaderboard "
                "would mix the two. Name this sweep with --method NAME, or remove those results."
            )
