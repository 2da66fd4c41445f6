"""Compiling with Numba, whose cache saves seconds but need not be there or be whole."""

import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit


class Compiled:
    """A function that is compiled on its first call, and runs without the interpreter's lock."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self._compile = partial(njit, function, nogil=True, **options)
        try:
            self._function = self._compile(cache=True)
        except RuntimeError:  # no folder can be written, as in many containers
            self._function = self._compile()

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self._function(*arguments)
        except (OSError, EOFError, pickle.UnpicklingError):  # the cache is cut off, or is full
            self._function = self._compile()
            return self._function(*arguments)
