"""Penalised least squares from a summary.

The objective is RSS / (2n) + penalty (l1_ratio |b| + (1 - l1_ratio) b'b / 2), on columns of unit
variance. With weights, n is their sum.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linmod.arrays import Floats, Ints
from linmod.backends.threads import check_wanted
from linmod.frozen import frozen
from linmod.linalg.factor import RANK_MARGIN
from linmod.linalg.summary import Summary

NOTHING_LEFT = 1e-11  # of a column's unit variance
_STEPS_AT_ONCE = 16  # that share a working set, and one check of all the columns
_LEAST_RIDGE = 1e-3  # as a share of l1: below it the dual, which divides by l2, loses digits
_MOST_NEWTON_STEPS = 200
_PENALTIES = 100
_RIDGE_ENDS = (1e4, 1e-6)  # beside the eigenvalues of a correlation matrix, so free of units
_SHRINKS_LITTLE = 1e-4
_DEPTH, _DEPTH_IF_WIDE = 1e-4, 5e-3  # the least lasso penalty, as a share of the greatest
_ILL_CONDITIONED = 1e-5  # an eigenvalue of the correlation matrix
_WARM_UP = 10  # penalties per factor of ten, on the way down to the first one asked for
_EXACT = 1e-12  # a tolerance, in standard deviations of the response
_ROUGH = 1e-4  # of the lasso's penalty


class DescentSteps(NamedTuple):
    """Falling penalties, and how closely each is solved."""

    l1: Floats
    l2: Floats
    tolerances: Floats

    def between(self, start: int, end: int) -> DescentSteps:
        return DescentSteps(*(part[start:end] for part in self))


class SparsePath(NamedTuple):
    """A row of coefficients for each penalty, on the columns where some are not zero."""

    columns: Ints
    values: Floats

    @classmethod
    def whole(cls, values: Floats) -> SparsePath:
        return cls(np.arange(values.shape[1]), values)

    @classmethod
    def joined(cls, parts: Sequence[SparsePath]) -> SparsePath:
        columns = np.unique(np.concatenate([part.columns for part in parts]))
        values, start = np.zeros((sum(len(part.values) for part in parts), len(columns))), 0
        for own, some in parts:
            values[start : (start := start + len(some)), columns.searchsorted(own)] = some
        return cls(columns, values)


class Partialled(NamedTuple):
    """A problem from which the free columns are taken out."""

    problem: FromProducts | FromRows
    columns: Ints  # those that the free ones leave something of
    on_free: Floats  # the coefficients of each of them, and of the response, on the free ones
    free_rank: int


@frozen
class FromProducts:
    gram: Floats
    target: Floats
    left: float  # of the response's variance

    @staticmethod
    def of(products: Floats, lengths: Floats, free: Ints, columns: Ints) -> Partialled:
        """The response is the last of `products`."""

        def scaled(down: Ints, across: Ints) -> Floats:
            block = products.take(down, 0).take(across, 1)
            block /= lengths[down, None]
            block /= lengths[across]
            return block

        rest = np.append(columns, len(lengths) - 1)
        gram, across = scaled(rest, rest), scaled(free, rest)
        on_free, rank = _regressed(scaled(free, free), across)
        if len(free):
            gram -= across.T @ on_free
            own = np.append(gram.diagonal()[:-1] > NOTHING_LEFT, True)
            gram, on_free, columns = gram[np.ix_(own, own)], on_free[:, own], columns[own[:-1]]
        inner = np.ascontiguousarray(gram[:-1, :-1])
        problem = FromProducts(inner, gram[-1, :-1].copy(), float(gram[-1, -1]))
        return Partialled(problem, columns, on_free, rank)

    def mean_square(self, slopes: Floats) -> float:
        return max(float(self.left - slopes @ (2 * self.target - self.gram @ slopes)), 0.0)

    def eigenvalues(self, active: Ints) -> Floats:
        whole = len(active) == len(self.gram)
        return self._spectrum[0] if whole else _eigenvalues(self.gram[np.ix_(active, active)])

    def ridge(self, penalties: Floats) -> Floats:
        values, vectors = self._spectrum
        return np.asarray((self.target @ vectors / (values + penalties[:, None])) @ vectors.T)

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        return _spectrum(self.gram)

    def descend(self, steps: DescentSteps) -> SparsePath:
        start = np.zeros(len(self.target))
        return SparsePath.whole(_descended(self.gram, self.target, start, steps))


@frozen
class FromRows:
    x: Floats
    y: Floats

    @staticmethod
    def of(rows: Floats, lengths: Floats, free: Ints, columns: Ints) -> Partialled:
        """The response is the last column of `rows`, which are overwritten."""
        rows *= 1 / lengths
        whole = len(columns) == len(lengths) - 2
        loose, rest = rows[:, free], rows[:, 1:] if whole else rows.take(np.append(columns, -1), 1)
        on_free, rank = rest[:0].copy(), 0
        if len(free):
            on_free, rank = _regressed(loose.T @ loose, loose.T @ rest)
            rest -= loose @ on_free
            own = np.append(np.einsum("ij,ij->j", rest, rest)[:-1] > NOTHING_LEFT, True)
            rest, on_free, columns = rest.compress(own, 1), on_free[:, own], columns[own[:-1]]
        return Partialled(FromRows(rest[:, :-1], rest[:, -1].copy()), columns, on_free, rank)

    @cached_property
    def target(self) -> Floats:
        return self.y @ self.x

    def mean_square(self, slopes: Floats) -> float:
        return float(np.sum((self.y - self.x @ slopes) ** 2))

    def eigenvalues(self, active: Ints) -> Floats:
        if len(active) == self.x.shape[1]:
            return self._spectrum[0]
        some = self.x[:, active]
        return _eigenvalues(some.T @ some if len(active) < len(some) else some @ some.T)

    def ridge(self, penalties: Floats) -> Floats:
        values, vectors = self._spectrum
        return np.asarray((self.y @ vectors / (values + penalties[:, None])) @ vectors.T @ self.x)

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        return _spectrum(self.x @ self.x.T)

    def descend(self, steps: DescentSteps) -> SparsePath:
        """On a working set of columns, until the ridge part lets in more than there are rows."""
        parts: list[SparsePath] = []
        slopes, pulls = np.zeros(len(self.target)), np.abs(self.target)
        screen = _Screen(self.x)
        count = _STEPS_AT_ONCE // 2 if steps.l2.any() else _STEPS_AT_ONCE  # a ridge lets more in
        for start in range(0, len(steps.l1), count):
            check_wanted()
            some = steps.between(start, start + count)
            if (found := self._on_working_set(screen, slopes, pulls, some)) is None:
                rest = self._dual(slopes, steps.between(start, len(steps.l1)))
                return SparsePath.joined([*parts, SparsePath.whole(rest)])
            (working, values), pulls = found
            slopes[working], used = values[-1], values.any(axis=0)
            parts.append(SparsePath(working[used], values[:, used]))
        return SparsePath.joined(parts)

    def _on_working_set(
        self, screen: _Screen, slopes: Floats, pulls: Floats, steps: DescentSteps
    ) -> tuple[SparsePath, Floats] | None:
        """The path, and its last gradient in size. The set grows until no column would enter."""
        rows, (working,) = len(self.y), (slopes != 0).nonzero()
        (entering,) = ((pulls > 0.6 * steps.l1[-1]) & (slopes == 0)).nonzero()
        excess = pulls[entering]
        while True:
            if len(entering) > (room := max(rows, len(working)) + 10):
                entering = entering[excess >= np.partition(excess, -room)[-room]]
            working = np.sort(np.concatenate([working, entering[: 2 * room]]))
            some = self.x[:, working]
            found = _descended(some.T.dot(some), self.target[working], slopes[working], steps)
            if np.count_nonzero(found[-1]) > rows and steps.l2[-1] > _LEAST_RIDGE * steps.l1[-1]:
                return None
            residuals = self.y - found @ some.T
            entering, excess, pulls = screen.beyond(residuals, steps.l1 + steps.tolerances, working)
            if not len(entering):
                return SparsePath(working, found), pulls

    def _dual(self, slopes: Floats, steps: DescentSteps) -> Floats:
        """Newton's method on the residuals r, of which the coefficients are shrunk(X'r, l1) / l2.

        The residuals minimise r'r / 2 - y'r + |shrunk(X'r, l1)|^2 / (2 l2). That is quadratic for
        as long as the signs of the coefficients hold.
        """
        from linmod.linalg.coordinate_descent import changed_signs, dual_step

        x, y, path = self.x, self.y, []
        residuals = y - x @ slopes
        pulls, signs = residuals @ x, np.zeros(len(slopes))
        outer, signed = np.zeros((len(y), len(y))), np.zeros(len(y))  # of the active columns
        for l1, l2, tolerance in zip(*steps, strict=True):
            if not l2:
                path.append(self.ridge(np.zeros(1))[0])
                continue
            solved = False
            for _ in range(_MOST_NEWTON_STEPS):
                changed, now, wrong = changed_signs(pulls, signs, l1)
                if solved and wrong <= tolerance * min(l2, 1.0):
                    break
                some, before = x[:, changed], signs[changed]
                outer += (some * (np.abs(now) - np.abs(before))) @ some.T
                signed += some @ (now - before)
                signs[changed], matrix = now, outer.copy()
                matrix.flat[:: len(y) + 1] += l2
                step = np.linalg.solve(matrix, l2 * y + l1 * signed) - residuals
                solved = dual_step(y, residuals, step, pulls, step @ x, l1, l2)
            path.append((pulls - np.clip(pulls, -l1, l1)) / l2)
        return np.array(path)


class _Screen:
    """Checks all the columns in float32, which takes half the time, and the doubtful ones again."""

    def __init__(self, x: Floats) -> None:
        self._x, self._coarse = x, x.astype(np.float32)
        longest = math.sqrt(np.einsum("ij,ij->j", self._coarse, self._coarse).max())
        self._error = (len(x) + 4) * 2.0**-23 * longest  # of a product with a vector of length 1

    def beyond(self, residuals: Floats, limits: Floats, known: Ints) -> tuple[Ints, Floats, Floats]:
        """The other columns whose product with some row of residuals is past its limit.

        It also gives by how much, and roughly the size of every column's last product.
        """
        sizes = residuals.astype(np.float32) @ self._coarse
        safe = limits - self._error * np.sqrt(np.vecdot(residuals, residuals))
        doubtful = (np.abs(sizes, out=sizes) > safe.astype(np.float32)[:, None]).any(axis=0)
        doubtful[known] = False
        columns, excess = doubtful.nonzero()[0], np.empty(0)
        if len(columns):
            excess = (np.abs(residuals @ self._x[:, columns]) - limits[:, None]).max(axis=0)
        return columns[excess > 0], excess[excess > 0], sizes[-1]


def _regressed(products: Floats, across: Floats) -> tuple[Floats, int]:
    if not len(products):
        return across, 0
    coefficients, _, rank, _ = np.linalg.lstsq(products, across, NOTHING_LEFT)
    return coefficients, int(rank)


def _descended(gram: Floats, target: Floats, start: Floats, steps: DescentSteps) -> Floats:
    from linmod.linalg.coordinate_descent import descend

    return np.asarray(descend(gram, target - gram @ start, start, *steps))


def _eigenvalues(gram: Floats) -> Floats:
    values = np.linalg.eigvalsh(gram)
    return np.asarray(values[values > NOTHING_LEFT])


def _spectrum(gram: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues that are not zero, and their vectors."""
    values, vectors = np.linalg.eigh(gram)
    real = values > NOTHING_LEFT
    return values[real], vectors[:, real]


@frozen
class Standardized:
    """The penalised columns at unit variance, less what the free columns explain of them."""

    n: int
    origin: Floats  # the means of the columns and the response; zeros without an intercept
    penalized: Ints
    free: Ints
    scales: Floats  # of every column, and the response
    problem: FromProducts | FromRows
    on_free: Floats  # the coefficients of each penalised column, and the response, on the free ones
    free_rank: int  # with the intercept

    @classmethod
    def of(
        cls, summary: Summary, intercept: bool, eps: Floats, unpenalized: Sequence[int] = ()
    ) -> Standardized:
        """`summary` is in float64, and `eps` is each column's relative rounding noise."""
        weight, means = float(summary.weight), summary.means
        squares = np.maximum(summary.squares, 0.0)
        noise = (RANK_MARGIN * eps) ** 2 * (squares + weight * means**2) + 1e-14 * summary.magnitude
        varies = squares > noise
        scales = np.where(varies, np.sqrt(squares / weight), np.abs(means))
        scales[scales == 0] = 1.0
        free = np.zeros(len(means), dtype=bool)
        free[list(unpenalized)] = varies[list(unpenalized)]
        if not intercept:  # a constant column has no spread to be charged for
            free |= ~varies & (means != 0)
        free[[0, -1]] = False
        loose, penalized = np.flatnonzero(free), np.flatnonzero((varies & ~free)[:-1])
        lengths = scales * math.sqrt(weight)
        if intercept and not varies[-1]:
            lengths[-1] = math.inf  # what is left of the response is rounding
        if (rows := summary.centred_rows()) is not None:
            rows = rows if intercept else np.vstack([rows, math.sqrt(weight) * means])
            found = FromRows.of(rows, lengths, loose, penalized)
        else:
            products = np.asarray(summary.products)
            products = products if intercept else products + weight * np.outer(means, means)
            found = FromProducts.of(products, lengths, loose, penalized)
        return cls(
            n=summary.n,
            origin=means * intercept,
            penalized=found.columns,
            free=loose,
            scales=scales,
            problem=found.problem,
            on_free=found.on_free,
            free_rank=found.free_rank + intercept,
        )

    @property
    def wide(self) -> bool:
        return self.n <= len(self.penalized)

    @property
    def nearly_dependent(self) -> bool:
        """Whether, under a small penalty, the order of summing would show in the tenth digit."""
        values = self.problem.eigenvalues(np.arange(len(self.penalized)))
        return bool(values.min(initial=1.0) < _ILL_CONDITIONED)

    def greatest(self, l1_ratio: float) -> float:
        """The least penalty that leaves every penalised coefficient at zero."""
        return float(np.abs(self.problem.target).max(initial=0.0) * self.scales[-1] / l1_ratio)

    def penalties(self, l1_ratio: float) -> Floats:
        """Candidates from the greatest down, evenly spaced in their logarithm."""
        if not l1_ratio:
            return np.geomspace(*_RIDGE_ENDS, _PENALTIES)
        top = self.greatest(l1_ratio) or 1.0
        bottom = top * (_DEPTH_IF_WIDE if self.wide else _DEPTH)
        if l1_ratio < 1:  # the ridge part has no units, so a large response needs a longer path
            least = _DEPTH_IF_WIDE if self.wide else _SHRINKS_LITTLE
            bottom = min(bottom, least / (1 - l1_ratio))
        return np.geomspace(top, bottom, _PENALTIES)

    def path(self, penalties: Floats, l1_ratio: float, *, rough: bool = False) -> Floats:
        """Coefficients in the columns' own units, a row for each of some falling penalties.

        `rough` ones are good enough to compare penalties by.
        """
        columns, values = self.sparse_path(penalties, l1_ratio, rough)
        path = np.zeros((len(penalties), len(self.scales) - 1))
        path[:, columns] = values
        return path

    def sparse_path(self, penalties: Floats, l1_ratio: float, rough: bool) -> SparsePath:
        if not len(self.penalized):
            used, slopes = SparsePath.whole(np.zeros((len(penalties), 0)))
        elif l1_ratio:
            used, slopes = self._descended(penalties, l1_ratio, rough)
        else:
            used, slopes = SparsePath.whole(self.problem.ridge(penalties))
        columns = np.append(self.penalized[used], self.free)
        values = np.hstack([slopes, self.on_free[:, -1] - slopes @ self.on_free[:, used].T])
        return SparsePath(columns, values * (self.scales[-1] / self.scales[columns]))

    def _descended(self, penalties: Floats, l1_ratio: float, rough: bool) -> SparsePath:
        top, lead = self.greatest(l1_ratio), np.empty(0)
        if top > 2 * penalties[0]:
            end = max(penalties[0], top * 1e-8)
            lead = np.geomspace(top, end, math.ceil(_WARM_UP * math.log10(top / end)))[:-1]
        steps = np.append(lead, penalties)
        l1, l2 = steps * l1_ratio / self.scales[-1], steps * (1 - l1_ratio)
        exact = (np.arange(len(steps)) >= len(lead)) & (not rough)
        tolerances = np.where(exact, _EXACT, np.maximum(_ROUGH * l1, _EXACT))
        columns, values = self.problem.descend(DescentSteps(l1, l2, tolerances))
        return SparsePath(columns, values[len(lead) :])

    def df(self, coefficients: Floats, penalty: float, l1_ratio: float) -> float:
        """The effective number of coefficients (Zou, Hastie and Tibshirani, 2007)."""
        active = (coefficients[self.penalized] != 0) | (not l1_ratio)
        values = self.problem.eigenvalues(np.flatnonzero(active))
        return min(
            self.free_rank + float((values / (values + penalty * (1 - l1_ratio))).sum()), self.n
        )

    def mean_square(self, coefficients: Floats) -> float:
        """Of the residuals on these rows."""
        slopes = (coefficients * self.scales[:-1] / self.scales[-1])[self.penalized]
        return self.problem.mean_square(slopes) * float(self.scales[-1]) ** 2


def squared_errors(summary: Summary, path: SparsePath, origin: Floats) -> Floats:
    """These rows' weighted sum of squared errors, under each row of coefficients about `origin`."""
    used = np.concatenate([[0], path.columns, [len(origin) - 1]])
    summary = summary.in_float64().take(used)
    contrasts = np.pad(-path.values, ((0, 0), (1, 1)), constant_values=(0.0, 1.0))
    bias = contrasts @ ((summary.origin - origin[used]) + np.asarray(summary.mean))
    return np.asarray(np.maximum(summary.scatter(contrasts) + float(summary.weight) * bias**2, 0.0))
