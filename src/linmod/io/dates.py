"""Dates and timestamps as people write them, to seconds since 1970 (UTC)."""

import re

import polars as pl

from linmod.errors import LinmodError, first_line, quoted

DAY = 86_400
ORDERS = ("dmy", "mdy", "ymd")
CENTURY = 1969  # as in R and POSIX, two-digit years lie in the hundred years from this one

_FIELDS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?<a>[0-9]{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/. ]|\. )"
    r"(?<b>[0-9]{1,2}|[a-z]{3,9}|q[1-4])(?:st|nd|rd|th)?(?:[-/. ]|[.,] )(?<c>[0-9]{1,4})"
    r"(?:(?:T|,? |:)(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-6][0-9](?:[.,][0-9]+)?))?"
    r" ?(?<half>[ap]m)? ?(?:Z|UTC|GMT)?(?:(?<east>[+-])(?<zh>[0-9]{1,2}):?(?<zm>[0-9]{2})?)?)?$"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:([ T])\d\d:\d\d:\d\d(?:\.\d{1,6})?(Z?))?")
_COMPACT = r"^([0-9]{4})([0-9]{2})([0-9]{2})T([0-9]{2})([0-9]{2})([0-9]{2})?"  # 20190502T1330
_SAS = r"^([0-9]{1,2})([A-Za-z]{3})([0-9]{4})"  # 01JAN2024
# A month or a quarter stands for its first day: 2019-01, 2019M1, 1981 Q1; 01/2019, Jan 1960.
_YEAR, _NAME = "(1[6-9][0-9]{2}|2[01][0-9]{2})", "([a-z]{3,9}|q[1-4])"
_YEAR_FIRST = rf"(?i)^{_YEAR}(?:[-/]([0-9]{{2}})|[- ]?m([0-9]{{1,2}})|[-/ :]?{_NAME})$"
_YEAR_LAST = rf"(?i)^(?:([0-9]{{1,2}})[-/]|{_NAME}[-/., ]*){_YEAR}$"
PERIOD = f"{_YEAR_FIRST}|{_YEAR_LAST}"
_MONTH_NAMES = "january february march april may june july august september october november"
_MONTHS = {
    spelling: str(number)
    for number, name in enumerate(f"{_MONTH_NAMES} december".split(), 1)
    for spelling in (name, name[:3], name[:4])
} | {"q1": "1", "q2": "4", "q3": "7", "q4": "10"}
_QUARTERS = {"1": "01", "2": "04", "3": "07", "4": "10"}


def parse_dates(cells: pl.Series, century: int | None) -> pl.DataFrame:
    """Per cell: its seconds in each of ORDERS, and whether it is "timed".

    A spelling that shows its own order, such as 2024-01-31 or 31 Jan 2024, is the same in all.
    """
    text = cells.str.replace_all(r"\s+", " ").str.replace(_SAS, "$1-$2-$3")
    text = text.str.replace(_COMPACT, "$1-$2-${3}T$4:$5:$6").str.replace(":([Z+-]|$)", "$1")
    text = text.str.replace(_YEAR_FIRST, "$1-$2$3$4-1").str.replace(_YEAR_LAST, "$3-$1$2-1")
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = (number("hour") % 12 + 12 * (half == "pm")).fill_null(number("hour"))
    zone = (number("zh") * 60 + number("zm")) * (1 - 2 * pl.col("east").eq_missing("-"))
    minutes = pl.when(number("hour") <= 24).then(hour * 60 + number("minute") - zone)

    def seconds(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
        digits, whole = year.str.len_chars(), _within(year.cast(pl.Int32, strict=False), century)
        year = pl.when(digits == 4).then(year).when(digits == 2).then(whole.cast(pl.String))
        month = month.str.to_lowercase().replace(_MONTHS)
        iso = pl.concat_str(year, month.str.zfill(2), day.str.zfill(2), separator="-")
        days = iso.str.to_date("%Y-%m-%d", strict=False).cast(pl.Float64)
        return days * DAY + minutes * 60 + number("second")

    fields = text.str.extract_groups(_FIELDS).struct.unnest()
    ymd = pl.when(pl.concat_str(a, b, c).str.len_chars() >= 6).then(seconds(a, b, c))  # not 10.1.2
    read = fields.with_columns(dmy=seconds(c, b, a), mdy=seconds(c, a, b), ymd=ymd)
    plain = (
        pl.when(a.str.contains("^[0-9]{4}$"))
        .then("ymd")
        .when(a.str.contains("^[^0-9]"))
        .then("mdy")
        .when(b.str.contains("^[^0-9]"))
        .then("dmy")
    )
    orders = (plain.otherwise(order).alias(order) for order in ORDERS)
    return read.select(*orders, timed=pl.col("hour").is_not_null())


def _within(year: pl.Expr, century: int | None) -> pl.Expr:
    return (year - (century or CENTURY)) % 100 + (century or CENTURY)


def parse_pattern(cells: pl.Series, pattern: str, century: int | None) -> pl.Series:
    """A pattern may end in %q for a quarter, and a week with no day stands for its Monday."""
    if pattern.endswith("%q"):
        months = cells.str.tail(1).replace_strict(_QUARTERS, default=None, return_dtype=pl.String)
        cells, pattern = cells.str.head(-1) + months, pattern.removesuffix("q") + "m"
    elif re.search("%[VWU]", pattern) and not re.search("%[uwaAd]", pattern):
        cells, pattern = cells + " 1", pattern + " %u"
    try:
        moments = cells.str.to_datetime(pattern, time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        raise LinmodError(
            f"Cannot use the date format {quoted(pattern)} ({first_line(error)}). "
            "Write it like '%d/%m/%Y'."
        ) from None
    moment, year = pl.first(), pl.first().dt.year()
    if "%y" in pattern or "%D" in pattern:
        moment = moment.dt.offset_by(pl.format("{}y", _within(year, century) - year))
    # %Y would take 24 for a year.
    return seconds_of(moments.to_frame().select(pl.when(year >= 1000).then(moment)).to_series())


def parse_iso(cells: pl.Series) -> pl.Series | None:
    """The quick way for the usual column, whose cells are all like 2024-01-31 13:30:00."""
    if not (form := _ISO.fullmatch(str(cells.drop_nulls().first()))):
        return None
    seconds = parse_pattern(cells, f"%F{form[1]}%T%.f{form[2]}" if form[1] else "%F", None)
    return seconds if seconds.count() == cells.count() else None


def seconds_of(values: pl.Series) -> pl.Series:
    """A typed date, timestamp, duration or time of day in seconds, correctly rounded."""
    if values.dtype == pl.Date:
        return values.cast(pl.Float64) * DAY
    ticks = {"ms": 10**3, "us": 10**6, "ns": 10**9}[getattr(values.dtype, "time_unit", "ns")]
    counts = values.to_physical()
    fraction = (counts % ticks).cast(pl.Float64).to_numpy() / ticks
    return (counts // ticks).cast(pl.Float64) + pl.Series(fraction)
