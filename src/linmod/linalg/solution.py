"""Coefficients, and what they say about any row: by least squares, or under a penalty."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from linmod.arrays import Floats, Ints, Mask
from linmod.frozen import frozen
from linmod.linalg.block import Block
from linmod.linalg.doubled import Doubled, rounded
from linmod.linalg.factor import RANK_MARGIN, eliminate, factor_fast, invert_upper
from linmod.linalg.summary import CrossProducts
from linmod.linalg.summary_forms import LevelSummary

_CANCELLATION = 1e4  # terms this much larger than the residuals are summed in double-double
ESTIMABLE_MARGIN = 1e3
_SUMMARY_ERROR = 1e-6  # of a residual's length from float64 cross-products, relative to its terms


@frozen
class Solution:
    intercept: bool
    weight: float
    origin: Floats  # per column and the response
    noise: Floats  # the length of each one's rounding error
    kept: Ints  # the columns that are not aliased
    triangle: Floats  # a row per kept column: R of the QR decomposition of [X y] less the origin
    rss: float  # exactly 0 where the residual is rounding noise
    shifted: Doubled  # the coefficients about the origin; 0 where aliased
    variances: Floats  # the diagonal of the inverse of X'X; 0 where aliased
    repeats: Floats  # a row per aliased column: its coefficients on the kept ones, about the origin

    @property
    def rank(self) -> int:
        return len(self.kept)

    @cached_property
    def aliased(self) -> Ints:
        lacking = np.ones(len(self.origin) - 1, dtype=bool)
        lacking[0] = lacking[self.kept] = False
        return np.flatnonzero(lacking)

    def relations(self, columns: Ints | None = None) -> Floats:
        """A row per aliased column: the combination that vanishes, or its part on some columns."""
        columns = np.arange(len(self.origin) - 1) if columns is None else columns
        matrix, kept = (self.aliased[:, None] == columns).astype(float), np.isin(columns, self.kept)
        matrix[:, kept] = 0.0 - self.repeats[:, np.searchsorted(self.kept, columns[kept])]
        return np.asarray(matrix)

    @cached_property
    def relation_noise(self) -> Floats:
        """The length of each relation's rounding error."""
        return np.asarray(self.noise[self.aliased] + np.abs(self.repeats) @ self.noise[self.kept])

    @property
    def effects(self) -> Floats:
        """The response in orthonormal coordinates: squared, the sequential sums of squares."""
        return self.triangle[:, -1]

    @cached_property
    def means(self) -> Floats:
        """Of the columns and the response; zeros without an intercept, where nothing is centred."""
        if not self.intercept:
            return self.origin
        return np.asarray(self.origin + self.triangle[0] / self.triangle[0, 0])

    @property
    def df(self) -> float:
        return self.rank

    @cached_property
    def column_lengths(self) -> Floats:
        """The root of each column's sum of squares about its mean."""
        centred = self.triangle[int(self.intercept) :, :-1]
        return np.asarray(np.sqrt(np.einsum("ij,ij->j", centred, centred)))

    @property
    def explained(self) -> float:
        effects = self.effects[int(self.intercept) :]
        return float(effects @ effects)

    @property
    def total_squares(self) -> float:
        """About the mean, or without an intercept about zero. Exactly 0 if that is noise."""
        total = self.explained + self.rss
        return total if total > (RANK_MARGIN * self.noise[-1]) ** 2 else 0.0

    def tests_of_rows(self) -> list[tuple[Floats, Floats]]:
        """`estimable` for another program: abs(weights . (x - origin)) <= tolerances . abs(x)."""
        root, noise = np.sqrt(self.weight), self.noise[:-1]
        norms = np.linalg.norm(self.triangle[:, :-1], axis=0) + root * np.abs(self.origin[:-1])
        eps = np.divide(noise, norms, out=np.zeros(len(noise)), where=norms > 0)
        found = []
        for relation in self.relations():
            least = np.abs(relation) @ noise
            idle = (np.abs(relation) * norms < 1e-6 * least) & (norms > 0)
            weights = np.where(idle, 0.0, relation)
            tolerances = np.abs(weights) * eps
            tolerances[0] += least / root
            found.append((weights, ESTIMABLE_MARGIN * tolerances))
        return found

    @property
    def residual_noise(self) -> float:
        """The length of a residual that rounding alone could explain."""
        return RANK_MARGIN * float(self.noise[-1] + np.abs(self.shifted.hi) @ self.noise[:-1])

    @cached_property
    def estimates(self) -> Floats:
        """The coefficients about zero."""
        estimates = self.shifted.hi.copy()
        at_zero = -self.origin[:-1]
        at_zero[0] += 1.0
        estimates[0] = ((self.shifted * at_zero).sum() + self.origin[-1]).hi
        return estimates + 0.0  # no negative zero

    @cached_property
    def inverse_cholesky(self) -> Floats:
        """Takes a row less the origin to orthonormal coordinates; zero rows where aliased."""
        matrix = np.zeros((len(self.origin) - 1, self.rank))
        matrix[self.kept] = invert_upper(self.triangle[:, self.kept])
        return matrix

    @cached_property
    def loadings(self) -> Floats:
        """estimates = loadings @ effects, up to the response's origin."""
        matrix = self.inverse_cholesky.copy()
        matrix[0] -= self.origin[:-1] @ self.inverse_cholesky
        return matrix

    def own_space(self, columns: Sequence[int]) -> Floats:
        """An orthonormal basis of what some columns add to the others. None may be aliased."""
        if 2 * len(columns) <= self.rank:
            return np.asarray(np.linalg.qr(self.inverse_cholesky[list(columns)].T).Q)
        others = self.triangle[:, np.setdiff1d(self.kept, columns)]
        return np.asarray(np.linalg.qr(others, "complete").Q[:, others.shape[1] :])

    @cached_property
    def _cancels(self) -> bool:
        lengths = np.sqrt(np.vecdot(self.triangle.T[:-1], self.triangle.T[:-1]))
        return bool(np.abs(self.shifted.hi) @ lengths > _CANCELLATION * math.sqrt(self.rss))

    def fitted(self, block: Block, response: Floats | None = None) -> tuple[Floats, Floats]:
        """Fitted values, and residuals from `response` that are free of the former's rounding."""
        base, origin = self.origin[-1], self.origin[:-1]
        if response is None:
            response = np.full(block.size, np.nan)
        if self._cancels:
            total = block.combine_doubled(self.shifted, origin) + base
            return total.hi, (-total + response).hi
        fitted, residuals = block.combine(self.shifted.hi, origin), response - base
        residuals -= fitted
        fitted += base
        return fitted, residuals

    def whitened(self, block: Block) -> Iterator[tuple[slice, Floats]]:
        """Rows in orthonormal coordinates. Times its weight, a row's square is its leverage."""
        return block.project(self.inverse_cholesky, self.origin[:-1])

    def estimable(self, block: Block) -> Mask:
        """Whether each row keeps the relations that held in training, so has one right value."""
        fine = np.ones(block.size, dtype=bool)
        if not len(self.aliased):
            return fine
        origin, noise = self.origin[:-1], self.noise[:-1]
        root = np.sqrt(self.weight)
        lengths = np.linalg.norm(self.triangle[:, :-1], axis=0) + root * np.abs(origin)
        eps = np.divide(noise, lengths, out=np.zeros(len(noise)), where=lengths > 0)
        used, aliased = np.union1d(0, self.kept), self.aliased
        weights, own = self.relations(used).T, block.take(np.append(0, aliased))
        slack = np.abs(weights) * eps[used, None]
        slack[0] += self.relation_noise / root
        gaps = block.take(used).project(weights, origin[used])
        allowed = block.take(used).project(slack, np.zeros(len(used)), absolute=True)
        for (rows, gap), (_, limit) in zip(gaps, allowed, strict=True):
            values = own.matrix(rows)[:, 1:]
            limit += np.abs(values) * eps[aliased]
            gap += values - origin[aliased]
            fine[rows] = (np.abs(gap) <= ESTIMABLE_MARGIN * limit).all(axis=1)
        return fine


