"""The state behind a single-seat view, as release 0.1.0 pickled it."""

from typing import Any

import numpy as np

from dino_envs.solo.batch import SoloBatch


class SoloTable:
    def __setstate__(self, old: dict[str, Any]) -> None:
        batch, game = old["batch"], old["game"]
        opponents = [act.__self__ for act in old["_acts"]]
        new = SoloBatch(
            game.id,
            batch.num_envs,
            opponents,
            old["_fixed_seat"],
            batch.on_illegal,
            batch.threads,
            **game.options,
        )
        if batch.is_reset:
            new.seated.resume(batch.live, old["_owed"][:, None] * np.eye(game.players)[old["seat"]])
            new.seated.lineup.contexts = old["_contexts"]
            new.seat, new._return, new._length = old["seat"], old["_return"], old["_length"]
        self.__class__ = SoloBatch  # type: ignore[assignment]
        vars(self).update(vars(new))
