"""From a block of rows to the smallest form of its summary: a matrix, the rows, or sums by level.

No row is in two levels, so the factor's own cross-products are a diagonal. With the sums of the
other columns in each level, that is all there is to keep of it.
"""

from __future__ import annotations

import numpy as np

from linmod.arrays import Floats, Ints
from linmod.frozen import frozen, replace
from linmod.linalg.accumulate import cross_products, level_sums
from linmod.linalg.block import Block, Grouped
from linmod.linalg.doubled import Doubled, Real, inner_products, rounded, zeros_as
from linmod.linalg.summary import CrossProducts, Summary

WIDE = 100  # columns; below this a matrix costs too little to spare
_MOST_GROWTH = 8  # times the size of its rows, that a matrix may have


@frozen
class RowSummary(Summary):
    """Its values are as they were given, so it can always answer precisely."""

    parts: tuple[Floats, ...]  # rows x columns. Merges share them, so all folds cost one table.
    weights: Floats | None
    diagonal: Floats
    turns_precise: bool  # once it has rows enough to become a matrix

    @classmethod
    def of(cls, values: Floats, weights: Floats | None, *, precise: bool) -> RowSummary:
        count = len(values)
        # A median cannot be moved by a wild value, and makes a constant column exactly zero.
        origin = np.median(values[[0, count // 2, -1]], axis=0)
        origin[0] = 0.0
        shares, shifted = np.ones(count) if weights is None else weights, values - origin
        sums, magnitude = shares @ shifted, shares @ shifted**2
        mean, magnitude[0] = sums / sums[0], 0.0
        shifted -= mean
        return cls(
            n=count,
            weight=sums[0],
            log_weight=float(np.log(shares).sum()),
            origin=origin,
            mean=mean,
            magnitude=magnitude,
            parts=(values,),
            weights=weights,
            diagonal=shares @ shifted**2,
            turns_precise=precise,
        )

    @property
    def precise(self) -> bool:
        return self.turns_precise

    def as_matrix(self) -> CrossProducts:
        return self.multiplied(precise=self.precise)

    def multiplied(self, *, precise: bool) -> CrossProducts:
        columns = np.concatenate(self.parts).T
        inner = tuple((column,) for column in columns[1:-1])
        block = Block(self.n, len(columns) - 1, np.arange(1, len(columns) - 1), inner, ())
        return cross_products(block, columns[-1], self.weights, None, precise=precise)

    @property
    def products(self) -> Floats:
        rows = self.centred_rows()
        return rows.T @ rows

    def centred_rows(self) -> Floats:
        return self.rows_about(self.origin, self.mean)

    def rows_about(self, first: Floats, *more: Floats) -> Floats:
        """The rows less each shift in turn, times the roots of their weights."""
        rows, start = np.empty((self.n, len(first))), 0
        for part in self.parts:  # each while it is in the cache
            own = np.subtract(part, first, out=rows[start : (start := start + len(part))])
            for shift in more:
                own -= shift
        if self.weights is not None:
            rows *= np.sqrt(self.weights)[:, None]
        return rows

    def with_lighter(self, other: Summary) -> Summary:
        if not isinstance(other, RowSummary):
            return super().with_lighter(other)
        fields, pull, gap = self.pooled(other)
        weights = [one.weights for one in (self, other) if one.weights is not None]
        merged = replace(
            self,
            **fields,
            parts=self.parts + other.parts,
            weights=np.concatenate(weights) if weights else None,
            diagonal=self.diagonal + other.diagonal + pull * gap,
        )
        return merged if merged.n < len(self.origin) - 1 else merged.as_matrix()

    def take(self, columns: Ints) -> RowSummary:
        parts = tuple(part.take(columns, axis=1) for part in self.parts)
        return replace(
            self, **self.vectors_of(columns), parts=parts, diagonal=self.squares[columns]
        )

    def in_float64(self) -> RowSummary:
        return replace(self, turns_precise=False)

    @property
    def squares(self) -> Floats:
        return self.diagonal

    def scatter(self, contrasts: Floats) -> Floats:
        used = np.flatnonzero(contrasts.any(axis=0))
        values = self.take(used).centred_rows() @ contrasts[:, used].T
        return np.asarray(np.einsum("ij,ij->j", values, values))


@frozen
class LevelSummary(Summary):
    rest: CrossProducts  # of the other columns
    places: Ints  # of those among all
    dummies: Ints  # the place of each level's column
    level_weights: Real
    level_sums: Real  # levels x other columns, about their origin

    @classmethod
    def of(
        cls, rest: CrossProducts, places: Ints, dummies: Ints, weights: Real, sums: Real
    ) -> LevelSummary:
        def whole(others: Real, own: Real) -> Real:
            values = zeros_as(others, len(places) + len(dummies))
            values[places], values[dummies] = others, own
            return values

        return cls(
            n=rest.n,
            weight=rest.weight,
            log_weight=rest.log_weight,
            origin=whole(rest.origin, 0.0),
            mean=whole(rest.mean, weights / rest.weight),
            magnitude=whole(rest.magnitude, rounded(weights)),
            rest=rest,
            places=places,
            dummies=dummies,
            level_weights=weights,
            level_sums=sums,
        )

    @property
    def _across(self) -> Real:
        """The centred cross-products of the levels' columns with the others."""
        return self.level_sums - self.level_weights[:, None] * self.rest.mean[None, :]

    def as_matrix(self) -> CrossProducts:
        diagonal = (self.dummies, self.dummies)
        matrix = _bordered(self.rest, self.places, self.dummies, self._across, self.mean)
        matrix[diagonal] = matrix[diagonal] + self.level_weights
        fields = (self.n, self.weight, self.log_weight, self.origin, self.mean, self.magnitude)
        return CrossProducts(*fields, matrix)

    def with_lighter(self, other: Summary) -> Summary:
        if not isinstance(other, LevelSummary):
            return super().with_lighter(other)
        rest = self.rest.with_lighter(other.rest)
        sums = self._sums_about(rest.origin) + other._sums_about(rest.origin)
        weights = self.level_weights + other.level_weights
        return self.of(rest, self.places, self.dummies, weights, sums)

    def _sums_about(self, origin: Floats) -> Real:
        own = Doubled(self.rest.origin) if self.precise else self.rest.origin
        return self.level_sums + self.level_weights[:, None] * (own - origin)[None, :]

    def take(self, columns: Ints) -> Summary:
        index = np.empty(len(self.origin), dtype=np.intp)
        index[self.places], index[self.dummies] = range(len(self.places)), range(len(self.dummies))
        own = np.isin(columns, self.dummies)
        others, levels = index[columns[~own]], index[columns[own]]
        rest = self.rest.take(others)
        if not own.any():
            return rest
        weights, sums = self.level_weights[levels], self.level_sums[np.ix_(levels, others)]
        return self.of(rest, np.flatnonzero(~own), np.flatnonzero(own), weights, sums)

    def in_float64(self) -> LevelSummary:
        weights, sums = rounded(self.level_weights), rounded(self.level_sums)
        return self.of(self.rest.in_float64(), self.places, self.dummies, weights, sums)

    @property
    def squares(self) -> Floats:
        squares, weights = np.empty(len(self.origin)), self.level_weights
        squares[self.places] = self.rest.squares
        squares[self.dummies] = rounded(weights - weights * self.mean[self.dummies])
        return squares

    def scatter(self, contrasts: Floats) -> Floats:
        plain = self.in_float64()
        own, others = contrasts[:, self.dummies], contrasts[:, self.places]
        mean = own @ plain.level_weights
        within = own**2 @ plain.level_weights - mean * mean / plain.weight
        across = np.einsum("ij,ij->i", own @ plain._across, others)
        return np.asarray(plain.rest.scatter(others) + 2 * across + within)

    def times(self, contrast: Floats) -> Real:
        """products @ contrast, with all the digits that the summary has."""
        own, others, across = contrast[self.dummies], contrast[self.places], self._across
        weighted, found = self.level_weights * own, zeros_as(self.mean, len(contrast))
        within = weighted - self.mean[self.dummies] * weighted.sum(0)
        found[self.dummies] = (across * others).sum(1) + within
        found[self.places] = (self.rest.matrix * others).sum(1) + (across * own[:, None]).sum(0)
        return found

    def exact_scatter(self, contrast: Floats) -> Real:
        return (self.times(contrast) * contrast).sum(0)

    def condensed(self) -> Condensed:
        """With a few scores in place of the levels' columns."""
        weights, count = rounded(self.level_weights), len(self.places)
        seen, scores = weights > 0, np.zeros((len(weights), count))
        roots = np.sqrt(weights[seen, None])
        basis = np.linalg.qr(rounded(self.level_sums)[seen] / roots).Q
        scores = scores[:, : basis.shape[1]]
        scores[seen] = basis / roots

        def summed(values: Real) -> Real:
            if self.precise:
                return inner_products(Doubled(scores.T), values.T)
            return scores.T @ values

        columns = np.sort(np.append(self.places, self.dummies[: scores.shape[1]]))
        places = np.searchsorted(columns, self.places)
        own = np.searchsorted(columns, self.dummies[: scores.shape[1]])
        mean, magnitude = self.mean[columns], self.magnitude[columns]
        mean[own], magnitude[own] = summed(self.level_weights[:, None])[:, 0] / self.weight, 1.0
        matrix = _bordered(self.rest, places, own, summed(self._across), mean)
        square = np.ix_(own, own)
        matrix[square] = matrix[square] + summed(self.level_weights[:, None] * scores)
        fields = (self.n, self.weight, self.log_weight, self.origin[columns], mean, magnitude)
        hidden = int(seen.sum()) - len(own)
        return Condensed(CrossProducts(*fields, matrix), columns, self.dummies, scores, hidden)


@frozen
class Condensed:
    """A few columns, each a score per level, that stand in for a factor's thousands.

    They span the levels' means of all other columns and of the response. The rest of the factor's
    span is orthogonal to everything, so it adds rank to a model and changes no sum of squares.
    """

    summary: CrossProducts
    columns: Ints  # where its columns stood; the scores have the places of the first levels
    dummies: Ints
    scores: Floats  # levels x scores
    hidden_rank: int

    def restored(self, coefficients: Floats, origin: Floats) -> tuple[Floats, Floats]:
        """Coefficients and their origin, for the columns that were condensed."""
        width = len(self.columns) + len(self.dummies) - self.scores.shape[1]
        values, shifts = np.zeros(width - 1), np.zeros(width)
        values[self.columns[:-1]], shifts[self.columns] = coefficients, origin
        own = self.dummies[: self.scores.shape[1]]
        values[0] -= values[own] @ shifts[own]
        values[self.dummies], shifts[own] = self.scores @ values[own], 0.0
        return values, shifts


def _bordered(rest: CrossProducts, places: Ints, own: Ints, across: Real, mean: Real) -> Real:
    """Centred cross-products, but for the factor's own raw ones, which are still to be added."""
    matrix = (mean * -rest.weight)[:, None] * mean[None, :]
    matrix[np.ix_(places, places)] = rest.matrix
    matrix[np.ix_(own, places)], matrix[np.ix_(places, own)] = across, across.T
    return matrix


def summarize(
    block: Block,
    response: Floats,
    weights: Floats | None,
    rows: Ints | None = None,
    *,
    precise: bool = False,
    parts: float = 1,
) -> Summary:
    """The summary of `rows` of the block, or of all of it. There must be at least one.

    `parts` is about how many such summaries will be merged into one.
    """
    count = block.size if rows is None else len(rows)
    if factor := _wide_factor(block):
        places = np.delete(np.arange(block.width + 1), factor.positions)
        others = block.take(places[:-1])
        rest = cross_products(others, response, weights, rows, precise=precise)
        sums = level_sums(factor, others, response, weights, rows, rest)
        return LevelSummary.of(rest, places, factor.positions, sums[:, 0], sums)
    # Rows that a merge is sure to multiply out are multiplied here, where all cores share the work.
    if block.width >= WIDE and count * min(parts, _MOST_GROWTH) < block.width:
        picks = slice(0, count) if rows is None else rows
        values = np.empty((count, block.width + 1))
        values[:, :-1], values[:, -1] = block.matrix(picks), response[picks]
        return RowSummary.of(values, None if weights is None else weights[picks], precise=precise)
    return cross_products(block, response, weights, rows, precise=precise)


def _wide_factor(block: Block) -> Grouped | None:
    """The dummy columns of one term, if they are most of all the columns."""
    least = max(WIDE, 2 * block.width / 3)
    return next((g for g in block.grouped if g.values is None and len(g.positions) >= least), None)
