"""A whole selection: one pass for the summaries, the search, its validation, and the final fits."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import field
from functools import partial

import numpy as np

from linmod import combinations, limits
from linmod.arrays import Mask
from linmod.backends import single_threaded_blas
from linmod.design import Sample
from linmod.design.design import Design
from linmod.errors import LinmodError, TooFewRows, option
from linmod.estimators.estimator import Estimate, FromSummary
from linmod.estimators.least_squares import OnColumns
from linmod.estimators.model import LinearModel
from linmod.estimators.parts import Search
from linmod.estimators.problem import Problem, least_squares
from linmod.evaluation.fit import Fit
from linmod.frozen import frozen, replace
from linmod.linalg import Condensed, LevelSummary, root_of
from linmod.resampling.groups import FIRST_ROWS, count_distinct, hashes, on_first_rows, row_columns
from linmod.selection.after_search import DEPENDENT, AfterSearch, after_search
from linmod.selection.best_subsets import ALL_SIZES_UP_TO, best_subsets, check_count
from linmod.selection.robust_steps import RobustPosition, ScoreRows, rows_for
from linmod.selection.scope import Scope, Settings
from linmod.selection.stepwise import Position, SearchEnd, criteria_of, search
from linmod.selection.trace import BestOfSize, Context, Selected, Selector, Step, Steps, Trace
from linmod.validation.loop import Choice, Validation


@frozen(kw_only=True)
class SearchTrace(Trace):
    view, plots = "selection_view", "selection_plots:of_search"

    settings: Settings
    full: Fit = field()
    start: Step | None  # the figures of the model that the steps began with
    history: tuple[Fit, ...]  # the model before each step, if asked for

    @property
    def too_wide(self) -> bool:
        """Whether the full model serves only to judge the chosen one, and is not handed out."""
        return self.full.design.width - 1 > limits.COLUMNS

    def full_model(self) -> Fit:
        if self.too_wide:
            raise LinmodError(
                f"A least-squares model takes {limits.COLUMNS:,} columns at most, and the one with "
                'every term has more. Use linmod.select with method="ridge" to keep them all.'
            )
        return self.full


@frozen
class TermSearch(FromSummary):
    """A search as an estimator, so that each fold repeats all of it."""

    scope: Scope
    settings: Settings
    rows: Callable[[Problem], ScoreRows] | None = None  # where the steps go by robust errors

    def run(
        self, train: Problem, *, all_sizes: bool = False, recording: bool = False
    ) -> tuple[SearchEnd, tuple[BestOfSize, ...]]:
        criteria = criteria_of(train)
        if self.settings.method == "best":
            return best_subsets(self.scope, train.root, criteria, self.settings, all_sizes)
        position_of = partial(RobustPosition, self.rows(train)) if self.rows else Position
        return search(
            self.scope, train.root, criteria, self.settings, position_of, recording=recording
        ), ()

    def condensed(self, train: Problem) -> tuple[TermSearch, Problem, Condensed | None]:
        """The same search on a few columns, where most of them are one factor's."""
        design, summary = train.design, train.summary
        if self.rows or not (self.scope.stable and isinstance(summary, LevelSummary)):
            return self, train, None
        factor = summary.condensed()
        root = root_of(factor.summary, design.intercept, design.eps[factor.columns])
        rooted = train.knowing(root=root)
        return replace(self, scope=self.scope.condensed(factor)), rooted, factor

    def estimate(self, train: Problem) -> Estimate:
        small, train, factor = self.condensed(train)
        outcome, root = small.run(train)[0], train.root
        found = outcome.coefficients, root.origin
        coefficients, origin = factor.restored(*found) if factor else found
        return Estimate(coefficients, origin, outcome.rank, root.inverse is None, outcome.chosen)


