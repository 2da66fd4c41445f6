"""Errors that allow for autocorrelation and unequal variance (HAC), after Newey and West (1987).

The weights are Bartlett's, and go by the time between two rows of a unit. Rows may come in any
order, so all their scores are held in memory.
"""

import numpy as np
import polars as pl

from linmod.arrays import Floats, Mask
from linmod.design import Design
from linmod.design.timeline import Series, check_size
from linmod.errors import LinmodError, option
from linmod.estimators.inference import RobustErrors
from linmod.estimators.leverage import RowFits
from linmod.estimators.model import LinearModel
from linmod.frozen import frozen
from linmod.inference.covariance.sandwich import Covariance, Meat, Sizes, root_of_meat, score_rows

_RUN_ROWS = 16_384  # whose scores stay in the processor's cache

_Pieces = list[tuple[pl.DataFrame, Floats]]


def default_lags(periods: int) -> int:
    """The rule of Newey and West (1994)."""
    return int(4 * (periods / 100) ** (2 / 9))


@frozen
class Window:
    series: Series
    periods: Floats
    lags: int

    def meat(self, scores: Floats, sizes: Sizes) -> tuple[Floats, int]:
        """`scores` has a column for each row of the table."""
        # Rows that stand between two periods put more rows into a window than it has lags.
        crowded = bool(np.abs(self.periods - np.round(self.periods)).max() > 0.01)
        reach, count = min(self.lags * (1 + crowded), self.series.longest - 1), len(self.periods)
        half = np.zeros((len(scores), len(scores)))
        for start in range(0, count, _RUN_ROWS):
            rows = slice(max(start - reach, 0), min(start + _RUN_ROWS, count))
            half += self._half(scores.take(self.series.order[rows], axis=1), rows, start, reach)
        return (half + half.T) * sizes.correction, sizes.df

    def _half(self, scores: Floats, rows: slice, start: int, reach: int) -> Floats:
        """Of `rows`, those from `start` on, each with itself and with the ones before it."""
        units, periods, first = self.series.units[rows], self.periods[rows], start - rows.start
        paired = scores[:, first:] / 2
        for back in range(1, min(reach + 1, len(units))):
            now, then = slice(max(first, back), None), slice(max(first, back) - back, -back)
            steps = np.round(periods[now] - periods[then])  # at a gap, more than the rows
            weights = np.maximum(1 - steps / (self.lags + 1), 0) * (units[now] == units[then])
            paired[:, now.start - first :] += scores[:, then] * weights
        return np.asarray(scores[:, first:] @ paired.T)


@frozen
class NeweyWest(Covariance):
    time: str
    unit: str | None
    lags: int | None

    @property
    def columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(dict.fromkeys(filter(None, [self.time, self.unit])))

    def window(self, design: Design, keys: pl.DataFrame) -> Window:
        series = Series.of(keys, self.time, self.unit, design.kinds[self.time])
        periods = series.periods(design.timeline.step if design.timeline else series.step())
        usual = min(default_lags(series.longest), series.longest - 1)
        return Window(series, periods, usual if self.lags is None else self.lags)

    def meat(self, design: Design, keys: pl.DataFrame, alone: Mask) -> Meat:
        return self.window(design, keys).meat

    def tally(self, fits: RowFits) -> _Pieces:
        check_size(fits.model.n, 2 * fits.model.rank + 6, option("se", "HAC"))
        keys = pl.DataFrame([fits.batch.frame.get_column(name) for name in self.columns])
        return [(keys, score_rows(fits))]

    def merge(self, left: _Pieces, right: _Pieces) -> _Pieces:
        return left + right

    def errors(self, model: LinearModel, total: _Pieces) -> RobustErrors:
        window = self.window(model.design, pl.concat([keys for keys, _ in total]))
        if window.lags > (span := round(np.ptp(window.periods))):
            raise LinmodError(
                f"{option('lags', window.lags)} reaches past the first row: {self.time} spans "
                f"{span:,} steps. Ask for fewer lags, or leave lags= out."
            )
        meat, df = window.meat(np.hstack([scores for _, scores in total]), Sizes.of(model))
        return RobustErrors("HAC", root_of_meat(meat), df, lags=window.lags)
