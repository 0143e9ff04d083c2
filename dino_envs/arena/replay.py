"""One episode as a small record, and the positions that it leads through."""

import json
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from dino_envs.arena.packing import unpack
from dino_envs.common.errors import UserError, brief, whole_number
from dino_envs.common.files import PathLike, read_json, stamped, write_file
from dino_envs.common.schema import Schema, Whole, parse
from dino_envs.engine.game import Game
from dino_envs.envs.batch import Batch


class Replay(Schema):
    """The deal and the dice are those of episode `deal` of `seed`."""

    env: str
    options: dict[str, Any]
    seed: Annotated[Whole, Field(ge=0)]
    deal: Annotated[Whole, Field(ge=0, lt=2**62)]
    players: list[str]
    actions: list[Any]  # checked as they are played, so that an error can name the step

    def game(self) -> Game:
        return Game(self.env, **self.options)

    def states(self) -> np.ndarray:
        """The state before each action, and after the last."""
        batch = Batch(self.game(), 1, autoreset=False)
        t = batch.reset(self.seed, episodes=[self.deal])
        states = np.empty(len(self.actions) + 1, batch.game.spec.dtype)
        states[0] = batch.live.states[0]
        for step, action in enumerate(self.actions, start=1):
            legal = np.flatnonzero(t.action_mask[0]).tolist()
            if type(action) is not int or action not in legal:
                why = (
                    f"player_{t.player[0]} may play {brief(legal, 200)}"
                    if legal
                    else "the episode is already over"
                )
                raise UserError(f"the record stops being legal at step {step}, action {brief(action)}: {why}")
            t = batch.step([action])
            states[step] = batch.live.states[0]
        return states

    def save(self, path: PathLike) -> None:
        write_file(path, json.dumps(stamped("replay", **self.model_dump())) + "\n")


def load_replay(path: PathLike, episode: int | None = None) -> Replay:
    """A saved replay, or one episode of a tournament's or an evaluation's file."""
    data = read_json(path, "replay", "tournament", "evaluation")
    if data["kind"] != "replay":
        records = unpack(data.get("records"), path)
        index = whole_number("--episode", episode or 0, 0, len(records.deals) - 1)
        try:
            players = [data["agents"][agent]["label"] for agent in records.lineups[index]]
        except (KeyError, IndexError, TypeError):
            raise UserError(f"{path} is damaged: its records name agents that it does not list") from None
        data |= {"deal": records.deals[index], "players": players, "actions": records.actions[index]}
    elif episode:
        raise UserError(f"{path} holds a single episode: leave out --episode")
    replay = parse(
        Replay, {key: data[key] for key in Replay.model_fields if key in data}, f"{path} is damaged"
    )
    try:
        replay.states()
    except UserError as error:
        raise UserError(f"{path} is damaged: {error}") from None
    return replay
