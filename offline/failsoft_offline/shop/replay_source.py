"""A shop's replay source: models are fitted on the training months and tested on later ones."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

import joblib
import msgspec
import pandas as pd

from failsoft.core.outcomes import Mask
from failsoft.errors import ModelError
from failsoft.model.manifest import Model
from failsoft.model.repository import current_manifest
from failsoft_offline.evaluation.sampling import labelled_by
from failsoft_offline.evaluation.train_options import Gaps, Kind
from failsoft_offline.replay.arms import ReplayError, Training
from failsoft_offline.replay.source import Dataset, Part, ReplaySource
from failsoft_offline.shop.definitions import load_definitions
from failsoft_offline.shop.features import CUTOFF, FEATURES, KEY, LABEL, LABEL_WINDOW
from failsoft_offline.shop.gaps import LOST_VIEWS, is_new, who_fails
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.models import AUTO_STEPS, fit_model
from failsoft_offline.shop.orders import Orders
from failsoft_offline.shop.splits import month_names
from failsoft_offline.shop.training import History, check_enough, load_history

_MOST_ROWS = 200_000
"""Customers times months. A replay fits a thousand models, so a larger shop is sampled."""
_FITS_WORTH_WORKERS = 30
_MOST_WORKERS = 4


@dataclass(frozen=True, kw_only=True)
class ShopSource(ReplaySource):
    orders: Orders
    training_rows: pd.DataFrame
    max_lags: dict[str, float]
    """The published model's limits on lag, which every replayed model follows."""

    @classmethod
    def load(cls, shop: Shop, kind: Kind | None = None) -> Self:
        """Compute the shop's labelled history. `kind` defaults to the published model's."""
        orders, history = Orders(shop.orders_file), load_history(shop, most_rows=_MOST_ROWS)
        split = history.split
        months = labelled_by(split.validation[0], split.train, LABEL_WINDOW) or split.train
        training_rows = history.at(months).drop(columns=KEY)
        check_enough(training_rows, history.at(split.test))
        schema, (published, max_lags) = load_definitions(shop).schema, _published(shop)
        return cls(
            schema=schema,
            dataset=_dataset(history, months),
            auto=AUTO_STEPS,
            fingerprint=joblib.hash((history.rows, schema, orders.summary.lines, max_lags)),
            usual_views=LOST_VIEWS["view"],
            kind=kind or published.kind,
            published=published,
            orders=orders,
            training_rows=training_rows,
            max_lags=max_lags,
        )

    def models(self, wanted: Mapping[Training, bool], seed: int) -> Iterator[Model]:
        fits = (
            joblib.delayed(fit_model)(
                self.training_rows, self.schema, kind, seed=seed, gaps=gaps, reduced=reduced
            )
            for (kind, gaps), reduced in wanted.items()
        )
        workers = min(joblib.cpu_count(), _MOST_WORKERS) if len(wanted) > _FITS_WORTH_WORKERS else 1
        with joblib.parallel_config("loky", inner_max_num_threads=1):
            models: Iterator[Model] = joblib.Parallel(workers, return_as="generator")(fits)
        for model in models:
            manifest = msgspec.structs.replace(model.manifest, max_lags=self.max_lags)
            yield replace(model, manifest=manifest)

    def new_customers(self) -> Mask:
        return is_new(self.dataset.rows)

    def random_rows(self, rate: float, seed: int) -> Mask:
        return who_fails(self.dataset.rows, "row", rate, seed)

    def snapshot_rows(self, age_days: float) -> Mapping[str, pd.DataFrame]:
        age, share = timedelta(days=age_days), self.dataset.about["share"]
        now = self.dataset.rows[[CUTOFF, KEY]].reset_index()
        then = self.orders.features(list(now[CUTOFF].unique() - age), share=share)
        then[CUTOFF] += age
        rows = now.merge(then, on=[CUTOFF, KEY]).set_index("index")[list(FEATURES)]
        return {view.name: rows for view in self.schema.views}


def _dataset(history: History, trained_on: Sequence[datetime]) -> Dataset:
    has_both_labels = history.rows.groupby(CUTOFF)[LABEL].nunique() > 1
    cutoffs: dict[Part, list[datetime]] = {
        "validation": [each for each in history.split.validation if has_both_labels.get(each)],
        "test": [each for each in history.split.test if has_both_labels.get(each)],
    }
    if not cutoffs["validation"]:
        raise ReplayError(
            "No validation month has both a customer who bought again and one who did not, and "
            "choosing a policy needs one such month. Ingest more orders."
        )
    rows = history.at([*cutoffs["validation"], *cutoffs["test"]])
    months = {"train": trained_on, **{str(part): each for part, each in cutoffs.items()}}
    return Dataset(
        rows=rows,
        labels=rows[LABEL].to_numpy(float),
        months=pd.factorize(rows[CUTOFF])[0],
        entity_ids=rows[KEY].tolist(),
        parts={part: rows[CUTOFF].isin(each).to_numpy() for part, each in cutoffs.items()},
        measure="ap",
        about={"months": month_names(months), "share": history.share},
    )


def _published(shop: Shop) -> tuple[Training, dict[str, float]]:
    """How the published model was trained, and its limits on lag. Without one, the defaults."""
    try:
        manifest = current_manifest(shop.workspace.model_dir)
    except ModelError:
        return Training("boosting"), {}
    gaps = msgspec.convert(manifest.training["gaps"], Gaps | None)
    return Training(manifest.training["model"], gaps), manifest.max_lags
