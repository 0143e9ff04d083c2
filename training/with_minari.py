"""Offline RL: export a Minari data set, learn from it by conservative Q-learning, then hold a tournament."""

import copy

import minari
import numpy as np
import torch
from torch.nn import functional

import dino_envs

ENV, DATASET = "gigantosaurus-v0", "dino/gigantosaurus/noisy-expert-v0"
GAMMA, CAUTION = 0.97, 0.3

if DATASET not in minari.list_local_datasets():
    dino_envs.export_games(ENV, ["expert:epsilon=0.2"], episodes=400, minari=DATASET)

# Each of Minari's episodes is one seat's, so the next row is always that seat's next decision.
columns = [
    (
        each.observations[:-1],
        each.infos["action_mask"][:-1],
        each.actions,
        each.rewards,
        each.observations[1:],
        each.infos["action_mask"][1:],
        each.terminations,
        each.truncations,
    )
    for each in minari.load_dataset(DATASET)
]
transitions = [torch.from_numpy(np.concatenate(column)) for column in zip(*columns)]

torch.manual_seed(0)
policy = dino_envs.Policy.build(ENV, network={"kind": "mlp", "width": 128})  # its logits are action values
target = copy.deepcopy(policy)
optimizer = torch.optim.Adam(policy.network.parameters(), 1e-3)
for update, rows in enumerate(torch.randint(len(transitions[0]), (3000, 256))):
    observation, mask, action, reward, next_observation, next_mask, terminated, truncated = (
        column[rows] for column in transitions
    )
    with torch.no_grad():
        may_follow = (next_mask != 0) | (terminated | truncated)[:, None]  # a last position has no mask
        next_values = target(next_observation)[0].masked_fill(~may_follow, -torch.inf).amax(dim=1)
        targets = reward + GAMMA * next_values * ~terminated

    action_values = policy(observation)[0]
    error = functional.smooth_l1_loss(action_values.gather(1, action[:, None])[:, 0], targets)
    # CQL (Kumar and others, 2020) lowers the value of each legal action that the data did not take.
    penalty = functional.cross_entropy(action_values.masked_fill(mask == 0, -torch.inf), action)
    optimizer.zero_grad()
    (error + CAUTION * penalty).backward()
    optimizer.step()
    if update % 100 == 0:
        target.network.load_state_dict(policy.network.state_dict())

print(dino_envs.tournament(ENV, {"minari-cql": policy, "random": "random"}, out="minari_tournament.json"))
