"""Minimising |y - Xb|^2 / 2 + l1 |b| + l2 b'b / 2, from cross-products or from few rows.

The columns and the response have unit length. The two classes answer the same questions, and
`FromRows` never holds anything of the size of the columns squared.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linmod.arrays import Floats, Ints
from linmod.backends.threads import check_wanted

NOTHING_LEFT = 1e-11  # of a column's unit variance
_STEPS_AT_ONCE = 8  # that share a working set, and one check of all the columns
_LEAST_RIDGE = 1e-3  # as a share of l1: below it the dual, which divides by l2, loses digits
_MOST_NEWTON_STEPS = 200


class DescentSteps(NamedTuple):
    """Falling penalties, and how closely each is solved."""

    l1: Floats
    l2: Floats
    tolerances: Floats

    def between(self, start: int, end: int) -> DescentSteps:
        return DescentSteps(*(part[start:end] for part in self))


class Partialled(NamedTuple):
    """A problem from which the free columns are taken out."""

    problem: FromProducts | FromRows
    columns: Ints  # those that the free ones leave something of
    on_free: Floats  # the coefficients of each of them, and of the response, on the free ones
    free_rank: int


@dataclass(frozen=True)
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

    def descend(self, steps: DescentSteps) -> Floats:
        return _descended(self.gram, self.target, np.zeros(len(self.target)), steps)


@dataclass(frozen=True)
class FromRows:
    x: Floats
    y: Floats

    @staticmethod
    def of(rows: Floats, lengths: Floats, free: Ints, columns: Ints) -> Partialled:
        """The response is the last column of `rows`, which are overwritten."""
        rows /= lengths
        loose, rest = rows[:, free], rows.take(np.append(columns, -1), axis=1)
        on_free, rank = _regressed(loose.T @ loose, loose.T @ rest)
        if len(free):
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

    def descend(self, steps: DescentSteps) -> Floats:
        """On a working set of columns, until the ridge part lets in more than there are rows."""
        path = np.zeros((len(steps.l1), len(self.target)))
        slopes, gradient = np.zeros(len(self.target)), self.target
        for start in range(0, len(path), _STEPS_AT_ONCE):
            check_wanted()
            some = steps.between(start, start + _STEPS_AT_ONCE)
            found = self._on_working_set(slopes, gradient, some)
            if found is None:
                path[start:] = self._dual(slopes, steps.between(start, len(path)))
                break
            path[start : start + _STEPS_AT_ONCE], gradient = found
            slopes = found[0][-1]
        return path

    def _on_working_set(
        self, slopes: Floats, gradient: Floats, steps: DescentSteps
    ) -> tuple[Floats, Floats] | None:
        """The path and its last gradient. The set grows until no other column would enter."""
        rows, working = len(self.y), np.flatnonzero(slopes)
        path, excess = np.zeros((len(steps.l1), len(slopes))), np.abs(gradient) - 0.8 * steps.l1[-1]
        while True:
            excess[working] = 0.0
            entering = np.flatnonzero(excess > 0)
            entering = entering[np.argsort(-excess[entering], kind="stable")]
            working = np.union1d(working, entering[: max(rows, len(working)) // 2 + 10])
            some = self.x[:, working]
            found = _descended(some.T @ some, self.target[working], slopes[working], steps)
            if np.count_nonzero(found[-1]) > rows and steps.l2[-1] > _LEAST_RIDGE * steps.l1[-1]:
                return None
            gradients = (self.y - found @ some.T) @ self.x
            excess = (np.abs(gradients) - (steps.l1 + steps.tolerances)[:, None]).max(axis=0)
            excess[working] = 0.0
            if excess.max() <= 0:
                path[:, working] = found
                return path, gradients[-1]

    def _dual(self, slopes: Floats, steps: DescentSteps) -> Floats:
        """Newton's method on the residuals r, of which the coefficients are shrunk(X'r, l1) / l2.

        The residuals minimise r'r / 2 - y'r + |shrunk(X'r, l1)|^2 / (2 l2). That is quadratic for
        as long as the signs of the coefficients hold.
        """
        x, y, path = self.x, self.y, []
        residuals = y - x @ slopes
        pulls, signs = residuals @ x, np.zeros(len(slopes))
        outer, signed = np.zeros((len(y), len(y))), np.zeros(len(y))  # of the active columns

        def objective(residuals: Floats, pulls: Floats, l1: float, l2: float) -> float:
            return float(residuals @ (residuals / 2 - y) + np.sum(_shrunk(pulls, l1) ** 2) / 2 / l2)

        for l1, l2, tolerance in zip(*steps, strict=True):
            if not l2:
                path.append(self.ridge(np.zeros(1))[0])
                continue
            solved = False
            for _ in range(_MOST_NEWTON_STEPS):
                now = np.sign(pulls) * (np.abs(pulls) > l1)
                changed = np.flatnonzero(now != signs)
                wrong = np.abs(pulls[changed] - l1 * np.where(signs, signs, now)[changed])
                if solved and wrong.max(initial=0.0) <= tolerance * min(l2, 1.0):
                    break
                some = x[:, changed]
                outer += (some * (np.abs(now) - np.abs(signs))[changed]) @ some.T
                signed, signs = signed + some @ (now - signs)[changed], now
                goal = np.linalg.solve(outer + l2 * np.eye(len(y)), l2 * y + l1 * signed)
                step, share = goal - residuals, 1.0
                along, before = step @ x, objective(residuals, pulls, l1, l2)
                before += 1e-14 * abs(before)
                while objective(residuals + share * step, pulls + share * along, l1, l2) > before:
                    share /= 2
                residuals, pulls = residuals + share * step, pulls + share * along
                solved = share == 1
            path.append(_shrunk(pulls, l1) / l2)
        return np.array(path)


def _shrunk(values: Floats, by: float) -> Floats:
    return np.asarray(values - np.clip(values, -by, by))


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
