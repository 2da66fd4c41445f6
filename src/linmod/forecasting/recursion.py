"""Forecasts: a period at a time where the response is fed back, and else all at once."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from linmod import distributions
from linmod.arrays import Floats, Ints
from linmod.design import Design
from linmod.design.timeline import check_size
from linmod.errors import LinmodError
from linmod.estimators.model import LinearModel
from linmod.estimators.prediction import (
    Interval,
    Predicted,
    bounds,
    names_by_row,
    never_negative,
    outside_range,
    predict,
)
from linmod.forecasting.origin import (
    Origin,
    lags_of,
    numbers_at,
    response_column,
    taken,
)
from linmod.formula.nodes import Name
from linmod.frozen import frozen, replace
from linmod.io import Batch
from linmod.transforms.response import ResponseTransform

_NUDGE = 1e-4  # of a value, for the slope of the next one on it


class Paths(NamedTuple):
    """Each has a row per unit and a column per period. Values are in the response's own units."""

    times: Floats
    fit: Floats
    lower: Floats
    upper: Floats
    reasons: np.ndarray  # of objects: why there is no value
    outside: np.ndarray  # of objects: the inputs that are beyond their training range


def future_inputs(design: Design, origin: Origin, horizon: int) -> dict[str, int]:
    """The columns that a forecast must be told, and for how many periods."""
    lags, found = {one.name: one for one in lags_of(design)}, dict[str, int]()
    for name in (*design.inputs, *design.terms.absorbed_columns):
        column, steps = (lags[name].column, lags[name].steps) if name in lags else (name, 0)
        found[column] = max(found.get(column, 0), horizon - steps)
    known = (origin.time, origin.unit, response_column(design))
    return {name: count for name, count in found.items() if count and name not in known}


