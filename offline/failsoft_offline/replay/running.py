"""Runs a plan one seed at a time. Each finished seed is saved, so an interrupted run resumes."""

import shutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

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
from failsoft_offline.replay.arms import Failure, ReplayError, Setup, Training
from failsoft_offline.replay.metrics import Labels, Metrics, RankingMetrics, Verdict, judge_for
from failsoft_offline.replay.plan import Plan
from failsoft_offline.replay.scenarios import fault_for, hit_by
from failsoft_offline.replay.scorer import ReplayScorer, staged
from failsoft_offline.replay.source import Part, ReplaySource

FORMAT = 1
_CONSTANTS = 121


class Job(NamedTuple):
    failure: Failure
    setup: Setup
    part: Part


class Seed(msgspec.Struct, kw_only=True):
    """All that one seed measured, and nothing of any one customer."""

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


def jobs_of(plan: Plan, trial: ReplaySource) -> list[Job]:
    arms = [Job(arm.failure, arm.setup, "test") for arm in plan.arms]
    proofs = map(Job._make, product(plan.proving, plan.candidates, trial.evidence.parts))
    return list(dict.fromkeys([*arms, *proofs]))


def run_seeds(
    plan: Plan, trial: ReplaySource, saved: Path, on_resume: Callable[[int], None]
) -> list[Seed]:
    """`saved` is a folder for finished seeds. Those of any other experiment are dropped."""
    jobs = jobs_of(plan, trial)
    made_by = [version(name) for name in ("failsoft", "scikit-learn", "numpy")]
    folder = saved / joblib.hash(repr((trial.fingerprint, jobs, plan.policies, made_by)))
    for other in set(saved.glob("*")) - {folder}:
        shutil.rmtree(other)
    seeds = {seed: _load(folder / f"{seed}.json") for seed in range(plan.seeds)}
    missing = [seed for seed, found in seeds.items() if found is None]
    if len(missing) < plan.seeds:
        on_resume(plan.seeds - len(missing))
    if missing:
        ages = {job.setup.snapshot_age_days for job in jobs}
        older_rows = {age: trial.rows_as_they_were(age) for age in ages if age is not None}
        # On rows this few, threads cost more than they give.
        with threadpool_limits(1):
            (first,) = trial.models({Training(trial.kind): False}, 0)
            with (
                staged(first, trial.evidence.rows, older_rows) as stage,
                progress("Replaying failures", len(missing) * len(jobs)) as advance,
            ):
                truths = _truths(trial)
                for seed in missing:
                    seeds[seed] = _Round(plan, trial, stage, truths, seed).run(jobs, advance)
                    replace_bytes(folder / f"{seed}.json", msgspec.json.encode(seeds[seed]))
    return [each for each in seeds.values() if each]


def _load(path: Path) -> Seed | None:
    try:
        return decode_versioned(path, Seed, FORMAT, ReplayError)
    except ReplayError:
        return None


def _truths(trial: ReplaySource) -> dict[Part, Labels]:
    labels, months = trial.evidence.labels, trial.evidence.months
    return {
        part: Labels(labels[rows], months[rows], draw_weights(months[rows]))
        for part, rows in trial.evidence.parts.items()
    }


@dataclass
class _Round:
    """One seed's way through the jobs, model by model, the clean models first."""

    plan: Plan
    trial: ReplaySource
    stage: ReplayScorer
    truths: dict[Part, Labels]
    seed: int
    measured: Seed = field(default_factory=Seed)
    judges: dict[tuple[Training, Part], Metrics] = field(default_factory=dict)
    hit: dict[Failure, Mask] = field(default_factory=dict)

    def run(self, jobs: list[Job], advance: Callable[[float], None]) -> Seed:
        by_training: dict[Training, dict[int, Job]] = defaultdict(dict)
        for job in jobs:
            by_training[job.setup.training.clean] = {}
        for position, job in enumerate(jobs):
            by_training[job.setup.training][position] = job
        wanted = {
            training: any("reduced" in self.plan.steps[job.setup.policy] for job in own.values())
            for training, own in by_training.items()
        }
        for training, model in zip(wanted, self.trial.models(wanted, self.seed), strict=True):
            self.stage.use(model)
            own = by_training[training]
            if training.gaps:
                spared = [self._rows(job) & ~self.hit[job.failure] for job in own.values()]
                healthy = self.stage.scores(np.logical_or.reduce(spared))
            else:
                healthy = self._set_the_standard(training, jobs)
            for position, job in own.items():
                self._measure(position, job, healthy)
                advance(1)
        self._try_constants()
        return self.measured

    def _set_the_standard(self, training: Training, jobs: list[Job]) -> Floats:
        evidence = self.trial.evidence
        healthy = self.stage.scores(np.ones(len(evidence.rows), dtype=bool))
        if np.isnan(healthy).all():
            raise ReplayError(
                "The model gives none of the rows a score, with nothing failed. Check that they "
                "are like those it was trained on."
            )
        for part, rows in evidence.parts.items():
            judge = judge_for(evidence.measure, self.truths[part], healthy[rows])
            self.judges[training, part] = judge
        figures = self.judges[training, "test"].healthy
        self.measured.healthy[training.kind or "adopted"] = _plain(figures)
        for failure in {job.failure for job in jobs} - self.hit.keys():
            self.hit[failure] = hit_by(failure, self.trial, self.seed, healthy)
        return healthy

    def _measure(self, position: int, job: Job, healthy: Floats) -> None:
        """Only the failed rows are asked for again: no policy touches the others."""
        policy = self.plan.policies[job.setup.policy]
        if refusal := self.stage.refusal(job.setup.policy, policy):
            self.measured.refused[position] = refusal
            return
        rows, hit = self._rows(job), self.hit[job.failure]
        fault, age = fault_for(job.failure), job.setup.snapshot_age_days
        scores = np.where(hit, self.stage.scores(hit & rows, policy, fault, age), healthy)[rows]
        judge = self.judges[job.setup.training.clean, job.part]
        verdict: Verdict = (
            judge.in_full(scores, hit[rows]) if job.part == "test" else judge.loss(scores)
        )
        counts = {"failed_rows": hit[rows].sum(), "unscored_rows": np.isnan(scores).sum()}
        self.measured.figures[position] = _plain(verdict.figures | counts)
        self.measured.draws[position] = {name: it.tobytes() for name, it in verdict.draws.items()}

    def _try_constants(self) -> None:
        judge = self.judges.get((Training(self.trial.kind), "test"))
        failure = self.plan.proving[0]
        if isinstance(judge, RankingMetrics) and failure.scenario == "row":
            failed = self.hit[failure][self.trial.evidence.parts["test"]]
            highest = 0.6 if judge.healthy["buy_rate"] < 0.3 else 1.0
            for constant in np.linspace(0, highest, _CONSTANTS).tolist():
                self.measured.constants[constant] = judge.ap_with(constant, failed)

    def _rows(self, job: Job) -> Mask:
        return self.trial.evidence.parts[job.part]


def _plain(figures: dict[str, Any]) -> dict[str, float | None]:
    return {name: float(value) if value == value else None for name, value in figures.items()}
