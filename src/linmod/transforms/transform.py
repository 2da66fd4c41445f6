"""What a function of a formula says: its arguments, what it learns, and its columns."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np
import polars as pl

from linmod.arrays import Floats, Mask
from linmod.formula.nodes import Call, Chain, Constant, Node, Scalar, Unary, Word

if TYPE_CHECKING:
    from linmod.transforms.evaluator import Evaluator

# A date counts days since 1970, and a timestamp seconds. "days" and "seconds" are durations.
ValueKind = Literal["number", "logical", "text", "date", "timestamp", "days", "seconds"]
Learned = Mapping[str, Any]  # strict JSON values, which a model file holds as they are
Value = Scalar | tuple[Scalar, ...]

ANY_NUMBER = "..."  # as a parameter, it takes every argument that has no name
LONGEST_VECTOR = 5_000


def power(base: Any, exponent: Any) -> Any:
    """As R's. On some processors np.power rounds worse, and is slow for a negative base."""
    one_operation = np.ndim(exponent) == 0 and exponent in (1, 2, 0.5, -1)
    return (np.power if one_operation else np.float_power)(base, exponent)


ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}


class Setting(NamedTuple):
    """An argument that is the same for every row."""

    accepts: Callable[[Any], bool]  # is given a constant, or a tuple for a vector
    expected: str  # ends the sentence "... must be"
    required: bool = False
    words: Collection[str] = ()  # that may stand bare, and then name no column
    learned: bool = False  # whether it may be numbers from the data, such as quantile(x)


FLAG = Setting(lambda value: isinstance(value, bool), "TRUE or FALSE")
TEXT = Setting(lambda value: isinstance(value, str), "text in quotes")


def whole_number(most: int, least: int = 1) -> Callable[[Any], bool]:
    return lambda value: type(value) is float and value.is_integer() and least <= value <= most


def as_tuple(value: Value) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def are_numbers(value: Value) -> bool:
    return all(type(item) is float and not math.isnan(item) for item in as_tuple(value))


def are_finite(values: object, count: int | None = None) -> bool:
    """Whether a part of a model file is a list of finite numbers."""
    return (
        isinstance(values, list)
        and count in (None, len(values))
        and all(isinstance(one, float) and math.isfinite(one) for one in values)
    )


