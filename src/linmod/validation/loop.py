"""The one validation loop: an estimator is run without each fold, and judged on that fold."""

import copy
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from linmod import distributions
from linmod.arrays import Floats, Mask
from linmod.backends import Threads
from linmod.backends.threads import check_wanted, single_threaded_blas
from linmod.design import Design
from linmod.errors import LinmodError, counted, listing
from linmod.estimators.estimator import Estimate, Estimator, FromSummary
from linmod.estimators.leverage import RowFits, over_rows
from linmod.estimators.model import LinearModel
from linmod.estimators.parts import ErrorSizes
from linmod.estimators.problem import Problem, Split
from linmod.estimators.response import Response
from linmod.formula.nodes import Name
from linmod.frozen import frozen, replace
from linmod.linalg.doubled import Doubled, rounded
from linmod.resampling.splitters import ForwardInTime
from linmod.result import Result
from linmod.transforms.response import in_own_units
from linmod.validation.auc import auc
from linmod.validation.fold_errors import (
    Contenders,
    baseline_sums,
    error_of_mean,
    error_sizes,
    level_weights,
    row_errors,
    summary_error,
    with_mean_effects,
)
from linmod.validation.spreads import sizes_by_prediction

R = TypeVar("R")

_THREADED_FROM = 300  # columns; a narrower fit spends its time in Python, not in BLAS
ACTUAL_LAGS = (
    "Each row is predicted from the actual values of earlier rows, never from predictions."
)


@frozen
class Difference:
    """A paired difference in squared error or log loss over folds, with its 95% interval."""

    difference: float
    lower: float
    upper: float
    answer: str  # better, worse or cannot tell


@frozen
class FoldError:
    fold: str
    n: int
    mse: float


@frozen
class Stability:
    term: str
    share: float  # of the folds that chose it
    chosen: bool  # on all the rows


@frozen(kw_only=True)
class Validation(Result):
    """The error on rows that the fit did not see. After a search, that of the whole search."""

    _view = "evaluation_view:validation"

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
    # Probabilities are compared by their log loss, and their mse is the Brier score.
    loss: str = "rmse"  # or "log_loss"
    log_loss: float = math.nan
    log_loss_std_error: float = math.nan
    train_log_loss: float = math.nan
    mean_log_loss: float = math.nan
    naive_log_loss: float = math.nan
    full_log_loss: float = math.nan
    auc: float = math.nan  # of all the folds' predictions together
    doubt: str | None = None  # why the folds flatter the model, if the rows show that they do

    @property
    def name(self) -> str:
        """What its error is called."""
        measure = {"rmse": "RMSE", "log_loss": "log loss"}[self.loss]
        return measure + f" within each new {listing(self.within)}" * bool(self.within)

    def _error(self, of: str = "") -> float:
        """An error by its own loss. `of` may be "train_", "mean_", "naive_" or "full_"."""
        return float(getattr(self, of + self.loss))

    @property
    def shows_optimism(self) -> bool:
        """Folds that go forward in time, or within new levels, err for other reasons too."""
        return not (self.within or self.against_recent)


class Choice(NamedTuple):
    """What an estimator chose on all the rows, and the two models that its error is set beside."""

    terms: Mask
    fixed: Estimator | FromSummary  # the same choice, made beforehand
    full: Estimator | FromSummary | None  # no choice at all

    @property
    def others(self) -> list[Any]:
        """The models to judge beside it, which go by summaries or by rows as the estimator does."""
        return [self.fixed, *filter(None, [self.full])]


class _Fold(NamedTuple):
    fold: int
    n: int
    # Its weight; then the squared errors of the estimator, of the mean, of the mean of the last
    # training fold, of the fixed choice and of the full model.
    sums: list[float]
    terms: Mask | None  # that the estimator kept
    estimate: Estimate | None = None
    has_unseen_level: bool = False
    within: tuple[str, ...] = ()


