"""The feature study's `report.html`: what the features add, then the measurements."""

from collections.abc import Iterator

from failsoft_offline.reports.charts import Bar, bars
from failsoft_offline.reports.formatting import (
    NOTHING,
    listed,
    month_range,
    number,
    over_seeds,
    percent,
    span,
)
from failsoft_offline.reports.page import Block, Figures, Page, Table, Text
from failsoft_offline.reports.plots import BLUE, GREEN, GREY, ORANGE
from failsoft_offline.shop.feature_study.candidates import Learner
from failsoft_offline.shop.feature_study.evaluator import Difference
from failsoft_offline.shop.feature_study.study import FeatureStudyResults, ViewCost
from failsoft_offline.shop.features import FEATURES, LABEL_WINDOW

_CANDIDATES = {
    "random": ("random order", GREY),
    "most_recent_first": ("most recent first, no model", GREY),
    "raw_default": ("raw columns, default boosting", ORANGE),
    "raw_tuned": ("raw columns, tuned", ORANGE),
    "logistic_on_logs": ("six features, logistic regression on logs", BLUE),
    "logistic": ("six features, logistic regression", BLUE),
    "features_default": ("six features, default boosting", BLUE),
    "features_tuned": ("six features, tuned", BLUE),
    "raw_and_features": ("raw and features together, default boosting", GREEN),
}
_COMPARISONS = {
    "features": "The features, over raw columns",
    "features_over_tuned_raw": "The features, over tuned raw columns",
    "tuning_raw": "Tuning, on raw columns",
    "tuning_features": "Tuning, on the features",
    "boosting_over_logistic": "Boosting, over logistic regression",
    "raw_beside_features": "Raw columns, beside the features",
}
_MEANINGS = {
    "recency_days": "days since the last line",
    "frequency": "distinct orders, without returns",
    "money": "the sum of the amounts, with returns",
    "return_share": "the share of lines that are returns",
    "tenure_days": "days since the first line",
    "products": "distinct products, without returns",
}
_MOST_LINES = 20


def page_of(results: FeatureStudyResults) -> Page:
    sections = {
        "What features add, and what tuning adds": _gains(results),
        "From lines to six numbers": _example(results),
        "Each feature alone, and each left out": _single_features(results),
        "What losing a feature view costs": _views(results),
        "How this was measured": _method(results),
    }
    return Page("failsoft study features", finding(results), _summary(results), sections)


def finding(results: FeatureStudyResults) -> str:
    made, tuned = results.adds["features"], results.adds["tuning_raw"]
    return (
        f"Against a customer's last line, the six features {_gain(made)}. "
        f"Tuning the model instead would {_gain(tuned)}."
    )


def headline(results: FeatureStudyResults) -> Table:
    rows = [(label, number(results.test_ap[name])) for name, (label, _) in _CANDIDATES.items()]
    return Table(("Contestant", "Test AP"), rows, _tested_on(results))


def cautions(results: FeatureStudyResults) -> Iterator[str]:
    if names := listed(results.raw_columns_lacking):
        yield f"Left out of the raw columns, because this shop's lines lack them: {names}."


def _gain(difference: Difference) -> str:
    if difference.interval is None:
        return f"change AP by {number(difference.ap, 3)}, on too few buyers to be sure"
    if not difference.is_measurable:
        return "add nothing measurable"
    return f"{'add' if difference.ap > 0 else 'lose'} {number(abs(difference.ap), 3)} of AP"


def _summary(results: FeatureStudyResults) -> Iterator[Block]:
    meanings = {
        "features": "from the features in place of raw columns",
        "tuning_raw": "from tuning on raw columns",
        "tuning_features": "from tuning on the features",
    }
    gains = [(results.adds[name], meaning) for name, meaning in meanings.items()]
    yield Figures([(f"{it.ap:+z.4f}", f"AP {text} ({span(it.interval)})") for it, text in gains])
    ranked = [Bar(label, results.test_ap[name], it) for name, (label, it) in _CANDIDATES.items()]
    yield bars({"Average precision (AP)": ranked}, _tested_on(results))
    yield from map(Text, cautions(results))


def _gains(results: FeatureStudyResults) -> Iterator[Block]:
    rows = [(label, *_cells(results.adds[name])) for name, label in _COMPARISONS.items()]
    yield Table(
        ("Change", "AP added", "95% interval", "Measurable"),
        rows,
        "A difference is measurable if its interval excludes zero.",
    )
    raw, made = results.tuning["raw"], results.tuning["features"]
    yield Text(
        f"Tuning tried {len(raw.validation_ap)} settings on the validation months. On raw columns "
        f"it chose {_learner(raw.winner, '`')}. On the features it chose "
        f"{_learner(made.winner, '`')}."
    )
    pairs = zip(raw.validation_ap, made.validation_ap, strict=True)
    tried = [(_learner(it), number(ap), number(other)) for (it, ap), (_, other) in pairs]
    header = ("Settings", "Raw columns", "Features")
    yield Table(header, tried, "Every setting's AP on the validation months", folded=True)


