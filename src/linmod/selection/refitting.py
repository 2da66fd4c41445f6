"""A stepwise search among models of a family, which have to be fitted to be compared.

One pass with the current model's working weights shows roughly what every move would do. Only the
moves that could be the best are then fitted. By p, each goes by Wald's test in the larger model,
which is the test that the table of coefficients shows.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from linmod import distributions
from linmod.arrays import Mask
from linmod.backends.threads import check_wanted
from linmod.combinations import ModelKind
from linmod.design.design import Design
from linmod.design.sample import Sample
from linmod.errors import LinmodError
from linmod.estimators.estimator import Estimator
from linmod.estimators.f_test import deviance_test, f_test
from linmod.estimators.families import Family
from linmod.estimators.glm import Glm, ResponseSums, working_at
from linmod.estimators.model import LinearModel
from linmod.estimators.parts import FTest, Search
from linmod.estimators.problem import Problem, least_squares
from linmod.evaluation.fit import Fit
from linmod.formula.terms import Term
from linmod.frozen import frozen, replace
from linmod.linalg.subset import Root, Subset, root_of
from linmod.linalg.summary import Summary
from linmod.selection.scope import Scope, Settings
from linmod.selection.selecting import SearchTrace, labelled
from linmod.selection.stepwise import Criteria, Move, Position, SearchPath, walk
from linmod.selection.trace import Context, Selected, Selector, Steps
from linmod.validation.loop import Choice

_TRUSTED = 0.5  # the rough figure of a move is taken to be right within this factor
_NO_P_VALUES = (
    "P-values that allow for the search need least squares. For p-values that hold, give test= or "
    "holdout=, and confirm=True."
)


@frozen(kw_only=True)
class DevianceCriteria(Criteria):
    """AIC and BIC for a family. Its `rss` is a deviance."""

    family: Family
    totals: ResponseSums
    dispersion: float

    def _misfit(self, deviance: float) -> float:
        if not self.family.has_likelihood:  # then the full model's dispersion scales it
            return deviance / self.dispersion
        return -2 * self.family.log_likelihood(deviance, self.totals.weight, self.totals.constant)

    def _count(self, rank: int) -> int:
        return rank + self.absorbed + (not self.family.known_dispersion)

    def aic(self, rss: float, rank: int) -> float:
        return self._misfit(rss) + 2 * self._count(rank)

    def bic(self, rss: float, rank: int) -> float:
        return self._misfit(rss) + math.log(self.n) * self._count(rank)

    def figures(self, rss: float, rank: int) -> tuple[float, ...]:
        return math.nan, math.nan, self.aic(rss, rank), self.bic(rss, rank), rss


class _Submodels:
    """The models of one problem's subsets of terms, each fitted once."""

    def __init__(self, estimator: Glm, problem: Problem, scope: Scope, wald: bool) -> None:
        self.estimator, self.problem, self.scope, self.wald = estimator, problem, scope, wald
        self._fitted: dict[bytes, LinearModel] = {}

    def problem_of(self, chosen: Mask) -> Problem:
        return self.problem.of_terms(itertools.compress(self.scope.terms, chosen))

    def of(self, chosen: Mask, start: Callable[[], LinearModel | None]) -> LinearModel:
        if (key := chosen.tobytes()) not in self._fitted:
            check_wanted()
            own = self.problem_of(chosen).starting_at(start())
            self._fitted[key] = self.estimator.solved(own)
        return self._fitted[key]

    def test(self, larger: Mask, term: int) -> FTest:
        """Wald's, of a term in a model that has been fitted."""
        model = self._fitted[larger.tobytes()]
        model = self._fitted[larger.tobytes()] = self.problem.with_errors(model)
        span = model.design.spans[int(larger[:term].sum())]
        return f_test(model, model.inference.partial_effects(span))


