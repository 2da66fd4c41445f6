"""From the sum of a model's terms to its prediction, and to the response's own units."""

import math
from typing import NamedTuple

import numpy as np

from linmod.arrays import Floats
from linmod.design.encoding import Encoded
from linmod.formula.nodes import Node, number_text
from linmod.frozen import frozen
from linmod.transforms.response import ResponseTransform


class Sum(NamedTuple):
    """The sum of some new values, in the response's own units."""

    mean: float
    count: float  # type: ignore[assignment]
    own: float  # the variance from the rows' own errors
    shared: float  # and that from the estimates


class Response:
    """The prediction is the sum of the terms."""

    is_linear = True  # whether that is so
    has_link = False  # whether the sum of the terms is a function of the response's mean
    is_probability = False  # whether a prediction is one, and is judged as one
    has_likelihood = True  # unless it assumes only a mean and a variance
    limits = (-math.inf, math.inf)  # that the sum of the terms is held within
    with_offset = "the offset plus the mean of what it leaves"  # what `baseline` then is
    ratio = ""  # what a difference in that sum is the logarithm of, under a link

    @property
    def transform(self) -> ResponseTransform | None:
        """The log or root on whose scale the terms add up."""
        return None

    @property
    def original(self) -> ResponseTransform | None:
        """The transform that a prediction is still under."""
        return None

    def text(self, response: Node) -> str:
        """What the sum of the terms stands for, such as "log(price + 1)"."""
        return response.text

    def mean(self, linear: Floats) -> Floats:
        """The prediction, from the sum of the terms."""
        return linear

    def slope(self, linear: Floats) -> Floats:
        """The derivative of `mean`."""
        return np.ones(len(linear))

    def losses(self, actual: Floats, predictions: Floats) -> Floats | None:
        """Each row's log loss, for probabilities. Other predictions go by their squared errors."""
        return None

    def linear(self, predictions: Floats) -> Floats:
        """The inverse of `mean`."""
        return predictions

    def apply(self, values: Floats) -> Floats:
        """Actual values, on the scale on which the terms add up."""
        return values

    def undo(self, linear: Floats) -> Floats:
        """The inverse of `apply`."""
        return linear

    def change(self, value: float, shift: float) -> float:
        """How far a prediction near `value` moves, if the sum of the terms moves by `shift`."""
        return shift

    def in_own_units(self, linear: Floats) -> Floats | None:
        """The mean in own units, where the terms add up on a log or root scale; or else None."""
        return None

    def from_fit(self, predictions: Floats) -> Floats:
        """What `predict` gives, in the response's own units."""
        return predictions

    def own_mean(self, linear: Floats) -> Floats:
        """The prediction in the response's own units, from the sum of the terms."""
        with np.errstate(over="ignore"):
            return self.from_fit(self.mean(linear))

    def own_slope(self, linear: Floats) -> Floats:
        """The derivative of `own_mean`."""
        return self.slope(linear)

    def multiplier(self, part: float) -> float:
        """What a part of the sum multiplies the prediction or the odds by. NaN if it adds."""
        base = self.transform and self.transform.log_base
        return math.exp(min(base * part, 700)) if base else math.nan

    def variance_of_smearing(self, total: float, count: float, spread: float) -> float:
        """What the estimated smearing adds to a total's variance, times the training rows."""
        return 0.0

    def variance(self, linear: Floats, spread: Floats) -> Floats:
        """The variance of a new value in own units. `spread` is its dispersion."""
        if not (scale := self.transform):
            return spread
        inner = np.clip(linear, *self.limits)
        if scale.log_base:
            relative = np.expm1(scale.log_base**2 * spread)
            return np.asarray((scale.mean(inner) + scale.shift) ** 2 * relative)
        return np.asarray(4 * (inner + scale.smearing[0]) ** 2 * spread + 2 * spread**2)

    def quantiles(self, mean: Floats, spread: Floats, unsure: Floats, share: float) -> Floats:
        """A quantile of each new value, for a response that has a link and prediction intervals.

        `spread` is the value's dispersion, and `unsure` the variance of its sum of terms.
        """
        raise NotImplementedError

    def ends_of_sum(self, total: Sum, level: float, quantile: float) -> Floats:
        """The interval for a sum of new values. `quantile` is that of t for this level."""
        sides, scale = quantile * np.array([-1.0, 1.0]), self.transform
        if not scale or (size := total.mean + total.count * scale.shift) <= 0:
            return np.asarray(total.mean + sides * math.sqrt(total.own + total.shared))
        # A sum of skewed amounts is near to the lognormal of its mean and variance (Fenton, 1960).
        logs = math.log1p((total.own + total.shared) / size / size)
        ratios = np.exp(sides * math.sqrt(logs) - logs / 2)
        return np.asarray(size * ratios - total.count * scale.shift)

    def baseline(self, rows: Encoded) -> tuple[Floats, Floats]:
        """Two vectors: with no term, a prediction is the first plus a level times the second."""
        return rows.with_offset(np.zeros(rows.block.size)), np.ones(rows.block.size)

    def check(self, rows: Encoded) -> None:
        """Refuse actual values that it cannot have."""