def _example(results: FeatureStudyResults) -> Iterator[Block]:
    example = results.example
    lines = [
        (
            "return" if line.is_return else "purchase",
            number(line.days_before, 2),
            str(line.order or NOTHING),
            str(line.product or NOTHING),
            number(line.amount, 2),
        )
        for line in example.lines[-_MOST_LINES:]
    ]
    which = "lines" if len(lines) == len(example.lines) else f"last {len(lines)} lines"
    yield Table(
        ("Line", "Days before", "Order", "Product", "Amount"),
        lines,
        f"One customer's {which} before a test month, with orders and products renumbered. "
        "The raw columns know only the last one.",
        marked=[len(lines) - 1],
    )
    values = {name: number(it, 2).removesuffix(".00") for name, it in example.features.items()}
    yield Table(
        ("Feature", "Meaning", "Value"),
        [(name, _MEANINGS[name], value) for name, value in values.items()],
        f"What they become. This customer {'bought' if example.bought else 'did not buy'} in the "
        f"next {LABEL_WINDOW.days} days.",
        text_columns=2,
    )


def _single_features(results: FeatureStudyResults) -> Iterator[Block]:
    names = sorted(FEATURES, key=lambda name: -results.test_ap[f"only_{name}"])
    losses = [(name, results.left_out_loses[name]) for name in names]
    yield bars(
        {
            "AP with this feature alone": [Bar(it, results.test_ap[f"only_{it}"]) for it in names],
            "AP lost without it": [Bar(name, it.ap, ORANGE, it.interval) for name, it in losses],
        },
        f"Default boosting, {over_seeds(results.part_seeds)}, with 95% intervals. A feature that "
        "is strong alone may be cheap to lose, because others say the same.",
    )


def _views(results: FeatureStudyResults) -> Iterator[Block]:
    now = max((view.reduced for view in results.views.values()), key=lambda it: it.ap)
    best = max((view.reduced for view in results.cheapest_views), key=lambda it: it.ap)
    one, other = (listed(view.features) for view in results.cheapest_views)
    yield Text(
        f"Losing a view for every customer costs up to {number(now.ap)} of AP today. Of the "
        f"{len(results.splits)} ways to split the features in two, the safest on the validation "
        f"months has {one} in one view and {other} in the other. Losing one of those costs up "
        f"to {number(best.ap)}."
    )
    names = ("safest split, first", "safest split, second")
    safest = zip(names, results.cheapest_views, strict=True)
    yield Table(
        ("View", "Features", "Reduced model", "95% interval", "Medians"),
        [_view_row(*each) for each in (*results.views.items(), *safest)],
        "AP lost on the test months: with a model fitted to do without the view, and with medians "
        "in its place. `failsoft replay` measures partial failures and snapshots.",
        text_columns=2,
    )
    yield Table(
        ("One view", "The other", "AP left"),
        [(*map(", ".join, it.views), number(it.validation_ap)) for it in results.splits],
        "Every split, by the validation AP left once its dearer view is lost",
        text_columns=2,
        folded=True,
    )


def _method(results: FeatureStudyResults) -> Iterator[Block]:
    yield Text(
        "On the first of each month, every known customer is ranked by whether they will buy in "
        f"the next {LABEL_WINDOW.days} days. AP is computed within each month, then averaged. The "
        f"raw columns are those of the customer's last line: {listed(results.raw_columns)}."
    )
    uses = {"train": "fitting", "validation": "choosing settings and a split", "test": "judging"}
    parts = [
        (uses[it], month_range(months), f"{results.rows[it]:,}")
        for it, months in results.months.items()
    ]
    yield Table(("Used for", "Months", "Rows"), parts, text_columns=2)
    yield Text(
        "An interval is the middle 95% of the differences over 1,000 draws of each month's "
        "customers. All contestants meet the same draws, and each draw is averaged over the seeds."
    )
    if results.share_of_customers < 1:
        yield Text(
            f"A fixed {percent(results.share_of_customers)} of the customers stands for all."
        )


def _view_row(name: str, cost: ViewCost) -> tuple[str, ...]:
    return (name, ", ".join(cost.features), *_cells(cost.reduced)[:2], number(cost.median.ap))


def _cells(difference: Difference) -> tuple[str, str, str]:
    measurable = "yes" if difference.is_measurable else "no" if difference.interval else NOTHING
    return number(difference.ap), span(difference.interval), measurable


def _learner(learner: Learner, mark: str = "") -> str:
    settings = ", ".join(f"{mark}{name}={value:g}{mark}" for name, value in learner.settings)
    return f"{'a forest' if learner.kind == 'forest' else learner.kind} with {settings}"


def _tested_on(results: FeatureStudyResults) -> str:
    months = month_range(results.months["test"])
    return f"AP on {results.rows['test']:,} rows of {months}, {over_seeds(results.seeds)}."
