"""The training loop: iterate, evaluate, log and checkpoint, one stage after another."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from dino_envs.algorithms.errors import DivergedError, gpu_memory_for
from dino_envs.algorithms.setup import Setup, mean_of
from dino_envs.common import stopping
from dino_envs.common.errors import UserError, brief
from dino_envs.common.schema import parse
from dino_envs.common.stopwatch import stopwatch
from dino_envs.common.terminal import progress_bar
from dino_envs.envs.torch_modes import float32_by_default
from dino_envs.policies.devices import find_device, own_generators, seed_generators
from dino_envs.policies.networks.layers import runs_in_parts
from dino_envs.policies.provenance import UNTRAINED, Aids, Provenance, note_time
from dino_envs.policies.run_files import kept_file, kept_steps
from dino_envs.policies.threads import cpu_threads
from dino_envs.runs.callbacks import Callback, RunView
from dino_envs.runs.checkpoint import Progress, checkpoint_tensors, restore_checkpoint, save_checkpoint
from dino_envs.runs.metrics import MetricsLog, Row, best_effort, write_metrics
from dino_envs.runs.plan import Plan, Stage
from dino_envs.runs.resuming import check_resumable


def threads_of(setup: Setup) -> contextlib.AbstractContextManager[None]:
    """Return the context that gives a run its threads."""
    return cpu_threads(setup.threads, by_rows=runs_in_parts(setup.architecture.network))


@contextlib.contextmanager
def own_torch_state(setup: Setup) -> Iterator[None]:
    """Give a run its own threads, modes and global generators, and the caller's back afterwards."""
    devices = {device := find_device(setup.device), torch.device(setup.games_device)}
    with (
        threads_of(setup),
        own_generators(),
        torch.inference_mode(False),
        float32_by_default(),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        seed_generators(setup.seed, devices)
        yield


LOG_ROWS = 200  # in a run, beside those of its evaluations


def _as_metrics(reported: Any) -> Row:
    """What `iterate` returned, as numbers under their full names."""
    try:
        return {name if "/" in name else f"train/{name}": float(value) for name, value in reported.items()}
    except (AttributeError, TypeError, ValueError):
        raise UserError(f"iterate should return a dict of numbers by name, not {brief(reported)}") from None


class Run:
    """The training of one stage. It picks up from the folder's checkpoint, if there is one."""

    def __init__(self, stage: Stage, callbacks: Sequence[Callback] = ()) -> None:
        self.stage = stage
        self.folder = stage.folder
        self.callbacks = callbacks
        self.algorithm = stage.algorithm.started(stage.settings, stage.setup)
        self.is_resumed = self.folder.checkpoint.exists()
        if self.is_resumed:
            self.progress = restore_checkpoint(self.folder, stage.config, self.algorithm)
        else:
            checkpoint_tensors(self.algorithm)  # to refuse what cannot be kept before any work
            start = stage.setup.start
            self.progress = Progress(before=UNTRAINED if start is None else Provenance.of_facts(start.facts))
        self.saved_steps = self.algorithm.steps
        self.view = RunView(self.folder.path, stage.config, self.algorithm)
        self._latest_scores = ""  # for the progress bar

    @property
    def is_finished(self) -> bool:
        return self.algorithm.steps >= self.stage.setup.steps or self.view.is_stopped

    def checkpoints(self, show_progress: bool) -> Iterator[None]:
        """Train until it is finished or asked to stop, and yield after each checkpoint but the last."""
        for callback in self.callbacks:
            callback.on_start(self.view)
        try:
            with contextlib.closing(MetricsLog(self.folder.metrics_csv, self.progress.history)) as log:
                yield from self._loop(log, show_progress)
        except UserError as error:
            message = f"{str(error).rstrip('.')}."
            if self.saved_steps:
                message += f" The checkpoint at step {self.saved_steps:,} is intact: continue with --resume."
            raise UserError(message) from error
        finally:
            for callback in self.callbacks:
                callback.on_end(self.view)

    def _loop(self, log: MetricsLog, show_progress: bool) -> Iterator[None]:
        last_save = time.monotonic()
        self._drop_later_policies()
        if self.algorithm.steps == 0:
            self._keep_policy(since=-1)
            if not self.progress.history and (scores := self._evaluate()):
                log.add(self._clocks() | scores)
        with progress_bar("Training", self.stage.setup.steps, self.algorithm.steps, show_progress) as update:
            while not self.is_finished and not stopping.requested.is_set():
                steps_before = self.algorithm.steps
                metrics = self._iterate()
                if steps_before == 0:  # many attributes first appear now
                    checkpoint_tensors(self.algorithm)
                self._keep_policy(since=steps_before)
                self._evaluate_and_log(log, metrics, since=steps_before)
                if time.monotonic() - last_save >= self.stage.config["checkpoint_seconds"]:
                    self._save(is_last=False)
                    yield
                    last_save = time.monotonic()
                update(self.algorithm.steps, self._latest_scores)
            self._save(is_last=True)

    def _iterate(self) -> Row:
        algorithm = self.algorithm
        steps_before = algorithm.steps
        with stopwatch() as spent:
            algorithm.reseed()
            metrics = _as_metrics(algorithm.iterate())
        if algorithm.steps <= steps_before:
            raise UserError("iterate should add the number of decisions that it learned from to self.steps")
        if algorithm.policy.first_not_finite() or not math.isfinite(metrics.get("train/loss", 0.0)):
            raise DivergedError
        self.progress.seconds += spent.seconds
        self.progress.cpu_seconds += spent.cpu_seconds
        speed = (algorithm.steps - steps_before) / max(spent.seconds, 1e-6)
        return metrics | {"time/steps_per_second": speed}

    def _is_due(self, every: int, since: int) -> bool:
        """Whether the run has passed a multiple of `every` since that step, or has just finished."""
        return self.algorithm.steps // every > since // every or self.is_finished

    def _evaluate_and_log(self, log: MetricsLog, metrics: Row, since: int) -> None:
        scores = self._evaluate() if self._is_due(self.stage.evaluation.every, since) else {}
        log_every = max(self.stage.setup.steps // LOG_ROWS, 1)
        if scores or self._is_due(log_every, since):
            row = self._clocks() | scores | metrics
            log.add(row)
            for callback in self.callbacks:
                callback.on_log(self.view, dict(row))

    def _evaluate(self) -> Row:
        evaluation = self.stage.evaluation
        with stopwatch() as spent:
            scores = evaluation.scores_of(self.algorithm.policy)
        self.progress.seconds += spent.seconds
        self._latest_scores = "  ".join(
            f"{label} {scores[f'eval/{label}']:.2f}" for label in evaluation.opponent_labels
        )
        return scores

    def _clocks(self) -> Row:
        return {
            "steps": self.algorithm.steps,
            "time/seconds": self.progress.seconds,
            "time/cpu_seconds": self.progress.cpu_seconds,
        }

    def _save_policy(self, file: Path) -> None:
        """Save the policy with the facts of its training so far."""
        policy, config, steps = self.algorithm.policy, self.stage.config, self.algorithm.steps
        trained_on = [variant.game.options for variant in self.stage.setup.variants]
        simulations = mean_of(self.algorithm.simulations(self.stage.settings), self.algorithm.progress)
        own = Provenance(
            total_steps=steps,
            total_simulations=round(steps * simulations),
            cpu_seconds=self.progress.cpu_seconds,
            trained_on=trained_on,
            **dict(parse(Aids, self.algorithm.aids(), "what aids returns")),
        )
        facts = {"algorithm": config["algorithm"], "steps": steps, "seed": config["seed"]}
        if temperature := self.stage.evaluation.temperature:
            facts["temperature"] = temperature
        facts |= self.progress.before.followed_by(own).totals()
        # The time goes in a file of its own, so that the same seed gives a policy of the same bytes.
        policy.facts = {name: value for name, value in facts.items() if name != "cpu_seconds"}
        policy.write(file)
        policy.facts = facts
        if facts["cpu_seconds"] is not None:
            with best_effort():
                note_time(self.folder.path, policy.digest(), facts["cpu_seconds"])

    def _keep_policy(self, since: int) -> None:
        """Save the policy under each multiple of `keep_every` that the run has passed since that step."""
        every = self.stage.config["keep_every"]
        if not every:
            return
        first = (since // every + 1) * every
        last = min(self.algorithm.steps, self.stage.setup.steps)
        for step in range(first, last + 1, every):
            self._save_policy(kept_file(self.folder.path, step))

    def _drop_later_policies(self) -> None:
        """Delete the policies that a killed run kept after its last checkpoint, to train them again."""
        for step in kept_steps(self.folder.path):
            if step > self.algorithm.steps:
                with best_effort():
                    kept_file(self.folder.path, step).unlink()

    def _save(self, is_last: bool) -> None:
        save_checkpoint(self.folder, self.stage.config, self.algorithm, self.progress)
        self.saved_steps = self.algorithm.steps
        if is_last:
            self.algorithm.policy.check_savable()
        # Windows cannot replace these while somebody reads them, and the next save makes up for that.
        with contextlib.nullcontext() if is_last else best_effort():
            write_metrics(self.folder, self.progress.history)
            self._save_policy(self.folder.policy)
        for callback in self.callbacks:
            callback.on_save(self.view)


_KEYS_THAT_TAKE_MEMORY = "num_envs, the algorithm's batch_size or the network's size"


def _describe(stages: Sequence[Stage]) -> None:
    """Write each stage's config and facts, starting with the last, whose folder holds the others."""
    for stage in reversed(stages):
        stage.folder.describe(stage.config, stage.setup.game.options, stage.facts)


def training(plan: Plan, callbacks: Sequence[Callback], show_progress: bool) -> Iterator[Run]:
    """Train a plan's stages in order, and yield the run in progress after each of its checkpoints."""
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
