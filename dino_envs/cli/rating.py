"""The commands that play agents against each other."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dino_envs.cli.arguments import (
    Anchor,
    Env,
    Jobs,
    Methods,
    Options,
    Ray,
    RayAddress,
    Seed,
    Timeout,
    cluster,
    count_option,
    game_options,
    journal_for,
)
from dino_envs.common.errors import UserError
from dino_envs.common.imports import may_import
from dino_envs.common.terminal import printable, say

if TYPE_CHECKING:
    from dino_envs.arena.result import Result

Agents = Annotated[
    list[str] | None, typer.Argument(metavar="AGENT...", help="Agents' names, run folders or policy files.")
]
Details = Annotated[bool, typer.Option("--details/--no-details", help="Show results by seat and faction.")]


def tournament(
    env: Env,
    agents: Agents = None,
    episodes: Annotated[int, count_option("The number of episodes for each combination of agents.")] = 1000,
    seed: Seed = 0,
    jobs: Jobs = 1,
    option: Options = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Write the result, with every episode.")
    ] = None,
    method: Methods = None,
    anchor: Anchor = None,
    ray: Ray = False,
    ray_address: RayAddress = None,
    timeout: Timeout = 60,
    details: Details = True,
    correct_luck: Annotated[
        bool, typer.Option("--correct-luck", help="Subtract what the dice and the tokens were worth.")
    ] = False,
    luck_values: Annotated[
        str | None,
        typer.Option(
            metavar="AGENT", help="The agent whose values measure the luck. By default champion-v1."
        ),
    ] = None,
    stop_when_decided: Annotated[
        bool, typer.Option("--stop-when-decided", help="Stop once one of two agents is shown to be better.")
    ] = False,
    resume: Annotated[bool, typer.Option("--resume", hidden=True)] = False,  # it always does
) -> None:
    """Rank agents in a round robin. After an interruption, the same command resumes."""
    from dino_envs.arena import entrants, printing
    from dino_envs.arena.tournament import tournament as run

    entries = [*(agents or ()), *map(entrants.parse_method, method or ())]
    result = run(
        env,
        entries,
        episodes,
        seed,
        options=game_options(option),
        jobs=jobs,
        ray=cluster(ray, ray_address),
        timeout=timeout,
        out=out,
        journal=journal_for(out),
        progress=True,
        allow_imports=may_import(),
        anchor=anchor,
        correct_luck=correct_luck,
        luck_values=luck_values,
        stop_when_decided=stop_when_decided,
    )
    printing.print_standings(result, details)
    if result.episodes_per_table > episodes:
        say(f"Each table played {result.episodes_per_table:,} episodes, to rotate every deal in full.")


def evaluate(
    agent: Annotated[
        str | None, typer.Argument(metavar="AGENT", help="A name, policy, run folder or sweep's folder.")
    ] = None,
    track: Annotated[
        str | None, typer.Option(metavar="T", help="The track to play. dino-envs list shows them.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.json", help="The result file. By default results/TRACK/NAME.json."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="The name to show on the leaderboard.")] = None,
    method: Annotated[
        str | None, typer.Option(help="Results with the same method form one entry, as its seeds.")
    ] = None,
    description: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A sentence on the agent, for the leaderboard.")
    ] = None,
    episodes: Annotated[
        int | None, count_option("Play only this many episodes against each opponent.")
    ] = None,
    budget: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE",
            help="Declare steps, training_simulations, cpu_minutes, parameters, simulations, features, "
            "hints, shaping, scripted_opponents or held_out.",
        ),
    ] = None,
    verify: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Check a result file by replaying it, and play no track."),
    ] = None,
    jobs: Jobs = 1,
    ray: Ray = False,
    ray_address: RayAddress = None,
    timeout: Timeout = 60,
    details: Details = False,
) -> None:
    """Play an agent on a leaderboard track, or verify a result."""
    from dino_envs.common.yaml_input import parse_assignments
    from dino_envs.leaderboard.evaluation import evaluate as run
    from dino_envs.leaderboard.submissions import default_file, submissions

    if verify is not None and agent is None and track is None:
        others: dict[str, object] = {
            "out": out,
            "name": name,
            "method": method,
            "description": description,
            "episodes": episodes,
            "ray": cluster(ray, ray_address),
        }
        others |= {"budget": budget or None, "jobs": None if jobs == 1 else jobs}
        _verify(verify, unused=[flag for flag, value in others.items() if value is not None])
        return
    if verify is not None or agent is None or track is None:
        raise UserError(
            "give an agent and --track, or else only --verify FILE. dino-envs list shows the tracks."
        )

    planned, warnings = submissions(agent, track, name, method, has_out=out is not None)
    for warning in warnings:
        say(printable(f"Warning: {warning}"), stderr=True)
    for submission in planned:
        file = out or default_file(track, submission.name or submission.agent)
        result = run(
            submission.agent,
            track,
            name=submission.name,
            method=submission.method,
            description=description,
            episodes=episodes,
            jobs=jobs,
            ray=cluster(ray, ray_address),
            timeout=timeout,
            out=file,
            journal=journal_for(file),
            progress=True,
            allow_imports=may_import(),
            budget=parse_assignments(budget, "--budget"),
        )
        _print_evaluation(result, file, details)
        if not result.valid:
            raise UserError(
                "this result is invalid, because episodes were forfeited. Mend the agent, and evaluate again."
            )


def _print_evaluation(result: "Result", file: Path, details: bool) -> None:
    from dino_envs.arena.display import shortcomings
    from dino_envs.arena.printing import print_standings
    from dino_envs.arena.seeds import described
    from dino_envs.leaderboard.evaluation import unstated

    print_standings(result, details)
    row = next(row for row in result.standings if row.name == result.agent)
    who = described(result.agent, 1, shortcomings(row))
    say(printable(f"{who} scores {result.score:.3f} on {result.track}. The result is in {file}."))
    if missing := unstated(result):
        say(f"Its budget lacks {', '.join(missing)}: declare each with --budget KEY=VALUE.", stderr=True)


def _verify(file: Path, unused: list[str]) -> None:
    from dino_envs.arena.seeds import described
    from dino_envs.leaderboard.verification import verify

    for flag in unused:
        say(f"Warning: --{flag} has no effect on --verify, which replays the whole file here.", stderr=True)
    found = verify(file, progress=True)
    who = described(found["agent"], 1, found["caveats"])
    outcome = f"scores {found['score']:.3f} on {found['track']} over {found['episodes']:,} episodes"
    say(printable(f"Verified: {who} {outcome}."))
    if not found["identity_checked"]:
        say("No replay can show what chose its moves, or how long that took.")


def leaderboard(
    results: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[RESULT...]", help="Result files or their folders. By default results/."),
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for leaderboard.md and index.html.")
    ] = Path("leaderboard"),
    references: Annotated[
        bool, typer.Option("--references/--no-references", help="Add our own entries on the same tracks.")
    ] = True,
    replays: Annotated[
        bool, typer.Option("--replays", help="Link each entry to a page that shows one of its episodes.")
    ] = False,
) -> None:
    """Build the leaderboard, as Markdown and HTML, from result files."""
    from dino_envs.benchmarking.leaderboard import with_suite
    from dino_envs.leaderboard.pages import write_pages
    from dino_envs.leaderboard.ranking import build_leaderboard
    from dino_envs.leaderboard.submissions import RESULTS

    if not results:
        shows_only_ours = references and not RESULTS.exists()
        results = [] if shows_only_ours else [RESULTS]
    built = with_suite(build_leaderboard(results, references))
    for reason in built.left_out:
        say(printable(f"Left out {reason}."), stderr=True)
    for page in write_pages(built, out, replays):
        say(printable(f"Wrote {page}"))


def export(
    env: Env,
    agents: Agents,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write arrays to FILE.npz, or chat transcripts to FILE.jsonl."),
    ] = None,
    minari: Annotated[
        str | None, typer.Option(metavar="ID", help="Write a Minari data set, such as dino/expert-v0.")
    ] = None,
    episodes: Annotated[int, count_option("Episodes to play.")] = 1000,
    seed: Seed = 0,
    jobs: Jobs = 1,
    option: Options = None,
) -> None:
    """Write games between agents as arrays, transcripts or a Minari data set, for offline learning."""
    from dino_envs.bridges.offline.dataset import export_games

    if out is None and minari is None:
        raise UserError("say where the games should go, with --out FILE or --minari ID")
    arrays = export_games(
        env,
        agents or [],
        episodes,
        seed,
        out=out,
        minari=minari,
        jobs=jobs,
        progress=True,
        options=game_options(option),
        allow_imports=may_import(),
    )
    for place in filter(None, [out, minari and f"the Minari data set {minari}"]):
        say(printable(f"Wrote {len(arrays['action']):,} steps of {episodes:,} episodes to {place}."))
