"""Options that each episode draws anew."""

import pickle
from collections import Counter

import gymnasium
import numpy as np
import pytest
import yaml
from support import DOMINANCE, GIGANTOSAURUS, planned, random_steps

import dino_envs
from dino_envs.common.yaml_input import parse_yaml

SHORT = {"max_turns": 6}
MIXED = [{"bullies": 0, "players": 3}, {"bullies": 8, "die": {"any": "with-3"}, "lair": {"any": "2..3"}}]


def test_each_episode_is_the_one_that_its_variant_alone_would_deal():
    batch = dino_envs.make_batch(GIGANTOSAURUS, 8, variants=MIXED, **SHORT)
    variants, seen = batch.game.variants, {}
    for t in random_steps(batch, 40):
        for row, episode in enumerate(t.episode.tolist()):
            seen.setdefault(episode, (variants[batch.variant[row]], batch.live.states[row].tobytes()))
    assert len({options["bullies"] for episode, (options, _) in seen.items() if episode % 8 == 0}) == 2
    for episode, (options, state) in seen.items():
        alone = dino_envs.make_batch(GIGANTOSAURUS, 1, **options)
        alone.reset(0, episodes=[episode])
        assert alone.live.states[0].tobytes() == state


def test_a_variant_is_drawn_first_and_then_its_values():
    batch = dino_envs.make_batch(GIGANTOSAURUS, 8000, variants=MIXED)
    batch.reset(0)
    lairs = Counter(batch.live.states["lair"].tolist())
    assert [lairs[lair] / 8000 for lair in (8, 2, 3)] == pytest.approx([0.5, 0.25, 0.25], abs=0.02)
    assert len(np.unique(batch.live.states["die"], axis=0)) == 1 + 35


def test_a_seat_that_a_row_lacks_is_neither_paid_nor_shown():
    batch, ended = dino_envs.make_batch(DOMINANCE, 32, size=5, match=False, players={"any": [2, 4]}), 0
    for t in random_steps(batch, 80):
        of_two = np.flatnonzero(t.done)[t.final_states["players"] == 2]
        ended += len(of_two)
        assert not t.rewards[of_two, 2:].any() and not t.final_observation[of_two, 2:].any()
        assert (np.abs(t.rewards[of_two, :2]) == 1).all() and t.final_observation[of_two, :2].any() == bool(
            len(of_two)
        )
    assert ended > 10
    with pytest.raises(dino_envs.UserError, match="no seat 3"):
        batch.observe(3)


def test_the_single_seat_view_draws_them_too_and_survives_pickling():
    envs = gymnasium.make_vec(
        f"dino/{GIGANTOSAURUS}", 32, variants=MIXED, opponent=["random", "greedy"], **SHORT
    )
    _, info = envs.reset(seed=0)
    first, twin = envs.variant, pickle.loads(pickle.dumps(envs))
    for _ in range(12):
        actions = info["action_mask"].argmax(axis=1)
        observation, *_, info = envs.step(actions)
        assert (info["seat"] < np.where(envs.variant == 0, 3, 2)).all()
        assert np.array_equal(twin.step(actions)[0], observation)
    assert (envs.variant != first).any()


def test_a_tournament_with_variants_replays():
    result = dino_envs.tournament(GIGANTOSAURUS, ["greedy", "random"], 12, bullies="any")
    finals = [result.replay(index).states()[-1] for index in range(12)]
    assert len({int(state.book_size) for state in finals}) > 1
    assert [int(state.winners) for state in finals] == [1 << e.shares.index(1) for e in result.records]


def test_yaml_says_any_in_short():
    config = (
        f"env: {GIGANTOSAURUS}\noptions:\n  die: {{any: without-3}}\n  lair: {{any: 1..2}}\n  players: any\n"
    )
    variants = planned(parse_yaml(config, "it")).setup.variants
    assert [(each.game.players, len(each.game.variants)) for each in variants] == [(2, 40), (3, 40), (4, 40)]


@pytest.mark.parametrize(
    ("env_id", "options", "cause"),
    [
        (DOMINANCE, {"variants": [{"size": 7}, {"size": 8}]}, "shape of their observations"),
        (DOMINANCE, {"variants": [{}, {"reward": "points"}]}, "share their reward"),
        (DOMINANCE, {"variants": []}, "list of dicts"),
        (DOMINANCE, {"variants": {"size": 7}}, "list of dicts"),
        (DOMINANCE, {"variants": [{}, {"sise": 7}]}, r"variants\[1\].*Did you mean 'size'"),
        (GIGANTOSAURUS, {"bullies": {"any": [4, 5]}}, "not 5"),
        (GIGANTOSAURUS, {"die": {"any": "with-4"}}, "Did you mean 'with-3'"),
        (GIGANTOSAURUS, {"die": {"any": []}}, "takes a list"),
        (GIGANTOSAURUS, {"max_turns": "any"}, "List the values"),
        (GIGANTOSAURUS, {"max_turns": {"any": "1..999999"}}, "limit"),
    ],
)
def test_bad_variants_are_refused(env_id, options, cause):
    with pytest.raises(dino_envs.UserError, match=cause):
        dino_envs.make_batch(env_id, 2, **options)


def test_what_has_fixed_seats_refuses_to_draw_them():
    with pytest.raises(dino_envs.UserError, match="fixed number of players"):
        dino_envs.make(DOMINANCE, players="any")
    with pytest.raises(dino_envs.UserError, match="fixed number of players"):
        dino_envs.tournament(DOMINANCE, ["random", "greedy"], 4, players="any")


def test_many_variants_can_be_written_as_yaml():
    variants = dino_envs.game(GIGANTOSAURUS, die="any").variants
    assert len(variants) > 32 and yaml.safe_load(yaml.safe_dump(variants)) == variants
