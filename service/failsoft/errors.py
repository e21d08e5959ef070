"""Every error that failsoft raises on purpose. Each message names a cause and a remedy."""

from typing import Any


class FailsoftError(Exception):
    """Something that the user can put right. It is shown without a traceback."""

    status = 500
    """The status that a request with this error gets, and is counted under."""


class WorkspaceError(FailsoftError):
    """The workspace is missing, or is not fit for the command."""


class SettingsError(FailsoftError):
    """A flag, a variable, `failsoft.toml` or Feast's configuration is wrong."""


class ModelError(FailsoftError):
    """The model is missing, damaged or at odds with its manifest."""


class SnapshotError(FailsoftError):
    """The snapshot is damaged, or does not fit the model."""


class StoreError(FailsoftError):
    """The online store could not be reached, or refused."""


class MisconfiguredError(StoreError):
    """The online store is there, and is not what the configuration says. Waiting will not help."""


class CredentialsError(MisconfiguredError):
    """The online store refused the user name, the password or the certificate."""


class RequestError(FailsoftError):
    """A request is malformed, or asks for something that cannot be done."""

    status = 422


class NotFoundError(RequestError):
    """A request names a view, a feature, a feature service or a model that is not served."""

    status = 404


class PolicyError(RequestError):
    """A policy is unknown, malformed, or more than the model can take."""


class OverloadError(FailsoftError):
    """More rows are waiting than the service can score in good time."""

    status = 503


class ModelHungError(FailsoftError, TimeoutError):
    """The model does not answer even for a typical row, so no row of the request is to blame."""

    status = 503


class RejectedError(FailsoftError):
    """A lookup was empty, and the policy rejects the row. `views` has each view's lookup."""

    def __init__(self, message: str, views: Any = None, is_temporary: bool = False) -> None:
        super().__init__(message)
        self.views = views
        self.status = 503 if is_temporary else 404


class ForbiddenError(FailsoftError):
    """The caller may not do this."""

    status = 403


class UnauthorizedError(ForbiddenError):
    """The caller sent no valid key."""

    status = 401


class ClosedError(FailsoftError):
    """The client can no longer be used."""


class InternalError(FailsoftError):
    """A request met an error that failsoft did not expect."""

    def __str__(self) -> str:
        return "This is a fault in failsoft. The log has the traceback."


def in_brief(cause: BaseException) -> str:
    """What someone else's code raised, short enough to quote in a message."""
    first_line = str(cause).strip().partition("\n")[0]
    return f"{type(cause).__name__}: {first_line[:300]}"
