"""The games in words."""

import re
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DOMINANCE, GAMES, GIGANTOSAURUS, MEMORY_TASK, cli, row_of, seeds

import dino_envs

SHORT = {DOMINANCE: {"size": 5, "match": False}, GIGANTOSAURUS: {"max_turns": 8}}


def last_listed(prompt):
    listed = prompt.partition("Legal moves:")[2].partition("\n\n")[0]
    move = listed.rpartition(": ")[2] if ": " in listed else listed.split()[-1]
    return f"Hmm, let me think.\nMove: **{move}**"


@pytest.mark.parametrize("env_id", GAMES)
def test_it_plays_what_it_is_told_singly_or_in_batches(env_id):
    class Last:
        def act(self, observation, action_mask):
            return action_mask.shape[1] - 1 - action_mask[:, ::-1].argmax(axis=1)

    game, sizes = dino_envs.game(env_id, **SHORT[env_id]), []

    def all_at_once(prompts):
        sizes.append(len(prompts))
        return list(map(last_listed, prompts))

    agents = (
        Last(),
        dino_envs.TextAgent(last_listed, game),
        dino_envs.TextAgent(all_at_once, game, batched=True),
    )
    results = [
        dino_envs.tournament(env_id, {"it": each, "random": "random"}, 6, **SHORT[env_id]) for each in agents
    ]
    assert results[0].data["records"] == results[1].data["records"] == results[2].data["records"]
    assert max(sizes) > 2 and "random_moves" not in row_of(results[1], "it")


def test_it_asks_again_then_plays_at_random_and_the_result_counts_that():
    prompts = []
    agent = dino_envs.TextAgent(lambda prompt: prompts.append(prompt) or "Good luck!", DOMINANCE, attempts=2)
    result = dino_envs.evaluate(agent, "dominance-2p-v0", episodes=2, out="text.json")
    row = row_of(result, "TextAgent")
    assert result.valid and row.random_moves == row.moves == len(prompts) / 2 == agent.random_moves
    assert 'You replied "Good luck!"' in prompts[1] and "You replied" not in prompts[0]
    assert dino_envs.verify("text.json")["episodes"] == 8


@pytest.mark.parametrize("empty", [None, "", " \n"])
def test_an_empty_reply_costs_one_attempt_of_its_own_row(empty):
    asked = []

    def reply(prompts):
        asked.append(prompts)
        return ["Move: a1", empty, "Move: c1"] if len(asked) == 1 else ["Move: b1"]

    t = dino_envs.make_batch(DOMINANCE, 3).reset()
    agent = dino_envs.TextAgent(reply, DOMINANCE, batched=True)
    assert agent.act(t.observation, t.action_mask).tolist() == [0, 1, 2]
    assert agent.random_moves == 0 and "Your reply was empty" in asked[1][0]


def test_a_reply_that_is_no_text_is_the_programs_fault():
    t = dino_envs.make_batch(DOMINANCE, 1).reset()
    agent = dino_envs.TextAgent(lambda prompt: {"content": "Move: a1"}, DOMINANCE)
    with pytest.raises(dino_envs.UserError, match="should be text"):
        agent.act(t.observation, t.action_mask)


@pytest.mark.slow
def test_its_time_limit_is_for_each_move():
    def play(seconds, episodes, timeout):
        agent = dino_envs.TextAgent(lambda prompt: time.sleep(seconds) or "end turn", GIGANTOSAURUS)
        return dino_envs.tournament(GIGANTOSAURUS, [agent, "random"], episodes, max_turns=1, timeout=timeout)

    assert not play(0.02, 120, timeout=1).forfeits  # 60 moves in one call
    assert "timeout" in play(30, 2, timeout=0.1).forfeits[0].cause


@pytest.mark.parametrize(("seed", "players", "recall"), [(0, 2, True), (1, 3, False)])
def test_a_prompt_leaks_nothing_that_its_seat_cannot_see(seed, players, recall):
    assert_no_leak(seed, players, recall)


