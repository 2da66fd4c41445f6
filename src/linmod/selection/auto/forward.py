"""Greedy choice of columns: each step adds the one that most lowers the squared error."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.linalg import block_diag

from linmod.arrays import Floats, Ints
from linmod.backends.threads import check_wanted
from linmod.frozen import frozen
from linmod.selection.auto.columns import Axes, Axis, Column, Pieces, Stretch, values_of

_ALIASED = 1e-9  # of a column's squared length
_TIE = 1e-7  # gains this close differ by rounding alone
_PIECES_IN_A_PAIR, _LEVELS_IN_A_PAIR = 6, 8
_FEWEST_ROWS_IN_A_PAIR = 10
# A product's gain counts for this share, since it is harder to read. Before both its inputs are in
# the model, it counts for so little that it cannot win by standing in for the two of them.
_PAIR_WORTH, _ORPHAN_WORTH = 0.7, 0.35
_BEND_COST = 0.5  # in errors' variances, so that a line is straight unless a bend does better
_PATIENCE = 2


@frozen
class Target:
    """What is to be fitted, by weighted least squares."""

    values: Floats  # inputs x rows
    response: Floats
    weights: Floats
    penalty: float  # on the square of the most that a column can add to a prediction
    noise: float  # the variance of a row's error, at a weight of 1


def _first_best(gains: Floats) -> int:
    return int((gains >= gains.max() * (1 - _TIE)).argmax())


def _gains(pulls: Floats, left: Floats, lengths: Floats, penalties: Floats) -> Floats:
    """From the columns' products with the residual, and their squared lengths now and at first."""
    return np.asarray(
        pulls**2 / np.where(left > _ALIASED * lengths + 1e-300, left + penalties, np.inf)
    )


class _Singles:
    """The columns of one input. Its steps lie in cells, and a candidate cuts a cell in two.

    A cell that is in the model has a coefficient of its own. Any other has zero.
    """

    def __init__(self, axes: Axes, target: Target, signs: Mapping[int, int], most: int) -> None:
        sizes, roots = [axis.size for axis in axes.values()], np.sqrt(target.weights)
        self.inputs = np.repeat(list(axes), sizes)
        self.steps = np.concatenate([np.arange(size) for size in sizes])
        self.columns = np.empty((sum(sizes), len(roots)))
        self.heights = np.zeros(sum(sizes))  # of a piece's column, wherever a later one is not zero
        for index, axis in axes.items():
            own, unit = self.inputs == index, 1.0
            if isinstance(axis, Pieces):
                unit = float(np.ptp(axis.knots))
                self.heights[own] = np.diff(axis.knots) / unit
            self.columns[own] = axis.steps(target.values[index]) * (roots / unit)
        self.sums = self.columns @ roots
        self.squares = np.einsum("ij,ij->i", self.columns, self.columns)
        self.target = target
        self.signs = np.array([signs.get(index, 0) for index in self.inputs.tolist()])
        self.cells, self.used = self.inputs.copy(), np.zeros(sum(sizes), dtype=bool)
        self.pulls = self.columns @ (target.response * roots)
        self.explained, self.count = np.empty((most, sum(sizes))), 0

    def remove(self, direction: Floats, effect: float) -> None:
        self.explained[self.count] = along = self.columns @ direction
        self.pulls -= effect * along
        self.count += 1

    def best(self) -> tuple[float, Ints]:
        """A gain, and the steps of its column. Levels are cut in the order of their errors."""
        errors = np.where(self.heights > 0, 0.0, self.pulls / np.maximum(self.squares, 1e-300))
        order = np.lexsort((errors, self.cells))
        cells, places = self.cells[order], np.arange(len(order))
        first, last = np.searchsorted(cells, cells), np.searchsorted(cells, cells, "right")

        def running(values: Floats) -> Floats:
            total = np.zeros((*values.shape[:-1], len(order) + 1))
            np.cumsum(values, axis=-1, out=total[..., 1:])
            return total

        heights, own = running(self.heights[order]), self.sums[order]
        squares, sums = running(self.squares[order] + 2 * own * heights[:-1]), running(own)
        pulls, explained = running(self.pulls[order]), running(self.explained[: self.count, order])
        starts, ends = np.append(first, places), np.append(places + 1, last)
        lengths = (
            squares[ends] - squares[starts] - 2 * heights[starts] * (sums[ends] - sums[starts])
        )
        known = explained[:, ends] - explained[:, starts]
        pull = pulls[ends] - pulls[starts]
        left = lengths - np.einsum("ij,ij->j", known, known)
        swings = heights[ends] - heights[starts] + (self.heights[order][starts] == 0)
        gains = _gains(pull, left, lengths + 1e-4 * squares[-1], self.target.penalty * swings**2)
        used, signs = np.tile(self.used[order], 2), np.tile(self.signs[order], 2)
        gains[np.where(used, (ends == np.tile(last, 2)), pull * signs < 0)] = 0.0
        bends = (self.heights[order][starts] > 0) & (ends - starts < np.tile(last - first, 2))
        gains -= np.minimum(_BEND_COST * self.target.noise, gains / 2) * bends
        at = _first_best(gains)
        return float(gains[at]), np.sort(order[starts[at] : ends[at]])

    def column(self, steps: Ints) -> Column:
        return (Stretch(int(self.inputs[steps[0]]), tuple(self.steps[steps].tolist())),)

    def take(self, steps: Ints) -> None:
        self.cells[steps], self.used[steps] = self.cells.max() + 1, True

    def chosen(self) -> list[Column]:
        """Of a factor's groups, the one with the most rows is the baseline."""
        used = self.used.copy()
        for index in np.unique(self.inputs[used & (self.heights == 0)]):
            own = self.inputs == index
            used[own] = self.cells[own] != np.bincount(self.cells[own], self.sums[own]).argmax()
        return [self.column(np.flatnonzero(self.cells == one)) for one in set(self.cells[used])]


