"""Contexts keep episodes apart, also where several rows play one deal."""

import numpy as np

import dino_envs


def test_rows_on_one_deal_have_their_own_ids_and_memories():
    contexts, memory = dino_envs.Contexts(4, 2), dino_envs.Memory(1)
    opening = contexts.next(0, 5)
    memory.write(opening, np.arange(4))
    other_seat = contexts.next(1, 5)
    assert len({*opening.id, *other_seat.id}) == 8
    assert memory.read(contexts.next(0, 5, rows=[3, 1])).ravel().tolist() == [3, 1]
    assert memory.read(contexts.current())[::2].ravel().tolist() == [0, 1, 2, 3]


def test_an_episode_has_the_same_keys_in_any_row():
    alone = dino_envs.Contexts(1, 2).next(1, 7)
    among_others = dino_envs.Contexts(3, 2).next(1, [5, 6, 7])
    assert among_others.key[2] == alone.key[0]


def test_unique_episodes_have_the_same_ids_in_any_row():
    forwards = dino_envs.Contexts(3, 2, unique_episodes=True).next(1, [5, 6, 7])
    backwards = dino_envs.Contexts(3, 2, unique_episodes=True).next(1, [7, 6, 5])
    assert forwards.id.tolist() == backwards.id.tolist()[::-1]
