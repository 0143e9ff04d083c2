"""Self-play Double DQN (van Hasselt and others, 2016), as an algorithm of your own.

    python training/dqn.py training/dqn.yaml --out runs/dqn
    python training/dqn.py runs/dqn --resume

The network's logits are read as action values, so the saved policy plays the action that it values most.
`TrainingGames` pairs each decision with the same seat's next one, so no sign is ever flipped.
"""

import argparse
import copy

import torch
from torch import Tensor

import dino_envs


class DQN(dino_envs.Algorithm):
    section = "dqn"

    class Settings(dino_envs.Algorithm.Settings):
        opponents: dino_envs.Opponents = {"self": 1.0}
        mixed_tables: bool = False  # whether each of the other seats draws its own opponent
        epsilon: dino_envs.Schedule = [0.3, 0.05]  # the share of moves that are random
        gamma: float = 0.95
        rollout_steps: int = 8  # of each game, between updates
        updates: int = 8  # after each rollout
        batch_size: int = 256
        buffer_size: int = 100_000
        target_rate: float = 0.02  # how far the target network follows after each update

    def __init__(self, settings: Settings, setup: dino_envs.Setup) -> None:
        super().__init__(settings, setup)
        # A checkpoint keeps these three, so a resumed run goes on exactly as an unbroken one would.
        self.games = self.make_games(settings.opponents, mixed_tables=settings.mixed_tables, transitions=True)
        self.replay = dino_envs.ReplayBuffer(settings.buffer_size, self.device)
        self.target = copy.deepcopy(self.policy)
        self.games.reset()

    def make_optimizers(self) -> list[torch.optim.Optimizer]:
        return [torch.optim.Adam(self.network.parameters(), fused=True)]

    def aids(self) -> dict[str, bool | None]:
        return self.aids_in_setup()  # it adds no hints or shaping of its own

    def iterate(self) -> dino_envs.Metrics:
        self.set_learning_rate()
        self.play()
        if len(self.replay) < self.settings.batch_size:
            return {}
        reports = [self.learn() for _ in range(self.settings.updates)]
        return dino_envs.averaged(reports)

    def play(self) -> None:
        """Epsilon-greedy moves for every seat that the learner holds."""
        epsilon = self.scheduled(self.settings.epsilon)
        for _ in range(self.settings.rollout_steps):
            step = self.games.current()
            observation, mask = step.observation.to(self.device), step.action_mask.to(self.device)
            with self.evaluating():
                best = best_actions(self.policy.outputs(observation).logits, mask)
            random = best_actions(torch.rand(mask.shape, device=self.device), mask)
            explores = torch.rand(len(mask), device=self.device) < epsilon
            self.games.step(torch.where(explores, random, best))
            self.steps += self.games.num_envs
        self.replay.add(self.games.transitions())

    def learn(self) -> dino_envs.Metrics:
        """One step towards r + gamma * Q_target(s', argmax Q(s')): the paper's equation 4."""
        batch = self.replay.sample(self.settings.batch_size)
        with self.evaluating(), self.target.evaluating():
            # A truncated episode would have gone on, but no action is marked in it, so any may be the best.
            next_actions = best_actions(
                self.policy.outputs(batch.next_observation).logits, batch.next_action_mask
            )
            next_values = values_of(self.target.outputs(batch.next_observation).logits, next_actions)
            targets = batch.reward + self.settings.gamma * next_values * ~batch.terminated

        values = values_of(self.policy.outputs(batch.observation).logits, batch.action)
        loss = torch.nn.functional.smooth_l1_loss(values, targets)
        self.descend(loss, max_grad_norm=1.0)
        with torch.no_grad():
            for slow, fast in zip(self.target.network.parameters(), self.network.parameters()):
                slow.lerp_(fast, self.settings.target_rate)
        return {"loss": loss, "action_value": values.mean()}


def best_actions(action_values: Tensor, mask: Tensor) -> Tensor:
    return action_values.masked_fill(mask == 0, -torch.inf).argmax(dim=1)


def values_of(action_values: Tensor, actions: Tensor) -> Tensor:
    return action_values.gather(1, actions[:, None])[:, 0]


dino_envs.register_algorithm("dqn", DQN)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("config", help="a YAML file, or with --resume a run folder")
    parser.add_argument("--out", help="the run folder")
    parser.add_argument("--resume", action="store_true")
    arguments = parser.parse_args()
    try:
        dino_envs.train(arguments.config, arguments.out, resume=arguments.resume)
    except dino_envs.UserError as error:
        parser.exit(2, f"{error}\n")
