from failsoft.errors import FailsoftError


class TableError(FailsoftError):
    """A user's table cannot be read, or can be read in more than one way."""
