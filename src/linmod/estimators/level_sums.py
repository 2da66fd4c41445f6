"""The passes that add rows up by the levels of absorbed effects. None gives a row back."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from linmod import seeded
from linmod.arrays import Floats, Ints, Mask
from linmod.design import Design, encode
from linmod.design.absorbed import level_keys
from linmod.design.encoding import Encoded, Working
from linmod.design.keys import Keys
from linmod.errors import LinmodError
from linmod.formula.nodes import Node
from linmod.frozen import frozen, replace
from linmod.io import Batch, Table
from linmod.linalg.demeaning import Crossed
from linmod.merging import Pile, merged, totalled
from linmod.resampling.groups import hashes

R = TypeVar("R")
_greater: Callable[[Any, Any], Any] = np.maximum

_MOST_DENSE_LEVELS = 200  # of the smaller of two effects, for a cell per pair of their levels
_MOST_DENSE_CELLS = 4  # per row


class LevelBatch(NamedTuple):
    """A batch. Its columns are the design's but the constant, the response, and any `inputs`."""

    encoded: Encoded
    inputs: list[Floats]
    keys: list[pl.Series]
    codes: Sequence[Ints] = ()

    def column(self, at: int) -> Floats:
        """One at a time, since a wide factor's would not fit together."""
        block = self.encoded.block
        if at >= block.width - 1:
            return self.inputs[at - block.width] if at >= block.width else self.encoded.response
        return block.take(np.array([0, at + 1])).written_out()[0]


Columns = Callable[[LevelBatch], Iterable[Floats]]


@frozen
class Sums:
    """Each has an array per effect, whose last axis is that of the levels."""

    counts: tuple[Ints, ...]
    totals: tuple[Floats, ...]  # of the weights
    columns: tuple[Floats, ...]
    squares: Floats  # of each column, over all the rows


@frozen
class LevelRows:
    """A table's rows with their levels. Those of a small one are coded once, for all the passes."""

    table: Table
    read: Callable[[Batch], LevelBatch]
    levels: Sequence[Keys]  # of the effects, and then of any other columns
    effects: int
    means: Floats
    held: bool = False

    @classmethod
    def of(
        cls,
        design: Design,
        table: Table,
        nodes: Sequence[Node],
        others: Sequence[Node] = (),
        inputs: Sequence[str] = (),
        working: Working | None = None,
    ) -> LevelRows:
        read: Callable[[Batch], LevelBatch] = partial(
            _rows, design, [*nodes, *others], inputs, working
        )
        if not table.can_hold(design.width + len(nodes) + 2):
            found, sums = table.reduce(partial(_seen, read), merged, "Finding levels", totalled)
            levels = [Keys(one.sort()) for one in found]
            return cls(table, partial(_coded, read, levels), levels, len(nodes), sums[1:] / sums[0])
        rows, totals = zip(*table.map(partial(_held, read), "Reading rows"), strict=True)
        keys = list(zip(*(one.keys for one in rows), strict=True))
        numbered = table.backend.map(Keys.of_pieces, keys, "Finding levels")
        levels, codes = map(list, zip(*numbered, strict=True))
        held = {
            one.encoded.batch.partition: one._replace(codes=own)
            for one, own in zip(rows, zip(*codes, strict=True), strict=True)
        }
        sums, table = np.sum(totals, axis=0), table.holding([one.encoded.batch for one in rows])
        return cls(
            table, lambda one: held[one.partition], levels, len(nodes), sums[1:] / sums[0], True
        )

    @property
    def sizes(self) -> list[int]:
        return [len(one) for one in self.levels[: self.effects]]

    def sums(self, columns: Columns, count: int, *, weighted: bool = True) -> Sums:
        task = partial(_sums, self.sizes, columns, count, weighted)
        return self._fold(task, merged, 2 * max(self.sizes))

    def largest(self, columns: Columns) -> Floats:
        return self._fold(partial(_largest, columns), _greater, 1)

    def crossed(self, counts: Sequence[Ints], without: Sequence[Mask] | None = None) -> Crossed:
        """The weight that each two levels share. Or their rows, `without` those of some levels."""
        sizes = self.sizes
        order = sorted(range(self.effects), key=lambda at: -sizes[at])
        if not (pairs := list(itertools.combinations(order, 2))):
            return {}
        # A pair of levels has no more rows than either, so a byte mostly holds its count.
        dense = {
            (f, g): np.min_scalar_type(min(counts[f].max(), counts[g].max()))
            for f, g in pairs
            if sizes[g] <= _MOST_DENSE_LEVELS
            and sizes[f] * sizes[g] <= _MOST_DENSE_CELLS * self.table.height
        }
        rows = sum(sizes[f] * sizes[g] for f, g in dense) // _MOST_DENSE_CELLS
        return self._fold(partial(_crossed, sizes, pairs, dense, without), merged, rows, totalled)

    def lies_within(self, effect: int, group: int) -> bool:
        """Whether each of its levels has one value of that column."""
        if effect == group or (size := len(self.levels[effect])) < len(self.levels[group]):
            return effect == group
        ends: Ints = self._fold(partial(_ends, size, effect, group), _greater, 2 * size)
        return bool((ends[0] == -ends[1]).all())

    def _fold(
        self,
        task: Callable[[Iterator[LevelBatch]], R],
        merge: Callable[[R, R], R],
        rows: int,
        finish: Callable[[R], R] | None = None,
    ) -> R:
        return self.table.fold(partial(_over, self.read, task), merge, "Absorbing", rows, finish)


def _over(
    read: Callable[[Batch], LevelBatch],
    task: Callable[[Iterator[LevelBatch]], R],
    batches: Iterator[Batch],
) -> R:
    return task(map(read, batches))


