"""Some rows of a design matrix, held so that a factor's dummy columns need never be written out."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from linmod.arrays import SHORT, Floats, Ints
from linmod.frozen import frozen, replace
from linmod.linalg.doubled import Doubled, sum_of_products

Rows = slice | Ints

_CACHE_ROWS = 2**17  # a few vectors of this length stay in the processor's cache
PROJECTED_CELLS = 2**21  # the most that `Block.project` gives in one piece


@frozen
class Grouped:
    """Columns of which at most one is not zero in any row."""

    positions: Ints
    codes: Ints  # per row, an index into `positions`, or len(positions) for none of them
    values: Floats | None  # the entry that is not zero; None stands for 1

    @property
    def entries(self) -> Floats:
        return np.ones(len(self.codes)) if self.values is None else self.values


@frozen
class Block:
    size: int
    width: int  # the constant and the design's columns, without the response
    positions: Ints  # of the dense columns
    dense: tuple[tuple[Floats, ...], ...]  # a column is the product of its arrays
    grouped: tuple[Grouped, ...]

    def column(self, index: int, rows: Rows) -> Floats:
        first, *others = self.dense[index]
        values = first[rows] if isinstance(rows, slice) else first.take(rows)
        for other in others:
            values = values * other[rows]
        return values

    def columns(self, rows: Rows, less: Floats | None = None, out: Floats | None = None) -> Floats:
        """The dense columns, each as a row and less a number of its own."""
        shifts = np.zeros(len(self.dense)) if less is None else less
        if self.size <= SHORT:
            return np.subtract(self._stacked[:, rows], shifts[:, None], out=out)
        if out is None:
            count = len(range(self.size)[rows] if isinstance(rows, slice) else rows)
            out = np.empty((len(shifts), count))
        for index, shift in enumerate(shifts.tolist()):
            np.subtract(self.column(index, rows), shift, out=out[index])
        return out

    @cached_property
    def _stacked(self) -> Floats:
        columns = [functools.reduce(operator.mul, arrays) for arrays in self.dense]
        return np.array(columns, float).reshape(len(columns), self.size)

    def written_out(self) -> list[Floats]:
        """Every column but the constant, in order."""
        columns = {
            int(at): self.column(index, slice(None)) for index, at in enumerate(self.positions)
        }
        for group in self.grouped:
            values = 1.0 if group.values is None else group.values
            for code, at in enumerate(group.positions.tolist()):
                columns[at] = (group.codes == code) * values
        return [columns[at] for at in range(1, self.width)]

    def chunks(self, rows: int) -> Iterator[slice]:
        return (slice(at, min(at + rows, self.size)) for at in range(0, self.size, rows))

    def take(self, columns: Ints) -> Block:
        """The block of some columns, which begin with the constant."""
        index = np.full(self.width, -1)
        index[columns] = np.arange(len(columns))
        places, grouped = index[self.positions], []
        for group in self.grouped:
            own = index[group.positions]
            if (count := int((own >= 0).sum())) == len(own):
                grouped.append(Grouped(own, group.codes, group.values))
            elif count:
                codes = np.append(np.where(own >= 0, np.cumsum(own >= 0) - 1, count), count)
                grouped.append(Grouped(own[own >= 0], codes[group.codes], group.values))
        dense = tuple(self.dense[at] for at in np.flatnonzero(places >= 0).tolist())
        return Block(self.size, len(columns), places[places >= 0], dense, tuple(grouped))

    def widened(self, added: Sequence[tuple[Floats, ...]]) -> Block:
        """With further dense columns at the end."""
        return replace(
            self,
            width=self.width + len(added),
            positions=np.append(self.positions, self.width + np.arange(len(added))),
            dense=(*self.dense, *added),
        )

    def matrix(self, rows: Rows) -> Floats:
        """Rows x columns, with the constant. A slice must give both its ends."""
        count = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        columns = np.zeros((self.width + 1, count))  # the last takes the rows that are in no group
        columns[0] = 1.0
        if self.size <= SHORT:
            columns[self.positions] = self._stacked[:, rows]
        else:
            for index, position in enumerate(self.positions.tolist()):
                columns[position] = self.column(index, rows)
        for group in self.grouped:
            cells = np.append(group.positions, self.width)[group.codes[rows]], np.arange(count)
            columns[cells] = 1.0 if group.values is None else group.values[rows]
        return columns[:-1].T

    def sums(self, weights: Floats, runs: Ints | None = None, count: int = 1) -> Floats:
        """Each column's weighted sum; with `runs`, a row of those for each of `count` runs."""

        def total(values: Floats) -> np.ndarray:
            return (
                values.dot(weights) if runs is None else np.bincount(runs, values * weights, count)
            )

        sums = np.zeros((count, self.width))
        sums[:, 0] = total(np.ones(self.size))
        for index, position in enumerate(self.positions):
            sums[:, position] = total(self.column(index, slice(None)))
        for group in self.grouped:
            cells = len(group.positions) + 1
            codes = group.codes if runs is None else runs * cells + group.codes
            values = weights if group.values is None else weights * group.values
            sums[:, group.positions] = np.bincount(codes, values, count * cells).reshape(count, -1)[
                :, :-1
            ]
        return sums[0] if runs is None else sums

    def less(self, other: Block) -> Block:
        """Row by row, for a block with the same levels in each row. The constant stays."""
        every = slice(None)
        dense = tuple(
            (1.0 * self.column(index, every) - other.column(index, every),)
            for index in range(len(self.dense))
        )
        grouped = tuple(
            replace(own, values=own.entries - theirs.entries)
            for own, theirs in zip(self.grouped, other.grouped, strict=True)
        )
        return replace(self, dense=dense, grouped=grouped)

    def combine(self, coefficients: Floats, origin: Floats) -> Floats:
        """(x - origin) . coefficients per row.

        Summed column by column rather than by BLAS, whose order of additions depends on a row's
        place in the block: equal rows must get bit-equal values.
        """
        constant = coefficients[0] - sum(
            (coefficients[group.positions] * origin[group.positions]).sum()
            for group in self.grouped
        )
        total, slopes = np.full(self.size, constant), coefficients[self.positions]
        (used,) = slopes.nonzero()
        slopes, shifts = slopes[used], origin[self.positions[used]]
        if self.size <= SHORT:
            terms = self._stacked[used] - shifts[:, None]
            terms *= slopes[:, None]
            for term in terms:
                total += term
        else:
            scratch = np.empty(min(self.size, _CACHE_ROWS))
            for rows in self.chunks(_CACHE_ROWS):
                part, term = total[rows], scratch[: rows.stop - rows.start]
                for index, slope, shift in zip(used.tolist(), slopes, shifts, strict=True):
                    values = self.column(index, rows)
                    if shift:
                        values = np.subtract(values, shift, out=term)
                    part += np.multiply(values, slope, out=term)
        for group in self.grouped:
            effects = np.append(coefficients[group.positions], 0.0)[group.codes]
            total += effects if group.values is None else effects * group.values
        return total

    def combine_doubled(self, coefficients: Doubled, origin: Floats) -> Doubled:
        """As `combine`, for where the terms are far larger than their sum."""
        total = Doubled(np.empty(self.size), np.empty(self.size))
        constant = coefficients[0] - (coefficients * origin).sum()
        used = np.flatnonzero(coefficients.hi[self.positions]).tolist()
        for rows in self.chunks(_CACHE_ROWS // 8):
            terms: list[tuple[Doubled, Any]] = [
                (coefficients[self.positions[at]], self.column(at, rows)) for at in used
            ]
            for group in self.grouped:
                own = coefficients[group.positions]
                effects = Doubled(np.append(own.hi, 0.0), np.append(own.lo, 0.0))[group.codes[rows]]
                terms.append((effects, 1.0 if group.values is None else group.values[rows]))
            total[rows] = sum_of_products(constant, terms)
        return total

    def project(
        self, matrix: Floats, origin: Floats, *, absolute: bool = False
    ) -> Iterator[tuple[slice, Floats]]:
        """(x - origin) @ matrix, some rows at a time; with `absolute`, abs(x) for x."""
        constant = matrix[0] - sum(origin[g.positions] @ matrix[g.positions] for g in self.grouped)
        dense = matrix[self.positions]
        tables = [np.pad(matrix[group.positions], ((0, 1), (0, 0))) for group in self.grouped]
        for rows in self.chunks(max(256, PROJECTED_CELLS // max(len(dense), matrix.shape[1], 1))):
            shifted = self.columns(rows, origin[self.positions])
            product = (dense.T @ (np.abs(shifted) if absolute else shifted)).T  # a column at a time
            product += constant
            for group, table in zip(self.grouped, tables, strict=True):
                picked = table[group.codes[rows]]
                if group.values is not None:
                    values = group.values[rows, None]
                    picked *= np.abs(values) if absolute else values
                product += picked
            yield rows, product
