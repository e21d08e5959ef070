"""The command's Typer app, and what its subcommands share.

Subcommands import their work when they run: Feast takes seconds to import, and `--help` must not.
"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from failsoft_offline.applications import Application

DEFAULT_DIR = Path("failsoft-workspace")

Dir = Annotated[Path, typer.Option("--dir", envvar="FAILSOFT_DIR", help="The workspace.")]
Clock = Annotated[
    str | None, typer.Option(metavar="DATE", help="Judge ages by this date, for historical data.")
]

app = typer.Typer(
    help="Scoring that keeps giving good answers when the feature store does not.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def quoted(command: str, directory: Path) -> str:
    """Format a command to suggest, with `--dir` unless the workspace is the default one."""
    place = "" if directory == DEFAULT_DIR else f" --dir {shlex.quote(str(directory))}"
    return f"`{command}{place}`"


def application_at(directory: Path, **flags: Any) -> Application:
    """Open the workspace in a folder. `flags` override fields of `Settings`."""
    from failsoft.workspace.paths import Workspace
    from failsoft.workspace.settings import load_settings
    from failsoft_offline.applications import application_of

    workspace = Workspace(directory)
    return application_of(workspace, load_settings(workspace, **flags))
