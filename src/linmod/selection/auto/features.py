"""The features of the reference, in blocks that each have a penalty of their own.

A feature is a table of its values at the knots of a curve, or at the levels of a factor.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from linmod import limits
from linmod.arrays import Floats, Ints
from linmod.design.variables import Factor
from linmod.errors import LinmodError
from linmod.frozen import frozen, replace
from linmod.selection.auto.inputs import Input, Rows, marks_gaps
from linmod.transforms.levels import MISSING
from linmod.transforms.splines import knots_among

_DECAY = 2.5  # a wave of frequency j has a variance in proportion to j to the minus this
_PAIR_DECAY = 2.0
_FEWEST_STANDING_IN = 10  # rows, whose effect every later gap or unseen level is to get
_TWO_VALUED_SCALE = 0.5  # as if both were common: a rare value is not expected to do more
_MOST_PIECES = 20
_CURVE_COLUMNS = 600  # that all the curves may have together
_LEVEL_COLUMNS = 800
_MOST_LEVELS_IN_A_PAIR = 40
_FEWEST_ROWS_IN_A_PAIR = 10  # a rarer level's interactions would only explain its wild rows away
_PIECES_IN_A_PAIR = (4, 6)  # below and from so many rows:
_MANY_ROWS = 2_000


@frozen
class CurveBasis:
    input: int
    table: Floats  # knots x features
    knots: Floats
    gap: float  # the value that stands in for one

    def features(self, values: Floats) -> Floats:
        """Features x rows."""
        x = np.where(np.isnan(values[self.input]), self.gap, values[self.input])
        return np.asarray(self.table.T @ _hats(self.knots, x))


@frozen
class LevelBasis:
    input: int
    table: Floats  # a row for each level, and a last for all others
    levels: Ints  # among those of all the rows

    def features(self, values: Floats) -> Floats:
        return self.table.T.take(places_among(self.levels, values[self.input]), axis=1)


Basis = CurveBasis | LevelBasis


def _hats(knots: Floats, x: Floats) -> Floats:
    """Knots x rows: how much each knot counts towards a curve's value at x."""
    places = np.interp(x, knots, np.arange(len(knots)))
    piece, rows = np.minimum(places.astype(np.intp), len(knots) - 2), np.arange(len(x))
    hats = np.zeros((len(knots), len(x)))
    hats[piece + 1, rows] = along = places - piece
    hats[piece, rows] = 1 - along
    return hats


def places_among(levels: Ints, codes: Floats) -> Ints:
    """Each code's place among some sorted levels. Any other code comes after the last."""
    places = np.minimum(np.searchsorted(levels, codes), len(levels) - 1)
    return np.where(levels[places] == codes, places, len(levels))


def commonest_levels(
    codes: Floats, weights: Floats, most: int, fewest: int = 1
) -> tuple[Ints, Floats] | None:
    """The `most` commonest levels that have `fewest` rows; and their weights, and last the rest's.

    The rest has no weight where its rows are too few to stand in for unseen levels.
    """
    levels, counts = np.unique(codes[~np.isnan(codes)].astype(np.intp), return_counts=True)
    levels, counts = levels[counts >= fewest], counts[counts >= fewest]
    if not len(levels):
        return None
    levels = np.sort(levels[np.argsort(-counts, kind="stable")[:most]])
    places = places_among(levels, codes)
    shares = np.bincount(places, weights, len(levels) + 1).astype(float)
    shares[-1] *= np.count_nonzero(places == len(levels)) >= _FEWEST_STANDING_IN
    return levels, shares


def level_basis(
    index: int, codes: Floats, weights: Floats, most: int, fewest: int = 1
) -> LevelBasis | None:
    """An effect for each of the `most` commonest levels that have `fewest` rows, and the rest.

    The rest stands in for every level that was never seen. Where it has too few rows to speak for
    those, it has the mean effect.
    """
    if not (common := commonest_levels(codes, weights, most, fewest)):
        return None
    levels, shares = common
    shares = shares / shares.sum()
    seen = shares > 0
    if seen.sum() < 2:
        return None
    table = (np.eye(len(shares)) - shares)[:, seen] * seen[:, None]
    if seen.sum() == 2:
        return LevelBasis(index, table[:, :1] / _TWO_VALUED_SCALE, levels)
    return LevelBasis(index, table / np.sqrt(shares @ (1 - shares)), levels)


