"""How each function of a formula is exported. One that has no line here is refused by name."""

import functools
import itertools
import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from linmod.arrays import Floats
from linmod.export import arithmetic
from linmod.export.arithmetic import HUGE, Number, chosen, floor, power, rising
from linmod.export.expression import (
    FALSE,
    NULL,
    ONE,
    TRUE,
    ZERO,
    Expr,
    all_of,
    call,
    case,
    constant,
    count_below,
    first_known,
    lookup,
    when,
)
from linmod.export.translator import Rule, Translator, Wanted, refusal, truth
from linmod.formula.nodes import Constant, Node
from linmod.transforms import Transform
from linmod.transforms.calendar import Fourier
from linmod.transforms.cut import Cut
from linmod.transforms.dates import SECONDS_IN
from linmod.transforms.elementwise import Log
from linmod.transforms.factor import AsFactor
from linmod.transforms.kinds import DAY, MOMENTS, factor_between, kind_of, quoted_moment
from linmod.transforms.poly import Poly, spread_about
from linmod.transforms.splines import Curve, NaturalSpline, Spline

_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # of the years 1 to 9999
_CASED = range(0xB5, 0x2000)  # beyond ASCII: Latin, Greek, Cyrillic, Armenian and Georgian
_SIGMA, _FINAL_SIGMA = "\u03c3", "\u03c2"
_SMALL = 1e-4  # below this, three terms of a series beat log(1 + x) and exp(x) - 1


def _seconds(rows: Translator, node: Node) -> Expr:
    kind = kind_of(node, rows.kinds)
    seconds = rows.number(node).value * factor_between(kind, ["seconds"])
    if kind == "date":  # a time of day is a fraction of it, which has been rounded
        seconds = seconds + 5e-7
    return when((seconds >= _FIRST_DAY * DAY) & (seconds < (_LAST_DAY + 1) * DAY), seconds)


def _cycle(count: Expr, length: int) -> Expr:
    return count - floor(count / length) * length


def date_part(rows: Translator, node: Transform) -> Number:
    seconds = _seconds(rows, node.operand)
    days = floor(seconds / DAY)
    match node.function:
        case "hour":
            return Number(_cycle(floor(seconds / 3600), 24))
        case "minute":
            return Number(_cycle(floor(seconds / 60), 60))
        case "wday":  # 1970 began on a Thursday, the fourth day from Monday
            return Number(_cycle(days + (4 - node.setting("week_start", 7)), 7) + 1)
        case "week":
            return Number(floor((call("yday", days) + 6) / 7))
        case "isoweek":
            thursday = floor(days - _cycle(days + 3, 7) + 3)
            return Number(floor((call("yday", thursday) + 6) / 7))
        case "quarter":
            return Number(floor((call("month", days) + 2) / 3))
    return Number(call(node.function, days))


