"""From a config's name to a finished run folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dino_envs.arena.report import print_standings
from dino_envs.arena.tournament import tournament
from dino_envs.common.errors import UserError, flag, keywords, require
from dino_envs.common.files import PathLike, as_path
from dino_envs.common.terminal import printable, say
from dino_envs.common.trust import decides_trust
from dino_envs.common.workers import Workers
from dino_envs.runs.callbacks import as_callbacks
from dino_envs.runs.config_files import CONFIG_FILE, find_config, overridden, plain, read_config
from dino_envs.runs.folder import RunFolder, default_folder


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
    """What `dino-envs train` does. Returns the run folder, which is also an agent's name.

    `config` is a YAML file, a run folder, a shipped config's name or a dict. `out` is the run folder, by
    default a new one in runs/. `steps`, `seed` and the dotted keys of `overrides` replace the config's; in
    those and in a dict, a class may stand for a network's kind or the algorithm. `resume` continues from the
    last checkpoint. `jobs` and `ray` share out a sweep. Code that is named as module:Name is imported only
    with `allow_imports`. `callbacks` are `Callback`s, or functions of (run, metrics). `quiet` prints nothing.
    Bad input raises `UserError` before any work. Ctrl-C and SIGTERM save, then raise KeyboardInterrupt.
    """
    resume, quiet = flag("resume", resume), flag("quiet", quiet)
    workers, callbacks = Workers(jobs, ray), as_callbacks(callbacks)
    data, source, folder = _config_and_folder(config, out, resume)
    changes = keywords("overrides", overrides)
    changes |= {} if steps is None else {"steps": steps}
    changes |= {} if seed is None else {"seed": seed, "seeds": []}
    # In their order, so that a new value for a whole section comes after an old one for a key in it.
    earlier = {key: value for key, value in folder.claim(resume).items() if key not in changes}
    changes = earlier | plain(changes, "the overrides")
    source += " with its overrides" if changes else ""
    data = overridden(data, changes, source)

    require("Training", "torch", "safetensors")
    from dino_envs.runs.plan import resolve
    from dino_envs.runs.run import train_here
    from dino_envs.runs.sweep import draw_curves, run_sweep

    if data.get("seeds") or data.get("grid"):
        run_sweep(data, source, folder, changes, workers, callbacks, quiet)
        return folder.path
    if workers != Workers():
        raise UserError("--jobs and --ray share out the runs of a config that lists seeds or a grid")
    plan = resolve(data, source, folder, changes)
    if not quiet:
        what = f"{plan.config['algorithm']} on {plan.setup.game.id} for {plan.setup.steps:,} steps"
        say(printable(f"Training {what} in {folder.path}"))
    history = train_here(plan, callbacks, show_progress=not quiet)
    draw_curves({folder.path.resolve().name: [history]}, folder)
    evaluation = plan.evaluation
    if evaluation.final_episodes and evaluation.opponents:
        result = tournament(
            evaluation.game.id,
            [folder.path, *evaluation.opponents],
            evaluation.final_episodes,
            options=evaluation.game.options,
            out=folder.tournament,
            progress=not quiet,
            allow_imports=allow_imports,
        )
        if not quiet:
            print_standings(result)
    if not quiet:
        say(printable(f"The policy is in {folder.path}, which works as an agent's name."))
    return folder.path


def _config_and_folder(
    config: Any, out: PathLike | None, resume: bool
) -> tuple[dict[str, Any], str, RunFolder]:
    if isinstance(config, Mapping):
        data, source, name = plain(config, "the config"), "the config", "run"
    else:
        file = find_config(config)
        data, source = read_config(file), str(file)
        name = file.resolve().parent.name if file.name == CONFIG_FILE else file.stem
        if out is None and resume and file.name == CONFIG_FILE and RunFolder(file.parent).facts.exists():
            out = file.parent
    return data, source, default_folder(name, resume) if out is None else RunFolder(as_path(out))
