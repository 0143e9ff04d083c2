"""Resolve a config, once, into all that a run needs. Whatever can be refused is refused here."""

import contextlib
import json
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from dino_envs.agents.names import build_agent, parse_name
from dino_envs.algorithms.base import Algorithm, Setup, Variant, is_own
from dino_envs.arena.tournament import check_size, rated_game
from dino_envs.common.errors import UserError, require
from dino_envs.common.threads import available_cores
from dino_envs.common.trust import check_may_import
from dino_envs.engine.game import Game
from dino_envs.engine.registry import find_spec
from dino_envs.engine.variants import split_by_table, written_out
from dino_envs.policies.architecture import Architecture
from dino_envs.policies.devices import find_device, has_native_bfloat16
from dino_envs.policies.onnx_policy import OnnxPolicy
from dino_envs.policies.policy import Policy
from dino_envs.runs.config import Config, VariantConfig, parse_config
from dino_envs.runs.config_files import CONFIG_FILE, find_config, overridden, read_config, shipped_configs
from dino_envs.runs.folder import RunFolder

HARDWARE = ("device", "games_device", "precision", "threads", "checkpoint_seconds")
# What may differ when a run resumes: nothing that the checkpoint's shapes or the task depend on.
MAY_CHANGE = {"steps", "learning_rate", "evaluation", "keep_every", "first_stage", *HARDWARE}
# Overrides of these reach a first stage too, since the two have to agree on them.
SHARED_WITH_FIRST_STAGE = {"env", "options", "network", *HARDWARE}
MAX_STAGES = 5
EVALUATIONS = 10  # in a run, unless the config says otherwise


@dataclass(frozen=True)
class Evaluation:
    game: Game
    variants: dict[str, Game]  # by label, each with a curve of its own
    opponents: list[str]
    every: int
    episodes: int
    final_episodes: int


@dataclass(frozen=True)
class Plan:
    folder: RunFolder
    config: dict[str, Any]  # with every default written out, as its folder keeps it
    overrides: dict[str, Any]
    algorithm: type[Algorithm]
    settings: Any
    setup: Setup
    evaluation: Evaluation
    first_stage: "Plan | None"

    @property
    def task(self) -> dict[str, Any]:
        """The keys that a checkpoint belongs to."""
        return {key: value for key, value in self.config.items() if key not in MAY_CHANGE}

    def moved_to(self, folder: RunFolder) -> "Plan":
        stage = self.first_stage and self.first_stage.moved_to(folder.first_stage)
        return replace(self, folder=folder, first_stage=stage)


@contextlib.contextmanager
def _blaming(source: str, key: str = "") -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise type(error)(f"{source}: {key and repr(key) + ': '}{error}") from None


def _written_out(
    config: Config, algorithm: type[Algorithm], settings: Any, network: Architecture
) -> dict[str, Any]:
    written = config.model_dump(mode="json") | {"network": network.section}
    if algorithm.own_network(settings):
        del written["network"]
    return written | {algorithm.section: settings.model_dump(mode="json", by_alias=True)}


def _architecture(config: Config, own: Any, inherited: Architecture | None, source: str) -> Architecture:
    """What the algorithm needs, or else what the config says, or else what it starts from."""
    if own and config.network:
        raise UserError(
            f"{source}: algorithm: {config.algorithm} has its network in its own section: leave out 'network'"
        )
    if inherited and not own and not config.network:
        return inherited
    architecture = Architecture.of(own or config.network, source)
    if inherited and architecture != inherited:
        raise UserError(
            f"{source}: 'start_from': its network differs from this config's. "
            f"Leave out 'network', or set network: {json.dumps(inherited.section)}"
        )
    return architecture


def _stored_config(folder: RunFolder) -> dict[str, Any]:
    source = str(folder.config)
    config, algorithm, settings = parse_config(read_config(folder.config), source)
    network = _architecture(config, algorithm.own_network(settings), None, source)
    return _written_out(config, algorithm, settings, network)


def check_same_run(plan: Plan) -> None:
    if not plan.folder.config.exists():
        return
    stored = _stored_config(plan.folder)
    for key in (key for key in plan.task if plan.task[key] != stored.get(key)):
        raise UserError(
            f"cannot resume {plan.folder.path}: {key!r} differs from its {CONFIG_FILE}. "
            f"Only these may change: {', '.join(sorted(MAY_CHANGE))}."
        )


