"""The tree of an expression. `text` spells a node as R would, and parses back to the same node."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import field
from decimal import Decimal
from functools import cached_property

from linmod.errors import in_backticks
from linmod.errors import quote_name as quote_name
from linmod.frozen import frozen, replace

_TIGHT = {"^", ":", "/", "%%", "%/%"}  # R prints no spaces around these

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")

Scalar = bool | float | str

# Constants with a name. As in R, a column of the same name hides one.
WORDS: dict[str, Scalar] = {
    **dict.fromkeys(("pi", "np.pi", "math.pi"), math.pi),
    **dict.fromkeys(("Inf", "np.inf"), math.inf),
    **dict.fromkeys(("NA", "np.nan"), math.nan),
    "True": True,
    "False": False,
}


def number_text(value: float) -> str:
    """The shortest digits that give the value back, in whichever notation is shorter, as in R."""
    sign, digits, exponent = Decimal(repr(value + 0.0)).normalize().as_tuple()
    fixed = format(Decimal((sign, digits, int(exponent))), "f")
    mantissa = f"{'-' * sign}{digits[0]}.{''.join(map(str, digits[1:]))}".rstrip(".")
    scientific = f"{mantissa}e{int(exponent) + len(digits) - 1:+03d}"
    return fixed if len(fixed) <= len(scientific) else scientific


class Node:
    @property
    def children(self) -> tuple[Node, ...]:
        return ()

    def rebuilt(self, change: Callable[[Node], Node]) -> Node:
        """The same node, with each child changed."""
        return self

    @property
    def width(self) -> int:
        """How many design columns its numbers fill."""
        return 1

    @cached_property
    def text(self) -> str:
        return self._spell()

    def _spell(self) -> str:
        raise NotImplementedError

    @cached_property
    def depth(self) -> int:
        return 1 + max((child.depth for child in self.children), default=0)

    def walk(self) -> Iterator[Node]:
        """Every node, each after those inside it."""
        for child in self.children:
            yield from child.walk()
        yield self

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.name for node in self.walk() if isinstance(node, Name)))

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """Its columns as the data has them: for lag(x), that is x."""
        return tuple(dict.fromkeys(node.source for node in self.walk() if isinstance(node, Name)))

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The columns of which a row needs its own value: mean(x) needs none."""
        return tuple(dict.fromkeys(name for child in self.children for name in child.inputs))


@frozen
class Name(Node):
    name: str
    backticks: bool = field(default=False, compare=False)  # kept as a model file has them

    def __post_init__(self) -> None:
        """A table may have thousands of names, so what a walk would find is filled in at once."""
        own = (self.name,)
        vars(self).update(columns=own, inputs=own, sources=(self.source,), text=self._spell())

    @property
    def source(self) -> str:
        return self.name

    def walk(self) -> Iterator[Node]:
        return iter((self,))

    def _spell(self) -> str:
        return in_backticks(self.name) if self.backticks else quote_name(self.name)


@frozen
class Word(Node):
    """A bare word that names no column: one of WORDS, or a choice such as `Sum`."""

    word: str

    @property
    def value(self) -> Scalar:
        return WORDS.get(self.word, self.word)

    def _spell(self) -> str:
        return self.word


@frozen
class Dot(Node):
    def _spell(self) -> str:
        return "."


@frozen
class Constant(Node):
    value: Scalar

    def _spell(self) -> str:
        if isinstance(self.value, bool):
            return str(self.value).upper()
        if isinstance(self.value, str):
            return '"' + re.sub(r'(["\\])', r"\\\1", self.value) + '"'
        return number_text(self.value)


@frozen
class Unary(Node):
    operator: str  # "+", "-", "!", or "(" for brackets
    operand: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.operand,)

    def rebuilt(self, change: Callable[[Node], Node]) -> Node:
        return replace(self, operand=change(self.operand))

    def _spell(self) -> str:
        return self.operator + self.operand.text + (")" if self.operator == "(" else "")


@frozen
class Chain(Node):
    """Operators of one precedence, left to right. Flat, so that a long sum is not a deep tree."""

    operands: tuple[Node, ...]
    operators: tuple[str, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.operands

    def rebuilt(self, change: Callable[[Node], Node]) -> Node:
        return replace(self, operands=tuple(map(change, self.operands)))

    @property
    def links(self) -> Iterator[tuple[str, Node]]:
        return zip(self.operators, self.operands[1:], strict=True)

    def _spell(self) -> str:
        rest = ((op if op in _TIGHT else f" {op} ") + node.text for op, node in self.links)
        return self.operands[0].text + "".join(rest)


@frozen
class Call(Node):
    """A call as it was written. What each function does is in `transforms`."""

    function: str  # our name for it
    arguments: tuple[Node, ...]
    parameters: tuple[str, ...]  # which parameter each argument fills
    named: tuple[bool, ...]  # and whether it was written with that name
    spelling: str  # the function's name as it was written, such as np.log
    implied: tuple[tuple[str, Scalar], ...] = ()  # the settings that this spelling stands for

    @property
    def children(self) -> tuple[Node, ...]:
        return self.arguments

    @property
    def crossing(self) -> tuple[Node, ...]:
        """For a call that stands for an interaction: the variables that it crosses."""
        return ()

    def rebuilt(self, change: Callable[[Node], Node]) -> Node:
        return replace(self, arguments=tuple(map(change, self.arguments)))

    def _spell(self) -> str:
        parts = zip(self.arguments, self.parameters, self.named, strict=True)
        spelled = (f"{name} = {node.text}" if named else node.text for node, name, named in parts)
        return f"{self.spelling}({', '.join(spelled)})"
