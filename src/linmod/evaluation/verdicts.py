"""Plain answers to the questions that an analyst asks of a model, each with its figure."""

import math

import numpy as np

from linmod import defaults
from linmod.design.design import INTERCEPT
from linmod.errors import LinmodError, check_share, option, quoted
from linmod.estimators.f_test import why_untested
from linmod.evaluation.fit import Fit
from linmod.evaluation.metrics import Metrics, pearson_p_value
from linmod.forecasting.backtest import Backtest
from linmod.frozen import frozen, replace
from linmod.inference.coefficients import coefficients
from linmod.inference.sign_flips import DRAWS
from linmod.validation.loop import Validation

FEWEST_ROWS = 5  # to judge by
_STRONG = 0.5  # a correlation that only a lack of rows keeps from being significant
PASS, FAIL, UNKNOWN = "pass", "fail", "unknown"


@frozen
class Standards:
    alpha: float = defaults.ALPHA
    max_relative_rmse: float = defaults.MAX_RELATIVE_RMSE

    def __post_init__(self) -> None:
        check_share("alpha", self.alpha)
        if self.alpha >= 0.5:
            raise LinmodError(f"alpha must be below 0.5, such as 0.05, not {self.alpha:g}.")
        limit = self.max_relative_rmse
        if not isinstance(limit, int | float) or not limit > 0:
            raise LinmodError(f"max_relative_rmse must be like 0.4, for 40%, not {quoted(limit)}.")


@frozen
class Verdict:
    name: str
    status: str  # pass, fail or unknown
    answer: str
    value: float
    sentence: str
    _in_summary: bool = False  # whether it only repeats the summary's F test


def undecided(name: str, reason: str, value: float = math.nan) -> Verdict:
    return Verdict(name, UNKNOWN, "cannot tell", value, reason)


def doubted(verdict: Verdict, doubt: str | None) -> Verdict:
    if verdict.status != PASS or not doubt:
        return verdict
    return undecided(
        verdict.name, f"The {verdict.name} verdict cannot pass: {doubt}", verdict.value
    )


def doubt_of(fit: Fit, alpha: float) -> str | None:
    """A reason to doubt a pass: no relation is left once the rows' order is allowed for."""
    found, p = fit.training.dependence, fit.training.order_p_value
    if p is None:
        return f"{found.description}, and this file has no test for that." if found else None
    if p < alpha:
        return None
    lead = f"{found.description}, and " if found else ""
    return f"{lead}no relation shows within runs of rows ({p_text(p)})."


def validation_with_doubt(fit: Fit, standards: Standards) -> Validation | None:
    """With any doubt. Folds that follow time, or keep copies together, allow for just that."""
    source, dependence, found = fit.provenance, fit.training.dependence, fit.validation
    if found is None:
        return None
    if (own := fit.training.original) and own.mse > own.variance:
        return replace(
            found, doubt="in the response's own units, the mean fits the training rows better."
        )
    if dependence and (dependence.lag > 1 or not source.time):
        return replace(found, doubt=doubt_of(fit, standards.alpha))
    if not (source.unit and source.time) or source.unit == source.time or fit.design.absorbed:
        return found
    note = (
        f"Time makes the folds, so these errors are for later rows of a {source.unit} already seen."
    )
    sound = not fit.has_inference or fit.significance.p_value < standards.alpha
    doubt = f"each {source.unit} stands on both sides of a fold, and the model is not significant."
    return replace(found, notes=(*found.notes, note), doubt=None if sound else doubt)


def p_text(p: float) -> str:
    return "p < 1e-300" if p < 1e-300 else f"p = {p:.2g}"


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def significance(fit: Fit, standards: Standards) -> Verdict:
    """After a search, by the full model's F test, which the search has not biased."""
    test, alpha = fit.significance, standards.alpha
    subject, in_summary = test.subject, test == fit.overall
    if math.isnan(test.p_value):
        if not test.df:
            why = "it has no predictors"
        elif not fit.has_error_variance:
            why = "its residuals are zero"
        else:
            why = (
                f"it has too many columns for a bootstrap over {test.over}"
                if test.over
                else why_untested(fit)
            )
        return undecided("significance", f"{subject} has no F test: {why}.")
    if fit.provenance.has_copies and not (test.over or fit.provenance.unit):
        return undecided("significance", "This model has no test that allows for its copied rows.")
    if (unit := fit.provenance.unit) and not (
        fit.method.has_leverages or (fit.robust and fit.robust.cluster)
    ):
        way_out = f" Give {option('cluster', unit)}." * fit.can("robust errors")
        return undecided(
            "significance", f"These errors take the rows of one {unit} for independent.{way_out}"
        )
    name, value, degrees = test.as_told
    order_p, df = fit.training.order_p_value, f"{degrees} degrees of freedom"
    p, told = test.p_value, _p_of_draws(test.p_value) if test.over else p_text(test.p_value)
    if p >= alpha:
        how = f" by a wild bootstrap over {test.over}" * bool(test.over)
        sentence = (
            f"{subject} is not significant at {alpha:g}: {name} = {figure(value)} on {df}, "
            f"{told}{how}."
        )
        if test.over and p == 1 / (DRAWS + 1):
            return undecided("significance", f"alpha is below what can be tested: {told}{how}.")
        if (
            test.over
            and np.nanmin(
                [1.0, *(row.p_value for row in coefficients(fit) if row.name != INTERCEPT)]
            )
            < alpha
        ):
            sentence += (
                " The table's stars come from t tests of single columns, which find too much "
                "unless the units are many and alike."
            )
        return Verdict("significance", FAIL, "not significant", p, sentence, in_summary)
    if order_p is not None:
        p = max(p, order_p)
        sentence = f"{subject} is significant, allowing for the rows' order: {_p_of_draws(p)}."
    elif test.over and test.df != fit.df_model:
        sentence = f"{subject} is significant, by bootstrap: {told}."
    elif test.over:
        sentence = f"Significant on {df}, by bootstrap: {told}."
    else:
        sentence = f"{subject} is significant: {name} = {figure(value)}, {told}."
    plain = order_p is None and in_summary
    return doubted(
        Verdict("significance", PASS, "significant", p, sentence, plain),
        fit.method.doubt or doubt_of(fit, alpha),
    )


