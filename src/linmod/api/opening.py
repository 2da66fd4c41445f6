"""Opens the data of one call, on threads or on the cluster that the caller named."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from linmod.backends import Backend
from linmod.errors import LinmodError, import_extra
from linmod.io import Data, Dataset, ReadOptions, can_travel, open_dataset
from linmod.io.dataset import check_layout_options, paths_of
from linmod.io.frames import package_of

# The address of a Dask scheduler, a distributed.Client, or None for this machine's threads.
Scheduler: TypeAlias = Any


@dataclass(frozen=True)
class Opener:
    options: ReadOptions
    cluster: Backend | None

    def __call__(
        self, data: Data, names: Collection[str], *, keep_blank: bool = False, alone: bool = True
    ) -> Dataset:
        backend = self.cluster if can_travel(data) else None
        return open_dataset(data, self.options, names, backend, keep_blank=keep_blank, alone=alone)

    def train_and_test(
        self, data: Data, test: Data, names: Collection[str], test_names: Collection[str]
    ) -> tuple[Dataset | None, Dataset | None]:
        """Either may be absent. An option for reading must apply to at least one."""
        both = data is not None and test is not None
        train, held = (
            None if one is None else self(one, columns, alone=not both)
            for one, columns in ((data, names), (test, test_names))
        )
        if train and held:
            check_layout_options(train, held)
        return train, held


@contextmanager
def opening(
    data: Data, scheduler: Scheduler, reading: Mapping[str, Any], known: ReadOptions | None = None
) -> Iterator[Opener]:
    """`known` are the options that a model kept from its training."""
    options = (known or ReadOptions()).updated(reading)
    if data is None:
        check_no_reading(scheduler, reading)
    follows_dask = "dask" in package_of(data) and "distributed" in sys.modules
    if scheduler is None and not follows_dask:
        yield Opener(options, None)
        return
    import_extra("distributed", "dask", "Running on a cluster")
    from linmod.backends import cluster

    if scheduler is None and (scheduler := cluster.default_client()) is None:
        yield Opener(options, None)
        return
    with cluster.connected(scheduler) as backend:
        yield Opener(options, backend)


def check_no_reading(scheduler: Scheduler, reading: Mapping[str, Any]) -> None:
    """For a call that was given no table."""
    for name, value in {"scheduler": scheduler, **reading}.items():
        if value is not None:
            raise LinmodError(f"{name}= is for reading a table, and none is given. Leave it out.")


def files_read(*tables: Data) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Every spelling of them that a message may hold; and their absolute paths."""
    files = [path for data in tables for path in paths_of(data)]
    given = [path for data in tables for path in _as_given(data)]
    return (*files, *given), tuple(map(os.path.abspath, files))


def _as_given(data: Data) -> list[str]:
    items = data if isinstance(data, list | tuple) else [data]
    return [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]
