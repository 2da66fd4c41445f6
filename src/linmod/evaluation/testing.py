"""The pass over test rows."""

from __future__ import annotations

import heapq
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from linmod import defaults
from linmod.arrays import Floats, Ints, Mask
from linmod.design import encode, load_for
from linmod.design.encoding import GAPS
from linmod.design.expressions import Grouping, grouping_columns
from linmod.design.survey import check_weights, usable
from linmod.errors import LinmodError
from linmod.estimators.absorbing import for_held_out
from linmod.estimators.model import LinearModel
from linmod.estimators.prediction import (
    Interval,
    Predicted,
    bounds,
    causes,
    has_intervals,
    outside_range,
    predict,
    stand_ins,
)
from linmod.estimators.response import LINEAR
from linmod.evaluation import drift
from linmod.evaluation.dependence import design_effect
from linmod.evaluation.drift import Drift, Segment, drift_of
from linmod.evaluation.fit import Fit
from linmod.evaluation.inputs import InputTally, term_sums
from linmod.evaluation.metrics import Accuracy, Ranks, Tally, joined, pairs_of, sampled
from linmod.evaluation.probabilities import Reliability
from linmod.formula.nodes import Name, Node
from linmod.frozen import frozen, replace
from linmod.io import Batch, Dataset, Table
from linmod.merging import merged
from linmod.resampling.groups import FIRST_ROWS, hashes
from linmod.resampling.splitters import split
from linmod.transforms.response import in_own_units

WORST_ROWS = 50
_PLOTTED_ROWS = 600
_NONE = np.empty(0, dtype=np.intp)


@frozen
class BadRow:
    file: str
    row: int
    squared_error: float  # in own units, times the row's share of the weights
    outside_range: tuple[str, ...]


@frozen
class Tested:
    accuracy: Accuracy
    ranks: Ranks
    baseline: Accuracy  # of predicting the training mean
    original: Accuracy | None
    original_baseline: Accuracy | None
    coverage: float  # of the 95% prediction intervals
    centred_coverage: float  # were each interval moved by the mean error
    effective_rows: float  # fewer than n where weights differ, or rows are alike in unit or time
    independent_rows: float  # the same, but infinite where the rows have no unit or time
    mean_fit_variance: float  # of the mean prediction, from errors that all the rows share
    drift: tuple[Drift, ...]
    by: str | None
    segments: tuple[Segment, ...]
    worst: tuple[BadRow, ...]
    plotted: tuple[
        Floats, Floats
    ]  # actual and predicted values of evenly spaced rows, and the worst
    skipped: dict[str, int]  # rows without a score, by reason
    unpredicted: dict[str, int]  # those of them that the model is to blame for, by sort of fault
    unseen: frozenset[str]  # the variables that had a level which training lacks
    notes: tuple[str, ...]
    stand_ins: Mapping[str, int]  # by input, the rows that were predicted with one
    within: tuple[str, ...] = ()  # the absorbed effects that were taken from the test rows
    has_training_rows: bool = False
    reliability: Reliability | None = None  # of probabilities
    by_time: bool = False  # whether the segments are periods
    source: str = ""

    @property
    def own(self) -> Accuracy:
        """The accuracy in the response's own units, where a transform can be undone."""
        return self.original or self.accuracy

    @property
    def has_predictions(self) -> bool:
        """Whether the figures are of predictions, and not only of differences within new levels."""
        return not self.within


@frozen
class _Scoring:
    model: LinearModel
    means: tuple[float, float]  # of the training response, on its scale and in its own units
    total: int
    excluded: Ints  # positions of rows that another model cannot score
    by: Grouping
    unit: str | None
    time: str | None


@frozen
class _Scored:
    """The lists hold a piece per batch."""

    tallies: tuple[Tally, ...]
    actual: list[Floats]
    predicted: list[Floats]
    weights: list[Floats]  # beside probabilities
    first_rows: list[Floats]  # their weighted errors, units and times
    margins: list[Floats]  # each end of the interval less the actual value, for some rows
    worst: list[BadRow]
    sums: Floats  # of the weights, their squares, and the rows covered
    term_sums: Floats
    hat_sums: Floats
    inputs: InputTally
    outside: Counter[str]
    stand_ins: Counter[str]
    segments: drift.SegmentSums


