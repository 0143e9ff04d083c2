"""A method's scores on a suite: the headline, its interval, its curves, and comparisons with others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from dino_envs.arena.display import with_interval
from dino_envs.arena.standings import Row
from dino_envs.arena.stats.intervals import Interval, mean_margin
from dino_envs.benchmarking.tasks import Task
from dino_envs.common import tabular
from dino_envs.common.errors import UserError, brief
from dino_envs.common.formats import Content, Format
from dino_envs.common.schema import Number, Schema, Weight, Whole
from dino_envs.common.terminal import printable

SCORES = Format("suite scores")
NO_FIGURE = "-"


class SeedScores(Schema):
    """One training seed on one task. The scores are those of the track."""

    name: str
    score: Number  # of its last policy
    curve: list[tuple[Whole, Number]]  # the steps and the score of each policy that states its steps
    cpu_minutes: Weight | None


class TaskScores(Schema):
    seeds: Annotated[list[SeedScores], Field(min_length=1)]
    deal_margin: Weight  # of their mean score: the part of its interval that more episodes would shrink


class MethodScores(Schema):
    """All that is kept of a method's evaluations. It is what a file of scores holds."""

    model_config = {"extra": "ignore"}
    name: str
    suite: str
    tasks: dict[str, TaskScores]
    caveats: list[str] = []  # a few words each, to stand beside the name
    warnings: list[str] = []  # whole sentences


class Curve(NamedTuple):
    budget_spent: np.ndarray  # as a fraction
    mean: np.ndarray
    margin: np.ndarray  # of a 95% interval over seeds


