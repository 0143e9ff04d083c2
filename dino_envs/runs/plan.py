"""Resolve a config, once, into a flat list of stages. Whatever can be refused is refused here."""

import json
from dataclasses import dataclass, replace
from typing import Any

from dino_envs.algorithms.base import Algorithm
from dino_envs.algorithms.setup import Setup, Variant
from dino_envs.common.errors import UserError, require
from dino_envs.common.threads import available_cores
from dino_envs.engine.game import Game
from dino_envs.policies.architecture import Architecture
from dino_envs.policies.policy import Policy
from dino_envs.runs.config import SEED_LIMIT, Config, ParsedConfig, VariantConfig, parse_config
from dino_envs.runs.config_agents import starting_policy
from dino_envs.runs.config_files import read_config
from dino_envs.runs.config_paths import spelt_as_in
from dino_envs.runs.evaluation import Evaluation, table_options
from dino_envs.runs.folder import RunFacts, RunFolder
from dino_envs.runs.inputs import Request, facts_for
from dino_envs.runs.overrides import Overrides
from dino_envs.runs.resuming import Resumption, check_resumable
from dino_envs.runs.stage_checks import blaming, check_hardware, check_stage, untrained_policy
from dino_envs.runs.stages import (
    Draft,
    as_earlier_stages,
    load_config,
    shared_overrides,
    stages_for,
    stored_config,
)


@dataclass(frozen=True)
class Stage:
    """All that one stretch of training needs."""

    folder: RunFolder
    config: dict[str, Any]  # as its folder keeps it: with every default, and with the stages before it
    facts: RunFacts
    algorithm: type[Algorithm]
    settings: Any
    setup: Setup
    evaluation: Evaluation

    def starting_from(self, policy: Policy) -> "Stage":
        start = policy.for_game(self.setup.game, "the first stage")
        return replace(self, setup=replace(self.setup, start=start))


@dataclass(frozen=True)
class Plan:
    """The stages to train, in order. Those that a later checkpoint has left behind are not among them."""

    stages: tuple[Stage, ...]

    @property
    def folder(self) -> RunFolder:
        return self.stages[-1].folder

    @property
    def config(self) -> dict[str, Any]:
        return self.stages[-1].config

    @property
    def settings(self) -> Any:
        return self.stages[-1].settings

    @property
    def setup(self) -> Setup:
        return self.stages[-1].setup

    @property
    def evaluation(self) -> Evaluation:
        return self.stages[-1].evaluation

    def moved_to(self, folder: RunFolder) -> "Plan":
        folders = folder.stage_folders(len(self.stages))
        return Plan(tuple(replace(stage, folder=moved) for stage, moved in zip(self.stages, folders)))


def current_stage(folders: list[RunFolder]) -> int:
    """The index of the stage at which training goes on: the last that has a checkpoint, or else the first."""
    saved = [index for index, folder in enumerate(folders) if folder.checkpoint.exists()]
    return max(saved, default=0)


def resolve(
    data: dict[str, Any], source: str, folder: RunFolder, overrides: Overrides, here: bool = True
) -> Plan:
    """`data` already holds the `overrides`. A run that is not `here` has its device checked where it runs."""
    drafts = stages_for(folder, data, source, overrides)
    folders = folder.stage_folders(len(drafts))
    current = current_stage(folders)
    earlier = _finished_stages(drafts[:current], folders[current])

    stages: list[Stage] = []
    for parsed, stage_folder in zip(_parsed_with_seeds(drafts[current:]), folders[current:]):
        if here:
            check_hardware(parsed.config, parsed.source)
        previous = stages[-1] if stages else None
        if previous:
            earlier = as_earlier_stages(previous.config, parsed.config.seed, source)
        if stage_folder == folder:
            request = Request.of(data, overrides, drafts)
        else:
            request = Request(shared_overrides(overrides))
        stages.append(_resolve_stage(parsed, stage_folder, earlier, previous, request))
    return Plan(tuple(stages))


def _parsed_with_seeds(drafts: list[Draft]) -> list[ParsedConfig]:
    """Each stage's seed is added to that of the next, so that each seed of a run has stages of its own."""
    configs: list[ParsedConfig] = []
    seed = 0
    for draft in reversed(drafts):
        parsed = parse_config(draft.data, draft.source)
        seed = (seed + parsed.config.seed) % SEED_LIMIT
        configs.insert(0, replace(parsed, config=parsed.config.model_copy(update={"seed": seed})))
    return configs


def _finished_stages(drafts: list[Draft], current: RunFolder) -> list[dict[str, Any]]:
    """As `start_from` lists them. Those that are just as they were stored are not parsed again."""
    stored = load_config(current.config).get("start_from") if current.config.exists() else None
    stages = []
    for draft in drafts:
        if isinstance(stored, list) and draft.data in stored:
            stages.append(draft.data)
        else:
            parsed = parse_config(draft.data, draft.source)
            stages += as_earlier_stages(parsed.written_out(parsed.stated_network()), 0, draft.source)
    return stages


