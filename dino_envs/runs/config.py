"""The schema of a training config, and the one function that parses it. The docstrings explain each key.

Each algorithm and each network owns the schema of its own section.
"""

import functools
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, create_model, model_validator

from dino_envs.agents.name_syntax import as_in_0_3, with_version
from dino_envs.agents.names import as_name
from dino_envs.algorithms.base import Algorithm, checked_algorithm
from dino_envs.algorithms.setup import Opponents, Schedule
from dino_envs.common.errors import UserError, brief, suggestion
from dino_envs.common.registry import ALGORITHMS
from dino_envs.common.schema import (
    AnyCase,
    Count,
    Flag,
    Positive,
    Schema,
    Section,
    Weight,
    Whole,
    as_number,
    listed,
    parse,
)
from dino_envs.engine.registry import canonical_id, find_spec
from dino_envs.engine.variants import written_out
from dino_envs.policies.architecture import Architecture
from dino_envs.policies.model import SELF
from dino_envs.runs.config_files import Rename, renamed
from dino_envs.runs.overrides import METHOD

# Format 1 had no `games_device`, and no list of stages in `start_from`. Up to format 2, all games had the
# same defaults, and `champion` and a policy's search meant their first versions.
CONFIG_FORMAT = 3
MAX_KEPT = 1000
SEED_LIMIT = 2**32
DEFAULT_ALGORITHM = "ppo"
BUILT_IN_SECTIONS = ("ppo", "alphazero", "sb3")  # each is also its algorithm's name
DEVICES = ("auto", "cpu", "cuda", "mps")
HARDWARE_KEYS = ("device", "games_device", "precision", "threads", "checkpoint_seconds")

Seed = Annotated[Whole, Field(ge=0, lt=SEED_LIMIT)]
Name = Annotated[str, BeforeValidator(as_name)]  # of an agent, which for a mixture may be given as a dict
Keys = Annotated[dict[str, Any], Section]


def _known_device(name: str) -> str:
    is_numbered_gpu = name.startswith("cuda:") and name.removeprefix("cuda:").isdecimal()
    if name not in DEVICES and not is_numbered_gpu:
        raise ValueError(f"unknown device {brief(name)}. {suggestion(name, DEVICES)}")
    return name


def _name_or_stages(start: Any) -> Any:
    is_stages = isinstance(start, list) and all(isinstance(stage, dict) for stage in start)
    if not (start is None or isinstance(start, str) or is_stages):
        raise ValueError(f"should name a policy or a config, or list earlier stages, not {brief(start)}")
    return start or None


def _with_options_key(variant: Any) -> Any:
    """Complete a variant of the evaluation that is written as its options alone."""
    if isinstance(variant, dict) and "options" not in variant and "name" not in variant:
        return {"options": variant}
    return variant


def _grid_values(values: Any) -> Any:
    is_named = isinstance(values, dict) and all(name.strip() for name in values)
    if not values or not (is_named or isinstance(values, list)):
        raise ValueError(f"should be a list of values, or values by name, not {brief(values)}")
    return values


def _with_named_methods(grid: dict[str, Any]) -> dict[str, Any]:
    methods = grid.get(METHOD, {})
    if not isinstance(methods, dict) or not all(isinstance(keys, dict) for keys in methods.values()):
        raise ValueError(f"'{METHOD}' should have keys under each name, as in {{A: {{algorithm: ppo}}}}")
    return grid


Grid = Annotated[
    dict[str, Annotated[Any, AfterValidator(_grid_values)]], Section, AfterValidator(_with_named_methods)
]


class VariantConfig(Schema):
    """One entry of `variants`: a set of game options that gets a share of the training games.

    Attributes:
        options: The game options of this variant. They are applied on top of the config's `options`.
        weight: This variant's share of the `num_envs` games, relative to the other variants' weights.
        opponents: The training opponents of this variant, in the same form as `ppo.opponents`. If it is left
            out, the algorithm's opponents are used. `alphazero` and `sb3` do not accept it.
    """

    options: Keys = {}
    weight: Positive = 1.0
    opponents: Opponents | None = None


class EvaluatedVariant(Schema):
    """One entry of `evaluation.variants`: a further set of game options with a learning curve of its own.

    An entry without a name may be written as its options alone.

    Attributes:
        name: The label of the variant in the metrics and the curves. If it is left out, the options serve as
            the label.
        options: The game options of this variant. They are applied on top of `options` and
            `evaluation.options`.
    """

    name: Annotated[str, Field(min_length=1)] | None = None
    options: Keys = {}


