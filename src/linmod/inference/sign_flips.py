"""Tests of any relation for rows that are not independent, by giving groups of rows random signs.

Wald's F with clustered errors finds far too much unless clusters outnumber coefficients many times.
Following Cameron, Gelbach and Miller (2008), its p-value is taken from responses that are made
under the null hypothesis, by giving each cluster's residuals a random sign; with very few
clusters, one of Webb's (2023) six factors. All of that is algebra on each cluster's cross-products.

The rows are cut into runs, and each run gives each column's covariance with the response within it.
However long the rows' memory, even for random walks, those of different runs are all but
independent, and as likely negative as positive where there is no relation. So the strongest column
is set beside what random signs on the runs would make of it. It needs no fit, so no search
can flatter it.
"""

import math
import operator
from functools import partial

import numpy as np

from linmod.arrays import Floats
from linmod.design import encode
from linmod.design.design import Design
from linmod.estimators.inference import CANCELLED
from linmod.estimators.model import LinearModel
from linmod.estimators.parts import FTest
from linmod.estimators.problem import FoldOf
from linmod.inference.covariance.clustered import correction
from linmod.inference.covariance.sandwich import Sizes
from linmod.io import Batch, Kind, Table

DRAWS = 1999
_WEBB_BELOW = 12  # clusters, whose signs alone make too few patterns
_WEBB = np.sqrt([0.5, 1.0, 1.5] * 2) * np.repeat([-1, 1], 3)
_MOST_CELLS = 4_000_000  # clusters x columns squared: a few seconds of work
_MOST_RUNS = 20
_FEWEST_ROWS = 4  # in a run


def most_clusters(model: LinearModel) -> int:
    """More are dealt into this many, which are just as independent of each other."""
    return min(max(200, 5 * model.rank), _MOST_CELLS // max(model.rank, 1) ** 2)


def bootstrap_test(model: LinearModel, table: Table, cluster_of: FoldOf, clusters: int) -> FTest:
    """Undefined unless there are more clusters than slopes."""
    df, first = model.df_model, int(model.design.intercept)
    undefined = FTest(math.nan, df, clusters - 1, math.nan)
    if not (0 < df < clusters and model.rss):
        return undefined
    task = partial(_cross_products, model.portable, cluster_of, clusters)
    products = table.reduce(task, operator.add, "Bootstrapping")
    grams, effects = products[:, :, :-1], np.pad(model.inference.slope_effects.values, (first, 0))
    own = products[:, :, -1]
    if np.linalg.svd(own[:, first:], compute_uv=False)[-1] <= CANCELLED * model.sigma:
        return undefined
    under_null = own + grams @ effects  # each cluster's score, had no slope been fitted

    def wald(factors: Floats) -> Floats:
        estimates = factors @ under_null
        moved = (estimates @ grams.reshape(-1, model.rank).T).reshape(len(factors), clusters, -1)
        scores = (factors[:, :, None] * under_null - moved)[:, :, first:]
        meat, slopes = scores.mT @ scores, estimates[:, first:, None]
        meat += np.eye(df) * 1e-14 * meat.trace(axis1=1, axis2=2)[:, None, None]
        return np.asarray((slopes * np.linalg.solve(meat, slopes)).sum(axis=(1, 2)))

    observed = float(wald(np.ones((1, clusters)))[0])
    factors = _WEBB if clusters < _WEBB_BELOW else np.array([-1.0, 1.0])
    draws = np.random.default_rng(0).choice(factors, (DRAWS, clusters))
    beyond = sum((wald(some) >= observed * (1 - 1e-9)).sum() for some in np.array_split(draws, 20))
    statistic = observed / correction(clusters, Sizes.of(model)) / df
    return FTest(statistic, df, clusters - 1, (int(beyond) + 1) / (DRAWS + 1))


def _cross_products(model: LinearModel, cluster_of: FoldOf, clusters: int, batch: Batch) -> Floats:
    """Per cluster, in orthonormal coordinates: its columns times themselves and the residuals."""
    (encoded, _, residuals, _), codes = model.working(batch), cluster_of(batch)
    products = np.zeros((clusters, model.rank, model.rank + 1))
    for rows, white in model.inference.hat_rows(encoded):
        order, counts = np.argsort(codes[rows]), np.bincount(codes[rows])
        both = np.column_stack([white, residuals[rows]])[order]
        for cluster, own in enumerate(np.split(both, np.cumsum(counts)[:-1])):
            products[cluster] += own[:, :-1].T @ own
    return products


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
    drifts = encoded.block.sums(along, runs, count).sum(axis=0)
    scores = encoded.block.sums(left, runs, count) - np.outer(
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
