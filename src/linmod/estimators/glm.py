"""Generalised linear models, by Newton's method. Each step is a pass with working weights."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from linmod.arrays import EPS, Floats, Mask
from linmod.combinations import ModelKind
from linmod.design.absorbed import level_keys
from linmod.design.design import Design
from linmod.design.encoding import Encoded, Reweighted, Working, encode
from linmod.design.keys import Keys
from linmod.design.sample import Sample
from linmod.errors import FitError, TooFewRows, counted, listing
from linmod.estimators.estimator import Estimator
from linmod.estimators.families import Family
from linmod.estimators.model import LinearModel
from linmod.estimators.parts import Method, WorkingRows
from linmod.estimators.problem import Problem, least_squares
from linmod.formula.terms import Term
from linmod.frozen import frozen, replace
from linmod.io.batch import Batch
from linmod.linalg.factor import Imprecise
from linmod.merging import merged, totalled

_MOST_STEPS = 100
# A step that moves no row's sum by more than this is followed by one of about its square.
_SETTLED = 3e-5
_RUN = 2**16  # rows, whose many intermediate arrays stay in the processor's cache
_FARTHEST = 1e6  # that a working response may lie from the sum of the terms
_MOST_BLAMED = 6
_PILOT_ROWS = 25_000

Point = Sequence[tuple[float, LinearModel]]  # a weighted mean of some steps' sums of terms


@frozen
class MaximumLikelihood(Method):
    family: Family
    steps: int
    deviance: float
    sigma: float  # the root of the dispersion
    null_deviance: float = math.nan  # like the next, only of a model that users get
    log_likelihood: float = math.nan
    remarks: tuple[str, ...] = ()

    view, has_leverages, intervals_from_folds = "glm_view:GlmView", True, False

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.family.title

    @property
    def kind(self) -> ModelKind:  # type: ignore[override]
        return self.family.kind

    @property
    def response(self) -> Family:  # type: ignore[override]
        return self.family

    @property
    def known_scale(self) -> bool:  # type: ignore[override]
        return self.family.known_dispersion

    @property
    def notes(self) -> tuple[str, ...]:
        family = self.family
        return (f"{family.title}: a coefficient is the logarithm of its {family.ratio}.",)

    def working(self, model: LinearModel, batch: Batch) -> WorkingRows:
        rows = encode(model.design, batch)
        linear = model.linear(rows)
        terms = self.family.row_terms(rows.observed, linear)
        weights = _positive(terms.information)
        pearson = terms.scores / np.sqrt(weights) * rows.root_weights
        roots = np.copysign(np.sqrt(np.maximum(terms.deviances, 0)), terms.scores)
        weighted = Reweighted(rows.observed, weights).applied_to(rows)
        return WorkingRows(weighted, self.family.mean(linear), pearson, roots * rows.root_weights)

    def refit(self, problem: Problem) -> LinearModel:
        return Glm(self.family).solved(problem)


class Separated(FitError):  # noqa: N818 (reads as the reason that it is)
    """The likelihood rises for ever along `direction`, so some estimates are infinite."""

    def __init__(self, direction: Floats, rows: int) -> None:
        super().__init__("The terms separate the outcomes.")
        self.direction, self.rows = direction, rows


@frozen
class Glm(Estimator):
    family: Family

    decides_rank = False  # a step that needs more digits asks for them

    @property
    def kind(self) -> ModelKind:  # type: ignore[override]
        return self.family.kind

    @property
    def takes_labels(self) -> bool:  # type: ignore[override]
        return self.family.is_probability

    def rows_for(self, sample: Sample) -> Sample:
        """A level of an absorbed effect whose responses are all 0 has an infinite effect."""
        design, table = sample.design, sample.table
        if not design.terms.absorbed:
            return sample
        inner = table.reduce(
            partial(_levels_inside, self.family, design), merged, "Checking levels", totalled
        )
        kept = table.where(partial(_among, design, inner))
        if not 0 < kept.height < table.height:
            return sample
        note = (
            f"Left out {counted(table.height - kept.height, 'row')} of the absorbed levels in "
            f"which {design.terms.response.text} is always 0. They say nothing of the terms, and "
            "get no prediction."
        )
        return replace(sample, table=replace(kept, notes=(*kept.notes, note)))

    def fit(self, problem: Problem) -> LinearModel:
        if problem.only:
            return self.solved(problem)
        totals = self._checked_totals(problem)
        if problem.table.height > 8 * _PILOT_ROWS and problem.shares_design and not problem.start:
            with suppress(FitError, Imprecise):  # a fit of some rows saves two or three passes
                pilot = self.solved(problem.thinned(_PILOT_ROWS), totals.mean)
                problem = problem.starting_at(pilot)
        try:
            return self.completed(problem, self.solved(problem, totals.mean), totals)
        except Separated as error:
            raise FitError(self._separation(problem, error, totals.mean)) from None

    def totals(self, problem: Problem) -> ResponseSums:
        return problem.total(partial(_totals, self.family))

    def _checked_totals(self, problem: Problem) -> ResponseSums:
        totals = self.totals(problem)
        if not totals.inner and abs(totals.edges) == problem.table.height:
            raise TooFewRows(
                f"{problem.design.terms.response.text} has one outcome in all "
                f"{counted(problem.table.height, 'row')}, so there is nothing to fit. Check the "
                "response, and the rows that gaps or a holdout left out."
            )
        return totals

    def solved(self, problem: Problem, mean: float | None = None) -> LinearModel:
        """Where a fold's outcomes are separated, it gives the step at which that showed."""
        now: Point = [(1.0, problem.start)] if problem.start else []
        mean = mean or (0.0 if now else self.totals(problem).mean)
        before: Point = []
        least, whole = math.inf, True
        for count in range(1, _MOST_STEPS + 1):
            working = partial(_working, self.family, now, before, mean, count > 1)
            design, summary, sums = problem.reweighted_summary(working)
            if not sums.deviance <= least * (1 + 1e-9) + 1e-9 * sums.noise:
                now, whole = _towards(before, now), False
                continue
            step = least_squares(design, summary)
            separated = whole and sums.separates(1e-9 if count < 40 else 1e-4)
            if separated and not problem.only:
                raise Separated(step.estimates - now[-1][1].estimates, sums.leaving)
            if separated or (whole and before and sums.moved < _SETTLED):
                return self._model(problem, step, sums, count, separated)
            least = sums.deviance if count > 1 else least  # a start may lie outside the model
            before, now, whole = now, [(1.0, step)], True
        raise FitError(
            f"The fit did not converge in {_MOST_STEPS} steps. Look for wild values with "
            "`linmod describe`, or take the logarithm of inputs that span many powers of ten."
        )

    def _model(
        self, problem: Problem, step: LinearModel, sums: _StepSums, steps: int, separated: bool
    ) -> LinearModel:
        if not sums.canonical:  # the errors go by the expected curvature, as in R
            step, sums = problem.reweighted(working_at(replace(step, response=self.family)))
        known, df = self.family.known_dispersion, step.df_residual or math.nan
        exact = sums.pearson <= EPS**1.5 * sums.noise
        pearson, deviance = (0.0, 0.0) if exact else (sums.pearson, max(sums.deviance, 0.0))
        sigma = 1.0 if known else math.sqrt(pearson / df)
        remarks = ("had training rows whose outcome the model tells for certain",)
        method = MaximumLikelihood(self.family, steps, deviance, sigma, remarks=remarks * separated)
        return replace(step, method=method, response=self.family)

    def completed(self, problem: Problem, model: LinearModel, totals: ResponseSums) -> LinearModel:
        """With the figures that only a model for users needs."""
        method, design = model.method, problem.design
        assert isinstance(method, MaximumLikelihood)
        family = replace(self.family, counts=not totals.fractions)
        if design.intercept and (design.terms.offsets or not problem.shares_design):
            null = self.solved(problem.of_terms([]), totals.mean).method.deviance
        elif design.intercept and not totals.inner:  # every response is 0 or 1
            levels, shares = family.apply(np.full(2, totals.mean)), [1 - totals.mean, totals.mean]
            null = totals.weight * float(
                family.row_terms(np.arange(2.0), levels).deviances @ shares
            )
        else:
            level = family.apply(np.array(totals.mean)) if design.intercept else 0.0
            null = problem.total(partial(_deviance_at, family, float(level)))
        likelihood = family.log_likelihood(method.deviance, totals.weight, totals.constant)
        method = replace(
            method,
            family=family,
            null_deviance=null,
            log_likelihood=likelihood if family.has_likelihood else math.nan,
        )
        return problem.model(model, method, family)

    def _separation(self, problem: Problem, error: Separated, mean: float) -> str:
        """It names the fewest terms that do it, of those that the steps went along most."""
        design = problem.design
        lengths = np.sqrt(np.abs(problem.summary.squares[:-1])) * np.abs(error.direction)
        sizes = dict(
            zip(design.terms.terms, (lengths[span].sum() for span in design.spans), strict=True)
        )
        ranked, blamed = sorted(sizes, key=sizes.__getitem__, reverse=True), list(sizes)
        suspects = ranked[:_MOST_BLAMED]
        growing = [suspects[:count] for count in range(2, len(suspects) + 1)]
        effects: list[list[Term]] = [] if problem.shares_design else [[]]
        for tried in [*effects, *([one] for one in suspects), *growing]:
            some = [term for term in sizes if any({*term} <= {*one} for one in tried)]
            with suppress(KeyError):  # those terms alone would have other columns
                if found := self._separated(problem.of_terms(some), mean):
                    blamed, error = [term for term in sizes if term in tried], found
                    break
        names = [":".join(term) for term in blamed] or [one.text for one in design.terms.absorbed]
        factors = any(name in design.factors for term in blamed for name in term)
        way_out = (
            "Pool the levels that have one outcome only, by a lump= above their rows, or leave"
            if factors
            else "Leave"
        )
        return (
            f"Separation: {listing(names)} {'together tell' if names[1:] else 'tells'} the outcome "
            f"of {counted(error.rows, 'row')} for certain, so some estimates are infinite. "
            f"{way_out} out {'one of those terms' if names[1:] else 'that term'}, or those rows."
        )

    def _separated(self, problem: Problem, mean: float) -> Separated | None:
        try:
            self.solved(problem, mean)
        except Separated as error:
            return error
        return None


