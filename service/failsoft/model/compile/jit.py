"""Compiles a kernel with Numba. The machine code is kept on disk for the next start."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numba


@cache
def jit(kernel: Callable[..., None], signature: Any = None) -> Callable[..., None]:
    """Without a signature, the kernel is compiled at its first call with new types."""
    njit = partial(numba.njit, signature, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    try:
        return njit(cache=True)(kernel)  # type: ignore[no-any-return]
    except RuntimeError:  # Numba refuses `cache` if it can write to none of its folders.
        return njit()(kernel)  # type: ignore[no-any-return]
