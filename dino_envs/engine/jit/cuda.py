"""The launcher for CUDA: the row functions of a `RowKernel`, with a GPU thread for each row."""

import functools
import math
import re
import warnings
from typing import Any

import numba_cuda
from numba import cuda
from numba.cuda.dispatcher import CUDACacheImpl

from dino_envs.common.errors import UserError
from dino_envs.engine.jit.bits import as_int64
from dino_envs.engine.jit.cache import KernelCache, enable_cache
from dino_envs.engine.jit.compiling import announce, name_by_dependencies, users_functions
from dino_envs.engine.jit.launcher import RowKernel

THREADS_IN_A_BLOCK = 64  # few, since the rules need many registers
_FUNCTION = re.compile(r"<function \S+ at (0x[0-9a-fA-F]+)>")  # as it stands in a message of Numba's

# It would come for every size of batch below about 8,000, such as the rows in which an opponent is to move.
warnings.filterwarnings("ignore", message=".*Grid size .* will likely result in GPU under-utilization")


@functools.cache
def for_cuda(kernel: RowKernel) -> Any:
    """The kernel for a GPU. Its first launch compiles it, unless it is in the cache on disk."""
    on_range = kernel.on_range

    def run_row(rows: int, groups: tuple[Any, ...]) -> None:
        row = as_int64(cuda.grid(1))
        if row < rows:
            on_range(row, row + 1, groups)

    class CudaCache(KernelCache):
        _impl_class = CUDACacheImpl

        def _index_key(self, signature: Any, codegen: Any) -> Any:
            """Key a cached kernel by its signature, the card's compute capability and the version of CUDA."""
            return super()._index_key(signature, codegen), numba_cuda.__version__

        def load_overload(self, signature: Any, target: Any) -> Any:
            cached = super().load_overload(signature, target)
            if cached is None:
                announce(f"{kernel.label} for the GPU")
            return cached

    name_by_dependencies(run_row)
    compiled = cuda.jit(run_row)
    enable_cache(compiled, CudaCache)
    return compiled


def device_array(memory: Any) -> Any:
    """A view of a CUDA tensor, made without waiting for its stream."""
    return cuda.as_cuda_array(memory, sync=False)


def launch_on_stream(kernel: RowKernel, stream: int, rows: int, groups: tuple[Any, ...]) -> None:
    """Queue the kernel, and return without waiting. `stream` is a CUDA handle, or 0 for the default."""
    compiled = for_cuda(kernel)
    blocks = math.ceil(rows / THREADS_IN_A_BLOCK)
    configured = compiled[blocks, THREADS_IN_A_BLOCK, cuda.external_stream(stream) if stream else 0]
    try:
        configured(rows, groups)
    except Exception as error:  # numba-cuda raises many kinds, its own and Numba's
        if refusal := explained(error, kernel):
            raise refusal from error
        raise


def explained(error: Exception, kernel: RowKernel) -> UserError | None:
    """Return an error that names the function of a user's game at which the compiler stopped, if any."""
    by_address = {id(function): function for function in users_functions()}
    addresses = dict.fromkeys(int(address, 16) for address in _FUNCTION.findall(str(error)))
    callers = [by_address[address] for address in addresses if address in by_address]  # outermost first
    if not callers:
        return None
    culprit = callers[-1]
    place = f"{culprit.__code__.co_filename}, line {culprit.__code__.co_firstlineno}"
    return UserError(
        f"{kernel.label} cannot run on a GPU, because {culprit.__name__} ({place}) does not compile for "
        "CUDA. On a GPU, a rule may not make arrays or call most of NumPy. Change it, or use the CPU."
    )
