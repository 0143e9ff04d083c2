"""Every argument of every public function and method refuses mistyped values and bad arrays.

Each call first runs with arguments that work. Then each argument in turn takes every piece of junk, and may
accept only those pieces that are listed here as valid for it.
"""

import contextlib
import functools
import inspect
import shutil
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import sample_agents
from hypothesis import given, settings
from hypothesis import strategies as st
from junk import DICTS, FLAGS, HUGE, JUNK, NO_NUMBERS, NUMBERS, PATHS, SEEDS, TEXTS, TWO_NUMBERS
from support import DOMINANCE, GAMES, GIGANTOSAURUS, ROOT, TINY_CONFIG, any_game, random_steps, seeds

import dino_envs
from dino_envs.common.registry import REGISTRIES
from dino_envs.common.yaml_input import parse_yaml

TINY = parse_yaml(TINY_CONFIG, "") | {"steps": 1, "num_envs": 2, "evaluation": {"opponents": []}}
SMALL = {"size": 5, "match": False}
# By an argument's name, the junk that is valid wherever it is taken. An argument whose default is None may
# also be None, and one whose default is True or False may be any of FLAGS.
VALID = {
    "seed": [None, *SEEDS],
    "num_envs": [3],
    "episodes": [3],
    "players": [3],
    "threads": [3],
    "timeout": [None, 3, 0.5],
    "out": PATHS,
    "options": [None, {}],
}


@dataclass
class Call:
    function: Callable
    arguments: dict = field(default_factory=dict)  # that work
    valid: dict = field(default_factory=dict)  # by argument, the valid junk, in place of that in VALID
    prepare: Callable = lambda: None  # runs before each try

    def defaults(self):
        """Every argument's default, by its name."""
        defaults = dict.fromkeys(self.arguments, inspect.Parameter.empty)
        for parameter in inspect.signature(self.function).parameters.values():
            if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
                defaults[parameter.name] = parameter.default
        return defaults

    def accepts(self, name, junk):
        self.prepare()
        try:
            self.function(**self.arguments | {name: junk})
        except dino_envs.UserError:
            return False
        except Exception as error:
            error.add_note(f"with {name}={junk!r}")
            raise
        return True


def junk_for(name):
    if name == "ray":  # text would be taken for an address
        return [junk for junk in JUNK if not isinstance(junk, str)]
    if name == "jobs":  # three processes take long to start
        return [junk for junk in JUNK if repr(junk) != "3"]
    if name == "fraction":  # half of a benchmark takes minutes
        return [junk for junk in JUNK if repr(junk) != "0.5"]
    return JUNK


def wrongly_accepted(call):
    """As NAME=VALUE."""
    found = []
    with warnings.catch_warnings(action="ignore"):
        call.prepare()
        call.function(**call.arguments)
        for name, default in call.defaults().items():
            valid = [*call.valid.get(name, VALID.get(name, []))]
            if default is None:
                valid.append(None)
            if isinstance(default, bool):
                valid += FLAGS
            valid = {repr(each) for each in valid}  # as text, since 0 == False and arrays compare by entry
            for junk in junk_for(name):
                if call.accepts(name, junk) and repr(junk) not in valid:
                    found.append(f"{name}={junk!r}")
    return found


def test_a_missing_check_a_crash_and_a_function_that_refuses_everything_are_all_noticed():
    def lenient(count):
        if count is None:
            raise dino_envs.UserError("count must be a number")

    def refusing(count):
        raise dino_envs.UserError("never")

    found = wrongly_accepted(Call(lenient, {"count": 1}, {"count": [3]}))
    assert "count='x'" in found and "count=3" not in found and "count=None" not in found
    with pytest.raises(TypeError):
        wrongly_accepted(Call(lambda count: count + 1, {"count": 1}))
    with pytest.raises(dino_envs.UserError, match="never"):
        wrongly_accepted(Call(refusing, {"count": 1}))


@pytest.fixture(autouse=True)
def _registries_put_back(monkeypatch):
    for registry in REGISTRIES:
        monkeypatch.setattr(registry, "_loaders", dict(registry._loaders))
        monkeypatch.setattr(registry, "registered", dict(registry.registered))


def empty_the_folder():
    """Or an argument could seem to be refused only because an earlier try's output is in the way."""
    for folder in Path().iterdir():
        shutil.rmtree(folder)


def small_track():
    track = dino_envs.Track("fuzz-v0", DOMINANCE, SMALL, ["random"], 2, 0)
    dino_envs.register_track(track)
    return track


