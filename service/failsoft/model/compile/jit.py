"""Compiles a kernel with Numba. The machine code is kept on disk for the next start."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numba

type Call = Callable[..., None]

FLOATS = numba.float64[::1]
INPUTS = numba.types.Array(numba.float64, 2, "A", readonly=True)
"""Of any memory layout."""
REGISTERS = numba.float64[:, ::1]
KERNEL_ARGUMENTS = numba.uint32[::1], numba.uint32, REGISTERS
"""The types of what `graph.Kernel.run` takes."""


def bind(kernel: Call, constants: tuple[Any, ...], types: tuple[Any, ...]) -> Call:
    """Compile a kernel that takes these constants, and then arguments of these types.

    The result does not check those types, which would take longer than scoring a row.
    """
    signature = (*map(numba.typeof, constants), *types)
    return partial(_compiled(kernel, signature).get_overload(signature), *constants)


@cache
def _compiled(kernel: Call, signature: tuple[Any, ...]) -> Any:
    njit = partial(numba.njit, signature, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    try:
        return njit(cache=True)(kernel)
    except RuntimeError, OSError:  # None of Numba's folders can be written, or the disk is full.
        return njit()(kernel)
