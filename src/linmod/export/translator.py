"""A formula's expression in the language of `expression`. It mirrors transforms/evaluator.py."""

from __future__ import annotations

import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from linmod.arrays import Floats
from linmod.design import Design
from linmod.errors import LinmodError
from linmod.export import arithmetic
from linmod.export.arithmetic import HUGE, OPERATORS, Number
from linmod.export.expression import (
    FALSE,
    NULL,
    TRUE,
    Expr,
    among,
    any_of,
    call,
    case,
    constant,
    lookup,
    make,
)
from linmod.formula.nodes import COMPARISONS, Chain, Constant, Name, Node, Unary
from linmod.io import ReadOptions
from linmod.io.screening import CLOCK
from linmod.transforms import Transform
from linmod.transforms.evaluator import one_row
from linmod.transforms.kinds import (
    DAY,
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

T = TypeVar("T")

# The labels that the caller tells apart, or None for all. A number's label is written only for
# these, since no two programs spell numbers alike.
Wanted = Collection[str] | None

_UNLISTED = "(another number)"
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "=": "<>", "<>": "="}


class Rule(NamedTuple):
    """How a function is exported. Each part is given the translator and the call."""

    number: Callable[[Translator, Any], Number] | None = None
    label: Callable[[Translator, Any, Wanted], Expr] | None = None
    columns: Callable[[Translator, Any], list[Number]] | None = None
    curve: Callable[[Translator, Any, Floats], Expr] | None = None  # a weighted sum of its columns
    gap: Callable[[Translator, Any], Expr] | None = None  # where it fills gaps
    outside: Callable[[Translator, Any], Expr] | None = None  # where it has a domain


def refusal(node: Node, reason: str) -> LinmodError:
    return LinmodError(f"{node.text} cannot be exported: {reason}.")


def durations(design: Design, options: ReadOptions) -> set[str]:
    """The columns whose numbers are seconds, as of a time of day."""
    return {*design.durations, *(unit.column for unit in options.units if unit.symbol in CLOCK)}


def truth(yes: Expr, no: Expr) -> Number:
    return Number(case((yes, 1), (no, 0)))


def spellings(table: Mapping[str, T]) -> dict[str, T]:
    """Also with accents as letters of their own, which linmod joins as it reads."""
    return {**{unicodedata.normalize("NFD", key): value for key, value in table.items()}, **table}


