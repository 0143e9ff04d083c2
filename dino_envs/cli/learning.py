"""The commands that train."""

from pathlib import Path
from typing import Annotated

import typer

from dino_envs.cli.arguments import (
    Anchor,
    Jobs,
    Methods,
    Options,
    Ray,
    RayAddress,
    Resume,
    RunOut,
    Seed,
    Settings,
    cluster,
    count_option,
    game_options,
    typed_options,
)
from dino_envs.common.errors import UserError, require
from dino_envs.common.imports import may_import
from dino_envs.common.terminal import printable, say

Steps = Annotated[int | None, count_option("The number of steps to train for, in place of the config's.")]
TrainingSeed = Annotated[
    int | None, count_option("The training seed, in place of the config's seed or seeds.", "S")
]


def train(
    config: Annotated[
        str,
        typer.Argument(
            metavar="CONFIG",
            help="A YAML file, a run folder, or the name of a shipped config (see dino-envs list).",
        ),
    ],
    out: RunOut = None,
    steps: Steps = None,
    seed: TrainingSeed = None,
    settings: Settings = None,
    resume: Resume = False,
    jobs: Jobs = 1,
    ray: Ray = False,
    ray_address: RayAddress = None,
) -> None:
    """Train a policy from a config, then rank it against the baselines."""
    from dino_envs.common.yaml_input import parse_assignments
    from dino_envs.runs.train import train as run

    overrides = parse_assignments(settings, "--set")
    run(
        config,
        out,
        steps=steps,
        seed=seed,
        overrides=overrides,
        resume=resume,
        jobs=jobs,
        ray=cluster(ray, ray_address),
        allow_imports=may_import(),
    )


def benchmark(
    context: typer.Context,
    config: Annotated[
        str | None,
        typer.Argument(
            metavar="[CONFIG]", help="A YAML file or the name of a shipped config, without a game."
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The folder to write. The default is a new folder in runs/."),
    ] = None,
    suite: Annotated[
        str, typer.Option(metavar="ID", help="The suite. To choose settings, use core-tuning-v0.")
    ] = "core-v0",
    seeds: Annotated[int, count_option("The number of training seeds.")] = 5,
    name: Annotated[
        str | None, typer.Option(help="The method's name in the tables. The default is the config's.")
    ] = None,
    task: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Play only this task, and so get no headline score. Can be repeated."
        ),
    ] = None,
    fraction: Annotated[
        float,
        typer.Option(metavar="F", help="Use only this part of the steps and the episodes, for a quick try."),
    ] = 1.0,
    settings: Settings = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue where the same command stopped.")
    ] = False,
    jobs: Jobs = 1,
    ray: Ray = False,
    ray_address: RayAddress = None,
    results: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH",
            help="In place of a config: train nothing, and report on the evaluations in this file or folder. "
            "Can be repeated.",
        ),
    ] = None,
) -> None:
    """Train and evaluate a config on every task of a suite, and set it beside the baselines."""
    from dino_envs.benchmarking import run, suites
    from dino_envs.common.yaml_input import parse_assignments

    if config is None:
        if not (results and out) or typed_options(context) - {"results", "out", "suite", "imports"}:
            raise UserError(
                "give a config to train, or else only --results PATH with --out DIR and any --suite"
            )
        suites.suite(suite).report(results, out)
        return
    if results:
        raise UserError(
            "--results reports on evaluations that exist, and trains nothing: leave out the config"
        )
    run.benchmark(
        config,
        out,
        suite=suite,
        seeds=seeds,
        name=name,
        tasks=task or None,
        fraction=fraction,
        overrides=parse_assignments(settings, "--set"),
        resume=resume,
        jobs=jobs,
        ray=cluster(ray, ray_address),
        allow_imports=may_import(),
    )


