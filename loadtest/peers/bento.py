"""BentoML, with one endpoint that batches adaptively and one that does not."""

from typing import Any

import bentoml

from loadtest.peers.scoring import Scoring


@bentoml.service(
    workers=1,
    metrics={"enabled": False},
    logging={"access": {"enabled": False}},
    tracing={"sample_rate": 0.0, "excluded_urls": ".*"},
)
class Scores:
    def __init__(self) -> None:
        self._scoring = Scoring()

    @bentoml.on_startup
    async def tune(self) -> None:
        await self._scoring.tune()

    @bentoml.api(batchable=True, max_batch_size=64)
    async def batched(self, ids: list[str]) -> list[dict[str, Any]]:
        return await self._scoring.results(ids)

    @bentoml.api
    async def direct(self, ids: list[str]) -> list[dict[str, Any]]:
        return await self._scoring.results(ids)
