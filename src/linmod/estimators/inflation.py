"""How much the other columns inflate the variance of some: the generalised VIF."""

from collections.abc import Sequence

import numpy as np

from linmod.estimators.model import LinearModel
from linmod.linalg.factor import invert_upper, triangle_of


class Inflation:
    """Columns are measured from their means wherever the model holds a constant.

    Without an intercept it may still: a factor with a column for each level adds up to one. The
    first of those columns then stands in for the intercept.
    """

    def __init__(self, model: LinearModel) -> None:
        estimated, constant = model.estimated.tolist(), constant_columns(model)
        self.centred = bool(constant)
        self.columns = [column for column in estimated if column not in constant[:1]]
        triangle = model.inference.bread.triangle
        square = triangle[:, self.columns]
        if constant:
            ones = triangle[:, constant].sum(axis=1, keepdims=True)
            square = np.hstack([ones, square])
            square = (square if model.design.intercept else triangle_of(square))[1:, 1:]
        self._square, self._duals = square, invert_upper(square).T
        self._place = {column: index for index, column in enumerate(self.columns)}

    def log_of(self, columns: Sequence[int], ignoring: Sequence[int] = ()) -> float:
        """The log of the factor for some of `self.columns`, were others not in the model."""
        own, others = ([self._place[column] for column in some] for some in (columns, ignoring))
        vectors = (self._square[:, own], self._duals[:, others + own])
        volumes = (triangle_of(one).diagonal()[-len(own) :] for one in vectors)
        return 2 * sum(float(np.log(np.abs(one)).sum()) for one in volumes)


def constant_columns(model: LinearModel) -> list[int]:
    """Estimated columns whose sum is the same in every row."""
    design, estimated = model.design, set(model.estimated.tolist())
    if design.intercept:
        return [0]
    for term, flags, span in zip(design.terms.terms, design.coding, design.spans, strict=True):
        all_cells = not any(flags) and all(name in design.factors for name in term)
        low, high = design.ranges.get(":".join(term), (0, 1))
        if (all_cells or low == high) and estimated >= set(span):
            return list(span)
    return []
