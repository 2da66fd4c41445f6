"""Cholesky factors of cross-products: in float64 where an error estimate allows, else doubled."""

import math
from typing import NamedTuple

import numpy as np

from linmod.arrays import EPS, Floats
from linmod.linalg.doubled import Doubled, inner_products, rounded
from linmod.linalg.summary import Gram

RANK_MARGIN = 10.0  # a column is aliased within this many times its combination's rounding noise
PRODUCT_ERROR = 4 * EPS  # of a float64 cross-product, relative to the two columns' lengths
TOLERANCE = 1e-10  # the relative error allowed to the fast path
_MOST_REFINED = 100.0  # of an entry of the inverse triangle, for columns of unit length
_PANEL = 32
_BAND = 256


class Imprecise(Exception):  # noqa: N818 (a signal between layers, never seen by users)
    """A float64 summary leaves too few digits for this question: summarize again, precisely."""


def invert_upper(triangle: Floats, out: Floats | None = None) -> Floats:
    """`out` must be zero below its diagonal."""
    half, inverse = len(triangle) // 2, np.zeros(triangle.shape) if out is None else out
    if len(triangle) <= 64:
        inverse[:] = np.linalg.inv(triangle)
        return inverse
    top = invert_upper(triangle[:half, :half], inverse[:half, :half])
    bottom = invert_upper(triangle[half:, half:], inverse[half:, half:])
    corner = upper_times(top, triangle[:half, half:])
    np.matmul(np.negative(corner, out=corner), bottom, out=inverse[:half, half:])
    return inverse


def upper_times(upper: Floats, matrix: Floats) -> Floats:
    """upper @ matrix, sparing the zeros that rows begin with."""
    if len(upper) <= _BAND or not upper.size:
        return upper @ matrix
    product = np.empty((len(upper), matrix.shape[1]))
    for start in range(0, len(upper), _BAND):
        rows = upper[start : start + _BAND]
        first = int(rows.any(axis=0).argmax())
        np.matmul(rows[:, first:], matrix[first:], out=product[start : start + _BAND])
    return product


