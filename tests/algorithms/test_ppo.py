"""PPO's experience is credited to the right seat, all of it."""

import numpy as np
import pytest
import torch
from support import DOMINANCE, GIGANTOSAURUS, MEMORY_TASK, planned

import dino_envs


def trainer(**changes):
    """With format 2, every game has the same plain defaults: no shaping, no discount and no opening."""
    plan = planned(
        {"format": 2, "env": DOMINANCE, "num_envs": 16, "precision": "float32", **changes}, allow_imports=True
    )
    return dino_envs.PPO(plan.settings, plan.setup)


def collect(ppo):
    with ppo.policy.evaluating():
        return ppo.collect(ppo.actors[0])


def test_self_play_credits_each_of_three_seats_with_its_own_outcome():
    ppo = trainer(
        options={"players": 3, "match": False},
        ppo={"opponents": "self", "gae_lambda": 1, "rollout_steps": 40},
    )
    experience = collect(ppo)
    returns, seats = experience.decisions.returns.reshape(40, 16), experience.seat.reshape(40, 16) % 4
    for row in range(16):
        # The first episode lasts until seat 0 has a first move again. Its last mover has won.
        length = np.flatnonzero(experience.first.reshape(40, 16)[1:, row] & (seats[1:, row] == 0))[0] + 1
        movers = seats[:length, row]
        assert returns[:length, row].numpy() == pytest.approx(
            np.where(movers == movers[-1], 1, -0.5), abs=1e-5
        )


SHARES = {"opponents": "self", "value_target": "shares", "rollout_steps": 40}


def test_with_shares_every_decision_learns_who_won_counted_from_its_own_seat():
    experience = collect(trainer(options={"players": 3, "match": False}, ppo=SHARES | {"gae_lambda": 1}))
    shares, seats = experience.decisions.shares.reshape(40, 16, 4), experience.seat.reshape(40, 16) % 4
    for row in range(16):
        length = np.flatnonzero(experience.first.reshape(40, 16)[1:, row] & (seats[1:, row] == 0))[0] + 1
        movers = seats[:length, row]
        assert torch.equal(shares[:length, row], torch.eye(4)[(movers[-1] - movers) % 3])
    assert torch.allclose(
        experience.decisions.returns, 1.5 * experience.decisions.shares[:, 0] - 0.5, atol=1e-6
    )


def test_with_shares_a_decision_is_bootstrapped_from_the_very_next_one():
    ppo = trainer(options={"match": False}, ppo=SHARES | {"gae_lambda": 0})
    experience = collect(ppo)
    decisions, seats = experience.decisions, experience.seat.reshape(40, 16)
    values, returns = decisions.old_value.reshape(40, 16), decisions.returns.reshape(40, 16)
    goes_on = (decisions.shares.max(dim=1).values < 1).reshape(40, 16)[:-1]
    expected = torch.where(seats[1:] == seats[:-1], values[1:], -values[1:])
    assert goes_on.sum() > 500 and values.abs().mean() > 1e-3
    assert torch.allclose(returns[:-1][goes_on], expected[goes_on], atol=1e-6)
    assert ppo.policy.value.is_share_in_self_play


@pytest.mark.parametrize(
    "changes",
    [{"ppo": SHARES | {"shaping": 0.1}}, {"ppo": SHARES | {"gamma": 0.9}}, {"options": {"reward": "points"}}],
)
def test_shares_are_refused_where_more_than_the_outcome_pays(changes):
    with pytest.raises(dino_envs.UserError, match="undiscounted outcome alone"):
        trainer(**{"ppo": SHARES} | changes)


@pytest.mark.parametrize("opponents", ["self", "random"])
def test_a_seats_last_decision_is_bootstrapped_from_its_next_turn(opponents):
    """The value is the number of the faction to move, if the observer moves it, and 100 if not."""
    settings = {"opponents": opponents, "gamma": 0.5, "gae_lambda": 0, "rollout_steps": 17}
    ppo = trainer(options={"players": 4, "size": 12}, network="sample_parts:ValueByFaction", ppo=settings)
    experience = collect(ppo)
    faction, returns = (
        each.reshape(-1, 16) for each in (experience.decisions.old_value, experience.decisions.returns)
    )
    assert set(faction.unique().tolist()) == {1, 2, 3, 4}
    # With four players a seat keeps its faction through a game.
    in_first_game = ppo.actors[0].games.current().observation[:, 3, 4, 4] == 3
    assert in_first_game.sum() > 8
    assert torch.equal(returns[:, in_first_game], 0.5 * faction[:, in_first_game])