class Validated(NamedTuple):
    validation: Validation
    sizes: ErrorSizes | None  # of the errors, where the model's intervals come from those
    models: Mapping[int, LinearModel]  # by the fold left out; none where summaries were enough


def validate(
    estimator: Estimator | FromSummary, problem: Problem, model: LinearModel, choice: Choice | None
) -> Validated:
    """Run the estimator without each fold, and judge it on that. `model` is of all the rows."""
    assert problem.splitter is not None
    if not isinstance(estimator, FromSummary):
        return _by_rows(estimator, problem, model, choice)
    folds = _by_summaries(estimator, problem, choice)
    estimates = {one.fold: one.estimate for one in folds if one.estimate}
    sizes = None
    if model.method.intervals_from_folds:
        sizes = error_sizes(problem.design, problem.table, problem.splitter, estimates)
    return Validated(_validation(problem, folds, choice, model.response), sizes, {})


def _by_rows(
    estimator: Estimator, problem: Problem, model: LinearModel, choice: Choice | None
) -> Validated:
    sums, levels = baseline_sums(problem, model.response), level_weights(problem)
    contenders, kept_models, unseen, start = {}, {}, set(), model.portable
    for fold, folds in problem.trainings().items():
        check_wanted()
        train, lacking = replace(problem.of_folds(folds), start=start), _lacking(levels, folds)
        models = [one.fit(train) for one in (estimator, *(choice.others if choice else ()))]
        kept_models[fold] = models[0]
        if lacking and len(models[0].aliased):
            unseen.add(fold)
        totals = np.array([sums[list(folds)].sum(axis=0), sums[folds[-1]]])
        mixed = [_with_mean_effects(one, lacking) for one in models]
        contenders[fold] = Contenders(mixed, totals[:, 0] / totals[:, 1])
    found = row_errors(problem, contenders, model.response)
    labels, results = problem.design.terms.terms, []
    problem.check_judged(len(found.sizes))
    for fold, (n, weight) in sorted(found.sizes.items()):
        terms = contenders[fold].models[0].design.terms.terms
        kept = np.array([term in terms for term in labels], dtype=bool)
        own = _in_order(weight, found.squares[fold])
        results.append(_Fold(fold, round(n), own, kept, None, fold in unseen))
    actual, predicted, weights = np.hstack(found.sample)
    result = _validation(problem, results, choice, model.response)
    remarks = Counter(one for fold in contenders.values() for one in fold.models[0].method.remarks)
    notes = (f"{count:,} of the folds {remark}." for remark, count in remarks.items())
    result = replace(result, notes=(*result.notes, *notes))
    if found.losses:
        losses = [
            one._replace(sums=_in_order(one.sums[0], found.losses[one.fold])) for one in results
        ]
        result = _by_log_loss(result, _validation(problem, losses, choice, model.response))
        result = replace(result, auc=auc(actual, predicted, weights))
    if not (model.method.intervals_from_folds and model.can("prediction intervals")):
        return Validated(result, None, kept_models)
    roots = np.sqrt(weights) if problem.design.precision_weights else 1.0
    sizes = sizes_by_prediction((actual - predicted) * roots, predicted)
    return Validated(result, sizes, kept_models)


def _by_log_loss(squares: Validation, losses: Validation) -> Validation:
    """Judge by log loss. `losses` is the same validation, with those for squared errors."""
    return replace(
        squares,
        loss="log_loss",
        log_loss=losses.mse,
        log_loss_std_error=losses.std_error,
        mean_log_loss=losses.mean_mse,
        naive_log_loss=losses.naive_mse,
        full_log_loss=losses.full_mse,
        against_mean=losses.against_mean,
        scale="",
        against_recent=losses.against_recent,
        against_full=losses.against_full,
    )


def _in_order(weight: float, errors: Floats) -> list[float]:
    own, *others, mean, recent = errors.tolist()
    return [weight, own, mean, recent, *others, *[math.nan] * (2 - len(others))]


