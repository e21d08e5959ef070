"""The contents of `results.json`, averaged over the seeds."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

import msgspec
import numpy as np

from failsoft_offline.evaluation.bootstrap import DRAWS, Interval, interval
from failsoft_offline.evaluation.metrics import Floats
from failsoft_offline.replay.arms import Arm, Failure, Scenario
from failsoft_offline.replay.plan import Job
from failsoft_offline.replay.running import SeedResult
from failsoft_offline.replay.source import Measure

FORMAT = 1


class ArmResult(msgspec.Struct, frozen=True, kw_only=True):
    scenario: Scenario
    lost: str | None
    rate: float
    trained: str
    policy: str
    snapshot_age_days: float | None
    loss: float
    """AP lost or error added, depending on the measure."""
    ap_loss: float | None
    interval: Interval | None
    """None means undefined, here and below."""
    measurable: bool | None
    failed_ap_loss_interval: Interval | None
    figures: dict[str, float | None]

    @property
    def failure(self) -> Failure:
        return Failure(self.scenario, self.rate, self.lost)


class CandidateResult(msgspec.Struct, frozen=True, kw_only=True):
    policy: str
    train_command: str | None
    snapshot_age_days: float | None
    loss: float
    """The mean over the selection failures, on the rows that the choice was made on."""
    behind_best: Interval | None
    tied: bool
    chosen: bool


class Recommendation(msgspec.Struct, frozen=True, kw_only=True):
    policy: str
    steps: list[str]
    toml: str
    train_command: str | None
    chosen_on: str
    reason: str
    arms: list[ArmResult]
    """Its cost on the test rows."""
    rivals: list[CandidateResult]


class Ceiling(msgspec.Struct, frozen=True):
    """The best that any fill of whole rows could do, picked with the test labels."""

    rate: float
    score: float
    ap: float


class ReplayResults(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    measure: Measure
    healthy_ap: float | None
    healthy: dict[str, float | None]
    healthy_by_model: dict[str, dict[str, float | None]]
    model: str
    data: dict[str, Any]
    rows: int
    seeds: int
    draws: int = DRAWS
    recommendation: Recommendation
    ceiling: Ceiling | None
    refused: dict[str, str]
    """The policies that the model cannot take, and why."""
    arms: list[ArmResult]


class Averages:
    """Each job's measurements, averaged over the seeds."""

    def __init__(self, jobs: Sequence[Job], seeds: Sequence[SeedResult], measure: Measure) -> None:
        self._seeds, self._measure = seeds, measure
        refused = {position: why for seed in seeds for position, why in seed.refused.items()}
        self._positions = {job: place for place, job in enumerate(jobs) if place not in refused}
        self.refused = {jobs[position].setup.policy: why for position, why in refused.items()}
        self.healthy = {
            kind: _means([seed.healthy[kind] for seed in seeds]) for kind in seeds[0].healthy
        }

    def __contains__(self, job: Job) -> bool:
        return job in self._positions

    def loss(self, job: Job) -> float:
        return self._figures(job)["loss"] or 0.0

    def draws(self, job: Job, name: str = "loss") -> Floats:
        saved = [seed.draws[self._positions[job]][name] for seed in self._seeds]
        return np.asarray(np.mean([np.frombuffer(each) for each in saved], axis=0))

    def of_arms(self, arms: Iterable[Arm]) -> list[ArmResult]:
        return [self._of_arm(arm) for arm in arms if Job(arm.failure, arm.setup, "test") in self]

    def ceiling(self, rate: float) -> Ceiling | None:
        by_constant = _means([seed.constants for seed in self._seeds])
        known = [(ap, score) for score, ap in by_constant.items() if ap is not None]
        return Ceiling(rate, *reversed(max(known))) if known else None

    def _of_arm(self, arm: Arm) -> ArmResult:
        job = Job(arm.failure, arm.setup, "test")
        figures, ranks = self._figures(job), self._measure == "ap"
        del figures["loss"]
        alone = figures.pop("loss_of_failed_rows_alone", None)
        clean = job._replace(setup=job.setup._replace(training=job.setup.training.clean))
        if job.setup.training.gaps and alone is not None:
            figures["gap_cost_in_healthy_rows"] = self.loss(job) - alone
            figures["gap_cost_in_failed_rows"] = alone - self.loss(clean) if clean in self else None
        span = interval(self.draws(job))
        return ArmResult(
            **arm.failure._asdict(),
            trained=arm.trained,
            policy=arm.setup.policy,
            snapshot_age_days=arm.setup.snapshot_age_days,
            loss=self.loss(job),
            ap_loss=self.loss(job) if ranks else None,
            interval=span,
            measurable=span.excludes_zero if span else None,
            failed_ap_loss_interval=interval(self.draws(job, "failed_ap_loss")) if ranks else None,
            figures=figures,
        )

    def _figures(self, job: Job) -> dict[str, float | None]:
        return _means([seed.figures[self._positions[job]] for seed in self._seeds])


def _means(by_seed: Sequence[Mapping[Any, float | None]]) -> dict[Any, float | None]:
    """Average each figure over the seeds that have it."""
    known = {
        name: [it for each in by_seed if (it := each[name]) is not None] for name in by_seed[0]
    }
    return {name: fmean(values) if values else None for name, values in known.items()}