_Found = tuple[_Scored | None, Counter[str], Counter[str], list[str]]  # None if no row is scored


def load_test(fits: Sequence[Fit], dataset: Dataset, by: str | None = None) -> Table:
    """For models that read their columns alike."""
    designs = [fit.design for fit in fits]
    needed = [n for fit in fits for n in (*fit.design.terms.response.inputs, *fit.design.inputs)]
    roles = [(fit.design.weights, fit.provenance.unit, fit.provenance.time) for fit in fits]
    optional = [name for names in roles for name in names if name]
    known, also = grouping_columns(by, dataset, designs)
    needed += known
    # Columns whose gaps dropped training rows serve only to know those rows again.
    if idle := [n for one in designs for n in one.required if n not in (*needed, *optional)]:
        with suppress(LinmodError):
            return load_for(designs, dataset, needed, [*optional, *idle], also=also)
    return load_for(designs, dataset, needed, optional, also=also)


def score_fit(fit: Fit, table: Table, by: str | None = None, excluded: Ints = _NONE) -> Tested:
    training, source = fit.training, fit.provenance
    means = training.accuracy.mean, training.original.mean if training.original else 0.0
    unit, time = (name if name in table.types else None for name in (source.unit, source.time))
    grouping = Grouping.of(by, table, source.time)
    job = _Scoring(_for_rows(fit, table), means, table.height, excluded, grouping, unit, time)
    with np.errstate(all="ignore"):
        found = table.reduce(partial(_score, job), merged, "Testing")
        if not found[0]:
            raise LinmodError(f"No row of {table.name} can be scored: {causes(found[1])}.")
        tested = _tested(fit, job, found, table.notes)
    return replace(
        tested, source=table.name, has_training_rows=_has_training_rows(fit, table, tested.accuracy)
    )


def _has_training_rows(fit: Fit, table: Table, test: Accuracy) -> bool:
    """Whether they are just those, or those together with the ones held out or dropped."""
    train, source = fit.training.accuracy, fit.provenance
    if test.n > train.n and (source.holdout or source.n_dropped):
        with suppress(LinmodError):
            if source.holdout and set(source.holdout.columns) <= table.types.keys():
                table = split(table, source.holdout)[0]
            if table.height == fit.n + source.n_dropped:
                required = [name for name in fit.design.required if name in table.types]
                rest = table.where(partial(usable, required, None))
                whole = replace(fit, provenance=replace(source, holdout=None, n_dropped=0))
                return score_fit(whole, rest).has_training_rows
    same = partial(math.isclose, rel_tol=1e-7, abs_tol=1e-12 * train.variance)
    return test.n == train.n and same(test.variance, train.variance) and same(test.mse, train.mse)


def score_together(fits: Sequence[Fit], tables: Sequence[Table]) -> list[Tested]:
    """On the rows that all can predict. Each has the same rows, as it reads them."""
    pairs = list(zip(fits, tables, strict=True))
    lost = [
        positions
        for fit, table in pairs
        for positions in table.map(partial(_unscorable, _for_rows(fit, table)), "Testing")
    ]
    return [score_fit(*pair, excluded=np.unique(np.concatenate(lost))) for pair in pairs]


def _for_rows(fit: Fit, table: Table) -> LinearModel:
    """With only new levels of an absorbed effect, the rows are judged within those levels."""
    design = fit.design if fit.response.has_link else for_held_out(fit.design, table)
    if design is fit.design:
        return fit.portable
    return replace(fit.portable, design=design, response=LINEAR)


def _weights(model: LinearModel, batch: Batch) -> Floats | None:
    name = model.design.weights
    return batch.numbers(name) if name and name in batch.frame.columns else None


