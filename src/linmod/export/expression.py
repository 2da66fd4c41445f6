"""The small language that a model is translated into, and that SQL and cell formulas are made of.

A value is a finite number, text or NULL, and any function of NULL is NULL. A condition is true or
false, and a comparison with NULL is false. Equal expressions are one object, so that what is used
twice can be computed once. That may move it out of a branch, so no expression may ever raise an
error: a guard goes on the argument, as in ln(when(x > 0, x)).
"""

from __future__ import annotations

import math
import operator
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from linmod.frozen import frozen
from linmod.transforms.transform import power

Literal = float | str | None

_WIDEST = 20  # operands of one sum or condition; parsers limit the depth of what they build
_DEEPEST = 8

_ON_CONSTANTS: dict[str, Callable[..., Any]] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "power": power},
    **{"<": operator.lt, "<=": operator.le, "=": operator.eq, "<>": operator.ne},
    **{">": operator.gt, ">=": operator.ge},
    **{"abs": np.abs, "floor": np.floor, "ln": np.log, "exp": np.exp},
}
COMPARISONS = ("<", "<=", "=", "<>", ">", ">=")


@frozen(eq=False)
class Expr:
    op: str
    args: tuple[Expr, ...]
    data: Any  # a constant's value, an input's name, a Lookup, or the like

    __repr__ = object.__repr__  # shared parts would be spelled once for each way to them

    @property
    def is_constant(self) -> bool:
        return self.op == "constant"

    def __add__(self, other: Operand) -> Expr:
        other = constant(other)
        if other.is_constant and other.data and other.data < 0:
            return call("-", self, -other.data)
        return self if other is ZERO else other if self is ZERO else call("+", self, other)

    def __sub__(self, other: Operand) -> Expr:
        other = constant(other)
        if other.is_constant and other.data and other.data < 0:
            return call("+", self, -other.data)
        return self if other is ZERO else call("-", self, other)

    def __mul__(self, other: Operand) -> Expr:
        other = constant(other)
        return self if other is ONE else other if self is ONE else call("*", self, other)

    def __truediv__(self, other: Operand) -> Expr:
        other = constant(other)
        return self if other is ONE else call("/", self, when(other.differs(0), other))

    def __neg__(self) -> Expr:
        return ZERO - self

    def __abs__(self) -> Expr:
        return call("abs", self)

    def __lt__(self, other: Operand) -> Expr:
        return call("<", self, other)

    def __le__(self, other: Operand) -> Expr:
        return call("<=", self, other)

    def __gt__(self, other: Operand) -> Expr:
        return call(">", self, other)

    def __ge__(self, other: Operand) -> Expr:
        return call(">=", self, other)

    def equals(self, other: Operand) -> Expr:
        return call("=", self, other)

    def differs(self, other: Operand) -> Expr:
        return call("<>", self, other)

    def __and__(self, other: Expr) -> Expr:
        return all_of([self, other])

    def __or__(self, other: Expr) -> Expr:
        return any_of([self, other])

    def __invert__(self) -> Expr:
        if self.is_constant:
            return FALSE if self is TRUE else TRUE
        opposite = {"null": "known", "known": "null"}.get(self.op)
        return make(opposite, *self.args) if opposite else make("not", self)

    @property
    def is_null(self) -> Expr:
        return (TRUE if self is NULL else FALSE) if self.is_constant else make("null", self)

    @property
    def is_known(self) -> Expr:
        return ~self.is_null


Operand = Expr | Literal


class Lookup(NamedTuple):
    keys: tuple[Any, ...]  # all numbers or all text
    values: tuple[Literal, ...]
    otherwise: Literal
    margins: tuple[float, ...] = ()  # within which a number is taken for each key


_made: weakref.WeakValueDictionary[Any, Expr] = weakref.WeakValueDictionary()


def make(op: str, *args: Expr, data: Any = None) -> Expr:
    return _made.setdefault((op, args, type(data), data), Expr(op, args, data))


def constant(value: Operand) -> Expr:
    if isinstance(value, Expr):
        return value
    if value is not None and not isinstance(value, str):
        value = float(value) + 0.0 if math.isfinite(value) else None
    return make("constant", data=value)


NULL, ZERO, ONE = constant(None), constant(0), constant(1)
TRUE, FALSE = make("constant", data=True), make("constant", data=False)


def call(op: str, *operands: Operand, data: Any = None) -> Expr:
    args = tuple(map(constant, operands))
    if NULL in args:
        return FALSE if op in (*COMPARISONS, "in", "same") else NULL
    if op not in _ON_CONSTANTS or not all(arg.is_constant for arg in args):
        return make(op, *args, data=data)
    with np.errstate(all="ignore"):
        result = _ON_CONSTANTS[op](*(arg.data for arg in args))
    return (TRUE if result else FALSE) if op in COMPARISONS else constant(result)


