"""The games as OpenSpiel sees them, checked by OpenSpiel's own tests and against the batch."""

import copy
import pickle
from collections import Counter
from dataclasses import replace

import numpy as np
import pyspiel
import pytest
import secret_number
from hypothesis import given
from open_spiel.python import policy, rl_environment
from open_spiel.python.algorithms import exploitability, ismcts, mcts, minimax, random_agent
from support import DOMINANCE, GIGANTOSAURUS, MEMORY_TASK, any_game, row_of, seeds

import dino_envs
from dino_envs.engine.chance import DEAL_STREAM, below, mix_arrays, seed_key
from dino_envs.games.gigantosaurus.rules import FLIP


def draw(state, random):
    outcomes, odds = zip(*state.chance_outcomes())
    return random.choice(outcomes, p=odds)


def random_states(game, seed=0):
    """Every state of one episode of random play. It is one object, which moves on."""
    state, random = game.new_initial_state(), np.random.default_rng(seed)
    while not state.is_terminal():
        yield state
        state.apply_action(
            draw(state, random) if state.is_chance_node() else random.choice(state.legal_actions())
        )


@pytest.mark.parametrize("players", [2, 3, 4])
@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        (DOMINANCE, {"opening": 3, "size": 5}),
        (DOMINANCE, {"reward": "points", "match": False}),
        (GIGANTOSAURUS, {"max_turns": 30}),
        (GIGANTOSAURUS, {**MEMORY_TASK, "reward": "points", "max_turns": 30, "die": (0, 1, 2, 3, 3, 3)}),
    ],
)
def test_it_passes_openspiels_own_test(env_id, options, players):
    game = dino_envs.make_openspiel(env_id, players=players, **options)
    pyspiel.random_sim_test(game, num_sims=2, serialize=True, verbose=False)


def next_roll(batch, rules, before, action):
    """The outcome that takes the rules to where the batch now is."""
    waiting, _ = rules.step(before, [action])
    return next(
        each
        for each in range(6)
        if rules.resolve(waiting, [each])[0].tobytes() == batch.live.states.tobytes()
    )


@given(any_game, seeds)
def test_it_plays_the_batchs_episode_when_chance_falls_alike(env, seed):
    env_id, options = env
    game = dino_envs.make_openspiel(env_id, **options)
    rules, state = game.rules, game.new_initial_state()
    batch = dino_envs.make_batch(env_id, 1, autoreset=False, **options)
    t, returns, random = batch.reset(seed), 0.0, np.random.default_rng(seed)
    generator = mix_arrays(mix_arrays(seed_key(seed), DEAL_STREAM), 0)
    while state.is_chance_node() and env_id == DOMINANCE:
        state.apply_action(below(generator, len(state.chance_outcomes())))
    if state.is_chance_node():
        state.apply_action(sorted(options["die"]).index(batch.live.states[0].roll))

    for _ in range(150):
        for seat in range(rules.players):
            assert state.observation_tensor(seat) == batch.observe(seat).ravel().tolist()
        assert state.is_terminal() == t.done[0] and np.allclose(state.returns(), returns)
        if t.done[0]:
            break
        assert state.current_player() == t.player[0]
        assert state.legal_actions() == np.flatnonzero(t.action_mask[0]).tolist()
        before, action = batch.live.states.copy(), random.choice(state.legal_actions())
        t = batch.step([action])
        returns += t.rewards[0]
        state.apply_action(action)
        if state.is_chance_node() and "token" in state.action_to_string(state.legal_actions()[0]):
            face_down = rules.spec.face_down
            state.apply_action(face_down.faces(before)[0, face_down.turned(before, np.array([action]))[0]])
        if state.is_chance_node():
            state.apply_action(next_roll(batch, rules, before, action))
        assert np.allclose(state.rewards(), t.rewards[0])


