"""Balanced or overfit: is test RMSE over train RMSE significantly above 1.1?"""

import math
from collections.abc import Sequence

from linmod.errors import counted, listing
from linmod.evaluation.testing import BadRow, Tested
from linmod.evaluation.verdicts import FAIL, PASS, UNKNOWN, Verdict, figure, undecided
from linmod.model import Fit, distributions

_ALLOWED = 1.1
_RULED_OUT = 1.5  # a model is called balanced only if the ratio is significantly below this
_FEWEST_ROWS = 5


def balance(fit: Fit, tested: Tested, alpha: float) -> Verdict:
    train, test = fit.training.accuracy, tested.accuracy
    if train.weighted != test.weighted:
        reason = (
            "The test rows have no weights, so their error cannot be set beside the training's."
        )
        return undecided("balance", reason)
    if not train.mse:
        if math.sqrt(test.mse) <= 1e-7 * math.sqrt(train.variance) + 1e-12 * train.mean_size:
            return Verdict("balance", PASS, "balanced", 1.0, "Both errors are rounding noise.")
        sentence = f"The model is overfit: train RMSE is 0, and test RMSE {figure(test.mse**0.5)}."
        return Verdict("balance", FAIL, "overfit", math.inf, sentence)
    ratio = math.sqrt(test.mse / train.mse)
    told = f"test RMSE is {ratio:.2f} times train RMSE"
    if test.n < _FEWEST_ROWS:
        reason = f"{counted(test.n, 'test row')} cannot tell balanced from overfit: {told}."
        return undecided("balance", reason, ratio)

    # The variance of log(ratio), by the delta method. Squared errors spread at least as normal
    # ones do, which a few rows cannot show; heavier tails widen the interval.
    least = 2 / max(fit.df_residual, 1), 2 / test.n
    seen = [one.mse_variance / one.mse / one.mse if one.mse else 0.0 for one in (train, test)]
    z = float(distributions.normal_quantile(1 - alpha))
    reach = math.exp(z * math.sqrt(sum(map(max, least, seen))) / 2)
    told += f" ({ratio / reach:.2f} to {ratio * reach:.2f} by chance)"

    if ratio > _ALLOWED and (culprits := _culprits(tested)):
        rest = test.mse - sum(row.squared_error for row in culprits)
        rest = max(rest, 0.0) / (1 - sum(row.weight for row in culprits))
        narrow = math.exp(z * math.sqrt(max(least[0], seen[0]) + least[1]) / 2)
        if math.sqrt(rest / train.mse) / narrow <= _ALLOWED:
            sentence = _blame(culprits, test.mse, ratio, math.sqrt(rest / train.mse))
            return Verdict("balance", UNKNOWN, "a few rows", ratio, sentence)
        reach = min(reach, ratio / _ALLOWED * 0.999)  # the other rows are bad enough alone
    if ratio / reach > _ALLOWED:
        return Verdict("balance", FAIL, "overfit", ratio, f"The model is overfit: {told}.")
    if ratio * reach <= _RULED_OUT:
        return Verdict("balance", PASS, "balanced", ratio, f"The model is balanced: {told}.")
    return undecided("balance", f"This test set cannot tell balanced from overfit: {told}.", ratio)


def _culprits(tested: Tested) -> list[BadRow]:
    """The few rows, if there are such, that make most of the test error."""
    n, mse = tested.accuracy.n, tested.accuracy.mse
    few = max(min(5, n // 15), n // 100, 1)
    for count in range(min(few, len(tested.worst)), 0, -1):
        rows = tested.worst[:count]
        share = sum(row.squared_error for row in rows) / mse
        typical = mse * (1 - share) / (n - count)
        if share > 0.5 and rows[-1].squared_error > 16 * typical:  # four times the others' RMSE
            return list(rows)
    return []


def _blame(rows: Sequence[BadRow], mse: float, ratio: float, without: float) -> str:
    share = sum(row.squared_error for row in rows) / mse
    named = listing(
        (
            row.where
            + (f" ({listing(row.outside_range, 3)} outside the training range)" if row.outside_range
               else " (within the training range)")
            for row in rows
        ),
        5,
    )  # fmt: skip
    one = len(rows) == 1
    return (
        f"{counted(len(rows), 'test row')} {'makes' if one else 'make'} {share:.0%} of the squared "
        f"error: {named}. Test RMSE is {ratio:.2f} times train RMSE, and {without:.2f} without "
        f"{'it' if one else 'them'}, so check {'that row' if one else 'those rows'} first."
    )
