"""Check the games and the trainers on a GPU, and time them beside their peers: python3 bootstrap.py gpu

It exits with 0 if every check passed, with 1 if one failed, and with 2 if there is no GPU.
"""

import argparse
import importlib.util
import os
import runpy
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gpu_workloads
import torch
import workloads
from timing import time_in_turns

import dino_envs

GAMES = ("dominance-v0", "gigantosaurus-v0")
OPTIONS = {
    "dominance-v0": [{}, {"players": "any", "size": 12, "opening": 3, "reward": "points"}],
    "gigantosaurus-v0": [
        {},
        {"players": "any", "die": "any", "advanced": True, "recall": False, "max_turns": 60},
    ],
}
ROWS, STEPS = 512, 150
BRIEFLY = {"steps": 4000, "num_envs": 64, "evaluation": {"opponents": [], "final_episodes": 0}}
OPPONENTS = ["self", "snapshots", "random", "greedy", "expert", "mcts:4"]
TRAINERS = {
    "ppo": {"env": GAMES[0], "symmetries": True, "ppo": {"opponents": OPPONENTS, "rollout_steps": 32}},
    "ppo with memory": {
        "env": GAMES[1],
        "options": {"advanced": True, "recall": False},
        "network": {"kind": "ring", "memory": 4},
        "ppo": {"opponents": OPPONENTS[:-1], "rollout_steps": 32},
    },
    "alphazero": {"env": GAMES[0], "algorithm": "alphazero", "alphazero": {"simulations": 4, "guidance": 0}},
    "sb3": {
        "env": GAMES[0],
        "algorithm": "sb3",
        "sb3": {"opponents": "random", "n_steps": 32, "n_epochs": 1},
    },
    "dqn": {"env": GAMES[0], "algorithm": "dqn", "dqn": {"opponents": OPPONENTS[2:-1]}},
}
Row = tuple[str, str, float, str, float | None]  # the measure, the game and our rate; the peer and its rate


def require_equal(names: tuple[str, ...], on_device: Any, on_host: Any) -> None:
    for name in names:
        if not torch.equal(getattr(on_device, name).cpu(), torch.as_tensor(getattr(on_host, name))):
            raise AssertionError(f"{name} differs from the CPU's")


def random_actions(mask: Any) -> torch.Tensor:
    return (torch.as_tensor(mask) * (1 + torch.rand(mask.shape))).argmax(dim=1)


def check_the_batch(env_id: str, device: str) -> None:
    fields = ("observation", "action_mask", "player", "episode", "rewards", "done", "final_observation")
    for options in OPTIONS[env_id]:
        ours, host = (dino_envs.make_batch(env_id, ROWS, device=each, **options) for each in (device, None))
        found, expected = ours.reset(seed=0), host.reset(seed=0)
        for _ in range(STEPS):
            require_equal(fields, found, expected)
            actions = random_actions(expected.action_mask)
            found, expected = ours.step(actions.to(device)), host.step(actions.numpy())
    try:
        ours.step(torch.full((ROWS,), -1, device=device))
        ours.check()
    except dino_envs.UserError:
        require_equal(fields[:4], ours.current(), expected)
    else:
        raise AssertionError("an action outside the space was not reported")


def check_a_cuda_graph(env_id: str, device: str) -> None:
    ours, host = (dino_envs.make_batch(env_id, ROWS, device=each) for each in (device, None))
    mask = ours.reset(seed=0).action_mask
    replay = gpu_workloads.as_cuda_graph(lambda: mask.copy_(ours.step(mask.argmax(dim=1)).action_mask))
    mask.copy_(ours.reset(seed=1).action_mask)
    expected = host.reset(seed=1)
    for _ in range(STEPS):
        replay()
        expected = host.step(expected.action_mask.argmax(axis=1))
    require_equal(("observation", "episode"), ours.current(), expected)


def check_training_games(env_id: str, device: str) -> None:
    """`expert` is left out, since a GPU may round its estimates otherwise."""
    arguments = {
        "opponents": ["self", "random", "greedy"],
        "seed": 0,
        "transitions": True,
        "symmetries": True,
    }
    ours, host = (dino_envs.TrainingGames(env_id, ROWS, device=each, **arguments) for each in (device, "cpu"))
    ours.reset()
    step = host.reset()
    for _ in range(STEPS):
        actions = random_actions(step.action_mask)
        ours.step(actions.to(device))
        step = host.step(actions)
    require_equal(dino_envs.Transitions._fields, ours.transitions(), host.transitions())


