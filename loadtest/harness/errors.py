"""The error that ends a load-test command."""

from failsoft.errors import FailsoftError


class LoadTestError(FailsoftError):
    """A measurement could not be taken, or it missed its target."""
