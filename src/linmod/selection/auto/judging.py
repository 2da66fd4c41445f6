"""The error of the whole procedure: each fold's rows under the model that was made without them.

It takes a pass, where `validation.validate` needs only summaries, since an error in the response's
own units does not follow from the cross-products on a log or root scale.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from linmod.arrays import Floats
from linmod.design import Design, Sample, encode
from linmod.estimators import LinearModel
from linmod.estimators.parts import ErrorSizes
from linmod.estimators.response import Response
from linmod.estimators.summaries import total_of
from linmod.io import Batch
from linmod.linalg import Block, Summary, summarize
from linmod.resampling.out_of_fold import MOST_ROWS, seeded_share
from linmod.resampling.splitters import Splitter
from linmod.resampling.splitters.forward_in_time import ForwardInTime
from linmod.resampling.validation import (
    FoldError,
    Validation,
    in_proportion,
    pooled,
    validation_of,
)


class _Found(NamedTuple):
    responses: dict[int, Summary]  # by fold, of the response alone
    squares: Floats  # by fold
    errors: list[Floats]  # of a sample of rows, on the scale of the final model

    def merge(self, other: "_Found") -> "_Found":
        both = self.responses.keys() & other.responses.keys()
        merged = {fold: self.responses[fold].merge(other.responses[fold]) for fold in both}
        responses = self.responses | other.responses | merged
        return _Found(responses, self.squares + other.squares, self.errors + other.errors)


def judged(
    sample: Sample,
    splitter: Splitter,
    models: Mapping[int, LinearModel],
    training: Mapping[int, Sequence[int]],
    link: Response,
) -> tuple[Validation, ErrorSizes]:
    share = MOST_ROWS / sample.table.height
    task = partial(_errors, sample.design.only([]), splitter, models, link, share)
    found = sample.table.reduce(task, _Found.merge, "Validating")
    folds, held = list(models), found.responses

    def error_of_mean(fold: int, others: Sequence[int]) -> float:
        train = total_of({other: held[other] for other in others})
        return held[fold].squared_error(np.asarray(train.mean)[1:], train.origin)

    errors, weights = found.squares[folds], np.array([held[fold].weight for fold in folds])
    mean = np.array([error_of_mean(fold, training[fold]) for fold in folds])
    result = validation_of(
        sample.design,
        splitter.description,
        (sum(held[fold].n for fold in folds), len(folds)),
        pooled(errors, weights),
        pooled(mean, weights)[0],
        in_proportion(errors, mean, weights),
        (),
    )
    if isinstance(splitter, ForwardInTime):
        recent = np.array([error_of_mean(fold, training[fold][-1:]) for fold in folds])
        result = replace(result, against_recent=in_proportion(errors, recent, weights))
    pairs = zip(folds, (errors / weights).tolist(), strict=True)
    by_fold = tuple(FoldError(splitter.labels[fold], held[fold].n, mse) for fold, mse in pairs)
    return replace(result, searched=True, by_fold=by_fold), ErrorSizes.of(
        np.concatenate(found.errors)
    )


def _errors(
    bare: Design,
    splitter: Splitter,
    models: Mapping[int, LinearModel],
    link: Response,
    share: float,
    batch: Batch,
) -> _Found:
    folds, sampled = splitter.folds(batch), seeded_share(batch, share)
    found = _Found({}, np.zeros(len(splitter.labels)), [])
    for fold in np.unique(folds).tolist():
        model, own = models.get(fold), folds == fold
        rows = encode(model.design if model else bare, batch.filter(own))
        constant = Block(rows.block.size, 1, np.empty(0, np.intp), (), ())
        found.responses[fold] = summarize(constant, rows.response, rows.weights)
        if model:
            fitted, residuals = model.fitted_and_residuals(rows)
            found.squares[fold] = np.sum((residuals * rows.root_weights) ** 2)
            residuals = link.errors(fitted + residuals if link.is_linear else rows.response, fitted)
            found.errors.append((residuals * rows.root_weights)[sampled[own]])
    return found
