"""Each term's share of R-squared, averaged over the orders in which the terms could enter.

This is the measure of Lindeman, Merenda and Gold (LMG). An interaction enters only after the terms
that it holds, since what it would explain without them depends on how they are coded.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from linmod.arrays import Floats, Ints
from linmod.design.variables import Containment
from linmod.errors import LinmodError
from linmod.estimators.caveats import caveats_of
from linmod.estimators.contrasts import recoded_root
from linmod.estimators.model import LinearModel
from linmod.estimators.parts import Profile
from linmod.frozen import frozen
from linmod.inference.anova import sum_coding
from linmod.result import Result

EXACT_TERMS = 20
MOST_COLUMNS = 1_500
ORDERS = 2_000
_FEWEST_ORDERS = 20
_WORK = 5e9  # the sum of the cubes of the triangles' sizes: a few seconds
_MOST_CELLS = 5e7
_ALIASED = 1e-9  # of a column's length, in a model that has aliased columns
_SWEEPS = 50


@frozen
class Share:
    term: str
    r_squared: float  # these add up to the model's
    share: float  # and these to 1
    std_error: float  # of r_squared, from sampling the orders; 0 where exact


@frozen
class Importance(Result):
    """Each term's part of R-squared."""

    _view = "questions_view:importance"

    response: str
    r_squared: float
    exact: bool
    orders: int | None  # how many were sampled
    terms: tuple[Share, ...]
    notes: tuple[str, ...]


def importance(
    model: LinearModel, exact_terms: int = EXACT_TERMS, orders: int = ORDERS
) -> Importance:
    design = model.design
    model.require("importance", "Importance")
    if not model.has_sums_of_squares:
        return _of_profiles(model, model.method.profiles)
    if design.width > MOST_COLUMNS:
        raise LinmodError(
            f"Importance takes {MOST_COLUMNS:,} columns at most, and the model has "
            f"{design.width:,}. Pool rare levels with lump=, or see anova for each term's own part."
        )
    if not model.total_squares:
        raise LinmodError("The response is constant, so there is no R-squared to share out.")
    # The widest terms go first, while there are few subsets to carry them.
    terms = sorted(range(len(design.spans)), key=lambda term: -len(design.spans[term]))
    widths = [len(design.spans[term]) for term in terms]
    containment = Containment([design.terms.terms[term] for term in terms])
    holders = [
        containment.holding(design.terms.terms[term]) - {at} for at, term in enumerate(terms)
    ]
    triangle = _triangle(model, [column for term in terms for column in design.spans[term]])
    orders = min(orders, max(int(_WORK / len(triangle) ** 3), _FEWEST_ORDERS))
    exact = len(terms) <= exact_terms and _affordable(widths, orders)
    if exact:
        parts, errors = (
            _over_all_orders(_residuals(triangle, widths), holders),
            np.zeros(len(terms)),
        )
    else:
        gains = np.array([_gains(triangle, widths, order) for order in _sampled(holders, orders)])
        parts, errors = gains.mean(axis=0), gains.std(axis=0, ddof=1) / math.sqrt(orders)
    parts = np.maximum(parts, 0.0)
    total = float(parts.sum()) or math.nan
    rows = (
        Share(label, float(parts[at]), float(parts[at]) / total, float(errors[at]))
        for label, at in zip(design.terms.labels, np.argsort(terms), strict=True)
    )
    notes = []
    if not exact:
        notes.append(f"The orders are too many to try, so {orders:,} were sampled.")
    if any(holders):
        notes.append("An interaction is credited with what it adds to the terms that it holds.")
    notes += caveats_of("importance", model)
    if not design.intercept:
        notes.append("There is no intercept, so R-squared is uncentred: it compares with zero.")
    response, sampled = design.terms.response.text, None if exact else orders
    return Importance(response, model.share_explained, exact, sampled, tuple(rows), tuple(notes))


def _of_profiles(model: LinearModel, profiles: Sequence[Profile]) -> Importance:
    """A model of `auto` keeps the shares that its own printout shows."""
    rows = tuple(Share(one.name, one.share * model.r_squared, one.share, 0.0) for one in profiles)
    note = (
        "Under a penalty no order of terms is tried. A variable's share is the variance of its own "
        "effect, plus half that of its interactions."
    )
    return Importance(model.design.terms.response.text, model.r_squared, True, None, rows, (note,))


def _triangle(model: LinearModel, columns: Sequence[int]) -> Floats:
    """Of the centred columns, each in units of its rounding noise, and the response of length 1."""
    root = recoded_root(model, sum_coding(model.design))
    matrix = root.matrix[int(model.design.intercept) :, [*columns, -1]]
    matrix[:, :-1] /= (
        np.maximum(root.limits[list(columns)], _ALIASED) if len(model.aliased) else 1e-30
    )
    matrix[:, -1] /= np.linalg.norm(matrix[:, -1])
    return _upper(np.pad(matrix, ((0, max(len(columns) + 1 - len(matrix), 0)), (0, 0))))


