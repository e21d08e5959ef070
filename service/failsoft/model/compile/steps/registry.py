"""Finds the function that compiles a step. Classes go by name, so that no library is imported."""

from collections.abc import Callable
from typing import Any

from failsoft.model.compile.graph import UnsupportedError
from failsoft.model.compile.table import Scores, Table

type Compiler[Result] = Callable[[Any, Table], Result]


def class_name(step: object) -> str:
    """Such as `sklearn.Pipeline`. A subclass has its own name, since it may compute anything."""
    return f"{type(step).__module__.partition('.')[0]}.{type(step).__name__}"


class Registry[Result]:
    def __init__(self) -> None:
        self._compilers: dict[str, Compiler[Result]] = {}

    def register(self, package: str, *names: str) -> Callable[[Compiler[Result]], Compiler[Result]]:
        def add(compiler: Compiler[Result]) -> Compiler[Result]:
            self._compilers |= {f"{package}.{name}": compiler for name in names}
            return compiler

        return add

    def compile(self, step: Any, table: Table) -> Result:
        """Raises `UnsupportedError`, with the name of the innermost step that is the cause."""
        try:
            if (compiler := self._compilers.get(class_name(step))) is None:
                raise UnsupportedError("is not among the steps that can be compiled")
            return compiler(step, table)
        except UnsupportedError as error:
            error.step = error.step or type(step).__name__
            raise
        except (AttributeError, ImportError, LookupError, TypeError, ValueError) as error:
            # Another version of its library may keep other attributes.
            unsupported = UnsupportedError(f"could not be read ({type(error).__name__})")
            unsupported.step = type(step).__name__
            raise unsupported from error


transformers = Registry[Table]()
estimators = Registry[Scores]()