def exploit(
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="The agent to find a best response to.")],
    env: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="The id of the game. The default is the game that a saved policy was trained on.",
        ),
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="search|ppo",
            help="How to find the response. The default is to run every method that applies.",
        ),
    ] = None,
    option: Options = None,
    out: RunOut = None,
    simulations: Annotated[
        int | None, count_option("The search's simulations for each move. The default is 64.")
    ] = None,
    steps: Steps = None,
    seed: Annotated[
        int | None, count_option("The seed of PPO's training and of the search's episodes.", "S")
    ] = None,
    settings: Settings = None,
    episodes: Annotated[
        int | None,
        count_option(
            "The number of episodes on which to score each response. The default is 4,000 for PPO and 100 "
            "for the search. When both methods run, the search plays at most 200."
        ),
    ] = None,
    resume: Resume = False,
) -> None:
    """Find a best response to a frozen agent, by search and by PPO, and report the highest score."""
    from dino_envs.arena.display import with_interval
    from dino_envs.arena.printing import print_standings
    from dino_envs.common.yaml_input import parse_assignments
    from dino_envs.exploitability.exploit import exploit as find_best_response
    from dino_envs.runs.overrides import with_arguments

    result = find_best_response(
        agent,
        env,
        method=method,
        options=game_options(option),
        out=out,
        overrides=with_arguments(parse_assignments(settings, "--set"), {"steps": steps}),
        episodes=episodes,
        simulations=simulations,
        seed=seed,
        resume=resume,
        progress=True,
        allow_imports=may_import(),
    )
    print_standings(result)
    scores = {
        name: with_interval(row.score, row.score_low, row.score_high, 3)
        for name, row in result.responses.items()
    }
    if len(scores) > 1:
        for name, score in scores.items():
            say(f"The response by {name} scores {score}.")
    say(
        f"The best response scores {scores[result.method]} against {printable(agent)}, where an even share "
        f"is {1 / result.options['players']:.3f}. This is a lower bound: a larger budget may find more."
    )
    if result.run is not None:
        say(f"The run is in {printable(result.run)}.")


def export_policy(
    policy: Annotated[
        str,
        typer.Argument(
            metavar="POLICY",
            help="The policy to export: a run folder, RUN@STEP, a saved policy or a MaskablePPO .zip.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The ONNX file to write.")],
    env: Annotated[
        str | None, typer.Option(metavar="ID", help="The id of the game. Only a MaskablePPO .zip needs it.")
    ] = None,
    option: Options = None,
) -> None:
    """Export a policy to an ONNX file, which plays without torch or the network's code."""
    require("Exporting a policy", "torch", "safetensors")
    from dino_envs.policies.policy import Policy

    Policy.load(policy, env, options=game_options(option), allow_imports=may_import()).export(out)
    say(printable(f"Wrote {out}, which works as an agent's name."))


def report(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write the figures and tables to.")],
    runs: Annotated[
        list[str] | None,
        typer.Argument(metavar="RUN_OR_SWEEP...", help="The folders of the runs and sweeps to report on."),
    ] = None,
    method: Methods = None,
    opponent: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AGENT",
            help="An opponent to rank the runs against. Can be repeated. "
            "The default is the opponents of the runs' evaluations.",
        ),
    ] = None,
    anchor: Anchor = None,
    episodes: Annotated[int, count_option("The number of episodes for each table of agents.")] = 1000,
    seed: Seed = 0,
    option: Options = None,
    jobs: Jobs = 1,
) -> None:
    """Make learning curves, a results table and ratings over time from runs and sweeps."""
    from dino_envs.arena.entrants import parse_method
    from dino_envs.arena.printing import print_standings

    require("A report", "torch", "safetensors", "matplotlib")
    from dino_envs.reports.report import report as write

    methods = [parse_method(text) for text in method or ()]
    result = write(
        [*(runs or ()), *methods],
        out,
        opponents=opponent or None,
        anchor=anchor,
        episodes=episodes,
        seed=seed,
        options=game_options(option),
        jobs=jobs,
        progress=True,
        allow_imports=may_import(),
    )
    print_standings(result)
    say(printable(f"Wrote the table (.tex, .md, .csv) and the figures (.pdf, .png, .csv) to {out}."))