def _sides(index: int, axis: Axis, target: Target) -> tuple[Floats, Floats, list[Stretch]]:
    """What an input may bring to a product: a few columns, and some parts as sums of those."""
    steps = axis.steps(target.values[index])
    if isinstance(axis, Pieces):
        steps /= np.ptp(axis.knots)
        order, count = np.arange(axis.size), min(axis.size, _PIECES_IN_A_PAIR)
    else:
        means = steps @ (target.weights * target.response) / (steps @ target.weights)
        order, count = np.argsort(means, kind="stable"), min(axis.size, _LEVELS_IN_A_PAIR)
    groups = np.array_split(order, count)
    runs = [(at, count, False) for at in range(count)] + [(0, at, True) for at in range(1, count)]
    if not isinstance(axis, Pieces):
        runs = [(a, b, False) for a, b, _ in runs if b - a < count]
        runs += [(at, at + 1, False) for at in range(1, count - 1)]
    columns = np.array([steps[group].sum(axis=0) for group in groups])
    sums, parts = np.zeros((len(runs), count + 1)), []
    for row, (start, end, falling) in zip(sums, runs, strict=True):
        own = np.sort(np.concatenate(groups[start:end]))
        row[1 + start : 1 + end] = -1 if falling else 1
        if falling and isinstance(axis, Pieces):
            row[0] = (axis.knots[own[-1] + 1] - axis.knots[0]) / np.ptp(axis.knots)
        parts.append(Stretch(index, tuple(own.tolist()), falling))
    return columns, sums, parts


def sign_of(column: Column, signs: Mapping[int, int]) -> int | None:
    """That its coefficient must have: 0 for any, and None where no sign would do.

    The parts of a product are never negative, so each keeps the direction of the other.
    """
    asked = {signs.get(part.input, 0) * (-1 if part.falling else 1) for part in column} - {0}
    return None if len(asked) > 1 else sum(asked)


