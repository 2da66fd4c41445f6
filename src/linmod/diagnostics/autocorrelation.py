"""Residuals that follow their neighbours, in the order of the rows (Durbin-Watson) or of time."""

import math

from linmod import defaults, distributions
from linmod.diagnostics import residuals
from linmod.diagnostics.finding import LEVEL, Finding
from linmod.diagnostics.residuals import Scan
from linmod.errors import option
from linmod.evaluation.dependence import MATTERS, Dependence, advice_for, correlation_within_units
from linmod.evaluation.fit import Fit
from linmod.evaluation.verdicts import doubt_of
from linmod.frozen import frozen
from linmod.io import Table


@frozen
class DurbinWatson:
    statistic: float
    autocorrelation: float
    p_value: float


def check(fit: Fit, scan: Scan, table: Table) -> tuple[DurbinWatson, list[Finding]]:
    total, squares = scan.powers[:2].tolist()
    # Without an intercept the residuals need not sum to zero, and their mean is no correlation.
    rho = 1 - scan.steps / (squares - total**2 / fit.n or math.nan) / 2
    statistic = scan.steps / squares
    test = DurbinWatson(
        statistic, rho, residuals.durbin_watson_p_value(fit, scan.differences, statistic)
    )
    # Fitting itself makes neighbours differ: by up to rank / df where the rows are sorted by group.
    lean = fit.parameters / fit.df_residual if rho < 0 else 0.0
    significant = 2 * distributions.normal_tail((abs(rho) - lean) * math.sqrt(fit.n)) < LEVEL
    dependence, clustered = fit.training.dependence, fit.robust and fit.robust.cluster
    in_time = fit.robust and fit.robust.lags is not None
    if in_time and not (fit.provenance.unit or doubt_of(fit, defaults.ALPHA)):
        return test, []
    unit, time = fit.provenance.unit, fit.provenance.time
    if not dependence and unit and time and unit != time and {unit, time} <= table.types.keys():
        return test, [] if clustered or in_time else _within_units(fit, table, unit, time)
    if not dependence and significant and abs(rho) >= MATTERS and not (clustered or in_time):
        dependence = Dependence(None, rho)
    if not dependence:
        return test, []
    told = dependence.description
    sentence = f"I{told[1:]}, which the standard errors do not allow for."
    remedy, severity = advice_for(fit, dependence, fit.provenance), abs(dependence.correlation)
    return test, [Finding("autocorrelation", 1.5 * severity / MATTERS, sentence, remedy)]


def _within_units(fit: Fit, table: Table, unit: str, time: str) -> list[Finding]:
    if not (rho := correlation_within_units(fit, table, unit, time)):
        return []
    sentence = (
        f"Within each {unit}, in the order of {time}, each residual follows the one before it "
        f"(correlation {rho:.2f}), so standard errors are off."
    )
    remedy = f"Give {option('cluster', unit)}."
    return [Finding("autocorrelation", 1.5 * rho / MATTERS, sentence, remedy)]
