"""Adjusted means of a factor's levels, and the differences between them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from linmod import distributions
from linmod.arrays import Floats
from linmod.errors import LinmodError, check_share, listing, option, quoted
from linmod.estimators.caveats import averaged_effects, caveats
from linmod.estimators.contrasts import contrasts
from linmod.estimators.model import LinearModel
from linmod.estimators.response import Transformed
from linmod.formula.nodes import Name
from linmod.inference.coefficients import Estimates
from linmod.inference.grid import ReferenceGrid, with_effects
from linmod.inference.predictors import Predictor, Predictors
from linmod.result import Result

MOST_PAIRS = 20_000
_WIDEST = 52.0  # a range of normal values this wide has a probability near 1e-296
_POINTS = 1500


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
    df: float
    means: tuple[AdjustedMean, ...]
    pairs: tuple[Pair, ...]
    notes: tuple[str, ...]
    _ratio: str = "ratio"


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
    if model.response.has_link:
        found = found.through(model.response)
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
    response = model.design.terms.response.text if model.response.has_link else model.scale_text
    names = (response, own.name, other.name if other else None)
    return Means(
        *names,
        level,
        model.df_tests,
        tuple(rows),
        tuple(pairs),
        tuple(notes),
        model.response.ratio or "ratio",
    )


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
    reach = tukey_quantile(level, family, model.df_tests) * errors
    columns = [estimates, errors, t, tukey_p_values(t, family, model.df_tests)]
    columns += [estimates - reach, estimates + reach]
    scale = model.response.transform
    if scale and scale.log_base and not scale.shift:
        with np.errstate(over="ignore"):
            columns += [np.exp(scale.log_base * one) for one in (estimates, *columns[-2:])]
    if model.response.has_link:
        estimates, errors = _differences(model, functions)
        reach = tukey_quantile(level, family, model.df_tests) * errors
        columns[:2], columns[4:6] = (estimates, errors), (estimates - reach, estimates + reach)
    for name, row in zip(names, np.array(columns).T.tolist(), strict=True):
        yield Pair(name, by, *row)


def _differences(model: LinearModel, functions: Floats) -> tuple[Floats, Floats]:
    """Of each pair of means under a link, with their errors by the delta method."""
    linear = contrasts(model, functions).estimates
    values, gradients = (
        model.response.mean(linear),
        model.response.slope(linear)[:, None] * functions,
    )
    firsts = range(len(functions) - 1)
    errors = [contrasts(model, gradients[at] - gradients[at + 1 :]).std_errors for at in firsts]
    return np.concatenate([values[at] - values[at + 1 :] for at in firsts]), np.concatenate(errors)


def _averaging(predictors: Predictors, own: Predictor, by: Predictor | None) -> Iterator[str]:
    others = [one for one in predictors.terms if one not in (own, by)]
    factors = [one.name for one in others if one.levels]
    effects, notes = averaged_effects(predictors.model)
    factors += [name for name in effects if name not in {*factors, own.name, by and by.name}]
    yield from notes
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
    if ratio := model.response.ratio:
        yield (
            f"Levels are averaged on the scale of {model.scale_text}. A pair's p-value is that of "
            f"its {ratio}."
        )
    elif any(math.isfinite(pair.ratio) for pair in pairs):
        yield "A ratio is that of the geometric means."


def tukey_p_values(t: Floats, means: int, df: float) -> Floats:
    """The chance that the largest t among all the pairs is as large as each of these."""
    if means <= 2:
        return np.asarray(distributions.t_p_value(t, df))
    return np.array([_tail(abs(one), means, df) if math.isfinite(one) else np.nan for one in t])


def tukey_quantile(level: float, means: int, df: float) -> float:
    """The half-width, in standard errors, of intervals that hold for all the pairs together."""
    alone = distributions.t_quantile(level, df)
    if means <= 2 or not math.isfinite(alone):
        return alone
    from scipy.optimize import brentq

    bonferroni = distributions.t_quantile(1 - (1 - level) / means**2, df)
    return float(brentq(lambda t: _tail(t, means, df) - (1 - level), alone, bonferroni))


def _tail(t: float, means: int, df: float) -> float:
    """The range's tail, averaged over the logarithm of the estimated standard deviation."""
    if df == math.inf:
        return (
            float(np.exp(_log_tail(means)(width))) if (width := math.sqrt(2) * t) < _WIDEST else 0.0
        )
    peak, spread = -math.log1p(t * t / df) / 2, 1 / math.sqrt(2 * df)
    logs = np.linspace(peak - 10 * spread - 30 / df, min(peak + 2, 0) + 10 * spread, _POINTS)
    # The density of log s is exp(df (log s - (s^2 - 1) / 2)), over its own integral.
    whole = np.linspace(-10 * spread - 30 / df, 10 * spread, _POINTS)
    total = np.exp(df * (whole - np.expm1(2 * whole) / 2)).sum() * (whole[1] - whole[0])
    ranges = math.sqrt(2) * t * np.exp(logs)
    tails = np.where(ranges < _WIDEST, _log_tail(means)(np.minimum(ranges, _WIDEST)), -np.inf)
    found = np.exp(tails + df * (logs - np.expm1(2 * logs) / 2)).sum() * (logs[1] - logs[0])
    return min(float(found / total), 1.0)


@lru_cache(maxsize=8)
def _log_tail(means: int) -> Any:
    """Of the range of standard normal values: the largest is z, and another is below z - range."""
    from scipy.interpolate import CubicSpline

    ranges = _WIDEST * np.linspace(0, 1, 1000)[:, None] ** 2
    step = 0.08
    z = ranges / 2 + np.arange(-9, 9, step)
    below = special.ndtr(z)
    with np.errstate(divide="ignore"):
        another = -np.expm1((means - 1) * np.log1p(-special.ndtr(z - ranges) / below))
    largest = means * np.exp(-z * z / 2) / math.sqrt(2 * math.pi) * below ** (means - 1)
    return CubicSpline(ranges[:, 0], np.log((largest * another).sum(axis=1) * step))
