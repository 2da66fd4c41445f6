"""The total of many predictions, and what a change would do to it, in the response's own units.

Rows share the error of the coefficients, which the delta method gives from the sum of their
gradients. Each row also has an error of its own, and those partly cancel.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np

from linmod import distributions
from linmod.arrays import Floats, Ints, Mask
from linmod.design.expressions import Grouping, Span
from linmod.design.survey import check_weights
from linmod.errors import LinmodError, counted
from linmod.estimators.caveats import caveats
from linmod.estimators.contrasts import contrasts
from linmod.estimators.model import LinearModel
from linmod.estimators.prediction import (
    Predicted,
    causes,
    has_intervals,
    never_negative,
    outside_range,
    predict,
    stand_ins,
)
from linmod.estimators.response import Sum
from linmod.evaluation.fit import Fit
from linmod.formula.nodes import Node
from linmod.frozen import frozen
from linmod.in_use.changes import unchanged
from linmod.io import Batch, Table
from linmod.merging import merged
from linmod.result import Result
from linmod.transforms.response import in_own_units
from linmod.validation.loop import ACTUAL_LAGS

_LEVELS = (np.arange(1000) + 0.5) / 1000


@frozen
class Total:
    group: str | None
    n: int
    total: float
    std_error: float  # of the actual total about this one
    lower: float
    upper: float
    outside_range: int  # rows with an input beyond its training range


@frozen
class Totals(Result):
    """The sum of the predictions, with an interval for the sum of the actual values."""

    _view = "use_view:totals"

    response: str
    by: str | None
    level: float
    totals: tuple[Total, ...]  # of each group; without `by`, the one of all the rows
    overall: Total
    n_skipped: int
    notes: tuple[str, ...]


@frozen
class Change:
    group: str | None
    n: int
    before: float  # the mean prediction, as are the next five
    after: float
    change: float
    std_error: float
    lower: float
    upper: float
    relative_change: float
    total_change: float
    total_lower: float
    total_upper: float
    outside_range: int  # rows in which the change takes an input beyond its training range


@frozen
class WhatIf(Result):
    """The predictions before and after a change, with an interval for the expected difference."""

    _view = "use_view:what_if"

    response: str
    new_values: dict[str, str]
    by: str | None
    level: float
    changes: tuple[Change, ...]  # of each group; without `by`, the one of all the rows
    overall: Change
    n_skipped: int
    notes: tuple[str, ...]


@frozen
class _GroupSums:
    """The sums over a group's rows. For a change, they are those after it less those before."""

    n: int
    outside: int
    weight: float
    before: float
    total: float
    variance: float  # of the rows' own errors
    squared_slopes: float  # over the rows' weights: what `variance` would be for errors of size 1
    gradient: Floats  # of the total, by each coefficient
    levels: tuple[Any, ...]  # and by each level of each absorbed effect, as a sparse row


@frozen
class _Found:
    groups: dict[str, tuple[_GroupSums, Span]]
    skipped: Counter[str]
    stand_ins: Counter[str]  # by input, the rows that were counted with one


def _given_weights(name: str | None, batch: Batch, otherwise: float) -> Floats:
    if not (name and name in batch.frame.columns):
        return np.full(batch.size, otherwise)
    check_weights(name, batch)
    return batch.numbers(name)


def _own_variances(model: LinearModel, predicted: Predicted) -> Floats:
    """The variance of each coded row's value in own units; and the same for an error of size 1."""
    linear = predicted.linear
    given = _given_weights(model.design.precision_weights, predicted.encoded.batch, math.nan)
    weights = np.where(given > 0, given, model.usual_weight)
    variances, squares = model.row_variance / weights, model.response.own_slope(linear) ** 2
    if (errors := model.out_of_fold) and not model.has_inference:
        # The mean square of an error is that of its quantiles.
        variances = np.mean([errors.at(level) ** 2 for level in _LEVELS]) / weights
        if errors.follows:  # and is then in the units of the predictions
            variances *= (errors.spreads(model.response.mean(linear)) ** 2).mean(axis=0)
            if not model.response.is_linear:
                return np.array([variances, squares / weights])
    return np.array([model.response.variance(linear, variances), squares / weights])


