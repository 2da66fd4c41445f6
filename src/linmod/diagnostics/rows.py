"""The training rows once more: those that a fit used, found again in its data."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

from linmod.arrays import Mask
from linmod.design import encode, load_for, screen
from linmod.design.provenance import Holdout
from linmod.design.survey import check_weights, usable
from linmod.errors import LinmodError
from linmod.estimators.model import LinearModel
from linmod.evaluation.fit import Fit
from linmod.io import Batch, Dataset, Table
from linmod.resampling.holdout import held_out


@dataclass(frozen=True)
class TrainingRows:
    whole: Table  # as it was given
    used: Table
    chooser: Chooser


@dataclass(frozen=True)
class Chooser:
    """Finds again the rows that a fit used."""

    model: LinearModel
    holdout: Holdout | None
    total: int

    def __call__(self, batch: Batch) -> Mask:
        design = self.model.design
        if design.weights:
            check_weights(design.weights, batch)
        required = [name for name in design.required if name in batch.frame.columns]
        keep = usable(required, design.weights, batch)
        keep &= design.passes_filters(batch)
        if self.holdout:
            keep &= ~held_out(self.holdout, self.total, batch)
        for fault in screen(design, batch, [design.terms.response]):
            keep &= ~fault.rows
        return keep


def training_rows(fit: Fit, dataset: Dataset) -> TrainingRows:
    """Refuses other data: leverages and residual tests mean nothing on it."""
    design = fit.design
    needed = [*design.terms.response.inputs, *design.inputs, *filter(None, [design.weights])]
    needed += design.filter_columns
    if fit.provenance.holdout:
        needed += fit.provenance.holdout.columns
    roles = filter(None, [fit.provenance.unit, fit.provenance.time])
    table = load_for([design], dataset, needed, [*design.required, *roles])
    chooser = Chooser(fit.portable, fit.provenance.holdout, table.height)
    heights, squares = zip(*table.map(partial(_tally, chooser), "Checking rows"), strict=True)
    length, n = math.sqrt(fit.rss), sum(heights)
    same = abs(math.sqrt(sum(squares)) - length) <= 1e-7 * length + fit.solution.residual_noise
    if n != fit.n or not same:
        cause = f"has {n:,} usable rows, not {fit.n:,}" if n != fit.n else "gives other residuals"
        raise LinmodError(
            f"This needs the data that the model was fitted on ({fit.provenance.source}), and "
            f"{table.name} {cause}. Give that data, with any sheet=, header= or rows= of the fit; "
            "or judge new rows with evaluate."
        )
    return TrainingRows(table, table.filter(chooser, heights), chooser)


def _tally(chooser: Chooser, batch: Batch) -> tuple[int, float]:
    encoded = encode(chooser.model.design, batch.filter(chooser(batch)))
    residuals = chooser.model.fitted_and_residuals(encoded)[1]
    return encoded.block.size, float(((residuals * encoded.root_weights) ** 2).sum())
