"""What the games' notations share, and the one for a game that has none."""

import base64
import re
from collections.abc import Collection, Sequence

import numpy as np

from dino_envs.common.errors import UserError, brief, suggestion
from dino_envs.engine.contract import Notation, State

MAX_LENGTH = 100_000


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise UserError(otherwise)


class Fields:
    """A board, then KEY=VALUE for each of `required` and any of `optional`."""

    def __init__(self, line: str, required: Collection[str], optional: Collection[str]) -> None:
        self.board, *pairs = re.sub(r"\s*([=,/])\s*", r"\1", line).split()
        self._values: dict[str, str] = {}
        for key, equals, value in (pair.lower().partition("=") for pair in pairs):
            is_known = equals and key in (*required, *optional)
            require(is_known, f"{brief(key)} is no field. {suggestion(key, [*required, *optional])}")
            require(key not in self._values, f"it gives {key} twice")
            self._values[key] = value
        for key in required:
            require(key in self._values, f"it lacks {key}=")

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def items(self, key: str) -> list[str]:
        return self._values[key].split(",") if key in self else []

    def numbers(self, key: str, count: int, low: int, high: int) -> list[int]:
        items = self.items(key)
        in_range = all(re.fullmatch(r"[0-9]{1,12}", item) and low <= int(item) <= high for item in items)
        amount = "a number" if count == 1 else f"{count} numbers"
        require(in_range and len(items) == count, f"{key} should be {amount} from {low} to {high}")
        return list(map(int, items))

    def number(self, key: str, low: int, high: int) -> int:
        return self.numbers(key, 1, low, high)[0]

    def choice(self, key: str, names: Sequence[str]) -> int:
        value = self._values[key]
        require(value in names, f"{key} cannot be {brief(value)}. {suggestion(value, names)}")
        return names.index(value)


def _write_bytes(state: State) -> str:
    return base64.urlsafe_b64encode(state.tobytes()).decode()


def _read_bytes(state: State, line: str) -> None:
    try:
        (stored,) = np.frombuffer(base64.b64decode(line, "-_", validate=True), state.dtype)
    except ValueError:
        raise UserError("it is not what game.position gives") from None
    for name in state.dtype.names:
        state[name] = stored[name]


AS_BYTES = Notation(_write_bytes, _read_bytes)