@frozen
class Searching(Selector):
    """Backward, forward or stepwise selection, or best subsets."""

    settings: Settings
    keep: Sequence[str]
    history: bool
    after_search: bool | None
    all_sizes: bool | None

    subject, kind = "The search", combinations.LEAST_SQUARES

    @property
    def wide(self) -> bool:  # type: ignore[override]
        return self.settings.method not in ("backward", "best")

    def design_for(self, design: Design) -> Design:
        return replace(design, widest=True)

    def select(self, problem: Problem, context: Context) -> Selected:
        sample, settings, pool = context.sample, self.settings, problem.design
        scope = Scope(sample.design, self.keep, list(sample.left_out))
        scope.pool, all_sizes, notes = pool, self.all_sizes, []
        if settings.method == "best":
            check_count(scope)
            if all_sizes is None and not (all_sizes := len(scope.terms) <= ALL_SIZES_UP_TO):
                notes.append(
                    f"Above {ALL_SIZES_UP_TO} terms, only the best subset of all is sought. "
                    f"{option('all_sizes', True)} lists the best of each size, and takes far "
                    "longer."
                )
        if not self.wide:
            _check_distinct_rows(sample, settings)
        covariance = context.covariance if settings.by == "p" else None
        estimator = TermSearch(
            scope, settings, rows_for(problem, covariance) if covariance else None
        )
        total = problem.summary
        with single_threaded_blas():
            small, train, _ = estimator.condensed(copy.copy(problem))
            outcome, by_size = small.run(train, all_sizes=bool(all_sizes), recording=True)

        def model_of(chosen: Mask) -> LinearModel:
            design = scope.design(chosen)
            return least_squares(design, total.take(pool.positions_of(design)))

        terms, every = outcome.chosen, np.ones_like(outcome.chosen)
        full = model_of(every)
        earlier = map(model_of, outcome.visited[:-1] if self.history else ())
        models = [full if terms.all() else model_of(terms), full, *earlier]
        choice = Choice(terms, *(OnColumns(scope.columns(one)) for one in (terms, every)))
        if covariance:
            notes.append("Each step goes by Wald's test, with the errors asked for.")
        elif context.covariance and outcome.steps:
            notes.append("A criterion needs no standard errors. The steps' p-values are classical.")

        def trace(fits: Sequence[Fit], more: Sequence[str]) -> SearchTrace:
            searched = Search(settings.description, fits[1].significance)
            after = self._p_values(small, train, terms, fits[1])
            variance = _validated_variance(fits[0], fits[1], fits[0].validation)
            allowed_for = Search(searched.description, searched.full_test, *after, variance)
            return SearchTrace(
                fit=labelled(fits[0], allowed_for),
                notes=(*notes, *more),
                stopped=outcome.stopped,
                full=fits[1],
                keep=scope.kept_labels,
                steps=Steps(outcome.steps),
                best_by_size=by_size,
                settings=settings,
                start=outcome.start,
                history=tuple(labelled(one, searched) for one in fits[2:]),
            )

        return Selected(models, estimator, problem, full.design, choice, trace)

    def _p_values(self, search: TermSearch, train: Problem, terms: Mask, full: Fit) -> AfterSearch:
        source = full.provenance
        dependent = source.unit or source.has_copies or full.training.dependence
        if dependent and self.after_search is not False:
            return AfterSearch(None, DEPENDENT)
        asked = False if full.robust else self.after_search
        with single_threaded_blas():
            return after_search(search, train, terms, full.portable, train.table, asked)


def labelled(fit: Fit, search: Search) -> Fit:
    source = replace(fit.provenance, formula=fit.design.terms.text)
    return replace(fit, provenance=source, search=search)


def _validated_variance(fit: Fit, full: Fit, validation: Validation | None) -> float:
    """Of a new row's error at a weight of 1. A search leaves residuals that are smaller.

    Without folds it is that of the full model, which no search has flattered; infinite if that has
    too few degrees of freedom to tell.
    """

    def expected(model: Fit) -> float:
        spare = model.df_residual - 1
        return model.sigma**2 * (1 + model.parameters / spare) if spare > 0 else math.inf

    if validation is None:
        return expected(full) if fit.rss else 0.0
    if fit.design.absorbed:  # whose folds may judge only the differences within levels
        return expected(fit) * validation.mse / (validation.naive_mse or math.inf)
    return validation.mse * fit.total_weight / fit.n


def _check_distinct_rows(sample: Sample, settings: Settings) -> None:
    """Repeated rows add to the count, yet the full model passes through them all the same."""
    design, table = sample.design, sample.table
    if not design.width < table.height <= FIRST_ROWS:
        return
    for columns in (design.terms.response.inputs, row_columns(design.terms)):  # the cheap one first
        distinct = count_distinct(np.concatenate(on_first_rows(table, partial(hashes, columns))))
        if distinct >= design.width:
            return
    raise TooFewRows(
        f"{settings.method.capitalize()} selection cannot start from {design.width:,} columns on "
        f'{distinct:,} distinct rows. Use method="forward" or method="lasso".'
    )
