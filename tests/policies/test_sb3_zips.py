"""A .zip is played exactly as SB3 would play it, or refused with the reason."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecNormalize
from support import DOMINANCE

import dino_envs

SMALL = {"size": 5, "opening": 4}  # on which a transposed observation has the same shape


def seat():
    return gymnasium.make(f"dino/{DOMINANCE}", **SMALL)


def vector():
    return dino_envs.make_vec_env(DOMINANCE, 2, **SMALL)


def transposed():
    space = seat().observation_space
    flipped = gymnasium.spaces.Box(space.low.transpose(2, 0, 1), space.high.transpose(2, 0, 1), dtype=np.int8)
    return wrappers.TransformObservation(seat(), lambda seen: seen.transpose(2, 0, 1), flipped)


def as_image():
    return wrappers.TransformObservation(
        seat(), lambda seen: seen.astype(np.uint8), gymnasium.spaces.Box(0, 255, (5, 5, 5), np.uint8)
    )


class HalvingFlattenExtractor(FlattenExtractor):
    def forward(self, observations):
        return super().forward(observations) / 2


class OwnPolicy(MaskableActorCriticPolicy):
    pass


def saved(env, steps=8, policy="MlpPolicy", **settings):
    model = MaskablePPO(policy, env, n_steps=4, batch_size=4, n_epochs=1, policy_kwargs=settings, seed=0)
    (model.learn(steps) if steps else model).save("model.zip")
    return model


@pytest.mark.parametrize(
    ("save", "reason"),
    [
        (lambda: saved(VecNormalize(vector())), "normalised"),
        (lambda: saved(wrappers.NormalizeObservation(seat())), "normalised"),
        (lambda: saved(transposed()), "changed"),
        (lambda: saved(transposed(), steps=0), "changed"),
        (lambda: saved(as_image()), "images"),
        (lambda: saved(vector(), features_extractor_class=HalvingFlattenExtractor), "extractor"),
        (lambda: saved(vector(), policy=OwnPolicy), "policy class"),
        (lambda: saved(vector(), activation_fn=torch.nn.Softsign), "activation"),
    ],
)
def test_what_we_would_not_reproduce_is_refused(save, reason):
    save()
    with pytest.raises(dino_envs.UserError, match=f"model.zip .*{reason}.*factory"):
        dino_envs.make_agent("model.zip", DOMINANCE, **SMALL)


@pytest.mark.parametrize(
    "env",
    [
        lambda: VecNormalize(vector(), norm_obs=False),
        lambda: wrappers.FlattenObservation(wrappers.DtypeObservation(seat(), np.float32)),
    ],
    ids=["normalised rewards", "flat floats"],
)
def test_what_leaves_the_input_alone_plays_as_sb3_does(env):
    model, t = saved(env()), dino_envs.make_batch(DOMINANCE, 50, **SMALL).reset(seed=0)
    seen = t.observation.reshape(-1, *model.observation_space.shape)
    expected, _ = model.predict(seen, action_masks=t.action_mask, deterministic=True)
    assert np.array_equal(
        dino_envs.make_agent("model", DOMINANCE, **SMALL).act(t.observation, t.action_mask), expected
    )
