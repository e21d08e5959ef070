"""A virtual environment for each peer whose packages must stay out of failsoft's."""

import subprocess
import sys
import venv
from pathlib import Path

from loadtest.harness.report import progress
from loadtest.harness.servers import CHECKOUT
from loadtest.harness.waiting import LoadTestError

_REQUIREMENTS = Path(__file__).parents[1] / "peers" / "requirements"
_OUR_PINS = CHECKOUT / "constraints.txt"
_FOR_SCORING = ("feast[redis]", "scikit-learn", "msgspec")
_DESPITE_DECLARED_VERSIONS = ("--no-warn-conflicts", "--ignore-requires-python")


def python_for(peer: str, cache: Path) -> Path:
    """Feast and scikit-learn at our own pins and then the peer, unless `cache` has them already.

    Two installs, since no one set of versions satisfies both MLServer and Feast. MLServer declares
    Python below 3.13 and runs on ours all the same, so that no peer has a slower interpreter.
    """
    folder, requirements = cache / f"venv-{peer}", _REQUIREMENTS / f"{peer}.txt"
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    wanted = "\n".join([sys.version, _OUR_PINS.read_text(), requirements.read_text()])
    if not installed.exists() or installed.read_text() != wanted:
        progress(f"Installing {peer}")
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        _install(python, "--constraint", _OUR_PINS, *_FOR_SCORING)
        _install(python, *_DESPITE_DECLARED_VERSIONS, "--requirement", requirements)
        installed.write_text(wanted)
    return python


def _install(python: Path, *arguments: str | Path) -> None:
    command = [python, "-m", "pip", "install", "--quiet", "--no-compile", *arguments]
    if subprocess.run(command, stdout=sys.stderr).returncode:
        raise LoadTestError(f"pip could not install into {python.parents[1]}.")
