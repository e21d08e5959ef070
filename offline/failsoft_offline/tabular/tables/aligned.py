"""Text whose columns are lined up with spaces, and whose cells may hold spaces too."""

import re
from collections.abc import Iterable
from itertools import pairwise

_WORD = re.compile(r"\S+")


def column_slices(header: str, lines: Iterable[str]) -> list[slice]:
    """Cut where every line is blank, unless that would separate a header from its values.

    `pandas.read_fwf` cuts at every such gap, even in `Order ID` or between a date and its time.
    """
    in_header = _filled_mask(header)
    in_values = 0
    for line in lines:
        if any(map(str.isalnum, line)):  # Not a row of dashes under the header.
            in_values |= _filled_mask(line)
    bits = f"{in_header | in_values:b}"[::-1]
    spans = [match.span() for match in re.finditer("1+", bits)]

    def overlaps(mask: int, span: tuple[int, int]) -> bool:
        return bool(mask >> span[0] & (1 << span[1] - span[0]) - 1)

    cuts = [0]
    for before, span in pairwise(spans):
        has_values = overlaps(in_values, (cuts[-1], before[1])) and overlaps(in_values, span)
        one_name = header[span[0] - 2 : span[0] + 1].count(" ") == 1 and not has_values
        if overlaps(in_header, span) and not one_name:
            cuts.append(span[0])
    return [slice(start, stop) for start, stop in pairwise([*cuts, None])]


def _filled_mask(line: str) -> int:
    """Return a mask with one bit for each position that is not blank."""
    return sum((1 << word.end()) - (1 << word.start()) for word in _WORD.finditer(line))
