"""One ranking for each track, from evaluation files. Nothing that a file names is imported or run."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from dino_envs.common.errors import UserError
from dino_envs.common.files import PathLike, as_path, matching
from dino_envs.common.registry import TRACKS
from dino_envs.leaderboard.boards import TrackRanking, rank, row_name
from dino_envs.leaderboard.claims import read_evaluation
from dino_envs.leaderboard.entries import Entry, references
from dino_envs.leaderboard.tracks import ENTRANT, find_track

ByTrack = dict[str, list[Entry]]


@dataclass
class Leaderboard:
    boards: list[TrackRanking] = field(default_factory=list)  # the saturated ones last
    left_out: list[str] = field(default_factory=list)  # results that have no row, each with the reason


def _is_in_a_journal(file: Path) -> bool:
    return file.parent.parent.suffix == ".partial"


def result_files(paths: Iterable[PathLike]) -> list[Path]:
    """Each file once, however many of `paths` lead to it."""
    files = []
    for path in (as_path(found) for given in paths for found in matching(as_path(given))):
        if not path.exists():
            raise UserError(
                f"{path} does not exist. Give result files from dino-envs evaluate, or their folder."
            )
        found = path.rglob("*.json") if path.is_dir() else [path]
        files += [file for file in found if not _is_in_a_journal(file)]
    if not files:
        raise UserError("there are no result files there. Make one with dino-envs evaluate.")
    return sorted({file.resolve(): file for file in files}.values())


def build_leaderboard(paths: Iterable[PathLike], with_references: bool = False) -> Leaderboard:
    """`with_references` adds our entries on the tracks that `paths` have, or on all if there are no paths."""
    paths = list(paths)
    only_references = with_references and not paths
    by_track, left_out = _read_results([] if only_references else result_files(paths))
    if with_references:
        left_out += _add_references(by_track, every_track=only_references)

    boards = {name: rank(find_track(name), by_track.pop(name)) for name in TRACKS if name in by_track}
    for board in list(boards.values()):
        _set_beside(board, boards)
    return Leaderboard(sorted(boards.values(), key=lambda board: bool(board.track.saturated)), left_out)


def _read_results(files: list[Path]) -> tuple[ByTrack, list[str]]:
    """The valid results, and why each other one is left out. Every damaged file is named in one error."""
    by_track: ByTrack = {}
    left_out, damaged = [], []
    for file in files:
        try:
            entry = Entry.of(read_evaluation(file))
        except UserError as error:
            damaged.append(str(error))
            continue
        claims = entry.claims
        if claims.valid:
            by_track.setdefault(find_track(claims.track).id, []).append(entry)
        else:
            left_out.append(f"{file.name}: {claims.agent} forfeited episodes, so it is invalid")
    if damaged:
        raise UserError("\n".join([*damaged, "Nothing was written. Remove those files, and evaluate again."]))
    return by_track, left_out


def _add_references(by_track: ByTrack, every_track: bool) -> list[str]:
    """An entry of the user's takes the place of ours of the same name. Returns those that are thus lost."""
    wanted = {*by_track, *(find_track(name).beside for name in by_track)}
    users_agents: dict[tuple[str, str], set[str]] = {}
    for track, entries in by_track.items():
        for entry in entries:
            users_agents.setdefault((track, row_name(entry)), set()).add(
                entry.claims.agents[ENTRANT].identity
            )

    left_out = []
    for entry in references():
        track = entry.claims.track
        namesakes = users_agents.get((track, row_name(entry)))
        if namesakes is None:
            if every_track or track in wanted:
                by_track.setdefault(track, []).append(entry)
        elif entry.claims.agents[ENTRANT].identity not in namesakes:
            left_out.append(f"{entry.source} on {track}: one of yours has its name")
    return left_out


def _set_beside(board: TrackRanking, boards: dict[str, TrackRanking]) -> None:
    """The scores of the track's control become a column. Its own table stays only if it has more to show."""
    control = boards.get(board.track.beside or "")
    unshown = {row.name: row.score for row in control.rows if row.episodes} if control else {}
    for row in board.rows:
        row["beside"] = unshown.pop(row.name, None)
    if control and not unshown and not control.notes:
        del boards[control.track.id]
