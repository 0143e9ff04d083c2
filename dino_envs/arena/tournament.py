"""Round robins in the duplicate format, between agents or between one method's seeds."""

import itertools
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from dino_envs.agents.name_syntax import AgentName
from dino_envs.agents.names import is_name, parse_name
from dino_envs.arena import seating
from dino_envs.arena.entrants import Method, enter, enter_all, labelled
from dino_envs.arena.luck import Judge, has_luck
from dino_envs.arena.match import Match
from dino_envs.arena.result import Result
from dino_envs.arena.result_file import MAX_EPISODES
from dino_envs.arena.shards import DEFAULT_TIMEOUT, Logistics
from dino_envs.arena.standings import (
    distinct_names,
)
from dino_envs.arena.stats.sequential import Duel
from dino_envs.common.errors import (
    UserError,
    brief,
    flag,
    is_installed,
    keywords,
    suggestion,
    text,
    whole_number,
)
from dino_envs.common.files import PathLike, check_writable
from dino_envs.common.imports import decides_trust
from dino_envs.common.limits import check_memory
from dino_envs.common.schema import parse
from dino_envs.common.workers import Workers
from dino_envs.engine.game import Game
from dino_envs.engine.registry import find_spec
from dino_envs.policies.model import POLICY, Header, file_header
from dino_envs.policies.provenance import Provenance

MAX_AGENTS, MAX_TABLES = 300, 50_000  # beyond these the ratings take hours
BYTES_AN_EPISODE = 1500


def rated_game(env_id: str, options: Mapping[str, Any] | None, **more_options: Any) -> Game:
    """The game with its defaults for rating, such as Dominance's opening."""
    given = keywords("options", options)
    if given_twice := sorted(given.keys() & more_options.keys()):
        raise UserError(f"the option {given_twice[0]!r} is given twice. Keep one.")
    game = Game(env_id, **{**find_spec(env_id).tournament_options, **given, **more_options})
    return game.with_fixed_players("a tournament")


def game_for(
    env_id: str, agents: Iterable[Any], options: Mapping[str, Any] | None, **more_options: Any
) -> Game:
    """Return the game for rating these agents. An option that is not given is as their runs had it."""
    game = rated_game(env_id, options, **more_options)
    given = keywords("options", options) | more_options
    games = {
        os.fspath(agent): rated_game(game.id, own | given)
        for agent in agents
        if is_name(agent) and (own := _trained_options(parse_name(agent, game), game.id)) is not None
    }
    for (first, own_game), (second, other_game) in itertools.pairwise(games.items()):
        if differing := [key for key, value in own_game.options.items() if other_game.options[key] != value]:
            raise UserError(
                f"{first} and {second} were trained with different options. "
                f"Choose those to play with, as in --option {differing[0]}={own_game.options[differing[0]]}"
            )
    return next(iter(games.values()), game)


def _trained_options(name: AgentName, env_id: str) -> dict[str, Any] | None:
    """Return the options that a saved policy's training fixed away from the defaults, reward aside."""
    if name.kind != "policy" or not name.target.endswith(".safetensors") or not is_installed("safetensors"):
        return None
    file = Path(name.target)
    header = parse(Header, POLICY.opened(file_header(file), file), f"{file} is damaged")
    if header.env != env_id:
        return None
    trained_on = Provenance.of_facts(header.training).trained_on or [{}]
    defaults = Game(env_id).options | {"reward": header.options.get("reward")}
    return {
        key: value
        for key, value in header.options.items()
        if value != defaults.get(key) and trained_on[-1].get(key, value) == value
    }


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
        raise UserError(
            f"{tables:,} tables of {episodes:,} episodes exceed the limit of {MAX_EPISODES:,} episodes in "
            "all. Play fewer episodes, or enter fewer agents."
        )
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
    correct_luck: bool = False,
    luck_values: Any = None,
    stop_when_decided: bool = False,
    **more_options: Any,
) -> Result:
    """Play a round robin between agents, and rate them with confidence intervals.

    Every combination of agents that fills the seats is a table. All tables play the same deals, and each deal
    is played once for every rotation of the seats.

    Args:
        env_id: The game's id, such as `"dominance-v0"`.
        agents: At least two names, agent objects or `Method`s, in a list or in a dict by label. A sweep's
            folder enters as one method for each point of its grid.
        episodes: The number of episodes at each table, rounded up to whole rotations of the seats.
        seed: Seeds the deals, the dice and the agents' random keys.
        options: The game's options, as a dict. Those that are left out are as the runs among the agents were
            trained, or else the game's defaults for rating.
        jobs: The number of worker processes.
        ray: Plays on Ray. Give `"local"`, `"auto"` or a cluster's address.
        timeout: The seconds that one call of an agent may take before the agent forfeits, or `None` for no
            limit. Built-in agents and saved policies have no limit.
        out: A JSON file to write the result to. A file that is already there is moved aside.
        journal: A folder that keeps finished work, so that the same call resumes after an interruption.
        progress: Whether to show a progress bar.
        allow_imports: Whether a policy file may import the module that defines its network.
        anchor: The name of the entry that is rated 1,000. The default is `greedy` if it plays, and otherwise
            the mean rating is 1,000.
        correct_luck: Whether to subtract from the scores what the dice and the face-down tokens were worth.
        luck_values: What values a position for `correct_luck`: an agent that has `analyse`, or a function
            from observations, `(N, ...)`, to the movers' expected shares of the win, `(N,)`. The default is
            `champion-v1`, or `mcts:32` for a game without a champion.
        stop_when_decided: Whether to end a tournament of two agents as soon as one is shown to be better.
            `episodes` is then the most that are played.
        **more_options: The game's options, as keywords.

    Returns:
        The `Result`, with the standings and every episode.

    Raises:
        UserError: If an agent is unknown, an option is invalid, or the tournament is too large. These are
            checked before any episode is played.
    """
    game = game_for(
        env_id, [each for entry in labelled(agents) for each in entry.agents], options, **more_options
    )
    logistics = Logistics(Workers(jobs, ray), timeout, journal, progress)
    episodes = whole_number("episodes", episodes, 1, MAX_EPISODES)
    if out is not None:
        check_writable(out)
    seed_counts = [len(seeds) for _, seeds, _ in labelled(agents)]
    if len(seed_counts) < 2:
        raise UserError("a tournament needs at least two agents")
    correct_luck = flag("correct_luck", correct_luck)
    duel = None
    if flag("stop_when_decided", stop_when_decided):
        _check_is_a_duel(seed_counts)
        duel = Duel(game.players, is_corrected=correct_luck and has_luck(game))
        episodes = math.ceil(episodes / duel.episodes_a_round) * duel.episodes_a_round
    check_size(seed_counts, game.players, episodes)
    if luck_values is not None and not correct_luck:
        raise UserError("luck_values has no effect without correct_luck")
    judge = Judge.of(luck_values, game) if correct_luck else None

    entrants, entries = enter_all(agents, game)
    names = distinct_names([label for label, _ in entries])
    if anchor is not None and text("anchor", anchor) not in names:
        raise UserError(f"the anchor {brief(anchor)} is not in the tournament. {suggestion(anchor, names)}")
    # Tables are seated in the order of the labels, so the order of entry changes no episode.
    tables = seating.tables([members for _, members in sorted(entries)], game.players)
    fixtures = [
        seating.duplicate(seating.orders(table, game.players), episodes, number)
        for number, table in enumerate(tables)
    ]
    return Match(game, entrants, fixtures, seed, entries, anchor, judge, duel).play(logistics, out)


