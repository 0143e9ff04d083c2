"""Self-play PPO in one file, which enters the benchmark with its own network and its own loop.

    python training/ppo.py --seeds 3 --out runs/one-file-ppo
    python training/ppo.py --seeds 1 --fraction 0.02 --out runs/try

It takes only the games, the advantages by seat and the evaluation from dino_envs.
"""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import dino_envs

NUM_ENVS, ROLLOUT_STEPS, BATCH_SIZE = 256, 32, 512
LEARNING_RATE, GAMMA, GAE_LAMBDA = 2e-3, 0.995, 0.8
CLIP_RANGE, VALUE_WEIGHT, ENTROPY_WEIGHT = 0.2, 0.5, 0.02
SHAPING = 0.2  # the reward for a point of lead, which fades to nothing


class BoardNetwork(nn.Module):
    """Gives a logit for each cell of a board of any size."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.tiles = nn.Conv2d(4, width, 7, padding=3)
        self.status = nn.Linear(25, width)  # the corner of the last plane, which is no picture of the board
        self.body = nn.Sequential(nn.ReLU(), nn.Conv2d(width, width, 1), nn.ReLU())
        self.policy, self.value = nn.Conv2d(width, 1, 1), nn.Linear(width, 1)

    def forward(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        tiles = self.tiles(observation[..., :4].permute(0, 3, 1, 2))
        cells = self.body(tiles + self.status(observation[:, :5, :5, 4].flatten(1))[..., None, None])
        return self.policy(cells).flatten(1), self.value(cells.amax(dim=(2, 3)))[:, 0]


class FlatNetwork(nn.Module):
    def __init__(self, inputs: int, actions: int, width: int = 128) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.policy, self.value = nn.Linear(width, actions), nn.Linear(width, 1)

    def forward(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.body(observation.flatten(1))
        return self.policy(hidden), self.value(hidden)[:, 0]


class Agent(nn.Module):
    def __init__(self, task: dino_envs.Task) -> None:
        super().__init__()
        game = dino_envs.game(task.env, **task.options)
        if task.env == "dominance-v0":
            self.network: nn.Module = BoardNetwork()
        else:
            self.network = FlatNetwork(math.prod(game.observation_shape), game.num_actions)

    def forward(self, observation: Tensor, mask: Tensor) -> tuple[torch.distributions.Categorical, Tensor]:
        logits, value = self.network(observation.float())
        return torch.distributions.Categorical(logits=logits.masked_fill(mask == 0, -1e9)), value

    @torch.no_grad()
    def act(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Play the likeliest actions. This method is all that `evaluate` needs."""
        return self(torch.tensor(observations), torch.tensor(masks))[0].mode.numpy()


@torch.no_grad()
def collect(agent: Agent, games: dino_envs.TrainingGames, shaping: float) -> list[Tensor]:
    """Play every seat for ROLLOUT_STEPS, and return the decisions whose advantages are known."""
    rows = []
    for _ in range(ROLLOUT_STEPS):
        step = games.current()
        policy, value = agent(step.observation, step.action_mask)
        action = policy.sample()
        after = games.step(action)
        lead = after.points - after.points.sum(dim=1, keepdim=True) / step.players[:, None]
        decision = step.observation, step.action_mask, action, policy.log_prob(action)
        outcome = step.player, after.rewards + shaping * lead, after.terminated, after.truncated, value
        rows.append(decision + outcome)
    columns = [torch.stack(column) for column in zip(*rows)]  # each is (ROLLOUT_STEPS, NUM_ENVS, ...)
    # A seat may move several times in a row, so each seat's rewards follow its own decisions.
    credit = dino_envs.seat_advantages(
        *(each.numpy() for each in columns[4:]), gamma=GAMMA, gae_lambda=GAE_LAMBDA
    )
    advantages, returns, valid = map(torch.from_numpy, credit)
    return [column[valid] for column in (*columns[:4], advantages, returns)]


def loss_of(agent: Agent, minibatch: list[Tensor]) -> Tensor:
    """Compute equation 9 of Schulman and others (2017), negated."""
    observation, mask, action, old_log_prob, advantage, returns = minibatch
    policy, value = agent(observation, mask)
    ratio = (policy.log_prob(action) - old_log_prob).exp()
    advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    clipped = torch.min(ratio * advantage, ratio.clamp(1 - CLIP_RANGE, 1 + CLIP_RANGE) * advantage)
    return (VALUE_WEIGHT * (value - returns).square() - clipped - ENTROPY_WEIGHT * policy.entropy()).mean()


def train(task: dino_envs.Task, seed: int, fraction: float) -> Iterator[tuple[Agent, int, bool]]:
    """Yield the agent, its steps, and whether it has finished, at a few moments of its training."""
    torch.manual_seed(seed)
    agent = Agent(task)
    optimizer = torch.optim.Adam(agent.parameters(), eps=1e-5)
    games = dino_envs.TrainingGames(task.env, NUM_ENVS, opponents="self", seed=2**32 + seed, **task.options)
    games.reset()
    iterations = max(int(fraction * task.steps) // (NUM_ENVS * ROLLOUT_STEPS), 1)
    for done in range(1, iterations + 1):
        left = 1 - (done - 1) / iterations
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * left
        decisions = collect(agent, games, SHAPING * left)
        order = torch.randperm(len(decisions[0]))
        for rows in order.chunk(math.ceil(len(order) / BATCH_SIZE)):
            optimizer.zero_grad()
            loss_of(agent, [column[rows] for column in decisions]).backward()
            nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
            optimizer.step()
        if done in (iterations // 10, iterations // 4, iterations // 2, iterations):
            yield agent, done * NUM_ENVS * ROLLOUT_STEPS, done == iterations


def main(seeds: int, fraction: float, out: Path) -> None:
    suite = dino_envs.suite("core-v0")
    for seed in range(seeds):
        for task in suite.tasks:
            episodes = math.ceil(fraction * task.episodes)
            for agent, steps, is_last in train(task, seed, fraction):
                result = dino_envs.evaluate(
                    agent,
                    task.track,
                    method="one-file-ppo",
                    name=f"seed-{seed}",
                    episodes=episodes if is_last else math.ceil(episodes / 4),
                    budget={"steps": steps, "shaping": True},
                    out=out / ("results" if is_last else "curves") / f"{task.name}-{seed}-{steps}.json",
                )
                print(f"{task.name}, seed {seed}, {steps:,} steps: {task.scaled(result.score):.2f}")
    suite.report(out, out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--fraction", type=float, default=1.0, help="of the steps and the episodes")
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the results and the report")
    arguments = parser.parse_args()
    if arguments.out.exists():
        parser.error(f"{arguments.out} already exists")
    main(**vars(arguments))
