"""Run a replay and write its report. The workspace is only read."""

import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import load_settings
from failsoft_offline.replay.arms import ReplayError
from failsoft_offline.replay.choices import Choices
from failsoft_offline.replay.plan import Planner
from failsoft_offline.replay.recommendation import recommend
from failsoft_offline.replay.report import page_of
from failsoft_offline.replay.results import Averages, ReplayResults
from failsoft_offline.replay.running import run_seeds
from failsoft_offline.replay.source import ReplaySource
from failsoft_offline.reports.writing import write_report

_SAVED = ".replay-seeds"


def replay(
    workspace: Workspace,
    source: ReplaySource,
    choices: Choices,
    out: Path,
    on_resume: Callable[[int], None] = lambda _: None,
) -> ReplayResults:
    """Replay the chosen failures on `source`, and write the report into `out`.

    `on_resume` is called with the number of seeds that an interrupted run finished.

    Raises:
        ReplayError: The choices are invalid for this source, or another replay is using `out`.
    """
    named = load_settings(workspace).named_policies
    plan = Planner(source, named).plan(choices)
    dataset, asked = source.dataset, {arm.setup.policy for arm in plan.arms}
    try:
        with FileLock(out / ".replay.lock", blocking=False):
            seeds = run_seeds(plan, source, out / _SAVED, on_resume)
            averages = Averages(plan.jobs, seeds, dataset.measure)
            model = source.kind if source.kind in averages.healthy else next(iter(averages.healthy))
            results = ReplayResults(
                measure=dataset.measure,
                healthy_ap=averages.healthy[model].get("ap"),
                healthy=averages.healthy[model],
                healthy_by_model=averages.healthy,
                model=model,
                data=dataset.about,
                rows=int(dataset.parts["test"].sum()),
                seeds=plan.seeds,
                recommendation=recommend(plan, source, averages, set(named), workspace.root),
                ceiling=averages.ceiling(plan.selection_failures[0].rate),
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
