"""The result of a tournament or an evaluation."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dino_envs.arena.display import (
    bound_on_rating,
    cautions,
    game_text,
    mishaps,
    shortcomings,
    standings_cells,
)
from dino_envs.arena.episodes import Episode
from dino_envs.arena.replay import Replay, replay_in
from dino_envs.arena.result_file import EVALUATION, TOURNAMENT, ResultFile, unpack
from dino_envs.arena.standings import Row, distinct_names, scored_arrays
from dino_envs.arena.stats.intervals import episodes_to_settle
from dino_envs.arena.stats.payoffs import Payoffs, nash_weights, payoff_intervals
from dino_envs.arena.stats.ratings import ANCHOR_RATING
from dino_envs.common import tabular
from dino_envs.common.errors import UserError, brief, one_of, real_number, text, whole_number
from dino_envs.common.files import PathLike
from dino_envs.common.formats import as_json, read_json, write_json
from dino_envs.common.output import write_output
from dino_envs.common.schema import parse
from dino_envs.common.terminal import printable

FIGURES = ("seeds", "episodes", "rating", "low", "high", "score", "score_low", "score_high")
PLAIN_FIGURES = ("plain_score", "plain_score_low", "plain_score_high")  # beside scores without their luck


def _in_brief(row: Row) -> str:
    facts = [
        f"score {row.score:.3f}",
        f"rating {bound_on_rating(row) or round(row.rating)}",
        *shortcomings(row),
    ]
    return f"{row.name!r}: {', '.join(facts)}"


@dataclass(repr=False)
class Result:
    """The result of a tournament or an evaluation. Printing it shows the standings.

    Every key of the result's JSON file can be read as an attribute or as an item, as in `result.standings` or
    `result["standings"]`. The same holds for the keys of a row. An entry is one agent, or one method with all
    its seeds. Its score is its mean share of the win, and its rating is on the Elo scale. All intervals are
    95% confidence intervals.

    Attributes:
        standings: A list with one row for each entry, best first. A row has `agent`, the entry's label, and
            `name`, which also numbers a repeated label. `rating` has the interval `low` to `high`, and
            `score` has the interval `score_low` to `score_high`. The counts are `seeds`, `episodes`, `wins`,
            `ties`, `losses` and `forfeits`, and `by_seat` and `by_role` break the results down.
            `seconds_per_move` is the mean time for a move. Where they apply, a row also has `caveats` about
            its seeds, `random_moves` out of `moves` for a language model, and the score before luck
            correction as `plain_score`, `plain_score_low` and `plain_score_high`.
        head_to_head: Each entry's score against each other entry, as nested lists in the order of `names`. It
            is `None` on the diagonal, and where two entries have no score against each other.
        head_to_head_low: The lower ends of those scores' intervals. Only tournaments have it.
        head_to_head_high: The upper ends of those scores' intervals. Only tournaments have it.
        comparisons: A row for each pair of entries, with `first`, `second`, the `difference` in rating, its
            interval `low` to `high`, and whether the two are `told_apart`.
        cycles: The triples of names in which each entry beats the next, and the last beats the first.
        forfeits: A row for each entry and cause of forfeits, with `agent`, `cause` and `episodes`.
        forfeited_episodes: A dict for each forfeit, with its `episode` in `records`, `seat` and `cause`.
        warnings: Sentences about anything that weakens the result, such as too few deals.
        anchor: The name of the agent whose rating is fixed, or `None` if the mean rating is fixed instead.
        env: The game's id.
        options: The game's options.
        seed: The seed of the deals and dice.
        episodes: The total number of episodes.
        episodes_per_table: The number of episodes that each table played.
        distinct_episodes: The number of different episodes among them all.
        truncated_episodes: The number of episodes that ran out of turns, which count as ties.
        agents: A dict for each agent in the order of entry, with its `label`, `identity` and `sha256`.
        entries: For each row of the standings, the places in `agents` of its seeds. Only tournaments have it.
        luck_values: The name of the agent or function that valued positions, if luck was corrected for.
        most_episodes: The limit on the number of episodes. Only with `stop_when_decided`.
        track: The track's id. Only evaluations have this key and those down to `versions`.
        agent: The name of the evaluated agent.
        method: The name of the method of which that agent is a seed, or `None`.
        description: A sentence that says what the agent is, or `None`.
        fixed_ratings: The ratings that the track fixes, by name. It is `None` in a result of release 0.3.0 or
            before, whose opponents were rated from its own episodes.
        valid: Whether the evaluation had no forfeits.
        score: The evaluated agent's score.
        scores: The evaluated agent's score against each opponent, by name.
        boards: The track's `boards`.
        budget: What the agent cost to train and to run, with the keys that `evaluate` lists.
        training: The record of the agent's training run, or `None`.
        versions: The versions of NumPy and Numba.
        kind: `"tournament"` or `"evaluation"`.
        format: The number of the file's format.
        version: The version of dino-envs that made the result.
        interval_method: The name of the method that gave the intervals.
        records: A list of every episode. Each has its `deal`, the `lineup` of agents by seat, each seat's
            `shares` of the win, and its `actions`.
        labels: The agents' labels in the order of `names`, with one for each seed of a method. A `lineup` in
            `records` holds indices into this list.
        data: The content of the JSON file, as a dict.
    """

    data: dict[str, Any]
    records: list[Episode]
    labels: Sequence[str]

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("data", ()):
            raise AttributeError(name)
        return self.data[name]

    def __getitem__(self, name: str) -> Any:
        return self.records if name == "records" else self.data[name]

    def __repr__(self) -> str:
        return f"<Result of {self.episodes:,} episodes; {'; '.join(map(_in_brief, self.standings))}>"

    def __str__(self) -> str:
        table = tabular.as_plain(*standings_cells(self.standings))
        notes = map(printable, [game_text(self.data), *cautions(self.data)])
        return "\n".join([f"{self.env}, {self.episodes:,} episodes", table, *notes])

    def _repr_html_(self) -> str:
        title = f"{self.env}, {self.episodes:,} episodes. {game_text(self.data)}"
        return tabular.as_html(*standings_cells(self.standings), notes=[title, *cautions(self.data)])

    def table(self, format: str = "markdown") -> str:
        """Return the standings as a table in text.

        The table also shows any forfeits, random moves, and caveats about a method's seeds.

        Args:
            format: `"markdown"`, `"latex"` or `"csv"`.
        """
        format = one_of("format", format, ("latex", "markdown", "csv"))
        if format == "csv":
            return self._as_csv()
        write = tabular.as_latex if format == "latex" else tabular.as_markdown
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
        return tabular.as_csv(list(columns), list(zip(*columns.values())))

    def _warn_of_mishaps(self) -> None:
        """Warn of forfeits and random moves, for the methods whose bare numbers cannot show them."""
        for sentence in mishaps(self.data):
            warnings.warn(printable(sentence), stacklevel=3)

    @property
    def names(self) -> list[str]:
        """The entries' names, best first. This is the order of `standings` and of `head_to_head`."""
        return [row.name for row in self.standings]

    def _place(self, name: Any) -> int:
        if text("an entry's name", name) not in self.names:
            raise UserError(f"the result has no {brief(name)}. Its entries are {brief(self.names, 300)}.")
        return self.names.index(name)

    def payoffs(self, names: Sequence[str] | None = None) -> Payoffs:
        """Return the matrix of head-to-head scores, with its labels and intervals.

        Args:
            names: The entries to include, in order. The default is all of them, best first.

        Returns:
            The `Payoffs` of those entries.
        """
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
        """Return the head-to-head intervals' ends, (2, n, n), from the file or else from its episodes."""
        if "head_to_head_low" in self.data:
            return np.array([self.head_to_head_low, self.head_to_head_high], float)
        agents = distinct_names(self.labels)
        if sorted(agents) != sorted(self.names):  # such a file does not say which seeds are a method's
            return np.full((2, len(self.names), len(self.names)), np.nan)
        entries = [[agents.index(name)] for name in self.names]
        return payoff_intervals(*scored_arrays(self.records), entries, {}).round(4)

    def nash(self) -> dict[str, float]:
        """Return the Nash equilibrium of the head-to-head scores: a mixture of entries that no entry beats.

        Of all such mixtures this is the most even one, so two copies of an agent share its weight equally.

        Returns:
            A dict from each entry's name to its weight. The weights add up to 1.

        Raises:
            UserError: If two entries never met, as in an evaluation.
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
        """Return the head-to-head scores as records for a DataFrame.

        Returns:
            A list with a dict of `agent`, `opponent` and `score` for each ordered pair of entries that met.
        """
        self._warn_of_mishaps()
        return [
            {"agent": agent, "opponent": opponent, "score": score}
            for agent, scores in zip(self.names, self.head_to_head)
            for opponent, score in zip(self.names, scores)
            if score is not None
        ]

    def compare(self, first: str, second: str) -> dict[str, Any]:
        """Return how far one entry is rated above another.

        Args:
            first: The name of one entry.
            second: The name of the entry to compare it with.

        Returns:
            A dict with `first`, `second`, the `difference` in rating, its 95% interval `low` to `high`, and
            whether the two are `told_apart`. If they are not, `episodes_to_settle` estimates how many
            episodes at each table would tell them apart, or is `None` if their scores are too close to say
            or if it would take more training seeds.
        """
        gap = self._gap(text("an entry's name", first), text("an entry's name", second))
        self._warn_of_mishaps()
        if gap.told_apart:
            return gap
        return Row(gap, episodes_to_settle=self.episodes_to_settle(gap))

    def episodes_to_settle(self, gap: Row) -> int | None:
        """Internal: about how many episodes at each table would settle one row of `comparisons`."""
        has_seeds = any(row.seeds > 1 for row in self.standings if row.name in (gap.first, gap.second))
        if has_seeds and "seed_margin" not in gap:  # release 0.3.0 did not store it
            return None
        episodes = self.data.get("episodes_per_table", 0)
        return episodes_to_settle(gap.difference, gap.low, gap.high, episodes, gap.get("seed_margin", 0))

    def _gap(self, first: str, second: str) -> Row:
        for row in self.comparisons:
            if (row.first, row.second) == (first, second):
                return row
            if (row.first, row.second) == (second, first):
                flipped = {"difference": -row.difference, "low": -row.high, "high": -row.low}
                return Row(row, first=first, second=second, **flipped)
        raise UserError(
            f"compare takes two of the entries {brief(self.names, 300)}, "
            f"not {brief(first)} and {brief(second)}"
        )

    def anchored(self, name: str, rating: float = ANCHOR_RATING) -> "Result":
        """Return a copy of the result whose ratings are shifted so that one entry has a given rating.

        Each rating's interval then becomes the interval of that entry's gap to the anchor.

        Args:
            name: The name of the entry that becomes the anchor.
            rating: The rating to give that entry.
        """
        place = self._place(name)
        rating = real_number("rating", rating, -1e6, 1e6)
        standings = copy.deepcopy(self.standings)
        for index, row in enumerate(standings):
            gap = Row(difference=0, low=0, high=0) if index == place else self._gap(row.name, name)
            ends = {"rating": gap.difference, "low": gap.low, "high": gap.high}
            row.update({key: round(rating + value, 1) for key, value in ends.items()})
        return replace(self, data=self.data | {"anchor": name, "standings": standings})

    def replay(self, index: int) -> Replay:
        """Return one episode as a replay, to watch or to save.

        Args:
            index: The episode's index in `records`.
        """
        index = whole_number("the episode", index, 0, len(self.records) - 1)
        episode = self.records[index]
        return replay_in(
            self.data, index, episode.deal, [self.labels[agent] for agent in episode.lineup], episode.actions
        )

    def save(self, path: PathLike) -> None:
        """Write the result, with every episode, to a JSON file that `load_result` reads.

        Args:
            path: The file to write. An existing file is overwritten.
        """
        write_json(path, self.data)


def result_from(data: dict[str, Any], episodes: list[Episode]) -> Result:
    """Make a result from its file's content, with the agents numbered in the order of the standings."""
    labels = [agent["label"] for agent in data["agents"]]
    entries = data.get("entries")
    if entries is None:  # then the names tell, though not where a method's seeds belong
        names = distinct_names(labels)
        entries = [[names.index(row.name)] for row in data["standings"] if row.name in names]
    ranks = {agent: rank for rank, members in enumerate(entries) for agent in members}
    order = sorted(range(len(labels)), key=lambda agent: ranks.get(agent, len(entries)))
    new_number = np.argsort(order).tolist()
    records = [
        replace(episode, lineup=[new_number[agent] for agent in episode.lineup]) for episode in episodes
    ]
    return Result(data, records, [labels[agent] for agent in order])


