"""What a model keeps of its inputs, to set other rows and other models beside it.

Nesting is a fact about the span of the columns on the rows, and a model keeps no rows. But if one
model lies within another, the difference of their fitted values is a combination of the larger
one's columns, and it stays one under any linear map of the rows. So each model keeps its fitted
values under one fixed map, and a direction that its own mapped columns are orthogonal to.

A sketch stays in memory. With the predictors at hand, its sums can give the responses away.
"""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import cached_property

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from linmod import limits, seeded
from linmod.arrays import SHORT, Floats
from linmod.design import Design, Encoded
from linmod.estimators.model import LinearModel
from linmod.formula.nodes import Name
from linmod.frozen import frozen
from linmod.io import Batch
from linmod.transforms.levels import OTHER

LENGTH = 256  # at most; and at most half the rows
_BINS = 509  # rows are first summed by their position modulo this prime


@frozen
class Input:
    """Of the rows that have a value, and not weighted."""

    n: int
    mean: float = math.nan
    sd: float = math.nan  # divided by n
    shares: Mapping[str, float] = field(default_factory=dict)  # for labels, and TRUE and FALSE


@frozen
class InputTally:
    moments: dict[str, tuple[int, float, float]]  # count, mean, and the sum of squares about it
    counts: dict[str, Counter[str]]

    @classmethod
    def of(cls, design: Design, names: Sequence[str], batch: Batch) -> InputTally:
        labelled = [name for name in names if design.kinds[name] in ("text", "logical")]
        labels = {name: design.evaluator(batch).label(Name(name)) for name in labelled}
        return cls.of_columns([name for name in names if name not in labels], labels, batch)

    @classmethod
    def of_columns(
        cls, numbers: Sequence[str], labels: Mapping[str, pl.Series], batch: Batch
    ) -> InputTally:
        tally = cls({}, {})
        for name in numbers:
            values = batch.numbers(name)
            values = values if np.isfinite(values.sum()) else values[np.isfinite(values)]
            mean = float(values.mean()) if len(values) else 0.0
            about = values - mean
            tally.moments[name] = (len(values), mean, float(about.dot(about)))
        for name, cells in labels.items():
            counts = cells.drop_nulls().rename("label").value_counts()
            tally.counts[name] = Counter(dict(counts.iter_rows()))
        return tally

    def merge(self, other: InputTally) -> InputTally:
        moments = {}
        for name, (n, mean, squares) in self.moments.items():
            m, theirs, more = other.moments[name]
            gap, share = theirs - mean, m / max(n + m, 1)
            moments[name] = (n + m, mean + gap * share, squares + more + gap * gap * n * share)
        return InputTally(moments, {n: own + other.counts[n] for n, own in self.counts.items()})

    def inputs(self, design: Design) -> dict[str, Input]:
        found = {
            name: Input(n, mean, math.sqrt(squares / n)) if n else Input(0)
            for name, (n, mean, squares) in self.moments.items()
        }
        for name, counts in self.counts.items():
            found[name] = Input(counts.total(), shares=_shares(design, name, counts))
        return found


def _shares(design: Design, name: str, counts: Counter[str]) -> dict[str, float]:
    """Labels that the model pools stay pooled, so that its file does not name them."""
    pooling = [one for one in design.factors.values() if one.pooled and name in one.node.inputs]
    ranked = sorted(counts, key=lambda label: (-counts[label], label))
    pools = [set(one.levels) for one in pooling]
    named = [label for label in ranked if all(label in levels for levels in pools)]
    kept, total = (
        Counter({label: counts[label] for label in named[: limits.COLUMNS]}),
        counts.total(),
    )
    kept += Counter({OTHER: total - kept.total()})
    return {label: kept[label] / total for label in sorted(kept)}


def inputs_in_summary(model: LinearModel) -> dict[str, Input]:
    """Those that are columns of the design as they stand, and so need no look at the rows."""
    design, found = model.design, {}
    if not model.has_plain_means:
        return {}
    means, sds = model.means.tolist(), (model.column_lengths / math.sqrt(model.n)).tolist()
    for term, span in zip(design.terms.terms, design.spans, strict=True):
        node = design.variables[term[0]].node
        if len(term) == len(span) == 1 and isinstance(node, Name) and term[0] not in design.factors:
            found[node.name] = Input(model.n, means[span.start], sds[span.start])
    return found


def term_sums(model: LinearModel, encoded: Encoded) -> Floats:
    """Per term, the weighted sum over these rows of what it adds to the prediction."""
    return by_term(model, encoded.block.sums(encoded.root_weights**2))


