"""A column of any origin, as a Polars series: NumPy, pandas, Arrow or a list."""

import datetime
import functools
import importlib
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from linmod.errors import LinmodError, quoted

# Polars knows an offset that is no whole hour only by the name of a place.
_ZONES = {
    "-03:30": "America/St_Johns",
    "+03:30": "Asia/Tehran",
    "+04:30": "Asia/Kabul",
    "+05:30": "Asia/Kolkata",
    "+05:45": "Asia/Kathmandu",
    "+06:30": "Asia/Yangon",
    "+09:30": "Australia/Darwin",
}


def package_of(value: object) -> frozenset[str]:
    """The packages that an object's class comes from, so that none is imported just to ask."""
    return _packages(type(value).__mro__)


@functools.lru_cache
def _packages(classes: tuple[type, ...]) -> frozenset[str]:
    return frozenset(cls.__module__.partition(".")[0] for cls in classes)


def series_of(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return _of_objects(values.to_list()) if type(values.dtype) is pl.Object else values
    if "pandas" in package_of(values):
        return _of_pandas(getattr(values, "array", values))
    if "pyarrow" in package_of(values):
        return _of_arrow(values)
    if isinstance(values, np.ma.MaskedArray):
        return _of_objects(values.tolist())
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "fiubmM":
        if values.dtype.kind in "mM":
            days = np.datetime_data(values.dtype)[0] in "YMWD" and values.dtype.kind == "M"
            values = values.astype(f"{values.dtype.kind}8[{'D' if days else 'us'}]")
        elif values.dtype.kind == "f" and values.itemsize != 8:
            values = values.astype(np.float32 if values.itemsize < 8 else np.float64)
        return pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False))
    if isinstance(values, str | bytes | Mapping) or not np.iterable(values):
        raise LinmodError(f"A column must be a list or an array of values, not {quoted(values)}.")
    return _of_objects(list(values))


def as_strings(cells: Iterable[object]) -> pl.Series:
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)


def label(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _factor(levels: Iterable[object], codes: pl.Series) -> pl.Series:
    labels = [None if level is None else label(level) for level in levels]
    declared = pl.Enum([text for text in dict.fromkeys(labels) if text is not None])
    return pl.Series(labels, dtype=declared).gather(codes)


def _of_pandas(values: Any) -> pl.Series:
    if hasattr(values, "categories"):
        codes = pl.Series(values.codes.astype(np.int64))
        return _factor(values.categories, codes.set(codes < 0, None))
    if hasattr(values, "to_timestamp"):  # a period stands for its start
        starts = np.asarray(values.to_timestamp())
        return series_of(starts.astype("M8[D]") if values.freqstr[0] in "YQMWDB" else starts)
    if getattr(values, "tz", None) is not None:
        return _of_arrow(importlib.import_module("pyarrow").array(values))
    if hasattr(values, "__arrow_array__") and values.dtype.name[:8] != "interval":
        return _of_arrow(values.__arrow_array__())
    cells = np.asarray(values)
    return series_of(np.where(values.isna(), None, cells) if cells.dtype == object else cells)  # type: ignore[call-overload]


def _of_arrow(values: Any) -> pl.Series:
    import pyarrow as pa

    kind = values.type
    if pa.types.is_dictionary(kind):
        values = pa.chunked_array(getattr(values, "chunks", [values]), kind).combine_chunks()
        return _factor(values.dictionary.to_pylist(), pl.Series(values.indices).cast(pl.Int64))
    if pa.types.is_timestamp(kind) and beyond_polars(kind):
        return pl.Series(values.cast(pa.timestamp(kind.unit, _ZONES.get(kind.tz))))
    if beyond_polars(kind):
        return pl.Series([[str(cell)] for cell in values], dtype=pl.List(pl.String))
    return pl.Series(values)


def beyond_polars(arrow_type: object) -> bool:
    """Whether Polars would panic at the mere sight of an Arrow type."""
    return bool(re.search(r"tz=[+-]\d\d:(?!00)|_interval|_union|256\(", str(arrow_type)))


def _of_objects(cells: list[Any]) -> pl.Series:
    types = set(map(type, cells)) - {type(None)}
    if not types <= {str, int, float}:
        cells = [_plain(cell) for cell in cells]
        types = set(map(type, cells)) - {type(None)}
    try:
        if float in types and types <= {int, float}:
            return pl.Series(np.array(cells, dtype=float))
        if float in types:  # NaN is how pandas and NumPy mark a gap among any values
            cells = [None if isinstance(cell, float) and cell != cell else cell for cell in cells]
            types = set(map(type, cells)) - {type(None)}
        if len(types) == 1 and (series := pl.Series(cells)).dtype != pl.Object:
            return series
    except (TypeError, ValueError, OverflowError, RuntimeError, pl.exceptions.PolarsError):
        pass  # as text, the cells are judged and the odd one is named
    return as_strings(cells)


def _plain(cell: Any) -> Any:
    if isinstance(cell, np.datetime64 | np.timedelta64):
        cell = cell.astype(f"{cell.dtype.kind}8[us]")
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if isinstance(cell, Decimal):
        return int(cell) if cell.is_finite() and cell == int(cell) else float(cell)
    if isinstance(cell, datetime.time):
        return cell.hour * 3600 + cell.minute * 60 + cell.second + cell.microsecond / 1e6
    if isinstance(cell, datetime.timedelta):
        return cell.total_seconds()
    return None if type(cell).__name__ in ("NAType", "NaTType") else cell