def _resolve_stage(
    parsed: ParsedConfig,
    folder: RunFolder,
    earlier: list[dict[str, Any]],
    previous: Stage | None,
    request: Request,
) -> Stage:
    """`earlier` lists all stages before it. `previous` is the last of them, if it is in the plan."""
    config, source = parsed.config, parsed.source
    require(f"algorithm: {config.algorithm}", *parsed.algorithm.needs)
    if previous and previous.setup.game.id != config.env:
        raise UserError(
            f"{source}: 'start_from': a config cannot be a first stage, as its env differs. "
            "Every stage must train on the same game."
        )
    game = Game(config.env, **table_options(config.env, config.options)[0])

    start = None
    inherited = previous.setup.architecture if previous else None
    if config.start_from and not folder.checkpoint.exists():  # with one, it has no more need of its start
        with blaming(source, "start_from"):
            start = starting_policy(config.start_from, game)
        inherited = start.architecture
    network = _network(parsed, folder, inherited)
    with blaming(source):
        setup = _setup(config, game, network, start)

    written = _as_stored(parsed.written_out(network), earlier, folder)
    with blaming(source, "evaluation.variants"):
        evaluation = Evaluation.of(config, written["evaluation"]["opponents"])
    resumption = check_resumable(folder, written, game, parsed.algorithm.section)
    check_stage(parsed, setup, evaluation)
    if previous:
        with blaming(source, "start_from"):
            untrained_policy(previous.setup).for_game(game, "its policy")

    facts = facts_for(folder, written, request)
    written, facts = _with_changes_noted(written, facts, resumption)
    return Stage(folder, written, facts, parsed.algorithm, parsed.settings, setup, evaluation)


def _network(parsed: ParsedConfig, folder: RunFolder, inherited: Architecture | None) -> Architecture:
    """What the algorithm or the config asks for, or else that of what it starts from, or else the default."""
    stated = parsed.stated_network()
    if stated and inherited and stated != inherited:
        raise UserError(
            f"{parsed.source}: 'start_from': its network differs from this config's. "
            f"Leave out 'network', or set network: {json.dumps(inherited.section)}"
        )
    if network := stated or inherited:
        return network
    stored = read_config(folder.config) if folder.checkpoint.exists() and folder.config.exists() else {}
    if stored.get("start_from"):
        return Architecture.of(stored.get("network"), str(folder.config))
    return Architecture.of(None, parsed.source)


def _variants(config: Config) -> tuple[Variant, ...]:
    variants = []
    for listed in config.variants or [VariantConfig()]:
        tables = table_options(config.env, config.options | listed.options)
        for options in tables:
            variants.append(
                Variant(Game(config.env, **options), listed.weight / len(tables), listed.opponents)
            )
    if len(variants) > config.num_envs:
        raise UserError(f"'num_envs' should be at least the number of variants, {len(variants)}")
    return tuple(variants)


def _setup(config: Config, game: Game, network: Architecture, start: Policy | None) -> Setup:
    return Setup(
        game=game,
        variants=_variants(config),
        architecture=network,
        steps=config.steps,
        seed=config.seed,
        num_envs=config.num_envs,
        learning_rate=config.learning_rate,
        symmetries=config.symmetries,
        device=config.device,
        precision=config.precision,
        threads=config.threads or available_cores(),
        start=start,
        games_device=config.games_device,
    )


def _as_stored(written: dict[str, Any], earlier: list[dict[str, Any]], folder: RunFolder) -> dict[str, Any]:
    if earlier:  # they go last, being long, and they already hold what `first_stage` changed
        written = {key: value for key, value in written.items() if key != "start_from"}
        written |= {"first_stage": {}, "start_from": earlier}
    if folder.config.exists():
        written = spelt_as_in(stored_config(folder), folder.path_bases(), written)
    return written


def _with_changes_noted(
    written: dict[str, Any], facts: RunFacts, resumption: Resumption
) -> tuple[dict[str, Any], RunFacts]:
    """A finished stage keeps the hardware that trained it on record. Other changes are noted in the facts."""
    is_finished = resumption.steps >= written["steps"]
    noted = {}
    for change in resumption.changes:
        if change.stage is not None:
            written["start_from"][change.stage - 1][change.key] = change.recorded
        elif change.is_hardware and is_finished:
            written[change.key] = change.recorded
        else:
            noted[change.key] = [change.recorded, change.wanted]
    if noted:
        step = str(resumption.steps)
        changes = facts.changes | {step: facts.changes.get(step, {}) | noted}
        facts = facts.model_copy(update={"changes": changes})
    return written, facts
