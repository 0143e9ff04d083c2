"""A policy as an agent, with or without search."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dino_envs.agents.base import Analysis, BuiltInAgent, Description, label_of, listed_files
from dino_envs.agents.calibration import calibrated
from dino_envs.agents.contexts import Context, required
from dino_envs.agents.memory import Memory
from dino_envs.agents.name_syntax import names_a_built_in, split_name
from dino_envs.common.errors import UserError, brief, flag, one_of, real_number, require, whole_number
from dino_envs.common.files import PathLike
from dino_envs.common.imports import may_import
from dino_envs.common.limits import check_memory
from dino_envs.common.yaml_input import parse_assignments
from dino_envs.engine.chance import gumbel_noise
from dino_envs.engine.game import Game
from dino_envs.policies.model import Calibration, Model, Prediction, Reading, stated_reading
from dino_envs.policies.onnx_policy import OnnxPolicy
from dino_envs.policies.provenance import Provenance
from dino_envs.search import gumbel

CANDIDATES = 16
SEARCHES = ("v0", "v1")
SIMULATIONS_A_CANDIDATE = 8  # in the search v1
MAX_EDGES = 2**23  # at once: rows are searched in parts to stay within about 200 MB


def saved_policy(path: Path, game: Game, device: str) -> Model:
    if path.suffix.lower() == ".onnx":
        if device != "cpu":
            raise UserError(
                f"{path} plays on the CPU only: leave out device, "
                "or name the policy file that it was exported from"
            )
        return OnnxPolicy(path, game)
    require("A trained policy", "torch", "safetensors")
    from dino_envs.policies.policy import Policy

    return Policy.load(path, game.id, options=game.options, device=device, allow_imports=may_import())


class PolicyAgent(BuiltInAgent):
    """An agent that plays a `Policy`, either directly or with a tree search.

    If the policy's network has memory, `act` needs a context, and the agent cannot search.

    Args:
        policy: The policy to play. It is not copied, so the agent plays with its current weights.
        seed: Seeds the agent's random choices when `act` is called without a context.
        simulations: The number of search simulations for each move. With 0 the agent does not search.
        temperature: The softmax temperature at which actions are sampled. At 0 the agent plays its likeliest
            action.
        calibrate: Whether to convert the policy's values to shares of the win before searching, by a fit to
            games of self-play. The fit is made once, and only if the values are not already shares of the win
            in self-play.
        search: The version of the search. `"v0"` always considers up to 16 candidate actions. `"v1"`, the
            default, considers fewer when there are few simulations, and is stronger there.
    """

    name = "policy"
    scaling = gumbel.PLAIN_SHARES
    weight_files: Sequence[Path] = ()
    exported_twins: Mapping[PathLike, Path] = {}  # for any of `weight_files`, the file that plays instead

    def __init__(
        self,
        policy: Model,
        seed: int | None = 0,
        simulations: int = 0,
        temperature: float = 0.0,
        *,
        calibrate: bool = True,
        search: str | None = None,
    ) -> None:
        if not isinstance(policy, Model):
            raise UserError(f"PolicyAgent takes a dino_envs.Policy, not {brief(policy)}")
        if broken := policy.first_not_finite():
            raise UserError(f"the policy holds weights that are not finite, in {broken}")
        super().__init__(policy.game, seed)
        self.policy = policy
        self.temperature = real_number("temperature", temperature, 0)
        self.simulations = whole_number("a policy's simulations", simulations, 0, gumbel.MAX_SIMULATIONS)
        default_search = "v1" if simulations else "v0"
        self.search = default_search if search is None else one_of("search", search, SEARCHES)
        if self.search != "v0" and not simulations:
            raise UserError(
                "search has no effect without simulations: give some, as in champion-v1:32:search=v1"
            )
        if simulations and policy.memory_size:
            raise UserError("a policy with memory cannot search: leave out the number of simulations")
        check_memory("the tree", gumbel.tree_bytes(self.game, self.simulations), "Use fewer simulations.")
        self._memory = Memory(policy.memory_size) if policy.memory_size else None
        self._calibration: Calibration | None = None
        self._calibrates = calibrate = flag("calibrate", calibrate)
        if simulations and calibrate and not policy.value.is_share_in_self_play:
            self._calibration = calibrated(policy)

    @property
    def _reading(self) -> Reading:
        """The function that turns the network's values into shares of the win."""
        return self._calibration or stated_reading(self.policy.value)

    def self_description(self, game: Game) -> Description:
        digest = self.policy.digest()  # of the weights as they are now, since they may have been trained
        is_champion = isinstance(self.policy, OnnxPolicy) and names_a_built_in(self.name)
        if is_champion:
            return replace(super().self_description(game), digest=digest)
        identity = f"live:policy-{digest[:12]}"
        if self.simulations:
            identity += f":{self.simulations}"
        if self.search != "v0":
            identity += f":search={self.search}"
        return Description(label_of(self), identity, digest)

    def played_files(self) -> list[PathLike]:
        return [self.exported_twins.get(file, file) for file in listed_files(self)]

    def plays_as_named(self, game: Game) -> bool:
        if self.made_as is None or not names_a_built_in(self.made_as) or repr(self.game) != repr(game):
            return False
        _, simulations, assignments = split_name(self.made_as)
        settings = parse_assignments(assignments, self.made_as)
        as_made = simulations, settings.get("temperature", 0), str(settings.get("search", "v0")).lower()
        is_as_made = (self.simulations, self.temperature, self.search) == as_made
        return is_as_made and super().plays_as_named(game)

    def provenance(self) -> Provenance:
        in_play = {
            "parameters": self.policy.num_parameters,
            "features": self.policy.feature_set is not None,
            "simulations": self.simulations,
        }
        return Provenance.of_facts(self.policy.facts).model_copy(update=in_play)

    def for_game(self, game: Game) -> "PolicyAgent | None":
        if names_a_built_in(self.name):  # a champion is made again by its name, which it then keeps
            return None
        return PolicyAgent(
            self.policy.for_game(game),
            0,
            self.simulations,
            self.temperature,
            calibrate=self._calibrates,
            search=self.search,
        )

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        if not len(masks):
            return np.zeros(0, np.int64)
        noise = self._noise(keys)
        with self.policy.playing():
            if self.simulations:
                return self._search(gumbel.Roots(observations, masks, keys, noise)).actions
            logits, _, memory = self._predict(observations, context)
        if self._memory is not None and context is not None and memory is not None:
            self._memory.write(context, memory)
        return np.where(masks, logits + noise, -np.inf).argmax(axis=1)

    def appraise(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> Analysis:
        if not len(masks):
            return self._empty_analysis(masks.shape)
        with self.policy.playing():
            if self.simulations:
                roots = gumbel.Roots(observations, masks, keys, self._noise(keys))
                found = self._search(roots, forced_too=True)
                return Analysis(found.policies, found.shares[:, 0], found.visits, found.action_values)
            logits, values, _ = self._predict(observations, context)
        logits = np.where(masks, logits, -np.inf)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        shares = self._reading(values, self.game.players_in(observations))
        return Analysis(odds / odds.sum(axis=1, keepdims=True), shares[:, 0])

    def _empty_analysis(self, shape: tuple[int, ...]) -> Analysis:
        analysis = Analysis(policy=np.zeros(shape), value=np.zeros(0))
        if self.simulations:
            return analysis._replace(visits=np.zeros(shape, np.int64), action_values=np.zeros(shape))
        return analysis

    def _noise(self, keys: np.ndarray) -> np.ndarray:
        """Taking the largest logit after adding it draws from the softmax at the agent's temperature."""
        if not self.temperature:
            return np.zeros((len(keys), self.game.num_actions))
        return self.temperature * gumbel_noise(keys, self.game.num_actions)

    def _predict(self, observations: np.ndarray, context: Context | None) -> Prediction:
        if not self.policy.memory_size or self._memory is None:
            return self.policy.predict(observations)
        context = required(context, "a policy with memory")
        return self.policy.predict(observations, self._memory.read(context))

    def _evaluate(self, observations: np.ndarray, players: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits, values, _ = self.policy.predict(observations)
        return logits, self._reading(values, players)

    def _candidates(self) -> int:
        if self.search == "v0":
            return CANDIDATES
        return min(max(self.simulations // SIMULATIONS_A_CANDIDATE, 2), CANDIDATES)

    def _search(self, roots: gumbel.Roots, forced_too: bool = False) -> gumbel.Result:
        row_count = len(roots.masks)
        edges = roots.masks.size * self.simulations
        part_count = min(math.ceil(edges / MAX_EDGES), row_count)
        results = []
        for rows in np.array_split(np.arange(row_count), part_count):
            part = gumbel.Roots(*(array[rows] for array in roots))
            result = gumbel.search(
                self.game,
                self._evaluate,
                part,
                self.simulations,
                self._candidates(),
                forced_too=forced_too,
                scaling=self.scaling,
            )
            results.append(result)
        return gumbel.Result(*(np.concatenate(field) for field in zip(*results)))
