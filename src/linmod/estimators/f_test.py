"""The F test that some effects are zero. With robust errors it is Wald's."""

import math
from contextlib import suppress

import numpy as np

from linmod import distributions
from linmod.arrays import Floats
from linmod.estimators.inference import CANCELLED, OrthogonalEffects
from linmod.estimators.model import LinearModel
from linmod.estimators.parts import FTest
from linmod.linalg.factor import invert_upper


def f_test(model: LinearModel, effects: OrthogonalEffects) -> FTest:
    """Undefined for a perfect fit, and where robust errors cannot bear it."""
    df, statistic = len(effects.values), math.nan
    if df and model.has_error_variance:
        if effects.root is None:
            statistic = effects.sum_of_squares / df / model.sigma**2
        else:
            statistic = _wald(effects.values, effects.root, model.sigma) / df
    robust = model.robust
    if robust and robust.repaired:
        statistic = math.nan
    p_value = distributions.f_p_value(statistic, df, model.df_tests)
    if robust and robust.cluster and too_few_clusters(df, robust.df, bool(robust.second_cluster)):
        p_value = math.nan
    return FTest(statistic, df, model.df_tests, p_value)


def deviance_test(smaller: float, df: int, model: LinearModel) -> FTest:
    """The likelihood-ratio test against a model that has the deviance `smaller`."""
    statistic = math.nan
    if df and model.has_error_variance:
        statistic = max(smaller - model.method.deviance, 0.0) / df / model.sigma**2
    return FTest(
        statistic, df, model.df_tests, distributions.f_p_value(statistic, df, model.df_tests)
    )


def too_few_clusters(df: int, df_tests: int, two_way: bool) -> bool:
    """Whether Wald's test of `df` columns at 5% would reject a true hypothesis in over 10%.

    At best its statistic has Hotelling's distribution, and not F's. A two-way covariance is a
    difference of sums, and only as steady as one of half as many clusters.
    """
    clusters = (df_tests + 1) / (1 + two_way)
    if df < 2 or clusters <= df:
        return df >= 2
    explained, left = distributions.f_shares(0.05, df, df_tests)
    critical = explained / df / (left / df_tests) * (clusters - df) / (clusters - 1)
    return distributions.f_p_value(critical, df, clusters - df) > 0.1


def why_untested(model: LinearModel) -> str:
    """Why an F test with robust errors has no p-value."""
    if model.robust and model.robust.repaired:
        return "the two-way covariance had a negative variance in it"
    if model.robust and model.robust.cluster:
        return f"{model.df_tests + 1:,} clusters are too few to test so many columns at once"
    return "these errors have too low a rank to test so many columns at once"


def _wald(values: Floats, root: Floats, sigma: float) -> float:
    if root.shape[1] < len(values):
        return math.nan
    # Cholesky's factor is many times quicker, but squares the condition number.
    with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        covariance = root @ root.T
        inverse = invert_upper(np.linalg.cholesky(covariance).T)
        if np.linalg.norm(inverse) * max(math.sqrt(covariance.diagonal().max()), sigma) < 1e3:
            return float(np.sum((values @ inverse) ** 2))
    axes, sizes, _ = np.linalg.svd(root, full_matrices=False)
    clear = sizes[-1] > CANCELLED * max(sizes[0], sigma)
    return float(np.sum((values @ axes / sizes) ** 2)) if clear else math.nan
