"""Our tracks. A released one never changes: a change is a new version.

Each track's ratings come from one fit over the episodes that our entries played on it.
"""

from dataclasses import replace
from typing import Any

from dino_envs.leaderboard.tracks import Track

DOMINANCE, GIGANTOSAURUS = "dominance-v0", "gigantosaurus-v0"
CERATOPS_WIN = "Between good players the ceratops win nearly every game on 7×7, so most matches are tied."
PLANTS_WIN = "Between good players the plants win nearly every game on 10×10, so most matches are tied."
LUCK_DECIDES = "Luck decides most races, so all good agents lie within about 100 points."


def _against(opponents: list[str], ratings: list[float]) -> dict[str, Any]:
    return {"opponents": tuple(opponents), "ratings": dict(zip(opponents, ratings, strict=True))}


def _dominance(players: int, ratings: list[float], asks: str, saturated: str = "") -> Track:
    return Track(
        f"dominance-{players}p-v0",
        DOMINANCE,
        {"players": players, "opening": 3},
        **_against(["random-v0", "greedy-v0", "expert-v0", "mcts-v0:1000"], ratings),
        episodes=600,
        seed=100 + players,
        asks=asks,
        saturated=saturated,
    )


def _gigantosaurus(players: int, expert_rating: float) -> Track:
    return Track(
        f"gigantosaurus-{players}p-v0",
        GIGANTOSAURUS,
        {"players": players},
        **_against(["greedy-v0", "expert-v0"], [1000, expert_rating]),
        episodes=2400,
        seed=200 + players,
        asks="Learning under dice and hidden tokens.",
        saturated=LUCK_DECIDES,
    )


def _mixed_tables(players: int, ratings: list[float], episodes: int) -> Track:
    return Track(
        f"dominance-{players}p-v1",
        DOMINANCE,
        {"players": players, "size": 12, "opening": 3},
        **_against(["greedy-v0", "expert-v0", "mcts-v0:100", "mcts-v0:1000"], ratings),
        episodes=episodes,
        seed=110 + players,
        mixed=True,
        asks="Play at a table of unequal strangers.",
    )


def _on_its_training_options(track: Track, ratings: list[float], **changes: Any) -> Track:
    asks = f"The control for {track.id}: the options that it lets an entry train on."
    plain = replace(track, id=str(track.beside), training_options=None, beside=None, asks=asks)
    return replace(plain, **_against(list(track.opponents), ratings), **changes)


DOMINANCE_2P = _dominance(2, [-14, 1000, 1361, 1701], "Quick self-play on a small board.")
DOMINANCE_3P = _dominance(
    3, [-194, 1000, 1598, 1605], "Play against a table of one kind.", saturated=CERATOPS_WIN
)
DOMINANCE_4P = _dominance(
    4, [128, 1000, 1388, 1377], "Play against a table of one kind.", saturated=CERATOPS_WIN
)
GIGANTOSAURUS_2P = _gigantosaurus(2, 1060)
GIGANTOSAURUS_3P = _gigantosaurus(3, 1087)
GIGANTOSAURUS_4P = _gigantosaurus(4, 1074)
GIGANTOSAURUS_MEMORY = Track(
    "gigantosaurus-memory-v0",
    GIGANTOSAURUS,
    {"players": 2, "advanced": True, "recall": False},
    **_against(["expert-v0"], [1000]),
    episodes=4800,
    seed=300,
    asks="Memory: the opponent hides items, and the observation forgets them.",
)
DOMINANCE_10X10 = Track(
    "dominance-10x10-v0",
    DOMINANCE,
    {"players": 2, "size": 10, "opening": 3},
    **_against(["greedy-v0", "expert-v0", "mcts-v0:1000", "champion-v1:32"], [1000, 1547, 1665, 2129]),
    episodes=300,
    seed=110,
    asks="Depth: two players, up to the champion with search.",
    saturated=PLANTS_WIN,
)
DOMINANCE_3P_V1 = _mixed_tables(3, [1000, 1341, 1151, 1337], episodes=1008)
DOMINANCE_4P_V1 = _mixed_tables(4, [1000, 1288, 1127, 1317], episodes=1024)
DOMINANCE_TRANSFER = Track(
    "dominance-transfer-v0",
    DOMINANCE,
    {"players": 2, "opening": 3},
    **_against(["expert-v0", "mcts-v0:1000", "champion-v1"], [1000, 1071, 1411]),
    episodes=320,
    seed=120,
    boards=[{"size": size} for size in range(9, 13)],
    training_options={"size": {"any": "5..8"}},
    beside="dominance-transfer-training-v0",
    asks="Transfer to boards larger than any in training.",
)
DOMINANCE_TRANSFER_TRAINING = _on_its_training_options(
    DOMINANCE_TRANSFER,
    [1000, 1338, 1477],
    boards=[{"size": size} for size in range(6, 9)],
    episodes=300,
    seed=121,
)
_TRAINING_PART = {"die": {"any": "without-3"}, "bullies": {"any": [0, 4]}, "lair": {"any": "1..8"}}
GIGANTOSAURUS_TRANSFER = Track(
    "gigantosaurus-transfer-v0",
    GIGANTOSAURUS,
    {"players": 2, "die": {"any": "with-3"}, "bullies": {"any": [8, 12]}, "lair": {"any": "9..15"}},
    **_against(["greedy-v0", "expert-v0"], [1000, 1158]),
    episodes=4800,
    seed=220,
    training_options=_TRAINING_PART,
    beside="gigantosaurus-transfer-training-v0",
    asks="Transfer to dice, bullies and lairs that training never showed.",
)
GIGANTOSAURUS_TRANSFER_TRAINING = _on_its_training_options(
    GIGANTOSAURUS_TRANSFER, [1000, 1166], options={"players": 2, **_TRAINING_PART}, seed=221
)

