"""Turn one config into a run for each method, task and seed. Whatever can be refused is refused here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from dino_envs.algorithms.setup import mean_of
from dino_envs.benchmarking.tasks import Task
from dino_envs.common.errors import UserError, suggestion, text
from dino_envs.common.files import PathLike
from dino_envs.common.registry import short
from dino_envs.common.schema import Schema, Section, parse
from dino_envs.engine.registry import canonical_id
from dino_envs.leaderboard.tracks import find_track
from dino_envs.runs.config import DEFAULT_ALGORITHM, Grid, Keys, parse_config
from dino_envs.runs.config_files import find_config, plain, read_config, with_located_paths
from dino_envs.runs.folder import RunFolder
from dino_envs.runs.grid import combinations, folder_name
from dino_envs.runs.overrides import Overrides, as_dotted, check_not_swept, overridden
from dino_envs.runs.plan import Plan, error_context, resolve, untrained_policy
from dino_envs.runs.resuming import resumed_config

GAMES = "games"
KEPT_POLICIES = 10  # in a run
_BY_THE_TASK = "each task sets it. Leave it out"
# The keys of a training config that a benchmark's cannot have, each with the reason and the mend.
_REFUSED_KEYS = {
    "env": f"each task sets it. Put one game's keys under {GAMES}, as in {GAMES}: {{dominance-v0: ...}}",
    **dict.fromkeys(("options", "variants", "keep_every"), _BY_THE_TASK),
    "steps": "each task has its budget. For a quick try, use --fraction",
    **dict.fromkeys(("seed", "seeds"), "the suite has its own. Give their number with --seeds"),
    **dict.fromkeys(("start_from", "first_stage"), "every run starts from scratch. Leave it out"),
}


class _OwnKeys(Schema):
    """The keys that a benchmark's config has for itself, and does not pass on to its runs."""

    model_config = {"extra": "ignore"}
    games: Annotated[dict[str, Keys], Section] = {}
    grid: Grid = {}


@dataclass(frozen=True)
class BenchmarkConfig:
    """A training config without a game, and with any keys that differ by game under `games`."""

    data: dict[str, Any]
    overrides: Overrides
    source: str  # what errors call it
    file: Path | None

    @classmethod
    def of(cls, config: PathLike | Mapping[str, Any], overrides: Overrides) -> "BenchmarkConfig":
        file = None if isinstance(config, Mapping) else find_config(config)
        data, source = (read_config(file), str(file)) if file else (plain(config, "the config"), "the config")
        of_the_grid = {key: value for key, value in overrides.items() if key.partition(".")[0] == "grid"}
        others = {key: value for key, value in overrides.items() if key not in of_the_grid}
        return cls(overridden(data, of_the_grid, source), others, source, file)

    @property
    def own_keys(self) -> _OwnKeys:
        return parse(_OwnKeys, self.data, self.source, typed=True)

    @property
    def default_name(self) -> str:
        """The name of its file, or of its algorithm if there is no file or an override replaces that."""
        algorithm = self.overrides.get("algorithm", None if self.file else self.data.get("algorithm"))
        if algorithm is None and self.file:
            return self.file.stem
        return short(str(algorithm or DEFAULT_ALGORITHM).rpartition(":")[2])

    def for_game(self, env: str, point: Overrides) -> dict[str, Any]:
        """Return one game's keys. The game's own replace the general ones, and the grid's replace both."""
        data = {key: value for key, value in self.data.items() if key not in _OwnKeys.model_fields}
        for changes in (as_dotted({GAMES: self.own_keys.games}), point):
            data = overridden(data, self._keys_for(env, changes), self.source)
        data = with_located_paths(data, [self.file.parent] if self.file else [], env)
        data = overridden(data, self._keys_for(env, self.overrides), self.source)
        for key, reason in _REFUSED_KEYS.items():
            if key in data:
                raise UserError(f"{self.source}: a benchmark's config cannot have {key!r}, since {reason}.")
        if "grid" in data:
            raise UserError(f"{self.source}: 'grid' belongs at the top. For one game, vary {GAMES}.GAME.KEY.")
        return data

    def _keys_for(self, env: str, changes: Overrides) -> Overrides:
        """Drop the dotted keys of other games, and take this game's out of their section."""
        kept = {}
        for key, value in changes.items():
            if key.partition(".")[0] != GAMES:
                kept[key] = value
                continue
            for dotted, inner in (as_dotted({key: value}) if key.count(".") < 2 else {key: value}).items():
                game, _, rest = dotted.removeprefix(GAMES).removeprefix(".").partition(".")
                if game and self._game_id(game) == env and rest:
                    kept[rest] = inner
        return kept

    def _game_id(self, name: str) -> str:
        with error_context(self.source, GAMES):
            return canonical_id(name)


