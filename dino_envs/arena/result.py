"""The result of a tournament or an evaluation."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dino_envs.arena.display import cautions, game_text, mishaps, shortcomings, standings_cells
from dino_envs.arena.display import with_interval as with_interval
from dino_envs.arena.episodes import Episode
from dino_envs.arena.intervals import episodes_to_settle
from dino_envs.arena.payoffs import Payoffs, nash_weights, payoff_intervals
from dino_envs.arena.ratings import ANCHOR_RATING
from dino_envs.arena.replay import Replay, options_of_deal
from dino_envs.arena.standings import Row, distinct_names, scored_arrays
from dino_envs.common import tables
from dino_envs.common.errors import UserError, brief, one_of, real_number, text, whole_number
from dino_envs.common.files import PathLike
from dino_envs.common.formats import write_json
from dino_envs.common.terminal import printable

FIGURES = ("seeds", "episodes", "rating", "low", "high", "score", "score_low", "score_high")
PLAIN_FIGURES = ("plain_score", "plain_score_low", "plain_score_high")  # beside scores without their luck


def _in_brief(row: Row) -> str:
    facts = [f"score {row.score:.3f}", f"rating {row.rating:.0f}", *shortcomings(row)]
    return f"{row.name!r}: {', '.join(facts)}"


@dataclass(repr=False)
class Result:
    """The keys of its JSON file read as attributes or items. `records` has every episode.

    `standings` and `head_to_head` come best first, as `names` does. `labels` is in the order of entry.
    """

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
        return f"<Result of {self.episodes:,} episodes; {'; '.join(map(_in_brief, self.standings))}>"

    def __str__(self) -> str:
        table = tables.as_plain(*standings_cells(self.standings))
        notes = map(printable, [game_text(self.data), *cautions(self.data)])
        return "\n".join([f"{self.env}, {self.episodes:,} episodes", table, *notes])

    def _repr_html_(self) -> str:
        title = f"{self.env}, {self.episodes:,} episodes. {game_text(self.data)}"
        return tables.as_html(*standings_cells(self.standings), notes=[title, *cautions(self.data)])

    def table(self, format: str = "markdown") -> str:
        """The standings as text in the `format` "latex", "markdown" or "csv". Any other is a `UserError`.

        Forfeits, random moves and what is amiss with a method's seeds are in it, where there are any.
        """
        format = one_of("format", format, ("latex", "markdown", "csv"))
        if format == "csv":
            return self._as_csv()
        write = tables.as_latex if format == "latex" else tables.as_markdown
        return write(*standings_cells(self.standings))

    def _as_csv(self) -> str:
        rows = self.standings
        figures = [figure for figure in (*FIGURES, *PLAIN_FIGURES) if figure in rows[0]]
        columns = {"agent": self.names} | {figure: [row[figure] for row in rows] for figure in figures}
        for count in ("forfeits", "random_moves"):
            if any(row.get(count) for row in rows):
                columns[count] = [row.get(count, 0) for row in rows]
        if any(row.get("caveats") for row in rows):
            columns["caveats"] = ["; ".join(row.get("caveats", ())) for row in rows]
        return tables.as_csv(list(columns), list(zip(*columns.values())))

    def _warn_of_mishaps(self) -> None:
        """For the methods that return bare numbers, which have no room to say so."""
        for sentence in mishaps(self.data):
            warnings.warn(printable(sentence), stacklevel=3)

    @property
    def names(self) -> list[str]:
        """Of the entries, best first: the order of `standings` and of `head_to_head`."""
        return [row.name for row in self.standings]

    def _place(self, name: Any) -> int:
        if text("an entry's name", name) not in self.names:
            raise UserError(f"the result has {brief(self.names, 300)}, and no {brief(name)}")
        return self.names.index(name)

    def payoffs(self, names: Sequence[str] | None = None) -> Payoffs:
        """The head-to-head scores with their labels and intervals, of `names`, or of all, best first."""
        if names is not None and not isinstance(names, list | tuple):
            raise UserError(f"names must be a list, not {brief(names)}")
        chosen = self.names if names is None else list(names)
        places = [self._place(name) for name in chosen]
        self._warn_of_mishaps()
        matrices = np.array([self.head_to_head, *self._payoff_ends()], float)
        matrices[:, np.arange(len(self.names)), np.arange(len(self.names))] = 0.5
        scores, low, high = matrices[:, places][:, :, places]
        payoffs = Payoffs(scores, chosen, chosen.copy())
        payoffs.low, payoffs.high = low, high
        return payoffs

    def _payoff_ends(self) -> np.ndarray:
        """(2, n, n). Where the file has none, they are worked out from its episodes."""
        if "head_to_head_low" in self.data:
            return np.array([self.head_to_head_low, self.head_to_head_high], float)
        agents = distinct_names(self.labels)
        if sorted(agents) != sorted(self.names):  # such a file does not say which seeds are a method's
            return np.full((2, len(self.names), len(self.names)), np.nan)
        entries = [[agents.index(name)] for name in self.names]
        return payoff_intervals(*scored_arrays(self.records), entries, {}).round(4)

    def nash(self) -> dict[str, float]:
        """The weights, by name, of the mixture of entries that none of them beats head to head.

        Of all such mixtures it is the most even, so two copies of an agent share its weight. Entries that
        never met, as in an evaluation, are a `UserError`.
        """
        self._warn_of_mishaps()
        scores = np.array(self.head_to_head, float)
        np.fill_diagonal(scores, 0.5)
        if np.isnan(scores).any():
            first, second = (self.names[place] for place in np.argwhere(np.isnan(scores))[0])
            raise UserError(
                f"a Nash mixture needs a score for every pair, and {first} and {second} have none. "
                "Enter them all in one tournament."
            )
        weights = nash_weights(scores)
        weights[weights < 1e-9] = 0
        return dict(zip(self.names, (weights / weights.sum()).tolist()))

    def pairs(self) -> list[dict[str, Any]]:
        """The `score` of each `agent` against each `opponent` that it met, as records for a DataFrame."""
        self._warn_of_mishaps()
        return [
            {"agent": agent, "opponent": opponent, "score": score}
            for agent, scores in zip(self.names, self.head_to_head)
            for opponent, score in zip(self.names, scores)
            if score is not None
        ]

    def compare(self, first: str, second: str) -> dict[str, Any]:
        """How far the entry `first` is rated above `second`: `difference`, and its 95% `low` and `high`.

        If the two are not `told_apart`, `episodes_to_settle` is about how many episodes at each table would
        do that, or None if they scored too nearly alike to say.
        """
        gap = self._gap(text("an entry's name", first), text("an entry's name", second))
        self._warn_of_mishaps()
        if gap.told_apart:
            return gap
        return Row(gap, episodes_to_settle=self.episodes_to_settle(gap))

    def episodes_to_settle(self, gap: Row) -> int | None:
        """For one of the `comparisons`."""
        return episodes_to_settle(gap.difference, gap.low, gap.high, self.data.get("episodes_per_table", 0))

    def _gap(self, first: str, second: str) -> Row:
        for row in self.comparisons:
            if (row.first, row.second) == (first, second):
                return row
            if (row.first, row.second) == (second, first):
                flipped = {"difference": -row.difference, "low": -row.high, "high": -row.low}
                return Row(row, first=first, second=second, **flipped)
        raise UserError(
            f"compare takes two of {brief(self.names, 300)}, not {brief(first)} and {brief(second)}"
        )

    def anchored(self, name: str, rating: float = ANCHOR_RATING) -> "Result":
        """The same result with the entry `name` at `rating`. Each interval is then of the gap to it."""
        place = self._place(name)
        rating = real_number("rating", rating, -1e6, 1e6)
        standings = copy.deepcopy(self.standings)
        for index, row in enumerate(standings):
            gap = Row(difference=0, low=0, high=0) if index == place else self._gap(row.name, name)
            ends = {"rating": gap.difference, "low": gap.low, "high": gap.high}
            row.update({key: round(rating + value, 1) for key, value in ends.items()})
        return replace(self, data=self.data | {"anchor": name, "standings": standings})

    def replay(self, index: int) -> Replay:
        """Episode `index`, to watch or save."""
        episode = self.records[whole_number("the episode", index, 0, len(self.records) - 1)]
        return Replay(
            env=self.env,
            options=options_of_deal(self.data, episode.deal),
            seed=self.seed,
            deal=episode.deal,
            players=[self.labels[agent] for agent in episode.lineup],
            actions=episode.actions,
        )

    def save(self, path: PathLike) -> None:
        """Write the result to `path` as JSON, with every episode. `dino_envs.load_result` reads it."""
        write_json(path, self.data)
