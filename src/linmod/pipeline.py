"""The one driver: from rows and a procedure to a model that is validated and measured."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from linmod import defaults
from linmod.design import Sample
from linmod.design.sample import Provenance
from linmod.errors import FitError, TooFewRows, counted
from linmod.estimators.absorbing import absorb, absorbed_in_memory
from linmod.estimators.estimator import Estimator, Procedure
from linmod.estimators.model import LinearModel
from linmod.estimators.problem import Problem, with_enough_digits
from linmod.evaluation.fit import Fit, measured
from linmod.inference.covariance.sandwich import Covariance, with_covariance
from linmod.io.table import Table
from linmod.resampling.splitters import Folds, LeaveOneOut, Splitter
from linmod.selection.trace import Context, Selected, Selector, Trace
from linmod.validation.loop import Validation, leave_one_out, validate

MANY_TERMS = 1_000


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
) -> Trained:
    asked, notes = _asked_folds(procedure, sample, folds)
    problem = _problem(procedure, sample, asked or _own_folds(procedure, sample, seed))
    if covariance:
        problem = replace(problem, errors=partial(_with_errors, covariance))
    context = Context(sample, provenance, covariance, asked is not None)

    def attempt(precise: bool) -> tuple[Selected, Validation | None, list[str]]:
        return _fitted(procedure, replace(problem, precise=precise), context)

    size = (problem.table.height, problem.design.width) if procedure.decides_rank else None
    found, validation, more = with_enough_digits(attempt, size)
    fit, *others = measured(
        found.models, found.problem.table, provenance, covariance, found.candidates
    )
    if validation and asked:
        own = fit.training.accuracy
        validation = replace(validation, train_rmse=math.sqrt(own.mse), train_log_loss=own.log_loss)
        fit = replace(fit, validation=validation)
    fit = _trimmed(fit, sample)
    trace = found.trace([fit, *others], [*notes, *more]) if found.trace else None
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
    if splitter:
        design = absorb(design, table, clusters)
    else:
        design, table = absorbed_in_memory(design, table, clusters)
    return Problem(design, table, clusters, splitter)


def _with_errors(covariance: Covariance, model: LinearModel, table: Table) -> LinearModel:
    return with_covariance(model, covariance, table)


def _fitted(
    procedure: Estimator | Selector, problem: Problem, context: Context
) -> tuple[Selected, Validation | None, list[str]]:
    """The models, their validation, and any note on why there is none."""
    if isinstance(procedure, Estimator):
        one_out = isinstance(problem.splitter, LeaveOneOut) and not problem.design.absorbed
        by_leverage = one_out and procedure.has_leave_one_out
        if by_leverage:
            problem = replace(problem, splitter=None)
        found = Selected([procedure.fit(problem)], procedure, problem, problem.design)
        found, validation = _validated(found)
        if by_leverage:
            validation = leave_one_out(problem, *found.models)
        if validation and (count := context.sample.n_dropped):
            note = f"Dropped {counted(count, 'row')} with a gap or a weight of 0."
            validation = replace(validation, notes=(*validation.notes, note))
        return found, validation, []
    found = procedure.select(problem, context)
    try:
        found, validation = _validated(found)
    except FitError as error:
        why = f"{procedure.subject} was not validated, since it failed without a fold: {error}"
        return found, None, [why]
    return found, validation and replace(validation, searched=True), []


def _validated(found: Selected) -> tuple[Selected, Validation | None]:
    if found.problem.splitter is None:
        return found, None
    model, *others = found.models
    validation, sizes = validate(found.repeated, found.problem, model, found.choice)
    return found._replace(models=[replace(model, out_of_fold=sizes), *others]), validation


def _trimmed(fit: Fit, sample: Sample) -> Fit:
    """Of thousands of candidates, drop the record of each that played no part."""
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
