"""Two-stage least squares, with the tests of its instruments.

The problem's design has the exogenous terms, the instrumented ones and the instruments. Every stage
and test is a regression among those columns and weighted sums of them, so one summary serves all.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from linmod import combinations, distributions
from linmod.arrays import EPS, Floats, Ints
from linmod.defaults import ALPHA
from linmod.design.encoding import encode
from linmod.errors import FitError, counted, listing
from linmod.estimators.estimator import Estimate, Estimator, FromSummary
from linmod.estimators.f_test import f_test
from linmod.estimators.inference import OrthogonalEffects
from linmod.estimators.model import LinearModel
from linmod.estimators.parts import FTest, Method, Moments, WorkingRows
from linmod.estimators.problem import Problem
from linmod.frozen import frozen, replace
from linmod.io.batch import Batch
from linmod.linalg import solve
from linmod.linalg.solution import Solution

WEAK = 10.0  # a first stage's F, by the rule of Staiger and Stock (1997)


@frozen
class FirstStage:
    """Wald's test that the instruments say nothing of one instrumented column."""

    name: str
    test: FTest
    # That of Sanderson and Windmeijer (2016), for what the other instrumented columns leave of it.
    conditional_f: float


@frozen
class TwoStage(Method):
    sigma: float
    first_stage: tuple[FirstStage, ...] = ()
    wu_hausman: FTest | None = None
    sargan: FTest | None = None  # None where there are no instruments to spare

    name, kind = "Two-stage least squares", combinations.INSTRUMENTS
    view, intervals_from_folds = "instruments_view:InstrumentsView", False

    @property
    def doubt(self) -> str | None:  # type: ignore[override]
        weak = [one for one in self.first_stage if not one.conditional_f >= WEAK]
        if not weak:
            return None
        which = "conditional F" if self.first_stage[1:] else "F"
        sizes = (f"{one.conditional_f:.3g}" if one.conditional_f >= 0 else "none" for one in weak)
        told = listing(f"{one.name} ({size})" for one, size in zip(weak, sizes, strict=True))
        return f"the instruments are weak, with a first-stage {which} below {WEAK:g} for {told}."

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [f"Instrumented: {listing(one.name for one in self.first_stage)}."]
        if self.wu_hausman and self.wu_hausman.p_value >= ALPHA and not self.doubt:
            notes[0] += " The estimates do not differ significantly from those of least squares."
        if self.sargan and self.sargan.p_value < ALPHA:
            notes.append("The instruments give significantly different estimates.")
        if doubt := self.doubt:
            notes.append(f"T{doubt[1:]} So the estimates and their tests cannot be relied on.")
        return tuple(notes)


@frozen
class _Stage(Method):
    """A regression on some of the columns, the response and `sums` of those, in that order."""

    origin: Floats
    sums: Floats  # a row each, about the origin
    columns: Ints
    residual: Floats  # one more such sum
    sigma: float

    name, kind, has_leverages = "a stage", combinations.LEAST_SQUARES, True

    def working(self, model: LinearModel, batch: Batch) -> WorkingRows:
        rows = encode(model.design, batch)
        block = rows.block.widened([(rows.response,)])
        whole = block.widened([(block.combine(one, self.origin),) for one in self.sums])
        residuals = block.combine(self.residual, self.origin)
        taken = replace(rows, block=whole.take(self.columns))
        return WorkingRows(taken, rows.observed - residuals, residuals * rows.root_weights)


