"""What the effects after | add to a function of the coefficients, once a question sets values."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from linmod.arrays import Floats, Ints
from linmod.design.absorbed import FixedEffect
from linmod.formula.nodes import Name
from linmod.inference.predictors import Predictor, Predictors


def with_effects(
    predictors: Predictors, functions: Floats, at: Mapping[Predictor, pl.Series], *, equally: bool
) -> Floats:
    """With the further columns that `contrasts` takes.

    An effect whose own column is in `at` stands at that level. Any other is averaged: `equally`
    over its levels, or else over the rows. What the effects fix cannot be set without them.
    """
    if not (absorbed := predictors.design.absorbed):
        return functions
    functions, unknown, averaged = functions.copy(), np.zeros(len(functions)), 0.0
    own = {effect: one for one in at if (effect := _effect_of(predictors, one))}
    for one in at:
        if is_fixed(predictors, one):
            unknown += at[one].rank("dense").fill_null(0).to_numpy()
    levels = []
    for effect in absorbed.effects:
        count, shares = len(effect.levels), effect.weights / effect.weights.sum()
        if effect in own:
            weights = np.eye(count)[_places(effect, at[own[effect]])]
            levels.append((weights - shares) / np.sqrt(effect.weights))
        elif equally and absorbed.connected:
            weights = np.full(count, 1 / count)
            averaged += float(np.sum((weights - shares) ** 2 / effect.weights))
        else:
            continue
        parts = weights @ effect.parts.T
        functions[:, 1:-1] -= parts[..., :-1]
        functions[:, -1] += parts[..., -1]
    return np.column_stack([functions, unknown, np.full(len(unknown), averaged**0.5), *levels])


def is_fixed(predictors: Predictors, predictor: Predictor) -> bool:
    """Whether the effects leave nothing of it, and yet it is not one of them."""
    design = predictors.design
    fixed = {*design.terms.absorbed_columns, *design.absorbed.fixed_inputs}
    return bool(fixed) and fixed >= set(predictor.inputs) and not _effect_of(predictors, predictor)


def _effect_of(predictors: Predictors, predictor: Predictor) -> FixedEffect | None:
    """The one that has the same levels."""
    absorbed = predictors.design.absorbed
    for effect in absorbed.effects if absorbed.connected else ():
        alike = effect.node == Name(predictor.name) and len(effect.levels) == len(predictor.levels)
        if alike and _places(effect, predictor.values).min() >= 0:
            return effect
    return None


def _places(effect: FixedEffect, values: pl.Series) -> Ints:
    if not effect.levels.values.dtype.is_float():
        truths = values.dtype.is_float()
        return effect.levels.places(
            values.cast(bool).cast(str).str.to_uppercase() if truths else values
        )
    return effect.levels.places(pl.Series(values.cast(pl.Float64, strict=False).to_numpy()))
