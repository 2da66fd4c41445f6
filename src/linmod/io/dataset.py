"""What the user gave as `data`, opened: one or more sources with the same columns."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

from linmod.backends import Backend, Threads, check_not_forked
from linmod.errors import LinmodError, listing
from linmod.frozen import frozen, replace
from linmod.io import files, readers, screening, totals
from linmod.io.column_type import ColumnRequest, Kind
from linmod.io.dates import PERIOD
from linmod.io.files import missing_file as missing_file
from linmod.io.frames import package_of
from linmod.io.loading import load
from linmod.io.options import ReadOptions
from linmod.io.source import Header, ReadRequest, Source
from linmod.io.table import Table

# A path, a list of paths, a pandas, Polars, Arrow or Dask table, an Arrow stream, or a dict.
Data: TypeAlias = Any

_DATED = (
    rf"(?i)^(date|timestamp)|^\s*\w+([-/. ]\w{{1,9}}[-/., ]+|[a-z]{{3}})[0-9]{{2,4}}(\b|T)|{PERIOD}"
)


@frozen
class Dataset:
    name: str
    sources: tuple[Source, ...]
    options: ReadOptions
    backend: Backend
    spare_dates: bool = False  # whether to load a few columns of dates besides those wanted

    @property
    def header(self) -> Header:
        return self.sources[0].header

    def has(self, column: str) -> bool:
        return all(source.header.matches(column) for source in self.sources)

    def expecting(self, trained: ReadOptions) -> Dataset:
        """As new data for a model that kept these options, whose units it must be in."""
        return replace(self, options=replace(self.options, units=trained.units))

    @property
    def without_trained_subset(self) -> Dataset:
        """As rows to predict, of which the subset that a model was fitted on leaves out none."""
        return replace(self, options=replace(self.options, trained_subset=None))

    def load(self, wanted: Mapping[str, ColumnRequest], *, observations: bool = True) -> Table:
        """The wanted columns, typed. `observations` must exist, and hold no row of totals."""
        spare = dict.fromkeys(self._spare(wanted), ColumnRequest(tolerant=True))
        table, marked = load(
            self.name, self.sources, {**wanted, **spare}, self.options, self.backend
        )
        types = {
            n: t for n, t in table.types.items() if n in wanted or t.kind in ("date", "timestamp")
        }
        table = replace(table, types=types)
        if observations and not table.height:
            raise LinmodError(f"There are column names but no rows in {self.name}.")
        if not any(request.tolerant for request in wanted.values()):
            table, samples = screening.sampled(table, [n for n in wanted if not wanted[n].labels])
            screening.check_units(table, self.options.units)
            if observations:
                first_row = self.sources[0].first_row if len(self.sources) == 1 else 0
                totals.check(table, marked, samples, first_row)
            screening.check_codes(table)
        first = self.header
        later = {n: None for s in self.sources[1:] for n in s.header.names if not first.matches(n)}
        if later:
            note = f"Not read, since {first.file} lacks them: {listing(later)}."
            table = replace(table, notes=(*table.notes, note))
        return table

    def moment_kind(self, column: str) -> Kind | None:
        """Whether it holds dates or timestamps. It takes a pass if its first cell hints so."""
        first = self.sources[0].glimpse[self.header.position(column) :][:1]
        if not pl.Series(first, dtype=pl.String).str.contains(_DATED).any():
            return None
        wanted = {column: ColumnRequest(tolerant=True)}
        kind = self.load(wanted, observations=False).types[column].kind
        return kind if kind in ("date", "timestamp") else None

    def _spare(self, wanted: Collection[str]) -> list[str]:
        if not self.spare_dates:
            return []
        used = {at for name in wanted for at in self.header.matches(name)}
        firsts = dict(enumerate(self.sources[0].glimpse[: len(self.header.names)]))
        if not (unused := sorted(firsts.keys() - used)):
            return []
        found = pl.Series([firsts[at] for at in unused], dtype=pl.String).str.contains(_DATED)
        dated = [self.header.names[unused[at]] for at in found.arg_true()]
        return [n for n in dated if all(len(s.header.matches(n)) == 1 for s in self.sources)][:3]


def _patterns(data: Data) -> list[str] | None:
    items = data if isinstance(data, list | tuple) else [data]
    if all(isinstance(item, str | os.PathLike) for item in items):
        return [os.fspath(item) for item in items]
    return None


def can_travel(data: Data) -> bool:
    """Whether workers on other machines can get at the data."""
    return "dask" in package_of(data) or _patterns(data) is not None


def paths_of(data: Data) -> list[str]:
    """The files that `data` names on this machine; none for a frame."""
    return [path for pattern in _patterns(data) or () for path in files.matches(pattern)]


def open_dataset(
    data: Data,
    options: ReadOptions,
    names: Collection[str] = (),
    backend: Backend | None = None,
    *,
    keep_blank: bool = False,
    alone: bool = True,
) -> Dataset:
    """`names` are columns that the table is known to have: they help to find its header.

    Where the options are not for this table `alone`, call `check_layout_options` once all are open.
    """
    check_not_forked()
    backend, patterns = backend or Threads(), _patterns(data)
    request = ReadRequest(options, tuple(names), keep_blank)
    if patterns is None:
        dataset = Dataset(
            "the data", (readers.open_object(data, request, backend),), options, backend
        )
    else:
        sources = _open_files(patterns, request, backend)
        dataset = Dataset(listing((s.header.file for s in sources), 2), sources, options, backend)
    if alone:
        check_layout_options(dataset)
    return dataset


def check_layout_options(*datasets: Dataset) -> None:
    """Refuse an option that none of the tables has a use for."""
    options, names = datasets[0].options, listing(dataset.name for dataset in datasets)
    taken = {name for dataset in datasets for source in dataset.sources for name in source.takes}
    for name in readers.LAYOUT_OPTIONS:
        if getattr(options, name) is not None and name not in taken:
            raise LinmodError(f"The option {name}= does not apply to {names}. Leave it out.")
    if options.rows and len(datasets) > 1:
        raise LinmodError("rows= would cut the test rows too. Evaluate in a call of its own.")
    for name in () if options.units else options.serial_dates:  # a model may not need them all
        datasets[0].header.position(name)


def _open_files(patterns: list[str], request: ReadRequest, backend: Backend) -> tuple[Source, ...]:
    if not (patterns and all(patterns)):
        raise LinmodError("A file's name is empty, or the list of files is. Name at least one.")
    if "-" in patterns and not backend.local:
        raise LinmodError("Workers cannot read standard input. Save it as a file that they see.")
    if urls := [pattern for pattern in patterns if files.is_url(pattern)]:
        if len(patterns) > 1:
            raise LinmodError("A database's URL must be the only source. Join tables with query=.")
        readers.check_local(backend.local, files.server_name(urls[0]))
        return (readers.open_url(urls[0], request),)
    # Files are found and opened where they will be read, which may be on other machines.
    where = "" if backend.local else " on the workers, which read it themselves"
    folder = "" if all(map(os.path.isabs, patterns)) else os.getcwd()
    lists = backend.map(partial(files.located, folder, where), patterns, "Finding files")
    found = [file for one in lists for file in one]
    counts = Counter(path for path, _ in found)
    if twice := next((name for path, name in found if counts[path] > 1), None):
        raise LinmodError(f"{twice} is named twice, so its rows would count twice. Name it once.")
    given = (files.absolute(pattern, folder) for pattern in patterns)
    root = os.path.commonprefix([Path(path).parts for path in (*given, *counts)])  # noqa: RUF071
    return tuple(
        backend.map(partial(readers.open_file, request, root, backend.local), found, "Opening")
    )
