"""The encoding of a text file that came without `--encoding`."""

import codecs
import re
import unicodedata
from contextlib import suppress
from pathlib import Path

import chardetng_py

from failsoft_offline.tabular.errors import TableError

WINDOWS = "cp1252"
_CURRENCY_SIGN = re.compile(rb"(?<![A-Za-z\x80-\xff])\xa0?[\x80\xa3\xa5]\xa0?(?![A-Za-z\x80-\xff])")
"""€, £ or ¥ outside a word. The guess would take it for a letter, such as the Polish Ł."""
_GUESSABLE = re.compile(r"cp(125\d|866|874|932|949|950)|iso8859|koi8|gb|big5|euc|shift_jis")
"""The families of code pages that chardetng knows. Its guess says nothing against another."""
_ASCII = bytes(range(128))
# A word starts at its first byte outside ASCII. Chinese and Japanese letters may end within ASCII.
_WORD = re.compile(rb"[\x80-\xff][@-~\x80-\xff]*")
_PLENTY_BYTES = 100
_DISTINCT_BYTES = 10
_DISTINCT_LATIN_BYTES = 20
"""A repeated word adds no evidence, and Latin code pages are the hardest to tell apart."""


def encoding_of(path: Path, name: str, remembered: str | None, *, was_named: bool = False) -> str:
    """Unicode, the workspace's encoding or Windows-1252. Any other is refused by name.

    A guess between code pages is often wrong for a short file, so it is never used to read one.
    It overrules the `remembered` encoding only by refusing a file with plenty of evidence, and
    needs more if the user named that encoding (`was_named`).
    """
    with suppress(UnicodeDecodeError), path.open(encoding="utf-8", newline="") as file:
        while file.read(2**20):  # Far quicker than guessing, and in constant memory.
            pass
        return "utf-8"
    content = path.read_bytes()
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    found = codecs.lookup(chardetng_py.detect(_CURRENCY_SIGN.sub(b"0\x80", content))).name
    if remembered and _contradicts(content, found, remembered, was_named or remembered != WINDOWS):
        raise TableError(
            f"{name} looks like {found}, and earlier files were read as {remembered}. If it is "
            f"{found}, give --encoding {found.replace('-', '_')}. If not, name its encoding, such "
            f"as --encoding {remembered.replace('-', '_')}, or save it as UTF-8."
        )
    if remembered or found == WINDOWS:
        return remembered or WINDOWS
    raise TableError(
        f"{name} is not UTF-8, and looks like {found}. If that is right, give --encoding "
        f"{found.replace('-', '_')}. If not, name its encoding, such as --encoding {WINDOWS} for "
        "Western Europe and the Americas, or save it as UTF-8."
    )


def _contradicts(content: bytes, found: str, remembered: str, was_named: bool) -> bool:
    """Whether plenty of text is read differently, and not just by a named encoding's relative."""
    if found == remembered or not _GUESSABLE.match(remembered):
        return False
    if len(content.translate(None, _ASCII)) < _PLENTY_BYTES:
        return False
    words = {match[0] for match in _WORD.finditer(content)}
    differing = [w for w in words if w.decode(found, "replace") != w.decode(remembered, "replace")]
    evidence = len(b"".join(differing).translate(None, _ASCII))
    text = b" ".join(words)
    guessed, kept = text.decode(found, "replace"), text.decode(remembered, "replace")
    if _is_latin(guessed) and _is_latin(kept):
        return not was_named and evidence >= _DISTINCT_LATIN_BYTES
    # Relatives, such as the two Greek code pages, agree on most letters.
    changed = sum(one != other for one, other in zip(guessed, kept, strict=False))
    are_relatives = 4 * changed < len(text.translate(None, _ASCII))
    return evidence >= _DISTINCT_BYTES and not are_relatives


def _is_latin(text: str) -> bool:
    """Whether at least half of the letters outside ASCII are Latin."""
    names = [unicodedata.name(char, "") for char in text if char.isalpha() and not char.isascii()]
    return 2 * sum(name.startswith("LATIN") for name in names) >= len(names)
