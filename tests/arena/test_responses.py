"""The response search, against best responses that are worked out exactly."""

import contextlib
import functools
import json
from pathlib import Path

import egg_race
import numpy as np
import pytest
import sample_agents
from support import DOMINANCE, GIGANTOSAURUS, cli, random_steps

import dino_envs
from dino_envs.exploitability.agent import ResponseAgent

EGG_RACE = "egg-race-v0"
SMALL_BOARD = {"size": 5, "match": False}
MOST_POSITIONS = 100


class TooLarge(Exception):
    pass


class Exact:
    """Enumerates all that can follow a position. `victim_policy` gives the odds of each action in a state."""

    def __init__(self, game, victim_policy, seat):
        self.game, self.victim_policy, self.seat = game, victim_policy, seat
        self._known = {}

    def after(self, state, action):
        return self.game.step(state, [action])[0]

    def value(self, state, choose=None):
        """The seat's share of the win if it plays `choose(state)`, or by default as well as possible."""
        key = int(self.game.key(state)[0]), choose
        if key not in self._known:
            self._known[key] = self._worked_out(state, choose)
        return self._known[key]

    def _worked_out(self, state, choose):
        if len(self._known) > MOST_POSITIONS:
            raise TooLarge
        if self.game.done(state)[0]:
            return self.game.shares(state)[0, self.seat]
        if state["player"][0] != self.seat:
            odds = self.victim_policy(state)
            return sum(odds[each] * self.value(self.after(state, each), choose) for each in odds.nonzero()[0])
        actions = [choose(state)] if choose else self.game.legal_actions(state)[0].nonzero()[0]
        return max(self.value(self.after(state, action), choose) for action in actions)


def move_of(agent, game, state):
    return int(agent.act(game.observe(state), game.legal_actions(state))[0])


def always(agent, game):
    return lambda state: np.eye(game.num_actions)[move_of(agent, game, state)]


def egg_positions(game):
    states = game.initial(egg_race.EGGS, seed=0)
    states["eggs"] = np.arange(1, egg_race.EGGS + 1)
    return states


@pytest.mark.parametrize("epsilon", [0, *(pytest.param(each, marks=pytest.mark.slow) for each in (0.5, 1))])
def test_in_the_egg_race_it_gets_the_exact_best_responses_value(epsilon):
    class Perfect:
        def act(self, observation, action_mask):
            return np.maximum(observation.argmax(axis=1) % 4, 1) - 1

    game = dino_envs.game(EGG_RACE)
    dino_envs.register_agent(f"perfect-{int(10 * epsilon)}", Perfect)
    victim = dino_envs.make_agent(f"perfect-{int(10 * epsilon)}:epsilon={epsilon}", EGG_RACE)

    def victim_policy(state):
        mask = game.legal_actions(state)[0]
        return (1 - epsilon) * always(Perfect(), game)(state) + epsilon * mask / mask.sum()

    response = ResponseAgent(game, victim, simulations=1500)
    assert response.is_deterministic == (epsilon == 0)
    states = egg_positions(game)
    moves = response.act(game.observe(states), game.legal_actions(states))

    def choose(state):
        return moves[state["eggs"][0] - 1]

    exact = Exact(game, victim_policy, seat=0)
    best = [exact.value(state[None]) for state in states]
    assert min(best) < 1 == max(best)
    assert [exact.value(state[None], choose) for state in states] == pytest.approx(best, abs=0.01)


def late_positions(game, victim, count):
    """Positions of random play that can be enumerated, and where the choice matters, with their values."""
    found = []
    for step in random_steps(dino_envs.make_batch(game.id, 256, **game.options), 60):
        empty_cells = (step.observation[..., :4].sum(axis=3) == 0).sum(axis=(1, 2))
        for state in game.sample(step.observation[empty_cells <= 4], seed=0):
            exact = Exact(game, always(victim, game), seat=0)
            actions = game.legal_actions(state[None])[0].nonzero()[0]
            with contextlib.suppress(TooLarge):
                values = [exact.value(exact.after(state[None], action)) for action in actions]
                if min(values) < max(values):
                    found.append((state[None], max(values)))
            if len(found) == count:
                return found
    raise AssertionError("too few late positions")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sample_agents:First", "champion-v1"])
