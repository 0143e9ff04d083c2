"""Call a NumPy function from XLA on XLA's own buffers, through its foreign function interface (FFI).

`jax.pure_callback` copies every argument and result. Here nothing is copied, and since ctypes makes the
handler, nobody needs a compiler. The structures are those of jaxlib's xla/ffi/api/c_api.h, version 0.3.
"""

import atexit
import contextlib
import ctypes
import itertools
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import jax
import numpy as np

# It takes the inputs and then the outputs, which it fills. Each has the same leading batch dimensions.
HostFunction = Callable[..., None]

API_VERSION = (0, 3)
_METADATA_EXTENSION = 1
_INVALID_ARGUMENT = 3
_DTYPES = {1: np.bool_, 2: np.int8, 4: np.int32, 6: np.uint8, 8: np.uint32, 11: np.float32}
_HEADER: list[tuple[str, Any]] = [("struct_size", c_size_t), ("extension_start", c_void_p)]


class _Version(ctypes.Structure):
    _fields_ = (*_HEADER, ("major", c_int), ("minor", c_int))


class _Metadata(ctypes.Structure):
    _fields_ = (("struct_size", c_size_t), ("api_version", _Version), ("traits", ctypes.c_uint32))


class _Extension(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("type", c_int),
        ("next", c_void_p),
        ("metadata", POINTER(_Metadata)),
    )


class _NewError(ctypes.Structure):
    _fields_ = (*_HEADER, ("message", c_char_p), ("code", c_int))


class _Api(ctypes.Structure):
    _fields_ = (
        *_HEADER,
        ("api_version", _Version),
        ("internal_api", c_void_p),
        ("create_error", ctypes.CFUNCTYPE(c_void_p, POINTER(_NewError))),
    )


class _Buffer(ctypes.Structure):
    _fields_ = (*_HEADER, ("dtype", c_int), ("data", c_void_p), ("rank", c_int64), ("dims", POINTER(c_int64)))

    def as_array(self) -> np.ndarray:
        shape, dtype = self.dims[: self.rank], np.dtype(_DTYPES[self.dtype])
        if 0 in shape:
            return np.empty(shape, dtype)
        return np.ndarray(shape, dtype, memoryview(_ANY_MEMORY.from_address(self.data)))


class _Buffers(ctypes.Structure):
    _fields_ = (*_HEADER, ("size", c_int64), ("types", c_void_p), ("buffers", POINTER(POINTER(_Buffer))))

    def as_arrays(self) -> list[np.ndarray]:
        return [buffer.contents.as_array() for buffer in self.buffers[: self.size]]


class _CallFrame(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("extension", POINTER(_Extension)),
        ("api", POINTER(_Api)),
        ("context", c_void_p),
        ("stage", c_int),
        ("inputs", _Buffers),
        ("outputs", _Buffers),
    )


_ANY_MEMORY = ctypes.c_char * 2**40  # a type for every size, since ctypes keeps each array type for ever
_Handler = ctypes.CFUNCTYPE(c_void_p, POINTER(_CallFrame))
_handlers: list[Any] = []  # XLA keeps their addresses until the process ends
_numbers = itertools.count()


def _handle(function: HostFunction, frame: _CallFrame) -> int | None:
    """Return the address of an error, or None."""
    if frame.extension and frame.extension.contents.type == _METADATA_EXTENSION:  # asked once, on registering
        metadata = frame.extension.contents.metadata.contents
        metadata.api_version = _Version(ctypes.sizeof(_Version), None, *API_VERSION)
        metadata.traits = 0
        return None
    try:
        function(*frame.inputs.as_arrays(), *frame.outputs.as_arrays())
    except BaseException as error:  # ctypes would only print it, and leave the outputs unwritten
        message = f"{type(error).__name__}: {error}".encode()
        new_error = _NewError(ctypes.sizeof(_NewError), None, message, _INVALID_ARGUMENT)
        return frame.api.contents.create_error(ctypes.byref(new_error))
    return None


@atexit.register
def _finish_computations() -> None:
    """Wait for JAX, which computes in the background. A call into Python while that exits would hang."""
    if _handlers:
        # A device works in order, so this also waits for computations whose results were dropped.
        last_steps = [jax.device_put(0, device) + 1 for device in jax.local_devices(backend="cpu")]
        for array in [*jax.live_arrays(), *last_steps]:
            with contextlib.suppress(RuntimeError):  # one that failed, or was donated
                array.block_until_ready()


def _varying_axes(array: jax.Array) -> frozenset[Any]:
    return jax.typeof(array).manual_axis_type.varying


class HostCall:
    """`function` as a JAX function of one row, which works under `jit`, `vmap` and `scan`."""

    def __init__(self, function: HostFunction, outputs: Sequence[jax.ShapeDtypeStruct]) -> None:
        self._function, self._outputs = function, tuple(outputs)
        self._name = f"dino_envs_{next(_numbers)}"
        handler = _Handler(lambda frame: _handle(function, frame.contents))
        _handlers.append(handler)
        jax.ffi.register_ffi_target(self._name, jax.ffi.pycapsule(handler), platform="cpu")

    def __call__(self, *inputs: jax.Array) -> Sequence[jax.Array]:
        outputs = jax.lax.platform_dependent(*inputs, cpu=self.in_place, default=self.with_copies)
        # Under shard_map, JAX takes the outputs of a foreign call to be the same on every device.
        axes = frozenset().union(*map(_varying_axes, inputs))
        return [jax.lax.pcast(each, tuple(axes - _varying_axes(each)), to="varying") for each in outputs]

    def in_place(self, *inputs: jax.Array) -> Sequence[jax.Array]:
        return tuple(jax.ffi.ffi_call(self._name, self._outputs, vmap_method="broadcast_all")(*inputs))

    def with_copies(self, *inputs: jax.Array) -> Sequence[jax.Array]:
        """Make the call through copies on the host.

        For a GPU or a TPU, whose buffers the host cannot read. The first input has one dimension a row.
        """

        def on_host(*given: Any) -> tuple[np.ndarray, ...]:
            batch_shape = given[0].shape[:-1]
            outputs = [np.empty((*batch_shape, *output.shape), output.dtype) for output in self._outputs]
            self._function(*(np.array(each) for each in given), *outputs)
            return tuple(outputs)

        return jax.pure_callback(on_host, self._outputs, *inputs, vmap_method="broadcast_all")
