"""PPO's rollouts: the actor that plays them, their advantages, and the minibatches that they are cut into."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dino_envs.algorithms.shares import rotated, value_targets
from dino_envs.common.errors import UserError, brief
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.envs import tensors
from dino_envs.envs.returns import Credit, Discounts, Steps, credit_kernel
from dino_envs.experience.games import TrainingGames
from dino_envs.experience.kernels import TrainingStep
from dino_envs.experience.sampling import Evaluation, evaluate, padded, sample_actions
from dino_envs.policies.network_calls import share_logits
from dino_envs.policies.policy import Policy

MAX_LOOKAHEAD = 200  # moves within which every seat is expected to have its turn


class Choices(NamedTuple):
    """The learner's decisions. The network's inputs are on its own device, and the rest on the games'."""

    observation: Tensor
    features: Tensor | None
    action: Tensor
    log_prob: Tensor
    value: Tensor  # the mover's expected return
    values: Tensor  # (N, 4), as the network gave them


class Turn(NamedTuple):
    """One step of all the games."""

    before: TrainingStep
    decision: Choices
    after: TrainingStep
    memory: Tensor  # every seat's, after the decision


class Outcome(NamedTuple):
    """What followed R of the learner's actions, for `PPO.reward`, as tensors on the games' device.

    Seats are absolute: column 0 is seat 0, whoever moved.

    Attributes:
        rewards: What the game paid each seat, as its `reward` option says, `(R, 4)` float32.
        points: What `reward="points"` would have paid each seat, `(R, 4)` float32.
        shares: Each seat's share of the win where an episode ended, and otherwise zeros, `(R, 4)` float32.
        terminated: Whether the episode ended by the game's rules, `(R,)` bool.
        truncated: Whether the episode was cut short, `(R,)` bool.
        players: The number of players in the episode in which the action was taken, `(R,)` int64.
        pays_points: Whether the row's `reward` option is `points`, `(R,)` bool.
    """

    rewards: Tensor
    points: Tensor
    shares: Tensor
    terminated: Tensor
    truncated: Tensor
    players: Tensor
    pays_points: Tensor

    @property
    def done(self) -> Tensor:
        """Whether the episode was terminated or truncated, `(R,)` bool."""
        return self.terminated | self.truncated


Reward = Callable[[Outcome], Tensor]  # by seat, (R, 4)


