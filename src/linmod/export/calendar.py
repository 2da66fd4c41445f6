"""The functions of dates, which count days since 1970, and of timestamps, which count seconds."""

from linmod.export.arithmetic import Number, floor, rising
from linmod.export.expression import Expr, call, lookup, when
from linmod.export.translator import Translator, Wanted, refusal
from linmod.formula.nodes import Constant, Node
from linmod.transforms import Transform
from linmod.transforms.dates import SECONDS_IN
from linmod.transforms.kinds import kind_of
from linmod.transforms.time_units import DAY, MOMENTS, factor_between, quoted_moment

_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # of the years 1 to 9999


def _seconds(rows: Translator, node: Node) -> Expr:
    kind = kind_of(node, rows.kinds)
    seconds = rows.number(node).value * factor_between(kind, ["seconds"])
    if kind == "date":  # a time of day is a fraction of it, which has been rounded
        seconds = seconds + 5e-7
    return when((seconds >= _FIRST_DAY * DAY) & (seconds < (_LAST_DAY + 1) * DAY), seconds)


def _cycle(count: Expr, length: int) -> Expr:
    return count - floor(count / length) * length


def part(rows: Translator, node: Transform) -> Number:
    seconds = _seconds(rows, node.operand)
    days = floor(seconds / DAY)
    match node.function:
        case "hour":
            return Number(_cycle(floor(seconds / 3600), 24))
        case "minute":
            return Number(_cycle(floor(seconds / 60), 60))
        case "wday":  # 1970 began on a Thursday, the fourth day from Monday
            return Number(_cycle(days + (4 - node.setting("week_start", 7)), 7) + 1)
        case "quarter":
            return Number(floor((call("month", days) + 2) / 3))
    return Number(call(node.function, days))


def name(rows: Translator, node: Transform, wanted: Wanted) -> Expr:
    names = enumerate(node.declared_levels(rows.fixed), 1)
    return lookup(part(rows, node).value, {float(number): text for number, text in names})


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
