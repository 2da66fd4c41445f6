"""Tables that are already in Python: Polars, pandas, Arrow, Dask and dicts of columns."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import field
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from linmod.backends import Backend
from linmod.errors import LinmodError, first_line, quoted
from linmod.frozen import frozen
from linmod.io.batch import Batch
from linmod.io.frames import package_of, series_of
from linmod.io.source import (
    SMALL_ROWS,
    FramePartition,
    Header,
    ReadRequest,
    Source,
    partition_rows,
    spans,
    stored,
)

_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_PLAIN = {pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Boolean, pl.String}


def open_frame(data: Any, request: ReadRequest) -> Source:
    if isinstance(data, pl.LazyFrame):
        with _running():
            schema = data.collect_schema()
        return Source(
            Header.of("", schema),
            lambda positions: stored(partial(_collect, data, positions), ""),
            glimpse=list(map(str, schema.dtypes())),
        )
    if isinstance(data, pl.DataFrame):
        return _of_polars(data) or _of_columns(Header.of("", data.columns), data.get_columns())
    if "pandas" in package_of(data) and hasattr(data, "columns"):
        # An index is no predictor, unless it is asked for by name.
        index = [n for n in data.index.names if n in request.names and n not in data.columns]
        columns = [*(cells for _, cells in data.items()), *map(data.index.get_level_values, index)]
        return _of_columns(Header.of("", [*data.columns, *index]), columns)
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, Mapping):
        return _of_columns(Header.of("", data), list(data.values()))
    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pl.Series):
        from linmod.io.readers import arrow

        if "pyarrow" in package_of(data) and hasattr(data, "columns"):
            return _of_columns(arrow.header_of("", data.schema), data.columns)
        return arrow.open_stream(data)
    raise LinmodError(
        f"The data is a {type(data).__name__}. Give a path, a list of paths, a pandas, Polars or "
        "Arrow table, or a dict of columns."
    )


@contextmanager
def _running() -> Iterator[None]:
    try:
        yield
    except (*_POLARS_ERRORS, OSError) as error:
        raise LinmodError(f"Polars cannot give the data: {first_line(error)}.") from None


def _collect(data: pl.LazyFrame, positions: Sequence[int]) -> Iterator[pl.DataFrame]:
    """The query runs once, because a second run need not give the same rows in the same order."""
    query = data.select(pl.nth(at).alias(str(at)) for at in positions or [0])
    with _running():
        frames = iter(query.collect_batches(chunk_size=partition_rows(len(positions))))
        yield next(frames, pl.DataFrame(schema=query.collect_schema()))
        yield from frames


def _of_columns(header: Header, columns: Sequence[Any]) -> Source:
    if not columns:
        raise LinmodError("The data is empty: it has no columns.")

    firsts = list(map(_first, columns))

    def converted(position: int) -> pl.Series:
        try:
            return series_of(columns[position])
        except LinmodError:
            raise
        except (AttributeError, TypeError, ValueError, *_POLARS_ERRORS) as error:
            raise LinmodError(
                f"Cannot read column {quoted(header.names[position])} ({first_line(error)}). "
                "Give it as plain numbers, text or dates."
            ) from None

    def split(positions: Sequence[int]) -> list[FramePartition]:
        series = {at: converted(at) for at in positions or [0]}
        _check_rows({header.names[at]: (columns[at], len(one)) for at, one in series.items()})
        height = len(next(iter(series.values())))
        for at in set(range(len(columns))) - series.keys() if height <= SMALL_ROWS else ():
            with suppress(Exception):
                if isinstance(firsts[at], str) and len(columns[at]) == height:
                    series[at] = converted(at).cast(pl.String)
        return _partitions(pl.DataFrame([one.alias(str(at)) for at, one in series.items()]))

    return Source(header, split, glimpse=[str(first)[:50] for first in firsts])


def _of_polars(data: pl.DataFrame) -> Source | None:
    """Quicker than `_of_columns`, for a frame that has rows and only plain types. Else None."""
    kinds = list(map(type, data.dtypes))
    if not (data.height and set(kinds) <= _PLAIN):
        return None
    frame = data.clone()
    frame.columns = list(map(str, range(data.width)))

    def split(positions: Sequence[int]) -> list[FramePartition]:
        small = data.height <= SMALL_ROWS
        texts = (at for at, kind in enumerate(kinds) if small and kind is pl.String)
        used = sorted({*positions, *texts}) or [0]
        return _partitions(frame if len(used) == data.width else frame[:, used])

    glimpse = [
        str(data.item(0, at))[:50] if kind is pl.String else "" for at, kind in enumerate(kinds)
    ]
    return Source(Header.of("", data.columns), split, glimpse=glimpse)


def _partitions(frame: pl.DataFrame) -> list[FramePartition]:
    schema = dict(zip(frame.columns, frame.dtypes, strict=True))
    return [
        FramePartition(frame.slice(start, length).clone, "", start, length, schema)
        for start, length in spans(frame.height, frame.width)
    ]


def _first(column: Any) -> object:
    with suppress(Exception):  # a column that is not used may be anything
        first = (column.iloc if _is_pandas(column) else column)[0]
        return first.as_py() if hasattr(first, "as_py") else first
    return None


def _is_pandas(column: Any) -> bool:
    return not isinstance(column, pl.Series) and hasattr(type(column), "iloc")


def _check_rows(columns: Mapping[str, tuple[Any, int]]) -> None:
    """Columns are paired by position, which must be what their owner means."""
    lengths = {length: name for name, (_, length) in columns.items()}
    if len(lengths) > 1:
        told = ", ".join(f"{quoted(name)} has {count:,}" for count, name in lengths.items())
        raise LinmodError(f"The columns differ in length: {told}. Give each a value per row.")
    indexes = [(name, one.index) for name, (one, _) in columns.items() if _is_pandas(one)]
    for name, index in indexes[1:]:
        if not index.equals(indexes[0][1]):
            raise LinmodError(
                f"The pandas Series {quoted(indexes[0][0])} and {quoted(name)} have different "
                "indexes. Pair them by index with reindex_like(), or by position with to_numpy()."
            )


@frozen
class _Partition:
    frame: Any  # a pandas frame, or the promise of one
    number: int
    names: Sequence[Any]
    height: None = None
    schema: Mapping[str, pl.DataType] = field(default_factory=dict)

    def read(self, keys: Sequence[str], as_text: Collection[str]) -> Batch:
        frame = self.frame if _is_pandas(self.frame) else self.frame.compute()
        columns = {key: series_of(frame[self.names[int(key)]]) for key in keys}
        rows = np.arange(1, len(frame) + 1)
        return Batch(pl.DataFrame(columns), rows, f"partition {self.number}")


def open_dask_frame(data: Any, backend: Backend) -> Source:
    if not hasattr(data, "columns"):
        raise LinmodError(f"The data is a Dask {type(data).__name__}. Give a Dask DataFrame.")
    names = list(data.columns)
    held = backend.hold(data.to_delayed())
    partitions = [_Partition(frame, number, names) for number, frame in enumerate(held)]
    return Source(Header.of("", names), partitions)
