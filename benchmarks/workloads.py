"""What is timed. Each function prepares a workload and returns `run`, which returns the work that it did.

Every side chooses a random legal action, steps, produces observation and mask, and restarts ended games.
"""

import importlib
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import gymnasium
import numpy as np
import pettingzoo

import dino_envs

Run = Callable[[], int]
ROWS_A_RUN = 200_000


def _aec_loop(env: Any) -> Run:
    env.reset(seed=0)

    def run() -> int:
        steps = 0
        while steps < 1000:
            env.reset()
            for _ in env.agent_iter():
                observation, _, terminated, truncated, _ = env.last()
                if terminated or truncated:
                    env.step(None)
                else:
                    legal = observation["action_mask"].nonzero()[0]
                    env.step(legal[int(random.random() * len(legal))])
                    steps += 1
        return steps

    return run


def our_aec(env_id: str) -> Run:
    return _aec_loop(dino_envs.make(env_id))


def pettingzoo_aec() -> Run:
    return _aec_loop(pettingzoo.make("aec", "classic/connect_four-v3"))


def open_spiel_loop(name: str) -> Run:
    import pyspiel

    if name in dino_envs.game_ids():
        game = dino_envs.make_openspiel(name)
    else:
        importlib.import_module("open_spiel.python.games.tic_tac_toe")
        game = pyspiel.load_game(name)
    has_chance = game.get_type().chance_mode != pyspiel.GameType.ChanceMode.DETERMINISTIC

    def run() -> int:
        steps = 0
        while steps < 1000:
            state = game.new_initial_state()
            while not state.is_terminal():
                if has_chance and state.is_chance_node():
                    state.apply_action(random.choices(*zip(*state.chance_outcomes()))[0])
                    continue
                np.asarray(state.observation_tensor(), np.float32)
                legal = state.legal_actions()
                state.apply_action(legal[int(random.random() * len(legal))])
                steps += 1
        return steps

    return run


