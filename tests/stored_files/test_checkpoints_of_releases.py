"""The runs and saved games of releases 0.2.0 and 0.3.0 go on with all that they had. Their files never
change.
"""

import copy
import json
import pickle
import shutil

import pytest
import stored_states
import torch
from small_runs import without_figures  # noqa: F401
from support import ROOT, checkpoint

import dino_envs
from dino_envs.policies.tensor_files import under

DATA = ROOT / "tests/data"
FUTURES = json.loads((DATA / "release-0.3.0/futures.json").read_text())


class Watcher(dino_envs.Callback):
    def __init__(self, look):
        self.look = look

    def on_start(self, run):
        self.seen, self.algorithm = copy.deepcopy(self.look(run.algorithm)), run.algorithm


def resumed(name, look):
    """The stored tensors, what `look` saw of the algorithm as it was loaded, and that after an iteration."""
    shutil.copytree(DATA / name, "run")
    (stored, header), watcher = checkpoint(), Watcher(look)
    for callbacks in ([watcher], []):  # the second time, from today's format
        steps = checkpoint()[1]["steps"] + 1
        dino_envs.train("run", resume=True, steps=steps, callbacks=callbacks, quiet=True, allow_imports=True)
    assert checkpoint()[1]["steps"] >= steps > header["steps"] + 1
    return stored, watcher.seen, watcher.algorithm


def parts_of(algorithm):
    parts = {f"network/{name}": weight for name, weight in algorithm.network.state_dict().items()}
    for index, optimizer in enumerate(algorithm.optimizers):
        for number, state in optimizer.state_dict()["state"].items():
            parts |= {f"optimizer/{index}/{number}/{name}": value for name, value in state.items()}
    for step, weights in getattr(algorithm, "snapshots", {}).items():
        parts |= {f"snapshots/{step}/{name}": weight for name, weight in weights.items()}
    players = getattr(algorithm, "actors", None) or getattr(algorithm, "boards", [])
    if hasattr(algorithm, "boards"):
        parts |= {f"buffer/{name}": column for name, column in algorithm.boards[0].replay.columns().items()}
    positions = [each.games.state_dict()["states"].flatten() for each in players]
    return parts, torch.cat(positions or [torch.from_numpy(algorithm.envs.solo.arrays()["states"])])


@pytest.mark.parametrize(
    "name",
    [
        *(f"trainers-0.2.0/{name}" for name in ("self-play", "memory", "keeper", "alphazero", "sb3")),
        *(f"release-0.3.0/{name}" for name in ("self-play", "attributes", "alphazero", "sb3")),
    ],
)
def test_a_checkpoint_resumes_with_its_weights_optimiser_and_games(name):
    stored, (parts, positions), _ = resumed(name, parts_of)
    for key in stored:
        if key.startswith(("network/", "optimizer/", "snapshots/", "buffer/")) and "~" not in key:
            assert torch.equal(parts[key], stored[key]), key
    assert torch.equal(
        positions, torch.cat([stored[key].flatten() for key in sorted(stored) if key.endswith("/states")])
    )


def test_a_subclass_gets_back_what_it_saved_itself_in_format_2():
    stored, seen, keeper = resumed("trainers-0.2.0/keeper", lambda keeper: keeper.seen)
    assert seen == stored["seen"].tolist() and keeper.updates == len(seen) + 1
    assert next(iter(keeper.teacher_optimizer.state.values()))["step"] == keeper.updates


def test_a_users_attributes_come_back_from_format_3():
    stored, counts, after = resumed("release-0.3.0/attributes", lambda collector: collector.counts)
    updates = int(counts.sum()) + 1
    assert updates > 2 and after.updates == after.tally.count == after.tally.total / 2 == updates
    assert len(after.pool) == len(after.league) == updates and len(after.replay) == 3 * updates
    assert after.alias is after.teacher and not after.teacher.policy_head.weight.requires_grad
    assert after.head_optimizer.param_groups[0]["lr"] == pytest.approx(0.1 * 0.5**updates)
    assert type(after.recent[0]) is dino_envs.Minibatch and after.league[0].temperature == 0.5
    assert torch.equal(
        after.teacher.policy_head.weight, under("state/teacher/state", stored)["policy_head.weight"]
    )


def test_a_league_of_format_3_keeps_its_pool_and_says_that_its_episodes_start_anew(capsys):
    _, pool, _ = resumed("release-0.3.0/league", lambda league: len(league.pool))
    assert pool == 2 and capsys.readouterr().err.count("who the opponents of self.games were") == 1


def test_a_layer_that_muon_had_by_its_name_moves_to_adam_and_the_others_keep_their_state():
    def moments(ppo):
        return {
            name: [each.state.get(weight) for each in ppo.optimizers]
            for name, weight in ppo.network.named_parameters()
        }

    stored, states, _ = resumed("release-0.3.0/muon", moments)
    assert torch.equal(states["body.1.weight"][1]["momentum_buffer"], stored["optimizer/1/0/momentum_buffer"])
    assert torch.equal(states["critic.bias"][0]["exp_avg"], stored["optimizer/0/3/exp_avg"])
    assert states["critic.weight"] == [None, None]


@pytest.mark.parametrize("run", ["stopped-stages", "stopped-sweep/0-one/seed-1"])
def test_a_stopped_run_with_stages_finishes_without_their_files(run):
    shutil.copytree(DATA / "release-0.3.0", ".", dirs_exist_ok=True)
    dino_envs.train(run.partition("/")[0], resume=True, quiet=True)
    facts = dino_envs.Policy.load(run).facts
    assert facts["steps"] >= 120 and facts["total_steps"] >= facts["steps"] + 120
    assert [options["players"] for options in facts["trained_on"]] == [2 if "sweep" in run else 3] * 2


def test_the_saved_state_of_a_batch_goes_on_as_it_would_have():
    batch = stored_states.new_batch()
    batch.set_state(pickle.loads((DATA / "release-0.3.0/batch-state.pickle").read_bytes()))
    assert stored_states.played_on(batch) == FUTURES["batch"]


def test_the_saved_state_of_training_games_goes_on_as_it_would_have():
    games = stored_states.new_training_games()
    games.load_state_dict(torch.load(DATA / "release-0.3.0/training-games.pt"))
    assert stored_states.played_on(games) == FUTURES["training games"]
    assert len(games.transitions().action) == FUTURES["transitions"]
