"""Options that each episode draws anew: a list of `variants`, and `any` in place of a value."""

import functools
import itertools
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dino_envs.common.errors import UserError, brief, keywords, suggestion
from dino_envs.common.schema import parse
from dino_envs.engine.chance import VARIANT_STREAM, mix_arrays
from dino_envs.engine.contract import MAX_PLAYERS, GameSpec, Layout

ANY, VARIANTS = "any", "variants"
MAX_VARIANTS = 100_000
_RANGE = re.compile(r"(\d{1,9})\s*\.\.\s*(\d{1,9})")
Values = dict[str, Any]  # of options, by name


@dataclass(frozen=True)
class Draws:
    """Every setting that an episode may have."""

    options: tuple[Any, ...]  # parsed
    templates: np.ndarray  # a record for each, with its settings
    thresholds: np.ndarray  # cumulative odds, of 2**62
    memory: int  # the most that any asks for

    def of_episodes(self, seed_key: int, episodes: np.ndarray) -> np.ndarray:
        """Which one each episode draws."""
        keys = mix_arrays(mix_arrays(seed_key, VARIANT_STREAM), episodes)
        return self.of_keys(keys)

    def of_keys(self, keys: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.thresholds, keys, side="right")


def _is_any(value: Any) -> bool:
    if isinstance(value, Mapping):
        return list(value) == [ANY]
    return isinstance(value, str) and value.strip().lower() == ANY


def _is_drawn(spec: GameSpec, key: str, value: Any) -> bool:
    """A game's own option that takes such a value keeps it."""
    if not _is_any(value) or key not in spec.options.model_fields:
        return False
    try:
        parse(spec.options, {key: value}, "")
    except UserError:
        return True
    return False


def _listed_variants(spec: GameSpec, options: Mapping[str, Any]) -> tuple[Values, Any]:
    shared = dict(options)
    return shared, None if VARIANTS in spec.options.model_fields else shared.pop(VARIANTS, None)


def _named_sets(spec: GameSpec, key: str) -> Mapping[str, Sequence[Any]]:
    if key == "players":
        return {"all": range(2, MAX_PLAYERS + 1)} | dict(spec.option_sets.get(key, {}))
    is_flag = spec.options.model_fields[key].annotation is bool
    return spec.option_sets.get(key, {"all": (False, True)} if is_flag else {})


def choices(spec: GameSpec, key: str, value: Any) -> Sequence[Any]:
    """The values that an option may take."""
    if not _is_drawn(spec, key, value):
        return [value]
    given = value[ANY] if isinstance(value, Mapping) else "all"
    given = given.tolist() if isinstance(given, np.ndarray) else given
    if isinstance(given, list | tuple | range) and len(given):
        return given
    if not isinstance(given, str):
        raise UserError(
            f"'{key}': any takes a list of values, a range like 1..8, or a set's name, not {brief(given)}"
        )
    if (ends := _RANGE.fullmatch(given.strip())) and int(ends[1]) <= int(ends[2]):
        return range(int(ends[1]), int(ends[2]) + 1)
    sets = _named_sets(spec, key)
    if given.strip().lower() not in sets:
        offer = suggestion(given, sets) + " Or list" if sets else "List"
        raise UserError(f"'{key}' has no set {brief(given)}. {offer} the values, as in {{any: [1, 2]}}.")
    return sets[given.strip().lower()]


def written_out(
    spec: GameSpec, options: Values, source: str, prefix: str = "", typed: bool = False
) -> Values:
    """Checked options without `variants`, with their defaults, as JSON. Drawn ones stay drawn."""

    def checked(values: Values) -> Values:
        return parse(spec.options, values, source, prefix, typed).model_dump(mode="json")

    try:
        drawn = {
            key: choices(spec, key, value) for key, value in options.items() if _is_drawn(spec, key, value)
        }
    except UserError as error:
        raise UserError(f"{source}: {error}") from None
    if math.prod(map(len, drawn.values())) > MAX_VARIANTS:
        raise UserError(f"{source}: they make more than the limit of {MAX_VARIANTS:,} variants")
    first = options | {key: values[0] for key, values in drawn.items()}
    written = checked(first)
    for key, values in drawn.items():
        listed = [checked(first | {key: value})[key] for value in values]
        given = options[key][ANY] if isinstance(options[key], Mapping) else "all"
        written[key] = {ANY: given.strip().lower() if isinstance(given, str) else listed}
    return written


