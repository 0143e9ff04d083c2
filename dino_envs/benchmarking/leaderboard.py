"""The suite's table, with which a leaderboard opens."""

from dataclasses import replace

from dino_envs.benchmarking.report import SCALE, best_first
from dino_envs.benchmarking.scores import method_cells
from dino_envs.benchmarking.suites import suite
from dino_envs.common.errors import UserError
from dino_envs.leaderboard.ranking import Leaderboard, SuiteTable


def with_suite(leaderboard: Leaderboard) -> Leaderboard:
    """Add the table of the methods that have results on the suite's tracks, if any do."""
    core = suite()
    try:
        results = core.results_of(entry for board in leaderboard.boards for entry in board.results)
    except UserError as error:
        return replace(leaderboard, left_out=[*leaderboard.left_out, f"the table of {core.id}: {error}"])
    if not results:
        return leaderboard
    explanation = f"{core.purpose} {SCALE} The score is the mean over the tasks, whose tracks follow."
    return replace(leaderboard, suite=SuiteTable(core.id, explanation, *method_cells(best_first(results))))
