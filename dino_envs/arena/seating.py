"""Who sits where. Every deal is played with the seats rotated, so that luck cancels."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from dino_envs.arena.episodes import Fixtures

Order = tuple[int, ...]


def _rotations(order: Order) -> list[Order]:
    return [order[-turn:] + order[:-turn] for turn in range(len(order))]


def orders(agents: Sequence[int], seats: int) -> list[Order]:
    """The ways to sit around a table that are not rotations of each other, each as often as it arises.

    With fewer agents than seats, the spare seats are shared out evenly.
    """
    each, spare = divmod(seats, len(agents))
    orders_by_sharing = []
    for with_a_spare_seat in itertools.combinations(agents, spare):
        first, *rest = [*agents] * each + [*with_a_spare_seat]
        orders_by_sharing.append([(first, *others) for others in itertools.permutations(rest)])
    # One of each sharing in turn, so that a short tournament shares the spare seats out evenly too.
    return list(itertools.chain.from_iterable(zip(*orders_by_sharing)))


def duplicate(table_orders: Sequence[Order], episodes: int, table: int = 0) -> Fixtures:
    """Seat at least `episodes` episodes: deals 0, 1, ..., each in the next order and all its rotations.

    Each `table` numbers its episodes apart, so that no context id comes back with the same deal.
    """
    seats = len(table_orders[0])
    deals = np.arange(math.ceil(episodes / seats))
    lineups = np.array([_rotations(order) for order in table_orders])[deals % len(table_orders)]
    count = len(deals) * seats
    numbers = table * 2**32 + np.arange(count)
    return Fixtures(numbers, deals.repeat(seats), lineups.reshape(count, seats))


def against(entrant: int, opponent: int, seats: int, episodes: int) -> Fixtures:
    """One entrant, with the opponent in every other seat."""
    return duplicate([(entrant, *[opponent] * (seats - 1))], episodes, table=opponent)


def mixes(entrant: int, opponents: Sequence[int], seats: int) -> list[Order]:
    """List every way to fill the other seats.

    Each run of `len(opponents)` has each of them once in each seat.
    """
    count = len(opponents)
    found = []
    # A mix is its first opponent, and how far each later one is from it. Unlike opponents come first.
    for shifts in itertools.product([*range(1, count), 0], repeat=seats - 2):
        for first in range(count):
            others = [opponents[(first + shift) % count] for shift in (0, *shifts)]
            found.append((entrant, *others))
    return found


def tables(entries: Sequence[Sequence[int]], seats: int) -> list[tuple[int, ...]]:
    """The agents at each table of a round robin. An entry lists its agents: a method has one a seed.

    Seeds of one method never meet, and each meets every seed of the others.
    """
    found: dict[tuple[int, ...], None] = {}  # as a set that keeps its order
    for group in itertools.combinations(entries, min(seats, len(entries))):
        most = max(map(len, group))
        largest_first = sorted(group, key=len, reverse=True)
        for first, second in itertools.product(range(most), repeat=2):
            # The seeds in a third and fourth seat follow from the first two, as in a Latin square.
            picks = (first, second, first + second, first + 2 * second)
            table = tuple(seeds[pick % len(seeds)] for seeds, pick in zip(largest_first, picks))
            found[table] = None
    return list(found)


def count_tables(seeds: Sequence[int], seats: int) -> int:
    """How many `tables` gives for entries with these numbers of seeds, without listing them."""
    group_size = min(seats, len(seeds))
    if math.comb(len(seeds), group_size) > 10**6:
        return math.comb(len(seeds), group_size)  # or more, and far too many either way

    # Groups whose entries have the same numbers of seeds have equally many tables, so one of each is seated.
    count = 0
    entries_with = Counter(seeds)
    for group in itertools.combinations_with_replacement(sorted(entries_with), group_size):
        such_groups = math.prod(math.comb(entries_with[each], group.count(each)) for each in set(group))
        if such_groups:
            first_agents = itertools.accumulate(group, initial=0)
            example = [range(first, first + each) for first, each in zip(first_agents, group)]
            count += such_groups * len(tables(example, seats))
    return count
