"""What `time=` adds to a fit: where forecasts start, how earlier ones did, and `auto`'s route."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import polars as pl

from linmod.api.forecasting import MOST_ROWS
from linmod.api.request import Request
from linmod.design import Sample
from linmod.design.timeline import Series
from linmod.errors import LinmodError, counted, option
from linmod.estimators.estimator import Estimator
from linmod.estimators.model import LinearModel
from linmod.estimators.problem import Problem, with_enough_digits
from linmod.evaluation.fit import Fit
from linmod.forecasting.backtest import Backtest, Forecasts, backtest, forecasts_of
from linmod.forecasting.origin import Origin, collected, lags_of, response_column
from linmod.io import Table
from linmod.resampling.splitters import Folds, ForwardInTime
from linmod.selection.trace import Selector, Trace

_MOST_ORIGINS, _MOST_REFITTED = 20, 200_000  # folds and rows, to forecast from each fold's start


@dataclass(frozen=True)
class SeriesPlan:
    request: Request
    sample: Sample
    rows: Table  # before any was dropped
    origin: Origin | None = None  # with all of them
    no_origin: str = ""

    @classmethod
    def of(cls, request: Request, sample: Sample, rows: Table) -> SeriesPlan:
        plan, time, unit = cls(request, sample, rows), request.time, sample.roles.unit_column
        if not time or request.verb == "cross_validate":
            return plan
        if rows.height > MOST_ROWS:
            why = f"Over {MOST_ROWS:,} rows are not put in order. Give the last ones with history=."
            return replace(plan, no_origin=why)
        try:
            return replace(
                plan, origin=Origin.of(rows, sample.design, time, unit if unit != time else None)
            )
        except LinmodError as error:
            return replace(plan, no_origin=str(error))

    @cached_property
    def _obstacle(self) -> str | None:
        """Why `auto` takes these rows for any table. Where they have nothing else, it refuses."""
        from linmod.selection.series.procedure import obstacle, too_short
        from linmod.selection.series.terms import inputs_of

        request, origin, time = self.request, self.origin, str(self.request.time)
        for name in ("max_coefficients", "increasing", "decreasing"):
            if getattr(request, name):
                return f"The choice of a forecast cannot obey {name}=."
        bare = not inputs_of(self.sample.design, time, request.unit)
        if origin is None:
            if bare and self.rows.height <= MOST_ROWS:
                times = collected(self.rows, [time, *filter(None, [request.unit])])
                Series.of(times, time, request.unit, self.rows.types[time].kind)
            return self.no_origin
        if (short := too_short(self.sample, origin)) and bare:
            raise LinmodError(f'{short} For a straight line, fit "{origin.time}" as the only term.')
        return short or obstacle(self.sample, origin)

    def procedure(self) -> tuple[Estimator | Selector, Folds | None]:
        request = self.request
        if request.verb != "auto" or not request.time or self._obstacle or not self.origin:
            return request.procedure, request.scheme
        from linmod.selection.series.procedure import Forecasting

        if request.scheme and isinstance(request.folds, str):
            request.scheme.splitter(self.sample)  # which refuses them
        return Forecasting(
            self.origin, int(request.folds) if request.scheme and request.folds else None
        ), None

    def finished(self, fit: Fit, trace: Trace | None) -> tuple[Fit, Trace | None]:
        """Beside its lags, a model holds one season in memory, for the baselines."""
        if origin := fit.origin or self.origin:
            depth = max([origin.clock.season, *(one.steps for one in lags_of(fit.design))])
            fit = replace(fit, origin=origin.last(depth), backtest=fit.backtest or self._backtest())
        fit = replace(fit, no_origin=self.no_origin)
        return fit, trace and replace(trace, fit=fit, notes=(*trace.notes, *self._notes()))

    def _notes(self) -> list[str]:
        request, kinds = self.request, self.sample.design.kinds
        if request.verb != "auto":
            return []
        if request.time:
            lead = (
                "This is the model of any table, and its validated error is not that of a forecast."
            )
            return [f"{lead} {self._obstacle}"] if self._obstacle else []
        dates = [name for name, kind in kinds.items() if kind in ("date", "timestamp")]
        return [
            f"The folds mix earlier and later values of {name}, so the validated error is not "
            f"that of a forecast. For that, give {option('time', name)}."
            for name in dates[: bool(request.scheme)]
        ]

    def _backtest(self) -> Backtest | None:
        """From the start of each fold, by the model of the rows before it."""
        origin, sample, estimator = self.origin, self.sample, self.request.procedure
        scheme, design = self.request.scheme, sample.design
        if not (origin and scheme and isinstance(estimator, Estimator)):
            return None
        if design.terms.absorbed or sample.table.height > _MOST_REFITTED:
            return None
        splitter = scheme.splitter(sample)
        assert isinstance(splitter, ForwardInTime)
        problem, found = (
            Problem(estimator.design_for(design), sample.table, (), splitter),
            list[Forecasts](),
        )
        rows = collected(self.rows, [name for name in self.rows.types if name in design.kinds])
        with suppress(LinmodError):
            for fold, folds in list(problem.trainings().items())[-_MOST_ORIGINS:]:
                before = pl.col(origin.time) < splitter.cuts[fold - 1]
                start = replace(origin, rows=origin.rows.filter(before)).up_to(
                    response_column(design)
                )
                model = with_enough_digits(
                    partial(_fitted, estimator, problem.of_folds(folds)), None
                )
                found += filter(
                    None, [forecasts_of(model, start, rows.filter(~before), origin.clock.horizon)]
                )
            return backtest(
                found, origin, f"the starts of {counted(len(found), 'fold')}", _MOST_ORIGINS
            )
        return None


def _fitted(estimator: Estimator, problem: Problem, precise: bool) -> LinearModel:
    return estimator.fit(replace(problem, precise=precise))
