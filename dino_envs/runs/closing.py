"""Keep the result with which a run, a sweep or a best response ends."""

from pathlib import Path

from dino_envs.arena.result import Result
from dino_envs.arena.storing import store_result, stored_content


def save_closing_result(result: Result, file: Path) -> None:
    """It replaces that of a policy that has been trained further. Another test of the same policy is kept."""
    stored_agents = (stored_content(file) or {}).get("agents") or [{}]
    try:
        has_trained_since = stored_agents[0]["sha256"] != result.data["agents"][0]["sha256"]
    except (KeyError, TypeError):
        has_trained_since = False
    if has_trained_since:
        result.save(file)
    else:
        store_result(result, file)
