"""The games as prompts and replies, and as transcripts."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from support import DOMINANCE, GAMES, GIGANTOSAURUS, MEMORY_TASK, any_game, cli, seeds

import dino_envs


def some_move(info, random):
    return f"Move: {random.choice(list(info['moves'].values()))}"


@settings(max_examples=15)
@given(any_game, seeds)
def test_it_plays_the_single_seat_views_episode_with_a_text_agents_prompts(game, seed):
    env_id, options = game
    options["max_turns" if env_id == GIGANTOSAURUS else "opening"] = 25 if env_id == GIGANTOSAURUS else 2
    env = dino_envs.make_text(env_id, opponent="greedy", **options)
    seat = gymnasium.make(f"dino/{env_id}", opponent="greedy", **options)
    sent, random, contexts = [], np.random.default_rng(seed), dino_envs.Contexts(1, 4)

    def reply(prompt):
        sent.append((prompt, some_move(info, random)))
        return sent[-1][1]

    agent = dino_envs.TextAgent(reply, env.game)
    (prompt, info), (observation, _), is_over = env.reset(seed=seed), seat.reset(seed=seed), False
    while not is_over:
        (action,) = agent.act(observation[None], seat.action_masks()[None], contexts.next(info["seat"], 0))
        assert sent[-1][0] == prompt
        prompt, *outcome, info = env.step(sent[-1][1])
        observation, *expected, _ = seat.step(action)
        assert outcome == expected and np.array_equal(info["observation"], observation)
        assert info["action"] == action and not info["unreadable"]
        is_over = any(outcome[1:])
    assert prompt.endswith("The episode is over.") and not info["moves"]


def test_prompts_with_a_context_are_those_of_play_whoever_moves():
    batch, sent = dino_envs.make_batch(GIGANTOSAURUS, 2), []
    player = dino_envs.TextAgent(lambda prompt: sent.append(prompt), batch.game, attempts=1)
    onlooker, contexts, t = dino_envs.TextAgent(str, batch.game), dino_envs.Contexts(2, 2), batch.reset(0)
    for _ in range(30):
        seen = t.observation, t.action_mask, contexts.next(t.player, t.episode)
        previews = [agent.prompts(*seen) for agent in (onlooker, onlooker, player)]
        t = batch.step(player.act(*seen))
        assert previews == [sent[-2:]] * 3
    assert sum("Since you were last to move" in prompt for prompt in sent) > 50


@pytest.mark.parametrize("options", [{}, {"players": 4}, {"reward": "points"}])
@pytest.mark.parametrize("reply", ["", None, "Move: z99", "<think>Move: a1"])
def test_an_unreadable_reply_forfeits(reply, options):
    env = dino_envs.make_text(DOMINANCE, **options)
    env.reset(seed=0)
    _, reward, terminated, truncated, info = env.step(reply)
    assert (reward, terminated, truncated) == (-1, True, False) and info["unreadable"] and info["forfeit"]
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step("Move: a1")


def test_with_more_attempts_it_asks_again_as_a_text_agent_does():
    env, sent = dino_envs.make_text(DOMINANCE, attempts=3), []
    prompt, info = env.reset(seed=0)
    agent = dino_envs.TextAgent(lambda prompt: sent.append(prompt) or "Hm", env.game)
    agent.act(info["observation"][None], info["action_mask"][None])
    steps = [env.step("Hm") for _ in range(3)]
    assert [prompt, steps[0][0], steps[1][0]] == sent
    assert [(step[1], step[2], step[4]["unreadable"]) for step in steps] == [(0, False, True)] * 2 + [
        (-1, True, True)
    ]


def test_each_game_of_a_group_is_the_single_game_of_its_seed():
    """`expert` has a memory here, which the games of one seed must not share."""
    arguments = {"opponent": ["expert", "expert:epsilon=0.3"], "max_turns": 80, "players": 3, **MEMORY_TASK}
    group_seeds = [3, 3, 3, 4]
    group = dino_envs.make_text(GIGANTOSAURUS, 4, **arguments)
    singles = [dino_envs.make_text(GIGANTOSAURUS, **arguments) for _ in group_seeds]
    prompts, infos = group.reset(seed=group_seeds)
    assert prompts == [env.reset(seed=seed)[0] for env, seed in zip(singles, group_seeds)]
    assert prompts[0] == prompts[1]
    random, is_over = np.random.default_rng(0), np.zeros(4, bool)
    while not is_over.all():
        replies = [None if over else some_move(info, random) for info, over in zip(infos, is_over)]
        prompts, rewards, terminated, truncated, infos = group.step(replies)
        for row in np.flatnonzero(~is_over):
            assert singles[row].step(replies[row])[:4] == (
                prompts[row],
                rewards[row],
                terminated[row],
                truncated[row],
            )
        assert not rewards[is_over].any()
        is_over = terminated | truncated


def test_bad_replies_or_seeds_move_no_game():
    group = dino_envs.make_text(DOMINANCE, 2, seat=0)
    group.reset(seed=0)
    for call in (lambda: group.step(["a1", 3]), lambda: group.step("a1"), lambda: group.reset(seed=[1])):
        with pytest.raises(dino_envs.UserError):
            call()
    assert [info["action"] for info in group.step(["a1", "a1"])[4]] == [0, 0]


@pytest.mark.parametrize("env_id", GAMES)
def test_transcripts_hold_the_prompts_that_were_sent_and_replies_that_read_back(env_id):
    game, sent = dino_envs.game(env_id, **({"max_turns": 40} if env_id == GIGANTOSAURUS else {})), []
    agent = dino_envs.TextAgent(lambda prompt: sent.append(prompt), game, attempts=1)
    arrays = dino_envs.export_games(env_id, [agent], 1, out="games.JSONL", options=game.options)
    lines = [json.loads(line) for line in Path("games.JSONL").read_text().splitlines()]
    assert [line["messages"][0]["content"] for line in lines] == sent
    replies = iter(line["messages"][1]["content"] for line in lines)
    again = dino_envs.export_games(
        env_id, [dino_envs.TextAgent(lambda _: next(replies), game)], 1, options=game.options
    )
    assert again["action"].tolist() == arrays["action"].tolist() == [line["action"] for line in lines]
    assert "random_moves" not in json.loads(str(again["metadata"]))
    assert [line["return"] for line in lines] == arrays["rewards"].sum(axis=0)[arrays["seat"]].tolist()


def test_other_transcripts_are_moved_aside_and_so_are_other_files():
    export = ["export", DOMINANCE, "greedy", "--episodes", 2, "--out", "games.jsonl"]
    assert [cli(*export, "--seed", seed).code for seed in (0, 0, 1)] == [0] * 3
    assert sorted(file.name for file in Path().glob("games*")) == ["games.jsonl", "games.jsonl.old-1"]
    Path("games.jsonl").write_text('{"mine": 1}\n')
    assert "moved to games.jsonl.old-2" in cli(*export).err


def test_a_game_without_words_does_not_claim_that_nothing_has_changed():
    import egg_race  # noqa: F401

    env = dino_envs.make_text("egg-race-v0", seat=0)
    first, _ = env.reset(seed=0)
    second, *_ = env.step("Move: 0")
    assert second != first and "changed" not in second


def test_gymnasiums_vector_environment_stacks_the_infos():
    games = gymnasium.vector.SyncVectorEnv([lambda: dino_envs.make_text(DOMINANCE, seat=0)] * 2)
    games.reset(seed=0)
    assert games.step(("Move: d4", "No idea."))[4]["action"].tolist() == [24, -1]


@pytest.mark.parametrize("reply", ["Move: `end_turn`", r"Move: end\_turn", "END-TURN", "Move: _end turn_"])
def test_joined_words_are_read_as_the_move(reply):
    assert dino_envs.read_move(reply, {0: "end turn", 1: "flip slot 0"}) == 0