def _screened(model: LinearModel, batch: Batch) -> tuple[Predicted, list[tuple[Mask, str, str]]]:
    """With each set of rows that cannot be scored, its reason, and its sort of fault.

    The sort is empty where the row itself lacks a response or a weight.
    """
    needed: list[Node] = [model.design.terms.response]
    weightless = []
    if (weights := _weights(model, batch)) is not None:
        check_weights(str(model.design.weights), batch)
        needed.append(Name(str(model.design.weights)))
        weightless.append((weights == 0, "the weight is 0", ""))
    predicted = predict(model, batch, needed, strict=True)
    own = [f for f in predicted.faults if f.sort in GAPS and f.variable in needed]
    others = [f for f in predicted.faults if not any(f is one for one in own)]
    faults = [(f.rows, f.reason, "") for f in own] + weightless
    return predicted, faults + [(f.rows, f.reason, f.sort) for f in others]


def _unscorable(model: LinearModel, batch: Batch) -> Ints:
    masks = [np.zeros(batch.size, dtype=bool), *(one[0] for one in _screened(model, batch)[1])]
    return batch.start + np.flatnonzero(np.logical_or.reduce(masks))


def _score(job: _Scoring, batch: Batch) -> _Found:
    predicted, faults = _screened(job.model, batch)
    positions = batch.start + np.arange(batch.size)
    faults.append((np.isin(positions, job.excluded), "another model cannot score it", ""))
    scorable, skipped, unpredicted = np.ones(batch.size, dtype=bool), Counter[str](), Counter[str]()
    for rows, reason, sort in faults:
        count = int((rows & scorable).sum())
        skipped[reason] += count
        unpredicted[sort] += count if sort else 0
        scorable &= ~rows
    scored = _errors(job, batch, predicted, scorable) if scorable.any() else None
    unseen = [fault.variable.text for fault in predicted.faults if fault.sort == "unseen"]
    return scored, +skipped, +unpredicted, unseen


