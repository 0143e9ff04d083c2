"""A cache of machine code in which the worst that any file can cost is a recompilation.

Numba's own keeps an index beside numbered files, takes no lock and trusts what it loads. So a damaged file
stops every start, and unlike processors on a shared home folder can be handed each other's code. Here each
entry is one file, named by its signature and processor, with a checksum.

Numba offers no public way to do this, so we replace three private names: `FunctionIdentity._unique_ids`,
a cache's `_cache_file` and a dispatcher's `_cache`. Were one renamed, our assignment would silently do
nothing. So pyproject.toml bounds Numba's version, and tests/engine/test_numba_internals.py checks each name.
"""

import contextlib
import hashlib
import itertools
import os
import pickle
import secrets
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import bytecode, caching, serialize

from dino_envs.common.files import write_file

_CHECKSUM_BYTES = 32


def _number_symbols_apart() -> None:
    """Start Numba's count of functions at a random number.

    Numba tells functions of one name apart by a count that starts at 1 in every process. So of two kernels
    that different processes cached, one could be linked to the other's rule: `expert` would play as `greedy`.
    """
    bytecode.FunctionIdentity._unique_ids = itertools.count(secrets.randbits(62))


_number_symbols_apart()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_number_symbols_apart)


class _Entries:
    """The files of one function. It takes the place of Numba's `IndexDataCacheFile`."""

    def __init__(self, folder: str, stem: str) -> None:
        self.folder, self.stem = Path(folder), stem

    def _file_and_label(self, key: Any) -> tuple[Path, bytes]:
        """Name a kernel's cache entry by its key: the signature, and the processor's name and features."""
        label = repr((key, numba.__version__, llvmlite.__version__)).encode()
        digest = hashlib.sha256(label).hexdigest()[:16]
        return self.folder / f"{self.stem}.{digest}.nbc", label

    def load(self, key: Any) -> Any:
        file, label = self._file_and_label(key)
        content = file.read_bytes()
        checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(label + code).digest() != checksum:
            return None
        return pickle.loads(code)

    def save(self, key: Any, compiled: Any) -> None:
        file, label = self._file_and_label(key)
        code = serialize.dumps(compiled)
        write_file(file, hashlib.sha256(label + code).digest() + code)

    def flush(self) -> None:
        """Numba empties its index here, and we have none."""


class KernelCache(caching.FunctionCache):
    """Numba's cache with our entries. A failure to load or save only means compiling again."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _Entries(self.cache_path, self._impl.filename_base)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """Numba's also hashes a pickle of the closure, in which a compiled function differs in every process.

        A kernel's name already holds a digest of all that its closure reaches.
        """
        return signature, codegen.magic_tuple()

    def load_overload(self, signature: Any, target: Any) -> Any:
        with contextlib.suppress(Exception):  # missing or unreadable
            return super().load_overload(signature, target)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):  # a full disk or quota
            super().save_overload(signature, compiled)


def enable_cache(dispatcher: Any, kind: type[KernelCache] = KernelCache) -> None:
    with contextlib.suppress(RuntimeError, OSError):  # no folder is writable
        dispatcher._cache = kind(dispatcher.py_func)
