"""Expressions as a spreadsheet's formulas, in functions that Excel has had since 2007.

NULL is #N/A. Lists stand on a sheet of their own, since a formula's length is limited.
"""

from collections.abc import Mapping, Sequence

from linmod.errors import LinmodError
from linmod.export.expression import COMPARISONS, Expr, Literal, Lookup

TABLES = "Tables"
SERIAL_1970 = 25_569
MOST_OPERATIONS = 40  # in one formula, which may have 8,192 characters

_FUNCTIONS = (
    *("abs", "ln", "exp", "sqrt", "sin", "cos", "tan", "asin", "acos", "atan", "tanh", "asinh"),
    *("power", "and", "or", "not", "lower", "upper"),
)
# The calendar repeats after 400 years, and a spreadsheet's begins in 1900.
_SERIAL = f"MOD({{0}},146097)+{SERIAL_1970}"
_TEMPLATES = {
    **{op: f"({{0}}{op}{{1}})" for op in "+-*/"},
    **{op: f"IFERROR({{0}}{op}{{1}},FALSE)" for op in COMPARISONS},
    "same": "IFERROR(EXACT({0},{1}),FALSE)",
    "null": "ISERROR({0})",
    "known": "NOT(ISERROR({0}))",
    "coalesce": "IFERROR({0},{1})",
    "floor": "INT({0})",
    "replace": "SUBSTITUTE({0},{1},{2})",
    "join": "({0}&{1}&{2})",
    "year": f"(YEAR({_SERIAL})+400*INT({{0}}/146097))",
    "month": f"MONTH({_SERIAL})",
    "day": f"DAY({_SERIAL})",
    "yday": f"({_SERIAL}-DATE(YEAR({_SERIAL}),1,1)+1)",
    "read number": "IF(ISNUMBER({0}),{0},NA())",
    "read date": f"IF(ISNUMBER({{0}}),{{0}}-{SERIAL_1970},NA())",
    "read timestamp": f"IF(ISNUMBER({{0}}),ROUND(({{0}}-{SERIAL_1970})*86400,3),NA())",
    "read duration": "IF(ISNUMBER({0}),ROUND({0}*86400,6),NA())",
    "read logical": 'IF({0}="",NA(),IF(OR({0}=TRUE,{0}=1,{0}="TRUE"),1,'
    'IF(OR({0}=FALSE,{0}=0,{0}="FALSE"),0,NA())))',
    # TRIM also joins the spaces within, so it is used only where there is one at an end.
    "read text": 'IF(OR(LEFT({0})=" ",RIGHT({0})=" "),TRIM({0}),{0}&"")',
}
_TEMPLATES |= {f"read local {kind}": _TEMPLATES[f"read {kind}"] for kind in ("date", "timestamp")}


def repeats(expr: Expr) -> bool:
    return _TEMPLATES.get(expr.op, "").count("{0}") > 1


class Formulas:
    def __init__(self, inputs: Mapping[str, str], cells: Mapping[Expr, str]) -> None:
        self._inputs, self._cells = inputs, cells
        self.tables: list[Sequence[Literal]] = []  # the rows of that sheet
        self._starts: dict[tuple[Sequence[Literal], ...], int] = {}

    def of(self, expr: Expr) -> str:
        return "=" + self._written(expr)

    def _text(self, expr: Expr) -> str:
        return self._cells.get(expr) or self._written(expr)

    def _listed(self, *rows: Sequence[Literal]) -> int:
        """The number of the first of these rows."""
        if rows not in self._starts:
            self._starts[rows] = len(self.tables) + 1
            self.tables += [*rows, ()]
        return self._starts[rows]

    def _written(self, expr: Expr) -> str:
        op, texts = expr.op, list(map(self._text, expr.args))
        match op:
            case "constant":
                return self._literal(expr.data)
            case "sum":
                return f"({'+'.join(texts)})"
            case "case":
                pairs = zip(texts[:-1:2], texts[1::2], strict=True)
                opened = "".join(f"IF({test},{value}," for test, value in pairs)
                return opened + texts[-1] + ")" * (len(texts) // 2)
            case "in" | "count <" | "count <=":
                start = self._listed(*((key,) for key in expr.data))
                keys = _range("A", start, len(expr.data))
                if op == "in":
                    return f"IFERROR(SUMPRODUCT(1*{_matches(texts[0], keys, expr.data)})>0,FALSE)"
                return f"SUMPRODUCT(1*({keys}{op.removeprefix('count ')}{texts[0]}))"
            case "lookup":
                return self._lookup(texts[0], expr.data)
            case "with_tz":
                raise LinmodError(
                    f"{expr.data} cannot be exported: a spreadsheet knows no time zones. Store "
                    "local times, and fit on those."
                )
        if op in _FUNCTIONS:
            return f"{op.upper()}({','.join(texts)})"
        return _TEMPLATES[op].format(*(texts or [self._inputs[expr.data]]))

    def _literal(self, value: Literal) -> str:
        if value is None or isinstance(value, bool):
            return {None: "NA()", True: "TRUE", False: "FALSE"}[value]
        if isinstance(value, str):
            return f"{TABLES}!$A${self._listed((value,))}" if value else '""'
        digits = repr(value).removesuffix(".0").upper()
        return f"({digits})" if value < 0 else digits

    def _lookup(self, x: str, table: Lookup) -> str:
        """MATCH and VLOOKUP would ignore case, and take * and ? in a label for wildcards."""
        columns = (table.keys, table.values, *[table.margins] * bool(table.margins))
        start = self._listed(("(any other)", table.otherwise), *zip(*columns, strict=True))
        count = len(table.keys)
        keys = _range("A", start + 1, count)
        matches = _matches(x, keys, table.keys)
        if table.margins:
            matches = f"(ABS({keys}-{x})<={_range('C', start + 1, count)})"
        place = f"SUMPRODUCT({matches}*(ROW({keys})-ROW({TABLES}!$A${start})))"
        return f"INDEX({_range('B', start, count + 1)},1+{place})"


def _range(column: str, start: int, count: int) -> str:
    return f"{TABLES}!${column}${start}:${column}${start + count - 1}"


def _matches(x: str, keys: str, values: Sequence[Literal]) -> str:
    return f"EXACT({keys},{x})" if isinstance(values[0], str) else f"({keys}={x})"
