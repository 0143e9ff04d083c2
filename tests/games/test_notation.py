"""Any position can be written as one line and set up again, and an impossible one is refused."""

import egg_race  # noqa: F401
import numpy as np
import pytest
from hypothesis import given
from support import DOMINANCE, GIGANTOSAURUS, any_game, cli, random_steps, seeds

import dino_envs
from dino_envs.arena.replay import load_replay

BOARD = "......./......./..PP.../...P.../......./......./......."
MIDDLE = f"{BOARD} turn=ceratops tiles=2 game=2 points=0,4"
RING = "--/aa/aa/aa/bb/bb/bb/ss/--/ss/ss/ss/ss/ss/xx/xx"
RACE = f"{RING} spaces=1,0 giant=8 turn=1 phase=landed"


def assert_same(game, states, again):
    for method in (game.key, game.legal_actions, game.reveal, game.shares, game.chance_outcomes):
        assert np.array_equal(method(states), method(again))


@given(any_game, seeds)
def test_positions_round_trip(chosen, seed):
    env_id, options = chosen
    batch = dino_envs.make_batch(env_id, 3, **options)
    game, generator = batch.game, np.random.default_rng(seed)
    for step, t in enumerate(random_steps(batch, 130, seed)):
        states = t.final_states
        if step % 9 == seed % 9:
            moves = (t.action_mask * generator.uniform(1, 2, t.action_mask.shape)).argmax(axis=1)
            waiting = game.step(batch.live.states, moves)[0]  # for chance, in Gigantosaurus
            states = np.concatenate([states, batch.live.states, waiting]).view(states.dtype)
        for row in range(len(states)):
            line = game.position(states[row])
            again = game.from_position(line)
            assert "\n" not in line and game.position(again[0]) == line
            if env_id == DOMINANCE and not again["games_left"]:
                states["opening_length"][row] = 0  # no game is left to use it
            assert_same(game, states[row : row + 1], again)


@given(any_game, seeds)
def test_a_sampled_state_is_written_as_its_observer_saw_it(chosen, seed):
    env_id, options = chosen
    *_, t = random_steps(dino_envs.make_batch(env_id, 2, **options | {"players": 3}), seed % 90 + 1, seed)
    game = t.game
    for state, observation in zip(game.sample(t.observation, seed), t.observation):
        assert np.array_equal(game.observe(game.from_position(game.position(state)))[0], observation)


@pytest.mark.parametrize(("env_id", "line"), [(DOMINANCE, MIDDLE), (GIGANTOSAURUS, RACE)])
def test_every_environment_and_play_start_from_one(env_id, line):
    env, batch = dino_envs.make(env_id), dino_envs.make_batch(env_id, 2)
    env.reset(seed=0, options={"setup": {"position": line}})
    t = batch.reset(0, {"setup": {"position": line}})
    assert [env.position(), *batch.positions()] == [line] * 3
    assert np.array_equal(env.last()[0]["observation"], t.observation[1])
    seat, move = t.player[0], t.action_mask[0].argmax()
    cli(
        "play",
        env_id,
        "--terminal",
        "--position",
        line,
        "--seat",
        seat,
        "--save",
        "game.json",
        typed=f"{move}\n",
    )
    assert env.game.position(load_replay("game.json").states()[0]) == line


def test_rolls_may_go_with_a_position_but_no_deal():
    env, line = dino_envs.make(GIGANTOSAURUS), RACE.replace("landed", "rolling")
    for roll in (1, 2):
        env.reset(seed=0, options={"setup": {"position": line, "rolls": [roll]}})
        assert env.position().endswith(f"phase=footprints roll={roll}")
    with pytest.raises(dino_envs.UserError, match="would change it"):
        env.reset(options={"setup": {"position": line, "books": [3, 2]}})


def test_a_game_without_a_notation_has_one():
    game = dino_envs.game("egg-race-v0")
    states = game.initial(seed=1)
    assert game.from_position(game.position(states[0])).tobytes() == states.tobytes()
    with pytest.raises(dino_envs.UserError, match="not what game.position gives"):
        game.from_position("13 eggs")