class _Refitted(Position):
    """A place in the search, whose moves are found by fitting. Its `rss` is the deviance."""

    def __init__(self, models: _Submodels, n: int, chosen: Mask) -> None:
        self._models = models
        self._start(models.scope, n, chosen)
        self._arrive(models.of(chosen, lambda: models.problem.start))

    def _arrive(self, model: LinearModel) -> None:
        self.model, self.rss, self.rank = model, model.method.deviance, model.rank
        vars(self).pop("_working", None)

    @cached_property
    def _working(self) -> tuple[Design, Summary, Root]:
        design, summary, _ = self._models.problem.reweighted_summary(working_at(self.model))
        return design, summary, root_of(summary, design.intercept, design.eps)

    def _fitted(self, chosen: Mask) -> LinearModel:
        def one_step() -> LinearModel:
            pool, summary, _ = self._working
            design = pool.only(itertools.compress(self.scope.terms, chosen))
            return least_squares(design, summary.take(pool.positions_of(design)))

        return self._models.of(chosen, one_step)

    def take(self, move: Move) -> None:
        model = self._fitted(self.after(move.term))
        self._note(move)
        self._arrive(model)

    def removals(self) -> list[Move]:
        terms = self.removable().tolist()
        rough = self._rough(terms)
        if idle := [term for term in terms if not rough[term][0]]:
            return [Move(False, idle[-1], 0, 0.0, self.rss, self.rank, math.nan, 0.0)]
        if self._models.wald:
            return [self._tested(term, self.chosen, rough[term][0]) for term in terms]
        return self._leading(rough, 1.0)

    def additions(self) -> list[Move]:
        rough = self._rough(self.addable().tolist())
        usable = {term: one for term, one in rough.items() if 0 < one[0] < self.n - self.rank}
        if self._models.wald and self._models.problem.errors:  # of which those say nothing
            return [self._exact(term) for term in usable]
        return self._leading(usable, -1.0)

    def _rough(self, terms: Sequence[int]) -> dict[int, tuple[int, float]]:
        """For each move, the size of its change in rank, and about that in deviance."""
        root, columns = self._working[2], self.scope.columns
        now, found = Subset(root, columns(self.chosen), growing=False), {}
        for term in terms:
            other = Subset(root, columns(self.after(term)), growing=False)
            found[term] = abs(other.rank - now.rank), abs(other.rss - now.rss)
        return found

    def _leading(self, rough: Mapping[int, tuple[int, float]], sign: float) -> list[Move]:
        """Fit the moves that could lose least, or with a `sign` of -1 gain most, for their df."""
        moves: dict[int, Move] = {}
        best: dict[int, float] = {}
        for term in sorted(rough, key=lambda term: sign * rough[term][1]):
            df, size = rough[term]
            if sign * size * _TRUSTED**sign <= best.get(df, math.inf):
                move = moves[term] = self._exact(term)
                exact = (
                    move.f_value * df * self.model.sigma**2 if self._models.wald else move.sum_sq
                )
                best[df] = min(best.get(df, math.inf), sign * exact)
        return [moves[term] for term in sorted(moves)]

    def _exact(self, term: int) -> Move:
        chosen, adding = self.after(term), not self.chosen[term]
        other = self._fitted(chosen)
        df, deviance = abs(other.rank - self.rank), other.method.deviance
        if self._models.wald:
            move = self._tested(term, chosen, df)
        else:
            smaller, larger = (self.rss, other) if adding else (deviance, self.model)
            move = self._move_by(term, df, deviance_test(smaller, df, larger))
        return replace(move, sum_sq=abs(deviance - self.rss), rss=deviance)

    def _tested(self, term: int, larger: Mask, df: int) -> Move:
        return self._move_by(term, df, self._models.test(larger, term))

    def _move_by(self, term: int, df: int, test: FTest) -> Move:
        adding, tested = not self.chosen[term], test.p_value >= 0
        log_p = (
            distributions.f_log_p_value(test.statistic, df, test.df_residual)
            if tested
            else math.nan
        )
        rank = self.rank + (df if adding else -df)
        return Move(adding, term, df, math.nan, math.nan, rank, test.statistic, log_p, tested)