def saved_result():
    dino_envs.evaluate("random", small_track().id, out="result.json")
    return "result.json"


def small_policy():
    return dino_envs.Policy.build(DOMINANCE, {"width": 2}, **SMALL)


def saved_policy():
    small_policy().save("policy.safetensors")
    return "policy.safetensors"


def sample_network():
    import sample_parts

    return sample_parts.Net


def play_method(name, seeds):
    dino_envs.tournament(DOMINANCE, [dino_envs.Method(name, seeds), "random"], 2)


def evaluate_on_track(**fields):
    dino_envs.register_track(dino_envs.Track(**fields))
    dino_envs.evaluate("random", fields["id"], episodes=2)


NO_ENDINGS = np.zeros((2, 1), bool)
SEAT = {"opponent": "random", "seat": 0, "opponent_settings": None, "max_episode_steps": 9, "players": 2}

# Each public function or class, with what builds its `Call`.
FUNCTIONS = {
    "make": lambda: Call(dino_envs.make, {"env_id": GIGANTOSAURUS, "players": 2, "die": (0, 1, 1, 1, 1, 1)}),
    "make_batch": lambda: Call(dino_envs.make_batch, {"env_id": GIGANTOSAURUS, "num_envs": 2}),
    "make_agent": lambda: Call(
        dino_envs.make_agent, {"name": "mcts:2", "env_id": GIGANTOSAURUS}, {"settings": [{}]}
    ),
    "make_vec_env": lambda: Call(
        dino_envs.make_vec_env,
        {"env_id": GIGANTOSAURUS, "num_envs": 2, "seed": 0, "render_mode": None, **SEAT},
        {
            "render_mode": [None],
            "seat": [None, 0],
            "opponent_settings": [None, {}],
            "max_episode_steps": [None, 3],
        },
    ),
    "make_openspiel": lambda: Call(dino_envs.make_openspiel, {"env_id": GIGANTOSAURUS, "players": 2}),
    "make_jax": lambda: Call(dino_envs.make_jax, {"env_id": GIGANTOSAURUS, "players": 2}),
    "make_text": lambda: Call(
        dino_envs.make_text,
        {"env_id": GIGANTOSAURUS},
        {"seat": [0], "attempts": [3], "opponent_settings": [{}], "max_episode_steps": [3]},
    ),
    "read_move": lambda: Call(
        dino_envs.read_move,
        {"reply": "c3", "moves": {0: "c3"}},
        {"reply": [each for each in JUNK if isinstance(each, str)], "moves": [{}]},
    ),
    "game": lambda: Call(dino_envs.game, {"env_id": GIGANTOSAURUS, "advanced": True}, {"advanced": [True]}),
    "check_game": lambda: Call(dino_envs.check_game, {"env_id": DOMINANCE, "episodes": 1}, {"seed": SEEDS}),
    "game_ids": lambda: Call(dino_envs.game_ids),
    "tournament": lambda: Call(
        dino_envs.tournament, {"env_id": DOMINANCE, "agents": ["random", "random"], "episodes": 2}
    ),
    "cross_play": lambda: Call(
        dino_envs.cross_play, {"env_id": DOMINANCE, "method": ["random", "random"], "episodes": 2}
    ),
    "exploit": lambda: Call(
        dino_envs.exploit,
        {
            "agent": sample_agents.First(),
            "env_id": DOMINANCE,
            "options": SMALL,
            "episodes": 2,
            "simulations": 1,
        },
        {"episodes": [None, 3], "simulations": [None, 3], "overrides": [{}], "out": [None, *PATHS]},
        prepare=empty_the_folder,
    ),
    "Method": lambda: Call(play_method, {"name": "method", "seeds": ["random"]}, {"name": TEXTS}),
    "evaluate": lambda: Call(
        dino_envs.evaluate,
        {"agent": "random", "track": small_track().id},
        # Any method is recorded as text.
        {"name": TEXTS, "description": TEXTS, "method": JUNK, "budget": [{}]},
    ),
    "Track": lambda: Call(
        evaluate_on_track,
        {"id": "fuzz-v0", "env": DOMINANCE, "options": {}, "opponents": ["random"], "episodes": 2, "seed": 0},
        {"id": ["x"]},
    ),
    "verify": lambda: Call(dino_envs.verify, {"path": saved_result()}),
    "load_result": lambda: Call(dino_envs.load_result, {"path": saved_result()}),
    "report": lambda: Call(
        dino_envs.report,
        {"runs": ROOT / "tests/data/format-1/alphazero-run", "out": "report", "episodes": 2},
        prepare=empty_the_folder,
    ),
    "TextAgent": lambda: Call(
        dino_envs.TextAgent,
        {"reply": str, "game": DOMINANCE},
        {"attempts": [3], "name": TEXTS},
    ),
    "export_games": lambda: Call(
        dino_envs.export_games, {"env_id": DOMINANCE, "agents": ["random"], "episodes": 1}
    ),
    "train": lambda: Call(
        dino_envs.train,
        {"config": TINY, "quiet": True},
        {"steps": [3, "1"], "seed": [0, 3, "1"], "overrides": [{}], "callbacks": [None, []]},
        prepare=empty_the_folder,
    ),
    "suite": lambda: Call(dino_envs.suite),
    "benchmark": lambda: Call(
        dino_envs.benchmark,
        {
            "config": {key: TINY[key] for key in TINY.keys() - {"env", "options", "steps"}},
            "seeds": 1,
            "tasks": ["memory"],
            "fraction": 1e-6,
            "quiet": True,
        },
        {"config": [{}], "seeds": [3], "name": TEXTS, "overrides": [{}]},
        prepare=empty_the_folder,
    ),
    "seat_advantages": lambda: Call(
        dino_envs.seat_advantages,
        {
            "player": [[0], [1]],
            "rewards": np.zeros((2, 1, 2)),
            "terminated": NO_ENDINGS,
            "truncated": NO_ENDINGS,
        },
        {
            **dict.fromkeys(["terminated", "truncated"], FLAGS),  # one value stands for all steps
            **dict.fromkeys(["values", "last_values"], NUMBERS),
            **dict.fromkeys(["gamma", "gae_lambda"], (0, 0.5)),
            "final_values": [*NUMBERS, np.nan, np.inf],  # read only where an episode was truncated
        },
    ),
    "TrainingGames": lambda: Call(
        dino_envs.TrainingGames,
        {"env_id": GIGANTOSAURUS, "num_envs": 2},
        {"named_agents": [{}], "threads": [None, 3]},
    ),
    "ReplayBuffer": lambda: Call(dino_envs.ReplayBuffer, {"capacity": 2}, {"capacity": [3]}),
    "averaged": lambda: Call(dino_envs.averaged, {"rows": [{"loss": 1}]}, {"rows": [[]]}),
    "features_of": lambda: Call(dino_envs.features_of, {"game": dino_envs.game(DOMINANCE)}),
    "state_dtype": lambda: Call(lambda field: dino_envs.state_dtype(field), {"field": ("eggs", np.int16)}),
    "register_game": lambda: Call(
        dino_envs.register_game, {"spec": replace(dino_envs.game(DOMINANCE).spec, id="fuzz-v0")}
    ),
    "register_track": lambda: Call(dino_envs.register_track, {"track": small_track()}),
    "register_agent": lambda: Call(
        dino_envs.register_agent,
        {"name": "fuzz", "factory": sample_agents.First},
        {"name": ["x"]},
    ),
    "register_network": lambda: Call(
        dino_envs.register_network, {"name": "fuzz", "network": sample_network()}, {"name": ["x"]}
    ),
    "register_algorithm": lambda: Call(
        dino_envs.register_algorithm, {"name": "fuzz", "algorithm": dino_envs.PPO}, {"name": ["x"]}
    ),
    "rule": lambda: Call(dino_envs.rule, {"function": lambda: 0}),
    "inline_rule": lambda: Call(dino_envs.inline_rule, {"function": lambda: 0}),
    "Contexts": lambda: Call(dino_envs.Contexts, {"rows": 2, "players": 2}, {"rows": [0, 3]}),
    "Memory": lambda: Call(
        dino_envs.Memory,
        {"shape": 2},
        {  # whatever NumPy takes as a shape or a dtype
            "shape": [0, 3, "", [], {}, NO_NUMBERS],
            "dtype": [None, [], {}],
        },
    ),
    "PolicyAgent": lambda: Call(
        dino_envs.PolicyAgent,
        {"policy": small_policy()},
        {"simulations": [0, 3], "temperature": [0, 0.5, 3, HUGE]},
    ),
    "Policy.build": lambda: Call(
        dino_envs.Policy.build, {"env_id": DOMINANCE, "network": {"width": 2}}, {"network": [{}]}
    ),
    "Policy.load": lambda: Call(dino_envs.Policy.load, {"path": saved_policy()}),
}
SLOW = {"train", "report", "benchmark", "check_game", "exploit"}


