"""What a model keeps of how it was made: its method, its search, and its errors out of fold."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from linmod import combinations, distributions
from linmod.arrays import Floats
from linmod.design.encoding import Encoded, encode
from linmod.estimators.response import Response
from linmod.frozen import frozen
from linmod.io.batch import Batch
from linmod.linalg.doubled import rounded
from linmod.linalg.summary import Summary

if TYPE_CHECKING:
    from linmod.estimators.model import LinearModel
    from linmod.estimators.problem import Problem

_MOST_QUANTILES = 200
Labeller = Callable[[Sequence[tuple[str, int]]], Iterable[str | None]]  # by file and row


@frozen
class ErrorSizes:
    """Quantiles of the size of errors, each measured in the spread at its own prediction.

    A new error is below the k-th smallest of n with probability k / (n + 1), whatever their
    distribution. Without spreads, errors are on the scale on which the terms add up.
    """

    levels: Floats
    sizes: Floats
    predictions: Floats = field(default_factory=lambda: np.empty(0))  # at which spreads are given
    below: Floats = field(default_factory=lambda: np.empty(0))  # for values below the prediction
    above: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, errors: Floats) -> ErrorSizes:
        count = len(errors)
        ranks = np.arange(count)
        if count > _MOST_QUANTILES:  # closer together in the tail, where intervals are asked for
            from_top = (count - 1) * np.linspace(1, 0, _MOST_QUANTILES) ** 3
            ranks = np.unique(count - 1 - from_top.astype(np.intp))
        return cls((ranks + 1) / (count + 1), np.sort(np.abs(errors))[ranks])

    @property
    def follows(self) -> bool:
        """Whether it has spreads, and so is in the units of the predictions."""
        return bool(len(self.predictions))

    def spreads(self, predictions: Floats) -> Floats:
        """A row for below, and one for above."""
        sides = (self.below, self.above)
        return np.array([np.interp(predictions, self.predictions, one) for one in sides])

    def at(self, level: float) -> float:
        """Past the largest error, the tail is taken to fall as a normal one does."""
        if level <= self.levels[-1]:
            return float(np.interp(level, np.append(0.0, self.levels), np.append(0.0, self.sizes)))
        wanted, last = distributions.normal_quantile((1 + np.array([level, self.levels[-1]])) / 2)
        return float(self.sizes[-1] * wanted / last)


@frozen
class Profile:
    """One input of a model of `auto`, as a reader is shown it."""

    name: str
    variable: str  # of the design: the input's own curve or factor, or else one in a product
    share: float  # of the importance of all the inputs
    predictions: Floats  # at each point or level, with the other inputs at their mean effect
    partners: tuple[str, ...]  # the inputs that it interacts with, the strongest first
    points: Floats  # of a number: the ends of its range, and where its curve bends
    density: Floats  # the share of rows at each level, or in equal parts of that range


class WorkingRows(NamedTuple):
    """Some rows as the last step of least squares saw them, for scores and leverages."""

    rows: Encoded  # with that step's columns and weights
    fitted: Floats
    residuals: Floats  # that step's, times the root of its weights
    deviance_residuals: Floats | None = None  # where those are not the same


class Method:
    """How a model's coefficients were found, and so what can be asked of them."""

    name: str
    kind = combinations.REWEIGHTED
    view = "model_view:View"  # in `render`
    has_sums_of_squares = False  # whether its coefficients are those of least squares
    has_leverages = False  # whether `working` gives the rows that its bread was made of
    intervals_from_folds = True  # otherwise from the distribution that it assumes

    interval_note = "Prediction intervals come from out-of-fold errors."
    doubt: str | None = None  # why its tests cannot be relied on
    known_scale = False  # whether sigma is no estimate, so that tests go by z and chi-squared
    response: Response | None = None  # where the method fixes it
    remarks: tuple[str, ...] = ()  # on the fit of a fold. Each follows "2 of the folds".

    # Where the method has them, and they are not the residuals' sums of squares
    deviance = null_deviance = log_likelihood = math.nan
    sigma: float | None = None  # that scales the bread, where it is not the residuals' own
    strength: float | None = None  # of a penalty
    l1_ratio: float | None = None
    candidates: tuple[str, ...] = ()  # the formula's terms, where the model lacks some as zero
    profiles: tuple[Profile, ...] = ()  # the inputs that a reader is shown, by importance
    lists_coefficients = True  # unless they mean little one by one

    @property
    def notes(self) -> tuple[str, ...]:
        return ()

    def working(self, model: LinearModel, batch: Batch) -> WorkingRows:
        rows = encode(model.design, batch)
        fitted, residuals = model.fitted_and_residuals(rows)
        return WorkingRows(rows, fitted, residuals * rows.root_weights)

    def labelled(self, labels_of: Labeller) -> Method:
        """The same, with the labels of any rows that its notes name."""
        return self

    def row_figures(self, residuals: Floats) -> dict[str, Floats]:
        """Further columns for `influence`, from the weighted residuals."""
        return {}

    def refit(self, problem: Problem) -> LinearModel:
        """Fit another design by the same method, for a diagnosis to try."""
        return problem.least_squares()


