"""One training run: iterate, evaluate, log and checkpoint until the steps are spent."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from dino_envs.agents.names import build_agent
from dino_envs.agents.policy import PolicyAgent
from dino_envs.algorithms.base import DivergedError
from dino_envs.arena.episodes import play_episodes
from dino_envs.arena.seating import against
from dino_envs.common import stopping
from dino_envs.common.errors import UserError, brief
from dino_envs.common.terminal import progress_bar
from dino_envs.policies.devices import find_device, torch_threads
from dino_envs.policies.effort import NO_EFFORT, Effort, effort_of, note_time
from dino_envs.policies.locating import kept_file, kept_steps
from dino_envs.runs.callbacks import Callback, RunView
from dino_envs.runs.checkpoints import Progress, restore_checkpoint, save_checkpoint
from dino_envs.runs.metrics import MetricsLog, Row, dispensable
from dino_envs.runs.plan import Plan, check_same_run

VALIDATION_SEED = 2**31 - 1  # for evaluation during a run; no track or default tournament uses it
LOG_ROWS = 200  # in a run, beside those of its evaluations


class Run:
    """Picks up from the folder's checkpoint, if there is one."""

    def __init__(self, plan: Plan, callbacks: Sequence[Callback] = ()) -> None:
        self.plan, self.callbacks = plan, callbacks
        torch.manual_seed(plan.setup.seed)
        self.algorithm = plan.algorithm(plan.settings, plan.setup)
        self.is_resumed = plan.folder.checkpoint.exists()
        before = NO_EFFORT if plan.setup.start is None else effort_of(plan.setup.start.facts)
        self.progress = (
            restore_checkpoint(plan, self.algorithm) if self.is_resumed else Progress(before=before)
        )
        self.saved_steps = self.algorithm.steps
        self.view = RunView(plan.folder.path, plan.config, self.algorithm)

    @property
    def is_finished(self) -> bool:
        return self.algorithm.steps >= self.plan.setup.steps or self.view.is_stopped

    def checkpoints(self, show_progress: bool) -> Iterator[None]:
        """Train until it is finished or asked to stop, and yield after each checkpoint."""
        for callback in self.callbacks:
            callback.on_start(self.view)
        try:
            with contextlib.closing(MetricsLog(self.plan.folder.metrics, self.progress.history)) as log:
                yield from self._loop(log, show_progress)
        except UserError as error:
            kept = f"The checkpoint at step {self.saved_steps:,} is intact: continue with --resume."
            raise UserError(
                f"{str(error).rstrip('.')}. {kept if self.saved_steps else ''}".strip()
            ) from error
        finally:
            for callback in self.callbacks:
                callback.on_end(self.view)

    def _loop(self, log: MetricsLog, show_progress: bool) -> Iterator[None]:
        plan, algorithm, note = self.plan, self.algorithm, ""
        log_every, last_save = max(plan.setup.steps // LOG_ROWS, 1), time.monotonic()
        self._drop_later_policies()
        if algorithm.steps == 0:
            self._keep_policy(since=-1)
            if not self.progress.history and (scores := self._evaluate()):
                log.add(self._clocks() | scores)
        with progress_bar("Training", plan.setup.steps, algorithm.steps, show_progress) as update:
            while not self.is_finished and not stopping.requested.is_set():
                before, metrics = algorithm.steps, self._iterate()
                self._keep_policy(since=before)
                every, scores = plan.evaluation.every, {}
                if algorithm.steps // every > before // every or self.is_finished:
                    scores = self._evaluate()
                    names = [name for name in plan.evaluation.opponents if f"eval/{name}" in scores]
                    note = "  ".join(f"{name} {scores[f'eval/{name}']:.2f}" for name in names)
                if scores or algorithm.steps // log_every > before // log_every or self.is_finished:
                    row = self._clocks() | scores | metrics
                    log.add(row)
                    for callback in self.callbacks:
                        callback.on_log(self.view, dict(row))
                if time.monotonic() - last_save >= plan.config["checkpoint_seconds"]:
                    self._save()
                    yield
                    last_save = time.monotonic()
                update(algorithm.steps, note)
            self._save()

    def _clocks(self) -> Row:
        times = {"time/seconds": self.progress.seconds, "time/cpu_seconds": self.progress.cpu_seconds}
        return {"steps": self.algorithm.steps, **times}

    def _iterate(self) -> Row:
        algorithm, before = self.algorithm, self.algorithm.steps
        started, cpu_started = time.monotonic(), time.process_time()
        algorithm.reseed()
        reported = algorithm.iterate()
        try:
            metrics = {
                name if "/" in name else f"train/{name}": float(value) for name, value in reported.items()
            }
        except (AttributeError, TypeError, ValueError):
            raise UserError(f"iterate should return numbers by name, not {brief(reported)}") from None
        if algorithm.steps <= before:
            raise UserError("iterate should add the decisions that it learned from to self.steps")
        if algorithm.policy.first_not_finite() or not math.isfinite(metrics.get("train/loss", 0.0)):
            raise DivergedError
        seconds = max(time.monotonic() - started, 1e-6)
        self.progress.seconds += seconds
        self.progress.cpu_seconds += time.process_time() - cpu_started
        return metrics | {"time/steps_per_second": (algorithm.steps - before) / seconds}

    def _evaluate(self) -> Row:
        """The mean share of the win against a table of each opponent. Shaping has no part in it."""
        evaluation, started, scores = self.plan.evaluation, time.monotonic(), {}
        games = {"": evaluation.game} | {f" on {label}": game for label, game in evaluation.variants.items()}
        for where, game in games.items():
            fixtures = against(0, 1, game.players, evaluation.episodes)
            learner = PolicyAgent(self.algorithm.policy.for_game(game, "the policy"))
            for name in evaluation.opponents:
                opponent = build_agent(name, game, 0)
                episodes = play_episodes(game, {0: learner, 1: opponent}, fixtures, VALIDATION_SEED).episodes
                for episode in (each for each in episodes if each.forfeit_seat is not None):
                    offender = name if episode.lineup[episode.forfeit_seat or 0] else "the policy"
                    raise UserError(f"in an evaluation, {offender} {episode.forfeit_cause}")
                shares = [episode.shares[episode.lineup.index(0)] for episode in episodes]
                scores[f"eval/{name}{where}"] = float(np.mean(shares))
        self.progress.seconds += time.monotonic() - started
        return scores

    def _save_policy(self, file: Path) -> None:
        """With the facts of its training so far."""
        policy, config, steps = self.algorithm.policy, self.plan.config, self.algorithm.steps
        options = [variant.game.options for variant in self.plan.setup.variants]
        own = Effort(total_steps=steps, cpu_seconds=self.progress.cpu_seconds, trained_on=options)
        facts = {"algorithm": config["algorithm"], "steps": steps, "seed": config["seed"]}
        facts |= (self.progress.before + own).model_dump()
        policy.facts = {name: value for name, value in facts.items() if name != "cpu_seconds"}
        policy.save(file)
        policy.facts = facts
        if facts["cpu_seconds"] is not None:
            with dispensable():
                note_time(self.plan.folder.path, policy.digest(), facts["cpu_seconds"])

    def _keep_policy(self, since: int) -> None:
        """Under each multiple of `keep_every` that the run has passed since that step."""
        if every := self.plan.config["keep_every"]:
            for step in range(
                (since // every + 1) * every, min(self.algorithm.steps, self.plan.setup.steps) + 1, every
            ):
                self._save_policy(kept_file(self.plan.folder.path, step))

    def _drop_later_policies(self) -> None:
        """A kill can leave some that were kept after the last checkpoint."""
        for step in kept_steps(self.plan.folder.path):
            if step > self.algorithm.steps:
                kept_file(self.plan.folder.path, step).unlink()

    def _save(self) -> None:
        save_checkpoint(self.plan, self.algorithm, self.progress)
        self.saved_steps = self.algorithm.steps
        self._save_policy(self.plan.folder.policy)
        for callback in self.callbacks:
            callback.on_save(self.view)


@contextlib.contextmanager
def _own_torch_state(plan: Plan) -> Iterator[None]:
    """A run neither depends on nor changes its caller's generators, threads and modes."""
    device = find_device(plan.setup.device)
    cuda_devices = range(torch.cuda.device_count()) if device.type == "cuda" else []
    with (
        torch_threads(plan.setup.threads),
        torch.random.fork_rng(cuda_devices),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        yield


def training(plan: Plan, callbacks: Sequence[Callback], show_progress: bool) -> Iterator[Run]:
    """Carry out a plan in its folder. It yields the run after each checkpoint, a first stage's too."""
    folder = plan.folder
    with stopping.deferred(), folder.locked():
        check_same_run(plan)
        if not folder.checkpoint.exists():
            folder.describe(plan.config, plan.setup.game.options, plan.overrides)
        if plan.first_stage and not folder.checkpoint.exists():
            for stage in training(plan.first_stage, callbacks, show_progress):
                yield stage
            if stopping.requested.is_set():
                return
            start = stage.algorithm.policy.for_game(plan.setup.game, "the first stage")
            plan = replace(plan, setup=replace(plan.setup, start=start))
        with _own_torch_state(plan):
            run = Run(plan, callbacks)
            if run.is_resumed:  # only now, so that a checkpoint that is refused changes nothing
                folder.describe(plan.config, plan.setup.game.options, plan.overrides)
            for _ in run.checkpoints(show_progress):
                yield run
        yield run


def train_here(plan: Plan, callbacks: Sequence[Callback] = (), show_progress: bool = False) -> list[Row]:
    """Train to the end, and return the metrics. A request to stop raises KeyboardInterrupt, once saved."""
    *_, run = training(plan, callbacks, show_progress)
    if not run.is_finished or run.plan.folder != plan.folder:
        raise KeyboardInterrupt(f"Saved at step {run.algorithm.steps:,}. Continue with --resume.")
    return run.progress.history