def store_result(result: Result, path: PathLike) -> None:
    """Write a result as a command's output, so that any file at `path` is moved aside."""
    write_output(path, as_json(result.data))


def load_result(path: PathLike) -> Result:
    """Read the result of a tournament or an evaluation from its JSON file.

    Args:
        path: The file to read.

    Returns:
        The `Result`. Its `records` have each episode's deal, lineup, shares and actions.

    Raises:
        UserError: If the file cannot be read, is not a result, or is damaged.
    """
    data = read_json(path, TOURNAMENT, EVALUATION)
    stored = parse(ResultFile, data, f"{path} is damaged")
    columns = unpack(data.get("records"), path)
    matrices = [stored.head_to_head]
    if "head_to_head_low" in data:
        matrices += [stored.head_to_head_low or [], stored.head_to_head_high or []]
    sides = [side for matrix in matrices for side in (len(matrix), *map(len, matrix))]
    if any(side != len(stored.standings) for side in sides):
        raise UserError(f"{path} is damaged: head_to_head does not fit its standings")
    if max(max(lineup, default=0) for lineup in columns.lineups) >= len(stored.agents):
        raise UserError(f"{path} is damaged: its records name agents that it does not list")
    for key in ("standings", "comparisons", "forfeits"):
        data[key] = [Row(row) for row in data[key]]
    records = zip(columns.deals, columns.lineups, columns.shares, columns.actions)
    episodes = [Episode(number, *record, trace=0) for number, record in enumerate(records)]
    for episode, luck in zip(episodes, columns.luck or ()):
        episode.luck = luck
    for forfeit in stored.forfeited_episodes:
        if not 0 <= forfeit.episode < len(episodes):
            raise UserError(f"{path} is damaged: it lists a forfeit in an episode that it lacks")
        episodes[forfeit.episode].forfeit_seat = forfeit.seat
        episodes[forfeit.episode].forfeit_cause = forfeit.cause
    return result_from(data, episodes)
