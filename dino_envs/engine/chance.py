"""Counter-based random numbers: a draw depends on its key alone, never on what else is in a batch.

A generator is a one-element int64 array that holds a key. Keys have 62 bits.
"""

import secrets
from typing import Any

import numpy as np

from dino_envs.common.errors import whole_number
from dino_envs.engine.jit.arrays import BLOCK, packed
from dino_envs.engine.jit.bits import count_bits, nth_bit
from dino_envs.engine.jit.compiling import compiled_as, inline_rule

DEAL_STREAM, DICE_STREAM, AGENT_STREAM, SEAT_STREAM, VARIANT_STREAM = range(5)

# The constants of the SplitMix64 generator.
_GOLDEN, _FIRST, _SECOND = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
_WORD = 2**64 - 1


def _mix_words(key: Any, number: Any) -> Any:
    word = np.uint64(key) + np.uint64(number + 1) * np.uint64(_GOLDEN)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(_FIRST)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(_SECOND)
    return np.int64((word ^ (word >> np.uint64(31))) >> np.uint64(2))


@compiled_as(_mix_words)
def mix(key: int, number: int) -> int:
    """A new key from a key and a number."""
    return int(mix_arrays(int(key) & _WORD, int(number))[0])


def mix_arrays(keys: Any, numbers: Any) -> np.ndarray:
    """Apply `mix` element by element."""
    return _mix_words(np.atleast_1d(keys), np.atleast_1d(numbers).astype(np.int64))


@inline_rule
def scale(key: int, n: int) -> int:
    """A key as a number from 0 to `n - 1`."""
    return ((key >> 30) * int(n)) >> 32


def _draw(generator: np.ndarray, n: int) -> int:
    generator[0] += 1
    return scale(mix(0, generator[0]), n)


@compiled_as(_draw)
def below(generator: np.ndarray, n: int) -> int:
    """Draw a random integer from 0 to `n - 1`, in a game's compiled rules or in plain Python.

    Args:
        generator: The generator that the rule was given, int64 `(1,)`. The call advances it in place.
        n: The number of equally likely values.
    """
    if not isinstance(generator, np.ndarray):  # the OpenSpiel bridge passes an object that chooses the draws
        return generator.below(n)
    return _draw(generator, n)


@inline_rule
def first_above(thresholds: np.ndarray, value: int) -> int:
    """The index of the first of the ascending `thresholds` that exceeds `value`, or else of the last."""
    low, high = 0, len(thresholds) - 1
    while low < high:
        middle = (low + high) // 2
        if value < thresholds[middle]:
            high = middle
        else:
            low = middle + 1
    return low


@inline_rule
def random_action(mask: np.ndarray, key: int) -> int:
    """A uniform choice among the marked actions, or 0 if there are none."""
    bits, first = packed(mask, 0), 0
    marked = count_bits(bits)
    for block in range(BLOCK, len(mask), BLOCK):
        marked += count_bits(packed(mask, block))
    if marked == 0:
        return 0
    skip = scale(key, marked)
    while skip >= count_bits(bits):
        skip -= count_bits(bits)
        first += BLOCK
        bits = packed(mask, first)
    return first + nth_bit(bits, skip)


def seed_key(seed: int | None) -> int:
    """The key of a user's seed, or a fresh one for None."""
    if seed is None:
        return secrets.randbits(62)
    words = np.random.SeedSequence(whole_number("seed", seed, 0)).generate_state(1, np.uint64)
    return int(words[0]) >> 2


def uniform_numbers(keys: np.ndarray, streams: Any) -> np.ndarray:
    """Draw a number strictly between 0 and 1 for each key. Other `streams` give independent ones."""
    return ((mix_arrays(keys, streams) >> 10) + 0.5) / 2**52


def gumbel_noise(keys: np.ndarray, actions: int) -> np.ndarray:
    """Noise of shape (rows, actions). Added to logits, it makes their argmax a sample of the policy."""
    return -np.log(-np.log(uniform_numbers(keys[:, None], np.arange(actions))))
