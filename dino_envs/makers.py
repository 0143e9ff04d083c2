"""The functions that make things by name."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, overload

from dino_envs.common.errors import require
from dino_envs.common.imports import decides_trust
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
    """Create a game as a PettingZoo AEC environment.

    Args:
        env_id: The game's id, such as `"dominance-v0"`.
        render_mode: `"ansi"`, `"rgb_array"`, `"human"` or `None`.
        on_illegal: What a masked-out action does. `"forfeit"` terminates the episode with a warning, and pays
            -1 to the offender and `1/(n-1)` to each other seat. `"raise"` raises a `UserError`.
        **options: The game's options, such as `players=3`.

    Returns:
        A `DinoEnv`. Call its `reset` first.

    Raises:
        UserError: If the id or an option is unknown or invalid.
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
    """Create many games that are stepped together in one compiled call.

    Args:
        env_id: The game's id, such as `"dominance-v0"`.
        num_envs: The number of games, at most 4,194,304.
        autoreset: Whether a game that ends restarts within the same step. If false, an ended game keeps an
            all-zero action mask and ignores its actions until it is reset.
        on_illegal: What a masked-out action does. `"raise"` raises a `UserError`, and `"forfeit"` ends the
            episode as a loss for the offender.
        threads: The most threads to use. The default is the number of available cores.
        device: `"cpu"`, `"cuda"` or `"cuda:N"` to get torch tensors on that device. The default gives NumPy
            arrays.
        **options: The game's options. With `variants`, a list of dicts of options, each episode draws one of
            the dicts.

    Returns:
        A `Batch`, or a `TensorBatch` if `device` is given.

    Raises:
        UserError: If the id or an option is unknown or invalid, or if the batch is too large.
    """
    rules = Game(env_id, **options)
    batch = Batch(rules, num_envs, autoreset=autoreset, on_illegal=on_illegal, threads=threads)
    if device is None:
        return batch
    require("A batch of tensors", "torch")
    from dino_envs.envs.tensor_batch import TensorBatch

    return TensorBatch(batch, device)


def game(env_id: str, **options: Any) -> Game:
    """Return a game's rules without an environment, for writing your own search.

    Args:
        env_id: The game's id, such as `"dominance-v0"`.
        **options: The game's options, such as `players=3`.

    Returns:
        A `Game`, whose methods work on arrays of states.

    Raises:
        UserError: If the id or an option is unknown or invalid.
    """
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
    """Create an agent that chooses actions for a batch of observations.

    Args:
        name: A registered name such as `"greedy"` or `"mcts:100"`, the path of a policy or a run folder,
            `"module:factory"`, or a `Policy`. A dict that maps agents to weights gives a mixture, which draws
            one of the agents for each episode.
        env_id: The id of the game that the agent will play.
        seed: Seeds the agent's random choices when `act` is called without a context.
        settings: The agent's own settings, such as `temperature`. Every agent also takes `epsilon`, the
            probability of playing a random move.
        allow_imports: Whether a policy file may import the module that defines its network.
        **options: The game's options, such as `players=3`.

    Returns:
        An agent with the method `act(observation, action_mask)`.

    Raises:
        UserError: If the agent is unknown, its file is damaged, or it was made for another game.
    """
    from dino_envs.agents.names import build_agent

    return build_agent(name, Game(env_id, **options), seed, settings)


def make_vec_env(env_id: str, num_envs: int = 256, **arguments: Any) -> "SoloVecEnv":
    """Create a Stable-Baselines3 `VecEnv` in which the learner holds one seat and agents hold the others.

    This needs the `train` extra. The legal actions come from the environment's `action_masks()`.

    Args:
        env_id: The game's id, such as `"dominance-v0"`.
        num_envs: The number of games.
        **arguments: The game's options, and any of `seed`, `opponent`, `opponent_settings`, `seat`,
            `mixed_tables`, `max_episode_steps`, `on_illegal`, `threads`, `render_mode` and `allow_imports`.
            By default the opponent is `"random"`, and each episode draws the learner's seat.

    Returns:
        A `VecEnv` whose games restart within the step that ends them.
    """
    require("The Stable-Baselines3 view", "stable_baselines3")
    from dino_envs.solo.sb3 import SoloVecEnv

    return SoloVecEnv(env_id, num_envs, **arguments)


def make_openspiel(env_id: str, **options: Any) -> "OpenSpielGame":
    """Create a game as a `pyspiel.Game`, for OpenSpiel's algorithms.

    This needs the `openspiel` extra. After the first call, `pyspiel.load_game` also finds every game by its
    id, and takes the options as parameters.

    Args:
        env_id: The game's id, such as `"dominance-v0"`.
        **options: The game's options. Variants are not supported.

    Returns:
        An `OpenSpielGame`.
    """
    rules = Game(env_id, **options)
    from dino_envs.bridges.openspiel.game import OpenSpielGame

    return OpenSpielGame(rules)


def make_jax(env_id: str, **options: Any) -> "JaxEnv":
    """Create a game as a JAX environment with the interface of Pgx.

    This needs the `jax` extra. The environment's `init`, `step` and `observe` work under `jit`, `vmap` and
    `scan`. The rules themselves run on the host's CPU.

    Args:
        env_id: The game's id, such as `"dominance-v0"`.
        **options: The game's options, such as `players=3`.

    Returns:
        A `JaxEnv`.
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
    mixed_tables: bool = True,
    attempts: int = 1,
    opponent_settings: Mapping[str, Any] | None = None,
    max_episode_steps: int | None = None,
    allow_imports: bool = False,
    **options: Any,
) -> "TextEnv | TextBatch":
    """Create an environment in which a language model holds one seat, reading prompts and writing replies.

    Args:
        env_id: The game's id, such as `"dominance-v0"`.
        num_envs: The number of games to play together, at most 4,096. The default is a single game.
        opponent: The agent in the other seats, as a name or an agent object. Each episode draws from a list,
            or from a dict of weights.
        seat: The model's seat. By default each episode draws it.
        mixed_tables: Whether each seat draws its own opponent. Otherwise one opponent holds them all.
        attempts: The number of unreadable replies to one prompt after which the model forfeits the episode.
        opponent_settings: The settings of opponents that are given by name.
        max_episode_steps: Truncates an episode after this many of the model's moves.
        allow_imports: Whether an opponent's policy file may import the module that defines its network.
        **options: The game's options, such as `players=3`.

    Returns:
        A `TextEnv`, or a `TextBatch` if `num_envs` is given.
    """
    from dino_envs.bridges.text import TextBatch, TextEnv
    from dino_envs.solo.batch import SoloBatch

    arguments = {
        "opponent": opponent,
        "seat": seat,
        "mixed_tables": mixed_tables,
        "opponent_settings": opponent_settings,
        "max_episode_steps": max_episode_steps,
        "allow_imports": allow_imports,
    }
    Game(env_id, **options)  # refuses the arguments of other views, which would pass through as options
    if num_envs is None:
        return TextEnv(SoloBatch(env_id, 1, **arguments, **options), attempts)
    return TextBatch(env_id, num_envs, attempts, **arguments, **options)