def _sums(model: LinearModel, grouping: Grouping, is_change: bool, batch: Batch) -> _Found:
    response, design = model.response, model.design
    own = unchanged(batch)
    sides = [(1.0, predict(model, batch))]
    sides += [(-1.0, predict(model, own))] if is_change else []
    before, after = sides[-1][1], sides[0][1]
    known, used = ~np.isnan(before.values), ~np.isnan(before.values + after.values)
    skipped = before.reasons(np.ones(batch.size, dtype=bool))
    skipped += after.reasons(known, "after the change, ")
    was, now = response.from_fit(before.values), response.from_fit(after.values)
    if (np.isinf(was) | np.isinf(now))[used].any():
        where = batch.where(int((used & ~np.isfinite(was + now)).argmax()))
        raise LinmodError(
            f"The prediction for {where} overflows in {model.outcome}. Check its inputs."
        )
    weights = _given_weights(design.weights if design.sampling else None, own, 1.0)
    skipped += Counter({"it has no sampling weight": int((used & ~(weights > 0)).sum())})
    used &= weights > 0
    if not used.any():
        return _Found({}, skipped, Counter())
    groups = list(grouping.groups(own.filter(used)))
    runs = np.zeros(batch.size, dtype=np.intp)
    for at, (_, rows, _) in enumerate(groups):
        runs[np.flatnonzero(used)[rows]] = at

    def total(values: Floats | Mask) -> Floats:
        return np.asarray(np.bincount(runs[used], values[used], len(groups)), dtype=float)

    gradients, levels = np.zeros((len(groups), design.width)), None
    for sign, side in sides:
        coded = side.coded
        slopes = np.where(used[coded], sign * response.own_slope(side.linear) * weights[coded], 0.0)
        gradients += side.encoded.block.sums(slopes, runs[coded], len(groups))
        levels = merged(levels, _by_level(side, slopes, runs[coded], len(groups)))
    left = outside_range(design, own) if is_change else {}
    outside = np.zeros(batch.size, dtype=bool)
    for name, beyond in outside_range(design, batch).items():
        outside |= beyond & ~left[name] if name in left else beyond
    figures = [weights, weights * was, weights * (now - was * is_change)]
    errors = np.zeros((2, len(after.linear))) if is_change else _own_variances(model, after)
    figures += [weights**2 * after.spread(one) for one in errors]
    table, counts = np.array([total(one) for one in figures]).T.tolist(), total(outside)
    found = {}
    for at, (name, rows, span) in enumerate(groups):
        of_levels = tuple(one[[at]] for one in levels or ())
        figured: list[Any] = [*table[at], gradients[at], of_levels]
        found[name] = _GroupSums(len(rows), int(counts[at]), *figured), span
    stood_in = stand_ins(design, own, weighted=False).items()
    return _Found(found, skipped, +Counter({n: int((rows & used).sum()) for n, rows in stood_in}))


def _by_level(side: Predicted, slopes: Floats, runs: Ints, count: int) -> tuple[Any, ...]:
    if not (effects := side.encoded.design.absorbed.effects):
        return ()
    from scipy.sparse import csr_array

    pairs = zip(effects, side.encoded.levels, strict=True)
    return tuple(
        csr_array((slopes, (runs, codes)), shape=(count, len(effect.levels)))
        for effect, codes in pairs
    )


def _grouped(
    fit: Fit, table: Table, grouping: Grouping, *, is_change: bool
) -> tuple[list[tuple[str | None, _GroupSums]], _Found]:
    """The sums of each group, and last of all the rows."""
    found = table.reduce(partial(_sums, fit.portable, grouping, is_change), merged, "Adding up")
    if not found.groups:
        why = causes(found.skipped) or "it has no rows"
        raise LinmodError(f"No row of {table.name} can be predicted: {why}.")
    whole = reduce(merged, (sums for sums, _ in found.groups.values()))
    return [*grouping.listed(found.groups).items(), (None, whole)], found


