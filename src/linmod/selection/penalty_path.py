"""Choosing a penalty by cross-validation, as an estimator, so that each fold chooses its own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from linmod.arrays import Floats
from linmod.backends.threads import check_wanted
from linmod.estimators import Estimate, TrainingSet
from linmod.estimators.elastic_net import ElasticNet, nonzero_terms, standardized
from linmod.linalg.elastic_net import Standardized, squared_errors
from linmod.resampling.folding import Folding
from linmod.result import Result, plain


@dataclass(frozen=True)
class PathPoint:
    penalty: float
    n_terms: int  # with a coefficient that is not zero
    n_coefficients: int
    mse: float  # over the folds
    rmse: float
    std_error: float  # of the mse
    chosen: bool
    entered: tuple[str, ...]  # the terms that the penalty before it left out
    left: tuple[str, ...]


class Path(Result, tuple[PathPoint, ...]):
    """The penalties that were tried, from the greatest down."""

    _view = "penalty_view:path"

    def to_dict(self) -> dict[str, Any]:
        return {"path": plain(self)}


class Tried(NamedTuple):
    problem: Standardized
    penalties: Floats
    mse: Floats
    std_errors: Floats

    @property
    def best(self) -> int:
        """Of equal errors, the greatest penalty's."""
        return int(self.mse.argmin())


@dataclass(frozen=True)
class PenaltySearch:
    l1_ratio: float
    penalties: Sequence[float] | None  # by default each training set has its own
    free: Sequence[int]
    folding: Folding | None

    def at(self, penalty: float) -> ElasticNet:
        return ElasticNet(float(penalty), self.l1_ratio, self.free)

    def estimate(self, train: TrainingSet) -> Estimate:
        tried = self.run(train)
        return self.at(tried.penalties[tried.best]).solved(train.design, tried.problem)

    def run(self, train: TrainingSet) -> Tried:
        problem = standardized(train, self.free)
        given = np.unique(self.penalties)[::-1] if self.penalties else None
        penalties = problem.penalties(self.l1_ratio) if given is None else given
        errors, weights = [], []
        for split in self.folding.splits(train.design, train.folds) if self.folding else ():
            check_wanted()
            inner = standardized(split.train, self.free)
            path = inner.path(penalties, self.l1_ratio, rough=not self.penalties)
            errors.append(squared_errors(split.held, path, inner.origin))
            weights.append(split.weight)
        if not errors:
            unknown = np.full(len(penalties), np.nan)
            return Tried(problem, penalties, self._generalized(problem, penalties), unknown)
        total, count = sum(weights), len(weights)
        mse = np.sum(errors, axis=0) / total
        spread = np.linalg.norm(errors - np.outer(weights, mse), axis=0)
        return Tried(
            problem, penalties, mse, spread * math.sqrt(count / (count - 1 or math.nan)) / total
        )

    def _generalized(self, problem: Standardized, penalties: Floats) -> Floats:
        """Generalised cross-validation, for rows that are all in one fold.

        Each coefficient is charged 1.4 times, which stops it from choosing a fit that all but
        passes through the rows (Kim and Gu, 2004).
        """
        path, scores = problem.path(penalties, self.l1_ratio, rough=True), []
        for slopes, penalty in zip(path, penalties, strict=True):
            spare = 1 - 1.4 * problem.df(slopes, penalty, self.l1_ratio) / problem.n
            scores.append(problem.mean_square(slopes) / spare**2 if spare > 0 else math.inf)
        return np.array(scores)

    def described(self, train: TrainingSet, tried: Tried, chosen: Floats) -> tuple[Path, Floats]:
        """The path, and its coefficients in standard deviations of column and response."""
        problem, labels = tried.problem, np.array(train.design.terms.labels, dtype=object)
        slopes = problem.path(tried.penalties, self.l1_ratio, rough=True)
        slopes[tried.best, 1:] = chosen[1:]
        terms = nonzero_terms(train.design, slopes)
        before, points = np.zeros(len(labels), dtype=bool), []
        for index, now in enumerate(terms):
            point = PathPoint(
                penalty=float(tried.penalties[index]),
                n_terms=int(now.sum()),
                n_coefficients=int(np.count_nonzero(slopes[index])),
                mse=float(tried.mse[index]),
                rmse=math.sqrt(tried.mse[index]),
                std_error=float(tried.std_errors[index]),
                chosen=index == tried.best,
                entered=tuple(labels[now & ~before]),
                left=tuple(labels[before & ~now]),
            )
            points.append(point)
            before = now
        return Path(points), slopes * problem.scales[:-1] / problem.scales[-1]
