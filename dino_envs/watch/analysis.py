"""Go through a recorded episode with a search, and find what each move cost."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dino_envs.agents.base import Analysis
from dino_envs.agents.contexts import Context, Contexts, part_of
from dino_envs.agents.name_syntax import with_version
from dino_envs.agents.names import build_agent
from dino_envs.agents.words import words_of
from dino_envs.arena.replay import Replay
from dino_envs.common.errors import UserError
from dino_envs.common.terminal import print_table, printable, progress_bar, say
from dino_envs.engine.game import Game

DEFAULT_AGENTS = ("champion:200", "mcts:2000")  # the first that plays the game
LEAST_COST = 0.03  # below this, a difference may well be the search's noise
FOLLOWED_MOVES = 14  # of a line that is played out: two rounds of Dominance


@dataclass(frozen=True)
class Verdict:
    """What the analyst makes of one move. Chances are the mover's expected share of the win."""

    step: int  # from 1
    seat: int
    played: int
    best: int
    chances: float  # before the move, and so after the best one
    cost: float  # the chances that the played move gave away
    policy: np.ndarray  # the analyst's, by action


@dataclass(frozen=True)
class Review:
    replay: Replay
    agent: str
    states: np.ndarray
    verdicts: list[Verdict]
    chances: np.ndarray  # (states, seats). With over two seats, all but the mover's are NaN.

    def costliest(self, count: int) -> list[Verdict]:
        costly = [verdict for verdict in self.verdicts if verdict.cost]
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


class _Opinion(NamedTuple):
    """What the analyst thinks of a move at first sight, before it knows what followed."""

    policy: np.ndarray
    other: int  # the best of the moves that were not played, or the one that was if there is no other
    after_other: float  # the mover's chances
    after_played: float


def _search(analyst: Any, observation: np.ndarray, mask: np.ndarray, context: Context) -> Analysis:
    view = analyst.analyse(observation, mask, context)
    if view.visits is None:
        raise UserError(f"{analyst!r} cannot weigh moves: give an agent that searches")
    return view


def _first_opinion(analyst: Any, game: Game, state: np.ndarray, context: Context, played: int) -> _Opinion:
    """Weigh the move that was `played` in one `state`, of shape (1,), against the best other move."""
    observation, mask = game.observe(state), game.legal_actions(state)
    policy = _search(analyst, observation, mask, context).policy[0]
    merits = np.where(mask[0], policy, -np.inf)
    merits[played] = -1
    other = int(merits.argmax())
    # Each of the two gets a whole search of its own, on the same draws, so neither is judged more closely.
    twice, only_one = np.zeros(2, np.int64), np.eye(game.num_actions, dtype=np.int8)[[other, played]]
    chances = _search(analyst, observation[twice], only_one, part_of(context, twice)).value.tolist()
    if getattr(analyst, "memory", None) is not None:
        # Only `act` updates a memory. With a single action allowed, it does not search again.
        analyst.act(observation, only_one[1:], context)
    return _Opinion(policy, other, *chances)


def _has_no_luck(game: Game) -> bool:
    return game.spec.resolve is None and (game.spec.guess is None or game.spec.perfect_information)


def _chances_along_the_line(analyst: Any, game: Game, state: np.ndarray, action: int) -> float:
    """Return the mover's chances after `action` and some more moves, which the analyst makes for everyone."""
    seat, contexts = int(state["player"][0]), Contexts(1, game.players)
    for moves in itertools.count(1):
        state, _ = game.step(state, [action])
        if game.done(state)[0]:
            break
        context = contexts.next(state["player"], 0)
        view = _search(analyst, game.observe(state), game.legal_actions(state), context)
        if moves >= FOLLOWED_MOVES and state["player"][0] == seat:
            return float(view.value[0])
        action = int(view.policy[0].argmax())
    return float(game.shares(state)[0, seat])


def _verdict(
    analyst: Any, game: Game, state: np.ndarray, step: int, played: int, opinion: _Opinion, later: np.ndarray
) -> Verdict:
    """Judge a move with hindsight. `later` has the mover's chances after each later step, where known.

    A search that is too short may take a winning attack for a blunder. So a move is worth what the next
    position proved to be worth, and a move that looks better has to hold up when it is played out.
    """
    seat, after_other = int(state["player"][0]), opinion.after_other
    next_known = later[~np.isnan(later)][:1].tolist()
    if _has_no_luck(game) and not np.isnan(later[0]):
        after_played = vindicated = float(later[0])
    else:  # luck or a third player comes between, and may excuse a move but not condemn it
        after_played = opinion.after_played
        vindicated = max([after_played, *next_known])
    if _has_no_luck(game) and after_other - vindicated >= LEAST_COST and opinion.other != played:
        after_other = min(after_other, _chances_along_the_line(analyst, game, state, opinion.other))
    if opinion.other == played or after_other - vindicated < LEAST_COST:
        chances = after_played if opinion.other == played else max(after_played, after_other)
        return Verdict(step, seat, played, played, chances, 0.0, opinion.policy)
    return Verdict(step, seat, played, opinion.other, after_other, after_other - vindicated, opinion.policy)


def review(replay: Replay, agent: str | None = None, progress: bool = False) -> Review:
    """Search every position of a replay, and then judge its moves from the last to the first."""
    game, states, moves = replay.game(), replay.states(), len(replay.actions)
    if not moves:
        raise UserError("the record has no moves to analyse")
    name, analyst = _build_analyst(agent, game)
    contexts, chances = Contexts(1, game.players), np.full((moves + 1, game.players), np.nan)

    def note(index: int, movers_chances: float) -> None:
        chances[index] = 1 - movers_chances if game.players == 2 else np.nan
        chances[index, states[index].player] = movers_chances

    with progress_bar("Analysing", 2 * moves, show=progress) as update:
        opinions = []
        for index, played in enumerate(replay.actions):
            state = states[index : index + 1]
            opinions.append(_first_opinion(analyst, game, state, contexts.next(state["player"], 0), played))
            update(index + 1)
        if game.done(last := states[-1:])[0]:
            chances[-1] = game.shares(last)[0]
        else:
            context = contexts.next(last["player"], 0)
            note(moves, _search(analyst, game.observe(last), game.legal_actions(last), context).value[0])

        verdicts: list[Verdict] = []
        for index in reversed(range(moves)):
            state, later = states[index : index + 1], chances[index + 1 :, states[index].player]
            verdict = _verdict(analyst, game, state, index + 1, replay.actions[index], opinions[index], later)
            note(index, verdict.chances)
            verdicts.insert(0, verdict)
            update(2 * moves - index)
    return Review(replay, with_version(name, game.id), states, verdicts, chances)


def print_review(found: Review, count: int) -> None:
    costliest, players = found.costliest(count), found.replay.players
    if not costliest:
        say(printable(f"{found.agent} finds no costly move."))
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
