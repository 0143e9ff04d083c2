"""Subclasses as release 0.2.0 let its users write them, in NumPy. They run on that release unchanged."""

import copy

import numpy as np
import torch

import dino_envs
from dino_envs.algorithms.alphazero import Minibatch as SearchMinibatch
from dino_envs.algorithms.metrics import averaged
from dino_envs.algorithms.minibatches import Experience, Minibatch
from dino_envs.algorithms.numpy_interface import Outcome
from dino_envs.algorithms.stored_games import as_arrays, as_tensors


class Doubled(dino_envs.PPO):
    """Each step calls ours, and changes what it gives."""

    def collect(self, actor):
        experience = super().collect(actor)
        assert all(isinstance(array, np.ndarray) for array in experience[1:])
        assert (experience.seat // 4 == np.tile(actor.rows, len(experience.seat) // len(actor.rows))).all()
        return experience._replace(decisions=experience.decisions._replace(features=None))

    def reward(self, outcome):
        assert all(isinstance(array, np.ndarray) for array in outcome)
        assert len(outcome.cut_short) == outcome.truncated.sum()
        return 2 * super().reward(outcome).astype(np.float64)

    def minibatches(self, experience):
        return list(super().minibatches(experience))[:1]

    def update(self, rollouts):
        metrics = super().update(rollouts)
        assert isinstance(metrics["train/loss"], float)
        return metrics | {"train/largest_return": float(rollouts[0].decisions.returns.max())}


class Rewritten(dino_envs.PPO):
    """No step calls ours."""

    def collect(self, actor):
        memory = actor.memory.reshape(len(actor.rows) * 4, -1).copy()
        steps, enough = [], actor.games.moves + self.settings.rollout_steps * len(actor.rows)
        while actor.games.moves < enough:
            waiting = actor.games.view()
            steps.append(actor.step(self.generator))
            assert np.array_equal(waiting.player, steps[-1][0].player)
        views, decisions, outcomes, final_values = zip(*steps)
        player = np.stack([view.player for view in views])
        values = np.stack([decision.value for decision in decisions])
        happened = Outcome(*map(np.concatenate, zip(*outcomes)))
        rewards = self.reward(happened).reshape(*player.shape, 4)
        still_to_come, last_values = actor.look_ahead(self.generator, self.reward)
        rewards[-1] += still_to_come
        endings = happened.terminated.reshape(player.shape), happened.truncated.reshape(player.shape)
        credit = dino_envs.seat_advantages(
            player, rewards, *endings, values, last_values=last_values, final_values=np.stack(final_values)
        )

        def joined(name):
            return torch.cat([self.policy.tensor(getattr(decision, name)) for decision in decisions])

        everything = Minibatch(
            joined("observation"),
            joined("features") if self.policy.feature_set else None,
            joined("action_mask"),
            joined("action"),
            joined("log_prob"),
            *(self.policy.tensor(array.ravel()) for array in (values, credit.advantages, credit.returns)),
            self.policy.tensor(np.tile(actor.games.players, len(steps))),
        )
        first = np.concatenate([decision.first for decision in decisions])
        return Experience(everything, (actor.rows * 4 + player).ravel(), first, memory)

    def reward(self, outcome):
        return (outcome.shares * outcome.terminated[:, None] * 3).astype(np.float32)

    def minibatches(self, experience):
        rows = self.policy.tensor(np.argsort(experience.seat, kind="stable"))
        yield Minibatch(*(None if column is None else column[rows] for column in experience.decisions))

    def update(self, rollouts):
        reports = []
        for minibatch in self.minibatches(rollouts[0]):
            loss, metrics = self.loss(minibatch)
            self.descend(loss, 1.0)
            reports.append(metrics | {"largest_return": minibatch.returns.max()})
        self._latest = None
        return averaged(reports)


class Keeper(dino_envs.PPO):
    """It saves a list by itself, and leaves a module, an optimiser and a tensor to us."""

    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.seen = []
        self.teacher = copy.deepcopy(self.network)
        self.teacher_optimizer = torch.optim.Adam(self.teacher.parameters())
        self.updates = torch.zeros(())

    def update(self, rollouts):
        self.seen.append(len(rollouts[0].seat))
        self.updates += 1
        sum(weight.square().sum() for weight in self.teacher.parameters()).backward()
        self.teacher_optimizer.step()
        self.teacher_optimizer.zero_grad()
        steps = next(iter(self.teacher_optimizer.state.values()))["step"]
        counts = {"seen": len(self.seen), "updates": self.updates.item(), "teacher_steps": steps.item()}
        return super().update(rollouts) | counts

    def tensors(self):
        return super().tensors() | as_tensors({"seen": np.array(self.seen, np.int64)})

    def restore(self, tensors):
        super().restore(tensors)
        self.seen.extend(as_arrays({"seen": tensors["seen"]})["seen"].tolist())


class Imitator(dino_envs.AlphaZero):
    """It plays without a search, adds a column to the buffer, and learns from the newest positions."""

    def self_play(self, board, simulations, guidance):
        searched = super().self_play(board, simulations, guidance)
        view = board.games.view()
        outcome = board.games.step(view.action_mask.argmax(axis=1))
        assert outcome.shares.shape == (len(board.games.players), 4)
        assert board.games.blanks.dtype == board.setup.game.spec.dtype
        return searched | {"born": np.full(len(searched["players"]), self.steps)}

    def sample(self, board):
        assert (np.diff(board.buffer["born"]) >= 0).all() and board.buffer["born"][-1] == self.steps
        board.buffer["shares"][-1] = [0.5, 0.5, 0, 0]
        newest = {name: self.policy.tensor(array[-16:].copy()) for name, array in board.buffer.items()}
        assert newest["shares"][-1].tolist() == [0.5, 0.5, 0, 0]
        return SearchMinibatch(
            newest["observations"],
            None,
            newest["masks"],
            newest["policies"].float(),
            newest["shares"],
            newest["players"],
        )


class Sampler(dino_envs.AlphaZero):
    def sample(self, board):
        minibatch = super().sample(board)
        return minibatch._replace(policy=minibatch.policy.sqrt())
