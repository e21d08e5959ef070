from collections.abc import Iterator
from contextlib import contextmanager

from failsoft.errors import FailsoftError, in_brief


class StudyError(FailsoftError):
    """The workspace, the rows or the grid cannot be studied as asked."""


@contextmanager
def owners_code(failure: str, remedy: str = "Correct it, and adopt it again.") -> Iterator[None]:
    """For a block that runs the user's pipeline or grid, which may raise anything."""
    try:
        yield
    except FailsoftError:
        raise
    except Exception as cause:
        raise StudyError(f"{failure} ({in_brief(cause)}). {remedy}") from cause
