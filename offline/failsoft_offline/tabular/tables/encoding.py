"""The encoding of a text file that came without `--encoding`."""

import codecs
import re
from contextlib import suppress
from pathlib import Path

import chardetng_py

from failsoft_offline.tabular.errors import TableError

WINDOWS = "cp1252"
_CURRENCY_SIGN = re.compile(rb"(?<![A-Za-z\x80-\xff])\xa0?[\x80\xa3\xa5]\xa0?(?![A-Za-z\x80-\xff])")
"""€, £ or ¥ outside a word. The guess would take it for a letter, such as the Polish Ł."""


def encoding_of(path: Path, name: str, remembered: str | None) -> str:
    """Unicode, the workspace's encoding or Windows-1252. Any other is refused by name.

    A guess between code pages is often wrong for a short file, so it is never used to read one.
    """
    with suppress(UnicodeDecodeError), path.open(encoding="utf-8", newline="") as file:
        while file.read(2**20):  # Far quicker than guessing, and in constant memory.
            pass
        return "utf-8"
    content = path.read_bytes()
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    found = codecs.lookup(chardetng_py.detect(_CURRENCY_SIGN.sub(b"0\x80", content))).name
    if remembered or found == WINDOWS:
        return remembered or WINDOWS
    raise TableError(
        f"{name} is not UTF-8, and looks like {found}. If that is right, give --encoding "
        f"{found.replace('-', '_')}. If not, name its encoding, such as --encoding {WINDOWS} for "
        "Western Europe and the Americas, or save it as UTF-8."
    )
