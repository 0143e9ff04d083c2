"""The baselines, and agents by name."""

import hashlib

import numpy as np
import pytest
from positions import (
    ANTICLOCKWISE,
    BULLY,
    CLOCKWISE,
    END,
    FLIP_0,
    HIDE_0,
    MINE,
    SPARE,
    THEIRS,
    position,
    table,
)
from support import DOMINANCE, GAMES, GIGANTOSAURUS, MEMORY_TASK, VARIANTS, decide, random_steps, row_of

import dino_envs
from dino_envs.agents.contexts import part_of

BASELINES = ["random", "greedy", "expert", "mcts:30"]


@pytest.mark.parametrize("name", BASELINES)
def test_baselines_move_legally_in_every_variant_whatever_else_is_in_the_batch(name):
    for env_id, options in VARIANTS:
        agent, alone = (dino_envs.make_agent(name, env_id, seed, **options) for seed in (0, 1))
        batch, contexts, rows = (
            dino_envs.make_batch(env_id, 4, **options),
            dino_envs.Contexts(4, options["players"]),
            [2],
        )
        t = batch.reset(seed=0)
        for _ in range(60):
            context = contexts.next(t.player, t.episode)
            actions = agent.act(t.observation, t.action_mask, context)
            assert (
                alone.act(t.observation[rows], t.action_mask[rows], part_of(context, rows)) == actions[rows]
            )
            t = batch.step(actions)


@pytest.mark.parametrize("name", BASELINES)
def test_a_narrower_mask_is_obeyed(name):
    t = dino_envs.make_batch(DOMINANCE, 20, opening=5).reset(seed=0)
    masks = t.action_mask * (np.arange(49) % 5 == 0)
    assert masks[np.arange(20), dino_envs.make_agent(name, DOMINANCE).act(t.observation, masks)].all()


@pytest.mark.parametrize("name", ["greedy", "expert", "champion"])
@pytest.mark.parametrize(
    ("env_id", "options"), [(DOMINANCE, {}), (GIGANTOSAURUS, {"advanced": True, "die": (0, 3, 3, 3, 3, 3)})]
)
def test_an_agent_reads_the_table_from_the_observation(name, env_id, options):
    fitted, default = (
        dino_envs.make_agent(name, env_id, 0, players=4, **options),
        dino_envs.make_agent(name, env_id, 0),
    )
    for t in random_steps(dino_envs.make_batch(env_id, 4, players=4, **options), 60):
        assert np.array_equal(
            default.act(t.observation, t.action_mask), fitted.act(t.observation, t.action_mask)
        )


