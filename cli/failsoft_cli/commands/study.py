"""`failsoft study features` and `failsoft study pipeline`."""

from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer, echo

from failsoft.errors import SettingsError
from failsoft_cli.app import DEFAULT_DIR, Dir, app, application_at

if TYPE_CHECKING:
    from failsoft_offline.applications import Application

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
    shop = _application(directory).shop_to_study()
    from failsoft_offline.shop.feature_study import report
    from failsoft_offline.shop.feature_study.study import FULL, QUICK, study_shop

    out = out or directory / "reports" / "features"
    out.mkdir(parents=True, exist_ok=True)  # Fail now, and not after minutes of work.
    _write_and_print(report, study_shop(shop, QUICK if quick else FULL), out)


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
    application = _application(directory)
    from failsoft_offline.studies.pipeline import report
    from failsoft_offline.studies.pipeline.grids import read_grid
    from failsoft_offline.studies.pipeline.study import FULL, QUICK, study_pipeline

    effort, out = QUICK if quick else FULL, out or directory / "reports" / "pipeline"
    subject = application.pipeline_subject(effort, data, label)
    candidates = read_grid(grid, subject.pipeline) if grid else []
    out.mkdir(parents=True, exist_ok=True)
    _write_and_print(report, study_pipeline(subject, effort, candidates), out)


def _application(directory: Path) -> Application:
    from failsoft.workspace.paths import Workspace

    Workspace(directory).facts()  # Refuse a wrong folder before the slow imports.
    return application_at(directory)


def _write_and_print(report: ModuleType, results: object, out: Path) -> None:
    """`report` is the study's report module."""
    from failsoft_offline.reports.writing import REPORT, RESULTS, write_report

    write_report(out, report.page_of(results), results)
    table = report.headline(results)
    echo(f"{table.caption}\n\n{table.as_markdown()}\n")
    echo("\n".join([report.finding(results), *report.cautions(results)]))
    echo(f"\nWrote {out / REPORT} and {out / RESULTS}.")