def test_no_public_function_is_left_out():
    public = {name for name in dir(dino_envs) if inspect.isfunction(getattr(dino_envs, name))}
    assert public - FUNCTIONS.keys() == {"below"}  # which is for compiled rules, and checks nothing


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] if name in SLOW else []) for name in FUNCTIONS]
)
def test_functions_refuse_junk(name):
    assert wrongly_accepted(FUNCTIONS[name]()) == []


def calls_of_the_rules(env_id):
    game = dino_envs.game(env_id)
    states = game.initial(2, seed=0)
    actions = game.legal_actions(states).argmax(axis=1)
    of_states = "legal_actions chance_outcomes roll reveal key public_key player done shares positions"
    for name in of_states.split():
        yield Call(getattr(game, name), {"states": states})
    yield Call(game.initial, {}, {"count": [3]})
    yield Call(game.generators, {"count": 1}, {"count": [0, 3]})
    yield Call(game.observe, {"states": states}, {"seat": [0]})
    yield Call(game.sample, {"observations": game.observe(states)}, {"seat": [0]})
    yield Call(game.step, {"states": states, "actions": actions})
    yield Call(game.describe, {"state": states[0]})
    yield Call(game.action_name, {"state": states[0], "action": 0}, {"action": [0, 3]})
    yield Call(game.position, {"state": states[0]})
    yield Call(game.from_position, {"position": game.position(states[0])})
    if env_id == GIGANTOSAURUS:
        waiting_for_the_die, _ = game.step(states, actions)
        yield Call(game.resolve, {"states": waiting_for_the_die, "outcomes": [0, 0]})


