"""Whatever a public function or a stored file is fed, the outcome is a result or a UserError."""

import contextlib
import copy
import inspect
import io
import json
import os
import shutil
import struct
import warnings
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import sample_agents
import sample_parts
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DOMINANCE, GAMES, GIGANTOSAURUS, ROOT, TINY_CONFIG, any_game, cli, random_steps, seeds

import dino_envs
from dino_envs.common.registry import REGISTRIES
from dino_envs.common.yaml_input import dump_yaml, parse_yaml

JSON_JUNK = [
    None,
    True,
    -1,
    0,
    3,
    2**70,
    0.5,
    float("nan"),
    float("inf"),
    "",
    "x",
    "1",
    "a:b",
    "\0",
    [],
    [None],
    [[1, 2], [3]],
    ["x"],
    {},
    {"x": 1},
]
JUNK = [
    *JSON_JUNK,
    b"x",
    {1: 2},
    object(),
    int,
    print,
    np.bool_(True),
    np.array([]),
    np.array([[1.5]]),
    np.array([-1, 10**9]),
    Path("nowhere"),
    1j,
]
TINY = parse_yaml(TINY_CONFIG, "") | {"steps": 1, "num_envs": 2, "evaluation": {"opponents": []}}
SMALL = {"size": 5, "match": False}
EXAMPLES = int(os.environ.get("DAMAGED_FILES", "40"))  # of each kind


@contextlib.contextmanager
def only_user_errors(what):
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    except dino_envs.UserError:
        pass
    except Exception as error:
        error.add_note(f"with {what}")
        raise


@pytest.fixture
def _registry_put_back(monkeypatch):
    for registry in REGISTRIES:
        monkeypatch.setattr(registry, "_loaders", dict(registry._loaders))
        monkeypatch.setattr(registry, "registered", dict(registry.registered))


def _functions():
    """Each public function with arguments that work."""
    game, track = {"env_id": GIGANTOSAURUS}, dino_envs.Track("fuzz-v0", DOMINANCE, SMALL, ["random"], 2, 0)
    dino_envs.register_track(track)
    dino_envs.evaluate("random", "fuzz", out="result.json")
    policy = dino_envs.Policy.build(DOMINANCE, {"width": 2}, **SMALL)
    policy.save("policy.safetensors")
    flags, seat = (
        np.zeros((2, 1), bool),
        {"opponent": "random", "seat": 0, "opponent_settings": None, "max_episode_steps": 9, "players": 2},
    )
    return {
        "make": game | {"players": 2, "die": (0, 1, 1, 1, 1, 1)},
        "make_batch": game | {"num_envs": 2},
        "make_agent": {"name": "mcts:2", **game},
        "make_vec_env": game | {"num_envs": 2, "seed": 0, "render_mode": None, **seat},
        "game": game | {"advanced": True},
        "game_ids": {},
        "tournament": {"env_id": DOMINANCE, "agents": ["random", "random"], "episodes": 2},
        "evaluate": {"agent": "random", "track": "fuzz"},
        "verify": {"path": "result.json"},
        "load_result": {"path": "result.json"},
        # It gets as far as finding that it cannot write there.
        "report": {"runs": ROOT / "tests/data/format-1/alphazero-run", "out": "result.json", "episodes": 2},
        "TextAgent": {"reply": str, "game": DOMINANCE},
        "export_games": {"env_id": DOMINANCE, "agents": ["random"], "episodes": 1},
        "train": {"config": TINY, "quiet": True},
        "seat_advantages": {
            "player": [[0], [1]],
            "rewards": np.zeros((2, 1, 2)),
            "terminated": flags,
            "truncated": flags,
        },
        "features_of": {"game": dino_envs.game(DOMINANCE)},
        "register_game": {"spec": None},
        "register_track": {"track": track},
        "register_agent": {"name": "fuzz", "factory": sample_agents.First},
        "register_network": {"name": "fuzz", "network": sample_parts.Net},
        "register_algorithm": {"name": "fuzz", "algorithm": dino_envs.PPO},
        "rule": {"function": lambda: 0},
        "inline_rule": {"function": lambda: 0},
        "Contexts": {"rows": 2, "players": 2},
        "Memory": {"shape": 2},
        "PolicyAgent": {"policy": policy},
        "Policy.build": {"env_id": DOMINANCE, "network": {"width": 2}},
        "Policy.load": {"path": "policy.safetensors"},
    }


