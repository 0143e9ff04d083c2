"""Whatever has become of a stored file, a command uses it or refuses it with a message."""

import copy
import io
import json
import os
import shutil
import struct
import warnings
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from junk import JSON_JUNK
from support import DOMINANCE, ROOT, TINY_CONFIG, cli

import dino_envs
from dino_envs.common.yaml_input import dump_yaml, parse_yaml

FORMAT_1 = ROOT / "tests/data/format-1"
TINY = parse_yaml(TINY_CONFIG, "") | {"steps": 1, "num_envs": 2, "evaluation": {"opponents": []}}
SMALL = {"size": 5, "match": False}
EXAMPLES = int(os.environ.get("DAMAGED_FILES", "40"))  # of each kind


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
    new_byte = data.draw(st.sampled_from([b"", b"\xff", b"0"]))
    rest = content[place + 1 :] if data.draw(st.booleans()) else b""
    return content[:place] + new_byte + rest


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    from sb3_contrib import MaskablePPO

    folder = Path(shutil.copytree(FORMAT_1, tmp_path_factory.mktemp("fuzz") / "stored"))
    dino_envs.train(TINY, folder / "new", quiet=True)
    envs = dino_envs.make_vec_env(DOMINANCE, 2, **SMALL)
    MaskablePPO("MlpPolicy", envs, n_steps=2, batch_size=4, policy_kwargs={"net_arch": [2]}).learn(1).save(
        folder / "sb3"
    )
    return folder


PLAY = f"export {DOMINANCE} --option size=5 --episodes 1 --out games.npz"
RESUME = "--resume --steps 1 --set evaluation.opponents=[]"


RESULTS = [
    ("replay.json", "replay FILE --save again.json"),
    ("run/tournament.json", "replay FILE --save again.json"),
    ("evaluation.json", "evaluate --verify FILE"),
    ("evaluation.json", "leaderboard FILE"),
]
RUNS = [
    ("sb3.zip", f"{PLAY} FILE"),
    ("run/policy.safetensors", f"{PLAY} FILE"),
    ("new/policy.safetensors", f"{PLAY} FILE"),
    ("new/run.json", f"train FOLDER {RESUME}"),
    ("new/config.yaml", f"train FOLDER {RESUME}"),
    ("new/checkpoint.safetensors", f"train FOLDER {RESUME}"),
    ("alphazero-run/checkpoint.safetensors", f"train FOLDER {RESUME} --steps 128"),
]


def run(command, file):
    return cli(*command.replace("FILE", str(file)).replace("FOLDER", str(file.parent)).split())


@pytest.mark.parametrize(("name", "command"), RESULTS)
def test_a_whole_result_opens_and_half_of_one_is_refused_by_its_name(name, command):
    file = Path(shutil.copy(FORMAT_1 / name, "."))
    assert run(command, file).code == 0
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    done = run(command, file)
    assert done.code == 2 and f"{file} is damaged" in done.err


@pytest.mark.slow
@pytest.mark.parametrize(("name", "command"), RESULTS + RUNS)
@settings(max_examples=EXAMPLES)
@given(data=st.data())
def test_a_damaged_file_is_used_or_refused_and_never_crashes(stored, name, command, data):
    shutil.rmtree("copy", ignore_errors=True)
    file = Path(shutil.copytree(stored, "copy")) / name
    damage = data.draw(st.sampled_from([_with_mistyped_content] * 3 + [_with_damaged_bytes]))
    file.write_bytes(damage(file, data))
    with warnings.catch_warnings(action="ignore"), pytest.MonkeyPatch.context() as patch:
        patch.setattr("dino_envs.runs.sweep.draw_curves", lambda *_: None)  # slow, and it reads no file
        done = run(command, file)
    assert done.code == 0 or (done.code == 2 and "Error: " in done.err), done.err