@pytest.mark.parametrize(("actions", "size"), [(10, None), (25, 5), (144, 12)])
def test_random_is_uniform_over_the_legal_actions(actions, size):
    game = dino_envs.game(DOMINANCE, size=size) if size else dino_envs.game(GIGANTOSAURUS)
    masks = np.zeros((6000, actions), np.int8)
    masks[:, [0, actions // 2, -1]] = 1
    agent = dino_envs.make_agent("random", game.id, 0, **game.options)
    chosen, counts = np.unique(
        agent.act(np.zeros((6000, *game.observation_shape)), masks), return_counts=True
    )
    assert chosen.tolist() == [0, actions // 2, actions - 1]
    assert np.abs(counts - 2000).max() < 150


@pytest.mark.parametrize("name", ["greedy", "expert", "mcts:200"])
@pytest.mark.parametrize(
    ("picture", "mover", "tiles"),
    [("P.P..", "P", 3), ("CP.C", "C", 2), ("TCT", "T", 1), ("CPP.... PPTPP.. .......", "P", 2)],
    ids=["three plants", "eating", "one tile", "through a smothered tyrannosaur"],
)
def test_any_win_within_the_turn_is_taken(name, picture, mover, tiles):
    env = position(picture, mover, tiles)
    for _ in range(tiles):
        env.step(decide(name, env))
    assert all(env.terminations.values())


def test_greedy_wins_whenever_an_exhaustive_search_can():
    game, batch = (
        dino_envs.game(DOMINANCE, size=5, match=False),
        dino_envs.make_batch(DOMINANCE, 12, size=5, match=False),
    )
    states = np.concatenate([batch.get_state().states for _ in random_steps(batch, 60)])
    agent, played, able = (
        dino_envs.make_agent("greedy", DOMINANCE, 0, **game.options),
        states,
        np.zeros(len(states), bool),
    )
    frontier, origins = states, np.arange(len(states))
    for tile in range(3):
        rows, actions = np.nonzero(
            game.legal_actions(frontier) * (states["tiles_left"][origins] > tile)[:, None]
        )
        frontier, origins = game.step(frontier[rows], actions)[0], origins[rows]
        able[origins[game.done(frontier) & (frontier["faction"] == states["faction"][origins])]] = True
        played = game.step(played, agent.act(game.observe(played), game.legal_actions(played)))[0]
    assert able.sum() > 50
    assert (game.done(played) & (played["faction"] == states["faction"]))[able].all()


@pytest.mark.parametrize("name", ["greedy", "expert", "mcts:2000"])
def test_the_next_threat_is_stopped(name):
    assert decide(name, position("TT..... ....... ......W", "P")) == 2


def test_the_expert_builds_a_double_threat():
    env = position("....... ....... ....... ...T... ....... ....... W......", "T")
    assert decide("expert", env) in (16, 17, 18, 23, 25, 30, 31, 32)  # a pair that is open at both ends


@pytest.mark.parametrize("name", ["greedy", "expert"])
def test_walkers_go_to_their_items_and_keep_off_bullies(name):
    assert (
        decide(name, table([1, 1], ANTICLOCKWISE, FLIP_0, END, tokens={15: (THEIRS, SPARE)})) == ANTICLOCKWISE
    )
    assert decide(name, table([1, 1], ANTICLOCKWISE, FLIP_0, tokens={15: (BULLY, SPARE)})) == CLOCKWISE
    assert decide(name, table([1], CLOCKWISE)) >= FLIP_0


def test_only_the_expert_hides_a_rivals_item():
    env = table([1], CLOCKWISE, FLIP_0, FLIP_0 + 1, tokens={1: (THEIRS, MINE)}, advanced=True)
    assert (decide("expert", env), decide("greedy", env)) == (HIDE_0, END)


@pytest.mark.parametrize(("name", "remembers"), [("expert", True), ("greedy", False)])
def test_only_the_expert_remembers_a_hidden_item(name, remembers):
    env = table([1, 1], CLOCKWISE, FLIP_0 + 1, HIDE_0 + 1, tokens={1: (SPARE, THEIRS)}, **MEMORY_TASK)
    agent, contexts = dino_envs.make_agent(name, GIGANTOSAURUS, 0, **MEMORY_TASK), dino_envs.Contexts(1, 2)
    for _ in range(2):
        seen = env.last()[0]
        action = agent.act(seen["observation"][None], seen["action_mask"][None], contexts.next(1, 0))
        env.step(CLOCKWISE if seen["action_mask"][CLOCKWISE] else END)
    assert (action == FLIP_0 + 1) == remembers


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "better", "worse", "least", "episodes"),
    [
        (DOMINANCE, "greedy", "random", 0.6, 200),
        (DOMINANCE, "expert", "greedy", 0.6, 200),
        (DOMINANCE, "mcts:1000", "mcts:100", 0.6, 100),
        (GIGANTOSAURUS, "greedy", "random", 0.6, 200),
        (GIGANTOSAURUS, "expert", "greedy", 0.55, 3000),
        (GIGANTOSAURUS, "mcts:100", "random", 0.6, 60),
    ],
)
def test_each_rung_beats_the_one_below(env_id, better, worse, least, episodes):
    row = row_of(dino_envs.tournament(env_id, [better, worse], episodes), better)
    assert row.score >= least and row.score_low > 0.5


def test_released_baselines_never_change_their_play():
    """A new digest here needs a new version of the agent."""
    digest = hashlib.sha256()
    for env_id, options in VARIANTS:
        for episode in dino_envs.tournament(env_id, BASELINES, 2, **options).records:
            digest.update(bytes(episode.actions))
    assert digest.hexdigest()[:16] == "8045dbeddaa3681b"


@pytest.mark.parametrize(
    ("name", "full"), [("Greedy", "greedy-v0"), ("EXPERT-v0", "expert-v0"), ("MCTS:1_000", "mcts-v0:1000")]
)
def test_names_are_short_for_versioned_ones(name, full):
    assert dino_envs.make_agent(name, DOMINANCE).name == full


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gredy", "Did you mean 'greedy'"),
        ("expert-v1", "unknown agent"),
        ("mcts", "mcts:1000"),
        ("mcts:0", "at least 1"),
        ("mcts:many", "whole number"),
        ("mcts:99999999999", "at most"),
        ("greedy:5", "takes no number"),
        ("no_such_module:make", "cannot import no_such_module"),
        ("sample_agents:nothing", "has no nothing"),
        (".", "holds no policy.safetensors"),
    ],
)
def test_bad_names_say_how_to_mend_them(name, message):
    with pytest.raises(ValueError, match=message):
        dino_envs.make_agent(name, DOMINANCE)


def test_a_factory_gets_what_it_asks_for():
    agent = dino_envs.make_agent("sample_agents:echo", DOMINANCE, 7, players=3, settings={"mood": "wild"})
    assert agent.given == (DOMINANCE, 7, 3, "wild")


@pytest.mark.parametrize("env_id", GAMES)
def test_an_unbatched_observation_is_refused(env_id):
    t = dino_envs.make_batch(env_id, 1).reset()
    with pytest.raises(ValueError, match=r"observation\[None\]"):
        dino_envs.make_agent("greedy", env_id).act(t.observation[0], t.action_mask[0])


def test_memory_is_kept_by_id_and_wiped_on_a_first_step():
    memory, ids = dino_envs.Memory(1), np.array([7, 8])
    memory.write(dino_envs.Context(ids, np.array([True, True]), ids), [[1.0], [2.0]])
    assert memory.read(dino_envs.Context(ids[::-1], np.array([False, True]), ids)).tolist() == [[2], [0]]


def test_settings_are_part_of_a_name():
    assert dino_envs.make_agent("sample_agents:echo:mood=C:/wild.pt", DOMINANCE, 7).given[-1] == "C:/wild.pt"
    agent = dino_envs.make_agent("champion:8:temperature=5e-1:device=cpu", DOMINANCE)
    assert (agent.simulations, agent.temperature) == (8, 0.5)
    names = [f"sample_agents:echo:mood={mood}" for mood in ("calm", "wild")]
    assert [agent["identity"] for agent in dino_envs.tournament(DOMINANCE, names, 2).agents] == names


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sample_agents:echo:mod=x", "Did you mean 'mood'"),
        ("greedy:temperature=1", "has no setting 'temperature'"),
        ("champion:temperature=hot", "must be a number"),
        ("champion:temperature=1:temperature=2", "twice"),
    ],
)
def test_a_wrong_setting_is_refused(name, message):
    with pytest.raises(ValueError, match=message):
        dino_envs.make_agent(name, DOMINANCE)
