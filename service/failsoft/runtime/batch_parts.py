"""Scores the parts of the Python client's large batch, and joins them into one frame."""

import asyncio
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from failsoft.errors import FailsoftError
from failsoft.runtime.handler import ScoringHandler
from failsoft.scoring.scorer import Scorer

_PARTS_AT_ONCE = 2
"""One is scored while the store works on the next."""

Table = dict[str, Any]


async def score_parts(
    handler: ScoringHandler[Table], scorer: Scorer, parts: list[bytes]
) -> list[Table]:
    answers: list[asyncio.Future[Table | FailsoftError]] = []
    for part in parts:
        if len(answers) >= _PARTS_AT_ONCE:
            _table(await answers[-_PARTS_AT_ONCE])
        answers.append(answer := asyncio.get_running_loop().create_future())
        handler.handle({}, part, answer.set_result, may_shed=False, scorer=scorer)
    return [_table(await answer) for answer in answers]


def _table(answer: Table | FailsoftError) -> Table:
    if isinstance(answer, FailsoftError):
        raise answer
    return answer


def join_parts(tables: list[Table]) -> pd.DataFrame:
    """Join the parts by column. `pd.concat` would look at each None, one by one."""
    columns: dict[str, Any] = {}
    for name, first in tables[0].items():
        parts = [table[name] for table in tables]
        is_array = isinstance(first, np.ndarray)
        columns[name] = np.concatenate(parts) if is_array else list(chain.from_iterable(parts))
    return pd.DataFrame(columns, copy=False)
