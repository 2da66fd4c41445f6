"""Huber's M-estimator, as MASS::rlm gives it: a row far from the line counts for less.

Each step weighs the rows by their residuals, and takes its scale from their median size. So the
residuals are held in memory: all of them, or a seeded sample of a very long table.
"""

from __future__ import annotations

import heapq
import math
import os
from functools import partial
from typing import NamedTuple

import numpy as np

from linmod import combinations
from linmod.arrays import Floats
from linmod.design.encoding import Encoded, Reweighted
from linmod.errors import FitError, counted, quoted
from linmod.estimators.estimator import Estimator
from linmod.estimators.model import LinearModel
from linmod.estimators.parts import ErrorSizes, Labeller, Method
from linmod.estimators.problem import Problem
from linmod.frozen import frozen, replace
from linmod.io.batch import places
from linmod.resampling.groups import seeded_share

_BEND = 1.345  # in scales. With normal errors, that keeps 95% of least squares' efficiency.
_NORMAL_MEDIAN = 0.6745  # of a normal error's size, to the digits that R uses
_MOST_STEPS = 1_000
_MOST_RESIDUALS = 5_000_000
_NAMED_ROWS = 100


class Place(NamedTuple):
    file: str
    row: int
    label: str | None = None  # never saved, since it may name a person


@frozen
class HuberLoss(Method):
    sigma: float
    n_downweighted: int = 0
    downweighted: tuple[Place, ...] = ()  # the lightest first

    name, kind, view = "Huber regression", combinations.HUBER, "huber_view:HuberView"
    interval_note = "Prediction intervals come from the sizes of the errors, outliers included."

    @property
    def notes(self) -> tuple[str, ...]:
        if not self.n_downweighted:
            return ("Huber's loss weighed no row down, so this is the fit by least squares.",)
        rows = [
            (os.path.basename(file), row, f" {quoted(label)}" * bool(label))
            for file, row, label in self.downweighted
        ]
        named = places(rows, self.n_downweighted)
        return (
            f"Huber's loss weighed {counted(self.n_downweighted, 'row')} down, most of all "
            f"{named}. `influence` gives each row's weight.",
        )

    def labelled(self, labels_of: Labeller) -> HuberLoss:
        rows = self.downweighted
        pairs = zip(rows, labels_of([one[:2] for one in rows]) if rows else (), strict=True)
        return replace(self, downweighted=tuple(one._replace(label=name) for one, name in pairs))

    def row_figures(self, residuals: Floats) -> dict[str, Floats]:
        return {"huber_weight": _weights(residuals, self.sigma)}


class Huber(Estimator):
    kind = combinations.HUBER

    def fit(self, problem: Problem) -> LinearModel:
        step = problem.start or problem.least_squares()
        if not (problem.start or step.rss):
            return problem.model(step, HuberLoss(0.0))
        share, before = _MOST_RESIDUALS / problem.table.height, None
        for _ in range(_MOST_STEPS):
            residuals = np.concatenate(problem.total(partial(_residuals, step, share)))
            noise = step.residual_noise / math.sqrt(step.n)
            scale = max(float(np.median(np.abs(residuals))) / _NORMAL_MEDIAN, noise, 1e-140)
            near = np.clip(residuals, -10 * scale, 10 * scale)  # a wild one's rounding is no move
            if (
                before is not None
                and np.std(near - before) + abs(np.mean(near - before)) <= 1e-10 * scale + noise
            ):
                return step if problem.only else _completed(problem, step, residuals, scale)
            before, (step, _) = near, problem.reweighted(partial(_working, step, scale))
        raise FitError(
            f"Huber's loss did not converge in {_MOST_STEPS:,} steps, as happens where about half "
            "of the rows can be fitted exactly. Use fewer terms, or least squares."
        )


def _completed(problem: Problem, step: LinearModel, residuals: Floats, scale: float) -> LinearModel:
    """Huber's (1981) errors are those of least squares on the fit plus the clipped residuals."""
    n, df = step.n, step.df_residual or math.nan
    clipped = np.clip(residuals, -_BEND * scale, _BEND * scale)
    inner = float(np.mean(clipped == residuals))
    correction = 1 + step.rank * (1 - inner) / inner / max(n - 1, 1)
    variance = float(np.mean(clipped**2)) * n / df * (correction / inner) ** 2
    weight = scale**2 / variance if variance > 0 else 1.0  # so that `scale` scales the bread
    last, far = problem.reweighted(partial(_clipped, step, scale, weight))
    lightest = heapq.nlargest(_NAMED_ROWS, far.rows, lambda row: row[0])
    method = HuberLoss(scale, far.count, tuple(place for _, place in lightest))
    left_out = residuals + clipped * step.rank / df / inner  # at the mean leverage
    return replace(problem.model(last, method), out_of_fold=ErrorSizes.of(left_out))


def _errors(step: LinearModel, rows: Encoded) -> Floats:
    return step.fitted_and_residuals(rows)[1] * rows.root_weights


def _residuals(step: LinearModel, share: float, rows: Encoded) -> list[Floats]:
    return [_errors(step, rows)[seeded_share(rows.batch, share)]]


def _weights(residuals: Floats, scale: float) -> Floats:
    return np.asarray(np.fmin(_BEND * scale / np.abs(residuals), 1.0))


def _working(step: LinearModel, scale: float, rows: Encoded) -> Reweighted:
    return Reweighted(rows.observed, _weights(_errors(step, rows), scale))


@frozen
class _Far:
    count: int
    rows: list[tuple[float, Place]]  # each batch's farthest


def _clipped(step: LinearModel, scale: float, weight: float, rows: Encoded) -> Reweighted:
    fitted, residuals = step.fitted_and_residuals(rows)
    weights, batch = _weights(residuals * rows.root_weights, scale), rows.batch
    far = np.flatnonzero(weights < 1)
    named = far[np.argsort(weights[far], kind="stable")[:_NAMED_ROWS]].tolist()
    found = _Far(len(far), [(-weights[at], Place(batch.file, int(batch.rows[at]))) for at in named])
    return Reweighted(fitted + weights * residuals, np.full(len(fitted), weight), found)
