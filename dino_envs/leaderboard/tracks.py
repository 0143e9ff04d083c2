"""What a track is, and how one is found."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dino_envs.agents.name_syntax import is_bare_champion
from dino_envs.agents.names import parse_name
from dino_envs.arena import seating
from dino_envs.arena.episodes import Fixtures
from dino_envs.arena.luck import Judge
from dino_envs.arena.result_file import MAX_EPISODES
from dino_envs.arena.standings import ANCHOR
from dino_envs.arena.stats.ratings import ANCHOR_RATING
from dino_envs.common.errors import UserError, brief, flag, keywords, real_number, whole_number
from dino_envs.common.registry import TRACKS, versioned
from dino_envs.engine.game import Game
from dino_envs.engine.variants import written_out

ENTRANT = 0  # in the lineups; the track's opponents follow in order


@dataclass(frozen=True)
class Track:
    """A fixed benchmark for `evaluate`: a game, its options, the opponents, and the episodes to play.

    Attributes:
        id: The track's name, such as `"my-track-v0"`. A name without a version means `-v0`.
        env: The game's id.
        options: The game's options.
        opponents: The names of registered agents. Each opponent has its own table, at which it fills all the
            seats but the entrant's.
        episodes: The number of episodes at each table, rounded up to whole rotations of the seats.
        seed: Seeds the deals, the dice and the agents' random keys.
        mixed: Whether to play a single table instead, whose other seats go through every mix of the
            opponents.
        boards: Dicts of changes to `options`, such as board sizes. Each table's episodes are shared equally
            between them.
        training_options: For a transfer track, all the option values that an entry may train on.
        beside: The id of another track, whose scores the leaderboard shows beside this track's.
        anchor: For a track without `ratings`, the opponent that is rated 1,000. By default it is `greedy`, or
            else the first opponent.
        asks: A sentence that says what the track tests.
        saturated: For a track on which a better method would no longer show, a sentence that says why. Such
            a track comes last on a leaderboard.
        ratings: The opponents' ratings, by name. An entrant is rated against these, from its own episodes.
        luck_values: The name of a registered agent, by whose values the scores are corrected for luck.
    """

    id: str
    env: str
    options: Mapping[str, Any]
    opponents: Sequence[str]
    episodes: int
    seed: int
    mixed: bool = False
    boards: Sequence[Mapping[str, Any]] = ()
    training_options: Mapping[str, Any] | None = None
    beside: str | None = None
    anchor: str = ANCHOR
    asks: str = ""
    saturated: str = ""
    ratings: Mapping[str, float] | None = None
    luck_values: str | None = None

    def game(self) -> Game:
        """Internal: the track's game, on its first board."""
        return Game(self.env, **{**keywords("a track's options", self.options), **self.each_board[0]})

    @property
    def fixed_ratings(self) -> Mapping[str, float]:
        """Internal: the ratings that set the track's scale."""
        anchor = self.anchor if self.anchor in self.opponents else self.opponents[0]
        return self.ratings or {anchor: ANCHOR_RATING}

    def judge(self) -> Judge | None:
        """Internal: who measures the luck, on a track that corrects for it."""
        return Judge.of(self.luck_values, self.game()) if self.luck_values else None

    @property
    def each_board(self) -> Sequence[Mapping[str, Any]]:
        return self.boards or [{}]

    @property
    def tables(self) -> int:
        return 1 if self.mixed else len(self.opponents)

    @property
    def episodes_a_round(self) -> int:
        """Internal: the episodes in one round, which has a deal for each board and each opponent of a table.

        Every deal is played in all rotations of the seats.
        """
        opponents_a_table = len(self.opponents) if self.mixed else 1
        return self.game().players * len(self.each_board) * opponents_a_table

    def fixtures(self, episodes: int) -> list[Fixtures]:
        """Internal: the first `episodes` of each table, by board. The entrant is agent 0."""
        players = self.game().players
        opponents = range(1, len(self.opponents) + 1)
        episodes = _rounded_up(episodes, self.episodes_a_round)
        if self.mixed:
            tables = [seating.duplicate(seating.mixes(ENTRANT, opponents, players), episodes)]
        else:
            tables = [seating.against(ENTRANT, opponent, players, episodes) for opponent in opponents]
        fixtures = []
        for table in tables:
            board_numbers = table.deals % len(self.each_board)  # the deals go round the boards
            for number, board in enumerate(self.each_board):
                fixtures.append(replace(table[board_numbers == number], board=board))
        return fixtures


