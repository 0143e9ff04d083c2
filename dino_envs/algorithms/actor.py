"""The learner at its games: it sees them under a symmetry, remembers for each seat, and samples its moves."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch

from dino_envs.algorithms.base import DivergedError
from dino_envs.algorithms.mixture import Mixture, Outcome, Part, View
from dino_envs.engine.chance import mix
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.jit.compiling import kernel
from dino_envs.envs.batch import Batch
from dino_envs.policies.policy import ROW_MULTIPLE, Policy, for_softmax

MAX_LOOKAHEAD = 200  # moves within which every seat is expected to have its turn
Reward = Callable[[Outcome], np.ndarray]  # by seat


def _sample(
    policies: np.ndarray, masks: np.ndarray, key: int, actions: np.ndarray, log_probs: np.ndarray
) -> bool:
    """Draw an action from each row of probabilities. Return whether all were legal, as no NaN's is."""
    for row in range(len(policies)):
        left, chosen = np.float32(mix(key, row) / 2**62), -1
        for action in range(policies.shape[1]):
            chosen = action if left >= 0 and policies[row, action] > 0 else chosen
            left -= policies[row, action]
        if chosen < 0 or not masks[row, chosen]:
            return False
        actions[row], log_probs[row] = chosen, math.log(policies[row, chosen])
    return True


_sample_kernel = kernel(_sample, "the sampling of moves", release_gil=False)


class Decision(NamedTuple):
    """One for each of some rows. All but `move` are as the learner saw them, under its symmetry."""

    observation: torch.Tensor
    features: torch.Tensor | None
    action_mask: np.ndarray
    action: np.ndarray
    log_prob: np.ndarray
    value: np.ndarray
    first: np.ndarray  # whether it is the seat's first of the episode
    move: np.ndarray  # the action in the game itself


