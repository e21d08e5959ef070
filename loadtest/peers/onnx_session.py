"""An ONNX Runtime session on one thread, and a peer's scoring with it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime


def open_session(model: bytes) -> Callable[[dict[str, Any]], Any]:
    """Return a function from the inputs to the probabilities, or to a regressor's prediction."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    last = [session.get_outputs()[-1].name]
    return lambda inputs: session.run(last, inputs)[0]


def onnx_scoring(model: bytes, inputs: list[str]) -> Callable[[dict[str, list[Any]]], Any]:
    """Score Feast's columns. The numbers come first among `inputs`, and then the texts."""
    run = open_session(model)

    def predict(columns: dict[str, list[Any]]) -> Any:
        cells = [columns[name] for name in inputs]
        count = sum(not isinstance(column[0], str) for column in cells)
        numbers, texts = np.array(cells[:count], np.float32), np.array(cells[count:], object)
        return run({"numbers": numbers.T.copy(), "texts": texts.T.copy()})[:, 1]

    return predict