def _lacking(levels: Mapping[str, Floats], folds: Sequence[int]) -> dict[str, Floats]:
    """The shares of the levels in some folds, for each factor that lacks one there."""
    weights = {name: one[list(folds)].sum(axis=0) for name, one in levels.items()}
    return {name: one / one.sum() for name, one in weights.items() if not one.all()}


def _with_mean_effects(model: LinearModel, lacking: Mapping[str, Floats]) -> LinearModel:
    if not (lacking and len(model.aliased)):
        return model
    solution = model.inference.bread
    mixed = with_mean_effects(model.design, lacking, solution.shifted.hi, solution.origin)
    return replace(model, solution=replace(solution, shifted=Doubled(mixed)))


def _by_summaries(estimator: FromSummary, problem: Problem, choice: Choice | None) -> list[_Fold]:
    task = partial(_one_fold, estimator, choice, level_weights(problem))
    return each_split(task, problem, "Validating")


def each_split(task: Callable[[Split], R], problem: Problem, label: str | None) -> list[R]:
    """On all the cores, where that pays and a `label` is given. Within a fold, give none."""
    if label and problem.design.width >= _THREADED_FROM and problem.shares_design:
        return list(Threads().map(task, list(problem.splits()), label))
    with single_threaded_blas():
        return list(map(task, problem.splits()))


def _one_fold(
    estimator: FromSummary, choice: Choice | None, levels: Mapping[str, Floats], split: Split
) -> _Fold:
    check_wanted()
    train = copy.copy(split.train)  # so that its root ends with this fold
    lacking, estimate = _lacking(levels, train.folds), estimator.estimate(train)
    error = partial(summary_error, train.design, split.held, lacking)
    others = [one.estimate(train) for one in choice.others] if choice else []
    fixed, full = error(others[0]) if others else math.nan, math.nan
    for whole in others[1:]:
        has_room = whole.rank + train.design.absorbed.df < train.summary.n
        full = error(whole) if has_room else math.nan
    latest = train.summaries[max(train.summaries)]
    means = (error_of_mean(split.held, one) for one in (train.summary, latest))
    sums = [float(rounded(split.held.weight)), error(estimate), *means, fixed, full]
    return _Fold(
        split.fold, split.held.n, sums, estimate.terms, estimate, bool(lacking), split.within
    )


def _validation(
    problem: Problem, folds: Sequence[_Fold], choice: Choice | None, response: Response
) -> Validation:
    design, splitter, n = problem.design, problem.splitter, sum(fold.n for fold in folds)
    assert splitter is not None
    weights, errors, mean, recent, fixed, full = np.array([fold.sums for fold in folds]).T
    within = tuple(dict.fromkeys(name for fold in folds for name in fold.within))
    baseline, notes = problem.about_splits(n, within)
    baseline = baseline if folds[0].estimate else "the mean"
    if unseen := sum(fold.has_unseen_level for fold in folds):
        notes.append(
            f"{unseen:,} of the folds held a level that their training rows lack. Its rows were "
            "predicted with the mean effect of that factor's other levels."
        )
    result = from_sums(design, splitter.description, n, weights, errors, mean)
    pairs = zip(folds, (errors / weights).tolist(), strict=True)
    by_fold = tuple(FoldError(splitter.labels[fold.fold], fold.n, mse) for fold, mse in pairs)
    told = (*_scale_notes(design, response), *notes)
    result = replace(result, by_fold=by_fold, baseline=baseline, within=within, notes=told)
    if isinstance(splitter, ForwardInTime):
        result = replace(result, against_recent=in_proportion(errors, recent, weights))
    if choice is None:
        return result
    naive_mse, full_mse = (pooled(one, weights)[0] for one in (fixed, full))
    has_full = bool(np.isfinite(full).all())
    wide = "The full model has too many columns for these rows, so has no error to show."
    return replace(
        result,
        naive_mse=naive_mse,
        naive_rmse=math.sqrt(naive_mse),
        full_mse=full_mse,
        full_rmse=math.sqrt(full_mse),
        against_full=compared(errors, full, weights) if has_full else None,
        stability=_stability(design, folds, choice.terms),
        notes=(*result.notes, wide) if choice.full and not has_full else result.notes,
    )


