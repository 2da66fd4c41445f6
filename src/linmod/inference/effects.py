"""The prediction over each predictor's range, and the overview of these that a report shows."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np
import polars as pl

from linmod import defaults, seeded
from linmod.arrays import Floats
from linmod.design import Design
from linmod.errors import LinmodError, check_share, listing
from linmod.estimators.caveats import caveats
from linmod.frozen import frozen
from linmod.inference.coefficients import Estimates
from linmod.inference.grid import ReferenceGrid, columns_of, is_fixed, with_effects
from linmod.inference.importance import Importance, importance
from linmod.inference.predictors import Predictor, Predictors
from linmod.io import Batch, Table
from linmod.result import Result, in_render

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POINTS = 101
MOST_CURVES = 6
MOST_EFFECTS = 12
_SCATTERED_ROWS = 100_000
# A report does not wait seconds for the last digit of a bar.
_EXACT_TERMS = 15
_ORDERS = 200
_MOST_COLUMNS = 300


@frozen
class Point:
    value: float | str  # a number or a level; a date counts days since 1970, a timestamp seconds
    by: str | None  # the value of the predictor that splits the curves
    estimate: float
    conf_low: float
    conf_high: float


@frozen
class Effect:
    variable: str
    kind: str  # "factor", "number", "date" or "timestamp"
    by: str | None
    points: tuple[Point, ...]

    @property
    def curves(self) -> dict[str | None, list[Point]]:
        """The points, by the value of the predictor that splits them."""
        found: dict[str | None, list[Point]] = {}
        for point in self.points:
            found.setdefault(point.by, []).append(point)
        return found


@frozen
class Effects(Result):
    """The prediction over each variable's range, with a confidence band."""

    _view = "questions_view:effects"

    response: str
    level: float  # of the bands
    effects: tuple[Effect, ...]
    notes: tuple[str, ...]

    def plot(self) -> dict[str, Figure]:
        """A Matplotlib figure for each variable."""
        return cast("dict[str, Figure]", in_render("effect_plots:effect_figures")(self))


def effects(
    predictors: Predictors, chosen: Sequence[Predictor], level: float, at: object = None
) -> Effects:
    check_share("level", level)
    held = predictors.settings(at)
    if (
        sum(len(values) > 1 for values in held.values()) > 1
        or max(map(len, held.values()), default=0) > MOST_CURVES
    ):
        raise LinmodError(
            f"In at=, one variable may have up to {MOST_CURVES} values, and the others one."
        )
    found = tuple(_effect(predictors, one, level, held) for one in chosen)
    fixed = [
        f"{one.name} = {predictors.shown(one, held[one])[0]}" for one in held if len(held[one]) == 1
    ]
    notes = (
        *_notes(predictors, chosen, found, held),
        *[f"Unless they are the one that moves, {listing(fixed)}."] * bool(fixed),
        *predictors.beyond_range({one.name: held[one] for one in held if not one.levels}),
        *caveats(predictors.model),
    )
    return Effects(predictors.design.terms.response.text, level, found, notes)


def strongest(predictors: Predictors, count: int) -> list[Predictor]:
    """By the spread that their columns give the prediction, in the order of the formula."""
    model = predictors.model
    sizes = np.append(np.abs(model.estimates) * model.column_lengths, 0.0)
    size = {one: sizes[columns_of(model.design, t)].sum() for one, t in predictors.terms.items()}
    kept = set(sorted(size, key=size.__getitem__, reverse=True)[:count])
    return [one for one in size if one in kept]


def _effect(
    predictors: Predictors, own: Predictor, level: float, held: Mapping[Predictor, pl.Series]
) -> Effect:
    model = predictors.model
    if own.levels:
        values, shown = own.values, list[float | str](own.levels)
    else:
        values = pl.Series(np.linspace(*model.design.ranges[own.column], POINTS))
        shown = values.to_list()
    several = [one for one in held if len(held[one]) > 1 and one != own]
    free = (
        one for one in predictors.partners(own) if not (is_fixed(predictors, one) or one in held)
    )
    by, splits, labels = next(itertools.chain(several, free), None), pl.Series([0.0]), [""]
    if by:
        splits, labels = (
            (held[by], predictors.shown(by, held[by])) if several else _splits(predictors, by)
        )
    outer, inner = np.indices((len(splits), len(values))).reshape(2, -1)
    at = {one: given.gather(0 * outer) for one, given in held.items()}
    at |= {own: values.gather(inner)} | ({by: splits.gather(outer)} if by else {})
    functions = with_effects(predictors, _functions(predictors, at), at, equally=False)
    found = Estimates.of_functions(model, functions, level)
    table = model.response.mean(np.array(found.rows("estimate", "conf_low", "conf_high")))
    points = (
        Point(shown[index], labels[split] if by else None, *row)
        for split, index, row in zip(outer, inner, table.tolist(), strict=True)
    )
    kind = "factor" if own.levels else own.kind
    return Effect(own.name, kind, by.name if by else None, tuple(points))


