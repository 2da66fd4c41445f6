"""Rows that belong together, a unit's or the copies of one row, and how they are dealt out.

Each group has a seeded key between 0 and 1 that depends on its values alone. Cutting the sorted
keys into runs deals the groups, and takes only the cuts to remember, however many groups there are.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
import polars as pl

from linmod import seeded
from linmod.arrays import Floats, Ints
from linmod.formula import Terms
from linmod.frozen import frozen, replace
from linmod.io import Batch, Table

R = TypeVar("R")

FIRST_ROWS = 50_000  # enough to show dependence or copies, at a cost that does not grow
_MOST_COUNTED = 200_000  # groups; past this the keys are even enough to be cut blindly
_FEWEST_DISTINCT = 20


def on_first_rows(table: Table, task: Callable[[Batch], R]) -> list[R]:
    first = tuple(one for one in table.partitions if one.height and one.start < FIRST_ROWS)
    return list(replace(table, partitions=first).map(partial(_on_head, task), "Checking rows"))


def _on_head(task: Callable[[Batch], R], batch: Batch) -> R:
    return task(batch.slice(0, FIRST_ROWS - batch.start))


def hashes(columns: Sequence[str], batch: Batch) -> Ints:
    """Equal for rows that are equal in these columns, on any machine and in any version."""
    total = np.zeros(batch.size, dtype=np.uint64)
    for name in columns:
        cells = batch.frame.get_column(name)
        if cells.dtype == pl.String:
            labels = cells.drop_nulls().unique()
            codes = list(map(float, map(zlib.crc32, labels.cast(pl.Binary).to_list())))
            values = cells.replace_strict(labels, codes, default=-1.0, return_dtype=pl.Float64)
            numbers = values.to_numpy() if codes else np.full(batch.size, -1.0)
        else:
            numbers = batch.numbers(name)
        bits = np.where(np.isnan(numbers), np.inf, numbers + 0.0).view(np.uint64)
        total = (total ^ bits) * np.uint64(0x9E3779B97F4A7C15)
        total ^= total >> np.uint64(32)
    return total.view(np.int64)


@frozen
class Groups:
    """Rows that are equal in some columns."""

    columns: tuple[str, ...]
    seed: int

    def keys(self, batch: Batch) -> Floats:
        return seeded.uniform(hashes(self.columns, batch), self.seed)

    def distinct(self, table: Table) -> Floats:
        """The groups' keys in order or, where there are very many, an even grid in their place."""
        keys = table.reduce(self._distinct, _union, "Finding units")
        return keys if len(keys) <= _MOST_COUNTED else np.arange(len(keys)) / len(keys)

    def _distinct(self, batch: Batch) -> Floats:
        return np.unique(self.keys(batch))[: _MOST_COUNTED + 1]


def _union(left: Floats, right: Floats) -> Floats:
    return np.union1d(left, right)[: _MOST_COUNTED + 1]


def cuts_of(ordered: Floats, count: int) -> Floats:
    """The values at which the second run starts, and each later one, of at most `count` runs."""
    cuts = np.unique(ordered[np.arange(1, count) * len(ordered) // count])
    return np.asarray(cuts[cuts > ordered[0]])


def count_distinct(values: Ints) -> int:
    """Sorting is several times quicker than the hash tables of NumPy's and Polars' `unique`."""
    ordered = np.sort(values)
    return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + bool(len(values))


def row_columns(terms: Terms) -> tuple[str, ...]:
    nodes = (*terms.nodes, *terms.absorbed)
    return tuple(dict.fromkeys(name for node in nodes for name in node.inputs))


def share_of_copies(table: Table, terms: Terms) -> float:
    """The share of rows that repeat another, unless they could well do so by chance.

    In discrete data, rows agree because there are few values to take. There, rows with the same
    predictors also come with other responses, and rows with the same response with other
    predictors. Among copies, one of the two tells nearly all distinct rows apart.
    """
    response = terms.response.inputs
    ys = np.concatenate(on_first_rows(table, partial(hashes, response)))
    if (distinct_ys := count_distinct(ys)) > 0.99 * len(ys):
        return 0.0
    predictors = [name for name in row_columns(terms) if name not in response]
    xs = np.concatenate(on_first_rows(table, partial(hashes, predictors)))
    distinct, distinct_xs = pl.DataFrame({"y": ys, "x": xs}).n_unique(), count_distinct(xs)
    # With no predictors, or coarse ones, a response that is merely rounded would pass for copies.
    by_response = distinct_ys >= 0.8 * distinct and _seldom_alone(ys, xs)
    if distinct < _FEWEST_DISTINCT or not (distinct_xs >= 0.8 * distinct or by_response):
        return 0.0
    share = 1 - distinct / len(ys)
    return share if share >= 0.01 else 0.0


def _seldom_alone(ys: Ints, xs: Ints) -> bool:
    """Whether equal rows are far more common than the predictors' own ties would make them."""

    def tied_pairs(*columns: Ints) -> float:
        counts = np.unique(np.column_stack(columns), axis=0, return_counts=True)[1]
        return float(counts @ (counts - 1)) / len(ys) / (len(ys) - 1)

    return tied_pairs(ys, xs) > 0.9 * tied_pairs(ys) and tied_pairs(xs) < 0.6


def seeded_share(batch: Batch, share: float) -> np.ndarray:
    """About that share of the rows, whatever the batches. The stream is no splitter's."""
    return seeded.uniform(np.arange(batch.start, batch.start + batch.size), 2**65) < share
