"""What gpu.py times. As in workloads.py, each function returns `run`, which returns the work that it did."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import workloads
from workloads import Run

import dino_envs
from dino_envs.engine.chance import gumbel_noise
from dino_envs.policies.model import softmax_shares
from dino_envs.search import gumbel

STEPS_A_RUN = 32
WIDTH, SIMULATIONS = 256, 32  # both searches have two layers of that width


def as_cuda_graph(work: Callable[[], None]) -> Callable[[], None]:
    """It calls `work` once, to compile its kernels, and then captures it without running it."""
    side_stream = torch.cuda.Stream()
    side_stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side_stream):
        work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()

    def replay(captured: Callable[[], None] = work) -> None:  # it keeps the tensors of `work` alive
        graph.replay()

    return replay


def our_batch(env_id: str, size: int, device: str) -> Run:
    """On a GPU, the choices and the steps of one run are a single CUDA graph."""
    batch = dino_envs.make_batch(env_id, size, device=device)
    mask = batch.reset(seed=0).action_mask

    def play() -> None:
        latest = mask
        for _ in range(STEPS_A_RUN):
            preferences = torch.empty(latest.shape, device=device).uniform_(1, 2)
            latest = batch.step((preferences * latest).argmax(dim=1)).action_mask
        mask.copy_(latest)

    work = as_cuda_graph(play) if device == "cuda" else play

    def run() -> int:
        work()
        batch.check()  # waits for the device
        return STEPS_A_RUN * size

    return run


def our_ppo(env_id: str, size: int, device: str, games_device: str) -> Run:
    config = {
        "format": 2,  # for the same plain settings in both games
        "env": env_id,
        "num_envs": size,
        "device": device,
        "games_device": games_device,
        "network": {"width": WIDTH, "depth": 2, "features": False},
        "ppo": {"opponents": "self", "rollout_steps": 32, "batch_size": size, "epochs": 1},
    }
    return workloads.iterations(workloads.trainer(config))


def our_search(env_id: str, size: int, device: str) -> Run:
    """As AlphaZero runs it: the trees are on the host, and the network on the device."""
    network = {"width": WIDTH, "depth": 2, "features": False}
    policy = dino_envs.Policy.build(env_id, network, seed=0, value="shares", device=device)
    t, keys = dino_envs.make_batch(env_id, size).reset(seed=0), np.arange(size)
    roots = gumbel.Roots(t.observation, t.action_mask, keys, gumbel_noise(keys, policy.game.num_actions))

    def evaluate(observations: np.ndarray, players: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits, values, _ = policy.predict(observations)
        return logits, softmax_shares(values, players)

    def run() -> int:
        gumbel.search(policy.game, evaluate, roots, SIMULATIONS, candidates=8, forced_too=True)
        return size * SIMULATIONS

    return run


def mctx_search(size: int) -> Run:
    """Its Gumbel search on Pgx's Connect Four, all in one jitted call."""
    import jax
    import jax.numpy as jnp
    import mctx
    import pgx

    env, key = pgx.make("connect_four"), jax.random.key(0)
    sizes = [int(np.prod(env.observation_shape)), WIDTH, WIDTH, env.num_actions + 1]
    weights = [jax.random.normal(key, shape) / shape[0] ** 0.5 for shape in itertools.pairwise(sizes)]

    def network(state: Any) -> tuple[Any, Any]:
        hidden = state.observation.reshape(size, -1).astype(jnp.float32)
        for weight in weights[:-1]:
            hidden = jax.nn.relu(hidden @ weight)
        outputs = hidden @ weights[-1]
        return jnp.where(state.legal_action_mask, outputs[:, 1:], -1e9), jnp.tanh(outputs[:, 0])

    def expand(_: Any, key: Any, action: Any, state: Any) -> Any:
        after = jax.vmap(env.step)(state, action)
        logits, value = network(after)
        reward = after.rewards[jnp.arange(size), state.current_player]
        discount = jnp.where(after.terminated, 0.0, -1.0)
        return mctx.RecurrentFnOutput(
            reward=reward, discount=discount, prior_logits=logits, value=value
        ), after

    @jax.jit
    def search(state: Any) -> Any:
        logits, value = network(state)
        root = mctx.RootFnOutput(prior_logits=logits, value=value, embedding=state)
        return mctx.gumbel_muzero_policy(None, key, root, expand, SIMULATIONS, max_num_considered_actions=8)

    first = jax.vmap(env.init)(jax.random.split(key, size))

    def run() -> int:
        jax.block_until_ready(search(first).action)
        return size * SIMULATIONS

    return run
