"""Numbers as people write them: 1.234,50 €, (12.5), 42%, 10 kg, 08:15."""

import re
from collections.abc import Iterable, Sequence

import polars as pl

from linmod.io.source import PADDING

_CODES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR"
CURRENCY = rf"(?:(?:US|[ACR])?\p{{Sc}}|{_CODES}|kr\.?|Rs\.?|zł|Kč|Fr\.)"
# Any word can be a unit. One of a single letter needs its space: 1960s and 4g are labels.
_MEASURES = r"(?:\p{Ll}+\.? ){0,2}[\p{L}°][\p{L}°/·]*[\p{L}²³23]\.?|°|\b\p{L}"
_ORDINAL = r"(?i)^(st|nd|rd|th|[ap]m)$"  # and times of day, which are no amounts either
_FIELDS = (
    rf"^(?<before>[(+\- ]*)(?<prefix>{CURRENCY})?(?<inner>[(+\- ]*)"
    r"(?<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?)(?<exponent>[eE][+-]?[0-9]+)?"
    rf"(?<closing> ?\))? ?(?:(?<suffix>%|{CURRENCY})|(?<measure>{_MEASURES}))?(?<after> ?\)|-)?$"
)
_CLOCK = r"(?i)^(?<h>[0-9]+):(?<m>[0-5][0-9])(?::(?<s>[0-5][0-9](?:\.[0-9]+)?))? ?(?<half>[ap]m)?$"
_PLAIN = re.compile(r" *([+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?)?")
_DIGITS = re.compile(r"[\d\s.,']+")
_TWO_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_DECIMALS = {
    ".": re.compile(r"(\d*|\d{1,3}(,\d{3})+)\.\d+"),
    ",": re.compile(r"(\d+|\d{1,3}([. \xa0\u202f]\d{3})+),\d+"),
}


def is_plain(cells: Iterable[str]) -> bool:
    return all(_PLAIN.fullmatch(cell) for cell in cells)


def proven_marks(columns: Iterable[Sequence[str]]) -> frozenset[str]:
    """The decimal marks that columns of numbers show, each in more cells than read two ways."""
    marks = set()
    for column in columns:
        cells = [text for cell in column if (text := cell.strip(PADDING + "+-()%$€£"))]
        if 4 * sum(bool(_DIGITS.fullmatch(cell)) for cell in cells) > 3 * len(cells):
            clear = [cell for cell in cells if not _TWO_WAY.fullmatch(cell)]
            for mark, pattern in _DECIMALS.items():
                against = sum(mark not in cell for cell in cells if _TWO_WAY.fullmatch(cell))
                if sum(bool(pattern.fullmatch(cell)) for cell in clear) > against:
                    marks.add(mark)
    return frozenset(marks)


def parse_numbers(cells: pl.Series) -> pl.DataFrame:
    """Per cell: its value with a decimal point (".") and with a comma (","), and its "unit".

    It is "measured" if that is neither a currency nor %. A time is measured in seconds.
    """
    text = cells.str.replace_all("[\u2212\u2013]", "-").str.replace_all("\u2019", "'")
    text = text.str.replace_all(r"\s", " ")
    fields = [text.str.extract_groups(pattern).struct.unnest() for pattern in (_FIELDS, _CLOCK)]
    signs = pl.concat_str("before", "inner", "closing", "after", ignore_nulls=True)
    signs = signs.str.replace_all(" ", "")
    percent = pl.col("suffix").eq_missing("%")
    hours, minutes, seconds = (pl.col(name).cast(pl.Float64) for name in "hms")
    hours = (hours % 12 + 12 * (pl.col("half").str.to_lowercase() == "pm")).fill_null(hours)
    time = hours * 3600 + minutes * 60 + seconds.fill_null(pl.when(hours <= 24).then(0))

    def value(mark: str, grouping: str) -> pl.Expr:
        whole = rf"[0-9]*|[1-9][0-9]{{0,2}}([{grouping}' ][0-9]{{3}})+"
        whole += rf"|[1-9][0-9]?([{grouping}][0-9]{{2}})+[{grouping}][0-9]{{3}}"  # lakhs
        valid = pl.col("digits").str.contains(rf"^({whole})([{mark}][0-9]*)?$")
        # 12.50- is an accountant's negative, but 50- is a class of ages.
        valid &= pl.col("digits").str.contains(f"[{mark}]") | pl.col("after").ne_missing("-")
        valid &= ~pl.col("measure").str.contains(_ORDINAL).fill_null(False)
        digits = pl.col("digits").str.replace_all(f"[{grouping}' ]", "").str.replace(",", ".")
        # Moving the exponent gives the float nearest to 0.29; 29 / 100 need not be.
        power = pl.col("exponent").str.slice(1).cast(pl.Int32, strict=False).fill_null(0)
        size = pl.concat_str(digits, pl.lit("e"), power - 2 * percent)
        sign = signs.replace_strict({"": 1.0, "+": 1.0, "-": -1.0, "()": -1.0}, default=None)
        return pl.when(valid).then(sign * size.cast(pl.Float64, strict=False)).otherwise(time)

    clock = pl.when(seconds >= 0).then(pl.lit("h:mm:ss")).when(time >= 0).then(pl.lit("h:mm"))
    measure = pl.coalesce(pl.col("measure").str.replace("(..)s$", "$1"), clock)
    return (fields[0].hstack(fields[1])).select(
        value(".", ",").alias("."),
        value(",", ".").alias(","),
        unit=pl.coalesce("prefix", "suffix", measure),
        measured=measure.is_not_null(),
    )
