"""An analysed episode as a figure: the winning chances over time, and the policy at its costliest moves."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dino_envs.common.errors import is_installed
from dino_envs.common.files import PathLike
from dino_envs.engine.contract import State
from dino_envs.engine.game import Game
from dino_envs.envs.rendering import draw
from dino_envs.render.figures import new_figure, plain, save_figure, tidy
from dino_envs.watch.analysis import Review, Verdict

if TYPE_CHECKING:
    from dino_envs.render.canvas import Box

BOARDS = 2  # how many positions are drawn
FAINTEST = 0.02  # the least probability that is drawn
POLICY, PLAYED, BETTER = "#1f64c8", "#d62728", "#0a7d33"


def _draw_chances(panel: Any, found: Review, marked: list[Verdict]) -> None:
    for seat, name in enumerate(found.replay.players):
        steps = np.flatnonzero(~np.isnan(found.chances[:, seat]))
        panel.plot(
            steps, found.chances[steps, seat], color=f"C{seat}", label=plain(f"player_{seat} ({name})")
        )
    for verdict in marked:
        point = verdict.step - 1, verdict.chances
        panel.plot(*point, "o", color=f"C{verdict.seat}")
        panel.annotate(
            f"step {verdict.step}: −{verdict.cost:.2f}",
            point,
            (0, 7),
            textcoords="offset points",
            ha="center",
        )
    title = plain(f"Winning chances by {found.agent}, with the costliest moves")
    panel.set(title=title, xlabel="step", ylabel="expected share of the win", ylim=(-0.03, 1.12))
    panel.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    tidy(panel)


def _draw_position(panel: Any, game: Game, state: State) -> dict[int, "Box"]:
    """Draw the state as a picture, or else as text. Return where in the picture each action lies."""
    if game.spec.picture is None or not is_installed("PIL"):
        panel.text(0, 1, plain(game.describe(state)), family="monospace", size=7, va="top")
        return {}
    picture = draw(game, state)
    panel.imshow(picture.pixels())
    return picture.targets


def _mark_action(panel: Any, box: "Box", probability: float, outline: str) -> None:
    from matplotlib.patches import Rectangle

    left, top, right, bottom = box
    fill = POLICY, 0.1 + 0.45 * probability
    panel.add_patch(Rectangle((left, top), right - left, bottom - top, fc=fill, ec=outline, lw=2.5))
    label = {"fc": "white", "ec": "none", "pad": 0.8, "alpha": 0.85}
    panel.text((left + right) / 2, bottom, f"{probability:.0%}", ha="center", va="bottom", size=7, bbox=label)


def _draw_policy(panel: Any, found: Review, game: Game, verdict: Verdict) -> None:
    state = found.states[verdict.step - 1]
    targets = _draw_position(panel, game, state)
    outlines = {verdict.played: PLAYED, verdict.best: BETTER}
    not_in_the_picture = []
    for action, probability in enumerate(verdict.policy.tolist()):
        is_likely = probability >= FAINTEST
        if action in targets and (is_likely or action in outlines):
            _mark_action(panel, targets[action], probability, outlines.get(action, "none"))
        elif is_likely:
            not_in_the_picture.append(f"{game.action_name(state, action)} {probability:.0%}")

    played, best = found.names(verdict)
    title = f"Step {verdict.step}, player_{verdict.seat}: {plain(played)}"
    if verdict.best != verdict.played:
        title += f" (red)\nBetter: {plain(best)} (green)"
    panel.set_title(title, size=10)
    panel.set(xticks=[], yticks=[], xlabel=plain(", ".join(not_in_the_picture)), frame_on=False)


def draw_review(found: Review, count: int, path: PathLike) -> None:
    game = found.replay.game()
    marked = found.costliest(count)
    figure = new_figure(13, 8.5)
    shown = marked[:BOARDS] or found.verdicts[:1]
    grid = figure.add_gridspec(2, len(shown), height_ratios=[2, 3])
    _draw_chances(figure.add_subplot(grid[0, :]), found, marked)
    for column, verdict in enumerate(shown):
        _draw_policy(figure.add_subplot(grid[1, column]), found, game, verdict)
    save_figure(figure, [path])
