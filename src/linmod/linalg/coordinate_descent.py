"""The elastic net on cross-products, compiled. Numba loads only when this module does.

Coordinate descent (Friedman, Hastie and Tibshirani, 2010) finds which coefficients are not zero,
but crawls where columns are collinear. So once the sweeps have cost a good part of what a
factorisation would, Newton's method finishes the job on those coefficients, with their signs held.
"""

import math

import numpy as np
from numba.extending import register_jitable

from linmod.arrays import Floats, Ints
from linmod.linalg.compiling import Compiled

_DAMPING = 1e-11  # keeps a factor of dependent columns positive; the next round corrects its bias
_SLACK = 1 + 1e-10  # so that rounding does not let in the copy of a column that is already in
_MOST_ROUNDS = 200

_OPTIONS = {"fastmath": {"reassoc", "contract"}}
_compiled = register_jitable(**_OPTIONS)


def _descend(
    gram: Floats, gradient: Floats, slopes: Floats, l1: Floats, l2: Floats, tolerances: Floats
) -> Floats:
    """For each pair of penalties, minimise b'Gb / 2 - target'b + l1 |b| + l2 b'b / 2.

    It starts from `slopes`, at which `gradient` is target - G slopes, and overwrites both. Each
    answer is the start for the next, so the penalties should fall.
    """
    size = len(slopes)
    path = np.zeros((len(l1), size))
    for step, tolerance in enumerate(tolerances):
        for _ in range(_MOST_ROUNDS):
            change = _sweep(gram, slopes, gradient, l1[step], l2[step])
            for _ in range(1 + np.count_nonzero(slopes) ** 2 // (16 * size + 1)):
                if change > tolerance:
                    change = _sweep(gram, slopes, gradient, l1[step], l2[step])
            if change <= tolerance:
                break
            _newton(gram, slopes, gradient, l1[step], l2[step])
        for j in range(size):
            path[step, j] = slopes[j]
    return path


@_compiled
def _move(gram: Floats, slopes: Floats, gradient: Floats, j: int, value: float) -> None:
    change, row = value - slopes[j], gram[j]
    slopes[j] = value
    for i in range(len(gradient)):
        gradient[i] -= change * row[i]


@_compiled
def _sweep(gram: Floats, slopes: Floats, gradient: Floats, l1: float, l2: float) -> float:
    """Set each coefficient in turn to its best value. Gives the largest change."""
    largest = 0.0
    for j in range(len(slopes)):
        pull = gradient[j] + gram[j, j] * slopes[j]
        value = 0.0
        if abs(pull) > l1 * _SLACK:
            value = (pull - math.copysign(l1, pull)) / (gram[j, j] + l2)
        if value != slopes[j]:
            largest = max(largest, abs(value - slopes[j]) * math.sqrt(gram[j, j]))
            _move(gram, slopes, gradient, j, value)
    return largest


@_compiled
def _newton(gram: Floats, slopes: Floats, gradient: Floats, l1: float, l2: float) -> None:
    """Step to the minimum with the signs held. A coefficient that reaches zero first leaves."""
    active = np.flatnonzero(slopes)
    lower, count = _cholesky(gram, active, l2), len(active)
    step = np.empty(count)
    while count:
        for a in range(count):
            j = active[a]
            step[a] = gradient[j] - math.copysign(l1, slopes[j]) - l2 * slopes[j]
        _solve(lower, step, count)
        share, leaving = 1.0, -1
        for a in range(count):
            slope = slopes[active[a]]
            if l1 and slope * (slope + share * step[a]) < 0:
                share, leaving = -slope / step[a], a
        for a in range(count):
            value = 0.0 if a == leaving else slopes[active[a]] + share * step[a]
            _move(gram, slopes, gradient, active[a], value)
        if leaving < 0:
            return
        _drop(lower, active, leaving, count)
        count -= 1


@_compiled
def _dot(left: Floats, right: Floats, count: int) -> float:
    total = 0.0
    for k in range(count):
        total += left[k] * right[k]
    return total


@_compiled
def _cholesky(gram: Floats, active: Ints, l2: float) -> Floats:
    lower = np.zeros((len(active), len(active)))
    for a, j in enumerate(active):
        row = lower[a]
        for b in range(a):
            row[b] = (gram[j, active[b]] - _dot(row, lower[b], b)) / lower[b, b]
        left = max(gram[j, j] + l2 - _dot(row, row, a), 0.0)
        row[a] = math.sqrt(left + _DAMPING * gram[j, j])
    return lower


@_compiled
def _solve(lower: Floats, values: Floats, count: int) -> None:
    for a in range(count):
        values[a] = (values[a] - _dot(lower[a], values, a)) / lower[a, a]
    for a in range(count - 1, -1, -1):
        values[a] /= lower[a, a]
        for b in range(a):
            values[b] -= values[a] * lower[a, b]


@_compiled
def _drop(lower: Floats, active: Ints, leaving: int, count: int) -> None:
    """Take a column out of the factor, and restore the triangle by Givens rotations."""
    for a in range(leaving, count - 1):
        active[a] = active[a + 1]
        for b in range(a + 2):
            lower[a, b] = lower[a + 1, b]
    for b in range(leaving, count - 1):
        length = math.hypot(lower[b, b], lower[b, b + 1])
        cosine, sine = lower[b, b] / length, lower[b, b + 1] / length
        for a in range(b, count - 1):
            first, second = lower[a, b], lower[a, b + 1]
            lower[a, b] = cosine * first + sine * second
            lower[a, b + 1] = cosine * second - sine * first


descend = Compiled(_descend, **_OPTIONS)
