"""A model together with what its training rows said of it, and the passes that find that out."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import field, fields
from functools import cached_property, partial

import numpy as np

from linmod import defaults
from linmod.arrays import Floats
from linmod.backends import blas_for
from linmod.design import encode
from linmod.design.design import Design
from linmod.design.encoding import Encoded
from linmod.design.sample import Provenance
from linmod.estimators.f_test import deviance_test, f_test
from linmod.estimators.model import LinearModel
from linmod.estimators.parts import FTest
from linmod.estimators.response import Transformed
from linmod.evaluation.dependence import Dependence, dependence_of
from linmod.evaluation.inputs import (
    Input,
    InputTally,
    Sketch,
    binned,
    by_term,
    inputs_in_summary,
    offset_sums,
    sketch_of,
    term_sums,
    unweighted_term_sums,
)
from linmod.evaluation.metrics import (
    ALL_ROWS_UP_TO,
    Accuracy,
    Pairs,
    Tally,
    joined,
    pairs_of,
    sampled,
)
from linmod.forecasting.backtest import Backtest
from linmod.forecasting.origin import Origin
from linmod.frozen import frozen, replace
from linmod.inference.covariance import Covariance, with_covariance
from linmod.inference.sign_flips import bootstrap_test, most_clusters
from linmod.io import Batch, Table
from linmod.merging import merged
from linmod.resampling.groups import FIRST_ROWS, Groups, row_columns
from linmod.resampling.splitters import ByGroup
from linmod.transforms.response import ResponseTransform
from linmod.validation.loop import Validation

_FEWEST_SMEARED = 5
_MOST_LEFT_OUT_WORK = 1e6  # rows x columns squared; past it, the mean leverage stands for each


@frozen
class Training:
    """What only the rows could tell."""

    residual_quantiles: tuple[float, ...]
    sampled: bool
    accuracy: Accuracy
    pairs: Pairs
    original: Accuracy | None = None  # in the response's own units
    inputs: Mapping[str, Input] = field(default_factory=dict)
    term_means: tuple[float, ...] = ()  # what each term adds to the mean prediction
    unweighted_term_means: tuple[float, ...] = ()  # the same, where precision weights change it
    offset_means: tuple[float, ...] = ()  # of each offset, weighted only by sampling weights
    weighted_means: Mapping[str, float] = field(default_factory=dict)  # under sampling weights
    sketch: Sketch | None = None  # never saved
    dependence: Dependence | None = None
    level_smearing: Mapping[str, Floats] = field(default_factory=dict)  # see `_level_smearing`
    order_p_value: float | None = None  # of any relation, by a test that allows for the order
    loo_mse: float | None = None  # of leaving one row out; None where that would take a while
    unit_test: FTest | None = None  # of all the slopes, where rows belong to units

    @property
    def own(self) -> Accuracy:
        """The accuracy in the response's own units, where a transform can be undone."""
        return self.original or self.accuracy


@frozen
class _Residuals:
    """One model's residuals. The lists hold a piece per batch."""

    tally: Tally
    smear: Floats
    level_smear: dict[str, Floats]
    sums: Floats  # of one over the weights; and of the rows left out, their weights and errors
    ends: list[float]  # the least and the greatest of each batch
    actual: list[Floats]  # for the first model only: the others share it
    weights: list[Floats]  # likewise, and only beside probabilities
    fitted: list[Floats]
    residuals: list[Floats]
    inputs: InputTally
    term_sums: Floats
    unweighted_sums: Floats
    offset_sums: Floats
    input_sums: dict[str, Floats]
    binned: Floats
    first: list[Floats]  # the weighted residuals, fitted and actual values of the first rows