class Actor:
    """The learner at its games on one size of board.

    Attributes:
        policy: The policy for that board.
        games: The `TrainingGames`.
        memory: The network's memory for each seat of each game, `(N, 4, memory_size)`.
    """

    def __init__(self, policy: Policy, games: TrainingGames) -> None:
        self.policy, self.games = policy, games
        self.memory = torch.zeros((games.num_envs, MAX_PLAYERS, policy.memory_size), device=policy.device)
        self._all_rows = torch.arange(games.num_envs, device=games.device)

    def play(self) -> Turn:
        """Decide in every game, and play on to the next decisions."""
        before = self.games.current()
        decision, self.memory = self._decide(before, self.memory)
        return Turn(before, decision, self.games.step(decision.action), self.memory)

    def _decide(
        self, step: TrainingStep, memory: Tensor, rows: Tensor | None = None
    ) -> tuple[Choices, Tensor]:
        """Sample an action in all rows, or in `rows`. Also return the next memory, as a new tensor."""
        columns = (step.observation, step.action_mask, step.player, step.players, step.first, step.key)
        if rows is not None:
            columns = tuple(column[rows] for column in columns)
        observation, mask, seats, players, first, keys = columns

        if self.policy.memory_size:
            places = (self._all_rows if rows is None else rows).to(memory.device), seats.to(memory.device)
            seen = evaluate(self.policy, observation, memory[places] * ~first.to(memory.device)[:, None])
            assert seen.outputs.memory is not None
            memory = memory.index_put(places, seen.outputs.memory)
        else:
            seen = evaluate(self.policy, observation)
        actions, log_probs = sample_actions(seen.outputs.logits, mask, keys)
        value, values = self._value(seen, players), seen.outputs.values.to(players.device)
        return Choices(seen.observation, seen.features, actions, log_probs, value, values), memory

    def _value(self, seen: Evaluation, players: Tensor) -> Tensor:
        return self.policy.own_return(seen.outputs.values, players.to(self.policy.device)).to(players.device)

    def advantages(self, turns: Sequence[Turn], reward: Reward, gamma: float, gae_lambda: float) -> Tensor:
        """Return the advantage of each decision in T turns, (T, N), by GAE along its seat's own actions."""
        befores, decisions, afters, _ = zip(*turns)
        rewards = self.rewards(turns, reward)
        still_to_come, last_values = self.bootstrap(reward)
        rewards[-1] += still_to_come
        steps = Steps(
            player=torch.stack([step.player for step in befores]),
            rewards=rewards,
            terminated=torch.stack([step.terminated for step in afters]),
            truncated=torch.stack([step.truncated for step in afters]),
            values=torch.stack([decision.value for decision in decisions]),
            last_values=last_values,
            final_values=self.final_values(turns),
        )
        return tensor_advantages(steps, gamma, gae_lambda).advantages

    def share_targets(self, turns: Sequence[Turn], td_lambda: float) -> Tensor:
        """Return TD(lambda) targets for the shares at each decision in T turns, (T, N, 4), the mover's first.

        A value that covers every seat serves every seat, so each decision looks ahead to the very next one.
        """
        befores, decisions, afters, _ = zip(*turns)
        last = self.games.current()
        last_decision, _ = self._decide(last, self.memory)
        movers = torch.stack([step.player for step in (*befores, last)])
        players = torch.stack([step.players for step in (*befores, last)])
        values = torch.stack([decision.values for decision in (*decisions, last_decision)])
        estimates = share_logits(values.flatten(0, 1), players.flatten()).softmax(dim=1).view_as(values)
        estimates = rotated(estimates, -movers, players)

        # The last decision is not played, so it ends nothing.
        ended = torch.stack([*(step.done for step in afters), torch.zeros_like(last.done)])
        final = torch.stack([*(step.shares for step in afters), last.shares])
        following = value_targets(estimates, ended, final, td_lambda)[1:]
        targets = torch.where(ended[:-1, :, None], final[:-1], following)
        return rotated(targets, movers[:-1], players[:-1])

    def rewards(self, turns: Sequence[Turn], reward: Reward) -> Tensor:
        """Return what `reward` pays each seat for T turns, (T, N, 4)."""
        outcome = Outcome(
            rewards=torch.cat([turn.after.rewards for turn in turns]),
            points=torch.cat([turn.after.points for turn in turns]),
            shares=torch.cat([turn.after.shares for turn in turns]),
            terminated=torch.cat([turn.after.terminated for turn in turns]),
            truncated=torch.cat([turn.after.truncated for turn in turns]),
            players=torch.cat([turn.before.players for turn in turns]),
            pays_points=self.games.pays_points.repeat(len(turns)),
        )
        paid = reward(outcome)
        if not isinstance(paid, Tensor) or paid.shape != outcome.rewards.shape:
            raise UserError(
                f"reward should return a tensor of shape {tuple(outcome.rewards.shape)}, not {brief(paid)}"
            )
        return paid.to(outcome.rewards).reshape(len(turns), -1, MAX_PLAYERS)

    def final_values(self, turns: Sequence[Turn]) -> Tensor:
        """Return every seat's value of its last position where an episode was truncated, (T, N, 4)."""
        truncated = torch.stack([turn.after.truncated for turn in turns])
        values = torch.zeros((*truncated.shape, MAX_PLAYERS), device=truncated.device)
        for index in truncated.any(dim=1).nonzero()[:, 0].tolist():
            turn = turns[index]
            is_seated = torch.arange(MAX_PLAYERS, device=values.device) < turn.before.players[:, None]
            rows, seats = padded((truncated[index, :, None] & is_seated).nonzero()).unbind(dim=1)
            observation = self.games.final_observation(turn.after)[rows, seats]
            memory = turn.memory[rows.to(turn.memory.device), seats.to(turn.memory.device)]
            seen = evaluate(self.policy, observation, memory if self.policy.memory_size else None)
            values[index, rows, seats] = self._value(seen, turn.before.players[rows])
        return values

    def bootstrap(self, reward: Reward) -> tuple[Tensor, Tensor]:
        """Return what each seat that has moved earns until its next decision, and its value there: (N, 4).

        A network knows only positions in which it is to move. So where the learner holds several seats, a
        copy of the games is played on until each has had its turn.
        """
        step, waiting = self.games.current(), self.games.seats_in_play()
        earned = torch.zeros(waiting.shape, device=waiting.device)
        values = torch.zeros_like(earned)
        decision, memory = self._decide(step, self.memory)
        values[self._all_rows, step.player] = decision.value
        waiting[self._all_rows, step.player] = False
        if not waiting.any():
            return earned, values

        games, actions = self.games.copy_in_self_play(), decision.action
        for _ in range(MAX_LOOKAHEAD):
            turn = Turn(step, decision, games.step(actions, only=waiting.any(dim=1)), memory)
            step = turn.after
            earned += self.rewards([turn], reward)[0] * waiting
            values += self.final_values([turn])[0] * waiting
            waiting &= ~step.done[:, None]
            rows = waiting.any(dim=1).nonzero()[:, 0]
            if not len(rows):
                break

            rows = padded(rows)
            decision, memory = self._decide(step, memory, rows)
            actions[rows], seats = decision.action, step.player[rows]
            values[rows, seats] = torch.where(waiting[rows, seats], decision.value, values[rows, seats])
            waiting[rows, seats] = False
            if not waiting.any():
                break
        return earned, values


class Sequences(NamedTuple):
    """How a minibatch is packed for a network with memory. The fields are arguments of `Policy.unroll`."""

    memory: Tensor
    first: Tensor
    widths: list[int]


