"""The tables and the figure that set methods beside a suite's baselines."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dino_envs.arena.display import with_interval
from dino_envs.benchmarking.scores import SuiteResult, method_cells, score_text, with_caveats
from dino_envs.benchmarking.tasks import Task
from dino_envs.common import tabular
from dino_envs.common.files import write_file
from dino_envs.common.output import move_aside
from dino_envs.common.terminal import print_table, printable, say
from dino_envs.render.figures import add_legend, line_style, new_figure, save_figure, tidy

SCALE = "On each task, random scores 0 and expert scores 1."
FILES = [f"{name}.{suffix}" for name in ("table", "seeds") for suffix in ("tex", "md", "csv")]
FILES += ["curves.pdf", "curves.png", "curves.csv"]
PANELS_A_ROW = 3
Results = dict[str, SuiteResult]  # by label


def beside(results: Results, baselines: Results) -> Results:
    """Label the baselines as such, and put them after the user's methods."""
    return results | {f"baseline {name}": baseline for name, baseline in baselines.items()}


def best_first(results: Results) -> Results:
    """Sort by the headline. Methods that have none come last."""
    return dict(
        sorted(results.items(), key=lambda item: math.inf if math.isnan(item[1].score) else -item[1].score)
    )


def _task_names(results: Results) -> list[str]:
    return [task.name for task in next(iter(results.values())).tasks]


def _seed_rows(results: Results) -> Iterator[tuple[str, int, list[float]]]:
    """Yield each seed's method, its number from 1, and its headline followed by its score on each task."""
    for label, result in results.items():
        for number, scores in enumerate(result.scores, start=1):
            yield with_caveats(label, result), number, [float(scores.mean()), *scores.tolist()]


def seed_cells(results: Results) -> tuple[list[str], list[list[str]]]:
    rows = [[label, str(number), *map(score_text, scores)] for label, number, scores in _seed_rows(results)]
    return ["Method", "Seed", "Score", *_task_names(results)], rows


def _for_csv(numbers: Sequence[float]) -> list[float | None]:
    return [None if math.isnan(number) else round(float(number), 6) for number in numbers]


def _panels(result: SuiteResult) -> dict[str, Sequence[Task]]:
    return {"all": result.tasks} | {task.name: [task] for task in result.tasks}


def _table_csv(results: Results) -> str:
    rows = [
        [label, name, len(result.scores), *_for_csv(result.interval(tasks)), "; ".join(result.caveats)]
        for label, result in results.items()
        for name, tasks in _panels(result).items()
    ]
    return tabular.as_csv(["method", "task", "seeds", "score", "low", "high", "caveats"], rows)


def _seeds_csv(results: Results) -> str:
    rows = [[label, number, *_for_csv(scores)] for label, number, scores in _seed_rows(results)]
    return tabular.as_csv(["method", "seed", "score", *_task_names(results)], rows)


def _curves_csv(results: Results) -> str:
    rows = []
    for label, result in results.items():
        for name, tasks in _panels(result).items():
            for spent, mean, margin in zip(*result.curve(tasks) or ()):
                rows.append([label, name, *_for_csv([spent, mean, mean - margin, mean + margin])])
    return tabular.as_csv(["method", "task", "budget_spent", "score", "low", "high"], rows)


def _draw_method(axes: Any, result: SuiteResult, tasks: Sequence[Task], style: dict[str, str]) -> Any:
    """Draw a method's curve and each seed's last score. Return its line, or None if it has no curve."""
    curve = result.curve(tasks)
    if curve is None:
        return None
    percent, colour = 100 * curve.budget_spent, style["color"]
    columns = [result.tasks.index(task) for task in tasks]
    last_scores = result.scores[:, columns].mean(axis=1)
    axes.plot([percent[-1]] * len(last_scores), last_scores, "_", ms=7, color=colour, clip_on=False)
    line = axes.plot(percent, curve.mean, ms=3, clip_on=False, **style)[0]
    axes.fill_between(
        percent, curve.mean - curve.margin, curve.mean + curve.margin, color=colour, alpha=0.15, lw=0
    )
    return line


def plot_curves(results: Results, paths: Sequence[Path]) -> None:
    """Plot a panel for the headline and one for each task, with a line for each method."""
    panels = _panels(next(iter(results.values())))
    rows = math.ceil(len(panels) / PANELS_A_ROW)
    figure, lines = new_figure(3.4 * PANELS_A_ROW, 0.5 + 2.6 * rows), {}
    for place, (name, tasks) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, PANELS_A_ROW, place + 1)
        for level in (0, 1):
            axes.axhline(level, color="0.55", lw=0.8, ls="--")
        for number, (label, result) in enumerate(results.items()):
            if line := _draw_method(axes, result, tasks, line_style(number)):
                lines[with_caveats(label, result)] = line
        # A band over two seeds is so wide that it would flatten every curve, so the lines set the limits.
        heights = [height for line in axes.lines for height in line.get_ydata()]
        title = f"{name}, {tasks[0].steps / 1e6:g} million steps" if place else "Mean over the tasks"
        axes.set(
            title=title,
            xlabel="% of the budget",
            xlim=(0, None),
            ylim=(min(heights) - 0.1, max(heights) + 0.1),
        )
        if place % PANELS_A_ROW == 0:
            axes.set_ylabel("score (random 0, expert 1)")
        tidy(axes)
    add_legend(figure, lines, "Bands: 95% intervals over seeds. Ticks: each seed's last score.")
    save_figure(figure, paths)


def write_report(results: Results, baselines: Results, folder: Path) -> None:
    everyone = beside(results, baselines)
    ranked = best_first(everyone)
    move_aside(folder / name for name in FILES)  # all, so that two reports never mix
    for name, cells in (("table", method_cells(ranked)), ("seeds", seed_cells(ranked))):
        write_file(folder / f"{name}.tex", tabular.as_latex(*cells))
        write_file(folder / f"{name}.md", tabular.as_markdown(*cells))
    write_file(folder / "table.csv", _table_csv(ranked))
    write_file(folder / "seeds.csv", _seeds_csv(ranked))
    write_file(folder / "curves.csv", _curves_csv(everyone))
    plot_curves(everyone, [folder / "curves.pdf", folder / "curves.png"])


def _comparison(result: SuiteResult, label: str, other: SuiteResult) -> str:
    gap = result.compare(other)
    on_tasks = "" if len(gap["tasks"]) == len(result.tasks) else f" on {', '.join(gap['tasks'])}"
    verdict = "" if gap["told_apart"] else ", so they cannot be told apart"
    difference = with_interval(gap["difference"], gap["low"], gap["high"], 2)
    return (
        f"{result.name} less {label}{on_tasks}: {difference}{verdict}. "
        f"The probability of improvement is {gap['probability_of_improvement']:.2f}."
    )


def print_report(results: Results, baselines: Results, folder: Path) -> None:
    say()
    print_table("Each seed of yours.", *seed_cells(results))
    suite = next(iter(results.values())).stored.suite
    print_table(f"{suite}. {SCALE}", *method_cells(best_first(beside(results, baselines))))
    for result in results.values():
        for label, baseline in beside({}, baselines).items():
            if any(task in baseline.played for task in result.played):
                say(printable(_comparison(result, label, baseline)))
    for warning in dict.fromkeys(each for result in results.values() for each in result.stored.warnings):
        say(printable(f"Warning: {warning}"))
    say(printable(f"The tables (.tex, .md, .csv) and the curves (.pdf, .png, .csv) are in {folder}."))
