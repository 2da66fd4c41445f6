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

from linmod import combinations, defaults, limits
from linmod.arrays import Floats
from linmod.backends import Threads, single_threaded_blas
from linmod.design import Design, Sample, encode
from linmod.errors import LinmodError, TooFewRows, counted, option
from linmod.estimators.estimator import Estimator
from linmod.estimators.model import LinearModel
from linmod.estimators.problem import Problem
from linmod.evaluation.fit import Fit
from linmod.formula.nodes import Name
from linmod.io import Batch, Table
from linmod.linalg import Summary, summarize
from linmod.merging import merged
from linmod.resampling.splitters import Folds, Splitter
from linmod.selection.auto.assembling import Assembly, pruned
from linmod.selection.auto.features import check_width
from linmod.selection.auto.inputs import Input, Rows, design_of, inputs_of, likely_leaks
from linmod.selection.auto.recipes import SHAPES, Candidate, Recipe, fit_recipes
from linmod.selection.trace import (
    Context,
    Leaderboard,
    RecipeError,
    Selected,
    Selector,
    Trace,
    halt,
)

FoldSet = tuple[int, ...]

_FEWEST_FOLDS = 3  # so that a run without one fold can still compare recipes
Errors = Mapping[Recipe, Floats]  # each row's weight times its squared error

# As shares of the least MSE. Many rows make a trifle significant, and a few wild ones make a large
# difference pass for noise.
_NO_MATTER, _TOO_MUCH = 0.002, 0.02


@dataclass(frozen=True, kw_only=True)
class AutoTrace(Trace):
    view = "auto_view"

    method: str  # how the rows were split
    by_fold: tuple[Recipe, ...]  # what each fold's own run chose
    extrapolating_rmse: float  # of straight lines that are not held flat; as on the leaderboard


@dataclass(frozen=True)
class _Runs(Estimator):
    """The runs' models, which were fitted together since they share most of their work."""

    models: Mapping[FoldSet, LinearModel]

    def fit(self, problem: Problem) -> LinearModel:
        return self.models[problem.folds]


@dataclass(frozen=True)
class _Fitted:
    """The recipes on one set of folds."""

    candidates: Mapping[Recipe, Candidate]
    errors: Mapping[int, Errors]  # on each fold that the set predicts


