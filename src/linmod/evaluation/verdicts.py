"""Plain answers to the questions that an analyst asks of a model, each with its figure."""

import math
from dataclasses import dataclass

from linmod import defaults, distributions
from linmod.errors import LinmodError, check_share, listing, quoted
from linmod.evaluation.correlation import pearson_p_value
from linmod.evaluation.fit import Fit
from linmod.evaluation.metrics import Metrics
from linmod.inference import wild_bootstrap
from linmod.resampling.validation import Validation

PASS, FAIL, UNKNOWN = "pass", "fail", "unknown"


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class Verdict:
    name: str
    status: str  # pass, fail or unknown
    answer: str
    value: float
    sentence: str


def undecided(name: str, reason: str, value: float = math.nan) -> Verdict:
    return Verdict(name, UNKNOWN, "cannot tell", value, reason)


def doubted(verdict: Verdict, doubt: str) -> Verdict:
    if verdict.status != PASS:
        return verdict
    sentence = f"The {verdict.name} verdict cannot pass, since {doubt}"
    return undecided(verdict.name, sentence, verdict.value)


def p_text(p: float) -> str:
    return "p < 1e-300" if p < 1e-300 else f"p = {p:.2g}"


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def significance(fit: Fit, standards: Standards) -> Verdict:
    """After a search, by the full model's F test, which the search has not biased."""
    test, unit = fit.significance, fit.provenance.unit
    subject = "The full model, before the search," if fit.search else "The model"
    if absorbed := fit.design.absorbed:
        subject = f"Beyond the effects of {listing(absorbed.counts)}, {subject.lower()}"
    if math.isnan(test.p_value):
        if not test.df:
            why = "has no predictors"
        elif not test.df_residual:
            why = "has no residual degrees of freedom"
        elif not fit.total_squares:
            why = "has a constant response"
        elif not fit.rss:
            why = "fits perfectly"
        else:
            why = "has robust errors of too low a rank" if fit.robust else "fits perfectly"
            why = f"has too many columns for the number of values of {unit}" if unit else why
        return undecided("significance", f"{subject} {why}, so there is no F test.")
    told = p_text(test.p_value)
    if unit and test.p_value != distributions.f_p_value(*test[:3]):
        least = test.p_value == 1 / (wild_bootstrap.DRAWS + 1)
        over = " and over ".join(fit.robust.cluster_columns if fit.robust else ()) or unit
        told = f"{told.replace('=', '<=') if least else told} by a wild bootstrap over {over}"
        if least and test.p_value >= standards.alpha:
            return undecided("significance", f"alpha is below what can be tested: {told}.")
    passed = test.p_value < standards.alpha
    answer = "significant" if passed else "not significant"
    sentence = (
        f"{subject} is {answer} at {standards.alpha:g}: F = {figure(test.statistic)} on "
        f"{test.df:,} and {test.df_residual:,} degrees of freedom, {told}."
    )
    return Verdict("significance", PASS if passed else FAIL, answer, test.p_value, sentence)


def validation(result: Validation) -> Verdict:
    answer = result.against_mean.answer
    subject = "With the search repeated in each fold" if result.searched else "Over the folds"
    claim = "cannot be told from" if answer == "cannot tell" else f"is {answer} than"
    baseline = "predicting the mean" if result.baseline == "the mean" else result.baseline
    sentence = (
        f"{subject}, the model {claim} {baseline}: validated {result.name} "
        f"{figure(result.rmse)} against {figure(result.mean_rmse)}."
    )
    status = {"better": PASS, "worse": FAIL}.get(answer, UNKNOWN)
    if status == PASS and result.doubt:
        return doubted(Verdict("validation", status, answer, result.rmse, sentence), result.doubt)
    if status == PASS and (recent := result.against_recent) and recent.answer != "better":
        sentence += " But it is not clearly better than the mean of the period just before."
        return undecided("validation", sentence, result.rmse)
    return Verdict("validation", status, answer, result.rmse, sentence)


def ranking(metrics: Metrics, standards: Standards, independent_rows: float = math.inf) -> Verdict:
    """`independent_rows` is what the rows are worth, where they are alike in unit or time."""
    rho, p = metrics.spearman, metrics.spearman_p_value
    if independent_rows < metrics.n - 1:
        p = max(p, pearson_p_value(rho, max(round(independent_rows), 3)))
    if math.isnan(rho):
        reason = "The predictions or the actual values are constant, so Spearman is undefined."
        return undecided("ranking", reason)
    told = f"Spearman {rho:.3f}" + ("" if math.isnan(p) else f", {p_text(p)}")
    if rho <= 0:
        sentence = f"Predictions do not rise with the actual values: {told}."
        return Verdict("ranking", FAIL, "do not rise", rho, sentence)
    if p < standards.alpha:
        sentence = f"Predictions rise with the actual values: {told}."
        return Verdict("ranking", PASS, "rise", rho, sentence)
    if metrics.n < 5 or metrics.spearman_p_value < standards.alpha:
        return undecided("ranking", f"Too few independent rows to test a ranking: {told}.", rho)
    sentence = f"Predictions do not rise significantly with the actual values: {told}."
    return Verdict("ranking", FAIL, "do not rise", rho, sentence)


def error_size(metrics: Metrics, obstacle: str | None, units: str, standards: Standards) -> Verdict:
    """`obstacle` is why a percentage would mean nothing, if it would."""
    relative, limit = metrics.relative_rmse, standards.max_relative_rmse
    if obstacle or not math.isfinite(relative):
        why = obstacle or "the response is zero throughout, or the error overflows"
        return undecided("error", f"Relative RMSE gets no verdict: {why}.")
    passed = relative <= limit
    answer = "acceptable" if passed else "too large"
    sentence = (
        f"The error is {answer}: relative RMSE{units} is {relative:.1%}, "
        f"{'within' if passed else 'above'} the limit of {100 * limit:g}%."
    )
    return Verdict("error", PASS if passed else FAIL, answer, relative, sentence)


def baseline(rmse: float, mean_rmse: float, mean: str = "the training mean") -> Verdict:
    if not mean_rmse:
        return undecided("baseline", f"Every actual value equals {mean}, which nothing can beat.")
    passed = rmse < mean_rmse * (1 - 1e-12)
    sentence = (
        f"The model {'beats' if passed else 'does not beat'} predicting {mean}: RMSE "
        f"{figure(rmse)} against {figure(mean_rmse)}."
    )
    answer = "better" if passed else "no better"
    return Verdict("baseline", PASS if passed else FAIL, answer, rmse / mean_rmse, sentence)
