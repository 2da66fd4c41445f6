"""Carries out a request: read, set rows aside, learn the design, train, and test."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import polars as pl

from linmod.api.fitted import try_on
from linmod.api.model import Model
from linmod.api.opening import Opener, Scheduler, files_read, opening
from linmod.api.request import Request
from linmod.api.selection import Selection
from linmod.backends.threads import single_threaded_blas
from linmod.design import Plan, Sample, learn, load_for, plan, with_timeline
from linmod.design.planning import past_obstacles
from linmod.design.sample import Holdout, Provenance
from linmod.errors import LinmodError
from linmod.evaluation.calibration import check_dot_keeps_rows
from linmod.evaluation.fit import Fit
from linmod.forecasting.origin import History
from linmod.formula.grammar import Formula
from linmod.frozen import replace
from linmod.io import Data, Dataset, Table
from linmod.io.options import ReadArguments
from linmod.pipeline import train
from linmod.resampling.groups import share_of_copies
from linmod.resampling.splitters import choose_holdout, split
from linmod.selection.trace import Trace
from linmod.transforms.calendar import check_holidays


class Outcome(NamedTuple):
    model: Model
    request: Request
    trace: Trace | None
    confirmed: Fit | None

    @property
    def selection(self) -> Selection:
        assert self.trace is not None
        details = self.request.details or self.request.verbose
        return Selection(
            **vars(self.model), _trace=self.trace, _confirmed=self.confirmed, _details=details
        )


def run(
    request: Request, data: Data, test: Data, scheduler: Scheduler, reading: ReadArguments
) -> Outcome:
    if request.confirm and test is None and request.holdout is None:
        raise LinmodError("confirm needs rows that the search never saw: give test= or holdout=.")
    if test is not None and request.holdout is not None:
        raise LinmodError("Give a test set or a holdout, not both.")
    with opening(data, scheduler, reading) as opener:
        sample, provenance, held, rows, dataset = _prepared(opener, request, data, test)
        paths, sources = files_read(data, test)
        provenance = replace(provenance, paths=paths)
        covariance = request.covariance if request.procedure.kind.can("robust errors") else None
        forecasts = request.time and request.verb != "cross_validate"
        backtested = request.verb == "auto" or request.scheme is not None
        history = History.of(rows, sample, whole=backtested) if forecasts else None
        fit, trace = train(
            request.procedure, sample, provenance, covariance, request.scheme, request.seed, history
        )
        if provenance.label:
            fit = replace(fit, method=fit.method.labelled(partial(_labels, fit, dataset)))
        trial = try_on(fit, trace.full if trace else None, held) if held else None
        confirmed = _refitted(request, fit, held) if request.confirm and held else None
    model = Model(fit, trial, request.standards, sources)
    return Outcome(model, request, trace, confirmed)


def _refitted(request: Request, fit: Fit, test: Dataset | Table) -> Fit:
    """The same terms, with levels and bases learned afresh on the test rows."""
    terms, roles = fit.design.terms, replace(request.roles, folds=None)
    if isinstance(test, Dataset):
        test = load_for([fit.design], test, [*terms.columns, *roles.columns], ())
    sample = learn(Plan(terms, roles, test, {}, fit.design.timeline, fit.design.outcomes))
    sample = request.procedure.rows_for(sample)
    provenance = provenance_of(sample, terms.text, request.call, None)
    return train(request.unpenalised, sample, provenance, request.covariance).fit


def _labels(fit: Fit, dataset: Dataset, rows: Sequence[tuple[str, int]]) -> pl.Series:
    from linmod.diagnostics.residuals import row_names

    return row_names(fit, dataset, pl.DataFrame(rows, ["file", "row"], orient="row"))


class _Prepared(NamedTuple):
    sample: Sample
    provenance: Provenance
    held: Dataset | Table | None  # the test rows
    rows: Table  # for training, before any was dropped
    dataset: Dataset  # that those were read from


@single_threaded_blas()  # once, since setting it for each pass would slow a small fit
def _prepared(opener: Opener, request: Request, data: Data, test: Data) -> _Prepared:
    parsed, roles = request.parsed, request.roles
    # The test rows are opened now, so that a mistyped path does not wait for the fit.
    opened, tests = opener.train_and_test(
        data, test, (*parsed.columns, *roles.columns), parsed.columns
    )
    dataset = replace(opened or opener(data, ()), spare_dates=True)

    def attempt(parsed: Formula, without: Mapping[str, str]) -> _Prepared:
        planned, rule = with_timeline(plan(parsed, dataset, roles, without)), None
        held: Dataset | Table | None = tests and tests.expecting(planned.table.lasting_options)
        if request.holdout is not None:
            rule = choose_holdout(planned, request.holdout, request.seed)
            rest, held = split(planned.table, rule)
            planned = replace(planned, table=rest)
        sample = request.procedure.rows_for(learn(planned))
        if request.procedure.wide:
            sample = replace(sample, design=sample.design.as_wide_as(sample.table.height))
        if roles.missing is None:
            check_dot_keeps_rows(sample, (*parsed.columns, *roles.columns))
        check_holidays(sample.design.terms.nodes, sample.table, sample.design.evaluator)
        provenance = provenance_of(sample, parsed.text, request.call, rule)
        return _Prepared(sample, provenance, held, planned.table, dataset)

    return past_obstacles(attempt, parsed, decide=roles.decide)


def provenance_of(sample: Sample, formula: str, call: str, holdout: Holdout | None) -> Provenance:
    copies = share_of_copies(sample.table, sample.design.terms)
    return replace(Provenance.of(sample, formula, call, holdout), copies=copies)
