"""What a suite is, and ours. A released one never changes: a change is a new version."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dino_envs.benchmarking.report import print_report, write_report
from dino_envs.benchmarking.results import suite_results
from dino_envs.benchmarking.scores import SCORES, MethodScores, SuiteResult
from dino_envs.benchmarking.tasks import CORE, CORE_TUNING, Task
from dino_envs.common.errors import UserError, flag, one_of, require, text
from dino_envs.common.files import PathLike, as_path, check_writable
from dino_envs.common.formats import read_json
from dino_envs.common.registry import versioned
from dino_envs.common.schema import listed, parse
from dino_envs.leaderboard.claims import read_evaluation
from dino_envs.leaderboard.entries import Entry
from dino_envs.leaderboard.ranking import result_files

BASELINES = Path(__file__).with_name("baselines")
DEFAULT_SUITE = "core-v0"


@dataclass(frozen=True)
class Suite:
    """A fixed set of tasks, on which a method gets one score.

    Attributes:
        id: The suite's name, such as `"core-v0"`.
        tasks: Its `Task`s.
        first_seed: The first training seed. Further seeds count up from it.
        purpose: A sentence that says what the suite is for.
    """

    id: str
    tasks: tuple[Task, ...]
    first_seed: int
    purpose: str

    @property
    def baselines(self) -> dict[str, SuiteResult]:
        """The `SuiteResult` of each of our baselines, by name."""
        files = sorted((BASELINES / self.id).glob("*.json"))
        stored = [parse(MethodScores, read_json(file, SCORES), f"{file} is damaged") for file in files]
        return {scores.name: SuiteResult(scores, self.tasks) for scores in stored}

    def results_of(self, entries: Iterable[Entry]) -> dict[str, SuiteResult]:
        """Internal: return the result of each method that has entries on the suite's tracks."""
        return suite_results(self.id, self.tasks, entries)

    def report(
        self, results: Any, out: PathLike | None = None, *, quiet: bool = False
    ) -> dict[str, SuiteResult]:
        """Score evaluations that you made yourself, and write the tables and curves beside the baselines'.

        Evaluations with the same `method` are one method, and those that also have the same `name` are one
        seed. A seed's evaluation with the most steps gives its score, and any others give its curve.

        Args:
            results: Files that `evaluate` wrote, or their folders. Those of other tracks are ignored.
            out: The folder for the tables and curves. Without it, nothing is written or printed.
            quiet: Whether to leave out the printed tables.

        Returns:
            The `SuiteResult` of each method, by name.

        Raises:
            UserError: If no file is of the suite, or a method has more seeds on one task than on another.
        """
        quiet = flag("quiet", quiet)
        if out is not None:
            require("A suite's report", "matplotlib")
            check_writable(as_path(out) / "table.md")
        found = self.results_of(Entry.of(read_evaluation(file)) for file in result_files(listed(results)))
        if not found:
            tracks = ", ".join(task.track for task in self.tasks)
            raise UserError(f"none of those results is on a track of {self.id}, which are {tracks}")
        if out is not None:
            write_report(found, self.baselines, as_path(out))
            if not quiet:
                print_report(found, self.baselines, as_path(out))
        return found


SUITES = {
    each.id: each
    for each in (
        Suite(DEFAULT_SUITE, CORE, 0, "The benchmark: five tasks with fixed budgets, and one score."),
        Suite(
            "core-tuning-v0",
            CORE_TUNING,
            100,
            "The same tasks on other seeds and deals, for choosing settings.",
        ),
    )
}


def suite(name: str = DEFAULT_SUITE) -> Suite:
    """Return a suite of the benchmark.

    Args:
        name: `"core-v0"` for results to report, or `"core-tuning-v0"` for choosing settings.

    Returns:
        The `Suite`, with its tasks and its baselines.

    Raises:
        UserError: If there is no such suite.
    """
    return SUITES[one_of("suite", versioned(text("a suite's name", name)), SUITES)]
