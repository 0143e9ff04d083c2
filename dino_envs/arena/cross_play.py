"""Cross-play: a method's training seeds against each other. In a tournament they never meet."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from dino_envs.arena import seating
from dino_envs.arena.entrants import Method, enter, labelled
from dino_envs.arena.match import Match
from dino_envs.arena.result import Result
from dino_envs.arena.result_file import MAX_EPISODES
from dino_envs.arena.shards import DEFAULT_TIMEOUT, Logistics
from dino_envs.arena.standings import distinct_names
from dino_envs.arena.tournament import check_size, rated_game
from dino_envs.common.errors import UserError, whole_number
from dino_envs.common.trust import decides_trust
from dino_envs.common.workers import Workers
from dino_envs.engine.game import Game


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
        options: The game's options, as a dict.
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
    game = rated_game(env_id, options, **more_options)
    entries = labelled([Method("method", method) if isinstance(method, list | tuple) else method])
    if len(entries) > 1:
        raise UserError(
            f"cross-play is between the seeds of one method, and this sweep has {len(entries)} methods. "
            "Pass one method's subfolder, or a list of its runs."
        )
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
