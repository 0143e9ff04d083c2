"""What the trainers share: a policy, optimisers, a step count, and their place in a checkpoint."""

import json
from collections.abc import Mapping

import numpy as np
import torch

from dino_envs.algorithms.mixture import Mixture
from dino_envs.common.errors import UserError
from dino_envs.engine.game import Game
from dino_envs.policies.devices import find_device, uses_bfloat16
from dino_envs.policies.networks import build_network
from dino_envs.policies.policy import Policy, Values, named_policy
from dino_envs.runs.config import Config

Tensors = dict[str, torch.Tensor]


class DivergedError(UserError):
    def __init__(self) -> None:
        super().__init__("the loss or the network became NaN or infinite. Lower learning_rate.")


def prefixed(prefix: str, tensors: Mapping[str, torch.Tensor]) -> Tensors:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Tensors) -> Tensors:
    return {
        name.removeprefix(f"{prefix}/"): value
        for name, value in tensors.items()
        if name.startswith(f"{prefix}/")
    }


def numbered(prefix: str, tensors: Tensors) -> dict[int, Tensors]:
    """The groups `prefix/0`, `prefix/1`, ..."""
    inside = under(prefix, tensors)
    return {int(number): under(number, inside) for number in {name.partition("/")[0] for name in inside}}


def starting_policy(config: Config, game: Game) -> Policy:
    source = named_policy(str(config.start_from), game)
    if source is None or source.config is None:
        raise UserError(f"{config.start_from} is not a config, a run folder, a saved policy or a champion")
    if source.config != config.network.model_copy(update={"width": config.network.units}):
        raise UserError(
            f"its network differs from this config's. Set network: {json.dumps(dict(source.config))}"
        )
    return source


class Trainer:
    values: Values
    optimizers: list[torch.optim.Optimizer]

    def __init__(self, config: Config, steps: int = 0) -> None:
        """A resumed run, which starts at `steps`, draws new games instead of repeating its first ones."""
        self.config = config
        self.steps = steps
        self.generator = np.random.default_rng([config.seed, steps])
        self.games = Mixture(config, self.generator)
        game, device = Game(config.env, **config.options), find_device(config.device)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(config.seed)
            network = build_network(game, config.network).to(device)
        self.policy = Policy(
            game, config.network, network, self.values, uses_bfloat16(config.precision, device)
        )

    def start_from(self, source: Policy) -> None:
        """Take its weights, and its value head too if that can serve this trainer."""
        config = self.config
        outcomes_only = not any(config.ppo.shaping) and not any(game.pay_points for game in self.games.games)
        if source.values == "shares" and outcomes_only:
            self.policy.values = "shares"
        weights, keep_head = source.network.state_dict(), source.values == self.policy.values
        kept = {name: weights[name] for name in weights if keep_head or "value_head" not in name}
        self.policy.network.load_state_dict(kept, strict=False)

    @property
    def progress(self) -> float:
        return min(self.steps / self.config.steps, 1.0)

    def iterate(self) -> dict[str, float]:
        """Play, learn, add to `steps`, and return metrics."""
        raise NotImplementedError

    def check_finite(self, metrics: dict[str, float]) -> None:
        weights_are_finite = all(weight.isfinite().all() for weight in self.policy.network.parameters())
        if not weights_are_finite or not np.isfinite(metrics.get("train/loss", 0.0)):
            raise DivergedError

    def tensors(self) -> Tensors:
        tensors = prefixed("network", self.policy.network.state_dict())
        for index, optimizer in enumerate(self.optimizers):
            for parameter, state in optimizer.state_dict()["state"].items():
                tensors |= prefixed(f"optimizer/{index}/{parameter}", state)
        return tensors

    def restore(self, tensors: Tensors) -> None:
        self.policy.network.load_state_dict(under("network", tensors))
        for index, optimizer in enumerate(self.optimizers):
            optimizer.load_state_dict(
                {**optimizer.state_dict(), "state": numbered(f"optimizer/{index}", tensors)}
            )