class Minibatch(NamedTuple):
    """B of the learner's decisions for PPO's `loss`, as tensors on the network's device.

    Attributes:
        observation: The observations, `(B, ...)` int8.
        features: The game's fixed features, `(B, ...)` int8, or `None` if the network takes none.
        action_mask: The legal actions, `(B, A)` int8.
        action: The action that was taken, `(B,)` int64.
        old_log_prob: The action's log-probability when it was taken, `(B,)` float32.
        old_value: The value estimate when the action was taken, `(B,)` float32.
        advantage: The GAE advantage, not yet normalised, `(B,)` float32.
        returns: The target for the value, `(B,)` float32.
        players: The number of players in the episode, `(B,)` int64.
        sequences: For a network with memory, the `memory`, `first` and `widths` that `Policy.unroll` takes.
            It is `None` for any other network.
        shares: With `value_target: shares`, the target for each seat's share of the win, `(B, 4)`, starting
            with the mover's. Otherwise it is `None`.
    """

    observation: Tensor
    features: Tensor | None
    action_mask: Tensor
    action: Tensor
    old_log_prob: Tensor
    old_value: Tensor
    advantage: Tensor
    returns: Tensor
    players: Tensor
    sequences: Sequences | None = None
    shares: Tensor | None = None


class Experience(NamedTuple):
    """A rollout of T steps in N games on one size of board. Decision `t * N + n` is step `t` of game `n`.

    Attributes:
        decisions: All the decisions, as one `Minibatch` of `T * N` rows.
        seat: Who made each decision, as `n * 4` plus the seat that moved, `(T * N,)`.
        first: Whether each decision was that seat's first of the episode, `(T * N,)`.
        memory: The network's memory before the rollout, `(N * 4, memory_size)`, indexed by `seat`.
    """

    decisions: Minibatch
    seat: Tensor
    first: Tensor
    memory: Tensor


def selected(decisions: Minibatch, rows: Tensor, sequences: Sequences | None = None) -> Minibatch:
    columns = (column.index_select(0, rows) if isinstance(column, Tensor) else None for column in decisions)
    return Minibatch(*columns)._replace(sequences=sequences)  # type: ignore[arg-type]


def shuffled(experience: Experience, size: int) -> Iterator[Minibatch]:
    """Yield the decisions in a random order, `size` at a time. The last minibatch takes what is left over.

    Only the last differs in size, since torch prepares its kernels anew for each size.
    """
    decisions = experience.decisions
    total = len(decisions.action)
    order = torch.randperm(total, device=decisions.action.device)
    for rows in order.tensor_split(list(range(size, total - size // 2, size))):
        yield selected(decisions, rows)


def whole_sequences(experience: Experience, size: int, generator: np.random.Generator) -> Iterator[Minibatch]:
    """Yield minibatches of about `size` decisions, in which each seat's decisions form a sequence.

    The sequences are packed on the host, longest first.
    """
    device, owners = experience.seat.device, experience.seat.cpu().numpy()
    by_seat = np.argsort(owners, kind="stable")
    seats, starts, lengths = np.unique(owners[by_seat], return_index=True, return_counts=True)
    count = min(max(len(owners) // size, 1), len(seats))
    for chosen in np.array_split(generator.permutation(len(seats)), count):
        chosen = chosen[np.argsort(-lengths[chosen], kind="stable")]
        steps = np.arange(lengths[chosen[0]])[:, None]
        is_present = steps < lengths[chosen]  # (steps, sequences)
        rows = torch.as_tensor(by_seat[(starts[chosen] + steps)[is_present]], device=device)
        sequences = Sequences(
            memory=experience.memory[torch.as_tensor(seats[chosen], device=device)],
            first=experience.first[rows],
            widths=is_present.sum(axis=1).tolist(),
        )
        yield selected(experience.decisions, rows, sequences)


def interleaved(boards: Sequence[Iterable[Minibatch]], sizes: Sequence[int]) -> Iterator[Minibatch]:
    """Yield the minibatches of boards with `sizes` decisions. The board that is least far along goes next."""
    sources = dict(enumerate(map(iter, boards)))
    progress = dict.fromkeys(sources, 0.0)
    while sources:
        board = min(sources, key=progress.__getitem__)
        minibatch = next(sources[board], None)
        if minibatch is None:
            del sources[board]
        else:
            progress[board] += len(minibatch.action) / sizes[board]
            yield minibatch


def tensor_advantages(steps: Steps, gamma: float, gae_lambda: float) -> Credit:
    """Compute `seat_advantages` for tensors, on their own device. Their shapes are not checked."""
    steps = Steps(*(tensor.contiguous() for tensor in steps))
    values: Tensor = steps.values
    credit = Credit(
        advantages=torch.empty_like(values),
        returns=torch.empty_like(values),
        valid=torch.empty_like(values, dtype=torch.bool),
    )
    discounts = Discounts(np.float32(gamma), np.float32(gae_lambda), has_values=True)
    tensors.launch(credit_kernel, values.device, values.shape[1], steps, discounts, credit)
    return credit