def case(*branches: tuple[Expr, Operand], otherwise: Operand = None) -> Expr:
    """The value beside the first condition that holds."""
    kept: list[Expr] = []
    for condition, value in branches:
        if condition is TRUE:
            otherwise = value
            break
        if condition is not FALSE:
            kept += [condition, constant(value)]
    last = constant(otherwise)
    while kept and kept[-1] is last:
        del kept[-2:]
    return make("case", *kept, last) if kept else last


def when(condition: Expr, value: Operand) -> Expr:
    return case((condition, value))


def first_known(first: Expr, second: Expr) -> Expr:
    if first.is_constant or second is NULL:
        return second if first is NULL else first
    return make("coalesce", first, second)


def _joined(op: str, parts: Iterable[Expr], neutral: Expr, deciding: Expr) -> Expr:
    kept = [part for part in parts if part is not neutral]
    if deciding in kept:
        return deciding
    while len(kept) > 1:
        groups = (kept[at : at + _WIDEST] for at in range(0, len(kept), _WIDEST))
        kept = [make(op, *group) if group[1:] else group[0] for group in groups]
    return kept[0] if kept else neutral


def total(parts: Iterable[Expr]) -> Expr:
    return _joined("sum", parts, ZERO, NULL)


def all_of(conditions: Iterable[Expr]) -> Expr:
    return _joined("and", dict.fromkeys(conditions), TRUE, FALSE)


def any_of(conditions: Iterable[Expr]) -> Expr:
    return _joined("or", dict.fromkeys(conditions), FALSE, TRUE)


def among(x: Expr, keys: Collection[float] | Collection[str]) -> Expr:
    if x.is_constant or not keys:
        return TRUE if x.data in keys else FALSE
    return call("in", x, data=tuple(dict.fromkeys(keys)))


def count_below(x: Expr, ends: Sequence[float], *, inclusive: bool) -> Expr:
    """How many of some rising numbers are below x, or with `inclusive` at most x."""
    if not len(ends):
        return when(x.is_known, 0)
    return call("count <=" if inclusive else "count <", x, data=tuple(map(float, ends)))


def lookup(
    x: Expr, table: Mapping[Any, Literal], otherwise: Literal = None, margins: Sequence[float] = ()
) -> Expr:
    """The table's value for x. A lookup of a lookup becomes one."""

    def found(key: Literal) -> Literal:
        return None if key is None else table.get(key, otherwise)

    if x.is_constant and not margins:
        return constant(found(x.data))
    if x.op == "lookup" and not margins:
        inner: Lookup = x.data
        composed = dict(zip(inner.keys, map(found, inner.values), strict=True))
        return lookup(x.args[0], composed, found(inner.otherwise), inner.margins)
    rows = zip(table.items(), margins or [0.0] * len(table), strict=True)
    kept = [(key, value, margin) for (key, value), margin in rows if value != otherwise]
    if not kept:
        return when(x.is_known, otherwise)
    keys, values, widths = zip(*kept, strict=True)
    return call("lookup", x, data=Lookup(keys, values, otherwise, widths if margins else ()))


def walk(results: Iterable[Expr]) -> list[Expr]:
    """Every expression once, each after those inside it."""
    order: dict[Expr, None] = {}
    stack = [(one, False) for one in reversed(list(results))]
    while stack:
        one, opened = stack.pop()
        if opened:
            order[one] = None
        elif one not in order:
            stack += [(one, True), *((arg, False) for arg in reversed(one.args))]
    return list(order)


def steps(
    results: Collection[Expr], repeats: Callable[[Expr], bool], largest: float = math.inf
) -> list[Expr]:
    """What gets a column of its own, in order: what is used twice, or would nest too deep.

    `repeats` says whether an expression is written with an argument more than once, and `largest`
    is the most operations in one step.
    """
    order = walk(results)
    uses = Counter(results)
    for one in order:
        uses.update(one.args * (2 if repeats(one) else 1))
    apart = {one for one in order if uses[one] > 1 and not one.is_constant}
    depths: dict[Expr, int] = {}
    sizes: dict[Expr, int] = {}
    for one in order:
        inside = [arg for arg in one.args if arg not in apart and arg.args]
        depths[one] = 1 + max((depths[arg] for arg in inside), default=0)
        sizes[one] = 1 + sum(sizes[arg] for arg in inside)
        if depths[one] > _DEEPEST or sizes[one] > largest:
            apart.update(arg for arg in inside if depths[arg] == _DEEPEST or sizes[one] > largest)
            depths[one], sizes[one] = min(depths[one], _DEEPEST), min(sizes[one], len(one.args) + 1)
    return [one for one in order if one in apart]
