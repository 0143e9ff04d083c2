"""`check_game` passes sound games, and names each mistake."""

from dataclasses import replace

import egg_race
import pytest
import secret_number
from support import VARIANTS

import dino_envs


@pytest.mark.parametrize(
    ("env_id", "options"), [*VARIANTS[6:12], ("egg-race-v0", {}), ("secret-number-v0", {})]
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
    ],
)
def test_each_mistake_is_named(env_id, mistake, cause):
    dino_envs.register_game(replace(dino_envs.game(env_id).spec, id="mistaken-v0", **mistake))
    with pytest.raises(dino_envs.UserError, match=cause):
        dino_envs.check_game("mistaken-v0", episodes=20)