def _upper(matrices: Floats) -> Floats:
    return np.asarray(np.linalg.qr(matrices, mode="r"))


def _affordable(widths: Sequence[int], orders: int) -> bool:
    sizes = sum(widths) + 1.0 - np.cumsum([0, *widths])
    subsets = 2.0 ** np.arange(len(sizes))
    sampling = orders * sizes[0] ** 3
    return bool(
        subsets @ sizes**3 <= max(_WORK, sampling) and max(subsets * sizes**2) <= _MOST_CELLS
    )


def _after(triangles: Floats, width: int) -> Floats:
    """What the first columns of each triangle leave of its other ones."""
    left = triangles[:, width:, width:]
    pivots = np.abs(triangles[:, :width, :width].diagonal(axis1=1, axis2=2))
    if not (short := (pivots <= 1).any(axis=1)).any():
        return left
    # Where those columns are aliased, they span only some directions of their rows.
    axes, sizes, _ = np.linalg.svd(triangles[short, :width, :width])
    missed = (axes.mT @ triangles[short, :width, width:]) * (sizes <= 1)[:, :, None]
    left = left.copy()
    left[short] = _upper(np.concatenate([missed, left[short]], axis=1))
    return left


def _residuals(triangle: Floats, widths: Sequence[int]) -> Floats:
    """1 - R-squared of every subset. Bit j of its index says whether it has term j."""
    triangles = triangle[None]
    for width in widths:
        triangles = np.concatenate([_upper(triangles[:, :, width:]), _after(triangles, width)])
    return triangles[:, 0, 0] ** 2


def _over_all_orders(residuals: Floats, holders: Sequence[set[int]]) -> Floats:
    """A step from one subset to the next weighs as many orders as pass through it."""
    count, subsets = len(holders), np.arange(len(residuals))
    allowed = np.ones(len(subsets), dtype=bool)
    for term, own in enumerate(holders):
        allowed &= (subsets & (1 << term) != 0) | (subsets & sum(1 << one for one in own) == 0)
    sizes = np.bitwise_count(subsets)
    layers = [subsets[allowed & (sizes == size)] for size in range(count + 1)]
    reaching, finishing = _paths(layers, count), _paths(layers[::-1], count)
    parts = np.zeros(count)
    for term in range(count):
        without = subsets[allowed & (subsets & (1 << term) == 0)]
        larger = without | (1 << term)
        weights = reaching[without] * finishing[larger]
        parts[term] = weights @ (residuals[without] - residuals[larger]) / reaching[-1]
    return parts


def _paths(layers: Sequence[Ints], count: int) -> Floats:
    """For each subset, the ways to it from the first layer, one term at a time."""
    ways = np.zeros(2**count)
    ways[layers[0]] = 1.0
    for layer in layers[1:]:
        ways[layer] = sum(ways[layer ^ (1 << term)] for term in range(count))
    return ways


def _sampled(holders: Sequence[set[int]], count: int) -> Ints:
    """Orders by uniform keys. Gibbs sampling keeps each key above those of the terms it holds."""
    random = np.random.default_rng(0)
    margins: list[list[int]] = [[] for _ in holders]
    for term, own in enumerate(holders):
        for holder in own:
            margins[holder].append(term)
    keys = random.random((len(holders), count))
    tied = [term for term, own in enumerate(holders) if own or margins[term]]
    for term in tied:
        keys[term] = (len(margins[term]) + 1) / (len(holders) + 1)
    for term in tied * _SWEEPS:
        low = keys[margins[term]].max(axis=0, initial=0.0)
        keys[term] = random.uniform(low, keys[list(holders[term])].min(axis=0, initial=1.0))
    return keys.T.argsort(axis=1)


def _gains(triangle: Floats, widths: Sequence[int], order: Ints) -> Floats:
    """What each term adds to R-squared, in one order."""
    ends = np.cumsum([0, *widths])
    columns = [column for term in order for column in range(ends[term], ends[term + 1])]
    left, gains = _upper(triangle[:, [*columns, -1]]), np.zeros(len(widths))
    if (np.abs(left.diagonal()[:-1]) > 1).all():
        terms = np.repeat(order, np.array(widths)[order])
        return np.bincount(terms, left[:-1, -1] ** 2, len(widths)).astype(float)
    for term in order:
        before, left = left[:, -1] @ left[:, -1], _after(left[None], widths[term])[0]
        gains[term] = before - left[:, -1] @ left[:, -1]
    return gains
