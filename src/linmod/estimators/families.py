"""The distributions that a generalised linear model can assume, each with its link."""

import importlib
import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from linmod import combinations
from linmod.arrays import Floats, Mask
from linmod.design.encoding import Encoded
from linmod.errors import LinmodError
from linmod.estimators.response import Response, Sum
from linmod.formula.nodes import Node
from linmod.frozen import frozen
from linmod.transforms.response import ResponseTransform

_FARTHEST = 300.0  # of a logarithm that a step may try, so that squares of means stay finite
_SUREST = 1e-15  # a probability nearer to 0 or 1 costs no more log loss than this one


def _special() -> Any:
    """SciPy is slow to import, and a job without a family can do without it."""
    return importlib.import_module("scipy.special")


class RowTerms(NamedTuple):
    """Each row's derivatives of the log-likelihood by its sum of terms, at a dispersion of 1."""

    scores: Floats  # the first derivative
    information: Floats  # the expected second derivative, negated
    curvature: Floats  # the second derivative itself, negated
    deviances: Floats


@frozen
class Family(Response, ABC):
    """To add one, write a subclass, list it in `FAMILIES`, and give it a row in `combinations`."""

    counts: bool = False  # whether every training response is a whole number

    title: ClassVar[str]  # such as "Logistic regression"
    in_r: ClassVar[str]  # as `glm` takes it
    kind: ClassVar[combinations.ModelKind]
    link: ClassVar[str]
    known_dispersion: ClassVar[bool] = False

    is_linear, has_link = False, True

    @abstractmethod
    def row_terms(self, actual: Floats, linear: Floats) -> RowTerms: ...

    @abstractmethod
    def faults(self, actual: Floats) -> tuple[Mask, str]:
        """The values that it cannot have, and what follows one of those in a refusal."""

    def check(self, rows: Encoded) -> None:
        faulty, why = self.faults(rows.observed)
        if faulty.any():
            at, name = int(faulty.argmax()), rows.design.terms.response.text
            raise LinmodError(
                f"{name} is {rows.observed[at]:.7g} in {rows.batch.where(at)}, {why}."
            )

    @abstractmethod
    def edges(self, actual: Floats) -> Floats:
        """1 or -1 for a row that fits ever better as its sum rises or falls, and otherwise 0."""

    @abstractmethod
    def constants(self, actual: Floats, weights: Floats) -> Floats:
        """The part of each row's log-likelihood that no model changes."""

    def log_likelihood(self, deviance: float, weight: float, constant: float) -> float:
        """The log-likelihood at this deviance. `weight` and `constant` are sums over the rows."""
        return constant - deviance / 2

    def variance(self, linear: Floats, spread: Floats) -> Floats:
        information = self.row_terms(self.mean(linear), linear).information
        return np.asarray(spread * self.slope(linear) ** 2 / np.maximum(information, 1e-300))

    def ends_of_sum(self, total: Sum, level: float, quantile: float) -> Floats:
        """The interval of one new value that has the sum's mean and variances."""
        mean, shares = np.array([total.mean]), ((1 - level) / 2, (1 + level) / 2)
        with np.errstate(all="ignore"):
            spread = total.own / self.variance(self.linear(mean), np.ones(1))
            return np.ravel(
                [self.quantiles(mean, spread, total.shared / mean**2, p) for p in shares]
            )

    @property
    def transform(self) -> ResponseTransform:
        return ResponseTransform("", 1.0, 0.0)

    def text(self, response: Node) -> str:
        return f"{self.link}({response.text})"

    def apply(self, values: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(np.clip(self.linear(values), -700, 700))

    def undo(self, linear: Floats) -> Floats:
        return self.mean(linear)

    def change(self, value: float, shift: float) -> float:
        return float(self.mean(self.apply(np.array(value)) + shift) - value)


class Binomial(Family):
    """A response of 0 or 1; or a share, whose weight is its count of trials."""

    title, in_r, link, ratio = "Logistic regression", "binomial", "logit", "odds ratio"
    kind, known_dispersion, is_probability = combinations.BINOMIAL, True, True
    with_offset = ""

    def mean(self, linear: Floats) -> Floats:
        return np.asarray(_special().expit(linear))

    def linear(self, predictions: Floats) -> Floats:
        return np.asarray(_special().logit(predictions))

    def slope(self, linear: Floats) -> Floats:
        return self.mean(linear) * self.mean(-linear)

    def row_terms(self, actual: Floats, linear: Floats) -> RowTerms:
        # By the less likely outcome, whose probability keeps all its digits.
        size, signs = np.abs(linear), np.copysign(1.0, linear)
        odds = np.exp(-size)
        likely = 1 / (1 + odds)
        unlikely, share = odds * likely, 0.5 - signs * (actual - 0.5)
        losses = np.log1p(odds) + size * share
        if (actual * (1 - actual)).any():
            losses -= _entropy(actual)
        information = likely * unlikely
        return RowTerms(signs * (unlikely - share), information, information, 2 * losses)

    def faults(self, actual: Floats) -> tuple[Mask, str]:
        return (actual < 0) | (actual > 1), (
            "and a binomial response must lie between 0 and 1. Write a condition such as "
            "I(y > 0), or factor(y) for two codes. For successes out of trials, write I(y / n) "
            'and give weights="n"'
        )

    def edges(self, actual: Floats) -> Floats:
        return np.asarray(np.trunc(2 * actual - 1))

    def constants(self, actual: Floats, weights: Floats) -> Floats:
        if not (actual * (1 - actual)).any():
            return np.zeros(len(actual))
        events = weights * actual
        ways = -np.log1p(weights) - _special().betaln(events + 1, weights - events + 1)
        return np.asarray(ways - weights * _entropy(actual))

    def ends_of_sum(self, total: Sum, level: float, quantile: float) -> Floats:
        reach = quantile * math.sqrt(total.own + total.shared)
        low, high = np.clip([total.mean - reach, total.mean + reach], 0.0, total.count)
        if self.counts:  # and not shares, so that their sum is whole
            return np.array([math.floor(low + 0.5), math.ceil(high - 0.5)], dtype=float)
        return np.array([low, high])

    def losses(self, actual: Floats, predictions: Floats) -> Floats:
        held = np.clip(predictions, _SUREST, 1 - _SUREST)
        return np.asarray(-actual * np.log(held) - (1 - actual) * np.log1p(-held))

    def baseline(self, rows: Encoded) -> tuple[Floats, Floats]:
        return np.zeros(rows.block.size), np.ones(rows.block.size)


def _entropy(shares: Floats) -> Floats:
    return np.asarray(_special().entr(shares) + _special().entr(1 - shares))


class _LogLink(Family):
    link = "log"
    with_offset = "one rate times the exposure in the offset"

    def mean(self, linear: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(linear))

    def linear(self, predictions: Floats) -> Floats:
        return np.asarray(np.log(predictions))

    def slope(self, linear: Floats) -> Floats:
        return self.mean(linear)

    def baseline(self, rows: Encoded) -> tuple[Floats, Floats]:
        zeros = np.zeros(rows.block.size)
        return zeros, self.mean(rows.with_offset(zeros))


def _gamma_quantiles(mean: Floats, relative_variance: Floats, share: float) -> Floats:
    spread = np.maximum(relative_variance, 1e-12)
    return np.asarray(_special().gammaincinv(1 / spread, share) * spread * mean)


class Poisson(_LogLink):
    """The variance is the mean times a dispersion, which is always estimated.

    So this is R's quasipoisson. It suits any amount that is not negative, whole or not.
    """

    title, in_r, ratio = "Poisson regression", "quasipoisson", "rate ratio"
    kind, has_likelihood = combinations.POISSON, False

    def row_terms(self, actual: Floats, linear: Floats) -> RowTerms:
        mean = np.exp(np.clip(linear, -_FARTHEST, _FARTHEST))
        errors = actual - mean
        losses = _special().xlogy(actual, actual / mean) - errors
        if linear.min(initial=0.0) < -_FARTHEST:
            losses += actual * np.maximum(-_FARTHEST - linear, 0.0)
        return RowTerms(errors, mean, mean, 2 * losses)

    def faults(self, actual: Floats) -> tuple[Mask, str]:
        return actual < 0, (
            "and a Poisson response cannot be negative. Correct such rows, or fit by least squares"
        )

    def edges(self, actual: Floats) -> Floats:
        return np.where(actual == 0, -1.0, 0.0)

    def constants(self, actual: Floats, weights: Floats) -> Floats:
        return np.zeros(len(actual))

    def quantiles(self, mean: Floats, spread: Floats, unsure: Floats, share: float) -> Floats:
        """A quantile of a negative binomial count, or a gamma amount, of that mean and variance."""
        from scipy.stats import nbinom

        ratio = spread + mean * unsure  # of the variance to the mean
        smooth = _gamma_quantiles(mean, ratio / mean, share)
        if not self.counts:  # a Poisson count of amounts of size `ratio` is 0 this often
            return np.where(np.exp(-mean / ratio) >= share, 0.0, smooth) if share < 0.5 else smooth
        wide = nbinom.ppf(share, mean / (ratio - 1), 1 / ratio)
        return np.where(ratio > 1, wide, np.floor(smooth) if share < 0.5 else np.ceil(smooth))


class Gamma(_LogLink):
    """For positive amounts whose standard deviation grows in step with their mean."""

    title, in_r, ratio = "Gamma regression", 'Gamma(link = "log")', "mean ratio"
    kind = combinations.GAMMA

    def row_terms(self, actual: Floats, linear: Floats) -> RowTerms:
        logs = np.minimum(np.log(actual) - linear, _FARTHEST / 2)
        scores = np.expm1(logs)
        return RowTerms(scores, np.ones(len(actual)), np.exp(logs), 2 * (scores - logs))

    def faults(self, actual: Floats) -> tuple[Mask, str]:
        return actual <= 0, (
            "and a gamma response must be positive, neither zero nor negative. For amounts with "
            'zeros, use family="poisson"'
        )

    def edges(self, actual: Floats) -> Floats:
        return np.zeros(len(actual))

    def constants(self, actual: Floats, weights: Floats) -> Floats:
        return np.asarray(-weights * np.log(actual))

    def log_likelihood(self, deviance: float, weight: float, constant: float) -> float:
        """As in R, at the dispersion that is the mean deviance."""
        if not deviance:
            return math.inf
        shape = weight / deviance
        return constant + weight * (shape * math.log(shape) - math.lgamma(shape) - shape - 0.5)

    def quantiles(self, mean: Floats, spread: Floats, unsure: Floats, share: float) -> Floats:
        return _gamma_quantiles(mean, spread + unsure * (1 + spread), share)


FAMILIES: dict[str, type[Family]] = {"binomial": Binomial, "poisson": Poisson, "gamma": Gamma}


def name_of(family: Family) -> str:
    return next(name for name, kind in FAMILIES.items() if type(family) is kind)
