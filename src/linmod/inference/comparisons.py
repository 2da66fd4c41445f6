"""P-values and intervals that allow for making several comparisons at once."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from linmod import distributions
from linmod.arrays import Floats

_DIRECTIONS = 2**14
_WIDEST = 52.0  # a range of normal values this wide has a probability near 1e-296

_POINTS = 1500


def tukey_p_values(t: Floats, means: int, df: float) -> Floats:
    """The chance that the largest t among all the pairs is as large as each of these."""
    if means <= 2:
        return np.asarray(distributions.t_p_value(t, df))
    return np.array([_tail(abs(one), means, df) if math.isfinite(one) else np.nan for one in t])


def tukey_quantile(level: float, means: int, df: float) -> float:
    """The half-width, in standard errors, of intervals that hold for all the pairs together."""
    alone = distributions.t_quantile(level, df)
    if means <= 2 or not math.isfinite(alone):
        return alone
    from scipy.optimize import brentq

    bonferroni = distributions.t_quantile(1 - (1 - level) / means**2, df)
    return float(brentq(lambda t: _tail(t, means, df) - (1 - level), alone, bonferroni))


def _tail(t: float, means: int, df: float) -> float:
    """The range's tail, averaged over the logarithm of the estimated standard deviation."""
    if df == math.inf:
        return (
            float(np.exp(_log_tail(means)(width))) if (width := math.sqrt(2) * t) < _WIDEST else 0.0
        )
    peak, spread = -math.log1p(t * t / df) / 2, 1 / math.sqrt(2 * df)
    logs = np.linspace(peak - 10 * spread - 30 / df, min(peak + 2, 0) + 10 * spread, _POINTS)
    # The density of log s is exp(df (log s - (s^2 - 1) / 2)), over its own integral.
    whole = np.linspace(-10 * spread - 30 / df, 10 * spread, _POINTS)
    total = np.exp(df * (whole - np.expm1(2 * whole) / 2)).sum() * (whole[1] - whole[0])
    ranges = math.sqrt(2) * t * np.exp(logs)
    tails = np.where(ranges < _WIDEST, _log_tail(means)(np.minimum(ranges, _WIDEST)), -np.inf)
    found = np.exp(tails + df * (logs - np.expm1(2 * logs) / 2)).sum() * (logs[1] - logs[0])
    return min(float(found / total), 1.0)


@lru_cache(maxsize=8)
def _log_tail(means: int) -> Any:
    """Of the range of standard normal values: the largest is z, and another is below z - range."""
    from scipy.interpolate import CubicSpline

    ranges = _WIDEST * np.linspace(0, 1, 1000)[:, None] ** 2
    step = 0.08
    z = ranges / 2 + np.arange(-9, 9, step)
    below = special.ndtr(z)
    with np.errstate(divide="ignore"):
        another = -np.expm1((means - 1) * np.log1p(-special.ndtr(z - ranges) / below))
    largest = means * np.exp(-z * z / 2) / math.sqrt(2 * math.pi) * below ** (means - 1)
    return CubicSpline(ranges[:, 0], np.log((largest * another).sum(axis=1) * step))


def adjusted(
    method: str, t: Floats, loadings: Floats, df: float, level: float
) -> tuple[Floats, float]:
    """The p-values, and the half-width of the intervals in standard errors.

    Only Dunnett's method needs `loadings`, whose rows' products are the comparisons' covariances.
    """
    known = np.isfinite(t)
    count, plain = int(known.sum()), distributions.t_p_value(t, df)
    if method == "tukey":  # its family is the fewest means that have so many pairs
        means = math.ceil((1 + math.sqrt(1 + 8 * count)) / 2)
        return tukey_p_values(t, means, df), tukey_quantile(level, means, df)
    if method == "none" or count < 2:
        return plain, distributions.t_quantile(level, df)
    bonferroni = distributions.t_quantile(1 - (1 - level) / count, df)
    if method == "dunnett":
        from scipy.optimize import brentq

        tail = _largest_tail(loadings[known], df)
        found = np.array([tail(abs(one)) if abs(one) < math.inf else np.nan for one in t])
        reach = brentq(lambda one: tail(one) - (1 - level), 0.0, 2 * bonferroni)
        return np.clip(found, plain, np.minimum(count * plain, 1)), float(reach)
    factors = np.full(len(t), count)
    order = np.argsort(plain)  # NaN goes last
    if method == "holm":
        factors[order] = count - np.arange(len(t))
    found = np.empty(len(t))
    found[order] = np.maximum.accumulate((plain * factors)[order])
    return np.minimum(found, 1), bonferroni


def _largest_tail(loadings: Floats, df: float) -> Callable[[float], float]:
    """Of the largest of correlated t statistics in size.

    Along any one direction of the errors that is a tail of F, so only the directions are sampled.
    """
    from scipy.stats import qmc

    units = loadings / np.linalg.norm(loadings, axis=1, keepdims=True)
    factor = np.linalg.qr(units.T, mode="r")
    size = len(factor)
    directions = special.ndtri(qmc.Sobol(size, seed=0).random(_DIRECTIONS).clip(1e-12))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    largest = np.abs(directions @ factor).max(axis=1)
    return lambda t: float(special.fdtrc(size, min(df, 1e9), (t / largest) ** 2 / size).mean())
