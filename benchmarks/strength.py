"""Measure the head-to-head scores that the docs report: python benchmarks/strength.py [--only PART...]

The seeds are used by no track, and by no training run or its evaluations.
"""

import argparse
import time
from typing import Any

import numpy as np

import dino_envs
from dino_envs.arena.display import with_interval
from dino_envs.search import gumbel

DOMINANCE, GIGANTOSAURUS = "dominance-v0", "gigantosaurus-v0"
SEED = 7001
V2_SEED = 7002  # scores on the other seed informed the design of champion-v2's last stage
EPISODES = {DOMINANCE: 1000, GIGANTOSAURUS: 10_000}
ANY_OPTIONS = dict.fromkeys(("die", "bullies", "lair", "advanced", "recall"), "any")


def against(
    env_id: str,
    agent: Any,
    opponent: str,
    jobs: int,
    players: int = 2,
    episodes: int | None = None,
    seed: int = SEED,
    **options: Any,
) -> None:
    agents = [agent, *[opponent] * (players - 1)]
    result = dino_envs.tournament(
        env_id, agents, episodes or EPISODES[env_id], seed, players=players, jobs=jobs, **options
    )
    row = next(row for row in result.standings if row.agent == agent)
    score = with_interval(row.score, row.score_low, row.score_high, 3)
    setting = " ".join([env_id, *(f"{key}={value}" for key, value in options.items())])
    print(f"| {setting} | {players} | `{agent}` | `{opponent}` | {score} | {row.episodes:,} |", flush=True)


def ladder(jobs: int) -> None:
    for env_id in EPISODES:
        against(env_id, "greedy", "random", jobs)
        against(env_id, "expert", "greedy", jobs)
        against(env_id, "mcts:10000", "mcts:100", jobs, episodes=100 if env_id == DOMINANCE else 400)


def dominance_v1(jobs: int) -> None:
    against(DOMINANCE, "champion-v1", "champion-v0", jobs)
    for size in (7, 10):
        against(DOMINANCE, "champion-v1", "mcts:10000", jobs, size=size)


def dominance_v2(jobs: int) -> None:
    for size in range(7, 13):
        against(DOMINANCE, "champion-v2", "champion-v1", jobs, seed=V2_SEED, size=size)
    against(DOMINANCE, "champion-v2", "expert", jobs, seed=V2_SEED)


def dominance_tables(jobs: int) -> None:
    for players in (3, 4):
        for agent in ("champion-v2", "champion-v1", "expert"):
            against(DOMINANCE, agent, "mcts:1000", jobs, players, episodes=600, seed=V2_SEED)


def dominance_values(jobs: int) -> None:
    """How far a champion's value is from the share of the win that the mover gets in self-play."""
    for players in (2, 3, 4):
        for champion in ("champion-v2", "champion-v1"):
            values, shares = values_and_shares(f"{champion}:temperature=1", players, episodes=500)
            tenths = np.minimum(10 * values, 9).astype(int)
            calibration_error = np.abs(np.bincount(tenths, values - shares)).sum() / len(values)
            explained = 1 - np.mean((values - shares) ** 2) / np.mean((1 / players - shares) ** 2)
            print(f"| {players} | `{champion}` | {calibration_error:.3f} | {explained:.0%} |", flush=True)


def values_and_shares(name: str, players: int, episodes: int) -> tuple[np.ndarray, np.ndarray]:
    """For each decision in self-play at Dominance, the agent's value and the mover's share at the end."""
    options = {"players": players, "opening": 3}
    agent = dino_envs.make_agent(name, DOMINANCE, seed=V2_SEED, **options)
    batch = dino_envs.make_batch(DOMINANCE, episodes, autoreset=False, **options)
    t = batch.reset(seed=V2_SEED)
    rows, movers, values = [], [], []
    while len(running := np.flatnonzero(t.action_mask.any(axis=1))):
        seen = t.observation[running], t.action_mask[running]
        rows.append(running)
        movers.append(t.player[running])
        values.append(agent.analyse(*seen).value)
        actions = np.zeros(episodes, int)
        actions[running] = agent.act(*seen)
        t = batch.step(actions)
    shares = batch.game.shares(batch.get_state().states)
    return np.concatenate(values), shares[np.concatenate(rows), np.concatenate(movers)]


def gigantosaurus_v1(jobs: int) -> None:
    against(GIGANTOSAURUS, "champion-v1", "champion-v0", jobs)
    against(GIGANTOSAURUS, "champion-v1", "expert", jobs)
    against(GIGANTOSAURUS, "champion-v1", "expert", jobs, **ANY_OPTIONS)
    settings = dino_envs.game(GIGANTOSAURUS, **ANY_OPTIONS).variants
    for index in np.random.default_rng(SEED).choice(len(settings), 20, replace=False):
        against(
            GIGANTOSAURUS, "champion-v1", "expert", jobs, **{key: settings[index][key] for key in ANY_OPTIONS}
        )


