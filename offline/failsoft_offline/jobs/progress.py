"""Progress bars on standard error. Where that is not a terminal, nothing is shown."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import length_hint

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

_console = Console(stderr=True)


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Show a bar for the length of the block, and yield the function that advances it.

    Without a total the bar only shows that work goes on. Bars may be nested.
    """
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=_console,
        transient=True,
        redirect_stdout=False,
        disable=not _console.is_terminal,
    ) as bars:
        task = bars.add_task(description, total=total)
        yield lambda amount: bars.advance(task, amount)


def track[T](items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield the items, with a bar that counts those that are done."""
    with progress(description, total or length_hint(items) or None) as advance:
        for item in items:
            yield item
            advance(1)