class ResponseSums(NamedTuple):
    """Of the response."""

    weight: float
    total: float
    constant: float  # of the log-likelihood
    fractions: int  # values that are not whole
    inner: int  # values at no edge of the family's range
    edges: float

    @property
    def mean(self) -> float:
        return self.total / self.weight

    def merge(self, other: ResponseSums) -> ResponseSums:
        return ResponseSums(*map(operator.add, self, other))


def _totals(family: Family, rows: Encoded) -> ResponseSums:
    actual, weights = rows.observed, rows.root_weights**2
    family.check(rows)
    edges = family.edges(actual)
    return ResponseSums(
        float(weights.sum()),
        float(weights @ actual),
        float(family.constants(actual, weights).sum()),
        int(np.count_nonzero(actual != np.rint(actual))),
        int(np.count_nonzero(edges == 0)),
        float(edges.sum()),
    )


def _deviance_at(family: Family, level: float, rows: Encoded) -> float:
    linear = rows.with_offset(np.full(rows.block.size, level))
    return float(family.row_terms(rows.observed, linear).deviances @ rows.root_weights**2)


def _levels_inside(family: Family, design: Design, batch: Batch) -> tuple[Any, ...]:
    rows = design.evaluator(batch)
    inside = family.edges(rows.number(design.terms.response)) == 0
    keys = (level_keys(node, rows).filter(inside).drop_nulls() for node in design.terms.absorbed)
    return tuple(map(Keys.pile, keys))


