"""Predictions for new rows: a value or a reason for each."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import get_args

import numpy as np
import polars as pl

from linmod import distributions
from linmod.arrays import Floats, Mask
from linmod.defaults import IntervalKind
from linmod.design import Design, Encoded, encode, screen
from linmod.design.encoding import GAPS, Fault, not_finite
from linmod.design.survey import check_weights
from linmod.errors import LinmodError, check_choice, check_share, listing
from linmod.estimators.model import LinearModel
from linmod.formula.nodes import Name, Node
from linmod.frozen import frozen
from linmod.io import Batch
from linmod.transforms.levels import OTHER
from linmod.transforms.response import ResponseTransform
from linmod.transforms.splines import Curve

NOT_ESTIMABLE = "training never saw this combination of values"
WEIGHTLESS = "the weight is 0, so a prediction interval has no bounds"


@frozen
class Interval:
    kind: str
    level: float

    def __post_init__(self) -> None:
        check_choice("The interval", self.kind, get_args(IntervalKind))
        check_share("level", self.level)


@frozen
class Predicted:
    values: Floats  # per row of the batch; NaN where there is none
    faults: list[Fault]  # a row's first fault is its reason
    coded: Mask
    encoded: Encoded  # the coded rows
    linear: Floats  # the sum of their terms

    def spread(self, values: Floats) -> Floats:
        """Values of the coded rows, placed among all the rows."""
        result = np.full(len(self.values), np.nan)
        result[self.coded] = values
        return np.where(np.isnan(self.values), np.nan, result)

    def reasons(self, among: Mask, prefix: str = "") -> Counter[str]:
        """How many of these rows have no prediction, by the first cause of each."""
        found, left = Counter[str](), among.copy()
        for fault in self.faults:
            found[prefix + fault.reason] += int((fault.rows & left).sum())
            left &= ~fault.rows
        return +found


def causes(skipped: Mapping[str, int]) -> str:
    """Reasons with their counts of rows, the commonest first."""
    return listing(f"{reason} ({count:,})" for reason, count in Counter(skipped).most_common())


def predict(
    model: LinearModel, batch: Batch, also: Sequence[Node] = (), *, strict: bool = False
) -> Predicted:
    """Predict each row of a batch, or find why it has no prediction.

    `also` are values that a row must have. With `strict`, one that is not finite is refused.
    """
    faults, coded = screen(model.design, batch, also), np.ones(batch.size, dtype=bool)
    for fault in sorted(faults, key=lambda fault: fault.sort not in GAPS):
        if strict and fault.sort == "not finite" and (coded & fault.rows).any():
            raise not_finite(fault.variable, batch, int((coded & fault.rows).argmax()))
        coded &= ~fault.rows
    encoded = encode(model.design, batch.filter(coded))
    values = np.full(batch.size, np.nan)
    values[coded] = model.response.mean(linear := model.linear(encoded))
    response = model.design.terms.response
    unknown = np.zeros(batch.size, dtype=bool)
    unknown[coded] = ~model.solution.estimable(encoded.block)
    overflown = coded & ~np.isfinite(values)
    for rows, reason in ((overflown, "the prediction overflows"), (unknown, NOT_ESTIMABLE)):
        if rows.any():
            faults.append(Fault(rows, reason, response, "not estimable"))
            values[rows] = np.nan
    return Predicted(values, faults, coded, encoded, linear)


def residuals_of(model: LinearModel, batch: Batch) -> Floats:
    predicted = predict(model, batch, [model.design.terms.response])
    return predicted.spread(model.fitted_and_residuals(predicted.encoded)[1])


def has_intervals(model: LinearModel) -> bool:
    """Whether it can give prediction intervals."""
    if model.least_variance == math.inf:
        return False
    from_folds = model.method.intervals_from_folds
    return model.can("prediction intervals") and bool(model.out_of_fold or not from_folds)


def check_interval(model: LinearModel, interval: Interval) -> None:
    if interval.kind == "confidence":
        model.require("confidence intervals", "A confidence interval")
    else:
        model.require("prediction intervals", "A prediction interval")
    if interval.kind == "confidence" and not model.inference.knows_leverages:
        raise LinmodError(
            "A confidence interval needs the covariance of the absorbed effects, which is known "
            'for one only. Ask for a "prediction" interval, or write the others with factor().'
        )
    if interval.kind == "prediction" and not has_intervals(model):
        raise LinmodError(
            "This model's prediction intervals come from out-of-fold errors, and it has none. "
            "Fit it again with folds=, or on more rows."
        )


def bounds(model: LinearModel, predicted: Predicted, interval: Interval) -> tuple[Floats, Floats]:
    """The lower and upper end of each row's interval."""
    check_interval(model, interval)
    response = model.response
    if response.has_link and interval.kind == "prediction":
        spread = predicted.spread(model.sigma**2 / _weights(model, predicted.encoded))
        unsure = predicted.spread(model.inference.fit_variances(predicted.encoded))
        ends = ((1 + side * interval.level) / 2 for side in (-1, 1))
        low, high = (response.quantiles(predicted.values, spread, unsure, end) for end in ends)
        return low, high
    reach, errors = half_widths(model, predicted, interval), model.out_of_fold
    if errors and errors.follows and interval.kind == "prediction":
        (below, above), fit = errors.spreads(predicted.values), predicted.values
        least = np.where(never_negative(model.design) & (fit >= 0), 0.0, -np.inf)
        return np.maximum(fit - reach * below, least), fit + reach * above
    # A probability that rounds to 1 has lost its sum.
    linear = predicted.spread(predicted.linear)
    centre = linear if response.has_link else response.apply(predicted.values)
    return response.undo(centre - reach), response.undo(centre + reach)