def _shared_variance(fit: Fit, sums: _GroupSums, *, is_change: bool) -> float:
    """The variance of the expected total, from all that the training rows had to estimate."""
    gradient, slope = sums.gradient, float(sums.gradient[0])
    if not fit.has_inference:
        # No covariance is kept, so the columns count as unrelated, and as not shrunk.
        used = np.flatnonzero((fit.estimates * fit.column_lengths)[1:]) + 1
        about = (gradient - slope * fit.means[:-1])[used] / fit.column_lengths[used]
        unit = float(slope**2 / fit.total_weight + about @ about)
        return math.nan if is_change else unit * sums.variance / (sums.squared_slopes or math.inf)
    variance = float(contrasts(fit, np.append(gradient, 0.0)[None]).std_errors[0]) ** 2
    for effect, row in zip(fit.design.absorbed.effects, sums.levels, strict=True):
        spread = row.data**2 @ (1 / effect.weights[row.indices]) - slope**2 / effect.weights.sum()
        variance += fit.sigma**2 * max(float(spread), 0.0) * bool(effect.variances.any())
    count, each = sums.weight * (not is_change), fit.row_variance / fit.usual_weight
    variance += fit.response.variance_of_smearing(sums.total, count, each) / fit.n
    if not (fit.has_sums_of_squares or fit.response.transform):  # its sigma may leave out outliers
        variance += slope**2 * max(fit.row_variance - fit.sigma**2, 0.0) / fit.total_weight
    return variance


def _alike(fit: Fit) -> float:
    """How many times as much a sum of errors varies as it would if they were independent."""
    robust, found = fit.robust, fit.training.dependence
    if robust and (robust.cluster or robust.lags is not None) and fit.design.intercept:
        return max(float(robust.root[0] @ robust.root[0]) / (fit.sigma**2 or math.inf), 1.0)
    # Rows that are alike only in the order of the file may just be sorted, unlike new ones.
    r = min(max(found.correlation, 0.0), 0.99) if found and found.order else 0.0
    return (1 + r) / (1 - r)


def _training_miss(fit: Fit) -> float:
    """By how much the training rows' mean prediction is too high, where the method allows that."""
    own = fit.training.own
    if fit.response.is_linear and not fit.response.original:
        return 0.0 if fit.has_sums_of_squares or abs(own.bias) < 1e-6 * own.mse**0.5 else own.bias
    return own.bias if abs(own.bias) > 2 * math.sqrt(own.mse / own.n) else 0.0


def _has_errors(fit: Fit) -> bool:
    """Whether it knows the size of a row's error: from its residuals, its folds or its family."""
    return has_intervals(fit) or fit.has_inference or fit.response.is_probability