def training_figures(
    models: Sequence[LinearModel], table: Table
) -> list[tuple[LinearModel, Training, Floats]]:
    """Each model with any smearing that its response needs; its figures; and its first rows."""
    known = [inputs_in_summary(model) for model in models]
    found = table.reduce(partial(_residuals, models, known, table.height), merged, "Residuals")
    quartiles = [_quartiles(joined(one.residuals)) for one in found]
    weights = joined(found[0].weights) if found[0].weights else None
    figures = [
        Training(
            residual_quantiles=(min(one.ends) + 0.0, *middle, max(one.ends) + 0.0),
            sampled=table.height > ALL_ROWS_UP_TO,
            accuracy=one.tally.accuracy(),
            pairs=pairs_of(model.response, found[0].actual, one.fitted, weights),
            inputs=_in_order(model, inputs | one.inputs.inputs(model.design)),
            term_means=tuple(_term_means(model, one.term_sums).tolist()),
            unweighted_term_means=tuple((one.unweighted_sums / model.n).tolist()),
            offset_means=tuple((one.offset_sums / model.n).tolist()),
            weighted_means={name: float(own[0] / own[1]) for name, own in one.input_sums.items()},
            loo_mse=float(one.sums[2] / one.sums[1]) if one.sums[1] else None,
            level_smearing={name: _level_smearing(own) for name, own in one.level_smear.items()},
            sketch=sketch_of(model, one.binned) if model.has_sums_of_squares else None,
        )
        for model, inputs, one, middle in zip(models, known, found, quartiles, strict=True)
    ]
    if models[0].design.weights:
        models = [replace(one, inverse_weight=float(found[0].sums[0]) / one.n) for one in models]
    models = [_measured(model, one.accuracy) for model, one in zip(models, figures, strict=True)]
    scale = ResponseTransform.of(models[0].design.terms.response)
    if scale and models[0].response.is_linear:
        scales = (scale.smeared(*one.smear / models[0].total_weight) for one in found)
        models = [
            replace(model, response=Transformed(own))
            for model, own in zip(models, scales, strict=True)
        ]
        tallies = table.reduce(partial(_in_original_units, models), merged, "Residuals")
        pairs = zip(figures, tallies, strict=True)
        figures = [replace(one, original=tally.accuracy()) for one, tally in pairs]
    return list(zip(models, figures, (np.concatenate(one.first, 1) for one in found), strict=True))


def _measured(model: LinearModel, accuracy: Accuracy) -> LinearModel:
    """Fill in the sums of squares that only the model's rows can tell."""
    if not (moments := model.moments):
        return model
    rss, total = (moments.weight * one for one in (accuracy.mse, accuracy.variance))
    rss *= bool(model.method.deviance)  # a perfect fit's are rounding noise
    total = moments.total_squares if model.response.is_linear else total
    return replace(model, moments=replace(moments, rss=rss, total_squares=total))


def _left_out(model: LinearModel, rows: Encoded, residuals: Floats) -> tuple[float, float]:
    """The weight of the rows that the others can predict, and their squared errors then."""
    if not model.has_sums_of_squares or model.n * model.rank**2 > _MOST_LEFT_OUT_WORK:
        return 0.0, 0.0
    freedom = 1 - model.inference.leverage(rows)
    known = freedom > 1e-9
    roots, errors = rows.root_weights[known], (residuals / freedom)[known]
    return float(roots @ roots), float(errors @ errors)


def _input_sums(rows: Encoded) -> dict[str, Floats]:
    """Of each input that is a number: its weighted sum, and the weight of the rows that have it."""
    design, weights = rows.design, rows.root_weights**2
    columns = {name: rows.batch.numbers(name) for name in design.inputs if name in design.ranges}
    return {
        name: np.array([np.nan_to_num(x), ~np.isnan(x)]) @ weights for name, x in columns.items()
    }


def _smear_by_level(
    design: Design, batch: Batch, smear: Floats, weights: Floats
) -> dict[str, Floats]:
    """Per factor and level: rows, weight, and the weighted sums that `_level_smearing` needs."""
    first, second = smear
    figures = (None, weights, weights * first, weights * second, weights * first**2)
    sums: dict[str, Floats] = {}
    for name, factor in design.factors.items():
        codes = factor.codes(design.evaluator(batch))
        sums[name] = np.array(
            [np.bincount(codes, one, len(factor.levels)) for one in figures], float
        )
    return sums


