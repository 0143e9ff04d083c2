"""The schema of a training config, and the one function that parses it. docs/training.md explains each key.

Each algorithm and each network owns the schema of its own section.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, create_model, model_validator

from dino_envs.algorithms.base import Algorithm, Opponents, Schedule, checked_algorithm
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
    listed,
    parse,
)
from dino_envs.engine.registry import canonical_id, find_spec
from dino_envs.engine.variants import written_out
from dino_envs.policies.architecture import Architecture

CONFIG_FORMAT = 2  # format 1 had no `games_device`, and no list of stages in `start_from`
MAX_KEPT = 1000
SEED_LIMIT = 2**32
DEFAULT_ALGORITHM = "ppo"
BUILT_IN_SECTIONS = ("ppo", "alphazero", "sb3")  # each is also its algorithm's name
DEVICES = ("auto", "cpu", "cuda", "mps")
HARDWARE_KEYS = ("device", "games_device", "precision", "threads", "checkpoint_seconds")

Seed = Annotated[Whole, Field(ge=0, lt=SEED_LIMIT)]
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
    """A variant of the evaluation may be written as its options alone."""
    if isinstance(variant, dict) and "options" not in variant and "name" not in variant:
        return {"options": variant}
    return variant


def _grid_values(values: Any) -> Any:
    is_named = isinstance(values, dict) and all(name.strip() for name in values)
    if not values or not (is_named or isinstance(values, list)):
        raise ValueError(f"should be a list of values, or values by name, not {brief(values)}")
    return values


class VariantConfig(Schema):
    options: Keys = {}
    weight: Positive = 1.0
    opponents: Opponents | None = None


class EvaluatedVariant(Schema):
    name: Annotated[str, Field(min_length=1)] | None = None
    options: Keys = {}


class EvaluationConfig(Schema):
    opponents: Annotated[list[str], BeforeValidator(listed)] | None = None
    options: Keys = {}
    variants: list[Annotated[EvaluatedVariant, BeforeValidator(_with_options_key)]] | None = None
    every: Count | None = None
    episodes: Annotated[Whole, Field(ge=1, le=10**6)] = 200
    final_episodes: Annotated[Whole, Field(ge=0, le=10**6)] = 1000


class Config(Schema):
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
    grid: Annotated[dict[str, Annotated[Any, AfterValidator(_grid_values)]], Section] = {}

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
        written["format"] = CONFIG_FORMAT
        if network is None or self.algorithm.own_network(self.settings):
            del written["network"]
        else:
            written["network"] = network.section
        written[self.algorithm.section] = self.settings.model_dump(mode="json", by_alias=True)
        return written


def _schema_for(algorithm: type[Algorithm]) -> type[Config]:
    """`Config` with the algorithm's section."""
    if algorithm.section in Config.model_fields:
        raise UserError(
            f"{algorithm.__name__} needs another `section` than {algorithm.section!r}, which is taken"
        )
    section: Any = Annotated[algorithm.Settings, Section], Field(None, validate_default=True)
    return create_model("Config", __base__=Config, **{algorithm.section: section})


def _without_unused_sections(data: dict[str, Any], algorithm: type[Algorithm], source: str) -> dict[str, Any]:
    """Another algorithm's section may be there only if it is empty or holds nothing but defaults."""
    unused = [name for name in BUILT_IN_SECTIONS if name != algorithm.section and name in data]
    for name in unused:
        schema = ALGORITHMS.find(name).Settings
        if data[name] and parse(schema, data[name], source, f"{name}.", typed=True) != schema():
            raise UserError(
                f"{source}: the section '{name}' has no effect with algorithm: {data['algorithm']}"
            )
    return {key: value for key, value in data.items() if key not in unused}


def _with_checked_options(config: Config, source: str) -> Config:
    """Each set of options is checked beside those that it adds to, and its values are spelt in one way."""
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


def parse_config(data: dict[str, Any], source: str) -> ParsedConfig:
    """Check the keys of one stage. An error starts with `source`."""
    try:
        name = ALGORITHMS.name_of(data.get("algorithm", DEFAULT_ALGORITHM))
        algorithm = checked_algorithm(ALGORITHMS.find(name), name)
    except UserError as error:
        raise UserError(f"{source}: 'algorithm': {error}") from None
    data = _without_unused_sections(data | {"algorithm": name}, algorithm, source)
    whole = parse(_schema_for(algorithm), data, source, typed=True)
    config = Config.model_construct(**{key: getattr(whole, key) for key in Config.model_fields})
    settings = getattr(whole, algorithm.section)
    return ParsedConfig(_with_checked_options(config, source), algorithm, settings, source)
