"""The small, mergeable stand-in for any number of rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from linmod.arrays import Floats, Ints
from linmod.frozen import frozen, replace
from linmod.linalg.doubled import Doubled, Real, rounded, zeros_as


class Gram(NamedTuple):
    """Cross-products of the columns less `origin`."""

    products: Real
    origin: Floats
    magnitude: Floats


@frozen
class Summary(ABC):
    """Weighted means and centred cross-products, in float64 or in double-double.

    The cross-products are held in whichever form is small: as a matrix (`CrossProducts`), as the
    rows themselves (`RowSummary`), or with a wide factor's as sums by level (`LevelSummary`).

    A column's mean is `origin + mean`. They are kept apart because their sum, rounded, would lose
    the digits that tell one timestamp from the next.
    """

    n: int
    weight: Real
    log_weight: float  # the sum of the weights' logarithms, for the likelihood
    origin: Floats
    mean: Real
    magnitude: Floats  # the sums of squares that `products` came from, which scale its error

    @abstractmethod
    def as_matrix(self) -> CrossProducts: ...

    @abstractmethod
    def take(self, columns: Ints) -> Summary: ...

    @abstractmethod
    def in_float64(self) -> Summary: ...

    @property
    @abstractmethod
    def squares(self) -> Floats:
        """The diagonal of `products`."""

    @abstractmethod
    def scatter(self, contrasts: Floats) -> Floats:
        """c' products c for each row c, in float64."""

    def exact_scatter(self, contrast: Floats) -> Real:
        """For one contrast, with all the digits that the summary has."""
        return self.scatter(contrast[None, :])[0]

    @property
    def products(self) -> Real:
        """Takes the square of the width, whatever the form."""
        return self.as_matrix().matrix

    def centred_rows(self) -> Floats | None:
        """R with R'R = products, where the summary holds rows."""
        return None

    def merge(self, other: Summary) -> Summary:
        if self.precise != other.precise:
            return self.in_float64().merge(other.in_float64())
        if rounded(other.weight) > rounded(self.weight):
            return other.with_lighter(self)
        return self.with_lighter(other)

    def with_lighter(self, other: Summary) -> Summary:
        return self.as_matrix().with_lighter(other)

    @property
    def precise(self) -> bool:
        return isinstance(self.mean, Doubled)

    @property
    def means(self) -> Floats:
        return self.origin + rounded(self.mean)

    @property
    def norms(self) -> Floats:
        """The columns' lengths, not centred."""
        centred = np.sqrt(np.abs(self.squares))
        return np.asarray(np.hypot(centred, np.sqrt(rounded(self.weight)) * self.means))

    def mean_about(self, origin: Floats) -> Real:
        subtract = Doubled.difference if isinstance(self.mean, Doubled) else np.subtract
        return subtract(self.origin, origin) + self.mean

    def pooled(self, lighter: Summary) -> tuple[dict[str, Any], Real, Real]:
        """Chan, Golub and LeVeque's (1979) pairwise update, about this one's origin.

        Gives the fields of a merge, and two vectors whose outer product its cross-products gain.
        """
        weight = self.weight + lighter.weight
        share = lighter.weight / weight
        gap = lighter.mean_about(self.origin) - self.mean
        pull = gap * (self.weight * share)
        fields = {
            "n": self.n + lighter.n,
            "weight": weight,
            "log_weight": self.log_weight + lighter.log_weight,
            "mean": self.mean + gap * share,
            "magnitude": self.magnitude + lighter.magnitude + rounded(pull) * rounded(gap),
        }
        return fields, pull, gap

    def vectors_of(self, columns: Ints) -> dict[str, Any]:
        return {name: getattr(self, name)[columns] for name in ("origin", "mean", "magnitude")}

    def centre(self, intercept: bool) -> Floats:
        """With an intercept, columns that lie far from zero are measured from their means."""
        origin = np.zeros(len(self.origin))
        if intercept:
            spread, means = np.sqrt(np.abs(self.squares) / rounded(self.weight)), self.means
            origin[1:] = np.where(np.abs(means) > spread, means, 0.0)[1:]
        return origin

    def squared_error(self, coefficients: Floats, origin: Floats) -> float:
        """These rows' weighted sum of squared errors under a fit made about `origin`."""
        contrast = np.append(-coefficients, 1.0)
        bias = (self.mean_about(origin) * contrast).sum(0)
        return max(float(rounded(self.exact_scatter(contrast) + self.weight * bias * bias)), 0.0)


@frozen
class CrossProducts(Summary):
    matrix: Real

    def as_matrix(self) -> CrossProducts:
        return self

    def with_lighter(self, other: Summary) -> CrossProducts:
        other = other.as_matrix()
        fields, pull, gap = self.pooled(other)
        matrix = self.matrix + other.matrix + pull[:, None] * gap[None, :]
        return replace(self, **fields, matrix=matrix)

    def take(self, columns: Ints) -> CrossProducts:
        matrix = self.matrix[np.ix_(columns, columns)]
        return replace(self, **self.vectors_of(columns), matrix=matrix)

    def in_float64(self) -> CrossProducts:
        weight, mean, matrix = map(rounded, (self.weight, self.mean, self.matrix))
        return replace(self, weight=weight, mean=mean, matrix=matrix)

    def with_sums(self, sums: Floats) -> CrossProducts:
        """With a further column for each row of weights on the columns less `origin`."""
        width, size = len(self.origin), len(self.origin) + len(sums)
        mean, matrix = zeros_as(self.mean, size), zeros_as(self.matrix, (size, size))
        mean[:width], matrix[:width, :width] = self.mean, self.matrix
        for at, own in enumerate(sums, width):
            weights = np.pad(own[1:], (1, len(sums)))
            across = (matrix * weights).sum(1)
            mean[at], across[at] = (mean * weights).sum(0), (across * weights).sum(0)
            matrix[at], matrix[:, at] = across, across
        magnitude = np.append(self.magnitude, (np.abs(sums) @ np.sqrt(self.magnitude)) ** 2)
        origin = np.append(self.origin, sums[:, 0])
        return replace(self, origin=origin, mean=mean, magnitude=magnitude, matrix=matrix)

    @property
    def squares(self) -> Floats:
        return rounded(self.matrix).diagonal()

    def scatter(self, contrasts: Floats) -> Floats:
        used, matrix = np.flatnonzero(contrasts.any(axis=0)), rounded(self.matrix)
        if len(used) < len(matrix):
            contrasts, matrix = contrasts[:, used], matrix.take(used, 0).take(used, 1)
        return np.asarray(np.einsum("ij,ij->i", contrasts @ matrix, contrasts))

    def exact_scatter(self, contrast: Floats) -> Real:
        return ((self.matrix * contrast).sum(1) * contrast).sum(0)

    def gram(self, intercept: bool) -> Gram:
        origin = self.centre(intercept)
        mean = self.mean_about(origin)
        if not intercept:
            mean = mean * (np.arange(len(origin)) > 0).astype(float)
        pull = mean * self.weight
        products = pull[:, None] * mean[None, :]
        products += self.matrix
        return Gram(products, origin, self.magnitude + rounded(pull) * rounded(mean))
