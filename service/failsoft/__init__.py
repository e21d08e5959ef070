"""Scoring on Feast features that keeps giving good answers when the feature store does not.

with failsoft.open("failsoft-workspace") as client:
    print(client.score({"customer_id": 12349}).score)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from failsoft.errors import (
    ClosedError,
    FailsoftError,
    ModelError,
    ModelHungError,
    PolicyError,
    RejectedError,
    RequestError,
    SettingsError,
    WorkspaceError,
)

if TYPE_CHECKING:
    from failsoft.runtime.client import Answer, Client, open

__all__ = [
    "Answer",
    "Client",
    "ClosedError",
    "FailsoftError",
    "ModelError",
    "ModelHungError",
    "PolicyError",
    "RejectedError",
    "RequestError",
    "SettingsError",
    "WorkspaceError",
    "open",
]


def __getattr__(name: str) -> Any:
    """Import the client on first use, since Feast takes seconds to import."""
    if name not in __all__:
        raise AttributeError(f"module 'failsoft' has no attribute {name!r}")
    return getattr(import_module("failsoft.runtime.client"), name)
