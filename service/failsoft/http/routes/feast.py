"""The routes of `feast serve` other than `/get-online-features`."""

from fastapi import APIRouter, Response

from failsoft.errors import ForbiddenError, NotFoundError

_WRITES = ("/push", "/write-to-online-store", "/materialize", "/materialize-incremental")
_SEARCHES = ("/search", "/retrieve-online-documents")


def feast_routes() -> APIRouter:
    router = APIRouter()

    @router.get("/health", tags=["Watching"], response_class=Response)
    async def health() -> Response:
        """200 while the process runs, as in `feast serve`."""
        return Response()

    async def write() -> None:
        raise ForbiddenError(
            "failsoft never writes to your store. Send writes to `feast serve`, or use Feast's SDK."
        )

    async def search() -> None:
        raise NotFoundError("failsoft reads rows by id only. Send searches to `feast serve`.")

    for paths, refusal in ((_WRITES, write), (_SEARCHES, search)):
        for path in paths:
            router.add_api_route(path, refusal, methods=["POST"], include_in_schema=False)
    return router
