"""The small, mergeable stand-in for any number of rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from linmod.arrays import Floats, Ints
from linmod.linalg.doubled import Doubled, Real, rounded


class Gram(NamedTuple):
    """Cross-products of the columns less `origin`."""

    products: Real
    origin: Floats
    magnitude: Floats


@dataclass(frozen=True)
class Summary:
    """Weighted means and centred cross-products, in float64 or in double-double.

    A column's mean is `origin + mean`. They are kept apart because their sum, rounded, would lose
    the digits that tell one timestamp from the next.
    """

    n: int
    weight: Real
    log_weight: float  # the sum of the weights' logarithms, for the likelihood
    origin: Floats
    mean: Real
    products: Real
    magnitude: Floats  # the sums of squares that `products` came from, which scale its error

    @property
    def precise(self) -> bool:
        return isinstance(self.products, Doubled)

    @property
    def means(self) -> Floats:
        return self.origin + rounded(self.mean)

    @property
    def norms(self) -> Floats:
        """The columns' lengths, not centred."""
        centred = np.sqrt(np.abs(rounded(self.products).diagonal()))
        return np.asarray(np.hypot(centred, np.sqrt(rounded(self.weight)) * self.means))

    def _mean_about(self, origin: Floats) -> Real:
        own = Doubled(self.origin) if self.precise else self.origin
        return (own - origin) + self.mean

    def merge(self, other: Summary) -> Summary:
        """Chan, Golub and LeVeque's (1979) pairwise update, about the heavier one's origin."""
        if rounded(other.weight) > rounded(self.weight):
            return other.merge(self)
        weight = self.weight + other.weight
        share = other.weight / weight
        gap = other._mean_about(self.origin) - self.mean
        pull = gap * (self.weight * share)
        return Summary(
            self.n + other.n,
            weight,
            self.log_weight + other.log_weight,
            self.origin,
            self.mean + gap * share,
            self.products + other.products + pull[:, None] * gap[None, :],
            self.magnitude + other.magnitude + rounded(pull) * rounded(gap),
        )

    def take(self, columns: Ints) -> Summary:
        return replace(
            self,
            origin=self.origin[columns],
            mean=self.mean[columns],
            products=self.products[np.ix_(columns, columns)],
            magnitude=self.magnitude[columns],
        )

    def in_float64(self) -> Summary:
        weight, mean, products = map(rounded, (self.weight, self.mean, self.products))
        return replace(self, weight=weight, mean=mean, products=products)

    def gram(self, intercept: bool) -> Gram:
        """With an intercept, columns that lie far from zero are measured from their means."""
        origin = np.zeros(len(self.origin))
        if intercept:
            spread = np.sqrt(np.abs(rounded(self.products).diagonal()) / rounded(self.weight))
            origin[1:] = np.where(np.abs(self.means) > spread, self.means, 0.0)[1:]
        mean = self._mean_about(origin)
        if not intercept:
            mean = mean * (np.arange(len(origin)) > 0).astype(float)
        pull = mean * self.weight
        products = self.products + pull[:, None] * mean[None, :]
        return Gram(products, origin, self.magnitude + rounded(pull) * rounded(mean))

    def squared_error(self, coefficients: Floats, origin: Floats) -> float:
        """These rows' weighted sum of squared errors under a fit made about `origin`."""
        contrast = np.append(-coefficients, 1.0)
        bias = (self._mean_about(origin) * contrast).sum(0)
        scatter = ((self.products * contrast).sum(1) * contrast).sum(0)
        return max(float(rounded(scatter + self.weight * bias * bias)), 0.0)