def _names_a_config(name: str) -> bool:
    return name in shipped_configs() or name.lower().endswith((".yaml", ".yml"))


def _first_stage(config: Config, overrides: dict[str, Any], folder: RunFolder, here: bool) -> Plan:
    """One that has begun goes on by its own stored config, even if the file that it came from has gone."""
    name = str(config.start_from)
    file = folder.config if folder.config.exists() else find_config(shipped_configs().get(name, name))
    data = read_config(file)
    if data.get("seeds") or data.get("grid"):
        raise UserError(f"{file} cannot be a first stage, as it has seeds or a grid of its own")
    if folder.path.parts[-MAX_STAGES:] == (folder.path.name,) * MAX_STAGES:
        raise UserError(f"{file} makes more than {MAX_STAGES} stages. Does a config start from itself?")
    changes = {
        key: getattr(config, key)
        for key in HARDWARE
        if getattr(config, key) != Config.model_fields[key].default
    }
    shared = HARDWARE if folder.config.exists() else SHARED_WITH_FIRST_STAGE
    handed_down = {key: value for key, value in overrides.items() if key.partition(".")[0] in shared}
    changes |= handed_down | _dotted(config.first_stage)
    if not folder.config.exists() or "seed" in changes:
        own_seed = parse_config(overridden(data, changes, str(file)), str(file))[0].seed
        changes["seed"] = (own_seed + config.seed) % 2**32
    stage = resolve(overridden(data, changes, str(file)), str(file), folder, handed_down, here)
    if stage.setup.game.id != config.env:
        raise UserError(f"{file} cannot be a first stage, as its env differs")
    return stage


