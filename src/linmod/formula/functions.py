"""The functions that a formula may call, and the arguments that each takes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from linmod import limits
from linmod.errors import LinmodError, quoted, suggestion
from linmod.formula.nodes import Call, Constant, Name, Node


class _Setting(NamedTuple):
    accepts: Callable[[Any], bool]
    expected: str
    required: bool = False


def _whole(most: int) -> Callable[[Any], bool]:
    return lambda value: type(value) is float and value.is_integer() and 1 <= value <= most


_FLAG = _Setting(lambda value: isinstance(value, bool), "TRUE or FALSE")
_BASE = _Setting(lambda value: type(value) is float and value > 1, "a number above 1")
_DEGREE = _Setting(_whole(limits.POLY_DEGREE), f"a whole number from 1 to {limits.POLY_DEGREE}")

# Each takes x, then these settings.
FUNCTIONS: dict[str, dict[str, _Setting]] = {
    "I": {},
    "log": {"base": _BASE},
    "log2": {},
    "log10": {},
    "log1p": {},
    "exp": {},
    "sqrt": {},
    "abs": {},
    "scale": {"center": _FLAG, "scale": _FLAG},
    "poly": {"degree": _DEGREE, "raw": _FLAG},
    "factor": {},
    "relevel": {"ref": _Setting(lambda _: True, 'a level, such as "Bad"', required=True)},
    "lump": {"n": _Setting(_whole(2**53), "a whole number of rows", required=True)},
    "offset": {},
    "mean": {"na.rm": _FLAG},
    "tolower": {},
}
_OTHER_SPELLINGS = {"C": "factor", "as.factor": "factor", "ln": "log"}


def bind(function: str, arguments: Sequence[tuple[str | None, Node]]) -> Call:
    """Match arguments to parameters as R does: those with names first, the rest in order."""
    if function not in FUNCTIONS:
        hint = suggestion(_OTHER_SPELLINGS.get(function, function), FUNCTIONS, "functions")
        raise LinmodError(f"A formula cannot call {quoted(function)}. {hint}")
    settings = FUNCTIONS[function]
    known = ["x", *settings]
    given = [name for name, _ in arguments if name is not None]
    for name in given:
        if name not in known:
            hint = suggestion(name, known, "arguments")
            raise LinmodError(f"{function}() has no argument {quoted(name)}. {hint}")
    free = [name for name in known if name not in given]
    required = ["x", *(name for name, setting in settings.items() if setting.required)]
    usage = f"Write {function}({', '.join(known)})."
    if len(arguments) > len(known) or len(set(given)) < len(given):
        raise LinmodError(f"{function}() has too many arguments. {usage}")
    parameters = [name or free.pop(0) for name, _ in arguments]
    if absent := [name for name in required if name not in parameters]:
        raise LinmodError(f"{function}() lacks its argument {absent[0]}. {usage}")
    nodes = [
        node if name == "x" else _constant(function, name, node)
        for name, (_, node) in zip(parameters, arguments, strict=True)
    ]
    named = tuple(name is not None for name, _ in arguments)
    return Call(function, tuple(nodes), tuple(parameters), named)


def _constant(function: str, parameter: str, node: Node) -> Constant:
    setting = FUNCTIONS[function][parameter]
    if setting is _FLAG and node in (Name("T"), Name("F")):
        return Constant(node == Name("T"))
    if not isinstance(node, Constant) or not setting.accepts(node.value):
        raise LinmodError(
            f"In {function}(), {parameter} must be {setting.expected}, not {quoted(node.text)}."
        )
    return node
