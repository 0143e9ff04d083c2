"""Options that each episode draws anew: a list of `variants`, and `any` in place of a value."""

import functools
import itertools
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dino_envs.common.errors import UserError, brief, keywords, suggestion
from dino_envs.common.schema import parse
from dino_envs.engine.chance import VARIANT_STREAM, mix_arrays
from dino_envs.engine.contract import MAX_PLAYERS, GameSpec, Layout

ANY, VARIANTS = "any", "variants"
MAX_VARIANTS = 100_000
CERTAIN = 2**62  # odds of 1, on the scale of the random keys
_RANGE = re.compile(r"(\d{1,9})\s*\.\.\s*(\d{1,9})")
Values = dict[str, Any]  # of options, by name


@dataclass(frozen=True)
class Draws:
    """Every combination of options that an episode may draw."""

    options: tuple[Any, ...]  # parsed
    templates: np.ndarray  # for each, a state that holds its settings
    thresholds: np.ndarray  # their cumulative odds, up to CERTAIN
    memory: int  # the most bytes that any of them gives a script
    # By setting, its few distinct values, so that a check does not go through thousands of templates.
    distinct_values: Mapping[str, np.ndarray] = field(default_factory=dict)

    def of_episodes(self, seed_key: int, episodes: np.ndarray) -> np.ndarray:
        """The index of the combination that each episode draws."""
        keys = mix_arrays(mix_arrays(seed_key, VARIANT_STREAM), episodes)
        return self.of_keys(keys)

    def of_keys(self, keys: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.thresholds, keys, side="right")

    def can_have(self, name: str, values: np.ndarray) -> bool:
        """Whether every row of `values` is one that the setting `name` can have."""
        allowed = self.distinct_values.get(name, self.templates[name])
        if len(allowed) == 1:
            return bool((values == allowed).all())
        # A row may be an array itself, such as a die, so rows are compared as strings of bytes.
        as_bytes = f"S{allowed[:1].nbytes}"
        found = np.frombuffer(values.tobytes(), as_bytes)
        return bool(np.isin(found, np.frombuffer(allowed.tobytes(), as_bytes)).all())


def _is_any(value: Any) -> bool:
    if isinstance(value, Mapping):
        return list(value) == [ANY]
    return isinstance(value, str) and value.strip().lower() == ANY


def _is_drawn(spec: GameSpec, key: str, value: Any) -> bool:
    """Whether `value` asks for a draw. It does not if the game's option accepts it as an ordinary value."""
    if not _is_any(value) or key not in spec.options.model_fields:
        return False
    try:
        parse(spec.options, {key: value}, "")
    except UserError:
        return True
    return False


def _split_off_variants(spec: GameSpec, options: Mapping[str, Any]) -> tuple[Values, Any]:
    """The other options, and the list of variants or None. A game may have its own option of that name."""
    shared = dict(options)
    if VARIANTS in spec.options.model_fields:
        return shared, None
    variants = shared.pop(VARIANTS, None)
    return shared, variants


def _named_sets(spec: GameSpec, key: str) -> Mapping[str, Sequence[Any]]:
    """The sets of values that `{any: NAME}` can name for an option."""
    if key == "players":
        return {"all": range(2, MAX_PLAYERS + 1), **spec.option_sets.get(key, {})}
    if key in spec.option_sets:
        return spec.option_sets[key]
    if spec.options.model_fields[key].annotation is bool:
        return {"all": (False, True)}
    return {}


def _offered_by(value: Any) -> Any:
    """What an `any` draws from: a list, a range as text, or the name of a set."""
    offered = value[ANY] if isinstance(value, Mapping) else "all"
    if isinstance(offered, np.ndarray):
        return offered.tolist()
    if isinstance(offered, str):
        return offered.strip().lower()
    return offered


def choices(spec: GameSpec, key: str, value: Any) -> Sequence[Any]:
    """The values that an option may take."""
    if not _is_drawn(spec, key, value):
        return [value]
    offered = _offered_by(value)
    if isinstance(offered, list | tuple | range) and len(offered):
        return offered
    if not isinstance(offered, str):
        raise UserError(
            f"'{key}': any takes a list of values, a range like 1..8, or a set's name, not {brief(offered)}"
        )
    ends = _RANGE.fullmatch(offered)
    if ends and int(ends[1]) <= int(ends[2]):
        return range(int(ends[1]), int(ends[2]) + 1)
    sets = _named_sets(spec, key)
    if offered not in sets:
        mend = f"{suggestion(offered, sets)} Or list" if sets else "List"
        raise UserError(f"'{key}' has no set {brief(offered)}. {mend} the values, as in {{any: [1, 2]}}.")
    return sets[offered]


