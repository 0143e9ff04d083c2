"""Inference mode, another default dtype and dropout change nothing."""

import pytest
import torch
from small_runs import SMALL, policies_in, small_run, without_figures  # noqa: F401
from small_trainers import advance, made
from support import DOMINANCE, GIGANTOSAURUS
from torch import nn

import dino_envs


def first_legal(step):
    return step.action_mask.argmax(dim=1)


def test_what_was_made_and_loaded_in_inference_mode_goes_on_outside_it():
    with torch.inference_mode():
        opponent = dino_envs.Policy.build(DOMINANCE, {"width": 2, "memory": 2})
        games = dino_envs.TrainingGames(DOMINANCE, 4, opponents=opponent, seed=0, transitions=True)
        games.step(first_legal(games.reset()))
        games.load_state_dict(games.state_dict())
        replay, batch = dino_envs.ReplayBuffer(6), dino_envs.make_batch(DOMINANCE, 4, device="cpu")
        replay.add(games.transitions())
        replay.load_state_dict(replay.state_dict())
        batch.step(first_legal(batch.reset(seed=0)))
    games.step(first_legal(games.current()))
    games.scores(), games.reset(seed=1), batch.reset(seed=1)
    replay.add(games.transitions())
    opponent.outputs(replay.sample(2).observation, memory=torch.zeros(2, 2)).logits.sum().backward()
    assert len(replay) == 6


@pytest.fixture
def in_float64():
    yield lambda: torch.set_default_dtype(torch.float64)
    torch.set_default_dtype(torch.float32)


@pytest.mark.slow
def test_another_default_dtype_changes_no_policy(in_float64):
    before = small_run("before")
    in_float64()
    assert policies_in(small_run("after")) == policies_in(before)
    for env_id, network in [(DOMINANCE, "lines"), (GIGANTOSAURUS, {"kind": "ring", "memory": 2})]:
        policy = dino_envs.Policy.build(env_id, network)
        policy.save("policy.safetensors")
        assert not dino_envs.tournament(env_id, ["policy.safetensors", policy], 2).forfeits
        games = dino_envs.TrainingGames(env_id, 2, opponents=dino_envs.PolicyAgent(policy, temperature=1))
        games.step(first_legal(games.reset()))
    assert torch.get_default_dtype() is torch.float64


class Noisy(nn.Module):
    def __init__(self, game):
        super().__init__()
        self.first = nn.Linear(game.layout.observation_high.size, 8)
        self.norm, self.recurrent = nn.BatchNorm1d(8), nn.GRU(8, 8, 2, dropout=0.5)
        self.last = nn.Linear(8, game.num_actions + 1)

    def forward(self, observation):
        hidden = nn.functional.dropout(self.norm(self.first(observation.flatten(1))), 0.5, self.training)
        outputs = self.last(self.recurrent(hidden[None])[0][0])
        return outputs[:, 1:], outputs[:, 0]


class Watched(dino_envs.PPO):
    def update(self, rollouts):
        assert self.loss(rollouts[0].decisions)[1]["approx_kl"] < 1e-7
        return super().update(rollouts)


def test_ppos_ratio_starts_at_one_and_batch_norm_still_learns_its_statistics():
    network = advance(made(Watched, network={"kind": Noisy}), 2).network
    assert network.norm.running_mean.any() and network.training and network.recurrent.dropout == 0.5
