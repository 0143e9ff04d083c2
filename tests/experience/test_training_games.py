"""`TrainingGames` gives the episodes of `make_batch`, with opponents seated, paired seat by seat."""

import copy
import pickle
from collections import Counter

import numpy as np
import pytest
import torch
from support import DOMINANCE, GIGANTOSAURUS, MEMORY_TASK

import dino_envs
from dino_envs import TrainingGames, UserError
from dino_envs.policies.state_trees import flatten_state, unflatten_state

SHORT = {"size": 5, "match": False}
SMALL_NETWORK = {"width": 8, "depth": 1, "features": False}


def some_actions(step):
    """Legal, varied, and a function of the decision alone."""
    preferences = (step.key[:, None] >> torch.arange(step.action_mask.shape[1]) % 50) % 97 + 1
    return (preferences * step.action_mask).argmax(dim=1)


def play(games, steps):
    seen = [games.current()]
    for _ in range(steps):
        seen.append(games.step(some_actions(seen[-1])))
    return seen


def future(games, steps=30):
    seen = play(games, steps)[1:]
    return [
        torch.cat([getattr(step, name) for step in seen]) for name in ("observation", "player", "rewards")
    ]


def assert_equal(first, second):
    assert len(first) == len(second) and all(map(torch.equal, first, second))


def started(env_id=DOMINANCE, num_envs=16, **arguments):
    games = TrainingGames(env_id, num_envs, seed=0, **arguments)
    games.reset()
    return games


class Recorder:
    """Plays as the agent that it wraps, but has to be asked on the host."""

    def __init__(self, agent):
        self.agent, self.calls = agent, []

    def act(self, observation, action_mask, context):
        self.calls.append(context)
        return self.agent.act(observation, action_mask, context)


def paired_by_hand(batch, steps):
    """From the batch's own steps: each seat's decisions, with what it received until its next one."""
    t, waiting, found = batch.reset(seed=0), {}, []
    for step in steps[:-1]:
        actions = some_actions(step).numpy()
        for row, seat in enumerate(t.player):
            waiting[row, seat] = [t.observation[row], t.action_mask[row], actions[row], 0.0]
        t = batch.step(actions)
        for (row, seat), decision in sorted(waiting.items()):
            decision[3] += t.rewards[row, seat]
            if t.done[row] or t.player[row] == seat:
                seen = t.final_observation[row, seat] if t.done[row] else t.observation[row]
                mask = t.action_mask[row] * (not t.done[row]) | t.truncated[row]
                sequel = seen, mask, t.terminated[row], t.truncated[row]
                found.append((*waiting.pop((row, seat)), *sequel, row, seat))
    return [np.array(column) for column in zip(*found)]


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        (DOMINANCE, {"players": 3, **SHORT}),
        (DOMINANCE, {"size": 5, "reward": "points", "players": "any"}),
        (GIGANTOSAURUS, {"players": 4, "max_turns": 12, "reward": "points"}),
    ],
    ids=str,
)
def test_in_self_play_the_transitions_are_those_of_the_batch(env_id, options):
    games = started(env_id, 5, transitions=True, **options)
    steps = play(games, 40)
    early = games.transitions()
    steps += play(games, 80)[1:]
    found = [torch.cat(columns) for columns in zip(early, games.transitions())]
    expected = paired_by_hand(dino_envs.make_batch(env_id, 5, **options), steps)
    assert (expected[6] | expected[7]).any() and expected[3].any()
    for name, ours, theirs in zip(dino_envs.Transitions._fields, found, expected):
        assert np.array_equal(ours.numpy(), theirs), name
    assert len(games.transitions().action) == 0


