"""Ridge regression with a penalty for each block of columns, chosen by marginal likelihood.

A block's coefficients are taken as normal about zero, with a variance of its own, in units of the
error variance. MacKay's (1992) update compares what a block explains with its effective number of
coefficients. Alone, that overfits where blocks are many and rows few, so the log variances of one
kind of block are themselves taken as normal about a common mean.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linmod.arrays import Floats, Ints
from linmod.frozen import frozen, replace
from linmod.linalg.factor import invert_upper

_LOOSEST = 1e9  # the greatest variance, times the rows: past it a factor would lose its digits
_TIGHTEST = 1e-6
_LONGEST_STEP = 2.0
_MANY_ROWS = 3_000  # past which the mean leverage stands for each


@frozen
class Prior:
    blocks: Ints  # each column's block
    kinds: Ints  # each block's kind
    spreads: Floats  # per kind: the standard deviation of its blocks' log variances
    means: Floats  # per kind: their mean
    deviations: Floats  # per block, from that mean

    def roots(self, n: int) -> Floats:
        """Each column's prior standard deviation."""
        logs = np.minimum(self.means[self.kinds] + self.deviations, math.log(_LOOSEST / n))
        return np.asarray(np.exp(logs / 2)[self.blocks])


class Posterior(NamedTuple):
    prior: Prior
    coefficients: Floats
    df: Floats  # per column, from 0 to 1
    variance: float  # of the errors
    inverse: Floats  # of the Cholesky factor that gave it


@frozen
class RidgeProblem:
    """Centred columns and response. Without a Gram matrix it works on the rows."""

    columns: Floats
    gram: Floats | None
    response: Floats
    variance: float | None = None  # of the errors, where it is known

    @property
    def n(self) -> int:
        return len(self.response)

    @cached_property
    def target(self) -> Floats:
        return np.asarray(self.response @ self.columns)

    def solve(self, prior: Prior) -> Posterior:
        roots, total = prior.roots(self.n), float(self.response @ self.response)
        if self.gram is not None:
            inverse = _inverse_factor(self.gram * roots * roots[:, None])
            effects = (self.target * roots) @ inverse
            white, left = inverse @ effects, total - effects @ effects
            df = 1 - np.einsum("ij,ij->i", inverse, inverse)
        else:
            scaled = self.columns * roots
            inverse = _inverse_factor(scaled @ scaled.T)
            effects, reach = self.response @ inverse, inverse.T @ scaled
            white, left = effects @ reach, effects @ effects
            df = np.einsum("ij,ij->j", reach, reach)
        variance = max(float(left), 1e-14 * total, 1e-300) / max(self.n - 1, 1)
        return Posterior(
            prior, white * roots, np.maximum(df, 0.0), self.variance or variance, inverse
        )

    def leverages(self, found: Posterior) -> Floats:
        if self.gram is None:
            return np.asarray(1 - np.einsum("ij,ij->i", found.inverse, found.inverse))
        if self.n > _MANY_ROWS:
            return np.full(self.n, found.df.sum() / self.n)
        white = self.columns @ (found.inverse * found.prior.roots(self.n)[:, None])
        return np.asarray(np.einsum("ij,ij->i", white, white))

    def tuned(self, prior: Prior, steps: int) -> Posterior:
        found = self.solve(prior)
        for _ in range(steps):
            found = self.solve(self._improved(found))
        return found

    def _improved(self, found: Posterior) -> Prior:
        prior, tiny = found.prior, 1e-12
        count, kinds = len(prior.kinds), prior.kinds
        squares = (found.coefficients / prior.roots(self.n)) ** 2 / found.variance
        explained = np.bincount(prior.blocks, squares, count) + tiny
        df = np.bincount(prior.blocks, found.df, count) + tiny
        kind_explained = np.bincount(kinds, explained, len(prior.means)) + tiny
        kind_df = np.bincount(kinds, df, len(prior.means)) + tiny
        ratio = kind_explained / kind_df
        # The plain update creeps, the more so for a kind that has next to no coefficients.
        shift = np.clip(np.log(ratio) * np.where(kind_df < 1, 2.0, 1.2), -_LONGEST_STEP, 3.0)
        ends = np.log(np.array([_TIGHTEST, _LOOSEST]) / self.n)

        # Newton's step on what the shift leaves. With no pull to the mean, it is MacKay's.
        explained, pull = explained / ratio[kinds], 2 / prior.spreads[kinds] ** 2
        logs = np.log(explained / df)
        curvature = np.divide(explained - df, logs, out=df.copy(), where=np.abs(logs) > 1e-6)
        step = (explained - df - pull * prior.deviations) / (curvature + pull)
        return replace(
            prior,
            means=np.clip(prior.means + shift, *ends),
            deviations=prior.deviations + np.clip(step, -_LONGEST_STEP, _LONGEST_STEP),
        )


def _inverse_factor(products: Floats) -> Floats:
    """The inverse of the Cholesky factor of `products` plus the identity. Overwrites them."""
    products.flat[:: len(products) + 1] += 1 + 1e-13 * products.diagonal()
    return invert_upper(np.linalg.cholesky(products).T)
