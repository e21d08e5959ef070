"""The pipeline study's subject for a shop: its kind of model and its labelled history."""

import numpy as np

from failsoft.model import repository
from failsoft_offline.evaluation.train_options import Kind
from failsoft_offline.shop.features import CUTOFF, FEATURES, LABEL, LABEL_WINDOW
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.models import make_pipeline
from failsoft_offline.shop.training import check_enough, load_history
from failsoft_offline.studies.pipeline.folds import ByTime
from failsoft_offline.studies.pipeline.subject import Subject, seeded_pipeline


def shop_subject(shop: Shop, most_rows: int) -> Subject:
    """Use the published kind of model, or boosting if there is none. It is fitted without gaps."""
    history = load_history(shop, most_rows=most_rows)
    rows, split, models = history.rows, history.split, shop.workspace.model_dir
    check_enough(history.at(split.train), history.at(split.test))
    is_trained = (models / repository.MANIFEST).exists()
    kind: Kind = repository.current_manifest(models).training["model"] if is_trained else "boosting"
    months = rows[CUTOFF].dt.tz_convert(None).to_numpy().astype("datetime64[M]")
    return Subject(
        seeded_pipeline(make_pipeline(kind, FEATURES)),
        rows[list(FEATURES)],
        rows[LABEL].to_numpy(int),
        "ap",
        ByTime(months, len(split.test), LABEL_WINDOW),
        months=months.astype(np.int64),
        source=f"the shop's history, with its {kind} model",
        share=history.share,
    )
