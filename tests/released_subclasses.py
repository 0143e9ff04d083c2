"""The algorithm that a checkpoint of release 0.2.0 in tests/data names, after CHANGELOG.md's upgrade step."""

import copy

import torch

import dino_envs


class Keeper(dino_envs.PPO):
    """It saves a list by itself, and leaves a module, an optimiser and a tensor to us."""

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.seen = []
        self.teacher = copy.deepcopy(self.network)
        self.teacher_optimizer = torch.optim.Adam(self.teacher.parameters())
        self.updates = torch.zeros(())

    def update(self, rollouts):
        self.seen.append(len(rollouts[0].seat))
        self.updates += 1
        sum(weight.square().sum() for weight in self.teacher.parameters()).backward()
        self.teacher_optimizer.step()
        self.teacher_optimizer.zero_grad()
        steps = next(iter(self.teacher_optimizer.state.values()))["step"]
        counts = {"seen": len(self.seen), "updates": self.updates.item(), "teacher_steps": steps.item()}
        return super().update(rollouts) | counts

    def state_dict(self):
        return super().state_dict() | {"seen": torch.tensor(self.seen)}

    def load_state_dict(self, state):
        super().load_state_dict(state)
        self.seen = state["seen"].tolist()
