"""Errors as RFC 9457 problem documents."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from msgspec import to_builtins
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from failsoft.core.validation import describe
from failsoft.errors import FailsoftError, InternalError, RejectedError

MEDIA_TYPE = "application/problem+json"
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    503: {"Retry-After": "1"},
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


def problem(
    status: int, detail: str, headers: Mapping[str, str] | None = None, **members: object
) -> JSONResponse:
    document = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    return JSONResponse(document.model_dump() | members, status, headers, MEDIA_TYPE)


def problem_for(error: Exception) -> JSONResponse:
    match error:
        case HTTPException():
            return problem(error.status_code, error.detail, error.headers)
        case RequestValidationError():
            return problem(422, f"{describe(error)}.")
        case FailsoftError():
            views = {"views": to_builtins(error.views)} if isinstance(error, RejectedError) else {}
            return problem(error.status, str(error), _HEADERS.get(error.status), **views)
    return problem_for(InternalError())