class EvaluationConfig(Schema):
    """The `evaluation` section: how the policy is scored during training and in the closing tournament.

    Attributes:
        opponents: The names of the agents to play against. If it is left out, they are `random`, and `greedy`
            and `expert` if the game has them.
        options: Game options to change for the evaluations and the closing tournament.
        variants: Further sets of game options to evaluate on, each with its own curve. Each entry is a set of
            options, or `{name, options}`. If it is left out, the run's own `variants` are used.
        temperature: The temperature at which the policy plays: 0 for its likeliest action, and 1 to sample as
            it does in training. The policy's file keeps it, so it also holds wherever the run is an agent.
        every: The number of steps between evaluations. If it is left out, it is a tenth of `steps`.
        episodes: The number of episodes against each opponent in each evaluation.
        final_episodes: The number of episodes for each table of the closing tournament. 0 skips the
            tournament.
    """

    opponents: Annotated[list[Name], BeforeValidator(listed)] | None = None
    options: Keys = {}
    variants: list[Annotated[EvaluatedVariant, BeforeValidator(_with_options_key)]] | None = None
    temperature: Weight = 0.0
    every: Count | None = None
    episodes: Annotated[Whole, Field(ge=1, le=10**6)] = 200
    final_episodes: Annotated[Whole, Field(ge=0, le=10**6)] = 1000


class Config(Schema):
    """The top-level keys of a training config. The chosen algorithm adds a section of its own.

    A schedule is one number, or a list of numbers that are spread evenly over the run and interpolated
    linearly.

    Attributes:
        format: The version of the config's schema. With format 1 or 2, keys that are left out have the
            defaults of this page, and not those of the game.
        env: The id of the game, such as `dominance-v0`.
        options: The game's options. A value may be drawn at random, as in `size: {any: 6..8}`. With
            `reward: points`, PPO learns from the points alone.
        variants: A list of `{options, weight, opponents}` that share the training games, so that one network
            learns several versions of the game. Several sizes of board need a network that fits any board,
            such as `lines`.
        algorithm: The training method: `ppo`, `alphazero`, `sb3`, or your own as a registered name or
            `module:Name`.
        steps: The number of the learner's decisions to train for. It is rounded up to whole rollouts.
        seed: The seed of the initial weights, the training games and the algorithm's random draws.
        num_envs: The number of games that are played at once.
        learning_rate: The learning rate, as a schedule.
        start_from: The policy whose weights training starts from: any policy that works as an agent's name,
            including a MaskablePPO `.zip`. Leave out `network` to use that policy's network. It may also name
            a config, or list several, to train first as earlier stages. If it is left out, the weights start
            at random.
        first_stage: Keys to change in the stage before this one, when `start_from` names or lists configs.
        symmetries: Whether to train under random symmetries of the game. PPO draws a symmetry for each
            episode, and AlphaZero for each sampled position.
        network: The network: its `kind`, and that network's own keys. The kind is `mlp`, `conv`, `lines`,
            `lines-v1`, `ring`, `sb3-mlp`, or your own as a registered name or `module:Name`. If it is left
            out, the network is that of `start_from`, or else the game's default.
        evaluation: How the policy is scored during training and in the closing tournament.
        keep_every: The number of steps between the policies that are kept in `kept/`, starting at step 0.
            Policies are saved between rollouts, so `RUN@50000` is the first one saved at or after step
            50,000. If it is left out, only the latest policy is kept.
        device: Where the network runs: `cpu`, `cuda`, `cuda:N` or `mps`. `auto` chooses CUDA if it is
            available, and otherwise the CPU. Only the CPU is tested.
        games_device: Where the games are stepped: `cpu`, or `cuda` to step them on the GPU too. `alphazero`
            and `sb3` always step their games on the CPU.
        precision: The precision in which the network trains: `float32` or `bfloat16`. `auto` chooses
            `bfloat16` where the hardware supports it, and otherwise `float32`.
        threads: The number of CPU threads. If it is left out, a run uses every core that is available to it,
            and each run of a sweep uses 1.
        checkpoint_seconds: The number of seconds between checkpoints.
        seeds: A list of seeds, which makes the config a sweep with one run for each seed.
        grid: Dotted keys to vary, each with a list of values or with values by name. This makes the config a
            sweep with one run for each combination of values and each seed. Under the key `method`, each
            named value is a set of keys of its own, such as an algorithm with its section.
    """

    format: Annotated[Whole, Field(ge=1, le=CONFIG_FORMAT)] = CONFIG_FORMAT
    env: Annotated[str, AfterValidator(canonical_id)]
    options: Keys = {}
    variants: list[VariantConfig] = []
    algorithm: str = DEFAULT_ALGORITHM
    steps: Count = 1_000_000
    seed: Seed = 0
    num_envs: Annotated[Whole, Field(ge=1, le=65_536)] = 256
    learning_rate: Schedule = [1e-3, 0.0]
    start_from: Annotated[Any, AfterValidator(_name_or_stages)] = None
    first_stage: Keys = {}
    symmetries: Flag = False
    network: dict[str, Any] | str | None = None
    evaluation: Annotated[EvaluationConfig, Section] = EvaluationConfig()
    keep_every: Count | None = None
    device: Annotated[str, AnyCase, AfterValidator(_known_device)] = "auto"
    games_device: Annotated[Literal["cpu", "cuda"], AnyCase] = "cpu"
    precision: Annotated[Literal["auto", "float32", "bfloat16"], AnyCase] = "auto"
    threads: Annotated[Whole, Field(ge=1, le=256)] | None = None
    checkpoint_seconds: Weight = 60.0
    seeds: list[Seed] = []
    grid: Grid = {}

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if not any(self.learning_rate):
            raise ValueError("'learning_rate' should be greater than 0")
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("'seeds' lists a seed twice")
        if self.keep_every and self.steps // self.keep_every > MAX_KEPT:
            raise ValueError(f"'keep_every' would keep more than the limit of {MAX_KEPT:,} policies")
        return self


