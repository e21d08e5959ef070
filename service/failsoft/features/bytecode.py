"""Refusing functions that an older Python compiled, which would crash this interpreter.

Feast stores an on-demand function as source and as dill's bytecode. It loads the bytecode whenever
the function uses a constant, an import or a helper of its module, and records no Python version.
"""

import dis
from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import dill._dill

from failsoft.errors import ModelError

_BEFORE_RESUME = ("MAKE_CELL", "COPY_FREE_VARS", "RETURN_GENERATOR", "POP_TOP", "EXTENDED_ARG")

_create_code = dill._dill._create_code


@contextmanager
def refusing_old_bytecode() -> Iterator[None]:
    """Within it, dill raises `ModelError` where it would load such a function."""
    before, dill._dill._create_code = dill._dill._create_code, _create_checked_code
    try:
        yield
    finally:
        dill._dill._create_code = before


@wraps(_create_code)
def _create_checked_code(*fields: Any) -> Any:
    """`fields` are those of a code object, which differ from one Python version to the next."""
    bytecode = next(each for each in fields[1:] if isinstance(each, bytes))
    # All code starts with RESUME, which has another number in each Python before 3.14.
    operations = (dis.opname[number] for number in bytecode[::2])
    if next((each for each in operations if each not in _BEFORE_RESUME), None) == "RESUME":
        return _create_code(*fields)
    qualified_name = [each for each in fields if isinstance(each, str)][-1]
    raise ModelError(
        f"The Feast function {qualified_name.partition('.')[0]} was compiled by an older Python. "
        "Feast stores it again only if its text changes, so add a comment inside it. Then, with "
        "this Python, run `feast apply` and `failsoft adopt`."
    )