# PettingZoo's own test requires that `reset` takes options that it does not know.
ANY_OPTIONS = {"options": DICTS}


def calls_of_the_environments(env_id):
    env, batch = dino_envs.make(env_id), dino_envs.make_batch(env_id, 2)
    restart_env, restart_batch = functools.partial(env.reset, 0), functools.partial(batch.reset, 0)
    yield Call(env.reset, {}, ANY_OPTIONS)
    yield Call(lambda setup: env.reset(options={"setup": setup}), {"setup": {}}, {"setup": [None, {}]})
    yield Call(env.observe, {"agent": "player_0"}, prepare=restart_env)
    yield Call(env.step, {"action": 0}, {"action": [0, 3]}, prepare=restart_env)
    yield Call(batch.reset, {}, {**ANY_OPTIONS, "rows": [[], NO_NUMBERS], "episodes": []})
    yield Call(batch.step, {"actions": [0, 0]}, prepare=restart_batch)
    yield Call(batch.step_rows, {"rows": [0], "actions": [0]}, prepare=restart_batch)
    yield Call(batch.observe, {"seat": 0}, {"seat": [None, 0]})
    yield Call(batch.set_state, {"saved": batch.get_state()})


def calls_of_one_seat(env_id):
    seat, seats = gymnasium.make(f"dino/{env_id}"), gymnasium.make_vec(f"dino/{env_id}", 2)
    yield Call(seat.reset, {}, ANY_OPTIONS)
    yield Call(seat.step, {"action": 0}, {"action": [0, 3]}, prepare=lambda: seat.reset(seed=0))
    yield Call(seats.reset, {}, ANY_OPTIONS)
    yield Call(seats.step, {"actions": [0, 0]}, prepare=lambda: seats.reset(seed=0))
    yield Call(lambda mask: seats.reset(options={"reset_mask": mask}), {"mask": np.array([True, False])})


def calls_of_the_agents(env_id):
    t = dino_envs.make_batch(env_id, 2).reset(seed=0)
    contexts, memory = dino_envs.Contexts(2, 2), dino_envs.Memory(1)
    context = contexts.next(t.player, t.episode)
    seen = {"observation": t.observation, "action_mask": t.action_mask, "context": context}
    for name in ("random", "greedy", "mcts:2", "champion"):
        yield Call(dino_envs.make_agent(name, env_id).act, seen)
    yield Call(contexts.next, {"player": t.player, "episode": t.episode}, {"player": [0], "episode": [0, 3]})
    yield Call(memory.read, {"context": context})
    yield Call(memory.write, {"context": context, "values": [[0], [0]]}, {"values": [TWO_NUMBERS]})
    policy = dino_envs.Policy.build(env_id, {"width": 2})
    yield Call(policy, {"observation": t.observation})
    yield Call(policy.save, {"path": "policy.safetensors"}, {"path": PATHS})


