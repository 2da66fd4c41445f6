"""Parquet files. Polars reads a slice at a time, and pyarrow tells what the file declares."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from linmod.frozen import frozen
from linmod.io.batch import Batch
from linmod.io.frames import beyond_polars, series_of
from linmod.io.readers.arrow import declares_order, frames_of, reading, source_of
from linmod.io.source import SMALL_ROWS, RawPartition, ReadRequest, Source, spans, stored


def open_file(path: str, file: str, request: ReadRequest) -> Source:
    with reading(file), _opened(path) as parquet:
        return source_of(file, parquet.schema_arrow, partial(_split, path, file))


def _opened(path: str) -> Any:
    return pq.ParquetFile(path, coerce_int96_timestamp_unit="us", pre_buffer=False)


def _scan(path: str) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _split(path: str, file: str, positions: Sequence[int]) -> Sequence[RawPartition]:
    with reading(file), _opened(path) as parquet:
        schema, height = parquet.schema_arrow, parquet.metadata.num_rows
        texts = [at for at, kind in enumerate(schema.types) if "string" in str(kind)[:12]]
        positions = sorted({*positions, *(texts if height <= SMALL_ROWS else ())}) or [0]
        fields = [schema.field(at) for at in positions]
        names = [field.name for field in fields]
        # Polars would clamp old timestamps of 96 bits, and cannot open a file with an interval.
        if any(map(beyond_polars, schema.types)) or any(
            (leaf.physical_type == "INT96" and leaf.path in names) or leaf.length == 12
            for leaf in parquet.schema
        ):
            batches = partial(_batches, path, names)
            return stored(partial(frames_of, file, pa.schema(fields), batches, positions), file)
        known = _scan(path).collect_schema().dtypes()
        types = {str(at): known[at] for at in positions}
        # Parquet stores a category of numbers as the numbers, and only pandas' note tells.
        noted = (schema.pandas_metadata or {}).get("columns", ())
        categories = {one["field_name"] for one in noted if one["pandas_type"] == "categorical"}
        for key, field in zip(list(types), fields, strict=True):
            if types[key] == pl.Categorical and declares_order(field) and height:
                first = next(parquet.iter_batches(1, columns=[field.name]))
                types[key] = series_of(first.column(0)).dtype
            elif field.name in categories:
                types[key] = pl.Categorical()
        # A row group that two partitions share is decoded by both.
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        seams = list(accumulate(group.num_rows for group in groups))
    return [_Slice(path, file, *span, types) for span in spans(height, len(positions), seams)]


def _batches(path: str, names: list[str]) -> Iterator[Any]:
    with _opened(path) as parquet:
        yield from parquet.iter_batches(columns=names)


@frozen
class _Slice:
    path: str
    file: str
    start: int
    height: int
    schema: Mapping[str, pl.DataType]

    def read(self, keys: Sequence[str], as_text: Collection[str]) -> Batch:
        columns = [pl.nth(int(key)).alias(key) for key in dict.fromkeys(keys)]
        with reading(self.file):
            frame = _scan(self.path).slice(self.start, self.height).select(columns).collect()
        return Batch(frame, np.arange(self.height) + self.start + 1, self.file)
