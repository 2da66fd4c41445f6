"""A fold's errors under the fit that was made without it: from its summary, or from its rows."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from linmod.arrays import Floats, Ints
from linmod.design import Design, encode
from linmod.design.design import ColumnKey
from linmod.estimators.absorbing import can_code
from linmod.estimators.estimator import Estimate
from linmod.estimators.model import LinearModel
from linmod.estimators.parts import ErrorSizes
from linmod.estimators.problem import Problem
from linmod.estimators.response import Response
from linmod.frozen import frozen
from linmod.io import Batch, Table
from linmod.linalg import Summary
from linmod.merging import merged
from linmod.resampling.groups import seeded_share
from linmod.resampling.splitters import Splitter
from linmod.validation.spreads import sizes_by_prediction

MOST_ROWS = 40_000  # a seeded sample of this size puts a 95% interval within 0.2 points


def with_mean_effects(
    design: Design, lacking: Mapping[str, Floats], coefficients: Floats, origin: Floats
) -> Floats:
    """In each term of a factor, give a level that training lacks the mean effect of the others.

    `lacking` has the training shares of the levels of each such factor.
    """
    mixed = coefficients.copy()
    for factor in filter(design.factors.__contains__, lacking):
        if not design.factors[factor].groups:  # where a level has its group's effect
            _mix(design, mixed, factor, lacking[factor])
    mixed[0] += (mixed - coefficients) @ origin[:-1]
    return mixed


def summary_error(
    design: Design, held: Summary, lacking: Mapping[str, Floats], estimate: Estimate
) -> float:
    """A fold's sum of squared errors."""
    mixed = with_mean_effects(design, lacking, estimate.coefficients, estimate.origin)
    return (held if estimate.precise else held.in_float64()).squared_error(mixed, estimate.origin)


def _mix(design: Design, coefficients: Floats, factor: str, shares: Floats) -> None:
    families: dict[tuple[ColumnKey, bool], dict[int, int]] = {}  # apart for contrasts
    for key, column in design.keys.items():
        if (level := dict(key).get(factor)) is not None:
            margin = tuple(pick for pick in key if pick[0] != factor)
            families.setdefault((margin, level >= len(shares)), {})[level] = column
    for (margin, contrasts), by_level in families.items():
        if contrasts:
            _mix_contrasts(design, coefficients, factor, shares, margin, by_level)
            continue
        columns, own = np.array(list(by_level.values())), shares[list(by_level)]
        average = own @ coefficients[columns]
        coefficients[columns[own == 0]] = average
        if not shares[0] and 0 not in by_level and margin in design.keys:
            # The baseline has no column: its effect is that of the term without the factor.
            coefficients[columns] -= average
            coefficients[design.keys[margin]] += average


def _mix_contrasts(
    design: Design,
    coefficients: Floats,
    factor: str,
    shares: Floats,
    margin: ColumnKey,
    by_contrast: Mapping[int, int],
) -> None:
    """For columns that are contrasts: mix the levels' effects, and code those again."""
    columns = list(by_contrast.values())
    matrix = design.factors[factor].matrix[:, list(by_contrast)]
    effects = matrix @ coefficients[columns]
    effects[shares == 0] = shares @ effects
    if margin in design.keys:
        coefficients[design.keys[margin]] += effects.mean()
    coefficients[columns] = np.linalg.lstsq(matrix, effects - effects.mean())[0]


def error_of_mean(held: Summary, train: Summary) -> float:
    """A fold's squared errors of predicting the training mean of the response less any offset."""
    ends = np.array([0, len(held.origin) - 1])
    train = train.take(ends).in_float64()
    return held.take(ends).in_float64().squared_error(train.mean[1:], train.origin)


def level_weights(problem: Problem) -> dict[str, Floats]:
    """Per factor: folds x levels."""
    if not (problem.design.factors and problem.splitter):
        return {}
    task = partial(_level_weights, problem.splitter, problem.design)
    return problem.table.reduce(task, merged, "Folds")


def _level_weights(splitter: Splitter, design: Design, batch: Batch) -> dict[str, Floats]:
    folds, count, evaluator = splitter.folds(batch), len(splitter.labels), design.evaluator(batch)
    weights = batch.numbers(design.weights) if design.weights else None
    tables = {}
    for name, factor in design.factors.items():
        cells = folds * len(factor.levels) + factor.codes(evaluator)
        sums = np.bincount(cells, weights, count * len(factor.levels))
        tables[name] = sums.reshape(count, -1).astype(float)
    return tables


@frozen
class Contenders:
    """What predicts one fold."""

    models: Sequence[LinearModel]  # made without it: the estimator's, and any beside that
    levels: Sequence[float]  # of the baseline, in all its training folds and in the last of them


