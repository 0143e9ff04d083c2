"""Carry out a plan in its folder: one stage after another, each starting from the policy of the last."""

import contextlib
from collections.abc import Iterator, Sequence

from dino_envs.algorithms.errors import gpu_memory_for
from dino_envs.common import stopping
from dino_envs.runs.callbacks import Callback
from dino_envs.runs.plan import Plan, Stage
from dino_envs.runs.resuming import check_resumable
from dino_envs.runs.run import Run
from dino_envs.runs.torch_state import own_torch_state

_KEYS_THAT_TAKE_MEMORY = "num_envs, the algorithm's batch_size or the network's size"


def _describe(stages: Sequence[Stage]) -> None:
    """The last stage first: its folder is the run's own, and holds those of the others."""
    for stage in reversed(stages):
        stage.folder.describe(stage.config, stage.setup.game.options, stage.facts)


def training(plan: Plan, callbacks: Sequence[Callback], show_progress: bool) -> Iterator[Run]:
    """Yields the run of the stage in progress after each of its checkpoints."""
    with stopping.deferred(), contextlib.ExitStack() as locks:
        locks.enter_context(plan.folder.locked())
        # Asked again under the lock: another process, or a lost node of a cluster, may have trained since.
        stages = plan.stages[plan.folder.current_stage(len(plan.stages)) :]
        for stage in stages:
            check_resumable(stage.folder, stage.config, stage.setup.game)
        if not stages[0].folder.checkpoint.exists():
            _describe(stages)
        for stage in stages[:-1]:
            locks.enter_context(stage.folder.locked())

        run = None
        for stage in stages:
            if run is not None:
                if stopping.requested.is_set():
                    return
                stage = stage.starting_from(run.algorithm.policy)
            with own_torch_state(stage.setup), gpu_memory_for("the run", _KEYS_THAT_TAKE_MEMORY):
                run = Run(stage, callbacks)
                if run.is_resumed:  # only now, so that a checkpoint that is refused changes nothing
                    _describe(stages)
                for _ in run.checkpoints(show_progress):
                    yield run
            yield run


def is_complete(plan: Plan, run: Run) -> bool:
    return run.folder == plan.folder and run.is_finished


def train_here(plan: Plan, callbacks: Sequence[Callback] = (), show_progress: bool = False) -> None:
    """Train to the end. A request to stop raises KeyboardInterrupt, once saved."""
    for run in training(plan, callbacks, show_progress):  # noqa: B007  (only the last one is kept in memory)
        pass
    if not is_complete(plan, run):
        raise KeyboardInterrupt(f"Saved at step {run.algorithm.steps:,}. Continue with --resume.")
