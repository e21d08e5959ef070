"""The encoding of a text file that came without `--encoding`."""

from pathlib import Path

import chardet

from failsoft_offline.tabular.errors import TableError

WINDOWS = "cp1252"
_NEARLY_AS_LIKELY = 0.8
"""Many code pages share the commonest accents, so Windows-1252 often comes a close second."""


def encoding_of(path: Path, name: str, remembered: str | None) -> str:
    """Unicode, the workspace's encoding or Windows-1252. Any other is refused by name.

    A guess between code pages is often wrong for a short file, so it is never used to read one.
    """
    content = path.read_bytes()
    guesses = chardet.detect_all(
        content, ignore_threshold=True, max_bytes=len(content) + 1, compat_names=False
    )
    found = guesses[0]["encoding"]
    if found in ("ascii", "utf-8", "utf-8-sig", "utf-16"):
        return "utf-8" if found == "ascii" else found
    if remembered:
        return remembered
    if not found:
        raise UnicodeError
    least = _NEARLY_AS_LIKELY * guesses[0]["confidence"]
    if any(each["encoding"] == WINDOWS and each["confidence"] >= least for each in guesses):
        return WINDOWS
    raise TableError(
        f"{name} is not UTF-8, and looks like {found}. If that is right, give --encoding "
        f"{found.replace('-', '_')}. If not, name its encoding, such as --encoding {WINDOWS} for "
        "Western Europe and the Americas, or save it as UTF-8."
    )
