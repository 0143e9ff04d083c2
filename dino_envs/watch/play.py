"""A person against agents."""

import contextlib
import secrets
from collections.abc import Sequence

import numpy as np

from dino_envs.agents.base import Contexts
from dino_envs.agents.names import build_agent
from dino_envs.arena.referee import ILLEGAL, Fault, Referee
from dino_envs.arena.replay import Replay
from dino_envs.common.errors import UserError, whole_number
from dino_envs.common.files import PathLike, check_writable
from dino_envs.common.terminal import printable, say
from dino_envs.engine.game import Game
from dino_envs.envs.batch import Batch
from dino_envs.watch.screens import Quit, open_screen

PERSON = "you"


def _lineup(game: Game, against: Sequence[str], seat: int) -> list[str]:
    names = list(against) or ["expert" if game.spec.expert else "mcts:1000"]
    if len(names) not in (1, game.players - 1):
        raise UserError(f"--against takes one agent, or one for each of the {game.players - 1} other seats")
    names *= (game.players - 1) // len(names)
    names.insert(whole_number("--seat", seat, 0, game.players - 1), PERSON)
    return names


def play(
    game: Game,
    against: Sequence[str],
    seat: int,
    seed: int | None,
    window: bool | None,
    save: PathLike | None,
) -> None:
    """With `save`, the record is kept even if the game is left unfinished."""
    names, seed = _lineup(game, against, seat), secrets.randbelow(10**9) if seed is None else seed
    referees = {
        other: Referee(build_agent(name, game, seed), None)
        for other, name in enumerate(names)
        if other != seat
    }
    if save is not None:
        check_writable(save)
    batch, contexts = Batch(game, 1, autoreset=False), Contexts(1, game.players, seed)
    t, states = batch.reset(seed), batch.live.states
    record = Replay(env=game.id, options=game.options, seed=seed, deal=0, players=names, actions=[])
    with contextlib.closing(open_screen(game, window)) as screen, contextlib.suppress(Quit):
        screen.tell(states[0], f"You are player_{seat}.")
        while not t.done[0]:
            mover = int(t.player[0])
            if mover == seat:
                moves = {
                    action: game.action_name(states[0], action)
                    for action in np.flatnonzero(t.action_mask[0]).tolist()
                }
                action = screen.ask(states[0], moves, f"Your move, player_{seat}")
            else:
                try:
                    action = int(
                        referees[mover].ask(t.observation, t.action_mask, contexts.next(t.player, t.episode))[
                            0
                        ]
                    )
                except Fault as fault:
                    raise UserError(f"{names[mover]} {fault}") from None
                if action == ILLEGAL:
                    raise UserError(f"{names[mover]} chose an illegal action")
            news = f"player_{mover} ({names[mover]}): {game.action_name(states[0], action)}"
            t = batch.step([action])
            record.actions.append(action)
            if save is not None:
                record.save(save)
            if mover != seat or t.player[0] != seat:
                screen.tell(states[0], news)
        share = game.shares(states)[0, seat]
        screen.finish(states[0], "You win!" if share == 1 else "You lose." if share == 0 else "You tie.")
    if save is not None and record.actions:
        say(f"Saved to {printable(save)}.")
