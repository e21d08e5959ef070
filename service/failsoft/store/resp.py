"""Commands in Redis's wire format."""

from hiredis import pack_command


def packed(*words: bytes) -> bytes:
    return pack_command(words)  # type: ignore[arg-type]  # The stub allows one word only.
