"""Resolve a config, once, into a flat list of stages. Whatever can be refused is refused here."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dino_envs.algorithms.base import Algorithm
from dino_envs.algorithms.setup import Setup, Variant
from dino_envs.common.errors import UserError, require
from dino_envs.common.threads import available_cores
from dino_envs.engine.game import Game
from dino_envs.policies.architecture import Architecture
from dino_envs.policies.policy import Policy
from dino_envs.policies.provenance import start_recipe
from dino_envs.runs.config import (
    SEED_LIMIT,
    Config,
    ParsedConfig,
    VariantConfig,
    as_earlier_stages,
    parse_config,
)
from dino_envs.runs.config_agents import starting_policy
from dino_envs.runs.config_files import read_config
from dino_envs.runs.config_paths import digest_behind, file_behind, names_in, spelt_as_in
from dino_envs.runs.evaluation import Evaluation, table_options
from dino_envs.runs.folder import RunFacts, RunFolder, relative_path
from dino_envs.runs.overrides import Overrides
from dino_envs.runs.resuming import Resumption, check_resumable
from dino_envs.runs.stage_checks import blaming, check_hardware, check_stage, untrained_policy
from dino_envs.runs.stages import Draft, flatten, shared_overrides
from dino_envs.runs.upgrades import start_name, stored_config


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


def resolve(
    data: dict[str, Any], source: str, folder: RunFolder, overrides: Overrides, here: bool = True
) -> Plan:
    """Check a config that holds its `overrides` already, and return the stages that are left to train.

    A run that is not trained `here` has its device checked where it runs.
    """
    drafts = flatten(data, source, overrides, folder)
    current = folder.current_stage(len(drafts))
    listed = data.get("start_from")
    earlier = listed[:current] if isinstance(listed, list) else []

    stages: list[Stage] = []
    folders = folder.stage_folders(len(drafts))
    for parsed, stage_folder in zip(_parsed_with_seeds(drafts[current:]), folders[current:]):
        if here:
            check_hardware(parsed.config, parsed.source)
        previous = stages[-1] if stages else None
        if previous:
            earlier = as_earlier_stages(previous.config, parsed.config.seed)
        if stage_folder == folder:
            facts = facts_for(folder, overrides, data.get("start_from"))
        else:
            facts = facts_for(stage_folder, shared_overrides(overrides), None)
        stages.append(_resolve_stage(parsed, stage_folder, earlier, previous, facts))
    return Plan(tuple(stages))


def facts_for(folder: RunFolder, overrides: Overrides, start: Any) -> RunFacts:
    """Return what run.json is to say of how a run was asked for. A resumed run changes only its overrides."""
    facts = folder.read_facts()
    if folder.config.exists():
        start = start_name(folder)
    updates = {"overrides": overrides, "start_from": start if isinstance(start, str) else None}
    if facts.working_directory is None:
        updates["working_directory"] = relative_path(Path.cwd(), folder.path)
    return facts.model_copy(update=updates)


def with_inputs(facts: RunFacts, config: dict[str, Any]) -> RunFacts:
    """Add what a new run's config takes from other files, which may change later."""
    env, first_stage = config["env"], config
    if isinstance(config.get("start_from"), list):
        first_stage = config["start_from"][0]
    name = first_stage.get("start_from")
    start = file_behind(name, env) if isinstance(name, str) else None
    digests = {name: digest for name in names_in(config) if (digest := digest_behind(name, env))}
    return facts.model_copy(
        update={"inputs": digests, "start_recipe": start_recipe(start) if start else None}
    )


def _parsed_with_seeds(drafts: list[Draft]) -> list[ParsedConfig]:
    """Each stage's seed is added to that of the next, so that each seed of a run has stages of its own."""
    configs: list[ParsedConfig] = []
    seed = 0
    for draft in reversed(drafts):
        parsed = parse_config(draft.data, draft.source)
        seed = (seed + parsed.config.seed) % SEED_LIMIT
        configs.insert(0, replace(parsed, config=parsed.config.model_copy(update={"seed": seed})))
    return configs


def _resolve_stage(
    parsed: ParsedConfig,
    folder: RunFolder,
    earlier: list[dict[str, Any]],
    previous: Stage | None,
    facts: RunFacts,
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
    resumption = check_resumable(folder, written, game)
    check_stage(parsed, setup, evaluation)
    if previous:
        with blaming(source, "start_from"):
            untrained_policy(previous.setup).for_game(game, "its policy")

    if not folder.config.exists():
        facts = with_inputs(facts, written)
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
        if change.is_hardware and is_finished:
            written[change.key] = change.recorded
        else:
            noted[change.key] = [change.recorded, change.wanted]
    if noted:
        step = str(resumption.steps)
        changes = facts.changes | {step: facts.changes.get(step, {}) | noted}
        facts = facts.model_copy(update={"changes": changes})
    return written, facts
