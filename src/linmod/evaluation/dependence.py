"""Whether the training rows are independent, as most verdicts assume.

Residuals are compared with their neighbours: in the order of the rows, and in that of each date.
Where those are not alike, rows further apart may be, as in a panel that is in order of time.
"""

import math
import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from linmod import distributions
from linmod.arrays import SHORT, Floats, Ints, Mask
from linmod.design.design import Design
from linmod.design.sample import Provenance
from linmod.design.timeline import Series
from linmod.errors import LinmodError, option
from linmod.estimators.model import LinearModel
from linmod.frozen import frozen, replace
from linmod.inference.sign_flips import p_value_by_runs
from linmod.io import Batch, Table
from linmod.resampling.groups import hashes, on_first_rows

MATTERS = 0.15  # the least correlation
_LEVEL = 0.01
_MOST_DATES = 5
_MATTERS_APART = 0.3


@frozen
class Dependence:
    order: str | None  # the column; None for the order of the rows
    correlation: float  # of each residual with the one that stands `lag` rows before it
    lag: int = 1  # in a panel that is in order of time, the number of units
    is_series: bool = False  # whether the column's times are distinct and have a step

    @property
    def description(self) -> str:
        apart = f" that stand {self.lag:,} rows apart" * (self.lag > 1)
        return (
            f"in the order of {self.order or 'the rows'}, residuals{apart} correlate by "
            f"{self.correlation:.2f}"
        )


def dependence_of(
    model: LinearModel, first_rows: Floats, table: Table, source: Provenance, candidates: Design
) -> tuple[Dependence | None, float | None]:
    """The strongest that is clear; and the p-value of the `candidates`, allowing for it.

    `first_rows` holds the weighted residuals, and the fitted and actual values.
    """
    if not model.rss:
        return None, None
    unit, time = source.unit, source.time
    dates = [name for name, one in table.types.items() if one.kind in ("date", "timestamp")]
    others = {*model.design.terms.response.inputs, *model.design.lags}
    dates = [name for name in dates if name not in others]
    orders = list(dict.fromkeys(filter(None, [time, *dates])))[:_MOST_DATES]
    two_way = model.robust.cluster_columns if model.robust and model.robust.second_cluster else ()
    parts = on_first_rows(table, partial(_keys, orders, list(dict.fromkeys([unit, *two_way]))))
    times, units = (np.concatenate(own, 1) for own in zip(*parts, strict=True))
    # Of equal correlations the first is named, so a file in order of its dates names them.
    sequences: dict[str | None, Ints] = {}
    for name, values in zip(orders, times, strict=True):
        sequences[name] = np.lexsort((units[0], values))[: np.isfinite(values).sum()]
    sequences[None] = np.arange(units.shape[1])
    is_series = bool(time) and len(np.unique(times[0])) == units.shape[1]
    found = _strongest(
        first_rows, sequences, units, source, far=not (unit or source.copies or is_series)
    )
    # HAC errors are too small in a short series, whether or not it shows its memory.
    if not (found or (model.robust and model.robust.lags is not None and not unit)):
        return None, None
    order, lag = sequences[found.order if found else time], found.lag if found else 1
    frame = pl.concat(on_first_rows(table, operator.attrgetter("frame")))[order]
    if found and found.order:
        with suppress(LinmodError):
            Series.of(frame, found.order, None, table.types[found.order].kind).step()
            found = replace(found, is_series=True)
    return found, p_value_by_runs(candidates, Batch(frame, order + 1, ""), lag)


def _strongest(
    first_rows: Floats,
    sequences: Mapping[str | None, Ints],
    units: Ints,
    source: Provenance,
    *,
    far: bool,
) -> Dependence | None:
    """Neighbours within one unit or cluster do not count. With `far`, rows far apart may."""
    residuals, fitted, actual = first_rows
    found = []
    for column, order in sequences.items():
        own, ordered = units.take(order, 1), residuals[order]
        apart = np.asarray((own[:, 1:] != own[:, :-1]).all(axis=0))
        near = _clear_correlation(ordered, apart, len(sequences))
        further = far and _clear_apart(ordered, len(sequences))
        if (near or further) and not _merely_sorted(actual[order], fitted[order]):
            found += [Dependence(column, near)] if near else []
            found += [Dependence(column, *further)] if further else []
    if source.unit and found and found[0].order == source.time:  # whatever the order of a panel
        return found[0]
    return max(found, key=lambda one: one.correlation, default=None)


def advice_for(model: LinearModel, found: Dependence, source: Provenance) -> str:
    """How to get standard errors that allow for it, where that is known."""
    order, absorbed = found.order, model.design.terms.absorbed_columns
    if found.lag > 1:
        return ""
    if order and order == source.time and source.unit not in (None, order):
        return f"Give {option('cluster', [source.unit, order])}."
    if absorbed and not source.unit:
        return f"Give {option('cluster', absorbed[0])}."
    # A dot would lose a column that is given a role.
    if (
        source.unit
        or not found.is_series
        or (order != source.time and order in model.design.inputs)
    ):
        return ""
    if model.robust and model.robust.lags is not None:
        return ""
    timed = "" if order == source.time else f"{option('time', order)} and "
    return f"Give {timed}{option('se', 'HAC')}."