def small_searches(jobs: int) -> None:
    """What 32 simulations gain on the bare network, in each version of the search and with mctx's scaling."""
    for size in (7, 10):
        as_in_mctx = dino_envs.make_agent("champion-v1:32", DOMINANCE, size=size)
        as_in_mctx.scaling = gumbel.AS_IN_MCTX
        searches = {"v0": "champion-v1:32", "v1": "champion-v1:32:search=v1", "rescaled": as_in_mctx}
        for name, agent in searches.items():
            agents = {name: agent, "bare": "champion-v1"}
            result = dino_envs.tournament(DOMINANCE, agents, EPISODES[DOMINANCE], SEED, jobs=jobs, size=size)
            row = next(row for row in result.standings if row.agent == name)
            score = with_interval(row.score, row.score_low, row.score_high, 3)
            plants_win = sum(each.by_role["plants"]["wins"] for each in result.standings) / (2 * row.episodes)
            print(
                f"| {size} | {name} | {score} | {row.ties / row.episodes:.0%} | {plants_win:.0%} |",
                flush=True,
            )


def factions(jobs: int) -> None:
    """Who wins Dominance when the champion plays itself."""
    for players in (2, 3, 4):
        result = dino_envs.tournament(
            DOMINANCE, ["champion-v0"] * players, 600 * players, SEED, players=players, jobs=jobs
        )
        wins = np.sum([[tally["wins"] for tally in row.by_role.values()] for row in result.standings], axis=0)
        tied = np.mean([max(episode.shares) < 1 for episode in result.records])
        print(
            f"| {players} | {' | '.join(f'{share:.1%}' for share in wins / wins.sum())} | {tied:.1%} |",
            flush=True,
        )


def duplicate(jobs: int) -> None:
    """How many times more episodes on separate deals would give the same interval."""
    for env_id, first, second in [
        (DOMINANCE, "expert", "greedy"),
        (DOMINANCE, "champion-v0", "mcts:1000"),
        (GIGANTOSAURUS, "expert", "greedy"),
        (GIGANTOSAURUS, "champion-v0", "expert"),
    ]:
        result = dino_envs.tournament(env_id, [first, second], EPISODES[env_id], SEED, jobs=jobs)
        by_deal = np.reshape([episode.shares[episode.lineup.index(0)] for episode in result.records], (-1, 2))
        gain = by_deal.var(axis=0).sum() / by_deal.sum(axis=1).var()
        print(f"| {env_id} | `{first}` and `{second}` | {gain:.2f}× |", flush=True)


def luck(jobs: int) -> None:
    """How many times more episodes in the duplicate format would give the interval of the corrected score."""
    for pair in (["expert", "greedy"], ["champion-v1", "expert"]):
        result = dino_envs.tournament(GIGANTOSAURUS, pair, 4000, SEED, jobs=jobs, correct_luck=True)
        row = next(row for row in result.standings if row.agent == pair[0])
        corrected = with_interval(row.score, row.score_low, row.score_high, 3)
        plain = with_interval(row.plain_score, row.plain_score_low, row.plain_score_high, 3)
        gain = ((row.plain_score_high - row.plain_score_low) / (row.score_high - row.score_low)) ** 2
        print(f"| `{pair[0]}` against `{pair[1]}` | {plain} | {corrected} | {gain:.1f}× |", flush=True)


def stopping(jobs: int) -> None:
    """The episodes after which a tournament in Gigantosaurus stops, over many seeds."""
    pair = ["expert", "greedy"]
    for correct_luck, runs in [(False, 100), (True, 20)]:
        lengths = [
            dino_envs.tournament(
                GIGANTOSAURUS, pair, 5000, SEED + run, stop_when_decided=True, correct_luck=correct_luck
            ).episodes
            for run in range(runs)
        ]
        median, long = np.percentile(lengths, [50, 90])
        print(f"| {correct_luck=} | {runs} runs | median {median:.0f} | 9 in 10 by {long:.0f} |", flush=True)


def responses_in_dominance(jobs: int) -> None:
    for victim in ("champion-v2", "champion-v2:temperature=1", "expert"):
        searched_response(DOMINANCE, victim, 100)


def responses_in_gigantosaurus(jobs: int) -> None:
    for victim in ("champion-v1", "champion-v1:temperature=1", "expert"):
        searched_response(GIGANTOSAURUS, victim, 480, simulations=32)


def searched_response(env_id: str, victim: str, episodes: int, simulations: int = 64) -> None:
    started = time.process_time()
    found = dino_envs.exploit(victim, env_id, method="search", episodes=episodes, simulations=simulations)
    row = found.best_response
    score = with_interval(row.score, row.score_low, row.score_high, 3)
    print(f"| {env_id} | `{victim}` | {score} | {time.process_time() - started:.0f} CPU s |", flush=True)


PARTS = {
    part.__name__: part
    for part in (
        ladder,
        dominance_v1,
        dominance_v2,
        dominance_tables,
        dominance_values,
        gigantosaurus_v1,
        small_searches,
        factions,
        duplicate,
        luck,
        stopping,
        responses_in_dominance,
        responses_in_gigantosaurus,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    for name in arguments.only:
        print(f"\n{name}")
        PARTS[name](arguments.jobs)
