"""The games whose states release 0.3.0 saved in tests/data, and a digest of how they go on."""

import hashlib

import torch

import dino_envs


def new_batch():
    return dino_envs.make_batch("gigantosaurus-v0", 4, players=3, threads=1)


def new_training_games():
    opponents = {"self": 1, "random": 1, "greedy": 1}
    return dino_envs.TrainingGames("dominance-v0", 4, opponents=opponents, seed=0, transitions=True, size=5)


def played_on(games, steps=60):
    digest, step = hashlib.sha256(), games.current()
    for _ in range(steps):
        mask = torch.as_tensor(step.action_mask)
        step = games.step((mask * torch.arange(1, mask.shape[1] + 1)).argmax(dim=1).numpy())
        for array in (step.observation, step.rewards):
            digest.update(torch.as_tensor(array).numpy().tobytes())
    return digest.hexdigest()[:16]
