"""Run the feature study. Its results are the contents of `results.json`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from failsoft_offline.evaluation.sampling import labelled_by
from failsoft_offline.shop.definitions import load_definitions
from failsoft_offline.shop.feature_study.candidates import Candidate, Columns, Learner, all_but
from failsoft_offline.shop.feature_study.evaluator import Difference, Evaluator, Tuning, ViewSplit
from failsoft_offline.shop.feature_study.example import Example, example_at
from failsoft_offline.shop.feature_study.last_lines import RAW_COLUMNS, with_last_lines
from failsoft_offline.shop.features import CUTOFF, FEATURES, KEY, LABEL_WINDOW
from failsoft_offline.shop.layout import Shop
from failsoft_offline.shop.orders import Orders
from failsoft_offline.shop.splits import month_names
from failsoft_offline.shop.training import History, check_enough, load_history

FORMAT = 1

COMPARISONS = {
    "features": ("features_default", "raw_default"),
    "features_over_tuned_raw": ("features_default", "raw_tuned"),
    "tuning_raw": ("raw_tuned", "raw_default"),
    "tuning_features": ("features_tuned", "features_default"),
    "boosting_over_logistic": ("features_default", "logistic"),
    "raw_beside_features": ("raw_and_features", "features_default"),
}
"""The candidate that gains, and the one that it is compared with."""


@dataclass(frozen=True)
class Effort:
    grid: Sequence[Learner]
    seeds: int
    part_seeds: int
    """For the models that get only some of the features."""
    most_rows: int


FULL_GRID = (
    *Learner.grid(
        "boosting",
        learning_rate=(0.03, 0.1, 0.3),
        max_leaf_nodes=(7, 15, 31, 63),
        min_samples_leaf=(20, 100, 400),
        l2_regularization=(0.0, 1.0),
        max_iter=(500,),
    ),
    *Learner.grid("forest", min_samples_leaf=(5, 10, 20, 50, 100, 200)),
)
SMALL_GRID = (
    *Learner.grid("boosting", max_leaf_nodes=(7, 31), min_samples_leaf=(20, 400)),
    *Learner.grid("forest", min_samples_leaf=(50,), n_estimators=(30,)),
)
FULL = Effort(FULL_GRID, seeds=20, part_seeds=5, most_rows=200_000)
QUICK = Effort(SMALL_GRID, seeds=1, part_seeds=1, most_rows=130_000)


@dataclass(frozen=True)
class ViewCost:
    features: Columns
    reduced: Difference
    """The AP lost when every customer is without the view, and a model is fitted for that."""
    median: Difference
    """The same, when the usual model gets medians in its place."""


@dataclass(frozen=True, kw_only=True)
class FeatureStudyResults:
    format: int = FORMAT
    test_ap: dict[str, float]
    """By candidate, averaged over its seeds."""
    test_ap_by_seed: dict[str, Sequence[float]]
    adds: dict[str, Difference]
    """By the names in `COMPARISONS`."""
    left_out_loses: dict[str, Difference]
    views: dict[str, ViewCost]
    cheapest_views: list[ViewCost]
    splits: list[ViewSplit]
    tuning: dict[str, Tuning]
    raw_columns: Columns
    raw_columns_lacking: Columns
    example: Example
    seeds: int
    part_seeds: int
    months: dict[str, list[str]]
    rows: dict[str, int]
    share_of_customers: float


def study_shop(shop: Shop, effort: Effort) -> FeatureStudyResults:
    """Study a shop's orders. Raises `ModelError` or `StudyError` if there are too few."""
    history = load_history(shop, most_rows=effort.most_rows)
    schema = load_definitions(shop).schema
    views = {view.name: tuple(each.name for each in view.features) for view in schema.views}
    return study_features(history, Orders(shop.orders_file), views, effort)


def study_features(
    history: History, orders: Orders, views: Mapping[str, Columns], effort: Effort
) -> FeatureStudyResults:
    split = history.split
    known = labelled_by(split.validation[0], split.train, LABEL_WINDOW)
    split = replace(split, train=tuple(known) or split.train)
    check_enough(history.at(split.train), history.at(split.test))
    rows = with_last_lines(history.rows, orders).drop(columns=KEY)
    parts = {part: rows[rows[CUTOFF].isin(cutoffs)] for part, cutoffs in vars(split).items()}
    raw = tuple(name for name in RAW_COLUMNS if parts["train"][name].notna().any())

    validation = Evaluator(parts["train"], parts["validation"])
    tuning = {
        "raw": validation.tune(raw, effort.grid, "Tuning on the raw columns"),
        "features": validation.tune(FEATURES, effort.grid, "Tuning on the features"),
    }
    splits = validation.rank_splits()

    main = _main_candidates(raw, tuning)
    single = {f"only_{name}": Candidate((name,)) for name in FEATURES}
    single |= {f"without_{name}": _without((name,)) for name in FEATURES}
    lost_views = [*views.values(), *splits[0].views]
    partial = [
        *single.values(),
        *map(_without, lost_views),
        *(Candidate(filled=view) for view in lost_views),
    ]
    seeds = dict.fromkeys(partial, effort.part_seeds) | dict.fromkeys(main.values(), effort.seeds)
    tested = Evaluator(parts["train"], parts["test"]).seed_scores(seeds, "Testing")
    named = {name: tested[each] for name, each in (main | single).items()}
    whole = named["features_default"].first(effort.part_seeds)

    def cost(view: Columns) -> ViewCost:
        return ViewCost(
            view, whole - tested[_without(view)], whole - tested[Candidate(filled=view)]
        )

    return FeatureStudyResults(
        test_ap={name: each.ap for name, each in named.items()},
        test_ap_by_seed={name: each.aps for name, each in named.items()},
        adds={name: named[new] - named[old] for name, (new, old) in COMPARISONS.items()},
        left_out_loses={name: whole - named[f"without_{name}"] for name in FEATURES},
        views={name: cost(view) for name, view in views.items()},
        cheapest_views=[cost(view) for view in splits[0].views],
        splits=splits,
        tuning=tuning,
        raw_columns=raw,
        raw_columns_lacking=tuple(name for name in RAW_COLUMNS if name not in raw),
        example=example_at(orders, split.test[0]),
        seeds=effort.seeds,
        part_seeds=effort.part_seeds,
        months=month_names(vars(split)),
        rows={part: len(its) for part, its in parts.items()},
        share_of_customers=history.share,
    )


def _main_candidates(raw: Columns, tuning: Mapping[str, Tuning]) -> dict[str, Candidate]:
    return {
        "random": Candidate(learner=Learner("random")),
        "most_recent_first": Candidate(learner=Learner("most_recent_first")),
        "raw_default": Candidate(raw),
        "raw_tuned": Candidate(raw, tuning["raw"].winner),
        "logistic_on_logs": Candidate(learner=Learner("logistic_on_logs")),
        "logistic": Candidate(learner=Learner("logistic")),
        "features_default": Candidate(),
        "features_tuned": Candidate(learner=tuning["features"].winner),
        "raw_and_features": Candidate((*raw, *FEATURES)),
    }


def _without(view: Columns) -> Candidate:
    """Make the candidate that lacks `view`. With no feature left, it ranks at random."""
    left = all_but(view)
    return Candidate(left) if left else Candidate(learner=Learner("random"))
