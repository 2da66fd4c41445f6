"""New rows beside the training rows, before their outcomes are known."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from linmod.arrays import Floats, Mask
from linmod.design.encoding import GAPS
from linmod.design.expressions import Grouping
from linmod.errors import LinmodError, counted, listing
from linmod.estimators.model import LinearModel
from linmod.estimators.prediction import causes, outside_range, predict
from linmod.evaluation.calibration import MOST_UNPREDICTED
from linmod.evaluation.drift import Drift, drift_of
from linmod.evaluation.fit import Fit
from linmod.evaluation.inputs import InputTally, by_term
from linmod.evaluation.verdicts import FAIL, FEWEST_ROWS, PASS, Verdict, undecided
from linmod.frozen import frozen
from linmod.io import Batch, Table
from linmod.merging import merged
from linmod.result import Result


@frozen
class DriftGroup:
    group: str | None
    n: int
    n_skipped: int  # rows without a prediction
    mean_prediction: float  # in the response's own units
    drift: tuple[Drift, ...]


@frozen
class DriftReport(Result):
    """Which inputs have moved since training, and how far that moves the predictions."""

    _view = "use_view:drift"

    response: str
    scale: str  # of each input's `prediction_shift`
    n: int
    n_skipped: int
    train_prediction: float  # the mean, in the response's own units
    mean_prediction: float
    drift: tuple[Drift, ...]
    by: str | None
    groups: tuple[DriftGroup, ...]
    verdicts: tuple[Verdict, ...]
    notes: tuple[str, ...]


@frozen
class _Seen:
    n: int
    compared: int  # the rows that have their inputs, though perhaps a new level
    sums: Floats  # of the predicted rows' weights, their predictions, and each term
    inputs: InputTally
    outside: Counter[str]
    skipped: Counter[str]
    first_rows: int  # that lack an earlier row, as every series' first do


def _seen(model: LinearModel, batch: Batch) -> _Seen:
    design, predicted = model.design, predict(model, batch)
    none = np.zeros(batch.size, dtype=bool)

    def rows_with(*sorts: str) -> Mask:
        return reduce(np.logical_or, (f.rows for f in predicted.faults if f.sort in sorts), none)

    # Training left out its rows with gaps too, so its figures know nothing of those.
    whole, rows = batch.filter(~rows_with(*GAPS, "code")), predicted.encoded
    valued = ~np.isnan(predicted.values[predicted.coded])
    weights = np.nan_to_num(rows.root_weights**2) * valued
    means = np.where(valued, model.response.own_mean(predicted.linear), 0.0)
    return _Seen(
        batch.size,
        whole.size,
        np.array([weights.sum(), weights @ means, *by_term(model, rows.block.sums(weights))]),
        InputTally.of(design, design.inputs, whole),
        Counter({name: int(one.sum()) for name, one in outside_range(design, whole).items()}),
        predicted.reasons(~none),
        int(rows_with("no earlier row").sum()),
    )


def _group(fit: Fit, name: str | None, seen: _Seen, fixed: Sequence[str] = ()) -> DriftGroup:
    """A group's drift, but for the `fixed` columns, which make the group and so must differ."""
    means, rows = seen.sums[1:] / (seen.sums[0] or math.nan), seen.compared
    inputs = seen.inputs.inputs(fit.design)
    found = drift_of(fit, inputs, means[1:], seen.outside, rows, rows) if rows else ()
    found = tuple(one for one in found if one.input not in fixed)
    return DriftGroup(name, seen.n, seen.skipped.total(), float(means[0]), found)


def drift(fit: Fit, table: Table, grouping: Grouping) -> DriftReport:
    if not table.height:
        raise LinmodError(f"There are column names but no rows in {table.name}.")
    seen = table.reduce(partial(grouping.apply, partial(_seen, fit.portable)), merged, "Comparing")
    total, each = reduce(merged, (one for one, _ in seen.values())), grouping.listed(seen)
    whole = _group(fit, None, total)
    groups = tuple(_group(fit, name, one, grouping.columns) for name, one in each.items())
    notes = list(table.notes)
    compared = {one.input for one in whole.drift}
    if whole.drift and (others := [name for name in fit.design.inputs if name not in compared]):
        notes.append(f"Not compared, being times or without training figures: {listing(others)}.")
    trained = fit.training.own
    return DriftReport(
        fit.outcome,
        fit.design.terms.response.text,
        whole.n,
        whole.n_skipped,
        trained.mean + trained.bias,
        whole.mean_prediction,
        whole.drift,
        grouping.text,
        groups,
        (_stability(whole, groups if grouping.is_time else ()), _completeness(total)),
        tuple(notes),
    )


def _stability(whole: DriftGroup, periods: Sequence[DriftGroup]) -> Verdict:
    if moved := [one.input for one in whole.drift if one.moved]:
        return Verdict(
            "drift", FAIL, "moved", len(moved), f"Moved since training: {listing(moved)}."
        )
    if whole.n - whole.n_skipped < FEWEST_ROWS or not whole.drift:
        return undecided("drift", "There are too few rows or inputs to compare with training.")
    if some := [str(one.group) for one in periods if any(own.moved for own in one.drift)]:
        told = f"No input has moved in all the rows together, but some have in {listing(some)}."
        return undecided("drift", told)
    return Verdict("drift", PASS, "stable", 0, "No input has clearly moved since training.")


def _completeness(seen: _Seen) -> Verdict:
    count = seen.skipped.total()
    if not count:
        return Verdict("completeness", PASS, "complete", 0.0, "The model predicts every row.")
    sentence = f"No prediction for {count:,} of {counted(seen.n, 'row')}: {causes(seen.skipped)}."
    if count - seen.first_rows > MOST_UNPREDICTED * seen.n or 2 * count > seen.n:
        return Verdict("completeness", FAIL, "incomplete", count / seen.n, sentence)
    return Verdict("completeness", PASS, "complete", count / seen.n, sentence)
