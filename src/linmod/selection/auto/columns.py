"""The columns that a small model is made of: pieces of a curve, groups of levels, and products."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from linmod.arrays import Floats, Ints
from linmod.design.variables import Factor
from linmod.frozen import frozen
from linmod.selection.auto.features import (
    commonest_levels,
    most_levels,
    places_among,
    without_rare_gaps,
)
from linmod.selection.auto.inputs import Input, Rows
from linmod.transforms.splines import knots_among, ramp

_MOST_PIECES, _ROWS_A_PIECE = 24, 15
_ALL_PIECES = 1_500  # that the numbers may have together


class Stretch(NamedTuple):
    """Some steps of one input: pieces of a number that lie side by side, or levels of a factor."""

    input: int
    steps: tuple[int, ...]
    falling: bool = False  # whether a number is measured down from the top of its pieces


Column = tuple[Stretch, ...]  # two parts for an interaction


@frozen
class Pieces:
    knots: Floats
    gap: float  # the value that stands in for one

    @property
    def size(self) -> int:
        return len(self.knots) - 1

    @property
    def multiplies(self) -> bool:
        """Whether its product with another can be squared."""
        return bool(1e-50 < np.ptp(self.knots) < 1e50)

    def is_plain(self, part: Stretch) -> bool:
        """Whether it is one straight line."""
        return len(part.steps) == self.size

    def ends(self, part: Stretch, reach: float = 0.0, *, alone: bool = True) -> tuple[float, float]:
        """Where its column is zero, and where it stops growing.

        An outer piece goes on for `reach` times its length, but not below zero if the rows never
        did. In a product only the second end moves, so that no part is ever negative.
        """
        low, high = float(self.knots[part.steps[0]]), float(self.knots[part.steps[-1] + 1])
        if beyond := reach * (high - low) * (self.size > 1):  # two values show no line
            if part.steps[0] == 0 and (alone or part.falling):
                low = max(_rounded(low - beyond, beyond), 0.0 if low >= 0 else -math.inf)
            if part.steps[-1] == self.size - 1 and not part.falling:
                high = _rounded(high + beyond, beyond)
        return (high, low) if part.falling else (low, high)

    def column(self, part: Stretch, x: Floats, reach: float = 0.0, *, alone: bool) -> Floats:
        return ramp(np.where(np.isnan(x), self.gap, x), *self.ends(part, reach, alone=alone))

    def steps(self, x: Floats) -> Floats:
        """Each piece's column."""
        x, low = np.where(np.isnan(x), self.gap, x), self.knots[:-1, None]
        return np.asarray(np.clip(x, low, self.knots[1:, None]) - low)


@frozen
class Levels:
    """The last step is that of all other levels, if those have rows enough to stand for any."""

    codes: Ints  # among the levels of all the rows
    shares: Floats  # of each step, which are what a row without one gets

    multiplies = True

    @property
    def size(self) -> int:
        return len(self.shares)

    def places(self, x: Floats) -> Ints:
        return places_among(self.codes, x)

    def is_plain(self, part: Stretch) -> bool:
        return True

    def effects(self, part: Stretch) -> Floats:
        """Its column at each place."""
        own = np.bincount(part.steps, minlength=self.size).astype(float)
        return own if self.size > len(self.codes) else np.append(own, min(own @ self.shares, 1.0))

    def column(self, part: Stretch, x: Floats, reach: float = 0.0, *, alone: bool) -> Floats:
        return self.effects(part)[self.places(x)]

    def steps(self, x: Floats) -> Floats:
        table = np.eye(self.size, len(self.codes) + 1)
        if self.size == len(self.codes):
            table[:, -1] = self.shares
        return table.take(self.places(x), axis=1)


Axis = Pieces | Levels
Axes = Mapping[int, Axis]  # by input


def axes_of(inputs: Sequence[Input], rows: Rows) -> Axes:
    """The pieces or the levels of each input that varies in these rows."""
    numbers = sum(not isinstance(one, Factor) for one in inputs)
    pieces = min(_MOST_PIECES, rows.size // _ROWS_A_PIECE, _ALL_PIECES // max(numbers, 1))
    most, found = most_levels(inputs), dict[int, Axis | None]()
    for index, (one, x) in enumerate(zip(inputs, rows.values, strict=True)):
        if isinstance(one, Factor):
            found[index] = _levels(without_rare_gaps(one, x), rows.weights, most)
        else:
            found[index] = _number(x, rows.lows[0, index], rows.highs[0, index], max(pieces, 2))
    return {index: axis for index, axis in found.items() if axis}


def _number(x: Floats, low: float, high: float, pieces: int) -> Pieces | None:
    present = np.sort(x[~np.isnan(x)])
    distinct, counts = np.unique(present, return_counts=True)
    if len(distinct) < 2 or high - low <= 1e-13 * max(abs(low), abs(high)):
        return None
    knots = knots_among(distinct, counts, min(pieces, len(distinct) - 1))
    knots[[0, -1]] = low, high
    return Pieces(knots, float(present[len(present) // 2]))


def _rounded(value: float, length: float) -> float:
    """Round off the digits that only arithmetic gave the end of a piece of this length."""
    return round(value, 8 - math.floor(math.log10(length)))


def _levels(x: Floats, weights: Floats, most: int) -> Levels | None:
    if not (common := commonest_levels(x, weights, most)):
        return None
    codes, shares = common
    shares = shares if shares[-1] else shares[:-1]
    return Levels(codes, shares / shares.sum()) if len(shares) > 1 else None


def values_of(column: Column, axes: Axes, values: Floats, reach: float = 0.0) -> Floats:
    first, *others = (
        axes[part.input].column(part, values[part.input], reach, alone=len(column) == 1)
        for part in column
    )
    return math.prod(others, start=first)


def swing_of(column: Column, axes: Axes) -> float:
    """The greatest value that it can have within the training ranges."""
    ends = (axis.ends(part) for part in column if isinstance(axis := axes[part.input], Pieces))
    return math.prod(abs(end - start) for start, end in ends)