class Translator:
    def __init__(
        self, design: Design, options: ReadOptions, rule_of: Callable[[Transform], Rule]
    ) -> None:
        self.design, self.kinds, self.rule_of = design, design.kinds, rule_of
        self.fixed = design.evaluator(one_row())  # for what is the same in every row
        self._options, self._durations = options, durations(design, options)
        self._numbers: dict[Node, Number] = {}

    # The table's columns

    def _column(self, name: str) -> Expr:
        kind = self.kinds[name]
        reading: str = "duration" if name in self._durations else kind
        reading = f"local {kind}" if name in self.design.local_times else reading
        cell = make(f"read {reading}", data=name)
        if kind == "text":
            truths = self.design.truths.get(name, {})
            meant = {
                label: [text for text in truths if truths[text] == label]
                for label in truths.values()
            }
            cell = case(
                *((among(cell, texts), label) for label, texts in meant.items()), otherwise=cell
            )
            factors = self.design.factors.values()
            levels = {level for one in factors if name in one.node.inputs for level in one.levels}
            codes: list[Any] = [text for text in self._options.missing if text not in levels]
        else:
            codes = self._options.missing_numbers if kind in ("number", "logical") else []
            codes = [code for code in codes if math.isfinite(code)]
        if kind in ("date", "timestamp"):
            moments = filter(None, (quoted_moment(Constant(text)) for text in self._options.na))
            unit = {"date": DAY, "timestamp": 1.0}
            codes = [count * unit[own] / unit[kind] for own, count in moments]
        return case((among(cell, codes), None), otherwise=cell)

    # Gaps

    def gap(self, node: Node) -> Expr:
        """Whether it is missing, as opposed to undefined like log(-1)."""
        if isinstance(node, Name):
            return self._column(node.name).is_null
        if not node.inputs:
            return TRUE if is_gap(node) else FALSE
        if isinstance(node, Transform) and node.fills_gaps:
            own = self.rule_of(node).gap
            assert own
            return own(self, node)
        gaps = any_of(map(self.gap, node.children))
        if isinstance(node, Transform) and node.domain:
            return gaps | self._outside(node)
        return gaps & self.number(node).wide.is_null if fills_gaps(node) else gaps

    def outside(self, node: Node) -> Expr:
        """Whether it has a gap because a call in it does not cover the row's value."""
        calls = [one for one in bounded_calls(node) if set(one.inputs) <= set(node.inputs)]
        return any_of(map(self._outside, calls)) & self.gap(node)

    def _outside(self, node: Transform) -> Expr:
        own = self.rule_of(node).outside
        assert own
        return own(self, node)

    # Labels

    def label(self, node: Node, wanted: Wanted) -> Expr:
        if not node.inputs:
            return constant(self.fixed.label(node)[0])
        match node:
            case Unary(operator="(") | Transform(function="I"):
                return self.label(node.operand, wanted)
            case Transform() if variable_kind(node, self.kinds) == "text":
                own = self.rule_of(node).label
                assert own
                return own(self, node, wanted)
            case Name() if self.kinds[node.name] == "text":
                return self._column(node.name)
        x, kind = self.number(node).value, kind_of(node, self.kinds)
        if kind == "logical":
            return lookup(x, {0.0: "FALSE"}, "TRUE")
        if wanted is None:
            raise refusal(node, "its numbers are used as text. Compare numbers with numbers")
        if kind in ("date", "timestamp") and not isinstance(node, Chain | Unary):
            moments = {text: quoted_moment(Constant(text)) for text in wanted}
            keys = {one[1]: text for text, one in moments.items() if one and one[0] == kind}
            if kind == "date":
                return lookup(arithmetic.floor(x), keys, _UNLISTED)
            return lookup(x, keys, _UNLISTED, [5e-7] * len(keys))
        keys = {number: text for text in wanted if (number := _labelled(text)) is not None}
        # A column of single precision holds 0.1 as 0.10000000149.
        singles = Counter(float(np.float32(number)) for number in keys if abs(number) < 1e38)
        for number, text in list(keys.items()):
            if (
                "." in text
                and abs(number) < 1e38
                and singles[single := float(np.float32(number))] == 1
            ):
                keys.setdefault(single, text)
        return lookup(x, keys, _UNLISTED, list(map(_margin, keys)))

    def looked_up(self, node: Node, table: Mapping[str, Any], otherwise: Any = None) -> Expr:
        """The table's value for its label."""
        label = self.label(node, table)
        return lookup(label, spellings(table), otherwise)

    # Numbers

    def in_one_unit(self, nodes: Sequence[Node]) -> list[Number]:
        kinds = kinds_together(nodes, self.kinds)
        pairs = zip(nodes, kinds, strict=True)
        return [_scaled(self.number(node), factor_between(kind, kinds)) for node, kind in pairs]

    def number(self, node: Node) -> Number:
        if node not in self._numbers:
            self._numbers[node] = self._number(node)
        return self._numbers[node]

    def _number(self, node: Node) -> Number:
        if not node.inputs:
            with np.errstate(all="ignore"):
                return Number.of(float(np.ravel(self.fixed.value(node))[0]))
        match node:
            case Name():
                cell = self._column(node.name)
                return Number.from_wide(cell) if self.kinds[node.name] == "number" else Number(cell)
            case Unary(operator="!"):
                x = self.number(node.operand).wide
                return truth(x.equals(0), x.differs(0))
            case Unary():
                value = self.number(node.operand)
                return arithmetic.negative(value) if node.operator == "-" else value
            case Chain(operators=(*_, "%in%")):
                return self._is_among(node)
            case Chain(operators=(operator,)) if operator in COMPARISONS:
                return self._compared(operator, *node.operands)
            case Chain(operators=("+" | "-", *_)):
                return self._sum(node)
            case Chain():
                total = self.number(node.operands[0])
                for operator, operand in node.links:
                    total = _applied(operator, total, self.number(operand), fills_gaps(node))
                return total
        assert isinstance(node, Transform)
        own = self.rule_of(node).number
        assert own
        return own(self, node)

    def _sum(self, chain: Chain) -> Number:
        kind, *kinds = kinds_together(chain.operands, self.kinds)
        total = self.number(chain.operands[0])
        for (operator, operand), other in zip(chain.links, kinds, strict=True):
            left = _scaled(total, factor_between(kind, [other]))
            right = _scaled(self.number(operand), factor_between(other, [kind]))
            total, kind = OPERATORS[operator](left, right), sum_kind(kind, operator, other)
        return total

    def _compared(self, operator: str, left: Node, right: Node) -> Number:
        kinds = kinds_together([left, right], self.kinds)
        if "text" in kinds:
            same, left, right = float(operator == "=="), *sorted((left, right), key=_is_fixed)
            if _is_fixed(right):
                text = self.fixed.label(right)[0]
                return Number(
                    NULL if text is None else self.looked_up(left, {text: same}, 1 - same)
                )
            a, b = self.label(left, None), self.label(right, None)
            return Number(case((call("same", a, b), same), (a.is_known & b.is_known, 1 - same)))
        values = self.in_one_unit([left, right])
        if kinds == ["date", "date"] and (quoted_moment(left) or quoted_moment(right)):
            values = [arithmetic.rising(arithmetic.floor, value) for value in values]
        return _applied(operator, values[0], values[1], settles=False)

    def _is_among(self, chain: Chain) -> Number:
        nodes = membership(chain)
        listed: list[Any]
        if "text" in kinds_together(nodes, self.kinds):
            listed = self.fixed.fixed_labels(chain.operands[-1])
            known = list(spellings({text: 0 for text in listed if text is not None}))
            x = self.label(nodes[0], known)
        else:
            x, *values = (value.wide for value in self.in_one_unit(nodes))
            listed = [value.data for value in values]
            known = [value for value in listed if value is not None]
        return truth(among(x, known) | (x.is_null if None in listed else FALSE), TRUE)