def _p_of_draws(p: float) -> str:
    return p_text(p).replace("=", "<=") if p == 1 / (DRAWS + 1) else p_text(p)


def validation(result: Validation) -> Verdict:
    answer = result.against_mean.answer
    error, of_mean = result._error(), result._error("mean_")
    unclear = "Not clearly better" if error < of_mean else "No better"
    claim = unclear if answer == "cannot tell" else answer.capitalize()
    scale = f" of {result.scale}" * bool(result.scale)
    sentence = (
        f"{claim} than {result.baseline}: validated {result.name}{scale} {figure(error)} "
        f"against {figure(of_mean)}."
    )
    status = {"better": PASS, "worse": FAIL}.get(answer, UNKNOWN)
    if status == PASS and (recent := result.against_recent) and recent.answer != "better":
        sentence += " But it is not clearly better than the mean of the period just before."
        return undecided("validation", sentence, error)
    return doubted(Verdict("validation", status, answer, error, sentence), result.doubt)


def forecast(result: Backtest | None) -> list[Verdict]:
    """The verdict on forecasts. There is none without a baseline, whose rows no file keeps."""
    if not (result and result.baselines):
        return []
    mae, (best, least) = result.overall.mae, min(result.baselines.items(), key=lambda one: one[1])
    claim = (
        "better"
        if result.answer == "better"
        else "not clearly better"
        if mae < least
        else "no better"
    )
    others = (
        f", and {figure(one)} for {name}" for name, one in result.baselines.items() if name != best
    )
    sentence = (
        f"Forecasts are {claim} than {best}: MAE {figure(mae)} against {figure(least)}"
        f"{''.join(others)}."
    )
    status = {"better": PASS, "worse": FAIL}.get(result.answer, UNKNOWN)
    return [Verdict("forecast", status, result.answer, mae / (least or math.nan), sentence)]


def ranking(metrics: Metrics, standards: Standards, independent_rows: float = math.inf) -> Verdict:
    """`independent_rows` is what the rows are worth, where they are alike in unit or time."""
    rho, p = metrics.spearman, metrics.spearman_p_value
    if math.isnan(rho):
        reason = "The predictions or the actual values are constant, so Spearman is undefined."
        return undecided("ranking", reason)
    told = f"Spearman {rho:.3f}" + ("" if math.isnan(p) else f", {p_text(p)}")
    told += ", allowing for rows that are alike" * (independent_rows < metrics.n - 1 and p >= 0)
    if rho <= 0:
        sentence = f"Predictions do not rise with the actual values: {told}."
        return Verdict("ranking", FAIL, "do not rise", rho, sentence)
    if p < standards.alpha:
        sentence = f"Predictions rise with the actual values: {told}."
        return Verdict("ranking", PASS, "rise", rho, sentence)
    too_few = metrics.n < FEWEST_ROWS or rho >= _STRONG
    if too_few or (
        independent_rows < metrics.n - 1 and pearson_p_value(rho, metrics.n) < standards.alpha
    ):
        return undecided("ranking", f"Too few independent rows to test a ranking: {told}.", rho)
    sentence = f"Predictions do not rise significantly with the actual values: {told}."
    return Verdict("ranking", FAIL, "do not rise", rho, sentence)


def error_size(metrics: Metrics, obstacle: str | None, standards: Standards) -> Verdict:
    """`obstacle` is why a percentage would mean nothing, if it would."""
    relative, limit = metrics.relative_rmse, standards.max_relative_rmse
    if obstacle or not math.isfinite(relative):
        why = obstacle or "the response is zero throughout, or the error overflows"
        return undecided("error", f"Relative RMSE gets no verdict: {why}.")
    passed = relative <= limit
    answer = "acceptable" if passed else "too large"
    sentence = (
        f"The error is {answer}: relative RMSE {relative:.1%}, "
        f"{'within' if passed else 'above'} the limit of {100 * limit:g}%."
    )
    return Verdict("error", PASS if passed else FAIL, answer, relative, sentence)


def baseline(
    rmse: float, mean_rmse: float, mean: str = "the training mean", measure: str = "RMSE"
) -> Verdict:
    if not mean_rmse:
        return undecided("baseline", f"Every actual value equals {mean}, which nothing can beat.")
    passed = rmse < mean_rmse * (1 - 1e-12)
    sentence = (
        f"{'Better' if passed else 'No better'} than {mean}: {measure} {figure(rmse)} against "
        f"{figure(mean_rmse)}."
    )
    answer = "better" if passed else "no better"
    return Verdict("baseline", PASS if passed else FAIL, answer, rmse / mean_rmse, sentence)
