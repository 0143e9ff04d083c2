"""A person against agents."""

import contextlib
import secrets
from collections.abc import Sequence

import numpy as np

from dino_envs.agents.lineup import Lineup
from dino_envs.agents.name_syntax import with_version
from dino_envs.agents.names import build_agent
from dino_envs.agents.words import moves_by_name, words_of
from dino_envs.arena.referee import refereed
from dino_envs.arena.replay import Replay
from dino_envs.arena.story import end_of_stage
from dino_envs.common.errors import UserError, whole_number
from dino_envs.common.files import PathLike, check_writable
from dino_envs.common.output import move_aside
from dino_envs.common.terminal import printable, say
from dino_envs.engine.game import Game
from dino_envs.envs.batch import Batch
from dino_envs.watch.screen import Quit, Screen
from dino_envs.watch.screens import open_screen

PERSON = "you"


def _names_by_seat(game: Game, against: Sequence[str], seat: int) -> list[str]:
    names = list(against) or ["expert" if game.spec.expert else "mcts:1000"]
    if len(names) not in (1, game.players - 1):
        raise UserError(f"--against takes one agent, or one for each of the {game.players - 1} other seats")
    if len(names) == 1:
        names *= game.players - 1
    names.insert(whole_number("--seat", seat, 0, game.players - 1), PERSON)
    return names


class _Person:
    """An agent that asks the screen."""

    def __init__(self, screen: Screen, batch: Batch) -> None:
        self.screen, self.batch = screen, batch

    def act(self, observation: np.ndarray, action_mask: np.ndarray) -> list[int]:
        state = self.batch.live.states[0]
        moves = moves_by_name(self.batch.game, state, action_mask[0])
        return [self.screen.ask(state, moves, f"Your move, player_{state.player}")]


def _outcome(share: float) -> str:
    if share == 1:
        return "You win!"
    return "You lose." if share == 0 else "You tie."


def play(
    game: Game,
    against: Sequence[str],
    seat: int,
    seed: int | None,
    window: bool | None,
    save: PathLike | None,
    position: str | None = None,
) -> None:
    """Play one episode in `seat`. With `save`, the record is kept even if the episode is left unfinished."""
    names = _names_by_seat(game, against, seat)
    if seed is None:
        seed = secrets.randbelow(10**9)
    batch = Batch(game, 1, autoreset=False)
    if save is not None:
        check_writable(save)
    record = Replay(
        env=game.id,
        options=game.options,
        seed=seed,
        deal=0,
        players=[with_version(name, game.id) for name in names],
        actions=[],
        position=position,
    )
    first = record.start(batch)
    states = batch.live.states  # the batch changes them in place
    with contextlib.ExitStack() as stack, contextlib.suppress(Quit):
        referees = {}
        for other, name in enumerate(names):
            if other != seat:
                referees[other] = stack.enter_context(refereed(build_agent(name, game, seed), None))
        screen = stack.enter_context(contextlib.closing(open_screen(game, window)))
        agents = [referees.get(other) or _Person(screen, batch) for other in range(game.players)]
        # If an agent starts, the person would otherwise never see the first position.
        start = [] if states[0].player == seat else game.describe(states[0]).split("\n")
        screen.tell(states[0], f"You are player_{seat}.", start)
        before = states.copy()

        def on_move(rows: np.ndarray, actions: np.ndarray) -> None:
            mover = int(before[0].player)
            if not len(rows):  # the agent has forfeited
                cause = next(iter(referees[mover].causes.values()))
                raise UserError(f"{names[mover]} {cause}")
            record.actions.append(int(actions[0]))
            if save is not None:
                if len(record.actions) == 1:
                    move_aside([save])
                record.save(save)
            move, *details = words_of(game).narrate(before[0], record.actions[-1], states[0])
            shown = end_of_stage(game, before[0], states[0])
            if shown is not None:
                details += game.describe(shown).split("\n")
            is_mid_turn = mover == seat and states[0].player == seat  # the next prompt shows the move
            if details or not is_mid_turn:
                screen.tell(
                    states[0] if shown is None else shown, f"player_{mover} ({names[mover]}): {move}", details
                )
            before[:] = states

        Lineup(agents, np.arange(game.players)[None], seed).play(batch, first, batch.rows, on_move)
        screen.finish(states[0], _outcome(game.shares(states)[0, seat]))
    if save is not None and record.actions:
        say(f"Saved to {printable(save)}.")
