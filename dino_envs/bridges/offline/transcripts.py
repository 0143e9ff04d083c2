"""Episodes as chat transcripts in JSON Lines: for each decision, the prompt and the move as a reply."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dino_envs.agents.prompts import question_about
from dino_envs.bridges.offline.arrays import Arrays, header_of
from dino_envs.common.formats import Format
from dino_envs.common.output import output_file
from dino_envs.engine.game import Game

TRANSCRIPT = Format("transcript")


def _lines(game: Game, arrays: Arrays) -> Iterator[bytes]:
    header = header_of(arrays)
    stamp = TRANSCRIPT.stamped(env=header["env"], options=header["options"], seed=header["seed"])
    returns = np.zeros((arrays["episode"].max() + 1, game.players))
    np.add.at(returns, arrays["episode"], arrays["rewards"])

    last_seen: dict[tuple[int, int], np.ndarray] = {}
    for row, (episode, seat) in enumerate(zip(arrays["episode"].tolist(), arrays["seat"].tolist())):
        observation, action = arrays["observation"][row], int(arrays["action"][row])
        question = question_about(
            game, observation, arrays["action_mask"][row], last_seen.get((episode, seat))
        )
        last_seen[episode, seat] = observation
        line: dict[str, Any] = {
            "messages": [
                {"role": "user", "content": question.prompt},
                {"role": "assistant", "content": f"Move: {question.moves[action]}"},
            ],
            "episode": episode,
            "seat": seat,
            "agent": header["agents"][arrays["agent"][row]],
            "action": action,
            "reward": float(arrays["reward"][row]),
            "return": float(returns[episode, seat]),
            "metadata": stamp,
        }
        yield json.dumps(line).encode() + b"\n"


def store_transcripts(game: Game, arrays: Arrays, path: Path) -> None:
    with output_file(path) as file:
        file.writelines(_lines(game, arrays))
