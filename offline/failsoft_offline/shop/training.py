"""`train`: evaluate a model on held-out months, then refit on all months and publish."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

import msgspec
import pandas as pd
from numpy.typing import ArrayLike

from failsoft.errors import ModelError
from failsoft.model import repository
from failsoft.model.manifest import Manifest
from failsoft_offline.evaluation.chance import chance_roc_auc
from failsoft_offline.evaluation.metrics import average_precision, roc_auc
from failsoft_offline.evaluation.train_options import Gaps, Kind
from failsoft_offline.jobs.progress import progress
from failsoft_offline.shop.cluster import mapper_at
from failsoft_offline.shop.definitions import load_definitions
from failsoft_offline.shop.features import CUTOFF, KEY, LABEL
from failsoft_offline.shop.lags import with_limits_on_lag
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.models import fit_model, healthy_scores
from failsoft_offline.shop.orders import Orders
from failsoft_offline.shop.splits import Split, month_names, split_months

MOST_ROWS = 2_000_000
"""Above this many customers times months, training uses a sample of the customers."""

_MIN_ROWS_PER_CLASS = 5


@dataclass(frozen=True)
class History:
    """A shop's labelled rows, at each cutoff whose label was known at its as-of date."""

    rows: pd.DataFrame
    split: Split
    share: float
    """The share of the shop's customers that the rows cover."""

    def at(self, cutoffs: Sequence[datetime]) -> pd.DataFrame:
        """The rows of some cutoffs, such as `split.train`."""
        return self.rows[self.rows[CUTOFF].isin(cutoffs)].reset_index(drop=True)


def load_history(
    shop: Shop, *, scheduler: str | None = None, most_rows: int = MOST_ROWS
) -> History:
    as_of, orders = shop.as_of, Orders(shop.orders_file)
    split = split_months(orders.summary.months, min(as_of, orders.summary.end))
    share = min(1.0, most_rows / (orders.summary.customers * len(split.cutoffs)))
    with mapper_at(scheduler) as mapper:
        rows = orders.features(split.cutoffs, labelled=True, share=share, mapper=mapper)
    return History(rows, split, share)


def train(
    shop: Shop,
    kind: Kind = "boosting",
    *,
    seed: int = 0,
    gaps: Gaps | None = None,
    force: bool = False,
    scheduler: str | None = None,
) -> Manifest:
    """Train and publish a model. Returns its manifest, whose `held_out` has the metrics.

    Raises `ModelError` if there are too few orders or, without `force`, if the model is weak.
    """
    with shop.changing():
        history = load_history(shop, scheduler=scheduler)
        split = history.split
        early, late = history.at(split.train), history.at(split.test)
        check_enough(early, late)
        fit = partial(fit_model, schema=load_definitions(shop).schema, kind=kind, seed=seed)
        with progress("Testing on held-out months"):
            scores = healthy_scores(fit(early, gaps=gaps, reduced=False), late)
        held_out = _metrics(late, scores) | _metrics(late, -late["recency_days"], "baseline_")
        if not force and (reason := _reason_to_reject(held_out, late, scores)):
            raise ModelError(
                f"{reason}, so it was not published. Ingest more orders, try another --model, "
                "or pass --force."
            )
        with progress("Fitting on all months"):
            model = fit(history.rows, gaps=gaps)
        with progress("Measuring the limits on lag"):
            model = with_limits_on_lag(model, history.rows)
        training = model.manifest.training | {
            "as_of": shop.as_of,
            "share_of_customers": history.share,
            "months": month_names(vars(split)),
        }
        manifest = msgspec.structs.replace(model.manifest, held_out=held_out, training=training)
        return repository.publish(shop.workspace.model_dir, replace(model, manifest=manifest))


def check_enough(early: pd.DataFrame, late: pd.DataFrame) -> None:
    """Raise `ModelError` unless the training and the test rows both have enough of each class."""
    buyers = int(early[LABEL].sum())
    if min(buyers, len(early) - buyers) < _MIN_ROWS_PER_CLASS:
        raise ModelError(
            f"In the training months, known customers bought again {buyers:,} times and did not "
            f"{len(early) - buyers:,} times, and training needs at least {_MIN_ROWS_PER_CLASS} of "
            "each. Ingest more orders, and check that a customer keeps one id from order to order."
        )
    if math.isnan(average_precision(late[LABEL], late["recency_days"], late[CUTOFF])):
        raise ModelError(
            "No held-out month has both a known customer who bought again and one who did not, "
            "and testing a model needs one such month. Ingest more orders."
        )


def _reason_to_reject(
    held_out: dict[str, float], rows: pd.DataFrame, scores: ArrayLike
) -> str | None:
    """Why the model should not be published, if there is a reason."""
    if held_out["ap"] < held_out["baseline_ap"]:
        return (
            f"The model's AP on held-out months is {held_out['ap']:.4f}, below the "
            f"{held_out['baseline_ap']:.4f} of calling the most recent customers first"
        )
    by_chance = chance_roc_auc(rows[LABEL], scores, rows[CUTOFF], rows[KEY])
    if held_out["roc_auc"] <= by_chance:
        return (
            f"The model's ROC-AUC on held-out months is {held_out['roc_auc']:.4f}, and chance "
            f"alone reaches {by_chance:.4f} on these customers"
        )
    return None


def _metrics(rows: pd.DataFrame, scores: ArrayLike, prefix: str = "") -> dict[str, float]:
    measures = {"ap": average_precision, "roc_auc": roc_auc}
    return {
        prefix + name: measure(rows[LABEL], scores, rows[CUTOFF])
        for name, measure in measures.items()
    }
