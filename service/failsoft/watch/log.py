"""The log: one JSON object a line, on standard output, uvicorn's own lines included."""

import logging
import sys

import structlog
from structlog.processors import JSONRenderer, TimeStamper, add_log_level, format_exc_info
from structlog.stdlib import ProcessorFormatter
from structlog.typing import Processor


def configure_log() -> None:
    stamps: list[Processor] = [add_log_level, TimeStamper(fmt="iso", utc=True), format_exc_info]
    structlog.configure(
        processors=[*stamps, ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda *_: logging.getLogger("failsoft"),
    )
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(ProcessorFormatter(JSONRenderer(), foreign_pre_chain=stamps))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("failsoft").setLevel(logging.INFO)
    logging.captureWarnings(True)
