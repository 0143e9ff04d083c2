"""sb3-contrib's stock `MaskablePPO.learn` on our `VecEnv`, in a run folder like any other."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from dino_envs.algorithms.base import Algorithm
from dino_envs.algorithms.errors import DivergedError, say_on_the_host
from dino_envs.algorithms.metrics import Metrics
from dino_envs.algorithms.setup import Schedule, Setup, is_own
from dino_envs.common.errors import UserError
from dino_envs.common.schema import Count, Flag, Fraction, Positive, Schema, Section, Weight, Whole, listed
from dino_envs.policies.model import ValueMeaning
from dino_envs.policies.networks.sb3_mlp import ACTIVATIONS, Activation, Widths
from dino_envs.policies.tensor_files import prefixed, under

_OURS = {"opponents", "policy_kwargs", "ent_coef"}  # the settings that do not go to MaskablePPO as they are


class _Layers(Schema):
    """The `sb3.policy_kwargs.net_arch` section: the hidden layers of the policy and of the value function.

    Attributes:
        pi: The width of each hidden layer of the policy. If `net_arch` gives only `vf`, the policy has no
            hidden layers.
        vf: The width of each hidden layer of the value function. If `net_arch` gives only `pi`, the value
            function has no hidden layers.
    """

    pi: Widths = []
    vf: Widths = []


def _for_both(value: Any) -> Any:
    return {"pi": value, "vf": value} if isinstance(value, list) else value


class _PolicySettings(Schema):
    """The `sb3.policy_kwargs` section: the settings of Stable-Baselines3's `MlpPolicy`.

    Attributes:
        net_arch: The widths of the hidden layers, as `{pi, vf}`. A single list is used for both.
        activation_fn: The activation function, by name: `tanh`, `relu`, `leakyrelu`, `elu`, `gelu`, `silu`,
            `sigmoid` or `mish`.
        ortho_init: Whether the weights are initialised orthogonally.
    """

    net_arch: Annotated[_Layers, BeforeValidator(_for_both)] = _Layers(pi=[64, 64], vf=[64, 64])
    activation_fn: Activation = "tanh"
    ortho_init: Flag = True


class SB3(Algorithm):
    """sb3-contrib's stock MaskablePPO, with Stable-Baselines3's names and defaults for its settings."""

    section = "sb3"
    needs = ("stable_baselines3", "sb3_contrib")
    not_saved = ("envs", "model")

    class Settings(Schema):
        """The `sb3` section: the settings of sb3-contrib's `MaskablePPO`, with its own names and defaults.

        Attributes:
            opponents: The names of the training opponents. Each episode draws one of them for each of the
                other seats. Self-play is not available.
            n_steps: The number of the learner's decisions in each game between updates.
            batch_size: The number of decisions in a minibatch.
            n_epochs: The number of passes over each rollout.
            gamma: The discount factor.
            gae_lambda: The lambda of generalised advantage estimation.
            clip_range: How far the probability ratio may move from 1 before the objective is clipped.
            clip_range_vf: How far a value may move from its old estimate before it is clipped. If it is left
                out, values are not clipped.
            normalize_advantage: Whether advantages are normalised within each minibatch.
            ent_coef: The weight of the entropy bonus. Unlike in `MaskablePPO`, it may be a schedule.
            vf_coef: The weight of the value loss.
            max_grad_norm: The norm to which the gradient is clipped.
            target_kl: The target for the KL divergence: an update stops early once it exceeds 1.5 times this.
                If it is left out, there is no limit.
            policy_kwargs: The network's settings. They take the place of the config's `network` section.
        """

        opponents: Annotated[list[str], Field(min_length=1), BeforeValidator(listed)] = ["greedy"]
        n_steps: Annotated[Whole, Field(ge=1, le=100_000)] = 2048
        batch_size: Annotated[Count, Field(ge=2)] = 64
        n_epochs: Annotated[Whole, Field(ge=1, le=1000)] = 10
        gamma: Fraction = 0.99
        gae_lambda: Fraction = 0.95
        clip_range: Positive = 0.2
        clip_range_vf: Positive | None = None
        normalize_advantage: Flag = True
        ent_coef: Schedule = [0.0]
        vf_coef: Weight = 0.5
        max_grad_norm: Positive = 0.5
        target_kl: Positive | None = None
        policy_kwargs: Annotated[_PolicySettings, Section] = _PolicySettings()

    @classmethod
    def own_network(cls, settings: Any) -> dict[str, Any]:
        policy = settings.policy_kwargs
        return {"kind": "sb3-mlp", **policy.net_arch.model_dump(), "activation": policy.activation_fn}

    @classmethod
    def opponents(cls, settings: Any, setup: Setup) -> list[Mapping[str, float]]:
        return [dict.fromkeys(settings.opponents, 1.0)]

    @classmethod
    def check(cls, settings: Any, setup: Setup) -> None:
        has_variants = len(setup.variants) > 1 or setup.variants[0].opponents is not None
        lacking = {
            "'variants' of board, players or reward": has_variants,
            "'symmetries'": setup.symmetries,
            "'precision: bfloat16'": setup.precision == "bfloat16",
            "self-play": any(map(is_own, settings.opponents)),
        }
        for what, is_asked_for in lacking.items():
            if is_asked_for:
                raise UserError(f"stock MaskablePPO has no {what}: use algorithm: ppo")
        decisions = setup.num_envs * settings.n_steps
        leaves_one_over = settings.normalize_advantage and decisions % settings.batch_size == 1
        if leaves_one_over or decisions < 2:
            raise UserError(
                "'num_envs' times 'n_steps' should leave no minibatch of one decision. "
                "Change 'num_envs', 'n_steps' or 'batch_size'."
            )
        setup.check_rollout_fits(settings.n_steps, "sb3.n_steps", copies=8)

    def __init__(self, settings: Any, setup: Setup) -> None:
        from sb3_contrib import MaskablePPO
        from stable_baselines3.common.logger import Logger

        from dino_envs.solo.sb3 import SoloVecEnv

        super().__init__(settings, setup)
        if setup.games_device != "cpu":
            say_on_the_host("Stable-Baselines3's VecEnv")
        game, policy = setup.variants[0].game, settings.policy_kwargs
        self.envs = SoloVecEnv(
            game.id,
            setup.num_envs,
            seed=int(self.generator.integers(2**32, 2**63)),  # never an everyday seed, nor a track's
            opponent=settings.opponents,
            threads=setup.threads,
            allow_imports=setup.allow_imports,
            **game.options,
        )
        self.model = MaskablePPO(
            "MlpPolicy",
            self.envs,
            learning_rate=lambda _: self.scheduled(setup.learning_rate),
            policy_kwargs=policy.model_dump() | {"activation_fn": ACTIVATIONS[policy.activation_fn]},
            device=self.device,
            **{key: getattr(settings, key) for key in SB3.Settings.model_fields.keys() - _OURS},
        )
        self.model.set_logger(Logger(None, []))
        self.model._last_obs = self.envs.reset()
        self.model._last_episode_starts = np.ones(setup.num_envs, bool)
        if setup.start is not None:
            self.model.policy.load_state_dict(self.network.state_dict())
        self.network.load_state_dict(self.model.policy.state_dict())
        self.optimizers = [self.model.policy.optimizer]
        self.policy.bfloat16 = False

    def value_meaning(self) -> ValueMeaning:
        reward = "points" if self.setup.variants[0].game.pay_points else "outcome"
        against = tuple(sorted(set(self.settings.opponents)))
        return ValueMeaning(against=against, reward=reward, gamma=self.settings.gamma)  # type: ignore[arg-type]

    def aids(self) -> dict[str, bool | None]:
        return self.aids_in_setup()

    def iterate(self) -> Metrics:
        model, decisions = self.model, self.setup.num_envs * self.settings.n_steps
        model.ent_coef, model.ep_info_buffer = self.scheduled(self.settings.ent_coef), None
        np.random.seed(self.generator.integers(2**32))  # from which SB3 shuffles its minibatches
        try:
            model.learn(decisions, reset_num_timesteps=False, log_interval=None)  # type: ignore[arg-type]
        except ValueError as error:  # torch's distributions refuse NaN
            weights_are_finite = all(weight.isfinite().all() for weight in model.policy.parameters())
            if weights_are_finite and "nan" not in str(error):
                raise
            raise DivergedError from None
        self.network.load_state_dict(model.policy.state_dict())
        self.steps += decisions
        logged = {
            name: value for name, value in model.logger.name_to_value.items() if name != "train/n_updates"
        }
        rewards = [episode["r"] for episode in model.ep_info_buffer or ()]  # type: ignore[var-annotated]
        return logged | ({"rollout/ep_rew_mean": np.mean(rewards)} if rewards else {})

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | prefixed("games", self.envs.solo.arrays())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.model.policy.load_state_dict(self.network.state_dict())
        self.envs.solo.restore({name: np.asarray(array) for name, array in under("games", state).items()})
        self.model._last_obs = self.envs.solo.observation
