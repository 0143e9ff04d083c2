"""`check_game` passes sound games, and names each mistake."""

from dataclasses import replace

import egg_race
import numpy as np
import pytest
import secret_number
from support import VARIANTS

import dino_envs

LONG_TO_CHECK = [pytest.param(*variant, marks=pytest.mark.slow) for variant in VARIANTS[7:11]]


@pytest.mark.parametrize(
    ("env_id", "options"),
    [VARIANTS[6], VARIANTS[11], *LONG_TO_CHECK, ("egg-race-v0", {}), ("secret-number-v0", {})],
)
def test_sound_games_pass(env_id, options):
    assert dino_envs.check_game(env_id, episodes=3, **options) is None


def waits_for_a_roll(state, generator):
    state.eggs, state.chance = 5, 6


def writes_two(state, seat, observation):
    observation[state.eggs] = 2


def forgets_the_eggs(state, seat, observation):
    state.player = seat


def forgets_the_mover(state, seat, observation):
    state.eggs = observation.argmax()


def does_nothing(state, other):
    pass


def writes_past_the_end(state, seat, observation):
    observation[len(observation)] = 1


def plays_at_random(state, action):
    egg_race.play(state, action)
    if np.random.random() < 1e-9:
        state.player = 0


def always_takes_too_many(state, memory, generator):
    return 99


def hints_at_everything(state, weights):
    weights[:] = 1


def wins_for_all(state, generator, shares):
    shares[:] = 1


def one_key(state):
    return 0


def leaks(state):
    return state.numbers[0] + 3 * state.numbers[1] + 9 * state.player


def guesses_nothing(state, seat, generator):
    pass


def mirrored_layout(options):
    layout = egg_race.layout(options)
    entries, actions = np.arange(layout.observation_high.size), np.arange(layout.actions)
    mirror = dino_envs.Symmetries(np.array([entries, entries]), np.array([actions, actions[::-1]]))
    return replace(layout, symmetries=mirror)


def short_layout(options):
    return replace(egg_race.layout(options), max_steps=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "mistake", "cause"),
    [
        ("egg-race-v0", {"start": waits_for_a_roll}, "no resolve"),
        ("egg-race-v0", {"observe": writes_two}, "observe writes 2"),
        ("egg-race-v0", {"restore": forgets_the_eggs}, "does not undo observe"),
        ("egg-race-v0", {"restore": forgets_the_mover}, "must set state.player"),
        ("egg-race-v0", {"legal": does_nothing}, "marks no action"),
        ("egg-race-v0", {"layout": short_layout}, "has not ended after 2 steps"),
        (secret_number.SPEC.id, {"guess": None}, "a guess function"),
        (secret_number.SPEC.id, {"guess": guesses_nothing}, "hidden state .* in numbers"),
        (secret_number.SPEC.id, {"perfect_information": True}, "not perfect_information"),
        (secret_number.SPEC.id, {"public_key": leaks}, "the mover cannot see"),
        ("egg-race-v0", {"observe": writes_past_the_end}, "observe uses an index that is out of range"),
        ("egg-race-v0", {"play": plays_at_random}, "play draws random numbers of its own"),
        ("egg-race-v0", {"greedy": always_takes_too_many}, "illegal action 99"),
        ("egg-race-v0", {"hints": hints_at_everything}, "a weight of 0"),
        ("egg-race-v0", {"playout": wins_for_all}, "add up to 1"),
        ("egg-race-v0", {"key": one_key}, "one hash"),
        ("egg-race-v0", {"layout": mirrored_layout}, "symmetry 1 is none"),
        ("egg-race-v0", {"action_name": lambda state, action: "take"}, "the same name"),
        ("egg-race-v0", {"describe": lambda state: state.egs}, "describe.* fails: AttributeError"),
    ],
)
def test_each_mistake_is_named(env_id, mistake, cause):
    dino_envs.register_game(replace(dino_envs.game(env_id).spec, id="mistaken-v0", **mistake))
    with pytest.raises(dino_envs.UserError, match=cause):
        dino_envs.check_game("mistaken-v0", episodes=20)
