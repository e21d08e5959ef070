"""The kernel for any trees. It walks several at once, and never branches on a row's values.

A leaf is its own child, so a tree that has reached one just stays there.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from failsoft.model.compile.graph import Kernel
from failsoft.model.compile.jit import KERNEL_ARGUMENTS, bind
from failsoft.model.compile.trees.ensemble import Ensemble

_LANES = 16
"""How many trees are walked together. The CPU then always has a node that it need not wait for."""
_NODE = np.dtype([("threshold", np.float64), ("input", np.uint32), ("left", np.uint32)])
"""The right child comes after the left."""
_GROUP = np.dtype([("output", np.uint32), ("depth", np.uint32), ("roots", np.uint32, _LANES)])
_LARGEST = np.finfo(np.float64).max


def walk_steps(ensemble: Ensemble) -> int:
    return int(ensemble.depths.sum()) + len(ensemble.roots)


def walk_kernel(ensemble: Ensemble, start: NDArray[Any]) -> Kernel:
    splits = ensemble.splits
    children = np.column_stack([ensemble.left[splits], ensemble.right[splits]]).ravel()
    order = np.concatenate([ensemble.roots, children])
    position = np.zeros(len(ensemble.left), np.intp)
    position[order] = np.arange(len(order))

    # A column is read twice if splits differ in where NaN goes: it becomes -inf or inf.
    sides = 2 * ensemble.column[splits] + ~ensemble.nan_goes_left[splits]
    inputs, input_of_split = np.unique(sides, return_inverse=True)
    nodes = np.zeros(len(order) + 1, _NODE)  # The last is a leaf that adds 0, for spare lanes.
    nodes["threshold"], nodes["left"] = np.inf, np.arange(len(nodes))
    nodes["threshold"][position[splits]] = ensemble.threshold[splits].clip(-_LARGEST, _LARGEST)
    nodes["input"][position[splits]] = input_of_split
    nodes["left"][position[splits]] = position[ensemble.left[splits]]
    values = np.pad(ensemble.values[order].astype(start.dtype), ((0, 1), (0, 0)))

    first_bytes = bits = None
    if sets := ensemble.goes_right:
        packed = [np.packbits(each, bitorder="little") for each in sets.values()]
        # Other nodes read from the start, where there are only zeros.
        bits = np.concatenate([np.zeros(max(map(len, packed)), np.uint8), *packed])
        first_bytes = np.zeros(len(nodes), np.uint32)
        first_bytes[position[list(sets)]] = len(bits) - np.cumsum([*map(len, packed)][::-1])[::-1]
        nodes["threshold"][position[list(sets)]] = np.inf
    is_index = np.isin(inputs // 2, ensemble.column[list(sets)])
    in_place_of_nan = np.where(is_index, 0, np.where(inputs % 2, np.inf, -np.inf))

    groups = _groups(ensemble, spare=len(order))
    run = bind(
        _walk, (nodes, groups, values, start, in_place_of_nan, first_bytes, bits), KERNEL_ARGUMENTS
    )
    columns = [ensemble.columns[side // 2] for side in inputs]
    return Kernel(run, columns, len(start), walk_steps(ensemble))


def _groups(ensemble: Ensemble, spare: int) -> NDArray[Any]:
    """The trees in groups of `_LANES` that add to the same outputs."""
    groups, depths = [], ensemble.depths
    for output in np.unique(ensemble.outputs):
        own = np.flatnonzero(ensemble.outputs == output)
        for trees in np.split(own, range(_LANES, len(own), _LANES)):
            roots = [*trees, *[spare] * (_LANES - len(trees))]
            groups.append((output, depths[trees].max(), roots))
    return np.array(groups, _GROUP)


def _walk(
    nodes: Any,
    groups: Any,
    values: Any,
    start: Any,
    in_place_of_nan: Any,
    first_bytes: Any,
    bits: Any,
    inputs: Any,
    first_output: int,
    registers: Any,
) -> None:
    """Add the leaves in the order of the trees, in the dtype of `values`, as the libraries do.

    `in_place_of_nan` is 0 for an input that is the index of a category.
    """
    count = registers.shape[1]
    cells = np.empty((count, len(inputs)))
    indexes = np.empty((count, len(inputs) if bits is not None else 0), np.uint32)
    for place in range(len(inputs)):
        for row in range(count):
            cell = registers[inputs[place], row]
            cells[row, place] = cell if cell == cell else in_place_of_nan[place]
            if bits is not None:
                indexes[row, place] = cell if in_place_of_nan[place] == 0 else 0
    for output in range(len(start)):
        for row in range(count):
            registers[first_output + output, row] = start[output]
    at = np.empty(_LANES, np.uint32)
    for place in range(len(groups)):
        group = groups[place]
        for row in range(count):
            for lane in range(_LANES):
                at[lane] = group.roots[lane]
            for _ in range(group.depth):
                moved = np.uint64(0)
                for lane in range(_LANES):
                    here = at[lane]
                    node = nodes[here]
                    step = np.uint32(cells[row, node.input] > node.threshold)
                    if bits is not None:
                        index = indexes[row, node.input]
                        byte = bits[first_bytes[here] + (index >> np.uint32(3))]
                        step |= (byte >> (index & np.uint32(7))) & np.uint32(1)
                    at[lane] = node.left + step
                    moved |= node.left ^ here
                if not moved:
                    break
            for value in range(values.shape[1]):
                register = first_output + group.output + value
                total = values.dtype.type(registers[register, row])
                for lane in range(_LANES):
                    total += values[at[lane], value]
                registers[register, row] = total
