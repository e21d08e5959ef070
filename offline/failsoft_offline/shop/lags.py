"""Measures a shop's limits on lag, from its customers' features at the monthly cutoffs."""

from dataclasses import replace

import msgspec
import pandas as pd

from failsoft.features.snapshot import EVENT_TIME
from failsoft.model.manifest import Model
from failsoft.model.runner import Runner
from failsoft_offline.evaluation.lag_limits import MOST_REQUESTS, measure_limits
from failsoft_offline.evaluation.sampling import fixed_sample
from failsoft_offline.shop.features import CUTOFF, KEY

_MONTHS_BACK = (1, 2, 3, 4, 6, 9, 12)


def with_limits_on_lag(model: Model, rows: pd.DataFrame) -> Model:
    """Compare the last cutoff's rows with the same customers' earlier ones."""
    *earlier, last = sorted(rows[CUTOFF].unique())
    cutoffs = [earlier[-months] for months in _MONTHS_BACK if months <= len(earlier)]
    by_lag = {(last - cutoff).total_seconds(): cutoff for cutoff in cutoffs}
    if not by_lag:
        return model
    requests = rows[rows[CUTOFF] == last]
    requests = requests.iloc[fixed_sample(len(requests), MOST_REQUESTS)]

    def older_rows(lag: float) -> dict[str, pd.DataFrame]:
        then = rows[rows[CUTOFF] == by_lag[lag]].rename(columns={CUTOFF: EVENT_TIME.name})
        then = requests[[KEY]].merge(then, how="left", on=KEY)
        return {view.name: then for view in model.manifest.schema.views}

    limits = measure_limits(Runner.load(model), requests, older_rows, list(by_lag))
    return replace(model, manifest=msgspec.structs.replace(model.manifest, max_lags=limits))
