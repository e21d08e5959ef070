"""Every error that failsoft raises on purpose. Each message names a cause and a remedy."""


class FailsoftError(Exception):
    """Something that the user can put right. It is shown without a traceback."""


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
    """A request is well-formed, and asks for something that cannot be done."""


class PolicyError(RequestError):
    """A policy is unknown, malformed, or more than the model can take."""


class OverloadError(FailsoftError):
    """More rows are waiting than the service can score in good time."""


def in_brief(cause: Exception) -> str:
    """What someone else's code raised, short enough to quote in a message."""
    first_line = str(cause).strip().partition("\n")[0]
    return f"{type(cause).__name__}: {first_line[:300]}"
