"""`score`: ranks scored rows, and writes the ranking as a CSV."""

import re
from typing import IO

import pandas as pd

from failsoft.errors import SettingsError

_FORMULA = r"^(?=\s*[=+\-@]|[\t\r])"


def ranked(scored: pd.DataFrame, top: str | None = None) -> pd.DataFrame:
    """Sort by descending score, and add `rank`. `top` is a row count or a share such as `20%`.

    Rows without a score are left out, and a share is of the rows that have one.
    """
    rows = scored.dropna(subset="score").drop(columns="error", errors="ignore")
    rows = rows.sort_values("score", ascending=False, kind="stable", ignore_index=True)
    rows.insert(list(rows).index("score"), "rank", range(1, len(rows) + 1))
    return rows if top is None else rows.head(_how_many(top, len(rows)))


def describe_unscored(scored: pd.DataFrame) -> str | None:
    """Say how many rows have no score, and the most frequent cause. None if all have one."""
    unscored = scored[scored["score"].isna()]
    if unscored.empty:
        return None
    return (
        f"{len(unscored):,} of {len(scored):,} rows got no score, and are not in the ranking. "
        f"The most frequent cause: {unscored['error'].mode()[0]}"
    )


def write_csv(rows: pd.DataFrame, out: IO[bytes]) -> None:
    """Write a CSV in which a spreadsheet runs no formula and shows accents correctly."""
    texts = {
        str(name): rows[name].astype("string[python]").str.replace(_FORMULA, "'", regex=True)
        for name in rows.select_dtypes(["object", "string"])
    }
    # Excel needs a byte order mark to detect UTF-8. Other readers dislike it, so ASCII gets none.
    plain = all("".join(cells.dropna()).isascii() for cells in texts.values())
    encoding = "utf-8" if plain else "utf-8-sig"
    rows.assign(**texts).to_csv(out, index=False, encoding=encoding, lineterminator="\r\n")


def _how_many(top: str, rows: int) -> int:
    if re.fullmatch(r"[0-9]{1,18}", top) and int(top):
        return int(top)
    if re.fullmatch(r"[0-9]*\.?[0-9]+%", top) and 0 < float(top[:-1]) <= 100:
        return max(1, round(rows * float(top[:-1]) / 100))
    raise SettingsError(f"--top takes a number such as 500 or a share such as 20%, not {top!r}.")
