"""Numbering the values of a column that may have millions of them, such as a person's id."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from linmod.arrays import Floats, Ints

_SPARSEST = 8  # places in a lookup table per key
_MANY = 200_000  # cells, for which it pays to import Arrow


@dataclass(frozen=True, eq=False)
class Keys:
    """Distinct numbers or labels, in order."""

    values: pl.Series

    @classmethod
    def of(cls, cells: pl.Series) -> tuple[Keys, Ints]:
        """With each cell's place among them. There must be no gap."""
        if cells.dtype.is_float() and (offsets := _offsets(cells.to_numpy())) is not None:
            seen = np.zeros(offsets.max() + 1, dtype=bool)
            seen[offsets] = True
            values = np.flatnonzero(seen) + (cells[0] - offsets[0])
            return cls(pl.Series(values)), (np.cumsum(seen) - 1).take(offsets)
        if cells.dtype == pl.String and len(cells) > _MANY:  # one look at each cell, and not two
            coded = cells.rechunk().to_arrow().dictionary_encode()
            labels = pl.Series(coded.dictionary)
            order = labels.arg_sort().to_numpy()
            places = np.empty(len(order), dtype=np.intp)
            places[order] = np.arange(len(order))
            return cls(labels.gather(order)), places.take(coded.indices.to_numpy())
        keys = cls(cells.unique().sort())
        return keys, keys.places(cells)

    def __len__(self) -> int:
        return len(self.values)

    def places(self, cells: pl.Series) -> Ints:
        """-1 for a cell that is not among them."""
        if not self.values.dtype.is_float():
            places = cells.cast(self._labels, strict=False).to_physical()
            return places.cast(pl.Int64).fill_null(-1).to_numpy()
        known, numbers = self.values.to_numpy(), cells.to_numpy()
        if self._lookup is None:
            found = np.minimum(np.searchsorted(known, numbers), len(known) - 1)
        else:
            with np.errstate(invalid="ignore"):
                found = self._lookup.take((numbers - known[0]).astype(np.intp), mode="clip")
        found[known.take(found) != numbers] = -1
        return np.asarray(found)

    @cached_property
    def _labels(self) -> pl.Enum:
        return pl.Enum(self.values)

    @cached_property
    def _lookup(self) -> Ints | None:
        if (offsets := _offsets(self.values.to_numpy())) is None:
            return None
        table = np.zeros(offsets[-1] + 1, dtype=np.intp)
        table[offsets] = np.arange(len(offsets))
        return table


def _offsets(numbers: Floats) -> Ints | None:
    """From the least of them, if they are whole numbers that lie close enough for a table."""
    if not len(numbers):
        return None
    low, high = numbers.min(), numbers.max()
    if not (high - low <= _SPARSEST * len(numbers) + 4096 and max(-low, high) < 2**53):
        return None
    whole = numbers.astype(np.intp)
    if not (whole == numbers).all():
        return None
    whole -= int(low)
    return whole