def _clear_apart(residuals: Floats, tests: int) -> tuple[float, int] | None:
    """The correlation at the distance where it is strongest, and that distance."""
    if (farthest := len(residuals) // 3) < 2:
        return None
    sums = _lagged_products(residuals - residuals.mean(), farthest)
    lag = 2 + int(sums[2:].argmax())
    if sums[lag] / (len(residuals) - lag) < MATTERS * sums[0] / len(residuals):
        return None
    counted = np.ones(len(residuals) - lag, dtype=bool)
    correlation = _clear_correlation(residuals, counted, tests * farthest, lag)
    return (correlation, lag) if correlation >= _MATTERS_APART else None


def _lagged_products(values: Floats, farthest: int) -> Floats:
    """Their sum at each distance from 0 to the farthest."""
    if len(values) <= SHORT:
        return np.correlate(np.concatenate([values, np.zeros(farthest)]), values)
    unit = 1 << ((len(values) + farthest).bit_length() - 3)  # so that the size has small factors
    size = ((len(values) + farthest) // unit + 1) * unit
    waves = np.fft.rfft(values, size)
    return np.fft.irfft(waves * waves.conj(), size)[: farthest + 1]


def _keys(orders: Sequence[str], groups: Sequence[str | None], batch: Batch) -> tuple[Floats, Ints]:
    """For a group of None, each row is its own."""
    own = batch.start + np.arange(batch.size)
    times = np.reshape([batch.numbers(name) for name in orders], (len(orders), batch.size))

    def keys(name: str) -> Ints:
        """Polars' hashes are quicker, and will do where no order goes by them."""
        return (
            hashes([name], batch) if orders else batch.frame[name].hash().to_numpy().view(np.int64)
        )

    return times, np.array([keys(name) if name else own for name in groups])


def _rows(model: LinearModel, unit: str, time: str, batch: Batch) -> Any:
    return [(model.working(batch).residuals, batch.numbers(time), hashes([unit], batch))]


def correlation_within_units(model: LinearModel, table: Table, unit: str, time: str) -> float:
    """Of each residual with its unit's one before in time, or 0. The rows' order plays no part."""
    task = partial(_rows, model.portable, unit, time)
    return float(table.reduce(task, operator.add, "Checking rows", _within_units))


def _within_units(parts: Sequence[tuple[Floats, Floats, Ints]]) -> Any:
    residuals, times, units = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((times, units))
    follows = (np.diff(units[order]) == 0) & (np.diff(times[order]) > 0)
    return _clear_correlation(residuals[order], follows, 1)


def _clear_correlation(residuals: Floats, counted: Mask, tests: int, lag: int = 1) -> float:
    """Over the `counted` pairs of neighbours; 0 unless it is significant and matters."""
    if np.count_nonzero(counted) < 8:
        return 0.0
    centred = residuals - residuals.mean()
    products = (centred[lag:] * centred[:-lag])[counted]
    products /= float(centred @ centred) / len(centred) or math.nan
    if not (correlation := min(float(products.mean()), 1.0)) >= MATTERS:
        return 0.0
    # Residuals whose spread changes along the order make the products vary more.
    spread = max(float(products.std()), 1.0) / math.sqrt(len(products))
    return correlation if distributions.normal_tail(correlation / spread) < _LEVEL / tests else 0.0


def _merely_sorted(actual: Floats, fitted: Floats) -> bool:
    """Whether the rows are in order of the response, and in no other way alike.

    Sorting by the response lines residuals up. A series that only ever grows is in that order too,
    but its fitted values move smoothly, where those of independent rows turn at two steps in three.
    """
    rises, moves = np.sign(np.diff(actual)), np.sign(np.diff(fitted))
    if abs(rises.sum()) < 0.8 * np.abs(rises).sum():
        return False
    moves = moves[moves != 0]
    if not len(moves) or 2 * np.count_nonzero(rises) < len(rises):
        return True  # nothing to go by, or a few values within which any order may hold
    turns = np.count_nonzero(moves[1:] != moves[:-1]) / max(len(moves) - 1, 1)
    return bool(turns > min(2 / 3 - 3 * math.sqrt(8 / 45 / len(moves)), 0.62))


def design_effect(errors: Floats, units: Ints | None, times: Floats | None) -> float:
    """How many rows it takes to say as much of a mean as one independent row does."""
    centred = errors - errors.mean()
    squares, effects = float(centred @ centred), [1.0]
    if squares and units is not None:
        sums = np.bincount(np.unique(units, return_inverse=True)[1], centred)
        count = len(sums)
        effects.append(sums @ sums / squares * count / (count - 1) if count > 1 else len(errors))
    if squares and times is not None:
        ordered = centred[np.argsort(times, kind="stable")]
        correlation = float(ordered[1:] @ ordered[:-1]) / squares
        effects.append((1 + correlation) / (1 - correlation))
    return float(max(effects))
