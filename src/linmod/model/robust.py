"""Sandwich standard errors, summed in orthonormal coordinates where conditioning costs nothing."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from linmod.arrays import Floats
from linmod.design import Design, encode
from linmod.design.expressions import Evaluator
from linmod.errors import LinmodError, quoted
from linmod.formula.nodes import Name
from linmod.linalg import Solution
from linmod.linalg.factor import triangle_of
from linmod.model.fit import Robust
from linmod.tables import Batch, Table

PINNED = 1 - 1e-8  # a leverage above this is 1: the fit passes through the row, whatever its value
_NAMED_ROWS = 5


@dataclass(frozen=True)
class _Scores:
    """Rows of `matrix` whose cross-products are the meat: a triangle, or a sum per cluster."""

    matrix: Floats
    labels: pl.Series | None
    pinned: tuple[str, ...]
    n_pinned: int

    def merge(self, other: _Scores) -> _Scores:
        labels = None
        if self.labels is not None and other.labels is not None:
            labels = pl.concat([self.labels, other.labels])
        matrix, labels = _reduced(np.vstack([self.matrix, other.matrix]), labels)
        pinned = (self.pinned + other.pinned)[:_NAMED_ROWS]
        return _Scores(matrix, labels, pinned, self.n_pinned + other.n_pinned)


def _reduced(matrix: Floats, labels: pl.Series | None) -> tuple[Floats, pl.Series | None]:
    if labels is None:
        return triangle_of(matrix), None
    order = labels.arg_sort()
    labels = labels.gather(order)
    starts = labels.is_first_distinct().arg_true()
    sums = np.add.reduceat(matrix[order.to_numpy()], starts.to_numpy().astype(np.intp))
    return sums, labels.gather(starts)


def _root(meat: Floats) -> Floats:
    values, vectors = np.linalg.eigh(meat)
    return np.asarray((vectors * np.sqrt(np.maximum(values, 0))).T)


def robust_errors(
    design: Design, solution: Solution, table: Table, kind: str, cluster: str | None
) -> Robust:
    n, rank = table.height, solution.rank
    variance = solution.rss / max(n - rank, 1)
    task = partial(_scores, design, solution, kind, cluster, variance)
    scores = table.reduce(task, _Scores.merge, "Robust errors")
    clusters, correction = None, n / max(n - rank, 1) if kind == "HC1" else 1.0
    if cluster:
        clusters = len(scores.matrix)
        if clusters < 2:
            raise LinmodError(
                f"Clustered errors need two clusters or more, and {quoted(cluster)} has one value."
            )
        correction = clusters / (clusters - 1) * (n - 1) / max(n - rank, 1)
    root = triangle_of(scores.matrix).T * np.sqrt(correction * bool(solution.rss))
    kind = "cluster" if cluster else kind
    root = np.ascontiguousarray(root)
    return Robust(kind, root, cluster, clusters, scores.pinned, scores.n_pinned)


def _scores(
    design: Design,
    solution: Solution,
    kind: str,
    cluster: str | None,
    variance: float,
    batch: Batch,
) -> _Scores:
    encoded = encode(design, batch)
    weights = np.ones(batch.size) if encoded.weights is None else encoded.weights
    residuals = solution.fitted(encoded.block, encoded.response)[1]
    labels = Evaluator(batch, design.kinds, {}).label(Name(cluster)) if cluster else None
    meat, sums, pinned = np.zeros((solution.rank, solution.rank)), [], []
    for rows, white in solution.whitened(encoded.block):
        leverage = weights[rows] * np.einsum("ij,ij->i", white, white)
        scale = weights[rows] * residuals[rows]
        stuck = leverage > PINNED
        pinned += (rows.start + np.flatnonzero(stuck)).tolist()
        if labels is not None:
            sums.append(_reduced(white * scale[:, None], labels[rows]))
            continue
        if kind in ("HC2", "HC3"):
            # 0 / 0 at a leverage of 1. Such a row tells nothing of its own variance, so it is
            # given the others'; a variance of zero would claim that its effect is known exactly.
            scale /= (1 - leverage) ** (0.5 if kind == "HC2" else 1)
            scale[stuck] = np.sqrt(variance * weights[rows][stuck])
        white *= scale[:, None]
        meat += white.T @ white
    named = tuple(map(batch.where, pinned[:_NAMED_ROWS]))
    if labels is None:
        return _Scores(_root(meat), None, named, len(pinned))
    found = pl.concat([names for _, names in sums if names is not None])
    return _Scores(*_reduced(np.vstack([matrix for matrix, _ in sums]), found), named, len(pinned))