def _level_smearing(sums: Floats) -> Floats:
    """A row each for the levels' counts, their two figures of smearing, and the first's variance.

    All are 0 for a level with so few rows that these would give their responses away.
    """
    rows, weight, *totals = sums
    first, second, squares = np.array(totals) / np.where(weight > 0, weight, 1)
    return np.asarray(
        np.array([rows, first, second, squares - first**2]) * (rows >= _FEWEST_SMEARED)
    )


def _in_order(model: LinearModel, inputs: Mapping[str, Input]) -> dict[str, Input]:
    return {name: inputs[name] for name in model.design.inputs}


def _term_means(model: LinearModel, sums: Floats) -> Floats:
    """With an intercept, the model knows its columns' means."""
    return by_term(model, model.means) if model.design.intercept else sums / model.total_weight


def _quartiles(values: Floats) -> list[float]:
    """R's default, type 7. NumPy selects one position many times faster than several at once."""
    found, done = [], 0
    for share in (0.25, 0.5, 0.75):
        below, fraction = divmod(share * (len(values) - 1), 1)
        values[done:].partition(int(below) - done)
        done = int(below)
        low = values[done]
        found.append(float(low + fraction * (values[done + 1 :].min() - low) if fraction else low))
    return found


def _residuals(
    models: Sequence[LinearModel], known: Sequence[Mapping[str, Input]], total: int, batch: Batch
) -> tuple[_Residuals, ...]:
    kept = sampled(batch.start, batch.size, total)
    first = slice(max(FIRST_ROWS - batch.start, 0))
    found: list[_Residuals] = []
    for model, inputs in zip(models, known, strict=True):
        encoded = encode(model.design, batch)
        scale = ResponseTransform.of(model.design.terms.response)
        actual, weights = encoded.actual, encoded.weights
        assert actual is not None
        fitted, residuals = model.fitted_and_residuals(encoded)
        if not model.rss:
            residuals = np.zeros(batch.size)
        tally = Tally.of(actual, fitted, weights, residuals, model.response)
        smear, level_smear = np.zeros(2), {}
        if scale:
            by_row, row_weights = scale.smear(residuals), encoded.root_weights**2
            smear = by_row @ row_weights
            level_smear = _smear_by_level(model.design, batch, by_row, row_weights)
        residuals = residuals if weights is None else residuals * encoded.root_weights
        early = residuals[first]
        if model.response.has_link and len(early):  # Pearson's, which have one variance
            early = model.working(batch.slice(0, len(early))).residuals
        unknown = [name for name in model.design.inputs if name not in inputs]
        found.append(
            _Residuals(
                tally=tally,
                smear=smear,
                level_smear=level_smear,
                sums=np.array(
                    [
                        0.0 if weights is None else (1 / weights).sum(),
                        *_left_out(model, encoded, residuals),
                    ]
                ),
                ends=[float(residuals.min()), float(residuals.max())],
                actual=[] if found else [np.array(actual[kept])],
                weights=[weights[kept]]
                if weights is not None and model.response.is_probability and not found
                else [],
                fitted=[fitted[kept]],
                residuals=[residuals[kept]],
                inputs=InputTally.of(model.design, unknown, batch),
                term_sums=np.zeros(0) if model.design.intercept else term_sums(model, encoded),
                unweighted_sums=unweighted_term_sums(model, encoded),
                offset_sums=offset_sums(encoded),
                input_sums=_input_sums(encoded) if model.design.sampling else {},
                binned=binned(model, encoded, fitted, batch.start)
                if model.has_sums_of_squares
                else np.zeros(0),
                first=[np.array([early, fitted[first], actual[first]])],
            )
        )
    return tuple(found)


