"""Run a plan one seed at a time. Each finished seed is saved, so an interrupted run resumes."""

import shutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from failsoft.core.outcomes import Mask
from failsoft.files.atomic import replace_bytes
from failsoft.files.formats import decode_versioned
from failsoft_offline.evaluation.bootstrap import draw_weights
from failsoft_offline.evaluation.metrics import Floats
from failsoft_offline.jobs.progress import progress
from failsoft_offline.replay.arms import Failure, ReplayError, Training
from failsoft_offline.replay.metrics import Labels, Metrics, RankingMetrics, metrics_for
from failsoft_offline.replay.plan import Job, Plan
from failsoft_offline.replay.scorer import ReplayScorer, replay_scorer
from failsoft_offline.replay.source import Part, ReplaySource

FORMAT = 1
_CONSTANTS = 121


class SeedResult(msgspec.Struct, kw_only=True):
    """The measurements of one seed. They hold no ids and no per-row values."""

    format: int = FORMAT
    healthy: dict[str, dict[str, float | None]] = {}
    """By kind of model."""
    figures: dict[int, dict[str, float | None]] = {}
    """By the job's position."""
    draws: dict[int, dict[str, bytes]] = {}
    refused: dict[int, str] = {}
    """Why a job's model could not take its policy."""
    constants: dict[float, float | None] = {}
    """The AP with each constant score in place of the lost rows."""


def run_seeds(
    plan: Plan, source: ReplaySource, saved: Path, on_resume: Callable[[int], None]
) -> list[SeedResult]:
    """Run the seeds that are not yet in the folder `saved`, and delete other plans' seeds."""
    jobs = plan.jobs
    made_by = [version(name) for name in ("failsoft", "scikit-learn", "numpy")]
    folder = saved / joblib.hash(repr((source.fingerprint, jobs, plan.policies, made_by)))
    for other in set(saved.glob("*")) - {folder}:
        shutil.rmtree(other)
    seeds = {seed: _load(folder / f"{seed}.json") for seed in range(plan.seeds)}
    missing = [seed for seed, found in seeds.items() if found is None]
    if len(missing) < plan.seeds:
        on_resume(plan.seeds - len(missing))
    if missing:
        ages = {job.setup.snapshot_age_days for job in jobs}
        older_rows = {age: source.snapshot_rows(age) for age in ages if age is not None}
        # With so few rows, extra threads are slower.
        with threadpool_limits(1):
            (first,) = source.models({Training(source.kind): False}, 0)
            with (
                replay_scorer(first, source.dataset.rows, older_rows) as scorer,
                progress("Replaying failures", len(missing) * len(jobs)) as advance,
            ):
                labels = _labels_by_part(source)
                for seed in missing:
                    seeds[seed] = _SeedRun(plan, source, scorer, labels, seed).run(advance)
                    replace_bytes(folder / f"{seed}.json", msgspec.json.encode(seeds[seed]))
    return [each for each in seeds.values() if each]


def _load(path: Path) -> SeedResult | None:
    try:
        return decode_versioned(path, SeedResult, FORMAT, ReplayError)
    except ReplayError:
        return None


def _labels_by_part(source: ReplaySource) -> dict[Part, Labels]:
    labels, months = source.dataset.labels, source.dataset.months
    return {
        part: Labels(labels[rows], months[rows], draw_weights(months[rows]))
        for part, rows in source.dataset.parts.items()
    }


@dataclass
class _SeedRun:
    """Runs all jobs for one seed, model by model. The clean models come first."""

    plan: Plan
    source: ReplaySource
    scorer: ReplayScorer
    labels: dict[Part, Labels]
    seed: int
    measured: SeedResult = field(default_factory=SeedResult)
    metrics: dict[tuple[Training, Part], Metrics] = field(default_factory=dict)
    failed: dict[Failure, Mask] = field(default_factory=dict)

    def run(self, advance: Callable[[float], None]) -> SeedResult:
        by_training: dict[Training, dict[int, Job]] = defaultdict(dict)
        for job in self.plan.jobs:
            by_training[job.setup.training.clean] = {}
        for position, job in enumerate(self.plan.jobs):
            by_training[job.setup.training][position] = job
        wanted = {
            training: any("reduced" in self.plan.steps[job.setup.policy] for job in own.values())
            for training, own in by_training.items()
        }
        for training, model in zip(wanted, self.source.models(wanted, self.seed), strict=True):
            self.scorer.use(model)
            own = by_training[training]
            if training.gaps:
                intact = [self._rows(job) & ~self.failed[job.failure] for job in own.values()]
                healthy = self.scorer.scores(np.logical_or.reduce(intact))
            else:
                healthy = self._measure_baseline(training)
            for position, job in own.items():
                self._measure(position, job, healthy)
                advance(1)
        self._measure_constants()
        return self.measured

    def _measure_baseline(self, training: Training) -> Floats:
        dataset = self.source.dataset
        healthy = self.scorer.scores(np.ones(len(dataset.rows), dtype=bool))
        if np.isnan(healthy).all():
            raise ReplayError(
                "The model gives none of the rows a score, with nothing failed. Check that they "
                "are like those it was trained on."
            )
        for part, rows in dataset.parts.items():
            labels = self.labels[part]
            self.metrics[training, part] = metrics_for(dataset.measure, labels, healthy[rows])
        figures = self.metrics[training, "test"].healthy
        self.measured.healthy[training.kind or "adopted"] = _nan_to_none(figures)
        for failure in {job.failure for job in self.plan.jobs} - self.failed.keys():
            self.failed[failure] = self.source.failed_rows(failure, self.seed, healthy)
        return healthy

    def _measure(self, position: int, job: Job, healthy: Floats) -> None:
        """Score only the failed rows again, because no policy changes the others."""
        policy = self.plan.policies[job.setup.policy]
        if error := self.scorer.policy_error(job.setup.policy, policy):
            self.measured.refused[position] = error
            return
        rows, failed = self._rows(job), self.failed[job.failure]
        fault, age = job.failure.fault, job.setup.snapshot_age_days
        served = self.scorer.scores(failed & rows, policy, fault, age)
        scores, failed = np.where(failed, served, healthy)[rows], failed[rows]
        metrics = self.metrics[job.setup.training.clean, job.part]
        result = metrics.all_figures(scores, failed) if job.part == "test" else metrics.loss(scores)
        counts = {"failed_rows": failed.sum(), "unscored_rows": np.isnan(scores).sum()}
        self.measured.figures[position] = _nan_to_none(result.figures | counts)
        self.measured.draws[position] = {name: it.tobytes() for name, it in result.draws.items()}

    def _measure_constants(self) -> None:
        metrics = self.metrics.get((Training(self.source.kind), "test"))
        failure = self.plan.selection_failures[0]
        if isinstance(metrics, RankingMetrics) and failure.scenario == "row":
            failed = self.failed[failure][self.source.dataset.parts["test"]]
            highest = 0.6 if metrics.healthy["buy_rate"] < 0.3 else 1.0
            for constant in np.linspace(0, highest, _CONSTANTS).tolist():
                self.measured.constants[constant] = metrics.ap_with(constant, failed)

    def _rows(self, job: Job) -> Mask:
        return self.source.dataset.parts[job.part]


def _nan_to_none(figures: dict[str, Any]) -> dict[str, float | None]:
    return {name: float(value) if value == value else None for name, value in figures.items()}
