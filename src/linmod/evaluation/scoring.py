"""The pass over two columns, actual and predicted, from any model."""

from __future__ import annotations

from functools import partial

import numpy as np

from linmod import limits
from linmod.arrays import Floats
from linmod.design.screening import not_finite
from linmod.errors import LinmodError, counted
from linmod.evaluation.accuracy import (
    ALL_ROWS_UP_TO,
    SAMPLED,
    Accuracy,
    Pairs,
    Ranks,
    Tally,
    joined,
    sampled,
)
from linmod.formula.nodes import Name
from linmod.io import Batch, Table
from linmod.merging import merged


def score_columns(table: Table, actual: str, predicted: str) -> tuple[Accuracy, Ranks, list[str]]:
    """The figures of two columns, and notes on what was left out of them."""
    task = partial(_score, actual, predicted, table.height)
    tally, actuals, predictions = table.reduce(task, merged, "Scoring")
    if not tally:
        raise LinmodError(
            f"No row has both {actual} and {predicted}, so there is nothing to score."
        )
    accuracy, notes = tally.accuracy(), list(table.notes)
    if accuracy.mean_size and not limits.SMALLEST_VALUE < accuracy.mean_size < limits.LARGEST_VALUE:
        raise LinmodError(f"The values of {actual} are too large or small to square. Rescale them.")
    if dropped := table.height - accuracy.n:
        notes.append(f"Dropped {counted(dropped, 'row')} with no {actual} or no {predicted}.")
    if table.height > ALL_ROWS_UP_TO:
        notes.append(SAMPLED)
    return accuracy, Pairs(joined(actuals), joined(predictions)).ranks, notes


def _score(
    actual: str, predicted: str, total: int, batch: Batch
) -> tuple[Tally | None, list[Floats], list[Floats]]:
    both = np.array([batch.numbers(actual), batch.numbers(predicted)])
    for name, values in zip((actual, predicted), both, strict=True):
        if np.isinf(values).any():
            raise not_finite(Name(name), batch, int(np.isinf(values).argmax()))
    present = ~np.isnan(both).any(axis=0)
    kept = sampled(batch.start, batch.size, total)
    pairs = both[:, kept][:, present[kept]]
    tally = Tally.of(both[0, present], both[1, present], None) if present.any() else None
    return tally, [pairs[0]], [pairs[1]]