def calls_of_a_result(env_id):
    result = dino_envs.tournament(env_id, ["random", "greedy"], 2)
    yield Call(result.compare, {"first": "random", "second": "greedy"})
    yield Call(result.replay, {"index": 0}, {"index": [0]})
    yield Call(result.save, {"path": "result.json"}, {"path": PATHS})


@pytest.mark.parametrize("env_id", GAMES)
@pytest.mark.parametrize(
    "calls",
    [
        calls_of_the_rules,
        calls_of_the_environments,
        calls_of_one_seat,
        calls_of_the_agents,
        calls_of_a_result,
    ],
)
def test_methods_refuse_junk(calls, env_id):
    for call in calls(env_id):
        assert wrongly_accepted(call) == [], call.function


@contextlib.contextmanager
def refused_or_harmless(what):
    """An edit may well give another valid state, so here only a crash is a failure."""
    try:
        with contextlib.suppress(dino_envs.UserError):
            yield
    except Exception as error:
        error.add_note(f"with {what}")
        raise


@pytest.mark.slow
@settings(max_examples=300)
@given(any_game, seeds, st.integers(1, 4))
def test_edited_states_and_observations_are_refused_or_harmless(game, seed, edits):
    env_id, options = game
    batch, generator = dino_envs.make_batch(env_id, 1, **options), np.random.default_rng(seed)
    *_, t = random_steps(batch, 1 + seed % 40, seed)
    saved, seen, rules = batch.get_state(), t.observation.copy(), batch.game
    for array in (saved.states.view(np.uint8), seen.reshape(-1).view(np.uint8)):
        array[generator.integers(len(array), size=edits)] = generator.choice([0, 1, 2, 5, 100, 255], edits)
    with refused_or_harmless("an edited state"):
        t = batch.set_state(saved)
        rules.describe(saved.states[0]), batch.state(), rules.key(saved.states)
        for _ in range(40):
            t = batch.step(t.action_mask.argmax(axis=1))
    for name in ("greedy", "expert", "mcts:8"):
        with refused_or_harmless(f"an edited observation for {name}"):
            dino_envs.make_agent(name, env_id, 0, **options).act(seen, np.ones_like(t.action_mask))
    with refused_or_harmless("an edited observation"):
        dino_envs.features_of(rules)(seen)
        assert np.array_equal(rules.observe(rules.sample(seen, seed), 0), seen)


@pytest.mark.parametrize(
    "change",
    [
        lambda seen: seen / 255,
        lambda seen: seen * np.nan,
        lambda seen: seen.astype(int) * 1000,
        lambda seen: seen > 0,
    ],
)
def test_observations_that_were_scaled_are_refused(change):
    t = dino_envs.make_batch(GIGANTOSAURUS, 2).reset(seed=0)
    with pytest.raises(dino_envs.UserError, match="as they came"):
        dino_envs.make_agent("expert", GIGANTOSAURUS).act(change(t.observation), t.action_mask)


@pytest.mark.parametrize("actions", [[True, 1], [np.True_, 1], np.array([True, False])])
def test_booleans_are_not_actions(actions):
    batch, env = dino_envs.make_batch(DOMINANCE, 2), dino_envs.make(DOMINANCE)
    batch.reset(), env.reset()
    for step in (lambda: batch.step(actions), lambda: env.step(actions[0])):
        with pytest.raises(dino_envs.UserError, match="integer"):
            step()


@pytest.mark.parametrize(
    ("env_id", "field", "value"),
    [
        (DOMINANCE, "faction", 4),
        (DOMINANCE, "tiles_left", 0),
        (DOMINANCE, "board", 0xFFFF),
        (DOMINANCE, "opening_bits", 255),
        (DOMINANCE, "points", -1),
        (GIGANTOSAURUS, "player", 2),
        (GIGANTOSAURUS, "giant", 16),
        (GIGANTOSAURUS, "spaces", -1),
        (GIGANTOSAURUS, "books", 4),
        (GIGANTOSAURUS, "face_up", 2**32 - 1),
    ],
)
def test_a_state_that_was_edited_out_of_range_is_refused(env_id, field, value):
    game = dino_envs.game(env_id)
    states = game.initial(3, seed=0)
    states[field][1] = value
    with pytest.raises(dino_envs.UserError, match="row 1 could not occur"):
        game.observe(states)
