"""Trainers that are driven by hand, a few decisions at a time."""

import torch
from support import DOMINANCE, planned

from dino_envs.runs.config_files import plain

CONFIG = {
    "env": DOMINANCE,
    "options": {"size": 5, "match": False},
    "num_envs": 4,
    "precision": "float32",
    "network": {"width": 8, "depth": 1, "features": False},
    "ppo": {"opponents": "random", "rollout_steps": 16, "batch_size": 16, "epochs": 1},
}


def made(algorithm, /, **changes):
    plan = planned(plain(CONFIG | changes, "the config"), allow_imports=True)
    torch.manual_seed(0)
    return algorithm.started(plan.settings, plan.setup)


def advance(trainer, iterations):
    for _ in range(iterations):
        trainer.reseed()
        trainer.iterate()
    return trainer
