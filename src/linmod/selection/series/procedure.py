"""The whole procedure for a series: choose, fit, and judge both from earlier origins."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np
import polars as pl

from linmod import combinations, limits
from linmod.arrays import Floats, Ints
from linmod.backends import single_threaded_blas
from linmod.design import Design, Sample, encode
from linmod.design.timeline import Series
from linmod.errors import LinmodError, counted, listing
from linmod.estimators.model import LinearModel, with_coefficients
from linmod.estimators.parts import ErrorSizes
from linmod.estimators.problem import Problem
from linmod.estimators.response import LINEAR, Link, Response, Transformed
from linmod.evaluation.fit import Fit
from linmod.forecasting.backtest import Backtest, Forecasts, backtest, in_runs
from linmod.forecasting.origin import (
    MOST_ROWS,
    Carry,
    Discounted,
    History,
    Origin,
    carried,
    collected,
    response_column,
)
from linmod.formula.nodes import Name, number_text
from linmod.frozen import frozen, replace
from linmod.io import Batch
from linmod.resampling.splitters import sorted_times
from linmod.selection.series.choosing import Blend, Scale, Trials
from linmod.selection.series.discounting import Periods
from linmod.selection.series.terms import Offer, inputs_of
from linmod.selection.trace import Context, Selected, Selector, Trace, halt
from linmod.transforms.calendar import Fourier
from linmod.transforms.response import ResponseTransform
from linmod.validation.loop import Validation, from_sums

FEWEST_PERIODS = 8
_MOST_PERIODS, _MOST_CELLS, _MOST_COLUMNS = 20_000, 2_000_000, 100
_ORIGINS, _TRIED_CELLS = 30, 20_000


@frozen(kw_only=True)
class SeriesTrace(Trace):
    view = "series_view"

    scales: dict[str, float]  # each one's least error, over the least of all


def periods_of(sample: Sample, origin: Origin) -> int:
    """How many periods the series has, from the first row that is used."""
    last = origin.ends[origin.time].to_numpy().max(keepdims=True)
    steps = origin.clock.between(sorted_times(sample.table, origin.time)[:1], last)
    return round(float(steps[0])) + 1


def obstacle(sample: Sample, history: History) -> str | None:
    """Why these rows must get the model of any table. It refuses those that have no input."""
    origin, time, unit = history.origin, str(sample.roles.time), sample.roles.unit
    bare = not inputs_of(sample.design, time, unit)
    if origin is None:
        if bare and history.rows.height <= MOST_ROWS:  # this refuses a time that stands twice
            times = collected(history.rows, [time, *filter(None, [unit])])
            Series.of(times, time, unit, history.rows.types[time].kind)
        return history.no_origin
    if (short := _too_short(sample, origin)) and bare:
        raise LinmodError(f'{short} For a straight line, fit "{time}" as the only term.')
    return short or _unsuited(sample, origin)


def _too_short(sample: Sample, origin: Origin) -> str | None:
    """Why there are too few periods. Weekly and daily rows may do without a whole year."""
    clock, periods = origin.clock, periods_of(sample, origin)
    needs_two = clock.step.calendar == "months" or 1 < clock.season < 25
    if periods >= (least := max(FEWEST_PERIODS, 2 * clock.season * needs_two)):
        return None
    why = f", which is two whole {next(iter(clock.seasons), '')}s" * (least > FEWEST_PERIODS)
    return (
        f"The series is too short: {origin.time} has {counted(periods, 'period')} of "
        f"{clock.step.text(clock.kind)}, and auto needs {least} to choose a forecast{why}."
    )


def _unsuited(sample: Sample, origin: Origin) -> str | None:
    """Why a series that is long enough gets the model of any other table."""
    design, response = sample.design, sample.design.terms.response
    inputs = inputs_of(design, origin.time, origin.unit)
    nodes = [design.terms.variables[text] for term in inputs for text in term]
    units, width = origin.ends.height, design.only(inputs).width
    for node in nodes:
        if used := [name for name in node.sources if name in (origin.unit, *response.sources)]:
            role = "unit" if used[0] == origin.unit else "response"
            return (
                f"auto chooses no forecast from a formula with {node.text}, which uses the {role}. "
                "Leave that out, or use fit, whose models forecast too."
            )
    found = {
        "the response is neither a column of numbers, nor its log or root": bool(design.outcomes)
        or not (isinstance(response, Name) or ResponseTransform.of(response))
        or design.kinds[response.inputs[0]] != "number",
        "the response never changes": np.ptp(design.ranges.get(response.inputs[0], (0, 1))) == 0,
        "the formula has an offset or no intercept": bool(design.terms.offsets)
        or not design.intercept,
        "the inputs have too many columns": width > min(_MOST_COLUMNS, sample.table.height / 3),
        "the panel is too large": units > limits.COLUMNS - 2 * _MOST_COLUMNS
        or (units > 1 and units * periods_of(sample, origin) > _MOST_CELLS),
    }
    return next((f"{why.capitalize()}." for why, holds in found.items() if holds), None)


def _scales(design: Design, actual: Floats) -> list[Scale]:
    if given := ResponseTransform.of(design.terms.response):
        return [given]
    least = float(actual.min())
    shifts = [float(least == 0)] * (least > 0 or (least == 0 and not (actual % 1).any()))
    roots = [ResponseTransform("", None, 0.0)] * bool(least >= 0)
    return [None, *roots, *(ResponseTransform("", 1.0, shift) for shift in shifts)]


def _applied(scale: Scale, values: Floats) -> Floats:
    return scale.apply(np.maximum(values, -scale.shift)) if scale else values


def _columns(design: Design, batch: Batch) -> Floats:
    rows = encode(design, batch)
    return np.column_stack([rows.root_weights**2, *rows.block.written_out()])


@frozen
class _Panel:
    """A sample's rows by period and unit, with the columns of all that it is offered."""

    offer: Offer
    origin: Origin
    count: int  # of periods

    @cached_property
    def design(self) -> Design:
        offer = self.offer
        return offer.design([offer.trend, *filter(None, [offer.year]), *offer.own], offer.inputs)

    @cached_property
    def spans(self) -> dict[tuple[str, ...], Ints]:
        pairs = zip(self.design.terms.terms, self.design.spans, strict=True)
        return {term: np.array(span, dtype=np.intp) - 1 for term, span in pairs}

    def period_of(self, frame: pl.DataFrame) -> Ints:
        last = self.origin.ends[self.origin.time].to_numpy().max(keepdims=True)
        steps = self.origin.clock.between(last, frame[self.origin.time].to_numpy())
        return np.round(steps).astype(np.intp) + self.count - 1

    @cached_property
    def laid_out(self) -> tuple[Floats, Floats, Floats]:
        """The responses, which are NaN where there is no row; the weights; and the columns."""
        origin, table, name = self.origin, self.offer.sample.table, response_column(self.design)
        frame = collected(table, [origin.time, name, *filter(None, [origin.unit])])
        columns = np.vstack(list(table.map(partial(_columns, self.design), "Reading rows")))
        inside = (periods := self.period_of(frame)) >= 0
        at, shape = (
            (periods[inside], origin.units_of(frame)[inside]),
            (self.count, origin.ends.height),
        )
        actual, values = np.full(shape, np.nan), np.zeros((*shape, columns.shape[1]))
        actual[at], values[at] = frame[name].to_numpy()[inside], columns[inside]
        return actual, values[..., 0] / columns[:, 0].mean(), values[..., 1:]

    @cached_property
    def standard(self) -> tuple[Floats, Floats]:
        """The columns' means and spreads."""
        columns = self.laid_out[2][self.laid_out[1] > 0]
        return columns.mean(axis=0), np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), 1)

    def trials(self) -> tuple[Trials, Periods]:
        """The trials, on evenly spaced units where there are many; and the periods of all units."""
        (actual, weights, columns), (centre, spread) = self.laid_out, self.standard
        offer, clock, count, width = self.offer, self.origin.clock, self.count, columns.shape[2]
        scales = _scales(self.design, actual[weights > 0])
        scaled = [np.nan_to_num(_applied(scale, actual))[..., None] for scale in scales]
        longest = max([1, *(size for size in clock.seasons.values() if count >= 2 * size)])
        half_lives = max(longest, 4, count / 50) * np.array([1.0, 2.0, 4.0, 16.0])
        whole = Periods(
            np.dstack([(columns - centre) / spread, *scaled]), weights, width, half_lives
        )
        first = max(
            3 * longest // 2 + 2, 5, count - max(5 * longest, 6 * clock.horizon, count // 3)
        )
        first = min(first, count - 2)
        stride = math.ceil((count - first) / _ORIGINS)
        stride += stride > 1 and clock.season > 1 and not stride % clock.season
        year = self.spans.get((offer.year or "",), np.empty(0, dtype=np.intp))
        sizes = [0, *([2 * one for one in offer.waves] or [len(year)] * bool(offer.year))]
        units = np.flatnonzero(weights.any(axis=0))
        units = units[:: math.ceil(len(units) / max(_TRIED_CELLS // count, 20))]
        fixed = [(offer.trend,), (offer.year,)]
        return Trials(
            replace(whole, values=whole.values[:, units], weights=weights[:, units]),
            actual[:, units],
            scales,
            range(count - 1, first - 1, -stride)[::-1],
            min(clock.horizon, count - first),
            np.array([~np.isin(np.arange(width), year[size:]) for size in sizes]),
            [
                (span, term not in offer.inputs)
                for term, span in self.spans.items()
                if term not in fixed and len(span)
            ],
        ), whole

    def equation(self, slopes: Floats, levels: Floats) -> tuple[Design, Floats, Floats]:
        """The terms that are left; their coefficients; and what those miss of each unit's level."""
        offer, origin = self.offer, self.origin
        own = {term: slopes[span] for term, span in self.spans.items() if slopes[span].any()}
        if offer.waves and offer.year and (offer.year,) in own:
            waves = np.trim_zeros(own[(offer.year,)], "b")
            finest = (offer.with_waves(len(waves) // 2),)
            own = {finest if term == (offer.year,) else term: one for term, one in own.items()}
            own[finest] = waves
        added = [term[0] for term in own if term not in offer.inputs]
        added += [offer.unit] if offer.unit and len(levels) > 1 else []
        design = offer.design(added, [term for term in offer.inputs if term in own])
        coefficients, codes = np.zeros(design.width), np.zeros(len(levels), dtype=np.intp)
        if offer.unit in design.factors:
            ends = Batch(origin.ends, np.arange(len(levels)), "")
            codes = design.factors[offer.unit].codes(design.evaluator(ends))
        known = np.isfinite(levels) & (codes >= 0)
        means = np.bincount(codes[known], levels[known]) / np.bincount(codes[known])
        own[(offer.unit or "",)], coefficients[0] = means[1:] - means[0], means[0]
        for term, span in zip(design.terms.terms, design.spans, strict=True):
            coefficients[span] = own[term]
        return design, coefficients, np.where(known, levels - means[codes], np.nan)


@frozen
class Forecasting(Selector):
    origin: Origin
    runs: int | None  # of origins, whose errors are compared as those of folds are

    kind, subject, decides_rank = combinations.AUTO, "The choice of forecast", False

    def select(self, problem: Problem, context: Context) -> Selected:
        count = min(periods_of(context.sample, self.origin), _MOST_PERIODS)
        rows = _Panel(Offer.of(context.sample, self.origin, count), self.origin, count)
        with np.errstate(all="ignore"), single_threaded_blas():
            trials, whole = rows.trials()
            recipe = trials.recipe(count)
            model, carry, scale = self._fitted(problem, rows, trials, whole, recipe)
            # The first origins had hardly any errors to choose by.
            found = trials.forecasts(trials.origins[len(trials.origins) // 4 :])
            carry, sizes = _with_widths(carry, trials, found, scale)
            losses = trials.losses(count).min(axis=(1, 2, 3)).tolist()
        names = (
            "identity" if not one else "log" if one.log_base else "sqrt" for one in trials.scales
        )
        scales = dict(zip(names, losses, strict=True))

        def trace(fits: Sequence[Fit], notes: Sequence[str]) -> SeriesTrace:
            fit = fits[0]
            if scale and fit.response.original:  # whose residuals on old rows overstate the errors
                fit = replace(fit, response=Transformed(scale))
            stopped = halt("its forecasts from earlier origins erred least")
            told = (*notes, *_left_out(rows.offer, fit.design), *_notes(rows, trials))
            return SeriesTrace(fit=fit, notes=told, stopped=stopped, scales=scales)

        return Selected(
            [replace(model, out_of_fold=sizes)],
            None,
            replace(problem, design=model.design),
            model.design,
            trace=trace,
            validation=self._validation(model, trials, found),
            backtest=self._backtest(trials, found),
            origin=replace(self.origin, carry=carry),
        )

    def _validation(
        self, model: LinearModel, trials: Trials, found: dict[int, Floats]
    ) -> Validation | None:
        """The squared errors of the forecasts in `found`, with each run of origins as a fold."""
        if not self.runs:
            return None
        sums, weights = [], trials.periods.weights
        for at, own in found.items():
            actual = trials.actual[at : at + len(own)]
            mean = np.nansum(trials.actual[:at] * weights[:at]) / (weights[:at].sum() or 1)
            shares = weights[at : at + len(own)] * (known := np.isfinite(own - actual))
            squares = (np.nansum(shares * (one - actual) ** 2) for one in (own, mean))
            sums.append([known.sum(), shares.sum(), *squares])
        counts, *by_run = in_runs(np.array(sums), self.runs)
        if not counts.any():
            return None
        origins = counted(len(found), "earlier origin")
        method = f"forecasts from {origins}, forward in time by {self.origin.time}"
        result = from_sums(model.design, method, round(counts.sum()), *by_run)
        return replace(result, formula=model.formula, scale="")  # forecasts are in own units

    def _backtest(self, trials: Trials, found: dict[int, Floats]) -> Backtest | None:
        if not self.runs:
            return None
        actual, season = trials.actual.T, self.origin.clock.season
        forecasts = [
            Forecasts.of(actual[:, :at], actual[:, at : at + len(fit)], fit.T, season)
            for at, fit in found.items()
        ]
        source = f"{counted(len(found), 'earlier origin')}, with the choice made anew at each"
        return backtest(forecasts, self.origin, source, self.runs)

    def _fitted(
        self, problem: Problem, rows: _Panel, trials: Trials, whole: Periods, recipe: Blend
    ) -> tuple[LinearModel, Carry, Scale]:
        count, memory, (centre, spread) = rows.count, recipe.memory, rows.standard
        (sums,), (kept,) = whole.sums(memory, [count]), trials.screened(whole, [count])
        solved = recipe.of(whole.solved(sums, trials.sets(kept)))
        slopes, levels, seen = solved.slopes[:, 0], solved.levels[:, 0], whole.weights > 0
        errors = whole.values[..., whole.width + recipe.scale] - levels
        errors = np.nan_to_num(errors - whole.values[..., : whole.width] @ slopes)
        states = carried(errors, seen, *memory, np.zeros(1))
        last = states[rows.period_of(self.origin.ends) + 1, np.arange(len(levels))]
        lasting = last * (memory.persistence == 1)  # an error that never fades is part of the level
        levels = levels + lasting - slopes @ (centre / spread)
        design, coefficients, missed = rows.equation(slopes / spread, levels)
        # Each unit's spread is drawn toward that of all, as if by ten more rows.
        squares = ((errors - states[:-1]) ** 2 * seen).sum(axis=0)
        usual = squares.sum() / seen.sum() or 1.0
        spreads = np.sqrt((squares / usual + 10) / (seen.sum(axis=0) + 10))
        scale = trials.scales[recipe.scale]
        scale = scale and scale.for_normal_errors(solved.variances[0])
        response: Response = LINEAR
        if scale and not scale.column:
            ends = (-700.0, 700.0) if scale.log_base else (0.0, 1e150)
            response = Link("log" if scale.log_base else "sqrt", scale.shift, ends, scale.smearing)
        summary = replace(problem, design=design).summary
        half_life = float(np.exp(recipe.weights.sum(axis=1) @ np.log(whole.half_lives)))
        method = Discounted(half_life)
        model = with_coefficients(design, summary, coefficients, design.width, method, response)
        weights = (0.0, float(solved.variances[0]), 0.0)
        return model, Carry(*memory, last - lasting + missed, spreads, weights), scale


def _with_widths(
    carry: Carry, trials: Trials, found: dict[int, Floats], scale: Scale
) -> tuple[Carry, ErrorSizes]:
    """The variance at each horizon is fitted to the errors of the earlier forecasts."""
    from scipy.optimize import nnls

    horizon, count = trials.horizon, len(trials.actual)
    errors = np.full((len(found), horizon, trials.actual.shape[1]), np.nan)
    for own, (at, fit) in zip(errors, found.items(), strict=True):
        own[: len(fit)] = _applied(scale, trials.actual[at : at + horizon]) - _applied(scale, fit)
    known = np.isfinite(errors)
    weights = known * trials.recency(count)[-len(found) :, None, None]
    counts = weights.sum(axis=(0, 2))
    squares = (np.where(known, errors, 0.0) ** 2 * weights).sum(axis=(0, 2))
    shapes = replace(carry, horizon=horizon).shapes(horizon)
    means = np.nan_to_num(squares / counts)
    roots = np.nan_to_num(np.sqrt(counts) / np.maximum.accumulate(means), posinf=0.0)
    parts = nnls((shapes * roots).T, means * roots)[0] if roots.any() else np.zeros(3)
    # A few origins can miss the growth that the recipe itself implies, or the error of its trend.
    rows = (trials.periods.weights > 0).sum()
    surprise = carry.weights[1]
    parts = np.maximum(parts, (means[0] or surprise) * np.array([0.0, 0.25, 1 / rows / horizon]))
    parts[0] += max(surprise - parts.sum(), 0.0)
    df = max((count - min(found)) * errors.shape[2] / math.sqrt(horizon), 3.0)
    widths = replace(carry, weights=(*parts.tolist(),), horizon=horizon, df=df)
    return widths, ErrorSizes.of(errors[known] if known.any() else np.zeros(1))


def _left_out(offer: Offer, design: Design) -> Iterator[str]:
    """Name the user's terms that the equation lacks, and those of which it has only bends."""
    kept, idle = design.terms.terms, []
    for name in (":".join(term) for term in offer.inputs if term not in kept):
        knots = {(bend,): at for bend, (of, at) in offer.bends.items() if of == name}
        if not (used := [term for term in kept if term in knots]):
            idle.append(name)
            continue
        first, inputs = (
            min(used, key=knots.__getitem__),
            {*design.variables[used[0][0]].node.inputs},
        )
        others = [
            ":".join(term)
            for term in kept
            if term not in used and any(inputs & {*design.variables[v].node.inputs} for v in term)
        ]
        but = f" except through {listing(others)}" * bool(others)
        yield (
            f"Below {number_text(knots[first])}, {name} has no effect on a forecast{but}: "
            f"{first[0]} was kept in its place."
        )
    if idle:
        yield f"Terms left out, since they did not lower AIC: {listing(idle)}."


def _notes(rows: _Panel, trials: Trials) -> Iterator[str]:
    origin, tried = rows.origin, trials.actual.shape[1]
    if rows.count < 2 * origin.clock.seasons.get("year", 0):
        yield f"No season of a year was tried, since {origin.time} covers less than two years."
    nodes = (part for node in rows.offer.sample.design.terms.nodes for part in node.walk())
    if origin.clock.kind == "number" and not any(isinstance(one, Fourier) for one in nodes):
        step = origin.clock.step.size
        period = 1 if step < 0.4 else 12 * step  # a step that is a fraction is one of a whole
        steps = round(period / step)
        yield (
            f"No season was tried, since {origin.time} holds numbers and not dates. A formula can "
            f"name one: fourier({rows.offer.trend}, {min(3, (steps - 1) // 2)}, period = "
            f"{period:.12g}) repeats every {steps:,} steps."
        )
    if tried < (units := int(np.count_nonzero(rows.laid_out[1].sum(axis=0)))):
        yield (
            f"The choice and its errors go by {tried:,} of the {units:,} values of "
            f"{origin.unit}. The coefficients come from all."
        )
    if rows.count < periods_of(rows.offer.sample, origin):
        yield f"Only the last {rows.count:,} periods were fitted."
