"""Adjusted means of a factor's levels, and the differences between them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from linmod.arrays import Floats
from linmod.errors import LinmodError, check_share, listing, option, quoted
from linmod.estimators.model import LinearModel
from linmod.estimators.response import Transformed
from linmod.formula.nodes import Name
from linmod.inference import tukey
from linmod.inference.absorbed_levels import with_effects
from linmod.inference.coefficients import Estimates
from linmod.inference.figures import caveats
from linmod.inference.grid import ReferenceGrid
from linmod.inference.predictors import Predictor, Predictors
from linmod.result import Result

MOST_PAIRS = 20_000


@dataclass(frozen=True)
class AdjustedMean:
    level: str
    by: str | None  # the level of the other factor
    estimate: float
    std_error: float
    conf_low: float
    conf_high: float
    estimate_original: float = math.nan  # for a response that is a log or a root
    conf_low_original: float = math.nan
    conf_high_original: float = math.nan


@dataclass(frozen=True)
class Pair:
    contrast: str
    by: str | None
    estimate: float
    std_error: float
    t_value: float
    p_value: float  # by Tukey's method, as is the interval
    conf_low: float
    conf_high: float
    ratio: float = math.nan  # for a response that is a log
    ratio_low: float = math.nan
    ratio_high: float = math.nan


@dataclass(frozen=True)
class Means(Result):
    """The prediction at each level of a factor, with all else equal, and each pair's difference."""

    _view = "questions_view:means"

    response: str
    factor: str
    by: str | None
    level: float  # of the intervals
    df: int
    means: tuple[AdjustedMean, ...]
    pairs: tuple[Pair, ...]
    notes: tuple[str, ...]


def means(
    predictors: Predictors,
    smearing: Mapping[str, Floats],
    factor: str,
    by: str | None,
    level: float,
) -> Means:
    """`smearing` holds each factor's figures by level, as `Training` has them."""
    check_share("level", level)
    asked = {str(name).replace(" ", "") for name in (factor, by)}
    variables = (*predictors.design.factors, *predictors.design.inputs)
    texts = (text for text in variables if text.replace(" ", "") in asked)
    predictors = replace(predictors, asked=tuple(texts))
    model, own = predictors.model, _factor(predictors, factor)
    other = None if by is None else _factor(predictors, by)
    if other == own:
        raise LinmodError(f"The means of {own.name} cannot be split by itself. Leave out by=.")
    groups: Sequence[str | None] = other.levels if other else [None]
    outer, inner = np.indices((len(groups), len(own.levels))).reshape(2, -1)
    at = {own: own.values.gather(inner)} | ({other: other.values.gather(outer)} if other else {})
    functions = with_effects(predictors, ReferenceGrid(predictors).rows(at), at, equally=True)

    found = Estimates.of_functions(model, functions, level)
    rows = []
    table = found.rows("estimate", "std_error", "conf_low", "conf_high")
    for group, index, one in zip(outer, inner, table, strict=True):
        levels = [(own, own.levels[index]), *([(other, other.levels[group])] if other else [])]
        known = [
            smearing[text][:, model.design.factors[text].levels.index(name)]
            for predictor, name in levels
            if (text := predictor.variable or "") in smearing
        ]
        original = _original(model, one, [figures for figures in known if figures[0]])
        extra = [] if original is None else original.tolist()
        figured = [*one, *extra]
        rows.append(AdjustedMean(own.levels[index], groups[group], *figured))
    pairs: list[Pair] = []
    notes = list(_averaging(predictors, own, other))
    if len(groups) * math.comb(len(own.levels), 2) > MOST_PAIRS:
        notes.append(f"There are over {MOST_PAIRS:,} pairs, so none is shown. Ask test for one.")
    else:
        for name, some in zip(groups, np.split(functions, len(groups)), strict=True):
            pairs += _pairs(model, own.levels, name, some, level)
    notes += [
        *_reading(model, rows, pairs, len(own.levels), own.variable in smearing),
        *caveats(model),
    ]
    names = (model.scale_text, own.name, other.name if other else None)
    return Means(*names, level, model.df_tests, tuple(rows), tuple(pairs), tuple(notes))


