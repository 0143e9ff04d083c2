"""Compare an exported graph with its network, since tracing can fix a size or a branch without saying so."""

import contextlib

import numpy as np

from dino_envs.common.errors import UserError, described
from dino_envs.engine.game import Game
from dino_envs.envs.batch import Batch
from dino_envs.policies.model import FORBIDDEN, Model, Prediction
from dino_envs.policies.network_calls import agree
from dino_envs.policies.onnx_policy import OnnxPolicy

ROW_COUNTS = (1, 2, 7)  # none of which it was traced with
RANDOM_STEPS = 6

_ADVICE = (
    "In forward, do not loop over the rows or mix them, take sizes from the input's shape, "
    "give squeeze() its axis, and draw nothing at random in eval mode."
)


def check_export(content: bytes, policy: Model) -> None:
    """Refuse the ONNX `content` unless it gives the outputs of `policy`, on one row and on several."""
    try:
        exported = OnnxPolicy("the graph", policy.game, content)
        difference = _first_difference(exported, policy)
        if difference is None and exported.reads_any_board and (other := _on_another_board(policy)):
            difference = _first_difference(exported.for_game(other.game), other)
    except Exception as error:  # ONNX Runtime's errors have no common base
        difference = str(error) if isinstance(error, UserError) else described(error)
    if difference is not None:
        raise UserError(
            f"the policy is not exported, because it would not play as its network does. {_ADVICE} "
            f"The check found: {difference}"
        )


def _first_difference(exported: Model, policy: Model) -> str | None:
    observations = _some_observations(policy.game, max(ROW_COUNTS))
    memories = np.random.default_rng(0).random((len(observations), policy.memory_size), np.float32)
    for rows in ROW_COUNTS:
        inputs = observations[:rows], memories[:rows] if policy.memory_size else None
        with policy.playing():
            expected = policy.predict(*inputs)
        if not agree(_clamped(expected), _clamped(exported.predict(*inputs))):
            return f"other outputs for observations of shape {inputs[0].shape}"
    return None


def _clamped(prediction: Prediction) -> Prediction:
    """A network may mask an action with minus infinity, which only the graph passes on."""
    return prediction._replace(logits=np.maximum(prediction.logits, FORBIDDEN))


def _some_observations(game: Game, rows: int) -> np.ndarray:
    batch = Batch(game, rows, threads=1)
    generator = np.random.default_rng(0)
    t = batch.reset(0)
    for _ in range(RANDOM_STEPS):
        preferences = generator.uniform(1, 2, t.action_mask.shape)
        t = batch.step((preferences * t.action_mask).argmax(axis=1))
    return t.observation


def _on_another_board(policy: Model) -> Model | None:
    """The policy for options whose observations have another shape, if it can play any."""
    game = policy.game
    for option, named_sets in game.spec.option_sets.items():
        for value in named_sets.get("all", ()):
            with contextlib.suppress(UserError):
                other = game.with_options({option: value})
                if other.observation_shape != game.observation_shape:
                    return policy.for_game(other)
    return None