def default_of(key: str) -> Any:
    return Config.model_fields[key].default


@dataclass(frozen=True)
class ParsedConfig:
    config: Config
    algorithm: type[Algorithm]
    settings: Any  # the algorithm's own section
    source: str  # what errors call it

    def stated_network(self) -> Architecture | None:
        """The network that the algorithm or the config asks for. None if both leave it open."""
        own = self.algorithm.own_network(self.settings)
        if own and self.config.network:
            raise UserError(
                f"{self.source}: algorithm: {self.config.algorithm} has its network in its own section: "
                "leave out 'network'"
            )
        section = own or self.config.network
        return Architecture.of(section, self.source) if section else None

    def written_out(self, network: Architecture | None) -> dict[str, Any]:
        """The config with every default, and each value spelt in one way."""
        written = self.config.model_dump(mode="json")
        written["format"] = max(self.config.format, 2)  # a later one would change what it means
        if network is None or self.algorithm.own_network(self.settings):
            del written["network"]
        else:
            written["network"] = network.section
        written[self.algorithm.section] = self.settings.model_dump(mode="json", by_alias=True)
        return written


def _schema_for(algorithm: type[Algorithm]) -> type[Config]:
    """Return `Config` with the algorithm's section added."""
    if algorithm.section in Config.model_fields:
        raise UserError(
            f"{algorithm.__name__} needs another `section` than {algorithm.section!r}, "
            "which is already a key of every config"
        )
    section: Any = Annotated[algorithm.Settings, Section], Field(None, validate_default=True)
    return create_model("Config", __base__=Config, **{algorithm.section: section})


def _without_unused_sections(data: dict[str, Any], algorithm: type[Algorithm], source: str) -> dict[str, Any]:
    """Drop the other algorithms' sections, and refuse any that holds more than defaults."""
    unused = [name for name in BUILT_IN_SECTIONS if name != algorithm.section and name in data]
    for name in unused:
        schema = ALGORITHMS.find(name).Settings
        if data[name] and parse(schema, data[name], source, f"{name}.", typed=True) != schema():
            raise UserError(
                f"{source}: the section '{name}' has no effect with algorithm: {data['algorithm']}"
            )
    return {key: value for key, value in data.items() if key not in unused}


def _with_checked_options(config: Config, source: str) -> Config:
    """Check each set of options beside those that it adds to, and spell its values in one way."""
    spec = find_spec(config.env)

    def checked(options: dict[str, Any], key: str, base: dict[str, Any]) -> dict[str, Any]:
        written = written_out(spec, base | options, source, f"{key}.", typed=True)
        return {name: written[name] for name in options}

    def checked_variants(variants: list[Any], key: str, base: dict[str, Any]) -> list[Any]:
        copies = []
        for index, variant in enumerate(variants):
            own_options = checked(variant.options, f"{key}.{index}.options", base)
            copies.append(variant.model_copy(update={"options": own_options}))
        return copies

    options = checked(config.options, "options", {})
    evaluated_options = checked(config.evaluation.options, "evaluation.options", options)
    evaluation = config.evaluation.model_copy(update={"options": evaluated_options})
    if evaluation.variants:
        evaluated = checked_variants(evaluation.variants, "evaluation.variants", options | evaluated_options)
        evaluation = evaluation.model_copy(update={"variants": evaluated})
    variants = checked_variants(config.variants, "variants", options)
    return config.model_copy(update={"options": options, "variants": variants, "evaluation": evaluation})


