"""What every reader offers, and where its parsed rows wait between passes."""

from __future__ import annotations

import bisect
import functools
import io
import itertools
import os
import re
import tempfile
import threading
import unicodedata
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from functools import cached_property, partial
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import polars as pl

from linmod.errors import LinmodError, first_line, quoted, suggestion
from linmod.frozen import frozen
from linmod.io.batch import Batch
from linmod.io.options import ReadOptions

T = TypeVar("T")

MEMORY_BYTES = 340_000_000
_PARTITION_CELLS = 2**23
MOST_PARTITION_ROWS = 2**18
SMALL_ROWS = 2**14  # up to here, unused columns of text are read too: they may label a totals row
_UNNAMED = re.compile(
    r"|row[._]?names|Unnamed: \d+|\.\.\.\d+|__index_level_\d+__|__null_dask_index__"
)
PADDING = " \t\r\n\x00\x1a\xa0\u2007\u202f\u3000\u200b\ufeff"

Load = Callable[[], pl.DataFrame]


class Spool:
    """Bytes on disk. The system removes the file however the process ends."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.size = 0

    @functools.cached_property
    def _file(self) -> Any:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (lives as long as self)
        weakref.finalize(self, file.close)
        return file

    def append(self, data: bytes) -> int:
        with self._lock:
            start, rest = self.size, memoryview(data)
            try:
                self._file.seek(start)
                while rest:
                    rest = rest[self._file.write(rest) :]
            except OSError as error:
                raise LinmodError(
                    f"Cannot keep the parsed rows in a temporary file: {error.strerror}. "
                    "Free some space, or set TMPDIR to a larger disk."
                ) from None
            self.size += len(data)
        return start

    def read(self, start: int, stop: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return bytes(self._file.read(stop - start))


class Store:
    def __init__(self) -> None:
        self._spool = Spool()
        self._lock = threading.Lock()
        self._room = MEMORY_BYTES

    def keep(self, frame: pl.DataFrame) -> Callable[[], pl.DataFrame]:
        with self._lock:
            self._room -= int(frame.estimated_size())
            fits = self._room >= 0
        if fits:
            return functools.partial(pl.DataFrame.clone, frame.rechunk())
        buffer = io.BytesIO()
        frame.write_ipc(buffer)
        start = self._spool.append(buffer.getvalue())
        return functools.partial(_read_back, self._spool, start, start + buffer.tell())


def _read_back(spool: Spool, start: int, stop: int) -> pl.DataFrame:
    return pl.read_ipc(spool.read(start, stop))


class Memo(Generic[T]):
    """A value made on first use. Sent to another process, it is made again there, once."""

    def __init__(self, make: Callable[[], T], token: str | None = None) -> None:
        self._make, self._token = make, token or os.urandom(16).hex()
        self._lock = threading.Lock()
        self._made: list[T] = []

    def __call__(self) -> T:
        with self._lock:
            if not self._made:
                self._made.append(self._make())
        return self._made[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self._make, self._token)


@functools.lru_cache(maxsize=8)
def _shelf(token: str) -> list[Memo[Any]]:
    return []


def _received(make: Callable[[], T], token: str) -> Memo[T]:
    shelf = _shelf(token)
    if not shelf:
        shelf.append(Memo(make, token))
    return shelf[0]


def partition_rows(columns: int) -> int:
    return min(max(_PARTITION_CELLS // max(columns, 1), 4096), MOST_PARTITION_ROWS)


def tidy_name(name: object) -> str:
    return unicodedata.normalize("NFC", str(name)).strip(PADDING)


def name_key(name: str) -> str:
    """Names with the same key differ in case or in kinds of space alone."""
    return " ".join(name.casefold().split())


def damaged(file: str, error: BaseException, remedy: str = "") -> LinmodError:
    return LinmodError(
        f"{file} is cut off, damaged or not what its name says ({first_line(error)}). "
        f"Fetch or export it again{remedy}."
    )


class ReadRequest(NamedTuple):
    """What a reader is told besides the file."""

    options: ReadOptions
    names: Collection[str]  # columns that the table is known to have, which help to find it
    keep_blank: bool  # whether a row of empty cells is a row of missing values


@frozen
class Header:
    """A source's columns are known by position, since names can be absent or repeated."""

    file: str
    names: tuple[str, ...]
    unnamed: frozenset[str]  # row names and indexes, which are no predictors
    hint: str = ""  # for a user who finds that these are not the names
    written: tuple[str, ...] = ()  # the names with any padding that they have in the source

    @classmethod
    def of(
        cls, file: str, cells: Iterable[object], hint: str = "", index: Iterable[str] = ()
    ) -> Header:
        written = tuple(map(str, cells))
        names, unnamed = [tidy_name(cell) for cell in written], set(map(tidy_name, index))
        for position, name in enumerate(names):
            if _UNNAMED.fullmatch(name):
                names[position] = name or f"(column {position + 1})"
                unnamed.add(names[position])
        return cls(file, tuple(names), frozenset(unnamed), hint, written)

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        return _positions(self.names)

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        return _positions(map(name_key, self.names))

    def matches(self, name: str) -> list[int]:
        return self._by_name.get(name) or self._by_key.get(name_key(name), [])

    def as_written(self, name: str) -> str:
        """With the padding that it has here, which a database that holds this table keeps."""
        at = self.position(name)
        padded = at < len(self.written) and self.written[at] and self.names[at] == name
        return self.written[at] if padded else name

    def position(self, name: str) -> int:
        found, table = self.matches(name), self.file or "the data"
        if not found:
            hint = suggestion(name, self.names, "columns")
            hint += "" if hint.endswith("?") else self.hint
            raise LinmodError(f"There is no column {quoted(name)} in {table}. {hint}")
        if len(found) > 1:
            raise LinmodError(
                f"Columns {found[0] + 1} and {found[1] + 1} of {table} are both named "
                f"{quoted(name)}. Rename one of them."
            )
        return found[0]


