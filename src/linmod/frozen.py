"""Frozen dataclasses that are quick to define.

`@dataclass(frozen=True)` compiles six methods for each class, which took a fifth of a small job.
These classes share five of them, and compile `__init__` only if they are used. `fields` and
`field` work on them as usual.
"""

import dataclasses
import functools
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import MISSING, FrozenInstanceError
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, dataclass_transform, overload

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
        "__init__": _initializer(cls),
        "__repr__": _spelled,
        "__setattr__": _refuse,
        "__delattr__": _refuse,
        **(_comparisons([one.name for one in fields if one.compare]) if eq else {}),
    }
    for name, method in methods.items():
        if vars(cls).get(name) is None:
            setattr(cls, name, method)
    return cls


def _initializer(cls: Any) -> Callable[..., None]:
    """It compiles the real one when it is first called, and gives way to that."""

    def initialize(self: Any, /, *values: Any, **named: Any) -> None:
        fields = sorted(dataclasses.fields(cls), key=attrgetter("kw_only"))
        first_named = next((one for one in fields if one.kw_only), None)
        parameters = ["self"]
        for one in fields:
            needed = one.default is one.default_factory is MISSING
            default = "" if needed else f"=_fields['{one.name}'].default"
            parameters += ["*"] * (one is first_named) + [one.name + default] * one.init
        lines = [f"def __init__({', '.join(parameters)}):", "_state = self.__dict__"]
        for one in dataclasses.fields(cls):
            value, made = one.name, f"_fields['{one.name}'].default_factory()"
            if one.default_factory is not MISSING:
                value = f"{made} if {value} is _MISSING else {value}" if one.init else made
            lines.append(f"_state['{one.name}'] = {value}")
        lines += ["self.__post_init__()"] * hasattr(cls, "__post_init__")
        names = {"_fields": cls.__dataclass_fields__, "_MISSING": MISSING}
        exec("\n ".join(lines), names)  # as dataclasses does; the text is only the fields' names
        cls.__init__ = names["__init__"]
        cls.__init__.__qualname__ = f"{cls.__qualname__}.__init__"
        cls.__init__(self, *values, **named)

    return initialize


if TYPE_CHECKING:  # mypy checks the fields that are given to the original, which is slower
    from dataclasses import replace as replace
else:

    def replace(record, /, **changes):
        """A copy with some fields changed, and without anything that it has cached."""
        cls = type(record)
        names, values, checked = _copying(cls)
        if not changes.keys() <= names.keys() or not names:
            return dataclasses.replace(record, **changes)
        copy = object.__new__(cls)
        copy.__dict__.update(zip(names, values(record)), **changes)  # noqa: B905
        if checked:
            copy.__post_init__()
        return copy


@functools.cache
def _copying(cls: Any) -> tuple[dict[str, None], Callable[[Any], Any], bool]:
    """It gives no names for a class that makes some of its fields itself."""
    fields = dataclasses.fields(cls)
    names = dict.fromkeys(one.name for one in fields if all(one.init for one in fields))
    return names, attrgetter(*names, "__class__"), hasattr(cls, "__post_init__")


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
