"""An ASGI app with a constant answer, which shows the highest speed that uvicorn allows."""

from starlette.types import Receive, Scope, Send

_BODY = b'{"score":0.5}'
_HEADERS = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(_BODY))]


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    await receive()
    await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
    await send({"type": "http.response.body", "body": _BODY})
