"""A fitted model, composed of parts. Other code asks what it can do, and never what kind it is."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linmod.arrays import Floats, Ints
from linmod.combinations import Feature
from linmod.design.design import Design
from linmod.design.encoding import Encoded
from linmod.estimators.inference import Inference, RobustErrors
from linmod.estimators.parts import LEAST_SQUARES, ErrorSizes, Method, Moments, Search, WorkingRows
from linmod.estimators.response import LINEAR, Response
from linmod.formula.nodes import Name
from linmod.frozen import frozen
from linmod.io.batch import Batch
from linmod.linalg.block import Block
from linmod.linalg.solution import PenalizedSolution, Solution
from linmod.linalg.summary import Summary


def adj_r_squared(rss: float, total: float, n: int, rank: int, intercept: bool) -> float:
    if not total or n == rank:
        return math.nan
    return 0.0 if rank == intercept else 1 - rss / total * (n - intercept) / (n - rank)


def log_likelihood(rss: float, n: int, log_weight: float) -> float:
    if not rss:
        return math.inf
    return (log_weight - n * (math.log(2 * math.pi) + 1 + math.log(rss / n))) / 2


def aic(log_likelihood: float, rank: int) -> float:
    """As in R, the error variance counts as a parameter."""
    return 2 * (rank + 1) - 2 * log_likelihood


def bic(log_likelihood: float, rank: int, n: int) -> float:
    return math.log(n) * (rank + 1) - 2 * log_likelihood


class Equation(NamedTuple):
    """The sum of the terms is origin[-1] + slopes . (x - origin[:-1]), where x[0] is 1."""

    origin: Floats
    slopes: Floats
    cancellation: float  # the size of the terms over that of the response
    tests: list[tuple[Floats, Floats]]  # that a row must pass to be estimable


@frozen
class LinearModel:
    design: Design
    solution: Solution | PenalizedSolution  # the coefficients
    n: int
    log_weight: float  # the sum of the weights' logarithms
    method: Method = LEAST_SQUARES
    response: Response = LINEAR
    robust: RobustErrors | None = None  # None for classical errors
    out_of_fold: ErrorSizes | None = None  # where prediction intervals come from these
    moments: Moments | None = None  # where the solution's own are not the rows'
    search: Search | None = None
    inverse_weight: float | None = None  # the mean over the rows, where they have weights

    @property
    def portable(self) -> LinearModel:
        """The model without what a subclass adds, which is small enough to send to workers."""
        if type(self) is LinearModel:
            return self
        return LinearModel(*(getattr(self, field.name) for field in fields(LinearModel)))

    @property
    def formula(self) -> str:
        """Its formula, with `.` written out and any transform that was chosen for the response."""
        terms = self.design.terms
        left = terms.response.text if self.response.has_link else self.scale_text
        return left + terms.text.removeprefix(terms.response.text)

    @property
    def scale_text(self) -> str:
        """What the sum of the terms predicts."""
        return self.response.text(self.design.terms.response)

    @property
    def outcome(self) -> str:
        """What a prediction in own units is of, such as "price" or "churned = yes"."""
        node, outcomes = self.design.terms.response, self.design.outcomes
        if scale := self.response.original:
            return scale.column
        if outcomes:
            return f"{node.sources[0]} = {outcomes[1]}"
        return node.name if isinstance(node, Name) else node.text

    @property
    def term_names(self) -> list[str]:
        """The terms' labels; or their columns' names, where the labels mean little to a reader."""
        terms, uses, names = self.design.terms, Counter[str](), []
        if self.method.lists_coefficients:
            return list(terms.labels)
        for term in terms.terms:
            columns = dict.fromkeys(name for text in term for name in terms.variables[text].inputs)
            uses[plain := ":".join(columns)] += 1
            names.append(plain + f" ({uses[plain]})" * (uses[plain] > 1))
        return names

    # What it can do

    def can(self, feature: Feature) -> bool:
        return self.method.kind.can(feature)

    @property
    def has_inference(self) -> bool:
        """Whether the solution's triangle is the bread of a covariance."""
        return self.can("tests")

    @property
    def has_sums_of_squares(self) -> bool:
        return self.method.has_sums_of_squares

    @property
    def has_hat_matrix(self) -> bool:
        """Whether the design's own columns give all of it. Beside absorbed effects they do not."""
        return self.method.has_leverages and not self.design.absorbed

    @property
    def features(self) -> list[Feature]:
        """The features that went into it, which another kind of model would need too."""
        used: dict[Feature, object] = {
            "absorbed effects": self.design.absorbed,
            "robust errors": self.robust,
            "stepwise searches": self.search,
        }
        return [feature for feature, part in used.items() if part]

    @property
    def has_deviance(self) -> bool:
        """Whether nested models can be tested by the fall in `deviance`."""
        return self.has_sums_of_squares or (self.has_inference and self.response.has_link)

    @property
    def has_likelihood(self) -> bool:
        """Whether it has one, and so AIC and BIC. A sum by sampling weights is no likelihood."""
        return self.has_deviance and self.response.has_likelihood and not self.design.sampling

    def require(self, feature: Feature, what: str) -> None:
        """Refuse a feature that it lacks. `what` begins the refusal, as in "anova"."""
        self.method.kind.require(feature, what)

    @cached_property
    def inference(self) -> Inference:
        self.require("tests", "This")
        assert isinstance(self.solution, Solution)
        return Inference(self.design, self.solution, self.sigma, self.robust)

    # Sizes

    @property
    def rank(self) -> int:
        return self.solution.rank

    @property
    def effective_rank(self) -> float:
        """A penalty makes each coefficient count for less than one."""
        return self.solution.df

    @property
    def df_model(self) -> int:
        return self.rank - self.design.intercept

    @property
    def parameters(self) -> int:
        """The count of its coefficients and absorbed effects."""
        return self.rank + self.design.absorbed.df

    @property
    def df_residual(self) -> int:
        return max(self.n - self.parameters, 0)

    @property
    def df_tests(self) -> float:
        """The degrees of freedom of t and of F's denominator. Where infinite, t is z."""
        if self.method.known_scale and not (self.robust and self.robust.cluster):
            return math.inf
        return self.robust.df if self.robust else self.df_residual

    @property
    def has_error_variance(self) -> bool:
        """Whether there is error to test against, which a perfect fit lacks."""
        return bool(self.df_tests == math.inf or (self.df_residual and self.rss and self.sigma))

    # The training rows. Without an intercept, columns are measured from zero.

    @property
    def _moments(self) -> Moments | Solution | PenalizedSolution:
        return self.moments or self.solution

    @property
    def total_weight(self) -> float:
        return self._moments.weight

    @property
    def usual_weight(self) -> float:
        """The weight of a row with the training rows' mean variance. Older files have only logs."""
        if self.design.sampling:
            return 1.0
        if self.inverse_weight:
            return 1 / self.inverse_weight
        return math.exp(self.log_weight / self.n)

    @property
    def means(self) -> Floats:
        """Of the columns and, last, the response."""
        return self._moments.means

    @property
    def has_plain_means(self) -> bool:
        """Whether `means` and `column_lengths` are those of the data's own columns, unweighted."""
        return self.design.intercept and not (self.design.weights or self.design.absorbed)

    @property
    def column_lengths(self) -> Floats:
        """The root of each column's sum of squares about its mean."""
        return self._moments.column_lengths

    @property
    def rss(self) -> float:
        """Exactly 0 where the residuals are rounding noise."""
        return self._moments.rss

    @property
    def deviance(self) -> float:
        """What the method made least, where nested models can be tested by it."""
        return self.rss if self.has_sums_of_squares else self.method.deviance

    @property
    def residual_noise(self) -> float:
        """The length of a residual that rounding alone could explain."""
        return self.solution.residual_noise

    @cached_property
    def total_squares(self) -> float:
        """The sum of squares of what any absorbed effects leave of the response."""
        return self._moments.total_squares

    # The figures of R's summary

    @property
    def sigma(self) -> float:
        if self.method.sigma is not None:
            return self.method.sigma
        return math.sqrt(self.rss / self.df_residual) if self.df_residual else math.nan

    @property
    def residual_error(self) -> float:
        """`sigma`, where that is in the response's units. Under a link it is no residual's size."""
        return math.nan if self.response.has_link else self.sigma

    @property
    def least_variance(self) -> float:
        """A floor on a new row's error variance, as after a search. Infinite if it is unknown."""
        return (self.search and self.search.validated_variance) or 0.0

    @property
    def row_variance(self) -> float:
        """The variance of a row's own error at a weight of 1, as `response.variance` takes it.

        A method's own sigma may leave out the outliers, and a search flatters it.
        """
        if self.response.has_link:
            return 1.0 if self.response.is_probability else self.sigma**2
        plain = self.rss / (self.df_residual or math.nan)
        return max(plain, self.least_variance / (1 + self.parameters / self.n))

    @property
    def share_explained(self) -> float:
        """The share that the terms explain of what any absorbed effects leave."""
        return self._moments.explained / (self.total_squares or math.nan)

    @property
    def r_squared(self) -> float:
        if self.response.has_link:
            return math.nan
        whole = self.design.absorbed.total_squares
        return 1 - self.rss / whole if whole else self.share_explained

    @property
    def within_r_squared(self) -> float:
        return (
            self.share_explained if self.design.absorbed and self.response.is_linear else math.nan
        )

    @property
    def adj_r_squared(self) -> float:
        if not self.has_sums_of_squares:
            return math.nan
        design, parameters = self.design, self.n - self.df_residual
        total = design.absorbed.total_squares or self.total_squares
        return adj_r_squared(self.rss, total, self.n, parameters, design.intercept)

    @property
    def log_likelihood(self) -> float:
        if not self.has_likelihood:
            return math.nan
        if not self.has_sums_of_squares:
            return self.method.log_likelihood
        return log_likelihood(self.rss, self.n, self.log_weight)

    @property
    def aic(self) -> float:
        return aic(self.log_likelihood, self.parameters - self.method.known_scale)

    @property
    def bic(self) -> float:
        return bic(self.log_likelihood, self.parameters - self.method.known_scale, self.n)

    # Coefficients. Column 0 is the constant, with or without an intercept.

    @property
    def first_shown(self) -> int:
        """The first column with a row in the table. Absorbed effects stand in for the intercept."""
        return int(not self.design.intercept or bool(self.design.absorbed))

    @property
    def estimated(self) -> Ints:
        """The columns that have a coefficient."""
        kept = self.solution.kept
        return kept if self.design.intercept else kept[kept > 0]

    @property
    def aliased(self) -> Ints:
        return self.solution.aliased

    @property
    def estimates(self) -> Floats:
        """The coefficients, with 0 for those that are aliased."""
        return self.solution.estimates

    @cached_property
    def equation(self) -> Equation:
        """What a program needs in order to predict without linmod."""
        solution = self.solution
        slopes, spread = solution.shifted.hi, math.sqrt(solution.total_squares) or math.inf
        cancellation = float(np.abs(slopes[1:]) @ solution.column_lengths[1:]) / spread
        return Equation(solution.origin, slopes, cancellation, solution.tests_of_rows())

    @property
    def std_errors(self) -> Floats:
        if not self.has_inference:
            return np.full(self.design.width, np.nan)
        return self.inference.std_errors

    @property
    def p_values_after_search(self) -> dict[str, float] | None:
        """Each term's p-value given the search that chose it, where the search could find those."""
        return (self.search and self.search.p_values) or None

    @property
    def errors_name(self) -> str | None:
        """The kind of its standard errors, if it has any."""
        if not self.has_inference:
            return None
        return self.robust.kind if self.robust else "classical"

    # Rows

    def linear(self, rows: Encoded) -> Floats:
        """The sum of the terms, with any offset."""
        return rows.with_offset(self.solution.fitted(rows.block)[0])

    def linear_of(self, rows: Encoded) -> Floats:
        """The same, for rows that may have been coded for another design."""
        return self.linear(rows.coded_for(self.design))

    def standardized_sum(self, block: Block) -> Floats:
        """The sum of the terms, about its mean and of a size near 1, so that powers keep digits."""
        step = self.solution  # under a link, that of the working response
        size = math.sqrt(step.total_squares / step.weight) or abs(step.means[-1]) or 1.0
        return np.asarray((step.fitted(block)[0] - step.means[-1]) / size)

    def fitted(self, rows: Encoded) -> Floats:
        return self.response.mean(self.linear(rows))

    def fitted_and_residuals(self, rows: Encoded) -> tuple[Floats, Floats]:
        """The residuals are not weighted, and are free of the fitted values' rounding."""
        if not self.response.is_linear:
            assert rows.actual is not None
            fitted = self.fitted(rows)
            return fitted, rows.actual - fitted
        fitted, residuals = self.solution.fitted(rows.block, rows.response)
        return rows.with_offset(fitted), residuals

    def working(self, batch: Batch) -> WorkingRows:
        return self.method.working(self, batch)


def with_coefficients(
    design: Design,
    summary: Summary,
    coefficients: Floats,
    count: int,
    method: Method,
    response: Response,
) -> LinearModel:
    """The model of coefficients that have no covariance, and that count as `count` parameters."""
    solution = PenalizedSolution(
        weight=float(summary.weight),
        means=np.array([0.0, *summary.means[1:-1], summary.means[:-1] @ coefficients]),
        slopes=np.append(0.0, coefficients[1:]),
        lengths=np.sqrt(np.maximum(summary.squares, 0.0)),
        rss=summary.squared_error(coefficients, np.zeros(design.width + 1)),
        df=min(count, summary.n),
    )
    moments = None if response.is_linear else Moments.of(summary, True)
    return LinearModel(
        design, solution, summary.n, summary.log_weight, method, response, moments=moments
    )
