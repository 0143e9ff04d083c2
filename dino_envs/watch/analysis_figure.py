"""An analysed episode as a figure: the winning chances over time, and the policy at its costliest moves."""

from typing import Any

import numpy as np

from dino_envs.common.errors import is_installed
from dino_envs.common.files import PathLike
from dino_envs.engine.game import Game
from dino_envs.envs.rendering import draw
from dino_envs.render.figures import new_figure, plain, save_figure, tidy
from dino_envs.watch.analysis import Review, Verdict

BOARDS = 2
FAINTEST = 0.02  # the least probability that is drawn
POLICY, PLAYED, BETTER = "#1f64c8", "#d62728", "#0a7d33"


def _draw_chances(panel: Any, found: Review, game: Game, marked: list[Verdict]) -> None:
    """Each seat's at its own moves. With two players, one's are what the other's leave."""
    for seat, name in enumerate(found.replay.players):
        points = [
            (each.step, each.chances if each.seat == seat else 1 - each.chances)
            for each in found.verdicts
            if each.seat == seat or game.players == 2
        ]
        if game.done(found.states[-1:])[0]:
            points.append((len(found.states), game.shares(found.states[-1:])[0, seat]))
        panel.plot(*np.reshape(points, (-1, 2)).T, color=f"C{seat}", label=plain(f"player_{seat} ({name})"))
    for each in marked:
        panel.plot(each.step, each.chances, "o", color=f"C{each.seat}")
        panel.annotate(
            f"−{each.cost:.2f}", (each.step, each.chances), (0, 7), textcoords="offset points", ha="center"
        )
    title = plain(f"Winning chances by {found.agent}, with the costliest moves")
    panel.set(title=title, xlabel="step", ylabel="expected share of the win", ylim=(-0.03, 1.12))
    panel.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    tidy(panel)


def _draw_policy(panel: Any, found: Review, game: Game, verdict: Verdict) -> None:
    from matplotlib.patches import Rectangle

    state, (played, best) = found.states[verdict.step - 1], found.names(verdict)
    likely, targets = np.flatnonzero(verdict.policy >= FAINTEST).tolist(), {}
    if game.spec.picture is not None and is_installed("PIL"):
        picture = draw(game, state)
        targets = picture.targets
        panel.imshow(picture.pixels())
    else:
        panel.text(0, 1, plain(game.describe(state)), family="monospace", size=7, va="top")
    outlines = {verdict.played: PLAYED, verdict.best: BETTER}
    for action in {*likely, *outlines} & targets.keys():
        (left, top, right, bottom), odds = targets[action], float(verdict.policy[action])
        box = (left, top), right - left, bottom - top
        panel.add_patch(
            Rectangle(*box, fc=(POLICY, 0.1 + 0.45 * odds), ec=outlines.get(action, "none"), lw=2.5)
        )
        label = {"fc": "white", "ec": "none", "pad": 0.8, "alpha": 0.85}
        panel.text((left + right) / 2, bottom, f"{odds:.0%}", ha="center", va="bottom", size=7, bbox=label)
    others = (
        f"{game.action_name(state, each)} {verdict.policy[each]:.0%}"
        for each in likely
        if each not in targets
    )
    title = f"Step {verdict.step}, player_{verdict.seat}: {plain(played)}"
    better = f" (red)\nBetter: {plain(best)} (green)" if verdict.best != verdict.played else ""
    panel.set_title(title + better, size=10)
    panel.set(xticks=[], yticks=[], xlabel=plain(", ".join(others)), frame_on=False)


def draw_review(found: Review, count: int, path: PathLike) -> None:
    game, marked, figure = found.replay.game(), found.costliest(count), new_figure(13, 8.5)
    shown = marked[:BOARDS] or found.verdicts[:1]
    grid = figure.add_gridspec(2, len(shown), height_ratios=[2, 3])
    _draw_chances(figure.add_subplot(grid[0, :]), found, game, marked)
    for column, verdict in enumerate(shown):
        _draw_policy(figure.add_subplot(grid[1, column]), found, game, verdict)
    save_figure(figure, [path])