class Transform(Call):
    """A call in a formula's tree. A subclass overrides only what sets its function apart."""

    # Its arguments: those that may be any expression, and then the settings.
    expressions: ClassVar[tuple[str, ...]] = ("x",)
    optional: ClassVar[tuple[str, ...]] = ()  # the expressions that may be left out
    settings: ClassVar[Mapping[str, Setting]] = {}
    takes_text: ClassVar[bool] = False  # whether an expression may be labels
    smooth: ClassVar[bool] = True  # whether a small change in x is a small change in its value

    @cached_property
    def operands(self) -> tuple[Node, ...]:
        """The expressions, in the order of the parameters."""
        pairs = list(zip(self.parameters, self.arguments, strict=True))
        return tuple(node for name in self.expressions for given, node in pairs if given == name)

    @property
    def operand(self) -> Node:
        return self.operands[0]

    def argument(self, parameter: str) -> Node | None:
        return dict(zip(self.parameters, self.arguments, strict=True)).get(parameter)

    def setting(self, parameter: str, default: Any) -> Any:
        """A constant, or a tuple for a vector. One that is `learned` needs `rows.vector`."""
        node = self.argument(parameter)
        return dict(self.implied).get(parameter, default) if node is None else constant_of(node)

    def check(self) -> None:
        """Refuse arguments that do not go together."""

    def kind(self, operands: Sequence[ValueKind]) -> ValueKind:
        """What it gives for expressions of these kinds. It refuses those that it cannot take."""
        return "number"

    @property
    def nests(self) -> bool:
        """Whether it may stand inside another expression."""
        return True

    # For a function that describes no row: a vector such as c(1, 2), or a choice such as Sum().

    @property
    def length(self) -> int | None:
        return None

    @property
    def constant(self) -> Value | None:
        """Its value, where the formula alone gives that."""
        return None

    @property
    def elements(self) -> tuple[Node, ...]:
        return (self,)

    # Its values for a batch. What it learned is in `rows.learned[self.text]`.

    def value(self, rows: Evaluator) -> Any:
        """A number for each row, or one for all. NaN at a gap."""
        raise NotImplementedError

    def design_columns(self, rows: Evaluator) -> list[Floats]:
        """For a function that gives several columns, which also overrides `width`."""
        return [rows.number(self)]

    def labels(self, rows: Evaluator) -> pl.Series:
        """For a function that gives text. Null at a gap."""
        raise NotImplementedError

    # Its gaps. Most functions have one wherever an expression has.

    @property
    def fills_gaps(self) -> bool:
        """Whether a row with a gap in an expression can have a value. If so, see `missing`."""
        return False

    def missing(self, rows: Evaluator) -> Mask | None:
        """For a function that fills gaps: the rows that have one still."""
        return None

    @property
    def domain(self) -> str | None:
        """For a function that covers only some values: what covers them, such as "breaks"."""
        return None

    def outside(self, rows: Evaluator) -> Mask:
        """The rows whose value the domain does not cover."""
        raise NotImplementedError

    # Its levels, for a function that gives text.

    @property
    def arranges_levels(self) -> bool:
        """Two that do may wrap each other, even if they do not nest."""
        return False

    def declared_levels(self, rows: Evaluator) -> Sequence[str]:
        """The levels in their order, where that is not the alphabet's."""
        return ()

    @property
    def contrast(self) -> str | None:
        """One of contrasts.CONTRASTS, in place of a column for each level but the baseline."""
        return None

    # What it learns from the training rows. Each pass tallies every batch, merges the tallies, and
    # turns the total into what the next pass, and in the end `value`, will find.

    @property
    def passes(self) -> int:
        return 0

    @property
    def tally_key(self) -> Hashable:
        """Calls with the same key share one tally."""
        return self.text

    def tally(self, rows: Evaluator) -> Any:
        raise NotImplementedError

    def merge(self, left: Any, right: Any) -> Any:
        raise NotImplementedError

    def learn(self, before: Learned | None, total: Any) -> Learned:
        raise NotImplementedError

    def can_use(self, learned: Learned) -> bool:
        """Whether values from a model file have the shape that `learn` gives them."""
        raise NotImplementedError

    def note(self, learned: Learned) -> str | None:
        """What a reader must know of what it learned."""
        return None


def constant_of(node: Node) -> Value | None:
    """What an expression such as -1, 1/3, 2:5 or c("a", "b") stands for; None if it needs data."""
    match node:
        case Constant() | Word():
            return node.value
        case Transform():
            return node.constant
        case Unary(operator="("):
            return constant_of(node.operand)
        case Unary(operator="+" | "-"):
            return _folded(node.operator, 0.0, constant_of(node.operand))
        case Chain():
            total = constant_of(node.operands[0])
            for operator, operand in node.links:
                total = _folded(operator, total, constant_of(operand))
            return total
    return None


def _folded(operator: str, left: Value | None, right: Value | None) -> Value | None:
    if left is None or right is None or not (are_numbers(left) and are_numbers(right)):
        return None
    if operator == ":" and isinstance(left, float) and isinstance(right, float):
        if not abs(right - left) < LONGEST_VECTOR:
            return None
        step = 1 if right >= left else -1
        return tuple(left + step * index for index in range(int(abs(right - left) + 1e-10) + 1))
    if operator not in ARITHMETIC or (isinstance(left, tuple) and isinstance(right, tuple)):
        return None
    with np.errstate(all="ignore"):
        result = ARITHMETIC[operator](left, right)
    return tuple(result.tolist()) if np.ndim(result) else float(result)


def elements_of(node: Node) -> tuple[Node, ...]:
    """The parts of a vector. A part that is learned, such as quantile(x), may hold several."""
    if isinstance(node, Transform):
        return node.elements
    if isinstance(node, Unary) and node.operator == "(":
        return elements_of(node.operand)
    value = constant_of(node)
    return tuple(map(Constant, value)) if isinstance(value, tuple) else (node,)


def length_of(node: Node) -> int:
    return sum((isinstance(one, Transform) and one.length) or 1 for one in elements_of(node))
