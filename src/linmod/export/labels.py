"""The functions that give or take labels."""

import functools
import itertools
import math
from collections.abc import Collection

from linmod.export.arithmetic import HUGE, Number
from linmod.export.expression import Expr, call, case, count_below, lookup, when
from linmod.export.translator import Translator, Wanted, refusal
from linmod.transforms import Transform
from linmod.transforms.cut import Cut
from linmod.transforms.factor import AsFactor
from linmod.transforms.kinds import kind_of

_CASED = range(0xB5, 0x2000)  # beyond ASCII: Latin, Greek, Cyrillic, Armenian and Georgian
_SIGMA, _FINAL_SIGMA = "\u03c3", "\u03c2"


def unchanged(rows: Translator, node: Transform, wanted: Wanted) -> Expr:
    return rows.label(node.operand, wanted)


def if_else(rows: Translator, node: Transform, wanted: Wanted) -> Expr:
    test = rows.number(node.operand).wide
    yes, no = (rows.label(branch, wanted) for branch in node.operands[1:])
    return case((test.differs(0), yes), (test.equals(0), no))


def listed(rows: Translator, node: AsFactor, wanted: Wanted) -> Expr:
    if not node.lists_levels:
        return unchanged(rows, node, wanted)
    levels, names = rows.design.learned[node.text]["levels"], node.argument("labels")
    renamed = rows.fixed.fixed_labels(names) if names else levels
    return rows.looked_up(node.operand, dict(zip(levels, renamed, strict=True)))


def unlisted(rows: Translator, node: AsFactor) -> Expr:
    return rows.label(node.operand, ()).is_known & listed(rows, node, None).is_null


def recased(rows: Translator, node: Transform, wanted: Wanted) -> Expr:
    """Databases agree on the case of ASCII alone, so each other letter is replaced by name."""
    if wanted is None:
        raise refusal(
            node, "it is compared with a column. Make the result a column, and fit on that"
        )
    name = node.function.removeprefix("to")
    text = rows.label(node.operand, {*wanted, *map(str.lower, wanted), *map(str.upper, wanted)})
    return in_case(text, name, wanted)


def in_case(text: Expr, name: str, wanted: Collection[str]) -> Expr:
    """`name` is "lower" or "upper"."""
    change = str.lower if name == "lower" else str.upper
    if text.op == "lookup":
        results = filter(None, (*text.data.values, text.data.otherwise))
        return lookup(text, {label: change(label) for label in results})
    letters = "\n".join(wanted).replace(_FINAL_SIGMA, _SIGMA)
    for letter in map(chr, _CASED):
        if change(letter) != letter and change(letter) in letters:
            text = call("replace", text, letter, change(letter))
    text = call(name, text)
    endings = {one.replace(_FINAL_SIGMA, _SIGMA): one for one in wanted if _FINAL_SIGMA in one}
    return call("coalesce", lookup(text, endings), text) if endings else text


def interaction(rows: Translator, node: Transform, wanted: Wanted) -> Expr:
    sep = node.setting("sep", ".")
    pieces = None if wanted is None else {one for text in wanted for one in _runs(text, sep)}
    parts = [rows.label(operand, pieces and sorted(pieces)) for operand in node.operands]
    return functools.reduce(lambda left, right: call("join", left, sep, right), parts)


def _runs(text: str, sep: str) -> list[str]:
    """All that a part of a joined label can be, since 1.5 holds the separator too."""
    words = text.split(sep) if sep else list(text)
    ends = itertools.combinations(range(len(words) + 1), 2)
    return [sep.join(words[start:stop]) for start, stop in ends]


def as_numeric(rows: Translator, node: Transform) -> Number:
    if kind_of(node.operand, rows.kinds) != "text":
        return rows.number(node.operand)
    if not (levels := rows.design.learned[node.text]["levels"]):
        raise refusal(node, "it reads numbers from text. Store them as numbers, and fit again")
    codes = {level: float(code) for code, level in enumerate(levels, 1)}
    return Number(rows.looked_up(node.operand, codes))


def interval(rows: Translator, node: Cut) -> Number:
    x, right = rows.number(node.operand).wide, node.setting("right", True)
    breaks = [math.copysign(min(abs(one), HUGE), one) for one in node.breaks(rows.fixed)]
    closed = node.setting("include.lowest", False)
    above = x >= breaks[0] if closed or not right else x > breaks[0]
    below = x <= breaks[-1] if closed or right else x < breaks[-1]
    return Number(when(above & below, count_below(x, breaks[1:-1], inclusive=not right) + 1))


def interval_name(rows: Translator, node: Cut, wanted: Wanted) -> Expr:
    given = node.argument("labels")
    names = rows.fixed.fixed_labels(given) if given else node.declared_levels(rows.fixed)
    return lookup(interval(rows, node).value, {float(at): one for at, one in enumerate(names, 1)})


def beyond_breaks(rows: Translator, node: Cut) -> Expr:
    return rows.number(node.operand).wide.is_known & interval(rows, node).value.is_null
