"""The options, entry point and exit status that the load-test commands share."""

import signal
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from failsoft.errors import FailsoftError
from loadtest.harness.errors import LoadTestError
from loadtest.harness.report import Check

Cache = Annotated[
    Path | None,
    typer.Option(help="Keep prepared workspaces here, and reuse them. Delete it to start over."),
]
Customers = Annotated[int, typer.Option(min=100, help="How many the simulated shop has.")]
Seconds = Annotated[int, typer.Option(min=1, max=60, help="The length of one run.")]
Rounds = Annotated[int, typer.Option(min=1, help="Runs of each kind, taken in turn.")]


def run(command: Callable[..., None]) -> None:
    """Run a function as this process's command. A `FailsoftError` exits with its message."""
    # Without this, SIGTERM would skip the `with` blocks that stop the servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(command)
    try:
        app()
    except FailsoftError as error:
        sys.exit(f"loadtest: {error}")


def select_by_name[Choice](
    choices: Mapping[str, Choice], names: Sequence[str] | None
) -> dict[str, Choice]:
    """Return the choices with these names, or all of them if no name is given."""
    if unknown := [name for name in names or () if name not in choices]:
        raise LoadTestError(f"There is no {unknown[0]}. Choose from {', '.join(choices)}.")
    return {name: choices[name] for name in names or choices}


@contextmanager
def cache_folder(given: Path | None) -> Iterator[Path]:
    """Yield the given folder, or else a temporary one that is deleted afterwards."""
    with tempfile.TemporaryDirectory(prefix="failsoft-loadtest-") as scratch:
        yield (given or Path(scratch)).resolve()


def fail_if_missed(checks: Sequence[Check]) -> None:
    """Raise a `LoadTestError` that lists the checks that were not met, if there are any."""
    missed = [f"{each.what}: {each.figure}, not {each.target}" for each in checks if not each.met]
    if missed:
        raise LoadTestError("\n  ".join(["Missed:", *missed]))
