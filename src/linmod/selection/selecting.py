"""A whole selection: one pass for the summaries, the search, its validation, and the final fits."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from linmod import limits
from linmod.arrays import Mask
from linmod.backends import single_threaded_blas
from linmod.design import Sample
from linmod.design.provenance import Provenance
from linmod.errors import option
from linmod.estimators import (
    Estimate,
    LeastSquares,
    LinearModel,
    Summaries,
    TooFewRows,
    TrainingSet,
    least_squares,
    summarized,
)
from linmod.estimators.absorbing import absorb
from linmod.estimators.estimator import Rooted
from linmod.estimators.parts import Search
from linmod.estimators.summaries import total_of
from linmod.evaluation.fit import Fit, finish
from linmod.inference.covariance import Covariance
from linmod.io.table import Table
from linmod.linalg import Condensed, LevelSummary, root_of
from linmod.resampling.absorbed_folding import AbsorbedFolding, folding_of
from linmod.resampling.folding import Folding
from linmod.resampling.groups import FIRST_ROWS, count_distinct, hashes, on_first_rows, row_columns
from linmod.resampling.splitters import Folds
from linmod.resampling.validation import Choice, Validation, validate
from linmod.selection.after_search import DEPENDENT, AfterSearch, after_search
from linmod.selection.best_subsets import ALL_SIZES_UP_TO, BestOfSize, best_subsets, check_count
from linmod.selection.branch_and_bound import OverBudget
from linmod.selection.position import Position
from linmod.selection.robust_position import RobustPosition
from linmod.selection.robust_rows import Rows
from linmod.selection.scope import Scope, Settings
from linmod.selection.stepwise import Outcome, Step, Steps, Stop, criteria_of, search
from linmod.selection.trimming import trimmed


@dataclass(frozen=True)
class Selected:
    settings: Settings
    keep: tuple[str, ...]
    start: Step | None  # the figures of the model that the steps began with
    steps: Steps
    stopped: Stop
    best_by_size: tuple[BestOfSize, ...]
    fit: Fit
    full: Fit
    history: tuple[Fit, ...]  # the model before each step, if asked for
    notes: tuple[str, ...]

    @property
    def too_wide(self) -> bool:
        """Whether the full model serves only to judge the chosen one, and is not handed out."""
        return self.full.design.width - 1 > limits.COLUMNS


@dataclass(frozen=True)
class TermSearch:
    """A search as an estimator, so that each fold repeats all of it."""

    scope: Scope
    settings: Settings
    rows: Callable[[TrainingSet], Rows] | None = None  # where the steps go by robust errors

    def run(
        self, train: TrainingSet, *, all_sizes: bool = False, recording: bool = False
    ) -> tuple[Outcome, tuple[BestOfSize, ...]]:
        criteria = criteria_of(train)
        if self.settings.method == "best":
            return best_subsets(self.scope, train.root, criteria, self.settings, all_sizes)
        position_of = partial(RobustPosition, self.rows(train)) if self.rows else Position
        return search(
            self.scope, train.root, criteria, self.settings, position_of, recording=recording
        ), ()

    def condensed(self, train: TrainingSet) -> tuple[TermSearch, TrainingSet, Condensed | None]:
        """The same search on a few columns, where most of them are one factor's."""
        design, summary = train.design, train.summary
        if self.rows or not (self.scope.stable and isinstance(summary, LevelSummary)):
            return self, train, None
        factor = summary.condensed()
        root = root_of(factor.summary, design.intercept, design.eps[factor.columns])
        rooted = Rooted(design, summary, train.folds, root)
        return replace(self, scope=self.scope.condensed(factor)), rooted, factor

    def estimate(self, train: TrainingSet) -> Estimate:
        small, train, factor = self.condensed(train)
        outcome, root = small.run(train)[0], train.root
        found = outcome.coefficients, root.origin
        coefficients, origin = factor.restored(*found) if factor else found
        return Estimate(coefficients, origin, outcome.rank, root.inverse is None, outcome.chosen)


class _Found(NamedTuple):
    outcome: Outcome
    best_by_size: tuple[BestOfSize, ...]
    chosen: LinearModel
    full: LinearModel
    history: list[LinearModel]
    validation: Validation | None
    notes: list[str]
    after: AfterSearch