class _Pairs:
    """Products of the parts of two inputs."""

    def __init__(self, axes: Axes, target: Target, signs: Mapping[int, int]) -> None:
        columns, sums, parts = zip(*(_sides(*one, target) for one in axes.items()), strict=True)
        self.parts = list(itertools.chain(*parts))
        self.columns = np.vstack([np.ones(len(target.weights)), *columns])
        self.gram = self.columns @ self.columns.T
        constants = np.concatenate([one[:, 0] for one in sums])
        self.sums = np.column_stack([constants, block_diag(*(one[:, 1:] for one in sums))])
        self.roots, written = np.sqrt(target.weights), self.sums @ self.columns
        present = (written > 1e-9).astype(np.float32)
        written **= 2
        self.penalties = target.penalty * np.outer(*[written.max(axis=1)] * 2)
        self.lengths = (written * target.weights) @ written.T
        self.left, self.pulls = self.lengths.copy(), self._along(target.response * self.roots)
        self.inputs = inputs = np.array([part.input for part in self.parts])
        own = np.array([sign_of((part,), signs) for part in self.parts])
        self.signs = np.sign(own + own[:, None])
        self.allowed = (inputs[:, None] < inputs) & (own * own[:, None] >= 0)
        self.allowed &= present @ present.T >= _FEWEST_ROWS_IN_A_PAIR

    def _along(self, direction: Floats) -> Floats:
        # Lifted above zero, the weights have roots, and a symmetric product takes half the work.
        weights = direction * self.roots
        lift = max(-float(weights.min()), 0.0)
        scaled = self.columns * np.sqrt(weights + lift)
        products = scaled @ scaled.T - lift * self.gram
        return np.asarray(self.sums @ products @ self.sums.T)

    def remove(self, direction: Floats, effect: float) -> None:
        along = self._along(direction)
        self.pulls -= effect * along
        self.left -= along**2

    def best(self, present: Ints) -> tuple[float, Column]:
        """`present` are the inputs that have a column of their own."""
        known = np.isin(self.inputs, present)
        gains = _gains(self.pulls, self.left, self.lengths, self.penalties)
        gains *= self.allowed & (self.pulls * self.signs >= 0)
        gains *= np.where(np.outer(known, known), _PAIR_WORTH, _ORPHAN_WORTH)
        first, second = divmod(_first_best(gains.ravel()), len(gains))
        return float(gains[first, second]), (self.parts[first], self.parts[second])


def forward(
    axes: Axes,
    target: Target,
    signs: Mapping[int, int],
    paired: Sequence[int],
    most: int,
    least_gain: float,
) -> list[Column]:
    """Up to `most` columns. Only the `paired` inputs may enter products."""
    singles, products = _Singles(axes, target, signs, most + 1), []
    pairs = (
        _Pairs({one: axes[one] for one in sorted(paired)}, target, signs) if paired[1:] else None
    )
    roots = np.sqrt(target.weights)
    basis, residuals = np.empty((most + 1, len(roots))), target.response * roots
    column, idle = roots, 0
    for count in range(most + 1):
        check_wanted()
        for _ in range(2):  # once leaves too much of a column that all but repeats the others
            column = column - (basis[:count] @ column) @ basis[:count]
        basis[count] = direction = column / np.linalg.norm(column)
        effect = float(direction @ residuals)
        singles.remove(direction, effect)
        if pairs:
            pairs.remove(direction, effect)
        gain, steps = singles.best()
        rival, product = pairs.best(singles.inputs[singles.used]) if pairs else (0.0, ())
        idle = idle + 1 if max(gain, rival) <= least_gain else 0
        if count == most or idle > _PATIENCE or max(gain, rival) <= least_gain / 100:
            break
        if rival > gain:
            products.append(product)
            column = values_of(product, axes, target.values) * roots
        else:
            singles.take(steps)
            column = singles.columns[steps].sum(axis=0)
    return [*singles.chosen(), *products]
