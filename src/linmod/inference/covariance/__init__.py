"""Kinds of standard error. `sandwich.py` says what a covariance offers; here they are listed."""

from collections.abc import Sequence
from typing import get_args

from linmod import defaults
from linmod.design.planning import cluster_columns
from linmod.errors import LinmodError, check_choice, check_count, option
from linmod.inference.covariance.clustered import Clustered
from linmod.inference.covariance.newey_west import NeweyWest
from linmod.inference.covariance.sandwich import Covariance, Heteroskedastic, with_covariance

__all__ = ["Covariance", "covariance_of", "with_covariance"]


def covariance_of(
    se: str,
    cluster: str | Sequence[str] | None,
    lags: int | None = None,
    time: str | None = None,
    unit: str | None = None,
) -> Covariance | None:
    """None for classical errors, which need no look at the rows."""
    check_choice("se", se, get_args(defaults.StandardErrors))
    if lags is not None and se != "HAC":
        raise LinmodError(
            f"lags= is for {option('se', 'HAC')}: give that too. For an earlier value as a "
            "predictor, write lag(x) in the formula."
        )
    if clusters := cluster_columns(cluster):
        return _clustered(se, clusters)
    if se != "HAC":
        return None if se == "classical" else Heteroskedastic(se)
    if lags is not None:
        check_count("lags", lags, 0)
    if not time:
        raise LinmodError(
            f"{option('se', se)} goes by a column of times, never by the order of the rows. Name "
            "it with time=, and for a panel give unit= too."
        )
    return NeweyWest(time, unit, None if lags is None else int(lags))


def _clustered(se: str, clusters: Sequence[str]) -> Covariance:
    if se == "HAC":
        raise LinmodError(
            f"Clustered errors allow for any autocorrelation within a cluster. Leave out "
            f"{option('se', se)}, or give {option('unit', clusters[0])} in place of cluster=."
        )
    if se not in (defaults.SE, "HC1"):
        raise LinmodError(f"Clustered errors are of type HC1. Leave out {option('se', se)}.")
    if len(clusters) > 2:
        raise LinmodError(
            f"Errors can be clustered by two columns at most, not by {len(clusters)}."
        )
    return Clustered(tuple(clusters))
