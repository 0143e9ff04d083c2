"""The functions that make things by name."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, overload

from dino_envs.common.errors import require
from dino_envs.common.trust import decides_trust
from dino_envs.engine.game import Game
from dino_envs.envs.aec import DinoEnv
from dino_envs.envs.batch import Batch

if TYPE_CHECKING:
    import torch

    from dino_envs.agents.base import Agent
    from dino_envs.bridges.jax.env import JaxEnv
    from dino_envs.bridges.openspiel.game import OpenSpielGame
    from dino_envs.bridges.text import TextBatch, TextEnv
    from dino_envs.envs.tensor_batch import TensorBatch
    from dino_envs.solo.sb3 import SoloVecEnv


def make(
    env_id: str, *, render_mode: str | None = None, on_illegal: str = "forfeit", **options: Any
) -> DinoEnv:
    """A PettingZoo AEC environment of the game `env_id`, with its `options`.

    `render_mode` is "ansi", "rgb_array" or "human". With `on_illegal="raise"` a masked-out action raises
    a `UserError`, as an unknown id or option does; by default it forfeits the episode.
    """
    return DinoEnv(env_id, render_mode, on_illegal, **options)


@overload
def make_batch(env_id: str, num_envs: int = ..., *, device: None = None, **options: Any) -> Batch: ...


@overload
def make_batch(
    env_id: str, num_envs: int = ..., *, device: "str | torch.device", **options: Any
) -> "TensorBatch": ...


def make_batch(
    env_id: str,
    num_envs: int = 1024,
    *,
    autoreset: bool = True,
    on_illegal: str = "raise",
    threads: int | None = None,
    device: Any = None,
    **options: Any,
) -> Any:
    """`num_envs` games of `env_id` that step together, with the game's `options`.

    With `autoreset` an ended game restarts within the step. `on_illegal` is "raise" or "forfeit".
    `threads` is an upper limit, by default the number of cores. With `variants`, a list of dicts of options,
    each episode draws one. A step gives NumPy arrays, or with `device` "cpu" or "cuda", torch tensors there.
    An unknown id or option, or too large a batch, is a `UserError`.
    """
    rules = Game(env_id, **options)
    batch = Batch(rules, num_envs, autoreset=autoreset, on_illegal=on_illegal, threads=threads)
    if device is None:
        return batch
    require("A batch of tensors", "torch")
    from dino_envs.envs.tensor_batch import TensorBatch

    return TensorBatch(batch, device)


def game(env_id: str, **options: Any) -> Game:
    """The rules of `env_id` with its `options`, for a search of your own. A bad option is a `UserError`."""
    return Game(env_id, **options)


@decides_trust
def make_agent(
    name: Any,
    env_id: str,
    seed: int | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    allow_imports: bool = False,
    **options: Any,
) -> "Agent":
    """An agent for the game `env_id` with its `options`, whose `act` takes observations and masks.

    `name` is a registered name, a policy's path, module:factory or a `Policy`. A dict of weights by agent
    gives a mixture, which draws one of them for each episode. `seed` decides the agent's draws when it is
    given no context. `settings` are the agent's own, such as temperature, and `epsilon`, the share of its
    moves that are to be random. `allow_imports` lets a policy's file import its network. An agent that is
    unknown, damaged or for another game is a `UserError`.
    """
    from dino_envs.agents.names import build_agent

    return build_agent(name, Game(env_id, **options), seed, settings)


def make_vec_env(env_id: str, num_envs: int = 256, **arguments: Any) -> "SoloVecEnv":
    """One seat in `num_envs` games of `env_id`, as a Stable-Baselines3 `VecEnv`.

    It takes `seed`, `opponent`, `seat` and the game's options, as `gymnasium.make_vec` does.
    """
    require("The Stable-Baselines3 view", "stable_baselines3")
    from dino_envs.solo.sb3 import SoloVecEnv

    return SoloVecEnv(env_id, num_envs, **arguments)


def make_openspiel(env_id: str, **options: Any) -> "OpenSpielGame":
    """Return the game `env_id`, with its `options`, as a `pyspiel.Game`. It needs the `openspiel` extra.

    After the first call, `pyspiel.load_game` also finds every game by its id, with the options as parameters.
    """
    rules = Game(env_id, **options)
    from dino_envs.bridges.openspiel.game import OpenSpielGame

    return OpenSpielGame(rules)


def make_jax(env_id: str, **options: Any) -> "JaxEnv":
    """Return the game `env_id`, with its `options`, shaped as a Pgx environment. It needs the `jax` extra.

    Its `init`, `step` and `observe` work under `jit`, `vmap` and `scan`. The rules run on the host's CPU.
    """
    rules = Game(env_id, **options)
    require("The JAX bridge", "jax")
    from dino_envs.bridges.jax.env import JaxEnv

    return JaxEnv(rules)


def make_text(
    env_id: str,
    num_envs: int | None = None,
    *,
    opponent: Any = "random",
    seat: int | None = None,
    attempts: int = 1,
    opponent_settings: Mapping[str, Any] | None = None,
    max_episode_steps: int | None = None,
    allow_imports: bool = False,
    **options: Any,
) -> "TextEnv | TextBatch":
    """Return one seat of the game `env_id`, with its `options`, as prompts and replies for a language model.

    With `num_envs`, that many games take lists of replies. `opponent` holds the other seats, and gets the
    `opponent_settings` if it is given by name. Each episode draws the model's seat, unless `seat` fixes it.
    The model forfeits after `attempts` unreadable replies to one prompt. `max_episode_steps` truncates an
    episode after that many of its moves. `allow_imports` lets an opponent's policy file import its network.
    """
    from dino_envs.bridges.text import TextBatch, TextEnv
    from dino_envs.solo.batch import SoloBatch

    arguments = {
        "opponent": opponent,
        "seat": seat,
        "opponent_settings": opponent_settings,
        "max_episode_steps": max_episode_steps,
        "allow_imports": allow_imports,
    }
    Game(env_id, **options)  # refuses the arguments of other views, which would pass through as options
    if num_envs is None:
        return TextEnv(SoloBatch(env_id, 1, **arguments, **options), attempts)
    return TextBatch(env_id, num_envs, attempts, **arguments, **options)