@pytest.mark.slow
@given(seeds, st.integers(2, 4), st.booleans())
def test_no_prompt_leaks_in_many_games(seed, players, recall):
    assert_no_leak(seed, players, recall)


def assert_no_leak(seed, players, recall):
    """Two worlds differ in every token that nobody has turned over, and in the dice to come."""
    options = MEMORY_TASK | {"recall": recall, "players": players}
    batch, generator = dino_envs.make_batch(GIGANTOSAURUS, 1, **options), np.random.default_rng(seed)
    game, t, states = batch.game, batch.reset(seed), []
    for _ in range(40):
        states.append(batch.live.states.copy())
        t = batch.step((t.action_mask * generator.uniform(1, 2, (1, 10))).argmax(axis=1))
    states = np.concatenate(states).view(game.spec.dtype)
    unturned = [bit for bit in range(32) if (states["face_down"] >> bit & 1).all()]
    others, moved = states.copy(), dict(zip(unturned, np.roll(unturned, 1 + seed % 5).tolist()))
    for field in ("items", "bullies"):
        others[field] = sum((states[field] >> bit & 1) << moved.get(bit, bit) for bit in range(32))
    assert (game.key(others) != game.key(states)).all()

    def told(world):
        prompts, contexts, words = [], dino_envs.Contexts(1, players), game.spec.words
        agent = dino_envs.TextAgent(lambda prompt: prompts.append(prompt) or "end turn", game)
        for step in range(len(world) - 1):
            state = world[step : step + 1]
            agent.act(game.observe(state), game.legal_actions(state), contexts.next(state["player"], 0))
            prompts += [game.describe(state[0]), *words.narrate(state[0], 0, world[step + 1])]
        return prompts

    assert told(states) == told(others)
    assert any("was turned up" in prompt for prompt in told(states)) or len(unturned) > 26


def test_a_prompt_has_the_rules_the_news_the_position_and_the_moves():
    env, prompts, contexts = dino_envs.make(DOMINANCE), [], dino_envs.Contexts(1, 2)
    agent = dino_envs.TextAgent(lambda prompt: prompts.append(prompt) or "c1", env.game)
    env.reset(options={"setup": {"moves": [0, 1]}})
    for moves in ([2, 0, 8], []):
        seen = env.last()[0]
        agent.act(seen["observation"][None], seen["action_mask"][None], contexts.next([0], [0]))
        for move in moves:
            env.step(move)
    assert "5 in a line win" in prompts[0] and "Since" not in prompts[0]
    assert "The plants placed on c1.\nThe ceratops placed on a1, b2." in prompts[1]
    assert (
        "player_0 places tyrannosaurs" in prompts[1]
        and " 1 C P P . ." in prompts[1]
        and "Legal moves: a1 d1" in prompts[1]
    )


def test_the_terminal_has_the_rules_the_factions_and_the_board_that_won():
    line = "PPP..../CCC..../T....../W....../......./......./....... turn=ceratops tiles=1 game=1 points=0,0"
    line = line.replace("PPP....", "PPP.PP.").replace("W....../.......", "W....../......P")
    out = cli("play", DOMINANCE, "--terminal", "--position", line, typed="help\n").out
    assert "player_1 (expert): ceratops on d2\n  The ceratops win game 1, and player_1 scores 2." in out
    assert " 2 C C C C . . ." in out and "player_1 (expert): plants on" in out and "3 in a line win" in out


def test_the_terminal_tells_the_others_rolls_and_flips():
    out = cli("play", GIGANTOSAURUS, "--terminal", "--seed", 1, typed="0\n" * 12).out
    assert re.search(r"player_1 rolls [12]\.", out) and "rolls Gigantosaurus, who goes to space" in out
    assert re.search(r"flip slot 1\n  It is an item of player_1.\n  player_1 takes an item", out)