@frozen
class _Search(Estimator):
    """The search as an estimator, so that each fold repeats all of it."""

    estimator: Glm
    scope: Scope
    settings: Settings

    def run(self, problem: Problem, totals: ResponseSums) -> tuple[SearchPath, _Submodels]:
        scope, settings, family = self.scope, self.settings, self.estimator.family
        models = _Submodels(self.estimator, problem, scope, settings.by == "p")
        full = models.of(np.ones_like(scope.kept), lambda: problem.start)
        criteria = DevianceCriteria(
            *(full.n, 0.0, 0.0, scope.intercept, full.parameters - full.rank),
            family=family,
            totals=totals,
            dispersion=full.sigma**2,
        )
        position = _Refitted(models, criteria.n_left, scope.start_of(settings))
        return walk(position, criteria, settings, recording=True), models

    def fit(self, problem: Problem) -> LinearModel:
        path, models = self.run(problem, self.estimator.totals(problem))
        return models.of(path.visited[-1], lambda: None)


@frozen
class _Fixed(Estimator):
    estimator: Glm
    terms: Sequence[Term]

    def fit(self, problem: Problem) -> LinearModel:
        return self.estimator.solved(problem.of_terms(self.terms).starting_at(problem.start))


@frozen
class Refitting(Selector):
    estimator: Glm
    settings: Settings
    keep: Sequence[str]
    history: bool

    subject, decides_rank = "The search", False

    @classmethod
    def of(
        cls,
        estimator: Estimator,
        settings: Settings,
        keep: Sequence[str],
        history: bool,
        after_search: bool | None,
    ) -> Refitting:
        assert isinstance(estimator, Glm)
        if settings.by == "adjr2":
            raise LinmodError(f'{estimator.kind.name} has no adjusted R-squared. Use by="aic".')
        if after_search:
            raise LinmodError(f"{_NO_P_VALUES} Leave out after_search=True.")
        return cls(estimator, settings, keep, history)

    @property
    def kind(self) -> ModelKind:  # type: ignore[override]
        return self.estimator.kind

    @property
    def takes_labels(self) -> bool:  # type: ignore[override]
        return self.estimator.takes_labels

    def rows_for(self, sample: Sample) -> Sample:
        return self.estimator.rows_for(sample)

    def design_for(self, design: Design) -> Design:
        return replace(design, widest=True)

    def select(self, problem: Problem, context: Context) -> Selected:
        sample, settings, estimator = context.sample, self.settings, self.estimator
        scope = Scope(sample.design, self.keep, list(sample.left_out))
        full = estimator.fit(problem.of_terms(scope.terms))  # which names any separation
        search, totals = _Search(estimator, scope, settings), estimator.totals(problem)
        path, models = search.run(problem.starting_at(full), totals)

        def model_of(chosen: Mask) -> LinearModel:
            own = models.problem_of(chosen)
            return estimator.completed(own, models.of(chosen, lambda: None), totals)

        *before, terms = path.visited
        fitted = [model_of(terms), full, *map(model_of, before if self.history else ())]
        fixed = (_Fixed(estimator, one.design.terms.terms) for one in fitted[:2])

        def trace(fits: Sequence[Fit], more: Sequence[str]) -> SearchTrace:
            searched = Search(settings.description, fits[1].significance, None, _NO_P_VALUES)
            return SearchTrace(
                fit=labelled(fits[0], searched),
                notes=(*self._notes(context), *more),
                stopped=path.stopped,
                full=fits[1],
                keep=scope.kept_labels,
                steps=Steps(path.steps),
                settings=settings,
                start=path.start,
                history=tuple(labelled(one, searched) for one in fits[2:]),
            )

        return Selected(fitted, search, problem, full.design, Choice(terms, *fixed), trace)

    def _notes(self, context: Context) -> Iterator[str]:
        if self.settings.by == "p":
            errors = ", with the errors asked for" * bool(context.covariance)
            yield f"Each step goes by Wald's test{errors}."
        else:
            yield "The steps' p-values are those of likelihood-ratio tests."
        if not self.estimator.family.has_likelihood:
            yield "AIC and BIC go by the deviance over the full model's dispersion (QAIC)."
