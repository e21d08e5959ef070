"""A shop's trial: models are fitted on its training months, and meet the later ones."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta

import joblib
import msgspec
import pandas as pd

from failsoft.core.outcomes import Mask
from failsoft.core.policy import Step
from failsoft.errors import ModelError
from failsoft.model.manifest import Model
from failsoft.model.repository import current_manifest
from failsoft_offline.evaluation.sampling import labelled_by
from failsoft_offline.evaluation.train_options import Gaps, Kind
from failsoft_offline.replay.arms import ReplayError, Training
from failsoft_offline.replay.source import Evidence, Part
from failsoft_offline.shop.definitions import load_definitions
from failsoft_offline.shop.features import CUTOFF, FEATURES, KEY, LABEL, LABEL_WINDOW
from failsoft_offline.shop.gaps import is_new, who_fails
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.models import AUTO_STEPS, fit_model
from failsoft_offline.shop.orders import Orders
from failsoft_offline.shop.splits import month_names
from failsoft_offline.shop.training import History, check_enough, load_history

_MOST_ROWS = 200_000
"""Customers times months. A replay fits a thousand models, so a larger shop is sampled."""
_FITS_WORTH_WORKERS = 30
_MOST_WORKERS = 4


class ShopSource:
    auto: tuple[Step, ...] = AUTO_STEPS

    def __init__(self, shop: Shop, kind: Kind | None = None) -> None:
        """Without `kind`, the models are of the published one's."""
        self._orders = Orders(shop.orders_file)
        history = load_history(shop, most_rows=_MOST_ROWS)
        split = history.split
        months = labelled_by(split.validation[0], split.train, LABEL_WINDOW) or split.train
        self._training_rows = history.at(months).drop(columns=KEY)
        check_enough(self._training_rows, history.at(split.test))
        self._share = history.share
        self.published = _published(shop)
        self.kind = kind or self.published.kind
        self.schema = load_definitions(shop).schema
        self.evidence = _evidence(history, months)
        self.fingerprint = joblib.hash((history.rows, self.schema, self._orders.summary.lines))

    def models(self, wanted: Mapping[Training, bool], seed: int) -> Iterator[Model]:
        fits = (
            joblib.delayed(fit_model)(
                self._training_rows, self.schema, kind, seed=seed, gaps=gaps, reduced=reduced
            )
            for (kind, gaps), reduced in wanted.items()
        )
        workers = min(joblib.cpu_count(), _MOST_WORKERS) if len(wanted) > _FITS_WORTH_WORKERS else 1
        with joblib.parallel_config("loky", inner_max_num_threads=1):
            models: Iterator[Model] = joblib.Parallel(workers, return_as="generator")(fits)
        return models

    def new_customers(self) -> Mask:
        return is_new(self.evidence.rows)

    def drawn(self, rate: float, seed: int) -> Mask:
        return who_fails(self.evidence.rows, "row", rate, seed)

    def rows_as_they_were(self, days_earlier: int) -> pd.DataFrame:
        age = timedelta(days=days_earlier)
        now = self.evidence.rows[[CUTOFF, KEY]].reset_index()
        then = self._orders.features(list(now[CUTOFF].unique() - age), share=self._share)
        then[CUTOFF] += age
        return now.merge(then, on=[CUTOFF, KEY]).set_index("index")[list(FEATURES)]


def _evidence(history: History, trained_on: Sequence[datetime]) -> Evidence:
    bought = history.rows.groupby(CUTOFF)[LABEL].nunique() > 1
    cutoffs: dict[Part, list[datetime]] = {
        "validation": [each for each in history.split.validation if bought.get(each)],
        "test": [each for each in history.split.test if bought.get(each)],
    }
    if not cutoffs["validation"]:
        raise ReplayError(
            "No validation month has both a customer who bought again and one who did not, and "
            "choosing a policy needs one such month. Ingest more orders."
        )
    rows = history.at([*cutoffs["validation"], *cutoffs["test"]])
    months = {"train": trained_on, **{str(part): each for part, each in cutoffs.items()}}
    return Evidence(
        rows=rows,
        labels=rows[LABEL].to_numpy(float),
        months=pd.factorize(rows[CUTOFF])[0],
        customers=rows[KEY].tolist(),
        parts={part: rows[CUTOFF].isin(each).to_numpy() for part, each in cutoffs.items()},
        measure="ap",
        about={
            "months": month_names(months),
            "share": history.share,
        },
    )


def _published(shop: Shop) -> Training:
    """Before there is a model, what a plain `failsoft train` would make."""
    try:
        training = current_manifest(shop.workspace.model_dir).training
    except ModelError:
        return Training("boosting")
    return Training(training["model"], msgspec.convert(training["gaps"], Gaps | None))
