"""One episode as a small record, and the positions that it leads through."""

import difflib
import html
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from dino_envs.agents.name_syntax import stored_label
from dino_envs.arena.replay_page.page import Commentary, page_of
from dino_envs.arena.result_file import EVALUATION, TOURNAMENT, ResultFile, unpack
from dino_envs.common.errors import UserError, brief, whole_number
from dino_envs.common.files import PathLike, check_writable, write_file
from dino_envs.common.formats import Content, Format, as_json, read_json
from dino_envs.common.schema import Schema, Whole, parse
from dino_envs.engine.contract import RUNNING
from dino_envs.engine.game import Game
from dino_envs.engine.registry import find_spec
from dino_envs.envs.batch import Batch, Timestep

# Format 1 began at the deal, and format 2 told of no forfeit.
REPLAY = Format(
    "replay", upgrades=(lambda old: old | {"position": None}, lambda old: old | {"forfeit": None})
)


class RecordError(UserError):
    def __init__(self, row: int, step: int, problem: str) -> None:
        super().__init__(f"in record {row}, step {step} {problem}")
        self.row, self.step, self.problem = row, step, problem


class Step(NamedTuple):
    number: int  # from 1
    rows: np.ndarray  # those whose records have this step
    before: Timestep
    actions: np.ndarray
    after: Timestep


def _recorded_actions(
    records: Sequence[Sequence[Any]], rows: np.ndarray, index: int, limit: int
) -> np.ndarray:
    """Each row's action at `index`, or -1 for anything that is not a whole number below `limit`."""
    recorded = [records[row][index] for row in rows.tolist()]
    return np.array([action if type(action) is int and 0 <= action < limit else -1 for action in recorded])


def replayed(batch: Batch, t: Timestep, records: Sequence[Sequence[Any]]) -> Iterator[Step]:
    """Play each row's recorded actions on from `t`. A record may stop before its episode does."""
    rows = np.arange(len(records))
    lengths = np.array([len(record) for record in records])
    for index in range(lengths.max()):
        goes_on = lengths[rows] > index
        rows = rows[goes_on]
        before = t if goes_on.all() else t.of_rows(goes_on)
        actions = _recorded_actions(records, rows, index, batch.game.num_actions)

        is_illegal = (actions < 0) | (before.action_mask[np.arange(len(rows)), actions] == 0)
        if is_illegal.any():
            place = is_illegal.argmax()
            legal = np.flatnonzero(before.action_mask[place]).tolist()
            problem = f"is illegal: player_{before.player[place]} may play {brief(legal, 200)}"
            raise RecordError(int(rows[place]), index + 1, problem if legal else "comes after the end")
        t = batch.step_rows(rows, actions)
        yield Step(index + 1, rows, before, actions, t)


def options_of_deal(result: dict[str, Any], deal: int) -> Any:
    """Return the options of one deal. On a track with several boards, the deals go round them."""
    options, boards = result.get("options"), result.get("boards")
    return options | boards[deal % len(boards)] if boards else options


def _without_point(action: Any) -> Any:
    """Some tools write every number with a point."""
    return int(action) if isinstance(action, float) and action.is_integer() else action


