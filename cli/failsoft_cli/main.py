"""The entry point: gathers the subcommands, and turns a user's mistake into one message."""

import gc
import sys
from importlib import import_module

from failsoft.errors import FailsoftError
from failsoft_cli.app import app

# Each registers its commands on `app`; `--help` lists them in this order.
_COMMAND_MODULES = (
    "demo",
    "shop",
    "adopt",
    "models",
    "copies",
    "serve",
    "doctor",
    "replay",
    "study",
    "chaos",
)


def main() -> None:
    gc.set_threshold(50_000)  # At Python's 700, collecting takes a fifth of importing Feast.
    for name in _COMMAND_MODULES:
        import_module(f"failsoft_cli.commands.{name}")
    try:
        app()
    except (FailsoftError, OSError) as error:
        sys.exit(f"failsoft: {error}")