def _dotted(section: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys as overrides, which leave the other keys of their sections alone."""
    flat: dict[str, Any] = {}
    for key, value in section.items():
        merges = isinstance(value, dict) and value and key != "opponents"
        flat |= _dotted(value, f"{prefix}{key}.") if merges else {prefix + key: value}
    return flat


def _checked_agent(name: str, game: Game) -> Any:
    parsed = parse_name(name, game)
    if parsed.kind == "factory":
        check_may_import(parsed.target)
    return build_agent(parsed, game, 0)


def _starting_policy(name: str, game: Game) -> Policy:
    agent = _checked_agent(name, game)
    policy = getattr(agent, "policy", None)
    if isinstance(policy, OnnxPolicy):  # a champion names the weights that it was exported from
        policy = Policy.load(agent.weight_files[0], game.id, options=game.options)
        if agent.budget:  # champion-v0's file tells only of its last stage
            policy.facts |= {
                "total_steps": agent.budget["steps"],
                "cpu_seconds": 60 * agent.budget["cpu_minutes"],
            }
    if not isinstance(policy, Policy):
        raise UserError(f"{name} is not a config, a run folder, a saved policy or a champion")
    if getattr(agent, "simulations", 0) or getattr(agent, "temperature", 0):
        warnings.warn(f"start_from takes only the weights of {name}, not its settings.", stacklevel=1)
    return policy


def _tables(env_id: str, options: dict[str, Any]) -> list[dict[str, Any]]:
    """The options, once for each board, number of players and reward that they draw."""
    spec = find_spec(env_id)
    parts = split_by_table(spec, written_out(spec, options, f"options of {env_id}"))
    return [{key: part[key] for key in options} for part in parts]


def _variants(config: Config) -> tuple[Variant, ...]:
    variants = []
    for each in config.variants or [VariantConfig()]:
        tables = _tables(config.env, config.options | each.options)
        weight = each.weight / len(tables)
        variants += [Variant(Game(config.env, **options), weight, each.opponents) for options in tables]
    if len(variants) > config.num_envs:
        raise UserError(f"'num_envs' should be at least the number of variants, {len(variants)}")
    return tuple(variants)


def _as_label(options: dict[str, Any]) -> str:
    return " ".join(f"{key}={json.dumps(value)}" for key, value in options.items())


def _evaluation(config: Config) -> Evaluation:
    section, variants = config.evaluation, {}
    shared = config.options | section.options
    game = rated_game(config.env, _tables(config.env, shared)[0])
    listed = (config.variants or [VariantConfig()]) if section.variants is None else section.variants
    for variant in listed:
        name, given = getattr(variant, "name", None), shared | variant.options
        for options in _tables(config.env, given):
            drawn = {key: value for key, value in options.items() if value != given[key]}
            label = f"{name} {_as_label(drawn)}".strip() if name else _as_label(variant.options | drawn)
            if name and label in variants:
                raise UserError(f"two variants are named {name!r}")
            other = rated_game(config.env, options)
            if section.variants is not None or other.options != game.options:
                variants[label or "the same options"] = other
    scripts = [name for name in ("greedy", "expert") if getattr(game.spec, name)]
    opponents = ["random", *scripts] if section.opponents is None else section.opponents
    every = section.every or max(config.steps // EVALUATIONS, 1)
    return Evaluation(game, variants, opponents, every, section.episodes, section.final_episodes)


def _check(plan: Plan, source: str) -> None:
    setup, evaluation = plan.setup, plan.evaluation
    with _blaming(source):
        plan.algorithm.check(plan.settings, setup)
    with _blaming(source, "network"):
        untrained = Policy(setup.game, setup.architecture, setup.architecture.build(setup.game, 0))
    for board in setup.by_board():
        try:
            untrained.for_game(board.game)
        except UserError:
            raise UserError(
                f"{source}: the network's weights depend on the board, so 'variants' must all have "
                "observations of one shape. lines fits any board."
            ) from None
    with _blaming(source, f"{plan.algorithm.section}.opponents"):
        for variant, mix in zip(setup.variants, plan.algorithm.opponents(plan.settings, setup)):
            for name in (name for name in mix if not is_own(name)):
                _checked_agent(name, variant.game)
    for game in (evaluation.game, *evaluation.variants.values()):
        with _blaming(source, "evaluation"):
            untrained.for_game(game, "the policy")
        with _blaming(source, "evaluation.opponents"):
            for name in evaluation.opponents:
                _checked_agent(name, game)
    if evaluation.final_episodes and evaluation.opponents:
        with _blaming(source, "evaluation.final_episodes"):
            check_size(
                [1] * (1 + len(evaluation.opponents)), evaluation.game.players, evaluation.final_episodes
            )


def _check_hardware(config: Config) -> None:
    device = find_device(config.device)
    if config.precision == "bfloat16" and not has_native_bfloat16(device):
        warnings.warn(
            f"{device} only emulates bfloat16, which is slow. precision: auto avoids that.", stacklevel=1
        )


def resolve(
    data: dict[str, Any],
    source: str,
    folder: RunFolder,
    overrides: dict[str, Any],
    here: bool = True,
) -> Plan:
    """`data` already holds the `overrides`. A run that is not `here` has its device checked where it runs."""
    config, algorithm, settings = parse_config(data, source)
    require(f"algorithm: {config.algorithm}", *algorithm.needs)
    game = Game(config.env, **_tables(config.env, config.options)[0])
    with _blaming(source):
        variants = _variants(config)
    if here:
        with _blaming(source, "device"):
            _check_hardware(config)
    if config.first_stage and not _names_a_config(config.start_from or ""):
        raise UserError(f"{source}: 'first_stage' has no effect unless 'start_from' names a config")

    stage = start = inherited = None
    with _blaming(source, "start_from"):
        if config.start_from and folder.checkpoint.exists():  # it has no more need of where it started
            if not config.network and not algorithm.own_network(settings):
                inherited = Architecture.of(read_config(folder.config).get("network"), str(folder.config))
        elif config.start_from and _names_a_config(config.start_from):
            stage = _first_stage(config, overrides, folder.first_stage, here)
            inherited = stage.setup.architecture
        elif config.start_from:
            start = _starting_policy(config.start_from, game)
            inherited = start.architecture
    architecture = _architecture(config, algorithm.own_network(settings), inherited, source)

    setup = Setup(
        game=game,
        variants=variants,
        architecture=architecture,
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
    with _blaming(source, "evaluation.variants"):
        evaluation = _evaluation(config)
    written = _written_out(config, algorithm, settings, architecture)
    plan = Plan(folder, written, overrides, algorithm, settings, setup, evaluation, stage)
    check_same_run(plan)
    _check(plan, source)
    if stage:
        with _blaming(source, "start_from"):
            Policy(stage.setup.game, architecture, architecture.build(stage.setup.game, 0)).for_game(
                game, "its policy"
            )
    return plan
