"""Turn the arguments of `train` into the stages to train. Whatever can be refused is refused here."""

import contextlib
import json
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from dino_envs.agents.names import build_agent, check_may_make
from dino_envs.algorithms.base import Algorithm
from dino_envs.algorithms.setup import Setup, Variant, is_own
from dino_envs.arena.tournament import check_size
from dino_envs.common.errors import UserError, require
from dino_envs.common.files import PathLike, as_path
from dino_envs.common.threads import available_cores
from dino_envs.engine.game import Game
from dino_envs.policies.architecture import Architecture
from dino_envs.policies.devices import find_device, has_native_bfloat16
from dino_envs.policies.onnx_policy import OnnxPolicy
from dino_envs.policies.policy import Policy
from dino_envs.policies.provenance import start_recipe
from dino_envs.policies.run_files import CONFIG_FILE
from dino_envs.runs.config import (
    SEED_LIMIT,
    Config,
    ParsedConfig,
    VariantConfig,
    as_earlier_stages,
    default_network,
    parse_config,
)
from dino_envs.runs.config_files import (
    digest_behind,
    file_behind,
    find_config,
    names_in,
    plain,
    read_config,
    spelt_as_in,
    with_located_paths,
)
from dino_envs.runs.evaluation import Evaluation, table_options
from dino_envs.runs.folder import RunFacts, RunFolder, default_folder, relative_path
from dino_envs.runs.overrides import Overrides, merged, overridden
from dino_envs.runs.resuming import (
    Resumption,
    changed_inputs,
    check_resumable,
    check_same_start,
    resumed_config,
)
from dino_envs.runs.stages import Draft, flatten, load_config, run_folder_of, shared_overrides
from dino_envs.runs.upgrades import holds_a_best_response, only_names_its_stages, start_name, stored_config


def trusted_agent(name: str, game: Game) -> Any:
    check_may_make(name, game)
    return build_agent(name, game, 0)


def starting_policy(name: str, game: Game) -> Policy:
    """The weights that `start_from` names."""
    agent = trusted_agent(name, game)
    policy = getattr(agent, "policy", None)
    if isinstance(policy, OnnxPolicy):  # a champion names the weights that it was exported from
        policy = Policy.load(agent.weight_files[0], game.id, options=game.options)
    if not isinstance(policy, Policy):
        raise UserError(f"{name} is not a config, a run folder, a saved policy or a champion")
    own_temperature = policy.facts.get("temperature")
    if getattr(agent, "simulations", 0) or getattr(agent, "temperature", 0) not in (0, own_temperature):
        warnings.warn(
            f"start_from takes only the weights of {name}, not its settings for search or temperature.",
            stacklevel=1,
        )
    return policy


@contextlib.contextmanager
def error_context(source: str, key: str | None = None) -> Iterator[None]:
    """Start any error with the config, and with the key in it, that caused it."""
    try:
        yield
    except UserError as error:
        place = f"{source}: {key!r}" if key else source
        raise type(error)(f"{place}: {error}") from None


def check_hardware(config: Config, source: str) -> None:
    with error_context(source, "device"):
        device = find_device(config.device)
    if config.games_device == "cuda" and not torch.cuda.is_available():
        raise UserError(f"{source}: 'games_device': there is no CUDA device here. Use cpu.")
    if config.precision == "bfloat16" and not has_native_bfloat16(device):
        warnings.warn(
            f"{device} only emulates bfloat16, which is slow. Use precision: auto instead.", stacklevel=1
        )


def untrained_policy(setup: Setup) -> Policy:
    return Policy(setup.game, setup.architecture, setup.architecture.build(setup.game, setup.seed))


def check_stage(parsed: ParsedConfig, setup: Setup, evaluation: Evaluation) -> None:
    with error_context(parsed.source):
        parsed.algorithm.check(parsed.settings, setup)
    with error_context(parsed.source, "network"):
        policy = untrained_policy(setup)
        policy.check_savable()
    _check_boards(policy, setup, parsed.source)
    _check_opponents(parsed, setup)
    _check_evaluation(policy, evaluation, parsed.source)