def our_batch(env_id: str, size: int, threads: int | None = None) -> Run:
    batch = dino_envs.make_batch(env_id, size, threads=threads)
    agent = dino_envs.make_agent("random", env_id, seed=0, settings={"threads": threads})
    t, steps = batch.reset(seed=0), max(min(ROWS_A_RUN // size, 1000), 2)

    def run() -> int:
        nonlocal t
        for _ in range(steps):
            t = batch.step(agent.act(t.observation, t.action_mask))
        return steps * size

    return run


def filling_outputs(env_id: str, size: int) -> Run:
    """The limit: fresh arrays of the same shapes, filled with a constant by one core."""
    t = dino_envs.make_batch(env_id, size).reset(seed=0)
    outputs = (t.observation, t.action_mask, t.player, t.episode, t.rewards, t.terminated, t.truncated)

    def run() -> int:
        for _ in range(50):
            for array in outputs:
                np.empty_like(array).fill(1)
        return 50 * size

    return run


def pgx_batch(size: int, least_steps: int = 1, name: str = "connect_four") -> Run:
    """The choice, the step and the restart are one jitted call, and the calls are not waited for singly."""
    import jax
    import jax.numpy as jnp
    import pgx
    from pgx.experimental import auto_reset

    env = dino_envs.make_jax(name) if name in dino_envs.game_ids() else pgx.make(name)
    step = jax.vmap(auto_reset(env.step, env.init))

    @jax.jit
    def advance(state: Any, key: Any) -> Any:
        key, choice, restart = jax.random.split(key, 3)
        actions = jax.random.categorical(choice, jnp.where(state.legal_action_mask, 0.0, -jnp.inf))
        return step(state, actions, jax.random.split(restart, size)), key

    key, steps = jax.random.key(0), max(min(ROWS_A_RUN // size, 1000), least_steps)
    state = jax.jit(jax.vmap(env.init))(jax.random.split(key, size))

    def run() -> int:
        nonlocal state, key
        for _ in range(steps):
            state, key = advance(state, key)
        jax.block_until_ready(state)
        return steps * size

    return run


def envpool_batch(size: int) -> Run:
    """EnvPool's C++ port of Pgx's Connect Four, whose random numbers are drawn beforehand."""
    import envpool

    envs = envpool.make("ConnectFour-v1", env_type="gymnasium", num_envs=size, seed=0)
    (_, info), steps = envs.reset(), max(min(ROWS_A_RUN // 10 // size, 1000), 2)
    noise = np.random.default_rng(0).uniform(1, 2, (steps, size, 7)).astype(np.float32)

    def run() -> int:
        nonlocal info
        for drawn in noise:
            *_, info = envs.step((drawn * info["legal_action_mask"]).argmax(axis=1).astype(np.int32))
        return steps * size

    return run


def jax_steps(env_id: str, through_callback: bool) -> Run:
    """Steps alone, under `scan`: 4,096 games play the first 20 moves of their episodes."""
    import jax

    from dino_envs.bridges.jax.ffi import HostCall

    env, keys = dino_envs.make_jax(env_id), jax.random.split(jax.random.key(0), 4096)
    first = jax.vmap(env.init)(keys)

    def step(state: Any, _: None) -> Any:
        return jax.vmap(env.step)(state, state.legal_action_mask.argmax(axis=1), keys), None

    way = HostCall.with_copies if through_callback else HostCall.in_place
    with mock.patch.object(HostCall, "in_place", way):
        play = jax.jit(lambda state: jax.lax.scan(step, state, length=20)[0]).lower(first).compile()

    def run() -> int:
        jax.block_until_ready(play(first))
        return 20 * len(keys)

    return run


def our_vector(env_id: str) -> Run:
    envs = gymnasium.make_vec(f"dino/{env_id}", num_envs=1024, opponent="greedy")
    agent = dino_envs.make_agent("random", env_id, seed=0)
    observations, info = envs.reset(seed=0)

    def run() -> int:
        nonlocal observations, info
        for _ in range(50):
            observations, _, _, _, info = envs.step(agent.act(observations, info["action_mask"]))
        return 50 * 1024

    return run


def maskable_ppo(env_id: str, idle: bool) -> Run:
    envs = dino_envs.make_vec_env(env_id, 512, opponent="greedy", seed=0)
    if idle:
        first = envs.reset()
        constant = first, np.zeros(512, np.float32), np.zeros(512, bool), [{} for _ in range(512)]
        envs.reset, envs.step_wait = (lambda: first), (lambda: constant)
    return _stock_ppo(envs, 32)


def _stock_ppo(envs: Any, rollout_steps: int) -> Run:
    from sb3_contrib import MaskablePPO

    layers = {"net_arch": [256, 256]}
    model = MaskablePPO(
        "MlpPolicy", envs, n_steps=rollout_steps, batch_size=2048, n_epochs=2, policy_kwargs=layers, seed=0
    )

    def run() -> int:
        model.learn(rollout_steps * 512, reset_num_timesteps=False)
        return rollout_steps * 512

    return run


def stock_ppo(env_id: str) -> Run:
    return _stock_ppo(dino_envs.make_vec_env(env_id, 512, opponent="greedy", seed=0), 64)


def trainer(config: dict[str, Any]) -> Any:
    """The algorithm of a config, outside any run folder."""
    from dino_envs.runs.folder import RunFolder
    from dino_envs.runs.plan import resolve

    (stage,) = resolve(config, "the benchmark", RunFolder(Path("unused")), {}).stages
    return stage.algorithm(stage.settings, stage.setup)


def iterations(algorithm: Any) -> Run:
    from dino_envs.runs.loop import threads_of

    def run() -> int:
        before = algorithm.steps
        with threads_of(algorithm.setup):
            algorithm.iterate()
        return algorithm.steps - before

    return run


def _our_ppo(env_id: str, precision: str) -> Any:
    """Against `greedy` about every second move is the learner's, so an update has about 32,768 of them."""
    config = {
        "format": 2,  # for the same plain settings in both games, which match the peer's
        "env": env_id,
        "num_envs": 512,
        "device": "cpu",
        "precision": precision,
        "network": {"width": 256, "depth": 2, "features": False},
        "ppo": {"opponents": "greedy", "rollout_steps": 128, "batch_size": 2048, "epochs": 2},
    }
    return trainer(config)


def our_ppo(env_id: str, precision: str) -> Run:
    return iterations(_our_ppo(env_id, precision))


def network_alone(env_id: str, precision: str) -> Run:
    """Our PPO's own arithmetic: each decision goes forward once, and twice forward and back."""
    import torch

    policy = _our_ppo(env_id, precision).policy
    observation = torch.from_numpy(dino_envs.make_batch(env_id, 2048).reset(seed=0).observation)

    def run() -> int:
        with torch.no_grad():
            for rows in observation.split(512):
                policy.outputs(rows)
        for _ in range(2):
            logits, values, _ = policy.outputs(observation)
            (logits.sum() + values.sum()).backward()
        return 2048

    return run


def champion_search(env_id: str, positions: int, through_torch: bool = False) -> Run:
    """`champion-v0:200` on 64 positions, that many at a time. Its weights' own file plays through torch."""
    batch = dino_envs.make_batch(env_id, 64, **dino_envs.game(env_id).spec.tournament_options)
    agent, greedy, t = (
        dino_envs.make_agent("champion-v0:200", env_id, 0),
        dino_envs.make_agent("greedy", env_id, 0),
        batch.reset(0),
    )
    if through_torch:
        agent = dino_envs.PolicyAgent(dino_envs.Policy.load(agent.weight_files[0]), 0, 200, calibrate=False)
    for _ in range(6):
        t = batch.step(greedy.act(t.observation, t.action_mask))

    def run() -> int:
        for first in range(0, 64, positions):
            agent.act(t.observation[first : first + positions], t.action_mask[first : first + positions])
        return 64

    return run


def our_search(env_id: str) -> Run:
    """From the first position, on one core. A simulation of Dominance ends with the game, not the match."""
    batch = dino_envs.make_batch(env_id, 64)
    t = batch.reset(seed=0)
    row = [t.action_mask.sum(axis=1).argmax()]  # one with a choice: a forced move needs no search
    agent = dino_envs.make_agent("mcts:10000", env_id, seed=0)

    def run() -> int:
        agent.act(t.observation[row], t.action_mask[row])
        return 10_000

    return run


def open_spiel_search() -> Run:
    import pyspiel

    game = pyspiel.load_game("connect_four")
    evaluator = pyspiel.RandomRolloutEvaluator(1, 0)
    bot = pyspiel.MCTSBot(
        game,
        evaluator,
        uct_c=2.0,
        max_simulations=10_000,
        max_memory_mb=1000,
        solve=False,
        seed=0,
        verbose=False,
    )

    def run() -> int:
        bot.step(game.new_initial_state())
        return 10_000

    return run
