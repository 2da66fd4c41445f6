"""The files that a path, a glob or a folder names, and what their folders say of them."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from linmod.errors import LinmodError, nearest, quoted, without_password
from linmod.frozen import frozen, replace
from linmod.io.batch import Batch
from linmod.io.source import RawPartition, Source

_PRIVATE = r"(^|[/\\])_[^=]*([/\\]|$)"  # such as _SUCCESS, but not the partition _year=2024
_VERSIONED = ("_delta_log", ".hoodie", "metadata/*.metadata.json")  # Delta, Hudi and Iceberg


def is_url(name: str) -> bool:
    return bool(re.match(r"[A-Za-z][\w+.:-]+://", name))


def server_name(url: str) -> str:
    """With its database, and without its user, password or host."""
    scheme = url.partition("://")[0]
    rest = without_password(url).partition("://")[2].rpartition("@")[2]
    return f"{scheme}:///{rest.partition('?')[0].partition('/')[2]}"


def matches(pattern: str, folder: str = "") -> list[str]:
    """A file; or the files that a glob matches or a folder holds, with part2 before part10."""
    pattern = os.path.expanduser(pattern)
    path, passed_over = os.path.join(folder, pattern), r"(^|[/\\])~\$"  # Excel's lock files
    if os.path.isdir(path):
        inside = glob.glob("**", root_dir=path, recursive=True)
        found = [os.path.join(pattern, name) for name in inside if not re.search(_PRIVATE, name)]
    elif pattern == "-" or os.path.exists(path):
        return [pattern]
    else:
        found = glob.glob(pattern, root_dir=folder or None, recursive=True)
    files = (name for name in found if os.path.isfile(os.path.join(folder, name)))
    return sorted(
        (name for name in files if not re.search(passed_over, name)),
        key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name),
    )


def located(folder: str, where: str, pattern: str) -> list[tuple[str, str]]:
    """(path, name for messages) of each file. `folder` is the caller's working directory."""
    names = matches(pattern, folder)
    if not names:
        raise missing_file(absolute(pattern, folder), pattern, where)
    paths = [absolute(name, folder) for name in names]
    if names != [os.path.expanduser(pattern)]:
        for parent in {parent for path in paths for parent in Path(path).parents}:
            if any(glob.glob(sign, root_dir=parent) for sign in _VERSIONED):
                raise LinmodError(
                    f"{parent} is a Delta, Hudi or Iceberg table, whose files may hold rows that "
                    "were replaced. In Python, give it as polars.scan_delta(path) or the like."
                )
    return list(zip(paths, names, strict=True))


def absolute(name: str, folder: str) -> str:
    return name if name == "-" else os.path.normpath(os.path.join(folder, os.path.expanduser(name)))


def missing_file(absolute: str, given: str, where: str = "") -> LinmodError:
    missing = Path(absolute)
    while missing != missing.parent and not os.path.exists(missing.parent):
        missing = missing.parent
    siblings = os.listdir(missing.parent) if os.path.isdir(missing.parent) else []
    close = nearest(missing.name, (name for name in siblings if name != missing.name))
    hint = "Check the path."
    if close and missing.name in given:
        hint = f"Did you mean {close.join(given.rsplit(missing.name, 1))}?"
    return LinmodError(
        f"There is no file {given if len(given) < 300 else quoted(given)}{where}. {hint}"
    )


def folder_columns(path: str, root: Sequence[str]) -> dict[str, str | None]:
    """The columns of a partitioned dataset, from folders such as site=north below the root."""
    pairs = (name.split("=", 1) for name in Path(path).parts[len(root) : -1] if "=" in name)
    gap = "__HIVE_DEFAULT_PARTITION__"
    return {unquote(key): None if value == gap else unquote(value) for key, value in pairs}


@frozen
class File:
    path: str
    name: str
    stamp: tuple[int, int] | None

    @staticmethod
    def stamp_of(path: str) -> tuple[int, int] | None:
        if not os.path.isfile(path):
            return None
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """A file is read in several passes, which must all see the same rows."""
        try:
            yield
        finally:
            if self.stamp and self.stamp_of(self.path) != self.stamp:
                raise LinmodError(
                    f"{self.name} was changed or removed while it was being read, or a worker "
                    "sees another file under that name. Run again once it stands still."
                ) from None

    def watching(self, source: Source, folders: Mapping[str, str | None]) -> Source:
        """The source, guarded against changes, and with the columns that its folders give."""
        header, split = source.header, source.partitions
        added = {key: value for key, value in folders.items() if not header.matches(key)}
        constants = {str(at): value for at, value in enumerate(added.values(), len(header.names))}
        header = replace(header, names=(*header.names, *added))
        assert callable(split)
        return replace(source, header=header, partitions=partial(self._split, split, constants))

    def _split(
        self,
        split: Callable[[Sequence[int]], Sequence[RawPartition]],
        constants: Mapping[str, str | None],
        positions: Sequence[int],
    ) -> list[RawPartition]:
        with self.unchanged():
            found = split([at for at in positions if str(at) not in constants])
        return [_FilePartition(self, one, constants, one.height, one.schema) for one in found]


@frozen
class _FilePartition:
    file: File
    inner: RawPartition
    constants: Mapping[str, str | None]
    height: int | None
    schema: Mapping[str, pl.DataType]

    def read(self, keys: Sequence[str], as_text: Collection[str]) -> Batch:
        with self.file.unchanged():
            batch = self.inner.read([key for key in keys if key not in self.constants], as_text)
        added = [
            pl.repeat(value, batch.size, dtype=pl.String, eager=True).alias(key)
            for key, value in self.constants.items()
        ]
        return replace(batch, frame=pl.DataFrame([*batch.frame, *added])) if added else batch


def without_folders(text: str, paths: Iterable[str]) -> str:
    """With each path cut to its file's name. Whoever gets a model need not learn where data is."""
    for path in sorted(filter(os.path.dirname, paths), key=len, reverse=True):
        name = server_name(path) if is_url(path) else Path(path).name
        text = text.replace(repr(path), repr(name)).replace(path, name)
    return text
