"""Train beside test beside the baseline, with the verdicts that they bear."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from linmod import limits
from linmod.arrays import Floats
from linmod.design.encoding import not_finite
from linmod.errors import LinmodError, counted, listing, quoted
from linmod.estimators.caveats import within_note
from linmod.estimators.families import Binomial
from linmod.estimators.prediction import causes
from linmod.estimators.response import LINEAR, Response
from linmod.evaluation import calibration, probabilities, verdicts
from linmod.evaluation.calibration import balance, completeness
from linmod.evaluation.drift import Drift, Segment
from linmod.evaluation.fit import Fit
from linmod.evaluation.metrics import (
    ALL_ROWS_UP_TO,
    SAMPLED,
    Accuracy,
    Metrics,
    Tally,
    joined,
    metrics_of,
    pairs_of,
    pearson_p_value,
    sampled,
)
from linmod.evaluation.probabilities import Reliability, RiskGroup
from linmod.evaluation.testing import Tested
from linmod.evaluation.verdicts import Standards, Verdict
from linmod.forecasting.backtest import Backtest
from linmod.formula.nodes import Name
from linmod.frozen import frozen, replace
from linmod.io import Batch, Table
from linmod.merging import merged
from linmod.result import Result, in_render
from linmod.transforms.response import in_own_units
from linmod.validation.loop import ACTUAL_LAGS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BOTH_SIGNS = "the response takes both signs, so a percentage of it means nothing"


@frozen
class OriginalUnits:
    response: str
    train: Metrics
    test: Metrics | None
    baseline: Metrics | None


@frozen
class BesideFull:
    """On the test rows that both can predict."""

    selected: Metrics
    full: Metrics
    sentence: str


@frozen
class WithinLevels:
    """The errors within levels, where test rows have only new levels of an absorbed effect."""

    effects: tuple[str, ...]
    test: Metrics  # of the differences within those levels
    baseline: Metrics  # of predicting no difference


@frozen
class Evaluation(Result):
    """Training rows beside test rows, with verdicts."""

    _view = "evaluation_view:evaluation"

    response: str  # the scale of the figures
    train: Metrics
    test: Metrics | None
    baseline: Metrics | None  # of predicting the training mean for every test row
    original_units: OriginalUnits | None
    n_skipped: int
    drift: tuple[Drift, ...]
    by: str | None
    segments: tuple[Segment, ...]
    verdicts: tuple[Verdict, ...]
    notes: tuple[str, ...]
    beside_full: BesideFull | None = None  # after a search
    _own_units: bool = True  # on another scale, a percentage of the response means nothing
    within_levels: WithinLevels | None = None
    calibration: tuple[RiskGroup, ...] = ()  # of probabilities, on the test rows
    backtest: Backtest | None = None  # over the test rows, or else from earlier origins
    _probabilities: bool = False
    _by_time: bool = False  # whether the segments are periods
    _source: str = ""  # of the test rows
    _are_training_rows: bool = False

    def plot(self) -> dict[str, Figure]:
        """The error and the bias of each segment, as Matplotlib figures."""
        if not self.segments:
            raise LinmodError("There are no segments to plot. Evaluate with by=.")
        figures: dict[str, Figure] = in_render("use_plots:by_segment")(self)
        return figures


@frozen(kw_only=True)
class Score(Metrics, Result):
    """The error figures of any predictions, with verdicts."""

    _view = "evaluation_view:score"

    verdicts: tuple[Verdict, ...]
    notes: tuple[str, ...]


def training_verdicts(fit: Fit, standards: Standards) -> list[Verdict]:
    found = [verdicts.significance(fit, standards)] if fit.has_inference else []
    validation = verdicts.validation_with_doubt(fit, standards)
    return [*found, *([verdicts.validation(validation)] if validation else [])]


def _test_verdicts(fit: Fit, tested: Tested, standards: Standards, held_out: bool) -> list[Verdict]:
    own, mean = _plain(tested.own), _plain(tested.original_baseline or tested.baseline)
    bias = calibration.bias(fit, tested, standards.alpha)
    if reliability := tested.reliability:
        worth = min(tested.independent_rows / own.n, 1.0)
        found = [
            probabilities.ranking(tested.ranks.auc, reliability, worth, standards.alpha),
            verdicts.baseline(own.log_loss, mean.log_loss, measure="log loss"),
            bias,
            probabilities.calibration(reliability, worth, standards.alpha),
        ]
    else:
        found = [
            verdicts.ranking(metrics_on_test(tested), standards, tested.independent_rows),
            verdicts.error_size(own, _obstacle(fit, tested), standards),
            verdicts.baseline(own.rmse, mean.rmse),
            # An equation for the end of a series has no training error to set beside them.
            *([] if fit.origin and fit.origin.carry else [balance(fit, tested, standards.alpha)]),
            bias,
            calibration.coverage(fit, tested, standards.alpha, biased=bias.status == verdicts.FAIL),
        ]
    holdout = fit.provenance.holdout
    among = held_out and holdout and holdout.by != "time" and fit.training.dependence
    if among and verdicts.doubt_of(fit, standards.alpha):
        return _unsigned(found, "The held-out rows are like their neighbours, so can sign nothing.")
    return found


def _unsigned(found: Sequence[Verdict], reason: str) -> list[Verdict]:
    return [
        verdicts.undecided(one.name, reason, one.value) if one.status == verdicts.PASS else one
        for one in found
    ]


def evaluate(
    fit: Fit,
    tested: Tested | None,
    standards: Standards,
    *,
    held_out: bool = False,
    backtest: Backtest | None = None,
) -> Evaluation:
    """Set the test figures beside those of training, and draw the verdicts.

    `held_out` is whether the test rows are the fit's own holdout. `backtest` is on them.
    """
    training, backtest = fit.training, backtest or fit.backtest
    predictors = fit.parameters - 1 if fit.design.intercept and fit.has_sums_of_squares else None
    train = metrics_of(training.accuracy, training.pairs.ranks, tested=False, predictors=predictors)
    test = metrics_on_test(tested) if tested else None
    mean = _plain(tested.baseline) if tested else None
    original = original_units(fit, tested)
    found, within = training_verdicts(fit, standards), None
    if tested and not tested.has_predictions and test and mean:
        within, test, mean = WithinLevels(tested.within, test, mean), None, None
    elif tested:
        found += _test_verdicts(fit, tested, standards, held_out)
    found += [*verdicts.forecast(backtest), *_complete(fit, tested)]
    if tested and tested.has_training_rows:
        found = _unsigned(found, "These are the training rows, so they can sign nothing.")
    skipped = sum(tested.skipped.values()) + tested.accuracy.n * bool(within) if tested else 0
    notes = tuple(_notes(fit, tested, test or train))
    response = fit.design.terms.response.text
    details = (
        (tested.drift, tested.by, () if within else tested.segments) if tested else ((), None, ())
    )
    figures = (response, train, test, mean, original, skipped, *details)
    own_units = in_own_units(fit.design.terms.response)
    is_holdout = held_out and fit.provenance.holdout is not None
    return Evaluation(
        *figures,
        tuple(found),
        notes,
        _own_units=own_units,
        within_levels=within,
        calibration=tested.reliability.groups if tested and tested.reliability else (),
        backtest=backtest,
        _probabilities=fit.response.is_probability,
        _are_training_rows=bool(tested and tested.has_training_rows),
        _by_time=bool(tested and tested.by_time),
        _source="the held-out part of " * is_holdout + tested.source if tested else "",
    )


def original_units(fit: Fit, tested: Tested | None) -> OriginalUnits | None:
    """The errors of a log or root response, turned back."""
    if not (fit.response.original and fit.training.original) or (
        tested and not tested.has_predictions
    ):
        return None
    return OriginalUnits(
        fit.response.original.column,
        _plain(fit.training.original),
        _plain(tested.original) if tested and tested.original else None,
        _plain(tested.original_baseline) if tested and tested.original_baseline else None,
    )


def verdicts_without_test(fit: Fit, standards: Standards) -> tuple[Verdict, ...]:
    return (
        *training_verdicts(fit, standards),
        *verdicts.forecast(fit.backtest),
        *_complete(fit, None),
    )


def _complete(fit: Fit, tested: Tested | None) -> list[Verdict]:
    """Without test rows there is something to say only where it fails."""
    verdict = completeness(fit, tested)
    return [verdict] if tested or verdict.status == verdicts.FAIL else []


def metrics_on_test(tested: Tested) -> Metrics:
    """The p-values go by what the rows are worth, where they are alike in unit or time."""
    found = replace(
        metrics_of(tested.accuracy, tested.ranks, tested=True), coverage=tested.coverage
    )
    if tested.reliability:
        return replace(found, calibration_slope=tested.reliability.slope)
    if tested.independent_rows >= found.n - 1:
        return found
    rows = max(round(tested.independent_rows), 3)
    return replace(
        found,
        pearson_p_value=pearson_p_value(found.pearson, rows),
        spearman_p_value=max(found.spearman_p_value, pearson_p_value(found.spearman, rows)),
    )


def beside_full(selected: Tested, full: Tested) -> BesideFull:
    own, other = metrics_on_test(selected), metrics_on_test(full)
    field, name = ("log_loss", "log loss") if selected.reliability else ("rmse", "RMSE")
    change = getattr(own, field) / size - 1 if (size := getattr(other, field)) else 0.0
    effect = f"{'raised' if change > 0 else 'lowered'} test {name} by {abs(change):.1%}"
    sentence = (
        f"Selecting {effect if abs(change) >= 5e-4 else f'left test {name} as it was'}, on the "
        f"{counted(own.n, 'row')} that both models predict."
    )
    return BesideFull(own, other, sentence)


def _plain(accuracy: Accuracy) -> Metrics:
    return metrics_of(accuracy, None, tested=False)


def _obstacle(fit: Fit, tested: Tested) -> str | None:
    response = fit.design.terms.response
    if not (fit.response.original or in_own_units(response)):
        return f"the transform {response.text} cannot be undone"
    if any(fit.design.kinds[name] in ("date", "timestamp") for name in response.inputs):
        return "a percentage of a date means nothing"
    sides = (fit.training.own, tested.own)
    crosses = any(side.both_signs for side in sides) or sides[0].mean * sides[1].mean < 0
    return _BOTH_SIGNS if crosses else None


def _notes(fit: Fit, tested: Tested | None, shown: Metrics) -> Iterator[str]:
    response = fit.design.terms.response
    if scale := fit.response.original:
        yield (
            f"The figures in units of {scale.column} undo the transform, corrected by "
            "smearing. The verdicts on error, baseline, balance and bias go by those."
        )
    elif not (in_own_units(response) or fit.response.is_probability):
        yield f"The figures are on the scale of {response.text}."
    if fit.design.weights:
        sides = "Training errors" if tested and not tested.accuracy.weighted else "Errors"
        others = "" if fit.response.is_probability else "; correlations are not"
        yield f"{sides} are weighted by {fit.design.weights}{others}."
    if not (fit.design.intercept or fit.response.has_link):
        yield "R-squared here compares with the mean, unlike the summary's."
    if math.isnan(shown.spearman) and not fit.response.is_probability:
        yield "The predictions or the actual values are constant, so correlations are undefined."
    if fit.training.sampled or (tested and tested.ranks.n < tested.accuracy.n):
        yield SAMPLED
    if tested:
        yield from tested.notes
        if not tested.has_predictions:
            yield within_note(listing(tested.within))
        if fit.design.lags.keys() & set(fit.design.inputs):
            yield ACTUAL_LAGS
        elif fit.origin and fit.origin.carry and fit.origin.carry.errors.any():
            yield "The test figures are those of predict, which leaves out the carried error."
        if tested.skipped:
            rows = counted(sum(tested.skipped.values()), "test row")
            yield f"Not scored, {rows}: {causes(tested.skipped)}."


def score_table(
    table: Table, actual: str, predicted: str, parameters: int | None, standards: Standards
) -> Score:
    """Judge one column as predictions of another: as probabilities, if that is true or false."""
    _check_scorable(table, actual, predicted)
    response = Binomial() if table.types[actual].kind == "logical" else LINEAR
    task = partial(_score, actual, predicted, response, table.height)
    tally, *pieces = table.reduce(task, merged, "Scoring")
    if not tally:
        raise LinmodError(
            f"No row has both {actual} and {predicted}, so there is nothing to score."
        )
    accuracy, notes = tally.accuracy(), list(table.notes)
    if accuracy.mean_size and not limits.SMALLEST_VALUE < accuracy.mean_size < limits.LARGEST_VALUE:
        raise LinmodError(f"The values of {actual} are too large or small to square. Rescale them.")
    if dropped := table.height - accuracy.n:
        notes.append(f"Dropped {counted(dropped, 'row')} with no {actual} or no {predicted}.")
    if table.height > ALL_ROWS_UP_TO:
        notes.append(SAMPLED)
    if parameters is not None and accuracy.n <= parameters + 1:
        notes.append("There are too few rows for that many parameters to adjust R-squared.")
    actuals, predictions = map(joined, pieces)
    ranks = pairs_of(response, [actuals], [predictions], None).ranks
    metrics = metrics_of(accuracy, ranks, tested=True, predictors=parameters)
    if response.is_probability:
        reliability, share = Reliability.of(actuals, predictions, None), np.array([accuracy.mean])
        metrics = replace(metrics, calibration_slope=reliability.slope)
        of_mean = float(Binomial().losses(share, share)[0]) * (0 < accuracy.mean < 1)
        found = (
            probabilities.ranking(ranks.auc, reliability, 1.0, standards.alpha),
            verdicts.baseline(metrics.log_loss, of_mean, "the share of events", "log loss"),
            probabilities.calibration(reliability, 1.0, standards.alpha),
        )
    else:
        found = (
            verdicts.ranking(metrics, standards),
            verdicts.error_size(metrics, _BOTH_SIGNS if accuracy.both_signs else None, standards),
            verdicts.baseline(
                metrics.rmse, math.sqrt(accuracy.variance), "the actual values' mean"
            ),
        )
    return Score(**vars(metrics), verdicts=found, notes=tuple(notes))


def _check_scorable(table: Table, *names: str) -> None:
    for name in names:
        if (kind := table.types[name].kind) not in ("number", "logical"):
            events = " For two labels, give whether each row has the event." * (kind == "text")
            raise LinmodError(
                f"score takes numbers, or true and false, and {quoted(name)} was read as {kind}."
                f"{events}"
            )


def _score(
    actual: str, predicted: str, response: Response, total: int, batch: Batch
) -> tuple[Tally | None, list[Floats], list[Floats]]:
    both = np.array([batch.numbers(actual), batch.numbers(predicted)])
    for name, values in zip((actual, predicted), both, strict=True):
        if np.isinf(values).any():
            raise not_finite(Name(name), batch, int(np.isinf(values).argmax()))
    if response.is_probability and (beyond := (both[1] < 0) | (both[1] > 1)).any():
        at = int(beyond.argmax())
        raise LinmodError(
            f"{actual} is true or false, and {predicted} is {both[1, at]:.7g} in "
            f"{batch.where(at)}, which is no probability. To judge such predictions, give the "
            "actual values as 0 and 1."
        )
    present = ~np.isnan(both).any(axis=0)
    kept = sampled(batch.start, batch.size, total)
    pairs = both[:, kept][:, present[kept]]
    known = both[:, present]
    tally = Tally.of(known[0], known[1], None, response=response) if known.size else None
    return tally, [pairs[0]], [pairs[1]]
