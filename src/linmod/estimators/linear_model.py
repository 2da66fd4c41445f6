"""A fitted model. It answers for its coefficients, their covariance and any row's leverage."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from linmod.arrays import Floats, Ints, Mask
from linmod.design import Design, Encoded
from linmod.errors import LinmodError
from linmod.estimators import criteria
from linmod.estimators.link import Link
from linmod.estimators.penalty import Penalty
from linmod.estimators.robust_errors import CANCELLED, RobustErrors
from linmod.estimators.search import Search
from linmod.linalg import PenalizedSolution, Root, Solution, Subset
from linmod.linalg.factor import RANK_MARGIN, upper_times
from linmod.linalg.sparse import Sparse, is_sparse
from linmod.transforms.response_scale import ResponseScale


class Effects(NamedTuple):
    """As in R: the response along orthonormal directions that some of the model's columns span."""

    values: Floats
    root: Floats | None  # of their robust covariance; classical errors make them independent

    @property
    def sum_of_squares(self) -> float:
        return float(self.values @ self.values)


@dataclass(frozen=True)
class LinearModel:
    design: Design
    solution: Solution | PenalizedSolution  # for this package and the model file alone
    n: int
    log_weight: float  # the sum of the weights' logarithms
    robust: RobustErrors | None = None
    search: Search | None = None
    smearing: tuple[float, float] | None = None  # the residuals' means that undo a log or a root
    penalty: Penalty | None = None  # None for least squares
    link: Link | None = None  # the coefficients are on its scale, and all else in the response's

    inverse_weight: float | None = None  # the mean over the rows, where they have weights

    @property
    def usual_weight(self) -> float:
        """That of a row with the training rows' mean variance. Older files have only the logs."""
        return (
            1 / self.inverse_weight if self.inverse_weight else math.exp(self.log_weight / self.n)
        )

    def require_least_squares(self, what: str) -> None:
        """`what` begins the refusal, as in "anova" or "A confidence interval"."""
        if self.penalty:
            way = "the formula without a penalty"
            if self.penalty.per_term:
                way = "its formula by least squares, as in linmod.fit(model.formula, data)"
            raise LinmodError(
                f"{what} needs a least-squares fit. A penalty shrinks the coefficients, so the "
                "usual standard errors, p-values and leverages do not hold. Judge this model by "
                f"its validated error, or fit {way}."
            )

    @property
    def unpenalized(self) -> Solution:
        """The solution, for all that only least squares can answer."""
        self.require_least_squares("This")
        assert isinstance(self.solution, Solution)
        return self.solution

    @property
    def portable(self) -> LinearModel:
        """Without what a subclass adds, and so small enough to send to workers."""
        if type(self) is LinearModel:
            return self
        return LinearModel(*(getattr(self, field.name) for field in fields(LinearModel)))

    def with_mean_squares(self, residual: float, total: float) -> Self:
        """For a model with a link: only its rows can tell these in the response's own units."""
        solution = self.solution
        assert isinstance(solution, PenalizedSolution)
        lengths = np.append(solution.lengths[:-1], math.sqrt(total * solution.weight))
        solution = replace(solution, rss=residual * solution.weight, lengths=lengths)
        return replace(self, solution=solution)

    # Sizes, and the figures of R's summary

    @property
    def rank(self) -> int:
        return self.solution.rank

    @property
    def effective_rank(self) -> float:
        """A penalty makes each coefficient count for less than one."""
        return self.solution.df if isinstance(self.solution, PenalizedSolution) else self.rank

    @property
    def total_weight(self) -> float:
        return self.solution.weight

    @property
    def df_model(self) -> int:
        return self.rank - self.design.intercept

    @property
    def parameters(self) -> int:
        """With the absorbed effects."""
        return self.rank + self.design.absorbed_df

    @property
    def df_residual(self) -> int:
        return max(self.n - self.parameters, 0)

    @property
    def n_informative(self) -> int:
        """A row that is alone in an absorbed level says nothing of the coefficients."""
        return self.n - (self.design.absorbed.n_alone if self.design.absorbed else 0)

    @property
    def cluster_correction(self) -> float:
        """(n - 1) / (n - p). As in fixest, p leaves out the effects that lie within clusters."""
        spared = self.design.absorbed.df_in_clusters if self.design.absorbed else 0
        return (self.n_informative - 1) / max(self.df_residual + spared, 1)

    @property
    def df_tests(self) -> int:
        """The degrees of freedom of t and of F's denominator."""
        return self.robust.df if self.robust else self.df_residual

    @property
    def rss(self) -> float:
        """Exactly 0 where the residuals are rounding noise."""
        return self.solution.rss

    @property
    def residual_noise(self) -> float:
        """The length of a residual that rounding alone could explain."""
        return self.solution.residual_noise

    @property
    def sigma(self) -> float:
        return math.sqrt(self.rss / self.df_residual) if self.df_residual else math.nan

    @cached_property
    def total_squares(self) -> float:
        """About the mean, or without an intercept about zero. Exactly 0 if that is noise."""
        if isinstance(self.solution, PenalizedSolution):
            return float(self.solution.lengths[-1] ** 2)
        total = self.slope_effects.sum_of_squares + self.rss
        return total if total > (RANK_MARGIN * self.solution.noise[-1]) ** 2 else 0.0

    @property
    def r_squared(self) -> float:
        if absorbed := self.design.absorbed:
            return 1 - self.rss / absorbed.total_squares
        return self.share_explained

    @property
    def within_r_squared(self) -> float:
        return self.share_explained if self.design.absorbed else math.nan

    @property
    def share_explained(self) -> float:
        """By the terms, of what any absorbed effects leave."""
        if self.penalty:
            return 1 - self.rss / (self.total_squares or math.nan)
        return self.slope_effects.sum_of_squares / (self.total_squares or math.nan)

    @property
    def adj_r_squared(self) -> float:
        if self.penalty:
            return math.nan
        design, parameters = self.design, self.n - self.df_residual
        total = design.absorbed.total_squares if design.absorbed else self.total_squares
        return criteria.adj_r_squared(self.rss, total, self.n, parameters, design.intercept)

    @property
    def log_likelihood(self) -> float:
        if self.penalty:
            return math.nan
        return criteria.log_likelihood(self.rss, self.n, self.log_weight)

    @property
    def aic(self) -> float:
        return criteria.aic(self.log_likelihood, self.parameters)

    @property
    def bic(self) -> float:
        return criteria.bic(self.log_likelihood, self.parameters, self.n)

    # Coefficients and their covariance. Column 0 is the constant, with or without an intercept.

    @property
    def first_shown(self) -> int:
        """The first column with a row in the table. Absorbed effects stand in for the intercept."""
        return int(not self.design.intercept or bool(self.design.absorbed))

    @property
    def estimated(self) -> Ints:
        """The columns that have a coefficient."""
        if self.penalty:
            return np.arange(not self.design.intercept, self.design.width)
        return self.unpenalized.kept

    @property
    def aliased(self) -> Ints:
        return self.solution.aliased

    @property
    def estimates(self) -> Floats:
        """0 where aliased."""
        return self.solution.estimates

    @cached_property
    def covariance_root(self) -> Floats:
        """Times its transpose, the covariance of the estimates."""
        loadings = self.unpenalized.loadings
        return upper_times(loadings, self.robust.root) if self.robust else loadings * self.sigma

    @cached_property
    def std_errors(self) -> Floats:
        """NaN under a penalty."""
        if self.penalty:
            return np.full(self.design.width, np.nan)
        classical = np.asarray(self.sigma * np.sqrt(self.unpenalized.variances))
        if not (self.robust and self.rss):
            return classical
        robust = np.linalg.norm(self.covariance_root, axis=1)
        return np.where(robust >= CANCELLED * classical, robust, np.nan)

    # The training columns. Without an intercept they are measured from zero.

    @property
    def means(self) -> Floats:
        """Of the columns and, last, the response."""
        return self.solution.means

    @cached_property
    def column_lengths(self) -> Floats:
        """The root of each column's sum of squares about its mean."""
        if isinstance(self.solution, PenalizedSolution):
            return self.solution.lengths[:-1]
        return np.asarray(np.sqrt(np.einsum("ij,ij->j", self._centred, self._centred)[:-1]))

    @property
    def _centred(self) -> Floats:
        return self.unpenalized.triangle[int(self.design.intercept) :]

    # What groups of columns explain

    @property
    def slope_effects(self) -> Effects:
        """A penalised model has none to test, so its F is undefined."""
        if self.penalty:
            return Effects(np.empty(0), None)
        return self.sequential_effects(range(1, self.design.width))

    def sequential_effects(self, span: range) -> Effects:
        """Of some columns after those before them."""
        rows = slice(*np.searchsorted(self.estimated, [span.start, span.stop]))
        effects = self.unpenalized.effects[rows]
        return Effects(effects, self.robust.root[rows] if self.robust else None)

    def partial_effects(self, columns: Sequence[int]) -> Effects:
        """Of some columns after all the others."""
        solution = self.unpenalized
        if len(solution.aliased):
            basis = self._subset.lost_space(columns)
            values = self._subset.effects(basis)
        elif len(columns) == 1 and not self.robust:
            own = list(columns)
            return Effects(solution.estimates[own] / np.sqrt(solution.variances[own]), None)
        else:
            basis = solution.own_space(columns)
            values = solution.effects @ basis
        return Effects(values, basis.T @ self.robust.root[: len(basis)] if self.robust else None)

    @cached_property
    def _subset(self) -> Subset:
        columns = range(not self.design.intercept, self.design.width)
        return Subset(Root.of_solution(self.unpenalized), columns)

    # Rows

    @cached_property
    def response_scale(self) -> ResponseScale | None:
        return ResponseScale.of(self.design.terms.response)

    def fitted(self, rows: Encoded) -> Floats:
        """On the formula's scale, with any offset."""
        linear = rows.with_offset(self.solution.fitted(rows.block)[0])
        return self.link.mean(linear) if self.link else linear

    def fitted_and_residuals(self, rows: Encoded) -> tuple[Floats, Floats]:
        """The residuals are not weighted, and are free of the fitted values' rounding."""
        if self.link:
            fitted = self.fitted(rows)
            return fitted, rows.response - fitted
        fitted, residuals = self.solution.fitted(rows.block, rows.response)
        return rows.with_offset(fitted), residuals

    def estimable(self, rows: Encoded) -> Mask:
        """Whether each row keeps the relations that held in training, so has one right value."""
        return self.solution.estimable(rows.block)

    def hat_rows(self, rows: Encoded) -> Iterator[tuple[slice, Floats]]:
        """Rows whose products with each other are the entries of the hat matrix, some at a time."""
        for some, white in self.unpenalized.whitened(rows.block):
            yield some, white if rows.weights is None else white * rows.root_weights[some, None]

    def hat_columns(self, rows: Encoded, others: Floats) -> Iterator[tuple[slice, Floats]]:
        """`hat_rows` times a matrix."""
        solution = self.unpenalized
        matrix = solution.inverse_cholesky @ others
        for some, entries in rows.block.project(matrix, solution.origin[:-1]):
            yield some, entries * rows.root_weights[some, None]

    def sparse_for(self, rows: Encoded) -> Sparse | None:
        """The quicker way for a wide factor, where it is exact enough."""
        return self.sparse if is_sparse(rows.block) and not self.penalty else None

    @cached_property
    def sparse(self) -> Sparse | None:
        return Sparse.of(self.unpenalized)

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
        if absorbed := self.design.absorbed:
            own = absorbed.variances(rows.levels)
            values += own if rows.weights is None else own * rows.weights
            if len(absorbed.effects) > 1:  # then it is only near, and must not pass for 1
                np.minimum(values, 0.99, out=values)
            values[absorbed.alone(rows.levels)] = 1.0
        return values

    @property
    def knows_level_errors(self) -> bool:
        """Whether it has the standard errors of single levels of absorbed effects."""
        return len(self.design.terms.absorbed) == 1 and not self.robust

    def require_leverages(self, what: str, remedy: str) -> None:
        if len(self.design.terms.absorbed) > 1:
            raise LinmodError(
                f"{what} needs each row's exact leverage, which is known for one absorbed effect "
                f"only. {remedy}"
            )

    def fit_variances(self, rows: Encoded) -> Floats:
        """Of each row's fitted value, by the model's kind of errors."""
        variances = np.empty(rows.block.size)
        for some, white in self.unpenalized.whitened(rows.block):
            scaled = white @ self.robust.root if self.robust else white * self.sigma
            variances[some] = np.einsum("ij,ij->i", scaled, scaled)
        if absorbed := self.design.absorbed:
            variances += self.sigma**2 * absorbed.variances(rows.levels)
        return variances
