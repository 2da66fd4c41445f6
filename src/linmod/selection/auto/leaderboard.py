"""The recipes side by side, by their errors on folds that they did not see."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from linmod.arrays import Floats
from linmod.selection.auto.recipes import SHAPES, Recipe
from linmod.selection.trace import Leaderboard, RecipeError

Errors = Mapping[Recipe, Floats]  # each row's weight times its squared error

# As shares of the least MSE. Many rows make a trifle significant, and a few wild ones make a large
# difference pass for noise.
_NO_MATTER, _TOO_MUCH = 0.002, 0.02


def joined(by_fold: Sequence[Errors], offered: Sequence[Recipe]) -> Errors:
    """Of the `offered` recipes. Where a fold lacked one, the next simpler stands in for it."""
    errors = {}
    for recipe in offered:
        simpler = [
            Recipe(shape, recipe.scale) for shape in SHAPES[SHAPES.index(recipe.shape) :: -1]
        ]
        simpler += [Recipe(shape, "identity") for shape, _ in simpler]
        parts = [fold[next(one for one in simpler if one in fold)] for fold in by_fold]
        errors[recipe] = np.concatenate(parts)
    return errors


def within_noise(errors: Errors) -> list[Recipe]:
    """Those whose paired difference from the best is within its standard error."""
    best = min(errors.values(), key=np.mean)
    least, most = _NO_MATTER * best.mean(), _TOO_MUCH * best.mean()
    return [
        recipe
        for recipe, own in errors.items()
        if np.mean(own - best) <= np.clip(_std_error(own - best), least, most)
    ]


def winner(errors: Errors) -> Recipe:
    """The simplest within noise of the best."""
    return min(within_noise(errors), key=lambda one: (one.complexity, np.mean(errors[one])))


def leaderboard(errors: Errors) -> Leaderboard:
    close, chosen, entries = within_noise(errors), winner(errors), []
    for recipe, own in errors.items():
        mse = float(own.mean())
        entries.append(
            RecipeError(
                *recipe, mse, math.sqrt(mse), _std_error(own), recipe in close, recipe == chosen
            )
        )
    return Leaderboard(sorted(entries, key=lambda entry: entry.mse))


def _std_error(values: Floats) -> float:
    size = float(np.abs(values).max()) or 1.0  # squared errors may be too large to square again
    return size * float(np.std(values / size)) / math.sqrt(max(len(values) - 1, 1))
