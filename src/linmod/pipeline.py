"""The one driver: from rows and a procedure to a model that is validated and measured."""

import math
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from linmod import defaults
from linmod.design import Sample
from linmod.design.sample import Provenance
from linmod.errors import FitError, LinmodError, TooFewRows, counted
from linmod.estimators.absorbing import absorbed_for_passes
from linmod.estimators.estimator import Estimator, Procedure
from linmod.estimators.model import LinearModel
from linmod.estimators.problem import Problem, with_enough_digits
from linmod.evaluation.fit import Fit, measured
from linmod.forecasting.backtest import MOST_FOLDS, Backtest, from_folds
from linmod.forecasting.origin import History
from linmod.frozen import replace
from linmod.inference.covariance.sandwich import Covariance, with_covariance
from linmod.io.table import Table
from linmod.resampling.splitters import Folds, ForwardInTime, LeaveOneOut, Splitter
from linmod.selection.trace import Context, Selected, Selector, Trace
from linmod.validation.loop import leave_one_out, validate

MANY_TERMS = 1_000
_MOST_BACKTESTED = 200_000  # rows, which are held in memory to forecast from each fold's start


class Trained(NamedTuple):
    fit: Fit
    trace: Trace | None  # where a selector chose it


def train(
    procedure: Estimator | Selector,
    sample: Sample,
    provenance: Provenance,
    covariance: Covariance | None = None,
    folds: Folds | None = None,
    seed: int = defaults.SEED,
    history: History | None = None,
) -> Trained:
    """Fit, validate and measure a model.

    With a `history`, the model gets the origin of its forecasts, and any backtest.
    """
    notes: list[str] = []
    if isinstance(procedure, Selector):
        procedure, folds, told = procedure.route(sample, history, folds)
        notes += told
    asked, unvalidated = _asked_folds(procedure, sample, folds)
    problem = _problem(procedure, sample, asked or _own_folds(procedure, sample, seed))
    if covariance:
        problem = replace(problem, errors=partial(_with_errors, covariance))
    context = Context(sample, provenance, covariance, asked is not None)

    def attempt(precise: bool) -> tuple[Selected, list[str]]:
        own = replace(problem, precise=precise)
        if isinstance(procedure, Estimator):
            return _estimated(procedure, own, sample, history if asked else None), []
        return _selected(procedure, own, context)

    size = (problem.table.height, problem.design.width) if procedure.decides_rank else None
    found, failed = with_enough_digits(attempt, size)
    fit, *others = measured(
        found.models, found.problem.table, provenance, covariance, found.candidates
    )
    if (validation := found.validation) and asked:
        own = fit.training.accuracy
        validation = replace(validation, train_rmse=math.sqrt(own.mse), train_log_loss=own.log_loss)
    # Folds that a procedure made for its own use are not reported.
    if validation and (asked or not problem.splitter):
        fit = replace(fit, validation=validation)
    if history:
        origin = found.origin or history.origin
        origin = origin and origin.for_baselines(fit.design)
        fit = replace(fit, origin=origin, no_origin=history.no_origin, backtest=found.backtest)
    fit = _trimmed(fit, sample)
    trace = found.trace([fit, *others], [*notes, *unvalidated, *failed]) if found.trace else None
    return Trained(trace.fit if trace else fit, trace)


def _asked_folds(
    procedure: Procedure, sample: Sample, folds: Folds | None
) -> tuple[Splitter | None, list[str]]:
    """A selector still gives its model where the rows are too few for them."""
    try:
        return procedure.splitter(folds, sample) if folds else None, []
    except TooFewRows as error:
        if not isinstance(procedure, Selector):
            raise
        return None, [f"{procedure.subject} was not validated: {error}"]


def _own_folds(procedure: Procedure, sample: Sample, seed: int) -> Splitter | None:
    for count in procedure.own_folds:
        with suppress(TooFewRows):
            return procedure.splitter(Folds(count, seed), sample)
    return None


