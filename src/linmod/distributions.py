"""Tail probabilities. scipy.stats is slow to import, so these stand on scipy.special."""

import math
from typing import Any

import numpy as np
from scipy import special


def t_p_value(t: Any, df: Any) -> Any:
    """Two-sided."""
    return 2 * special.stdtr(df, -np.abs(t))


def t_quantile(level: float, df: float) -> float:
    """The half-width, in standard errors, of a two-sided interval."""
    return float(-special.stdtrit(df, (1 - level) / 2))


def f_p_value(f: float, df1: float, df2: float) -> float:
    """Where the scale is known, `df2` is infinite, and F times `df1` is chi-squared."""
    return (
        chi_squared_p_value(f * df1, df1) if df2 == math.inf else float(special.fdtrc(df1, df2, f))
    )


def chi_squared_p_value(statistic: float, df: float) -> float:
    return float(special.chdtrc(df, statistic))


def chi_squared_quantile(p: float, df: float) -> float:
    return float(special.chdtri(df, 1 - p))


def normal_tail(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2


def normal_quantile(p: Any) -> Any:
    return special.ndtri(p)


def f_log_p_value(f: float, df1: float, df2: float) -> float:
    """Stays exact where p itself underflows, so that two very strong terms can be ranked."""
    p = f_p_value(f, df1, df2)
    if p > 1e-250 or math.isnan(p):
        return math.log(p)
    if math.isinf(f):
        return -math.inf
    df2 = min(df2, 1e12)
    # p is the incomplete beta function I_x(a, b), far below its mean: the continued fraction of
    # Abramowitz and Stegun 26.5.8 converges at once there, and is summed from its tail.
    a, b, ratio = df2 / 2, df1 / 2, df1 * f / df2
    x, fraction = 1 / (1 + ratio), 1.0
    for m in range(60, -1, -1):
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        fraction = 1 + odd / (1 + even / fraction)
    lead = -a * math.log1p(ratio) - b * math.log1p(1 / ratio) - float(special.betaln(a, b))
    return lead - math.log(a * fraction)


def f_shares(p: float, df1: float, df2: float) -> tuple[float, float]:
    """Where F has this p-value: the shares of its two sums of squares in their total."""
    a, b = df1 / 2, df2 / 2
    return float(special.betainccinv(a, b, p)), float(special.betaincinv(b, a, p))
