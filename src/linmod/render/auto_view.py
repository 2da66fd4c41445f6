"""What `auto` tried, what helped, and what it chose."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

from linmod.errors import counted, listing
from linmod.render import evaluation_view, profile_view
from linmod.render.blocks import Block, Grid, Heading, Items, Paragraph
from linmod.render.model_view import view_of
from linmod.render.notes import notes_of
from linmod.render.numbers import number
from linmod.selection.auto.procedure import AutoTrace
from linmod.selection.auto.recipes import SCALES, SHAPES
from linmod.selection.trace import RecipeError

_SHAPES = {
    "mean": "the mean",
    "linear": "the plain linear model",
    "shrunk": "the shrunk linear model",
    "curves": "curves",
    "interactions": "curves and interactions",
}
_MUCH_LESS = 0.9
_STEPS = {"shrunk": "shrinking", "curves": "curves", "interactions": "interactions"}
_SCALES = {"identity": "own", "log": "log", "sqrt": "square-root"}


def _named(shape: str, scale: str) -> str:
    if scale == SCALES[0]:
        return _SHAPES[shape]
    return (
        f"{'straight lines' if shape == 'linear' else _SHAPES[shape]} on the {_SCALES[scale]} scale"
    )


def _flatness_costs(found: AutoTrace) -> bool:
    return found.extrapolating_rmse < _MUCH_LESS * min(one.rmse for one in found.leaderboard)


def leaderboard(entries: Sequence[RecipeError]) -> list[Block]:
    """A row for each shape, and a column for each scale."""
    cells = {
        (
            one.recipe,
            one.scale,
        ): f"{'* ' if one.chosen else '~ ' * one.within_noise}{number(one.rmse)}"
        for one in entries
    }
    scales = [scale for scale in SCALES if any(one.scale == scale for one in entries)]
    rows = [
        (
            _SHAPES[shape].removeprefix("the ").capitalize(),
            *(cells.get((shape, one), "") for one in scales),
        )
        for shape in SHAPES
        if (shape, SCALES[0]) in cells
    ]
    header = ("Validated RMSE", *(f"{_SCALES[scale].capitalize()} scale" for scale in scales))
    return [
        Grid(header, rows),
        Paragraph(
            "* marks the simplest of those (~) within noise of the best. "
            "All are flat outside the training range."
        ),
    ]


def what_helped(found: AutoTrace, *, details: bool = True) -> str:
    rmse = {(one.recipe, one.scale): one.rmse for one in found.leaderboard}
    shape, scale = next((one.recipe, one.scale) for one in found.leaderboard if one.chosen)
    opening, plain = f"Chosen: {_named(shape, scale)}.", ("linear", SCALES[0])
    if _flatness_costs(found):
        return f"{opening} It is the best of recipes that are all flat outside the training range."
    if shape == "mean":
        return f"{opening} No recipe clearly predicts better than that."
    if (shape, scale) == plain:
        return f"{opening} Shrinking, curves, interactions and other scales did not clearly help."
    # The step to its scale is taken as late as makes the fewest steps go backwards.
    shapes = [
        one
        for one in SHAPES[1 : SHAPES.index(shape) + 1]
        if (one, scale) in rmse and (one, SCALES[0]) in rmse
    ]
    routes = [
        [
            *((one, SCALES[0]) for one in shapes[: turn + 1]),
            *((one, scale) for one in shapes[turn:]),
        ]
        for turn in reversed(range(len(shapes)))
    ]
    route = min(
        routes, key=lambda one: sum(max(rmse[b] - rmse[a], 0) for a, b in itertools.pairwise(one))
    )
    parts = []
    for before, after in itertools.pairwise(route):
        if details and abs(gain := (rmse[before] - rmse[after]) / rmse[plain]) >= 5e-4:
            what = _STEPS[after[0]] if after[1] == before[1] else f"the {_SCALES[scale]} scale"
            parts.append(f"{gain:.1%} from {what}")
    return (
        f"{opening} Its RMSE is {1 - rmse[shape, scale] / rmse[plain]:.1%} below the plain linear "
        f"model's{': ' if parts else ''}{listing(parts)}."
    )


def warnings(found: AutoTrace) -> list[str]:
    response = found.fit.design.terms.response.text
    told = [
        f"{leak.share:.1%} of the variation in {leak.name} goes with {response}. If it is not "
        f"known at the time of predicting, leave it out, as in `{response} ~ . - {leak.name}`."
        for leak in found.leaks
    ]
    if _flatness_costs(found):
        told.append(
            "Flat curves cost much here: straight lines that go on past the training range have a "
            f"validated RMSE of {number(found.extrapolating_rmse)}. Use fit, or select with ridge."
        )
    return told


def _findings(found: AutoTrace, *, details: bool) -> list[Block]:
    told = warnings(found)
    blocks: list[Block] = [Items(told, ["finding"] * len(told))] if told else []
    return [*blocks, Paragraph(what_helped(found, details=details))]


def _comparison(found: AutoTrace) -> list[Block]:
    told = list(found.notes)
    if found.by_fold:
        counts = Counter(_named(*recipe) for recipe in found.by_fold).most_common()
        chosen = "; ".join(f"{name} ({count})" for name, count in counts)
        told.append(f"Repeated without each fold, it chose: {chosen}.")
    return [*leaderboard(found.leaderboard), Items(told)]


def story(found: AutoTrace) -> list[Block]:
    """For a report."""
    return [*_findings(found, details=True), *_comparison(found)]


def title(found: AutoTrace) -> str:
    response = found.fit.design.terms.response.text
    return f"Automatic model of {response} on {counted(found.fit.n, 'row')}"


def choice(found: AutoTrace, *, details: bool) -> list[Block]:
    return [*_findings(found, details=details), *profile_view.strongest(found.fit)]


def evidence(found: AutoTrace, *, details: bool) -> list[Block]:
    fit = found.fit
    blocks = [Heading("Chosen model"), profile_view.opening(fit)]
    blocks += profile_view.variables(fit, details=details)
    if not details:
        return [*blocks, Items([*notes_of(fit), *found.notes])]
    blocks += [view_of(fit).grid(), Items(notes_of(fit))]
    blocks += [Heading(f"Recipes ({found.method})"), *_comparison(found)]
    return blocks + (evaluation_view.validated(fit.validation) if fit.validation else [])


def notes(found: AutoTrace) -> list[str]:
    return [*warnings(found), *found.notes]


def values(found: AutoTrace) -> dict[str, Any]:
    return {
        "leaderboard": found.leaderboard,
        "leaks": found.leaks,
        "what_helped": what_helped(found),
    }
