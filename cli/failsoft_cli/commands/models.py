"""`failsoft train` and `rollback`."""

from typing import Annotated, Literal

from typer import Option, echo

from failsoft.errors import WorkspaceError
from failsoft_cli.app import DEFAULT_DIR, Dir, app
from failsoft_cli.options.shop import Scheduler
from failsoft_cli.printing import print_trained


@app.command()
def train(
    directory: Dir = DEFAULT_DIR,
    model: Annotated[Literal["boosting", "logistic"], Option(help="What to fit.")] = "boosting",
    seed: Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="The random seed.")] = 0,
    gaps: Annotated[
        str | None,
        Option(metavar="SCENARIO:RATE", help="Blank training rows: new, row:0.2 or view:0.2."),
    ] = None,
    fill: Annotated[
        str | None,
        Option(
            metavar="STEP",
            help="What goes in the gaps: nan, zero, sentinel, mean, median or indicator.",
        ),
    ] = None,
    force: Annotated[
        bool,
        Option(
            "--force", help='Publish it even if it does not beat chance and "most recent first".'
        ),
    ] = False,
    scheduler: Scheduler = None,
) -> None:
    """Learn who buys again within 30 days, test that on held-out months, and publish the model."""
    from failsoft_offline.applications import shop_for
    from failsoft_offline.evaluation.train_options import Gaps
    from failsoft_offline.reports.formatting import duration
    from failsoft_offline.shop import training

    blanking = Gaps.parse(gaps, fill)
    shop = shop_for("train", directory)
    manifest = training.train(
        shop, model, seed=seed, gaps=blanking, force=force, scheduler=scheduler
    )
    print_trained(manifest)
    for view, limit in manifest.max_lags.items():
        echo(f"A copied row of {view} is used up to {duration(limit)} behind the store.")
    if blanking:
        echo(f"It learned gaps filled with {fill}, so serve it with a policy that ends in {fill}.")


@app.command()
def rollback(directory: Dir = DEFAULT_DIR) -> None:
    """Put the previous model back, with its statistics and reduced models."""
    from failsoft.model import repository
    from failsoft.workspace.paths import Workspace
    from failsoft_offline.jobs.locking import locked

    workspace = Workspace(directory)
    if workspace.facts().kind == "features":
        raise WorkspaceError(
            f"{directory} serves features without a model, so it has none to put back."
        )
    with locked(workspace):
        manifest = repository.rollback(workspace.model_dir)
    echo(
        f"Model {manifest.id}, of {manifest.created:%Y-%m-%d %H:%M} UTC, is the current one again."
    )
