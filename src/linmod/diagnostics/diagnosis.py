"""All the checks, and their findings worst first."""

import math

from linmod.backends.threads import single_threaded_blas
from linmod.diagnostics import (
    autocorrelation,
    collinearity,
    non_linearity,
    non_normality,
    unequal_variance,
    unusual_rows,
)
from linmod.diagnostics.auxiliary import auxiliary
from linmod.diagnostics.finding import Finding, Remedies
from linmod.diagnostics.residuals import Scan, scanned
from linmod.estimators.caveats import caveats_of
from linmod.evaluation.fit import Fit
from linmod.frozen import frozen
from linmod.io import Dataset, Table
from linmod.result import Result

NAN = math.nan


@frozen
class Diagnosis(Result):
    """The checks of a model's assumptions, and what they found."""

    _view = "questions_view:diagnosis"

    n: int
    findings: tuple[Finding, ...]
    reset: non_linearity.Reset
    breusch_pagan: unequal_variance.BreuschPagan
    normality: non_normality.Normality
    durbin_watson: autocorrelation.DurbinWatson
    vif: tuple[collinearity.Vif, ...]
    outliers: tuple[unusual_rows.UnusualRow, ...]
    influential: tuple[unusual_rows.UnusualRow, ...]
    notes: tuple[str, ...]
    _idle: tuple[str, ...] = ()  # the tests of what the model does not assume


@single_threaded_blas()  # its matrices are small, and idle BLAS threads spin during the passes
def diagnose(fit: Fit, table: Table, scan: Scan) -> Diagnosis:
    vif, collinear, notes = collinearity.check(fit)
    if not fit.rss:
        tests = (
            non_linearity.Reset(NAN, 0, 0, NAN),
            unequal_variance.BreuschPagan(NAN, 0, NAN),
            non_normality.Normality(NAN, NAN, NAN, NAN),
            autocorrelation.DurbinWatson(NAN, NAN, NAN),
        )
        note = "The fit is perfect, so there are no residuals to test."
        return Diagnosis(fit.n, tuple(collinear), *tests, vif, (), (), (*notes, note))

    regressions, trials = auxiliary(fit, table), Remedies(fit, table)
    reset, curved = non_linearity.check(fit, regressions, scan, trials)
    breusch_pagan, unequal = unequal_variance.check(fit, regressions, trials)
    normality, skewed = non_normality.check(fit, scan, trials)
    durbin_watson, correlated = autocorrelation.check(fit, scan, table)
    outliers, missed = unusual_rows.check_outliers(fit, scan)
    influential, swayed = unusual_rows.check_influence(scan)
    findings = [*curved, *unequal, *skewed, *correlated, *collinear, *missed, *swayed]

    if fit.response.has_link:
        notes.append(
            "The checks of shape and variance go by Pearson residuals, and those of single rows by "
            "deviance residuals. Neither need be normal."
        )
    elif fit.design.weights:
        notes.append(f"The residuals tested are weighted by {fit.design.weights}.")
    if fit.robust:
        allowed = "unequal variance" + " and correlation within clusters" * bool(fit.robust.cluster)
        if fit.robust.lags is not None and not correlated:
            allowed += " and autocorrelation"
        notes.append(f"The standard errors allow for {allowed}, so that is not made a finding.")
    notes += caveats_of("diagnosis", fit)
    if not fit.inference.knows_leverages:
        notes.append("With several effects, leverages are exact only in a balanced panel.")
    if math.isnan(reset.statistic):
        notes.append("RESET is undefined: the fitted values take too few values to curve.")
    return Diagnosis(
        n=fit.n,
        findings=tuple(sorted(findings, key=lambda finding: -finding.severity)),
        reset=reset,
        breusch_pagan=breusch_pagan,
        normality=normality,
        durbin_watson=durbin_watson,
        vif=vif,
        outliers=outliers,
        influential=influential,
        notes=tuple(notes),
        _idle=("Jarque-Bera",) * fit.response.has_link
        + ("Breusch-Pagan",) * fit.method.known_scale,
    )


def diagnose_data(fit: Fit, train: Dataset) -> Diagnosis:
    return diagnose(fit, *scanned(fit, train, plotted=False))
