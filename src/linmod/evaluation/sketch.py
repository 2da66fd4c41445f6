"""A short random projection of a model, by which one can be found to lie within another.

Nesting is a fact about the span of the columns on the rows, and a model keeps no rows. But if one
model lies within another, the difference of their fitted values is a combination of the larger
one's columns, and it stays one under any linear map of the rows. So each model keeps its fitted
values under one fixed map, and a direction that its own mapped columns are orthogonal to.

A sketch stays in memory. With the predictors at hand, its sums can give the responses away.
"""

import functools
from dataclasses import dataclass

import numpy as np

from linmod import seeded
from linmod.arrays import Floats
from linmod.design import Encoded
from linmod.estimators.model import LinearModel

LENGTH = 256  # at most; and at most half the rows
_BINS = 509  # rows are first summed by their position modulo this prime


@dataclass(frozen=True)
class Sketch:
    response: float  # one such sum, which tells whether the rows were in the same order
    fitted: Floats
    orthogonal: Floats  # empty where the model has too many columns


def _length(model: LinearModel) -> int:
    return min(LENGTH, model.n // 2)


def _has_room(model: LinearModel) -> bool:
    return model.design.width < _length(model)


def binned(model: LinearModel, encoded: Encoded, fitted: Floats, start: int) -> Floats:
    """A row of sums for the response, for the fitted values, and for each column."""
    assert encoded.actual is not None
    block, means = encoded.block, model.means
    sums = np.zeros((2 + block.width * _has_room(model), _BINS))
    # Each round of rows has a factor of its own, so that a pattern in the rows cannot cancel.
    rounds = np.arange(start // _BINS, (start + block.size) // _BINS + 1)
    factors, first = 0.5 + seeded.uniform(rounds, 1), start % _BINS
    head = min(_BINS - first, block.size)  # the rows that end the first round
    whole, tail = divmod(block.size - head, _BINS)

    def fold(values: Floats) -> Floats:
        total = factors[1 : whole + 1] @ values[head : block.size - tail].reshape(whole, _BINS)
        total[first : first + head] += factors[0] * values[:head]
        total[:tail] += factors[-1] * values[block.size - tail :]
        return np.asarray(total)

    sums[0], sums[1] = fold(encoded.actual), fold(fitted - encoded.actual)
    if _has_room(model):
        sums[2] = fold(np.full(block.size, float(model.design.intercept)))
        # Only a column that lies far from zero loses digits unless it is centred.
        far = np.abs(means[:-1]) > 100 * model.column_lengths / np.sqrt(model.total_weight)
        for index, position in enumerate(block.positions):
            values = block.column(index, slice(None))
            sums[2 + position] = fold(values - means[position] if far[position] else values)
        positions = start + np.arange(block.size if block.grouped else 0)
        for group in block.grouped:
            values = factors[positions // _BINS - rounds[0]]
            values = values if group.values is None else values * group.values
            cells = group.codes * _BINS + positions % _BINS
            table = np.bincount(cells, values, (len(group.positions) + 1) * _BINS)
            sums[2 + group.positions] = table.reshape(-1, _BINS)[:-1]
    return sums


@functools.cache
def _map() -> Floats:
    return seeded.uniform(np.arange(_BINS * LENGTH), 2).reshape(_BINS, LENGTH) - 0.5


def sketch_of(model: LinearModel, sums: Floats) -> Sketch:
    response, fitted = sums[:2] @ _map()[:, : max(_length(model), 1)]
    orthogonal = np.empty(0)
    if _has_room(model):
        columns = sums[2 + model.estimated] @ _map()[:, : model.rank + 1]
        orthogonal = np.linalg.qr(columns.T, mode="complete").Q[:, -1]
    return Sketch(float(response[0]), fitted, orthogonal)


def lies_within(small: Sketch, large: Sketch) -> bool | None:
    """None where the sketches cannot tell."""
    count = len(large.orthogonal)
    alike = len(small.fitted) == len(large.fitted) >= count > 0
    if not (alike and np.isclose(small.response, large.response, rtol=1e-9, atol=0)):
        return None
    ours, theirs = small.fitted[:count], large.fitted[:count]
    noise = 1e-8 * np.linalg.norm(ours) + 1e-6 * np.linalg.norm(ours - theirs)
    return bool(abs((ours - theirs) @ large.orthogonal) <= noise)
