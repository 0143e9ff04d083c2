"""PSRO (Lanctot and others, 2017): grow a population by best responses to its own Nash mixture.

    python training/psro.py --rounds 4

Each round solves the game of choosing a member of the population, trains a response to that mixture, and
prints how much the response gains on it. A gain that falls to zero means that this learner finds no exploit.
"""

import argparse
from typing import Any

import numpy as np
import scipy.optimize
import torch

import dino_envs

ENV_ID, OPTIONS = "dominance-v0", {"players": 2, "opening": 3}
NETWORK = {"kind": "lines", "width": 16, "depth": 1}
NUM_ENVS, ROLLOUT_STEPS, BATCH_SIZE = 256, 8, 512
GAMMA, ENTROPY_WEIGHT, LEARNING_RATE = 0.95, 0.01, 2e-3


def nash_mixture(scores: np.ndarray) -> np.ndarray:
    """The mixture whose worst score against any member is highest, by linear programming."""
    members = len(scores)
    # The unknowns are the members' weights, and then that worst score.
    solution = scipy.optimize.linprog(
        c=[0] * members + [-1],
        A_ub=np.hstack([-scores.T, np.ones((members, 1))]),
        b_ub=np.zeros(members),
        A_eq=[[1] * members + [0]],
        b_eq=[1],
    )
    return solution.x[:members].clip(min=0)


def actor_critic_loss(policy: dino_envs.Policy, batch: dino_envs.Transitions) -> torch.Tensor:
    """A policy gradient with one-step advantages. The policy is asked again for each seat's next position."""
    with torch.no_grad():
        next_values = policy.outputs(batch.next_observation).values[:, 0]
        targets = batch.reward + GAMMA * next_values * ~batch.terminated
    logits, values, _ = policy.outputs(batch.observation)
    errors = targets - values[:, 0]
    # Once a policy always wins, its errors are only noise, which must not be scaled up.
    advantages = (errors.detach() - errors.detach().mean()) / errors.detach().std().clamp(min=0.1)
    choices = legal_choices(logits, batch.action_mask)
    # Without a floor, the loss could fall for ever by making a bad action ever less likely.
    log_probabilities = choices.log_prob(batch.action).clamp(min=-6)
    policy_loss = -(advantages * log_probabilities).mean()
    return policy_loss + errors.square().mean() - ENTROPY_WEIGHT * choices.entropy().mean()


def legal_choices(logits: torch.Tensor, mask: torch.Tensor) -> torch.distributions.Categorical:
    return torch.distributions.Categorical(logits=logits.masked_fill(mask == 0, -1e9))


def best_response(games: dino_envs.TrainingGames, steps: int) -> dino_envs.Policy:
    """A new policy, trained against the opponents that `games` now have."""
    policy = dino_envs.Policy.build(ENV_ID, NETWORK, **OPTIONS)
    optimizer = torch.optim.Adam(policy.network.parameters(), LEARNING_RATE)
    rollouts = max(steps // (NUM_ENVS * ROLLOUT_STEPS), 1)
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, rollouts)
    step = games.reset()
    for _ in range(rollouts):
        with torch.no_grad():
            for _ in range(ROLLOUT_STEPS):
                logits = policy.outputs(step.observation).logits
                step = games.step(legal_choices(logits, step.action_mask).sample())
        fresh = games.transitions()
        for rows in torch.randperm(len(fresh.action)).chunk(NUM_ENVS * ROLLOUT_STEPS // BATCH_SIZE):
            optimizer.zero_grad()
            actor_critic_loss(policy, dino_envs.Transitions(*(column[rows] for column in fresh))).backward()
            torch.nn.utils.clip_grad_norm_(policy.network.parameters(), 0.5)
            optimizer.step()
        decay.step()
    return policy


def score_against(player: Any, opponent: Any, episodes: int, seed: int) -> float:
    agents = {"player": player, "opponent": opponent}
    result = dino_envs.tournament(ENV_ID, agents, episodes=episodes, seed=seed, **OPTIONS)
    return next(row.score for row in result.standings if row.agent == "player")


def main(rounds: int, steps: int, episodes: int, seed: int) -> None:
    torch.manual_seed(seed)
    population: dict[str, Any] = {"random": "random"}
    scores = np.array([[0.5]])  # the row's share of the wins against the column
    # The tournaments that measure the responses get other deals than these.
    games = dino_envs.TrainingGames(ENV_ID, NUM_ENVS, seed=seed + 2**32, transitions=True, **OPTIONS)

    for number in range(1, rounds + 1):
        weights = nash_mixture(scores)
        games.set_opponents(list(zip(population.values(), weights)))
        response = best_response(games, steps)
        its_scores = np.array([score_against(response, each, episodes, seed) for each in population.values()])

        mixture = ", ".join(f"{name} {weight:.2f}" for name, weight in zip(population, weights))
        gain = its_scores @ weights - 0.5
        print(f"Round {number}. Mixture: {mixture}. The next response gains {gain:+.3f} on it.", flush=True)

        population[f"response-{number}"] = response
        scores = np.block([[scores, 1 - its_scores[:, None]], [its_scores, 0.5]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--steps", type=int, default=300_000, help="of training, for each response")
    parser.add_argument("--episodes", type=int, default=400, help="between each pair")
    parser.add_argument("--seed", type=int, default=0)
    try:
        main(**vars(parser.parse_args()))
    except dino_envs.UserError as error:
        parser.exit(2, f"{error}\n")
