"""A public call as text, so that a report can say how to make its model again."""

import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from linmod.io import ReadArguments


def call_text(function: Callable[..., Any], arguments: Mapping[str, Any]) -> str:
    """The call that makes a result again."""
    parameters = inspect.signature(function).parameters
    known = [*list(parameters)[2:-1], *ReadArguments.__annotations__]

    def spelled(name: str, value: Any) -> str:
        """Its own name stands for a table, or for anything else that cannot be typed."""
        several = isinstance(value, list | tuple | set | frozenset | range)
        several |= isinstance(value, np.ndarray) and name not in ("data", "test")
        texts = list(map(_typed, value if several else [value]))
        if not all(texts):
            return name
        texts = sorted(texts) if isinstance(value, set | frozenset) else texts
        return f"[{', '.join(texts)}]" if several else texts[0]

    words = [spelled(name, arguments[name]) for name in ("formula", "data")]
    for name, value in {**arguments, **arguments["reading"]}.items():
        default = parameters[name].default if name in parameters else None
        if name in known and name != "scheduler" and spelled(name, value) != spelled(name, default):
            words.append(f"{name}={spelled(name, value)}")
    return f"linmod.{function.__name__}({', '.join(words)})"


def _typed(value: Any) -> str:
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    value = value.item() if isinstance(value, np.generic) else value
    return repr(value) if isinstance(value, str | int | float | None) else ""