def test_a_truncated_episode_is_bootstrapped_and_not_taken_for_a_tie():
    settings = {"opponents": "self", "gae_lambda": 0, "rollout_steps": 16}
    ppo = trainer(env=GIGANTOSAURUS, options={"max_turns": 3}, network="sample_parts:Constant", ppo=settings)
    experience = collect(ppo)
    assert experience.first.sum() > 64
    assert (experience.decisions.returns == 0.25).all()


def test_every_decision_is_learned_from_once_an_epoch():
    ppo = trainer(ppo={"batch_size": 100, "opponents": ["self", "greedy"]})
    experience = collect(ppo)
    learned = torch.cat([minibatch.old_log_prob for minibatch in ppo.minibatches(experience)])
    assert torch.equal(learned.sort().values, experience.decisions.old_log_prob.sort().values)


def test_moves_are_drawn_from_the_masked_policy():
    ppo = trainer(
        env=GIGANTOSAURUS, num_envs=2048, network="sample_parts:Constant", ppo={"rollout_steps": 16}
    )
    decisions = collect(ppo).decisions
    odds = torch.arange(1, 11) * decisions.action_mask
    odds = odds / odds.sum(dim=1, keepdim=True)
    assert torch.allclose(
        odds.gather(1, decisions.action[:, None])[:, 0].log(), decisions.old_log_prob, atol=1e-5
    )
    drawn = torch.bincount(decisions.action, minlength=10) / len(odds)
    assert torch.allclose(drawn, odds.mean(dim=0), atol=0.01)


@pytest.mark.parametrize(
    "network",
    [{"memory": 8}, {"kind": "ring", "memory": 2}, "sample_parts:Recurrent"],
    ids=["mlp", "ring", "theirs"],
)
def test_a_recurrent_policy_is_trained_on_the_states_that_it_acted_in(network):
    options = MEMORY_TASK | {"max_turns": 12}
    ppo = trainer(
        env=GIGANTOSAURUS,
        options=options,
        network=network,
        symmetries=True,
        ppo={"opponents": "self", "batch_size": 200},
    )
    torch.nn.init.normal_(ppo.network.policy_head.weight)
    collect(ppo)
    reports = [ppo.loss(minibatch)[1] for minibatch in ppo.minibatches(collect(ppo))]
    assert len(reports) > 2 and max(report["approx_kl"] for report in reports) < 1e-7


def test_each_variant_can_have_its_own_opponents():
    ppo = trainer(
        variants=[{"opponents": "self"}, {"options": {"players": 4, "match": False}}],
        ppo={"opponents": "random"},
    )
    experience = collect(ppo)
    assert list(ppo.actors[0].games.scores()) == ["random"]
    first, seats = experience.first.reshape(-1, 16), experience.seat.reshape(-1, 16)
    changes_seat_within_an_episode = ((seats.diff(dim=0) != 0) & ~first[1:]).any(axis=0)
    assert changes_seat_within_an_episode.tolist() == [True] * 8 + [False] * 8


def test_mixed_tables_draw_an_opponent_for_each_seat():
    def kinds_at_a_table(mixed):
        ppo = trainer(
            options={"players": 4},
            num_envs=64,
            ppo={"opponents": ["random", "greedy"], "mixed_tables": mixed},
        )
        tables = ppo.actors[0].games.state_dict()["seats"].tolist()
        return {len(set(seats) - {-1}) for seats in tables}

    assert kinds_at_a_table(False) == {1} and kinds_at_a_table(True) == {1, 2}


