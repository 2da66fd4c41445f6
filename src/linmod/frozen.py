"""Frozen dataclasses that are quick to define.

`@dataclass(frozen=True)` compiles six methods for each class, which took a fifth of a small job.
These classes share theirs, and `fields`, `field` and `replace` work on them as usual.
"""

import dataclasses
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import MISSING, Field, FrozenInstanceError
from functools import partial
from operator import attrgetter
from typing import Any, NoReturn, TypeVar, dataclass_transform, overload

T = TypeVar("T")


@overload
def frozen(cls: type[T], /) -> type[T]: ...
@overload
def frozen(*, eq: bool = True, kw_only: bool = False) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def frozen(cls: Any = None, /, *, eq: bool = True, kw_only: bool = False) -> Any:
    if cls is None:
        return partial(frozen, eq=eq, kw_only=kw_only)
    cls.__doc__ = cls.__doc__ or cls.__name__  # or one is written, from its signature
    dataclasses.dataclass(cls, init=False, repr=False, eq=False, kw_only=kw_only)
    fields = dataclasses.fields(cls)
    methods = {
        "__init__": _initializer(fields, hasattr(cls, "__post_init__")),
        "__repr__": _spelled,
        "__setattr__": _refuse,
        "__delattr__": _refuse,
        **(_comparisons([one.name for one in fields if one.compare]) if eq else {}),
    }
    for name, method in methods.items():
        if vars(cls).get(name) is None:
            setattr(cls, name, method)
    return cls


def _initializer(fields: Sequence[Field[Any]], checked: bool) -> Callable[..., None]:
    defaults = {one.name: one.default for one in fields}
    made = [(one.name, one.default_factory) for one in fields if one.default_factory is not MISSING]
    ordered = [one.name for one in fields if one.init and not one.kw_only]
    allowed = {one.name for one in fields if one.init}
    needed = {one.name for one in fields if one.default is one.default_factory is MISSING}
    # By how many values come in order: the fields that must then be named, and those that may.
    rest = [
        (needed.difference(ordered[:count]), allowed.difference(ordered[:count]))
        for count in range(len(ordered) + 1)
    ]

    def initialize(self: Any, /, *values: Any, **named: Any) -> None:
        count = len(values)
        if count >= len(rest) or not rest[count][0] <= named.keys() <= rest[count][1]:
            raise TypeError(
                f"{type(self).__name__} has the fields {list(defaults)}, "
                f"and was given {count} in order and {list(named)} by name."
            )
        state = self.__dict__
        state |= defaults
        state |= zip(ordered, values)  # noqa: B905 (a keyword would double the time)
        state |= named
        for name, make in made:
            if state[name] is MISSING:
                state[name] = make()
        if checked:
            self.__post_init__()

    return initialize


def _comparisons(names: Sequence[str]) -> dict[str, Callable[..., Any]]:
    key = attrgetter("__class__.__name__", *names)  # so that a single field is in a tuple too

    def equals(self: Any, other: Any) -> Any:
        return key(self) == key(other) if type(other) is type(self) else NotImplemented

    return {"__eq__": equals, "__hash__": lambda self: hash(key(self))}


@reprlib.recursive_repr()
def _spelled(self: Any) -> str:
    shown = (f"{one.name}={getattr(self, one.name)!r}" for one in dataclasses.fields(self))
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _refuse(self: Any, name: str, value: Any = None) -> NoReturn:
    raise FrozenInstanceError(f"{type(self).__name__} is frozen, so {name} cannot be changed.")