@frozen
class Recursion:
    """A model run on from an origin. `future` has the time and any unit beside its inputs."""

    model: LinearModel
    origin: Origin
    horizon: int
    future: pl.DataFrame | None = None
    start: int = 0  # below zero, it begins so many periods early, and `future` has all the rows

    @cached_property
    def _response(self) -> str:
        return response_column(self.model.design)

    @cached_property
    def _scale(self) -> ResponseTransform | None:
        """The log or root on which the response's differences are taken."""
        found = map(ResponseTransform.of, self.model.design.terms.response.walk())
        return next((one for one in found if one and one.column == self._response), None)

    def _undo(self, values: Floats) -> Floats:
        return self._scale.undo(values) if self._scale else values

    @cached_property
    def _depth(self) -> int:
        return max((one.steps for one in lags_of(self.model.design)), default=1)

    @cached_property
    def _known(self) -> tuple[pl.DataFrame, Ints]:
        """All the rows, and their place by unit and period, from the deepest lag on."""
        origin, future, start = self.origin, self.future, self.start
        if start and future is not None:
            return future, origin.grid(future, start + 1 - self._depth, start + self.horizon)
        past = origin.grid(origin.rows, 1 - self._depth, 0)
        if future is None:
            return origin.rows, np.hstack([past, np.full((len(past), self.horizon), -1)])
        later = origin.grid(future, 1, self.horizon)
        rows = np.hstack([past, np.where(later < 0, -1, later + origin.rows.height)])
        return pl.concat([origin.rows, future], how="diagonal_relaxed"), rows

    @cached_property
    def times(self) -> Floats:
        """The forecast's times. Any future rows give them, as those know of an early week."""
        (frame, rows), origin = self._known, self.origin
        ends = np.repeat(origin.ends[origin.time].to_numpy(), self.horizon)
        steps = self.start + np.arange(1, self.horizon + 1)
        made = origin.clock.after(ends, np.tile(steps, len(rows)))
        given = numbers_at(frame, origin.time, rows[:, self._depth :])
        if origin.clock.step.calendar == "months" and not self.start:  # whichever day names it
            return made.reshape(given.shape)
        return np.where(np.isnan(given), made.reshape(given.shape), given)

    def _batch(self, steps: Ints, responses: Floats) -> Batch:
        """The rows of some periods, by unit. `responses` are laid out as the known rows are."""
        (frame, rows), origin, design = self._known, self.origin, self.model.design
        lags = {one.name: (one.column, one.steps) for one in lags_of(design)}
        names = [*design.inputs, *design.terms.absorbed_columns, *lags]
        names += [name for name in [design.precision_weights] if name and name in frame.columns]
        columns = {}
        for name in names:
            column, back = lags.get(name, (name, 0))
            at = self._depth + steps - back
            if column == self._response:
                columns[name] = pl.Series(responses[:, at].ravel())
            elif column == origin.unit:
                columns[name] = origin.ends[column].gather(np.arange(len(rows)).repeat(len(at)))
            elif column == origin.time:
                past = numbers_at(frame, column, rows[:, : self._depth])
                columns[name] = pl.Series(np.hstack([past, self.times])[:, at].ravel())
            else:
                columns[name] = taken(frame[column], rows[:, at])
        return Batch(pl.DataFrame(columns), np.arange(len(rows) * len(steps)) + 1, "")

    def _solved(self, batch: Batch, values: Floats) -> tuple[Floats, Floats]:
        """What gives the formula's response these values, on the scale; and its slope on them."""
        design = self.model.design
        if isinstance(design.terms.response, Name):
            return values, np.ones(batch.size)

        def response(scaled: float) -> Floats:
            cells = pl.Series(self._response, self._undo(np.full(batch.size, scaled)))
            rows = replace(batch, frame=pl.DataFrame([*batch.frame, cells]))
            return design.evaluator(rows).number(design.terms.response)

        far = 1.0 if self._scale else max(map(abs, design.ranges[self._response])) or 1.0
        first, second, third = (response(far * times) for times in (1, 2, 4))
        if (np.abs(third - first - 3 * (second - first)) > 1e-6 * np.abs(second - first)).any():
            raise LinmodError(
                f"A forecast cannot undo {design.terms.response.text}. It undoes a log or a root, "
                "a change of units and diff(). Compute any other response as a column."
            )
        slope = far / (second - first)
        return far + (values - first) * slope, slope

    def from_actual(self) -> tuple[Floats, Floats, Floats]:
        """Each period from the actual rows before it, with no error carried on: the fit in own
        units, the sum of the terms, and that sum's error, which is infinite off the scale."""
        (frame, rows), model, shape = self._known, self.model, self.times.shape
        responses = numbers_at(frame, self._response, rows)
        actual = responses[:, self._depth :].ravel()
        with np.errstate(all="ignore"):
            plain = replace(self, origin=replace(self.origin, carry=None))
            step = plain._step(np.arange(self.horizon), responses, None)
            both = pl.DataFrame([*step.batch.frame, pl.Series(self._response, actual)])
            values = model.design.evaluator(replace(step.batch, frame=both))
            scaled = model.response.apply(values.number(model.design.terms.response))
            linear = step.predicted.spread(step.predicted.linear)
            errors = np.where(np.isnan(scaled) & ~np.isnan(actual), np.inf, scaled) - linear
            fit = self._in_own_units(step)[0]
        return fit.reshape(shape), linear.reshape(shape), errors.reshape(shape)

    def paths(self, level: float | None) -> Paths:
        interval = None if level is None else Interval("prediction", level)
        (frame, rows), model = self._known, self.model
        back = {
            one.name: one.steps for one in lags_of(model.design) if one.column == self._response
        }
        if back and model.response.is_probability:
            raise LinmodError(
                "A forecast cannot feed a probability back as an outcome. Leave the response's "
                "lags out, or use predict for the next period."
            )
        responses = numbers_at(frame, self._response, rows)
        responses[:, self._depth :] = np.nan
        with np.errstate(all="ignore"):
            if back:
                found = self._fed_back(responses, back, interval)
            else:
                found = self._step(np.arange(self.horizon), responses, interval)
            fit, lower, upper = self._in_own_units(found)
        reasons = found.reasons.reshape(self.times.shape)
        reasons[~np.isfinite(fit.reshape(reasons.shape)) & ~reasons.astype(bool)] = (
            "an earlier value is absent, or the forecast overflows"
        )
        for name, count in future_inputs(model.design, self.origin, self.horizon).items():
            absent = rows[:, self._depth :][:, :count] < 0
            absent = np.pad(absent, [(0, 0), (self.horizon - count, 0)])
            absent = np.logical_or.accumulate(absent, axis=1) if back else absent
            reasons[absent] = f"future has no row to give {name}"
        values = (np.reshape(one, reasons.shape) for one in (fit, lower, upper))
        fit, lower, upper = (np.where(reasons.astype(bool), np.nan, one) for one in values)
        return Paths(self.times, fit, lower, upper, reasons, self._outside(responses))

    def _outside(self, responses: Floats) -> np.ndarray:
        """The time and the response are not named, since a forecast is meant to go beyond them."""
        design, own = self.model.design, (self.origin.time, self._response)
        batch = self._batch(np.arange(self.horizon), responses)
        passed = {*own, *(one.name for one in lags_of(design) if one.column in own)}
        found = {n: rows for n, rows in outside_range(design, batch).items() if n not in passed}
        return names_by_row("", found, batch).to_numpy().reshape(self.times.shape)

    def _step(self, steps: Ints, responses: Floats, interval: Interval | None) -> _Step:
        """Forecast some periods as if the earlier responses were known."""
        model, batch = self.model, self._batch(steps, responses)
        predicted, reasons = predict(model, batch), np.full(batch.size, None)
        for fault in reversed(predicted.faults):
            reasons[fault.rows] = fault.reason
        values = predicted.values
        lower = upper = np.full(batch.size, np.nan)
        if carry := self.origin.carry:
            errors = carry.errors[:, None] * carry.persistence**steps
            centre = predicted.spread(predicted.linear) + errors.ravel()
            values = model.response.mean(centre)
            if interval:
                reach = carry.reach(self.horizon, interval.level).ravel()
                lower, upper = (model.response.undo(centre + side * reach) for side in (-1, 1))
                lower, upper = np.minimum(lower, values), np.maximum(upper, values)
            if never_negative(model.design):
                values, lower, upper = np.maximum([values, lower, upper], 0.0)
        elif interval:
            lower, upper = bounds(model, predicted, interval)
        centre, slope = self._solved(batch, values)
        ends = np.sort([(lower - values) * slope, (upper - values) * slope], axis=0)
        return _Step(
            centre, ends[0], ends[1], slope, np.ones(batch.size), reasons, batch, predicted
        )

    def _fed_back(
        self, responses: Floats, back: dict[str, int], interval: Interval | None
    ) -> _Step:
        """Each value's slopes on the earlier ones pass their errors on: the delta method.

        Those errors are each period's own and, where there is a covariance, the coefficients'.
        """
        model, count, horizon = self.model, len(responses), self.horizon
        width = model.rank if model.has_inference and not model.out_of_fold else 0
        check_size(count * horizon, 2 * horizon + width, "Feeding the response back")
        effects, steps = np.zeros((horizon, count, horizon)), list[_Step]()
        loadings, variances = np.zeros((horizon, count, width)), np.zeros((count, horizon))
        for at in range(horizon):
            step = self._step(np.array([at]), responses, interval)
            responses[:, self._depth + at] = self._undo(step.centre)
            effects[at, :, at] = 1.0
            if width:
                loadings[at] = _loadings(model, step.predicted) * step.slope[:, None]
            unsure = (loadings[at] ** 2).sum(axis=1)
            for name in (name for name, lag in back.items() if lag <= at):
                earlier = at - back[name]
                slope = self._slope_on(name, step, steps[earlier].centre)[:, None]
                effects[at] += slope * effects[earlier]
                loadings[at] += slope * loadings[earlier]
            growth = 1.0
            if interval:
                spread = distributions.t_quantile(interval.level, model.df_tests if width else 1e9)
                alone = ((step.above - step.below) / 2 / spread) ** 2
                variances[:, at] = np.nan_to_num(np.maximum(alone - unsure, 0.0))
                total = (effects[at] ** 2 * variances).sum(axis=1) + (loadings[at] ** 2).sum(axis=1)
                growth = np.sqrt(total / np.where(alone > 0, alone, 1.0))
            shocks = (effects[at] ** 2).sum(axis=1)
            steps.append(
                step._replace(below=step.below * growth, above=step.above * growth, shocks=shocks)
            )
        joined = (np.column_stack(part).ravel() for part in list(zip(*steps, strict=True))[:6])
        return _Step._make([*joined, step.batch, step.predicted])

    def _slope_on(self, name: str, step: _Step, earlier: Floats) -> Floats:
        nudge = _NUDGE * np.where(earlier == 0, 1.0, np.abs(earlier))
        cells = pl.Series(name, self._undo(earlier + nudge))
        batch = replace(step.batch, frame=step.batch.frame.with_columns(cells))
        moved = self._solved(batch, predict(self.model, batch).values)[0]
        return np.asarray(np.nan_to_num((moved - step.centre) / nudge))

    def _in_own_units(self, step: _Step) -> tuple[Floats, Floats, Floats]:
        """The fit is a mean, so a log or a root is corrected for the errors on the way."""
        model, scale = self.model, self._scale
        lower, upper = (self._undo(step.centre + side) for side in (step.below, step.above))
        if not scale:
            lower = np.maximum(lower, 0.0) if model.response.has_link else lower
            return step.centre, lower, upper
        variance = np.nan_to_num(model.residual_error) ** 2
        first, second = (model.response.original or scale.for_normal_errors(variance)).smearing
        if scale.log_base:
            fit = (scale.undo(step.centre) + scale.shift) * first**step.shocks - scale.shift
        else:
            fit = scale.smeared(first, 0.0).mean(step.centre) + second * step.shocks
        return fit, lower, upper


