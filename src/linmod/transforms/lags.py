"""A value at an earlier time, and the change since then.

Each is its expression over earlier columns: lag(log(x), 2) is the logarithm of a column called
`lag(x, 2)`. `design/timeline.py` adds such columns to a table, and no other code knows of time.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import polars as pl

from linmod.errors import LinmodError, quote_name
from linmod.formula.nodes import Chain, Name, Node, Unary
from linmod.frozen import frozen
from linmod.transforms.evaluator import Evaluator
from linmod.transforms.transform import Setting, Transform, ValueKind, whole_number

MOST_STEPS = 100_000
_STEPS = Setting(
    whole_number(MOST_STEPS),
    f"one whole number of steps back, from 1 to {MOST_STEPS:,} (a term for each lag, and no leads)",
)


@frozen(kw_only=True)
class Earlier(Name):
    """A column of the data, some steps back in time."""

    column: str
    steps: int

    @classmethod
    def of(cls, column: str, steps: int) -> "Earlier":
        name = f"lag({quote_name(column)}{f', {steps}' if steps > 1 else ''})"
        return cls(name, column=column, steps=steps)

    @property
    def source(self) -> str:
        return self.column

    def _spell(self) -> str:
        return self.name


def earlier_columns(nodes: Iterable[Node]) -> dict[str, Earlier]:
    return {one.name: one for node in nodes for one in node.walk() if isinstance(one, Earlier)}


def _shifted(node: Node, steps: int) -> Node:
    if isinstance(node, Name):
        return Earlier.of(node.source, steps + (node.steps if isinstance(node, Earlier) else 0))
    return node.rebuilt(lambda child: _shifted(child, steps)) if node.inputs else node


class Lag(Transform):
    settings: ClassVar[Mapping[str, Setting]] = {"k": _STEPS}
    takes_text = True

    @property
    def now(self) -> Node:
        return self.arguments[self.parameters.index("x")]

    @property
    def then(self) -> Node:
        (parameter,) = self.settings
        return _shifted(self.now, int(self.setting(parameter, 1)))

    @cached_property
    def operands(self) -> tuple[Node, ...]:
        return (self.then,)

    @property
    def children(self) -> tuple[Node, ...]:
        return self.operands

    def check(self) -> None:
        if not self.now.inputs:
            raise LinmodError(f"{self.text} needs a column, as in {self.function}(x).")
        calls = [one for one in self.now.walk() if isinstance(one, Transform) and one.inputs]
        for call in calls:
            if call.passes or not call.nests:
                raise LinmodError(
                    f"{call.function}() learns from all the rows, so it cannot stand inside "
                    f"{self.text}. Put it outside, as in {call.function}({self.function}(x))."
                )
        if sum(1 for _ in self.walk()) > 1_000:  # each diff() doubles them
            raise LinmodError(
                "The differences nest too deep. Compute them as a column of the data."
            )

    def kind(self, operands: Sequence[ValueKind]) -> ValueKind:
        return operands[0]

    def value(self, rows: Evaluator) -> Any:
        return rows.value(self.operand)

    def labels(self, rows: Evaluator) -> pl.Series:
        return rows.label(self.operand)

    def declared_levels(self, rows: Evaluator) -> Sequence[str]:
        return rows.declared_levels(self.operand)


class Diff(Lag):
    settings: ClassVar[Mapping[str, Setting]] = {"lag": _STEPS}

    @cached_property
    def operands(self) -> tuple[Node, ...]:
        sides = (
            Unary("(", one) if isinstance(one, Chain) else one for one in (self.now, self.then)
        )
        return (Chain(tuple(sides), ("-",)),)
