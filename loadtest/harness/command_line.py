"""What the load-test commands share: their common options, and how they end."""

import signal
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from failsoft.errors import FailsoftError
from loadtest.harness.report import Check
from loadtest.harness.waiting import LoadTestError

Cache = Annotated[
    Path | None,
    typer.Option(help="Keep prepared workspaces here, and reuse them. Delete it to start over."),
]
Customers = Annotated[int, typer.Option(min=100, help="How many the simulated shop has.")]
Seconds = Annotated[int, typer.Option(min=1, max=60, help="The length of one run.")]
Rounds = Annotated[int, typer.Option(min=1, help="Runs of each kind, taken in turn.")]


def run(command: Callable[..., None]) -> None:
    # Without this, SIGTERM would skip the `with` blocks that stop the servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(command)
    try:
        app()
    except FailsoftError as error:
        sys.exit(f"loadtest: {error}")


def picked[Choice](choices: Mapping[str, Choice], names: Sequence[str] | None) -> dict[str, Choice]:
    """The choices that were named, or all of them if none was."""
    if unknown := [name for name in names or () if name not in choices]:
        raise LoadTestError(f"There is no {unknown[0]}. Choose from {', '.join(choices)}.")
    return {name: choices[name] for name in names or choices}


@contextmanager
def cache_folder(given: Path | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="failsoft-loadtest-") as scratch:
        yield (given or Path(scratch)).resolve()


def fail_on_a_miss(checks: Sequence[Check]) -> None:
    missed = [f"{each.what}: {each.figure}, not {each.target}" for each in checks if not each.met]
    if missed:
        raise LoadTestError("\n  ".join(["Missed:", *missed]))