def _total(fit: Fit, name: str | None, sums: _GroupSums, level: float) -> Total:
    alike, total, response = _alike(fit), sums.total, fit.response
    allowed = fit.robust and (fit.robust.cluster or fit.robust.lags is not None)
    shared = _shared_variance(fit, sums, is_change=False) * (1.0 if allowed else alike)
    own = sums.variance * min(alike, sums.n)
    if not _has_errors(fit) or not math.isfinite(own + shared):
        return Total(name, sums.n, total, math.nan, math.nan, math.nan, sums.outside)
    error, scale = math.sqrt(own + shared), response.transform
    df = fit.df_tests if fit.has_inference else max(fit.df_residual, fit.n // 2, 1)
    summed = Sum(total, sums.weight, own, shared)
    ends = response.ends_of_sum(summed, level, distributions.t_quantile(level, df))
    miss, mean_actual = _training_miss(fit), fit.training.own.mean
    miss *= total / (mean_actual + miss) if scale and miss else sums.weight
    lower, upper = float(ends[0]) - max(miss, 0.0), float(ends[1]) - min(miss, 0.0)
    if fit.out_of_fold and never_negative(fit.design) and total >= 0:
        lower = max(lower, 0.0)
    return Total(name, sums.n, total, error, lower, upper, sums.outside)


def totals(fit: Fit, table: Table, grouping: Grouping, level: float) -> Totals:
    groups, added = _grouped(fit, table, grouping, is_change=False)
    *each, whole = (_total(fit, name, sums, level) for name, sums in groups)
    notes = (*_notes(fit, table, added), *_notes_on_totals(fit, whole))
    skipped = added.skipped.total()
    return Totals(fit.outcome, grouping.text, level, (*each,) or (whole,), whole, skipped, notes)


def _change(fit: Fit, name: str | None, sums: _GroupSums, level: float) -> Change:
    error = math.sqrt(_shared_variance(fit, sums, is_change=True))
    reach = distributions.t_quantile(level, fit.df_tests) * error
    summed = np.array([sums.total, sums.total - reach, sums.total + reach])
    (change, lower, upper), weight = (summed / sums.weight).tolist(), sums.weight
    before = sums.before / weight
    relative = change / before if before > 0 and not fit.training.own.both_signs else math.nan
    figures = (before, before + change, change, error / weight, lower, upper, relative)
    return Change(name, sums.n, *figures, *summed.tolist(), sums.outside)  # type: ignore[call-arg]


def what_if(
    fit: Fit, table: Table, changes: Mapping[str, Node], grouping: Grouping, level: float
) -> WhatIf:
    """Compare the predictions before and after some changes. `table` is from `with_changes`."""
    groups, added = _grouped(fit, table, grouping, is_change=True)
    *each, whole = (_change(fit, name, sums, level) for name, sums in groups)
    notes = [*_notes(fit, table, added), *caveats(fit, of_inputs=False)]
    if whole.outside_range:
        notes.insert(
            0,
            f"The change takes {counted(whole.outside_range, 'row')} outside the training range, "
            "where the model has seen nothing.",
        )
    if (found := fit.training.dependence) and fit.has_inference and not fit.robust:
        notes.append(
            f"The interval takes the training rows as independent, but {found.description}."
        )
    notes.append(
        "The other inputs stay as they are. This is the model's association, which need not be "
        "what making the change would cause."
    )
    return WhatIf(
        fit.outcome,
        {name: node.text for name, node in changes.items()},
        grouping.text,
        level,
        (*each,) or (whole,),
        whole,
        added.skipped.total(),
        tuple(notes),
    )


def _notes(fit: Fit, table: Table, found: _Found) -> Iterator[str]:
    response, weights = fit.design.terms.response, fit.design.weights
    yield from table.notes
    if fit.design.sampling and weights in table.types:
        yield f"Each row counts as many times as its {weights} says."
    elif weights and (fit.design.sampling or fit.response.is_probability):
        yield f"Each row counts once, and is not weighted by {weights}."
    if found.stand_ins:
        yield f"A gap or a rare or unseen level got a stand-in: {causes(found.stand_ins)}."
    if skipped := found.skipped:
        rows = counted(skipped.total(), "row")
        yield f"These figures leave out {rows}: {causes(skipped)}."
    if not (fit.response.transform or fit.response.is_probability or in_own_units(response)):
        yield f"The figures are on the scale of {response.text}."
    if any(one.column in response.sources for one in fit.design.lags.values()):
        yield ACTUAL_LAGS


def _notes_on_totals(fit: Fit, whole: Total) -> Iterator[str]:
    if whole.outside_range:
        yield f"Inputs lie outside the training range in {counted(whole.outside_range, 'row')}."
    if miss := _training_miss(fit):
        side = "high" if miss > 0 else "low"
        yield (
            f"On its training rows this model is {abs(miss):.4g} too {side} on average, beside a "
            f"mean of {fit.training.own.mean:.4g}. The interval is stretched to allow for that."
        )
    if not _has_errors(fit):
        yield (
            "There is no interval, as the model has no errors to go by. Fit it with folds=, or on "
            "more rows."
        )
        return
    if math.isnan(whole.std_error):
        yield "There is no interval, as this total's standard error is undefined."
        return
    if not fit.has_inference:
        yield "Shrunk coefficients have no covariance, so the interval is approximate."
    if (alike := _alike(fit)) > 1:
        yield (
            "The training rows' errors were alike, so the interval allows for a sum of errors that "
            f"varies up to {alike:.1f} times as much as that of independent ones."
        )
    elif (found := fit.training.dependence) and not found.order:
        yield (
            f"The interval takes the rows as independent, but in training, {found.description}. "
            "If they are a series, fit with time=; if they come in groups, with cluster=."
        )
