"""Whether the parts of a loaded fit agree with each other, so that using it cannot crash."""

import math
from collections.abc import Iterator

import numpy as np

from linmod import limits
from linmod.design.variables import Factor
from linmod.estimators.response import Link
from linmod.evaluation.fit import Fit
from linmod.linalg import PenalizedSolution
from linmod.linalg.solution import Solution
from linmod.model_file import design
from linmod.transforms.curve import Curve

Conditions = Iterator[tuple[str, object]]


def first_inconsistency(fit: Fit) -> str | None:
    """Conditions are checked in turn, so each may rely on those before it."""
    solved = _solution(fit) if fit.has_inference else _penalized(fit)
    for conditions in (design.conditions(fit.design), solved, _figures(fit)):
        for part, holds in conditions:
            if not holds:
                return part
    return None


def _penalized(fit: Fit) -> Conditions:
    solution, method, width = fit.solution, fit.method, fit.design.width
    yield "the penalty", isinstance(solution, PenalizedSolution) and not (fit.robust or fit.search)
    assert isinstance(solution, PenalizedSolution)
    yield "the penalty", (method.strength or 0) >= 0 and 0 <= (method.l1_ratio or 0) <= 1
    sizes = [(solution.means, width + 1), (solution.lengths, width + 1), (solution.slopes, width)]
    yield "the solution", all(len(one) == size and (abs(one) < 1e300).all() for one, size in sizes)
    yield "the solution", 0 <= solution.lengths.min() <= solution.lengths.max() < 1e150
    yield "the rows", 0 <= solution.df <= fit.n and fit.n and 0 < solution.weight < math.inf
    yield "the residuals", 0 <= solution.rss < 1e300
    for profile in method.profiles or ():
        variable = fit.design.variables.get(profile.variable)
        yield (
            "the profiles",
            isinstance(variable, Factor) or (variable and isinstance(variable.node, Curve)),
        )
        assert variable is not None
        points = len(variable.picks(False)) + (not isinstance(variable, Factor))
        yield "the profiles", len(profile.predictions) == points and 0 <= profile.share <= 1
        yield "the profiles", (np.abs(profile.predictions) < 1e300).all()


def _solution(fit: Fit) -> Conditions:
    yield "the penalty", isinstance(fit.solution, Solution)
    yield "the link", fit.response.is_linear or not fit.has_sums_of_squares
    solution, width, rank = fit.inference.bread, fit.design.width, fit.solution.rank
    shapes = [
        (solution.origin, (width + 1,)),
        (solution.noise, (width + 1,)),
        (solution.triangle, (rank, width + 1)),
        (solution.shifted.hi, (width,)),
        (solution.shifted.lo, (width,)),
        (solution.variances, (width,)),
        (solution.repeats, (width - rank - (not fit.design.intercept), rank)),
        *([(fit.robust.root, (rank, fit.robust.root.shape[-1]))] if fit.robust else []),
    ]
    yield "the solution", all(array.shape == shape for array, shape in shapes)
    yield "the solution", all((np.abs(array) < 1e300).all() for array, _ in shapes)
    yield (
        "the solution",
        (np.abs(solution.triangle) < 1e150).all() and solution.variances.min() >= 0,
    )
    kept = solution.kept.tolist()
    yield "the solution", kept == sorted(set(kept)) and all(column < width for column in kept)
    yield "the intercept", solution.intercept == fit.design.intercept == (0 in kept)
    square = solution.triangle[:, kept]
    yield (
        "the triangle",
        (np.abs(square.diagonal()) > 1e-200).all() and not np.tril(square, -1).any(),
    )
    yield "the rows", fit.n >= max(rank, 1) and 0 < solution.weight < math.inf
    yield "the residuals", solution.rss == 0 or (1e-310 < solution.rss < 1e300 and fit.n > rank)
    yield "the noise", solution.noise.min() >= 0 and solution.noise.max() < 1e150


def _figures(fit: Fit) -> Conditions:
    training, holdout = fit.training, fit.provenance.holdout
    yield "the smearing", bool(fit.response.original) == bool(training.original)
    if errors := fit.out_of_fold:
        steps = np.diff([0, *errors.levels, 1])
        yield "the errors", 0 < len(errors.levels) == len(errors.sizes) and (steps > 0).all()
        yield "the errors", (errors.sizes >= 0).all()
    if isinstance(link := fit.response, Link):
        yield "the link", np.isfinite([link.shift, *link.limits, *link.smearing]).all()
        yield "the link", link.limits[0] <= link.limits[1]
    if moments := fit.moments:
        sizes = [moments.weight, moments.rss, moments.total_squares, *moments.column_lengths]
        yield "the moments", len(moments.means) - 1 == len(sizes) - 3 == fit.design.width
        yield "the moments", moments.weight and all(0 <= size < 1e300 for size in sizes)
    for name, figures in training.level_smearing.items():
        factor = fit.design.factors.get(name)
        yield "the smearing", factor and figures.shape[1] == len(factor.levels)
    yield "the weights", abs(fit.log_weight) < 700 * fit.n and 0 < fit.usual_weight < math.inf
    for accuracy in filter(None, (training.accuracy, training.original)):
        sizes = [accuracy.mse, accuracy.variance, accuracy.mean_size, accuracy.mse_variance]
        yield "the errors", accuracy.n == fit.n and not any(size < 0 for size in sizes)
    if holdout:
        yield "the holdout", 0 < holdout.share < 1 and (holdout.columns or holdout.by == "rows")
        yield "the holdout", set(holdout.columns) <= set(fit.design.kinds)
    yield "the terms' means", len(training.term_means) in (0, len(fit.design.terms.terms))
    yield "the inputs", set(training.inputs) <= set(fit.design.inputs)
    if robust := fit.robust:
        yield "the clusters", (robust.clusters or 0) > 1 if robust.cluster else not robust.clusters
        yield "the clusters", bool(robust.second_cluster) == bool(robust.second_clusters)
        yield "the lags", (robust.lags or 0) <= limits.CELLS_IN_MEMORY
    yield (
        "the effects",
        fit.n > fit.design.absorbed.n_alone and (fit.has_inference or not fit.design.absorbed),
    )
    if validation := fit.validation:
        squares = (validation.mse, validation.mean_mse, validation.naive_mse, validation.full_mse)
        yield "the validation", not any(square < 0 for square in squares)
        yield "the validation", not abs(validation.train_rmse) > 1e150
    fit.provenance.options.updated({})  # refuses options that make no sense