def _rows(
    design: Design,
    nodes: Sequence[Node],
    inputs: Sequence[str],
    working: Working | None,
    batch: Batch,
) -> LevelBatch:
    encoded = encode(design, batch)
    encoded = working(encoded).applied_to(encoded) if working else encoded
    keys = [level_keys(node, design.evaluator(batch)) for node in nodes]
    for node, own in zip(nodes, keys, strict=True):
        if own.null_count():
            where = batch.where(own.is_null().arg_true()[0])
            raise LinmodError(f"The effect {node.text} has no value in {where}. Give it one.")
    numbers = [  # a label or a gap gets a number of its own
        seeded.uniform(hashes([name], batch), 0)
        if design.kinds[name] == "text"
        else np.nan_to_num(batch.numbers(name))
        for name in inputs
    ]
    return LevelBatch(encoded, numbers, keys)


def _totals(rows: LevelBatch) -> Floats:
    """Their weight, and each column's weighted sum."""
    weights, block = rows.encoded.weights, rows.encoded.block
    columns = map(rows.column, range(block.width + len(rows.inputs)))
    sums = [one.sum() if weights is None else one @ weights for one in columns]
    return np.array([block.size if weights is None else weights.sum(), *sums], dtype=float)


def _held(read: Callable[[Batch], LevelBatch], batch: Batch) -> tuple[LevelBatch, Floats]:
    frame = pl.DataFrame([one.rechunk() if one.dtype.is_float() else one for one in batch.frame])
    return (rows := read(replace(batch, frame=frame))), _totals(rows)


def _seen(read: Callable[[Batch], LevelBatch], batch: Batch) -> tuple[tuple[Any, ...], Floats]:
    rows = read(batch)
    return tuple(map(Keys.pile, rows.keys)), _totals(rows)


def _coded(read: Callable[[Batch], LevelBatch], levels: Sequence[Keys], batch: Batch) -> LevelBatch:
    rows = read(batch)
    return rows._replace(codes=list(map(Keys.places, levels, rows.keys)))


def _sums(
    sizes: Sequence[int],
    columns: Columns,
    count: int,
    weighted: bool,
    batches: Iterator[LevelBatch],
) -> Sums:
    counts = tuple(np.zeros(size, dtype=np.intp) for size in sizes)
    totals, sums = (tuple(np.zeros((*lead, size)) for size in sizes) for lead in ((), (count,)))
    squares, weights = np.zeros(count), None
    for rows in batches:
        weights = rows.encoded.weights if weighted else None
        for own, total, codes in zip(counts, totals, rows.codes, strict=False):
            _add(own, codes, None)
            if weights is not None:
                _add(total, codes, weights)
        for at, values in enumerate(columns(rows)):
            times = values if weights is None else values * weights
            squares[at] += values.dot(times)
            for own, codes in zip(sums, rows.codes, strict=False):
                _add(own[at], codes, times)
    found = Sums(counts, totals, sums, squares)
    return replace(found, totals=tuple(1.0 * one for one in counts)) if weights is None else found


def _add(sums: Any, codes: Ints, values: Floats | None) -> None:
    """`bincount` lets other threads run, but makes an array as long as all the levels."""
    if len(sums) > 2 * len(codes):
        np.add.at(sums, codes, 1 if values is None else values)
    else:
        sums += np.bincount(codes, values, len(sums))


def _largest(columns: Columns, batches: Iterator[LevelBatch]) -> Floats:
    return np.asarray(np.max([[abs(one).max() for one in columns(rows)] for rows in batches], 0))


def _ends(size: int, effect: int, group: int, batches: Iterator[LevelBatch]) -> Ints:
    """For each level, the greatest of its rows' groups and of their negatives."""
    ends = np.full((2, size), np.iinfo(np.intp).min)
    for rows in batches:
        np.maximum.at(ends[0], rows.codes[effect], rows.codes[group])
        np.maximum.at(ends[1], rows.codes[effect], -rows.codes[group])
    return ends


def _crossed(
    sizes: Sequence[int],
    pairs: Sequence[tuple[int, int]],
    dense: dict[tuple[int, int], Any],
    without: Sequence[Mask] | None,
    batches: Iterator[LevelBatch],
) -> Crossed:
    from scipy.sparse import coo_array

    found: Crossed = {}
    for rows in batches:
        codes, weights = rows.codes, rows.encoded.weights
        if without is not None:
            kept = ~np.any([one[own] for one, own in zip(without, codes, strict=False)], axis=0)
            codes, weights = [own[kept] for own in codes], None
        for f, g in pairs:
            shape = (sizes[f], sizes[g])
            if (f, g) not in dense:
                cells = (codes[f].astype(np.int32), codes[g].astype(np.int32))
                values = np.ones(len(codes[f])) if weights is None else weights
                pile = Pile(_added, attrgetter("nnz"), (coo_array((values, cells), shape),))
                found[f, g] = merged(found.get((f, g)), pile)
                continue
            added = dense[f, g].type(1) if weights is None else weights
            if (f, g) not in found:
                found[f, g] = np.zeros(shape, added.dtype)
            np.add.at(found[f, g].reshape(-1), codes[f] * sizes[g] + codes[g], added)
    return found


def _added(pieces: Sequence[Any]) -> Any:
    from scipy.sparse import csr_array

    parts = ((one.data, *one.coords) for one in (piece.tocoo(copy=False) for piece in pieces))
    values, *cells = map(np.concatenate, zip(*parts, strict=True))
    return csr_array((values, tuple(cells)), pieces[0].shape)
