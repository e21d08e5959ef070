"""Checks a workspace that serves features without a model."""

from collections.abc import Generator
from contextlib import suppress

from failsoft.catalog.catalog import Catalog
from failsoft.catalog.reading import read_catalog
from failsoft.errors import FailsoftError
from failsoft.model.manifest import Manifest
from failsoft.scoring.feature_policies import FeaturePolicies, NoModel
from failsoft.store.config import authorization_refusal, load_feast_config
from failsoft_offline.adopt.workspace import load_repo_config
from failsoft_offline.doctor.findings import Checkable, Finding


def check_catalog(app: Checkable) -> Generator[Finding, None, Manifest | None]:
    """Returns the manifest of the views that a service would serve now."""
    workspace, settings = app.workspace, app.settings
    try:
        catalog = stored = Catalog.load(workspace.catalog_file)
        with suppress(FailsoftError):  # The check of the schema reports it.
            catalog = read_catalog(load_repo_config(workspace, settings))
        no_model = NoModel.of(catalog)
        FeaturePolicies.build(no_model, settings.named_policies, settings.policy)
        if refusal := authorization_refusal(load_feast_config(workspace, settings)):
            yield Finding("authorization", "wrong", refusal)
    except FailsoftError as error:
        yield Finding("features", "wrong", str(error))
        return None
    names = [*(view.name for view in catalog.schema.views), *catalog.transformations]
    yield Finding("features", "ok", f"It serves {', '.join(names)}, and takes the policies.")
    for reason in catalog.refused.values():
        yield Finding("features", "note", reason)
    if catalog != stored:
        yield Finding(
            "features",
            "note",
            "Feast's definitions have changed, and a service that starts while the registry is "
            "down would serve the earlier ones. Run `failsoft snapshot`.",
        )
    return no_model.manifest