def _in_original_units(models: Sequence[LinearModel], batch: Batch) -> tuple[Tally, ...]:
    tallies = []
    for model in models:
        encoded, scale = encode(model.design, batch), model.response.original
        assert scale is not None
        fitted = scale.mean(model.fitted(encoded))
        tallies.append(Tally.of(batch.numbers(scale.column), fitted, encoded.weights))
    return tuple(tallies)


@frozen(kw_only=True)
class Fit(LinearModel):
    """All that a model file holds."""

    provenance: Provenance
    training: Training
    validation: Validation | None = None
    origin: Origin | None = None  # where forecasts start
    no_origin: str = ""  # why there is none, though the rows have times
    backtest: Backtest | None = None  # of forecasts from earlier origins

    @cached_property
    def overall(self) -> FTest:
        if not self.has_inference:
            return FTest(math.nan, 0, self.df_tests, math.nan)
        if self.response.has_link and not self.robust:
            return deviance_test(self.method.null_deviance, self.df_model, self)
        return f_test(self, self.inference.slope_effects)

    @property
    def significance(self) -> FTest:
        """The test that the verdict goes by. After a search it is that of the full model."""
        if self.search:
            return self.search.full_test._replace(subject="The full model")
        return self.training.unit_test or self.overall


def measured(
    models: Sequence[LinearModel],
    table: Table,
    provenance: Provenance,
    covariance: Covariance | None,
    candidates: Design | None = None,
) -> list[Fit]:
    """The passes after solving, for models of the same response on the same rows.

    `candidates` has all the terms that they were chosen from.
    """
    fits = []
    with blas_for(max(model.rank for model in models)):
        with np.errstate(all="ignore"):
            figures = training_figures(models, table)
        for plain, training, first_rows in figures:
            model = with_covariance(plain, covariance, table)
            with np.errstate(all="ignore"):  # as in a pass, since it codes some rows again
                found = dependence_of(
                    model, first_rows, table, provenance, candidates or model.design
                )
            training = replace(
                training,
                dependence=found[0],
                order_p_value=found[1],
                unit_test=_unit_test(model, table, provenance)
                if model.method.has_leverages
                else None,
            )
            parts = {field.name: getattr(model, field.name) for field in fields(LinearModel)}
            fits.append(Fit(**parts, provenance=provenance, training=training))
    return fits


def _unit_test(model: LinearModel, table: Table, source: Provenance) -> FTest | None:
    """With two clusters, the slopes must be significant by each, and by Wald's test with both."""
    robust = model.robust
    if not source.unit:
        if not source.has_copies:
            return None
        return _bootstrapped(model, table, "the distinct rows", row_columns(model.design.terms))
    if not (robust and robust.cluster):
        return _bootstrapped(model, table, source.unit, (source.unit,))
    clusters = {robust.cluster: robust.clusters, robust.second_cluster: robust.second_clusters}
    enough = max(50 * model.rank, 1000)  # for Wald's test to hold
    few = [name for name, count in clusters.items() if name and count and count < enough]
    tests = [_bootstrapped(model, table, name, (name,)) for name in few]
    wald = f_test(model, model.inference.slope_effects)
    if not tests or (robust.second_cluster and not math.isnan(wald.p_value)):
        tests.append(wald)
    weakest = max(tests, key=lambda test: np.nan_to_num(test.p_value, nan=2.0))
    # The bootstrap may have dealt the clusters into fewer. Its p-value is for the summary's F.
    return (
        weakest
        if math.isnan(wald.statistic)
        else wald._replace(p_value=weakest.p_value, over=weakest.over)
    )


def _bootstrapped(model: LinearModel, table: Table, name: str, columns: tuple[str, ...]) -> FTest:
    groups = Groups(columns, defaults.SEED)
    clusters = ByGroup.of(groups, groups.distinct(table), max(most_clusters(model), 1), name)
    return bootstrap_test(model, table, clusters.folds, len(clusters.labels))._replace(over=name)
