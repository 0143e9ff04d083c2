"""Ray RLlib: PPO self-play on the AEC environment with several env runners, then a tournament.

To use a cluster, install dino-envs on its nodes, set RAY_ADDRESS and raise `num_env_runners`.
"""

import math
from typing import Any

import numpy as np
import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.wrappers.pettingzoo_env import PettingZooEnv
from ray.tune.registry import register_env
from torch import nn

import dino_envs

ENV = "gigantosaurus-v0"


class MaskedModule(TorchRLModule, ValueFunctionAPI):
    def setup(self) -> None:
        inputs = math.prod(self.observation_space["observation"].shape)
        self.trunk = nn.Sequential(nn.Flatten(), nn.Linear(inputs, 128), nn.ReLU())
        self.logits, self.value = nn.Linear(128, int(self.action_space.n)), nn.Linear(128, 1)

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        seen = batch[Columns.OBS]
        logits = self.logits(self.trunk(seen["observation"].float()))
        return {Columns.ACTION_DIST_INPUTS: logits.masked_fill(seen["action_mask"] == 0, -1e8)}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> torch.Tensor:
        return self.value(self.trunk(batch[Columns.OBS]["observation"].float())).squeeze(-1)


class RllibAgent:
    name = "rllib"

    def __init__(self, module: MaskedModule) -> None:
        self.module = module

    def act(self, observation: np.ndarray, action_mask: np.ndarray) -> np.ndarray:
        seen = {"observation": torch.from_numpy(observation), "action_mask": torch.from_numpy(action_mask)}
        return (
            self.module.forward_inference({Columns.OBS: seen})[Columns.ACTION_DIST_INPUTS]
            .argmax(dim=1)
            .numpy()
        )


register_env("dino", lambda _: PettingZooEnv(dino_envs.make(ENV, reward="points", on_illegal="raise")))
config = (
    PPOConfig()
    .environment("dino", disable_env_checking=True)  # that check plays unmasked actions
    .env_runners(num_env_runners=2, num_envs_per_env_runner=4, batch_mode="complete_episodes")
    .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
    .rl_module(rl_module_spec=RLModuleSpec(module_class=MaskedModule))
    .training(
        lr=2e-3, gamma=0.9, lambda_=0.9, train_batch_size_per_learner=4000, minibatch_size=256, num_epochs=4
    )
    .debugging(seed=0)
)
algorithm = config.build_algo()
for _ in range(10):
    algorithm.train()
agent = RllibAgent(algorithm.get_module("shared"))
print(dino_envs.tournament(ENV, [agent, "random"], episodes=1000, out="rllib_tournament.json"))
algorithm.stop()
ray.shutdown()
