"""Adjusted means of a factor's levels, and the differences between them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

import numpy as np
import polars as pl

from linmod import defaults
from linmod.arrays import Floats, Ints
from linmod.errors import (
    LinmodError,
    check_choice,
    check_share,
    listing,
    option,
    quoted,
    suggestion,
)
from linmod.estimators.caveats import averaged_effects, caveats
from linmod.estimators.contrasts import contrasts
from linmod.estimators.model import LinearModel
from linmod.estimators.response import Transformed
from linmod.formula.nodes import Name
from linmod.frozen import frozen, replace
from linmod.inference.coefficients import Estimates
from linmod.inference.comparisons import adjusted
from linmod.inference.grid import ReferenceGrid, with_effects
from linmod.inference.predictors import Predictor, Predictors, as_level
from linmod.result import Result

MOST_PAIRS = 20_000


@frozen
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


@frozen
class Pair:
    contrast: str
    by: str | None
    estimate: float
    std_error: float
    t_value: float
    p_value: float  # allowing for the other pairs, as does the interval
    conf_low: float
    conf_high: float
    ratio: float = math.nan  # for a response that is a log
    ratio_low: float = math.nan
    ratio_high: float = math.nan


@frozen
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


@frozen
class Comparing:
    """Which levels are compared, and how the tests allow for their number."""

    against: str | None
    adjust: str

    @classmethod
    def of(cls, own: Predictor, against: object, adjust: str | None) -> Comparing:
        adjust = adjust or ("tukey" if against is None else "dunnett")
        check_choice("adjust", adjust, get_args(defaults.Adjustment))
        if adjust == ("dunnett" if against is None else "tukey"):
            raise LinmodError(
                "Tukey's method is for all pairs, and Dunnett's for each level against= one. Leave "
                "out adjust=."
            )
        label = None if against is None else as_level(against, own.levels)
        if label is not None and label not in own.levels:
            hint = suggestion(label, own.levels, "levels")
            raise LinmodError(f"{own.name} has no level {quoted(label)}. {hint}")
        return cls(label, adjust)

    def pairs(self, levels: Sequence[str]) -> list[tuple[Ints, Ints]]:
        """The places of the first and the second levels, some pairs at a time."""
        places = np.arange(len(levels))
        if self.against is None:
            return [(np.full(len(levels) - at - 1, at), places[at + 1 :]) for at in places[:-1]]
        control = levels.index(self.against)
        return [(np.delete(places, control), np.full(len(levels) - 1, control))]

    @property
    def note(self) -> str:
        if self.adjust == "none":
            return "The p-values and intervals do not allow for making several comparisons."
        what = "all pairs" if self.against is None else f"each level with {self.against}"
        lead = f"The pairs' p-values and intervals allow for comparing {what}, by"
        if self.adjust == "holm":
            return f"{lead} Holm's and by Bonferroni's method."
        return f"{lead} {self.adjust.capitalize()}'s method."


def means(
    predictors: Predictors,
    factor: str,
    by: str | None,
    level: float,
    asked_at: object = None,
    against: object = None,
    adjust: str | None = None,
) -> Means:
    """The adjusted mean at each level of a factor, and the differences between levels."""
    check_share("level", level)
    smearing = predictors.training.level_smearing
    asked = {str(name).replace(" ", "") for name in (factor, by)}
    variables = (*predictors.design.factors, *predictors.design.inputs)
    texts = (text for text in variables if text.replace(" ", "") in asked)
    predictors = replace(predictors, asked=tuple(texts))
    model, own, held = predictors.model, _factor(predictors, factor), predictors.settings(asked_at)
    comparing, (other, splits) = Comparing.of(own, against, adjust), _split(predictors, by, held)
    if own in (other, *held):
        raise LinmodError(f"The means are those of {own.name}. Leave it out of by= and at=.")
    groups: Sequence[str | None] = predictors.shown(other, splits) if other else [None]
    outer, inner = np.indices((len(groups), len(own.levels))).reshape(2, -1)
    at = {one: values.gather(0 * outer) for one, values in held.items()}
    at |= {own: own.values.gather(inner)} | ({other: splits.gather(outer)} if other else {})
    functions = with_effects(predictors, ReferenceGrid(predictors).rows(at), at, equally=True)
    found = Estimates.of_functions(model, functions, level)
    if model.response.has_link:
        found = found.through(model.response)
    rows = []
    table = found.rows("estimate", "std_error", "conf_low", "conf_high")
    for group, index, one in zip(outer, inner, table, strict=True):
        levels = [(own, own.levels[index]), *([(other, str(groups[group]))] if other else [])]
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
    notes = [*_averaging(predictors, own, other, held)]
    notes += predictors.beyond_range({one.name: at[one] for one in at if not one.levels})
    if against is None and len(groups) * math.comb(len(own.levels), 2) > MOST_PAIRS:
        notes.append(f"There are over {MOST_PAIRS:,} pairs, so none is shown. Give against=.")
    else:
        for name, some in zip(groups, np.split(functions, len(groups)), strict=True):
            pairs += _pairs(model, own.levels, name, some, level, comparing)
    if len(own.levels) > 2 and any(math.isfinite(pair.p_value) for pair in pairs):
        notes.append(comparing.note)
    notes += [*_reading(model, rows, pairs, own.variable in smearing), *caveats(model)]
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


def _split(
    predictors: Predictors, by: str | None, held: Mapping[Predictor, pl.Series]
) -> tuple[Predictor | None, pl.Series]:
    """The predictor at each of whose values the levels are compared: `by`, or one with several."""
    splitting = {one for one, values in held.items() if len(values) > 1}
    splitting |= set() if by is None else {predictors.named(by)}
    if len(splitting) > 1:
        raise LinmodError("Means can be split by one variable. Give the others one value in at=.")
    for one in splitting:
        return one, held[one] if one in held else _factor(predictors, one.name).values
    return None, pl.Series([0.0])


def _pairs(
    model: LinearModel,
    levels: Sequence[str],
    by: str | None,
    functions: Floats,
    level: float,
    comparing: Comparing,
) -> Iterator[Pair]:
    """Compare the levels. A difference can be estimable where neither of its means is."""
    if len(levels) < 2:
        return
    runs = comparing.pairs(levels)
    estimates, errors, loadings = _differences(model, functions, runs)
    with np.errstate(all="ignore"):
        t = np.where(errors > 0, estimates / errors, np.nan)
    if model.robust:
        loadings = loadings @ model.robust.root
    else:  # with the errors of any absorbed levels
        first, second = runs[-1]
        beyond = functions[:, model.design.width + 3 :]
        loadings = np.hstack([loadings, beyond[first] - beyond[second]])
    p_values, reach = adjusted(comparing.adjust, t, loadings, model.df_tests, level)
    ends = [estimates - reach * errors, estimates + reach * errors]
    ratios, scale = [], model.response.transform
    if scale and scale.log_base and not scale.shift:
        with np.errstate(over="ignore"):
            ratios = [np.exp(scale.log_base * one) for one in (estimates, *ends)]
    if model.response.has_link:  # by the delta method
        linear = contrasts(model, functions).estimates
        values, slopes = model.response.mean(linear), model.response.slope(linear)
        errors = _differences(model, slopes[:, None] * functions, runs)[1]
        estimates = np.concatenate([values[first] - values[second] for first, second in runs])
        ends = [estimates - reach * errors, estimates + reach * errors]
    names = (f"{levels[a]} - {levels[b]}" for run in runs for a, b in zip(*run, strict=True))
    table = np.array([estimates, errors, t, p_values, *ends, *ratios]).T.tolist()
    for name, row in zip(names, table, strict=True):
        yield Pair(name, by, *row)


def _differences(
    model: LinearModel, functions: Floats, runs: Sequence[tuple[Ints, Ints]]
) -> tuple[Floats, Floats, Floats]:
    """The estimates and errors of the pairs' differences, and the last run's loadings."""
    estimates, errors = [], []
    for first, second in runs:
        found = contrasts(model, functions[first] - functions[second])
        estimates.append(found.estimates)
        errors.append(found.std_errors)
    return np.concatenate(estimates), np.concatenate(errors), found.loadings


def _averaging(
    predictors: Predictors, own: Predictor, by: Predictor | None, at: Mapping[Predictor, pl.Series]
) -> Iterator[str]:
    others = [one for one in predictors.terms if one not in (own, by, *at)]
    if fixed := [f"{one.name} = {predictors.shown(one, at[one])[0]}" for one in at if one != by]:
        yield f"At {listing(fixed)}."
    factors = [one.name for one in others if one.levels]
    effects, notes = averaged_effects(predictors.model)
    factors += [
        name
        for name in effects
        if name not in {*factors, own.name, by and by.name, *(one.name for one in at)}
    ]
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
        if one in (by, *at):
            continue
        lead = f"{own.name} is in an interaction with {one.name}, so these means may mislead:"
        if one.levels:
            yield f"{lead} they average over it. See each level with {option('by', one.name)}."
        else:
            yield f"{lead} their differences hold at its mean alone. Give other values with at=."


def _reading(
    model: LinearModel, rows: Sequence[AdjustedMean], pairs: Sequence[Pair], by_level: bool
) -> Iterator[str]:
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
