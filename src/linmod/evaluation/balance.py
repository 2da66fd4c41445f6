"""Is the test error clearly above the training error, and do the model's own folds show as much?"""

import math

from linmod import distributions
from linmod.errors import counted, listing
from linmod.evaluation.calibration import FEWEST_ROWS
from linmod.evaluation.fit import Fit
from linmod.evaluation.testing import Tested
from linmod.evaluation.verdicts import FAIL, PASS, UNKNOWN, Verdict, figure, undecided
from linmod.io.batch import places

_BALANCED, _OVERFIT, _RULED_OUT = 1.1, 1.25, 1.5  # ratios of test to training RMSE


def balance(fit: Fit, tested: Tested, alpha: float) -> Verdict:
    train, test = fit.training.own, tested.own
    if train.weighted != test.weighted:
        reason = (
            "The test rows have no weights, so their error cannot be set beside the training's."
        )
        return undecided("balance", reason)
    if not fit.rss:
        if math.sqrt(test.mse) <= 1e-7 * math.sqrt(train.variance) + 1e-12 * train.mean_size:
            return Verdict("balance", PASS, "balanced", 1.0, "Both errors are rounding noise.")
        told = f"train RMSE is 0, and test RMSE {figure(test.mse**0.5)}."
        if fit.df_residual:
            return undecided("balance", f"The training rows are fitted exactly: {told}")
        return Verdict("balance", FAIL, "overfit", math.inf, f"Overfit: {told}")
    ratio = math.sqrt(test.mse / train.mse)
    told = f"test RMSE is {ratio:.2f} times train RMSE"
    if test.n < FEWEST_ROWS:
        return undecided("balance", f"On only {counted(test.n, 'row')}, {told}.", ratio)
    # The variance of log(ratio), by the delta method. Squared errors spread at least as normal
    # ones do, which a few rows cannot show; heavier tails widen the interval.
    least = 2 / max(fit.df_residual, 1), 2 / min(test.n, tested.independent_rows)
    seen = [one.mse_variance / one.mse / one.mse if one.mse else 0.0 for one in (train, test)]
    error, df = math.sqrt(sum(map(max, least, seen))) / 2, max(fit.df_residual, 4)
    # Few training rows always flatter a model, so a failure needs a wider interval.
    reach, far = (math.exp(distributions.t_quantile(1 - a, df) * error) for a in (alpha, alpha / 5))
    told += f" ({ratio / reach:.2f} to {ratio * reach:.2f})"
    expected, source = _optimism(fit)
    if _OVERFIT < ratio / far <= expected:
        sentence = f"Overfit: {told}, and {source} {expected:.2f} times."
        return Verdict("balance", FAIL, "overfit", ratio, sentence)
    if ratio / reach <= _BALANCED and ratio * reach <= _RULED_OUT:
        return Verdict("balance", PASS, "balanced", ratio, f"Balanced: {told}.")
    sentence = f"T{told[1:]}, and {source} {expected:.2f} times."
    if ratio > _BALANCED and (worst := _worst_rows(tested)):
        return Verdict("balance", UNKNOWN, "a few rows", ratio, f"{sentence} {worst}")
    answer = "larger error" if ratio / reach > _BALANCED else "cannot tell"
    return Verdict("balance", UNKNOWN, answer, ratio, sentence)


def _optimism(fit: Fit) -> tuple[float, str]:
    """The ratio of RMSEs that the training rows lead one to expect, and where it comes from."""
    training = fit.training
    if fit.validation and not fit.validation.within:
        return fit.validation.rmse / math.sqrt(training.accuracy.mse), "validated RMSE"
    if math.isnan(training.loo_mse):  # with every row at the mean leverage
        return fit.n / max(fit.df_residual, 1), "leave-one-out RMSE about"
    return math.sqrt(training.loo_mse / training.accuracy.mse), "leave-one-out RMSE"


def _worst_rows(tested: Tested) -> str | None:
    """The few rows, if there are such, that make most of the test error."""
    n, mse = tested.own.n, tested.own.mse
    for count in range(min(max(min(5, n // 15), n // 100, 1), len(tested.worst)), 0, -1):
        rows = tested.worst[:count]
        share = sum(row.squared_error for row in rows) / mse
        typical = mse * (1 - share) / (n - count)
        if share > 0.5 and rows[-1].squared_error > 16 * typical:  # four times the others' RMSE
            outside = (listing(row.outside_range, 3) for row in rows)
            remarks = [names and f" ({names} outside the training range)" for names in outside]
            named = places(
                [(r.file, r.row, text) for r, text in zip(rows, remarks, strict=True)], count
            )
            return f"{share:.0%} of the squared test error is in {named}."
    return None