def check_a_trainer(name: str, device: str) -> None:
    """Its checkpoint moves to the CPU and back."""
    config, steps = BRIEFLY | TRAINERS[name], BRIEFLY["steps"]
    with tempfile.TemporaryDirectory() as folder:
        for turn, place in enumerate([device, "cpu", device]):
            overrides = {"device": place, "games_device": place, "steps": steps * (turn + 1)}
            dino_envs.train(config, Path(folder, "run"), overrides=overrides, resume=turn > 0, quiet=True)
        if dino_envs.Policy.load(Path(folder, "run")).facts["steps"] < 3 * steps:
            raise AssertionError("it did not train to the end")


def passes(label: str, check: Callable[..., None], *arguments: Any) -> bool:
    started = time.perf_counter()
    try:
        check(*arguments)
    except Exception:
        traceback.print_exc()
        print(f"FAILED: {label}", flush=True)
        return False
    print(f"passed in {time.perf_counter() - started:.0f} s: {label}", flush=True)
    return True


def has_peer(device: str, *modules: str) -> bool:
    """A peer counts only if JAX runs on the same kind of device."""
    if not all(importlib.util.find_spec(module) for module in ("jax", *modules)):
        return False
    import jax

    return jax.default_backend() == ("gpu" if device == "cuda" else "cpu")


def beside(ours: list[workloads.Run], peer: workloads.Run | None) -> tuple[list[float], float | None]:
    rates = time_in_turns([*ours, peer] if peer else ours)
    return rates[: len(ours)], rates[-1] if peer else None


def speeds(device: str, size: int) -> Iterator[Row]:
    pgx = workloads.pgx_batch(size, gpu_workloads.STEPS_A_RUN) if has_peer(device, "pgx") else None
    ours, theirs = beside([gpu_workloads.our_batch(game, size, device) for game in GAMES], pgx)
    for game, rate in zip(GAMES, ours):
        yield f"Batch of {size:,}", game, rate, "Pgx connect_four", theirs
    for game in GAMES:
        sides = [gpu_workloads.our_ppo(game, size // 4, device, place) for place in (device, "cpu")]
        on_device, on_host = time_in_turns(sides)
        yield "PPO, two layers of 256", game, on_device, "its games on the host", on_host
    mctx = gpu_workloads.mctx_search(size // 32) if has_peer(device, "pgx", "mctx") else None
    ours, theirs = beside([gpu_workloads.our_search(game, size // 32, device) for game in GAMES], mctx)
    for game, rate in zip(GAMES, ours):
        yield "AlphaZero's simulations", game, rate, "mctx on Pgx connect_four", theirs


def print_speeds(device: str, size: int) -> None:
    print("\n| Measure | Game | Ours, a second | Peer | Peer, a second | Ratio |\n" + "| --- " * 6 + "|")
    for measure, game, ours, peer, theirs in speeds(device, size):
        compared = (
            "not installed for this device |" if theirs is None else f"{theirs:,.0f} | {ours / theirs:.2f}×"
        )
        print(f"| {measure} | {game} | {ours:,.0f} | {peer} | {compared} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rehearse", action="store_true", help="run the same steps on the CPU, at a small size"
    )
    device = "cpu" if parser.parse_args().rehearse else "cuda"
    if device == "cuda" and not torch.cuda.is_available():
        print("torch finds no GPU here, so nothing was checked.", file=sys.stderr)
        return 2
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX would take most of the GPU's memory
    print(torch.cuda.get_device_name() if device == "cuda" else "A rehearsal on the CPU: no GPU is checked.")
    runpy.run_path(str(Path(__file__).parents[1] / "training/dqn.py"))  # registers it

    results = []
    for game in GAMES:
        results.append(passes(f"the batch of {game} equals the CPU's", check_the_batch, game, device))
        if device == "cuda":
            results.append(passes("and so it does in a CUDA graph", check_a_cuda_graph, game, device))
        results.append(passes(f"TrainingGames of {game} equal the CPU's", check_training_games, game, device))
    for name in TRAINERS:
        results.append(passes(f"{name} trains and resumes", check_a_trainer, name, device))
    results.append(passes("the table of speeds", print_speeds, device, 32_768 if device == "cuda" else 512))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
