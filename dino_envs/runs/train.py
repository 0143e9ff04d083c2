"""`train`: from a config's name to a finished run folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dino_envs.arena.printing import print_standings
from dino_envs.arena.result import store_result
from dino_envs.arena.tournament import tournament
from dino_envs.common.errors import UserError, flag, keywords, require
from dino_envs.common.files import PathLike
from dino_envs.common.imports import decides_trust, may_import
from dino_envs.common.terminal import printable, say
from dino_envs.common.workers import Workers
from dino_envs.runs.callbacks import Callback, as_callbacks
from dino_envs.runs.config_files import plain
from dino_envs.runs.overrides import Overrides, check_not_shadowed_by_variants, check_order, with_arguments

if TYPE_CHECKING:
    from dino_envs.runs.plan import Plan


@decides_trust
def train(
    config: PathLike | Mapping[str, Any],
    out: PathLike | None = None,
    *,
    steps: int | None = None,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    jobs: int = 1,
    ray: str | None = None,
    allow_imports: bool = False,
    callbacks: Any = (),
    quiet: bool = False,
) -> Path:
    """Train a policy from a config and rank it against the evaluation's opponents, as `dino-envs train` does.

    Args:
        config: A YAML file, a run folder, the name of a shipped config, or a dict. In a dict, and in
            `overrides`, a class may stand for `algorithm` or `network.kind`.
        out: The run folder. By default it is a new folder in `runs/`.
        steps: The number of steps to train for, in place of the config's `steps`.
        seed: The training seed, in place of the config's `seed`. If the config lists `seeds`, only this seed
            is trained.
        overrides: Config values to replace, by dotted key, such as `{"ppo.epochs": 4}`.
        resume: Whether to continue from the run's last checkpoint.
        jobs: The number of processes among which the runs of a sweep are shared.
        ray: The Ray cluster on which to train the runs of a sweep: `local`, `auto` or an address.
        allow_imports: Whether code that a config or a policy names as `module:Name` may be imported.
        callbacks: One callback or a list of them. Each is a `Callback`, or a function of `(run, metrics)`
            that stands for `on_log`.
        quiet: Whether to leave out the progress bar and the printed results.

    Returns:
        The run folder, which also works as an agent's name.

    Raises:
        UserError: If an argument or the config is invalid, which is found before any work starts, or if
            training fails, as when the loss becomes NaN.
        KeyboardInterrupt: After Ctrl-C or SIGTERM, once a checkpoint has been saved.
    """
    resume = flag("resume", resume)
    quiet = flag("quiet", quiet)
    workers = Workers(jobs, ray)
    callbacks = as_callbacks(callbacks)
    given = _given_overrides(overrides, steps, seed)

    require("Training", "torch", "safetensors")
    from dino_envs.runs.grid import is_sweep, resolve_sweep
    from dino_envs.runs.plan import open_job, resolve
    from dino_envs.runs.sweep import run_sweep

    job = open_job(config, out, given, resume)
    if "games" in job.data and "env" not in job.data:
        raise UserError(
            f"{job.source} names no env, since it is a config for a suite. Use dino-envs benchmark."
        )
    if is_sweep(job.data):
        sweep = resolve_sweep(job.data, job.source, job.folder, job.overrides, here=workers.ray is None)
        run_sweep(sweep, workers, callbacks, quiet)
        return job.folder.path
    if workers != Workers():
        raise UserError(
            "--jobs and --ray apply only to a sweep, which is a config that lists seeds or a grid. "
            "Leave them out for a single run."
        )
    plan = resolve(job.data, job.source, job.folder, job.overrides)
    if not job.folder.config.exists():
        check_not_shadowed_by_variants(given, plan.config, job.source)
    _train_and_rank(plan, callbacks, quiet)
    return job.folder.path


def _given_overrides(overrides: Any, steps: int | None, seed: int | None) -> Overrides:
    given = plain(keywords("overrides", overrides), "the overrides")
    check_order(given, "the overrides")
    given = with_arguments(given, plain({"steps": steps, "seed": seed}, "the overrides"))
    if seed is not None:  # it asks for one run, whatever seeds the config lists
        if given.get("seeds"):
            raise UserError("--seed asks for one run, and the override 'seeds' for several. Keep one.")
        given["seeds"] = []
    return given


def _train_and_rank(plan: "Plan", callbacks: Sequence[Callback], quiet: bool) -> None:
    from dino_envs.runs.loop import train_here
    from dino_envs.runs.sweep import draw_curves

    folder, evaluation = plan.folder, plan.evaluation
    if not quiet:
        what = f"{plan.config['algorithm']} on {plan.setup.game.id} for {plan.setup.steps:,} steps"
        say(printable(f"Training {what} in {folder.path}"))
    train_here(plan, callbacks, show_progress=not quiet)
    draw_curves({folder.path.resolve().name: [folder.path]}, folder)
    if evaluation.final_episodes and evaluation.opponents:
        result = tournament(
            evaluation.game.id,
            [folder.path, *evaluation.opponents],
            evaluation.final_episodes,
            options=evaluation.game.options,
            progress=not quiet,
            allow_imports=may_import(),
        )
        store_result(result, folder.tournament)
        if not quiet:
            print_standings(result)
    if not quiet:
        say(printable(f"The policy is in {folder.path}, which works as an agent's name."))