def test_every_board_trains_the_same_weights():
    options = {"size": {"any": [5, 6]}, "match": False}
    ppo = trainer(options=options, network={"kind": "lines", "width": 8}, ppo={"batch_size": 64, "epochs": 1})
    boards, loss = [], ppo.loss
    ppo.loss = lambda minibatch: boards.append(minibatch.observation.shape[1]) or loss(minibatch)
    before = ppo.policy.digest()
    ppo.iterate()
    assert set(boards[:2]) == {5, 6} and abs(boards.count(5) - boards.count(6)) <= 2
    assert len({policy.digest() for policy in ppo.policies.values()} - {before}) == 1 < len(ppo.policies)


def test_a_network_that_depends_on_the_board_is_refused_several():
    with pytest.raises(dino_envs.UserError, match="weights depend on the board"):
        trainer(options={"size": {"any": "5..6"}})


@pytest.mark.parametrize("clip", [0.2, 0.4])
def test_the_loss_is_the_clipped_objective_with_its_value_and_entropy_terms(clip):
    """Two legal actions have odds 1 to 2, so action 0 has probability 1/3. Every value is 0.25."""
    ppo = trainer(network="sample_parts:Constant", ppo={"clip_range": clip, "value_weight": 0.7})
    ppo.entropy_weight = 0.1
    ratios, advantages = torch.tensor([1.5, 0.5, 1.5, 0.5, 1.1]), torch.tensor([3.0, 3, -1, -1, 1])
    mask = torch.zeros((5, 49), dtype=torch.int8)
    mask[:, :2] = 1
    minibatch = collect(ppo).decisions._replace(
        observation=torch.zeros((5, 7, 7, 5), dtype=torch.int8),
        action_mask=mask,
        action=torch.zeros(5, dtype=torch.int64),
        old_log_prob=(1 / 3 / ratios).log().requires_grad_(),
        advantage=advantages,  # normalised, they are 1, 1, -1, -1 and 0
        returns=torch.full((5,), 0.75),
        players=torch.full((5,), 2),
    )
    loss, metrics = ppo.loss(minibatch)

    objective = ((1 + clip) + 0.5 - 1.5 - (1 - clip) + 0) / 5
    entropy = np.log(3) - 2 / 3 * np.log(2)
    assert metrics["policy_gradient_loss"].item() == pytest.approx(-objective, abs=1e-6)
    assert metrics["clip_fraction"].item() == pytest.approx(0.8)
    assert loss.item() == pytest.approx(-objective + 0.7 * 0.5**2 - 0.1 * entropy, abs=1e-6)
    (pull,) = torch.autograd.grad(loss, minibatch.old_log_prob)
    assert (pull.abs() > 1e-6).tolist() == [False, True, True, False, False]  # a clipped gain is not chased


@pytest.mark.parametrize(
    ("options", "winner", "others"),
    [
        ({"players": 2}, lambda points: 1 + 0.25 * points, lambda points: -1 - 0.25 * points),
        ({"players": 3}, lambda points: 1 + 0.25 * points, lambda points: -0.5 - 0.25 * points / 2),
        ({"players": 2, "reward": "points"}, lambda points: points, lambda points: 0),
    ],
    ids=["two", "three", "points are not shaped"],
)
def test_shaping_pays_for_the_lead_in_points(options, winner, others):
    settings = {"opponents": "self", "gae_lambda": 1, "rollout_steps": 40}
    ppo = trainer(options=options | {"match": False}, ppo=settings)
    ppo.shaping = 0.25
    decisions = collect(ppo).decisions
    returns, actions = decisions.returns.reshape(40, 16), decisions.action.reshape(40, 16)
    for row in range(16):
        env, movers = dino_envs.make(DOMINANCE, **options | {"match": False, "reward": "points"}), []
        env.reset()
        while not any(env.terminations.values()):
            movers.append(env.agent_selection)
            env.step(int(actions[len(movers) - 1, row]))
        points = env.rewards[movers[-1]]
        expected = [winner(points) if mover == movers[-1] else others(points) for mover in movers]
        assert points in (2, 3, 4) and returns[: len(movers), row].tolist() == pytest.approx(
            expected, abs=1e-5
        )
