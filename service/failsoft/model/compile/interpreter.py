"""The operations that all steps are made of, and the kernel that runs them.

An instruction computes one register for all rows. `a` and `b` are the values of earlier registers,
`x` and `y` are constants, and `table` is a slice of one array of constants.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from failsoft.core.columns import Floats
from failsoft.model.compile.jit import FLOATS, INPUTS, REGISTERS, Call, bind

INPUT = 0
"""The input column at position `x`."""
TEXT = 1
"""The number that `texts` gives the code `a` of the `x`th text column, or `y` for a null."""
AFFINE = 2
"""a * x + y"""
SCALE = 3
"""(a - x) / y"""
ADD = 4
"""a * x + b"""
MULTIPLY = 5
DIVIDE = 6
MAXIMUM = 7
CLIP = 8
"""`a`, but at least `x` and at most `y`."""
REPLACE = 9
"""`y` where `a` equals `x`, else `a`. NaN equals NaN."""
EQUAL = 10
"""1 where `a` equals `x`, else 0. NaN equals NaN."""
NULL_IF_SMALL = 11
"""NaN where `a` is within `x` of zero, else `a`."""
SEARCH = 12
"""How many entries of the sorted table are below `a`. For NaN, the table's length plus 1."""
TAKE = 13
"""table[a]"""
EXP = 14
LOG = 15
SIGMOID = 16
FLOAT32 = 17
"""`a`, rounded to the nearest float32."""
REQUIRE = 18
"""`b` if `a` is within `x` of zero, or if `a` is NaN and `y` is 1. Else NaN."""
CONSTANT = 19
"""x"""
TREES = 20
"""One sum of trees. A kernel in `trees/` computes it."""

INSTRUCTION = np.dtype(
    [(name, np.uint32) for name in ("op", "out", "a", "b", "start", "length")]
    + [("x", np.float64), ("y", np.float64)]
)


def interpreter(instructions: NDArray[Any], tables: Floats) -> Call:
    """Return `_run` for these instructions. It takes the inputs, the texts and the registers."""
    return bind(_run, (instructions, tables), (INPUTS, FLOATS, REGISTERS))


def _run(instructions: Any, tables: Floats, inputs: Floats, texts: Floats, registers: Any) -> None:
    """Fill the registers that the instructions name. Shape (n_registers, n_rows).

    `texts` begins with the position at which each text column's numbers begin in it.
    """
    unsigned = np.uint64  # Numba tests a signed index for being negative.
    for place in range(len(instructions)):
        each = instructions[place]
        op, out, first, second, x, y = each.op, each.out, each.a, each.b, each.x, each.y
        start, length = unsigned(each.start), unsigned(each.length)
        for row in range(registers.shape[1]):
            a, b = registers[first, row], registers[second, row]
            if op == INPUT:
                a = inputs[unsigned(x), row]
            elif op == TEXT:
                a = texts[unsigned(texts[unsigned(x)] + a)] if a == a else y
            elif op == AFFINE:
                a = a * x + y
            elif op == SCALE:
                a = (a - x) / y
            elif op == ADD:
                a = a * x + b
            elif op == MULTIPLY:
                a = a * b
            elif op == DIVIDE:
                a = a / b
            elif op == MAXIMUM:
                a = b if b > a else a
            elif op == CLIP:
                a = x if a < x else y if a > y else a
            elif op == REPLACE:
                a = y if (a == x) | ((a != a) & (x != x)) else a
            elif op == EQUAL:
                a = 1.0 if (a == x) | ((a != a) & (x != x)) else 0.0
            elif op == NULL_IF_SMALL:
                a = math.nan if abs(a) <= x else a
            elif op == SEARCH:
                low, count = start, length
                while count > 1:  # With no branch on the data, which the CPU could not predict.
                    half = count >> unsigned(1)
                    low += half * unsigned(tables[low + half] < a)
                    count -= half
                a = float(low - start) + (tables[low] < a) if a == a else length + 1.0
            elif op == TAKE:
                a = tables[start + unsigned(a)]
            elif op == EXP:
                a = math.exp(a)
            elif op == LOG:
                a = math.log(a)
            elif op == SIGMOID:
                a = 1 / (1 + math.exp(-a))
            elif op == FLOAT32:
                a = np.float64(np.float32(a))
            elif op == REQUIRE:
                a = b if (abs(a) <= x) | ((a != a) & (y == 1)) else math.nan
            else:
                a = x
            registers[out, row] = a