def _functions(predictors: Predictors, at: dict[Predictor, pl.Series]) -> Floats:
    """Terms that no interaction ties to those in `at` stand at their training means.

    That needs no grid, and can be estimated whatever cells of theirs are empty.
    """
    design, grid = predictors.design, ReferenceGrid(predictors, by_shares=True)
    if not design.intercept:  # such a model keeps no means of its columns
        return grid.rows(at)
    tied, terms = list(at), {len(design.spans): None}
    for one in tied:
        terms |= dict.fromkeys(predictors.terms[one])
        tied += [other for other in predictors.partners(one) if other not in tied]
    functions = grid.rows(at, terms)
    rest = np.setdiff1d(np.arange(1, design.width), columns_of(design, terms))
    functions[:, rest] = predictors.model.means[rest]
    return functions


def _splits(predictors: Predictors, by: Predictor) -> tuple[pl.Series, list[str]]:
    """The commonest levels; or a number's mean, and a standard deviation to each side."""
    if by.levels:
        shares = predictors.shares(by)
        order = np.arange(len(by.levels)) if shares is None else np.argsort(-shares, kind="stable")
        picks = np.sort(order[:MOST_CURVES])
        return by.values.gather(picks), [by.levels[index] for index in picks]
    low, high = predictors.design.ranges[by.column]
    if math.isnan(sd := predictors.sd(by)):
        mean, sd = (low + high) / 2, (high - low) / 4
    else:
        mean = predictors.mean(by)
    if low == high or predictors.has_two_values(by.name):
        values = np.array([low, high])
    else:
        decimals = 1 - math.floor(math.log10(sd))
        values = np.array([round(mean + side * sd, decimals) for side in (-1, 0, 1)])
    by_label = {predictors.label(by, value): value for value in np.clip(values, low, high)}
    return pl.Series(list(by_label.values())), list(by_label)


def _notes(
    predictors: Predictors,
    chosen: Sequence[Predictor],
    found: Sequence[Effect],
    held: Collection[Predictor],
) -> Iterator[str]:
    if len(predictors.terms) > 1 or predictors.fixed_by_effects:
        yield "While one variable moves, the others stand at their averages over the training rows."
    for one in chosen:
        partners = [other for other in predictors.partners(one) if other not in held]
        if partners and (count := len(partners[0].levels)) > MOST_CURVES:
            yield (
                f"The effect of {one.name} is shown for {MOST_CURVES} of the {count:,} levels of "
                f"{partners[0].name}."
            )
        if names := [other.name for other in partners[1:]]:
            yield f"The effect of {one.name} depends on {listing(names)} too."
    unknown = [one.variable for one in found if any(math.isnan(p.estimate) for p in one.points)]
    if unknown:
        yield (
            f"Some values cannot be estimated for {listing(unknown)}: they rest on a combination "
            "that training never saw, or on aliased columns."
        )


@frozen
class Overview:
    effects: Effects | None
    scatter: tuple[Floats, Floats] | None  # the rows, where the only predictor is a number
    importance: Importance | None
    notes: tuple[str, ...]


def overview(predictors: Predictors, rows: Table | None) -> Overview:
    """`rows` are those that the model was fitted on. What cannot be found becomes a note."""
    model, notes = predictors.model, []
    curves = scatter = shares = None
    try:
        drawn = {one.variable for one in model.method.profiles}  # but for their interactions
        chosen = [
            one
            for one in strongest(predictors, MOST_EFFECTS)
            if predictors.partners(one) or not drawn.issuperset(predictors.variables(one))
        ]
        curves = effects(predictors, chosen, defaults.LEVEL) if chosen else None
        count = len(predictors.terms)
        if chosen and count > MOST_EFFECTS:
            notes.append(f"These are among the {MOST_EFFECTS} strongest of {count:,} variables.")
        if rows and count == len(chosen) == 1 and not chosen[0].levels:
            task = partial(_some_rows, model.design, chosen[0].column, _SCATTERED_ROWS / model.n)
            x, y = np.hstack(list(rows.map(task, "Plotting")))
            scatter = x, y
    except LinmodError as error:
        notes.append(f"The effects are not shown. {error}")
    if len(model.design.spans) > 1 and model.total_squares and model.has_sums_of_squares:
        if model.design.width <= _MOST_COLUMNS:
            shares = importance(model, _EXACT_TERMS, _ORDERS)
        else:
            notes.append(f"Importance is left out above {_MOST_COLUMNS} columns: ask for it alone.")
    told = [note for result in (curves, shares) if result for note in result.notes]
    return Overview(curves, scatter, shares, (*notes, *told))


def _some_rows(design: Design, column: str, share: float, batch: Batch) -> Floats:
    batch = batch.filter(seeded.uniform(batch.start + np.arange(batch.size), 0) < share)
    return np.array([batch.numbers(column), design.evaluator(batch).number(design.terms.response)])
