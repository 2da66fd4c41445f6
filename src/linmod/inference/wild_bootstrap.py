"""The test of all slopes that holds its size with few clusters: the wild cluster bootstrap.

Wald's F with clustered errors finds far too much unless clusters outnumber coefficients many times.
Following Cameron, Gelbach and Miller (2008), its p-value is taken from responses that are made
under the null hypothesis, by giving each cluster's residuals a random sign; with very few
clusters, one of Webb's (2023) six factors. All of that is algebra on each cluster's cross-products.
"""

import math
import operator
from functools import partial

import numpy as np

from linmod.arrays import Floats
from linmod.design import encode
from linmod.estimators.inference import CANCELLED
from linmod.estimators.model import LinearModel
from linmod.estimators.parts import FTest
from linmod.estimators.problem import FoldOf
from linmod.inference.covariance.clustered import correction
from linmod.inference.covariance.sandwich import Sizes
from linmod.io import Batch, Table

DRAWS = 1999
_WEBB_BELOW = 12  # clusters, whose signs alone make too few patterns
_WEBB = np.sqrt([0.5, 1.0, 1.5] * 2) * np.repeat([-1, 1], 3)
_MOST_CELLS = 4_000_000  # clusters x columns squared: a few seconds of work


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
    encoded, codes = encode(model.design, batch), cluster_of(batch)
    residuals = model.fitted_and_residuals(encoded)[1] * encoded.root_weights
    products = np.zeros((clusters, model.rank, model.rank + 1))
    for rows, white in model.inference.hat_rows(encoded):
        order, counts = np.argsort(codes[rows]), np.bincount(codes[rows])
        both = np.column_stack([white, residuals[rows]])[order]
        for cluster, own in enumerate(np.split(both, np.cumsum(counts)[:-1])):
            products[cluster] += own[:, :-1].T @ own
    return products
