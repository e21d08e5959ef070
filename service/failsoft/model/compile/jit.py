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
    return partial(_dispatcher(kernel).compile((*map(numba.typeof, constants), *types)), *constants)


@cache
def _dispatcher(kernel: Call) -> Any:
    njit = partial(numba.njit, kernel, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    try:
        return njit(cache=True)
    except RuntimeError:  # Numba refuses `cache` if it can write to none of its folders.
        return njit()
