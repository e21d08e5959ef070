"""The command's Typer app, and what its subcommands share.

Subcommands import their work when they run: Feast takes seconds to import, and `--help` must not.
"""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_DIR = Path("failsoft-workspace")

Dir = Annotated[Path, typer.Option("--dir", envvar="FAILSOFT_DIR", help="The workspace.")]

app = typer.Typer(
    help="Scoring that keeps giving good answers when the feature store does not.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
