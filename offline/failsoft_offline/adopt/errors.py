from failsoft.errors import FailsoftError


class AdoptionError(FailsoftError):
    """A Feast repo or a pipeline cannot be read, or cannot be served rightly."""
