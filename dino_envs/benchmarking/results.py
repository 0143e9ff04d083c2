"""Gather evaluations on a suite's tracks into the scores of their methods."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from dino_envs.arena.seeds import Review, review_seeds
from dino_envs.arena.stats.ratings import Scores, Tallies
from dino_envs.benchmarking.scores import MethodScores, SeedScores, SuiteResult, TaskScores
from dino_envs.benchmarking.tasks import Task
from dino_envs.common.errors import UserError
from dino_envs.leaderboard.budget import Budget
from dino_envs.leaderboard.entries import Entry
from dino_envs.leaderboard.ranking import row_name
from dino_envs.leaderboard.tracks import ENTRANT

OVERSHOOT = 1.05  # of the budget, since a run stops only at the end of a rollout


def _budget(entry: Entry) -> Budget:
    return entry.claims.budget or Budget()


def _steps_spent(entry: Entry) -> int | None:
    budget = _budget(entry)
    return None if budget.steps is None else budget.steps + (budget.training_simulations or 0)


def _by_seed(entries: list[Entry]) -> list[list[Entry]]:
    """Group one method's entries on one track by their names. Each seed's are in the order of training."""
    seeds = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: _steps_spent(entry) or 0):
        seeds[entry.claims.agent].append(entry)
    for name, own in seeds.items():
        steps = [_steps_spent(entry) for entry in own]
        if len(own) > 1 and (None in steps or len(set(steps)) < len(steps)):
            raise UserError(
                f"{own[0].claims.track} has several results of {name!r} that their steps do not tell apart. "
                "Give each seed a name of its own, and each of a seed's policies its steps in the budget."
            )
    return [seeds[name] for name in sorted(seeds, key=lambda name: (len(name), name))]


def _seed_scores(entries: list[Entry]) -> SeedScores:
    last = entries[-1]
    curve = [(steps, entry.claims.score) for entry in entries if (steps := _steps_spent(entry)) is not None]
    return SeedScores(
        name=last.claims.agent, score=last.claims.score, curve=curve, cpu_minutes=_budget(last).cpu_minutes
    )


def _deal_margin(entries: list[Entry]) -> float:
    """Return the margin of the entries' mean score, as if they were one agent. They share their deals."""
    columns = zip(*((entry.lineups, entry.shares, entry.deals) for entry in entries))
    score = Scores(Tallies.of(*map(np.concatenate, columns)), [[ENTRANT]]).score(0)
    return round((score.high - score.low) / 2, 6)


def _check_terms(review: Review, task: Task, entry: Entry) -> None:
    """Note each way in which a seed's last policy was not trained or evaluated as the task says."""
    who, budget, steps = f"On {task.name}, {entry.claims.agent}", _budget(entry), _steps_spent(entry)
    if entry.claims.episodes_per_table < task.episodes:
        review.add(
            "partial", "A partial result played only some of the episodes, and is no result to report."
        )
    if steps is None:
        review.add("steps not stated", f"{who} does not state its steps. Declare them in its budget.")
    elif steps > OVERSHOOT * task.steps:
        review.add("over budget", f"{who} took {steps:,} steps, and the budget is {task.steps:,}.")
    if budget.held_out:
        review.add("trained on held-out options", f"{who} trained on other options than the task's.")
    if budget.simulations:
        review.add("searches in play", f"{entry.claims.agent} searched while it was evaluated.")


def _method_scores(suite: str, tasks: Sequence[Task], name: str, entries: list[Entry]) -> MethodScores:
    review, by_task = Review(), {}
    for task in tasks:
        seeds = _by_seed([entry for entry in entries if entry.claims.track == task.track])
        if not seeds:
            continue
        lasts = [seed[-1] for seed in seeds]
        by_task[task.name] = TaskScores(seeds=list(map(_seed_scores, seeds)), deal_margin=_deal_margin(lasts))
        for entry in lasts:
            _check_terms(review, task, entry)
        of_seeds = review_seeds(f"{name} on {task.name}", [entry.as_seed() for entry in lasts])
        review.caveats += of_seeds.caveats
        review.warnings += of_seeds.warnings

    counts = {task: len(scores.seeds) for task, scores in by_task.items()}
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{count} on {task}" for task, count in counts.items())
        raise UserError(f"{name} needs as many seeds on one task as on another, and has {listed}")
    if max(counts.values()) == 1 and any(_steps_spent(entry) != 0 for entry in entries):
        review.add("one seed", f"{name} has one seed, so its intervals leave out how training varies.")
    caveats, warnings = (list(dict.fromkeys(each)) for each in (review.caveats, review.warnings))
    return MethodScores(name=name, suite=suite, tasks=by_task, caveats=caveats, warnings=warnings)


def suite_results(suite: str, tasks: Sequence[Task], entries: Iterable[Entry]) -> dict[str, SuiteResult]:
    """Return the result of each method that has entries on the tasks' tracks, by its name."""
    tracks, methods = {task.track for task in tasks}, defaultdict(list)
    for entry in entries:
        if entry.claims.track in tracks:
            if not entry.claims.valid:
                raise UserError(
                    f"{entry.source} is invalid: its agent forfeited episodes. Evaluate it again."
                )
            methods[row_name(entry)].append(entry)
    return {
        name: SuiteResult(_method_scores(suite, tasks, name, own), tasks) for name, own in methods.items()
    }