@dataclass(frozen=True)
class BenchmarkRun:
    method: str
    task: Task
    seed: int
    plan: Plan


def _task_config(data: dict[str, Any], task: Task, fraction: float, source: str) -> dict[str, Any]:
    """Complete one game's keys to a training config that spends `fraction` of the task's budget."""
    # One thread each, so that a result does not depend on how many runs share a machine.
    data = {"threads": 1} | data | {"env": task.env, "options": task.options}
    if isinstance(evaluation := data.get("evaluation"), dict | None):
        data["evaluation"] = {"opponents": []} | (evaluation or {})  # the track gives the curve
    parsed = parse_config(data, source)
    cost_of_a_decision = 1 + mean_of(parsed.algorithm.simulations(parsed.settings))
    steps = max(round(fraction * task.steps / cost_of_a_decision), KEPT_POLICIES)
    return data | {"steps": steps, "keep_every": steps // KEPT_POLICIES}


def _check_plays_the_track(plan: Plan, task: Task, source: str) -> None:
    track, policy = find_track(task.track), untrained_policy(plan.setup)
    try:
        for board in track.boards:
            policy.for_game(track.game().with_options(board))
    except UserError:
        raise UserError(
            f"{source}: the network's weights depend on the board, so it cannot play other sizes. Use one "
            "that fits any board, such as lines, or choose the other tasks with --task."
        ) from None


def chosen_tasks(tasks: Sequence[Task], names: Sequence[str] | None) -> list[Task]:
    if names is None:
        return list(tasks)
    if not names:
        raise UserError("tasks is empty: name at least one, or leave it out for all")
    known = [task.name for task in tasks]
    for name in names:
        if text("a task's name", name) not in known:
            raise UserError(f"the suite has no task {name!r}. {suggestion(name, known)}")
    return [task for task in tasks if task.name in names]


def plan_runs(
    config: BenchmarkConfig,
    name: str,
    tasks: Sequence[Task],
    seeds: Sequence[int],
    fraction: float,
    folder: Path,
    here: bool,
) -> list[BenchmarkRun]:
    """Return the runs seed by seed, so that an interrupted benchmark has whole seeds.

    A config without a grid is one method, called `name`. `here` is the argument of `resolve`.
    """
    grid = config.own_keys.grid
    check_not_swept(config.overrides, grid, False, config.source)
    runs = []
    for number, (label, point) in enumerate(combinations(grid, len(seeds), config.source)):
        method_folder = folder / folder_name(number, label) if grid else folder
        for task in tasks:
            source = f"{config.source}, {f'at the point {label} and ' if grid else ''}on the task {task.name}"
            data = _task_config(config.for_game(task.env, point), task, fraction, source)
            for seed in seeds:
                run_folder, run_data = (
                    RunFolder(method_folder / task.name / f"seed-{seed}"),
                    data | {"seed": seed},
                )
                if run_folder.config.exists():
                    run_data = resumed_config(run_folder, run_data, {}, source)
                plan = resolve(run_data, source, run_folder, {}, here)
                runs.append(BenchmarkRun(label or name, task, seed, plan))
            _check_plays_the_track(runs[-1].plan, task, source)
    return sorted(runs, key=lambda run: run.seed)
