"""From a network to actions: its inputs, its outputs, and a draw from its masked policy."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dino_envs.engine.chance import mix
from dino_envs.engine.features import Features
from dino_envs.engine.jit.compiling import inline_rule
from dino_envs.engine.jit.launcher import RowKernel
from dino_envs.envs import tensors
from dino_envs.policies.network_calls import Outputs, for_softmax
from dino_envs.policies.policy import ROW_MULTIPLE, Policy
from dino_envs.policies.threads import current_threads


class Evaluation(NamedTuple):
    """A network's outputs for a batch, on the policy's device."""

    observation: Tensor
    features: Tensor | None
    outputs: Outputs


def tensor_features(feature_set: Features, observation: Tensor) -> Tensor:
    """The features of observations that came from our own games, made on their device."""
    rows, device = len(observation), observation.device
    features = observation.new_empty((rows, *feature_set.shape))
    impossible = torch.empty(1, dtype=torch.bool, device=device)  # never set, for our own observations
    template = tensors.template_on(feature_set.game, device)
    groups = template, observation, features, impossible
    tensors.launch(feature_set.kernel, device, rows, *groups, threads=current_threads())
    return features


def evaluate(policy: Policy, observation: Tensor, memory: Tensor | None = None) -> Evaluation:
    """The features are made where the games are, and the network is run where it is."""
    features = None
    if policy.feature_set:
        features = tensor_features(policy.feature_set, observation).to(policy.device)
    observation = observation.to(policy.device)
    return Evaluation(observation, features, policy.outputs(observation, features, memory))


def padded(rows: Tensor) -> Tensor:
    """Repeat the first rows up to a round number, since torch prepares anew for each size."""
    count = len(rows)
    places = torch.arange(math.ceil(count / ROW_MULTIPLE) * ROW_MULTIPLE, device=rows.device) % count
    return rows[places]


@inline_rule
def _sample_row(
    row: int,
    probabilities: np.ndarray,
    masks: np.ndarray,
    keys: np.ndarray,
    actions: np.ndarray,
    log_probs: np.ndarray,
) -> None:
    left, chosen = np.float32(mix(keys[row], 0) / 2**62), 0
    for action in range(masks.shape[1]):
        probability = probabilities[row, action]
        chosen = action if left >= 0 and probability > 0 else chosen
        left -= probability
    actions[row], log_probs[row] = chosen, math.log(probabilities[row, chosen])
    if not masks[row, chosen]:  # the network has diverged: play on, and let the NaN reach the loss
        log_probs[row] = math.nan
        for action in range(masks.shape[1]):
            if masks[row, action]:
                actions[row] = action


sample_kernel = RowKernel("the sampling of moves", _sample_row, chunk=4096)


def sample_actions(logits: Tensor, action_mask: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """A legal action for each row, drawn by its key, and the action's log-probability.

    Both are on the mask's device. Where the logits hold a NaN, so does the log-probability.
    """
    rows, device = len(action_mask), action_mask.device
    probabilities = for_softmax(logits, action_mask.to(logits.device)).softmax(dim=1)
    probabilities = probabilities.to(device).contiguous()
    actions = torch.empty(rows, dtype=torch.int64, device=device)
    log_probs = torch.empty(rows, dtype=torch.float32, device=device)
    tensors.launch(sample_kernel, device, rows, probabilities, action_mask, keys, actions, log_probs)
    return actions, log_probs
