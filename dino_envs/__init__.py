"""Two dinosaur board games for reinforcement-learning research. docs/api.md is the reference.

`__init__.pyi` lists the public names. Each is imported on first use, so that importing the package waits for
neither Numba nor torch.
"""

from typing import Any

import lazy_loader

from dino_envs import registration  # noqa: F401  (enters the games in PettingZoo's and Gymnasium's registries)
from dino_envs.common import errors as _errors

_OF_TRAINING = """Algorithm AlphaZero Experience Metrics Minibatch Opponents Outcome PPO Policy ReplayBuffer
    Schedule Setup TrainingGames TrainingStep Transitions ValueMeaning averaged register_algorithm
    register_network report""".split()  # noqa: SIM905
# The optional modules that a name needs.
_NEEDS = dict.fromkeys(_OF_TRAINING, ("torch", "safetensors")) | {
    "Canvas": ("PIL",),
    "JaxState": ("jax",),
    "OpenSpielAgent": ("pyspiel",),
}

_import_name, _, _NAMES = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _NAMES if name not in _NEEDS]  # so that `import *` works without any extra


def __getattr__(name: str) -> Any:
    _errors.require(f"dino_envs.{name}", *_NEEDS.get(name, ()))
    globals()[name] = _import_name(name)
    return globals()[name]


def __dir__() -> list[str]:
    return [name for name in _NAMES if all(map(_errors.is_installed, _NEEDS.get(name, ())))]
