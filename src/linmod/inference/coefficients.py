"""The table of estimates that all answers share, and the coefficient table."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from linmod import defaults, distributions
from linmod.arrays import Floats, Ints
from linmod.design.design import INTERCEPT
from linmod.errors import LinmodError, check_share
from linmod.estimators.contrasts import contrasts
from linmod.estimators.model import LinearModel
from linmod.estimators.response import Response
from linmod.frozen import frozen, replace


@frozen
class Coefficient:
    name: str
    term: str
    estimate: float
    std_error: float
    t_value: float
    p_value: float
    conf_low: float
    conf_high: float
    standardized: float


class Estimates(NamedTuple):
    """The one table that every answer's figures are taken from. It has an entry per estimate."""

    estimate: Floats
    std_error: Floats
    t_value: Floats
    p_value: Floats
    conf_low: Floats
    conf_high: Floats

    @classmethod
    def of(cls, estimates: Floats, errors: Floats, df: float | Ints, level: float) -> Estimates:
        with np.errstate(all="ignore"):
            t = np.where(errors > 0, estimates / errors, np.nan)
        each = np.ravel(df).tolist()
        quantiles = {one: distributions.t_quantile(level, one) for one in set(each)}
        reach = np.array([quantiles[one] for one in each]).reshape(np.shape(df)) * errors
        p = distributions.t_p_value(t, df)
        return cls(estimates, errors, t, p, estimates - reach, estimates + reach)

    @classmethod
    def of_functions(cls, model: LinearModel, functions: Floats, level: float) -> Estimates:
        found = contrasts(model, functions)
        return cls.of(found.estimates, found.std_errors, model.df_tests, level)

    def through(self, response: Response) -> Estimates:
        """Sums of terms as means. The errors follow by the delta method, and the tests stay."""
        estimate, low, high = map(response.mean, (self.estimate, self.conf_low, self.conf_high))
        errors = self.std_error * response.slope(self.estimate)
        return Estimates(estimate, errors, self.t_value, self.p_value, low, high)

    def rows(self, *columns: str) -> list[list[float]]:
        """A row of figures for each estimate: of the columns that are named, or else of all."""
        return list(
            np.transpose([getattr(self, name) for name in columns or self._fields]).tolist()
        )


def statistic_of(model: LinearModel) -> str:
    """The name of an estimate over its standard error."""
    return "z" if model.df_tests == math.inf else "t"


def coefficients(model: LinearModel, level: float = defaults.LEVEL) -> list[Coefficient]:
    names, terms, figures = coefficient_columns(model, level)
    rows = zip(names, terms, figures.T.tolist(), strict=True)
    return [Coefficient(name, term, *row) for name, term, row in rows]


def coefficient_columns(
    model: LinearModel, level: float
) -> tuple[Sequence[str], Sequence[str], Floats]:
    """The names, the terms, and a row for each other field of `Coefficient`."""
    check_share("level", level)
    design = model.design
    estimates, errors = model.estimates.copy(), model.std_errors.copy()
    estimates[model.aliased] = errors[model.aliased] = np.nan
    figures = np.array(
        [*Estimates.of(estimates, errors, model.df_tests, level), standardized(model)[0]]
    )
    spans = dict(zip(design.terms.labels, design.spans, strict=True))
    # A term that a penalty removed has one row of zeros, whatever its columns were.
    figures = np.concatenate([figures, [[0.0], *[[math.nan]] * 5, [0.0]]], 1)
    labels = dict.fromkeys([*(model.method.candidates or ()), *spans])
    rows = [(0, INTERCEPT), *((at, term) for term in labels for at in spans.get(term, (-1,)))]
    rows = rows[model.first_shown :]
    names = [design.names[at] if at >= 0 else term for at, term in rows]
    return names, [term for _, term in rows], figures[:, [at for at, _ in rows]]


def in_standard_units(model: LinearModel, level: float) -> list[Coefficient]:
    """The table of `standardized`, without the intercept."""
    if not model.design.intercept:
        raise LinmodError(
            "Standardised coefficients need an intercept. Leave out standardized=True."
        )
    estimates, errors = standardized(model)
    table = Estimates.of(estimates, errors, model.df_tests, level).rows()
    figures: dict[str, list[Any]] = dict(zip(model.design.names[1:], table[1:], strict=True))
    return [
        replace(row, **dict(zip(Estimates._fields, figures.get(row.name, ()), strict=False)))
        for row in coefficients(model, level)[1 - model.first_shown :]
    ]


def standardized(model: LinearModel) -> Floats:
    """The estimates and their errors, had each main effect's column and the response unit variance.

    An interaction is then a product of such columns, and a main effect is that at its partners'
    means. A penalty scales every column by itself, and so does this for a penalised model. Under a
    link, the response keeps its scale.
    """
    design, means = model.design, model.means
    figures, sds = np.array([model.estimates, model.std_errors]), model.column_lengths.copy()
    crossed = model.has_inference and any(term[1:] for term in design.terms.terms)
    products = {key: at for key, at in design.keys.items() if key[1:]} if crossed else {}
    changes: dict[int, dict[int, float]] = {}  # what each product adds to the columns within it
    for key, at in products.items():
        mains = [design.keys.get((part,), -1) for part in key]
        own = sds[mains] / math.sqrt(model.total_weight)
        sds[at] = own.prod() * math.sqrt(model.total_weight) if min(mains) > 0 else math.nan
        for size in range(1, len(key)):
            for within in itertools.combinations(range(len(key)), size):
                column = design.keys.get(tuple(key[index] for index in within))
                others = np.delete(mains, within)
                if column is not None:
                    weight = means[others].prod() if others.min() > 0 else math.nan
                    changes.setdefault(column, {column: 1.0})[at] = weight
    if changes:
        functions = np.zeros((len(changes), design.width + 1))
        for row, weights in zip(functions, changes.values(), strict=True):
            row[list(weights)] = list(weights.values())
        found = contrasts(model, functions)
        figures[:, list(changes)] = found.estimates, found.std_errors
    figures[:, model.aliased] = figures[:, 0 if design.intercept else slice(None)] = np.nan
    unit = model.total_weight if model.response.has_link else model.total_squares
    return np.asarray(figures * sds / math.sqrt(unit or math.nan))
