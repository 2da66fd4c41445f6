"""Single rows' errors under the fits that did not see them, for a penalised model's intervals."""

import operator
from collections.abc import Mapping
from functools import partial

import numpy as np

from linmod import seeded
from linmod.arrays import Floats, Ints
from linmod.design import Design, encode
from linmod.estimators import Estimate
from linmod.estimators.parts import ErrorSizes
from linmod.io import Batch, Table
from linmod.resampling.splitters import Splitter

MOST_ROWS = 40_000  # a seeded sample of this size puts a 95% interval within 0.2 points


def error_sizes(
    design: Design, table: Table, splitter: Splitter, estimates: Mapping[int, Estimate]
) -> ErrorSizes | None:
    """`estimates` holds, for each fold that has one, the fit that was made without it."""
    if not estimates:
        return None
    origin = next(iter(estimates.values())).origin
    slopes = np.array([one.coefficients for one in estimates.values()])
    gaps = origin - np.array([one.origin for one in estimates.values()])
    slopes[:, 0] += (slopes * gaps[:, :-1]).sum(axis=1) - gaps[:, -1]
    places = np.full(len(splitter.labels), -1)
    places[list(estimates)] = range(len(estimates))
    task = partial(_errors, design, splitter, places, slopes.T, origin, MOST_ROWS / table.height)
    errors = np.concatenate(table.reduce(task, operator.add, "Out-of-fold errors"))
    return ErrorSizes.of(errors) if len(errors) else None


def _errors(
    design: Design,
    splitter: Splitter,
    places: Ints,
    slopes: Floats,
    origin: Floats,
    share: float,
    batch: Batch,
) -> list[Floats]:
    """Times the root of each row's weight."""
    own = places[splitter.folds(batch)]
    taken = (own >= 0) & seeded_share(batch, share)
    rows, own = encode(design, batch.filter(taken)), own[taken]
    errors = rows.response - origin[-1]
    for some, fitted in rows.block.project(slopes, origin[:-1]):
        errors[some] -= np.take_along_axis(fitted, own[some, None], axis=1)[:, 0]
    return [errors * rows.root_weights]


def seeded_share(batch: Batch, share: float) -> np.ndarray:
    """About that share of the rows, whatever the batches. The stream is no splitter's."""
    return seeded.uniform(np.arange(batch.start, batch.start + batch.size), 2**65) < share