def test_an_ending_on_the_opponents_move_pays_the_learners_last_decision():
    games = started(opponents="greedy", transitions=True, **SHORT)
    steps = play(games, 60)
    done = games.transitions()
    assert len(done.action) == 60 * 16
    assert (done.reward[~done.terminated] == 0).all()
    assert (done.reward[done.terminated] == -1).float().mean() > 0.8
    score, episodes = games.scores()["greedy"]
    assert episodes == sum(int(step.done.sum()) for step in steps) == done.terminated.sum()
    assert score == pytest.approx((done.reward[done.terminated].mean().item() + 1) / 2)
    assert games.scores() == {}


@pytest.mark.parametrize(
    ("env_id", "name", "options"),
    [(DOMINANCE, "greedy", SHORT), (GIGANTOSAURUS, "expert", MEMORY_TASK | {"max_turns": 60})],
    ids=["greedy", "expert with its memory"],
)
def test_a_script_plays_the_same_in_the_kernel_as_when_it_is_asked(env_id, name, options):
    asked = Recorder(dino_envs.make_agent(name, env_id, players=3, **options))
    futures = [future(started(env_id, opponents=each, players=3, **options), 90) for each in (name, asked)]
    assert_equal(*futures)
    ids, first = (np.concatenate([call[field] for call in asked.calls]) for field in (0, 1))
    assert first.sum() == len(set(ids.tolist())) > 2 * 16


@pytest.mark.parametrize("memory", [0, 4])
def test_a_policy_plays_the_same_in_tensors_as_when_it_is_asked(memory):
    policy = dino_envs.Policy.build(DOMINANCE, SMALL_NETWORK | {"memory": memory}, seed=0, **SHORT)
    torch.nn.init.normal_(policy.network.policy_head.weight)
    asked = Recorder(dino_envs.PolicyAgent(policy))
    assert_equal(*(future(started(opponents=each, **SHORT)) for each in (policy, asked)))


def test_opponents_are_drawn_by_weight_and_change_only_with_the_episode():
    games = started(num_envs=2000, opponents={"Self": 1, "random": 3, "greedy": 0}, **SHORT)
    alone = (games.state_dict()["seats"] == -1).all(dim=1)
    assert alone.float().mean() == pytest.approx(0.25, abs=0.03)
    games.set_opponents("greedy")
    play(games, 50)
    scores = games.scores()
    assert scores["random"][1] == (~alone).sum() and scores["greedy"][1] > 2000
    games.set_opponents(["greedy"])
    assert [member["name"] for member in games.state_dict()["opponents"]["members"]] == ["greedy"]


def test_the_learner_sits_in_every_seat_equally_often():
    seats = Counter(started(num_envs=1500, opponents="random", players=3, **SHORT).current().player.tolist())
    assert all(abs(seats[seat] - 500) < 70 for seat in range(3))


def test_under_symmetries_the_same_games_are_seen_turned():
    plain, turned = (started(symmetries=each, transitions=True, **SHORT) for each in (False, True))
    symmetries = plain.game.symmetries
    for _ in range(30):
        chosen = turned.symmetry().numpy()
        seen = symmetries.of_observations(plain.current().observation.numpy(), chosen)
        assert np.array_equal(turned.current().observation, seen)
        actions = some_actions(turned.current())
        step, turned_step = plain.step(symmetries.actions[chosen, actions]), turned.step(actions)
        last = symmetries.of_observations(plain.final_observation(step)[:, 1].numpy(), chosen)
        assert np.array_equal(turned.final_observation(turned_step)[:, 1], last)
    done = turned.transitions()
    assert len(set(chosen)) > 1 and done.terminated.any()
    assert done.action_mask.gather(1, done.action[:, None]).all()


def mixed_games():
    policy = dino_envs.Policy.build(GIGANTOSAURUS, SMALL_NETWORK | {"memory": 4}, seed=0)
    torch.nn.init.normal_(policy.network.policy_head.weight, generator=torch.Generator().manual_seed(0))
    opponents = [("self", 1), ("expert", 1), (policy, 1)]
    options = MEMORY_TASK | {"players": 3, "max_turns": 40}
    return TrainingGames(
        GIGANTOSAURUS, 12, opponents=opponents, mixed_tables=True, transitions=True, **options
    )


