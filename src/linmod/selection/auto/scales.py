"""The scales on which a model's terms may add up."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from linmod.arrays import Floats
from linmod.estimators.families import Binomial, Family, Poisson
from linmod.estimators.response import LINEAR, Floored, Link, Response
from linmod.selection.auto.inputs import Rows

_LEAST_SPREAD = 0.1  # over the mean; with less, a log scale is the response's own in all but name
_SKEWED = 1.0  # a spread that takes a long tail or many zeros, where the response is never negative
_DEEPEST = 15.0  # that a logarithm may lie below that of the mean
_ABOVE = 0.7  # times the reach, in ranges of the response: how far past it an exponential may go
_NEAR_ZERO = 0.1  # of the range of the predictions
_LONGEST_STEP = 100.0  # of a row's working response from its sum


@dataclass(frozen=True)
class Scale:
    name: str  # identity, log or logit
    family: Family | None = None  # whose link it is
    ends: tuple[float, float] = (-math.inf, math.inf)  # of the response, where it is never negative
    first: bool = True  # otherwise it is chosen only where no other scale does as well

    def response(self, linear: Floats | None = None, reach: float = 0.0) -> Response:
        """A sum of terms may come near zero, as `linear` shows, and an exponential may run away."""
        low, high = self.ends
        if self.name == "log":
            top = math.log(high + (high - low) * max(_ABOVE * reach, 0.05))
            return Link("log", limits=(top - _DEEPEST - math.log(high / (low or high)), top))
        if self.family or linear is None or low < 0:
            return self.family or LINEAR
        return Floored() if linear.min() < _NEAR_ZERO * np.ptp(linear) else LINEAR

    def working(self, actual: Floats, linear: Floats) -> tuple[Floats, Floats]:
        """The response and the weights of a step of reweighted least squares."""
        if not self.family:
            return actual, np.ones(len(actual))
        terms = self.family.row_terms(actual, linear)
        weights = np.maximum(terms.information, np.abs(terms.scores) / _LONGEST_STEP) + 1e-200
        return linear + terms.scores / weights, weights

    def near(self, predictions: Floats) -> Floats:
        """The sums that give them, once they are moved off any edge that the link cannot reach."""
        if not self.family:
            return predictions
        mean, top = float(predictions.mean()), math.inf
        if self.family.is_probability:  # some folds may have one outcome only
            mean = min(max(mean, 1e-4), 1 - 1e-4)
            top = 1 - (1 - mean) / 50
        return self.family.linear(np.clip(predictions, mean / 50, top))

    def losses(self, actual: Floats, predictions: Floats) -> Floats:
        own = self.response().losses(actual, predictions)
        return (actual - predictions) ** 2 if own is None else own


def scales_of(rows: Rows, *, plain: bool) -> list[Scale]:
    """A response that is not `plain` has an offset or a transform, which fixes its scale."""
    low, high = float(rows.lows[0, -1]), float(rows.highs[0, -1])
    if rows.binary:
        return [Scale("logit", Binomial())]
    own = Scale("identity")
    if not plain or low < 0:
        return [own]
    own, response = replace(own, ends=(low, high)), rows.response
    if len(np.unique(response)) < 3 or response.std() < _LEAST_SPREAD * response.mean():
        return [own]
    skewed = bool(response.std() > _SKEWED * response.mean())
    return [replace(own, first=not skewed), Scale("log", Poisson(), (low, high))]
