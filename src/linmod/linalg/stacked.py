"""Many small regressions at once, one for each run of rows. The last axis counts the runs."""

from typing import NamedTuple, Protocol

import numpy as np

from linmod.arrays import EPS, Floats, Ints, Mask
from linmod.linalg.factor import RANK_MARGIN

_MOST_INFLATION = 1e4  # of the variances, summed: float64 then still gives eleven digits
_FARTHEST = 1e-9 / EPS  # a column's length over its centred length


class Robust(Protocol):
    """Errors that take each row's variance from its own residual."""

    def residuals(self, residuals: Floats, freedom: Floats, sigma: float) -> Floats: ...

    def correction(self, n: Ints, df: Ints) -> Floats | float: ...


class Stacked(NamedTuple):
    """The constant's row comes first, where there is an intercept."""

    sound: Mask  # the runs that float64 solves in full. The others' figures mean nothing.
    estimates: Floats
    variances: Floats  # of the estimates
    rss: Floats
    total: Floats  # the response's sum of squares, about its mean where there is an intercept


def solve_runs(
    columns: Floats,
    weights: Floats | None,
    sizes: Ints,
    eps: Floats,
    intercept: bool,
    errors: Robust | None,
) -> Stacked:
    """Fit the last row of `columns` on the others, which it overwrites. No run may be empty.

    `eps` is each column's relative rounding noise. Without `errors`, they are classical.
    """
    starts, count = np.cumsum(sizes) - sizes, len(columns)

    def summed(values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values, starts, axis=-1))

    def per_row(values: Floats) -> Floats:
        return np.repeat(values, sizes, axis=-1)

    weight = sizes.astype(float) if weights is None else summed(weights)
    means = np.zeros((count, len(sizes)))
    if intercept:
        means = summed(columns if weights is None else columns * weights) / weight
        columns -= per_row(means)
    roots = 1.0 if weights is None else np.sqrt(weights)
    if weights is not None:
        columns *= roots
    products = np.empty((count, count, len(sizes)))
    for at in range(count):
        products[at, at:] = products[at:, at] = summed(columns[at:] * columns[at])
    lengths = np.sqrt(products.diagonal().T)
    inverse = _inverse(products / lengths / lengths[:, None])
    inflation, far = inverse.diagonal().T, np.hypot(1, np.sqrt(weight) * means / lengths)
    df = sizes - (count - 1) - intercept
    sound = (
        (df > 0)
        & (inflation > 0).all(axis=0)
        & (inflation.sum(axis=0) < _MOST_INFLATION)
        & (far < _FARTHEST).all(axis=0)
        & (100 * RANK_MARGIN * (eps[:, None] * far * np.sqrt(inflation)).sum(axis=0) < 1)
    )
    inverse /= lengths * lengths[:, None]
    rss = 1 / inverse[-1, -1]
    slopes = -inverse[-1, :-1] * rss
    bread = inverse[:-1, :-1] - slopes * slopes[:, None] / rss
    constant = means[-1] - (slopes * means[:-1]).sum(axis=0)
    if errors is None:
        own = 1 / weight + np.einsum("ig,ijg,jg->g", means[:-1], bread, means[:-1])
        variances = np.vstack([own, bread.diagonal().T]) * rss / df
    else:
        x = columns[:-1]
        # How each estimate moves with each row's response.
        pulls = np.array([(per_row(row) * x).sum(axis=0) for row in bread]).reshape(x.shape)
        level = roots * per_row(intercept / weight)
        residuals = columns[-1] - (per_row(slopes) * x).sum(axis=0)
        freedom = 1 - (pulls * x).sum(axis=0) - level * roots
        sound &= np.minimum.reduceat(freedom, starts) > 1e-4
        squares = errors.residuals(residuals, freedom, np.nan) ** 2
        pulls = np.vstack([level - (per_row(means[:-1]) * pulls).sum(axis=0), pulls])
        variances = summed(pulls**2 * squares) * errors.correction(sizes, df)
    shown = slice(not intercept, None)
    estimates = np.vstack([constant, slopes])
    return Stacked(sound, estimates[shown], variances[shown], rss, products[-1, -1])


def _inverse(matrices: Floats) -> Floats:
    """By Gauss and Jordan, in place. A singular matrix spoils only its own result."""
    for at in range(len(matrices)):
        pivot = np.where(matrices[at, at] > 1 / _MOST_INFLATION, matrices[at, at], np.nan)
        row, column = matrices[at] / pivot, matrices[:, at].copy()
        matrices -= column[:, None] * row
        matrices[at], matrices[:, at] = row, -column / pivot
        matrices[at, at] = 1 / pivot
    return matrices
