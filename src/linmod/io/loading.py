"""Look at every partition once, infer each column's type, and keep what was parsed."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial, reduce
from typing import Any

import numpy as np
import polars as pl

from linmod.arrays import Ints
from linmod.backends import Backend
from linmod.errors import ColumnError, LinmodError, quoted
from linmod.frozen import frozen, replace
from linmod.io.batch import Batch
from linmod.io.cell_counts import CellCounts, count_cells, count_typed
from linmod.io.column_type import ColumnRequest, ColumnType, number_labels
from linmod.io.options import ReadOptions
from linmod.io.source import SMALL_ROWS, Memo, RawPartition, Source, Store
from linmod.io.table import Partition, Table, numbered
from linmod.io.totals import marked_rows
from linmod.io.type_inference import infer

Wanted = Mapping[str, ColumnRequest]


@frozen
class _Loading:
    partition: RawPartition
    source: int
    keys: Mapping[str, str]  # from a wanted name to the partition's column
    wanted: Wanted
    options: ReadOptions
    as_text: frozenset[str]

    def read(self, keys: Sequence[str]) -> Batch:
        return self.partition.read(keys, {self.keys[name] for name in self.as_text})

    def named(self, batch: Batch, names: Collection[str]) -> Batch:
        """Only a column that changes is touched, since a table may have thousands."""
        keys = [self.keys[name] for name in names]
        if keys and batch.frame.columns == keys:
            frame = batch.frame.clone()
            frame.columns = list(names)
        else:
            frame = pl.DataFrame([batch.frame.get_column(self.keys[n]).alias(n) for n in names])
        for index, (name, dtype) in enumerate(zip(names, frame.dtypes, strict=True)):
            if self.holds_text(name, dtype) and dtype != pl.String:
                frame.replace_column(index, _as_text(frame.to_series(index)))
            elif self.options.flags and dtype == pl.String and not self.wanted[name].copy_of:
                flagged = rf"^([^\p{{L}}]*[0-9:]) ?(?:{'|'.join(self.options.flags)})+\s*$"
                frame.replace_column(index, frame.to_series(index).str.replace(flagged, "$1"))
        return replace(batch, frame=frame)

    def load(self) -> Batch:
        return self.named(self.read(list(self.keys.values())), self.keys)

    @cached_property
    def _digit_dates(self) -> bool:
        return bool(re.fullmatch("(%[YymdHMSGVq]){2,}", self.options.date_pattern))

    def holds_text(self, name: str, dtype: pl.DataType) -> bool:
        """Whether the cells must be judged as text, though they may be stored otherwise."""
        request = self.wanted[name]
        if type(dtype) is pl.Float64 or dtype.is_numeric():
            return self._digit_dates and not request.copy_of
        if dtype in (pl.Enum, pl.Categorical):
            return request.codes or request.kind not in (None, "text")
        return dtype == pl.String or (dtype == pl.Binary and not request.copy_of)


def _as_text(cells: pl.Series) -> pl.Series:
    with suppress(pl.exceptions.PolarsError):  # bytes that are no text
        text = number_labels(cells) if cells.dtype.is_float() else cells.cast(pl.String)
        return text.alias(cells.name)
    return cells


@dataclass
class _Look:
    height: int
    load: Callable[[], Batch] | None = None  # where the parsed partition was kept
    types: dict[str, pl.DataType] = field(default_factory=dict)
    cells: dict[str, CellCounts] = field(default_factory=dict)
    marked: dict[int, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def load(
    name: str, sources: Sequence[Source], wanted: Wanted, options: ReadOptions, backend: Backend
) -> tuple[Table, list[dict[int, str]]]:
    """The table, and for each partition the rows that some cell calls a total."""
    jobs = _jobs(sources, wanted, options, backend)
    store = Store() if backend.local else None
    looks = list(backend.map(partial(_look, store), jobs, "Reading"))

    # A column that was plain numbers in some partitions and not in others is read again, as text.
    doubtful = {n for look in looks for n, cells in look.cells.items() if _doubtful(cells)}
    again = {
        index: replace(job, as_text=job.as_text | doubtful)
        for index, (job, look) in enumerate(zip(jobs, looks, strict=True))
        if job.partition.height is None and any(look.types[n] != pl.String for n in doubtful)
    }
    redone = backend.map(partial(_look, store), list(again.values()), "Reading") if again else ()
    for index, look in zip(again, redone, strict=True):
        jobs[index], looks[index] = again[index], look

    by_source: dict[int, list[_Look]] = {}
    for job, look in zip(jobs, looks, strict=True):
        by_source.setdefault(job.source, []).append(look)
    types, problems = {}, {}
    # A table may have thousands of columns that are stored as numbers, and those are read alike.
    plain: dict[tuple[Any, ...], list[ColumnType]] = {}
    floats = [(look, _floats(look.height)) for look in looks]
    for column, request in wanted.items():
        key = (request, *[look.cells[column] is cells for look, cells in floats])
        if key in plain:
            types[column] = plain[key]
        elif not request.copy_of:
            found = [
                (sources[at], reduce(CellCounts.merge, (look.cells[column] for look in own)))
                for at, own in by_source.items()
            ]
            try:
                types[column] = infer(column, request, found, options)
            except LinmodError as error:
                problems[column] = str(error)
            else:
                plain |= {key: types[column]} if all(key[1:]) and not options.serial_dates else {}
    if problems:
        raise ColumnError(problems, unreadable=True)
    partitions = _typed(jobs, looks, types, backend, store)
    shared = {
        name: max(own, key=lambda one: one.decimal == ",") if own[1:] else own[0]
        for name, own in types.items()
    }
    notes = [*(n for source in sources for n in source.notes), *(n for o in looks for n in o.notes)]
    n_files = sum(bool(source.header.file) for source in sources)
    headers = {n: text for n in types if (text := sources[0].header.as_written(n)) != n}
    table = Table(name, partitions, shared, backend, options, tuple(notes), n_files, headers)
    return table, [look.marked for look in looks]


def _jobs(
    sources: Sequence[Source], wanted: Wanted, options: ReadOptions, backend: Backend
) -> list[_Loading]:
    positions = [
        {name: source.header.position(request.copy_of or name) for name, request in wanted.items()}
        for source in sources
    ]
    _check_value_labels(sources, positions)
    numbers = {name for name, one in wanted.items() if one.codes or one.kind == "number"}
    splits = [
        partial(source.partitions, sorted(set(found.values())))
        for source, found in zip(sources, positions, strict=True)
        if callable(source.partitions)
    ]
    made = iter(list(backend.map(operator.call, splits, "Opening")))
    as_text = frozenset(
        name
        for name, request in wanted.items()
        if request.copy_of or request.labels or request.kind in ("text", "logical")
    )
    # Batches have their columns in the first source's order, so that most need only be renamed.
    jobs, order = [], sorted(wanted, key=positions[0].__getitem__)
    for index, (source, found) in enumerate(zip(sources, positions, strict=True)):
        # A column with value labels is offered twice: "3" has the labels, and "3 codes" the codes.
        coded = {name for name in numbers if found[name] in source.value_labels}
        keys = {name: f"{found[name]}{' codes' * (name in coded)}" for name in order}
        partitions = next(made) if callable(source.partitions) else source.partitions
        jobs += [_Loading(one, index, keys, wanted, options, as_text) for one in partitions]
    return jobs


def _check_value_labels(sources: Sequence[Source], positions: Sequence[Mapping[str, int]]) -> None:
    meanings: dict[tuple[str, Any], tuple[str, str]] = {}
    for source, found in zip(sources, positions, strict=True):
        for name, at in found.items():
            for code, label in source.value_labels.get(at, {}).items():
                before, file = meanings.setdefault((name, code), (label, source.header.file))
                if before != label:
                    raise LinmodError(
                        f"In column {quoted(name)}, the code {code} means {quoted(before)} in "
                        f"{file} but {quoted(label)} in {source.header.file}. Recode one of them."
                    )


def _look(store: Store | None, job: _Loading) -> _Look:
    partition, schema = job.partition, job.partition.schema
    look = _Look(partition.height or 0)
    for name, key in job.keys.items():
        dtype = schema.get(key)
        long = job.wanted[name].labels and dtype in (pl.Int64, pl.UInt64, pl.Int128, pl.Decimal)
        if dtype is not None and not (job.holds_text(name, dtype) or long):
            is_float = isinstance(dtype, pl.Float64)
            cells = _floats(look.height) if is_float else count_typed(dtype, look.height, "")
            look.types[name], look.cells[name] = dtype, cells
    unseen = [name for name in job.keys if name not in look.types]
    texts = [key for key, dtype in schema.items() if type(dtype) is pl.String]
    if not (unseen or texts or partition.height is None):
        return look
    raw = job.read([*(job.keys[name] for name in unseen), *texts])
    batch = job.named(raw, unseen)
    for name in unseen:
        look.types[name] = batch.frame.get_column(name).dtype
        look.cells[name] = count_cells(batch, name, job.options, labels=job.wanted[name].labels)
    look.height, look.notes = batch.size, batch.notes
    look.marked = marked_rows(raw, {job.keys[name]: look.cells[name].specimens for name in unseen})
    if partition.height is None and store:
        look.load = _keep(store, batch)
    return look


@lru_cache
def _floats(count: int) -> CellCounts:
    return count_typed(pl.Float64(), count, "")


def _doubtful(cells: CellCounts) -> bool:
    """Whether the spelling of the plain numbers bears on the judgement."""
    if cells.counts["typed number"]:
        return False
    sorts = ("word", "date", "logical", ",", "two-way ,", "unit %")
    return any(cells.counts[sort] and cells.examples[sort].row for sort in sorts)


def _keep(store: Store, batch: Batch) -> Callable[[], Batch]:
    rows = batch.rows
    # Rows are kept as runs: nearly always, one.
    starts = np.flatnonzero(np.diff(rows, prepend=-1) != 1)
    runs = (rows[starts] - starts, np.diff(starts, append=len(rows)))
    return partial(_kept, store.keep(batch.frame), runs, batch.file)


def _kept(frame: Callable[[], pl.DataFrame], runs: tuple[Ints, Ints], file: str) -> Batch:
    offsets = np.repeat(*runs)
    return Batch(frame(), offsets + np.arange(len(offsets)), file)


def _typed(
    jobs: Sequence[_Loading],
    looks: Sequence[_Look],
    types: Mapping[str, Sequence[ColumnType]],
    backend: Backend,
    store: Store | None,
) -> tuple[Partition, ...]:
    partitions, parsed = [], []
    for index, (job, look) in enumerate(zip(jobs, looks, strict=True)):
        own = {name: by_source[job.source] for name, by_source in types.items()}
        rough = {n: one for n, one in own.items() if not one.settles(look.types[n], job.options)}
        load = partial(_converted, look.load or job.load, rough, job.options)
        partitions.append(Partition(load, look.height, job.source))
        if any(look.types[name] == pl.String for name in rough):
            parsed.append(index)
        look.load = None

    def settle(store: Store, index: int) -> None:
        """Text is parsed once: keep the result, and let the text go."""
        partitions[index] = replace(partitions[index], load=_keep(store, partitions[index].read()))

    if store and len(jobs) == 1 and looks[0].height <= SMALL_ROWS:
        # No two threads share it, so every pass can have the same batch and its arrays.
        return (replace(partitions[0], load=Memo(partitions[0].load)),)
    if store:
        list(backend.map(partial(settle, store), parsed, "Parsing"))
    return numbered(partitions)


def _converted(
    load: Callable[[], Batch], types: Mapping[str, ColumnType], options: ReadOptions
) -> Batch:
    batch = load()
    if not types:
        return batch
    columns = [
        types[cells.name].convert(cells, options).alias(cells.name)
        if cells.name in types
        else cells
        for cells in batch.frame.get_columns()
    ]
    return replace(batch, frame=pl.DataFrame(columns))
