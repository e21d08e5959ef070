"""A virtual environment for each peer whose packages must stay out of failsoft's."""

import subprocess
import sys
import venv
from pathlib import Path

from loadtest.harness.errors import LoadTestError
from loadtest.harness.report import progress
from loadtest.harness.servers import CHECKOUT

_REQUIREMENTS = Path(__file__).parents[1] / "peers" / "requirements"
_OUR_PINS = CHECKOUT / "constraints.txt"
_SCORING_PACKAGES = ("feast[postgres,redis]", "scikit-learn", "msgspec")
_MODEL_PACKAGES = ("lightgbm", "onnxruntime", "xgboost-cpu")
_IGNORE_VERSION_LIMITS = ("--no-warn-conflicts", "--ignore-requires-python")


def python_for(peer: str, cache: Path) -> Path:
    """Return the Python of a peer's environment, and create that first if `cache` lacks it.

    Feast and the models' libraries are installed at our pins, and then the peer. That takes two
    installs, since no set of versions satisfies both MLServer and Feast. MLServer declares Python
    below 3.13 but works on ours, and using ours means that no peer has a slower interpreter.
    """
    folder, requirements = cache / f"venv-{peer}", _REQUIREMENTS / f"{peer}.txt"
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    wanted = "\n".join([sys.version, _OUR_PINS.read_text(), requirements.read_text()])
    if not installed.exists() or installed.read_text() != wanted:
        progress(f"Installing {peer}")
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        _install(python, "--constraint", _OUR_PINS, *_SCORING_PACKAGES, *_MODEL_PACKAGES)
        _install(python, *_IGNORE_VERSION_LIMITS, "--requirement", requirements)
        installed.write_text(wanted)
    return python


def _install(python: Path, *arguments: str | Path) -> None:
    command = [python, "-m", "pip", "install", "--quiet", "--no-compile", *arguments]
    if subprocess.run(command, stdout=sys.stderr).returncode:
        raise LoadTestError(f"pip could not install into {python.parents[1]}.")
