"""Reading a request's body, up to the limit."""

from starlette.exceptions import HTTPException
from starlette.types import Receive

MAX_BODY_BYTES = 8 * 2**20


def check_length(length: int) -> None:
    if length > MAX_BODY_BYTES:
        raise HTTPException(413, "A body may be at most 8 MB. Split the request.")


async def read_body(receive: Receive) -> bytes:
    body = bytearray()
    while True:
        message = await receive()
        body += message.get("body", b"")
        check_length(len(body))
        if not message.get("more_body"):
            return bytes(body)
