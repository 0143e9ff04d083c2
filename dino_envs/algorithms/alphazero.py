"""Gumbel AlphaZero (Danihelka and others, 2022): the network learns to predict what a search with it finds.

Each iteration plays T moves in each of N games, adds them to a buffer, and learns from samples of that.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import torch
from pydantic import BeforeValidator, Field
from torch import Tensor

from dino_envs.algorithms.base import MinibatchAlgorithm
from dino_envs.algorithms.errors import DivergedError, batch_norm_in, gpu_memory_for, say_on_the_host
from dino_envs.algorithms.metrics import Metrics, averaged
from dino_envs.algorithms.muon import muon_for, split_hidden
from dino_envs.algorithms.setup import Setup
from dino_envs.algorithms.shares import rotated, share_loss, value_targets
from dino_envs.common.errors import UserError
from dino_envs.common.limits import check_memory
from dino_envs.common.schema import AnyCase, Count, Fraction, Positive, Schema, Weight, Whole, listed
from dino_envs.engine.chance import gumbel_noise
from dino_envs.experience.games import TrainingGames, permuted
from dino_envs.experience.kernels import TrainingStep
from dino_envs.experience.replay import ReplayBuffer
from dino_envs.experience.sampling import tensor_features
from dino_envs.policies.model import SELF, NotFiniteError, ValueMeaning, softmax_shares
from dino_envs.policies.network_calls import masked
from dino_envs.policies.policy import Policy
from dino_envs.policies.threads import map_on_threads, row_parts
from dino_envs.search import gumbel

MAX_GRAD_NORM = 2.0
Positions = dict[str, Tensor]  # observations, masks, policies, shares and players, a row for each


class Minibatch(NamedTuple):
    """B positions from the replay buffer for AlphaZero's `loss`, as tensors on the network's device.

    Attributes:
        observation: The observations, `(B, ...)` int8.
        features: The game's fixed features, `(B, ...)` int8, or `None` if the network takes none.
        action_mask: The legal actions, `(B, A)` int8.
        policy: The target for the policy, which is the search's improved policy, `(B, A)` float32.
        shares: The target for each seat's share of the win, `(B, 4)`, starting with the mover's.
        players: The number of players in the episode, `(B,)` int64.
    """

    observation: Tensor
    features: Tensor | None
    action_mask: Tensor
    policy: Tensor
    shares: Tensor
    players: Tensor


@dataclass
class SelfPlay:
    """The games on one size of board, and the positions that they have led to."""

    setup: Setup
    policy: Policy
    games: TrainingGames
    replay: ReplayBuffer


class AlphaZero(MinibatchAlgorithm):
    """Gumbel AlphaZero: self-play guided by search, with a value for each seat.

    Each iteration calls `self_play`, adds the positions to a replay buffer, and trains on minibatches from
    `sample`. Override `loss` to change what is learned. A run constructs the class from a config, and
    everything that `Algorithm` offers is available.

    Attributes:
        boards: One object for each size of board. Each has its `games`, which are `TrainingGames`, and its
            `replay`, which is a `ReplayBuffer`.
    """

    section = "alphazero"

    class Settings(Schema):
        """The `alphazero` section: the settings of Gumbel AlphaZero.

        Attributes:
            simulations: The number of simulations of the search for each move, as a schedule.
            candidates: The number of actions that are sampled at the root of the search.
            rollout_steps: The number of moves in each game between updates.
            guidance: The weight that the search gives to the hints and playouts of `mcts` at the start of the
                run. 0 turns them off.
            guidance_until: The fraction of the run by which `guidance` has faded to 0.
            td_lambda: The lambda of the TD(lambda) value targets. 1 learns from the episodes' outcomes, and 0
                from the search's values.
            buffer_size: The number of positions that the replay buffer holds.
            batch_size: The number of positions in a minibatch.
            reuse: How many times each position is trained on, on average.
            value_weight: The weight of the value loss.
            weight_decay: The weight decay of the optimisers.
            optimizer: `muon` uses Muon for the hidden layers and AdamW for the rest. `adam` uses AdamW for
                all weights.
        """

        simulations: Annotated[
            list[Annotated[Whole, Field(ge=2, le=2000)]], Field(min_length=1), BeforeValidator(listed)
        ] = [16]
        candidates: Annotated[Whole, Field(ge=2, le=256)] = 8
        rollout_steps: Annotated[Whole, Field(ge=2, le=10_000)] = 24
        guidance: Fraction = 1.0
        guidance_until: Annotated[Fraction, Field(gt=0)] = 0.1
        td_lambda: Fraction = 0.8
        buffer_size: Annotated[Whole, Field(ge=1, le=10**7)] = 100_000
        batch_size: Annotated[Count, Field(le=10**6)] = 256
        reuse: Annotated[Positive, Field(le=1000)] = 2.0
        value_weight: Weight = 1.0
        weight_decay: Weight = 0.01
        optimizer: Annotated[Literal["adam", "muon"], AnyCase] = "muon"

    def __init__(self, settings: Any, setup: Setup) -> None:
        super().__init__(settings, setup)
        if setup.games_device != "cpu":
            say_on_the_host("AlphaZero's search, with its games,")
        self.boards = [self._self_play_on(board) for board in setup.by_board()]

    def _self_play_on(self, board: Setup) -> SelfPlay:
        # A symmetry is drawn for each sample, so the games themselves are seen as they are.
        games = self.make_games(SELF, board, symmetries=False, device="cpu")
        games.reset()
        room = self.settings.buffer_size * board.num_envs // self.setup.num_envs
        most_played = self.setup.steps + self.setup.num_envs * self.settings.rollout_steps
        room = min(room, most_played)
        return SelfPlay(board, self.policies[board.game.observation_shape], games, ReplayBuffer(max(room, 1)))

    def iterate(self) -> Metrics:
        """Play searched moves, store the positions, train on samples of them, and return the metrics."""
        settings, learning_rate = self.settings, self.set_learning_rate()
        simulations = round(self.scheduled(settings.simulations))
        guidance = settings.guidance * max(1 - self.progress / settings.guidance_until, 0)

        with self.evaluating(), gpu_memory_for("a search", "num_envs or the network's size"):
            played = [self.self_play(board, simulations, guidance) for board in self.boards]
        for board, positions in zip(self.boards, played):
            board.replay.add(positions)
        fresh = np.array([len(positions["players"]) for positions in played])

        reports = []
        with gpu_memory_for("an update", "alphazero.batch_size or the network's size"):
            for _ in range(max(round(fresh.sum() * settings.reuse / settings.batch_size), 1)):
                board = self.boards[self.generator.choice(len(fresh), p=fresh / fresh.sum())]
                reports.append(self.learn_from(self.sample(board), MAX_GRAD_NORM))
        self.steps += int(fresh.sum())

        schedules = {"learning_rate": learning_rate, "simulations": simulations, "guidance": guidance}
        return averaged(reports) | {f"train/{name}": value for name, value in schedules.items()}

    def self_play(self, board: SelfPlay, simulations: int, guidance: float) -> Positions:
        """Play `rollout_steps` moves in each game on one size of board, choosing every move by search.

        Args:
            board: An element of `boards`.
            simulations: The number of simulations for each move.
            guidance: The current weight of the game's hints and playouts in the search, from 0 to 1.

        Returns:
            A dict of tensors with a row for each of the R positions: `observations`, `(R, ...)`; `masks`
            and the search's `policies`, `(R, A)`; the value targets `shares`, `(R, 4)`, starting with the
            mover's; and `players`, `(R,)`.
        """
        steps = []
        for _ in range(self.settings.rollout_steps):
            step = board.games.current()
            found = self._search(board, step, simulations, guidance)
            after = board.games.step(found.actions)
            policy, shares = torch.from_numpy(found.policies), torch.from_numpy(found.shares)
            by_absolute_seat = rotated(shares, -step.player, step.players)
            seen = step.observation, step.action_mask, step.player, step.players
            steps.append((*seen, policy, by_absolute_seat, after.done, after.shares))

        observations, masks, movers, players, policies, searched, ended, final = map(torch.stack, zip(*steps))
        targets = value_targets(searched, ended, final, self.settings.td_lambda)
        columns = {
            "observations": observations,
            "masks": masks,
            "policies": policies.half(),
            "shares": rotated(targets, movers, players),
            "players": players,
        }
        return {name: column.flatten(0, 1) for name, column in columns.items()}

    def _search(
        self, board: SelfPlay, step: TrainingStep, simulations: int, guidance: float
    ) -> gumbel.Result:
        """Search each game's position. The trees are in compiled code, which reads NumPy arrays."""

        def evaluate(observations: np.ndarray, players: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            try:
                logits, values, _ = board.policy.predict(observations)
            except NotFiniteError:
                raise DivergedError from None
            return logits, softmax_shares(values, players)

        game, keys = board.setup.game, self.generator.integers(2**62, size=len(step.player))
        noise = gumbel_noise(keys, game.num_actions)
        roots = gumbel.Roots(step.observation.numpy(), step.action_mask.numpy(), keys, noise)
        candidates, templates = self.settings.candidates, board.games.templates

        def search(rows: slice) -> gumbel.Result:
            part = gumbel.Roots(*(column[rows] for column in roots))
            return gumbel.search(game, evaluate, part, simulations, candidates, guidance, templates[rows])

        found = map_on_threads(search, row_parts(len(keys)))
        return gumbel.Result(*map(np.concatenate, zip(*found)))

    def sample(self, board: SelfPlay) -> Minibatch:
        """Draw a minibatch uniformly from a replay buffer.

        Args:
            board: The element of `boards` whose buffer is sampled.

        Returns:
            `batch_size` positions. If the config sets `symmetries`, each is under a random symmetry.
        """
        drawn = board.replay.sample(self.settings.batch_size)
        observations, masks, policies = drawn["observations"], drawn["masks"], drawn["policies"]
        if self.setup.symmetries:
            symmetries = board.setup.game.symmetries
            chosen = torch.from_numpy(self.generator.integers(len(symmetries.actions), size=len(masks)))
            observations = permuted(
                observations, torch.tensor(symmetries.observations, dtype=torch.int64), chosen
            )
            actions = torch.tensor(symmetries.actions, dtype=torch.int64)
            masks, policies = permuted(masks, actions, chosen), permuted(policies, actions, chosen)
        tensor, feature_set = self.policy.tensor, board.policy.feature_set
        return Minibatch(
            observation=tensor(observations),
            features=tensor(tensor_features(feature_set, observations)) if feature_set else None,
            action_mask=tensor(masks),
            policy=tensor(policies).float(),
            shares=tensor(drawn["shares"]),
            players=tensor(drawn["players"]),
        )

    def loss(self, minibatch: Minibatch) -> tuple[Tensor, Metrics]:
        """Compute the cross-entropy of the policy and of the win shares against the search's targets.

        Args:
            minibatch: B positions from the replay buffer.

        Returns:
            The loss as a scalar tensor, and a dict of numbers or scalar tensors that are logged as
            `train/NAME`.
        """
        outputs = self.outputs(minibatch)
        log_policy = masked(outputs.logits, minibatch.action_mask).log_softmax(dim=1)  # (B, A)
        policy_loss = -(minibatch.policy * log_policy).sum(dim=1).mean()
        value_loss = share_loss(outputs.values, minibatch.shares, minibatch.players)
        loss = policy_loss + self.settings.value_weight * value_loss
        with torch.no_grad():
            entropy = -(log_policy.softmax(dim=1) * log_policy).sum(dim=1).mean()
            return loss, {
                "policy_loss": policy_loss.detach(),
                "value_loss": value_loss.detach(),
                "entropy": entropy,
            }

    def make_optimizers(self) -> list[torch.optim.Optimizer]:
        """Create AdamW and, with `optimizer: muon`, a Muon optimiser for the hidden layers."""
        decay = self.settings.weight_decay
        hidden, rest = split_hidden(self.policy, self.settings.optimizer == "muon")
        return [
            torch.optim.AdamW([{"params": rest}], weight_decay=decay, fused=True),
            *muon_for(hidden, decay, self.policy),
        ]

    # What a run asks about the method

    @classmethod
    def check(cls, settings: Any, setup: Setup) -> None:
        network = setup.outline()
        if getattr(network, "memory_size", 0):
            raise UserError(
                "alphazero cannot train a network with memory: 'network.memory' needs algorithm: ppo"
            )
        if any(variant.opponents for variant in setup.variants):
            raise UserError(
                "alphazero plays only against itself: a variant's 'opponents' need algorithm: ppo"
            )
        if any(variant.game.pay_points for variant in setup.variants):
            raise UserError("'options.reward' must be outcome with alphazero, which learns shares of the win")
        if settings.batch_size == 1 and (layer := batch_norm_in(network)):
            raise UserError(f"batch norm, as in {layer}, needs an 'alphazero.batch_size' of at least 2")
        game = setup.largest_game()
        trees = setup.num_envs * gumbel.tree_bytes(game, max(settings.simulations))
        check_memory("the search trees", trees, "Lower num_envs or alphazero.simulations.")
        setup.check_rollout_fits(settings.rollout_steps, "alphazero.rollout_steps", copies=4)
        setup.check_minibatch_fits(settings.batch_size, "alphazero.batch_size")
        position = game.layout.observation_high.size + 3 * game.num_actions + 24
        buffer = min(settings.buffer_size, setup.steps) * position
        check_memory("the buffer and its checkpoint", 2 * buffer, "Lower alphazero.buffer_size.")

    @classmethod
    def simulations(cls, settings: Any) -> list[float]:
        return list(settings.simulations)

    def value_meaning(self) -> ValueMeaning:
        return ValueMeaning(kind="shares", against=(SELF,), reward="outcome", gamma=1.0)

    def aids(self) -> dict[str, bool | None]:
        return self.aids_in_setup() | {"hints": self.settings.guidance > 0, "shaping": False}
