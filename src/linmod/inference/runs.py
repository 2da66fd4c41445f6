"""The test of any relation that holds for rows which follow their neighbours.

The rows are cut into runs, and each run gives each column's covariance with the response within it.
However long the rows' memory, even for random walks, those of different runs are all but
independent, and as likely negative as positive where there is no relation. So the strongest column
is set beside what random signs on the runs would make of it. It needs no fit, so no search
can flatter it.
"""

import numpy as np

from linmod.arrays import Floats, Ints
from linmod.design.design import Design
from linmod.design.encoding import encode
from linmod.inference.wild_bootstrap import DRAWS
from linmod.io import Kind
from linmod.io.batch import Batch
from linmod.linalg import Block

_MOST_RUNS = 20
_FEWEST_ROWS = 4  # in a run


def p_value_by_runs(design: Design, rows: Batch, lag: int) -> float:
    """In the order of `rows`, each is like the one that stands `lag` before it."""
    count, runs = min(_MOST_RUNS, max(rows.size // _FEWEST_ROWS, 1)), np.arange(rows.size)
    runs[np.argsort(runs % lag, kind="stable")] = runs * count // rows.size
    encoded = encode(design, rows)
    weights = encoded.root_weights**2

    def within(values: Floats) -> Floats:
        means = np.bincount(runs, weights * values) / np.bincount(runs, weights)
        return np.asarray(values - means[runs])

    # Any two series that drift go together, so the drift is taken out of both.
    place, response = within(np.arange(float(rows.size))), within(encoded.response)
    along = weights * place / (weights @ place**2 or 1.0)
    left = weights * (response - place * (along @ response))
    drifts = _sums(encoded.block, along, runs, count).sum(axis=0)
    scores = _sums(encoded.block, left, runs, count) - np.outer(
        np.bincount(runs, left * place), drifts
    )
    if any(_counts_time(rows, name, design.kinds[name]) for name in design.inputs):
        scores[:, 0] = np.bincount(runs, along * response)  # the drift is then that input's effect
    else:
        scores[:, 0] = 0.0
    sizes = np.abs(scores).max(axis=0)
    scores = scores[:, sizes > 0] / sizes[sizes > 0]
    scores /= np.linalg.norm(scores, axis=0)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (DRAWS, count))
    seen = np.abs(scores.sum(axis=0)).max(initial=0.0) * (1 - 1e-9)
    drawn = (np.abs(some @ scores).max(axis=1, initial=0.0) for some in np.array_split(signs, 20))
    return (sum(int((one >= seen).sum()) for one in drawn) + 1) / (DRAWS + 1)


def _counts_time(rows: Batch, name: str, kind: Kind) -> bool:
    """Whether it is a date in order, or rises in even steps. A running total does neither."""
    steps = np.empty(0) if kind == "text" else np.diff(rows.numbers(name))
    steps = steps[steps != 0]
    if not (len(steps) and ((steps > 0).all() or (steps < 0).all())):
        return False
    even = np.isclose(steps, np.median(steps), rtol=0.15, atol=0).mean() > 0.5
    return kind in ("date", "timestamp") or bool(even)


def _sums(block: Block, weights: Floats, runs: Ints, count: int) -> Floats:
    """For each run, the weighted sum of each column."""
    sums = np.zeros((count, block.width))
    for index, position in enumerate(block.positions):
        sums[:, position] = np.bincount(runs, block.column(index, slice(None)) * weights)
    for group in block.grouped:
        cells, values = len(group.positions) + 1, 1.0 if group.values is None else group.values
        table = np.bincount(runs * cells + group.codes, weights * values, count * cells)
        sums[:, group.positions] = table.reshape(count, cells)[:, :-1]
    return sums