# The tracks of the suite core-v0.
CORE_SELF_PLAY = Track(
    "core-self-play-v0",
    DOMINANCE,
    {"players": 2, "size": 8, "opening": 3},
    **_against(["greedy-v0", "expert-v0", "mcts-v0:1000", "champion-v1"], [1000, 1552, 1746, 2031]),
    episodes=400,
    seed=401,
    asks="Self-play and search, on a board where few matches between good players are tied.",
)
CORE_THREE_PLAYERS = Track(
    "core-three-players-v0",
    DOMINANCE,
    {"players": 3, "size": 8, "opening": 3},
    **_against(["random-v0", "greedy-v0", "expert-v0", "mcts-v0:100"], [-404, 1000, 1299, 1234]),
    episodes=3024,
    seed=402,
    mixed=True,
    asks="Play at a table of unequal strangers.",
)
CORE_UNSEEN_SIZES = Track(
    "core-unseen-sizes-v0",
    DOMINANCE,
    {"players": 2, "opening": 3},
    **_against(["greedy-v0", "expert-v0", "champion-v1"], [1000, 1618, 2044]),
    episodes=480,
    seed=403,
    boards=DOMINANCE_TRANSFER.boards,
    training_options={"size": 7},
    asks="Transfer to boards larger than the one in training.",
)
CORE_MEMORY = Track(
    "core-memory-v0",
    GIGANTOSAURUS,
    GIGANTOSAURUS_MEMORY.options,
    **_against(["expert-v0"], [1000]),
    episodes=2400,
    seed=404,
    luck_values="champion-v1",
    asks=GIGANTOSAURUS_MEMORY.asks,
)
CORE_UNSEEN_DICE = Track(
    "core-unseen-dice-v0",
    GIGANTOSAURUS,
    GIGANTOSAURUS_TRANSFER.options,
    **_against(["expert-v0"], [1000]),
    episodes=2400,
    seed=405,
    training_options=_TRAINING_PART,
    luck_values="champion-v1",
    asks=GIGANTOSAURUS_TRANSFER.asks,
)


def _for_tuning(track: Track) -> Track:
    asks = f"The twin of {track.id} on other deals, for choosing settings."
    return replace(track, id=track.id.replace("-v0", "-tuning-v0"), seed=track.seed + 10, asks=asks)


CORE_SELF_PLAY_TUNING = _for_tuning(CORE_SELF_PLAY)
CORE_THREE_PLAYERS_TUNING = _for_tuning(CORE_THREE_PLAYERS)
CORE_UNSEEN_SIZES_TUNING = _for_tuning(CORE_UNSEEN_SIZES)
CORE_MEMORY_TUNING = _for_tuning(CORE_MEMORY)
CORE_UNSEEN_DICE_TUNING = _for_tuning(CORE_UNSEEN_DICE)
