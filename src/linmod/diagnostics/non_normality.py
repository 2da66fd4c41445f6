"""Residuals that are skewed or heavy-tailed: Jarque and Bera's test, which needs only moments."""

import math

from linmod import distributions
from linmod.diagnostics.finding import LEVEL, Finding, Remedies, advice
from linmod.diagnostics.residuals import Scan
from linmod.evaluation.fit import Fit
from linmod.frozen import frozen

_SKEW_MATTERS = 0.5
_KURTOSIS_MATTERS = 1.2


@frozen
class Normality:
    statistic: float
    p_value: float
    skewness: float
    excess_kurtosis: float


def check(fit: Fit, scan: Scan, trials: Remedies) -> tuple[Normality, list[Finding]]:
    mean, second, third, fourth = (scan.powers / fit.n).tolist()
    variance = second - mean**2
    if not variance > 1e-12 or fit.response.has_link:
        return Normality(*[math.nan] * 4), []
    skew = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3
    statistic = fit.n * (skew**2 / 6 + kurtosis**2 / 24)
    test = Normality(statistic, distributions.chi_squared_p_value(statistic, 2), skew, kurtosis)
    size = max(abs(skew) / _SKEW_MATTERS, math.sqrt(max(kurtosis, 0) / _KURTOSIS_MATTERS))
    # In small samples the statistic's tail is longer than chi-squared's.
    if size < 1 or test.p_value >= LEVEL / 5:
        return test, []
    shape = "have heavy tails"
    if abs(skew) >= _SKEW_MATTERS:
        shape = f"are skewed to the {'right' if skew > 0 else 'left'}"
    sentence = (
        f"The residuals {shape} (skewness {skew:.2f}, excess kurtosis {kurtosis:.1f}; normal ones "
        "have 0 and 0), so prediction intervals are off."
    )
    remedy = advice([trials.logged] if skew >= _SKEW_MATTERS else [])
    # Coefficients and their tests survive this, so it ranks below faults of the same size.
    return test, [Finding("non_normality", 1 + math.log(size), sentence, remedy)]
