"""Curvature that the model lacks: Ramsey's RESET, and the square of each numeric term."""

import math

import numpy as np

from linmod import distributions
from linmod.diagnostics.auxiliary import Auxiliary
from linmod.diagnostics.finding import LEVEL, Finding, Remedies, advice
from linmod.diagnostics.residuals import Scan
from linmod.evaluation.fit import Fit
from linmod.formula.nodes import Dot, Name
from linmod.frozen import frozen
from linmod.linalg import Subset
from linmod.transforms import parse_formula

_MATTERS = 0.02  # the share of the residual variance that a curve would explain


@frozen
class Reset:
    statistic: float
    df: int
    df_residual: int
    p_value: float


def _test(fit: Fit, df: int, gain: float, rest: float) -> Reset:
    left = fit.df_residual - df
    f = gain / df / (rest / left) if df and left > 0 and rest else math.nan
    return Reset(f, df, left, distributions.f_p_value(f, df, left))


def check(
    fit: Fit, auxiliary: Auxiliary, scan: Scan, trials: Remedies
) -> tuple[Reset, list[Finding]]:
    width = auxiliary.width
    subset = Subset(auxiliary.residuals, fit.estimated.tolist())
    reset = _test(fit, *subset.gain([width, width + 1]))
    columns = np.arange(len(auxiliary.squared)) + width + 2
    gains = zip(*(array.tolist() for array in subset.single_gains(columns)), strict=True)
    tests = [(_test(fit, *gain), term) for gain, term in zip(gains, auxiliary.squared, strict=True)]

    def share(test: Reset) -> float:
        return test.df * test.statistic / (test.df * test.statistic + test.df_residual)

    curved = [
        (share(test), term)
        for test, term in tests
        if test.p_value < LEVEL / 2 / len(tests) and share(test) >= _MATTERS
    ]
    overall = share(reset) if reset.p_value < LEVEL / 2 else 0.0
    size, term = max(curved, default=(0.0, ""))
    lean = float(scan.powers[0] ** 2 / fit.n / scan.powers[1])  # the share that is their mean
    if not (fit.design.intercept or fit.design.weights or fit.response.has_link) and lean > max(
        _MATTERS, 7 / fit.n
    ):
        size, sentence = lean, "The residuals do not average zero: a constant"
        changes = [trials.intercept()]
    elif size and size >= overall / 2:
        sentence = f"The effect of {term} is curved: its square"
        changes = [trials.curve(term, dotted=_from_dot(fit, term))]
        changes += [trials.logged] if overall > size else []
    elif overall >= _MATTERS:
        size, sentence = overall, "The residuals curve with the fitted values: that curve"
        changes = [trials.logged, trials.interaction()]
        if tests:
            term = max(tests, key=lambda pair: np.nan_to_num(pair[0].statistic))[1]
            changes.append(trials.curve(term, dotted=_from_dot(fit, term)))
    else:
        return reset, []
    sentence += f" would explain {size:.0%} of the variance that the model leaves."
    remedy = advice(changes) or "No change that was tried lowers the leave-one-out error."
    # A wrong shape biases every prediction, and sets off the other checks, so it ranks high.
    return reset, [Finding("non_linearity", 2 * size / _MATTERS, sentence, remedy)]


def _from_dot(fit: Fit, term: str) -> bool:
    """Whether the term is a column that the formula's dot stands for."""
    is_column = isinstance(fit.design.variables[term].node, Name)
    return is_column and Dot() in parse_formula(fit.provenance.formula).predictors.walk()