@dataclass(frozen=True, repr=False)
class SuiteResult:
    """A method's result on a suite. Printing it shows its row of the table.

    Every score is on the suite's scale, where `random` is 0 and `expert` is 1. Intervals are 95% confidence
    intervals, over training seeds and deals.

    Attributes:
        stored: Internal: the scores on the tracks.
        tasks: The suite's `Task`s, in the order of the columns of `scores`.
    """

    stored: MethodScores
    tasks: Sequence[Task]

    @property
    def name(self) -> str:
        """The method's name."""
        return self.stored.name

    @property
    def caveats(self) -> list[str]:
        """What keeps the result from being compared as it is, such as `"partial"` or `"over budget"`."""
        return self.stored.caveats

    @property
    def partial(self) -> bool:
        """Whether the method played only some of the episodes, as it does with a `fraction`."""
        return "partial" in self.caveats

    @property
    def played(self) -> list[Task]:
        """The tasks on which the method has results."""
        return [task for task in self.tasks if task.name in self.stored.tasks]

    @property
    def scores(self) -> np.ndarray:
        """Each seed's score on each task, `(seeds, tasks)`, as rliable takes them. A missing task has NaN."""
        seeds = len(self._seeds_on(self.played[0]))
        return np.stack(
            [self._scores_on(task) if task in self.played else np.full(seeds, np.nan) for task in self.tasks],
            axis=1,
        )

    @property
    def score(self) -> float:
        """The headline: the mean over all tasks and seeds. It is NaN if a task is missing."""
        return self.interval().value

    @property
    def score_low(self) -> float:
        """The lower end of the headline's interval."""
        return self.interval().low

    @property
    def score_high(self) -> float:
        """The upper end of the headline's interval."""
        return self.interval().high

    def _seeds_on(self, task: Task) -> list[SeedScores]:
        return self.stored.tasks[task.name].seeds

    def _scores_on(self, task: Task) -> np.ndarray:
        return task.scaled([seed.score for seed in self._seeds_on(task)])

    def interval(self, tasks: Sequence[Task] | None = None) -> Interval:
        """Return the mean score over some tasks, as a named tuple of `value`, `low` and `high`.

        Args:
            tasks: Some of the suite's `Task`s. The default is all of them.
        """
        tasks = self.tasks if tasks is None else tasks
        if any(task not in self.played for task in tasks):
            return Interval(math.nan, math.nan, math.nan)
        by_seed = np.mean([self._scores_on(task) for task in tasks], axis=0)
        deal_margins = [self.stored.tasks[task.name].deal_margin / task.unit for task in tasks]
        mean, margin = float(by_seed.mean()), math.hypot(*deal_margins) / len(tasks)
        return Interval(mean, mean - margin, mean + margin).widened(mean_margin(by_seed))

    def compare(self, other: "SuiteResult") -> dict[str, Any]:
        """Compare this method with another, on the tasks that both played.

        Args:
            other: A result on the same suite, such as one of its `baselines`.

        Returns:
            A dict whose keys also read as attributes. `difference` is how far this method scores above the
            other, with the interval `low` to `high`, and `told_apart` says whether that leaves out 0.
            `probability_of_improvement` is the chance that a seed of this method beats a seed of the other on
            a task chosen at random (Agarwal and others, 2021). `tasks` has the tasks' names.

        Raises:
            UserError: If `other` is not a result on the same suite, or shares no task with this one.
        """
        if not isinstance(other, SuiteResult) or other.stored.suite != self.stored.suite:
            raise UserError(f"compare takes another result on {self.stored.suite}, not {brief(other)}")
        tasks = [task for task in self.played if task in other.played]
        if not tasks:
            raise UserError(f"{self.name} and {other.name} played no task in common")
        ours, theirs = self.interval(tasks), other.interval(tasks)
        difference = ours.value - theirs.value
        margin = math.hypot(ours.high - ours.value, theirs.high - theirs.value)
        leads = [np.subtract.outer(self._scores_on(task), other._scores_on(task)) for task in tasks]
        return Row(
            first=self.name,
            second=other.name,
            difference=difference,
            low=difference - margin,
            high=difference + margin,
            told_apart=abs(difference) > margin,
            probability_of_improvement=float(np.mean((np.sign(leads) + 1) / 2)),
            tasks=[task.name for task in tasks],
        )

    def curve(self, tasks: Sequence[Task]) -> Curve | None:
        """Internal: return the mean score over some tasks against the budget spent, if it is known."""
        if any(
            task not in self.played or not all(seed.curve for seed in self._seeds_on(task)) for task in tasks
        ):
            return None
        lines = [
            [
                (np.array(seed.curve)[:, 0] / task.steps, task.scaled(np.array(seed.curve)[:, 1]))
                for seed in self._seeds_on(task)
            ]
            for task in tasks
        ]
        moments = [spent for seeds in lines for spent, _ in seeds]
        longest, latest_start = max(moments, key=max), max(map(min, moments))
        spent = np.unique(longest.clip(min=latest_start))
        by_seed = np.mean([[np.interp(spent, *line) for line in seeds] for seeds in lines], axis=0)
        return Curve(spent, by_seed.mean(axis=0), np.array([mean_margin(each) for each in by_seed.T]))

    def file_content(self) -> Content:
        """Internal: return what a file of scores holds."""
        return SCORES.stamped(**self.stored.model_dump())

    def __repr__(self) -> str:
        return f"<SuiteResult of {self.name!r} on {self.stored.suite}: {interval_text(self.interval())}>"

    def __str__(self) -> str:
        table = tabular.as_plain(*method_cells({self.name: self}))
        return "\n".join([table, *(printable(f"Warning: {each}") for each in self.stored.warnings)])

    def _repr_html_(self) -> str:
        return tabular.as_html(*method_cells({self.name: self}), notes=self.stored.warnings)


def interval_text(interval: Interval) -> str:
    return NO_FIGURE if math.isnan(interval.value) else with_interval(*interval, digits=2)


def score_text(score: float) -> str:
    return NO_FIGURE if math.isnan(score) else f"{score:z.2f}"


def with_caveats(label: str, result: SuiteResult) -> str:
    return f"{label} ({', '.join(result.caveats)})" if result.caveats else label


def method_cells(results: dict[str, SuiteResult]) -> tuple[list[str], list[list[str]]]:
    """Return the headings and cells of a table with a row for each method. `results` are by label."""
    tasks = next(iter(results.values())).tasks
    rows = []
    for label, result in results.items():
        seeds = (
            ", ".join(map(score_text, result.scores.mean(axis=1)))
            if result.played == list(tasks)
            else NO_FIGURE
        )
        by_task = map(score_text, result.scores.mean(axis=0))
        rows.append([with_caveats(label, result), interval_text(result.interval()), *by_task, seeds])
    return ["Method", "Score [95% interval]", *(task.name for task in tasks), "Each seed's score"], rows
