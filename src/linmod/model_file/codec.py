"""The pieces that a schema is made of. Each writes a value as JSON, and reads and checks it back.

A file never names a type or a function: what is built is fixed by the schema alone.
"""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from linmod import limits
from linmod.frozen import frozen

_NOT_FINITE = ("nan", "inf", "-inf")
_REQUIRED = object()


class MalformedError(Exception):
    """Carries the place of the fault."""


def need(condition: object, at: str) -> None:
    if not condition:
        raise MalformedError(at)


@frozen
class Codec:
    write: Callable[[Any], Any]
    read: Callable[[Any, str], Any]  # the second argument is the place, for a message

    def via(self, out: Callable[[Any], Any], back: Callable[[Any], Any]) -> "Codec":
        """For a value that is turned into this codec's, and made from it again."""
        return Codec(lambda value: self.write(out(value)), lambda j, at: back(self.read(j, at)))


def checked(write: Callable[[Any], Any], accepts: Callable[[Any], bool]) -> Codec:
    def read(value: Any, at: str) -> Any:
        need(accepts(value), at)
        return value

    return Codec(write, read)


def _is_whole(value: Any) -> bool:
    return type(value) is int and abs(value) < 2**62


TEXT = checked(str, lambda value: type(value) is str)
FLAG = checked(bool, lambda value: type(value) is bool)
COUNT = checked(int, lambda value: _is_whole(value) and value >= 0)
NUMBER = checked(
    lambda value: value if math.isfinite(value) else str(value),
    lambda value: type(value) is float or value in _NOT_FINITE or _is_whole(value),
).via(float, float)
# Its owner checks what it holds. JSON has one kind of number, so each is read as a float.
OBJECT = checked(dict, lambda value: type(value) is dict).via(
    dict, lambda value: json.loads(json.dumps(value), parse_int=float)
)


def one_of(*choices: str) -> Codec:
    return checked(str, lambda value: value in choices)


def optional(codec: Codec) -> Codec:
    return Codec(
        lambda value: None if value is None else codec.write(value),
        lambda value, at: None if value is None else codec.read(value, at),
    )


def list_of(codec: Codec, length: int | None = None) -> Codec:
    def read(items: Any, at: str) -> tuple[Any, ...]:
        need(type(items) is list and length in (None, len(items)), at)
        return tuple(codec.read(item, at) for item in items)

    return Codec(lambda items: [codec.write(item) for item in items], read)


def _write_vector(values: np.ndarray) -> Any:
    return values.tolist() if np.isfinite(values).all() else list_of(NUMBER).write(values)


def _read_vector(items: Any, at: str) -> np.ndarray:
    plain = type(items) is list and set(map(type, items)) <= {float}
    return np.array(items if plain else list_of(NUMBER).read(items, at), dtype=float)


VECTOR = Codec(_write_vector, _read_vector)
INDICES = list_of(COUNT).via(list, lambda items: np.array(items, dtype=np.intp))


class Field(NamedTuple):
    """One key of a record."""

    codec: Codec
    attribute: str | None = None  # what the code calls it, where that is not the key
    default: Any = _REQUIRED  # for a key that older files of the same version lack


def record(make: Callable[..., Any], /, **keys: Codec | Field) -> Codec:
    """A JSON object with these keys, from an object's attributes or a dict's items."""
    fields = {key: one if isinstance(one, Field) else Field(one) for key, one in keys.items()}

    def write(value: Any) -> dict[str, Any]:
        get = value.__getitem__ if isinstance(value, Mapping) else value.__getattribute__
        return {key: one.codec.write(get(one.attribute or key)) for key, one in fields.items()}

    def read(content: Any, at: str) -> Any:
        need(type(content) is dict and content.keys() <= fields.keys(), at)
        values = {}
        for key, one in fields.items():
            need(key in content or one.default is not _REQUIRED, f"{at}.{key}")
            found = one.codec.read(content[key], f"{at}.{key}") if key in content else one.default
            values[one.attribute or key] = found
        return make(**values)

    return Codec(write, read)


def entries(key: str, value: str, codec: Codec) -> Codec:
    """A dict as a list of objects, since its order matters and JSON does not promise one."""
    return list_of(record(dict, **{key: TEXT, value: codec})).via(
        lambda mapping: [{key: name, value: item} for name, item in mapping.items()],
        lambda items: {item[key]: item[value] for item in items},
    )


def variants(**kinds: tuple[type, Codec]) -> Codec:
    """An object of one of several classes, which its key `kind` names."""

    def write(value: Any) -> Any:
        kind = next(kind for kind, (made, _) in kinds.items() if type(value) is made)
        return {"kind": kind, **kinds[kind][1].write(value)}

    def read(content: Any, at: str) -> Any:
        need(type(content) is dict and content.get("kind") in list(kinds), at)
        rest = {key: value for key, value in content.items() if key != "kind"}
        return kinds[content["kind"]][1].read(rest, at)

    return Codec(write, read)


def _matrix(width: int, rows: tuple[np.ndarray, ...]) -> np.ndarray:
    need(max(width, len(rows)) <= limits.COLUMNS + 2, "the size of a matrix")
    need(all(len(row) <= width for row in rows), "the size of a matrix")
    matrix = np.zeros((len(rows), width))
    for index, row in enumerate(rows):
        matrix[index, width - len(row) :] = row
    return matrix


# Most are triangles, so a row starts at its first entry that is not zero.
MATRIX = record(_matrix, width=COUNT, rows=list_of(VECTOR)).via(
    lambda matrix: {"width": matrix.shape[1], "rows": [np.trim_zeros(r, "f") for r in matrix]},
    np.asarray,
)
