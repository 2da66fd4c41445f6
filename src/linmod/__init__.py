"""Linear regression as analysts practise it: fit, judge, select, predict, report."""

import importlib
from typing import TYPE_CHECKING, Any

from linmod.errors import LinmodError
from linmod.version import VERSION

if TYPE_CHECKING:
    from linmod.api import (
        Model,
        Selection,
        compare,
        cross_validate,
        describe,
        fit,
        load,
        score,
        select,
    )

__version__ = VERSION
__all__ = [
    "LinmodError",
    "Model",
    "Selection",
    "compare",
    "cross_validate",
    "describe",
    "fit",
    "load",
    "score",
    "select",
]


def __getattr__(name: str) -> Any:
    # NumPy, Polars and SciPy load on first use, so that `linmod --help` is quick.
    if name in __all__:
        return getattr(importlib.import_module("linmod.api"), name)
    raise AttributeError(f"module 'linmod' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
