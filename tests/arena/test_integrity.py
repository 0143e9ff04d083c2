"""A tournament's numbers are those of the agents that it names, as they are now."""

import contextvars
import hashlib
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import sample_agents
import torch
from support import DOMINANCE, GIGANTOSAURUS, cli, python, row_of, without_clocks

import dino_envs


def interrupted(agents, **arguments):
    """Leave a journal with every shard, by failing to write the result."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("dino_envs.arena.match.summarise", lambda *_, **__: 1 / 0)
        dino_envs.tournament(DOMINANCE, agents, 480, journal="journal", **arguments)
    return sorted(Path("journal").glob("*/*.json"))


@pytest.mark.parametrize("agent", ["sample_agents:FromFile", "live"])
def test_a_journal_is_dropped_when_the_agent_plays_otherwise(agent):
    def agents():
        return [sample_agents.FromFile(dino_envs.game(DOMINANCE)) if agent == "live" else agent, "greedy"]

    Path("weights.txt").write_text("expert")
    assert len(interrupted(agents())) == 4
    Path("weights.txt").write_text("random")
    resumed = dino_envs.tournament(DOMINANCE, agents(), 480, journal="journal")
    assert without_clocks(resumed) == without_clocks(dino_envs.tournament(DOMINANCE, agents(), 480))


def test_a_journal_is_used_when_the_agent_plays_the_same_but_not_where_it_is_damaged():
    shards = interrupted([sample_agents.Watcher(), "greedy"])
    shards[1].write_text(shards[1].read_text().replace("[0.0, 1.0]", "[1.0, 0.0]"))
    watcher = sample_agents.Watcher()
    resumed = dino_envs.tournament(DOMINANCE, [watcher, "greedy"], 480, journal="journal")
    assert sum(context.first.sum() for context in watcher.contexts) == 3 * 120  # two checks, one replayed
    assert without_clocks(resumed) == without_clocks(
        dino_envs.tournament(DOMINANCE, [watcher, "greedy"], 480)
    )


def test_a_forfeit_is_never_kept_and_never_costs_the_journal():
    assert not interrupted({"it": sample_agents.Raises(), "greedy": "greedy"})
    agent = sample_agents.First()
    kept = interrupted([agent, "greedy"])
    agent.act = sample_agents.Raises().act
    assert (
        dino_envs.tournament(DOMINANCE, [agent, "greedy"], 480, journal="journal").forfeits[0].episodes == 480
    )
    assert kept and all(shard.exists() for shard in kept)


def test_an_agent_can_name_its_weights():
    Path("weights.txt").write_text("greedy")
    result = dino_envs.tournament(DOMINANCE, ["sample_agents:FromFile:declare=true", "random"], 2)
    assert result.agents[0]["sha256"] == hashlib.sha256(b"greedy").hexdigest()
    with pytest.raises(dino_envs.UserError, match="changed while it played"):
        dino_envs.tournament(DOMINANCE, ["sample_agents:FromFile:declare=true:scribble=true", "random"], 2)


class Wrapper:
    def __init__(self):
        self.inner = dino_envs.make_agent("greedy", GIGANTOSAURUS)

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def act(self, observation, action_mask):
        return action_mask.argmax(axis=1)


def test_only_the_baseline_itself_is_booked_as_the_baseline():
    patched, real = (dino_envs.make_agent("greedy", GIGANTOSAURUS) for _ in range(2))
    patched.act = Wrapper().act
    for agent, anchor in [(Wrapper(), None), (patched, None), (real, "greedy-v0")]:
        assert dino_envs.tournament(GIGANTOSAURUS, [agent, "random"], 2, max_turns=9).anchor == anchor
    for name, agent in {None: Wrapper(), "champion": sample_agents.First()}.items():
        dino_envs.evaluate(agent, "gigantosaurus-2p", name=name, episodes=2, out=f"results/{name}.json")
    assert cli("leaderboard").code == 0
    page = Path("leaderboard/leaderboard.md").read_text()
    assert "| Wrapper |" in page and "| champion (not the built-in agent) |" in page


def test_a_factory_cannot_change_the_rules():
    def shortens_the_game(game):
        game.template["max_turns"] = 1
        return sample_agents.First()

    dino_envs.register_agent("shortener", shortens_the_game)
    assert row_of(dino_envs.tournament(GIGANTOSAURUS, ["shortener", "expert"], 10), "shortener").score == 0


setting = contextvars.ContextVar("setting", default="unset")


class Observer(sample_agents.First):
    def act(self, observation, action_mask):
        modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")
        self.saw, self.thread = (*modes, setting.get()), threading.current_thread()
        return super().act(observation, action_mask)


def on_main_thread(work):
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("this runner does not use the main thread")
    return work()


def on_another_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


@pytest.mark.parametrize("where", [on_main_thread, on_another_thread])
def test_an_agent_runs_with_its_callers_state(where):
    agent = Observer()

    def play():
        setting.set("set")
        with torch.inference_mode(), torch.autocast("cpu"):
            dino_envs.tournament(DOMINANCE, [agent, "random"], 2)

    where(play)
    assert agent.saw == (False, True, True, "set")
    assert (agent.thread is threading.main_thread()) == (where is on_main_thread and os.name == "posix")


class Sleeper:
    def act(self, observation, action_mask):
        try:
            time.sleep(20)
        except Exception:
            return action_mask.argmax(axis=1)


@pytest.mark.parametrize("where", [on_main_thread, on_another_thread])
def test_a_long_sleep_is_timed_out_beside_another_timed_agent(where):
    result = where(
        lambda: dino_envs.tournament(DOMINANCE, [Sleeper(), sample_agents.First()], 2, timeout=0.2)
    )
    assert [(row.agent, row.cause[:4]) for row in result.forfeits] == [("Sleeper", "hung")]


def test_rows_without_a_context_draw_apart():
    from dino_envs.agents import baselines
    from dino_envs.engine.chance import below

    drawn = []

    def kernel(rows, template, questions, actions):
        generators = questions.keys.copy()
        drawn.extend([below(generators[row : row + 1], 2**30) for _ in range(4)] for row in range(rows))
        actions[:] = 0

    t = dino_envs.make_batch(DOMINANCE, 50).reset(seed=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(baselines, "script_kernel", lambda *_: kernel)
        dino_envs.make_agent("greedy", DOMINANCE, 0).act(t.observation, t.action_mask)
    assert len(np.unique(drawn)) == 200


@pytest.mark.slow
def test_a_factory_in_a_script_plays_on_workers():
    done = python("""
import dino_envs
print("top")
class Mine:
    def act(self, observation, action_mask):
        return action_mask.argmax(axis=1)
for jobs in (1, 2):
    print(repr(dino_envs.tournament("dominance-v0", ["__main__:Mine", "random"], 240, jobs=jobs)))
""")
    top, one, two = done.stdout.splitlines()
    assert (top, one) == ("top", two)
