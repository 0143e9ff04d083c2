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
    """What a callback is given."""

    path: Path  # the run folder
    config: dict[str, Any]  # with every default written out
    algorithm: "Algorithm"
    is_stopped: bool = False

    @property
    def policy(self) -> "Policy":
        return self.algorithm.policy

    @property
    def steps(self) -> int:
        return self.algorithm.steps

    def stop(self) -> None:
        """End the run early. It is saved and ranked as if its steps were spent."""
        self.is_stopped = True


class Callback:
    """Override any of these. Each run of a sweep calls them, in the process that trains it."""

    def on_start(self, run: RunView) -> None:
        """Before the first step, and again when a run resumes."""

    def on_log(self, run: RunView, metrics: dict[str, float]) -> None:
        """With each row of metrics.csv."""

    def on_save(self, run: RunView) -> None:
        """After each checkpoint."""

    def on_end(self, run: RunView) -> None:
        """Once training has ended, for whatever reason."""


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
