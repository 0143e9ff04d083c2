"""`benchmark`: train and evaluate one config on every task of a suite."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dino_envs.benchmarking import suites
from dino_envs.benchmarking.scores import SuiteResult
from dino_envs.benchmarking.tasks import Task
from dino_envs.common import stopping
from dino_envs.common.errors import UserError, flag, keywords, real_number, require, text, whole_number
from dino_envs.common.files import PathLike, as_path, check_writable, read_bytes
from dino_envs.common.formats import MAX_JSON_BYTES, Content, Format, read_json, write_json
from dino_envs.common.imports import decides_trust, may_import
from dino_envs.common.output import write_output
from dino_envs.common.schema import listed
from dino_envs.common.terminal import printable, say
from dino_envs.common.workers import Workers
from dino_envs.leaderboard.evaluation import evaluate
from dino_envs.leaderboard.submissions import file_stem
from dino_envs.policies.provenance import provenance_in
from dino_envs.policies.run_files import POLICY_FILE, kept_file
from dino_envs.runs.callbacks import Callback, RunView
from dino_envs.runs.config_files import plain
from dino_envs.runs.folder import RunFolder, default_folder
from dino_envs.runs.overrides import check_order

if TYPE_CHECKING:
    from dino_envs.benchmarking.plan import BenchmarkConfig, BenchmarkRun

REQUEST, REQUEST_FILE = Format("benchmark"), "benchmark.json"
EVALUATIONS = "evaluations"  # in a run's folder, with a file for each evaluated policy
LAST_EVALUATION = "last.json"
CURVE_POLICIES = (1, 2, 4, 7)  # of the ten that a run keeps
CURVE_EPISODES = 0.25  # as a part of those that the last policy plays
MAX_SEEDS = 100


@dataclass
class _Evaluator(Callback):
    """Evaluates a run's policies once it has finished, in the process and the folder that trained them."""

    method: str
    seed: int
    task: Task
    fraction: float

    def on_save(self, run: RunView) -> None:
        if run.steps < run.config["steps"]:
            return
        for multiple in CURVE_POLICIES:
            policy = kept_file(run.path, multiple * run.config["keep_every"])
            training = provenance_in(policy)
            # In a very short run, one rollout passes several of these steps.
            if training is not None and training.steps < run.steps:
                self._evaluate(policy, run.path / EVALUATIONS / f"{training.steps}.json", CURVE_EPISODES)
        self._evaluate(run.path / POLICY_FILE, run.path / EVALUATIONS / LAST_EVALUATION, 1)

    def _evaluate(self, policy: Path, out: Path, part: float) -> None:
        if out.exists() or stopping.requested.is_set():
            return
        evaluate(
            policy,
            self.task.track,
            name=f"{self.method} seed-{self.seed}",
            method=self.method,
            episodes=math.ceil(part * self.fraction * self.task.episodes),
            out=out,
            allow_imports=may_import(),
        )


def _request(config: "BenchmarkConfig", name: str, suite: str, fraction: float) -> Content:
    """Return what has to stay the same when a benchmark is resumed."""
    from dino_envs.runs.config import HARDWARE_KEYS

    def method_in(keys: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in keys.items() if key not in HARDWARE_KEYS}

    keys = {"config": method_in(config.data), "overrides": method_in(config.overrides)}
    return {"suite": suite, "name": name, "fraction": fraction, **keys}


def _claim(folder: RunFolder, request: Content, resume: bool) -> None:
    """Refuse a folder that is in use, unless it holds this very benchmark and is to be resumed."""
    file = folder.path / REQUEST_FILE
    if folder.is_free():
        check_writable(file)
        return
    if not (resume and file.exists()):
        mend = "Choose another --out" + (", or continue it with --resume" if file.exists() else "")
        raise UserError(f"{folder.path} already exists, and is never overwritten. {mend}.")
    begun = read_json(file, REQUEST)
    for key, value in request.items():
        if begun.get(key) != value:
            raise UserError(
                f"cannot resume {folder.path}: it began with another {key}, which {file} shows. "
                "Only the seeds, the tasks and the hardware may change."
            )


