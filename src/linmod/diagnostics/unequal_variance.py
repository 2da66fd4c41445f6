"""Errors that are larger for some rows: Koenker's studentised Breusch-Pagan test.

With weights, it is the weighted residuals that should have one variance, so those are tested.
"""

import math

import numpy as np

from linmod import distributions
from linmod.diagnostics.auxiliary import Auxiliary
from linmod.diagnostics.finding import LEVEL, Finding, Remedies, advice
from linmod.errors import option
from linmod.estimators.families import Family
from linmod.evaluation.dependence import advice_for
from linmod.evaluation.fit import Fit
from linmod.frozen import frozen
from linmod.linalg import Subset

_MATTERS = 0.25  # the standard deviation of the error variance over rows, relative to its mean


@frozen
class BreuschPagan:
    statistic: float
    df: int
    p_value: float


def check(fit: Fit, auxiliary: Auxiliary, trials: Remedies) -> tuple[BreuschPagan, list[Finding]]:
    root, n, width = auxiliary.spreads, fit.n, auxiliary.width
    if fit.method.known_scale:
        return BreuschPagan(math.nan, 0, math.nan), _overdispersed(fit, auxiliary)
    subset = Subset(root, [0])
    total = subset.rss
    df, gain, _ = subset.gain(range(1, width))
    if not (df and total):
        return BreuschPagan(math.nan, df, math.nan), []
    statistic = n * gain / total
    test = BreuschPagan(statistic, df, distributions.chi_squared_p_value(statistic, df))

    name, slope = _strongest_suspect(fit, auxiliary, subset)
    explained = max(slope**2, gain - df * total / n if test.p_value < LEVEL / 2 else 0.0)
    size = math.sqrt(explained / n) / auxiliary.spread_summary.means[-1]
    if size < _MATTERS or fit.robust:
        return test, []
    lead = "The errors are not equally large: their variance moves"
    if fit.response.has_link:
        lead = "The variance does not follow the mean as the family assumes: the dispersion moves"
    sentence = (
        f"{lead} by {size:.0%} of its mean from "
        f"row to row, most with {name}. Standard errors and intervals are off."
    )
    given = option("se", "HC3" if fit.inference.knows_leverages else "HC1")
    dependence = fit.training.dependence  # the errors that allow for that allow for this too
    errors = dependence and advice_for(fit, dependence, fit.provenance)
    remedy = f"{errors or f'Give {given}.'} {advice([trials.logged])}".strip()
    return test, [Finding("unequal_variance", 1.5 * size / _MATTERS, sentence, remedy)]


def _overdispersed(fit: Fit, auxiliary: Auxiliary) -> list[Finding]:
    """Shares can spread more than their counts of trials allow. Outcomes of 0 and 1 cannot."""
    assert isinstance(fit.response, Family)
    pearson, df = auxiliary.spread_summary.means[-1] * fit.n, fit.df_residual
    if fit.robust or fit.response.counts or not df:
        return []
    size = abs(pearson / df - 1)
    if pearson < df or size < _MATTERS or distributions.chi_squared_p_value(pearson, df) >= LEVEL:
        return []
    sentence = (
        f"The shares vary {pearson / df:.1f} times as much as independent trials would, so "
        "standard errors are too small."
    )
    return [
        Finding("overdispersion", 1.5 * size / _MATTERS, sentence, f"Give {option('se', 'HC3')}.")
    ]


def _strongest_suspect(fit: Fit, auxiliary: Auxiliary, subset: Subset) -> tuple[str, float]:
    """The column that the squared residuals follow most: its name, and their coordinate along it,
    which is 0 unless significant.

    The test spreads its power over all columns, and is blind to a spread that grows both ways from
    the middle. So the fitted values, each column and each square are also tried alone.
    """
    root, width = auxiliary.spreads, auxiliary.width
    centred = root.matrix[1:] * root.scale
    varies = subset.single_gains(np.arange(centred.shape[1] - 1))[0] > 0
    plain = {column: name for column, name in enumerate(fit.design.names) if varies[column]}
    squares = {width: "the fitted values", **dict(enumerate(auxiliary.squared, width + 2))}
    # A square's statistic has a long tail in small samples, so it must be half as large again.
    suspects = [
        ("the fitted values", centred[:, :width] @ fit.estimates, 1.0),
        *((name, centred[:, column], 1.0) for column, name in plain.items()),
        *((name, centred[:, column], 1.5) for column, name in squares.items() if varies[column]),
    ]
    slopes = [float(centred[:, -1] @ x / (np.linalg.norm(x) or 1)) for _, x, _ in suspects]
    scores = [slope**2 / handicap for slope, (*_, handicap) in zip(slopes, suspects, strict=True)]
    best = int(np.argmax(scores))
    p_value = distributions.chi_squared_p_value(fit.n * scores[best] / subset.rss, 1)
    slope = slopes[best] if p_value * len(suspects) < LEVEL / 2 else 0.0
    return suspects[best][0], slope
