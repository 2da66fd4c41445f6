"""What a formula alone says of an expression: its kind of value, its unit of time, and its gaps."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from linmod.errors import LinmodError, quoted
from linmod.formula.nodes import COMPARISONS, Chain, Constant, Name, Node, Unary, Word
from linmod.io import Kind
from linmod.transforms.transform import Transform, ValueKind, constant_of, elements_of

DAY = 86_400.0
MOMENTS = ("date", "timestamp")
IN_DAYS = ("date", "days")
IN_SECONDS = ("timestamp", "seconds")

_YEAR_FIRST = re.compile(
    r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[ T](\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?)?"
)
CONDITIONS = (*COMPARISONS, "&", "|")

Columns = Mapping[str, Kind]


def quoted_moment(node: Node) -> tuple[ValueKind, float] | None:
    """What "2020-07-01" or "2020-07-01 09:30" stands for. No other order is safe to read."""
    text = node.value if isinstance(node, Constant) else None
    if not (found := isinstance(text, str) and _YEAR_FIRST.fullmatch(text)):
        return None
    year, month, day, hour, minute = (int(part or 0) for part in found.groups()[:5])
    try:
        since = datetime(year, month, day, hour, minute) - datetime(1970, 1, 1)
    except ValueError:
        return None
    if found[4] is None:
        return "date", float(since.days)
    return "timestamp", since.total_seconds() + float(found[6] or 0)


def factor_between(kind: ValueKind, others: Collection[ValueKind]) -> float:
    """What puts a value of this kind into the unit that it shares with the others."""
    return DAY if kind in IN_DAYS and any(other in IN_SECONDS for other in others) else 1.0


def _finest(kinds: Collection[ValueKind], moment: bool) -> ValueKind:
    if any(kind in IN_SECONDS for kind in kinds):
        return "timestamp" if moment else "seconds"
    if any(kind in IN_DAYS for kind in kinds):
        return "date" if moment else "days"
    return "number"


def sum_kind(left: ValueKind, operator: str, right: ValueKind) -> ValueKind:
    """A moment less a moment is a duration, and a moment with a duration is a moment."""
    moments = (left in MOMENTS) + (right in MOMENTS) * (1 if operator == "+" else -1)
    return _finest((left, right), moments == 1)


def common_kind(kinds: Collection[ValueKind]) -> ValueKind:
    """Of a value that may be any one of several."""
    if "text" in kinds:
        return "text"
    if set(kinds) == {"logical"}:
        return "logical"
    return _finest(kinds, any(kind in MOMENTS for kind in kinds))


def variable_kind(node: Node, columns: Columns) -> ValueKind:
    """Number, logical or text, for a whole variable, where every function may stand."""
    if isinstance(node, Name):
        kind: ValueKind = columns[node.name]
    elif not isinstance(node, Transform) or node.length is not None:
        kind = kind_of(node, columns)
    elif node.arranges_levels and getattr(node.operand, "arranges_levels", False):
        kind = variable_kind(node.operand, columns)
    else:
        kind = _call_kind(node, columns)
    return kind if kind in ("text", "logical") else "number"


def kind_of(node: Node, columns: Columns) -> ValueKind:
    match node:
        case Name():
            return columns[node.name]
        case Constant() | Word():
            if isinstance(node.value, bool) or is_gap(node):
                return "logical"
            return "text" if isinstance(node.value, str) else "number"
        case Unary(operator="("):
            return kind_of(node.operand, columns)
        case Unary():
            kind = _need_numbers([node.operand], node, columns)[0]
            return "logical" if node.operator == "!" else sum_kind("number", node.operator, kind)
        case Transform(length=int()):
            raise LinmodError(
                f"{quoted(node.text)} is not one value for each row. It can only be an argument, "
                "as in cut(x, c(0, 5, 10)) or C(g, Sum()), or follow %in% inside I()."
            )
        case Transform(nests=True):
            return _call_kind(node, columns)
        case Transform():
            raise LinmodError(
                f"{node.text} cannot stand inside another expression. Make it a term of its own."
            )
    assert isinstance(node, Chain)
    return _chain_kind(node, columns)


def is_gap(node: Node) -> bool:
    """Whether it is the constant NA."""
    return isinstance(node, Word) and isinstance(node.value, float) and math.isnan(node.value)


def kinds_together(nodes: Sequence[Node], columns: Columns) -> list[ValueKind]:
    """The kinds of expressions that meet. Beside a date, a quoted date is one too."""
    kinds = [kind_of(node, columns) for node in nodes]
    if not any(kind in MOMENTS for kind in kinds):
        return kinds
    moments = map(quoted_moment, nodes)
    return [moment[0] if moment else kind for moment, kind in zip(moments, kinds, strict=True)]


def membership(chain: Chain) -> tuple[Node, ...]:
    """For `x %in% c(a, b)`: x, a and b."""
    *before, values = chain.operands
    left = Chain(tuple(before), chain.operators[:-1]) if before[1:] else before[0]
    if values.inputs:
        raise LinmodError(
            f"In {quoted(chain.text)}, %in% needs fixed values on its right, as in "
            'g %in% c("a", "b"). Use == to compare two columns.'
        )
    return (left, *elements_of(values))


def _chain_kind(chain: Chain, columns: Columns) -> ValueKind:
    operators = chain.operators
    if operators[-1] in ("==", "!=", "%in%"):
        kinds_together(membership(chain) if operators[-1] == "%in%" else chain.operands, columns)
        return "logical"
    if {":", "%in%"} & set(operators):
        raise LinmodError(
            f"In {quoted(chain.text)}, : and %in% have no meaning: they join terms. "
            "Use * to multiply, == to compare, and interaction(a, b) to cross labels."
        )
    total, *kinds = _need_numbers(chain.operands, chain, columns)
    if operators[0] not in ("+", "-"):
        return "logical" if operators[0] in CONDITIONS else "number"
    for operator, kind in zip(operators, kinds, strict=True):
        total = sum_kind(total, operator, kind)
    return total


def _call_kind(call: Transform, columns: Columns) -> ValueKind:
    for name, setting in call.settings.items():
        if setting.learned and (given := call.argument(name)) and constant_of(given) is None:
            for element in elements_of(given):
                if isinstance(element, Transform) and element.length and element.passes:
                    _call_kind(element, columns)
                else:
                    _need_numbers([element], call, columns)
    if call.takes_text:
        return call.kind(kinds_together(call.operands, columns))
    return call.kind(_need_numbers(call.operands, call, columns))


def _need_numbers(nodes: Sequence[Node], whole: Node, columns: Columns) -> list[ValueKind]:
    kinds = kinds_together(nodes, columns)
    if "text" not in kinds:
        return kinds
    node = nodes[kinds.index("text")]
    if isinstance(node, Constant) and any(kind in MOMENTS for kind in kinds):
        raise not_a_date(node, whole)
    raise LinmodError(
        f"{whole.text} needs numbers, but {node.text} is text. Use it as a factor, or see "
        "how its cells were read with `linmod describe`."
    )


def not_a_date(text: Node, whole: Node) -> LinmodError:
    return LinmodError(
        f"In {whole.text}, {text.text} is not a date. Write one with the year first, as "
        '"2020-07-31" or "2020-07-31 09:30".'
    )


def check_quoted_dates(node: Node, columns: Columns) -> None:
    """A date never equals other text, so comparing them is a mistake. Old models may hold one."""
    for chain in node.walk():
        if isinstance(chain, Chain) and chain.operators[-1] in ("==", "!=", "%in%"):
            nodes = membership(chain) if chain.operators[-1] == "%in%" else chain.operands
            kinds = kinds_together(nodes, columns)
            for one, kind in zip(nodes, kinds, strict=True):
                if kind == "text" and isinstance(one, Constant) and set(kinds) & set(MOMENTS):
                    raise not_a_date(one, chain)


def fills_gaps(node: Node) -> bool:
    """Whether this call or operator can have a value where an operand has a gap.

    As in R, `is.na(x) | x > 0` is settled by either side. Without is.na, a gap stays a gap.
    """
    if isinstance(node, Chain) and node.operators[0] in ("&", "|"):
        return any(isinstance(one, Transform) and one.function == "is.na" for one in node.walk())
    if isinstance(node, Chain):
        return node.operators[-1] == "%in%"
    return isinstance(node, Transform) and node.fills_gaps


def required_columns(node: Node) -> tuple[str, ...]:
    """The columns whose every gap is a gap of the expression."""
    if isinstance(node, Name):
        return (node.name,)
    if not node.inputs or fills_gaps(node):
        return ()
    return tuple(dict.fromkeys(name for child in node.children for name in required_columns(child)))


def bounded_calls(node: Node) -> list[Transform]:
    """The calls in it that cover only some values, such as cut()."""
    return [call for call in node.walk() if isinstance(call, Transform) and call.domain]


def has_own_gaps(node: Node) -> bool:
    """Whether its gaps can be others than those of its columns."""
    if isinstance(node, Name):
        return False
    return bool(bounded_calls(node)) or any(fills_gaps(one) or is_gap(one) for one in node.walk())
