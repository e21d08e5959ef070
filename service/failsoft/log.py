"""The log: one JSON object a line. It is silent until `log_to_stdout` is called."""

import logging
import sys

import structlog
from structlog.processors import JSONRenderer, TimeStamper, add_log_level, format_exc_info
from structlog.stdlib import BoundLogger, ProcessorFormatter
from structlog.typing import Processor

_PROCESSORS: list[Processor] = [add_log_level, TimeStamper(fmt="iso", utc=True), format_exc_info]

_logger = logging.getLogger("failsoft")
_logger.setLevel(logging.INFO)
_logger.addHandler(logging.NullHandler())

log: BoundLogger = structlog.wrap_logger(
    _logger, [*_PROCESSORS, ProcessorFormatter.wrap_for_formatter], BoundLogger
)


def log_to_stdout() -> None:
    """Write the log, with other libraries' warnings and errors, to standard output as JSON."""
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(ProcessorFormatter(JSONRenderer(), foreign_pre_chain=_PROCESSORS))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
