"""Formula text to a tree of transforms: how a call is matched to one, and a word to a column."""

from collections.abc import Collection, Sequence

from linmod.errors import LinmodError, quoted, suggestion
from linmod.formula import grammar
from linmod.formula.nodes import Constant, Name, Node, Word
from linmod.frozen import replace
from linmod.transforms.table import PREFIXES, SPELLINGS, TRANSFORMS, Spelling, hint_for
from linmod.transforms.transform import ANY_NUMBER, FLAG, Setting, Transform, constant_of

Arguments = Sequence[tuple[str | None, Node]]

_FLAGS: dict[Node, bool] = {
    Name("T"): True,
    Name("F"): False,
    Word("True"): True,
    Word("False"): False,
}
# For a call with too many arguments.
_MEANT = {
    "min": "For the least in each row, write pmin(a, b).",
    "max": "For the greatest in each row, write pmax(a, b).",
    "mean": "For the mean in each row, write I((a + b) / 2).",
    "poly": "For two columns, write poly(a, 2) * poly(b, 2).",
}


def parse_formula(text: str) -> grammar.Formula:
    return grammar.parse(text, _bind)


def parse_term(text: str) -> Node:
    return grammar.parse_expression(text, _bind)


def parse_saved(text: str, columns: Collection[str]) -> Node:
    """An expression of a model file, which keeps its meaning and its spelling."""
    return with_columns(grammar.parse_expression(text, _bind, saved=True), columns)


def with_columns(node: Node, columns: Collection[str]) -> Node:
    """With each word such as pi as a column, where there is one. Fixed settings stay fixed."""
    if isinstance(node, Word):
        return Name(node.word) if node.word in columns else node
    if not isinstance(node, Transform):
        return node.rebuilt(lambda child: with_columns(child, columns))
    if node.length is not None and not node.passes:  # a vector's own words are constants
        return node.rebuilt(lambda one: one if _fixed(one) else with_columns(one, columns))
    arguments = (
        one if name in node.settings and _fixed(one) else with_columns(one, columns)
        for name, one in zip(node.parameters, node.arguments, strict=True)
    )
    return replace(node, arguments=tuple(arguments))


def _fixed(node: Node) -> bool:
    return constant_of(node) is not None


def _bind(written: str, arguments: Arguments) -> Node:
    if written == "Q":
        return _quoted_name(arguments)
    name = written
    for prefix, reading in PREFIXES.items():
        if written.startswith(prefix):
            name = reading + written.removeprefix(prefix)
    function, implied = SPELLINGS.get(name, Spelling(name))
    if function not in TRANSFORMS:
        raise LinmodError(f"A formula cannot call {quoted(written)}. {hint_for(name)}")
    transform = TRANSFORMS[function]
    parameters = _parameters(written, function, implied, arguments)
    nodes = [
        node
        if name in transform.expressions
        else _setting(written, name, transform.settings[name], node)
        for name, (_, node) in zip(parameters, arguments, strict=True)
    ]
    named = tuple(name is not None for name, _ in arguments)
    call = transform(function, (*nodes,), (*parameters,), named, written, (*implied.items(),))
    call.check()
    return call


def _quoted_name(arguments: Arguments) -> Name:
    match arguments:
        case [(None, Constant(str(name)))] if name:
            return Name(name)
    raise LinmodError('Q() takes a column\'s name in quotes, as in Q("list price").')


def _parameters(
    written: str, function: str, implied: Collection[str], arguments: Arguments
) -> list[str]:
    """Match arguments to parameters as R does: those with names first, the rest in order."""
    expressions, settings = TRANSFORMS[function].expressions, TRANSFORMS[function].settings
    known = [name for name in (*expressions, *settings) if name not in implied or name in settings]
    given = [name for name, _ in arguments if name is not None]
    for name in given:
        if name not in known or name == ANY_NUMBER:
            hint = suggestion(name, known, "arguments")
            raise LinmodError(f"{written}() has no argument {quoted(name)}. {hint}")
    free = [name for name in known if name not in given]
    if ANY_NUMBER in free:
        free = [ANY_NUMBER] * len(arguments)
    usage = f"Write {written}({', '.join(known)})."
    if len(arguments) - len(given) > len(free) or len(set(given)) < len(given):
        raise LinmodError(f"{written}() has too many arguments. {_MEANT.get(function, usage)}")
    parameters = [name or free.pop(0) for name, _ in arguments]
    needed = (name for name in expressions if name not in TRANSFORMS[function].optional)
    required = [*needed, *(name for name, setting in settings.items() if setting.required)]
    if absent := [name for name in required if name not in (*parameters, *implied)]:
        raise LinmodError(f"{written}() lacks its argument {absent[0]}. {usage}")
    return parameters


def _setting(written: str, parameter: str, setting: Setting, node: Node) -> Node:
    if (setting is FLAG or parameter == "labels") and node in _FLAGS:
        return Constant(_FLAGS[node])
    if isinstance(node, Name) and node.name in setting.words:
        return Word(node.name)
    value = constant_of(node)
    if setting.learned and value is None and not node.inputs:
        return node
    if value is None or not setting.accepts(value):
        meant = _MEANT.get(written, "") if node.inputs or parameter == "na.rm" else ""
        raise LinmodError(
            f"In {written}(), {parameter} must be {setting.expected}, not {quoted(node.text)}. "
            f"{meant}".rstrip()
        )
    return node
