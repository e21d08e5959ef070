"""The log: one JSON object a line. It is silent until `log_to_stdout` is called."""

import logging
import sys

import structlog
from structlog.processors import JSONRenderer, TimeStamper, add_log_level, format_exc_info
from structlog.stdlib import BoundLogger, ProcessorFormatter
from structlog.typing import Processor

_STAMPS: list[Processor] = [add_log_level, TimeStamper(fmt="iso", utc=True), format_exc_info]

_logger = logging.getLogger("failsoft")
_logger.setLevel(logging.INFO)
_logger.addHandler(logging.NullHandler())

log: BoundLogger = structlog.wrap_logger(
    _logger, [*_STAMPS, ProcessorFormatter.wrap_for_formatter], BoundLogger
)


def log_to_stdout() -> None:
    """Other libraries' warnings and errors go there too, in the same form."""
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(ProcessorFormatter(JSONRenderer(), foreign_pre_chain=_STAMPS))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
