"""Tail probabilities and quantiles of t, F and chi-squared, which are all cases of F's.

Importing SciPy's would take a fifth of a small job's time.
"""

import functools
import math
from statistics import NormalDist
from typing import Any

import numpy as np

_INFINITE_DF = 1e30
_MANY_VALUES = 1_000  # from here on, SciPy's compiled loop is worth its import
_STIRLING = (1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)


def t_p_value(t: Any, df: Any) -> Any:
    """Two-sided, for numbers or arrays."""
    pairs = np.broadcast(t, df)
    if pairs.size >= _MANY_VALUES:
        from scipy.special import stdtr

        return 2 * stdtr(df, -np.abs(t))
    found = [f_p_value(float(one) * float(one), 1, own) for one, own in pairs]
    return np.array(found).reshape(pairs.shape)[()]


def t_quantile(level: float, df: float) -> float:
    """The half-width, in standard errors, of a two-sided interval."""
    return math.copysign(math.sqrt(f_quantile(1 - abs(level), 1, float(df))), level)


def f_p_value(f: float, df1: float, df2: float) -> float:
    """Where the scale is known, `df2` is infinite, and F times `df1` is chi-squared."""
    return math.exp(f_log_p_value(f, df1, df2))


def f_log_p_value(f: float, df1: float, df2: float) -> float:
    """Stays exact where p itself underflows, so that two very strong terms can be ranked."""
    if not (f >= 0 and df1 > 0 and df2 > 0):
        return math.nan
    return _tail_and_density(float(f), float(df1), float(df2))[0]


@functools.lru_cache
def f_quantile(p: float, df1: float, df2: float) -> float:
    """The F that has this p-value."""
    if not (0 <= p <= 1 and df1 > 0 and df2 > 0):
        return math.nan
    if p in (0, 1):
        return 0.0 if p else math.inf
    if p > 0.5:
        return 1 / f_quantile(1 - p, df2, df1)
    # Newton's method, on log p against log F. That curve is concave, so the steps converge.
    f = 1.0
    for _ in range(200):
        tail, density = _tail_and_density(f, float(df1), float(df2))
        step = min((tail - math.log(p)) * math.exp(min(tail - density, 50)), max(math.log(f), 2))
        f *= math.exp(step)
        if abs(step) < 1e-11 or math.isinf(f):
            break
    return f


def f_shares(p: float, df1: float, df2: float) -> tuple[float, float]:
    """Where F has this p-value: the shares of its two sums of squares in their total."""
    ratio = f_quantile(p, df1, df2) * df1 / df2
    return (1.0, 0.0) if math.isinf(ratio) else (ratio / (1 + ratio), 1 / (1 + ratio))


def chi_squared_p_value(statistic: float, df: float) -> float:
    return f_p_value(statistic / (df or math.nan), df, math.inf)


def chi_squared_quantile(p: float, df: float) -> float:
    return df / f_quantile(p, math.inf, df)


def normal_tail(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2


def normal_quantile(p: Any) -> Any:
    """For numbers or arrays."""
    shares = np.asarray(p)
    if shares.size >= _MANY_VALUES or not ((shares > 0) & (shares < 1)).all():
        from scipy.special import ndtri

        return ndtri(p)
    return np.vectorize(NormalDist().inv_cdf, otypes=[float])(p)[()]


def _tail_and_density(f: float, df1: float, df2: float) -> tuple[float, float]:
    """The logarithms of P(F > f), and of the density of log F there.

    The tail is the incomplete beta function I_x(a, b). All is written in x, 1 - x and the gap
    between x and its mean, so that no digit is lost where the degrees of freedom are many.
    """
    a, b = min(df2, _INFINITE_DF) / 2, min(df1, _INFINITE_DF) / 2
    ratio, total = f * (b / a), a + b
    if ratio in (0, math.inf):
        return (-math.inf if ratio else 0.0), -math.inf
    x, y = 1 / (1 + ratio), ratio / (1 + ratio)
    gap = (f - 1) * x * b
    density = (
        a * (math.log1p(-gap / a) if gap < a / 2 else math.log(total / a * x))
        + b * (math.log1p(gap / b) if -gap < b / 2 else math.log(total / b * y))
        + _log_peak(a, b)
    )
    if gap > 0.9 * (x - y):  # the side on which the fraction is quick, short of its pole
        return density - math.log(_fraction(a, b, x, y, gap)), density
    return math.log1p(-math.exp(density) / _fraction(b, a, y, x, -gap)), density


@functools.lru_cache
def _log_peak(a: float, b: float) -> float:
    """Of x^a (1 - x)^b / B(a, b), at x = a / (a + b)."""

    def beyond_stirling(z: float) -> float:
        if z < 15:
            return math.log(math.gamma(z) * math.exp(z) * z ** (0.5 - z) / math.sqrt(math.tau))
        return functools.reduce(lambda total, term: total / z / z + term, _STIRLING) / z

    rest = beyond_stirling(a + b) - beyond_stirling(a) - beyond_stirling(b)
    return math.log(a / (a + b) * b / math.tau) / 2 + rest


def _fraction(a: float, b: float, x: float, y: float, gap: float) -> float:
    """The density over the tail: DiDonato and Morris's (1992) continued fraction, by Lentz."""
    value = upper = a * (gap + 1) / (a + 1)
    lower, change, m = 0.0, 0.0, 0.0
    while abs(change - 1.0) > 3e-16:
        m += 1.0  # floats throughout, as Python is slower to mix them with integers
        middle = a + 2.0 * m - 1.0
        shared = m * (b - m) * x / middle
        above = (a + m - 1.0) / middle * (a + b + m - 1.0) * x * shared
        below = m + shared + (a + m) * (gap + 1.0 + m * (1.0 + y)) / (middle + 2.0)
        upper, lower = below + above / upper, 1.0 / (below + above * lower)
        change = upper * lower
        value *= change
    return value