def _original(model: LinearModel, mean: Sequence[float], levels: Sequence[Floats]) -> Floats | None:
    """A mean and its interval in the response's own units, smeared by its own levels' residuals.

    Groups that differ in spread on a log scale have other means than one smearing would give.
    """
    estimate, error, *ends = mean
    values = np.array([estimate, *ends])
    if not (levels and (scale := model.response.original)):
        return model.response.in_own_units(values)
    (rows, first, second, variance), pooled = np.array(levels).T, np.array(scale.smearing)
    if scale.log_base is None:
        first, second = pooled + (np.array([first, second]).T - pooled).sum(axis=0)
        return Transformed(scale.smeared(first, max(second, first**2))).in_own_units(values)
    # The error of a group's mean is that of its own rows, where they spread more than the model's.
    excess = np.maximum(
        variance / (first * scale.log_base) ** 2 - model.sigma**2 / model.usual_weight, 0
    )
    widening = np.sqrt(1 + (excess / rows).sum() / (error**2 or math.nan))
    values[1:] = values[0] + (values[1:] - values[0]) * widening
    scale = scale.smeared(pooled[0] * np.prod(first / pooled[0]), 0.0)
    return Transformed(scale).in_own_units(values)


def _factor(predictors: Predictors, name: str) -> Predictor:
    found = predictors.named(name)
    if found.levels:
        return found
    factors = listing(predictors.design.factors, 20)
    raise LinmodError(
        f"{quoted(found.name)} is a number, and means are of a factor's levels. "
        f"{f'The factors are {factors}.' if factors else 'The model has no factor.'} "
        f"For a number, use slopes or effects, or fit it as factor({Name(found.name).text})."
    )


def _pairs(
    model: LinearModel, levels: Sequence[str], by: str | None, functions: Floats, level: float
) -> Iterator[Pair]:
    """A difference can be estimable where neither of its means is."""
    names, found = [], []
    for first in range(len(levels) - 1):
        names += [f"{levels[first]} - {second}" for second in levels[first + 1 :]]
        differences = functions[first] - functions[first + 1 :]
        found += Estimates.of_functions(model, differences, level).rows()
    if not found:
        return
    estimates, errors, t = np.array(found).T[:3]
    # The family is the fewest means that have as many pairs as can be estimated.
    family = math.ceil((1 + math.sqrt(1 + 8 * np.isfinite(t).sum())) / 2)
    reach = tukey.quantile(level, family, model.df_tests) * errors
    columns = [estimates, errors, t, tukey.p_values(t, family, model.df_tests)]
    columns += [estimates - reach, estimates + reach]
    scale = model.response.transform
    if scale and scale.log_base and not scale.shift:
        with np.errstate(over="ignore"):
            columns += [np.exp(scale.log_base * one) for one in (estimates, *columns[-2:])]
    for name, row in zip(names, np.array(columns).T.tolist(), strict=True):
        yield Pair(name, by, *row)


def _averaging(predictors: Predictors, own: Predictor, by: Predictor | None) -> Iterator[str]:
    others = [one for one in predictors.terms if one not in (own, by)]
    factors, absorbed = [one.name for one in others if one.levels], predictors.design.absorbed
    if not absorbed.connected:
        yield f"The effects of {listing(absorbed.counts)} are held at their mean over the rows."
    else:
        given = {*factors, own.name, by.name if by else None}
        factors += [name for name in absorbed.counts if name not in given]
    if factors:
        yield f"Averaged with equal weights over the levels of {listing(factors)}."
    held = [
        f"{one.name} = {predictors.label(one, predictors.mean(one))}"
        for one in others
        if not one.levels
    ]
    if held:
        yield f"Numbers stand at their means: {listing(held)}."
    for one in predictors.partners(own):
        if one == by:
            continue
        lead = f"{own.name} is in an interaction with {one.name}, so these means may mislead:"
        if one.levels:
            yield f"{lead} they average over it. See each level with {option('by', one.name)}."
        else:
            yield f"{lead} their differences hold at its mean alone. See effects for other values."


def _reading(
    model: LinearModel,
    rows: Sequence[AdjustedMean],
    pairs: Sequence[Pair],
    count: int,
    by_level: bool,
) -> Iterator[str]:
    if count > 2 and any(math.isfinite(pair.p_value) for pair in pairs):
        yield "The pairs' p-values and intervals allow for comparing all pairs, by Tukey's method."
    if any(math.isnan(row.estimate) for row in rows) or any(math.isnan(p.estimate) for p in pairs):
        yield (
            "NA cannot be estimated: it rests on a combination that training never saw, such as an "
            "empty cell, or on aliased columns."
        )
    if any(math.isfinite(row.estimate_original) for row in rows):
        own = "its own level's residuals" if by_level else "all the residuals"
        yield f"A mean in original units is corrected by smearing, with {own}."
    if any(math.isfinite(pair.ratio) for pair in pairs):
        yield "A ratio is that of the geometric means."
