"""Tianshou: DQN with masks on the single-seat view, then a tournament."""

import gymnasium
import numpy as np
import torch
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Batch, Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

import dino_envs

ENV, GAMES = "gigantosaurus-v0", 16


def make_env() -> gymnasium.Env:
    # Tianshou looks for the keys "obs" and "mask".
    return gymnasium.make(f"dino/{ENV}", opponent="random", reward="points", observation_keys=("obs", "mask"))


class TianshouAgent:
    name = "tianshou"

    def __init__(self, policy: DiscreteQLearningPolicy) -> None:
        self.policy = policy

    @torch.no_grad()
    def act(self, observation: np.ndarray, action_mask: np.ndarray) -> np.ndarray:
        return self.policy(Batch(obs=Batch(obs=observation, mask=action_mask), info={})).act


torch.manual_seed(0)
np.random.seed(0)
game, envs = dino_envs.game(ENV), DummyVectorEnv([make_env] * GAMES)
envs.seed(0)
network = Net(state_shape=game.observation_shape, action_shape=game.num_actions, hidden_sizes=[128, 128])
policy = DiscreteQLearningPolicy(model=network, action_space=make_env().action_space, eps_training=0.2)
dqn = DQN(
    policy=policy,
    optim=AdamOptimizerFactory(lr=1e-3),
    gamma=0.9,
    n_step_return_horizon=3,
    target_update_freq=100,
)
dqn.run_training(
    OffPolicyTrainerParams(
        training_collector=Collector(dqn, envs, VectorReplayBuffer(40_000, GAMES), exploration_noise=True),
        max_epochs=1,
        epoch_num_steps=40_000,
        collection_step_num_env_steps=4 * GAMES,
        update_step_num_gradient_steps_per_sample=0.06,
        batch_size=128,
    )
)
print(
    dino_envs.tournament(
        ENV, [TianshouAgent(policy), "random"], episodes=1000, out="tianshou_tournament.json"
    )
)
