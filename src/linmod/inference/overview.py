"""What a report shows of a model whose coefficients say little: effects and importance."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from linmod import defaults, seeded
from linmod.arrays import Floats
from linmod.design import Design
from linmod.errors import LinmodError
from linmod.inference.effects import Effects, effects, strongest
from linmod.inference.importance import Importance, importance
from linmod.inference.predictors import Predictors
from linmod.io import Batch, Table

MOST_EFFECTS = 12
_SCATTERED_ROWS = 100_000
# A report does not wait seconds for the last digit of a bar.
_EXACT_TERMS = 15
_ORDERS = 200
_MOST_COLUMNS = 300


@dataclass(frozen=True)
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
        chosen = strongest(predictors, MOST_EFFECTS)
        if model.method.profiles:  # whose own plots lack only the interactions
            chosen = [one for one in chosen if predictors.partners(one)]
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
