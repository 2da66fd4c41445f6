"""How well probabilities rank events above other rows."""

import numpy as np

from linmod.arrays import Floats


def roc_curve(actual: Floats, predicted: Floats, weights: Floats | None) -> Floats:
    """The shares of non-events and of events above each threshold, from the highest down."""
    order = np.argsort(-predicted)
    counts = np.array([1 - actual[order], actual[order]])
    counts *= 1.0 if weights is None else weights[order]
    ends = np.append(np.flatnonzero(np.diff(predicted[order])), len(order) - 1)
    above = np.pad(counts.cumsum(axis=1)[:, ends], ((0, 0), (1, 0)))
    with np.errstate(invalid="ignore"):
        return np.asarray(above / above[:, -1:])


def auc(actual: Floats, predicted: Floats, weights: Floats | None) -> float:
    """The chance that an event outranks a non-event. A tie counts half."""
    others, events = roc_curve(actual, predicted, weights)
    return float(np.trapezoid(events, others))