def _gather_results(runs: Sequence["BenchmarkRun"], folder: Path) -> list[Path]:
    """Copy each last evaluation to `results`, where a leaderboard can read it, and return all evaluations."""
    for run in runs:
        last = run.plan.folder.path / EVALUATIONS / LAST_EVALUATION
        point = run.plan.folder.path.relative_to(folder).parts[:-2]
        name = "-".join([*(point or [file_stem(run.method)]), f"seed-{run.seed}"])
        write_output(folder / "results" / run.task.track / f"{name}.json", read_bytes(last, MAX_JSON_BYTES))
    return [run.plan.folder.path / EVALUATIONS for run in runs]


@decides_trust
def benchmark(
    config: PathLike | Mapping[str, Any],
    out: PathLike | None = None,
    *,
    suite: str | suites.Suite = suites.DEFAULT_SUITE,
    seeds: int = 5,
    name: str | None = None,
    tasks: Sequence[str] | None = None,
    fraction: float = 1.0,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    jobs: int = 1,
    ray: str | None = None,
    allow_imports: bool = False,
    quiet: bool = False,
) -> SuiteResult | dict[str, SuiteResult]:
    """Train and evaluate a config on a suite's tasks, as `dino-envs benchmark` does.

    It ends by writing tables and curves that set the method beside the suite's baselines.

    Args:
        config: A YAML file, the name of a shipped config, or a dict. It is a training config without `env`,
            `options` and `steps`, which the tasks set. Keys that differ by game go under `games`.
        out: The folder for the runs, the results and the report. By default it is a new folder in `runs/`.
        suite: A `Suite`, or its id.
        seeds: The number of training seeds.
        name: The method's name. By default it is that of the config's file, or of the algorithm if the config
            is a dict or `overrides` replace the algorithm.
        tasks: The names of the tasks to play. Without all of them, there is no headline score.
        fraction: The part of the steps and of the episodes to use. Below 1, the result is marked as partial.
        overrides: Config values to replace, by dotted key, such as `{"ppo.epochs": 4}`.
        resume: Whether to continue in `out`, where the same call began. It may now have more seeds or tasks.
        jobs: The number of processes among which the runs are shared.
        ray: The Ray cluster on which to train and evaluate: `local`, `auto` or an address.
        allow_imports: Whether code that the config names as `module:Name` may be imported.
        quiet: Whether to leave out the progress and the printed tables.

    Returns:
        The method's `SuiteResult`. A config with a `grid` gives a dict of them, by the names of its points.

    Raises:
        UserError: If an argument or the config is invalid, which is found before any work starts, or if
            training fails.
        KeyboardInterrupt: After Ctrl-C or SIGTERM, once every run that had begun is saved.
    """
    chosen = suite if isinstance(suite, suites.Suite) else suites.suite(suite)
    workers = Workers(jobs, ray)
    resume, quiet = flag("resume", resume), flag("quiet", quiet)
    fraction = real_number("fraction", fraction, 1e-6, 1)
    seed_numbers = range(chosen.first_seed, chosen.first_seed + whole_number("seeds", seeds, 1, MAX_SEEDS))
    given = plain(keywords("overrides", overrides), "the overrides")
    check_order(given, "the overrides")

    require("A benchmark", "torch", "safetensors", "matplotlib")
    from dino_envs.benchmarking.plan import BenchmarkConfig, chosen_tasks, plan_runs
    from dino_envs.runs.parallel import train_all

    played = chosen_tasks(chosen.tasks, None if tasks is None else listed(tasks))
    keys = BenchmarkConfig.of(config, given)
    has_grid = bool(keys.own_keys.grid)
    if has_grid and name is not None:
        raise UserError("a grid's methods are named after its points: leave out --name")
    name = keys.default_name if name is None else text("name", name)
    folder = default_folder(file_stem(name), resume) if out is None else RunFolder(as_path(out))
    request = _request(keys, name, chosen.id, fraction)
    _claim(folder, request, resume)
    runs = plan_runs(keys, name, played, seed_numbers, fraction, folder.path, here=workers.ray is None)

    with folder.locked():
        write_json(folder.path / REQUEST_FILE, REQUEST.stamped(**request))
        if not quiet:
            say(printable(f"Training and evaluating {len(runs)} runs in {folder.path}"))
        evaluators = [_Evaluator(run.method, run.seed, run.task, fraction) for run in runs]
        train_all([run.plan for run in runs], workers, (), quiet, evaluators)
        results = chosen.report(_gather_results(runs, folder.path), folder.path, quiet=quiet)
    return results if has_grid else results[name]
