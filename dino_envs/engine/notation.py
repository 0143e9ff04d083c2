"""What the games' notations share, and the one for a game that has none."""

import base64
import re
import unicodedata
from collections.abc import Collection, Sequence

import numpy as np

from dino_envs.common.errors import UserError, brief, suggestion
from dino_envs.engine.contract import Notation, State

MAX_LENGTH = 100_000
_QUOTES = "\"'`‘’“”„«»"
_LONG_DASH = "[–—]"  # what a word processor makes of two hyphens
_ANY_DASH = "[\u2010-\u2015\u2212]"


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise UserError(otherwise)


def _tidied(line: str) -> str:
    """Undo what typing, a word processor or a shell does to a line, so that spaces alone part its fields."""
    line = unicodedata.normalize("NFKC", line)  # an ellipsis becomes three dots again
    line = "".join(character for character in line if unicodedata.category(character) != "Cf")  # invisible
    line = line.strip().strip(_QUOTES).strip().rstrip(",;")
    line = re.sub(r"\s+", " ", line)
    line = re.sub(r" ?([=,;/]) ?", r"\1", line)
    line = re.sub(r"[,;/](?=[A-Za-z]+=)", " ", line)  # a separator before the next field
    line = re.sub(rf"(?<![^/]){_LONG_DASH}(?![^/ ])", "--", line)  # where it stands alone between slashes
    return re.sub(_ANY_DASH, "-", line)


class Fields:
    """A board, then KEY=VALUE for each of `required` and any of `optional`, in any order and any case."""

    def __init__(self, line: str, required: Collection[str], optional: Collection[str]) -> None:
        self.board, _, rest = _tidied(line).strip().partition(" ")
        require(self.board and "=" not in self.board, "it should start with the board")
        require(not self.board.endswith(":"), f"leave out {brief(self.board)}, so that the board comes first")
        known = [*required, *optional]
        self._values: dict[str, str] = {}
        for pair in rest.split():
            key, equals, value = pair.lower().partition("=")
            if not equals:
                raise UserError(
                    f"{brief(pair)} is not KEY=VALUE. A line holds one position: the board, with / between "
                    f"its parts and no spaces in it, and then {'=, '.join(required)}=."
                )
            if key not in known:
                raise UserError(f"{brief(key)} is not a field of the notation. {suggestion(key, known)}")
            require(key not in self._values, f"it gives {key} twice")
            self._values[key] = value
        for key in required:
            require(key in self._values, f"it lacks {key}=")

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def items(self, key: str) -> list[str]:
        """The values between a field's commas. A field that is left out, or empty, has none."""
        value = self._values.get(key)
        return value.split(",") if value else []

    def numbers(self, key: str, count: int, low: int, high: int) -> list[int]:
        items = self.items(key)
        in_range = all(re.fullmatch(r"[0-9]{1,12}", item) and low <= int(item) <= high for item in items)
        if not in_range or len(items) != count:
            wanted = "a number" if count == 1 else f"{count} numbers"
            joined = "" if count == 1 else " joined by commas"
            raise UserError(
                f"{key} should be {wanted} from {low} to {high}{joined}, not {brief(','.join(items))}"
            )
        return [int(item) for item in items]

    def number(self, key: str, low: int, high: int) -> int:
        return self.numbers(key, 1, low, high)[0]

    def choice(self, key: str, names: Sequence[str]) -> int:
        """The index of the field's value among `names`."""
        value = self._values[key]
        if value not in names:
            raise UserError(f"{key} cannot be {brief(value)}. {suggestion(value, names)}")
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
