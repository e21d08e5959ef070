"""`failsoft adopt`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from failsoft.errors import SettingsError
from failsoft_cli.app import DEFAULT_DIR, Dir, app, quoted
from failsoft_cli.options.exports import DateOrder, Decimal, Encoding
from failsoft_cli.options.shop import ForceSnapshot
from failsoft_cli.printing import counted, print_facts

if TYPE_CHECKING:
    from failsoft.core.schema import View
    from failsoft_offline.adopt.adopt import Adopted


@app.command()
def adopt(
    feast_repo: Annotated[Path, Option(metavar="PATH", help="The folder of feature_store.yaml.")],
    model: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="A model's file or MLflow folder. Loading it may run its code.",
            show_default="serve features alone",
        ),
    ] = None,
    feature_service: Annotated[
        str | None,
        Option(metavar="NAME", help="What feeds the model.", show_default="by its column names"),
    ] = None,
    directory: Dir = DEFAULT_DIR,
    training_data: Annotated[
        Path | None, Option(metavar="FILE", help="Its training rows, for fills and reduced models.")
    ] = None,
    label: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The training data's label, for replay and study."),
    ] = None,
    features: Annotated[
        str | None, Option(metavar="A,B,C", help="The columns of a pipeline fitted without names.")
    ] = None,
    positive_class: Annotated[
        str | None,
        Option(metavar="LABEL", help="The class that the score is the probability of. It is kept."),
    ] = None,
    threshold: Annotated[
        float | None,
        Option(metavar="T", help="Add `decision`: score >= T.", show_default="the model's own"),
    ] = None,
    force: ForceSnapshot = False,
    date_order: DateOrder = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Serve your own Feast repo, with a model or without. Run it again for a new model."""
    if model is None:
        for_a_model = (feature_service, training_data, label, features, positive_class, threshold)
        if any(option is not None for option in for_a_model):
            raise SettingsError(
                "These options describe a model. Add --model, or give only --feast-repo to serve "
                "all of its features."
            )
        return _adopt_features(feast_repo, directory, force)
    if label and not training_data:
        raise SettingsError("--label names a column of --training-data. Give both, or neither.")
    from failsoft.workspace.paths import Workspace
    from failsoft_offline.adopt import adopt as adopting
    from failsoft_offline.tabular.options import TableOptions

    options = TableOptions(date_order=date_order, decimal=decimal, encoding=encoding)
    adopted = adopting.adopt(
        Workspace(directory),
        feast_repo,
        feature_service,
        model,
        adopting.TrainingData(training_data, label, options) if training_data else None,
        features=[name.strip() for name in features.split(",")] if features else None,
        positive_class=positive_class,
        threshold=threshold,
        force=force,
    )
    _print_adopted(adopted)
    return _print_next_steps(directory)


def _adopt_features(feast_repo: Path, directory: Path, force: bool) -> None:
    from failsoft.workspace.paths import Workspace
    from failsoft_offline.adopt.without_model import adopt_features

    adopted = adopt_features(Workspace(directory), feast_repo, force=force)
    catalog, rows = adopted.catalog, adopted.snapshot.rows
    echo(f"Adopted the features in {adopted.store}, for POST /get-online-features.")
    print_facts(
        {
            "Views": [_about(view, rows[view.name]) for view in catalog.schema.views],
            "On demand": [", ".join(catalog.transformations)],
            "Services": [", ".join(sorted(catalog.services))],
            "Notes": adopted.notes,
        }
    )
    _print_next_steps(directory)


def _print_next_steps(directory: Path) -> None:
    doctor, serve = quoted("failsoft doctor", directory), quoted("failsoft serve", directory)
    echo(f"Check it with {doctor}, and serve it with {serve}.")


def _print_adopted(adopted: Adopted) -> None:
    from failsoft_offline.adopt.lag_wording import describe_limit

    manifest = adopted.manifest
    schema, training = manifest.schema, manifest.training
    views = training["feature_service"] or counted(len(schema.views), "view")
    echo(f"Published model {manifest.id}, on {views} in {adopted.store}.")
    threshold = manifest.threshold
    facts = {
        "Score": [_meaning_of_score(adopted)],
        "Decision": [] if threshold is None else [f"true from a score of {threshold:.6g}"],
        "Compiled": [f"no. {adopted.obstacle}" if adopted.obstacle else "yes"],
        "Ids": [", ".join(f"{key.name} ({key.type})" for key in schema.keys)],
        "Views": [_about(view, adopted.snapshot.rows[view.name]) for view in schema.views],
        "On demand": [
            f"{view.name}: {', '.join(each.name for each in view.features)}"
            for view in schema.on_demand
        ],
        "Request": [", ".join(f"{each.name} ({each.type})" for each in schema.request_inputs)],
        "Nulls": [f"go to the model in {', '.join(manifest.nullable)}"] * bool(manifest.nullable),
        "Training": [
            f"{counted(training['rows'], 'row')}, for the fills and "
            f"{counted(adopted.reduced_models, 'reduced model')}"
            if "rows" in training
            else f"none given, so no fills; {counted(adopted.reduced_models, 'reduced model')} "
            "from the snapshot's rows"
            if adopted.reduced_models
            else "none given; --training-data adds fills and reduced models"
        ],
        "Fallback": [", then ".join(manifest.auto)],
        "Lag": [describe_limit(view, limit) for view, limit in adopted.limits.items()],
        "Notes": adopted.notes,
    }
    print_facts(facts)


def _meaning_of_score(adopted: Adopted) -> str:
    match adopted.classes:
        case None:
            return "the regressor's prediction"
        case [_, _] as classes:
            index = adopted.manifest.positive_index
            positive, other = classes[index], classes[1 - index]
            return f"the probability of class {positive!r}, against {other!r}"
        case classes:
            listed = ", ".join(map(repr, classes))
            return f"the highest probability; `scores` has one for each class: {listed}"


def _about(view: View, rows: int) -> str:
    ttl = f"ttl {view.ttl_seconds / 3600:,.6g} h" if view.ttl_seconds else "no ttl"
    features = ", ".join(each.name.removeprefix(f"{view.name}:") for each in view.features)
    return f"{view.name} ({ttl}, {counted(rows, 'row')} in the snapshot): {features}"
