"""The result of a tournament or an evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dino_envs.arena.episodes import Episode
from dino_envs.arena.replay import Replay
from dino_envs.common.errors import UserError, brief, text, whole_number
from dino_envs.common.files import PathLike
from dino_envs.common.formats import write_json


@dataclass(repr=False)
class Result:
    """The keys of its JSON file read as attributes or items. `records` has every episode."""

    data: dict[str, Any]
    records: list[Episode]
    labels: Sequence[str]  # of the agents that the records' lineups number

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("data", ()):
            raise AttributeError(name)
        return self.data[name]

    def __getitem__(self, name: str) -> Any:
        return self.data[name]

    def __repr__(self) -> str:
        rows = (f"{row.name!r}: score {row.score:.3f}, rating {row.rating:.0f}" for row in self.standings)
        return f"<Result of {self.episodes:,} episodes; {'; '.join(rows)}>"

    def compare(self, first: str, second: str) -> dict[str, Any]:
        """How far `first` is rated above `second`, with a 95% interval."""
        first, second = text("an entry's name", first), text("an entry's name", second)
        for row in self.comparisons:
            if (row.first, row.second) == (first, second):
                return row
            if (row.first, row.second) == (second, first):
                flipped = {"difference": -row.difference, "low": -row.high, "high": -row.low}
                return type(row)(row, first=first, second=second, **flipped)
        names = [row.name for row in self.standings]
        raise UserError(f"compare takes two of {brief(names, 300)}, not {brief(first)} and {brief(second)}")

    def replay(self, index: int) -> Replay:
        """Episode `index`, to watch or save."""
        episode = self.records[whole_number("the episode", index, 0, len(self.records) - 1)]
        players = [self.labels[agent] for agent in episode.lineup]
        return Replay(
            env=self.env,
            options=self.options,
            seed=self.seed,
            deal=episode.deal,
            players=players,
            actions=episode.actions,
        )

    def save(self, path: PathLike) -> None:
        """Write the result as JSON, with every episode."""
        write_json(path, self.data)
