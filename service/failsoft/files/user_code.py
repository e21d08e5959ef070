"""Importing the modules that an adopted pipeline or Feast repo refers to."""

import sys
from pathlib import Path


def allow_user_code(repo: Path | None = None) -> None:
    """From now on imports leave no `__pycache__`, and also search `repo`, as `feast` does."""
    sys.dont_write_bytecode = True
    if repo and str(repo) not in sys.path:
        sys.path.append(str(repo))
