"""How far predictions are from actual values: sums that merge, and the figures made of them."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import fields
from functools import cached_property
from typing import Any

import numpy as np

from linmod import distributions, seeded
from linmod.arrays import Floats, Ints
from linmod.estimators.response import LINEAR, Response
from linmod.frozen import frozen, replace
from linmod.linalg import Block, Summary, summarize
from linmod.merging import merged
from linmod.validation.auc import auc

PLOTTED_ROWS = 100_000
ALL_ROWS_UP_TO = 10_000_000
SAMPLE_ROWS = 2_000_000
SAMPLED = "Past 10 million rows, quartiles and ranks come from a seeded sample of about 2 million."
_ENUMERATED_UP_TO = 9
_SERIES_UP_TO = 1290


def sampled(start: int, count: int, total: int) -> slice | np.ndarray:
    """The rows that quantiles and ranks come from: all, or past ten million a seeded sample."""
    if total <= ALL_ROWS_UP_TO:
        return slice(None)
    return seeded.uniform(np.arange(start, start + count), 0) < SAMPLE_ROWS / total


@frozen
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
    log_loss: float = math.nan
    of_probabilities: bool = False
    mape: float = math.nan  # where no actual value is 0


@frozen
class Tally:
    sums: Floats
    bounds: Floats  # the least of actual, predicted and their negatives
    plain: Summary
    weighted: Summary | None
    loss: float | None  # the total log loss, of probabilities

    @classmethod
    def of(
        cls,
        actual: Floats,
        predicted: Floats,
        weights: Floats | None,
        errors: Floats | None = None,
        response: Response = LINEAR,
    ) -> Tally:
        """`errors` are actual less predicted, where the caller knows them to more digits."""

        def total(values: Floats) -> float:
            return float(values.sum() if weights is None else weights.dot(values))

        errors = actual - predicted if errors is None else errors
        bounds = [actual.min(), predicted.min(), -actual.max(), -predicted.max()]
        work, sizes, count = np.abs(errors), np.abs(actual), len(actual)
        sums = [total(work), total(errors), total(sizes)]
        with np.errstate(all="ignore"):
            shares = total(np.divide(work, sizes, out=work))
            squares = np.square(errors, out=work)
            if weights is not None:
                squares *= weights
            weight, ww = (count, count) if weights is None else (weights.sum(), total(weights))
            sums = [weight, squares.sum(), *sums, ww, total(squares)]
        sums += [float(squares.dot(squares)), shares]
        plain, losses = _moments(predicted, actual, None), response.losses(actual, predicted)
        weighted = None if weights is None else _moments(predicted, actual, weights)
        loss = None if losses is None else total(losses)
        return cls(np.array(sums), np.array(bounds), plain, weighted, loss)

    def merge(self, other: Tally) -> Tally:
        return Tally(
            self.sums + other.sums,
            np.minimum(self.bounds, other.bounds),
            self.plain.merge(other.plain),
            self.weighted and other.weighted and self.weighted.merge(other.weighted),
            merged(self.loss, other.loss),
        )

    def accuracy(self) -> Accuracy:
        weight, squares, sizes, errors, actual, ww, cross, fourths, shares = self.sums.tolist()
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
            log_loss=math.nan if self.loss is None else self.loss / weight,
            of_probabilities=self.loss is not None,
            mape=shares / weight if math.isfinite(shares) else math.nan,
        )


def _moments(predicted: Floats, actual: Floats, weights: Floats | None) -> Summary:
    return summarize(Block(len(actual), 2, np.array([1]), ((predicted,),), ()), actual, weights)


@frozen
class Ranks:
    spearman: float
    n: int
    ties: bool
    auc: float = math.nan  # for probabilities, in place of Spearman's correlation


class Pairs:
    """Private copies of actual and predicted values, in pieces.

    They are ranked on first use, since that costs as much as a fit.
    """

    def __init__(self, actual: list[Floats], predicted: list[Floats]) -> None:
        self._pieces = actual, predicted

    @classmethod
    def known(cls, ranks: Ranks) -> Pairs:
        pairs = cls([], [])
        pairs.ranks = ranks
        return pairs

    @property
    def _values(self) -> Iterator[Floats]:
        for pieces in self._pieces:
            if len(pieces) > 1:  # in place, as several models share the actual values
                pieces[:] = [np.concatenate(pieces)]
            yield pieces[0]

    @cached_property
    def ranks(self) -> Ranks:
        (a, a_ties), (b, b_ties) = map(_centred_ranks, self._values)
        scale = math.sqrt(float(a @ a) * float(b @ b))
        return Ranks(float(a @ b) / scale if scale else math.nan, len(a), a_ties or b_ties)


class Probabilities(Pairs):
    def __init__(
        self, actual: list[Floats], predicted: list[Floats], weights: Floats | None
    ) -> None:
        super().__init__(actual, predicted)
        self._weights = weights

    @cached_property
    def ranks(self) -> Ranks:
        actual, predicted = self._values
        return Ranks(math.nan, len(actual), True, auc(actual, predicted, self._weights))


def pairs_of(
    response: Response, actual: list[Floats], predicted: list[Floats], weights: Floats | None
) -> Pairs:
    return (
        Probabilities(actual, predicted, weights)
        if response.is_probability
        else Pairs(actual, predicted)
    )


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


def pearson_p_value(r: float, n: int) -> float:
    if n < 3 or math.isnan(r):
        return math.nan
    if abs(r) >= 1:
        return 0.0
    return float(distributions.t_p_value(r * math.sqrt((n - 2) / (1 - r * r)), n - 2))


def spearman_p_value(ranks: Ranks) -> float:
    rho, n = ranks.spearman, ranks.n
    if math.isnan(rho):
        return math.nan
    if ranks.ties or n > _SERIES_UP_TO:
        return pearson_p_value(rho, n)
    # S is the sum of squared differences of ranks. Its distribution is symmetric.
    s = round((n**3 - n) * (1 + abs(rho)) / 6)
    if n <= _ENUMERATED_UP_TO:
        return min(1.0, 2 * float((_all_sums(n) >= s).mean()))
    tail = _series_tail(s, n)
    if tail > 0:
        return min(1.0, 2 * tail)
    # Far out the series goes negative, and R prints 0. No p is below that of one permutation.
    return max(pearson_p_value(rho, n), 2 * math.exp(-math.lgamma(n + 1)))


@functools.cache
def _all_sums(n: int) -> Ints:
    orders = np.array(list(itertools.permutations(range(n))), dtype=np.int8)
    return np.asarray(((orders - np.arange(n, dtype=np.int8)) ** 2).sum(axis=1, dtype=np.int16))


def _series_tail(s: int, n: int) -> float:
    """P(S >= s) by the Edgeworth series of Best and Roberts (1975)."""
    b = 1 / n
    x = (6 * (s - 1) / (n**3 - n) - 1) * math.sqrt(n - 1)
    powers = [
        0.2274 + 0.2531 * b + 0.1745 * b**2,
        -0.0758 + 0.1033 * b + 0.3932 * b**2,
        -0.0879 * b - 0.0151 * b**2,
        0.0072 * b - 0.0831 * b**2,
        0.0131 * b**2,
        -0.00046 * b**2,
    ]
    correction = x * b * sum(c * x ** (2 * k) for k, c in enumerate(powers))
    return correction * math.exp(-x * x / 2) + distributions.normal_tail(x)


@frozen
class Metrics:
    n: int
    mse: float
    mae: float
    rmse: float
    relative_rmse: float
    relative_mae: float
    bias: float
    r_squared: float
    adj_r_squared: float
    pearson: float
    pearson_p_value: float
    spearman: float
    spearman_p_value: float
    calibration_slope: float
    coverage: float
    weighted: bool
    actual_over_predicted: float  # of their totals, where both are positive
    # Of probabilities, whose mse is the Brier score
    log_loss: float = math.nan
    auc: float = math.nan
    # Shares, where the response keeps to one sign
    mape: float = math.nan
    relative_bias: float = math.nan


def metrics_of(
    accuracy: Accuracy, ranks: Ranks | None, *, tested: bool, predictors: int | None = None
) -> Metrics:
    """`tested` rows are ones that the model never saw: only there do the p-values mean anything."""
    n, rmse, size = accuracy.n, math.sqrt(accuracy.mse), accuracy.mean_size or math.nan
    unexplained = accuracy.mse / (accuracy.variance or math.nan)
    df = 0 if predictors is None else n - predictors - 1
    predicted = accuracy.mean + accuracy.bias
    ratio = accuracy.mean / predicted if predicted > 0 and not accuracy.both_signs else math.nan
    relative_bias = math.nan if accuracy.both_signs else accuracy.bias / size
    if accuracy.of_probabilities:
        undefined: dict[str, Any] = dict.fromkeys((one.name for one in fields(Metrics)), math.nan)
        return replace(
            Metrics(**undefined),
            n=n,
            mse=accuracy.mse,
            bias=accuracy.bias,
            weighted=accuracy.weighted,
            actual_over_predicted=ratio,
            relative_bias=relative_bias,
            log_loss=accuracy.log_loss,
            auc=ranks.auc if ranks else math.nan,
        )
    return Metrics(
        actual_over_predicted=ratio,
        n=n,
        mse=accuracy.mse,
        mae=accuracy.mae,
        rmse=rmse,
        relative_rmse=rmse / size,
        relative_mae=accuracy.mae / size,
        mape=math.nan if accuracy.both_signs else accuracy.mape,
        relative_bias=relative_bias,
        bias=accuracy.bias,
        r_squared=1 - unexplained,
        adj_r_squared=1 - unexplained * (n - 1) / df if df > 0 else math.nan,
        pearson=accuracy.pearson,
        pearson_p_value=pearson_p_value(accuracy.pearson, n) if tested else math.nan,
        spearman=ranks.spearman if ranks else math.nan,
        spearman_p_value=spearman_p_value(ranks) if ranks and tested else math.nan,
        calibration_slope=accuracy.slope if tested else math.nan,
        coverage=math.nan,
        weighted=accuracy.weighted,
    )
