"""Errors that are larger for some rows: Koenker's studentised Breusch-Pagan test.

With weights, it is the weighted residuals that should have one variance, so those are tested.
"""

import math
from dataclasses import dataclass

import numpy as np

from linmod.diagnostics.auxiliary import Auxiliary
from linmod.diagnostics.finding import LEVEL, Finding, log_remedy
from linmod.linalg import Subset
from linmod.model import Fit, distributions

_MATTERS = 0.25  # the standard deviation of the error variance over rows, relative to its mean


@dataclass(frozen=True)
class BreuschPagan:
    statistic: float
    df: int
    p_value: float


def check(fit: Fit, auxiliary: Auxiliary) -> tuple[BreuschPagan, list[Finding]]:
    root, n, width = auxiliary.spreads, fit.n, auxiliary.width
    subset = Subset(root, [0])
    total = subset.rss
    df, gain, _ = subset.gain(range(1, width))
    if not (df and total):
        return BreuschPagan(math.nan, df, math.nan), []
    statistic = n * gain / total
    test = BreuschPagan(statistic, df, distributions.chi_squared_p_value(statistic, df))

    # The test spreads its power over all columns, and is blind to a spread that grows both ways
    # from the middle. So the fitted values, each column and each square are also tried alone.
    centred = root.matrix[1:] * root.scale
    fitted = centred[:, 1:width] @ fit.solution.shifted.hi[1:]
    suspects = np.column_stack([fitted, centred[:, 1:-1]])
    lengths = np.linalg.norm(suspects, axis=0)
    usable = np.append(
        lengths[0] > 0, subset.single_gains(np.arange(1, centred.shape[1] - 1))[0] > 0
    )
    usable[width + 1] = False  # the cube
    slopes = np.divide(centred[:, -1] @ suspects, lengths, np.zeros(len(lengths)), where=usable)
    names = [
        "the fitted values",
        *fit.design.names[1:],
        "the fitted values",
        "",
        *auxiliary.squared,
    ]
    # A square's statistic has a long tail in small samples, so it must be half as large again.
    scores = n * slopes**2 / total / np.where(np.arange(len(slopes)) < width, 1, 1.5)
    best = int(scores.argmax())
    alone = distributions.chi_squared_p_value(scores[best], 1) * usable.sum() < LEVEL / 2
    explained = max(slopes[best] ** 2 * alone, (gain - df * total / n) * (test.p_value < LEVEL / 2))
    size = math.sqrt(max(explained, 0) / n) / auxiliary.spread_summary.means[-1]
    if size < _MATTERS or fit.robust:
        return test, []
    logged = log_remedy(fit)
    rises = logged and slopes[0] > abs(slopes[best]) / 2
    sentence = (
        f"The errors are not equally large: their variance moves by {size:.0%} of its mean from "
        f"row to row, most with {names[best]}. Standard errors and intervals are off."
    )
    remedy = f"Use --se HC3, or model {logged}." if rises else "Use --se HC3, or --weights."
    return test, [Finding("unequal_variance", 1.5 * size / _MATTERS, sentence, remedy)]
