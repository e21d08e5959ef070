from failsoft.errors import FailsoftError


class TableError(FailsoftError):
    """A user's file cannot be read, or can be read in more than one way."""
