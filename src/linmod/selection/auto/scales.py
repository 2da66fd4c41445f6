"""The scales on which a model's terms may add up."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from linmod.arrays import Floats
from linmod.estimators.families import Binomial, Family, Poisson
from linmod.estimators.response import LINEAR, Floored, Link, Response
from linmod.frozen import frozen
from linmod.selection.auto.inputs import Rows

_LEAST_SPREAD = 0.1  # over the mean; with less, a log scale is the response's own in all but name
_SKEWED = 1.0  # a spread that takes a long tail or many zeros, where the response is never negative
_DEEPEST = 15.0  # that a logarithm may lie below that of the mean
_ABOVE = 0.7  # times the reach, in ranges of the response: how far past it an exponential may go
_NEAR_ZERO = 0.1  # of the range of the predictions
_LONGEST_STEP = 100.0  # of a row's working response from its sum


@frozen
class Scale:
    """The response's own scale, on which a fit is one step of least squares."""

    ends: tuple[float, float] = (-math.inf, math.inf)  # of the response, where it is never negative
    first: bool = True  # otherwise it is chosen only where no other scale does as well

    name: ClassVar[str] = "identity"
    iterates: ClassVar[bool] = False  # whether a fit takes several steps, with working weights

    def response(self, linear: Floats | None = None, reach: float = 0.0) -> Response:
        """How sums of terms such as `linear` become predictions, where curves have this reach."""
        if linear is None or self.ends[0] < 0:
            return LINEAR
        return Floored() if linear.min() < _NEAR_ZERO * np.ptp(linear) else LINEAR

    def working(self, actual: Floats, linear: Floats) -> tuple[Floats, Floats]:
        """The response and the weights of a step of the search."""
        return actual, np.ones(len(actual))

    def settling(self, actual: Floats, linear: Floats) -> tuple[Floats, Floats]:
        """The same for a step of the last fit. A prediction that is held at zero hardly moves."""
        weights = np.where(linear > 0, 1.0, 0.01)
        return linear + (actual - np.maximum(linear, 0)) / weights, weights

    def near(self, predictions: Floats) -> Floats:
        """The sums that give them, once they are moved off any edge that a link cannot reach."""
        return predictions

    def losses(self, actual: Floats, predictions: Floats) -> Floats:
        own = self.response().losses(actual, predictions)
        return (actual - predictions) ** 2 if own is None else own


class _LinkScale(Scale):
    """The scale of a family's link."""

    family: ClassVar[Family]
    iterates = True

    def working(self, actual: Floats, linear: Floats) -> tuple[Floats, Floats]:
        terms = self.family.row_terms(actual, linear)
        weights = np.maximum(terms.information, np.abs(terms.scores) / _LONGEST_STEP) + 1e-200
        return linear + terms.scores / weights, weights

    settling = working


class LogScale(_LinkScale):
    name, family = "log", Poisson()

    def response(self, linear: Floats | None = None, reach: float = 0.0) -> Response:
        """An exponential may run away, so the sum is held within limits."""
        low, high = self.ends
        top = math.log(high + (high - low) * max(_ABOVE * reach, 0.05))
        return Link("log", limits=(top - _DEEPEST - math.log(high / (low or high)), top))

    def near(self, predictions: Floats) -> Floats:
        return self.family.linear(np.maximum(predictions, float(predictions.mean()) / 50))


class LogitScale(_LinkScale):
    name, family = "logit", Binomial(counts=True)

    def response(self, linear: Floats | None = None, reach: float = 0.0) -> Response:
        return self.family

    def near(self, predictions: Floats) -> Floats:
        mean = min(max(float(predictions.mean()), 1e-4), 1 - 1e-4)  # a fold may have one outcome
        return self.family.linear(np.clip(predictions, mean / 50, 1 - (1 - mean) / 50))


def scales_of(rows: Rows, *, plain: bool) -> list[Scale]:
    """The scales worth trying. A response that is not `plain` has an offset or a transform."""
    low, high = float(rows.lows[0, -1]), float(rows.highs[0, -1])
    if rows.binary:
        return [LogitScale()]
    if not plain or low < 0:
        return [Scale()]
    ends, response = (low, high), rows.response
    if len(np.unique(response)) < 3 or response.std() < _LEAST_SPREAD * response.mean():
        return [Scale(ends)]
    skewed = bool(response.std() > _SKEWED * response.mean())
    return [Scale(ends, first=not skewed), LogScale(ends)]