def _errors(job: _Scoring, whole: Batch, prediction: Predicted, scorable: Mask) -> _Scored:
    model, design, batch = job.model, job.model.design, whole.filter(scorable)
    same_rows = batch.size == prediction.encoded.block.size
    encoded = prediction.encoded if same_rows else encode(design, batch)
    actual, predicted = encoded.actual, prediction.values[scorable]
    assert actual is not None
    model.response.check(encoded)
    errors, weights = predicted - actual, encoded.root_weights**2

    pairs = [(actual, predicted), (actual, np.full(batch.size, job.means[0]))]
    if scale := model.response.original:
        own = batch.numbers(scale.column)
        pairs += [(own, scale.mean(predicted))]
        pairs += [(own, np.full(batch.size, job.means[1]))]
    covered, margins = np.full(batch.size, np.nan), np.full((2, batch.size), np.nan)
    lacks_weights = design.precision_weights and encoded.weights is None
    if has_intervals(model) and not lacks_weights:
        ends = bounds(model, prediction, Interval("prediction", defaults.LEVEL))
        margins = np.array(ends)[:, scorable] - actual
        covered = ((margins[0] <= 0) & (margins[1] >= 0)).astype(float)
    hat_sums = np.zeros(0)
    if model.has_inference:
        slopes = weights * model.response.slope(model.linear(encoded))
        hat_sums = sum(
            slopes[rows] @ white for rows, white in model.inference.bread.whitened(encoded.block)
        ) + np.zeros(model.rank)
    ranked = np.zeros(whole.size, dtype=bool)
    ranked[sampled(whole.start, whole.size, job.total)] = True
    outside = outside_range(design, batch)
    return _Scored(
        tallies=tuple(Tally.of(a, b, encoded.weights, None, model.response) for a, b in pairs),
        actual=[actual[ranked[scorable]]],
        predicted=[predicted[ranked[scorable]]],
        weights=[weights[ranked[scorable]]] * model.response.is_probability,
        first_rows=_first_rows(job, whole, scorable, errors * encoded.root_weights),
        margins=[margins[:, :: job.total // FIRST_ROWS + 1].copy()],
        worst=_worst(batch, weights * np.subtract(*pairs[-2]) ** 2, outside),
        sums=np.array([weights.sum(), weights @ weights, covered.sum()]),
        term_sums=term_sums(model, encoded),
        hat_sums=hat_sums,
        inputs=InputTally.of(design, design.inputs, batch),
        outside=_counts(outside),
        stand_ins=_counts(stand_ins(design, batch, weighted=False)),
        segments=drift.SegmentSums.of(
            job.by, encoded, model.response, pairs[0], pairs[-2], covered
        ),
    )


def _counts(masks: Mapping[str, Mask]) -> Counter[str]:
    return Counter({name: int(rows.sum()) for name, rows in masks.items()})


def _first_rows(job: _Scoring, whole: Batch, scorable: Mask, errors: Floats) -> list[Floats]:
    if whole.start >= FIRST_ROWS or not (job.unit or job.time):
        return []
    batch, absent = whole.filter(scorable), np.zeros(len(errors))
    units = hashes([job.unit], batch) % 2**52 if job.unit else absent
    times = batch.numbers(job.time) if job.time else absent
    count = int(scorable[: FIRST_ROWS - whole.start].sum())
    return [np.array([errors, units, times], dtype=float)[:, :count]]


def _worst(batch: Batch, squares: Floats, outside: dict[str, Mask]) -> list[BadRow]:
    count = min(WORST_ROWS, batch.size)
    picks = np.sort(np.argpartition(-squares, count - 1)[:count])
    return [
        BadRow(
            batch.file,
            int(batch.rows[index]),
            float(squares[index]),
            tuple(name for name, rows in outside.items() if rows[index]),
        )
        for index in picks[np.argsort(-squares[picks], kind="stable")]
    ]


def _tested(fit: Fit, job: _Scoring, result: _Found, notes: tuple[str, ...]) -> Tested:
    found, skipped, unpredicted, unseen = result
    assert found is not None
    rows = heapq.nlargest(WORST_ROWS, found.worst, lambda row: row.squared_error)
    own, baseline, *original = (tally.accuracy() for tally in found.tallies)
    total, squared_weights, covered = found.sums.tolist()
    effective = total * total / squared_weights
    if found.first_rows and (first := np.hstack(found.first_rows)).size:
        errors, units, times = first
        unit_codes = units.astype(np.int64) if job.unit else None
        effective /= design_effect(errors, unit_codes, times if job.time else None)
    of_fit = own.mse / fit.n
    if fit.has_inference:
        of_fit = float(np.sum(fit.inference.on_errors(found.hat_sums / total) ** 2))
    if carry := fit.origin and fit.origin.carry:
        slope = fit.response.slope(fit.response.linear(np.array([own.mean + own.bias])))
        of_fit += carry.variance_of_mean(own.n) * float(slope[0]) ** 2
    actual, predicted = joined(found.actual), joined(found.predicted)
    weights = joined(found.weights) if found.weights else None
    plotted = np.arange(0, len(actual), len(actual) // _PLOTTED_ROWS + 1)
    worst = min(WORST_ROWS, len(actual))
    plotted = np.union1d(plotted, np.argpartition(np.abs(actual - predicted), -worst)[-worst:])
    low, high = np.hstack(found.margins)
    inputs = found.inputs.inputs(fit.design)
    within, response = job.model.design.absorbed.found_anew, fit.design.terms.response
    has_shares = bool(original or fit.response.is_probability or in_own_units(response))
    return Tested(
        accuracy=own,
        ranks=pairs_of(fit.response, [actual], [predicted], weights).ranks,
        reliability=Reliability.of(actual, predicted, weights)
        if fit.response.is_probability
        else None,
        baseline=baseline,
        original=original[0] if original else None,
        original_baseline=original[1] if original else None,
        coverage=covered / own.n if fit.rss and not within else math.nan,
        centred_coverage=float(np.mean((low <= own.bias) & (own.bias <= high))),
        effective_rows=effective,
        independent_rows=effective if job.unit or job.time else math.inf,
        mean_fit_variance=of_fit,
        drift=drift_of(fit, inputs, found.term_sums / total, found.outside, own.n, effective),
        by=job.by.text,
        by_time=job.by.is_time,
        segments=found.segments.segments(
            shares=has_shares and not (original or [own])[0].both_signs
        ),
        worst=tuple(replace(row, squared_error=row.squared_error / total) for row in rows),
        plotted=(actual[plotted], predicted[plotted]),
        skipped=dict(skipped.most_common()),
        unpredicted=dict(unpredicted),
        unseen=frozenset(unseen),
        notes=notes,
        stand_ins=found.stand_ins,
        within=within,
    )
