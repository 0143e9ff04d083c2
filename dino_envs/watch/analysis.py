"""Go through a recorded episode with a search, and find what each move cost."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dino_envs.agents.base import Analysis, Context, Contexts, part_of
from dino_envs.agents.names import build_agent
from dino_envs.agents.words import words_of
from dino_envs.arena.replay import Replay
from dino_envs.common.errors import UserError
from dino_envs.common.terminal import print_table, printable, progress_bar, say
from dino_envs.engine.game import Game

DEFAULT_AGENTS = ("champion-v1:200", "mcts:2000")  # the first that plays the game
SLIGHT = 0.005  # a cost that is not worth listing


@dataclass(frozen=True)
class Verdict:
    """On one step. Chances are the mover's expected share of the win, by what it could see."""

    step: int  # from 1
    seat: int
    played: int
    best: int
    chances: float  # after the best move
    cost: float
    policy: np.ndarray


@dataclass(frozen=True)
class Review:
    replay: Replay
    agent: str
    states: np.ndarray
    verdicts: list[Verdict]

    def costliest(self, count: int) -> list[Verdict]:
        costly = (each for each in self.verdicts if each.cost >= SLIGHT)
        return sorted(costly, key=lambda each: -each.cost)[:count]

    def names(self, verdict: Verdict) -> tuple[str, str]:
        """Of the move that was played, and of the best."""
        game, (before, after) = self.replay.game(), self.states[verdict.step - 1 : verdict.step + 1]
        played = words_of(game).narrate(before, verdict.played, after)[0]
        return played, game.action_name(before, verdict.best)


def _analyst(name: str | None, game: Game) -> tuple[str, Any]:
    if name is not None:
        agent = build_agent(name, game, 0)
        if not callable(getattr(agent, "analyse", None)) or getattr(agent, "simulations", None) == 0:
            raise UserError(
                f"{name} cannot weigh moves: give an agent that searches, such as {DEFAULT_AGENTS[0]}"
            )
        return name, agent
    try:
        return _analyst(DEFAULT_AGENTS[0], game)
    except UserError:
        return _analyst(DEFAULT_AGENTS[1], game)


def _worth(agent: Any, observation: np.ndarray, actions: list[int], context: Context) -> np.ndarray:
    """Each action gets a whole search of its own, on the same draws, so neither is judged more closely."""
    masks, rows = np.eye(agent.game.num_actions, dtype=np.int8)[actions], np.zeros(len(actions), np.int64)
    return agent.analyse(observation[rows], masks, part_of(context, rows)).value


def _look(agent: Any, observation: np.ndarray, mask: np.ndarray, context: Context) -> Analysis:
    view = agent.analyse(observation, mask, context)
    if view.visits is None:
        raise UserError(f"{agent!r} cannot weigh moves: give an agent that searches")
    if getattr(agent, "memory", None) is not None:  # only acting moves a memory on
        agent.act(observation, np.eye(mask.shape[1], dtype=np.int8)[mask.argmax(axis=1)], context)
    return view


def review(replay: Replay, agent: str | None = None, progress: bool = False) -> Review:
    game, states = replay.game(), replay.states()
    if not replay.actions:
        raise UserError("the record has no moves to analyse")
    (name, analyst), contexts, verdicts = _analyst(agent, game), Contexts(1, game.players), []
    with progress_bar("Analysing", len(replay.actions), show=progress) as update:
        for step, played in enumerate(replay.actions, start=1):
            state = states[step - 1 : step]
            observation, context = game.observe(state), contexts.next(state["player"], 0)
            view = _look(analyst, observation, game.legal_actions(state), context)
            best, chances, cost = int(view.policy[0].argmax()), float(view.value[0]), 0.0
            if best != played:
                with_best, with_played = _worth(analyst, observation, [best, played], context).tolist()
                best = best if with_best > with_played else played
                chances, cost = max(with_best, with_played), max(with_best - with_played, 0)
            verdicts.append(
                Verdict(step, int(state["player"][0]), played, best, chances, cost, view.policy[0])
            )
            update(step)
    return Review(replay, name, states, verdicts)


def print_review(found: Review, count: int) -> None:
    costliest, players = found.costliest(count), found.replay.players
    if not costliest:
        say(printable(f"{found.agent} finds no move that cost anything."))
        return
    print_table(
        printable(f"The moves that cost most, by {found.agent}. Chances are the mover's share of the win."),
        ["step", "mover", "played", "better", "chances with it", "cost"],
        (
            [
                each.step,
                f"player_{each.seat} ({players[each.seat]})",
                *found.names(each),
                f"{each.chances:.2f}",
                f"{each.cost:.2f}",
            ]
            for each in costliest
        ),
        names=4,
    )
    game = found.replay.game()
    for each in costliest:
        say(f"Before step {each.step}: {game.position(found.states[each.step - 1])}")
