"""What a subclass or a user's network may rely on."""

import numpy as np
import pytest
import torch
from small_trainers import advance, made
from torch import nn

import dino_envs
from dino_envs.policies.heads import output_weights, value_head


def test_outputs_are_computed_once_in_a_loss_and_are_never_stale():
    class Asking(dino_envs.PPO):
        def loss(self, minibatch):
            with torch.no_grad():
                self.outputs(minibatch)
            assert self.outputs(minibatch) is self.outputs(minibatch)
            return super().loss(minibatch)

    trainer = made(Asking)
    with trainer.evaluating():
        minibatch = trainer.collect(trainer.actors[0]).decisions
    before = trainer.outputs(minibatch).logits
    trainer.learn_from(minibatch, 1.0)
    assert not torch.equal(trainer.outputs(minibatch).logits, before)


class WithLayer(nn.Module):
    def __init__(self, game, layer="Identity", memory=0):
        super().__init__()
        self.memory_size = memory
        self.body = nn.Sequential(nn.Flatten(), nn.Linear(125, 16), LAYERS[layer](), nn.Linear(16, 26))

    def forward(self, observation, memory=None):
        logits, values = self.body(observation).split([25, 1], dim=1)
        return (logits, values[:, 0]) if memory is None else (logits, values[:, 0], memory)


WITH_LAYER = f"{__name__}:WithLayer"
LAYERS = {
    "dropout": lambda: nn.Dropout(0.1),
    "batch": lambda: nn.BatchNorm1d(16),
    "layer": lambda: nn.LayerNorm(16),
}


def test_batch_norm_is_refused_where_it_would_meet_a_single_row():
    with pytest.raises(dino_envs.UserError, match=r"batch norm, as in body.2 \(BatchNorm1d\)"):
        made(dino_envs.PPO, network={"kind": WITH_LAYER, "layer": "batch", "memory": 2})
    alone = {"algorithm": "alphazero", "ppo": {}, "alphazero": {"batch_size": 1}}
    with pytest.raises(dino_envs.UserError, match="batch_size' of at least 2"):
        made(dino_envs.AlphaZero, network={"kind": WITH_LAYER, "layer": "batch"}, **alone)


@pytest.mark.parametrize(("step", "key"), [("collect", "num_envs"), ("update", "ppo.batch_size")])
def test_a_gpu_that_runs_out_of_memory_names_the_key_to_lower(step, key):
    def run_out(*arguments):
        raise torch.OutOfMemoryError

    trainer = made(dino_envs.PPO)
    setattr(trainer, step, run_out)
    with pytest.raises(dino_envs.UserError, match=f"Lower {key}"):
        trainer.iterate()


@pytest.mark.parametrize("paid", [torch.zeros(3), np.zeros((16, 4))], ids=["wrong shape", "NumPy"])
def test_a_reward_that_makes_no_sense_is_refused(paid):
    trainer = made(dino_envs.PPO)
    trainer.reward = lambda outcome: paid
    with pytest.raises(dino_envs.UserError, match="reward should return a tensor"):
        trainer.iterate()


class Unnamed(nn.Module):
    """Its names mislead: only the shape of its graph tells which layers give the outputs."""

    def __init__(self, game):
        super().__init__()
        self.head = nn.Sequential(nn.Flatten(), nn.Linear(125, 8, bias=False), nn.ReLU(), nn.LayerNorm(8))
        self.actor = nn.Linear(8, 25)
        self.critic = nn.Sequential(nn.Linear(8, 4), nn.Tanh(), nn.Linear(4, 1))

    def forward(self, observation):
        hidden = self.head(observation)
        return self.actor(hidden), self.critic(hidden).squeeze(1)


def test_output_layers_are_found_whatever_they_are_called():
    policy = dino_envs.Policy.build("dominance-v0", Unnamed, size=5)
    names = {weight: name for name, weight in policy.network.named_parameters()}
    found = [names[weight] for weight in output_weights(policy.network, policy.game)]
    assert found == ["actor.weight", "actor.bias", "critic.2.weight", "critic.2.bias"]
    assert [names[weight] for weight in value_head(policy.network, policy.game)] == found[2:]


def test_only_the_value_head_starts_afresh_when_its_meaning_changes():
    start = dino_envs.Policy.build("dominance-v0", Unnamed, size=5, value="shares", seed=7)
    start.save("start.safetensors")
    shaped = {"shaping": 0.1, "optimizer": "muon"}
    ppo = made(dino_envs.PPO, start_from="start.safetensors", network=None, ppo=shaped)
    before, after = start.network.state_dict(), ppo.network.state_dict()
    assert [name for name in before if not torch.equal(before[name], after[name])] == [
        "critic.2.weight",
        "critic.2.bias",
    ]
    assert [tuple(weight.shape) for weight in ppo.optimizers[1].param_groups[0]["params"]] == [
        (8, 125),
        (4, 8),
    ]


class Doubled(dino_envs.PPO):
    def reward(self, outcome):
        assert all(isinstance(column, torch.Tensor) for column in outcome)
        return 2 * super().reward(outcome).double()


class Rewritten(dino_envs.PPO):
    def reward(self, outcome):
        return 3 * outcome.shares * outcome.terminated[:, None]


@pytest.mark.parametrize(("algorithm", "win"), [(Doubled, 2), (Rewritten, 3)])
def test_a_subclass_of_ppo_is_paid_its_own_reward(algorithm, win):
    trainer = made(algorithm, ppo={"opponents": ["self", "random"], "gae_lambda": 1, "shaping": 0})
    with trainer.evaluating():
        experience = trainer.collect(trainer.actors[0])
    assert experience.decisions.returns.max().item() == pytest.approx(win, abs=1e-4)
    assert all(isinstance(column, torch.Tensor) for column in experience[1:])
    assert trainer.aids()["shaping"] is None


def test_the_aids_count_the_opponents_of_every_call_of_make_games():
    trainer = made(dino_envs.PPO, ppo={"opponents": "self"})
    found = [trainer.aids()["scripted_opponents"]]
    for opponent in (trainer.policy, "greedy"):
        trainer.make_games([opponent])
        found.append(trainer.aids()["scripted_opponents"])
    assert found == [False, None, True]


def test_a_subclass_of_alphazero_may_add_a_column_to_its_buffer():
    class Dating(dino_envs.AlphaZero):
        def self_play(self, board, simulations, guidance):
            positions = super().self_play(board, simulations, guidance)
            return positions | {"born": torch.full_like(positions["players"], self.steps)}

    settings = {"simulations": 2, "rollout_steps": 2, "batch_size": 8}
    (board,) = advance(made(Dating, algorithm="alphazero", ppo={}, alphazero=settings), 2).boards
    assert isinstance(board.games, dino_envs.TrainingGames)
    assert board.replay.columns()["born"].tolist() == [0] * 8 + [8] * 8
