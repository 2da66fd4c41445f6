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
_SLACK = 1 + 1e-10  # so that rounding does not let in a column that is just at the limit
_ALIKE = 1 - 1e-13  # the correlation of a column with its copy, after rounding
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
    earlier = np.zeros(size)  # the gradient of the step before the last
    for step, tolerance in enumerate(tolerances):
        # The lasso's path is straight until a column enters or leaves, so go on as it last went.
        last = l1[step - 2] - l1[step - 1] if step > 1 and not l2[step] else 0.0
        ahead = min((l1[step - 1] - l1[step]) / last, 1.0) if last > 0 else 0.0
        for j in range(size):
            change = gradient[j] - earlier[j]
            earlier[j] = gradient[j]
            if ahead:
                slopes[j] += ahead * (slopes[j] - path[step - 2, j])
                gradient[j] += ahead * change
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
        if value != slopes[j] and (slopes[j] or l2 or not _is_copy(gram, slopes, j)):
            largest = max(largest, abs(value - slopes[j]) * math.sqrt(gram[j, j]))
            _move(gram, slopes, gradient, j, value)
    return largest


@_compiled
def _is_copy(gram: Floats, slopes: Floats, j: int) -> bool:
    """Of a column that is in. The lasso could divide their coefficient in any way, and does not."""
    for i, slope in enumerate(slopes):
        if slope and abs(gram[j, i]) >= _ALIKE * max(gram[i, i], gram[j, j]):
            return True
    return False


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


def _changed_signs(pulls: Floats, signs: Floats, l1: float) -> tuple[Ints, Floats, float]:
    """For the dual: which coefficients' signs have changed, to what, and by how much at most."""
    changed, now, count, wrong = np.empty(len(pulls), np.intp), np.empty(len(pulls)), 0, 0.0
    for j, pull in enumerate(pulls):
        sign = math.copysign(1.0, pull) if abs(pull) > l1 else 0.0
        if sign != signs[j]:
            wrong = max(wrong, abs(pull - l1 * (signs[j] or sign)))
            changed[count], now[count] = j, sign
            count += 1
    return changed[:count], now[:count], wrong


def _dual_step(
    y: Floats, residuals: Floats, step: Floats, pulls: Floats, along: Floats, l1: float, l2: float
) -> bool:
    """Move the residuals by `step` and the pulls `along`, or by as large a share as goes downhill.

    It gives whether that was the whole step.
    """
    before, share = _dual(y, residuals, step, pulls, along, l1, l2, 0.0), 1.0
    before += 1e-14 * abs(before)
    while share and _dual(y, residuals, step, pulls, along, l1, l2, share) > before:
        share /= 2
    for i in range(len(y)):
        residuals[i] += share * step[i]
    for j in range(len(pulls)):
        pulls[j] += share * along[j]
    return share == 1


@_compiled
def _dual(
    y: Floats,
    residuals: Floats,
    step: Floats,
    pulls: Floats,
    along: Floats,
    l1: float,
    l2: float,
    share: float,
) -> float:
    fit = penalty = 0.0
    for i in range(len(y)):
        residual = residuals[i] + share * step[i]
        fit += residual * (residual / 2 - y[i])
    for j in range(len(pulls)):
        penalty += max(abs(pulls[j] + share * along[j]) - l1, 0.0) ** 2
    return fit + penalty / 2 / l2


descend = Compiled(_descend, **_OPTIONS)
changed_signs = Compiled(_changed_signs, **_OPTIONS)
dual_step = Compiled(_dual_step, **_OPTIONS)