def unweighted_term_sums(model: LinearModel, encoded: Encoded) -> Floats:
    """The same without weights or absorbed effects. Empty where the model's means are those."""
    design = model.design
    if encoded.weights is None or design.sampling or not design.intercept:
        return np.zeros(0)
    block = encoded.coded_for(design.without_effects).block
    return by_term(model, block.sums(np.ones(block.size)))


def offset_sums(encoded: Encoded) -> Floats:
    """The sum of each offset over these rows, weighted by any sampling weights."""
    design = encoded.design
    weights = encoded.root_weights**2 if design.sampling else 1.0
    values = (design.evaluator(encoded.batch).number(node) for node in design.terms.offsets)
    return np.array([np.sum(weights * one) for one in values])


def by_term(model: LinearModel, columns: Floats) -> Floats:
    spans, products = model.design.spans, columns[: model.design.width] * model.estimates
    terms = np.arange(len(spans)).repeat(list(map(len, spans)))
    return np.bincount(terms, products[1:], len(spans)).astype(float)


@frozen
class Sketch:
    sums: Floats  # by bin, of the response and of the fitted values less the response
    length: int
    columns: Floats  # mapped to one number more than there are columns; none if they are too many

    @property
    def response(self) -> float:
        """One such number, which tells whether the rows were in the same order."""
        return float(_map()[0] @ self.sums[0])

    @cached_property
    def fitted(self) -> Floats:
        return np.asarray(_map()[: self.length] @ self.sums[1])

    @cached_property
    def orthogonal(self) -> Floats:
        if not self.columns.size:
            return np.empty(0)
        return np.asarray(np.linalg.qr(self.columns.T, mode="complete").Q[:, -1])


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
    rounds = range(start // _BINS, (start + block.size) // _BINS + 1)
    factors, first = _factors(rounds), start % _BINS
    head = min(_BINS - first, block.size)  # the rows that end the first round
    whole, tail = divmod(block.size - head, _BINS)

    def fold(values: Floats) -> Floats:
        """Of one column, or of each of several."""
        middle = values[..., head : block.size - tail].reshape(*values.shape[:-1], whole, _BINS)
        total = factors[1 : whole + 1] @ middle if whole else np.zeros((*values.shape[:-1], _BINS))
        total[..., first : first + head] += factors[0] * values[..., :head]
        if tail:
            total[..., :tail] += factors[-1] * values[..., block.size - tail :]
        return np.asarray(total)

    sums[0], sums[1] = fold(encoded.actual), fold(fitted - encoded.actual)
    if _has_room(model):
        sums[2] = fold(np.full(block.size, float(model.design.intercept)))
        # Only a column that lies far from zero loses digits unless it is centred.
        far = np.abs(means[:-1]) > 100 * model.column_lengths / math.sqrt(model.total_weight)
        shifts = np.where(far, means[:-1], 0.0)[block.positions]
        if block.size <= SHORT:
            sums[2 + block.positions] = fold(block.columns(slice(None), shifts))
        else:
            for index, (position, shift) in enumerate(zip(block.positions, shifts, strict=True)):
                values = block.column(index, slice(None))
                sums[2 + position] = fold(values - shift if shift else values)
        positions = start + np.arange(block.size if block.grouped else 0)
        for group in block.grouped:
            values = factors[positions // _BINS - rounds[0]]
            values = values if group.values is None else values * group.values
            cells = group.codes * _BINS + positions % _BINS
            table = np.bincount(cells, values, (len(group.positions) + 1) * _BINS)
            sums[2 + group.positions] = table.reshape(-1, _BINS)[:-1]
    return sums


@functools.lru_cache
def _factors(rounds: range) -> Floats:
    return 0.5 + seeded.uniform(np.array(rounds), 1)


@functools.cache
def _map() -> Floats:
    """Each row is the one before, moved by one place, so that it all stays in the cache."""
    return sliding_window_view(seeded.uniform(np.arange(_BINS + LENGTH), 2) - 0.5, _BINS)


def sketch_of(model: LinearModel, sums: Floats) -> Sketch:
    columns = np.empty((0, 0))
    if _has_room(model):
        columns = sums[2 + model.estimated] @ _map()[: model.rank + 1].T.copy()
    return Sketch(sums[:2].copy(), max(_length(model), 1), columns)


def lies_within(small: Sketch, large: Sketch) -> bool | None:
    """None where the sketches cannot tell."""
    count = len(large.orthogonal)
    alike = len(small.fitted) == len(large.fitted) >= count > 0
    if not (alike and np.isclose(small.response, large.response, rtol=1e-9, atol=0)):
        return None
    ours, theirs = small.fitted[:count], large.fitted[:count]
    noise = 1e-8 * np.linalg.norm(ours) + 1e-6 * np.linalg.norm(ours - theirs)
    return bool(abs((ours - theirs) @ large.orthogonal) <= noise)
