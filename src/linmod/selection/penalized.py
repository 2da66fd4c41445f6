"""Choosing a penalty by cross-validation, so that each fold can choose its own."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from linmod import defaults, limits
from linmod.arrays import Floats
from linmod.backends import single_threaded_blas
from linmod.backends.threads import check_wanted
from linmod.design import Design, Sample
from linmod.errors import LinmodError, counted, option
from linmod.estimators.elastic_net import (
    ElasticNet,
    Shrinking,
    check_digits,
    nonzero_terms,
    standardized,
    without_zero_terms,
)
from linmod.estimators.estimator import Estimate, FromSummary
from linmod.estimators.problem import Problem, Split
from linmod.evaluation.fit import Fit
from linmod.frozen import frozen
from linmod.linalg.doubled import rounded
from linmod.linalg.elastic_net import Standardized, squared_errors
from linmod.resampling.splitters import Folds, Splitter
from linmod.selection.scope import Scope
from linmod.selection.trace import Context, Path, PathPoint, Selected, Selector, Trace, halt
from linmod.validation.loop import Choice, each_split


class PathErrors(NamedTuple):
    problem: Standardized
    penalties: Floats
    mse: Floats
    std_errors: Floats
    one_se: bool

    @property
    def best(self) -> int:
        """The greatest penalty that has the least error, or is within one standard error of it."""
        least = int(self.mse.argmin())
        slack = np.nan_to_num(self.std_errors[least]) * self.one_se
        return int((self.mse <= self.mse[least] + slack).argmax())

    @property
    def reason(self) -> str:
        """It follows the chosen penalty."""
        if self.one_se and np.isfinite(self.std_errors).any():
            return "is the greatest within one standard error of the least cross-validated error"
        return "has the least cross-validated error"


@frozen
class PenaltySearch(FromSummary):
    l1_ratio: float
    penalties: Sequence[float] | None  # by default each training set has its own
    free: Sequence[int]
    one_se: bool

    def at(self, penalty: float) -> ElasticNet:
        return ElasticNet(float(penalty), self.l1_ratio, self.free)

    def estimate(self, train: Problem) -> Estimate:
        scored = self.run(train)
        return self.at(scored.penalties[scored.best]).solved(train.design, scored.problem)

    def run(self, train: Problem, label: str | None = None) -> PathErrors:
        """With a `label` for their progress, the folds may take all the cores."""
        problem = standardized(train, self.free)
        given = np.unique(self.penalties)[::-1] if self.penalties else None
        penalties = problem.penalties(self.l1_ratio) if given is None else given
        judged = each_split(partial(self._judged, penalties), train, label)
        errors, weights = [one[0] for one in judged], [one[1] for one in judged]
        if not errors:
            unknown = np.full(len(penalties), np.nan)
            scores = self._generalized(problem, penalties)
            return PathErrors(problem, penalties, scores, unknown, self.one_se)
        total, count = sum(weights), len(weights)
        mse = np.sum(errors, axis=0) / total
        spread = np.linalg.norm(errors - np.outer(weights, mse), axis=0)
        spread *= math.sqrt(count / (count - 1 or math.nan)) / total
        return PathErrors(problem, penalties, mse, spread, self.one_se)

    def _judged(self, penalties: Floats, split: Split) -> tuple[Floats, float]:
        """A fold's squared errors at each penalty, and its weight."""
        check_wanted()
        inner = standardized(split.train, self.free)
        path = inner.sparse_path(penalties, self.l1_ratio, rough=not self.penalties)
        return squared_errors(split.held, path, inner.origin), float(rounded(split.held.weight))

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

    def described(self, train: Problem, scored: PathErrors, chosen: Floats) -> tuple[Path, Floats]:
        """The path, and its coefficients in standard deviations of column and response."""
        problem, labels = scored.problem, np.array(train.design.terms.labels, dtype=object)
        slopes = problem.path(scored.penalties, self.l1_ratio, rough=True)
        slopes[scored.best, 1:] = chosen[1:]
        terms = nonzero_terms(train.design, slopes)
        before, points = np.zeros(len(labels), dtype=bool), []
        for index, now in enumerate(terms):
            point = PathPoint(
                penalty=float(scored.penalties[index]),
                n_terms=int(now.sum()),
                n_coefficients=int(np.count_nonzero(slopes[index])),
                mse=float(scored.mse[index]),
                rmse=math.sqrt(scored.mse[index]),
                std_error=float(scored.std_errors[index]),
                chosen=index == scored.best,
                entered=tuple(labels[now & ~before]),
                left=tuple(labels[before & ~now]),
            )
            points.append(point)
            before = now
        return Path(points), slopes * problem.scales[:-1] / problem.scales[-1]