class _Stages:
    """The regressions of one problem. A sum is a row of weights on its columns and response."""

    def __init__(self, problem: Problem) -> None:
        pool, terms = problem.design, problem.design.terms
        self.problem, self.summary = problem, problem.summary.as_matrix()
        self.design = pool.only(term for term in terms.terms if term not in terms.instruments)
        self.columns = pool.positions_of(self.design)[:-1]
        self.start = self.design.spans[len(terms.exogenous) - 1].stop if terms.exogenous else 1
        self.exogenous, self.instrumented = np.split(self.columns, [self.start])
        first = pool.positions_of(pool.only(t for t in terms.terms if t not in terms.instrumented))
        self.instruments = np.setdiff1d(first[:-1], self.exogenous)
        self._units = np.eye(pool.width + 1)
        self._units[1:, 0] = self.summary.origin[1:]  # so that each row is a column itself
        self.response = self._units[-1]

    def column(self, index: int) -> Floats:
        return np.asarray(self._units[index])

    def solved(self, columns: Ints, added: Sequence[Floats], response: Floats) -> Solution:
        """Regress a sum on some columns, and then on some other sums."""
        pool, sums = self.problem.design, np.array([*added, response])
        summary = self.summary.with_sums(sums)
        taken = np.append(columns, pool.width + 1 + np.arange(len(sums)))
        noise = np.abs(sums[:, 1:]) @ (pool.eps * self.summary.norms)[1:]
        eps = np.append(
            pool.eps, np.fmax(noise / np.maximum(summary.norms[-len(sums) :], 1e-300), EPS)
        )
        return solve(summary.take(taken), pool.intercept, eps[taken])

    def fitted(self, solution: Solution, columns: Ints, added: Sequence[Floats] = ()) -> Floats:
        """The sum that a solution makes of such columns."""
        parts = np.array([*self._units[columns], *added])
        parts[:, 0] -= solution.origin[:-1]
        total = solution.shifted.hi @ parts
        total[0] += solution.origin[-1]
        return np.asarray(total)

    @cached_property
    def first_columns(self) -> Ints:
        return np.append(self.exogenous, self.instruments)

    @cached_property
    def first(self) -> list[Solution]:
        return [self.solved(self.first_columns, [], self.column(at)) for at in self.instrumented]

    @cached_property
    def predicted(self) -> list[Floats]:
        return [self.fitted(solution, self.first_columns) for solution in self.first]

    @cached_property
    def second(self) -> Solution:
        if not len(self.instrumented):
            raise FitError("What is instrumented has one value only. Leave it out.")
        solution = self.solved(self.exogenous, self.predicted, self.response)
        plain = self.solved(self.columns, [], self.response)
        given, needed = (int((one.kept >= self.start).sum()) for one in (self.first[0], plain))
        if given < needed or solution.rank < plain.rank:
            lead = f"There {'is' if given == 1 else 'are'} {counted(given, 'instrument')}"
            raise FitError(
                f"{lead} beyond what the other terms repeat, for "
                f"{counted(needed, 'instrumented column')}, and each of those needs an instrument "
                "of its own that moves it. Add instruments, or instrument fewer terms."
            )
        return solution

    @cached_property
    def residual(self) -> Floats:
        """The model's residual, which takes the instrumented columns and not their predictions."""
        return np.asarray(self.response - self.fitted(self.second, self.columns))

    def squares(self, total: Floats) -> float:
        summary = self.summary.with_sums(total[None])
        return float(summary.norms[-1] ** 2)

    def model(
        self, solution: Solution, columns: Ints, added: Sequence[Floats], residual: Floats
    ) -> LinearModel:
        """A stage as a model, with the standard errors that were asked for."""
        pool, summary = self.problem.design, self.summary
        taken = np.append(columns, pool.width + 1 + np.arange(len(added)))
        df = summary.n - solution.rank - pool.absorbed.df
        sigma = math.sqrt(self.squares(residual) / df) if df > 0 else math.nan
        stage = _Stage(summary.origin, np.array(added), taken, residual, sigma)
        model = LinearModel(pool, solution, summary.n, summary.log_weight, stage)
        return self.problem.with_errors(model)

    def regression(self, columns: Ints, added: Sequence[Floats], response: Floats) -> LinearModel:
        solution = self.solved(columns, added, response)
        return self.model(
            solution, columns, added, response - self.fitted(solution, columns, added)
        )

    def of_instruments(self, model: LinearModel, apart_from: Floats) -> FTest:
        """Test the instruments in a model on the first stage's columns, but for some directions."""
        values, root = model.inference.sequential_effects(
            range(self.start, len(self.first_columns))
        )
        basis = np.linalg.qr(apart_from.T, mode="complete").Q[:, len(apart_from) :]
        return f_test(
            model, OrthogonalEffects(values @ basis, None if root is None else basis.T @ root)
        )


class TwoStageLeastSquares(Estimator, FromSummary):
    kind = combinations.INSTRUMENTS

    def estimate(self, train: Problem) -> Estimate:
        stages = _Stages(train)
        coefficients = -stages.residual[:-1]
        return Estimate(coefficients, stages.summary.origin, stages.second.rank, train.precise)

    def fit(self, problem: Problem) -> LinearModel:
        stages = _Stages(problem)
        second = stages.model(stages.second, stages.exogenous, stages.predicted, stages.residual)
        method = TwoStage(second.sigma, *_tests(stages))
        own = problem.summary.take(np.append(stages.columns, problem.design.width))
        moments = Moments.of(own, problem.design.intercept)
        return replace(second, design=stages.design, method=method, moments=moments)


def _tests(stages: _Stages) -> tuple[tuple[FirstStage, ...], FTest, FTest | None]:
    kept = stages.second.kept[stages.second.kept >= stages.start] - stages.start
    columns = [stages.column(at) for at in stages.instrumented[kept]]
    effects = np.array(
        [stages.first[at].effects[stages.first[at].kept >= stages.start] for at in kept]
    )
    count = int((stages.first[0].kept >= stages.start).sum())
    effects, first = effects.reshape(len(kept), count), []
    for at, column in enumerate(columns):
        others = np.delete(effects, at, axis=0)
        test = conditional = _first_stage(stages, column, others[:0])
        if len(others):
            shares = np.linalg.lstsq(others.T, effects[at])[0]
            conditional = _first_stage(stages, column - shares @ np.delete(columns, at, 0), others)
        name = stages.design.names[stages.start + kept[at]]
        first.append(FirstStage(name, test, conditional.statistic))
    # Wu and Hausman: what the predictions add to least squares.
    control = stages.regression(stages.columns, stages.predicted, stages.response)
    added = range(len(stages.columns), len(stages.columns) + len(stages.predicted))
    wu_hausman = f_test(control, control.inference.sequential_effects(added))
    return tuple(first), wu_hausman, _sargan(stages, effects)


def _first_stage(stages: _Stages, response: Floats, apart_from: Floats) -> FTest:
    model = stages.regression(stages.first_columns, [], response)
    test = stages.of_instruments(model, apart_from)
    exact = test.df and model.df_residual and not model.rss
    return test._replace(statistic=math.inf, p_value=0.0) if exact else test


def _sargan(stages: _Stages, effects: Floats) -> FTest | None:
    """What the spare instruments explain of the residuals. With robust errors it is Hansen's J."""
    if effects.shape[1] <= len(effects):
        return None
    solution = stages.solved(stages.first_columns, [], stages.residual)
    model = stages.model(solution, stages.first_columns, [], stages.residual)
    test = stages.of_instruments(model, effects)
    scale = (
        1.0
        if model.robust
        else (model.n - model.design.absorbed.df) / (model.df_residual or math.nan)
    )
    statistic = test.statistic * scale
    p_value = distributions.f_p_value(statistic, test.df, math.inf)
    return FTest(statistic, test.df, math.inf, p_value)
