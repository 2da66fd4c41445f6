"""A model beside actual rows of its series: its fit a period ahead, and a later origin."""

import numpy as np
import polars as pl

from linmod.arrays import Floats
from linmod.errors import LinmodError
from linmod.estimators.model import LinearModel
from linmod.forecasting.origin import Origin, carried, response_column
from linmod.forecasting.recursion import Recursion
from linmod.frozen import replace

_MOST_REPLAYED = 400  # periods: the longest memory has long forgotten an earlier one
_GREATEST_SURPRISE = 10.0  # in standard deviations, of a period that a history does not show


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
    carry = replace(carry, errors=_corrected(model, origin, given.rows))
    if not (span := int(spans.max())):
        return replace(moved, carry=carry)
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


def _corrected(model: LinearModel, origin: Origin, history: pl.DataFrame) -> Floats:
    """The carried errors at the origin, allowing for any corrections to the rows before it.

    A model keeps no responses to compare them with. So the errors are carried through each unit's
    last unbroken run of such rows again. What came before the run is unknown and fades along it,
    which leaves a range of results. The error of the fit stays unless it is outside that range.
    """
    carry, (units, periods) = origin.carry, origin.place(history)
    assert carry is not None
    if (count := min(1 - int(periods[units >= 0].min(initial=1)), _MOST_REPLAYED)) < 1:
        return carry.errors
    if (weights := model.design.weights) in history.columns:  # the fit passed over those of 0
        history = history.filter(history[weights].to_numpy() > 0)
    errors = Recursion(model, origin, count, history, -count).from_actual()[2]
    lengths = np.isfinite(errors)[:, ::-1].cumprod(axis=1).sum(axis=1)
    errors[np.arange(count) < count - lengths[:, None]] = np.nan
    first = errors[np.arange(len(errors)), np.minimum(count - lengths, count - 1)]
    left = (carry.persistence - carry.gain) ** lengths
    replayed = _states(origin, errors, np.zeros(1))[:, -1] + left * first
    slack = (np.abs(left) * _GREATEST_SURPRISE + 1e-6) * carry.sizes(1)[:, 0]
    return np.where(
        lengths, np.clip(carry.errors, replayed - slack, replayed + slack), carry.errors
    )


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
