"""Numbers as text: one at a time for our own tables, and a column at a time as R lays them out."""

import math
from collections.abc import Sequence

from linmod.arrays import EPS

UNDEFINED = "NA"


def number(value: float, digits: int = 4) -> str:
    if not math.isfinite(value):
        return UNDEFINED
    if 10 ** (digits - 1) - 0.5 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}" if value else "0"


def fixed(value: float, decimals: int) -> str:
    return f"{value:z.{decimals}f}" if abs(value) < 1e9 else number(value)


def percent(value: float) -> str:
    return f"{value:.1%}" if abs(value) < 1e4 else number(value)


def p_value(value: float) -> str:
    if math.isnan(value):
        return UNDEFINED
    return "<1e-300" if value < 1e-300 else f"{value:.4f}" if value >= 0.001 else f"{value:.1e}"


def stars(p: float) -> str:
    levels = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
    return next((mark for level, mark in levels if p <= level), "")


def r_column(values: Sequence[float], digits: int) -> list[str]:
    """One notation for all, the narrower, with the fewest digits that show each to `digits`."""
    figures = []
    for value in filter(math.isfinite, values):
        mantissa, _, exponent = f"{abs(value):.{digits - 1}e}".partition("e")
        figures.append((max(len(mantissa.replace(".", "").rstrip("0")), 1), int(exponent)))
    decimals = max((max(count - exponent - 1, 0) for count, exponent in figures), default=0)
    longest = max((count for count, _ in figures), default=1)
    columns = [
        [format(value, form) if math.isfinite(value) else UNDEFINED for value in values]
        for form in (f"z.{decimals}f", f"z.{longest - 1}e")
    ]
    return min(columns, key=lambda column: max(map(len, column), default=0))


def r_p_values(values: Sequence[float], digits: int) -> list[str]:
    """Those from 1e-4 up share one layout, smaller ones another; below 2e-16 is only said."""
    texts = [UNDEFINED] * len(values)
    for low, high in ((1e-4, math.inf), (EPS, 1e-4)):
        places = [index for index, value in enumerate(values) if low <= value < high]
        for index, text in zip(places, r_column([values[i] for i in places], digits), strict=True):
            texts[index] = text
    widths = [len(text) for text in texts if text != UNDEFINED]
    tiny = "< 2.2e-16" if digits > 3 else "< 2e-16" if max(widths, default=0) > 6 else "<2e-16"
    return [tiny if value < EPS else text for value, text in zip(values, texts, strict=True)]