def written_out(
    spec: GameSpec, options: Values, source: str, prefix: str = "", typed: bool = False
) -> Values:
    """Check options that have no `variants`, and return them with their defaults, ready for JSON.

    An `any` stays an `any`. `source`, `prefix` and `typed` are as for `parse`.
    """

    def checked(values: Values) -> Values:
        return parse(spec.options, values, source, prefix, typed).model_dump(mode="json")

    try:
        drawn = {
            key: choices(spec, key, value) for key, value in options.items() if _is_drawn(spec, key, value)
        }
    except UserError as error:
        raise UserError(f"{source}: {error}") from None
    if math.prod(map(len, drawn.values())) > MAX_VARIANTS:
        raise UserError(
            f"{source}: the combinations exceed the limit of {MAX_VARIANTS:,} variants. "
            "Draw from fewer values."
        )
    # Each drawn value is checked beside the first value of every other drawn option.
    first = options | {key: values[0] for key, values in drawn.items()}
    written = checked(first)
    for key, values in drawn.items():
        checked_values = [checked(first | {key: value})[key] for value in values]
        offered = _offered_by(options[key])
        written[key] = {ANY: offered if isinstance(offered, str) else checked_values}
    return written


def with_draws(spec: GameSpec, options: Mapping[str, Any]) -> Values | None:
    """The options written out, or None if nothing in them is drawn."""
    shared, variants = _split_off_variants(spec, options)
    has_any = any(_is_drawn(spec, key, value) for key, value in shared.items())
    if variants is None and not has_any:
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
    shared, _ = _split_off_variants(spec, options)
    return parse(spec.options, shared, f"options of {spec.id}")


def expanded(spec: GameSpec, written: Mapping[str, Any]) -> list[tuple[Values, float]]:
    """Each combination of options with its odds. A variant is drawn first, and then each of its values."""
    shared, variants = _split_off_variants(spec, written)
    variants = variants or [{}]
    combinations: list[tuple[Values, float]] = []
    for variant in variants:
        options = shared | variant
        values_by_option = [choices(spec, key, value) for key, value in options.items()]
        count = math.prod(map(len, values_by_option))
        if len(combinations) + count > MAX_VARIANTS:
            raise UserError(f"the options make more than the limit of {MAX_VARIANTS:,} variants")
        odds = 1 / (count * len(variants))
        for values in itertools.product(*values_by_option):
            combinations.append((dict(zip(options, values)), odds))
    return combinations


def _batch_form(options: Any, layout: Layout) -> tuple[Any, ...]:
    """What the games of one batch must share."""
    return layout.observation_high.shape, layout.actions, options.reward


def write_settings(template: Any, options: Any, layout: Layout) -> None:
    """Write what the options fix into a zeroed state."""
    template["players"] = options.players
    for name, value in layout.settings.items():
        template[name] = value


def draws_of(spec: GameSpec, written: Values) -> Draws:
    return _draws_of(spec, json.dumps(written))  # as text, which the cache can hash


@functools.lru_cache(maxsize=32)
def _draws_of(spec: GameSpec, written: str) -> Draws:
    combinations = expanded(spec, json.loads(written))
    parsed = tuple(fixed_options(spec, options) for options, _ in combinations)
    templates = np.zeros(len(parsed), spec.dtype)
    forms = set()
    memory = 0
    for template, options in zip(templates, parsed):
        layout = spec.layout(options)
        write_settings(template, options, layout)
        forms.add(_batch_form(options, layout))
        memory = max(memory, layout.memory)
    if len(forms) > 1:
        raise UserError(
            "variants that are played together must share their reward and the shape of their observations. "
            "Make a separate batch for each reward and shape. Training does that automatically."
        )
    cumulative_odds = np.cumsum([odds for _, odds in combinations])
    thresholds = (cumulative_odds * CERTAIN).astype(np.int64)
    thresholds[-1] = CERTAIN  # whatever the rounding
    distinct_values = {name: np.unique(templates[name], axis=0) for name in ("players", *layout.settings)}
    return Draws(parsed, templates, thresholds, memory, distinct_values)


def split_by_table(spec: GameSpec, written: Values) -> list[Values]:
    """Split drawn options into equally likely parts, each with one board, number of players and reward."""

    def table(options: Values) -> tuple[Any, ...]:
        parsed = fixed_options(spec, options)
        return parsed.players, *_batch_form(parsed, spec.layout(parsed))

    values_by_option = {key: choices(spec, key, value) for key, value in written.items()}
    first = {key: values[0] for key, values in values_by_option.items()}
    changes_the_table = {}
    for key, values in values_by_option.items():
        if len(values) > 1 and len({table(first | {key: value}) for value in values}) > 1:
            changes_the_table[key] = values
    parts = []
    for values in itertools.product(*changes_the_table.values()):
        parts.append(written | dict(zip(changes_the_table, values)))
    return parts