def register_track(track: Track) -> None:
    """Register a track of your own, so that its id works in `evaluate`, `verify` and the leaderboard.

    Args:
        track: The track. It is registered under `track.id`.

    Raises:
        UserError: If the id is malformed or built in.
    """
    if not isinstance(track, Track):
        raise UserError(f"register_track takes a dino_envs.Track, not {brief(track)}")
    TRACKS.register(track.id, track)


def _rounded_up(number: int, multiple: int) -> int:
    return math.ceil(number / multiple) * multiple


def _checked_boards(track: Track) -> tuple[dict[str, Any], ...]:
    if not isinstance(track.boards, list | tuple):
        raise UserError(f"its boards should be a list of dicts of options, not {brief(track.boards)}")
    return tuple(keywords("a board", board) for board in track.boards)


def _versioned_agent(agent: Any, game: Game) -> str:
    name = parse_name(agent, game)
    if is_bare_champion(str(agent)):
        raise UserError("its agents never change, so name a champion with its version, as in champion-v0")
    if name.kind != "registered":
        raise UserError(f"it should name only registered agents, which anyone can play again, not {name}")
    return str(name)


def _versioned_opponents(track: Track, game: Game) -> tuple[str, ...]:
    if not isinstance(track.opponents, list | tuple) or not track.opponents:
        raise UserError(f"its opponents should be a list of names, not {brief(track.opponents)}")
    opponents = tuple(_versioned_agent(opponent, game) for opponent in track.opponents)
    if len(set(opponents)) < len(opponents):
        raise UserError("its opponents should be different registered agents")
    return opponents


def _versioned_ratings(track: Track, game: Game, opponents: Sequence[str]) -> dict[str, float] | None:
    if track.ratings is None:
        return None
    ratings = {
        str(parse_name(name, game)): real_number(f"the rating of {name}", rating, -10_000, 10_000)
        for name, rating in keywords("its ratings", track.ratings).items()
    }
    if ratings.keys() != set(opponents):
        raise UserError(f"its ratings should be those of its opponents, {', '.join(opponents)}")
    return ratings


def _spelt_out(track: Track) -> Track:
    """The track once checked, with versions in its names, its players, and whole rotations of the seats."""
    boards = _checked_boards(track)
    game = track.game().with_fixed_players("a track")
    if any(game.with_options(board).fewest_players != game.players for board in boards):
        raise UserError("its boards should all have the same number of players")
    if track.training_options is not None:
        written_out(game.spec, keywords("training_options", track.training_options), "training_options")

    opponents = _versioned_opponents(track, game)
    anchor = str(parse_name(track.anchor, game))
    if anchor not in (ANCHOR, *opponents):
        raise UserError(f"its anchor {anchor} should be one of its opponents")
    episodes = whole_number("episodes", track.episodes, 1, MAX_EPISODES // len(opponents))
    return replace(
        track,
        id=versioned(track.id),
        env=game.id,
        options={"players": game.players, **(track.options or {})},
        opponents=opponents,
        episodes=_rounded_up(episodes, track.episodes_a_round),
        mixed=flag("mixed", track.mixed),
        boards=boards,
        beside=track.beside and TRACKS.canonical(track.beside),
        anchor=anchor,
        ratings=_versioned_ratings(track, game, opponents),
        luck_values=track.luck_values and _versioned_agent(track.luck_values, game),
        seed=whole_number("seed", track.seed, 0),
    )


def find_track(name: Any) -> Track:
    """A track by its id. Without a version, the name means -v0, and always will."""
    full = TRACKS.canonical(name.id if isinstance(name, Track) else name)
    track = TRACKS[full]
    if not isinstance(track, Track) or versioned(str(track.id)) != full:
        raise UserError(f"the entry point {full} should be a dino_envs.Track with that id")
    try:
        complete = _spelt_out(track)
    except UserError as error:
        raise UserError(f"the track {full}: {error}") from None
    if isinstance(name, Track) and name not in (track, complete):
        raise UserError(f"this track differs from the registered {full}. Register it under another id.")
    return complete


def is_saturated(name: str) -> bool:
    """Tell whether one of our tracks is saturated. It loads no track of anyone else's."""
    return TRACKS.is_built_in(name) and bool(TRACKS[name].saturated)
