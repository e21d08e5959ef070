"""`failsoft study features` and `failsoft study pipeline`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer, echo

from failsoft.errors import SettingsError
from failsoft_cli.app import DEFAULT_DIR, Dir, app

if TYPE_CHECKING:
    from failsoft.workspace.paths import Workspace
    from failsoft_offline.reports.page import Table

study = Typer(help="What the features are worth, and what a score may claim.", no_args_is_help=True)
app.add_typer(study, name="study")

Quick = Annotated[bool, Option("--quick", help="Fewer repeats and a small grid.")]
Out = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        file_okay=False,
        help="Where the report goes.",
        show_default="DIR/reports/STUDY",
    ),
]


@study.command()
def features(
    directory: Dir = DEFAULT_DIR,
    quick: Quick = False,
    data: Annotated[Path | None, Option(hidden=True)] = None,
    out: Out = None,
) -> None:
    """Compare a shop's six features with raw columns and with tuning, and price each view."""
    if data:
        raise SettingsError(
            "This study reads a shop's own orders. Add the file with `failsoft ingest`, and "
            "leave out --data."
        )
    workspace, out = _workspace(directory), out or directory / "reports" / "features"
    from failsoft_offline.shop.feature_study import report
    from failsoft_offline.studies.running import run_features

    results = run_features(workspace, out, quick=quick)
    _print(report.headline(results), [report.finding(results), *report.cautions(results)], out)


@study.command()
def pipeline(
    directory: Dir = DEFAULT_DIR,
    quick: Quick = False,
    data: Annotated[
        Path | None, Option(metavar="FILE", help="Labelled rows, for an adopted model.")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="The label in --data.", show_default="as adopted")
    ] = None,
    grid: Annotated[
        Path | None,
        Option(metavar="FILE", help="Settings to search: TOML, JSON, or Python that sets GRID."),
    ] = None,
    out: Out = None,
) -> None:
    """Check a pipeline's score against hold-outs, leaks and a search, and try it on odd rows."""
    workspace, out = _workspace(directory), out or directory / "reports" / "pipeline"
    from failsoft_offline.studies.pipeline import report
    from failsoft_offline.studies.running import run_pipeline

    results = run_pipeline(workspace, out, quick=quick, data=data, label=label, grid=grid)
    _print(report.headline(results), [report.finding(results), *report.cautions(results)], out)


def _workspace(directory: Path) -> Workspace:
    """A wrong folder is refused before the slow imports."""
    from failsoft.workspace.paths import Workspace

    workspace = Workspace(directory)
    workspace.facts()
    return workspace


def _print(table: Table, findings: list[str], out: Path) -> None:
    from failsoft_offline.reports.writing import REPORT, RESULTS

    echo(f"{table.caption}\n\n{table.as_markdown()}\n")
    echo("\n".join(findings))
    echo(f"\nWrote {out / REPORT} and {out / RESULTS}.")
