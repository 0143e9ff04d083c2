"""What each entry of the leaderboard is, and for ours, which config trained it."""

import functools
from pathlib import Path
from typing import NamedTuple

from dino_envs.agents.name_syntax import split_name
from dino_envs.common.shipped import opening_comment, shipped_configs
from dino_envs.leaderboard.claims import Claims
from dino_envs.leaderboard.entries import references
from dino_envs.leaderboard.tracks import ENTRANT, Track

# Each config's name on the leaderboard, and its tracks.
TRAINED = {
    "dominance-selfplay": ("ppo-selfplay", ["dominance-2p-v0"]),
    "dominance-ppo-raw": ("ppo-raw", ["dominance-2p-v0"]),
    "gigantosaurus-ppo-raw": ("ppo-raw", ["gigantosaurus-2p-v0"]),
    "dominance-raw": ("alphazero-raw", ["dominance-2p-v0"]),
    "dominance-raw-10x10": ("alphazero-raw", ["dominance-10x10-v0"]),
    "dominance-transfer": ("ppo-transfer", ["dominance-transfer-v0", "dominance-transfer-training-v0"]),
    "gigantosaurus-quickstart": ("ppo-quickstart", ["gigantosaurus-2p-v0"]),
    "gigantosaurus-transfer": (
        "ppo-transfer",
        ["gigantosaurus-transfer-v0", "gigantosaurus-transfer-training-v0"],
    ),
    "gigantosaurus-memory": ("ppo-memory", ["gigantosaurus-memory-v0"]),
    "gigantosaurus-no-memory": ("ppo-no-memory", ["gigantosaurus-memory-v0"]),
    "gigantosaurus-ring-memory": ("ring-memory", ["gigantosaurus-memory-v0"]),
    "gigantosaurus-ring-no-memory": ("ring-no-memory", ["gigantosaurus-memory-v0"]),
}
# The suite's baselines, by their names on the leaderboard.
BASELINE_CONFIGS = {
    "ppo": "core-ppo",
    "alphazero": "core-alphazero",
    "dqn": "core-dqn",
    "maskable-ppo": "core-sb3",
}
# Each built-in agent, and for a champion what follows the game's name in the name of its config.
BUILT_IN = {
    "random-v0": ("Any legal action, at random.", None),
    "greedy-v0": ("A simple script.", None),
    "expert-v0": ("A strong script.", None),
    "mcts-v0": ("Monte Carlo tree search with scripted playouts, and no network.", None),
    "champion-v0": ("The first network that shipped with the package.", "champion"),
    "champion-v1": ("A shipped network, trained by PPO for any options of the game.", "champion-v1"),
    "champion-v2": ("A shipped network, trained by AlphaZero and then PPO.", "champion-v2"),
}


class Description(NamedTuple):
    text: str
    config: Path | None = None


@functools.cache
def _our_identities() -> set[str]:
    return {entry.claims.agents[ENTRANT].identity for entry in references()}


def _our_config(name: str, track: Track) -> str | None:
    for config, (our_name, tracks) in TRAINED.items():
        if name == our_name and track.id in tracks:
            return config
    return BASELINE_CONFIGS.get(name)


def _of_a_built_in(identity: str, track: Track) -> Description:
    stem, simulations, settings = split_name(identity)
    text, suffix = BUILT_IN[stem]
    if simulations:
        text += f" It searches with {simulations:,} simulations for each move."
    if settings:
        text += f" It plays with {' and '.join(settings)}."
    config = f"{track.env.rpartition('-v')[0]}-{suffix}"
    return Description(text, shipped_configs()[config] if suffix else None)


def description_of(name: str, claims: Claims | None, track: Track) -> Description:
    """Describe the row `name`. An opponent that was not evaluated itself has no `claims`."""
    identity = name if claims is None else claims.agents[ENTRANT].identity
    if claims is not None and claims.description:
        return Description(claims.description)
    if identity.partition(":")[0] in BUILT_IN:
        return _of_a_built_in(identity, track)
    if (config := _our_config(name, track)) and identity in _our_identities():
        file = shipped_configs()[config]
        return Description(" ".join(opening_comment(file)), file)
    is_policy = identity.removeprefix("live:").startswith("policy-")
    return Description("A trained policy." if is_policy else f"The agent {identity.removeprefix('live:')}.")
