"""Commands that go through the workspace's application, as the command line runs them."""

from collections.abc import Sequence
from typing import Any

from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import Settings, load_settings
from failsoft_offline.applications import application_of
from failsoft_offline.doctor import checks
from failsoft_offline.doctor.findings import Finding
from failsoft_offline.jobs.forgetting import Erased


def forget(workspace: Workspace, settings: Settings, ids: Sequence[str]) -> Erased:
    return application_of(workspace, settings).forget(ids)


def run_checks(workspace: Workspace, **flags: Any) -> list[Finding]:
    return list(checks.run_checks(application_of(workspace, load_settings(workspace, **flags))))