class Actor:
    def __init__(self, policy: Policy, games: Mixture, symmetries: bool, threads: int) -> None:
        self.policy, self.games, self.threads = policy, games, threads
        self.symmetries = policy.game.symmetries if symmetries else None
        self.rows = np.arange(len(games.players))
        self.memory = np.zeros((len(self.rows), MAX_PLAYERS, policy.memory_size), np.float32)
        self.is_new = np.ones((len(self.rows), MAX_PLAYERS), bool)  # the seat has not moved in this episode

    def _symmetry(self) -> np.ndarray | None:
        return self.games.symmetry(len(self.symmetries.actions)) if self.symmetries else None

    def _evaluate(
        self, observation: np.ndarray, rows: np.ndarray, seats: np.ndarray, memory: np.ndarray
    ) -> tuple[torch.Tensor, torch.Tensor | None, torch.Tensor, np.ndarray]:
        """The network's inputs, logits and values. It moves those seats' `memory` on."""
        policy, count = self.policy, len(rows)
        if count < len(self.rows):  # few shapes, since torch prepares its kernels anew for each
            padded = np.arange(count + -count % ROW_MULTIPLE) % count
            observation, rows, seats = observation[padded], rows[padded], seats[padded]
        seen, features = policy.tensor(observation), None
        if policy.feature_set:
            features = policy.tensor(policy.feature_set(observation, threads=self.threads))
        outputs = policy.outputs(
            seen, features, policy.tensor(memory[rows, seats]) if policy.memory_size else None
        )
        if outputs.memory is not None:
            memory[rows, seats] = outputs.memory.cpu().numpy()
        values = policy.own_return(outputs.values, policy.tensor(self.games.players[rows]))
        return seen, features, outputs.logits[:count], values[:count].cpu().numpy()

    def _decide(
        self, view: View, rows: np.ndarray, memory: np.ndarray, symmetry: np.ndarray | None, key: int
    ) -> Decision:
        observation, mask, seats = view
        if self.symmetries and symmetry is not None:
            observation = self.symmetries.of_observations(observation, symmetry[rows])
            mask = self.symmetries.of_actions(mask, symmetry[rows])
        seen, features, logits, values = self._evaluate(observation, rows, seats, memory)
        actions, log_probs = np.empty(len(rows), np.int64), np.empty(len(rows), np.float32)
        policies = for_softmax(logits, self.policy.tensor(mask)).softmax(dim=1).cpu().contiguous().numpy()
        if not _sample_kernel(policies, mask, key, actions, log_probs):
            raise DivergedError
        moves = (
            self.symmetries.actions[symmetry[rows], actions]
            if self.symmetries and symmetry is not None
            else actions
        )
        return Decision(seen, features, mask, actions, log_probs, values, self.is_new[rows, seats], moves)

    def step(self, generator: np.random.Generator) -> tuple[View, Decision, Outcome, np.ndarray]:
        """Decide in every game, and play on to the next decisions. The last array holds, for each row that
        was truncated, every seat's value of its final position."""
        view, symmetry = self.games.view(), self._symmetry()
        decision = self._decide(view, self.rows, self.memory, symmetry, int(generator.integers(2**62)))
        self.is_new[self.rows, view.player] = False
        outcome = self.games.step(decision.move)
        final_values = self._final_values(outcome)
        ended = (outcome.terminated | outcome.truncated).nonzero()[0]
        self.memory[ended], self.is_new[ended] = 0, True
        return view, decision, outcome, final_values

    def _final_values(self, outcome: Outcome) -> np.ndarray:
        values, rows = np.zeros((len(self.rows), MAX_PLAYERS), np.float32), np.flatnonzero(outcome.truncated)
        if len(rows):
            cut, seats = np.nonzero(np.arange(MAX_PLAYERS) < self.games.players[rows, None])
            game = self.policy.game
            observation = np.empty((len(cut), *game.observation_shape), np.int8)
            game.compiled.observe(outcome.cut_short[cut], np.ascontiguousarray(seats), observation)
            values[rows[cut], seats] = self._evaluate(observation, rows[cut], seats, self.memory.copy())[-1]
        return values

    def look_ahead(self, generator: np.random.Generator, reward: Reward) -> tuple[np.ndarray, np.ndarray]:
        """For each seat that has moved, what it earns until its next decision, and its value there: (N, 4).

        A network knows only positions in which it is to move. So where the learner holds several seats, a
        copy of the game is played on until each has had its turn.
        """
        earned, values = np.zeros((2, len(self.rows), MAX_PLAYERS), np.float32)
        view, memory, symmetry = self.games.view(), self.memory.copy(), self._symmetry()
        decision = self._decide(view, self.rows, memory, symmetry, int(generator.integers(2**62)))
        values[self.rows, view.player] = decision.value
        waiting = ~self.is_new
        waiting[self.rows, view.player] = False
        for part in self.games.parts:
            rows = self.rows[part.rows][waiting[part.rows].any(axis=1)]
            if not len(rows):
                continue
            copy, places, moves = self._copy_of(part, rows), np.arange(len(rows)), decision.move[rows]
            for _ in range(MAX_LOOKAHEAD):
                t = copy.step_rows(places, moves)
                earned[rows] += reward(part.outcome(t)) * waiting[rows]
                t, rows, places = t.of_rows(~t.done), rows[~t.done], places[~t.done]
                if not len(rows):
                    break
                shown = View(t.observation, t.action_mask, t.player)
                ahead = self._decide(shown, rows, memory, symmetry, int(generator.integers(2**62)))
                values[rows, t.player] += ahead.value * waiting[rows, t.player]
                waiting[rows, t.player] = False
                going = waiting[rows].any(axis=1)
                rows, places, moves = rows[going], places[going], ahead.move[going]
        return earned, values

    @staticmethod
    def _copy_of(part: Part, rows: np.ndarray) -> Batch:
        copy = Batch(part.seated.game, len(rows), autoreset=False, threads=1)
        live, own = part.seated.batch.live, rows - part.rows.start
        copy.set_state(
            type(live)(live.game, live.states[own], live.rng_state[own], live.legal_bits[own], live.seed)
        )
        return copy

    def arrays(self) -> dict[str, np.ndarray]:
        return self.games.arrays() | {"memory": self.memory, "is_new": self.is_new}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.games.restore(arrays)
        self.memory[:], self.is_new[:] = arrays["memory"], arrays["is_new"]