class Curves(NamedTuple):
    """The bases of one number."""

    line: CurveBasis  # straight in its value
    rank: CurveBasis | None  # straight in its rank, which takes out skew and wild values
    waves: CurveBasis | None  # cosines of its rank, the quicker the smaller
    coarse: CurveBasis  # all three on few knots, for interactions


def curve_bases(
    index: int, x: Floats, weights: Floats, ends: tuple[float, float], pieces: tuple[int, int]
) -> Curves | None:
    """`ends` may lie beyond the sample. `pieces` are the most for its own curve and in a pair."""
    present = np.sort(x[~np.isnan(x)])
    distinct, counts = np.unique(present, return_counts=True)
    if len(distinct) < 2 or ends[1] - ends[0] <= 1e-13 * max(map(abs, ends)):
        return None
    gap = float(present[len(present) // 2])
    x, shares = np.where(np.isnan(x), gap, x), weights / weights.sum()
    knots = knots_among(distinct, counts, min(pieces[0], len(distinct) - 1))
    ranks = (np.cumsum(counts) - counts / 2)[np.searchsorted(distinct, knots)] / len(present)
    knots[[0, -1]] = ends

    def shapes(picks: Ints, decay: float) -> tuple[CurveBasis, Floats]:
        """The line, the rank and the waves on some of the knots; and their covariance."""
        hats = _hats(knots[picks], x)
        table = _shapes(knots[picks], ranks[picks], decay)
        table -= hats @ shares @ table
        covariance = table.T @ ((hats * shares) @ hats.T) @ table
        scales = np.append(np.sqrt(covariance.diagonal()[:2]), np.ones(max(len(picks) - 2, 0)))
        if len(distinct) == 2:
            scales[0] = _TWO_VALUED_SCALE
        basis = CurveBasis(index, table / scales, knots[picks], gap)
        return basis, covariance / scales / scales[:, None]

    last = len(knots) - 1
    line = shapes(np.array([0, last]), _DECAY)[0]
    if last == 1:
        return Curves(line, None, None, line)
    fine = shapes(np.arange(last + 1), _DECAY)[0]
    picks = np.round(np.linspace(0, last, min(pieces[1], last) + 1)).astype(np.intp)
    coarse, covariance = shapes(picks, _PAIR_DECAY)
    sizes, axes = np.linalg.eigh(covariance)  # the shapes are one more than the pieces
    coarse = replace(coarse, table=coarse.table @ axes[:, :0:-1] / np.sqrt(sizes.sum()))
    rank, waves = (replace(fine, table=part) for part in (fine.table[:, 1:2], fine.table[:, 2:]))
    return Curves(line, rank, waves, coarse)


def _shapes(knots: Floats, ranks: Floats, decay: float) -> Floats:
    line, count = (knots - knots[0]) / (knots[-1] - knots[0]), len(knots)
    if count == 2:
        return np.asarray(line[:, None])
    # Half by rank and half by the knots' order, so that a run of ties leaves room for the rest.
    position = (ranks + (np.arange(count) + 0.5) / count) / 2
    frequencies = np.arange(2.0, count)
    variances = frequencies**-decay / (frequencies**-decay).sum()
    waves = np.cos(np.pi * np.outer(position, frequencies)) * np.sqrt(2 * variances)
    return np.column_stack([line, ranks, waves])


class Kind(IntEnum):
    """Blocks of one kind have penalties of about one size."""

    LINE = 0
    LEVELS = 1
    RANK = 2
    WAVES = 3
    PAIR = 4


@frozen
class Features:
    kind: Kind
    bases: tuple[Basis, ...]  # two for an interaction, whose features are their products

    @property
    def width(self) -> int:
        return math.prod(basis.table.shape[1] for basis in self.bases)

    def features(self, values: Floats) -> Floats:
        """Features x rows. As in a design, the first basis runs fastest."""
        first, *second = (basis.features(values) for basis in self.bases)
        return (second[0][:, None] * first).reshape(self.width, -1) if second else first


@frozen
class Stock:
    """All that one set of training rows offers."""

    straight: list[Features]
    bends: list[Features]
    for_pairs: dict[int, Basis]  # by input

    @classmethod
    def of(cls, inputs: Sequence[Input], rows: Rows) -> Stock:
        stock, most = cls([], [], {}), most_levels(inputs)
        pieces = _pieces(inputs, rows)
        for index, (one, values) in enumerate(zip(inputs, rows.values, strict=True)):
            if isinstance(one, Factor):
                stock._add_factor(index, without_rare_gaps(one, values), rows, most)
                continue
            ends = float(rows.lows[0, index]), float(rows.highs[0, index])
            if curves := curve_bases(index, values, rows.weights, ends, pieces):
                stock.straight.append(Features(Kind.LINE, (curves.line,)))
                stock.for_pairs[index] = curves.coarse
                if curves.rank and curves.waves:
                    stock.bends.append(Features(Kind.RANK, (curves.rank,)))
                    stock.bends.append(Features(Kind.WAVES, (curves.waves,)))
        return stock

    def _add_factor(self, index: int, codes: Floats, rows: Rows, most: int) -> None:
        of = partial(level_basis, index, codes, rows.weights)
        if basis := of(most):
            kind = Kind.LEVELS if basis.table.shape[1] > 1 else Kind.LINE
            self.straight.append(Features(kind, (basis,)))
            if common := of(min(most, _MOST_LEVELS_IN_A_PAIR), _FEWEST_ROWS_IN_A_PAIR):
                self.for_pairs[index] = common


def without_rare_gaps(factor: Factor, codes: Floats) -> Floats:
    """Count a few gaps among the other levels, as their effect would be every later gap's."""
    if (level := "TRUE" if marks_gaps(factor.node) else MISSING) not in factor.levels:
        return codes
    gaps = codes == factor.levels.index(level)
    return np.where(gaps, np.nan, codes) if gaps.sum() < _FEWEST_STANDING_IN else codes


def _pieces(inputs: Sequence[Input], rows: Rows) -> tuple[int, int]:
    """The most for an input's own curve, and for its curve in an interaction."""
    pairs = zip(inputs, rows.values, strict=True)
    bending = sum(not isinstance(one, Factor) and len(np.unique(x[:500])) > 2 for one, x in pairs)
    wanted = int(np.clip(1.3 * rows.size ** (1 / 3), 3, _MOST_PIECES))
    affordable = max(_CURVE_COLUMNS // max(bending, 1), 3 if len(inputs) <= _CURVE_COLUMNS else 1)
    return min(wanted, affordable), _PIECES_IN_A_PAIR[rows.size >= _MANY_ROWS]


def most_levels(inputs: Sequence[Input]) -> int:
    """The most levels that any one factor may have, for all to keep within their columns."""
    counts = np.array([len(one.levels) for one in inputs if isinstance(one, Factor)])
    fitting = (
        m for m in range(_LEVEL_COLUMNS, 4, -1) if np.minimum(counts, m).sum() <= _LEVEL_COLUMNS
    )
    return next(fitting, 4)


def check_width(inputs: Sequence[Input]) -> None:
    most = most_levels(inputs)
    width = sum(min(len(one.levels), most) + 1 if isinstance(one, Factor) else 1 for one in inputs)
    if width > limits.AUTO_COLUMNS:
        raise LinmodError(
            f"The inputs make {width:,} columns before any curve or interaction, and the limit of "
            f'auto is {limits.AUTO_COLUMNS:,}. Name fewer, or use select with method="lasso".'
        )