@frozen(kw_only=True)
class PenaltyTrace(Trace):
    view, plots = "penalty_view", "selection_plots:of_penalty"

    reason: str  # follows the chosen penalty
    method: str
    l1_ratio: float
    candidates: Design  # with every term, where the fit has those that are not zero
    standardized: Floats  # a row of coefficients for each point of the path

    @property
    def chosen_terms(self) -> list[str]:
        design = self.fit.design
        nonzero = nonzero_terms(design, self.fit.estimates)
        return list(itertools.compress(design.terms.labels, nonzero))

    def full_model(self) -> Fit:
        raise LinmodError(
            "A penalty path makes no least-squares model: `validation.full_rmse` has its "
            "error, and linmod.fit fits it."
        )


@frozen
class Tuning(Shrinking, Selector):
    """The lasso, ridge or the elastic net, at the penalty with the least error over folds."""

    method: str
    l1_ratio: float
    penalties: Sequence[float] | None
    keep: Sequence[str]
    one_se: bool = False  # whether to take the greatest within one standard error of that

    subject = "The choice of penalty"

    def splitter(self, folds: Folds, sample: Sample) -> Splitter:
        splitter = folds.splitter(sample)
        if (count := len(splitter.labels)) > limits.NESTED_FOLDS:
            raise LinmodError(
                f"Each of {count:,} folds would choose its penalty on all the others, and the "
                f"limit is {counted(limits.NESTED_FOLDS, 'fold')}. Use "
                f"{option('folds', defaults.FOLDS)}."
            )
        return splitter

    def select(self, problem: Problem, context: Context) -> Selected:
        design = problem.design
        scope = Scope(design, self.keep, list(context.sample.left_out)) if self.keep else None
        kept = itertools.compress(design.spans, scope.kept) if scope else ()
        free = [column for span in kept for column in span]
        search = PenaltySearch(self.l1_ratio, self.penalties, free, self.one_se)
        check_digits(problem)
        with single_threaded_blas():
            errors = search.run(problem, "Choosing the penalty")
            net = search.at(errors.penalties[errors.best])
            model = net.with_every_term(problem)
            path, slopes = search.described(problem, errors, model.estimates)
        notes, choice = [], None
        if context.validated:
            full = ElasticNet(0.0, 0.0) if design.width < model.n else None
            choice = Choice(nonzero_terms(design, model.estimates), net, full)
        elif problem.splitter:
            notes.append(f"The penalty was chosen on {problem.splitter.description}.")
        else:
            notes.append(
                "The rows make no folds, so generalised cross-validation chose the penalty."
                + " It has no standard error, so its least was taken." * self.one_se
            )

        def trace(fits: Sequence[Fit], more: Sequence[str]) -> PenaltyTrace:
            return PenaltyTrace(
                fit=fits[0],
                notes=(*more, *notes, *_at_an_end(errors, path)),
                stopped=halt(f"the penalty {net.penalty:.4g} {errors.reason}"),
                keep=scope.kept_labels if scope else (),
                path=path,
                reason=errors.reason,
                method=self.method,
                l1_ratio=self.l1_ratio,
                candidates=design,
                standardized=slopes,
            )

        repeated = search if choice else net
        return Selected([without_zero_terms(model)], repeated, problem, design, choice, trace)


def _at_an_end(scored: PathErrors, path: Path) -> list[str]:
    """Where the error still falls at the end of the path, a better penalty may lie beyond it."""
    mse, best, least = scored.mse, int(scored.mse.argmin()), float(scored.penalties[-1])
    if len(mse) > 1 and best == len(mse) - 1 and least and mse[-1] < 0.999 * mse[-2]:
        lower = [float(f"{least * share:.2g}") for share in (1, 0.3, 0.1, 0.03)]
        return [f"The least penalty won. A lower one may do better: {option('penalties', lower)}."]
    if len(mse) > 1 and best == 0 and path[0].n_coefficients and mse[0] < 0.999 * mse[1]:
        higher = [float(f"{scored.penalties[0] * share:.2g}") for share in (30, 10, 3, 1)]
        advice = option("penalties", higher)
        return [f"The greatest penalty won. A higher one may do better: {advice}."]
    return []