def test_in_late_dominance_positions_it_gets_the_exact_value(name):
    game = dino_envs.game(DOMINANCE, **SMALL_BOARD)
    victim = dino_envs.make_agent(name, DOMINANCE, **SMALL_BOARD)
    choose = functools.partial(move_of, ResponseAgent(game, victim, simulations=2000), game)
    for state, best in late_positions(game, victim, 12):
        assert Exact(game, always(victim, game), seat=0).value(state, choose) == best


@pytest.mark.slow
def test_its_move_follows_from_its_own_observation_and_key_alone():
    game = dino_envs.game(GIGANTOSAURUS)
    *_, step = random_steps(dino_envs.make_batch(GIGANTOSAURUS, 24), 6)
    context = dino_envs.Contexts(24, 2).next(step.player, step.episode)
    victim = dino_envs.make_agent("greedy", GIGANTOSAURUS)
    together = ResponseAgent(game, victim, 8).act(step.observation, step.action_mask, context)
    own = dino_envs.Context(*(field[12:] for field in context))
    apart = ResponseAgent(game, victim, 8).act(step.observation[12:], step.action_mask[12:], own)
    assert (together[12:] == apart).all()


def test_it_beats_a_live_agent_in_episodes_that_are_kept():
    found = dino_envs.exploit(sample_agents.First(), EGG_RACE, episodes=20, out="found")
    assert found.method == "search" and found.best_response["score"] == 1 and len(found.records) == 20
    assert dino_envs.load_result("found/search.json").replay(19) == found.replay(19)


def test_a_victim_that_fails_forfeits():
    found = dino_envs.exploit(sample_agents.Raises(), EGG_RACE, episodes=4, simulations=2)
    assert found.best_response["score"] == 1 and found.forfeits and "Inside the search" in str(found)


def test_the_victims_memory_of_real_episodes_is_left_alone():
    class Counter:
        def __init__(self):
            self.memory, self.counts = dino_envs.Memory(1, np.int64), {}

        def act(self, observation, action_mask, context):
            counts = self.memory.read(context) + 1
            self.memory.write(context, counts)
            self.counts |= dict(zip(context.id.tolist(), counts[:, 0].tolist()))
            return np.zeros(len(action_mask), np.int64)

    victim = Counter()
    found = dino_envs.exploit(victim, EGG_RACE, episodes=2, simulations=4)
    for episode in found.records:
        seat = episode.lineup.index(1)
        seat_id = dino_envs.Contexts(1, 2, found.seed, unique_episodes=True).next(seat, episode.number).id
        assert victim.counts[int(seat_id[0])] == len(episode.actions[seat::2])


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("--method search --steps 10", "'steps' is for training"),
        ("--method search --resume", "resume is for training"),
        ("--method ppo --simulations 10", "no effect on PPO"),
        ("--method dqn", "search"),
        ("--simulations 1000000", "100,000"),
    ],
)
def test_what_a_method_would_ignore_is_refused(arguments, cause):
    done = cli("exploit", "random", "--env", DOMINANCE, *arguments.split())
    assert done.code == 2 and cause in done.err and not Path("runs").exists()


@pytest.mark.slow
def test_without_a_method_both_run_and_the_higher_is_reported():
    brief = ["--steps", 60, "--set", "num_envs=2", "--set", "threads=1", "--set", "evaluation.episodes=2"]
    done = cli("exploit", "greedy", "--env", DOMINANCE, *brief, "--episodes", 10, "--simulations", 4)
    by_ppo, by_search = (
        json.loads(Path("runs/exploit", file).read_text())["best_response"]["score"]
        for file in ("tournament.json", "search.json")
    )
    assert by_search > by_ppo and f"The best response scores {by_search:.3f}" in done.out


@pytest.mark.slow
def test_it_beats_the_champion_in_dominance():
    found = dino_envs.exploit("champion-v1", DOMINANCE, method="search", episodes=30)
    assert found.deterministic and found.best_response["score"] >= 0.85


def test_a_victim_that_fails_inside_the_search_is_an_error():
    class Fussy:
        def act(self, observation, action_mask):
            if len(observation) > 32:
                raise MemoryError("too many rows")
            return action_mask.argmax(axis=1)

    with pytest.raises(dino_envs.UserError, match="MemoryError: too many rows"):
        dino_envs.exploit(Fussy(), "dominance-v0", episodes=20, simulations=32, options={"size": 5})