def _among(design: Design, levels: Sequence[pl.Series], batch: Batch) -> Mask:
    keys = (level_keys(node, design.evaluator(batch)) for node in design.terms.absorbed)
    found = [one.is_in(own.implode()).to_numpy() for one, own in zip(keys, levels, strict=True)]
    return np.asarray(np.logical_and.reduce(found))


@frozen
class _StepSums:
    """Of the point at which a step begins, and of the move that led there."""

    deviance: float
    pearson: float
    noise: float  # the total information, which scales the rounding of those two
    canonical: bool
    moved: float = 0.0  # the most that a row's sum did
    strayed: float = 0.0  # the most, of the moves that were not towards the row's own outcome
    leaving: int = 0  # rows that moved far

    def merge(self, other: _StepSums) -> _StepSums:
        return _StepSums(
            self.deviance + other.deviance,
            self.pearson + other.pearson,
            self.noise + other.noise,
            self.canonical,
            max(self.moved, other.moved),
            max(self.strayed, other.strayed),
            self.leaving + other.leaving,
        )

    def separates(self, tolerance: float) -> bool:
        """A move that suits some rows and harms none can be repeated for ever."""
        return self.moved > 0.1 and self.strayed <= tolerance


def _towards(origin: Point, target: Point) -> Point:
    """A third of the way, for a step that went too far."""
    shares: dict[int, tuple[float, LinearModel]] = {}
    for part, point in ((2 / 3, origin), (1 / 3, target)):
        for share, model in point:
            shares[id(model)] = shares.get(id(model), (0.0,))[0] + part * share, model
    return list(shares.values())


