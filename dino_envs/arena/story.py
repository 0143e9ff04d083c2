"""An episode as people are shown it: for each step, a position to look at and the events in words."""

from collections.abc import Sequence

import numpy as np

from dino_envs.agents.words import words_of
from dino_envs.engine.contract import TRUNCATED, State
from dino_envs.engine.game import Game


def end_of_stage(game: Game, before: State, after: State) -> State | None:
    """Return the position at which a move ended a stage, such as one game of a match, if it did."""
    return game.spec.end_of_stage(before, after) if game.spec.end_of_stage else None


def shown_states(game: Game, states: np.ndarray) -> np.ndarray:
    """Return an episode's states, with each one that begins a new stage replaced by the end of the last."""
    shown = states.copy()
    for step in range(1, len(states)):
        if (ended := end_of_stage(game, states[step - 1], states[step])) is not None:
            shown[step] = ended
    return shown


def _ending(game: Game, last: np.ndarray) -> str:
    if not game.done(last)[0]:
        return "The record stops here, before the end of the episode."
    if last["status"][0] == TRUNCATED:
        return "The episode ran out of turns, which counts as a tie."
    winners = [f"player_{seat}" for seat in np.flatnonzero(game.shares(last)[0])]
    return f"{winners[0]} wins." if len(winners) == 1 else f"{' and '.join(winners)} share the win."


def captions_of(
    game: Game, states: np.ndarray, actions: Sequence[int], forfeit: str | None
) -> list[list[str]]:
    """Return, for each state, the sentences that tell how it came about."""
    captions = [["The episode starts."]]
    for before, action, after in zip(states, actions, states[1:]):
        move, *consequences = words_of(game).narrate(before, action, after)
        captions.append([f"player_{before.player}: {move}", *consequences])
    captions[-1].append(forfeit or _ending(game, states[-1:]))
    return captions