def feed(function, arguments):
    """Each argument in turn, those with defaults too, takes every piece of junk."""
    named = [
        each.name
        for each in inspect.signature(function).parameters.values()
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    ]
    for name in dict.fromkeys([*named, *arguments]):
        for junk in JUNK:
            reaches_out = (
                name == "ray" and isinstance(junk, str) and junk.strip()
            )  # it would be taken for an address
            is_long = isinstance(junk, int) and (name, junk) == ("jobs", 3)
            if not reaches_out and not is_long:
                with only_user_errors(f"{name}={junk!r}"):
                    function(**arguments | {name: junk})


def test_no_public_function_is_left_out(_registry_put_back):
    public = {name for name in dir(dino_envs) if inspect.isfunction(getattr(dino_envs, name))}
    assert public - _functions().keys() == {"below", "state_dtype"} - _functions().keys()
    feed(lambda field: dino_envs.state_dtype(field), {"field": ("eggs", np.int16)})


@pytest.mark.parametrize("part", range(4))
def test_functions(part, _registry_put_back):
    for name, arguments in list(_functions().items())[part::4]:
        owner, _, method = name.partition(".")
        feed(getattr(getattr(dino_envs, owner), method) if method else getattr(dino_envs, owner), arguments)


def test_records_that_users_fill_in(_registry_put_back):
    def play(name, seeds):
        dino_envs.tournament(DOMINANCE, [dino_envs.Method(name, seeds), "random"], 2)

    def evaluate(**fields):
        dino_envs.register_track(dino_envs.Track(**fields))
        dino_envs.evaluate("random", fields["id"], episodes=2)

    feed(play, {"name": "method", "seeds": ["random"]})
    feed(
        evaluate,
        {"id": "fuzz-v0", "env": DOMINANCE, "options": {}, "opponents": ["random"], "episodes": 2, "seed": 0},
    )


@pytest.mark.parametrize("env_id", GAMES)
def test_methods(env_id):
    game, env, batch = dino_envs.game(env_id), dino_envs.make(env_id), dino_envs.make_batch(env_id, 2)
    seat, seats = gymnasium.make(f"dino/{env_id}"), gymnasium.make_vec(f"dino/{env_id}", 2)
    t, states, contexts = batch.reset(0), game.initial(2, 0), dino_envs.Contexts(2, 2)
    env.reset(), seat.reset(), seats.reset()
    context, memory = contexts.next(t.player, t.episode), dino_envs.Memory(1)
    result, policy = (
        dino_envs.tournament(env_id, ["random", "greedy"], 2),
        dino_envs.Policy.build(env_id, {"width": 2}),
    )
    seen = {"observation": t.observation, "action_mask": t.action_mask, "context": context}
    of_states = (
        "legal_actions",
        "chance_outcomes",
        "roll",
        "observe",
        "reveal",
        "key",
        "public_key",
        "player",
        "done",
        "shares",
    )
    calls = [
        *((getattr(game, name), {"states": states}) for name in of_states),
        *((each.reset, {}) for each in (env, batch, seat, seats)),
        *(
            (dino_envs.make_agent(name, env_id).act, seen)
            for name in ("random", "greedy", "mcts:2", "champion")
        ),
        (game.initial, {}),
        (game.generators, {"count": 1}),
        (game.sample, {"observations": t.observation}),
        (game.step, {"states": states, "actions": [0, 0]}),
        (game.resolve, {"states": states, "outcomes": [0, 0]}),
        (game.describe, {"state": states[0]}),
        (game.action_name, {"state": states[0], "action": 0}),
        (env.observe, {"agent": "player_0"}),
        (env.step, {"action": 0}),
        (lambda setup: env.reset(options={"setup": setup}), {"setup": None}),
        (seat.step, {"action": 0}),
        (seats.step, {"actions": [0, 0]}),
        (lambda mask: seats.reset(options={"reset_mask": mask}), {"mask": None}),
        (batch.step, {"actions": [0, 0]}),
        (batch.step_rows, {"rows": [0], "actions": [0]}),
        (batch.observe, {"seat": 0}),
        (batch.set_state, {"saved": None}),
        (contexts.next, {"player": t.player, "episode": t.episode}),
        (memory.read, {"context": context}),
        (memory.write, {"context": context, "values": [[0], [0]]}),
        (result.compare, {"first": "random", "second": "greedy"}),
        (result.replay, {"index": 0}),
        (result.save, {"path": "result.json"}),
        (policy, {"observation": t.observation}),
        (policy.save, {"path": "policy.safetensors"}),
    ]
    for method, arguments in calls:
        env.reset(), seat.reset()
        feed(method, arguments)


