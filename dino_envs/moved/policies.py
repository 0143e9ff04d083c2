"""A policy's agent, as release 0.1.0 pickled it. The old classes only carry their state over."""

from typing import Any

from torch import nn

from dino_envs.agents import policy as agents
from dino_envs.policies import policy as policies


class _Weights(nn.Module):
    pass


Mlp = Conv = _Block = _Convolution = _StandardMlp = _Weights


class NetworkConfig:
    def __setstate__(self, old: dict[str, Any]) -> None:
        self.section = old["__dict__"]


class Policy:
    def __setstate__(self, old: dict[str, Any]) -> None:
        game, network = old["game"], old["network"]
        section = old["config"].section if old["config"] else _sb3_section(network)
        new = policies.Policy.build(game.id, section, seed=0, value=old["values"], options=game.options)
        weights = network.state_dict()
        if not old["config"]:  # it came from a MaskablePPO .zip
            weights = _with_sb3_names(weights, new.network)
        new.network.load_state_dict(weights)
        self.__class__ = policies.Policy  # type: ignore[assignment]
        vars(self).update(vars(new))


def _sb3_section(network: Any) -> dict[str, Any]:
    """Its `actor` and `critic` were each a sequence: a layer, an activation, and so on, and last a head."""
    pi = [layer.out_features for layer in network.actor[:-1:2]]
    vf = [layer.out_features for layer in network.critic[:-1:2]]
    activations = [*network.actor[1:2], *network.critic[1:2]]
    activation = type(activations[0]).__name__ if activations else "Tanh"
    return {"kind": "sb3-mlp", "pi": pi, "vf": vf, "activation": activation}


def _with_sb3_names(weights: dict[str, Any], network: nn.Module) -> dict[str, Any]:
    """The old order was the actor before the critic, and in each the hidden layers before the head."""
    names = sorted(network.state_dict(), key=lambda name: ("value" in name, "mlp" not in name))
    return dict(zip(names, [weight for name, weight in weights.items() if name != "scale"]))


class PolicyAgent:
    def __setstate__(self, old: dict[str, Any]) -> None:
        is_champion = old.get("name", "").startswith("champion-v0")
        new = agents.PolicyAgent(
            old["policy"], 0, old["simulations"], old["temperature"], calibrate=not is_champion
        )
        self.__class__ = agents.PolicyAgent  # type: ignore[assignment]
        vars(self).update(vars(new) | old)
        if new.memory is None:  # every agent used to have one
            self._memory = None
