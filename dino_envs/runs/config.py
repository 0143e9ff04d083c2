"""The schema of a training config. Each algorithm and network owns its section. docs/training.md has all."""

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

MAX_KEPT = 1000
DEFAULT_ALGORITHM = "ppo"
BUILT_IN_SECTIONS = ("ppo", "alphazero", "sb3")  # each is also its algorithm's name

Seed = Annotated[Whole, Field(ge=0, lt=2**32)]
Keys = Annotated[dict[str, Any], Section]


def _known_device(name: str) -> str:
    kind, colon, number = name.partition(":")
    if name not in ("auto", "cpu", "mps", "cuda") and not (kind == "cuda" and colon and number.isdecimal()):
        raise ValueError(f"unknown device {brief(name)}. {suggestion(name, ['auto', 'cpu', 'cuda', 'mps'])}")
    return name


def _with_options_key(variant: Any) -> Any:
    is_bare = isinstance(variant, dict) and not variant.keys() & {"options", "name"}
    return {"options": variant} if is_bare else variant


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
    format: Annotated[Whole, Field(ge=1, le=1)] = 1
    env: Annotated[str, AfterValidator(canonical_id)]
    options: Keys = {}
    variants: list[VariantConfig] = []
    algorithm: str = DEFAULT_ALGORITHM
    steps: Count = 1_000_000
    seed: Seed = 0
    num_envs: Annotated[Whole, Field(ge=1, le=65_536)] = 256
    learning_rate: Schedule = [1e-3, 0.0]
    start_from: str | None = None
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

    @property
    def is_sweep(self) -> bool:
        return bool(self.seeds or self.grid)


def _schema_for(algorithm: type[Algorithm]) -> type[Config]:
    """`Config` with the algorithm's section."""
    if algorithm.section in Config.model_fields:
        raise UserError(
            f"{algorithm.__name__} needs another `section` than {algorithm.section!r}, which is taken"
        )
    section: Any = Annotated[algorithm.Settings, Section], Field(None, validate_default=True)
    return create_model("Config", __base__=Config, **{algorithm.section: section})


def _without_unused_sections(data: dict[str, Any], algorithm: type[Algorithm], source: str) -> dict[str, Any]:
    unused = [name for name in BUILT_IN_SECTIONS if name != algorithm.section and name in data]
    for name in unused:
        schema = ALGORITHMS.find(name).Settings
        if data[name] and parse(schema, data[name], source, f"{name}.", typed=True) != schema():
            raise UserError(
                f"{source}: the section '{name}' has no effect with algorithm: {data['algorithm']}"
            )
    return {key: value for key, value in data.items() if key not in unused}


def _with_checked_options(config: Config, source: str) -> Config:
    """Each set of options is checked beside those that it adds to, and its values are written one way."""

    def checked(options: dict[str, Any], key: str, base: dict[str, Any]) -> dict[str, Any]:
        written = written_out(find_spec(config.env), base | options, source, f"{key}.", typed=True)
        return {name: written[name] for name in options}

    def each_checked(variants: list[Any], key: str, base: dict[str, Any]) -> list[Any]:
        return [
            variant.model_copy(update={"options": checked(variant.options, f"{key}.{index}.options", base)})
            for index, variant in enumerate(variants)
        ]

    options, evaluation = checked(config.options, "options", {}), config.evaluation
    changes: dict[str, Any] = {"options": checked(evaluation.options, "evaluation.options", options)}
    if evaluation.variants:
        changes["variants"] = each_checked(
            evaluation.variants, "evaluation.variants", options | changes["options"]
        )
    variants = each_checked(config.variants, "variants", options)
    return config.model_copy(
        update={"options": options, "variants": variants, "evaluation": evaluation.model_copy(update=changes)}
    )


def parse_config(data: dict[str, Any], source: str) -> tuple[Config, type[Algorithm], Any]:
    """The config, its algorithm, and that algorithm's settings."""
    try:
        name = ALGORITHMS.name_of(data.get("algorithm", DEFAULT_ALGORITHM))
        algorithm = checked_algorithm(ALGORITHMS.find(name), name)
    except UserError as error:
        raise UserError(f"{source}: 'algorithm': {error}") from None
    data = _without_unused_sections(data | {"algorithm": name}, algorithm, source)
    whole = parse(_schema_for(algorithm), data, source, typed=True)
    config = Config.model_construct(**{key: getattr(whole, key) for key in Config.model_fields})
    return _with_checked_options(config, source), algorithm, getattr(whole, algorithm.section)
