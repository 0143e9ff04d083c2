"""Your own code, called as a run trains."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dino_envs.common.errors import UserError, brief, suggestion
from dino_envs.common.schema import listed

if TYPE_CHECKING:
    from dino_envs.algorithms.base import Algorithm
    from dino_envs.policies.policy import Policy


@dataclass
class RunView:
    """A run in progress, as a `Callback` sees it.

    Attributes:
        path: The run folder. While an earlier stage trains, it is that stage's folder.
        config: The config as a dict, with every default written out.
        algorithm: The `Algorithm` that is training.
        is_stopped: Whether `stop` has been called.
    """

    path: Path
    config: dict[str, Any]
    algorithm: "Algorithm"
    is_stopped: bool = False

    @property
    def policy(self) -> "Policy":
        """The `Policy` that is being trained."""
        return self.algorithm.policy

    @property
    def steps(self) -> int:
        """The number of decisions that the learner has made so far."""
        return self.algorithm.steps

    def stop(self) -> None:
        """End training early. The run is saved and ranked as if it had trained all its steps.

        In a run with several stages, only the current stage ends.
        """
        self.is_stopped = True


class Callback:
    """The base class for your own code that `train` calls during a run. Override any of the methods.

    Every stage of a run, and every run of a sweep, calls the methods in the process that trains it.
    """

    def on_start(self, run: RunView) -> None:
        """Called before the first step, and again whenever the run is resumed.

        Args:
            run: The run in progress.
        """

    def on_log(self, run: RunView, metrics: dict[str, float]) -> None:
        """Called for each row of `metrics.csv`, except for the evaluation at step 0.

        Args:
            run: The run in progress.
            metrics: The row's values by name, such as `steps` and `train/loss`.
        """

    def on_save(self, run: RunView) -> None:
        """Called after each checkpoint is written.

        Args:
            run: The run in progress.
        """

    def on_end(self, run: RunView) -> None:
        """Called once training has ended, even if it was interrupted or failed.

        Args:
            run: The run that has ended.
        """


@dataclass
class _OnLog(Callback):
    function: Callable[[RunView, dict[str, float]], Any]

    def on_log(self, run: RunView, metrics: dict[str, float]) -> None:
        self.function(run, metrics)


_HOOKS = [name for name in vars(Callback) if name.startswith("on_")]


def as_callbacks(given: Any) -> Sequence[Callback]:
    """One callback, several, or None. A plain function stands for `on_log`."""
    if given is None:
        return []
    return [_as_callback(each) for each in listed(given)]


def _as_callback(given: Any) -> Callback:
    if isinstance(given, Callback):
        _check_hooks(given)
        return given
    if isinstance(given, type) or not callable(given):
        raise UserError(
            f"a callback is a dino_envs.Callback or a function of (run, metrics), not {brief(given)}"
        )
    return _OnLog(given)


def _check_hooks(callback: Callback) -> None:
    for name in dir(callback):
        if name.startswith("on_") and name not in _HOOKS and callable(getattr(callback, name)):
            raise UserError(
                f"{type(callback).__name__}.{name} would never be called. {suggestion(name, _HOOKS)}"
            )