def _is_of_an_earlier_format(data: dict[str, Any]) -> bool:
    return as_number(data.get("format")) in (1, 2)


def with_versions(data: dict[str, Any]) -> dict[str, Any]:
    """Name the agents of one stage so that no later release changes their meaning."""
    rename: Rename = as_in_0_3
    if not _is_of_an_earlier_format(data):
        try:
            rename = functools.partial(with_version, env_id=canonical_id(data.get("env")))
        except UserError:  # which parsing reports
            return data
    own = {key: value for key, value in data.items() if key != "start_from" or isinstance(value, str)}
    return data | renamed(own, rename)


def _with_defaults(data: dict[str, Any], algorithm: type[Algorithm]) -> dict[str, Any]:
    """Fill in the options that the game is rated with, and the settings that suit it."""
    try:
        spec = find_spec(data.get("env"))
    except UserError:  # which parsing reports
        return data
    if _is_of_an_earlier_format(data):
        return data
    # A game may have no `greedy`, or one that wins every episode and so teaches nothing.
    for_any_game = {"ppo": {"opponents": SELF}, "sb3": {"opponents": "random"}}
    ours = next(each for each in algorithm.__mro__ if each.__module__.startswith("dino_envs."))
    assert issubclass(ours, Algorithm)
    section = {**for_any_game.get(ours.section, {}), **spec.training_defaults.get(ours.section, {})}
    filled = {"learning_rate": section.pop("learning_rate")} if "learning_rate" in section else {}
    filled |= data
    # A subclass's own defaults come before the game's.
    fields, our_fields = algorithm.Settings.model_fields, ours.Settings.model_fields
    changed = [key for key in our_fields if fields[key].default != our_fields[key].default]
    section = {key: value for key, value in section.items() if key not in changed}
    for key, defaults in (("options", spec.tournament_options), (algorithm.section, section)):
        if isinstance(data.get(key), dict | None):
            filled[key] = {**defaults, **(data.get(key) or {})}
    return filled


def default_network(config: Config) -> dict[str, Any] | None:
    """Return the `network` section for a config that has none, and starts from no policy."""
    return find_spec(config.env).training_defaults.get("network") if config.format > 2 else None


def parse_general_keys(data: dict[str, Any], source: str) -> Config:
    """Check all but the algorithm's section, and so import nothing that the config names."""
    general = {key: value for key, value in with_versions(data).items() if key in Config.model_fields}
    return _with_checked_options(parse(Config, general, source, typed=True), source)


def parse_config(data: dict[str, Any], source: str) -> ParsedConfig:
    """Check the keys of one stage. An error starts with `source`."""
    try:
        name = ALGORITHMS.name_of(data.get("algorithm", DEFAULT_ALGORITHM))
        algorithm = checked_algorithm(ALGORITHMS.find(name), name)
    except UserError as error:
        raise UserError(f"{source}: 'algorithm': {error}") from None
    data = _without_unused_sections(data | {"algorithm": name}, algorithm, source)
    whole = parse(_schema_for(algorithm), _with_defaults(with_versions(data), algorithm), source, typed=True)
    config = Config.model_construct(**{key: getattr(whole, key) for key in Config.model_fields})
    settings = getattr(whole, algorithm.section)
    return ParsedConfig(_with_checked_options(config, source), algorithm, settings, source)


_KEYS_OF_A_WHOLE_RUN = ("seeds", "grid", "first_stage", "start_from")


def as_earlier_stages(config: dict[str, Any], next_seed: int) -> list[dict[str, Any]]:
    """Return a written-out stage and those before it, as the next stage lists them under `start_from`."""
    stage = {key: value for key, value in config.items() if key not in _KEYS_OF_A_WHOLE_RUN}
    # Listed, a seed is what is added to the next stage's, so that one new seed changes every stage.
    stage["seed"] = (config["seed"] - next_seed) % SEED_LIMIT
    start = config.get("start_from")
    if isinstance(start, list):
        return [*start, stage]
    if start:
        stage["start_from"] = start
    return [stage]
