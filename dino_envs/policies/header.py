"""What a policy's file says beside its weights."""

import json
from pathlib import Path
from typing import Any

from dino_envs.common.errors import UserError
from dino_envs.common.formats import Content, Format
from dino_envs.common.schema import Schema, Whole
from dino_envs.policies.values import ValueMeaning

HEADER_KEY = "dino-envs"  # in the metadata of a safetensors or ONNX file
UNSTATED_FEATURES = "unstated"  # in place of their version


def _from_format_1(old: Content) -> Content:
    """Format 1 had only our own networks, so it named no features. Of the values it gave only the kind."""
    training = {key: old[key] for key in ("steps", "seed") if key in old}
    return old | {"features": UNSTATED_FEATURES, "value": {"kind": old["values"]}, "training": training}


POLICY = Format("policy", upgrades=(_from_format_1,))


class Header(Schema):
    model_config = {"extra": "ignore"}
    env: str
    options: dict[str, Any]
    observation_shape: tuple[Whole, ...]
    network: dict[str, Any]
    features: str | None  # their version
    value: ValueMeaning
    training: dict[str, Any]
    parameters: Whole | None = None


def file_header(path: Path) -> dict[str, Any]:
    """The JSON in one of our safetensors files, read without its tensors. It is empty for another's file."""
    import safetensors

    try:
        with safetensors.safe_open(path, "np") as file:
            header = json.loads((file.metadata() or {}).get(HEADER_KEY, "{}"))
    except (safetensors.SafetensorError, OSError, ValueError) as error:
        raise UserError(f"{path} is damaged: {error}") from None
    return header if isinstance(header, dict) else {}
