"""The pipeline study's `report.html`: the score to quote, then the measurements."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from textwrap import shorten

from failsoft_offline.reports.charts import Bar, bars, dots
from failsoft_offline.reports.formatting import listed, number, percent
from failsoft_offline.reports.page import Block, Figures, Page, Table, Text
from failsoft_offline.reports.plots import GREY, RED
from failsoft_offline.studies.pipeline.leaks import NEGLIGIBLE
from failsoft_offline.studies.pipeline.serving_checks import Change, Check
from failsoft_offline.studies.pipeline.study import PipelineStudyResults

_MEASURES = {"ap": "AP", "roc_auc": "ROC-AUC", "accuracy": "accuracy", "r2": "R²"}
_CHANGES: dict[Change, str] = {
    "none": "none",
    "unseen_category": "an unseen category",
    "nan": "NaN",
    "shuffled": "columns shuffled",
    "extra_column": "an extra column",
    "missing_column": "a column missing",
    "saved": "saved and loaded",
}
_BEST_SHOWN = 5
_MOST_NAMED = 3
_WIDEST_CELL = 52


def page_of(results: PipelineStudyResults) -> Page:
    sections = {
        "Cross-validation against the hold-out": _hold_outs(results),
        "What fitting a step on all rows would add": _leaks(results),
        "How many features it needs": _features_kept(results),
        "What a search's winner may claim": _search(results),
        "Serving checks": _serving(results),
        "How this was measured": _method(results),
    }
    return Page("failsoft study pipeline", finding(results), _summary(results), sections)


def finding(results: PipelineStudyResults) -> str:
    claim = f"This pipeline may claim {_MEASURES[results.measure]} "
    claim += number(results.cross_validated.mean, 3)
    if math.isnan(results.gap_deviation):
        return f"{claim}. There are too few months to say how far a hold-out strays."
    return f"{claim}. One hold-out strays by about {number(results.typical_gap, 3)}."


def headline(results: PipelineStudyResults) -> Table:
    rows = [
        ("cross-validation on all rows", results.cross_validated.mean),
        ("cross-validation without the hold-out", results.hold_out.cross_validated),
        (f"the hold-out ({results.hold_out.name})", results.hold_out.held_out),
    ]
    if search := results.search:
        rows += [("the grid's winner", search.winner), ("the search, nested", search.nested.mean)]
    cells = [(name, number(score)) for name, score in rows]
    return Table(("Estimate", _MEASURES[results.measure]), cells, _studied(results))


def cautions(results: PipelineStudyResults) -> Iterator[str]:
    for leak in results.leaks:
        if leak.flagged:
            yield (
                f"Keep `{leak.step}` inside the pipeline: fitted on all rows beforehand, it would "
                f"add {number(leak.adds)} that new rows will not show."
            )
    failed = [check for check in results.serving if not check.passed]
    for (change, result), checks in groupby(failed, lambda it: (it.change, it.result)):
        outcome = "raises an error" if result == "error" else "silently gives a wrong score"
        yield f"With {_change(change, checks)}, the bare pipeline {outcome}."


def _change(change: Change, checks: Iterable[Check]) -> str:
    names = [check.column for check in checks if check.column]
    more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    return _CHANGES[change] + f" ({listed(names[:_MOST_NAMED])}{more})" * bool(names)


def _summary(results: PipelineStudyResults) -> Iterator[Block]:
    measure, checks = _MEASURES[results.measure], results.serving[1:]
    yield Figures(
        [
            (number(results.cross_validated.mean), f"{measure}, cross-validated"),
            (number(results.hold_out.held_out), "on the main hold-out"),
            (f"{sum(it.passed for it in checks)} of {len(checks)}", "serving checks passed"),
        ]
    )
    yield from map(Text, cautions(results))


def _hold_outs(results: PipelineStudyResults) -> Iterator[Block]:
    splits = [results.hold_out, *results.other_hold_outs]
    if not math.isnan(results.gap_deviation):
        yield Text(
            f"Over {len(splits) - 1} other hold-outs, the gap to cross-validation has a standard "
            f"deviation of {number(results.gap_deviation)}. The main hold-out's gap is "
            f"{number(results.hold_out.gap)}, and the root mean square of all the gaps is "
            f"{number(results.typical_gap)}."
        )
    yield dots(
        {
            "cross-validation on the other rows": [it.cross_validated for it in splits],
            "held out": [it.held_out for it in splits],
        },
        [it.name.replace(" to ", " to\n") for it in splits],
        ("Hold-out", _MEASURES[results.measure]),
        "The same pipeline and rows, held out in different ways. The first is the main one.",
    )
    yield Table(
        ("Hold-out", "Cross-validation", "Held out", "Gap"),
        [(it.name, *map(number, (it.cross_validated, it.held_out, it.gap))) for it in splits],
        "The figures of each hold-out",
        folded=True,
    )


def _leaks(results: PipelineStudyResults) -> Iterator[Block]:
    if not results.leaks:
        yield Text("No step before the model learns from the rows, so there is none to try.")
        return
    yield Text(
        "The scores in this report fit every step within each fold. Here one step at a time is "
        "fitted on all rows instead, as in a notebook that prepares its data first. Those that "
        "feed it see all rows on both sides of the comparison. A step is flagged if it adds over "
        f"{NEGLIGIBLE}, and over twice the standard error of the folds."
    )
    added = [Bar(_path(it.step), it.adds, RED if it.flagged else GREY) for it in results.leaks]
    flagged = sum(leak.flagged for leak in results.leaks)
    yield bars(
        {f"{_MEASURES[results.measure]} added": added},
        "Flagged steps are red." if flagged else "No step is flagged.",
        min_limit=5 * NEGLIGIBLE,
    )
    rows = [
        (
            _path(it.step),
            it.kind,
            number(it.inside.mean),
            number(it.outside.mean),
            number(it.adds, 6),
        )
        for it in results.leaks
    ]
    yield Table(
        ("Step", "Kind", "Within folds", "On all rows", "Added"),
        rows,
        "The figures of each step",
        text_columns=2,
        marked=[place for place, leak in enumerate(results.leaks) if leak.flagged],
        folded=True,
    )


def _features_kept(results: PipelineStudyResults) -> Iterator[Block]:
    if error := results.features_kept.error:
        yield Text(f"This pipeline's model cannot be given fewer features: {error}")
        return
    scores = {count: score.mean for count, score in results.features_kept.scores.items()}
    enough = min(count for count, it in scores.items() if it >= scores[max(scores)] - NEGLIGIBLE)
    few = f"With {enough} of its {max(scores)} features, the model comes"
    if enough == max(scores):
        few = f"No smaller number than all {enough} features comes"
    yield Text(f"{few} within {NEGLIGIBLE} of the whole pipeline's score.")
    yield dots(
        {"score": list(scores.values())},
        list(map(str, scores)),
        ("Features kept", _MEASURES[results.measure]),
        "Within each fold, an F-test picks among the columns that reach the model.",
        joined=True,
    )


def _search(results: PipelineStudyResults) -> Iterator[Block]:
    if not (search := results.search):
        return
    tried = len(search.candidates)
    sample = f" out of {search.grid_size}" * (tried < search.grid_size)
    yield Figures(
        [
            (number(search.nested.mean), "nested cross-validation: the score to quote"),
            (number(search.winner), f"the winner's own score, among {tried} candidates{sample}"),
            (f"{search.winner_adds:+z.4f}", "what quoting the winner adds"),
        ]
    )
    rest = [each.without_hold_out for each in search.candidates]
    yield Text(
        f"Without the main hold-out, the candidates span {number(min(rest))} to "
        f"{number(max(rest))}. The best of them scores {number(search.held_out)} on that hold-out."
    )
    names = list(dict.fromkeys(name for each in search.candidates for name in each.settings))
    header = ("Score", *map(_path, names))
    columns = [
        _brief([each.settings.get(name, "") for each in search.candidates]) for name in names
    ]
    scores = [number(each.on_all_rows) for each in search.candidates]
    rows = list(zip(scores, *columns, strict=True))
    yield Table(header, rows[:_BEST_SHOWN], "The best, on all rows.", len(header), marked=[0])
    if tried > _BEST_SHOWN:
        yield Table(header, rows, "Every candidate", len(header), folded=True)


def _brief(values: list[str]) -> list[str]:
    """Shorten estimators to their class names, if those are distinct."""
    classes = [value.partition("(")[0] for value in values]
    return classes if len(set(classes)) == len(set(values)) else values


def _path(parameter: str) -> str:
    return parameter.replace("__", " / ")


def _serving(results: PipelineStudyResults) -> Iterator[Block]:
    yield Text(
        "The bare pipeline, fitted without the main hold-out, scores the first held-out row. A new "
        "value should get a score, a missing column an error, and the other changes the same "
        "score. `failsoft serve` always passes the right columns, in the model's order."
    )
    by_cell = [it for it in results.serving if it.change in ("unseen_category", "nan")]
    notable = [it for it in results.serving if it not in by_cell or not it.passed]
    yield _checks(notable, "Whole-row checks, and any cell that failed.", folded=False)
    errors = {it.error: it for it in notable if it.error and not it.passed}
    for check in list(errors.values())[:_MOST_NAMED]:
        yield Text(f"With {_change(check.change, [check])}: `{check.error}`")
    passed = sum(check.passed for check in by_cell)
    caption = f"An unseen category or NaN in each column: {passed} of {len(by_cell)} passed"
    yield _checks(by_cell, caption, folded=len(by_cell) > 2 * _BEST_SHOWN)


def _checks(checks: list[Check], caption: str, folded: bool) -> Table:
    rows = [
        (_CHANGES[it.change], it.column or "", "passed" if it.passed else "FAILED", _result(it))
        for it in checks
    ]
    failed = [place for place, check in enumerate(checks) if not check.passed]
    return Table(("Change", "Column", "Check", "Result"), rows, caption, 4, failed, folded)


def _result(check: Check) -> str:
    if check.error:
        return shorten(check.error, _WIDEST_CELL, placeholder="\N{HORIZONTAL ELLIPSIS}")
    is_same = check.result == "same" and check.change != "none"
    return number(check.score) + ", the same to the last bit" * is_same


def _method(results: PipelineStudyResults) -> Iterator[Block]:
    yield Text(f"{_studied(results)} {results.folding}")
    yield Text("Steps that have no seed are given one. The published model is left as it is.")


def _studied(results: PipelineStudyResults) -> str:
    sample = f" They are a fixed sample of {percent(results.share)}." * (results.share < 1)
    return f"{results.rows:,} rows of {results.source}.{sample}"
