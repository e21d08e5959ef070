"""`failsoft snapshot` and `forget`: the copies of rows that failsoft keeps."""

from typing import Annotated

from typer import Argument, echo

from failsoft_cli.app import DEFAULT_DIR, Dir, app, application_at
from failsoft_cli.options.shop import ForceSnapshot
from failsoft_cli.printing import counted


@app.command()
def snapshot(directory: Dir = DEFAULT_DIR, force: ForceSnapshot = False) -> None:
    """Write the snapshot alone, for teams that run `feast materialize` themselves."""
    header = application_at(directory).write_snapshot(force=force)
    rows = [f"{counted(count, 'row')} of {view}" for view, count in header.rows.items()]
    echo(f"Wrote the snapshot: {', '.join(rows)}.")


@app.command()
def forget(
    ids: Annotated[
        list[str], Argument(metavar="ID...", help="KEY=ID where a model has several entities.")
    ],
    directory: Dir = DEFAULT_DIR,
    force: ForceSnapshot = False,
) -> None:
    """Erase customers for good. Later exports do not bring them back."""
    erased = application_at(directory).forget(ids, force=force)
    if erased.customers is None:
        echo(
            f"Erased {counted(erased.ids, 'id')} from failsoft's own copies only. The adopted "
            "Feast repo and its stores are unchanged: the service scores what they still hold."
        )
        return
    echo(
        f"Erased {counted(erased.customers, 'customer')}, with "
        f"{counted(erased.lines, 'order line')}, from the workspace and the store."
    )
    if unknown := erased.ids - erased.customers:
        echo(
            f"{counted(unknown, 'id')} had no order lines here, and will be kept out all the same."
        )
