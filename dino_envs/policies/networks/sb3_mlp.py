"""`sb3-mlp`: Stable-Baselines3's standard `MlpPolicy`, with the same names for its weights."""

import itertools
import math
from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator, Field
from torch import Tensor, nn

from dino_envs.common.errors import one_of
from dino_envs.common.schema import Schema, Whole
from dino_envs.engine.game import Game
from dino_envs.policies.networks.layers import in_float32, linear

ACTIVATIONS: dict[str, type[nn.Module]] = {
    kind.__name__.lower(): kind
    for kind in (nn.Tanh, nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Sigmoid, nn.Mish)
}
Activation = Annotated[str, AfterValidator(lambda name: one_of("activation", name, ACTIVATIONS))]
Widths = Annotated[list[Annotated[Whole, Field(ge=1, le=2**16)]], Field(max_length=100)]


def _hidden_layers(sizes: Sequence[int], activation: str) -> nn.Sequential:
    layers = nn.Sequential()
    for inputs, outputs in itertools.pairwise(sizes):
        layers.append(linear(inputs, outputs))
        layers.append(ACTIVATIONS[activation]())
    return layers


class Sb3Mlp(nn.Module):
    """Stable-Baselines3's MlpPolicy: separate layers for the policy and for the value."""

    class Settings(Schema):
        """The network `sb3-mlp`: Stable-Baselines3's `MlpPolicy`, as which a MaskablePPO `.zip` is read.

        Attributes:
            pi: The width of each hidden layer of the policy.
            vf: The width of each hidden layer of the value function.
            activation: The activation function, by name: `tanh`, `relu`, `leakyrelu`, `elu`, `gelu`, `silu`,
                `sigmoid` or `mish`.
        """

        pi: Widths = [64, 64]
        vf: Widths = [64, 64]
        activation: Activation = "tanh"

    def __init__(
        self, game: Game, pi: Sequence[int] = (64, 64), vf: Sequence[int] = (64, 64), activation: str = "tanh"
    ) -> None:
        super().__init__()
        inputs = math.prod(game.observation_shape)
        actor, critic = [inputs, *pi], [inputs, *vf]
        self.mlp_extractor = nn.ModuleDict(
            {"policy_net": _hidden_layers(actor, activation), "value_net": _hidden_layers(critic, activation)}
        )
        self.action_net = linear(actor[-1], game.num_actions, 0.01)
        self.value_net = linear(critic[-1], 1, 1.0)

    def forward(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        flat = observation.flatten(1)
        logits = in_float32(self.action_net, self.mlp_extractor["policy_net"](flat))
        values = in_float32(self.value_net, self.mlp_extractor["value_net"](flat))
        return logits, values[:, 0]