def on_one_calendar(
    model: LinearModel, origin: Origin, horizon: int, rows: pl.DataFrame | None, level: float | None
) -> Paths:
    """Forecast every unit for the periods after the last of any, stepping over those it lacks."""
    behind, gap = origin.behind, origin.longest_gap
    steps, ended = behind[:, None] + np.arange(horizon), behind > gap
    whole = Recursion(model, origin, horizon + gap, rows).paths(level)
    places = np.where(ended[:, None], 0, steps)
    paths = Paths._make(np.take_along_axis(one, places, axis=1) for one in whole)
    ends = origin.ends[origin.time].to_numpy()
    for unit in np.flatnonzero(behind):
        last = f"its last response is at {origin.time} {origin.clock.text(ends[unit])}"
        if ended[unit]:
            paths.times[unit], paths.outside[unit] = paths.times[behind.argmin()], None
            paths.fit[unit] = paths.lower[unit] = paths.upper[unit] = np.nan
            paths.reasons[unit] = f"{last}, over {origin.clock.horizon} periods before the end"
        else:
            paths.reasons[unit] = [why and f"{last}, and {why}" for why in paths.reasons[unit]]
    return paths


class _Step(NamedTuple):
    """A forecast of some periods, on the scale on which the response's differences are taken."""

    centre: Floats
    below: Floats  # from it to the interval's ends
    above: Floats
    slope: Floats  # on the formula's response
    shocks: Floats  # the variance of the errors so far, over that of one
    reasons: np.ndarray
    batch: Batch
    predicted: Predicted


def _loadings(model: LinearModel, predicted: Predicted) -> Floats:
    """Each prediction's loadings on independent errors of the coefficients, of variance 1."""
    found = np.zeros((len(predicted.values), model.rank))
    coded, slopes = np.flatnonzero(predicted.coded), model.response.slope(predicted.linear)
    for some, white in model.inference.bread.whitened(predicted.encoded.block):
        scaled = model.inference.on_errors(white)
        found[coded[some], : scaled.shape[1]] = scaled * slopes[some, None]
    return found
