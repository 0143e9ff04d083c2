"""Numba really uses each private name that engine/jit/cache.py replaces. Run these to raise its bound."""

import inspect
import itertools
import re
import tomllib
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core import bytecode, caching
from packaging.requirements import Requirement
from support import ROOT

from dino_envs.engine.jit import cache
from dino_envs.engine.jit.compiling import kernel, rule


@pytest.fixture(autouse=True)
def _an_empty_cache(monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(Path("compiled").absolute()))


def new_kernel():
    def doubled(number):
        return 2 * number

    return kernel(doubled, "a test")


def test_the_bound_admits_the_installed_numba_and_no_minor_version_after_the_locked_one():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (allowed,) = [each.specifier for each in map(Requirement, dependencies) if each.name == "numba"]
    locked = re.search(r"^numba==(\d+)\.(\d+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    major, minor = map(int, locked.groups())
    assert numba.__version__ in allowed
    assert f"{major}.{minor + 1}.0" not in allowed


def test_functions_are_numbered_by_our_counter(monkeypatch):
    def next_number():
        return bytecode.FunctionIdentity.from_function(new_kernel).unique_id

    assert next_number() > 2**20  # Numba's own count starts at 1
    monkeypatch.setattr(bytecode.FunctionIdentity, "_unique_ids", itertools.count(2**50))
    assert next_number() == 2**50


def test_that_number_is_part_of_the_compiled_symbol(monkeypatch):
    monkeypatch.setattr(bytecode.FunctionIdentity, "_unique_ids", itertools.count(123_456_789_000_000))
    compiled = new_kernel()
    compiled(1)
    assert "123456789000" in compiled.overloads[compiled.signatures[0]].fndesc.mangled_name


def test_a_dispatcher_saves_and_loads_through_our_entries():
    first, second = new_kernel(), new_kernel()
    assert first(2) == 4 and not first.stats.cache_hits
    (entry,) = [file for file in Path("compiled").rglob("*") if file.is_file()]  # Numba's would add an index
    assert entry.suffix == ".nbc" and "doubled" in entry.name
    assert second(3) == 6 and sum(second.stats.cache_hits.values()) == 1


@pytest.mark.parametrize("damage", [lambda content: content[:100], lambda content: content[:-1] + b"x"])
def test_a_damaged_entry_is_compiled_and_saved_again(damage):
    new_kernel()(1)
    (entry,) = Path("compiled").rglob("*.nbc")
    entry.write_bytes(damage(entry.read_bytes()))
    second, third = new_kernel(), new_kernel()
    assert second(2) == 4 and not second.stats.cache_hits
    assert third(2) == 4 and third.stats.cache_hits


def test_each_method_that_we_override_or_stand_in_for_exists():
    def methods(kind):
        return {name for name, _ in inspect.getmembers(kind, inspect.isfunction) if not name.startswith("_")}

    assert methods(cache._Entries) == methods(caching.IndexDataCacheFile)
    assert methods(cache.KernelCache) == methods(caching.FunctionCache)


@pytest.mark.parametrize("in_a_rule", [False, True])
def test_the_private_option_that_forbids_allocation_is_heeded(in_a_rule):
    def allocate(count):
        return len(np.zeros(count))

    callee = rule(allocate) if in_a_rule else None
    compiled = numba.njit(lambda count: callee(count)) if in_a_rule else kernel(allocate, "a test")
    with pytest.raises(numba.TypingError, match="zeros"):
        compiled(3)
