"""Commands in Redis's wire format."""

from hiredis import pack_command


def packed(*words: bytes) -> bytes:
    command: bytes = pack_command(words)  # type: ignore[arg-type]  # The stub allows one word.
    return command
