"""Arrow files and streams, and what an Arrow schema declares."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import polars as pl
import pyarrow as pa

from linmod.errors import LinmodError, first_line
from linmod.io.frames import series_of
from linmod.io.source import Header, ReadRequest, Source, damaged, partition_rows, stored


def header_of(file: str, schema: Any) -> Header:
    index = (schema.pandas_metadata or {}).get("index_columns", ())
    return Header.of(file, schema.names, index=[name for name in index if isinstance(name, str)])


def source_of(file: str, schema: Any, partitions: Any) -> Source:
    return Source(header_of(file, schema), partitions, glimpse=list(map(str, schema.types)))


def declares_order(field: Any) -> bool:
    """A dictionary does, unless Polars wrote it for a Categorical, whose order is by chance."""
    by_chance = any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ())
    return pa.types.is_dictionary(field.type) and not by_chance


@contextmanager
def reading(file: str) -> Iterator[None]:
    try:
        yield
    except (
        pa.ArrowException,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        OSError,
    ) as error:
        if not file:
            raise LinmodError(f"The Arrow stream failed: {first_line(error)}.") from None
        raise damaged(file, error) from None


def frames_of(
    file: str, schema: Any, batches: Callable[[], Iterable[Any]], positions: Sequence[int]
) -> Iterator[pl.DataFrame]:
    """Record batches with the columns of `schema`, regrouped into partitions, and at least one."""
    size, waiting, rows, given = partition_rows(len(positions)), [], 0, False

    def frame(table: Any) -> pl.DataFrame:
        columns = {}
        for at, field, cells in zip(positions, schema, table.columns, strict=True):
            unordered = pa.types.is_dictionary(field.type) and not declares_order(field)
            series = series_of(cells)
            columns[str(at)] = series.cast(pl.String).cast(pl.Categorical) if unordered else series
        return pl.DataFrame(columns)

    with reading(file):
        for batch in batches():
            waiting.append(batch)
            rows += len(batch)
            while rows >= size:
                table = pa.Table.from_batches(waiting, schema)
                yield frame(table[:size])
                waiting, rows, given = table[size:].to_batches(), rows - size, True
        if rows or not given:
            yield frame(pa.Table.from_batches(waiting, schema))


def open_stream(data: Any) -> Source:
    """A stream may give its rows only once, so all its columns are kept as they arrive."""
    with reading(""):
        reader = pa.RecordBatchReader.from_stream(data)
    schema = reader.schema
    partitions = stored(partial(frames_of, "", schema, lambda: reader, range(len(schema))), "")
    if not partitions[0].height and hasattr(data, "read_next_batch"):
        raise LinmodError("The Arrow stream has no rows left. It can be read once: open it anew.")
    return source_of("", schema, partitions)


def open_file(path: str, file: str, request: ReadRequest) -> Source:
    with reading(file), pa.OSFile(path) as stream:
        schema = _reader(stream, []).schema
    return source_of(file, schema, partial(_split, path, file, schema))


def _reader(stream: Any, positions: Sequence[int]) -> Any:
    opener = pa.ipc.open_file if stream.read_at(6, 0) == b"ARROW1" else pa.ipc.open_stream
    stream.seek(0)
    return opener(stream, options=pa.ipc.IpcReadOptions(included_fields=list(positions)))


def _split(path: str, file: str, schema: Any, positions: Sequence[int]) -> Any:
    positions = positions or [0]
    chosen = pa.schema([schema.field(at) for at in positions])
    return stored(
        partial(frames_of, file, chosen, partial(_batches, path, positions), positions), file
    )


def _batches(path: str, positions: Sequence[int]) -> Iterator[Any]:
    with pa.OSFile(path) as stream:
        reader = _reader(stream, positions)
        seekable = hasattr(reader, "get_batch")
        yield from map(reader.get_batch, range(reader.num_record_batches)) if seekable else reader
