"""How far predictions are from actual values, as sums that merge over batches."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linmod import seeded
from linmod.arrays import Floats
from linmod.linalg import Block, Summary, summarize

PLOTTED_ROWS = 100_000
ALL_ROWS_UP_TO = 10_000_000
SAMPLE_ROWS = 2_000_000
SAMPLED = "Past 10 million rows, quartiles and ranks come from a seeded sample of about 2 million."


def sampled(start: int, count: int, total: int) -> slice | np.ndarray:
    """The rows that quantiles and ranks come from: all, or past ten million a seeded sample."""
    if total <= ALL_ROWS_UP_TO:
        return slice(None)
    return seeded.uniform(np.arange(start, start + count), 0) < SAMPLE_ROWS / total


@dataclass(frozen=True)
class Accuracy:
    """Means are weighted where the rows had weights; the correlation never is."""

    n: int
    weighted: bool
    mse: float
    mae: float
    bias: float  # predicted less actual
    mean: float  # of the actual values, as are the next three
    mean_size: float
    variance: float
    both_signs: bool
    pearson: float
    mse_variance: float  # the squared standard error of `mse`
    slope: float = math.nan  # of the actual values on the predictions; a model file omits it


@dataclass(frozen=True)
class Tally:
    sums: Floats
    bounds: Floats  # the least of actual, predicted and their negatives
    plain: Summary
    weighted: Summary | None

    @classmethod
    def of(
        cls, actual: Floats, predicted: Floats, weights: Floats | None, errors: Floats | None = None
    ) -> Tally:
        """`errors` are actual less predicted, where the caller knows them to more digits."""
        errors = actual - predicted if errors is None else errors
        block = Block(len(actual), 2, np.array([1]), ((predicted,),), ())
        w = np.ones(len(actual)) if weights is None else weights
        squares = w * errors**2
        sums = [w.sum(), squares.sum(), w @ np.abs(errors), w @ errors, w @ np.abs(actual)]
        sums += [w @ w, w @ squares, squares @ squares]
        bounds = [actual.min(), predicted.min(), -actual.max(), -predicted.max()]
        weighted = None if weights is None else summarize(block, actual, weights)
        return cls(np.array(sums), np.array(bounds), summarize(block, actual, None), weighted)

    def merge(self, other: Tally) -> Tally:
        return Tally(
            self.sums + other.sums,
            np.minimum(self.bounds, other.bounds),
            self.plain.merge(other.plain),
            self.weighted and other.weighted and self.weighted.merge(other.weighted),
        )

    def accuracy(self) -> Accuracy:
        weight, squares, sizes, errors, actual, ww, cross, fourths = self.sums.tolist()
        mse, moments, products = squares / weight, self.weighted or self.plain, self.plain.products
        varies = self.bounds[:2] < -self.bounds[2:]
        with np.errstate(all="ignore"):
            pearson = products[1, 2] / np.sqrt(products[1, 1]) / np.sqrt(products[2, 2])
            slope = moments.products[1, 2] / moments.products[1, 1]
        return Accuracy(
            n=self.plain.n,
            weighted=self.weighted is not None,
            mse=mse,
            mae=sizes / weight,
            bias=-errors / weight + 0.0,
            mean=float(moments.means[2]),
            mean_size=actual / weight,
            variance=float(moments.products[2, 2]) / weight if varies[0] else 0.0,
            both_signs=bool(self.bounds[0] < 0 < -self.bounds[2]),
            pearson=float(pearson if abs(pearson) < 1 - 1e-15 else np.sign(pearson))
            if varies.all()
            else math.nan,
            mse_variance=max(fourths - 2 * mse * cross + mse * mse * ww, 0.0) / weight / weight,
            slope=float(slope) if varies[1] else math.nan,
        )


@dataclass(frozen=True)
class Ranks:
    spearman: float
    n: int
    ties: bool


class Pairs:
    """Private copies of actual and predicted values, ranked on first use: that costs a fit."""

    def __init__(self, actual: Floats, predicted: Floats) -> None:
        self._values = [actual, predicted]

    @classmethod
    def known(cls, ranks: Ranks) -> Pairs:
        pairs = cls(np.empty(0), np.empty(0))
        pairs.ranks = ranks
        return pairs

    @cached_property
    def ranks(self) -> Ranks:
        (a, a_ties), (b, b_ties) = (_centred_ranks(values) for values in self._values)
        scale = math.sqrt(float(a @ a) * float(b @ b))
        return Ranks(float(a @ b) / scale if scale else math.nan, len(a), a_ties or b_ties)


def _centred_ranks(values: Floats) -> tuple[Floats, bool]:
    """Tied values share the mean of their ranks."""
    order = np.argsort(values)
    ordered = values[order]
    fresh = np.append(True, ordered[1:] != ordered[:-1])
    del ordered
    ranks, ties = np.empty(len(values)), not fresh.all()
    if ties:
        starts = np.flatnonzero(fresh)
        counts = np.diff(starts, append=len(values))
        ranks[order] = np.repeat(starts + (counts - 1) / 2, counts)
    else:
        ranks[order] = np.arange(len(values), dtype=float)
    ranks -= (len(values) - 1) / 2
    return ranks, ties


def joined(pieces: list[Floats]) -> Floats:
    """Concatenate and let the pieces go, so that only one array at a time is held twice."""
    whole = np.concatenate(pieces)
    pieces.clear()
    return whole
