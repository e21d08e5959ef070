"""Seldon's MLServer, with one model that batches adaptively and one that does not."""

import logging
from argparse import ArgumentParser

import uvloop
from mlserver import MLModel, MLServer, ModelSettings, Settings
from mlserver.types import InferenceRequest, InferenceResponse, ResponseOutput

from loadtest.peers.scoring import ID_FIELD, Scoring


class Scores(MLModel):
    async def load(self) -> bool:
        self._scoring = Scoring()
        await self._scoring.tune()
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        ids = payload.inputs[0].data.root
        scores, shape = await self._scoring.scores(ids), [len(ids)]
        outputs = [
            ResponseOutput(name=ID_FIELD, shape=shape, datatype="BYTES", data=ids),
            ResponseOutput(name="score", shape=shape, datatype="FP64", data=scores),
        ]
        return InferenceResponse(model_name=self.name, outputs=outputs)


async def serve(port: int) -> None:
    settings = Settings(
        host="127.0.0.1",
        http_port=port,
        parallel_workers=0,  # With one core, a worker process would only add pickling.
        debug=False,
        gzip_enabled=False,
        metrics_endpoint=None,
    )
    direct = ModelSettings(name="direct", implementation=Scores)
    batched = ModelSettings(
        name="batched", implementation=Scores, max_batch_size=128, max_batch_time=0.0005
    )
    await MLServer(settings).start([direct, batched])


if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("--port", type=int, required=True)
    logging.disable(logging.INFO)
    uvloop.run(serve(parser.parse_args().port))
