"""The whole procedure: once on all the rows, and once without each fold to judge it.

Each run compares the recipes on its own folds. Runs share many training sets (without fold 1 and
then 2 is without 2 and then 1), and each set is fitted once.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from linmod import defaults, limits
from linmod.backends import Threads, single_threaded_blas
from linmod.design import Design, Sample, encode
from linmod.design.provenance import Provenance
from linmod.errors import LinmodError, counted, option
from linmod.estimators import LinearModel, TooFewRows
from linmod.evaluation.fit import Fit, finish
from linmod.formula.nodes import Name
from linmod.io import Batch, Table
from linmod.linalg import Summary, summarize
from linmod.resampling.splitters import Folds, Splitter
from linmod.selection.auto import leaderboard
from linmod.selection.auto.assembling import Assembly, pruned
from linmod.selection.auto.blocks import check_width
from linmod.selection.auto.inputs import Input, Rows, design_of, inputs_of
from linmod.selection.auto.judging import judged
from linmod.selection.auto.leaderboard import Errors, Leaderboard
from linmod.selection.auto.leaks import Leak, likely_leaks
from linmod.selection.auto.recipes import Candidate, Recipe, fit_recipes

FoldSet = tuple[int, ...]

_FEWEST_FOLDS = 3  # so that a run without one fold can still compare recipes


@dataclass(frozen=True)
class Automated:
    fit: Fit
    leaderboard: Leaderboard
    method: str  # how the rows were split
    by_fold: tuple[Recipe, ...]  # what each fold's own run chose
    leaks: tuple[Leak, ...]
    notes: tuple[str, ...]
    extrapolating_rmse: float  # of straight lines that are not held flat; as on the leaderboard


@dataclass(frozen=True)
class _Fitted:
    """The recipes on one set of folds."""

    candidates: Mapping[Recipe, Candidate]
    errors: Mapping[int, Errors]  # on each fold that the set predicts


def automate(sample: Sample, folds: Folds | None, seed: int, provenance: Provenance) -> Automated:
    """With no `folds`, folds of its own compare the recipes, and the choice is not validated."""
    inputs = inputs_of(sample)
    check_width(inputs)
    splitter = _splitter(sample, folds or Folds(defaults.AUTO_FOLDS, seed))
    rows = Rows.of(sample, inputs, splitter)
    every: FoldSet = tuple(np.unique(rows.folds).tolist())
    outer = _splits(splitter, every)
    runs = [every, *outer.values()] if folds else [every]
    fitted = _fit_sets(sample.design, inputs, rows, splitter, runs, {every, *outer.values()})

    def errors_of(run: FoldSet) -> Errors:
        by_fold = [fitted[train].errors[fold] for fold, train in _splits(splitter, run).items()]
        return leaderboard.joined(by_fold, list(fitted[run].candidates)) if by_fold else {}

    def candidate_of(run: FoldSet) -> Candidate:
        offered = fitted[run].candidates
        errors = errors_of(run if folds else every)
        errors = {recipe: own for recipe, own in errors.items() if recipe in offered}
        # A run of one fold has nothing to compare on. The penalties guard it by themselves.
        unscaled = [recipe for recipe in offered if recipe.scale == "identity"]
        return offered[leaderboard.winner(errors) if errors else unscaled[-1]]

    chosen = {run: candidate_of(run) for run in (every, *outer.values())}
    assemblies = {
        run: Assembly(pruned(one, rows.of_folds(run), sample.table.height), inputs, sample.design)
        for run, one in chosen.items()
    }
    width = max(one.design.width for one in assemblies.values())
    sample = replace(sample, table=sample.table.for_width(width))
    models = _refitted(sample.table, rows, splitter, assemblies)
    model, by_fold = models[every], {fold: models[train] for fold, train in outer.items()}
    validation, errors = judged(sample, splitter, by_fold, outer, model.response)
    fit = _finished(replace(model, out_of_fold=errors), sample, inputs, provenance)
    validation = replace(validation, train_rmse=math.sqrt(fit.training.accuracy.mse))
    dates = (name for name, kind in sample.design.kinds.items() if kind in ("date", "timestamp"))
    notes, times = [], {Name(name).text for name in (*dates, provenance.time) if name}
    if rows.size < sample.table.height:
        notes.append(
            f"The recipes were compared on a seeded sample of {rows.size:,} rows. The coefficients "
            "and the validation come from all the rows."
        )
    return Automated(
        fit=replace(fit, validation=validation if folds else None),
        leaderboard=leaderboard.leaderboard(errors_of(every)),
        method=splitter.description,
        by_fold=tuple(chosen[train].recipe for train in outer.values()) if folds else (),
        leaks=tuple(one for one in likely_leaks(inputs, rows) if one.name not in times),
        extrapolating_rmse=_extrapolating_rmse(rows, {f: fitted[t] for f, t in outer.items()}),
        notes=tuple(notes),
    )


def _extrapolating_rmse(rows: Rows, without: Mapping[int, _Fitted]) -> float:
    """The better of the plain and the shrunk linear model, each fitted `without` the fold."""
    weights, errors = rows.weights / rows.weights.mean(), []
    for recipe in (Recipe("linear", "identity"), Recipe("shrunk", "identity")):
        squares = []
        for fold, fitted in without.items():
            held = rows.folds == fold
            one = fitted.candidates.get(recipe, fitted.candidates[Recipe("mean", "identity")])
            predicted = one.linear(rows.values[:, held]) + one.beyond(rows.values[:, held])
            squares.append(weights[held] * (rows.response[held] - predicted) ** 2)
        errors.append(math.sqrt(np.concatenate(squares).mean()))
    return min(errors)


def _splitter(sample: Sample, folds: Folds) -> Splitter:
    try:
        splitter = folds.splitter(sample)
    except TooFewRows as error:
        raise LinmodError(f"auto compares its recipes on folds. {error}") from None
    every = tuple(range(len(splitter.labels)))
    if len(every) < _FEWEST_FOLDS:
        raise LinmodError(
            f"auto needs {_FEWEST_FOLDS} folds or more, to compare its recipes on those that "
            f"a fold leaves, and has {splitter.description}. Use more folds or units, or select."
        )
    if (count := len(_splits(splitter, every))) > limits.AUTO_FOLDS:
        raise LinmodError(
            f"auto fits every recipe without each pair of folds, and {counted(count, 'fold')} are "
            f"past its limit of {limits.AUTO_FOLDS}. Use {option('folds', defaults.AUTO_FOLDS)}."
        )
    return splitter


def _splits(splitter: Splitter, folds: FoldSet) -> dict[int, FoldSet]:
    """Each of these folds that others of them can predict, with those others."""
    return {fold: train for fold in folds if (train := tuple(splitter.training(fold, folds)))}


def _fit_sets(
    design: Design,
    inputs: Sequence[Input],
    rows: Rows,
    splitter: Splitter,
    runs: Sequence[FoldSet],
    needed: set[FoldSet],
) -> dict[FoldSet, _Fitted]:
    """Every training set of the runs. Only those that are `needed` keep their candidates."""
    predicts: dict[FoldSet, set[int]] = {run: set() for run in runs}
    for run in runs:
        for fold, train in _splits(splitter, run).items():
            predicts.setdefault(train, set()).add(fold)
    response = design.terms.response
    plain = isinstance(response, Name) and design.kinds[response.name] == "number"
    rescale, weights = plain and not design.terms.offsets, rows.weights / rows.weights.mean()

    def fit(train: FoldSet) -> _Fitted:
        held = np.isin(rows.folds, list(predicts[train]))
        found = fit_recipes(inputs, rows.of_folds(train), rows.values[:, held], rescale=rescale)
        squares = {
            recipe: weights[held] * (rows.response[held] - predicted) ** 2
            for recipe, (_, predicted) in found.items()
        }
        errors = {
            fold: {recipe: own[rows.folds[held] == fold] for recipe, own in squares.items()}
            for fold in predicts[train]
        }
        return _Fitted(
            {recipe: one for recipe, (one, _) in found.items() if train in needed}, errors
        )

    return dict(zip(predicts, Threads().map(fit, list(predicts), "Trying recipes"), strict=True))


def _refitted(
    table: Table, rows: Rows, splitter: Splitter, assemblies: Mapping[FoldSet, Assembly]
) -> dict[FoldSet, LinearModel]:
    """One pass sums each run's own columns over its own folds."""
    designs = {run: assembly.on_its_scale for run, assembly in assemblies.items()}
    summaries = table.reduce(partial(_summaries, designs, splitter), _merge, "Fitting")
    with single_threaded_blas():
        return {
            run: one.model(summaries[run], rows.of_folds(run)) for run, one in assemblies.items()
        }


def _summaries(
    designs: Mapping[FoldSet, Design], splitter: Splitter, batch: Batch
) -> dict[FoldSet, Summary]:
    folds, found = splitter.folds(batch), {}
    for index, (run, design) in enumerate(designs.items()):
        own = np.isin(folds, run) | (index == 0)  # the first run is that on all the rows
        if own.any():
            rows = encode(design, batch.filter(own))
            found[run] = summarize(rows.block, rows.response, rows.weights)
    return found


def _merge(left: dict[FoldSet, Summary], right: dict[FoldSet, Summary]) -> dict[FoldSet, Summary]:
    return left | right | {run: left[run].merge(right[run]) for run in left.keys() & right.keys()}


def _finished(
    model: LinearModel, sample: Sample, inputs: Sequence[Input], provenance: Provenance
) -> Fit:
    return finish([model], sample.table, provenance, None, design_of(inputs, sample.design))[0]