def _linear(point: Point, rows: Encoded) -> Floats:
    parts = [model.linear_of(rows) for _, model in point]
    return np.dot([share for share, _ in point], parts) if parts[1:] else parts[0]


def _positive(weights: Floats) -> Floats:
    return np.maximum(weights, 1e-200)


def working_at(model: LinearModel) -> Working:
    """For the step that would follow a model of a family."""
    assert isinstance(model.response, Family)
    return partial(_working, model.response, [(1.0, model)], [], 0.0, False)


def _working(
    family: Family, now: Point, before: Point, mean: float, newton: bool, rows: Encoded
) -> Reweighted:
    """With no point yet, each row starts halfway between its own value and the `mean`."""
    actual = rows.observed
    linear = _linear(now, rows) if now else family.apply((actual + mean) / 2)
    earlier, found = _linear(before, rows) if before else None, np.empty((2, len(actual)))
    sums = []
    for own in (slice(at, at + _RUN) for at in range(0, len(actual) or 1, _RUN)):
        prior = np.ones(len(actual[own])) if rows.weights is None else rows.weights[own]
        moves = None if earlier is None else linear[own] - earlier[own]
        found[0, own], found[1, own], part = _step(
            family, actual[own], linear[own], prior, moves, newton
        )
        sums.append(part)
    return Reweighted(found[0], found[1], functools.reduce(_StepSums.merge, sums))


def _step(
    family: Family,
    actual: Floats,
    linear: Floats,
    prior: Floats,
    moves: Floats | None,
    newton: bool,
) -> tuple[Floats, Floats, _StepSums]:
    """The working response and weights of some rows, and their sums."""
    terms = family.row_terms(actual, linear)
    information = _positive(terms.information)
    sums = _StepSums(
        float(terms.deviances @ prior),
        float(terms.scores**2 / information @ prior),
        float(information @ prior),
        terms.curvature is terms.information,
    )
    if moves is not None:
        sizes = np.abs(moves) / np.maximum(np.abs(linear) / 30, 1)  # far out, digits are lost
        strayed = (sizes * (moves * family.edges(actual) <= 0)).max()
        leaving = int(np.count_nonzero(sizes > 0.01))
        sums = replace(sums, moved=float(sizes.max()), strayed=float(strayed), leaving=leaving)
    weights = _positive(terms.curvature) if newton and not sums.canonical else information
    weights = np.maximum(weights, np.abs(terms.scores) / _FARTHEST)
    return linear + terms.scores / weights, weights, sums
