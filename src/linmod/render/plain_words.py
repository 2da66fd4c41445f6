"""The few sentences that open a report, for a reader who is no statistician."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from linmod import defaults
from linmod.errors import LinmodError, counted, listing
from linmod.evaluation.evaluation import Evaluation
from linmod.evaluation.fit import Fit
from linmod.evaluation.verdicts import FAIL, PASS, Verdict
from linmod.frozen import replace
from linmod.inference.effects import Point, effects, strongest
from linmod.inference.predictors import Predictor, Predictors
from linmod.render.numbers import number, percent

_MOST_DRIVERS, _CANDIDATES = 4, 12
_FAILURES = {
    "significance": "the inputs cannot be told from chance",
    "validation": "in cross-validation it does worse than the average",
    "ranking": "it does not put the rows in the right order",
    "error": "its errors are larger than the limit that was set",
    "baseline": "it does no better than always predicting the average",
    "forecast": "its forecasts do worse than repeating earlier values",
    "balance": "it does much worse on new rows than on its own",
    "coverage": "its intervals are too narrow",
    "completeness": "many rows were left out or got no prediction",
    "calibration": "its probabilities are not as often right as they claim",
}


def drivers(fit: Fit) -> tuple[str, list[str]]:
    """An opening, and its ending for each of the inputs that move the prediction most."""
    name = fit.outcome
    subject = (
        f"predicted probability of {name}"
        if fit.response.is_probability
        else f"prediction of {name}"
    )
    effects = f"The model has an effect for each {listing(fit.design.absorbed.counts)}. "
    effects *= bool(fit.design.absorbed)
    try:
        predictors = Predictors(fit, fit.training)
        found = [_driver(fit, predictors, one) for one in strongest(predictors, _CANDIDATES)]
    except LinmodError as error:
        return f"What moves the {subject} is not shown. {error}", []
    endings = [text for _, text in sorted(filter(None, found), reverse=True)[:_MOST_DRIVERS]]
    if not endings:
        return (
            f"{effects}No {'other' if effects else 'single'} input clearly moves the {subject}.",
            [],
        )
    return f"{effects}With the other inputs held at their averages, the {subject} is:", endings


def caveat(evaluation: Evaluation) -> str:
    """The sentence that says how far to trust the drivers."""
    tests = (one for one in evaluation.verdicts if one.name in ("significance", "validation"))
    if any(one.status != PASS for one in tests):
        return "The checks do not rule out that these associations are due to chance."
    return "These are associations in the data, which need not be causes."


def _usual_range(predictors: Predictors, one: Predictor) -> tuple[float, float]:
    """A standard deviation to each side of the mean, in round numbers."""
    (least, most), sd = predictors.design.ranges[one.column], predictors.sd(one)
    if not sd > 0 or predictors.has_two_values(one.name):
        return least, most
    decimals = -math.floor(math.log10(sd / 2))
    decimals = min(decimals, 0) if least % 1 == most % 1 == 0 < most - least - 1 else decimals
    low, high = (round(predictors.mean(one) + side * sd, decimals) for side in (-1, 1))
    return (max(low, least), min(high, most)) if low < high else (least, most)


def _driver(fit: Fit, predictors: Predictors, one: Predictor) -> tuple[float, str] | None:
    """How much an input moves the prediction, and a sentence on that. None if it may be chance."""
    if not predictors.variables(one):  # the effect of an offset is assumed, and not found
        return None
    if not one.levels:
        ends = _usual_range(predictors, one)
        design = replace(fit.design, ranges={**fit.design.ranges, one.column: ends})
        predictors = replace(predictors, model=replace(fit.portable, design=design))
    effect = effects(predictors, [one], defaults.LEVEL).effects[0]
    curves = [c for c in effect.curves.values() if sum(math.isfinite(p.estimate) for p in c) > 1]
    if not curves:
        return None
    table = np.array([[point.estimate for point in curve] for curve in curves])
    known = np.flatnonzero(np.isfinite(table).all(axis=0))
    if len(known) < 2:
        return None
    middle, shares = table.mean(axis=0)[known], predictors.shares(one) if one.levels else None
    weights = np.ones(len(known)) if shares is None else shares[known] + 1e-12
    size = math.sqrt(
        np.average((middle - np.average(middle, weights=weights)) ** 2, weights=weights)
    )
    if one.levels:
        # A level of a few rows would set the extremes, and say little of the others.
        common = weights >= min(weights.sum() / len(known) / 4, np.sort(weights)[-2])
        first, last = (known[common][pick(middle[common])] for pick in (np.argmin, np.argmax))
        where = f"where {one.name} is {one.levels[last]} than where it is {one.levels[first]}"
    else:
        first, last, size = known[0], known[-1], float(np.ptp(middle)) / 2
        low, high = (_shown(predictors, one, curves[0][at].value) for at in (first, last))
        where = f"where {one.name} is {high} than where it is {low}"
    pairs = [(curve[first], curve[last]) for curve in curves]
    if not any(_differ(*pair) for pair in pairs):
        return None
    sizes = _sizes(fit, pairs)
    turns = not one.levels and np.ptp(middle) > 1.25 * abs(middle[-1] - middle[0])
    sentence = f"{sizes[0]} {where}" + f", depending on {effect.by}" * sizes[1]
    return size, sentence + ", and does not move one way in between" * bool(turns) + "."


def _shown(predictors: Predictors, one: Predictor, value: float | str) -> str:
    return (
        f"{value:z,.6g}"
        if one.kind == "number" and abs(float(value)) >= 1e4
        else predictors.label(one, float(value))
    )


def _differ(one: Point, other: Point) -> bool:
    margin = math.hypot(*((p.conf_high - p.conf_low) / 2 for p in (one, other)))
    return abs(one.estimate - other.estimate) > (0.0 if math.isnan(margin) else margin)


def _sizes(fit: Fit, pairs: Sequence[tuple[Point, Point]]) -> tuple[str, bool]:
    """Such as "12% higher"; and whether the pairs differ, so that it is a range."""
    scale = fit.response.transform
    first, last = fit.response.from_fit(np.array([[p.estimate for p in pair] for pair in pairs])).T
    is_log = scale and scale.log_base and not fit.response.is_probability
    multiplies = bool(is_log and (first > 0).all())
    changes = last / first - 1 if multiplies else last - first

    in_percent = multiplies or fit.response.is_probability
    unit = "%" if multiplies else " percentage points" * in_percent

    def told(change: float) -> tuple[str, str]:
        size = float(f"{100 * abs(change):.2g}" if in_percent else f"{abs(change):.3g}")
        return f"{size:,.10g}", "higher" if change > 0 else "lower"

    least, most = map(told, sorted((changes.min(), changes.max()), key=abs))
    if least == most:
        return f"{most[0]}{unit} {most[1]}", False
    side = "" if least[1] == most[1] else f"{unit} {least[1]}"
    return f"from {least[0]}{side} to {most[0]}{unit} {most[1]}", True


def accuracy(fit: Fit, evaluation: Evaluation, source: str) -> str:
    """Say how far off the predictions are. `source` names the test rows."""
    if (found := evaluation.backtest) and found.baselines:
        others = listing(f"{name} by {number(mae, 3)}" for name, mae in found.baselines.items())
        return (
            f"Forecasts up to {counted(found.by_horizon[-1].horizon, 'period')} ahead were off by "
            f"{number(found.overall.mae, 3)} on average; {others}."
        )
    sides = evaluation.original_units or evaluation
    own, mean, ending = sides.test or sides.train, sides.baseline, ""
    rows = f"On {counted(own.n, 'test row')} from {source}"
    if not sides.test or evaluation._are_training_rows:
        rows = f"On {source}" if sides.test else "On the training rows"
        ending = " The model was fitted on these, so expect it to do worse on new rows."
        if (folds := fit.validation) and folds.n:
            scale = f" of {folds.scale}" * bool(folds.scale)
            error, train = number(folds._error(), 3), folds._error("train_")
            here = f", against {number(train, 3)} here" * (train >= 0)
            ending += f" In cross-validation the {folds.name}{scale} is {error}{here}."
    if fit.response.is_probability:
        if math.isnan(own.auc):
            return f"{rows}, all outcomes are alike, so the ranking cannot be judged."
        return (
            f"{rows}, a case with the event gets a higher probability than one without it in "
            f"{own.auc:.0%} of pairs, where guessing gives 50%.{ending}"
        )
    told = f"{rows}, a prediction is off by {number(own.mae, 3)} on average"
    if (evaluation.original_units or evaluation._own_units) and math.isfinite(own.relative_bias):
        told += f", or {percent(own.relative_mae)} of the average value"
    if mean:
        told += f". Always predicting the average would be off by {number(mean.mae, 3)}"
    return f"{told}.{ending}"


def _failure(verdict: Verdict) -> str:
    if verdict.name == "bias":
        return f"its predictions are too {'high' if verdict.value > 0 else 'low'} on average"
    return _FAILURES.get(verdict.name, verdict.answer)


def outcome(evaluation: Evaluation, findings: int) -> Iterator[str]:
    verdicts = evaluation.verdicts
    failed = [_failure(one) for one in verdicts if one.status == FAIL]
    undecided = sum(one.status not in (PASS, FAIL) for one in verdicts)
    checks = "its one check" if len(verdicts) == 1 else f"{{}} of its {len(verdicts)} checks"
    if failed:
        yield f"The model failed {checks.format(len(failed))}: {'; '.join(failed)}."
    elif undecided:
        yield f"Nothing failed, but {checks.format(undecided)} could not be decided."
    elif verdicts:
        yield f"The model passed {checks.format('all')}."
    else:
        yield "The model was not checked, as it has neither test rows nor folds."
    if findings:
        yield (
            f"A look at its assumptions raised {counted(findings, 'point')}, listed under Verdicts."
        )
