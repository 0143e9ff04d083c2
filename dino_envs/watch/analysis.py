"""Go through a recorded episode with a search, and find what each move cost."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dino_envs.agents.base import Analysis
from dino_envs.agents.contexts import Context, Contexts, part_of
from dino_envs.agents.names import build_agent
from dino_envs.agents.words import words_of
from dino_envs.arena.replay import Replay
from dino_envs.common.errors import UserError
from dino_envs.common.terminal import print_table, printable, progress_bar, say
from dino_envs.engine.game import Game

DEFAULT_AGENTS = ("champion-v1:200", "mcts:2000")  # the first that plays the game
LEAST_COST = 0.005  # that is worth listing


@dataclass(frozen=True)
class Verdict:
    """What the analyst makes of one step. Chances are the mover's expected share of the win."""

    step: int  # from 1
    seat: int
    played: int
    best: int
    chances: float  # after the best move
    cost: float  # the chances that the played move gave away
    policy: np.ndarray  # the analyst's, by action


@dataclass(frozen=True)
class Review:
    replay: Replay
    agent: str
    states: np.ndarray
    verdicts: list[Verdict]

    def costliest(self, count: int) -> list[Verdict]:
        costly = [verdict for verdict in self.verdicts if verdict.cost >= LEAST_COST]
        return sorted(costly, key=lambda verdict: -verdict.cost)[:count]

    def names(self, verdict: Verdict) -> tuple[str, str]:
        """The names of the move that was played, and of the best one."""
        game = self.replay.game()
        before, after = self.states[verdict.step - 1], self.states[verdict.step]
        played = words_of(game).narrate(before, verdict.played, after)[0]
        return played, game.action_name(before, verdict.best)


def _build_analyst(name: str | None, game: Game) -> tuple[str, Any]:
    """The agent that judges the moves, with its name."""
    if name is None:
        champion, fallback = DEFAULT_AGENTS
        try:
            return _build_analyst(champion, game)
        except UserError:  # a user's own game has no champion
            return _build_analyst(fallback, game)
    agent = build_agent(name, game, 0)
    if not callable(getattr(agent, "analyse", None)) or getattr(agent, "simulations", None) == 0:
        raise UserError(
            f"{name} cannot weigh moves: give an agent that searches, such as {DEFAULT_AGENTS[0]}"
        )
    return name, agent


def _chances_after(agent: Any, observation: np.ndarray, actions: list[int], context: Context) -> np.ndarray:
    """Return the mover's chance of the win after each action.

    Each action gets a whole search of its own, on the same draws, so neither is judged more closely.
    """
    rows = np.zeros(len(actions), np.int64)  # the one position, once for each action
    masks = _masks_allowing(actions, agent.game)
    return agent.analyse(observation[rows], masks, part_of(context, rows)).value


def _masks_allowing(actions: list[int], game: Game) -> np.ndarray:
    """Return, for each action, a mask that allows only that one."""
    return np.eye(game.num_actions, dtype=np.int8)[actions]


def _search(agent: Any, observation: np.ndarray, mask: np.ndarray, context: Context) -> Analysis:
    view = agent.analyse(observation, mask, context)
    if view.visits is None:
        raise UserError(f"{agent!r} cannot weigh moves: give an agent that searches")
    if getattr(agent, "memory", None) is not None:
        # Only `act` updates a memory. With a single action allowed, it does not search again.
        agent.act(observation, _masks_allowing([int(mask.argmax())], agent.game), context)
    return view


def _judge(analyst: Any, game: Game, state: np.ndarray, context: Context, step: int, played: int) -> Verdict:
    """Compare the move that was `played` in one `state`, of shape (1,), with the analyst's choice."""
    observation = game.observe(state)
    view = _search(analyst, observation, game.legal_actions(state), context)
    seat, policy = int(state["player"][0]), view.policy[0]
    best = int(policy.argmax())
    if best == played:
        return Verdict(step, seat, played, best, float(view.value[0]), 0.0, policy)
    with_best, with_played = _chances_after(analyst, observation, [best, played], context).tolist()
    if with_best > with_played:
        return Verdict(step, seat, played, best, with_best, with_best - with_played, policy)
    return Verdict(step, seat, played, played, with_played, 0.0, policy)  # no worse, on a closer look


def review(replay: Replay, agent: str | None = None, progress: bool = False) -> Review:
    game, states = replay.game(), replay.states()
    if not replay.actions:
        raise UserError("the record has no moves to analyse")
    name, analyst = _build_analyst(agent, game)
    contexts = Contexts(1, game.players)
    verdicts = []
    with progress_bar("Analysing", len(replay.actions), show=progress) as update:
        for step, played in enumerate(replay.actions, start=1):
            state = states[step - 1 : step]
            context = contexts.next(state["player"], 0)
            verdicts.append(_judge(analyst, game, state, context, step, played))
            update(step)
    return Review(replay, name, states, verdicts)


def print_review(found: Review, count: int) -> None:
    costliest, players = found.costliest(count), found.replay.players
    if not costliest:
        say(printable(f"{found.agent} finds no move that cost anything."))
        return
    rows = []
    for verdict in costliest:
        mover = f"player_{verdict.seat} ({players[verdict.seat]})"
        played, better = found.names(verdict)
        rows.append([verdict.step, mover, played, better, f"{verdict.chances:.2f}", f"{verdict.cost:.2f}"])
    title = f"The moves that cost most, according to {found.agent}. Chances are the mover's share of the win."
    header = ["step", "mover", "played", "better", "chances with it", "cost"]
    print_table(printable(title), header, rows, names=4)
    game = found.replay.game()
    for verdict in costliest:
        say(f"Before step {verdict.step}: {game.position(found.states[verdict.step - 1])}")