@pytest.mark.parametrize(
    ("line", "old", "new", "reason"),
    [
        (MIDDLE, MIDDLE, " ", "must be text"),
        (MIDDLE, "/...P...", "", "7 rows of 7"),
        (MIDDLE, "..PP", "..PQ", "a cell is one of"),
        (MIDDLE, "..PP", ".PPP", "3 to 3 plants, not 4"),
        (MIDDLE, "..PP...", "PPPPP..", "already won"),
        (MIDDLE, "tiles=2", "tiles=3", "from 1 to 2"),
        (MIDDLE, "0,4", "4,0", "no 1 finished games pay"),
        (MIDDLE, " game=2", "", "lacks game="),
        (MIDDLE, "game=2", "game=2 game=1", "twice"),
        (MIDDLE, "turn=", "tern=", "Did you mean 'turn'"),
        (MIDDLE, "game=2", "game=2 opening=a1,a1", "may not place on 'a1'"),
        (
            MIDDLE,
            MIDDLE,
            "PPP..../CCT..../......./......./......./......./......W turn=plants tiles=3 game=1 points=0,0",
            "no tile next to it",
        ),
        (RACE, "--/aa", "a-/a-", "hold no tokens"),
        (RACE, "xx/xx", "xx/xa", "7 items"),
        (RACE, "ss/xx", "s-/xx", "all 12 spare items stay"),
        (RACE, "--/aa", "--/Aa", "taken its item"),
        (RACE, "giant=8", "giant=8 rider=1", "not on his space"),
        (RACE, "landed", "footprints roll=3", "has no 3"),
        (RACE, "landed", "rider-chooses", "only the rider"),
        (RACE, "1,0", "0,0", "would have ended"),
        (RACE, "landed", "landed known=1.0:01", "only with advanced"),
        (RACE, "bb/bb/bb", "--/--/--", "would have won"),
    ],
)
def test_one_that_could_not_occur_is_refused_with_the_reason(line, old, new, reason):
    env = dino_envs.make(DOMINANCE if line == MIDDLE else GIGANTOSAURUS)
    env.reset(seed=0)
    before = env.position()
    with pytest.raises(dino_envs.UserError, match=reason):
        env.reset(options={"setup": {"position": line.replace(old, new)}})
    assert env.position() == before


@pytest.mark.parametrize(("env_id", "line"), [(DOMINANCE, MIDDLE), (GIGANTOSAURUS, RACE)])
@pytest.mark.parametrize(
    "retype",
    [
        lambda line: f"\ufeff {line} \r\n\r\n",
        lambda line: f"'{line}'",
        lambda line: f"“{line}”",
        lambda line: line.replace(" ", "\u00a0\u200b"),
        lambda line: line.replace(" ", "\t"),
        lambda line: line.replace(" ", ", ") + ",",
        lambda line: line.replace(" ", "; "),
        lambda line: line.replace("=", " = ").replace(",", ", ").replace("/", " /\n"),
        lambda line: line.replace(" ", "/ ", 1),
        lambda line: line.replace("...", "…").replace("--", "—"),
        lambda line: line.replace("-", "\u2011"),
        lambda line: line.replace("=", "＝").replace("0", "０"),
        lambda line: " ".join([line.split()[0], *reversed(line.upper().split()[1:])]),
    ],
)
def test_a_position_reads_the_same_however_it_was_typed_or_pasted(env_id, line, retype):
    game = dino_envs.game(env_id)
    assert game.position(game.from_position(retype(line))[0]) == line


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (f"Position: {MIDDLE}", "leave out 'Position:'"),
        (f"game=2 {MIDDLE}", "start with the board"),
        ("''", "start with the board"),
        (MIDDLE.replace("/", "\n"), "with / between its parts"),
        (MIDDLE.replace("=", ": "), "'turn:' is not KEY=VALUE"),
        (f"{MIDDLE}\n{MIDDLE}", "holds one position"),
        (MIDDLE.replace("..PP...", "..PP.."), "row 3 has 6"),
        (MIDDLE.replace("0,4", "0;4"), "joined by commas, not '0;4'"),
    ],
)
def test_one_that_is_typed_in_another_way_is_refused_with_the_cause(typed, cause):
    with pytest.raises(dino_envs.UserError, match=cause):
        dino_envs.game(DOMINANCE).from_position(typed)
