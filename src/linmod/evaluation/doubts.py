"""Why a verdict that assumes independent rows cannot pass, where the rows are not."""

from dataclasses import replace

import numpy as np

from linmod import distributions
from linmod.design.provenance import Provenance
from linmod.errors import option
from linmod.estimators import LinearModel
from linmod.estimators.search import FTest
from linmod.evaluation.dependence import Dependence, most_unseen_correlation
from linmod.evaluation.fit import Fit
from linmod.evaluation.verdicts import Standards
from linmod.formula.nodes import Name
from linmod.resampling.groups import FIRST_ROWS
from linmod.resampling.validation import Validation

_COPIES_MATTER = 0.1  # of the rows


def are_dependent(fit: Fit) -> bool:
    source = fit.provenance
    return bool(source.unit or fit.training.dependence or source.copies >= _COPIES_MATTER)


def doubt_of(fit: Fit, standards: Standards) -> str | None:
    """Why the training rows cannot be taken as independent, if they cannot."""
    source, dependence = fit.provenance, fit.training.dependence
    if dependence and allowed_for(fit):
        if _guarded_p_value(fit, fit.significance, dependence.correlation) < standards.alpha:
            return None
        return (
            f"residuals correlate by {dependence.correlation:.2f}, at which HAC errors are still "
            f"too small for this F to be trusted. {advice_for(fit, dependence, source)}"
        )
    if not dependence and _has_hac_series(fit):
        hidden = most_unseen_correlation(fit)
        if _near_random_walk(fit, hidden):
            return f"{fit.n:,} rows are too few for HAC errors to rule out unrelated random walks."
        if not _guarded_p_value(fit, fit.significance, hidden) < standards.alpha:
            return f"on {fit.n:,} rows, HAC errors are too uncertain for this F to be trusted."
    if dependence:
        advice = advice_for(fit, dependence, source)
        return f"rows are not independent: {dependence.description}. {advice}"
    if source.copies >= _COPIES_MATTER and not source.unit:
        return (
            f"{source.copies:.0%} of the rows are copies of others, which the test counts as new. "
            "Remove them, or name each row's unit with unit=."
        )
    return None


def allowed_for(fit: Fit) -> bool:
    """Whether HAC errors allow for the dependence that the residuals show."""
    source, dependence = fit.provenance, fit.training.dependence
    if not (_has_hac_series(fit) and dependence and dependence.order == source.time):
        return False
    return dependence.lag == 1 and not _near_random_walk(fit, dependence.correlation)


def _has_hac_series(fit: Fit) -> bool:
    """In a panel, the verdict goes by a bootstrap over the units."""
    return bool(fit.robust and fit.robust.lags is not None and not fit.provenance.unit)


def validation_with_doubt(fit: Fit, standards: Standards) -> Validation | None:
    """With any doubt. Folds that follow time, or keep copies together, allow for just that."""
    source, dependence, found = fit.provenance, fit.training.dependence, fit.validation
    if found is None:
        return None
    if dependence and (dependence.lag > 1 or not source.time):
        return replace(found, doubt=doubt_of(fit, standards))
    if not (source.unit and source.time) or source.unit == source.time or fit.design.absorbed:
        return found
    unit = source.unit
    note = f"Time makes the folds, so these errors are for later rows of a {unit} already seen."
    found = replace(found, notes=(*found.notes, note))
    if fit.penalty or fit.significance.p_value < standards.alpha:
        return found
    doubt = (
        f"each {unit} stands on both sides of a fold, and the model may only tell one from "
        f"another. Leave out time= to validate on new ones, or end the formula with "
        f"| {Name(unit).text}."
    )
    return replace(found, doubt=doubt)


def _near_random_walk(model: LinearModel, correlation: float) -> bool:
    """Whether unrelated random walks could well have left such residuals.

    They leave n (1 - correlation) below some 20, and more with each slope that is fitted to them.
    """
    rows = min(model.n, FIRST_ROWS)
    slopes = model.search.full_test.df if model.search else model.df_model
    return correlation > 0.95 or rows * (1 - correlation) < 20 + 8 * slopes


def _guarded_p_value(model: LinearModel, test: FTest, correlation: float) -> float:
    """Of Wald's test with HAC errors, allowing for how those fall short in a finite sample.

    Bartlett's weights catch only a part of the variance of an autoregression, and their estimate
    has about 1.5 n / (lags + 1) degrees of freedom, by which Hotelling's distribution goes.
    """
    assert model.robust is not None
    width = (model.robust.lags or 0) + 1
    steps = np.arange(1, width)
    caught = 1 + 2 * float((1 - steps / width) @ correlation**steps)
    share = caught * (1 - correlation) / (1 + correlation)
    freedom = min(1.5 * model.n / width, test.df_residual)
    if (df := int(freedom) - test.df + 1) < 1:
        return 1.0
    return distributions.f_p_value(test.statistic * share * df / freedom, test.df, df)


def advice_for(model: LinearModel, dependence: Dependence, source: Provenance) -> str:
    """What to do about residuals that follow each other."""
    order, time, hac = dependence.order, source.time, option("se", "HAC")
    with_hac = "" if model.penalty else f" and {hac}"  # a penalised model has no standard errors
    if dependence.lag > 1:
        return "If that is one unit's next row, name the unit with unit=. If a season, model it."
    if not (time and order == time):
        if (absorbed := model.design.terms.absorbed_columns) and not source.unit:
            return f"Absorbed effects do not allow for that: give {option('cluster', absorbed[0])}."
        if order:
            return f"Give {option('time', order)}{with_hac}, or name each row's unit with unit=."
        if time:
            return "time= does not explain that: name each row's unit with unit=."
        return f"Give time={with_hac} if a column orders the rows, or unit= if one groups them."
    if source.unit and source.unit != time:
        joiner = "+" if model.design.absorbed else "|"
        return (
            f"The rows of one time are alike: absorb that with {joiner} {Name(time).text} at the "
            f"formula's end, or give {option('cluster', [source.unit, time])}."
        )
    response = model.design.terms.response.text
    changes = f"model the changes, with diff({response}) and diff() of each predictor"
    if _near_random_walk(model, dependence.correlation):
        return f"That is close to a random walk, which {hac} cannot allow for: {changes}."
    if model.penalty:
        return f"Add lag({response}) to the formula, or {changes}."
    errors = "Give more lags=" if model.robust and model.robust.lags is not None else f"Give {hac}"
    return f"{errors}, add lag({response}) to the formula, or {changes}."