@frozen
class Transformed(Response):
    """The formula's response is a log or a root. Predictions are too, and can be turned back."""

    scale: ResponseTransform

    @property
    def transform(self) -> ResponseTransform:
        return self.scale

    @property
    def original(self) -> ResponseTransform:
        return self.scale

    def in_own_units(self, linear: Floats) -> Floats:
        least = -np.inf if self.scale.log_base else -self.scale.smearing[0]  # where a square turns
        with np.errstate(over="ignore"):
            return self.scale.mean(np.maximum(linear, least))

    def from_fit(self, predictions: Floats) -> Floats:
        return self.scale.mean(predictions)

    def own_slope(self, linear: Floats) -> Floats:
        scale = self.scale
        if scale.log_base:
            return np.asarray(scale.log_base * (scale.mean(linear) + scale.shift))
        return np.asarray(2 * (linear + scale.smearing[0]))

    def variance_of_smearing(self, total: float, count: float, spread: float) -> float:
        if not self.scale.log_base:
            return 2 * (count * spread) ** 2
        logs = self.scale.log_base**2 * spread
        return (total + count * self.scale.shift) ** 2 * (math.expm1(min(logs, 700)) - logs)


class Floored(Response):
    """The prediction is the sum of the terms, or zero if that is more."""

    is_linear, limits = False, (0.0, math.inf)

    def mean(self, linear: Floats) -> Floats:
        return np.asarray(np.maximum(linear, 0.0))

    def slope(self, linear: Floats) -> Floats:
        return np.asarray(linear > 0, dtype=float)


@frozen
class Link(Response):
    """The terms add up on a log or root scale, and the prediction is the response's own mean."""

    function: str  # "log" or "sqrt"
    shift: float = 0.0  # added to the response first
    limits: tuple[float, float] = (-700.0, 700.0)
    smearing: tuple[float, float] = (1.0, 0.0)

    is_linear = False

    @property
    def transform(self) -> ResponseTransform:
        base = 1.0 if self.function == "log" else None
        return ResponseTransform("", base, self.shift, self.smearing)

    def text(self, response: Node) -> str:
        added = f" + {number_text(self.shift)}" if self.shift else ""
        return f"{self.function}({response.text}{added})"

    def mean(self, linear: Floats) -> Floats:
        return self.transform.mean(np.clip(linear, *self.limits))

    def slope(self, linear: Floats) -> Floats:
        inner = np.clip(linear, *self.limits)
        factor, _ = self.smearing
        slope = factor * np.exp(inner) if self.function == "log" else 2 * (inner + factor)
        return np.asarray(slope * (inner == linear))

    def linear(self, predictions: Floats) -> Floats:
        factor, added = self.smearing
        shifted = predictions + self.shift
        if self.function == "log":
            return np.asarray(np.log(shifted / factor))
        return np.asarray(np.sqrt(np.maximum(shifted - added, 0.0)))

    def apply(self, values: Floats) -> Floats:
        return self.transform.apply(values)

    def undo(self, linear: Floats) -> Floats:
        return self.transform.undo(linear)

    def change(self, value: float, shift: float) -> float:
        centre = self.apply(np.array(value))
        return float(self.mean(centre + shift) - self.mean(centre))

    def in_own_units(self, linear: Floats) -> Floats:
        return self.mean(linear)


LINEAR = Response()
