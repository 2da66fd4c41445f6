"""Residuals that follow their neighbours, in the order of the rows: the Durbin-Watson test."""

import math
from dataclasses import dataclass

from linmod.diagnostics.finding import LEVEL, Finding
from linmod.diagnostics.scan import Scan
from linmod.model import Fit, distributions

_MATTERS = 0.15


@dataclass(frozen=True)
class DurbinWatson:
    statistic: float
    autocorrelation: float
    p_value: float  # two-sided, from the normal approximation


def check(fit: Fit, scan: Scan) -> tuple[DurbinWatson, list[Finding]]:
    statistic = scan.steps / float(scan.powers[1])
    rho = 1 - statistic / 2
    # Fitting itself makes neighbours differ: by up to rank / df where the rows are sorted by group.
    lean = fit.solution.rank / fit.df_residual if rho < 0 else 0.0
    z = max(abs(rho) - lean, 0) * math.sqrt(fit.n)
    test = DurbinWatson(statistic, rho, 2 * distributions.normal_tail(z))
    clustered = fit.robust and fit.robust.cluster
    if abs(rho) < _MATTERS or test.p_value >= LEVEL or clustered:
        return test, []
    sentence = (
        f"Each residual {'follows' if rho > 0 else 'opposes'} the one before it (correlation "
        f"{rho:.2f}, Durbin-Watson {statistic:.2f}). If the rows are in order of time or group, "
        "standard errors are off; if they are sorted by the response, this means nothing."
    )
    remedy = "Add the time or the group to the formula, or use --cluster COLUMN."
    return test, [Finding("autocorrelation", 1.5 * abs(rho) / _MATTERS, sentence, remedy)]