@settings(max_examples=300)
@given(any_game, seeds, st.integers(1, 4))
def test_edited_states_and_observations_are_refused_or_harmless(game, seed, edits):
    env_id, options = game
    batch, generator = dino_envs.make_batch(env_id, 1, **options), np.random.default_rng(seed)
    *_, t = random_steps(batch, 1 + seed % 40, seed)
    saved, seen, rules = batch.get_state(), t.observation.copy(), batch.game
    for array in (saved.states.view(np.uint8), seen.reshape(-1).view(np.uint8)):
        array[generator.integers(len(array), size=edits)] = generator.choice([0, 1, 2, 5, 100, 255], edits)
    with only_user_errors("an edited state"):
        t = batch.set_state(saved)
        rules.describe(saved.states[0]), batch.state(), rules.key(saved.states)
        for _ in range(40):
            t = batch.step(t.action_mask.argmax(axis=1))
    for name in ("greedy", "expert", "mcts:8"):
        with only_user_errors(f"an edited observation for {name}"):
            dino_envs.make_agent(name, env_id, 0, **options).act(seen, np.ones_like(t.action_mask))
    with only_user_errors("an edited observation"):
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


def _places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value[:2]):
            yield from _places(item, (*path, key))


def _mistyped(content, data):
    """One value replaced by junk, or its key dropped."""
    content = place = copy.deepcopy(content)
    *parents, last = data.draw(st.sampled_from(list(_places(content))[1:]))
    for key in parents:
        place = place[key]
    if data.draw(st.integers(0, 5)):
        place[last] = data.draw(st.sampled_from(JSON_JUNK))
    else:
        del place[last]
    return content


def _with_mistyped_content(file, data):
    content = file.read_bytes()
    if file.suffix == ".json":
        return json.dumps(_mistyped(json.loads(content), data)).encode()
    if file.suffix == ".yaml":
        return dump_yaml(_mistyped(parse_yaml(content.decode(), ""), data)).encode()
    if file.suffix == ".zip":
        with zipfile.ZipFile(file) as old, zipfile.ZipFile(packed := io.BytesIO(), "w") as new:
            new.writestr("data", json.dumps(_mistyped(json.loads(old.read("data")), data)))
            new.writestr("policy.pth", old.read("policy.pth"))
        return packed.getvalue()
    end = 8 + struct.unpack("<Q", content[:8])[0]
    header = json.loads(content[8:end])
    header["__metadata__"]["dino-envs"] = json.dumps(
        _mistyped(json.loads(header["__metadata__"]["dino-envs"]), data)
    )
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + content[end:]


def _with_damaged_bytes(file, data):
    content = file.read_bytes()
    place = data.draw(st.integers(0, len(content) - 1))
    return (
        content[:place]
        + data.draw(st.sampled_from([b"", b"\xff", b"0"]))
        + content[place + 1 :] * data.draw(st.booleans())
    )


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    from sb3_contrib import MaskablePPO

    folder = Path(shutil.copytree(ROOT / "tests/data/format-1", tmp_path_factory.mktemp("fuzz") / "stored"))
    dino_envs.train(TINY, folder / "new", quiet=True)
    envs = dino_envs.make_vec_env(DOMINANCE, 2, **SMALL)
    MaskablePPO("MlpPolicy", envs, n_steps=2, batch_size=4, policy_kwargs={"net_arch": [2]}).learn(1).save(
        folder / "sb3"
    )
    return folder


PLAY = f"export {DOMINANCE} --option size=5 --episodes 1 --out games.npz"
RESUME = "--resume --steps 1 --set evaluation.opponents=[]"


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("replay.json", "replay FILE --save again.json"),
        ("run/tournament.json", "replay FILE --save again.json"),
        ("evaluation.json", "evaluate --verify FILE"),
        ("evaluation.json", "leaderboard FILE"),
        ("sb3.zip", f"{PLAY} FILE"),
        *((f"{run}/policy.safetensors", f"{PLAY} FILE") for run in ("run", "new")),
        *(
            (f"new/{name}", f"train FOLDER {RESUME}")
            for name in ("run.json", "config.yaml", "checkpoint.safetensors")
        ),
        ("alphazero-run/checkpoint.safetensors", f"train FOLDER {RESUME}"),
    ],
)
@settings(max_examples=EXAMPLES)
@given(data=st.data())
def test_stored_files(stored, name, command, data):
    shutil.rmtree("copy", ignore_errors=True)
    file = Path(shutil.copytree(stored, "copy")) / name
    file.write_bytes(
        data.draw(st.sampled_from([_with_mistyped_content] * 3 + [_with_damaged_bytes]))(file, data)
    )
    with warnings.catch_warnings(action="ignore"), pytest.MonkeyPatch.context() as patch:
        patch.setattr("dino_envs.runs.sweep.draw_curves", lambda *_: None)  # slow, and it reads no file
        assert cli(*command.replace("FILE", str(file)).replace("FOLDER", str(file.parent)).split()).code in (
            0,
            2,
        )
