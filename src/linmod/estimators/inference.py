"""The covariance of a model's coefficients, and all that follows from it and from its bread.

It is worked in orthonormal coordinates, where the bread is the identity and bad conditioning costs
no digits.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linmod.arrays import Floats
from linmod.design.design import Design
from linmod.design.encoding import Encoded
from linmod.errors import LinmodError, counted
from linmod.frozen import frozen
from linmod.linalg.factor import triangle_of, upper_times
from linmod.linalg.solution import Solution
from linmod.linalg.sparse import Sparse, is_sparse
from linmod.linalg.subset import Root, Subset

# A robust error this far below the classical one is rounding: its residuals sum to zero by
# construction, as in a cluster that has a coefficient of its own.
CANCELLED = 1e-7


@frozen
class RobustErrors:
    kind: str  # HC0 to HC3, "HAC" or "cluster"
    root: Floats  # root @ root.T is the covariance of the effects
    df: int  # of t, and of F's denominator
    cluster: str | None = None
    clusters: int | None = None
    pinned: tuple[str, ...] = ()  # some of the rows of leverage 1
    n_pinned: int = 0
    second_cluster: str | None = None
    second_clusters: int | None = None
    repaired: bool = False  # whether the two-way matrix had a negative variance, set to zero
    lags: int | None = None  # of HAC

    @property
    def cluster_columns(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.cluster, self.second_cluster]))

    @property
    def description(self) -> str:
        """Follows "The standard errors are"."""
        if self.cluster:
            return f"clustered by {' and '.join(self.cluster_columns)}"
        if self.lags is not None:
            return f"Newey-West with {counted(self.lags, 'lag')}"
        return f"robust ({self.kind})"


class OrthogonalEffects(NamedTuple):
    """As in R: the response along orthonormal directions that some of the model's columns span."""

    values: Floats
    root: Floats | None  # of their robust covariance; classical errors make them independent

    @property
    def sum_of_squares(self) -> float:
        return float(self.values @ self.values)


@frozen
class Inference:
    design: Design
    bread: Solution  # whose triangle is the root of the weighted cross-products
    sigma: float
    robust: RobustErrors | None

    @property
    def knows_leverages(self) -> bool:
        """Whether leverages are exact. Beside several absorbed effects they are only near."""
        return len(self.design.terms.absorbed) < 2

    @cached_property
    def covariance_root(self) -> Floats:
        """Times its transpose, the covariance of the estimates."""
        loadings = self.bread.loadings
        return upper_times(loadings, self.robust.root) if self.robust else loadings * self.sigma

    def completed(self, root: Floats) -> Floats:
        """Residuals sum to zero in each absorbed level, so say nothing of the constant's error."""
        if not self.design.absorbed:
            return root
        apart, slopes = np.zeros((self.bread.rank, self.bread.rank)), triangle_of(root[1:].T).T
        apart[0, 0], apart[1:, 1 : 1 + slopes.shape[1]] = np.nan_to_num(self.sigma), slopes
        return apart

    @cached_property
    def std_errors(self) -> Floats:
        classical = np.asarray(self.sigma * np.sqrt(self.bread.variances))
        if not (self.robust and self.bread.rss):
            return classical
        robust = np.linalg.norm(self.covariance_root, axis=1)
        return np.where(robust >= CANCELLED * classical, robust, np.nan)

    @property
    def slope_effects(self) -> OrthogonalEffects:
        return self.sequential_effects(range(1, self.design.width))

    def sequential_effects(self, span: range) -> OrthogonalEffects:
        """Of some columns after those before them."""
        rows = slice(*np.searchsorted(self.bread.kept, [span.start, span.stop]))
        effects = self.bread.effects[rows]
        return OrthogonalEffects(effects, self.robust.root[rows] if self.robust else None)

    def partial_effects(self, columns: Sequence[int]) -> OrthogonalEffects:
        """Of some columns after all the others."""
        solution = self.bread
        if len(solution.aliased):
            basis = self._subset.lost_space(columns)
            values = self._subset.effects(basis)
        elif len(columns) == 1 and not self.robust:
            own = list(columns)
            return OrthogonalEffects(
                solution.estimates[own] / np.sqrt(solution.variances[own]), None
            )
        else:
            basis = solution.own_space(columns)
            values = solution.effects @ basis
        return OrthogonalEffects(
            values, basis.T @ self.robust.root[: len(basis)] if self.robust else None
        )

    @cached_property
    def _subset(self) -> Subset:
        columns = range(not self.design.intercept, self.design.width)
        return Subset(Root.of_solution(self.bread), columns)

    def hat_rows(self, rows: Encoded) -> Iterator[tuple[slice, Floats]]:
        """Rows whose products with each other are the entries of the hat matrix, some at a time."""
        for some, white in self.bread.whitened(rows.block):
            yield some, white if rows.weights is None else white * rows.root_weights[some, None]

    def hat_columns(self, rows: Encoded, others: Floats) -> Iterator[tuple[slice, Floats]]:
        """`hat_rows` times a matrix."""
        solution = self.bread
        matrix = solution.inverse_cholesky @ others
        for some, entries in rows.block.project(matrix, solution.origin[:-1]):
            yield some, entries * rows.root_weights[some, None]

    def sparse_for(self, rows: Encoded) -> Sparse | None:
        """The quicker way for a wide factor, where it is exact enough."""
        return self.sparse if is_sparse(rows.block) else None

    @cached_property
    def sparse(self) -> Sparse | None:
        return Sparse.of(self.bread)

    def leverage(self, rows: Encoded, hat_rows: Floats | None = None) -> Floats:
        """`leverage.over_rows` keeps more digits of those that are nearly 1."""
        if hat_rows is not None:
            values: Floats = np.einsum("ij,ij->i", hat_rows, hat_rows)
        elif sparse := self.sparse_for(rows):
            values = sparse.squares(rows.block) * rows.root_weights**2
        else:
            values = np.empty(rows.block.size)
            for some, white in self.hat_rows(rows):
                values[some] = np.einsum("ij,ij->i", white, white)
        values += rows.effect_leverage
        if not self.knows_leverages:  # then it is only near, and must not pass for 1
            np.minimum(values, 0.99, out=values)
        values[rows.alone] = 1.0
        return values

    @property
    def knows_level_errors(self) -> bool:
        """Whether it has the standard errors of single levels of absorbed effects."""
        return len(self.design.terms.absorbed) == 1 and not self.robust

    def require_leverages(self, what: str, remedy: str) -> None:
        if not self.knows_leverages:
            raise LinmodError(
                f"{what} needs each row's exact leverage, which is known for one absorbed effect "
                f"only. {remedy}"
            )

    def on_errors(self, loadings: Floats) -> Floats:
        """Turn loadings on the effects into those on independent errors whose variance is 1."""
        return np.asarray(loadings @ self.robust.root if self.robust else loadings * self.sigma)

    def fit_variances(self, rows: Encoded) -> Floats:
        """Of each row's fitted value, by the model's kind of errors."""
        variances = np.empty(rows.block.size)
        for some, white in self.bread.whitened(rows.block):
            scaled = self.on_errors(white)
            variances[some] = np.einsum("ij,ij->i", scaled, scaled)
        return variances + self.sigma**2 * self.design.absorbed.variances(rows.levels)
