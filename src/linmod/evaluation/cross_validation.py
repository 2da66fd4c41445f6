"""The error of one formula on rows that its fit did not see."""

import functools
import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from linmod.arrays import Floats
from linmod.design import Design, Sample, encode
from linmod.errors import LinmodError, counted
from linmod.evaluation import folds as folding
from linmod.evaluation.folds import Folds, Split
from linmod.linalg import Summary
from linmod.linalg.doubled import rounded
from linmod.model.fit import Comparison, Validated
from linmod.model.fitting import Solved, Summaries, solved, summarized
from linmod.model.robust import PINNED
from linmod.tables import Batch


@dataclass(frozen=True)
class FoldError:
    fold: str
    n: int
    mse: float


@dataclass(frozen=True)
class CrossValidation:
    formula: str
    method: str
    n: int
    folds: int
    mse: float
    rmse: float
    std_error: float  # of the mse
    r_squared: float  # against the validated error of the mean
    train_rmse: float
    mean_rmse: float
    against_mean: Comparison
    by_fold: tuple[FoldError, ...]
    notes: tuple[str, ...]

    @property
    def validated(self) -> Validated:
        return Validated(self.rmse, self.mean_rmse, self.against_mean)


def cross_validate(sample: Sample, folds: Folds) -> tuple[Solved, CrossValidation]:
    """Also the fit on all the rows, which the same pass gives."""
    design, count = sample.design, folds.count(sample)
    notes = folding.scale_notes(design)
    if sample.n_dropped:
        notes.append(f"Dropped {counted(sample.n_dropped, 'row')} with a gap or a weight of 0.")
    by_fold: tuple[FoldError, ...] = ()
    if folds.scheme == folding.LOO:
        whole = summarized(sample.table, design, lambda found: (solved(design, found[0]), found[0]))
        model = whole[0]
        n, (mse, std_error), mean_mse, against = _leave_one_out(sample, *whole)
        if n < count:
            notes.append(
                f"{counted(count - n, 'row')} of leverage 1, such as a level's only row, cannot be "
                "predicted from the others and count for nothing."
            )
    else:
        dealer = folds.dealer(sample, design.width)
        model, table = summarized(sample.table, design, partial(_by_folds, design), dealer)
        sizes, weights, errors, means, unseen, saturated = table.T
        if saturated.any():
            raise folding.TooFewRows(
                f"Without a fold, too few of the {sample.table.height:,} rows are left to fit "
                f"{design.width:,} columns. Use fewer terms, or more folds."
            )
        n, (mse, std_error) = int(sizes.sum()), folding.pooled(errors, weights)
        mean_mse, against = means.sum() / weights.sum(), folding.compared(errors, means, weights)
        labels = sample.fold_labels or [str(number + 1) for number in range(count)]
        rows = zip(labels, sizes, errors / weights, strict=True)
        by_fold = tuple(FoldError(label, int(size), float(error)) for label, size, error in rows)
        notes += folding.unseen_note(int(unseen.sum()))
    return model, CrossValidation(
        formula=design.terms.text,
        method=folds.describe(count),
        n=n,
        folds=count,
        mse=mse,
        rmse=math.sqrt(mse),
        std_error=std_error,
        r_squared=float(1 - mse / mean_mse) if mean_mse else math.nan,
        train_rmse=math.sqrt(model.solution.rss / model.solution.weight),
        mean_rmse=math.sqrt(mean_mse),
        against_mean=against,
        by_fold=by_fold,
        notes=tuple(notes),
    )


def _by_folds(design: Design, summaries: Summaries) -> tuple[Solved, Floats]:
    model, rows = solved(design, functools.reduce(Summary.merge, summaries.values())), []
    for train, held in folding.splits(summaries):
        split = Split(design, train, held)
        coefficients, rank = split.fit(range(1, design.width))
        saturated = rank == train.n < design.width - (not design.intercept)
        errors = split.error(coefficients), split.error_of_mean
        rows.append([held.n, split.weight, *errors, split.has_unseen_level, saturated])
    return model, np.array(rows)


def _leave_one_out(
    sample: Sample, model: Solved, summary: Summary
) -> tuple[int, tuple[float, float], float, Comparison]:
    centre = float(summary.origin[-1]), float(rounded(summary.mean)[-1])
    task = partial(_deleted_errors, model, centre)
    n, products = sample.table.reduce(task, lambda a, b: (a[0] + b[0], a[1] + b[1]), "Validating")
    if n < 2:
        raise LinmodError(
            "No row can be predicted from the others: the model has as many columns as rows. "
            "Use fewer terms."
        )
    weight = products[0, 1]

    def mean_of(contrast: Floats) -> tuple[float, float]:
        mean = float(products[0, 2:] @ contrast / weight)
        about = np.append(-mean, contrast)
        squares = max(float(about @ products[1:, 1:] @ about), 0.0)
        return mean, math.sqrt(squares * n / (n - 1)) / float(weight)

    mean_mse = mean_of(np.array([0.0, 1.0]))[0]
    against = folding.paired(*mean_of(np.array([1.0, -1.0])), n - 1, mean_mse)
    return n, mean_of(np.array([1.0, 0.0])), mean_mse, against


def _deleted_errors(model: Solved, centre: tuple[float, float], batch: Batch) -> tuple[int, Floats]:
    """Cross-products of 1, the weight, and the weighted squared errors of model and mean.

    Left out, a row's error is its residual over 1 less its leverage.
    """
    encoded, solution = encode(model.design, batch), model.solution
    weights = np.ones(batch.size) if encoded.weights is None else encoded.weights
    leverage = weights.copy()
    for rows, white in solution.whitened(encoded.block):
        leverage[rows] *= np.einsum("ij,ij->i", white, white)
    own = solution.fitted(encoded.block, encoded.response)[1] / (1 - leverage)
    mean = (encoded.response - centre[0] - centre[1]) / (1 - weights / solution.weight)
    table = np.array([np.ones(batch.size), weights, weights * own**2, weights * mean**2])
    table = table[:, leverage <= PINNED]
    return table.shape[1], table @ table.T
