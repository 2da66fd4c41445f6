"""What a sample of the rows tells of the numbers: their precision, codes for missing, units."""

import itertools
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from linmod.arrays import Floats, Mask
from linmod.errors import ColumnError, LinmodError, quoted
from linmod.frozen import replace
from linmod.io.batch import Batch
from linmod.io.column_type import ColumnType
from linmod.io.options import EVERY_NUMBER, ReadOptions, Unit, stored_forms
from linmod.io.table import Table

_SAMPLE_CELLS = 2**17
_CUT_AT = range(7, 15)  # decimal places that count as the rounding of a longer number
CLOCK = {"h:mm", "h:mm:ss"}
_NINES = re.compile(r"-?9{2,}\.?9*[5-8]?|-9|-999\.25")
_LEAST_NINES = 8.9  # a smaller code is a whole number
_USUAL_CODES = [digit * (10**length - 1) // 9 for digit in (7, 8, 9) for length in range(2, 11)]


def sampled(table: Table, columns: Sequence[str]) -> tuple[Table, dict[int, Floats]]:
    """The table with its sample; and that by partition, a row per column of numbers.

    It is spread over each file's first and last partitions, and holds their first and last rows.
    """
    names = [n for n in columns if n in table.types and table.types[n].kind == "number"]
    filled = [partition for partition in table.partitions if partition.height]
    ends = [
        *{p.source: p for p in reversed(filled)}.values(),
        *{p.source: p for p in filled}.values(),
    ]
    edges = {partition.index: partition for partition in ends}
    if not (names and edges):
        return table, {}
    size = min(max(_SAMPLE_CELLS // (len(names) * len(edges)), 64), 4096)
    found = replace(table, partitions=tuple(edges.values())).map(
        partial(_take, names, size), "Reading"
    )
    samples = dict(zip(edges, found, strict=True))
    values = np.concatenate(list(samples.values()), 1)
    sample = dict(zip(names, values, strict=True))
    doubtful = itertools.compress(names, ~_has_all_digits(values[:, :8]))
    types = {name: _with_precision(table.types[name], sample[name]) for name in doubtful}
    return replace(table, types={**table.types, **types}, sample=sample), samples


@np.errstate(all="ignore")
def _has_all_digits(values: Floats) -> Mask:
    """The rows with a value of over ten digits that is plainly no float32 and no cut decimal."""
    sizes = np.abs(values)
    ten_digits = sizes * 10 ** (9 - np.floor(np.log10(sizes)))
    long = (np.abs(ten_digits - ten_digits.round()) > 1e-3) & (sizes > 1e-30) & (sizes < 1e6)
    long &= values.round(_CUT_AT[-1]) != values
    return np.asarray((long & (np.abs(values - values.astype(np.float32)) > 1e-9 * sizes)).any(1))


def _with_precision(read: ColumnType, values: Floats) -> ColumnType:
    long = _long_decimals(values)
    if _float32(long):
        return replace(read, float32=True)
    if not len(long) or (long.round(_CUT_AT[-1]) != long).any():
        return read
    values = values[np.abs(values) < 1e15]
    for places in _CUT_AT:
        # Where the last place is coarse beside the spread, the values are short and not cut.
        if (values.round(places) == values).all() and values.std() > 1e4 * 10.0**-places:
            if 2 * (long.round(_CUT_AT[0] - 1) != long).sum() > len(long):
                # With the rank rule's margin, that is one unit in the last place.
                return replace(read, rounding=10.0 ** -(places + 1) / np.sqrt(np.mean(values**2)))
            break
    return read


def _take(names: Sequence[str], size: int, batch: Batch) -> Floats:
    columns = list(map(batch.numbers, names))
    if size >= batch.size:
        return np.array(columns)
    rows = np.linspace(0, batch.size - 1, size).round().astype(np.intp)
    return np.array([column.take(rows) for column in columns])


def _long_decimals(values: Floats, count: int = 64) -> Floats:
    """The first few. Short decimals are exact."""
    for some in (values[:count], values):
        some = some[(np.abs(some) < 1e15) & (np.abs(some) > 1e-37)]
        if len(some := some[some.round(3) != some]) >= count:
            break
    return some[:count]


def _float32(values: Floats) -> bool:
    """Whether each value is a float32 to its last digit, and most have more than six digits."""
    long = 0
    for value in values.tolist():
        single = float(np.float32(value))
        _, figures, last_place = Decimal(repr(value)).as_tuple()
        digits = len(figures)
        cut = digits > 9 and abs(value - single) < 10.0 ** int(last_place)
        if not cut and value not in (single, float(f"{single:.{digits}g}")):
            return False
        long += digits > 6
    return 2 * long > len(values)


def check_units(table: Table, trained: Sequence[Unit]) -> None:
    """Refuse new data whose numbers are not in the units that a model knows."""
    found = {unit.column: unit for unit in table.units} if trained else {}
    for old in trained:
        new = found.get(old.column, old)
        symbols = {old.symbol, new.symbol}
        if len(symbols) == 1 or symbols <= CLOCK or not new.largest:
            continue
        if symbols == {"%", ""}:  # the bare numbers must plainly be fractions
            alike = old.largest <= 1 if new.symbol else new.largest < min(1, 2 * old.largest)
        elif symbols & CLOCK:  # bare numbers must be seconds, and not hours or minutes
            bare, clock = (new, old) if old.symbol else (old, new)
            seconds = table.types[old.column].duration or 60 * bare.largest > clock.largest
            alike = seconds and not bare.symbol
        else:
            alike = "" in symbols
        if not alike:
            now, then = (
                f"in {unit.symbol}" if unit.symbol else f"as bare numbers up to {unit.largest:g}"
                for unit in (new, old)
            )
            raise LinmodError(
                f"Column {quoted(old.column)} is written {now} in {table.name}, but the model "
                f"learned it {then}. Write it as it was in training."
            )


def check_codes(table: Table, ranges: Mapping[str, tuple[float, float]] | None = None) -> None:
    """Refuse a value such as -999 that stands several times, far from all others.

    The suspects are the ends of the sample, or of `ranges` that a pass has found anyway. Only one
    that stands apart from the sample costs a pass.
    """
    if EVERY_NUMBER in table.options.not_na:
        return
    if ranges is None:
        sample = np.array(list(table.sample.values()), ndmin=2)
        ends = (one.reduce(sample, 1, initial=np.nan).tolist() for one in (np.fmin, np.fmax))
        ranges = dict(zip(table.sample, zip(*ends, strict=True), strict=False))
    kept = stored_forms(table.options.not_na)
    known = {unit.column: unit.largest for unit in table.options.units}  # from training

    def written(name: str, values: Any) -> Any:
        return np.round(values * 100, 9) if table.types[name].unit == "%" else values

    suspects = [
        (name, end)
        for name in filter(table.sample.__contains__, ranges)
        for end in ranges[name]
        if abs(end) >= _LEAST_NINES or end.is_integer() or table.types[name].unit
        if not (written(name, end) in kept or 0 < end <= known.get(name, 0))
        if _stands_apart(float(written(name, end)), written(name, table.sample[name]))
    ]
    found = list(table.map(partial(_occurrences, suspects), "Checking codes")) if suspects else []
    problems = {}
    for (name, value), seen in zip(suspects, zip(*found, strict=True), strict=True):
        (counts, places, others), code = zip(*seen, strict=True), float(written(name, value))
        if sum(counts) > 1 and _stands_apart(code, written(name, np.concatenate(others))):
            text, adding = _spelled(code), table.options.adding
            problems[name] = (
                f"Column {quoted(name)} holds {text} in {sum(counts):,} rows, first in "
                f"{next(filter(None, places))}, far from all its other values. If that is a code "
                f"for missing, give {adding('na', text)}; if not, give {adding('not_na', text)}."
            )
    if problems:
        raise ColumnError(problems)


def codes_beyond(
    values: Floats, ends: tuple[float, float], read: ColumnType, options: ReadOptions
) -> list[float]:
    """Those of some new values that are codes such as -999, far outside the training range."""
    (low, high), scale = ends, 100 if read.unit == "%" else 1
    seen_ends = np.fmin.reduce(values, initial=low), np.fmax.reduce(values, initial=high)
    if seen_ends == (low, high) or EVERY_NUMBER in options.not_na:
        return []
    kept, seen = stored_forms(options.not_na), np.linspace(low, high, 5) * scale
    outside, counts = np.unique(values[(values < low) | (values > high)], return_counts=True)
    written = np.round(outside * scale, 9)
    # Every code has its leading digits alike, which spares nearly all other values a closer look.
    leading = np.abs(written) / 10 ** np.floor(np.log10(np.maximum(np.abs(written), 1)))
    near = (np.abs(leading - 9.5) > 0.39) & (leading > 7.69) & np.isfinite(written)
    near &= (written < 0) | (written > 100) | (counts > 1)  # one 99 is as likely to be meant
    return [
        value
        for value, code in zip(outside[near].tolist(), written[near].tolist(), strict=True)
        if _is_usual(code) and code not in kept and _stands_apart(code, seen)
    ]


def _is_usual(code: float) -> bool:
    return bool(_NINES.fullmatch(f"{code:.6g}")) or code in _USUAL_CODES


def _spelled(value: float) -> str:
    short = f"{value:.6g}"  # for 99.9 in a float32 column
    return short if value % 1 and value in stored_forms([short]) else f"{value:.15g}"


def _others(code: float, values: Floats) -> Floats:
    """Without the code's own family: 97 and 98 beside 99, or -888 beside -999."""
    sizes, codes = np.abs(values), np.array([*sorted(_USUAL_CODES), np.nan])
    family = (np.abs(values - code) <= 2) | (codes[codes.searchsorted(sizes)] == sizes)
    return values.compress(np.isfinite(values) & ~(family & (values * np.sign(code) > 0)))


def _stands_apart(code: float, values: Floats) -> bool:
    nines = _is_usual(code)
    if not (nines or (code and code.is_integer())):
        return False
    others = _others(code, values)
    low, high = others.min(initial=np.inf), others.max(initial=-np.inf)
    gap = max(low - code, code - high)
    if code < -2 and low >= 0:
        least = 0.1 if code <= -99 else 1  # among values that are never negative
    else:
        least = 2 if nines or code < 0 else 10
    return bool(gap > least * (high - low) > 0 and (nines or len(np.unique(others)) >= 5))


def _occurrences(
    suspects: Sequence[tuple[str, float]], batch: Batch
) -> list[tuple[int, str, Floats]]:
    """Per suspect: its count, its first place, and the lowest and highest few other values."""
    found = []
    for name, code in suspects:
        rows = np.flatnonzero(batch.numbers(name) == code)
        others = np.unique(_others(code, batch.numbers(name)))
        where = batch.where(rows[0]) if len(rows) else ""
        found.append((len(rows), where, np.r_[others[:5], others[-5:]]))
    return found
