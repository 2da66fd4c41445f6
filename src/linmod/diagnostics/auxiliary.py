"""The two auxiliary regressions: of the residuals, and of their squares, on a widened design.

After the model's columns come the fitted values squared and cubed, then the square of each plain
numeric term. Like the fit, this pass is repeated precisely where it must be.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from linmod.arrays import EPS, Floats
from linmod.design.variables import Numeric
from linmod.estimators.model import LinearModel
from linmod.estimators.problem import with_enough_digits
from linmod.evaluation.fit import Fit
from linmod.formula.nodes import Name
from linmod.frozen import frozen
from linmod.io import Batch, Table
from linmod.linalg import Root, Summary, root_of, summarize
from linmod.merging import merged
from linmod.transforms.dates import DatePart

_MOST_SQUARES = 200


class _Curve(NamedTuple):
    term: str
    column: int
    centre: float
    spread: float


@frozen
class Auxiliary:
    width: int  # of the model; the two powers of the fitted values stand here
    squared: tuple[str, ...]  # the terms whose squares follow those
    residuals: Root  # weighted
    spreads: Root  # of the weighted squared residuals, with an intercept
    spread_summary: Summary


def auxiliary(fit: Fit, table: Table) -> Auxiliary:
    design, curves = fit.design, _curves(fit)
    width = design.width
    eps = np.concatenate([design.eps[:-1], np.full(len(curves) + 3, EPS)])

    def attempt(precise: bool) -> Auxiliary:
        task = partial(_summaries, fit.portable, curves, precise)
        first, second = table.reduce(task, merged, "Diagnosing")
        roots = root_of(first, design.intercept, eps), root_of(second, True, eps)
        return Auxiliary(width, tuple(curve.term for curve in curves), *roots, second)

    return with_enough_digits(attempt, (fit.n, len(eps)))


def _curves(fit: Fit) -> list[_Curve]:
    """Numeric main effects with more than two values, whose curvature the model does not have."""
    design, means, curves = fit.design, fit.means, []
    uses = Counter(name for one in design.variables.values() for name in one.node.inputs)
    for term, span in zip(design.terms.terms, design.spans, strict=True):
        variable = design.variables[term[0]]
        if len(term) > 1 or not isinstance(variable, Numeric) or variable.node.width > 1:
            continue
        centre = means[span.start]
        variance = float(fit.column_lengths[span.start] ** 2) / fit.total_weight
        if isinstance(variable.node, Name):
            low, high = design.ranges[variable.node.name]
            if design.intercept and variance > (centre - low) * (high - centre) * (1 - 1e-9):
                continue
        # No other function of a date has the curvature of its month or its hour.
        alone = all(uses[name] == 1 for name in variable.node.inputs)
        if variance and (alone or isinstance(variable.node, DatePart)):
            curves.append(_Curve(term[0], span.start, centre, math.sqrt(variance)))
    return curves[:_MOST_SQUARES]


def _summaries(
    model: LinearModel, curves: Sequence[_Curve], precise: bool, batch: Batch
) -> tuple[Summary, ...]:
    encoded, _, residuals, _ = model.working(batch)
    block, weights = encoded.block, encoded.weights
    z = model.standardized_sum(block)
    added: list[tuple[Floats, ...]] = [(z, z), (z, z, z)]
    places = {position: index for index, position in enumerate(block.positions.tolist())}
    for curve in curves:
        x = (block.column(places[curve.column], slice(None)) - curve.centre) / curve.spread
        added.append((x, x))
    scaled = residuals / encoded.root_weights / model.sigma
    squares, last = (scaled * encoded.root_weights) ** 2, block.width + len(added)
    if weights is not None:
        wide = block.widened(added)
        return (
            summarize(wide, scaled, weights, precise=precise),
            summarize(wide, squares, None, precise=precise),
        )
    both = summarize(block.widened([*added, (scaled,)]), squares, None, precise=precise)
    return tuple(both.take(np.append(np.arange(last), response)) for response in (last, last + 1))