def _stability(design: Design, folds: Sequence[_Fold], chosen: Mask) -> tuple[Stability, ...]:
    shares = np.mean([fold.terms for fold in folds if fold.terms is not None], axis=0)
    rows = zip(design.terms.labels, shares.tolist(), chosen.tolist(), strict=True)
    return tuple(Stability(*row) for row in rows)


def from_sums(
    design: Design, method: str, n: int, weights: Floats, errors: Floats, of_mean: Floats
) -> Validation:
    """A validation from each fold's weight and its squared errors by the model and the mean."""
    figures = pooled(errors, weights), pooled(of_mean, weights)[0]
    against_mean = in_proportion(errors, of_mean, weights)
    return _built(design, method, (n, len(weights)), *figures, against_mean)


def _built(
    design: Design,
    method: str,
    sizes: tuple[int, int],
    error: tuple[float, float],
    mean_mse: float,
    against_mean: Difference,
    notes: Iterable[str] = (),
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
        notes=tuple(notes),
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


def _scale_notes(design: Design, response: Response) -> list[str]:
    notes = [f"Errors are weighted by {design.weights}."] if design.weights else []
    if design.terms.offsets and response.with_offset:
        notes.append(f"Here, predicting the mean is {response.with_offset}.")
    if design.lags.keys() & set(design.inputs):
        notes.append(ACTUAL_LAGS)
    if not (isinstance(design.terms.response, Name) or response.is_probability):
        notes.append(f"Errors are on the scale of {design.terms.response.text}.")
    return notes


def leave_one_out(problem: Problem, model: LinearModel) -> Validation:
    """Validate least squares row by row with no refit, since leverages give each error."""
    design, table, summary = problem.design, problem.table, problem.summary
    centre = float(summary.origin[-1]), float(rounded(summary.mean)[-1])
    task = partial(_deleted_errors, centre)
    products = over_rows(model, table, task, operator.add, "Validating")
    n, weight = round(products[0, 0]), float(products[0, 1])
    if n < 2:
        raise LinmodError(
            "No row can be predicted from the others: the model has as many columns as rows. "
            "Use fewer terms."
        )

    def mean_of(model_part: float, mean_part: float) -> tuple[float, float]:
        """Of a combination of the two squared errors: its mean and standard error."""
        mean = float(products[0, 2:] @ [model_part, mean_part]) / weight
        about = np.array([-mean, model_part, mean_part])
        squares = max(float(about @ products[1:, 1:] @ about), 0.0)
        return mean, math.sqrt(squares * n / (n - 1)) / weight

    notes, mean_mse = _scale_notes(design, model.response), mean_of(0, 1)[0]
    if n < table.height:
        notes.append(
            f"Left out {counted(table.height - n, 'row')} of leverage 1, such as a level's only "
            "row, which the others cannot predict."
        )
    against = paired(*mean_of(1, -1), n - 1, mean_mse)
    sizes, error = (n, table.height), mean_of(1, 0)
    return _built(design, "leave-one-out", sizes, error, mean_mse, against, notes)


def _deleted_errors(centre: tuple[float, float], fits: RowFits) -> Floats:
    """Cross-products of 1, the weight, and the weighted squared errors of model and mean.

    Left out, a row's error is its residual over 1 less its leverage.
    """
    weights = fits.encoded.root_weights**2
    mean = (fits.encoded.response - centre[0] - centre[1]) / (1 - weights / fits.model.total_weight)
    own = fits.residuals / fits.freedom
    table = np.array([np.ones(len(weights)), weights, own**2, weights * mean**2])
    table = table[:, ~np.isnan(fits.freedom)]
    return np.asarray(table @ table.T)
