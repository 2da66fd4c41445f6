"""A fold's errors under the fit that was made without it: from its summary, or from its rows."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from linmod.arrays import Floats, Ints
from linmod.design import Design, encode
from linmod.design.design import ColumnKey
from linmod.estimators.estimator import Estimate
from linmod.estimators.model import LinearModel
from linmod.estimators.parts import ErrorSizes
from linmod.estimators.problem import Problem, Summaries
from linmod.estimators.response import Response
from linmod.io import Batch, Table
from linmod.linalg import Block, Summary
from linmod.linalg.summary_forms import summarize
from linmod.merging import merged
from linmod.resampling.groups import seeded_share
from linmod.resampling.splitters import Splitter

MOST_ROWS = 40_000  # a seeded sample of this size puts a 95% interval within 0.2 points


@dataclass(frozen=True)
class HeldOut:
    design: Design
    held: Summary
    lacking: Mapping[str, Floats]  # training shares of each factor that lacks a level in training

    def error(self, estimate: Estimate) -> float:
        """The fold's sum of squared errors."""
        mixed = estimate.coefficients.copy()
        for factor, shares in self.lacking.items():
            self._mix(mixed, factor, shares)
        mixed[0] += (mixed - estimate.coefficients) @ estimate.origin[:-1]
        held = self.held if estimate.precise else self.held.in_float64()
        return held.squared_error(mixed, estimate.origin)

    def _mix(self, coefficients: Floats, factor: str, shares: Floats) -> None:
        """In each term of the factor, give an unseen level the mean effect of the seen ones."""
        families: dict[tuple[ColumnKey, bool], dict[int, int]] = {}  # apart for contrasts
        for key, column in self.design.keys.items():
            if (level := dict(key).get(factor)) is not None:
                margin = tuple(pick for pick in key if pick[0] != factor)
                families.setdefault((margin, level >= len(shares)), {})[level] = column
        for (margin, contrasts), by_level in families.items():
            if contrasts:
                self._mix_contrasts(coefficients, factor, shares, margin, by_level)
                continue
            columns, own = np.array(list(by_level.values())), shares[list(by_level)]
            average = own @ coefficients[columns]
            coefficients[columns[own == 0]] = average
            if not shares[0] and 0 not in by_level and margin in self.design.keys:
                # The baseline has no column: its effect is that of the term without the factor.
                coefficients[columns] -= average
                coefficients[self.design.keys[margin]] += average

    def _mix_contrasts(
        self,
        coefficients: Floats,
        factor: str,
        shares: Floats,
        margin: ColumnKey,
        by_contrast: Mapping[int, int],
    ) -> None:
        """For columns that are contrasts: mix the levels' effects, and code those again."""
        columns = list(by_contrast.values())
        matrix = self.design.factors[factor].matrix[:, list(by_contrast)]
        effects = matrix @ coefficients[columns]
        effects[shares == 0] = shares @ effects
        if margin in self.design.keys:
            coefficients[self.design.keys[margin]] += effects.mean()
        coefficients[columns] = np.linalg.lstsq(matrix, effects - effects.mean())[0]


def error_of_mean(held: Summary, train: Summary) -> float:
    """Of predicting the training mean, of the response less any offset."""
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


@dataclass(frozen=True)
class RowErrors:
    responses: Summaries  # of the response alone
    squares: Floats  # by fold
    sample: list[Floats]  # of single rows, on the scale of the final model's terms


def row_errors(problem: Problem, models: Mapping[int, LinearModel], final: Response) -> RowErrors:
    """`models` holds, for each fold that has one, the model that was made without it."""
    assert problem.splitter is not None
    bare, share = problem.design.only([]), MOST_ROWS / problem.table.height
    task = partial(_row_errors, bare, problem.splitter, models, final, share)
    return problem.table.reduce(task, merged, "Validating")


def _row_errors(
    bare: Design,
    splitter: Splitter,
    models: Mapping[int, LinearModel],
    final: Response,
    share: float,
    batch: Batch,
) -> RowErrors:
    folds, sampled = splitter.folds(batch), seeded_share(batch, share)
    found = RowErrors({}, np.zeros(len(splitter.labels)), [])
    for fold in np.unique(folds).tolist():
        model, own = models.get(fold), folds == fold
        rows = encode(model.design if model else bare, batch.filter(own))
        constant = Block(rows.block.size, 1, np.empty(0, np.intp), (), ())
        found.responses[fold] = summarize(constant, rows.response, rows.weights)
        if model and rows.actual is not None:
            fitted, residuals = model.fitted_and_residuals(rows)
            found.squares[fold] = np.sum((residuals * rows.root_weights) ** 2)
            errors = final.errors(rows.actual, fitted) * rows.root_weights
            found.sample.append(errors[sampled[own]])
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
    errors = np.concatenate(table.reduce(task, operator.add, "Out-of-fold errors"))
    return ErrorSizes.of(errors) if len(errors) else None


def _errors(
    design: Design,
    splitter: Splitter,
    places: Ints,
    slopes: Floats,
    origin: Floats,
    share: float,
    batch: Batch,
) -> list[Floats]:
    """Times the root of each row's weight."""
    own = places[splitter.folds(batch)]
    taken = (own >= 0) & seeded_share(batch, share)
    rows, own = encode(design, batch.filter(taken)), own[taken]
    errors = rows.response - origin[-1]
    for some, fitted in rows.block.project(slopes, origin[:-1]):
        errors[some] -= np.take_along_axis(fitted, own[some, None], axis=1)[:, 0]
    return [errors * rows.root_weights]
