"""What an object does next, as a digest. `futures.json` holds what release 0.1.0 gave for its own pickles."""

import hashlib

import gymnasium
import numpy as np

import dino_envs

STEPS = 30


def last_legal(masks):
    return masks.shape[-1] - 1 - masks[..., ::-1].argmax(axis=-1)


def _of_aec(env):
    for _ in range(STEPS):
        env.step(last_legal(env.last()[0]["action_mask"]))
        yield env.state()


def _of_batch(batch):
    t = batch.current()
    for _ in range(STEPS):
        t = batch.step(last_legal(t.action_mask))
        yield t.observation


def _of_saved_state(saved):
    batch = dino_envs.make_batch(saved.game.id, len(saved.states), **saved.game.options)
    batch.set_state(saved)
    return _of_batch(batch)


def _of_seat(env):
    for _ in range(STEPS):
        observation, _, terminated, _, _ = env.step(last_legal(env.unwrapped.action_masks()))
        yield env.reset()[0] if terminated is True else observation


def _of_agent(agent):
    batch = dino_envs.make_batch(agent.game.id, 3, **agent.game.options)
    t, contexts = batch.reset(seed=0), dino_envs.Contexts(3, batch.players)
    for _ in range(STEPS):
        t = batch.step(agent.act(t.observation, t.action_mask, contexts.next(t.player, t.episode)))
        yield t.observation


def future(thing):
    if isinstance(thing, gymnasium.Env | gymnasium.vector.VectorEnv):
        arrays = _of_seat(thing)
    elif hasattr(thing, "act"):
        arrays = _of_agent(thing)
    elif hasattr(thing, "agent_iter"):
        arrays = _of_aec(thing)
    elif hasattr(thing, "current"):
        arrays = _of_batch(thing)
    elif hasattr(thing, "states"):
        arrays = _of_saved_state(thing)
    elif hasattr(thing, "standings"):
        arrays = [thing.replay(0).states()["points"]]
    else:
        arrays = [thing.observe(thing.initial(3, seed=0))]
    return hashlib.sha256(b"".join(np.asarray(array).tobytes() for array in arrays)).hexdigest()[:16]
