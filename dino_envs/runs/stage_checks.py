"""Refuse, before any work, a stage whose hardware, network, opponents and games do not fit together."""

import contextlib
import warnings
from collections.abc import Iterator

import torch

from dino_envs.algorithms.setup import Setup, is_own
from dino_envs.arena.tournament import check_size
from dino_envs.common.errors import UserError
from dino_envs.policies.devices import find_device, has_native_bfloat16
from dino_envs.policies.policy import Policy
from dino_envs.runs.config import Config, ParsedConfig
from dino_envs.runs.config_agents import trusted_agent
from dino_envs.runs.evaluation import Evaluation


@contextlib.contextmanager
def blaming(source: str, key: str | None = None) -> Iterator[None]:
    """Start any error with the config, and with the key in it, that caused it."""
    try:
        yield
    except UserError as error:
        place = f"{source}: {key!r}" if key else source
        raise type(error)(f"{place}: {error}") from None


def check_hardware(config: Config, source: str) -> None:
    with blaming(source, "device"):
        device = find_device(config.device)
    if config.games_device == "cuda" and not torch.cuda.is_available():
        raise UserError(f"{source}: 'games_device': there is no CUDA device here. Use cpu.")
    if config.precision == "bfloat16" and not has_native_bfloat16(device):
        warnings.warn(
            f"{device} only emulates bfloat16, which is slow. Use precision: auto instead.", stacklevel=1
        )


def untrained_policy(setup: Setup) -> Policy:
    return Policy(setup.game, setup.architecture, setup.architecture.build(setup.game, setup.seed))


def check_stage(parsed: ParsedConfig, setup: Setup, evaluation: Evaluation) -> None:
    with blaming(parsed.source):
        parsed.algorithm.check(parsed.settings, setup)
    with blaming(parsed.source, "network"):
        policy = untrained_policy(setup)
        policy.check_savable()
    _check_boards(policy, setup, parsed.source)
    _check_opponents(parsed, setup)
    _check_evaluation(policy, evaluation, parsed.source)


def _check_boards(policy: Policy, setup: Setup, source: str) -> None:
    for board in setup.by_board():
        try:
            policy.for_game(board.game)
        except UserError:
            raise UserError(
                f"{source}: the network's weights depend on the board, so 'variants' must all have "
                "observations of one shape. Or use a network that fits any board, such as lines."
            ) from None


def _check_opponents(parsed: ParsedConfig, setup: Setup) -> None:
    with blaming(parsed.source, f"{parsed.algorithm.section}.opponents"):
        for variant, mix in zip(setup.variants, parsed.algorithm.opponents(parsed.settings, setup)):
            for name in mix:
                if not is_own(name):
                    trusted_agent(name, variant.game)


def _check_evaluation(policy: Policy, evaluation: Evaluation, source: str) -> None:
    for game in (evaluation.game, *evaluation.variants.values()):
        with blaming(source, "evaluation"):
            policy.for_game(game, "the policy")
        with blaming(source, "evaluation.opponents"):
            for name in evaluation.opponents:
                trusted_agent(name, game)
    if evaluation.final_episodes and evaluation.opponents:
        seeds_of_each_entry = [1] * (1 + len(evaluation.opponents))
        with blaming(source, "evaluation.final_episodes"):
            check_size(seeds_of_each_entry, evaluation.game.players, evaluation.final_episodes)