def solve_products(
    summary: CrossProducts, intercept: bool, eps: Floats, exact: LevelSummary | None = None
) -> Solution:
    """With the `exact` summary of which this one is the rounding, the coefficients are refined."""
    gram, noise = summary.gram(intercept), eps * summary.norms
    width, first = len(eps) - 1, int(not intercept)
    at_zero = -gram.origin[:width]  # the row whose fitted value is the intercept
    at_zero[0] = 1.0
    variances = np.zeros(width)
    if summary.precise:
        triangle, inverse, relations, rss = eliminate(gram.products, noise, summary.n)
        kept = np.array([j for j in range(width) if j not in relations], dtype=np.intp)
        triangle = triangle[kept]
        shifted = -relations[width][:width]
        aliases = [0.0 - relations[j].hi[kept] for j in range(first, width) if j in relations]
        variances[:] = (inverse.hi[:, :width] ** 2).sum(axis=0)
        variances[0] = ((inverse[:, :width] * at_zero).sum(axis=1).hi ** 2).sum()
    else:
        square, upper = factor_fast(gram, noise, first, summary.n, refined=bool(exact))
        kept, aliases = np.arange(first, width), []
        triangle, rss = np.pad(square[:-1], ((0, 0), (first, 0))), float(square[-1, -1] ** 2)
        shifted = Doubled(np.pad(-upper[:-1, -1] * square[-1, -1], (first, 0)))
        if exact:
            contrast = np.append(-shifted.hi, 1.0)
            mean = exact.mean_about(gram.origin) * (np.arange(width + 1) >= first).astype(float)
            left = (exact.times(contrast) + mean * ((mean * contrast).sum() * exact.weight)).hi
            step = left[first:-1] @ upper[:-1, :-1]
            shifted = shifted + np.pad(upper[:-1, :-1] @ step, (first, 0))
            triangle[:, -1] = triangle[:, :-1] @ shifted.hi
            rss = exact.squared_error(shifted.hi, gram.origin)
        variances[first:] = np.einsum("ij,ij->i", upper[:-1, :-1], upper[:-1, :-1])
        if intercept:
            variances[0] = ((at_zero @ upper[:-1, :-1]) ** 2).sum()
    return Solution(
        intercept=intercept,
        weight=float(rounded(summary.weight)),
        origin=gram.origin,
        noise=noise,
        kept=kept,
        triangle=np.ascontiguousarray(triangle),
        rss=float(rss),
        shifted=shifted,
        variances=variances,
        repeats=np.array(aliases).reshape(len(aliases), len(kept)),
    )


