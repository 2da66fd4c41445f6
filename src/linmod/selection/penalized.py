"""A whole penalised fit or selection: one pass for the summaries, and one for the intervals."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from linmod import defaults, limits
from linmod.arrays import Floats
from linmod.backends import single_threaded_blas
from linmod.design import Design, Sample
from linmod.design.provenance import Provenance
from linmod.errors import LinmodError, counted, option
from linmod.estimators import Estimate, Estimator, LinearModel, TooFewRows, TrainingSet
from linmod.estimators.elastic_net import (
    ElasticNet,
    nonzero_terms,
    standardized,
    without_zero_terms,
)
from linmod.estimators.summaries import fast_summaries, one_pass, total_of
from linmod.evaluation.fit import Fit, finish
from linmod.resampling.folding import Folding
from linmod.resampling.out_of_fold import error_sizes
from linmod.resampling.splitters import Folds
from linmod.resampling.validation import Choice, Validation, validate
from linmod.selection.penalty_path import Path, PenaltySearch, Tried
from linmod.selection.scope import Scope
from linmod.selection.trimming import trimmed

_PRECISE_UP_TO = 300  # columns
_OWN_FOLDS = (defaults.FOLDS, 5, 3, 2)  # the first count that the rows allow


@dataclass(frozen=True)
class Tuned:
    method: str
    l1_ratio: float
    keep: tuple[str, ...]
    candidates: Design  # with every term, where the fit has those that are not zero
    path: Path
    standardized: Floats  # a row of coefficients for each point of the path
    fit: Fit
    notes: tuple[str, ...]

    @property
    def nonzero_terms(self) -> list[str]:
        design = self.fit.design
        return list(
            itertools.compress(design.terms.labels, nonzero_terms(design, self.fit.estimates))
        )


@dataclass(frozen=True)
class _Recording:
    """An estimator that keeps what it gave, by the folds that it trained on."""

    estimator: Estimator
    given: dict[tuple[int, ...], Estimate] = field(default_factory=dict)

    def estimate(self, train: TrainingSet) -> Estimate:
        found = self.given[tuple(train.folds)] = self.estimator.estimate(train)
        return found


def fit_at(
    sample: Sample, net: ElasticNet, folds: Folds | None, seed: int, provenance: Provenance
) -> Fit:
    """With no `folds`, folds of its own give the intervals, and no validation is reported."""
    sample = _every_level(sample)
    design, table = sample.design, sample.table
    folding = Folding.of(folds.splitter(sample), design, table) if folds else _own(sample, seed)
    train, recording = _summarized(sample, folding), _Recording(net)
    with single_threaded_blas():
        model = net.model(train)
    validation = validate(recording, design, folding, train.folds) if folding else None
    model = _with_errors(model, sample, folding, train, recording)
    return _finished(model, sample, provenance, validation if folds else None)


def tune(
    sample: Sample,
    method: str,
    l1_ratio: float,
    penalties: Sequence[float] | None,
    keep: Sequence[str],
    folds: Folds | None,
    seed: int,
    provenance: Provenance,
) -> Tuned:
    """With no `folds`, folds of its own choose the penalty, and that choice is not validated."""
    sample = _every_level(sample)
    design, scope = sample.design, Scope(sample.design, keep, list(sample.left_out))
    free = [column for index in np.flatnonzero(scope.kept) for column in design.spans[index]]
    asked, notes = None, []
    if folds:
        try:
            asked = Folding.of(folds.splitter(sample), design, sample.table)
            _check_count(asked)
        except TooFewRows as error:
            notes.append(f"The choice of penalty was not validated: {error}")
    folding = asked or _own(sample, seed)
    train, search = _summarized(sample, folding), PenaltySearch(l1_ratio, penalties, free, folding)
    with single_threaded_blas():
        tried = search.run(train)
        net = search.at(tried.penalties[tried.best])
        model = net.model(train)
        path, slopes = search.described(train, tried, model.estimates)

    recording, validation = _Recording(search if asked else net), None
    if asked:
        full = ElasticNet(0.0, 0.0) if design.width < model.n else None
        choice = Choice(nonzero_terms(design, model.estimates), net, full)
        validation = validate(recording, design, asked, train.folds, choice)
    elif folding:
        validate(recording, design, folding, train.folds)
        notes.append(f"The penalty was chosen on {folding.splitter.description}.")
    else:
        notes.append("The rows make no folds, so generalised cross-validation chose the penalty.")
    model = _with_errors(model, sample, folding, train, recording)
    return Tuned(
        method=method,
        l1_ratio=l1_ratio,
        keep=tuple(scope.labels[index] for index in np.flatnonzero(scope.kept)),
        candidates=design,
        path=path,
        standardized=slopes,
        fit=_finished(model, sample, provenance, validation),
        notes=(*notes, *_at_an_end(tried, path)),
    )


def _every_level(sample: Sample) -> Sample:
    return replace(sample, design=replace(sample.design, all_levels=True))


def _own(sample: Sample, seed: int) -> Folding | None:
    for count in _OWN_FOLDS:
        with suppress(TooFewRows):
            return Folding.of(Folds(count, seed).splitter(sample), sample.design, sample.table)
    return None


def _check_count(folding: Folding) -> None:
    if (count := len(folding.splitter.labels)) > limits.NESTED_FOLDS:
        raise LinmodError(
            f"Each of {count:,} folds would choose its penalty on all the others, and the limit is "
            f"{counted(limits.NESTED_FOLDS, 'fold')}. Use {option('folds', defaults.FOLDS)}."
        )


def _summarized(sample: Sample, folding: Folding | None) -> TrainingSet:
    """Float64 is enough, since a penalty decides no rank, unless columns all but repeat others."""
    fold_of, design = folding.splitter.folds if folding else None, sample.design
    summaries = fast_summaries(sample.table, design, fold_of)
    train = TrainingSet(design, total_of(summaries), summaries)
    if design.width <= _PRECISE_UP_TO and standardized(train, ()).nearly_dependent:
        summaries = one_pass(sample.table, design, fold_of, precise=True)
        train = TrainingSet(design, total_of(summaries), summaries)
    return train


def _with_errors(
    model: LinearModel,
    sample: Sample,
    folding: Folding | None,
    train: TrainingSet,
    recording: _Recording,
) -> LinearModel:
    if not folding:
        return model
    splitter, folds = folding.splitter, sorted(train.folds)
    keys = {fold: tuple(splitter.training(fold, folds)) for fold in folds}
    estimates = {fold: recording.given[key] for fold, key in keys.items() if key}
    errors = error_sizes(sample.design, sample.table, splitter, estimates)
    return replace(model, out_of_fold=errors)


def _finished(
    model: LinearModel, sample: Sample, provenance: Provenance, validation: Validation | None
) -> Fit:
    fit = finish([without_zero_terms(model)], sample.table, provenance, None, sample.design)[0]
    if validation:
        validation = replace(validation, train_rmse=math.sqrt(fit.training.accuracy.mse))
    return trimmed(replace(fit, validation=validation), sample, provenance.formula)


def _at_an_end(tried: Tried, path: Path) -> list[str]:
    """Where the error still falls at the end of the path, a better penalty may lie beyond it."""
    mse, best, least = tried.mse, tried.best, float(tried.penalties[-1])
    if len(mse) > 1 and best == len(mse) - 1 and least and mse[-1] < 0.999 * mse[-2]:
        lower = [float(f"{least * share:.2g}") for share in (1, 0.3, 0.1, 0.03)]
        return [f"The least penalty won. A lower one may do better: {option('penalties', lower)}."]
    if len(mse) > 1 and best == 0 and path[0].n_coefficients and mse[0] < 0.999 * mse[1]:
        higher = [float(f"{tried.penalties[0] * share:.2g}") for share in (30, 10, 3, 1)]
        advice = option("penalties", higher)
        return [f"The greatest penalty won. A higher one may do better: {advice}."]
    return []
