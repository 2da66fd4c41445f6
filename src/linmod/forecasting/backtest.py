"""The errors of forecasts by horizon, beside those of the last value and of the season before."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from linmod import defaults
from linmod.arrays import Floats
from linmod.errors import counted
from linmod.estimators.model import LinearModel
from linmod.estimators.prediction import has_intervals
from linmod.forecasting.origin import History, Origin, collected, numbers_at, response_column
from linmod.forecasting.recursion import Recursion
from linmod.frozen import frozen, replace
from linmod.result import Result
from linmod.validation.loop import in_proportion

_MOST_PERIODS = 120  # that are judged, since each may take a step of the recursion
_MOST_LOST = 0.05  # rows without a forecast, as a share of those with one, in a verdict that passes
MOST_FOLDS = 20  # from whose starts a model is judged


@frozen
class HorizonError:
    horizon: int  # 0 for all of them
    n: int
    mae: float
    rmse: float
    last_value_mae: float
    same_season_mae: float
    coverage: float


@frozen
class Backtest(Result):
    """The errors of forecasts, in own units. No forecast saw a response after its origin."""

    _view = "forecast_view:backtest"

    source: str  # where the forecasts started
    season: str  # "day", "week", "year", or "" for none
    overall: HorizonError
    by_horizon: tuple[HorizonError, ...]
    answer: str  # against the better baseline: better, worse or cannot tell

    @property
    def baselines(self) -> dict[str, float]:
        both = {
            "the last value": self.overall.last_value_mae,
            f"the same time a {self.season} before": self.overall.same_season_mae,
        }
        return {name: mae for name, mae in both.items() if not math.isnan(mae)}


class Forecasts(NamedTuple):
    """Forecasts from one origin, and their baselines: a row per unit, a column per horizon."""

    actual: Floats
    fit: Floats
    last_value: Floats
    same_season: Floats
    covered: Floats

    @classmethod
    def of(cls, past: Floats, actual: Floats, fit: Floats, season: int) -> Forecasts:
        """Set forecasts beside their baselines.

        `past` has each unit's responses up to the origin. The last value fills a gap in the season.
        """
        latest = np.where(np.isnan(past), 0, np.arange(past.shape[1])).max(axis=1)
        last = np.broadcast_to(past[np.arange(len(past)), latest, None], fit.shape)
        same = none = np.full(fit.shape, np.nan)
        if 1 < season <= past.shape[1]:
            same = past[:, np.arange(fit.shape[1]) % season - season]
            same = np.where(np.isnan(same), last, same)
        return cls(actual, fit, last, same, none)


def forecasts_of(
    model: LinearModel, origin: Origin, later: pl.DataFrame, most: int = _MOST_PERIODS
) -> Forecasts | None:
    """Forecast the rows that follow the origin, from their own inputs. None if no row does."""
    units, periods = origin.place(later)
    if not len(periods := periods[units >= 0]) or not 0 < periods.min() <= most:
        return None
    response, horizon = response_column(model.design), min(int(periods.max()), most)
    level = defaults.LEVEL if has_intervals(model) else None
    paths = Recursion(model, origin, horizon, origin.checked(later)).paths(level)
    actual = numbers_at(later, response, origin.grid(later, 1, horizon))
    kept = min(origin.clock.season, 1 - int(origin.place(origin.rows)[1].min()))
    past = numbers_at(origin.rows, response, origin.grid(origin.rows, 1 - kept, 0))
    covered = (paths.lower <= actual) & (actual <= paths.upper)
    found = Forecasts.of(past, actual, paths.fit, origin.clock.season)
    return found._replace(covered=np.where(np.isnan(paths.lower), np.nan, covered))


def in_runs(sums: Floats, runs: int) -> Floats:
    """Add up a row per origin into a column per run of origins."""
    return np.array([one.sum(axis=0) for one in np.array_split(sums, min(runs, len(sums)))]).T


def backtest(
    forecasts: list[Forecasts], origin: Origin, source: str, runs: int = 1
) -> Backtest | None:
    """Add up the errors of forecasts from origins that are in order of time.

    With several `runs` of origins, a difference from the baseline must be clear across them.
    """
    horizon = max((one.fit.shape[1] for one in forecasts), default=0)
    sums = np.zeros((len(forecasts), 6, horizon))
    for own, one in zip(sums, forecasts, strict=True):
        errors, last, same = (np.abs(values - one.actual) for values in one[1:4])
        parts = np.array([np.ones(errors.shape), errors, errors**2, last, same, one.covered])
        own[:, : errors.shape[1]] = np.where(np.isfinite(errors), parts, 0.0).sum(axis=1)
    if not sums[:, 0].any():
        return None

    def row(at: int, totals: Floats) -> HorizonError:
        mae, mse, *others = (totals[1:] / totals[0]).tolist()
        return HorizonError(at, round(totals[0]), mae, math.sqrt(mse), *others)

    totals, answer = sums.sum(axis=(0, 2)), "cannot tell"
    if not np.isnan(totals[3:5]).all():
        best = 3 + int(np.nanargmin(totals[3:5]))
        if runs == 1:
            tied = math.isclose(totals[1], totals[best], abs_tol=1e-9 * totals[3])
            answer = answer if tied else "better" if totals[1] < totals[best] else "worse"
        elif len(sums) > 1:
            each = in_runs(sums.sum(axis=2), runs)
            answer = in_proportion(each[1], each[best], each[0]).answer
    if lost := sum(int((np.isfinite(one.actual) & np.isnan(one.fit)).sum()) for one in forecasts):
        source += f" ({counted(lost, 'more row')} got none, for lack of an earlier row or an input)"
        answer = "cannot tell" if answer == "better" and lost > _MOST_LOST * totals[0] else answer
    rows = (row(at, own) for at, own in enumerate(sums.sum(axis=0).T, 1) if own[0])
    return Backtest(source, next(iter(origin.clock.seasons), ""), row(0, totals), (*rows,), answer)


def from_folds(history: History, models: Mapping[float, LinearModel]) -> Backtest | None:
    """Judge forecasts from each of these times, by the model of the rows before it."""
    origin, found = history.origin, list[Forecasts | None]()
    if not (origin and models):
        return None
    design = next(iter(models.values())).design
    rows = collected(history.rows, [name for name in history.rows.types if name in design.kinds])
    for time, model in models.items():
        before = pl.col(origin.time) < time
        start = replace(origin, rows=origin.rows.filter(before)).up_to(response_column(design))
        found.append(forecasts_of(model, start, rows.filter(~before), origin.clock.horizon))
    made = list(filter(None, found))
    return backtest(made, origin, f"the starts of {counted(len(made), 'fold')}", MOST_FOLDS)
