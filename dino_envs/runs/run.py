"""One training run: iterate, evaluate, log and checkpoint until the steps are spent."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator

import numpy as np

from dino_envs.agents.names import build_agent
from dino_envs.agents.policy import PolicyAgent
from dino_envs.algorithms.alphazero import AlphaZeroTrainer
from dino_envs.algorithms.base import Trainer, starting_policy
from dino_envs.algorithms.ppo import PpoTrainer
from dino_envs.arena.episodes import play_episodes
from dino_envs.arena.seating import against
from dino_envs.common.errors import UserError
from dino_envs.common.files import stamped
from dino_envs.common.terminal import progress_bar
from dino_envs.common.threads import available_cores
from dino_envs.policies.devices import keep_freed_memory, torch_threads
from dino_envs.policies.policy import read_tensors, write_tensors
from dino_envs.runs.config import Config
from dino_envs.runs.config_files import evaluation_game, evaluation_opponents
from dino_envs.runs.folder import RunFolder
from dino_envs.runs.metrics import MetricsLog, Row

TRAINERS: dict[str, type[Trainer]] = {"ppo": PpoTrainer, "alphazero": AlphaZeroTrainer}
VALIDATION_SEED = 2**31 - 1  # for evaluation during a run; no track or default tournament uses it
EVALUATIONS, LOG_ROWS = 10, 200  # in a run, unless the config says otherwise


@contextlib.contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM sets the event, so that the run can save. A second Ctrl-C cannot wait."""
    asked = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield asked
        return

    def handle(number: int, frame: object) -> None:
        if asked.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        asked.set()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class Run:
    """Picks up from the folder's checkpoint, if there is one."""

    def __init__(self, config: Config, folder: RunFolder) -> None:
        self.config, self.folder = config, folder
        tensors, saved = (
            read_tensors(folder.checkpoint, "checkpoint") if folder.checkpoint.exists() else ({}, {})
        )
        self.trainer = TRAINERS[config.algorithm](config, saved.get("steps", 0))
        if tensors:
            self.trainer.restore(tensors)
            self.trainer.policy.values = saved.get("values", self.trainer.values)
        elif config.start_from:
            self.trainer.start_from(starting_policy(config, self.trainer.policy.game))
        self.history: list[Row] = saved.get("history", [])
        self.seconds: float = saved.get("seconds", 0.0)
        self.saved_steps = self.trainer.steps
        self.game = evaluation_game(config)
        self.opponents = {name: build_agent(name, self.game, 0) for name in evaluation_opponents(config)}

    def train(self, show_progress: bool) -> None:
        keep_freed_memory()
        try:
            with (
                torch_threads(self.config.threads or available_cores()),
                contextlib.closing(MetricsLog(self.folder.metrics, self.history)) as log,
            ):
                self._loop(log, show_progress)
        except UserError as error:
            kept = f"The checkpoint at step {self.saved_steps:,} is intact: continue with --resume."
            raise UserError(
                f"{str(error).rstrip('.')}. {kept if self.saved_steps else ''}".strip()
            ) from error

    def _loop(self, log: MetricsLog, show_progress: bool) -> None:
        config, trainer, note = self.config, self.trainer, ""
        evaluate_every = config.evaluation.every or max(config.steps // EVALUATIONS, 1)
        log_every = max(config.steps // LOG_ROWS, 1)
        last_save = time.monotonic()
        with (
            _deferred_interrupt() as interrupted,
            progress_bar("Training", config.steps, trainer.steps, show_progress) as update,
        ):
            while trainer.steps < config.steps and not interrupted.is_set():
                before, started = trainer.steps, time.monotonic()
                metrics = trainer.iterate()
                trainer.check_finite(metrics)
                metrics["time/steps_per_second"] = (trainer.steps - before) / max(
                    time.monotonic() - started, 1e-6
                )
                scores = {}
                if (
                    trainer.steps // evaluate_every > before // evaluate_every
                    or trainer.steps >= config.steps
                ):
                    scores = self._evaluate()
                    note = "  ".join(f"{name} {score:.2f}" for name, score in scores.items())
                self.seconds += time.monotonic() - started
                if scores or trainer.steps // log_every > before // log_every:
                    evaluated = {f"eval/{name}": score for name, score in scores.items()}
                    log.add({"steps": trainer.steps, "time/seconds": self.seconds, **evaluated, **metrics})
                if time.monotonic() - last_save >= config.checkpoint_seconds:
                    self._save()
                    last_save = time.monotonic()
                update(trainer.steps, note)
            self._save()
        if trainer.steps < config.steps:
            raise KeyboardInterrupt(f"Saved at step {trainer.steps:,}. Continue with --resume.")

    def _evaluate(self) -> dict[str, float]:
        """The mean share of the win against a table of each opponent. Shaping has no part in it."""
        fixtures = against(0, 1, self.game.players, self.config.evaluation.episodes)
        scores = {}
        for name, opponent in self.opponents.items():
            played = play_episodes(
                self.game, {0: PolicyAgent(self.trainer.policy), 1: opponent}, fixtures, VALIDATION_SEED
            )
            scores[name] = float(
                np.mean([episode.shares[episode.lineup.index(0)] for episode in played.episodes])
            )
        return scores

    def _save(self) -> None:
        trainer = self.trainer
        facts = {"steps": trainer.steps, "seconds": self.seconds, "values": trainer.policy.values}
        header = stamped(
            "checkpoint", env=self.game.id, options=trainer.policy.game.options, history=self.history
        )
        write_tensors(self.folder.checkpoint, trainer.tensors(), header | facts)
        self.saved_steps = trainer.steps
        trainer.policy.save(self.folder.policy, steps=trainer.steps, seed=self.config.seed)
