"""What the champions' files, which never change, do not say about their training.

It goes by digest, so it holds for those weights under any name: as the champion, as a file, or as a copy.
"""

from typing import Any

_AIDS_OF_PPO = {"hints": False, "shaping": True, "scripted_opponents": True}
_DOMINANCE = {
    "hints": True,
    "shaping": False,
    "scripted_opponents": True,
    "total_steps": 3_000_000,
    "cpu_seconds": 47 * 60.0,
    "parameters": 139_556,
}
_GIGANTOSAURUS = {
    **_AIDS_OF_PPO,
    "total_steps": 120_000_000,
    "cpu_seconds": 29 * 60.0,
    "parameters": 166_574,
    "trained_on": [{"players": 2}, {"players": 3}, {"players": 4}],
}

# For each champion and game, `Model.digest()` of the file for torch, and then of its exported twin.
_BY_DIGEST: dict[str, dict[str, Any]] = {
    "69e60c941892f6cc4c5609395ee20aff14bfebd73844b28eb12e92f385762163": _DOMINANCE,
    "d4ec5aecaf51c1bca4ffe35b1f630cd92ad1d81f02c101c5f2861f88b85f08b4": _DOMINANCE,
    "cb33909d7a2c4706b1a0aaacb2f98b2eb6563904bf1a0eb7c6d5702419e28d9d": _GIGANTOSAURUS,
    "10124e9d17dbaabd5605368ab9e096d5e0c572dd89b6ceec95897e567f994253": _GIGANTOSAURUS,
    # champion-v1, whose files lack only the aids.
    "dae57616d4727a0046aadc0b2fb6d9df22f33085cfab90dccf8d943084270ed6": _AIDS_OF_PPO,
    "97f1f1c5b303757d3dbfe79c61b9443bcca24ff1191ca3805e424f357b8c8d28": _AIDS_OF_PPO,
    "aedbdd3079ac6c8c5038af8fb43cb84d634cb03607fe8235451f74ac1b02c44f": _AIDS_OF_PPO,
    "c5778ce94cde86089795486baf123f784fe23ccd2ac282e4a05a8aa8cb78a1c9": _AIDS_OF_PPO,
}


def unstated_facts(digest: str) -> dict[str, Any]:
    """What to add to the `facts` of the policy with this digest. For any but those champions, nothing."""
    return dict(_BY_DIGEST.get(digest, {}))