def _problem(procedure: Procedure, sample: Sample, splitter: Splitter | None) -> Problem:
    design, table, clusters = (
        procedure.design_for(sample.design),
        sample.table,
        sample.roles.clusters,
    )
    design, table = absorbed_for_passes(design, table, clusters, refitted=splitter is not None)
    return Problem(design, table, clusters, splitter)


def _with_errors(covariance: Covariance, model: LinearModel, table: Table) -> LinearModel:
    return with_covariance(model, covariance, table)


def _estimated(
    estimator: Estimator, problem: Problem, sample: Sample, history: History | None
) -> Selected:
    """An estimator's model, with its validation and backtest where the problem has folds."""
    one_out = isinstance(problem.splitter, LeaveOneOut) and not problem.design.absorbed
    by_leverage = one_out and estimator.has_leave_one_out
    if by_leverage:
        problem = replace(problem, splitter=None)
    found = Selected([estimator.fit(problem)], estimator, problem, problem.design)
    found, models = _validated(found)
    validation = leave_one_out(problem, *found.models) if by_leverage else found.validation
    if validation and (count := sample.n_dropped):
        note = f"Dropped {counted(count, 'row')} with a gap or a weight of 0."
        validation = replace(validation, notes=(*validation.notes, note))
    backtest = _backtest(estimator, problem, models, history) if history else None
    return found._replace(validation=validation, backtest=backtest)


def _selected(selector: Selector, problem: Problem, context: Context) -> tuple[Selected, list[str]]:
    """A selector's models and their validation, or else a note on why there is none."""
    found = selector.select(problem, context)
    try:
        found, _ = _validated(found)
    except FitError as error:
        why = f"{selector.subject} was not validated, since it failed without a fold: {error}"
        return found, [why]
    validation = found.validation and replace(found.validation, searched=True)
    return found._replace(validation=validation), []


def _validated(found: Selected) -> tuple[Selected, Mapping[int, LinearModel]]:
    """Add the validation, and give any models that it made without each fold."""
    if found.problem.splitter is None or found.repeated is None:
        return found, {}
    model, *others = found.models
    validation, sizes, of_folds = validate(found.repeated, found.problem, model, found.choice)
    models = [replace(model, out_of_fold=sizes), *others]
    return found._replace(models=models, validation=validation), of_folds


def _backtest(
    estimator: Estimator, problem: Problem, models: Mapping[int, LinearModel], history: History
) -> Backtest | None:
    """Judge forecasts from the starts of the last folds, by the `models` made without them."""
    splitter, small = problem.splitter, problem.table.height <= _MOST_BACKTESTED
    if not (history.origin and small and problem.shares_design):
        return None
    assert isinstance(splitter, ForwardInTime)
    with suppress(LinmodError):
        if not models:  # validation went by the folds' summaries, and so does this, with no pass
            splits = deque(problem.splits(), MOST_FOLDS)
            models = {one.fold: estimator.fit(one.train.knowing(errors=None)) for one in splits}
        last = sorted(models)[-MOST_FOLDS:]
        return from_folds(history, {splitter.cuts[fold - 1]: models[fold] for fold in last})
    return None


def _trimmed(fit: Fit, sample: Sample) -> Fit:
    """Drop the record of each candidate that played no part, where there were thousands."""
    design, source, candidates = fit.design, fit.provenance, sample.design.terms
    if len(candidates.terms) <= MANY_TERMS:
        return fit
    needed = {
        *design.terms.columns,
        *design.required,
        *design.filter_columns,
        *sample.roles.columns,
        *(name for lag in design.lags.values() for name in (lag.name, lag.column)),
        *(source.holdout.columns if source.holdout else ()),
    }
    idle = set(candidates.columns) - needed
    design = replace(
        design,
        kinds={name: kind for name, kind in design.kinds.items() if name not in idle},
        ranges={name: ends for name, ends in design.ranges.items() if name not in idle},
    )
    units = tuple(unit for unit in source.options.units if unit.column not in idle)
    source = replace(source, options=replace(source.options, units=units))
    if validation := fit.validation:
        stability = tuple(row for row in validation.stability if row.share or row.chosen)
        validation = replace(validation, formula=source.formula, stability=stability)
    return replace(fit, design=design, provenance=source, validation=validation)