def _positions(keys: Iterable[str]) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for position, key in enumerate(keys):
        found.setdefault(key, []).append(position)
    return found


class RawPartition(Protocol):
    """Its columns are keyed by position: "0", "1" and so on."""

    @property
    def height(self) -> int | None:
        """None for text, which must be parsed to know, and is worth keeping once it is."""

    @property
    def schema(self) -> Mapping[str, pl.DataType]:
        """The types that are known without reading."""

    def read(self, keys: Sequence[str], as_text: Collection[str]) -> Batch:
        """At least these columns. Those in `as_text` keep the spelling of their numbers."""


@frozen
class Source:
    header: Header
    # The partitions; or, where splitting takes work, a function of the positions that are wanted.
    partitions: Sequence[RawPartition] | Callable[[Sequence[int]], Sequence[RawPartition]]
    notes: tuple[str, ...] = ()
    takes: Collection[str] = ()  # which of the options for a file's layout apply to it
    first_row: int = 0  # of the observations, where rows= applies
    decimal_marks: frozenset[str] = frozenset()  # that its first rows prove
    point_by_default: bool = True  # whether 1.234 is a fraction where nothing says otherwise
    glimpse: Sequence[str] = ()  # each column's first cell or its type, to find dates by
    value_labels: Mapping[int, Mapping[Any, str]] = field(default_factory=dict)  # by position


@frozen
class FramePartition:
    """Rows that are already typed."""

    load: Load
    file: str
    start: int
    height: int
    schema: Mapping[str, pl.DataType]

    def read(self, keys: Sequence[str], as_text: Collection[str]) -> Batch:
        return Batch(
            self.load(), np.arange(self.start + 1, self.start + 1 + self.height), self.file
        )


def spans(height: int, columns: int, seams: Sequence[int] = ()) -> list[tuple[int, int]]:
    """(start, length) of each partition. An empty table has one, so that its types are known.

    A partition ends at the last of the `seams` that it reaches, if it reaches any.
    """
    size, ends = partition_rows(columns), [0]
    while ends[-1] < height:
        furthest = min(ends[-1] + size, height)
        reached = seams[bisect.bisect(seams, ends[-1]) : bisect.bisect(seams, furthest)]
        ends.append(max(reached, default=furthest))
    return [(start, stop - start) for start, stop in itertools.pairwise(ends)] or [(0, 0)]


def stored(frames: Callable[[], Iterator[pl.DataFrame]], file: str) -> list[FramePartition]:
    """Partitions for rows that can only be read in order: once by each process that needs them."""
    kept, partitions, start = Memo(partial(_keep, frames)), [], 0
    for index, (_, height, schema) in enumerate(kept()):
        partitions.append(FramePartition(partial(_kept, kept, index), file, start, height, schema))
        start += height
    return partitions


def _keep(frames: Callable[[], Iterator[pl.DataFrame]]) -> list[tuple[Load, int, pl.Schema]]:
    store = Store()
    return [(store.keep(frame), frame.height, frame.schema) for frame in frames()]


def _kept(kept: Memo[list[tuple[Load, int, pl.Schema]]], index: int) -> pl.DataFrame:
    return kept()[index][0]()
