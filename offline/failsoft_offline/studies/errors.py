from collections.abc import Iterator
from contextlib import contextmanager

from failsoft.errors import FailsoftError, in_brief


class StudyError(FailsoftError):
    """The workspace, the rows or the grid cannot be studied as asked."""


@contextmanager
def user_code_errors(
    failure: str, remedy: str = "Correct it, and adopt it again."
) -> Iterator[None]:
    """Turn any exception from the user's pipeline or grid into a `StudyError`."""
    try:
        yield
    except FailsoftError:
        raise
    except Exception as cause:
        raise StudyError(f"{failure} ({in_brief(cause)}). {remedy}") from cause