@frozen
class PenalizedSolution:
    """Vectors alone, so that a wide model stays small."""

    weight: float
    means: Floats  # of the columns and the response; zeros without an intercept
    slopes: Floats  # per column; 0 for the constant
    lengths: Floats  # of the columns and the response, about `means`
    rss: float
    df: float  # the effective number of coefficients, with the intercept

    @property
    def rank(self) -> int:
        return round(self.df)

    @property
    def aliased(self) -> Ints:
        """A penalty gives every column a coefficient."""
        return np.empty(0, dtype=np.intp)

    @property
    def kept(self) -> Ints:
        return np.arange(len(self.slopes))

    @property
    def origin(self) -> Floats:
        return self.means

    @property
    def shifted(self) -> Doubled:
        return Doubled(self.slopes)

    @property
    def column_lengths(self) -> Floats:
        return self.lengths[:-1]

    @property
    def total_squares(self) -> float:
        return float(self.lengths[-1] ** 2)

    @property
    def explained(self) -> float:
        return self.total_squares - self.rss

    def tests_of_rows(self) -> list[tuple[Floats, Floats]]:
        return []

    @property
    def residual_noise(self) -> float:
        return _SUMMARY_ERROR * float(self.lengths[-1] + np.abs(self.slopes) @ self.lengths[:-1])

    @cached_property
    def estimates(self) -> Floats:
        """The coefficients about zero."""
        estimates = self.slopes.copy()
        estimates[0] = self.means[-1] - self.slopes @ self.means[:-1]
        return estimates + 0.0  # no negative zero

    def fitted(self, block: Block, response: Floats | None = None) -> tuple[Floats, Floats]:
        """Fitted values, and residuals from `response`."""
        if response is None:
            response = np.full(block.size, np.nan)
        about = block.combine(self.slopes, self.means[:-1])
        return about + self.means[-1], (response - self.means[-1]) - about

    def estimable(self, block: Block) -> Mask:
        return np.ones(block.size, dtype=bool)
