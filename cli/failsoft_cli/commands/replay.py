"""`failsoft replay`."""

import signal
from pathlib import Path
from typing import Annotated, Literal

from typer import Option, echo

from failsoft_cli.app import DEFAULT_DIR, Dir, app, application_at


@app.command()
def replay(
    directory: Dir = DEFAULT_DIR,
    quick: Annotated[
        bool, Option("--quick", help="Two seeds and the main failures, in under a minute.")
    ] = False,
    published: Annotated[
        bool, Option("--published", help="Only the published experiment: the six fills.")
    ] = False,
    scenario: Annotated[
        list[str] | None,
        Option(
            metavar="S", help="new, row, view[:NAME], outage, shard, burst, best, column[:NAME]."
        ),
    ] = None,
    rate: Annotated[
        list[str] | None, Option(metavar="R", help="The share that fails, such as 0.2 or 20%.")
    ] = None,
    policy: Annotated[
        list[str] | None,
        Option(metavar="P", help="A policy's name, a step, or steps such as snapshot,reduced,nan."),
    ] = None,
    trained: Annotated[
        list[str] | None,
        Option(
            metavar="clean|gaps",
            help="Also gaps:RATE, or logistic for that model.",
            show_default="both",
        ),
    ] = None,
    snapshot_age: Annotated[
        list[str] | None,
        Option(
            metavar="AGE",
            help="Days, a time such as 30m or 4h, or none.",
            show_default="none, 1, 7, 30",
        ),
    ] = None,
    seeds: Annotated[
        int | None, Option(min=1, max=1000, metavar="N", help="Repeats.", show_default="20")
    ] = None,
    model: Annotated[
        Literal["boosting", "logistic"] | None,
        Option(help="What to fit for a shop.", show_default="as published"),
    ] = None,
    data: Annotated[
        Path | None, Option(metavar="FILE", help="Held-out labelled rows, for an adopted model.")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="The label in --data.", show_default="as adopted")
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            file_okay=False,
            help="Where the report goes.",
            show_default="DIR/reports/replay",
        ),
    ] = None,
) -> None:
    """Measure what each kind of failure costs the model, and recommend a policy.

    The options that choose failures, policies and models may each be repeated.
    """
    from failsoft.workspace.paths import Workspace

    workspace = Workspace(directory)
    workspace.facts()

    from failsoft_offline.replay import experiment, lag_curve, report, tables
    from failsoft_offline.replay.choices import Choices
    from failsoft_offline.reports.writing import REPORT, RESULTS

    choices = Choices(
        scenarios=tuple(scenario or ()),
        rates=tuple(rate or ()),
        policies=tuple(policy or ()),
        trained=tuple(trained or ()),
        snapshot_ages=tuple(snapshot_age or ()),
        seeds=seeds,
        quick=quick,
        published=published,
    )
    out = out or directory / "reports" / "replay"
    for number in (signal.SIGTERM, signal.SIGHUP):  # So that the private Redis is stopped.
        signal.signal(number, signal.default_int_handler)
    source = application_at(directory).replay_source(model, data, label)
    results = experiment.replay(
        workspace, source, choices, out, lambda done: echo(f"Resuming after seed {done}.", err=True)
    )
    table, advice = tables.headline(results), results.recommendation
    echo(f"{table.caption}\n\n{table.as_markdown()}\n")
    if curve := lag_curve.lag_table(results):
        echo(f"{curve.caption}\n\n{curve.as_markdown()}\n\n{lag_curve.about_lags(results)}\n")
    for why in results.refused.values():
        echo(why)
    echo(f"{report.finding(results)}\n{advice.reason}\n")
    if advice.train_command:
        echo(f"Run `{advice.train_command}` first.")
    echo(
        f"At the top of {workspace.settings_file}, in place of any earlier choice:\n\n{advice.toml}"
    )
    echo(f"Wrote {out / REPORT} and {out / RESULTS}.")
