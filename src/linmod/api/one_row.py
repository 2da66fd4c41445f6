"""One ordinary row, predicted without being read as a table, which is most of such a call's time.

A row is ordinary if its numbers lie within their training ranges and its labels are levels as they
stand. No check of a table can object to it. Any other row takes the usual way.
"""

import math
from collections.abc import Mapping

import numpy as np

from linmod.arrays import Floats
from linmod.design import encode
from linmod.evaluation.fit import Fit
from linmod.formula.nodes import Name
from linmod.io import Batch


def predicted(fit: Fit, row: object) -> Floats | None:
    design, options = fit.design, fit.provenance.options
    if not isinstance(row, Mapping) or design.terms.absorbed or design.lags:
        return None
    factors = {one.node: one.levels for one in design.factors.values()}
    cells = {
        name: one[0] if isinstance(one, list) and len(one) == 1 else one
        for name, one in row.items()
    }
    labels = {name: cells.get(name) for name in design.inputs if design.kinds[name] != "number"}
    numbers = {name: cells.get(name) for name in design.inputs if name not in labels}
    ordinary = (
        not (options.na or any(unit.symbol for unit in options.units))
        and all(isinstance(one, str | int | float) for one in cells.values())
        and factors.keys() == set(map(Name, labels))
        and all(design.kinds[n] == "text" and one in factors[Name(n)] for n, one in labels.items())
        and all(_is_within(one, design.ranges.get(name)) for name, one in numbers.items())
    )
    if not (ordinary and design.inputs):
        return None
    with np.errstate(all="ignore"):
        rows = encode(design, Batch.of_row(numbers, labels))
        linear = fit.linear(rows)
        value = fit.response.mean(linear)
    return value if math.isfinite(linear[0] + value[0]) and not len(fit.aliased) else None


def _is_within(cell: object, ends: tuple[float, float] | None) -> bool:
    return type(cell) in (int, float) and ends is not None and ends[0] <= cell <= ends[1]  # type: ignore[operator]
