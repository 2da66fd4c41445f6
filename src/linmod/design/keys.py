"""Numbering the values of a column that may have millions of them, such as a person's id.

Whole numbers that lie close together are looked up by their value. Labels are looked up by their
hash, in rounds: a slot of a table holds one label, and those that lose their slot to another try
again with a new seed. The labels themselves are then compared, so no result depends on a hash.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from linmod.arrays import Floats, Ints, Mask
from linmod.backends import Threads
from linmod.frozen import frozen
from linmod.io import Batch, Table
from linmod.merging import Pile, merged, totalled

_SPARSEST = 8  # places in a lookup table per key
_FEW = 2_000  # labels, for which Polars' own tables are as quick as the rounds


@frozen(eq=False)
class Keys:
    """Distinct numbers or labels, in order."""

    values: pl.Series

    @classmethod
    def of(cls, cells: pl.Series) -> tuple[Keys, Ints]:
        """With each cell's place among them. There must be no gap."""
        if found := _by_value(cells):
            values, offsets, seen = found
            return cls(values), offsets if seen.all() else (np.cumsum(seen) - 1).take(offsets)
        keys, (places,) = cls.of_pieces([cells])
        return keys, places

    @classmethod
    def of_pieces(cls, pieces: Sequence[pl.Series]) -> tuple[Keys, list[Ints]]:
        """The same for a column in pieces, which threads share."""

        def placed(values: pl.Series) -> tuple[Keys, list[Ints]]:
            keys = cls(values.sort())
            return keys, list(Threads().map(keys.places, pieces, "Finding levels"))

        keys, places = placed(_distinct_but_for_hashes(cells := pl.concat(pieces)))
        complete = all(one.min(initial=0) >= 0 for one in places)
        return (keys, places) if complete else placed(cells.unique())

    @staticmethod
    def pile(cells: pl.Series) -> Pile[pl.Series]:
        """For a pass. Its total is the distinct cells, in no order."""
        return Pile(distinct, len, (distinct([cells]),))

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        return Keys, (self.values,)  # another machine's hashes may differ

    def places(self, cells: pl.Series) -> Ints:
        """-1 for a cell that is not among them."""
        if not self.values.dtype.is_numeric():
            return self._places_of_labels(cells)
        known, numbers = self.values.to_numpy(), cells.to_numpy()
        if self._lookup is None:
            found = np.minimum(np.searchsorted(known, numbers), len(known) - 1)
        else:
            with np.errstate(invalid="ignore"):
                found = self._lookup.take((numbers - known[0]).astype(np.intp), mode="clip")
        found[known.take(found) != numbers] = -1
        return np.asarray(found)

    def _places_of_labels(self, cells: pl.Series) -> Ints:
        if len(self) <= _FEW:
            places = cells.cast(self._labels, strict=False).to_physical()
            return places.cast(pl.Int64).fill_null(-1).to_numpy()
        cells = cells.cast(pl.String)
        found, rows = np.empty(len(cells), dtype=np.intp), np.arange(len(cells))
        for seed, table in enumerate(self._rounds):
            tried = table.take(_slots(cells, seed, len(table)))
            found[rows if seed else slice(None)] = tried
            if not len(left := _unlike(self.values.gather(tried), cells)):
                return found
            cells, rows = cells.gather(left), rows.take(left)
        found[rows] = -1
        return found

    @cached_property
    def _labels(self) -> pl.Enum:
        return pl.Enum(self.values)

    @cached_property
    def _rounds(self) -> list[Any]:
        """For each seed, the place of the label that holds each slot."""
        tables: list[Any] = []
        left = np.arange(len(self), dtype=np.uint32)
        while len(left):
            table = np.zeros(_size(4 * max(len(left), _FEW)), dtype=np.uint32)
            slots = _slots(self.values.gather(left), len(tables), len(table))
            table[slots] = left
            tables.append(table)
            left = left[table.take(slots) != left]
        return tables

    @cached_property
    def _lookup(self) -> Ints | None:
        if (offsets := _offsets(self.values.to_numpy())) is None:
            return None
        table = np.zeros(offsets[-1] + 1, dtype=np.intp)
        table[offsets] = np.arange(len(offsets))
        return table


def distinct(pieces: Sequence[pl.Series]) -> pl.Series:
    """In no order. There must be no gap."""
    found = _distinct_but_for_hashes(cells := pl.concat(pieces))
    complete = not _by_hash(cells) or Keys(found).places(cells).min() >= 0
    return found if complete else cells.unique()


def counts_in(table: Table, cells_of: Callable[[Batch], pl.Series]) -> pl.DataFrame:
    """Each distinct cell as a `label`, with its `count`. It takes a pass."""
    counts: pl.DataFrame = table.reduce(partial(_counts, cells_of), merged, "Counting", totalled)
    return counts


def _counts(cells_of: Callable[[Batch], pl.Series], batch: Batch) -> Any:
    return Pile(_counts_added, len, (cells_of(batch).rename("label").value_counts(),))


def _counts_added(pieces: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(pieces).group_by("label").sum()


def _by_hash(cells: pl.Series) -> bool:
    return cells.dtype == pl.String and len(cells) > _FEW


def _distinct_but_for_hashes(cells: pl.Series) -> pl.Series:
    """Of two labels with the same 64 bits of hash, it gives only one."""
    if not _by_hash(cells):
        return found[0] if (found := _by_value(cells)) else cells.unique()
    hashes, rows = cells.hash().to_numpy(), np.arange(len(cells), dtype=np.uint32)
    holders = []
    while len(rows):
        bits = max(len(rows).bit_length() - 1, 8)
        slots, table = (hashes >> (64 - bits)).view(np.int64), np.full(2**bits, -1, np.int32)
        table[slots] = np.arange(len(rows), dtype=np.int32)
        holders.append(rows.take(table.compress(table >= 0)))
        left = np.flatnonzero(hashes.take(table).take(slots) != hashes)
        hashes, rows = hashes.take(left) * np.uint64(0x9E3779B97F4A7C15), rows.take(left)
    return cells.gather(np.sort(np.concatenate(holders)))


def _size(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _slots(cells: pl.Series, seed: int, size: int) -> Ints:
    return np.asarray(cells.hash(seed).to_numpy().view(np.int64) & (size - 1))


def _unlike(left: pl.Series, right: pl.Series) -> Ints:
    return np.flatnonzero(left.ne_missing(right).to_numpy())


def _by_value(cells: pl.Series) -> tuple[pl.Series, Ints, Mask] | None:
    """The distinct numbers in order, each cell's offset, and which offsets occur."""
    if not cells.dtype.is_numeric() or (offsets := _offsets(cells.to_numpy())) is None:
        return None
    seen = np.zeros(offsets.max() + 1, dtype=bool)
    seen[offsets] = True
    return pl.Series(np.flatnonzero(seen) + (cells[0] - int(offsets[0]))), offsets, seen


def _offsets(numbers: Floats) -> Ints | None:
    """From the least of them, if they are whole numbers that lie close enough for a table."""
    if not len(numbers):
        return None
    low, high = float(numbers.min()), float(numbers.max())
    if not (high - low <= _SPARSEST * len(numbers) + 4096 and max(-low, high) < 2**53):
        return None
    whole = numbers.astype(np.intp)
    if numbers.dtype.kind == "f" and not (whole == numbers).all():
        return None
    whole -= int(low)
    return whole