@pytest.mark.parametrize("way", ["state_dict", "pickle", "deepcopy"])
def test_saved_games_go_on_as_they_would_have(way):
    games = mixed_games()
    games.reset(seed=3)
    play(games, 25)
    if way == "state_dict":
        other = mixed_games()
        other.load_state_dict(unflatten_state(flatten_state(games.state_dict())))
    else:
        other = pickle.loads(pickle.dumps(games)) if way == "pickle" else copy.deepcopy(games)
    assert_equal(future(games, 60), future(other, 60))
    assert_equal(games.transitions(), other.transitions())
    assert games.scores() == other.scores() != {}


def test_a_state_brings_back_its_named_opponents_and_needs_its_live_ones():
    games = started(opponents="random", **SHORT)
    games.set_opponents("greedy")
    saved, other = games.state_dict(), TrainingGames(DOMINANCE, 16, **SHORT)
    other.load_state_dict(saved)
    assert_equal(future(games), future(other))
    games.set_opponents(Recorder(dino_envs.make_agent("random", DOMINANCE, **SHORT)))
    with pytest.raises(UserError, match="the opponent agent-0, which these games lack"):
        other.load_state_dict(games.state_dict())
    other.load_state_dict(games.state_dict(), games.live_opponents())
    assert_equal(future(games), future(other))


def test_retired_live_opponents_keep_their_own_seats_through_a_state():
    agents = [
        Recorder(dino_envs.make_agent(name, DOMINANCE, **SHORT)) for name in ("random", "greedy", "random")
    ]
    games = started(num_envs=64, opponents=agents[0], **SHORT)
    for agent in agents[1:]:
        play(games, 6)
        games.set_opponents(agent)
    twin = copy.deepcopy(games)
    assert len(games.state_dict()["opponents"]["members"]) == 3
    games.load_state_dict(games.state_dict())
    assert_equal(future(games), future(twin))


def test_last_observations_ignore_a_users_own_endings():
    games = started(**SHORT)
    step = play(games, 1)[-1]
    step.truncated.fill_(True)
    assert not games.final_observation(step).any()
    with pytest.raises(UserError, match="a step of these games"):
        started(num_envs=3, **SHORT).final_observation(step)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda state: state["seats"].fill_(7), "not waiting for the learner"),
        (lambda state: state["seats"][:, 3].fill_(7), "held by nobody"),
        (lambda state: state["symmetry"].fill_(9), "symmetry"),
        (lambda state: state["states"].fill_(200), "other options|out of range"),
        (lambda state: state.update(key=state["key"][:3]), "key should have shape"),
        (lambda state: state.pop("opponents"), "damaged"),
        (lambda state: state["opponents"].update(scores=None), "damaged"),
        (lambda state: state["opponents"]["members"][0].update(identity="os:getcwd"), "allow.imports"),
        (lambda state: state["identity"]["tables"][0][1].update(opening=2), "other tables"),
    ],
)
def test_a_damaged_state_is_refused_and_changes_nothing(damage, message):
    games = started(opponents="random", **SHORT)
    state = games.state_dict()
    damage(state)
    play(games, 3)
    twin = copy.deepcopy(games)
    with pytest.raises(UserError, match=message):
        games.load_state_dict(state)
    assert_equal(future(games), future(twin))


@pytest.mark.parametrize(
    ("action", "message"), [(None, "in row 3 is illegal"), (25, "outside the action space")]
)
def test_an_illegal_action_moves_no_row(action, message):
    games = started(symmetries=True, transitions=True, **SHORT)
    play(games, 2)
    twin, actions = copy.deepcopy(games), some_actions(games.current())
    actions[3] = games.current().action_mask[3].argmin() if action is None else action
    with pytest.raises(UserError, match=f"action {actions[3]} .*{message}"):
        games.step(actions)
    assert_equal(future(games), future(twin))
    assert_equal(games.transitions(), twin.transitions())


