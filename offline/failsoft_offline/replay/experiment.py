"""A replay from start to finish. It only reads the workspace."""

import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import Settings, load_settings
from failsoft_offline.replay.arms import ReplayError
from failsoft_offline.replay.choices import Choices
from failsoft_offline.replay.file_source import LabelledFileSource
from failsoft_offline.replay.plan import Planner
from failsoft_offline.replay.recommendation import recommend
from failsoft_offline.replay.report import page_of
from failsoft_offline.replay.results import Averages, Results
from failsoft_offline.replay.running import jobs_of, run_seeds
from failsoft_offline.replay.source import ReplaySource
from failsoft_offline.reports.writing import write_report
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.replay_source import ShopSource

_SAVED = ".replay-seeds"


def replay(
    workspace: Workspace,
    choices: Choices,
    out: Path,
    on_resume: Callable[[int], None] = lambda _: None,
) -> Results:
    """Write the report into `out`. `on_resume` is told how many seeds an earlier run finished."""
    settings = load_settings(workspace)
    trial = _trial(workspace, settings, choices)
    plan = Planner(trial, settings.named_policies).plan(choices)
    evidence, asked = trial.evidence, {arm.setup.policy for arm in plan.arms}
    try:
        with FileLock(out / ".replay.lock", blocking=False):
            seeds = run_seeds(plan, trial, out / _SAVED, on_resume)
            averages = Averages(jobs_of(plan, trial), seeds, evidence.measure)
            model = trial.kind if trial.kind in averages.healthy else next(iter(averages.healthy))
            named = set(settings.named_policies)
            results = Results(
                measure=evidence.measure,
                healthy_ap=averages.healthy[model].get("ap"),
                healthy=averages.healthy[model],
                healthy_by_model=averages.healthy,
                model=model,
                data=evidence.about,
                rows=int(evidence.parts["test"].sum()),
                seeds=plan.seeds,
                recommendation=recommend(plan, trial, averages, named, workspace.root),
                ceiling=averages.ceiling(plan.proving[0].rate),
                refused={name: why for name, why in averages.refused.items() if name in asked},
                arms=averages.of_arms(plan.arms),
            )
            write_report(out, page_of(results), results)
            shutil.rmtree(out / _SAVED)
    except Timeout:
        raise ReplayError(
            f"Another replay is writing to {out}. Wait for it, or name another --out."
        ) from None
    return results


def _trial(workspace: Workspace, settings: Settings, choices: Choices) -> ReplaySource:
    if workspace.facts().kind != "adopted":
        if choices.data or choices.label:
            raise ReplayError(
                f"{workspace.root} is a shop, which is replayed on its own held-out months. "
                "Leave out --data and --label."
            )
        return ShopSource(Shop(workspace, settings), choices.model)
    if choices.data is None or choices.model:
        raise ReplayError(
            f"{workspace.root} serves an adopted model, which is replayed as it is. Give --data "
            "a file of labelled rows that were held out of its training, and no --model."
        )
    return LabelledFileSource(workspace, choices.data, choices.label)
