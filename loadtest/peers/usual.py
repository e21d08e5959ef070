"""The usual stack: FastAPI around Feast's SDK and scikit-learn."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

import msgspec
from fastapi import FastAPI, Response
from pydantic import BaseModel, Field

from loadtest.peers.scoring import ID_FIELD, Scoring


class One(BaseModel):
    id: Annotated[str, Field(alias=ID_FIELD)]


class Many(BaseModel):
    ids: Annotated[list[str], Field(alias=ID_FIELD)]


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    await scoring.tune()
    yield


scoring = Scoring()
app = FastAPI(lifespan=lifespan)


def as_json(content: object) -> Response:
    return Response(msgspec.json.encode(content), media_type="application/json")


@app.post("/v1/score")
async def score(request: One) -> Response:
    return as_json((await scoring.results([request.id]))[0])


@app.post("/v1/score/batch")
async def score_batch(request: Many) -> Response:
    return as_json({"results": await scoring.results(request.ids)})


@app.get("/readyz")
async def ready() -> None:
    pass