class Replay(Schema):
    """The record of one episode, as `Result.replay` returns it. A notebook shows it as a page with a slider.

    Attributes:
        env: The game's id.
        options: The game's options.
        seed: The seed of the deal and the dice.
        deal: Which episode of that seed gave the deal and the dice.
        players: The name of the agent in each seat.
        actions: Every action, in the order of play.
        position: The position that play started from, as a line of text, or None for the deal.
        forfeit: A sentence that says who forfeited the episode after the last action and why, or None.
    """

    env: str
    options: dict[str, Any]
    seed: Annotated[Whole, Field(ge=0)]
    deal: Annotated[Whole, Field(ge=0, lt=2**62)]
    players: list[str]
    # They are checked as they are played, so that an error can name the step.
    actions: list[Annotated[Any, BeforeValidator(_without_point)]]
    position: str | None = None
    forfeit: str | None = None

    def game(self) -> Game:
        return Game(self.env, **self.options)

    def start(self, batch: Batch) -> Timestep:
        options = None if self.position is None else {"setup": {"position": self.position}}
        return batch.reset(self.seed, options, episodes=[self.deal])

    def states(self) -> np.ndarray:
        """Replay the actions.

        Returns:
            The state before each action and after the last, (len(actions) + 1,), as `Game` takes them.
        """
        batch = Batch(self.game(), 1, autoreset=False)
        first = self.start(batch)
        states = batch.live.states.repeat(len(self.actions) + 1)
        try:
            for step in replayed(batch, first, [self.actions]):
                states[step.number] = batch.live.states[0]
        except RecordError as error:
            action = self.actions[error.step - 1]
            problem = error.problem if type(action) is int else "should be a whole number, without quotes"
            raise UserError(
                f"the record stops being legal at step {error.step}: action {brief(action)} {problem}"
            ) from None
        return states

    def save(self, path: PathLike) -> None:
        """Write the replay as JSON, for `dino-envs replay`.

        Args:
            path: The file to write.
        """
        write_file(path, self.as_json())

    def as_json(self) -> str:
        return as_json(REPLAY.stamped(**self.model_dump()), indent=None)

    def save_html(self, path: PathLike) -> None:
        """Write a self-contained web page that steps through the episode.

        Args:
            path: The file to write.
        """
        check_writable(path)
        write_file(path, self.page())

    def page(self, commentary: Commentary | None = None, links: Mapping[str, str] | None = None) -> str:
        game, states = self.game(), self.states()
        return page_of(game, states, self.actions, self.players, commentary, self.forfeit, links)

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" title="A replay" style="width: 100%; height: 48rem; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.page())}"></iframe>'


def replay_in(result: Content, index: int, deal: int, labels: list[str], actions: list[int]) -> Replay:
    """Return one episode of a result, whose seats the agents of these `labels` held."""
    identities = {agent["label"]: agent["identity"] for agent in result["agents"]}
    players = [stored_label(label, identities[label]) for label in labels]
    options = options_of_deal(result, deal)
    replay = Replay(
        env=result["env"], options=options, seed=result["seed"], deal=deal, players=players, actions=actions
    )
    if not result["forfeits"] or (last := replay.states()[-1]).status != RUNNING:
        return replay
    causes = {each["episode"]: f": it {each['cause']}" for each in result.get("forfeited_episodes", ())}
    forfeit = f"player_{last.player} ({players[last.player]}) forfeits{causes.get(index, '')}."
    return replay.model_copy(update={"forfeit": forfeit})


def _episode_of_result(result: Content, episode: int, path: PathLike) -> Replay:
    stored, records = parse(ResultFile, result, f"{path} is damaged"), unpack(result.get("records"), path)
    index = whole_number("--episode", episode, 0, len(records.deals) - 1)
    try:
        labels = [stored.agents[agent].label for agent in records.lineups[index]]
        replay = replay_in(result, index, records.deals[index], labels, records.actions[index])
    except (IndexError, ValueError) as error:
        raise UserError(
            f"{path} is damaged: its records do not fit its agents or its game ({error})"
        ) from None
    return _checked(replay, path)


def load_replay(path: PathLike, episode: int | None = None) -> Replay:
    """A saved replay, or one episode of a tournament's or an evaluation's file."""
    data = read_json(path, REPLAY, TOURNAMENT, EVALUATION)
    try:
        find_spec(data.get("env"))
    except UserError as error:
        raise UserError(f"cannot open {path}: {error}") from None
    if data["kind"] != "replay":
        return _episode_of_result(data, episode or 0, path)
    if episode:
        raise UserError(f"{path} holds a single episode: leave out --episode")
    if "position" not in data:  # without it, the actions would be played from the deal
        misspelt = [key for key in data if difflib.get_close_matches(key.lower(), ["position"], cutoff=0.8)]
        if misspelt:
            raise UserError(f"{path} has the unknown key {brief(misspelt[0])}. Did you mean 'position'?")
    fields = {key: data[key] for key in Replay.model_fields if key in data}
    return _checked(parse(Replay, fields, f"{path} is damaged"), path)


def _checked(replay: Replay, path: PathLike) -> Replay:
    try:
        replay.states()
        if len(replay.players) != replay.game().players:
            raise UserError(f"it names {len(replay.players)} players for {replay.game().players} seats")
    except UserError as error:
        raise UserError(f"{path} is damaged: {error}") from None
    return replay
