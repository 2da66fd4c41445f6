"""Columns that all but equal the response, or a function of it."""

from collections.abc import Sequence

import numpy as np

from linmod import seeded
from linmod.arrays import Floats
from linmod.design.variables import Factor
from linmod.selection.auto.inputs import Input, Rows, node_of
from linmod.selection.trace import Leak

_ALL_BUT = 0.98
_FEWEST_ROWS = 20


def likely_leaks(inputs: Sequence[Input], rows: Rows) -> tuple[Leak, ...]:
    """In the order of the response, a function of it hardly changes from one row to the next."""
    # Ties are shuffled, or a column that only follows the order of the file would pass for one.
    order = np.lexsort((seeded.uniform(np.arange(rows.size), 0), rows.response))
    response, leaks = rows.response[order], []
    for one, values in zip(inputs, rows.values[:, order], strict=True):
        present = ~np.isnan(values)
        x, y = values[present], response[present]
        if len(x) >= _FEWEST_ROWS and np.ptp(x) and np.ptp(y):
            share = _of_levels(x) if isinstance(one, Factor) else _of_numbers(x, y)
            if share >= _ALL_BUT:
                leaks.append(Leak(node_of(one).text, share))
    return tuple(leaks)


def _of_levels(codes: Floats) -> float:
    shares = np.unique(codes, return_counts=True)[1] / len(codes)
    changes = np.count_nonzero(np.diff(codes))
    unavoidable = min(len(shares) - 1, len(codes) // 10)
    by_chance = (1 - float(shares @ shares)) * len(codes)
    return 1 - max(int(changes) - unavoidable, 1) / by_chance


def _of_numbers(x: Floats, y: Floats) -> float:
    """By von Neumann's ratio of the ranks; or by correlation, where the ranks bear that out."""
    _, places, counts = np.unique(x, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[places]
    smooth = float(1 - np.mean(np.diff(ranks) ** 2) / (2 * ranks.var()))
    return max(smooth, float(np.corrcoef(x, y)[0, 1] ** 2) if smooth > 0.7 else 0.0)