def test_a_token_has_the_odds_of_those_still_unseen():
    game = dino_envs.make_openspiel(GIGANTOSAURUS, players=3, advanced=True)
    left = Counter({f"the token is an item of player_{seat}": 6 for seat in range(3)})
    left += Counter({"the token is nobody's item": 6, "the token is a bully": 4})
    names = {}
    for state in random_states(game, seed=1):
        if names and names[state.history()[-1]] in left:
            left[names[state.history()[-1]]] -= 1
        names = {outcome: state.action_to_string(outcome) for outcome, _ in state.chance_outcomes()}
        odds = {names[outcome]: probability for outcome, probability in state.chance_outcomes()}
        if odds.keys() & left.keys():
            assert odds == pytest.approx({name: count / left.total() for name, count in (+left).items()})
        elif odds:
            assert list(odds.values()) == pytest.approx([1 / 6] * 6)
    assert left.total() < 10


def test_a_state_from_an_observation_knows_the_hidden_items_and_nothing_else():
    game, checked = dino_envs.make_openspiel(GIGANTOSAURUS, advanced=True, max_turns=150), Counter()
    for state in random_states(game):
        flips = {FLIP, FLIP + 1} & set(state.legal_actions()) if state.is_player_node() else ()
        for flip in flips:
            seat = state.current_player()
            rebuilt = game.state_from_observation(state.observation_of(seat), seed=1, seat=seat)
            odds = [each.child(flip).chance_outcomes() for each in (state, rebuilt)]
            if len(odds[0]) != 1:  # a last kind of token needs no chance node
                assert odds[0] == odds[1]
                checked["token" in str(state.child(flip).action_to_string(-1, 0))] += 1
    assert checked[True] > 5 and checked[False] > 5


def test_load_game_finds_it_with_its_options():
    game = dino_envs.make_openspiel(GIGANTOSAURUS, players=3, die=[0, 1, 2, 3, 3, 3], advanced=True)
    typed = "gigantosaurus-v0(players=3,die=[0;1;2;3;3;3],advanced=True)"
    for same in (pyspiel.load_game(str(game)), pyspiel.load_game(typed), pickle.loads(pickle.dumps(game))):
        assert same.rules.options == game.rules.options
    assert pyspiel.load_game(DOMINANCE, {"size": 9}).num_distinct_actions() == 81
    with pytest.raises(dino_envs.UserError, match="size"):
        pyspiel.load_game(DOMINANCE, {"size": 99})
    with pytest.raises(dino_envs.UserError, match="without variants"):
        dino_envs.make_openspiel(GIGANTOSAURUS, die="any")


def test_copies_go_their_own_way():
    game = dino_envs.make_openspiel(GIGANTOSAURUS)
    state = next(each for each in random_states(game) if len(each.history()) > 40 and each.is_player_node())
    copies = [
        state.clone(),
        copy.deepcopy(state),
        pickle.loads(pickle.dumps(state)),
        pyspiel.deserialize_game_and_state(pyspiel.serialize_game_and_state(game, state))[1],
    ]
    knowledge, view = state.information_state_string(0), str(state)
    for each in copies:
        assert (each.information_state_string(0), str(each)) == (knowledge, view)
        each.apply_action(each.legal_actions()[0])
        assert each.information_state_string(0) != knowledge
    assert (state.information_state_string(0), str(state)) == (knowledge, view)


@pytest.mark.parametrize("action", [-2, 0, 49])
def test_an_illegal_action_changes_nothing(action):
    state = dino_envs.make_openspiel(DOMINANCE).new_initial_state().child(0)
    with pytest.raises(dino_envs.UserError, match="illegal"):
        state.apply_action(action)
    assert state.history() == [0] and len(state.legal_actions()) == 48