class OrdinaryLeastSquares(Method):
    name = "Least squares"
    kind, intervals_from_folds = combinations.LEAST_SQUARES, False
    has_sums_of_squares = has_leverages = True


LEAST_SQUARES = OrdinaryLeastSquares()


@frozen
class Reweighting(Method):
    """Least squares, repeated with working weights."""

    name: str  # as it heads the printout, such as "Poisson regression"
    sigma: float  # the root of the dispersion

    @property
    def notes(self) -> tuple[str, ...]:
        return (f"The coefficients are those of {self.name}, not of least squares.",)


@frozen
class Penalty(Method):
    strength: float
    l1_ratio: float
    candidates: tuple[str, ...] = ()

    kind, view = combinations.PENALTY, "penalty_view:PenaltyView"

    @property
    def name(self) -> str:  # type: ignore[override]
        mixed = f"Elastic net (l1_ratio {self.l1_ratio:g})"
        return {1.0: "Lasso", 0.0: "Ridge"}.get(self.l1_ratio, mixed)

    @property
    def notes(self) -> tuple[str, ...]:
        return ("A penalty shrinks the coefficients, so they have no standard errors or p-values.",)


@frozen
class Automatic(Method):
    """The method of `auto` for any table."""

    profiles: tuple[Profile, ...]
    response: Response | None = None

    name, view = "auto", "profile_view:ProfileView"
    l1_ratio, lists_coefficients = 0.0, False

    @property
    def kind(self) -> combinations.ModelKind:  # type: ignore[override]
        kind, outcomes = combinations.AUTO, self.response and self.response.is_probability
        lacks = {"prediction intervals": "An outcome is 0 or 1, and predict gives its probability."}
        return kind._replace(lacks={**kind.lacks, **lacks}) if outcomes else kind  # type: ignore[dict-item]

    @property
    def notes(self) -> tuple[str, ...]:
        return (
            "auto chooses and shrinks the coefficients, so they have no standard errors or "
            "p-values.",
        )


@frozen
class Moments:
    """The training rows' means and spreads, where a solution has only those of a working step."""

    weight: float
    means: Floats  # of the columns and the response; zeros without an intercept
    column_lengths: Floats
    rss: float
    total_squares: float

    @property
    def explained(self) -> float:
        return self.total_squares - self.rss

    @classmethod
    def of(cls, summary: Summary, intercept: bool) -> Moments:
        """The pass over the residuals fills in their squares."""
        lengths = np.sqrt(np.maximum(summary.squares, 0.0)) if intercept else summary.norms
        total = float(lengths[-1] ** 2)
        weight = float(rounded(summary.weight))
        return cls(weight, summary.means * intercept, lengths[:-1], total, total)


class FTest(NamedTuple):
    statistic: float
    df: int
    df_residual: float  # infinite where the scale is known
    p_value: float
    over: str = ""  # the units of the bootstrap that gave the p-value, if one did
    subject: str = "The model"

    @property
    def as_told(self) -> tuple[str, float, str]:
        """Its name, its value and its degrees of freedom. With a known scale it is chi-squared."""
        if self.df_residual == math.inf:
            return "chi-squared", self.statistic * self.df, f"{self.df:,}"
        return "F", self.statistic, f"{self.df:,} and {self.df_residual:,}"


@frozen
class Search:
    """The terms were chosen on the model's own rows, so its p-values flatter it."""

    description: str
    full_test: FTest  # of the model with every term
    p_values: dict[str, float] | None = None  # by term: those that allow for the search
    no_p_values: str = ""  # why there are none
    # Of a new row's error at a weight of 1, allowing for the search. Intervals are no narrower.
    validated_variance: float | None = None
