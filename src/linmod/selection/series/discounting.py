"""Least squares in which old rows fade and errors are carried on, at each of several origins.

Every column is replaced by its surprises, as Cochrane and Orcutt do for one lag. Each unit's own
level is then swept out of the cross-products.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from linmod.arrays import Floats, Ints, Mask
from linmod.forecasting.origin import carried
from linmod.frozen import frozen

_RIDGE = 1e-8  # on standardised columns: it only settles those that repeat others


class Memory(NamedTuple):
    persistence: float
    gain: float


class Solved(NamedTuple):
    """The first two axes are the half-life and the set of columns, and the last is the scale."""

    slopes: Floats  # by column
    levels: Floats  # by unit
    errors: Floats  # that each unit carries
    variances: Floats  # of a surprise


@frozen
class Periods:
    values: Floats  # by period, unit and column: the terms' columns, and the response's scales
    weights: Floats  # by period and unit; 0 where there is no row
    width: int  # of the terms
    half_lives: Floats

    def sums(self, memory: Memory, origins: Sequence[int]) -> Iterator[tuple[Floats, ...]]:
        """Of the rows before each origin, by half-life: the cross-products within units; what
        each column adds to each unit's level, and to its carried error; and the weight."""
        columns = np.insert(self.values, 0, 1.0, axis=2)
        states = carried(columns, self.weights[..., None] > 0, *memory, np.zeros(1))
        columns -= states[:-1]
        (_, units, size), fading = columns.shape, 0.5 ** (1 / self.half_lives[:, None, None])
        products, totals = np.zeros((len(fading), size, size)), np.zeros((len(fading), units, size))
        weight = np.zeros(fading.shape)
        for start, stop in zip([0, *origins], origins, strict=False):
            for one in (products, totals, weight):
                one *= fading ** (stop - start)
            rows = columns[start:stop]
            for at, rate in enumerate(fading):
                own = rate ** np.arange(stop - start)[::-1, None] * self.weights[start:stop]
                weighted = rows * own[..., None]
                products[at] += weighted.reshape(-1, size).T @ rows.reshape(-1, size)
                totals[at] += np.einsum("tu,tuc->uc", rows[..., 0], weighted)
                weight[at] += own.sum()
            means = totals[..., 1:] / totals[..., :1]
            within = products[:, 1:, 1:] - totals[..., 1:].mT @ np.nan_to_num(means)
            yield within, means, states[stop, :, 1:] - states[stop, :, :1] * means, weight.copy()

    def solved(self, sums: tuple[Floats, ...], sets: Mask) -> Solved:
        """Solve the sums for each half-life and each set of columns, which is a row of `sets`."""
        (within, means, states, weight), width = sums, self.width
        scales = within.shape[1] - width
        both = np.zeros((len(within), len(sets), width + scales, scales))
        both[:, :, width:] = np.eye(scales)
        for at, own in enumerate(map(np.flatnonzero, sets)):
            square = within[:, own[:, None], own] + _RIDGE * np.eye(len(own))
            both[:, at, own] = -np.linalg.solve(square, within[:, own, width:])
        squares = (both * (within[:, None] @ both)).sum(axis=2)
        levels, errors = (one[:, None] @ both for one in (means, states))
        return Solved(-both[:, :, :width], levels, errors, np.maximum(squares, 0.0) / weight)

    def ahead(self, solved: Solved, persistence: float, origin: int, horizon: int) -> Floats:
        """Forecast from an origin. The last three axes are the horizon, the unit and the scale."""
        rows = self.values[origin : origin + horizon, :, : self.width]
        terms = rows.reshape(-1, self.width) @ solved.slopes
        terms = terms.reshape(*terms.shape[:-2], *rows.shape[:2], -1)
        left = persistence ** np.arange(len(rows))[:, None, None]
        return terms + solved.levels[..., None, :, :] + left * solved.errors[..., None, :, :]

    def screened(self, within: Floats, origin: int, groups: Sequence[tuple[Ints, bool]]) -> Mask:
        """The columns left when groups of them are dropped by AIC or, where flagged, by BIC."""
        kept, left, seen = np.ones(self.width, dtype=bool), list(groups), self.weights[:origin] > 0
        response = (self.width + len(within)) // 2  # the middle scale
        while left:
            own, place = np.flatnonzero(kept), np.cumsum(kept) - 1
            inverse = np.linalg.inv(within[own[:, None], own] + _RIDGE * np.eye(len(own)))
            slopes = inverse @ within[own, response]
            squares = max(within[response, response] - slopes @ within[own, response], _RIDGE)
            variance = squares / max(seen.sum() - seen.any(axis=0).sum() - len(own), 1e-3)
            worth = [
                slopes[at] @ np.linalg.solve(inverse[at[:, None], at], slopes[at]) / len(at) / cost
                for columns, strict in left
                for at, cost in [(place[columns], max(strict * math.log(seen.sum() + 1), 2))]
            ]
            if min(worth) > variance:
                break
            kept[left.pop(int(np.argmin(worth)))[0]] = False
        return kept
