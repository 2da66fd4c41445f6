"""What a pass finds in each batch, added up field by field."""

import dataclasses
from typing import Any, TypeVar

T = TypeVar("T")


def merged(left: T, right: T) -> T:
    """`left` is of the earlier rows.

    An object that has `merge` is asked. A dict is merged by key, a tuple by place, and a dataclass
    by field. Numbers and arrays are added, lists are joined, and None counts as nothing.
    """
    return _merged(left, right)  # type: ignore[no-any-return]


def _merged(left: Any, right: Any) -> Any:
    if left is None or right is None:
        return right if left is None else left
    if hasattr(left, "merge"):
        return left.merge(right)
    if type(left) is dict:
        return {key: _merged(left.get(key), right.get(key)) for key in left | right}
    if type(left) is tuple:
        return tuple(map(_merged, left, right))
    if dataclasses.is_dataclass(left):
        made: Any = type(left)
        return made(**_merged(vars(left), vars(right)))
    return left + right