def waves(rows: Translator, node: Fourier) -> list[Number]:
    cycles = rows.number(node.operand).value / node.length_in(rows.kinds)
    angle, counts = _cycle(cycles, 1) * (2 * math.pi), range(1, node.width // 2 + 1)
    return [Number(call(wave, angle * k)) for k in counts for wave in ("sin", "cos")]


def date_label(rows: Translator, node: Transform, wanted: Wanted) -> Expr:
    names = enumerate(node.declared_levels(rows.fixed), 1)
    return lookup(date_part(rows, node).value, {float(number): text for number, text in names})


def as_date(rows: Translator, node: Transform) -> Number:
    kind = kind_of(node.operand, rows.kinds)
    if origin := quoted_moment(Constant(node.setting("origin", ""))):
        start = origin[1] / (DAY if origin[0] == "timestamp" else 1)
        return rising(lambda x: floor(x + start), rows.number(node.operand))
    if kind not in MOMENTS:
        raise refusal(
            node, "it reads dates from text or digits. Store them as dates, and fit again"
        )
    unit = DAY if kind == "timestamp" else 1
    return rising(lambda x: floor(x / unit), rows.number(node.operand))


# PostgreSQL takes these names for fixed offsets, without summer time.
_PLACES = {
    "CET": "Europe/Brussels",
    "MET": "Europe/Brussels",
    "EET": "Europe/Athens",
    "WET": "Europe/Lisbon",
}


def in_zone(rows: Translator, node: Transform) -> Number:
    seconds = _seconds(rows, node.operand)
    zone = node.setting("tzone", "")
    return Number(call("with_tz", seconds, _PLACES.get(zone, zone), data=node.text))


def time_between(rows: Translator, node: Transform) -> Number:
    later, earlier, _ = rows.in_one_unit([*node.operands, Constant("1970-01-01 00:00")])
    return Number((later.value - earlier.value) / SECONDS_IN[node.setting("units", "")])


def poly(rows: Translator, node: Poly) -> list[Number]:
    """By the recurrence in transforms/poly.py, since the powers' own coefficients lose digits."""
    x = rows.number(node.operand)
    if not node.passes:
        return [power(x, Number.of(degree)) for degree in range(1, node.width + 1)]
    learned = rows.design.learned[node.text]
    z, columns = x.value - learned["mean"], []
    before, current, last = ZERO, ONE, 0.0
    for centre, spread in zip(learned["centres"], learned["spreads"], strict=False):
        step = (z - centre) * current - before * last
        before, current, last = current, step / spread, spread
        columns.append(Number(current / math.sqrt(learned["count"])))
    return columns


def pieces(rows: Translator, node: Curve) -> list[Number]:
    learned = rows.design.learned[node.text]
    x = first_known(rows.number(node.operand).wide, constant(learned["gap"]))
    return [
        Number(case((x <= start, 0), (x >= end, end - start), otherwise=x - start))
        if start < end
        else Number(case((x >= start, 0), (x <= end, start - end), otherwise=constant(start) - x))
        for start, end in node.pieces(learned)
    ]


def spline(rows: Translator, node: Spline, weights: Floats) -> Expr:
    """A polynomial for each stretch between knots, in the distance from the stretch's start."""
    learned = rows.design.learned[node.text]
    (low, high), curves = learned["boundary"], node.curves(learned)
    starts = np.unique(curves.t)[:-1]
    natural = isinstance(node, NaturalSpline)
    if natural:
        starts = np.array([0.0, *starts, 1.0])
    orders = range(node.degree + 1)
    taylor = np.array([curves(starts, nu=k) @ weights / math.factorial(k) for k in orders])
    if natural:  # straight beyond its ends
        taylor[2:, [0, -1]] = 0.0
    position = (rows.number(node.operand).value - low) / (high - low)
    stretch = count_below(position, starts[1:].tolist(), inclusive=True)

    def by_stretch(values: Floats) -> Expr:
        return lookup(stretch, {float(at): one for at, one in enumerate(values.tolist())}, 0.0)

    distance, value = position - by_stretch(starts), by_stretch(taylor[-1])
    for coefficients in taylor[-2::-1]:
        value = value * distance + by_stretch(coefficients)
    return value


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


def _of_x(function: Callable[[Number], Number]) -> Rule:
    return Rule(lambda rows, node: function(rows.number(node.operand)))


def _rising(function: Callable[[Expr], Expr]) -> Rule:
    return _of_x(functools.partial(rising, function))


def _periodic(name: str) -> Rule:
    return _of_x(lambda x: Number(call(name, x.value), extreme=x.extreme))


def _inverse(name: str) -> Rule:
    return _of_x(lambda x: Number(call(name, when(abs(x.value) <= 1, x.value)), extreme=x.extreme))


def _levelling(name: str) -> Rule:
    return _of_x(lambda x: Number(call(name, x.wide), extreme=x.extreme))


def _log(x: Number, base: float) -> Number:
    natural = arithmetic.log(x)
    if base == math.e:
        return natural
    ratio = natural.value / math.log(base)
    if base in (2, 10):  # log10(1000) is exactly 3, which floor() would show
        whole = floor(ratio + 0.5)
        ratio = case((call("power", base, whole).equals(x.value), whole), otherwise=ratio)
    return Number(ratio, natural.infinite)


def _any_log(rows: Translator, node: Log) -> Number:
    return _log(rows.number(node.operand), node.base)


def _near_zero(x: Number, plain: Number, second: float, third: float) -> Number:
    small = when(abs(x.value) < _SMALL, x.value)
    series = small * (small * (small * third + second) + 1)
    return Number(first_known(series, plain.value), plain.infinite, plain.extreme or x.extreme)


def _log1p(x: Number) -> Number:
    return _near_zero(x, arithmetic.log(arithmetic.add(x, Number.of(1))), -1 / 2, 1 / 3)


def _expm1(x: Number) -> Number:
    return _near_zero(x, arithmetic.subtract(arithmetic.exp(x), Number.of(1)), 1 / 2, 1 / 6)


def _round(rows: Translator, node: Transform) -> Number:
    x, scale = rows.number(node.operand), 10.0 ** node.setting("digits", 0)
    size = abs(when(abs(x.value) < 1e15 / scale, x.value))
    steps = floor(size * scale)
    down, up = steps / scale, arithmetic.ceiling(size * scale) / scale
    # Taking nearly half a step from both distances is exact near a tie, and lets a spreadsheet,
    # which compares fifteen digits, tell them apart.
    most = 0.499999 / scale
    below, above = size - down - most, up - size - most
    even = (steps / 2).equals(floor(steps / 2))
    nearest = case(((below < above) | (below.equals(above) & even), down), otherwise=up)
    return Number(first_known(nearest * arithmetic.sign(x.value), x.value), x.infinite, x.extreme)


def _power(rows: Translator, node: Transform) -> Number:
    given = node.argument("exponent")
    exponent = rows.number(given) if given else Number.of(node.setting("exponent", None))
    return arithmetic.power(rows.number(node.operand), exponent)


def _scale(rows: Translator, node: Transform) -> Number:
    learned = rows.design.learned[node.text]
    centre = learned["mean"] if node.setting("center", True) else 0.0
    spread = spread_about(learned, centre, node.setting("ddof", 1)) if learned["spreads"] else 1.0
    centred = arithmetic.subtract(rows.number(node.operand), Number.of(centre))
    return arithmetic.divide(centred, Number.of(spread))


def _if_else(rows: Translator, node: Transform) -> Number:
    test, (yes, no) = rows.number(node.operand).wide, rows.in_one_unit(node.operands[1:])
    return chosen((test.differs(0), yes), (test.equals(0), no))


def _gap_of_branch(rows: Translator, node: Transform) -> Expr:
    test, (in_test, in_yes, in_no) = rows.number(node.operand).wide, map(rows.gap, node.operands)
    return in_test | (test.differs(0) & in_yes) | (test.equals(0) & in_no)


def _extreme(rows: Translator, node: Transform) -> Number:
    pick = arithmetic.lesser if node.function == "pmin" else arithmetic.greater
    values = rows.in_one_unit(node.operands)
    best, extreme = values[0].wide, any(x.extreme for x in values)
    for x in values[1:]:
        either = first_known(best, x.wide) if node.fills_gaps else NULL
        best = first_known(pick(best, x.wide), either)
    finite = all(x.infinite is NULL for x in values)
    return Number(best, extreme=extreme) if finite else Number.from_wide(best, extreme)


def _is_missing(rows: Translator, node: Transform) -> Number:
    x = node.operand
    value = rows.label(x, ()) if kind_of(x, rows.kinds) == "text" else rows.number(x).wide
    return truth(value.is_null, TRUE)


def _as_integer(rows: Translator, node: Transform) -> Number:
    return rising(arithmetic.truncated, as_numeric(rows, node))


def _gap_of_all(rows: Translator, node: Any) -> Expr:
    return all_of(map(rows.gap, node.operands))


_AS_IS = _of_x(lambda x: x)
_FIXED = Rule()  # the same in every row, so its value is written out
_LABELS = Rule(label=unchanged)
_LISTED = Rule(label=listed, outside=unlisted)
_PART = Rule(date_part, date_label)

RULES: dict[str, Rule] = {
    "I": _AS_IS,
    "offset": _AS_IS,
    "log": Rule(_any_log),
    "log2": _of_x(lambda x: _log(x, 2)),
    "log10": _of_x(lambda x: _log(x, 10)),
    "log1p": _of_x(_log1p),
    "exp": _of_x(arithmetic.exp),
    "expm1": _of_x(_expm1),
    "sqrt": _of_x(arithmetic.sqrt),
    "abs": _of_x(arithmetic.absolute),
    "sin": _periodic("sin"),
    "cos": _periodic("cos"),
    "tan": _periodic("tan"),
    "asin": _inverse("asin"),
    "acos": _inverse("acos"),
    "atan": _levelling("atan"),
    "tanh": _levelling("tanh"),
    "asinh": _rising(lambda x: call("asinh", x)),
    "floor": _rising(floor),
    "ceiling": _rising(arithmetic.ceiling),
    "trunc": _rising(arithmetic.truncated),
    "sign": _of_x(lambda x: Number(arithmetic.sign(x.wide))),
    "round": Rule(_round),
    "pow": Rule(_power),
    "ifelse": Rule(_if_else, if_else, gap=_gap_of_branch),
    "pmin": Rule(_extreme, gap=_gap_of_all),
    "pmax": Rule(_extreme, gap=_gap_of_all),
    "is.na": Rule(_is_missing, gap=lambda rows, node: FALSE),
    "poly": Rule(columns=poly),
    "ns": Rule(curve=spline),
    "bs": Rule(curve=spline),
    **dict.fromkeys(("curve", "ramp"), Rule(columns=pieces, gap=lambda rows, node: FALSE)),
    "cut": Rule(interval, interval_name, outside=beyond_breaks),
    "scale": Rule(_scale),
    **dict.fromkeys(("mean", "sd", "quantile", "median", "min", "max", "range"), _FIXED),
    **dict.fromkeys(("c", "seq", "Treatment", "Sum", "Helmert"), _FIXED),
    "factor": _LISTED,
    "C": _LISTED,
    "relevel": _LABELS,
    "lump": _LABELS,
    "among": _LABELS,
    "i": _LABELS,
    "as.character": _LABELS,
    "tolower": Rule(label=recased),
    "toupper": Rule(label=recased),
    "interaction": Rule(label=interaction),
    "as.numeric": Rule(as_numeric),
    "as.integer": Rule(_as_integer),
    "as.Date": Rule(as_date),
    "with_tz": Rule(in_zone),
    "difftime": Rule(time_between),
    **dict.fromkeys(("year", "quarter", "month", "day", "wday", "yday", "hour", "minute"), _PART),
    **dict.fromkeys(("week", "isoweek"), _PART),
    "fourier": Rule(columns=waves),
}

REFUSED = {
    "holiday": "its dates come from a library. Add them to the table as a column, and fit on that",
    "tidy": "its rules for spelling are linmod's own. Mend the labels, or use tolower()",
    **dict.fromkeys(
        ("lag", "diff"),
        "an export predicts each row from that row alone. Add the earlier value to the table as a "
        "column, and fit on that",
    ),
}


def rule_of(node: Transform) -> Rule:
    if node.function not in RULES:
        unknown = f"{node.function}() has no translation. Make it a column, and fit on that"
        raise refusal(node, REFUSED.get(node.function, unknown))
    return RULES[node.function]
