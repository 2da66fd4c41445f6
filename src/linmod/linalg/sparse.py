"""Leverages and sandwiches of rows that are nearly all zeros, as those of a wide factor are.

Orthonormal coordinates would fill such a row. In its own, the cost goes by the entries that are not
zero, but the digits lost go by the square of the condition number: hence `Sparse.of` may decline.
"""

from __future__ import annotations

import numpy as np

from linmod.arrays import Floats
from linmod.frozen import frozen
from linmod.linalg.block import Block
from linmod.linalg.doubled import rounded
from linmod.linalg.solution import Solution
from linmod.linalg.summary import Summary

_LEAST_COLUMNS = 100
_MOST_INFLATION = 1e5  # of a column's variance, which leaves about ten digits
_NULL_PIVOT = 1e-12


def is_sparse(block: Block) -> bool:
    return block.width >= max(_LEAST_COLUMNS, 4 * (len(block.dense) + len(block.grouped)))


@frozen
class Sparse:
    origin: Floats
    inverse_cholesky: Floats
    inverse: Floats  # of the cross-products about the origin

    @classmethod
    def of(cls, solution: Solution) -> Sparse | None:
        root, triangle = solution.inverse_cholesky, solution.triangle[:, :-1]
        inflation = np.einsum("ij,ij->i", root, root) * np.einsum("ij,ij->j", triangle, triangle)
        if not inflation.max() <= _MOST_INFLATION:
            return None
        return cls(solution.origin[:-1], root, root @ root.T)

    def squares(self, block: Block) -> Floats:
        """Each row's squared length in orthonormal coordinates."""
        constant = np.eye(1, block.width)[0]  # takes the origins of the grouped columns on itself
        for group in block.grouped:
            constant[group.positions] = -self.origin[group.positions]
        with_dense = np.vstack([constant @ self.inverse, self.inverse[block.positions]])
        among_dense = np.column_stack([with_dense @ constant, with_dense[:, block.positions]])
        with_dense, squares = np.ascontiguousarray(with_dense.T), np.empty(block.size)
        for rows in block.chunks(max(256, 2**17 // len(among_dense))):
            dense = np.ones((len(among_dense), rows.stop - rows.start))
            for index, position in enumerate(block.positions):
                np.subtract(block.column(index, rows), self.origin[position], out=dense[index + 1])
            entries = []
            for group in block.grouped:
                codes = group.codes[rows]
                values = (codes < len(group.positions)) * 1.0
                values = values if group.values is None else values * group.values[rows]
                entries.append((group.positions.take(codes, mode="clip"), values))
            total = np.einsum("ij,ij->j", among_dense @ dense, dense)
            for columns, values in entries:
                total += 2 * values * np.einsum("ij,ji->i", with_dense[columns], dense)
                for others, more in entries:
                    total += values * more * self.inverse[columns, others]
            squares[rows] = total
        return squares

    def root(self, summary: Summary) -> Floats:
        """Rows whose cross-products are the summary's, about the origin and made orthonormal."""
        from scipy.linalg.blas import dtrmm
        from scipy.linalg.lapack import dpstrf

        gap = (summary.origin[:-1] - self.origin) + rounded(summary.mean)[:-1]
        products = np.outer(gap * rounded(summary.weight), gap)
        products += rounded(summary.products)[:-1, :-1]
        scale = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1.0))
        products /= np.outer(scale, scale)
        factor, pivots, rank, _ = dpstrf(products.T, tol=_NULL_PIVOT, overwrite_a=True)
        factor[rank:] = 0.0
        rows = self.inverse_cholesky[pivots - 1]
        rows *= scale[pivots - 1, None]
        # The transpose of factor @ rows, by the routine for triangles, which needs no copy.
        return np.asarray(dtrmm(1.0, factor, rows.T, side=1, trans_a=1, overwrite_b=True).T[:rank])
