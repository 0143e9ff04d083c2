"""The command that lists what there is."""

from dino_envs.common.terminal import print_table

_AGENTS = [
    ("random", "any legal action"),
    ("greedy", "a simple script, rated 1,000"),
    ("expert", "a strong script"),
    ("mcts:N", "tree search with N simulations a move"),
    ("champion", "the shipped network"),
    ("champion:N", "the same with N simulations of search"),
    ("PATH", "a run folder, a saved policy, or a MaskablePPO .zip; PATH:N adds search"),
    ("package.module:factory", "your own"),
]


def _assignments(options: dict[str, object]) -> str:
    return " ".join(f"{key}={str(value).lower().replace(' ', '')}" for key, value in options.items())


def list_everything() -> None:
    """List the environments, agents, configs and tracks."""
    from dino_envs.engine.game import Game
    from dino_envs.engine.registry import game_ids
    from dino_envs.leaderboard.tracks import TRACKS
    from dino_envs.runs.config_files import shipped_configs

    games = [(env_id, _assignments(Game(env_id).options)) for env_id in game_ids()]
    configs = [
        (name, path.read_text("utf-8").partition("\n")[0].lstrip("# "))
        for name, path in shipped_configs().items()
    ]
    tracks = [(track.id, " ".join(track.opponents), track.episodes) for track in TRACKS.values()]
    print_table("Environments", ["id", "default options"], games, names=2)
    print_table("Agents", ["name", "plays"], _AGENTS, names=2)
    print_table("Configs", ["name", "trains"], configs, names=2)
    print_table("Tracks", ["id", "opponents", "episodes each"], tracks, names=2)