class Automating(Selector):
    kind = combinations.AUTO
    subject, decides_rank, own_folds = "The choice of recipe", False, (defaults.AUTO_FOLDS,)

    def splitter(self, folds: Folds, sample: Sample) -> Splitter:
        try:
            splitter = folds.splitter(sample)
        except TooFewRows as error:
            raise LinmodError(f"auto compares its recipes on folds. {error}") from None
        if len(splitter.labels) < _FEWEST_FOLDS:
            raise LinmodError(
                f"auto needs {_FEWEST_FOLDS} folds or more, to compare its recipes on those that "
                f"a fold leaves, and has {splitter.description}. Use more folds or units, or "
                "select."
            )
        if (count := len(splitter.trainings(range(len(splitter.labels))))) > limits.AUTO_FOLDS:
            raise LinmodError(
                f"auto fits every recipe without each pair of folds, and {counted(count, 'fold')} "
                f"are past its limit of {limits.AUTO_FOLDS}. Use "
                f"{option('folds', defaults.AUTO_FOLDS)}."
            )
        return splitter

    def select(self, problem: Problem, context: Context) -> Selected:
        sample, splitter, inputs = context.sample, problem.splitter, inputs_of(context.sample)
        assert splitter is not None
        check_width(inputs)
        rows = Rows.of(sample, inputs, splitter)
        every: FoldSet = tuple(np.unique(rows.folds).tolist())
        outer = splitter.trainings(every)
        runs = [every, *outer.values()] if context.validated else [every]
        fitted = _fit_sets(sample.design, inputs, rows, splitter, runs, {every, *outer.values()})

        def errors_of(run: FoldSet) -> Errors:
            parts = [fitted[train].errors[fold] for fold, train in splitter.trainings(run).items()]
            return joined(parts, list(fitted[run].candidates)) if parts else {}

        def candidate_of(run: FoldSet) -> Candidate:
            offered = fitted[run].candidates
            errors = errors_of(run if context.validated else every)
            errors = {recipe: own for recipe, own in errors.items() if recipe in offered}
            # A run of one fold has nothing to compare on. The penalties guard it by themselves.
            unscaled = [recipe for recipe in offered if recipe.scale == "identity"]
            return offered[winner(errors) if errors else unscaled[-1]]

        chosen = {run: candidate_of(run) for run in (every, *outer.values())}
        height = sample.table.height
        assemblies = {
            run: Assembly(pruned(one, rows.of_folds(run), height), inputs, sample.design)
            for run, one in chosen.items()
        }
        table = sample.table.for_width(max(one.design.width for one in assemblies.values()))
        models = _refitted(table, rows, splitter, assemblies)

        def trace(fits: Sequence[Fit], notes: Sequence[str]) -> AutoTrace:
            dates = (n for n, kind in sample.design.kinds.items() if kind in ("date", "timestamp"))
            times = {Name(name).text for name in (*dates, sample.roles.time) if name}
            sampled = (
                f"The recipes were compared on a seeded sample of {rows.size:,} rows. The "
                "coefficients and the validation come from all the rows."
            )
            return AutoTrace(
                fit=fits[0],
                notes=(*notes, *[sampled] * (rows.size < height)),
                stopped=halt("it is the simplest recipe within noise of the best"),
                leaderboard=leaderboard(errors_of(every)),
                leaks=tuple(one for one in likely_leaks(inputs, rows) if one.name not in times),
                method=splitter.description,
                by_fold=tuple(chosen[run].recipe for run in runs[1:]),
                extrapolating_rmse=_extrapolating_rmse(
                    rows, {f: fitted[t] for f, t in outer.items()}
                ),
            )

        problem = replace(problem, table=table, only=every)
        candidates = design_of(inputs, sample.design)
        return Selected([models[every]], _Runs(models), problem, candidates, trace=trace)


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
        for fold, train in splitter.trainings(run).items():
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
    summaries = table.reduce(partial(_summaries, designs, splitter), merged, "Fitting")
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


def joined(by_fold: Sequence[Errors], offered: Sequence[Recipe]) -> Errors:
    """Of the `offered` recipes. Where a fold lacked one, the next simpler stands in for it."""
    errors = {}
    for recipe in offered:
        simpler = [
            Recipe(shape, recipe.scale) for shape in SHAPES[SHAPES.index(recipe.shape) :: -1]
        ]
        simpler += [Recipe(shape, "identity") for shape, _ in simpler]
        parts = [fold[next(one for one in simpler if one in fold)] for fold in by_fold]
        errors[recipe] = np.concatenate(parts)
    return errors


def within_noise(errors: Errors) -> list[Recipe]:
    """Those whose paired difference from the best is within its standard error."""
    best = min(errors.values(), key=np.mean)
    least, most = _NO_MATTER * best.mean(), _TOO_MUCH * best.mean()
    return [
        recipe
        for recipe, own in errors.items()
        if np.mean(own - best) <= np.clip(_std_error(own - best), least, most)
    ]


def winner(errors: Errors) -> Recipe:
    """The simplest within noise of the best."""
    return min(within_noise(errors), key=lambda one: (one.complexity, np.mean(errors[one])))


def leaderboard(errors: Errors) -> Leaderboard:
    close, chosen, entries = within_noise(errors), winner(errors), []
    for recipe, own in errors.items():
        mse = float(own.mean())
        entries.append(
            RecipeError(
                *recipe, mse, math.sqrt(mse), _std_error(own), recipe in close, recipe == chosen
            )
        )
    return Leaderboard(sorted(entries, key=lambda entry: entry.mse))


def _std_error(values: Floats) -> float:
    size = float(np.abs(values).max()) or 1.0  # squared errors may be too large to square again
    return size * float(np.std(values / size)) / math.sqrt(max(len(values) - 1, 1))
