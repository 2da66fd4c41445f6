"""A model together with what its training rows and folds said of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from linmod import defaults
from linmod.backends import blas_for
from linmod.design.design import Design
from linmod.design.provenance import Provenance
from linmod.estimators.model import LinearModel
from linmod.estimators.parts import FTest
from linmod.evaluation.dependence import dependence_of
from linmod.evaluation.training import Training, training_figures
from linmod.evaluation.validation import Validation
from linmod.inference.covariance import Covariance, with_covariance
from linmod.inference.f_test import f_test
from linmod.inference.wild_bootstrap import bootstrap_test, most_clusters
from linmod.io import Table
from linmod.resampling.groups import Groups, row_columns
from linmod.resampling.splitters.by_group import ByGroup


@dataclass(frozen=True, kw_only=True)
class Fit(LinearModel):
    """All that a model file holds."""

    provenance: Provenance
    training: Training
    validation: Validation | None = None

    @cached_property
    def overall(self) -> FTest:
        if not self.has_inference:
            return FTest(math.nan, 0, self.df_tests, math.nan)
        return f_test(self, self.inference.slope_effects)

    @property
    def significance(self) -> FTest:
        """The test that the verdict goes by. After a search it is that of the full model."""
        return self.search.full_test if self.search else self.training.unit_test or self.overall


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
            found = dependence_of(model, first_rows, table, provenance, candidates or model.design)
            training = replace(
                training,
                dependence=found[0],
                order_p_value=found[1],
                unit_test=_unit_test(model, table, provenance)
                if model.has_sums_of_squares
                else None,
            )
            parts = {field.name: getattr(model, field.name) for field in fields(LinearModel)}
            fits.append(Fit(**parts, provenance=provenance, training=training))
    return fits


def _unit_test(model: LinearModel, table: Table, source: Provenance) -> FTest | None:
    """With two clusters, the slopes must be significant by each, and by Wald's test with both."""
    robust = model.robust
    if not source.unit:
        columns = row_columns(model.design.terms)
        return (
            _bootstrapped(model, table, "the distinct rows", columns) if source.has_copies else None
        )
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
