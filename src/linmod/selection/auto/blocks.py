"""Blocks of features, each with a penalty of its own, and how many of them the rows can bear."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial

import numpy as np

from linmod import limits
from linmod.arrays import Floats
from linmod.design.variables import Factor
from linmod.errors import LinmodError
from linmod.selection.auto.bases import FEWEST_STANDING_IN, Basis, curve_bases, level_basis
from linmod.selection.auto.inputs import Input, Rows
from linmod.transforms.levels import MISSING
from linmod.transforms.transform import Transform

_MOST_PIECES = 20
_CURVE_COLUMNS = 600  # that all the curves may have together
_LEVEL_COLUMNS = 800
_MOST_LEVELS_IN_A_PAIR = 40
_FEWEST_ROWS_IN_A_PAIR = 10  # a rarer level's interactions would only explain its wild rows away
_PIECES_IN_A_PAIR = (4, 6)  # below and from so many rows:
_MANY_ROWS = 2_000


class Kind(IntEnum):
    """Blocks of one kind have penalties of about one size."""

    LINE = 0
    LEVELS = 1
    RANK = 2
    WAVES = 3
    PAIR = 4


@dataclass(frozen=True)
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

    def effect(self, values: Floats, coefficients: Floats) -> Floats:
        """What it adds to each row's prediction."""
        first, *second = (basis.features(values) for basis in self.bases)
        if not second:
            return np.asarray(coefficients @ first)
        by_second = coefficients.reshape(-1, len(first)) @ first
        return np.asarray(np.einsum("ij,ij->j", by_second, second[0]))


@dataclass(frozen=True)
class Stock:
    """All that one set of training rows offers."""

    straight: list[Features]
    bends: list[Features]
    for_pairs: dict[int, Basis]  # by input

    @classmethod
    def of(cls, inputs: Sequence[Input], rows: Rows) -> Stock:
        stock, most_levels = cls([], [], {}), _most_levels(inputs)
        pieces = _pieces(inputs, rows)
        for index, (one, values) in enumerate(zip(inputs, rows.values, strict=True)):
            if isinstance(one, Factor):
                stock._add_factor(index, _without_rare_gaps(one, values), rows, most_levels)
                continue
            ends = float(rows.lows[0, index]), float(rows.highs[0, index])
            if curves := curve_bases(index, values, rows.weights, ends, pieces):
                stock.straight.append(Features(Kind.LINE, (curves.line,)))
                stock.for_pairs[index] = curves.coarse
                if curves.rank and curves.waves:
                    stock.bends.append(Features(Kind.RANK, (curves.rank,)))
                    stock.bends.append(Features(Kind.WAVES, (curves.waves,)))
        return stock

    def _add_factor(self, index: int, codes: Floats, rows: Rows, most_levels: int) -> None:
        of = partial(level_basis, index, codes, rows.weights)
        if basis := of(most_levels):
            kind = Kind.LEVELS if basis.table.shape[1] > 1 else Kind.LINE
            self.straight.append(Features(kind, (basis,)))
            if common := of(min(most_levels, _MOST_LEVELS_IN_A_PAIR), _FEWEST_ROWS_IN_A_PAIR):
                self.for_pairs[index] = common.on(basis)


def _without_rare_gaps(factor: Factor, codes: Floats) -> Floats:
    """A few gaps count among the rest, since their effect would be that of every later gap."""
    indicator = isinstance(factor.node, Transform) and factor.node.function == "is.na"
    if (level := "TRUE" if indicator else MISSING) not in factor.levels:
        return codes
    gaps = codes == factor.levels.index(level)
    return np.where(gaps, np.nan, codes) if gaps.sum() < FEWEST_STANDING_IN else codes


def _pieces(inputs: Sequence[Input], rows: Rows) -> tuple[int, int]:
    """The most for an input's own curve, and for its curve in an interaction."""
    pairs = zip(inputs, rows.values, strict=True)
    bending = sum(not isinstance(one, Factor) and len(np.unique(x[:500])) > 2 for one, x in pairs)
    wanted = int(np.clip(1.3 * rows.size ** (1 / 3), 3, _MOST_PIECES))
    affordable = max(_CURVE_COLUMNS // max(bending, 1), 3 if len(inputs) <= _CURVE_COLUMNS else 1)
    return min(wanted, affordable), _PIECES_IN_A_PAIR[rows.size >= _MANY_ROWS]


def _most_levels(inputs: Sequence[Input]) -> int:
    """Of any one factor, so that together they keep within their columns."""
    counts = np.array([len(one.levels) for one in inputs if isinstance(one, Factor)])
    fitting = (
        m for m in range(_LEVEL_COLUMNS, 4, -1) if np.minimum(counts, m).sum() <= _LEVEL_COLUMNS
    )
    return next(fitting, 4)


def check_width(inputs: Sequence[Input]) -> None:
    most = _most_levels(inputs)
    width = sum(min(len(one.levels), most) + 1 if isinstance(one, Factor) else 1 for one in inputs)
    if width > limits.AUTO_COLUMNS:
        raise LinmodError(
            f"The inputs make {width:,} columns before any curve or interaction, and the limit of "
            f'auto is {limits.AUTO_COLUMNS:,}. Name fewer, or use select with method="lasso".'
        )
