"""Whom a failure hits, and the fault that tells the service so."""

from binascii import crc_hqx
from typing import Any

import numpy as np

from failsoft.core.outcomes import Mask
from failsoft_offline.evaluation.metrics import Floats, Ranking, rows_by_month
from failsoft_offline.replay.arms import Failure
from failsoft_offline.replay.source import ReplaySource

_HASH_SLOTS = 16_384


def hit_by(failure: Failure, trial: ReplaySource, seed: int, healthy: Floats) -> Mask:
    """`healthy` are the scores with nothing wrong, which say who the best customers are."""
    evidence, rate = trial.evidence, failure.rate
    start = np.random.default_rng(seed).random()
    match failure.scenario:
        case "new":
            return trial.new_customers()
        case "row" | "view" | "column":
            return trial.drawn(rate, seed)
        case "outage":
            return np.ones(len(healthy), dtype=bool)
        case "shard":  # A range of hash slots, as Redis Cluster deals them: the same every month.
            slots = np.array([crc_hqx(each.encode(), 0) for each in evidence.customers])
            return np.asarray((slots / _HASH_SLOTS - start) % 1 < rate)
        case "burst":  # An unbroken stretch of a job that scores everyone in order.
            hit = np.zeros(len(healthy), dtype=bool)
            for rows in rows_by_month(evidence.months):
                length = round(rate * len(rows))
                hit[rows[round(start * (len(rows) - length)) :][:length]] = True
            return hit
        case "best":
            known = np.nan_to_num(healthy, nan=-np.inf)
            return Ranking(evidence.labels, known, evidence.months).top(rate) > 0


def fault_for(failure: Failure) -> dict[str, Any]:
    """A request's fault, less its `ids`."""
    match failure.scenario:
        case "new":
            return {"kind": "not_found"}
        case "view":
            return {"kind": "timeout", "views": [failure.lost]}
        case "column":
            return {"kind": "null", "features": [failure.lost]}
    return {"kind": "timeout"}