def with_draws(spec: GameSpec, options: Mapping[str, Any]) -> Values | None:
    """The options written out, or None if nothing in them is drawn."""
    shared, variants = _listed_variants(spec, options)
    if variants is None and not any(_is_drawn(spec, *pair) for pair in shared.items()):
        return None
    written = written_out(spec, shared, f"options of {spec.id}")
    if variants is None:
        return written
    if not isinstance(variants, list | tuple) or not 0 < len(variants) <= MAX_VARIANTS:
        raise UserError(f"variants must be a list of dicts of options, not {brief(variants)}")
    written[VARIANTS] = []
    for index, variant in enumerate(variants):
        own = keywords(f"variants[{index}]", variant)
        whole = written_out(spec, shared | own, f"variants[{index}] of {spec.id}")
        written[VARIANTS].append({key: whole[key] for key in own})
    return written


def fixed_options(spec: GameSpec, options: Mapping[str, Any]) -> Any:
    """Parsed options in which nothing is drawn."""
    return parse(spec.options, _listed_variants(spec, options)[0], f"options of {spec.id}")


def expanded(spec: GameSpec, written: Mapping[str, Any]) -> list[tuple[Values, float]]:
    """Each setting with its odds. A variant is drawn first, and then each of its values."""
    shared, variants = _listed_variants(spec, written)
    found: list[tuple[Values, float]] = []
    for options in [shared | variant for variant in variants or [{}]]:
        axes = [choices(spec, key, value) for key, value in options.items()]
        count = math.prod(map(len, axes))
        if len(found) + count > MAX_VARIANTS:
            raise UserError(f"the options make more than the limit of {MAX_VARIANTS:,} variants")
        odds = 1 / (count * len(variants or [{}]))
        found += [(dict(zip(options, values)), odds) for values in itertools.product(*axes)]
    return found


def _form(options: Any, layout: Layout) -> tuple[Any, ...]:
    """What the games of one batch must share."""
    return layout.observation_high.shape, layout.actions, options.reward


def write_settings(template: Any, options: Any, layout: Layout) -> None:
    for name, value in {"players": options.players, **layout.settings}.items():
        template[name] = value


def draws_of(spec: GameSpec, written: Values) -> Draws:
    return _draws_of(spec, json.dumps(written))


@functools.lru_cache(maxsize=32)
def _draws_of(spec: GameSpec, written: str) -> Draws:
    settings = expanded(spec, json.loads(written))
    parsed = tuple(fixed_options(spec, options) for options, _ in settings)
    templates, forms, memory = np.zeros(len(parsed), spec.dtype), set(), 0
    for template, options in zip(templates, parsed):
        layout = spec.layout(options)
        write_settings(template, options, layout)
        forms.add(_form(options, layout))
        memory = max(memory, layout.memory)
    if len(forms) > 1:
        raise UserError(
            "variants that are played together must share their reward and the shape of their observations. "
            "Make a batch for each, as training does by itself."
        )
    thresholds = (np.cumsum([odds for _, odds in settings]) * 2**62).astype(np.int64)
    thresholds[-1] = 2**62
    return Draws(parsed, templates, thresholds, memory)


def split_by_table(spec: GameSpec, written: Values) -> list[Values]:
    """Equally likely parts, in each of which the board, the players and the reward are fixed."""

    def table(options: Values) -> tuple[Any, ...]:
        parsed = fixed_options(spec, options)
        return parsed.players, *_form(parsed, spec.layout(parsed))

    axes = {key: choices(spec, key, value) for key, value in written.items()}
    first = {key: values[0] for key, values in axes.items()}
    fixed = [
        key
        for key, values in axes.items()
        if len(values) > 1 and len({table(first | {key: value}) for value in values}) > 1
    ]
    return [written | dict(zip(fixed, values)) for values in itertools.product(*map(axes.get, fixed))]  # type: ignore[arg-type]
