"""The one validation loop: an estimator is run without each fold, and judged on that fold."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from linmod import distributions
from linmod.arrays import Floats, Mask
from linmod.backends import Threads
from linmod.design import Design
from linmod.errors import listing
from linmod.estimators import Estimator, Summaries
from linmod.formula.nodes import Name
from linmod.resampling.folding import Folding
from linmod.resampling.splits import Split
from linmod.resampling.splitters.forward_in_time import ForwardInTime
from linmod.result import Result
from linmod.transforms.response import in_own_units

_THREADED_FROM = 300  # columns; a narrower fit spends its time in Python, not in BLAS
ACTUAL_LAGS = (
    "Each row is predicted from the actual values of earlier rows, never from predictions."
)


@dataclass(frozen=True)
class Difference:
    """A paired difference in squared error over folds, with its 95% interval."""

    difference: float
    lower: float
    upper: float
    answer: str  # better, worse or cannot tell


@dataclass(frozen=True)
class FoldError:
    fold: str
    n: int
    mse: float


@dataclass(frozen=True)
class Stability:
    term: str
    share: float  # of the folds that chose it
    chosen: bool  # on all the rows


@dataclass(frozen=True, kw_only=True)
class Validation(Result):
    """The error on rows that the fit did not see. After a search, that of the whole search."""

    _view = "validation_view:validation"

    formula: str
    method: str  # how the rows were split
    searched: bool = False
    n: int
    folds: int
    mse: float
    rmse: float
    std_error: float  # of the mse
    r_squared: float  # against the validated error of the mean
    train_rmse: float = math.nan
    baseline: str = "the mean"  # what the next three figures go by
    scale: str = ""  # the response, where that is a transform
    within: tuple[str, ...] = ()  # the effects within whose new levels the errors are
    mean_mse: float
    mean_rmse: float
    against_mean: Difference
    against_recent: Difference | None = None  # in time: against the mean of the fold before
    naive_mse: float = math.nan  # of the chosen terms, as if they had been fixed beforehand
    naive_rmse: float = math.nan
    full_mse: float = math.nan
    full_rmse: float = math.nan
    against_full: Difference | None = None
    stability: tuple[Stability, ...] = ()
    by_fold: tuple[FoldError, ...] = ()
    notes: tuple[str, ...] = ()
    doubt: str | None = None  # why the folds flatter the model, if the rows show that they do

    @property
    def name(self) -> str:
        """What its RMSE is called."""
        return "RMSE" + f" within each new {listing(self.within)}" * bool(self.within)


class Choice(NamedTuple):
    """What an estimator chose on all the rows, and the two models that its error is set beside."""

    terms: Mask
    fixed: Estimator  # the same choice, made beforehand
    full: Estimator | None  # no choice at all


class _Fold(NamedTuple):
    error: FoldError
    # Its weight; then the squared errors of the estimator, of the mean, of the mean of the last
    # training fold, of the fixed choice and of the full model.
    sums: list[float]
    terms: Mask | None
    has_unseen_level: bool


def validate(
    estimator: Estimator,
    design: Design,
    folding: Folding,
    summaries: Summaries,
    choice: Choice | None = None,
) -> Validation:
    backend = Threads() if design.width >= _THREADED_FROM else Threads(1)
    task, splits = partial(_one_fold, estimator, choice), folding.splits(design, summaries)
    # Each split holds its own absorbed effects, which may be large, so those come one at a time.
    folds = list(
        map(task, splits) if design.absorbed else backend.map(task, list(splits), "Validating")
    )
    weights, errors, mean, recent, fixed, full = np.array([fold.sums for fold in folds]).T
    notes = folding.notes
    if unseen := sum(fold.has_unseen_level for fold in folds):
        notes.append(
            f"{unseen:,} of the folds held a level that their training rows lack. Its rows were "
            "predicted with the mean effect of that factor's other levels."
        )
    result = validation_of(
        design,
        folding.splitter.description,
        (sum(fold.error.n for fold in folds), len(folds)),
        pooled(errors, weights),
        pooled(mean, weights)[0],
        in_proportion(errors, mean, weights),
        notes,
    )
    by_fold = tuple(fold.error for fold in folds)
    result = replace(result, by_fold=by_fold, baseline=folding.baseline, within=folding.within)
    if isinstance(folding.splitter, ForwardInTime):
        result = replace(result, against_recent=in_proportion(errors, recent, weights))
    if choice is None:
        return result
    naive_mse, full_mse = (pooled(one, weights)[0] for one in (fixed, full))
    wide = "The full model has too many columns for these rows, so has no error to show."
    return replace(
        result,
        searched=True,
        naive_mse=naive_mse,
        naive_rmse=math.sqrt(naive_mse),
        full_mse=full_mse,
        full_rmse=math.sqrt(full_mse),
        against_full=None if math.isnan(full_mse) else compared(errors, full, weights),
        stability=_stability(design, folds, choice.terms),
        notes=(*result.notes, wide) if choice.full and math.isnan(full_mse) else result.notes,
    )


def _one_fold(estimator: Estimator, choice: Choice | None, split: Split) -> _Fold:
    split = replace(split, train=replace(split.train))  # so that its root ends with this fold
    estimate = estimator.estimate(split.train)
    error, fixed, full = split.error(estimate), math.nan, math.nan
    if choice:
        fixed = split.error(choice.fixed.estimate(split.train))
    if choice and choice.full:
        whole = choice.full.estimate(split.train)
        has_room = whole.rank + split.design.absorbed.df < split.train.summary.n
        full = split.error(whole) if has_room else math.nan
    latest = split.train.folds[max(split.train.folds)]
    means = map(split.error_of_mean, (split.train.summary, latest))
    return _Fold(
        FoldError(split.label, split.held.n, error / split.weight),
        [split.weight, error, *means, fixed, full],
        estimate.terms,
        bool(split.lacking),
    )


def _stability(design: Design, folds: Sequence[_Fold], chosen: Mask) -> tuple[Stability, ...]:
    shares = np.mean([fold.terms for fold in folds if fold.terms is not None], axis=0)
    rows = zip(design.terms.labels, shares.tolist(), chosen.tolist(), strict=True)
    return tuple(Stability(*row) for row in rows)


def validation_of(
    design: Design,
    method: str,
    sizes: tuple[int, int],
    error: tuple[float, float],
    mean_mse: float,
    against_mean: Difference,
    notes: Iterable[str],
) -> Validation:
    """`sizes` are the counts of rows and folds, and `error` the MSE with its standard error."""
    return Validation(
        formula=design.terms.text,
        method=method,
        scale="" if in_own_units(design.terms.response) else design.terms.response.text,
        n=sizes[0],
        folds=sizes[1],
        mse=error[0],
        rmse=math.sqrt(error[0]),
        std_error=error[1],
        r_squared=1 - error[0] / (mean_mse or math.nan),
        mean_mse=mean_mse,
        mean_rmse=math.sqrt(mean_mse),
        against_mean=against_mean,
        notes=(*_scale_notes(design), *notes),
    )


def pooled(errors: Floats, weights: Floats) -> tuple[float, float]:
    """The mean squared error over all folds, and its standard error from their spread."""
    mean, k = float(errors.sum() / weights.sum()), len(errors)
    spread = math.hypot(*(errors - mean * weights)) * math.sqrt(k / (k - 1 or math.nan))
    return mean, spread / float(weights.sum())


def paired(difference: float, std_error: float, df: int, scale: float) -> Difference:
    """`scale` is the size of the errors compared, whose rounding is no difference."""
    reach = max(distributions.t_quantile(0.95, df) * std_error, 1e-9 * scale)
    lower, upper = difference - reach, difference + reach
    answer = "better" if upper < 0 else "worse" if lower > 0 else "cannot tell"
    return Difference(difference, lower, upper, answer)


def compared(errors: Floats, others: Floats, weights: Floats) -> Difference:
    """Each holds a sum per fold."""
    scale = float(others.sum() / weights.sum())
    return paired(*pooled(errors - others, weights), len(errors) - 1, scale)


def in_proportion(errors: Floats, others: Floats, weights: Floats) -> Difference:
    """As `compared`, but by the spread of the folds about their overall ratio.

    A baseline's errors can differ between folds by far more than the model's whole error, which
    would hide a gain that every fold shows.
    """
    scale, ratio = float(others.sum() / weights.sum()), errors.sum() / (others.sum() or math.inf)
    difference, spread = (
        pooled(errors - others, weights)[0],
        pooled(errors - ratio * others, weights)[1],
    )
    return paired(difference, spread, len(errors) - 1, scale)


def _scale_notes(design: Design) -> list[str]:
    notes = [f"Errors are weighted by {design.weights}."] if design.weights else []
    if design.terms.offsets:
        notes.append("Here, predicting the mean is the offset plus the mean of what it leaves.")
    if design.lags.keys() & set(design.inputs):
        notes.append(ACTUAL_LAGS)
    if not isinstance(design.terms.response, Name):
        notes.append(f"Errors are on the scale of {design.terms.response.text}.")
    return notes
