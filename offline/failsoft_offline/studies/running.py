"""From a workspace to a study's two files. Studies only read the workspace."""

from pathlib import Path

from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import load_settings
from failsoft_offline.reports.writing import write_report
from failsoft_offline.shop.definitions import load_definitions
from failsoft_offline.shop.feature_study import report as features_report
from failsoft_offline.shop.feature_study import study as features
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.orders import Orders
from failsoft_offline.shop.training import load_history
from failsoft_offline.studies.errors import StudyError
from failsoft_offline.studies.pipeline import report as pipeline_report
from failsoft_offline.studies.pipeline import study as pipeline
from failsoft_offline.studies.pipeline.grids import read_grid
from failsoft_offline.studies.pipeline.sources import adopted_subject, shop_subject


def run_features(workspace: Workspace, out: Path, *, quick: bool = False) -> features.Results:
    if workspace.facts().kind == "adopted":
        raise StudyError(
            f"{workspace.root} serves an adopted model, and this study needs a shop's order "
            "lines. Run `failsoft study pipeline --data FILE` instead."
        )
    shop, effort = (
        Shop(workspace, load_settings(workspace)),
        features.QUICK if quick else features.FULL,
    )
    history = load_history(shop, most_rows=effort.most_rows)
    schema = load_definitions(shop).schema
    views = {view.name: tuple(each.name for each in view.features) for view in schema.views}
    out.mkdir(parents=True, exist_ok=True)  # If this fails, let it be before the minutes of work.
    results = features.study_features(history, Orders(shop.orders_file), views, effort)
    write_report(out, features_report.page_of(results), results)
    return results


def run_pipeline(
    workspace: Workspace,
    out: Path,
    *,
    quick: bool = False,
    data: Path | None = None,
    label: str | None = None,
    grid: Path | None = None,
) -> pipeline.Results:
    effort = pipeline.QUICK if quick else pipeline.FULL
    if workspace.facts().kind != "adopted":
        if data or label:
            raise StudyError(
                f"{workspace.root} is a shop, which is studied on its own orders. "
                "Leave out --data and --label."
            )
        subject = shop_subject(Shop(workspace, load_settings(workspace)), effort.most_shop_rows)
    elif data:
        subject = adopted_subject(workspace, data, label, effort.most_file_rows)
    else:
        raise StudyError(
            f"{workspace.root} serves an adopted model, and keeps no copy of its training rows. "
            "Give --data a file of labelled rows."
        )
    candidates = read_grid(grid, subject.pipeline) if grid else []
    out.mkdir(parents=True, exist_ok=True)
    results = pipeline.study_pipeline(subject, effort, candidates)
    write_report(out, pipeline_report.page_of(results), results)
    return results
