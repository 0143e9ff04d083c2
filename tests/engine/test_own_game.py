"""A game that is written by following the docs gets everything, with no change to the package."""

from pathlib import Path

import egg_race
import gymnasium
import pettingzoo
import pytest
from pettingzoo.test import api_test
from support import ROOT, python, random_steps, row_of

import dino_envs

ENV = "egg-race-v0"


def test_it_is_the_game_in_the_docs():
    assert Path(egg_race.__file__).read_text() in (ROOT / "docs/new-game.md").read_text()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo")
def test_it_gets_the_environments():
    api_test(pettingzoo.make("aec", f"dino/{ENV}", players=3))
    assert sum(t.terminated.sum() for t in random_steps(dino_envs.make_batch(ENV, 10), 30)) > 30
    assert gymnasium.make(f"dino/{ENV}").reset(seed=0)[1]["action_mask"].all()


@pytest.mark.slow
def test_tree_search_solves_it():
    game = dino_envs.game(ENV)
    states = game.initial(20, seed=0)
    states = states[states["eggs"] % 4 != 0]
    actions = dino_envs.make_agent("mcts:3000", ENV, 0).act(game.observe(states), game.legal_actions(states))
    assert (actions + 1 == states["eggs"] % 4).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "trainer", ["ppo: {opponents: self, rollout_steps: 16, batch_size: 128}", "algorithm: alphazero"]
)
def test_it_can_be_learned(trainer):
    Path("c.yaml").write_text(
        f"env: {ENV}\nsteps: 15000\nnum_envs: 64\nthreads: 1\n"
        f"learning_rate: 1e-2\nnetwork: {{width: 32}}\n{trainer}"
    )
    folder = dino_envs.train("c.yaml", "run", quiet=True)
    assert row_of(dino_envs.tournament(ENV, [folder, "random"], 200), "run").score > 0.85


@pytest.mark.slow
def test_it_reaches_worker_processes_even_from_a_bare_script():
    script = (
        Path(egg_race.__file__).read_text()
        + f"""
import dino_envs
print(repr(dino_envs.tournament({ENV!r}, ["mcts:50", "random"], 240, jobs=2)))
"""
    )
    here = repr(dino_envs.tournament(ENV, ["mcts:50", "random"], 240))
    assert python(script).stdout.strip() == here and "'mcts:50': score 0.9" in here


def test_a_missing_baseline_is_explained():
    with pytest.raises(ValueError, match="has no greedy"):
        dino_envs.make_agent("greedy", ENV)
