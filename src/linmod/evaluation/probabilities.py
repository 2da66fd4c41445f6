"""Whether predicted probabilities rank the events, and come true as often as they say."""

from __future__ import annotations

import math

import numpy as np

from linmod import distributions
from linmod.arrays import Floats
from linmod.estimators.families import Binomial
from linmod.evaluation.verdicts import FAIL, FEWEST_ROWS, PASS, Verdict, p_text, undecided
from linmod.frozen import frozen
from linmod.validation.auc import roc_curve

GROUPS = 10
_ROC_POINTS = 200
_DIVERGED = 1e6  # log odds
_SLOPE_MATTERS, _SLOPE_RULED_OUT = 1.25, 2.0  # as factors away from 1


@frozen
class RiskGroup:
    """Rows with like predictions."""

    n: int
    predicted: float  # the mean probability
    actual: float  # the share of events


@frozen
class Reliability:
    groups: tuple[RiskGroup, ...]
    roc: Floats
    slope: float  # of a logistic regression of the outcomes on the predicted log odds
    slope_error: float
    events: float
    others: float

    @classmethod
    def of(cls, actual: Floats, predicted: Floats, weights: Floats | None) -> Reliability:
        counts = np.ones(len(actual)) if weights is None else weights
        cuts = np.unique(np.quantile(predicted, np.arange(1, GROUPS) / GROUPS, method="lower"))
        codes = np.searchsorted(cuts, predicted)
        rows, total, expected, events = (
            np.bincount(codes, one) for one in (None, counts, counts * predicted, counts * actual)
        )
        groups = tuple(
            RiskGroup(int(rows[at]), float(expected[at] / total[at]), float(events[at] / total[at]))
            for at in np.flatnonzero(rows)
        )
        curve = roc_curve(actual, predicted, weights)
        picks = np.unique(np.linspace(0, curve.shape[1] - 1, _ROC_POINTS).astype(np.intp))
        slope = _slope(actual, predicted, counts)
        return cls(groups, curve[:, picks], *slope, events.sum(), total.sum() - events.sum())


def _slope(actual: Floats, predicted: Floats, weights: Floats) -> tuple[float, float]:
    """The calibration slope and its error. NaN if predictions are equal, or separate the rows."""
    family = Binomial()
    odds = np.clip(family.apply(predicted), -35, 35)
    columns, estimates = np.array([np.ones(len(odds)), odds - odds.mean()]), np.zeros(2)
    estimates[0] = family.apply(np.array(np.average(actual, weights=weights)))
    for _ in range(25 if np.ptp(odds) and np.ptp(actual) else 0):
        if not np.abs(linear := estimates @ columns).max() < _DIVERGED:
            break
        terms = family.row_terms(actual, linear)
        inverse = np.linalg.pinv(columns * (terms.information * weights) @ columns.T)
        step = inverse @ columns @ (terms.scores * weights)
        estimates += step
        if np.abs(step @ columns).max() < 1e-7 and terms.deviances.max() > 1e-6:
            return float(estimates[1]), math.sqrt(inverse[1, 1])
    return math.nan, math.nan


def ranking(auc: float, found: Reliability, worth: float, alpha: float) -> Verdict:
    """Test by Wilcoxon's method whether events get higher probabilities.

    `worth` is the share of the rows that count as independent.
    """
    events, others = found.events * worth, found.others * worth
    if not (events and others):
        return undecided("ranking", "The test rows have one outcome only, so AUC is undefined.")
    spread = math.sqrt((events + others + 1) / 12 / events / others)
    p = 2 * distributions.normal_tail(abs(auc - 0.5) / spread)
    told = f"AUC {auc:.3f}, {p_text(p)}"
    if auc > 0.5 and p < alpha:
        return Verdict("ranking", PASS, "rise", auc, f"Events get higher probabilities: {told}.")
    if auc > 0.5 and min(events, others) < FEWEST_ROWS:
        return undecided("ranking", f"Too few rows of each outcome to test a ranking: {told}.", auc)
    sentence = f"Events do not get significantly higher probabilities: {told}."
    return Verdict("ranking", FAIL, "do not rise", auc, sentence)


def calibration(found: Reliability, worth: float, alpha: float) -> Verdict:
    """A slope below 1 means that the probabilities lie too far apart, as after overfitting."""
    slope = found.slope
    reach = distributions.t_quantile(1 - alpha, math.inf) * found.slope_error / math.sqrt(worth)
    if not reach > 0:
        reason = "The predictions are equal, or separate the test rows, so they have no slope."
        if not (found.events and found.others):
            reason = "The test rows have one outcome only, so calibration is undefined."
        return undecided("calibration", reason)
    low, high = slope - reach, slope + reach
    told = f"the calibration slope is {slope:.2f} ({low:.2f} to {high:.2f}), where 1 is right"
    answer = "too extreme" if slope < 1 else "too timid"
    if high < 1 / _SLOPE_MATTERS or low > _SLOPE_MATTERS:
        return Verdict("calibration", FAIL, answer, slope, f"Probabilities are {answer}: {told}.")
    if low >= 1 / _SLOPE_RULED_OUT and high <= _SLOPE_RULED_OUT:
        return Verdict("calibration", PASS, "calibrated", slope, f"Calibrated: {told}.")
    lead = (
        f"Probabilities may be {answer}"
        if abs(slope - 1) > reach
        else "Too few rows to show calibration"
    )
    return undecided("calibration", f"{lead}: {told}.", slope)