def _is_fixed(node: Node) -> bool:
    return not node.inputs


def _scaled(x: Number, factor: float) -> Number:
    return x if factor == 1 else Number(x.value * factor, x.infinite, x.extreme)


def _applied(operator: str, left: Number, right: Number, settles: bool) -> Number:
    """With `settles`, one side of & or | can decide though the other is missing."""
    if operator in OPERATORS:
        return OPERATORS[operator](left, right)
    a, b = left.wide, right.wide
    if operator in COMPARISONS:
        op = {"==": "=", "!=": "<>"}.get(operator, operator)
        return truth(call(op, a, b), call(_OPPOSITES[op], a, b))
    known = TRUE if settles else a.is_known & b.is_known
    if operator == "&":
        return truth(a.differs(0) & b.differs(0), known & (a.equals(0) | b.equals(0)))
    return truth(known & (a.differs(0) | b.differs(0)), a.equals(0) & b.equals(0))


def _labelled(text: str) -> float | None:
    """The number that has this label, if one has."""
    try:
        number = float(text) + 0.0
    except ValueError:
        return None
    return number if abs(number) < HUGE and text in (f"{number:.0f}", f"{number:.15g}") else None


def _margin(number: float) -> float:
    """A label has fifteen digits, but a whole number all of its own."""
    if not number or 1e15 <= abs(number) <= 2**63:
        return 0.0
    return 5.0 * 10.0 ** (math.floor(math.log10(abs(number))) - 15)
