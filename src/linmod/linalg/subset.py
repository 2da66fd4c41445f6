"""The fit on a changing set of columns, updated by reflections and never by rows.

Reflections of a triangle lose digits in proportion to its condition number. Sweeping the
cross-products, the usual way to search, loses them in proportion to its square.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from linmod.arrays import Floats, Ints, Mask
from linmod.frozen import frozen
from linmod.linalg.factor import (
    RANK_MARGIN,
    Imprecise,
    factor_fast,
    factor_whole,
    invert_upper,
    triangle_of,
)
from linmod.linalg.solution import Solution
from linmod.linalg.summary import Summary
from linmod.linalg.summary_forms import RowSummary

_UPDATE_NOISE = 2.0**-43  # what reflections may leave of a column that is exactly dependent
_REFRESH = 1e4  # start afresh once a variance has fallen this far: it lost as many digits


@frozen
class Root:
    """A few rows with the same cross-products as all the rows less `origin`."""

    matrix: Floats  # with columns of length 1; upper triangular, unless it stands for wide rows
    scale: Floats  # their true lengths
    limits: Floats  # per column, what the rank rule takes for rounding noise
    origin: Floats
    inverse: Floats | None = None  # where no column comes near being aliased

    @classmethod
    def scaled(
        cls, matrix: Floats, noise: Floats, origin: Floats, inverse: Floats | None = None
    ) -> Root:
        lengths = np.linalg.norm(matrix, axis=0)
        scale = np.where(lengths > 0, lengths, 1.0)
        limits = RANK_MARGIN * noise / scale + _UPDATE_NOISE
        if inverse is not None:
            inverse = inverse * scale[-len(inverse) :, None]
        return cls(np.ascontiguousarray(matrix / scale), scale, limits, origin, inverse)

    @classmethod
    def of_solution(cls, solution: Solution) -> Root:
        matrix = np.pad(solution.triangle, ((0, 1), (0, 0)))
        matrix[-1, -1] = math.sqrt(solution.rss)
        return cls.scaled(matrix, solution.noise, solution.origin)


def root_of(summary: Summary, intercept: bool, eps: Floats) -> Root:
    """Raises Imprecise where the summary is in float64 and that is not enough."""
    noise, first = eps * summary.norms, int(not intercept)
    if isinstance(summary, RowSummary):
        return _root_of_rows(summary, intercept, noise)
    gram = summary.as_matrix().gram(intercept)
    try:
        triangle, inverse = factor_fast(gram, noise, first, summary.n)
    except Imprecise:
        if not summary.precise:
            raise
        return Root.scaled(factor_whole(gram.products)[first:], noise, gram.origin)
    return Root.scaled(np.pad(triangle, ((0, 0), (first, 0))), noise, gram.origin, inverse)


def _root_of_rows(summary: RowSummary, intercept: bool, noise: Floats) -> Root:
    origin = summary.centre(intercept)
    rows = summary.rows_about(origin)
    rows[:, 0] *= intercept
    if len(rows) > rows.shape[1]:
        rows = triangle_of(rows)
    elif intercept:  # as in a triangle, the first row alone holds the means
        mirror = _mirror(rows[:, 0], 0)
        rows -= mirror[:, None] * (mirror @ rows)
        rows[1:, 0] = 0.0
    return Root.scaled(rows, noise, origin)


def spanning_columns(root: Root, n: int) -> Ints:
    """The columns that are not aliased. It reads no further than the n-th of them."""
    found, width = np.empty(0, dtype=np.intp), root.matrix.shape[1] - 1
    for start in range(0, width, step := max(n, 64)):
        tried = np.append(found, np.arange(start, min(start + step, width)))
        found = tried[_independent(root.matrix[:, tried], root.limits[tried])[0]]
        if len(found) == n:
            break
    return found


class Subset:
    """A model's columns: `active` ones are fitted, `dormant` ones are aliased for the present.

    The root is rotated so that its first `rank` rows span the model, and the rows below hold what
    the model leaves of every column. Each active column has a dual: the vector in the model's
    span whose product with that column is 1, and with the other active columns 0.
    """

    def __init__(self, root: Root, columns: Iterable[int], *, growing: bool = True) -> None:
        """Unless `growing`, columns will only be removed, and those outside are not tracked."""
        self.root, self._growing = root, growing
        self._start(sorted(columns))

    def _start(self, columns: list[int]) -> None:
        root = self.root
        height, width = root.matrix.shape
        self._rows = root.matrix.copy()
        self._tracked = np.arange(width)  # a column's place in _rows
        self._duals = np.zeros((height, height))
        self._variances, self._peaks = np.zeros(height), np.zeros(height)
        self._active = np.zeros(height, dtype=np.intp)
        self._slots = np.full(width, -1)  # a column's place in _duals
        self.rank = 0
        self.dormant: list[int] = []
        if root.inverse is not None and len(columns) == height - 1:
            self._append(columns, np.zeros((0, len(columns))), root.inverse[:-1, :-1])
        else:
            self.add(columns)
        if not self._growing:
            tracked = [*self.dormant, width - 1]
            self._rows = np.ascontiguousarray(self._rows[:, tracked])
            self._tracked[tracked] = np.arange(len(tracked))

    @property
    def active(self) -> Ints:
        return self._active[: self.rank]

    @property
    def rss(self) -> float:
        """Exactly 0 where the residual is rounding noise."""
        left = self._rows[self.rank :, -1]
        squares = float(left @ left)
        return 0.0 if self._is_noise(-1, squares) else squares * float(self.root.scale[-1]) ** 2

    @property
    def coefficients(self) -> Floats:
        """About the root's origin, for every column; 0 where not active."""
        values = np.zeros(len(self._slots) - 1)
        values[self.active] = self._on_active(-1)
        return np.asarray(values / self.root.scale[:-1] * self.root.scale[-1])

    def _on_active(self, columns: int | Ints | list[int]) -> Floats:
        """Coefficients of columns on the active ones."""
        k = self.rank
        return self._duals[:k, :k] @ self._rows[:k, self._tracked[columns]]

    def _limits(self, columns: int | Ints | list[int], on_active: Floats) -> Floats:
        limits = self.root.limits
        return np.asarray(limits[columns] + limits[self.active] @ np.abs(on_active))

    def _noise_bound(self) -> float:
        """No column of length 1 takes more noise than this from the active ones."""
        return float(self.root.limits[self.active] @ np.sqrt(self._variances[: self.rank]))

    def _is_noise(self, column: int, squares: float) -> bool:
        if self.root.inverse is not None:
            return False
        if squares > (self.root.limits[column] + self._noise_bound()) ** 2:
            return False
        return bool(squares <= self._limits(column, self._on_active(column)) ** 2)

    def add(self, columns: Iterable[int]) -> None:
        for column in columns:
            k, place = self.rank, self._tracked[column]
            left = self._rows[k:, place]
            if not len(left):  # the model spans all the rows
                self.dormant.append(column)
                continue
            length, on_active = math.sqrt(left @ left), self._on_active(column)
            if length <= self._limits(column, on_active):
                self.dormant.append(column)
                continue
            reach = np.flatnonzero(left)[-1] + 1  # short while the root is still nearly triangular
            if reach > 1:
                mirror = _mirror(left[:reach], 0)
                rows = self._rows[k : k + reach]
                _subtract_outer(rows, mirror, mirror @ rows)
                left[1:] = 0.0
            self._append([column], on_active[:, None], np.array([[1 / left[0]]]))

    def _append(self, columns: list[int], on_active: Floats, inverse: Floats) -> None:
        k, end = self.rank, self.rank + len(columns)
        self._duals[:k, k:end] = -on_active @ inverse
        self._duals[k:end] = 0.0
        self._duals[k:end, k:end] = inverse
        self._variances[k:end] = self._peaks[k:end] = 0.0
        self._variances[:end] += (self._duals[:end, k:end] ** 2).sum(axis=1)
        np.maximum(self._peaks, self._variances, out=self._peaks)
        self._active[k:end], self._slots[columns] = columns, np.arange(k, end)
        self.rank = end

    def remove(self, columns: Sequence[int]) -> None:
        waiting = [column for column in self.dormant if column not in columns]
        for column in columns:
            if self._slots[column] >= 0:
                self._remove_active(column)
        k, self.dormant = self.rank, []
        if (self._peaks[:k] > _REFRESH * self._variances[:k]).any():
            self._start(sorted([*self.active.tolist(), *waiting]))
        elif waiting:
            self.add(sorted(waiting))  # a removal can revive an aliased column

    def _remove_active(self, column: int) -> None:
        """Turn the column's dual into the model's last coordinate, and let that go."""
        slot, last = self._slots[column], self.rank - 1
        duals, rows = self._duals[: last + 1], self._rows[: last + 1]
        mirror = np.zeros(duals.shape[1])
        mirror[: last + 1] = short = _mirror(duals[slot, : last + 1], last)
        _subtract_outer(duals, duals[:, : last + 1] @ short, mirror)
        _subtract_outer(rows, short, short @ rows)
        self._variances[: last + 1] -= duals[:, last] ** 2
        duals[:, last] = 0.0
        for array in (self._duals, self._variances, self._peaks, self._active):
            array[slot] = array[last]
        self._slots[self._active[slot]], self._slots[column] = slot, -1
        self.rank = last

    def entangled(self) -> Mask:
        """Per column: is it dormant, or could its removal revive one that is?"""
        marks = np.zeros(len(self._slots), dtype=bool)
        if self.dormant:
            on_active = self._on_active(self.dormant)
            freed = np.abs(on_active) / np.sqrt(self._variances[: self.rank, None])
            marks[self.active] = (freed > self._limits(self.dormant, on_active)).any(axis=1)
            marks[self.dormant] = True
        return marks

    def single_losses(self, columns: Ints) -> Floats:
        """The rise in the residual sum of squares on removing each alone. None is entangled."""
        slots = self._slots[columns]
        scaled = self._on_active(-1)[slots] * self.root.scale[-1]
        return np.asarray(scaled**2 / self._variances[slots])

    def lost_space(self, columns: Sequence[int], *, entangled: bool = True) -> Floats:
        """An orthonormal basis, as columns, of what the model loses with these columns."""
        slots = self._slots[list(columns)]
        duals = self._duals[slots[slots >= 0], : self.rank].T
        basis = duals / np.linalg.norm(duals) if duals.shape[1] == 1 else np.linalg.qr(duals).Q
        others = [column for column in self.dormant if column not in columns]
        if not (entangled and others):
            return basis
        freed = basis.T @ self._rows[: self.rank, self._tracked[others]]
        limits = self._limits(others, self._on_active(others))
        revived = _independent(freed, limits)[1]
        return np.asarray(basis @ np.linalg.qr(revived, "complete").Q[:, revived.shape[1] :])

    def effects(self, basis: Floats) -> Floats:
        """The response's coordinates in a basis from `lost_space`."""
        return np.asarray(self._rows[: self.rank, -1] @ basis * self.root.scale[-1])

    def single_gains(self, columns: Ints) -> tuple[Ints, Floats, Floats]:
        """For each column added alone: the rank gained, and the fall in and rest of the RSS."""
        left, response = self._rows[self.rank :], self._rows[self.rank :, -1]
        squares = np.einsum("ij,ij->j", left, left)[columns]
        fresh = squares > (self.root.limits[columns] + self._noise_bound()) ** 2
        if not fresh.all():
            doubtful = columns[~fresh]
            fresh[~fresh] = squares[~fresh] > self._limits(doubtful, self._on_active(doubtful)) ** 2
        slopes = np.divide((response @ left)[columns], squares, np.zeros(len(columns)), where=fresh)
        gains, total = slopes**2 * squares, response @ response
        rests = total - gains
        for index in np.flatnonzero(rests < total / 16):  # the subtraction would lose digits
            rests[index] = ((response - slopes[index] * left[:, columns[index]]) ** 2).sum()
        unit = self.root.scale[-1] ** 2
        return fresh.astype(np.intp), gains * unit, rests * unit

    def clear_gains(self, groups: Ints) -> tuple[Mask, Floats, Floats]:
        """As `gain` for many groups of one width, a row each. The mask is of those it answers for.

        They add their whole width to the rank beyond doubt, and leave much of the residual.
        """
        left, response = self._rows[self.rank :], self._rows[self.rank :, -1]
        if len(left) < groups.shape[1]:
            return np.zeros(len(groups), dtype=bool), np.zeros(len(groups)), np.zeros(len(groups))
        bases, triangles = np.linalg.qr(left.T[groups].mT)
        # The columns are no longer than 1, so the volume bounds the least singular value.
        volumes = np.abs(np.diagonal(triangles, axis1=1, axis2=2).prod(axis=1))
        noise = (self.root.limits[groups] + self._noise_bound()).sum(axis=1)
        gains, total = ((response @ bases) ** 2).sum(axis=1), response @ response
        clear, unit = (
            (volumes > 2 * noise) & (total - gains >= total / 16),
            self.root.scale[-1] ** 2,
        )
        return clear, gains * unit, (total - gains) * unit

    def gain(self, columns: Sequence[int]) -> tuple[int, float, float]:
        """As `single_gains`, for columns added together."""
        chosen, response = list(columns), self._rows[self.rank :, -1]
        limits = self._limits(chosen, self._on_active(chosen))
        basis = _independent(self._rows[self.rank :, chosen], limits)[1]
        effects = response @ basis
        rest, unit = response - basis @ effects, float(self.root.scale[-1]) ** 2
        return basis.shape[1], float(effects @ effects) * unit, float(rest @ rest) * unit


