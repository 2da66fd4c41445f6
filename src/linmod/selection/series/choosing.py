"""Which scale, memory, half-life, trend and season: by the errors of earlier forecasts.

A few origins cannot name one best recipe. So each gets a weight that falls steeply with its error,
and the coefficients of all that share the chosen scale and memory are averaged by those weights.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linmod.arrays import Floats, Ints, Mask
from linmod.backends.threads import check_wanted
from linmod.frozen import frozen
from linmod.selection.series.discounting import Memory, Periods, Solved
from linmod.transforms.response import ResponseTransform

Scale = ResponseTransform | None

# Errors that die away, and then errors that move the level for good, ever faster.
MEMORIES = (
    *(Memory(*one) for one in ((0.0, 0.0), (0.6, 0.6), (0.85, 0.85), (0.9, 0.4), (0.95, 0.7))),
    *(Memory(1.0, gain) for gain in (0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 1.0, 1.3)),
)
_FOR_SCREENING = MEMORIES[4]  # so long a memory lets no input pass by a common drift
_STEEPNESS = 7  # a tenth more error halves a weight, where one series has six horizons of errors
_ENOUGH = 0.6  # of the weight: a season is no finer than the recipes that hold so much


class Blend(NamedTuple):
    scale: int
    memory: Memory
    weights: Floats  # by half-life and set of columns

    def of(self, solved: Solved) -> Solved:
        return Solved._make(np.tensordot(self.weights, one[..., [self.scale]], 2) for one in solved)


@frozen
class Trials:
    periods: Periods
    actual: Floats  # by period and unit, in the response's own units
    scales: Sequence[Scale]
    origins: Sequence[int]
    horizon: int
    seasons: Mask  # sets of columns, ever larger. The first column is the trend.
    groups: Sequence[tuple[Ints, bool]]  # the columns that must earn their place

    def sets(self, kept: Mask) -> Mask:
        """Each season without a trend, and then each with it."""
        return np.vstack([self.seasons & kept & (np.arange(len(kept)) > 0), self.seasons & kept])

    def screened(self, periods: Periods, origins: Sequence[int]) -> list[Mask]:
        if not self.groups:
            return [np.ones(periods.width, dtype=bool)] * len(origins)
        pairs = zip(periods.sums(_FOR_SCREENING, origins), origins, strict=True)
        return [periods.screened(sums[0][-1], origin, self.groups) for sums, origin in pairs]

    @cached_property
    def _kept(self) -> dict[int, Mask]:
        return dict(zip(self.origins, self.screened(self.periods, self.origins), strict=True))

    def _solved(self, memory: Memory, origins: Sequence[int]) -> Iterator[Solved]:
        for sums, origin in zip(self.periods.sums(memory, origins), origins, strict=True):
            check_wanted()
            yield self.periods.solved(sums, self.sets(self._kept[origin]))

    @cached_property
    def _errors(self) -> tuple[Floats, Floats]:
        """Absolute, by scale, memory, half-life, set, origin and horizon; and their weight."""
        periods, count = self.periods, (len(self.origins), self.horizon)
        shape = (len(self.scales), len(MEMORIES), len(periods.half_lives), 2 * len(self.seasons))
        errors, weights = np.zeros(shape + count), np.zeros(count)
        for index, memory in enumerate(MEMORIES):
            for at, solved in enumerate(self._solved(memory, self.origins)):
                origin = self.origins[at]
                ahead = periods.ahead(solved, memory.persistence, origin, self.horizon)
                later = slice(origin, origin + self.horizon)
                own = periods.weights[later] * periods.weights[:origin].any(axis=0)
                weights[at, : len(own)] = own.sum(axis=1)
                for number, scale in enumerate(self.scales):
                    fit = scale.undo(ahead[..., number]) if scale else ahead[..., number]
                    sizes = np.where(own > 0, np.fmin(np.abs(fit - self.actual[later]), 1e200), 0.0)
                    errors[number, index, :, :, at, : len(own)] = (sizes * own).sum(axis=-1)
        return errors, weights

    def recency(self, now: int) -> Floats:
        return np.asarray(
            0.5 ** ((now - np.array(self.origins)) / max(3 * self.periods.half_lives[0], now / 6))
        )

    def losses(self, now: int) -> Floats:
        """Of the forecasts whose outcomes were known by then, over the least.

        Each horizon's errors are measured by its best, and the nearer ones count for more.
        """
        (errors, weights), steps = self._errors, np.arange(1, self.horizon + 1)
        known = np.array(self.origins)[:, None] + steps <= now
        shares = known * np.minimum(self.recency(now), 1.0)[:, None]
        totals = np.einsum("...oh,oh->...h", errors, shares)
        totals += 1e-11 * np.nanmax(np.abs(self.actual[:now]), initial=1e-100)  # for exact fits
        counts = ((weights > 0) & known).sum(axis=0) / steps + 1e-100
        found = totals / totals.reshape(-1, self.horizon).min(axis=0) @ counts
        return np.asarray(found / found.min())

    def recipe(self, now: int) -> Blend:
        """The more errors are known, the steeper the weights. Of the memories, it takes the one
        whose effects are nearest to the weighted mean of all."""
        earlier = sum(origin < now for origin in self.origins)
        stretches = min((now - self.origins[0]) / self.horizon, earlier)
        evidence = max(stretches / 6, 1) * min(self.actual.shape[1], 9)  # units share their luck
        weights = self.losses(now) ** -(_STEEPNESS * evidence**0.5) + 1e-300
        scale = int(np.argmax(weights.sum(axis=(1, 2, 3)).round(9)))
        shares, steps = weights[scale].sum(axis=(1, 2)), np.arange(self.horizon)
        effects = np.array([one.gain * one.persistence**steps for one in MEMORIES])
        memory = int(
            np.argmin((effects - shares @ effects / shares.sum()) ** 2 @ (1 / (steps + 1)))
        )
        own = weights[scale, memory].reshape(-1, 2, len(self.seasons))
        finest = np.argmax(own.sum(axis=(0, 1)).cumsum() >= _ENOUGH * own.sum())
        own[..., finest + 1 :] = 0.0
        return Blend(scale, MEMORIES[memory], own.reshape(len(own), -1) / own.sum())

    def forecasts(self, origins: Sequence[int]) -> dict[int, Floats]:
        """Forecast from each origin, by horizon and unit, with the choice made anew each time."""
        recipes, found = {origin: self.recipe(origin) for origin in origins}, {}
        for memory in {one.memory for one in recipes.values()}:
            own = [origin for origin in origins if recipes[origin].memory == memory]
            for origin, solved in zip(own, self._solved(memory, own), strict=True):
                mean, scale = recipes[origin].of(solved), self.scales[recipes[origin].scale]
                ahead = self.periods.ahead(mean, memory.persistence, origin, self.horizon)[..., 0]
                scale = scale and scale.for_normal_errors(mean.variances[0])
                found[origin] = scale.mean(ahead) if scale else ahead
        return dict(sorted(found.items()))
