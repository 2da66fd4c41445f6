"""A model beside actual rows of its series: its fit a period ahead, and a later origin."""

from dataclasses import replace

import numpy as np
import polars as pl

from linmod.arrays import Floats
from linmod.errors import LinmodError
from linmod.estimators.model import LinearModel
from linmod.forecasting.origin import Origin, carried, response_column
from linmod.forecasting.recursion import Recursion


def moved_on(model: LinearModel, origin: Origin, history: pl.DataFrame) -> Origin:
    """The origin at the end of other rows. A unit that they lack stays where it was."""
    given = replace(origin, rows=origin.checked(history)).up_to(response_column(model.design))
    units, periods = given.place(origin.rows)
    first = min(int(periods.min()), 0)
    theirs = given.grid(given.rows, first, 0)[units, np.clip(periods - first, 0, -first)] >= 0
    kept = origin.rows.filter((units < 0) | ((periods < 0) & ~theirs))
    rows = pl.concat([kept, given.rows], how="diagonal_relaxed")
    moved = replace(origin, rows=origin.checked(rows))
    if not (carry := origin.carry):
        return moved
    units, spans = origin.place(moved.ends)
    if (units < 0).any() or (spans < 0).any():
        raise LinmodError(
            "This model carries its errors on from the end of its training rows, so history must "
            f"reach that far{' and have no new unit' * bool(origin.unit)}. Fit it again on these "
            "rows."
        )
    if not (span := int(spans.max())):
        return moved
    errors = Recursion(model, origin, span, given.rows).from_actual()[2]
    if np.isinf(errors).any():
        raise LinmodError(
            f"history has a row in which {model.scale_text} has no value. Fit the model again on "
            "these rows."
        )
    seen = np.isfinite(errors).sum(axis=1)
    if carry.gain and (sparse := 2 * seen < spans).any():
        raise LinmodError(
            f"history has only {seen[sparse][0]:,} of the {spans[sparse][0]:,} periods since the "
            "training rows, and this model follows each one's error. Give them all, or fit again."
        )
    states = _states(origin, errors, carry.errors)
    return replace(moved, carry=replace(carry, errors=states[np.arange(len(spans)), spans]))


def _states(origin: Origin, errors: Floats, start: Floats) -> Floats:
    assert origin.carry is not None
    memory, seen = (origin.carry.persistence, origin.carry.gain), np.isfinite(errors.T)
    return carried(np.where(seen, errors.T, 0.0), seen, *memory, start).T


def one_step(model: LinearModel, origin: Origin, rows: pl.DataFrame, periods: int) -> Floats:
    """Each unit's last periods, each predicted from the actual rows before it, in own units."""
    if not {*model.design.sources} <= {*rows.columns}:
        return np.full((origin.ends.height, periods), np.nan)
    fit, linear, errors = Recursion(model, origin, periods, rows, -periods).from_actual()
    if not origin.carry:
        return fit
    first = np.nan_to_num(errors[np.arange(len(fit)), np.isfinite(errors).argmax(axis=1)])
    # The first row has none before it, and starts the carried error.
    linear[np.isfinite(errors).cumsum(axis=1) < 2] = np.nan
    first = np.where(np.isfinite(errors[:, 0]) | (origin.carry.persistence == 1), first, 0.0)
    fitted = model.response.mean(linear + _states(origin, errors, first)[:, :-1])
    return model.response.original.mean(fitted) if model.response.original else fitted