def _check_boards(policy: Policy, setup: Setup, source: str) -> None:
    for board in setup.by_board():
        try:
            policy.for_game(board.game)
        except UserError:
            raise UserError(
                f"{source}: the network's weights depend on the board, so 'variants' must all have "
                "observations of one shape. Or use a network that fits any board, such as lines."
            ) from None


def _check_opponents(parsed: ParsedConfig, setup: Setup) -> None:
    with error_context(parsed.source, f"{parsed.algorithm.section}.opponents"):
        for variant, mix in zip(setup.variants, parsed.algorithm.opponents(parsed.settings, setup)):
            for name in mix:
                if not is_own(name):
                    trusted_agent(name, variant.game)


def _check_evaluation(policy: Policy, evaluation: Evaluation, source: str) -> None:
    for game in (evaluation.game, *evaluation.variants.values()):
        with error_context(source, "evaluation"):
            policy.for_game(game, "the policy")
        with error_context(source, "evaluation.opponents"):
            for name in evaluation.opponents:
                trusted_agent(name, game)
    if evaluation.final_episodes and evaluation.opponents:
        seeds_of_each_entry = [1] * (1 + len(evaluation.opponents))
        with error_context(source, "evaluation.final_episodes"):
            check_size(seeds_of_each_entry, evaluation.game.players, evaluation.final_episodes)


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
    """Parse the stages, adding to each seed the next one's, so that each run has stages of its own."""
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
    """Check one stage, and gather all that it needs.

    `earlier` lists all stages before it. `previous` is the last of them, if it is in the plan.
    """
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
        with error_context(source, "start_from"):
            start = starting_policy(config.start_from, game)
        inherited = start.architecture
    network = _network(parsed, folder, inherited)
    with error_context(source):
        setup = _setup(config, game, network, start)

    written = _as_stored(parsed.written_out(network), earlier, folder)
    with error_context(source, "evaluation.variants"):
        evaluation = Evaluation.of(config, written["evaluation"]["opponents"])
    resumption = check_resumable(folder, written, game)
    check_stage(parsed, setup, evaluation)
    if previous:
        with error_context(source, "start_from"):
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
    return Architecture.of(default_network(parsed.config), parsed.source)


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
    """Note what a resume changes in the facts. A finished stage keeps the hardware that trained it."""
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


@dataclass(frozen=True)
class Job:
    data: dict[str, Any]  # the config, with the overrides in it
    source: str  # what errors call it
    folder: RunFolder
    overrides: Overrides  # all since the run began


def open_job(
    config: PathLike | Mapping[str, Any], out: PathLike | None, given: Overrides, resume: bool
) -> Job:
    """Read a config and claim its folder. A run that has begun goes on with its own config."""
    source_run = None  # the run whose own config.yaml it is
    if isinstance(config, Mapping):
        data, source, name = plain(config, "the config"), "the config", "run"
    else:
        file = find_config(config)
        data, source, source_run = load_config(file), str(file), run_folder_of(file)
        name = file.resolve().parent.name if file.name == CONFIG_FILE else file.stem

    if out is not None:
        folder = RunFolder(as_path(out))
    elif resume and source_run:
        folder = source_run
    else:
        folder = default_folder(name, resume)
    folder.claim(resume)
    if holds_a_best_response(folder):
        raise UserError(f"{folder.path} holds a best response: continue it with dino-envs exploit --resume")
    began = folder if folder.facts.exists() else source_run or folder
    for changed in changed_inputs(began, data.get("env")):
        warnings.warn(f"{changed} has changed since {began.path} began.", stacklevel=1)
    if given:
        source += " with its overrides"

    if folder.config.exists():
        earlier = folder.read_facts().overrides
        if source_run and source_run.path.resolve() == folder.path.resolve():
            stated = {}
        else:  # the config that it began with needs the overrides that it began with
            stated = overridden(
                data, with_located_paths(earlier, folder.path_bases(), data.get("env")), source
            )
        check_same_start(folder, stated, given)
        return Job(resumed_config(folder, stated, given, source), source, folder, merged(earlier, given))

    earlier = {}
    if source_run and only_names_its_stages(data):
        earlier = shared_overrides(source_run.read_facts().overrides)  # which those stages had too
    return Job(overridden(data, given, source), source, folder, merged(earlier, given))
