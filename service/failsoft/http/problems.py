"""Errors as RFC 9457 problem documents. This is the one place that gives them status codes."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from failsoft.core.validation import describe
from failsoft.errors import OverloadError, RequestError

MEDIA_TYPE = "application/problem+json"
RETRY_SOON = {"Retry-After": "1"}

EXPECTED = (HTTPException, RequestError, OverloadError)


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
        case RequestError():
            return problem(422, str(error))
        case RequestValidationError():
            return problem(422, f"{describe(error)}.")
        case OverloadError():
            return problem(503, str(error), RETRY_SOON)
    return problem(500, "This is a fault in failsoft. The log has the traceback.")