def select(
    sample: Sample,
    settings: Settings,
    keep: Sequence[str],
    folds: Folds | None,
    provenance: Provenance,
    covariance: Covariance | None,
    *,
    history: bool = False,
    after_search: bool | None = None,
    all_sizes: bool | None = None,
) -> Selected:
    scope, table = Scope(sample.design, keep, list(sample.left_out)), sample.table
    scope.pool = absorb(scope.pool, table, sample.roles.clusters)
    folding, notes = None, []
    if settings.method == "best":
        check_count(scope)
        if all_sizes is None and not (all_sizes := len(scope.terms) <= ALL_SIZES_UP_TO):
            notes.append(
                f"Above {ALL_SIZES_UP_TO} terms, only the best subset of all is sought. "
                f"{option('all_sizes', True)} lists the best of each size, and takes far longer."
            )
    if folds:
        try:
            folding = folding_of(folds.splitter(sample), scope.pool, sample)
        except TooFewRows as error:
            notes.append(f"The search was not validated: {error}")
    if settings.method in ("backward", "best"):
        _check_distinct_rows(sample, settings)
    fold_of, rows = folding.splitter.folds if folding else None, None
    if covariance and settings.by == "p":
        rows = Rows.of(scope.pool, table, covariance, fold_of).of_training
        if isinstance(folding, AbsorbedFolding):
            rows = partial(_rows_within_effects, folding, covariance)
    asked = False if covariance or provenance.unit else after_search
    estimator = TermSearch(scope, settings, rows)
    solver = partial(_search_all, estimator, table, folding, history, asked, bool(all_sizes))
    found = summarized(table, scope.pool, solver, fold_of)

    fit, full = finish([found.chosen, found.full], table, provenance, covariance, found.full.design)
    searched = Search(settings.description, full.significance)
    p_values, reason = found.after
    dependent = provenance.unit or provenance.has_copies or full.training.dependence
    if after_search is not False and dependent:
        p_values, reason = None, DEPENDENT
    variance = _validated_variance(fit, full, found.validation)
    allowed_for = Search(searched.description, searched.full_test, p_values, reason, variance)

    def labelled(fit: Fit) -> Fit:
        source = replace(provenance, formula=fit.design.terms.text)
        return replace(fit, provenance=source, search=searched)

    earlier = [finish([one], table, provenance, covariance)[0] for one in found.history]
    fit = replace(labelled(fit), search=allowed_for, validation=found.validation)
    if rows:
        notes.append("Each step goes by Wald's test, with the errors asked for.")
    elif covariance and found.outcome.steps:
        notes.append("A criterion needs no standard errors. The steps' p-values are classical.")
    return Selected(
        settings=settings,
        keep=tuple(scope.labels[index] for index in np.flatnonzero(scope.kept)),
        start=found.outcome.start,
        steps=Steps(found.outcome.steps),
        stopped=found.outcome.stopped,
        best_by_size=found.best_by_size,
        fit=trimmed(fit, sample, provenance.formula),
        full=full,
        history=tuple(map(labelled, earlier)),
        notes=(*notes, *found.notes),
    )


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


def _rows_within_effects(
    folding: AbsorbedFolding, covariance: Covariance, train: TrainingSet
) -> Rows:
    return Rows.of(train.design, folding.rows_of(train.folds), covariance, None)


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


def _search_all(
    estimator: TermSearch,
    table: Table,
    folding: Folding | None,
    history: bool,
    asked: bool | None,
    all_sizes: bool,
    summaries: Summaries,
) -> _Found:
    scope, pool, total = estimator.scope, estimator.scope.pool, total_of(summaries)

    def model_of(chosen: Mask) -> LinearModel:
        design = scope.design(chosen)
        return least_squares(design, total.take(pool.positions_of(design)))

    with single_threaded_blas():
        small, train, _ = estimator.condensed(TrainingSet(pool, total, summaries))
        outcome, by_size = small.run(train, all_sizes=all_sizes, recording=True)
    terms, every = outcome.chosen, np.ones_like(outcome.chosen)
    validation, notes = None, []
    if folding:  # before the final fits, since a fold may call for precise summaries
        choice = Choice(terms, *(LeastSquares(scope.columns(one)) for one in (terms, every)))
        try:
            validation = validate(estimator, pool, folding, summaries, choice)
        except (TooFewRows, OverBudget) as error:
            notes.append(f"The search was not validated, since it failed without a fold: {error}")
    full = model_of(every)
    chosen = full if terms.all() else model_of(terms)
    earlier = [model_of(mask) for mask in outcome.visited[:-1]] if history else []
    if validation:
        validation = replace(validation, train_rmse=math.sqrt(chosen.rss / chosen.total_weight))
    with single_threaded_blas():
        after = after_search(small, train, terms, full, table, asked)
    return _Found(outcome, by_size, chosen, full, earlier, validation, notes, after)
