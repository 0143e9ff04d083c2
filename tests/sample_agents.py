"""Agents such as users write, good and bad."""

import time
from pathlib import Path

import numpy as np

import dino_envs


class First:
    def act(self, observation, action_mask):
        return action_mask.argmax(axis=1)


class Slow(First):
    def act(self, observation, action_mask):
        time.sleep(0.005)
        return super().act(observation, action_mask)


class Raises:
    def act(self, observation, action_mask):
        raise RuntimeError("out of ideas")


class Illegal:
    def act(self, observation, action_mask):
        return np.full(len(action_mask), 999)


class Fractional:
    def act(self, observation, action_mask):
        return action_mask.argmax(axis=1) + 0.5


class Hangs:
    def act(self, observation, action_mask):
        while True:
            time.sleep(0.01)


class Watcher(First):
    def __init__(self):
        self.contexts = []

    def act(self, observation, action_mask, context):
        self.contexts.append(context)
        return super().act(observation, action_mask)


def echo(env_id, seed, players, mood="calm"):
    agent = First()
    agent.given = env_id, seed, players, mood
    return agent


class FromFile:
    """weights.txt stands for weights: it names the baseline to play as."""

    def __init__(self, game, declare=False, scribble=False):
        file = Path("weights.txt")
        self.inner = dino_envs.make_agent(file.read_text().strip(), game.id, 0, **game.options)
        self.weight_files = [file] if declare else []
        if scribble:
            file.write_text(file.read_text() + " ")

    def act(self, observation, action_mask, context):
        return self.inner.act(observation, action_mask, context)