def test_rows_that_are_left_out_stay_as_they_are():
    games = started(opponents="random", transitions=True, **SHORT)
    before, only = games.current(), torch.arange(16) % 2 == 0
    after = games.step(torch.where(only, some_actions(before), -5), only=only)
    assert torch.equal((after.observation != before.observation).flatten(1).any(dim=1), only)
    assert games.transitions().row.tolist() == list(range(0, 16, 2))


def test_staggered_games_end_at_different_steps_and_record_none_of_it():
    games = started(GIGANTOSAURUS, 64, transitions=True, max_turns=20)
    games.stagger()
    assert len(games.transitions().action) == 0
    assert sum(bool(step.done.any()) for step in play(games, 12)) > 6


class Cheat:
    def act(self, observation, action_mask):
        return action_mask.argmin(axis=1)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: TrainingGames(DOMINANCE, 4).step([0] * 4), "reset"),
        (lambda: started().transitions(), "transitions=True"),
        (lambda: started().step(torch.zeros(16)), "integers"),
        (lambda: started().step(torch.zeros(3, dtype=torch.int64)), "shape"),
        (lambda: started().step([0] * 16, only=[1]), "Boolean tensor"),
        (lambda: started(opponents={}), "weight above 0"),
        (lambda: started(opponents={"random": -1}), "weight"),
        (lambda: started(opponents={"random": float("nan")}), "weight"),
        (lambda: started(opponents="gredy"), "greedy"),
        (lambda: started(opponents=3), "an agent is a name"),
        (lambda: play(started(opponents=Cheat()), 9), "opponent agent-0 chose the illegal action"),
        (lambda: started(device="tpu"), "cpu, cuda or cuda:N"),
        (lambda: started(device="cuda:99"), "not available"),
        (lambda: started(num_envs=0), "num_envs"),
        (lambda: started(transitions="yes"), "transitions"),
        (lambda: started(playres=3), "players"),
    ],
)
def test_bad_input_is_refused_with_its_cause(use, message):
    with pytest.raises(UserError, match=message):
        use()


def test_episodes_that_end_before_the_learners_move_are_skipped():
    games = started(GIGANTOSAURUS, 32, opponents="random", players=4, max_turns=1, transitions=True)
    steps = play(games, 20)
    assert all((step.player == 0).all() for step in steps)
    assert len(games.transitions().action) == 20 * 32


def test_the_state_is_the_batchs_with_its_hidden_tokens():
    games, batch = started(GIGANTOSAURUS, 4), dino_envs.make_batch(GIGANTOSAURUS, 4)
    batch.reset(seed=0)
    for _ in range(20):
        assert np.array_equal(games.state(), batch.state())
        actions = some_actions(games.current())
        games.step(actions), batch.step(actions.numpy())


def test_only_the_rows_that_move_are_counted():
    games = started(num_envs=4)
    before = games.moves
    games.step(some_actions(games.current()), only=torch.tensor([True, False, False, False]))
    assert games.moves == before + 1


def test_agent_objects_keep_their_names_and_scores():
    weak, strong = (Recorder(dino_envs.make_agent(name, DOMINANCE, **SHORT)) for name in ("random", "expert"))
    games = started(opponents=weak, **SHORT)
    games.set_opponents(strong)
    play(games, 60)
    scores = games.scores()
    assert scores["agent-0"][1] == 16 and scores["agent-1"][1] > 16
    games.set_opponents(strong)
    other = TrainingGames(DOMINANCE, 16, opponents=strong, **SHORT)
    other.load_state_dict(games.state_dict())
    play(other, 30)
    assert list(other.scores()) == ["agent-1"]


def test_a_truncated_transition_has_next_actions():
    games = started(GIGANTOSAURUS, transitions=True, max_turns=4)
    play(games, 40)
    batch = games.transitions()
    assert batch.truncated.any() and torch.equal(batch.next_action_mask.any(dim=1) == 1, ~batch.terminated)
