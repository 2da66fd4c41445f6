"""Whether predictions are right on average, and their intervals as wide as they must be.

Both verdicts allow for chance in the test rows and for the error of the fit itself, and pass over
what is too small to matter.
"""

import math

from linmod import defaults, distributions
from linmod.errors import counted
from linmod.evaluation.fit import Fit
from linmod.evaluation.testing import Tested
from linmod.evaluation.verdicts import FAIL, PASS, Verdict, figure, undecided

FEWEST_ROWS = 5
_BIAS_MATTERS, _BIAS_RULED_OUT = 0.1, 0.5  # in residual standard deviations
_COVERAGE_MATTERS, _COVERAGE_RULED_OUT = 0.93, 0.85


def bias(fit: Fit, tested: Tested, alpha: float) -> Verdict:
    train, test = fit.training.own, tested.own
    if test.n < FEWEST_ROWS:
        return undecided("bias", f"{counted(test.n, 'test row')} cannot show a bias.", test.bias)
    if not fit.rss:
        if abs(test.bias) <= 1e-7 * math.sqrt(test.variance) + 1e-12 * test.mean_size:
            return Verdict("bias", PASS, "unbiased", test.bias, "The bias is rounding noise.")
        return undecided("bias", "The fit is perfect, so a bias has no yardstick.", test.bias)
    variance = train.mse * fit.n / max(fit.df_residual, 1)
    # A few skewed errors tend to show too little spread.
    scatter = max((test.mse - test.bias**2) * test.n / (test.n - 1), variance)
    of_fit = tested.mean_fit_variance * train.mse / fit.training.accuracy.mse
    error = math.sqrt(scatter / tested.effective_rows + of_fit)
    reach = (
        distributions.t_quantile(1 - alpha, max(min(tested.effective_rows - 1, fit.df_tests), 1))
        * error
    )
    # Costs can spread so widely that a tenth of that is a large share of their total.
    positive = test.mean > 0 and not (test.both_signs or train.both_signs)
    yardstick = min(math.sqrt(variance), test.mean / 2 if positive else math.inf)
    size = figure(abs(test.bias)) + (f", or {abs(test.bias) / test.mean:.1%}," if positive else "")
    told = f"predictions are {size} too {'high' if test.bias > 0 else 'low'}"
    if abs(test.bias) + reach <= _BIAS_RULED_OUT * yardstick:
        return Verdict("bias", PASS, "unbiased", test.bias, f"No bias that matters: {told}.")
    told += f" on average, give or take {figure(reach)}."
    if abs(test.bias) - reach > _BIAS_MATTERS * yardstick:
        return Verdict("bias", FAIL, "biased", test.bias, f"Biased: {told}")
    return undecided("bias", f"A bias cannot be ruled out: {told}", test.bias)


def coverage(fit: Fit, tested: Tested, alpha: float, *, biased: bool) -> Verdict:
    share, train, level = tested.coverage, fit.training.accuracy, defaults.LEVEL
    if math.isnan(share):
        weightless = train.weighted != tested.accuracy.weighted
        why = "The test rows have no weights" if weightless else "The model has no error to go by"
        return undecided("coverage", f"{why}, so its prediction intervals cannot be checked.")
    told = f"{level:.0%} prediction intervals cover {share:.1%} of the test rows"
    if tested.accuracy.n < FEWEST_ROWS:
        return undecided("coverage", f"The {told}, which are too few to judge by.", share)
    # Intervals cover little where the training rows happened to show too small a spread.
    df = 2 / max(train.mse_variance / train.mse / train.mse, 2 / max(fit.df_residual, 1))
    width = distributions.t_quantile(level, df) * math.sqrt(
        distributions.chi_squared_quantile(alpha / 2, df) / df
    )
    least = min(1 - 2 * distributions.normal_tail(width), _COVERAGE_MATTERS)
    z, rows = float(distributions.normal_quantile(1 - alpha)), tested.effective_rows
    least -= z * math.sqrt(least * (1 - least) / rows)
    if share < least and biased and tested.centred_coverage >= least:
        sentence = f"The {told}, and would cover {tested.centred_coverage:.1%} without the bias."
        return undecided("coverage", sentence, share)
    if share < least:
        return Verdict("coverage", FAIL, "too narrow", share, f"Too few rows are covered: {told}.")
    if share - z * math.sqrt(level * (1 - level) / rows) >= _COVERAGE_RULED_OUT:
        return Verdict("coverage", PASS, "holds", share, f"The {told}.")
    return undecided("coverage", f"This test set cannot tell if the intervals hold: {told}.", share)