@frozen
class RowErrors:
    """Per fold: its rows and their weight, and the errors of each model and then each baseline."""

    sizes: dict[int, Floats]
    squares: dict[int, Floats]
    losses: dict[int, Floats]  # where the response has a loss of its own
    sample: list[Floats]  # of some rows: the actual values, the predictions and the weights


def baseline_sums(problem: Problem, response: Response) -> Floats:
    """A row per fold, the ratio of whose two sums is the level of its baseline."""
    assert problem.splitter is not None
    task = partial(_baseline_sums, _bare(problem.design), problem.splitter, response)
    return problem.table.reduce(task, operator.add, "Validating")


def _bare(design: Design) -> Design:
    return design.without_effects.only([])


def _baseline_sums(bare: Design, splitter: Splitter, response: Response, batch: Batch) -> Floats:
    rows, folds = encode(bare, batch), splitter.folds(batch)
    (base, exposure), weights = response.baseline(rows), rows.root_weights**2
    parts = (weights * (rows.observed - base), weights * exposure)
    return np.column_stack([np.bincount(folds, one, len(splitter.labels)) for one in parts])


def row_errors(
    problem: Problem, contenders: Mapping[int, Contenders], final: Response
) -> RowErrors:
    assert problem.splitter is not None
    share, screened = MOST_ROWS / problem.table.height, not problem.shares_design
    bare = _bare(problem.design)
    task = partial(_row_errors, bare, problem.splitter, contenders, final, share, screened)
    return problem.table.reduce(task, merged, "Validating")


def _row_errors(
    bare: Design,
    splitter: Splitter,
    contenders: Mapping[int, Contenders],
    final: Response,
    share: float,
    screened: bool,
    batch: Batch,
) -> RowErrors:
    """Sum each fold's errors. If `screened`, pass over rows whose effects its model lacks."""
    folds, sampled = splitter.folds(batch), seeded_share(batch, share)
    found = RowErrors({}, {}, {}, [])
    for fold in filter(contenders.__contains__, np.unique(folds).tolist()):
        models, own = contenders[fold].models, folds == fold
        if screened:
            own &= can_code(models[0].design, (), batch)
        if not own.any():
            continue
        rows = encode(bare, batch.filter(own))
        predicted = [model.fitted(rows.coded_for(model.design)) for model in models]
        base, exposure = final.baseline(rows)
        predicted += [base + level * exposure for level in contenders[fold].levels]
        weights = rows.root_weights**2
        found.sizes[fold] = np.array([len(weights), weights.sum()])
        found.squares[fold] = (rows.observed - np.array(predicted)) ** 2 @ weights
        if (losses := final.losses(rows.observed, np.array(predicted))) is not None:
            found.losses[fold] = losses @ weights
        found.sample.append(np.array([rows.observed, predicted[0], weights])[:, sampled[own]])
    return found


def error_sizes(
    design: Design, table: Table, splitter: Splitter, estimates: Mapping[int, Estimate]
) -> ErrorSizes | None:
    """`estimates` holds, for each fold that has one, the fit that was made without it."""
    if not estimates:
        return None
    origin = next(iter(estimates.values())).origin
    slopes = np.array([one.coefficients for one in estimates.values()])
    gaps = origin - np.array([one.origin for one in estimates.values()])
    slopes[:, 0] += (slopes * gaps[:, :-1]).sum(axis=1) - gaps[:, -1]
    places = np.full(len(splitter.labels), -1)
    places[list(estimates)] = range(len(estimates))
    task = partial(_errors, design, splitter, places, slopes.T, origin, MOST_ROWS / table.height)
    errors, predictions = np.hstack(table.reduce(task, operator.add, "Out-of-fold errors"))
    return sizes_by_prediction(errors, predictions) if len(errors) else None


def _errors(
    design: Design,
    splitter: Splitter,
    places: Ints,
    slopes: Floats,
    origin: Floats,
    share: float,
    batch: Batch,
) -> list[Floats]:
    """The errors times the roots of any precision weights, and the predictions."""
    own = places[splitter.folds(batch)]
    taken = (own >= 0) & seeded_share(batch, share)
    rows, own = encode(design, batch.filter(taken)), own[taken]
    errors = rows.response - origin[-1]
    for some, fitted in rows.block.project(slopes, origin[:-1]):
        errors[some] -= np.take_along_axis(fitted, own[some, None], axis=1)[:, 0]
    roots = rows.root_weights if design.precision_weights else 1.0
    return [np.array([errors * roots, rows.observed - errors])]
