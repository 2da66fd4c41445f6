"""The whole procedure: once on all the rows, and once without each fold to judge it.

Each run compares the recipes on its own folds. Runs share many training sets (without fold 1 and
then 2 is without 2 and then 1), and each set is fitted once.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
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
from linmod.forecasting.origin import History
from linmod.formula.nodes import Name
from linmod.frozen import frozen, replace
from linmod.io import Batch, Table
from linmod.linalg import Summary
from linmod.linalg.doubled import rounded
from linmod.merging import merged
from linmod.resampling.splitters import Folds, Splitter
from linmod.selection.auto.assembling import Assembly, Iterate
from linmod.selection.auto.choosing import REACHES, Candidates, Errors, Winner, choose, leaderboard
from linmod.selection.auto.features import check_width
from linmod.selection.auto.inputs import Input, Rows, design_of, inputs_of, likely_leaks
from linmod.selection.auto.recipes import fit_recipes, predictions
from linmod.selection.auto.scales import scales_of
from linmod.selection.auto.wishes import Wishes
from linmod.selection.trace import Context, Route, Selected, Selector, Trace, halt

FoldSet = tuple[int, ...]

_FEWEST_FOLDS = 3  # so that a run without one fold can still compare recipes
_MOST_STEPS, _SETTLED = 12, 1e-4  # a step of that size is followed by one of about its square


@frozen(kw_only=True)
class AutoTrace(Trace):
    view = "auto_view"

    method: str  # how the rows were split
    by_fold: tuple[tuple[int, str], ...]  # the size and scale that each fold's own run chose
    wishes: Wishes


@frozen
class _Runs(Estimator):
    """The runs' models, which were fitted together since they share most of their work."""

    models: Mapping[FoldSet, LinearModel]

    def fit(self, problem: Problem) -> LinearModel:
        return self.models[problem.folds]


@frozen
class _Fitted:
    """The recipes on one set of folds."""

    candidates: Candidates
    errors: Mapping[int, Errors]  # on each fold that the set predicts


@frozen
class Automating(Selector):
    wishes: Wishes

    kind, takes_labels = combinations.AUTO, True
    subject, decides_rank, own_folds = "The choice of recipe", False, (defaults.AUTO_FOLDS,)

    def route(self, sample: Sample, history: History | None, folds: Folds | None) -> Route:
        """A series gets a model that forecasts. Other rows with times get a note on that."""
        if history is None:
            mixed = [
                f"The folds mix earlier and later values of {name}, so the validated error is not "
                f"that of a forecast. For that, give {option('time', name)}."
                for name in _dates(sample.design)
            ]
            return Route(self, folds, mixed[:1] if folds else ())
        from linmod.selection.series.procedure import Forecasting, obstacle

        unmet = [f"The choice of a forecast cannot obey {name}=." for name in self.wishes.limits]
        if why := unmet[0] if unmet else obstacle(sample, history):
            lead = "This is the model of any table, and its validated error is not that of a"
            return Route(self, folds, [f"{lead} forecast. {why}"])
        assert history.origin is not None
        if folds and isinstance(folds.scheme, str):
            folds.splitter(sample)  # which refuses them
        return Route(Forecasting(history.origin, int(folds.scheme) if folds else None), None)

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
        sample, splitter, design = context.sample, problem.splitter, context.sample.design
        assert splitter is not None
        if design.outcomes and design.terms.offsets:
            raise LinmodError(
                "auto takes no offset beside a response of labels. Leave it out, or use fit with "
                f"{option('family', 'binomial')}."
            )
        inputs, signs = self.wishes.applied(inputs_of(sample), design)
        check_width(inputs)
        rows = Rows.of(sample, inputs, splitter)
        every: FoldSet = tuple(np.unique(rows.folds).tolist())
        outer = splitter.trainings(every)
        runs = [every, *outer.values()] if context.validated else [every]
        predicts: dict[FoldSet, set[int]] = {run: set() for run in runs}
        for run in runs:
            for fold, train in splitter.trainings(run).items():
                predicts.setdefault(train, set()).add(fold)
        task = partial(_fitted, design, inputs, rows, self.wishes, signs)
        found = Threads().map(task, list(predicts.items()), "Trying recipes")
        fitted = dict(zip(predicts, found, strict=True))

        def choice_of(run: FoldSet) -> Winner:
            trainings = splitter.trainings(run if context.validated else every).items()
            errors = [fitted[train].errors[fold] for fold, train in trainings]
            independent = not (sample.roles.time or sample.roles.unit_column)
            return choose(fitted[run].candidates, errors, independent=independent)

        chosen = {run: choice_of(run) for run in (every, *outer.values())}
        assemblies = {
            run: Assembly(
                fitted[run].candidates[one.recipe],
                one.reach,
                inputs,
                signs,
                design,
                rows.of_folds(run),
            )
            for run, one in chosen.items()
        }
        table = sample.table.for_width(max(one.design.width for one in assemblies.values()))
        models, height = _refitted(table, splitter, assemblies), sample.table.height

        def trace(fits: Sequence[Fit], notes: Sequence[str]) -> AutoTrace:
            times = {Name(name).text for name in (*_dates(design), sample.roles.time) if name}
            sampled = (
                f"The terms were chosen on a seeded sample of {rows.size:,} rows. The coefficients "
                "and the validation come from all the rows."
            )
            return AutoTrace(
                fit=fits[0],
                notes=(*notes, *[sampled] * (rows.size < height)),
                stopped=halt("it is the smallest model whose expected error is near the best"),
                leaderboard=leaderboard(fitted[every].candidates, chosen[every]),
                leaks=tuple(one for one in likely_leaks(inputs, rows) if one.name not in times),
                method=splitter.description,
                by_fold=tuple(
                    (assemblies[run].candidate.size, chosen[run].recipe.scale) for run in runs[1:]
                ),
                wishes=self.wishes,
            )

        problem = replace(problem, table=table, only=every)
        candidates = design_of(inputs, sample.design)
        return Selected([models[every]], _Runs(models), problem, candidates, trace=trace)


