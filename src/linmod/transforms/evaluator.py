"""The value of an expression on a batch.

NumPy does the arithmetic, because it rounds x / 3 and x^7 as R does. Polars turns them into a
product with 1 / 3 and into repeated multiplication, which costs digits on hard data.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field
from typing import Any

import numpy as np
import polars as pl

from linmod.arrays import Floats, Mask
from linmod.formula.nodes import COMPARISONS, Chain, Constant, Name, Node, Unary, Word
from linmod.frozen import frozen, replace
from linmod.io import Batch, Kind
from linmod.io.column_type import number_labels
from linmod.transforms.kinds import (
    CONDITIONS,
    bounded_calls,
    factor_between,
    fills_gaps,
    is_gap,
    kind_of,
    kinds_together,
    membership,
    quoted_moment,
    sum_kind,
    variable_kind,
)
from linmod.transforms.transform import ARITHMETIC, Learned, Transform, elements_of

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    **ARITHMETIC,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}
_JUMPS = {*CONDITIONS, "%%", "%/%", "%in%"}
_NUDGE = 2.0**-40
FARTHEST_DAY = 3e6  # from 1970, that has a label and a calendar: beyond the year 9999


@functools.cache
def one_row() -> Batch:
    """With no columns, for what is the same in every row."""
    return Batch(pl.DataFrame(), np.ones(1, dtype=np.intp), "")


def any_of(masks: Iterable[Mask | None]) -> Mask | None:
    given = [mask for mask in masks if mask is not None]
    return np.logical_or.reduce(given) if given else None


def apply(operator: str, left: Any, right: Any) -> Any:
    result = _OPERATORS[operator](left, right)
    # A condition would turn NaN into a number, and so would NaN^0 and 1^NaN.
    if operator in CONDITIONS or (operator == "^" and (np.ndim(right) or not abs(right) > 0)):
        return np.where(np.isnan(left) | np.isnan(right), np.nan, result)
    return result


@frozen
class Evaluator:
    batch: Batch
    kinds: Mapping[str, Kind]
    learned: Mapping[str, Learned]  # by the text of each call that learns
    nudged: str | None = None  # a column to move by a hair
    # At training, the levels of the columns that their source declares as factors.
    declared: Mapping[str, Sequence[str]] = field(default_factory=dict)
    either_settles: bool = False  # as in R: TRUE | NA is TRUE, and FALSE & NA is FALSE
    # Gaps

    def missing(self, node: Node) -> Mask | None:
        """The rows in which it has a gap, or None where none can."""
        if isinstance(node, Name):
            return self.batch.missing(node.name)
        if not node.inputs:
            return np.ones(self.batch.size, dtype=bool) if is_gap(node) else None
        if isinstance(node, Transform) and node.fills_gaps:
            return node.missing(self)
        gaps = any_of(map(self.missing, node.children))
        if isinstance(node, Transform) and node.domain:
            return any_of([gaps, node.outside(self)])
        return gaps & np.isnan(self.number(node)) if gaps is not None and fills_gaps(node) else gaps

    def outside(self, node: Node) -> list[tuple[Transform, Mask]]:
        """The gaps that are due to a value which a call in it does not cover, by call."""
        calls = [call for call in bounded_calls(node) if set(call.inputs) <= set(node.inputs)]
        gaps = self.missing(node) if calls else None
        return [] if gaps is None else [(call, call.outside(self) & gaps) for call in calls]

    # Labels

    def label(self, node: Node) -> pl.Series:
        """Any value as text; null where it is missing or not a number."""
        match node:
            case Unary(operator="(") | Transform(function="I"):
                return self.label(node.operand)
            case Transform() if variable_kind(node, self.kinds) == "text":
                return node.labels(self)
            case Constant(value=str(text)):
                return pl.repeat(text, self.batch.size, dtype=pl.String, eager=True)
            case Name() if self.kinds[node.name] == "text":
                return self.batch.frame.get_column(node.name)
        values = self.number(node)
        series = pl.Series(np.where(np.isinf(values), np.nan, values), nan_to_null=True)
        kind = kind_of(node, self.kinds)
        if kind == "logical":
            return (series != 0).cast(pl.String).str.to_uppercase()
        if kind not in ("date", "timestamp") or isinstance(node, Chain | Unary):
            return number_labels(series)
        far = series.abs() * factor_between(kind, ["seconds"]) > FARTHEST_DAY * 86_400
        series = series.set(far.fill_null(False), None)
        if kind == "date":
            return series.floor().cast(pl.Int32).cast(pl.Date).cast(pl.String)
        moments = (series * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
        return moments.dt.to_string("%Y-%m-%d %H:%M:%S%.f")

    def fixed_labels(self, vector: Node) -> list[str]:
        """Of a vector's elements."""
        alone = replace(self, batch=one_row())
        return [alone.label(element)[0] for element in elements_of(vector)]

    def declared_levels(self, node: Node) -> Sequence[str]:
        match node:
            case Name():
                return self.declared.get(node.name, ())
            case Unary(operator="(") | Transform(function="I"):
                return self.declared_levels(node.operand)
        return node.declared_levels(self) if isinstance(node, Transform) else ()

    # Numbers

    def columns(self, node: Node) -> list[Floats]:
        """A numeric variable's design columns."""
        return node.design_columns(self) if isinstance(node, Transform) else [self.number(node)]

    def number(self, node: Node) -> Floats:
        if isinstance(node, Name) and not self.nudged:
            return self.batch.numbers(node.name)
        values = self.value(node)
        return np.asarray(values) if np.ndim(values) else np.full(self.batch.size, values)

    def vector(self, node: Node) -> Floats:
        """The numbers of a setting, which may have been learned."""
        alone = replace(self, batch=one_row())
        return np.concatenate([np.ravel(alone.value(one)) for one in elements_of(node)])

    def in_one_unit(self, nodes: Sequence[Node]) -> list[Any]:
        """The values of expressions that meet: in seconds, if some are in days and some not."""
        kinds = kinds_together(nodes, self.kinds)
        pairs = zip(nodes, kinds, strict=True)
        return [self.value(node) * factor_between(kind, kinds) for node, kind in pairs]

    def inherited_noise(self, node: Node, column: str, values: list[Floats]) -> float:
        """The length of the variable's change per relative change in one column.

        A difference of two timestamps is small, but carries the rounding of two large numbers.
        """
        if any(map(_jumps, node.walk())):
            return 0.0
        match node:
            case Transform(function="I", operand=Chain((Name(), Constant(float(power))), ("^",))):
                return abs(power) * _length(values)
        moved = replace(self, nudged=column).columns(node)
        return _length([one - other for one, other in zip(moved, values, strict=True)]) / _NUDGE

    def value(self, node: Node) -> Any:
        """A number for each row, or one for all."""
        match node:
            case Name():
                values = self.batch.numbers(node.name)
                return values * (1 + _NUDGE) if node.name == self.nudged else values
            case Constant() | Word():
                moment = quoted_moment(node)
                return np.float64(moment[1] if moment else node.value)
            case Unary(operator="!"):
                return apply("==", self.value(node.operand), 0.0)
            case Unary():
                value = self.value(node.operand)
                return -value if node.operator == "-" else value
            case Chain(operators=(*_, "%in%")):
                return self._is_among(node)
            case Chain(operators=(operator,)) if operator in COMPARISONS:
                return self._compared(operator, *node.operands)
            case Chain(operators=("+" | "-", *_)):
                return self._sum(node)
            case Chain():
                return self._folded(node)
        assert isinstance(node, Transform)
        return node.value(self)

    def _folded(self, chain: Chain) -> Any:
        total, is_logic = self.value(chain.operands[0]), chain.operators[0] in ("&", "|")
        settles = fills_gaps(chain) or (self.either_settles and is_logic)
        for operator, operand in chain.links:
            left, right = total, self.value(operand)
            total = apply(operator, left, right)
            if settles and operator == "&":
                total = np.where((left == 0) | (right == 0), 0.0, total)
            elif settles:
                total = np.where((np.abs(left) > 0) | (np.abs(right) > 0), 1.0, total)
        return total

    def _sum(self, chain: Chain) -> Any:
        kind, *kinds = kinds_together(chain.operands, self.kinds)
        total = self.value(chain.operands[0])
        for (operator, operand), other in zip(chain.links, kinds, strict=True):
            value = self.value(operand)
            if kind != other:
                total = total * factor_between(kind, [other])
                value = value * factor_between(other, [kind])
            total, kind = apply(operator, total, value), sum_kind(kind, operator, other)
        return total

    def _compared(self, operator: str, left: Node, right: Node) -> Any:
        kinds = kinds_together([left, right], self.kinds)
        if "text" in kinds:
            same = (self.label(left) == self.label(right)).cast(pl.Float64).to_numpy()
            return same if operator == "==" else 1 - same
        values = self.in_one_unit([left, right])
        if kinds == ["date", "date"] and (quoted_moment(left) or quoted_moment(right)):
            values = [np.floor(value) for value in values]  # new rows may have a time of day
        return apply(operator, *values)

    def _is_among(self, chain: Chain) -> Floats:
        """As in R, a gap is not among the values, unless they hold NA."""
        nodes = membership(chain)
        if "text" in kinds_together(nodes, self.kinds):
            known = pl.Series(self.fixed_labels(chain.operands[-1]), dtype=pl.String).implode()
            return self.label(nodes[0]).is_in(known, nulls_equal=True).cast(pl.Float64).to_numpy()
        x, *values = self.in_one_unit(nodes)
        fixed = np.concatenate([np.ravel(value)[:1] for value in values])
        return np.asarray(np.isin(x, fixed) | (np.isnan(x) & np.isnan(fixed).any()), dtype=float)


def _jumps(node: Node) -> bool:
    if isinstance(node, Transform):
        return not node.smooth
    return isinstance(node, Chain) and not _JUMPS.isdisjoint(node.operators)


def _length(columns: list[Floats]) -> float:
    """Of their finite values."""
    finite = (x if np.isfinite(x.sum()) else x[np.isfinite(x)] for x in columns)
    return math.sqrt(sum(x @ x for x in finite))
