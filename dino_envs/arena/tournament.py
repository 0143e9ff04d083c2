"""Round robins in the duplicate format."""

from collections.abc import Mapping, Sequence
from typing import Any

from dino_envs.arena import seating
from dino_envs.arena.entrants import Entrant, enter_all, labelled
from dino_envs.arena.episodes import Played
from dino_envs.arena.estimates import INTERVAL_METHOD
from dino_envs.arena.packing import MAX_EPISODES, TOURNAMENT, pack
from dino_envs.arena.result import Result
from dino_envs.arena.seeds import review_seeds, seeds_of, training_of
from dino_envs.arena.shards import DEFAULT_TIMEOUT, Logistics, played_in_shards
from dino_envs.arena.standings import Entry, anchor_of, distinct_names, summarise
from dino_envs.arena.storing import check_result_path, store_result
from dino_envs.common.errors import UserError, brief, keywords, suggestion, text, whole_number
from dino_envs.common.files import PathLike
from dino_envs.common.formats import Format
from dino_envs.common.limits import check_memory
from dino_envs.common.trust import decides_trust
from dino_envs.common.workers import Workers
from dino_envs.engine.game import Game
from dino_envs.engine.registry import find_spec
from dino_envs.policies.training_record import TrainingRecord

MAX_AGENTS, MAX_TABLES = 300, 50_000  # beyond these the ratings take hours
BYTES_AN_EPISODE = 1500


def rated_game(env_id: str, options: Mapping[str, Any] | None, **more_options: Any) -> Game:
    """The game with its defaults for rating, such as Dominance's opening."""
    given = keywords("options", options)
    if given_twice := sorted(given.keys() & more_options.keys()):
        raise UserError(f"the option {given_twice[0]!r} is given twice. Keep one.")
    game = Game(env_id, **{**find_spec(env_id).tournament_options, **given, **more_options})
    return game.with_fixed_players("a tournament")


def check_size(seeds: Sequence[int], players: int, episodes: int) -> None:
    """Whether a round robin of entries with these numbers of seeds can be held."""
    if sum(seeds) > MAX_AGENTS:
        raise UserError(f"{sum(seeds):,} agents exceed the limit of {MAX_AGENTS:,} in one tournament")
    tables = seating.count_tables(seeds, players)
    if tables > MAX_TABLES:
        raise UserError(
            f"{tables:,} tables exceed the limit of {MAX_TABLES:,}. Enter fewer agents at a time."
        )
    if tables * episodes > MAX_EPISODES:
        raise UserError(f"{tables:,} tables of {episodes:,} episodes exceed the limit of {MAX_EPISODES:,}")
    check_memory("the ratings", 24 * tables * players * sum(seeds), "Enter fewer agents at a time.")
    check_memory("the episodes' records", tables * episodes * BYTES_AN_EPISODE, "Play fewer episodes.")


@decides_trust
def tournament(
    env_id: str,
    agents: Sequence[Any] | Mapping[str, Any],
    episodes: int = 1000,
    seed: int = 0,
    *,
    options: Mapping[str, Any] | None = None,
    jobs: int = 1,
    ray: str | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
    out: PathLike | None = None,
    journal: PathLike | None = None,
    progress: bool = False,
    allow_imports: bool = False,
    anchor: str | None = None,
    **more_options: Any,
) -> Result:
    """Rank `agents` on the game `env_id`: names, live agents or `Method`s, in a list or a dict by label.

    `episodes` counts for each table, and is rounded up to whole rotations of the seats. `seed` decides the
    deals, dice and agents' keys. The game's options go in `options` or as keywords. `jobs` and `ray` share
    out the work. An agent forfeits if one call takes over `timeout` seconds. `anchor` names the entry that
    is rated 1,000. A sweep's folder enters as a method for each point of its grid.

    `out` is a JSON file to write; another result that is already there is moved aside first. With a `journal`
    folder, the same call resumes. `progress` shows a bar. `allow_imports` lets a policy's file import its
    network. An unknown agent, a bad option or too large a tournament is a `UserError`, before any play.
    """
    game = rated_game(env_id, options, **more_options)
    logistics = Logistics(Workers(jobs, ray), timeout, journal, progress)
    episodes = whole_number("episodes", episodes, 1, MAX_EPISODES)
    if out is not None:
        check_result_path(out)
    seed_counts = [len(seeds) for _, seeds, _ in labelled(agents)]
    if len(seed_counts) < 2:
        raise UserError("a tournament needs at least two agents")
    check_size(seed_counts, game.players, episodes)

    entrants, entries = enter_all(agents, game)
    trainings = [training_of(entrant) for entrant in entrants]
    names = distinct_names([label for label, _ in entries])
    if anchor is not None and text("anchor", anchor) not in names:
        raise UserError(f"the anchor {brief(anchor)} is not in the tournament. {suggestion(anchor, names)}")
    # Tables are seated in the order of the labels, so the order of entry changes no episode.
    tables = seating.tables([members for _, members in sorted(entries)], game.players)
    fixtures = [
        seating.duplicate(seating.orders(table, game.players), episodes, number)
        for number, table in enumerate(tables)
    ]
    with played_in_shards(game, entrants, fixtures, seed, logistics) as played:
        result = build_result(
            TOURNAMENT, game, seed, entrants, entries, played, trainings, episodes_per_table=len(fixtures[0])
        )
        if anchor is not None:
            result = result.anchored(anchor)
        if out is not None:
            store_result(result, out)
    return result


def build_result(
    kind: Format,
    game: Game,
    seed: int,
    entrants: list[Entrant],
    entries: list[Entry],
    played: Played,
    trainings: Sequence[TrainingRecord | None] | None = None,
    **facts: Any,
) -> Result:
    """`trainings` are the entrants', from before the play. `facts` are further keys for the file."""
    seeds = seeds_of(entrants, trainings or [None] * len(entrants), played.episodes)
    reviews = [review_seeds(label, [seeds[member] for member in members]) for label, members in entries]
    anchor = anchor_of([[entrants[member].identity for member in members] for _, members in entries])
    data = kind.stamped(
        env=game.id,
        options=game.options,
        seed=int(seed),
        **facts,
        agents=[{"label": each.label, "identity": each.identity, "sha256": each.digest} for each in entrants],
        interval_method=INTERVAL_METHOD,
        **summarise(played, entries, reviews, anchor, game.spec.roles),
        records=pack(played.episodes),
    )
    return Result(data, played.episodes, [entrant.label for entrant in entrants])