def _independent(vectors: Floats, limits: Floats) -> tuple[Ints, Floats]:
    """The columns that, taken in order, pass the rank rule; and an orthonormal basis of them."""
    chosen = np.flatnonzero(np.linalg.norm(vectors, axis=0) > limits)
    while True:
        basis, triangle = np.linalg.qr(vectors[:, chosen[: len(vectors)]])
        small = np.abs(triangle.diagonal()) <= limits[chosen[: len(triangle)]]
        clear = int(small.argmax()) if small.any() else len(triangle)
        failed = limits[chosen[:clear]] @ np.abs(invert_upper(triangle[:clear, :clear])) >= 1
        first = int(failed.argmax()) if failed.any() else clear
        if first == len(triangle):
            return chosen[:first], basis
        # Drop that column, and with it each later one that the columns before it already span.
        later = vectors[:, chosen[first + 1 :]]
        left = later - basis[:, :first] @ (basis[:, :first].T @ later)
        alive = np.linalg.norm(left, axis=0) > limits[chosen[first + 1 :]]
        chosen = np.concatenate([chosen[:first], chosen[first + 1 :][alive]])


def _mirror(vector: Floats, axis: int) -> Floats:
    """u such that I - u u' turns the vector onto one axis (Householder)."""
    mirror = vector / math.sqrt(vector @ vector)
    mirror[axis] += math.copysign(1.0, mirror[axis])
    return np.asarray(mirror / math.sqrt(abs(mirror[axis])))


def _subtract_outer(matrix: Floats, left: Floats, right: Floats) -> None:
    """matrix -= outer(left, right), in place, for a matrix in C order."""
    if matrix.size < 4000:
        matrix -= left[:, None] * right
    else:
        from scipy.linalg.blas import dger  # slow to import, and only large searches gain by it

        dger(-1.0, right, left, a=matrix.T, overwrite_a=True)