def triangle_of(matrix: Floats) -> Floats:
    """R of the QR decomposition."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def factor_fast(
    gram: Gram, noise: Floats, first: int, n: int, *, refined: bool = False
) -> tuple[Floats, Floats]:
    """The triangle of the columns from `first` on, and its inverse; or raise Imprecise.

    With V the inverse of the scaled X'X and v = (-b, 1), an error d in each cross-product moves
    coefficient j by d |V_j| |v|, its variance by d |V_j|^2 and the residual sum of squares by
    d |v|^2, to first order. Each must stay within the tolerance: for a coefficient, relative to
    itself or to its standard error, whichever is larger. Coefficients that will be `refined`
    need not.
    """
    scale = np.sqrt(gram.magnitude[first:])
    if n < len(scale) or not scale.all():
        raise Imprecise
    # A wide factor makes each of these matrices large, so one array serves for several in turn.
    scratch = rounded(gram.products)[first:, first:] / scale
    scratch /= scale[:, None]
    try:
        triangle = np.linalg.cholesky(scratch).T
    except np.linalg.LinAlgError:
        raise Imprecise from None
    with np.errstate(over="ignore", invalid="ignore"):
        inverse = invert_upper(triangle)
        covariance = np.matmul(inverse[:-1, :-1], inverse[:-1, :-1].T, out=scratch[:-1, :-1])
        reach = np.sqrt(np.einsum("ij,ij->i", covariance, covariance))
        variances = covariance.diagonal()
        contrast = inverse[:, -1]  # v over the length of the residual
        length = np.linalg.norm(contrast)
        size = np.maximum(np.abs(contrast[:-1]), np.sqrt(variances / n))
        moves = reach * length / size * (not refined)
        worst = np.concatenate([moves, reach**2 / variances, [length**2]]).max()
        nearest_alias = ((noise[first:] / scale) @ np.abs(inverse, out=scratch)).max()
    if not (worst * PRODUCT_ERROR <= TOLERANCE and 2 * RANK_MARGIN * nearest_alias < 1):
        raise Imprecise
    triangle *= scale
    inverse /= scale[:, None]
    return triangle, inverse


class Elimination(NamedTuple):
    triangle: Floats  # square, with a row of zeros for each column that was skipped
    inverse: Doubled  # the transposed inverse of the triangle, on the columns kept
    relations: dict[int, Doubled]  # per skipped column, the combination that vanishes
    rss: float  # what is left of the last column, which is always skipped; 0 if it is noise


def eliminate(products: Doubled, noise: Floats, n: int) -> Elimination:
    """Factor in column order, skipping a column that the earlier ones leave only noise of."""
    size = len(noise)
    scale = _unit_scale(products)
    scaled, limits = products.scaled(scale).scaled(scale[:, None]), RANK_MARGIN * noise * scale
    if n >= size and (found := _by_newton(scaled, limits)):
        triangle, inverse = found[0] / scale, found[1].scaled(scale)
        relation, rss = inverse[-1] / inverse[-1, -1], float(triangle[-1, -1]) ** 2
        triangle[-1] = inverse.hi[-1] = inverse.lo[-1] = 0.0
        return Elimination(triangle, inverse, {size - 1: relation}, rss)
    work = Doubled(np.eye(size, 2 * size, size))
    work[:, :size] = scaled
    relations: dict[int, Doubled] = {}
    rss = 0.0
    for j in range(size):
        stop = _update_panel(work, j, size)
        relation, pivot = work[j, size:], float(work.hi[j, j])
        aliased = pivot <= (np.abs(relation.hi) @ limits) ** 2 or j - len(relations) >= n
        if aliased or j == size - 1:
            relations[j] = relation.scaled(scale / scale[j])
            rss = 0.0 if aliased else pivot / scale[j] / scale[j]
            work.hi[j] = work.lo[j] = 0.0
        else:
            _pivot(work, j, stop, size + j + 1)
    triangle = np.triu(work.hi[:, :size]) / scale
    return Elimination(triangle, work[:, size:].scaled(scale), relations, rss)


def _by_newton(products: Doubled, limits: Floats) -> tuple[Floats, Doubled] | None:
    """The triangle and its transposed inverse, by one correction of those that float64 gives.

    It is for columns that are far from dependent, where it leaves 19 digits or more.
    """
    try:
        triangle = np.linalg.cholesky(products.hi).T
    except np.linalg.LinAlgError:
        return None
    upper = invert_upper(triangle)
    if not (np.abs(upper).max() < _MOST_REFINED and (2 * limits @ np.abs(upper)).max() < 1):
        return None
    half = np.triu(
        upper.T @ (_less_product(products.hi, triangle.T, triangle) + products.lo) @ upper
    )
    half.flat[:: len(half) + 1] /= 2
    change = upper @ (_less_product(np.eye(len(half)), triangle, upper) - half)
    return triangle + half @ triangle, (Doubled(upper) + change).T


def _less_product(matrix: Floats, left: Floats, right: Floats) -> Floats:
    """matrix - left @ right, where they nearly cancel. The leading bits multiply exactly."""
    bits = (53 - len(left).bit_length()) // 2
    cuts = (math.ldexp(1.5, math.frexp(np.abs(one).max())[1] + 52 - bits) for one in (left, right))
    a, b = ((one + cut) - cut for one, cut in zip((left, right), cuts, strict=True))
    return np.asarray((matrix - a @ b) - (a @ (right - b) + (left - a) @ right))


def factor_whole(products: Doubled) -> Floats:
    """A triangle for all the columns, dependent or not, as exact as float64 can hold it.

    A ridge at the level of double-double's own rounding keeps every pivot positive, so that no
    rank is decided here: a search decides it for each model that it visits.
    """
    size = len(products.hi)
    scale = _unit_scale(products)
    work = products.scaled(scale).scaled(scale[:, None])
    ridge = 2e-30 * np.sqrt(size) * np.abs(work.hi.diagonal())
    work = work + np.diag(ridge)
    for j in range(size):
        stop = _update_panel(work, j, size)
        if work.hi[j, j] > ridge[j] / 4:
            _pivot(work, j, stop, size)
        else:
            work.hi[j] = work.lo[j] = 0.0
    return np.asarray(np.triu(work.hi) / scale)


def _unit_scale(products: Doubled) -> Floats:
    """Powers of two that bring each column's length near 1."""
    return np.asarray(np.ldexp(1.0, -np.frexp(np.sqrt(np.abs(products.hi.diagonal())))[1]))


def _update_panel(work: Doubled, row: int, size: int) -> int:
    """At the start of a panel, apply all earlier rows to it at once. Gives the panel's end."""
    stop = min(row - row % _PANEL + _PANEL, size)
    if row and not row % _PANEL:
        live = slice(row, size + row)
        update = inner_products(work[:row, row:stop].T, work[:row, live].T)
        work[row:stop, live] = work[row:stop, live] - update
    return stop


def _pivot(work: Doubled, j: int, stop: int, end: int) -> None:
    row = work[j, j:end] / work[j, j].sqrt()
    work[j, j:end] = row
    below = (slice(j + 1, stop), slice(j, end))
    work[below] = work[below] - row[1 : stop - j, None] * row[None, :]