def _check_is_a_duel(seed_counts: list[int]) -> None:
    if seed_counts != [1, 1]:
        raise UserError(
            "stop_when_decided needs exactly two agents, each with one seed. With more, no single test says "
            "when to stop: leave it out, or hold a tournament for each pair."
        )


@decides_trust
def cross_play(
    env_id: str,
    method: Any,
    episodes: int = 1000,
    seed: int = 0,
    *,
    options: Mapping[str, Any] | None = None,
    jobs: int = 1,
    timeout: float | None = DEFAULT_TIMEOUT,
    progress: bool = False,
    allow_imports: bool = False,
    **more_options: Any,
) -> Result:
    """Play the training seeds of one method against each other, which a tournament never does.

    Args:
        env_id: The game's id, such as `"dominance-v0"`.
        method: A `Method`, a list of agents, or the folder of a sweep over seeds.
        episodes: The number of episodes for each pair of seeds, rounded up to whole rotations of the seats.
            The two share the seats evenly.
        seed: Seeds the deals, the dice and the agents' random keys.
        options: The game's options, as a dict. Those that are left out are as the runs among the agents were
            trained, or else the game's defaults for rating.
        jobs: The number of worker processes.
        timeout: The seconds that one call of an agent may take before the agent forfeits, or `None` for no
            limit. Built-in agents and saved policies have no limit.
        progress: Whether to show a progress bar.
        allow_imports: Whether a policy file may import the module that defines its network.
        **more_options: The game's options, as keywords.

    Returns:
        A `Result` with one entry for each seed. Its `payoffs()` is the cross-play matrix.

    Raises:
        UserError: If the method has fewer than two seeds, or if the sweep holds several methods.
    """
    entries = labelled([Method("method", method) if isinstance(method, list | tuple) else method])
    if len(entries) > 1:
        raise UserError(
            f"cross-play is between the seeds of one method, and this sweep has {len(entries)} methods. "
            "Pass one method's subfolder, or a list of its runs."
        )
    game = game_for(env_id, entries[0].agents, options, **more_options)
    logistics = Logistics(Workers(jobs), timeout, progress=progress)
    return play_seeds(game, entries[0].agents, episodes, seed, logistics)


def play_seeds(game: Game, agents: Sequence[Any], episodes: int, seed: int, logistics: Logistics) -> Result:
    episodes = whole_number("episodes", episodes, 1, MAX_EPISODES)
    if len(agents) < 2:
        raise UserError("cross-play needs a method with at least two seeds")
    check_size([1] * len(agents), 2, episodes)
    entrants = [enter(agent, game) for agent in agents]
    names = distinct_names([entrant.label for entrant in entrants])
    fixtures = [
        seating.duplicate(seating.orders(pair, game.players), episodes, number)
        for number, pair in enumerate(itertools.combinations(range(len(agents)), 2))
    ]
    entries = [(name, [index]) for index, name in enumerate(names)]
    return Match(game, entrants, fixtures, seed, entries).play(logistics)