def never_negative(design: Design) -> bool:
    """Whether the response is a column that was never below zero in training."""
    node = design.terms.response
    return isinstance(node, Name) and design.ranges.get(node.name, (-1.0,))[0] >= 0


def _weights(model: LinearModel, rows: Encoded) -> Floats:
    if not model.design.precision_weights:
        return np.ones(rows.block.size)
    weights = np.full(rows.block.size, np.nan) if rows.weights is None else rows.weights
    return np.where(weights == 0, np.nan, np.nan_to_num(weights, nan=model.usual_weight))


def half_widths(model: LinearModel, predicted: Predicted, interval: Interval) -> Floats:
    """Half of each interval: on the linear scale, or else in spreads of out-of-fold errors."""
    encoded, weights = predicted.encoded, _weights(model, predicted.encoded)
    if model.out_of_fold and interval.kind == "prediction":
        return model.out_of_fold.at(interval.level) / predicted.spread(np.sqrt(weights))
    variances = model.inference.fit_variances(encoded)
    if interval.kind == "prediction":
        variances = np.maximum(variances + model.sigma**2 / weights, model.least_variance / weights)
    return distributions.t_quantile(interval.level, model.df_tests) * predicted.spread(
        np.sqrt(variances)
    )


def outside_range(design: Design, batch: Batch) -> dict[str, Mask]:
    """Per numeric input that leaves its training range, the rows in which it does."""
    found = {}
    for name in design.inputs:
        if name in design.ranges:
            values, (low, high) = batch.numbers(name), design.ranges[name]
            if (rows := (values < low) | (values > high)).any():
                found[name] = rows
    return found


def _bounds_of_mean(scale: ResponseTransform, lower: Floats, upper: Floats) -> dict[str, Floats]:
    """The least and greatest smeared mean over an interval. A root's mean turns near zero."""
    turn = lower if scale.log_base else np.clip(-scale.smearing[0], lower, upper)
    means = [scale.mean(values) for values in (lower, turn, upper)]
    return {"lower": np.min(means, axis=0), "upper": np.max(means, axis=0)}


def prediction_frame(model: LinearModel, interval: Interval | None, batch: Batch) -> pl.DataFrame:
    """fit, the interval's ends, the same in original units, a reason, and what to beware of."""
    design = model.design
    if design.precision_weights and design.precision_weights in batch.frame.columns:
        check_weights(design.precision_weights, batch)
    predicted = predict(model, batch)
    numbers = {"fit": predicted.values}
    if interval:
        numbers["lower"], numbers["upper"] = bounds(model, predicted, interval)
    if scale := model.response.original:
        ends = {end: scale.undo(numbers[end]) for end in numbers if end != "fit"}
        if interval and interval.kind == "confidence":  # these bound a mean, as the fit is one
            ends = _bounds_of_mean(scale, numbers["lower"], numbers["upper"])
        original = {"fit": scale.mean(predicted.values), **ends}
        numbers |= {f"{name}_original": values for name, values in original.items()}

    reasons = pl.repeat(None, batch.size, dtype=pl.String, eager=True)
    weighted = bool(interval and interval.kind == "prediction" and design.precision_weights)
    if weighted and predicted.encoded.weights is not None:
        weightless = predicted.spread(predicted.encoded.weights) == 0
        reasons = reasons.set(pl.Series(weightless), WEIGHTLESS)
    for fault in reversed(predicted.faults):
        text = pl.Series([fault.reason])
        if fault.sort == "unseen":
            labels = design.evaluator(batch).label(fault.variable)
            text = (f"{fault.reason}: " + labels).fill_null(fault.reason)
        reasons = text.zip_with(pl.Series(fault.rows), reasons)
    columns = [pl.Series(name, values, nan_to_null=True) for name, values in numbers.items()]
    columns += [
        reasons.rename("reason"),
        names_by_row("outside_range", outside_range(design, batch), batch),
    ]
    if stood_in := stand_ins(design, batch, weighted=weighted):
        valued = ~np.isnan(predicted.values)
        columns.append(
            names_by_row("stand_in", {n: rows & valued for n, rows in stood_in.items()}, batch)
        )
    return pl.DataFrame(columns)


def stand_ins(design: Design, batch: Batch, *, weighted: bool) -> dict[str, Mask]:
    """Each input that the model can do without, with the rows in which something stands in for it.

    That is a gap, a level that has no effect of its own, or an absent weight.
    """
    found: dict[str, Mask] = {}
    none = np.zeros(batch.size, dtype=bool)

    def gaps(name: str) -> Mask:
        absent = batch.missing(name) if name in batch.frame.columns else ~none
        return none if absent is None else absent

    for one in design.variables.values():
        if one.takes_gaps or isinstance(one.node, Curve):
            found |= {name: gaps(name) for name in one.node.inputs}
    for one in design.factors.values():
        if one.pools:
            pooled = one.codes(design.evaluator(batch)) == one.levels.index(OTHER)
            found |= {name: pooled | found.get(name, none) for name in one.node.inputs}
    return found | ({design.weights: gaps(design.weights)} if weighted and design.weights else {})


def names_by_row(column: str, found: Mapping[str, Mask], batch: Batch) -> pl.Series:
    """For each row, the names whose masks hold it."""
    texts = pl.repeat("", batch.size, eager=True)
    for name, rows in found.items():
        if rows.any():
            texts = (texts + f", {name}").zip_with(pl.Series(rows), texts)
    return texts.str.slice(2).replace("", None).rename(column)