def test_a_players_secret_shows_to_nobody_else_and_is_resampled():
    game = dino_envs.make_openspiel(secret_number.SPEC.id)
    pyspiel.random_sim_test(game, num_sims=3, serialize=True, verbose=False)
    one, other = (game.new_initial_state().child(1).child(theirs) for theirs in (0, 2))
    assert one.information_state_string(0) == other.information_state_string(0)
    assert one.information_state_string(1) != other.information_state_string(1)
    sampler = pyspiel.UniformProbabilitySampler(0, 0.0, 1.0)
    worlds = [one.resample_from_infostate(0, sampler) for _ in range(40)]
    assert {world.information_state_string(0) for world in worlds} == {one.information_state_string(0)}
    assert len({world.observation_string(1) for world in worlds}) == 3


def test_openspiels_exact_solvers_agree_with_what_is_known():
    import egg_race  # noqa: F401

    race = dino_envs.make_openspiel("egg-race-v0")
    values = [
        minimax.expectiminimax(race.new_initial_state().child(fewer), 20, None, 0)[0] for fewer in range(4)
    ]
    assert values == [1, -1, 1, 1]  # whoever faces a multiple of four eggs loses
    guessing = dino_envs.make_openspiel(secret_number.SPEC.id)
    # Nobody can do better than chance, unless an information state leaks the other's number.
    assert exploitability.nash_conv(guessing, policy.UniformRandomPolicy(guessing)) == pytest.approx(0)


def test_a_deal_that_does_not_draw_with_below_is_refused():
    def start(state, generator):
        state.numbers[0] = generator[0] % 3

    dino_envs.register_game(replace(secret_number.SPEC, id="odd-deal-v0", start=start))
    with pytest.raises(dino_envs.UserError, match="only with dino_envs.below"):
        dino_envs.make_openspiel("odd-deal-v0")


def test_is_mcts_and_the_learning_environment_run():
    game, random = dino_envs.make_openspiel(GIGANTOSAURUS, max_turns=6), np.random.RandomState(0)
    bot = ismcts.ISMCTSBot(game, mcts.RandomRolloutEvaluator(1, random), 2, 10, random_state=random)
    state = next(each for each in random_states(game) if each.is_player_node())
    assert bot.step(state) in state.legal_actions()
    env = rl_environment.Environment(game)
    step = env.reset()
    while not step.last():
        step = env.step(step.observations["legal_actions"][step.current_player()][:1])
    assert step.rewards == [0, 0]


def test_bots_policies_and_learners_enter_a_tournament():
    options = {"size": 5, "match": False}
    game, random = dino_envs.make_openspiel(DOMINANCE, **options), np.random.RandomState(0)
    players = {
        "search": mcts.MCTSBot(game, 2, 12, mcts.RandomRolloutEvaluator(1, random), random_state=random),
        "policy": policy.UniformRandomPolicy(game),
        "learner": random_agent.RandomAgent(1, game.num_distinct_actions()),
    }
    agents = [dino_envs.OpenSpielAgent(player, game, name=name) for name, player in players.items()]
    result = dino_envs.tournament(DOMINANCE, agents, 12, **options)
    assert not result.forfeits and row_of(result, "search").score > 0.5
    with pytest.raises(dino_envs.UserError, match="a bot, a policy or a learner"):
        dino_envs.OpenSpielAgent("random", game)


@pytest.mark.parametrize(
    ("env_id", "options", "chance", "information"),
    [
        ("dominance-v0", {}, "DETERMINISTIC", "PERFECT"),
        ("dominance-v0", {"opening": 2, "players": 3}, "EXPLICIT_STOCHASTIC", "PERFECT"),
        ("gigantosaurus-v0", {}, "EXPLICIT_STOCHASTIC", "IMPERFECT"),
    ],
)
def test_each_game_is_declared_as_what_it_is(env_id, options, chance, information):
    game = dino_envs.make_openspiel(env_id, **options)
    kind, state = game.get_type(), game.new_initial_state()
    assert (kind.chance_mode.name, kind.information.name) == (chance, f"{information}_INFORMATION")
    for _ in range(5):
        state.apply_action(state.legal_actions()[-1])
    assert state.resample_from_infostate(0, lambda: 0.5).history() == state.history()
