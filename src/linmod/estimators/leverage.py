"""Each row's leverage h, with 1 - h and the residual kept exact where h is nearly 1.

One mistyped value can take h within 1e-17 of 1, where both are lost in a subtraction. The hat
matrix H gives them without one: h (1 - h) is the sum of the squares of the rest of the row's column
of H, and H times the residuals is zero. That takes a pass, which only such rows call for.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from linmod.arrays import EPS, Floats, Mask
from linmod.design import Encoded
from linmod.estimators.model import LinearModel
from linmod.estimators.parts import WorkingRows
from linmod.frozen import frozen
from linmod.io import Batch, Table
from linmod.linalg.block import PROJECTED_CELLS

R = TypeVar("R")

_HIGH = 1 - 1e-4
_PINNED = 1e-9  # with absorbed effects, 1 - h is only known by subtraction
_RUN_ROWS = 2**16  # of a narrow model, whose work then stays in the processor's cache

RowKey = tuple[str, int]  # the file, and the row in it
_Rows = dict[RowKey, Floats]


class RowFits(NamedTuple):
    """A run of rows, as the model fits them."""

    model: LinearModel
    batch: Batch
    encoded: Encoded
    fitted: Floats
    residuals: Floats  # times the root of the weight
    leverage: Floats
    freedom: Floats  # 1 - h; NaN where the fit must pass through the row, whatever its value
    orthonormal: Floats | None  # the rows in those coordinates, if the leverages took them
    deviance_residuals: Floats | None

    def hat_rows(self) -> Iterable[tuple[slice, Floats]]:
        if self.orthonormal is None:
            return self.model.inference.hat_rows(self.encoded)
        return [(slice(0, self.batch.size), self.orthonormal)]

    def hat_rows_of(self, chosen: Mask) -> Floats:
        if self.orthonormal is not None:
            return self.orthonormal[chosen]
        if not chosen.any():
            return np.empty((0, self.model.rank))
        return _stacked(self.model, self.model.working(self.batch.filter(chosen)).rows)


def over_rows(
    model: LinearModel,
    table: Table,
    task: Callable[[RowFits], R],
    merge: Callable[[R, R], R],
    label: str,
    finish: Callable[[R], R] | None = None,
    *,
    leverages: bool = True,
) -> R:
    """One pass, which is made again only if it meets a leverage near 1."""
    model = model.portable
    rough = _Pass(model, task, merge, finish, leverages, None)
    total, high = table.reduce(rough, rough.merged, label, rough.finished)
    if not high:
        return total
    exact = _Pass(model, task, merge, finish, leverages, _exact_figures(model, table, high))
    return table.reduce(exact, exact.merged, label, exact.finished)[0]


@frozen
class _Pass(Generic[R]):
    model: LinearModel
    task: Callable[[RowFits], R]
    merge: Callable[[R, R], R]
    finish: Callable[[R], R] | None
    leverages: bool
    high: Mapping[RowKey, tuple[float, float]] | None  # such a row's 1 - h and residual, if known

    def __call__(self, batch: Batch) -> tuple[R, _Rows]:
        found = ((self.task(fits), self._high_rows(fits)) for fits in self._runs(batch))
        return functools.reduce(self.merged, found)

    def merged(self, left: tuple[R, _Rows], right: tuple[R, _Rows]) -> tuple[R, _Rows]:
        return self.merge(left[0], right[0]), left[1] | right[1]

    def finished(self, found: tuple[R, _Rows]) -> tuple[Any, _Rows]:
        total, high = found
        if high:
            return None, high
        return self.finish(total) if self.finish else total, high

    def _runs(self, batch: Batch) -> Iterator[RowFits]:
        model = self.model
        size = max(min(PROJECTED_CELLS // max(model.rank, 1), _RUN_ROWS), 2 * model.rank)
        for start in range(0, batch.size, size):
            run = batch.slice(start, size)
            working = model.working(run)
            if not model.method.has_leverages or model.inference.sparse_for(working.rows):
                yield self._fits(batch, model.working(batch), None)
                return
            yield self._fits(run, working, _stacked(model, working.rows))

    def _fits(self, batch: Batch, working: WorkingRows, white: Floats | None) -> RowFits:
        model, (encoded, fitted, residuals, roots) = self.model, working
        residuals *= bool(model.rss)
        leverage: Floats = np.zeros(batch.size)  # without any, residuals are plotted as they are
        if model.method.has_leverages and self.leverages:
            leverage = model.inference.leverage(encoded, white)
        freedom = 1 - leverage
        if not model.has_hat_matrix:
            freedom[freedom < _PINNED] = np.nan
        else:
            for index in np.flatnonzero(leverage > _HIGH):
                key = (batch.file, int(batch.rows[index]))
                freedom[index], residuals[index] = (self.high or {}).get(key, (np.nan, 0.0))
                leverage[index] = 1 - np.nan_to_num(freedom[index])
        return RowFits(model, batch, encoded, fitted, residuals, leverage, freedom, white, roots)

    def _high_rows(self, fits: RowFits) -> _Rows:
        if self.high is not None or not self.model.has_hat_matrix:
            return {}
        high, batch = fits.leverage > _HIGH, fits.batch
        keys = [(batch.file, row) for row in batch.rows[high].tolist()]
        return dict(zip(keys, fits.hat_rows_of(high), strict=True))


def _stacked(model: LinearModel, encoded: Encoded) -> Floats:
    first, *others = (white for _, white in model.inference.hat_rows(encoded))
    return np.vstack([first, *others]) if others else first


def _exact_figures(
    model: LinearModel, table: Table, high: _Rows
) -> dict[RowKey, tuple[float, float]]:
    task = partial(_rest_of_columns, model, list(high), np.array(list(high.values())).T)
    squares, products = table.reduce(task, operator.add, "Leverages")
    solution = model.inference.bread
    lengths = np.linalg.norm(solution.triangle[:, :-1], axis=0)
    noise = max(1e-10, 100 * EPS * (lengths @ np.abs(solution.inverse_cholesky)).max())
    freedom = np.where(squares > noise**2, squares / (1 - squares), np.nan)
    figures = zip(freedom, np.nan_to_num(-products / (1 - freedom)), strict=True)
    return dict(zip(high, figures, strict=True))


def _rest_of_columns(
    model: LinearModel, keys: Sequence[RowKey], high: Floats, batch: Batch
) -> Floats:
    """Per high row, over all other rows: the sum of H squared, and of H times the residual."""
    (encoded, _, residuals, _), sums = model.working(batch), np.zeros((2, len(keys)))
    own = np.array([row if file == batch.file else -1 for file, row in keys])
    for rows, entries in model.inference.hat_columns(encoded, high):
        entries[batch.rows[rows, None] == own] = 0.0
        sums += (entries**2).sum(axis=0), residuals[rows] @ entries
    return sums
