"""The lasso, ridge and the elastic net at one penalty."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from numbers import Real

import numpy as np

from linmod import combinations, defaults
from linmod.arrays import Floats, Mask
from linmod.backends.threads import single_threaded_blas
from linmod.design import Design
from linmod.errors import LinmodError, quoted
from linmod.estimators.estimator import Estimate, Estimator, FromSummary, Procedure
from linmod.estimators.model import LinearModel
from linmod.estimators.parts import Penalty
from linmod.estimators.problem import Problem
from linmod.frozen import frozen, replace
from linmod.linalg import PenalizedSolution
from linmod.linalg.elastic_net import Standardized
from linmod.linalg.factor import Imprecise

_PRECISE_UP_TO = 300  # columns


def checked_penalty(value: object, name: str = "penalty") -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise LinmodError(f"{name} must be a number from 0 up, such as 0.1, not {quoted(value)}.")
    return float(value)


def checked_l1_ratio(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise LinmodError(
            f"l1_ratio must be a number from 0 (ridge) to 1 (the lasso), not {quoted(value)}."
        )
    return float(value)


def standardized(train: Problem, free: Sequence[int]) -> Standardized:
    return Standardized.of(
        train.summary.in_float64(), train.design.intercept, train.design.eps, free
    )


def nonzero_terms(design: Design, coefficients: Floats) -> Mask:
    """For a row of coefficients, or for each of several."""
    starts = np.array([span.start for span in design.spans], dtype=np.intp)
    return np.asarray(np.logical_or.reduceat(coefficients != 0, starts, axis=-1))


def without_zero_terms(model: LinearModel) -> LinearModel:
    """Drop the terms whose coefficients are all zero."""
    design, solution, penalty = model.design, model.solution, model.method
    assert isinstance(solution, PenalizedSolution)
    assert isinstance(penalty, Penalty)
    kept = nonzero_terms(design, solution.slopes)
    if kept.all() or not (kept.any() or design.intercept):
        return model
    smaller = design.only(itertools.compress(design.terms.terms, kept))
    assert design.all_levels  # so that a term's columns do not depend on the other terms
    at = np.array([0, *itertools.chain(*itertools.compress(design.spans, kept)), design.width])
    solution = replace(
        solution,
        means=solution.means[at],
        slopes=solution.slopes[at[:-1]],
        lengths=solution.lengths[at],
    )
    penalty = replace(penalty, candidates=tuple(design.terms.labels))
    return replace(model, design=smaller, solution=solution, method=penalty)


class Shrinking(Procedure):
    """What every penalty asks for. Its prediction intervals come from folds."""

    kind = combinations.PENALTY
    wide, decides_rank, own_folds = True, False, (defaults.FOLDS, 5, 3, 2)

    def design_for(self, design: Design) -> Design:
        return replace(design, all_levels=True)


def check_digits(problem: Problem) -> None:
    """Float64 is enough, since a penalty decides no rank, unless columns all but repeat others."""
    small = not problem.precise and problem.design.width <= _PRECISE_UP_TO
    if small and standardized(problem, ()).nearly_dependent:
        raise Imprecise


@frozen
class ElasticNet(Shrinking, Estimator, FromSummary):
    penalty: float
    l1_ratio: float
    free: Sequence[int] = ()  # columns that are not penalised

    def estimate(self, train: Problem) -> Estimate:
        return self.solved(train.design, standardized(train, self.free))

    def solved(self, design: Design, problem: Standardized) -> Estimate:
        slopes = problem.path(np.array([self.penalty]), self.l1_ratio)[0]
        rank = min(int(np.count_nonzero(slopes)) + design.intercept, problem.n)
        return Estimate(slopes, problem.origin, rank, False, nonzero_terms(design, slopes))

    def fit(self, problem: Problem) -> LinearModel:
        check_digits(problem)
        with single_threaded_blas():
            return without_zero_terms(self.with_every_term(problem))

    def with_every_term(self, train: Problem) -> LinearModel:
        design, summary = train.design, train.summary.in_float64()
        problem = standardized(train, self.free)
        slopes, weight = self.solved(design, problem).coefficients, float(summary.weight)
        centred = np.sqrt(np.maximum(summary.squares, 0.0))
        solution = PenalizedSolution(
            weight=weight,
            means=problem.origin * (np.arange(design.width + 1) > 0),
            slopes=slopes,
            lengths=centred if design.intercept else summary.norms,
            rss=problem.mean_square(slopes) * weight,
            df=problem.df(slopes, self.penalty, self.l1_ratio),
        )
        penalty = Penalty(self.penalty, self.l1_ratio)
        return LinearModel(design, solution, summary.n, summary.log_weight, penalty)