def _dates(design: Design) -> list[str]:
    return [name for name, kind in design.kinds.items() if kind in ("date", "timestamp")]


def _fitted(
    design: Design,
    inputs: Sequence[Input],
    rows: Rows,
    wishes: Wishes,
    signs: Mapping[int, int],
    job: tuple[FoldSet, set[int]],
) -> _Fitted:
    """Fit the recipes on a set of folds, and find their errors on those that it is to predict."""
    train, response = rows.of_folds(job[0]), design.terms.response
    plain = isinstance(response, Name) and design.kinds[response.name] == "number"
    scales = scales_of(train, plain=plain and not design.terms.offsets)
    candidates, errors = fit_recipes(inputs, train, scales, wishes, signs), {}
    for fold in job[1]:
        held, models = rows.folds == fold, list(candidates.values())
        values, weights = rows.values[:, held], rows.weights[held] / rows.weights.mean()
        lows, highs = train.lows[0, :-1, None], train.highs[0, :-1, None]
        outside = ((values < lows) | (values > highs)).any(axis=0)
        found = np.repeat([list(predictions(models, values, REACHES[0]))], len(REACHES), axis=0)
        for own, reach in zip(found[1:], REACHES[1:], strict=True):
            own[:, outside] = list(predictions(models, values[:, outside], reach))
        losses = scales[0].losses(rows.response[held], found) * weights
        errors[fold] = dict(zip(candidates, losses.swapaxes(0, 1), strict=True))
    return _Fitted(candidates, errors)


def _refitted(
    table: Table, splitter: Splitter, assemblies: Mapping[FoldSet, Assembly]
) -> dict[FoldSet, LinearModel]:
    """A pass sums each run's own columns over its own folds. A link takes several."""

    def summaries(points: Mapping[FoldSet, Floats | None]) -> dict[FoldSet, Summary]:
        steps = {
            run: Iterate(assemblies[run].design, assemblies[run].candidate.scale, point)
            for run, point in points.items()
        }
        task = partial(_summaries, steps, next(iter(assemblies)), splitter)
        return table.reduce(task, merged, "Fitting")

    with single_threaded_blas():
        plain = summaries(dict.fromkeys(assemblies))
        moving = {run: one.start for run, one in assemblies.items() if one.takes_steps}
        found = {
            run: one.settled(plain[run]) for run, one in assemblies.items() if run not in moving
        }
        for _ in range(_MOST_STEPS):
            for run, summary in (summaries(moving) if moving else {}).items():
                found[run] = assemblies[run].settled(summary)
                change = np.append(found[run] - moving.pop(run), 0.0)
                moved = summary.scatter(change[None])[0] / float(rounded(summary.weight))
                if moved + (change @ summary.means) ** 2 > _SETTLED**2:
                    moving[run] = found[run]
        return {run: one.model(plain[run], found[run]) for run, one in assemblies.items()}


def _summaries(
    steps: Mapping[FoldSet, Iterate], every: FoldSet, splitter: Splitter, batch: Batch
) -> dict[FoldSet, Summary]:
    folds, found = splitter.folds(batch), {}
    for run, step in steps.items():
        own = np.isin(folds, run) | (run == every)  # which has any fold that the sample missed
        if own.any():
            found[run] = step.summary(encode(step.design, batch.filter(own)))
    return found
