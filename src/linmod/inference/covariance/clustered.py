"""Errors that allow for correlation within clusters, as sandwich::vcovCL gives them.

In two ways, the covariance is that by the first column, plus that by the second, less that by both
together (Cameron, Gelbach and Miller, 2011).
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from linmod.arrays import Floats, Ints, Mask
from linmod.design.design import Design
from linmod.design.keys import Keys
from linmod.errors import LinmodError, quoted
from linmod.estimators.f_test import too_few_clusters
from linmod.estimators.inference import RobustErrors
from linmod.estimators.leverage import RowFits
from linmod.estimators.model import LinearModel
from linmod.formula.nodes import Name
from linmod.frozen import frozen
from linmod.inference.covariance.sandwich import Covariance, Meat, Sizes, root_of_meat, score_rows
from linmod.linalg.factor import triangle_of
from linmod.merging import Pile

_GLANCED = 2048  # rows
_MOST_APART = 1e-6


class ClusterSums(NamedTuple):
    labels: list[pl.Series]  # a cluster has a value in each
    sums: Floats  # a column per cluster; in a piece, a cluster may have several


def numbered(labels: Sequence[pl.Series]) -> tuple[list[pl.Series], Ints]:
    """The combinations of labels that there are, and the number of each row's."""
    keys, codes = Keys.of(labels[0])
    found = [keys.values]
    for other in labels[1:]:
        more, own = Keys.of(other)
        keys, codes = Keys.of(pl.Series(codes * len(more) + own))
        left, right = np.divmod(keys.values.to_numpy(), len(more))
        found = [*(one.gather(left) for one in found), more.values.gather(right)]
    return found, codes


def added(pieces: Sequence[ClusterSums]) -> ClusterSums:
    """With one column for each cluster, in the labels' order."""
    labels = [pl.concat(one, rechunk=True) for one in zip(*(p.labels for p in pieces), strict=True)]
    found, codes = numbered(labels)
    sums = np.empty((len(pieces[0].sums), count := len(found[0])))
    values = np.empty(len(codes))
    for at, row in enumerate(sums):
        np.concatenate([piece.sums[at] for piece in pieces], out=values)
        row[:] = np.bincount(codes, values, count)
    return ClusterSums(found, sums)


def cluster_sums(columns: Sequence[str], fits: RowFits) -> ClusterSums:
    """Rows that seldom share a cluster stay apart, since adding them now would save nothing."""
    effects = zip(fits.encoded.design.absorbed.effects, fits.encoded.levels, strict=True)
    known = {one.node: pl.Series(codes) for one, codes in effects}  # quicker than their labels
    labels = [known.get(Name(name), fits.batch.frame.get_column(name)) for name in columns]
    values = score_rows(fits)
    if not (counted := ~fits.encoded.alone).all():
        labels, values = [one.filter(counted) for one in labels], values.compress(counted, axis=1)
    first = pl.DataFrame({str(at): one.head(_GLANCED) for at, one in enumerate(labels)})
    piece = ClusterSums(labels, values)
    return piece if 2 * first.n_unique() >= first.height else added([piece])


def count_of(column: str, total: ClusterSums) -> int:
    if (count := total.sums.shape[1]) < 2:
        raise LinmodError(
            f"Clustered errors need two clusters or more, and {quoted(column)} has one value."
        )
    return int(count)


def correction(count: int, sizes: Sizes) -> float:
    """G / (G - 1) times (n - 1) / (n - p). As in fixest, p leaves out effects within clusters."""
    df = max(sizes.df + sizes.absorbed.df_in_clusters, 1)
    return count / max(count - 1, 1) * (sizes.n - 1) / df


def _meat(sums: Sequence[Floats], counts: Sequence[int], sizes: Sizes) -> tuple[Floats, int]:
    """By one column; or by the first, the second and both.

    Each is corrected by its own count, as in sandwich; with absorbed effects by the least, as in
    fixest.
    """
    least = min(counts)
    first, *others = (
        own @ own.T * correction(least if sizes.absorbed else count, sizes)
        for own, count in zip(sums, counts, strict=True)
    )
    return first + others[0] - others[1] if others else first, least - 1


def _repaired(model: LinearModel, meat: Floats) -> Floats:
    """Sets the negative eigenvalues of the coefficients' covariance to zero, as fixest does.

    Where their sizes lie too far apart for that, `root_of_meat` does the same to the meat.
    """
    own = slice(int(bool(model.design.absorbed)), None)
    loadings = model.inference.covariance_root[model.estimated][own, own]
    sizes = np.linalg.norm(loadings, axis=1)
    if not sizes.min() > _MOST_APART * sizes.max():
        return meat
    values, vectors = np.linalg.eigh(loadings @ meat[own, own] @ loadings.T)
    added, whole = np.linalg.solve(loadings, vectors * np.sqrt(np.maximum(-values, 0))), meat.copy()
    whole[own, own] += added @ added.T
    return whole


@frozen
class Clustered(Covariance):
    columns: tuple[str, ...]  # one or two

    def can_test(self, columns: int, df: int) -> bool:
        return not too_few_clusters(columns, df, len(self.columns) > 1)

    def meat(self, design: Design, keys: pl.DataFrame, alone: Mask) -> Meat:
        labels = keys.get_columns()
        ways = [numbered(way) for way in [[one] for one in labels] + [labels] * (len(labels) > 1)]
        counts = [len(np.unique(codes[~alone])) for _, codes in ways]

        def of(scores: Floats, sizes: Sizes) -> tuple[Floats, int]:
            sums: list[Any] = [
                np.reshape([np.bincount(codes, row) for row in scores], (-1, len(found[0])))
                for found, codes in ways
            ]
            return _meat(sums, counts, sizes)

        return of

    def tally(self, fits: RowFits) -> Pile[ClusterSums]:
        return Pile(added, attrgetter("sums.size"), (cluster_sums(self.columns, fits),))

    def merge(self, left: Pile[ClusterSums], right: Pile[ClusterSums]) -> Pile[ClusterSums]:
        return left.merge(right)

    def errors(self, model: LinearModel, total: Pile[ClusterSums]) -> RobustErrors:
        cells, sizes, (first, *second) = total.total(), Sizes.of(model), self.columns
        if not second:  # the triangle of the sums keeps the digits that their products would lose
            count = count_of(first, cells)
            root = triangle_of(cells.sums.T).T * np.sqrt(correction(count, sizes))
            return RobustErrors("cluster", np.ascontiguousarray(root), count - 1, first, count)
        ways = [added([ClusterSums([labels], cells.sums)]) for labels in cells.labels]
        counts = [*map(count_of, self.columns, ways), cells.sums.shape[1]]
        meat, df = _meat([one.sums for one in (*ways, cells)], counts, sizes)
        if sizes.absorbed:
            meat[0] = meat[:, 0] = 0.0
        values = np.linalg.eigvalsh(meat)
        negative = bool(len(values) and values[0] < -1e-10 * values[-1])
        return RobustErrors(
            "cluster",
            root_of_meat(_repaired(model, meat) if negative else meat),
            df,
            first,
            counts[0],
            second_cluster=second[0],
            second_clusters=counts[1],
            repaired=negative,
        )
