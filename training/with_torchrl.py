"""TorchRL: PPO with a masked distribution on the vector view, then a tournament."""

import math

import gymnasium
import numpy as np
import torch
from tensordict.nn import TensorDictModule
from torchrl.envs import GymWrapper
from torchrl.modules import MLP, MaskedCategorical, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

import dino_envs

ENV, GAMES, ROLLOUT = "dominance-v0", 256, 32


class BoardMlp(MLP):
    def forward(self, observation: torch.Tensor) -> torch.Tensor:
        return super().forward(observation.flatten(-3).float())


class TorchRlAgent:
    name = "torchrl"

    def __init__(self, network: BoardMlp) -> None:
        self.network = network

    @torch.no_grad()
    def act(self, observation: np.ndarray, action_mask: np.ndarray) -> np.ndarray:
        return np.where(action_mask, self.network(torch.from_numpy(observation)).numpy(), -np.inf).argmax(
            axis=1
        )


torch.manual_seed(0)
game = dino_envs.game(ENV)
view = gymnasium.make_vec(f"dino/{ENV}", GAMES, opponent="random", opening=3)
env = GymWrapper(view, categorical_action_encoding=True)  # it also copies info["action_mask"]
env.set_seed(0)

inputs = math.prod(game.observation_shape)
network = BoardMlp(inputs, game.num_actions, num_cells=[128, 128])
actor = ProbabilisticActor(
    TensorDictModule(
        lambda board, mask: (network(board), mask.bool()), ["observation", "action_mask"], ["logits", "legal"]
    ),
    in_keys={"logits": "logits", "mask": "legal"},
    distribution_class=MaskedCategorical,
    return_log_prob=True,
)
critic = ValueOperator(BoardMlp(inputs, 1, num_cells=[128, 128]))
advantage = GAE(gamma=1.0, lmbda=0.9, value_network=critic, average_gae=True)
objective = ClipPPOLoss(actor, critic, functional=False)
optimizer = torch.optim.Adam([*network.parameters(), *critic.parameters()], lr=2e-3)

latest = env.reset()
for _ in range(30):
    with torch.no_grad():
        rollout = env.rollout(ROLLOUT, actor, auto_reset=False, tensordict=latest, break_when_any_done=False)
        latest = env.maybe_reset(env.step_mdp(rollout[:, -1]))
        steps = advantage(rollout).reshape(-1)
    for rows in torch.cat([torch.randperm(len(steps)) for _ in range(3)]).split(512):
        losses = objective(steps[rows])
        optimizer.zero_grad()
        (losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]).backward()
        optimizer.step()

print(
    dino_envs.tournament(ENV, [TorchRlAgent(network), "random"], episodes=1000, out="torchrl_tournament.json")
)
