"""The model that users hold."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack, get_type_hints

import numpy as np
import polars as pl

from linmod import defaults
from linmod.api import one_row
from linmod.api.fitted import HABITS, Fitted, no_attribute
from linmod.api.frames import Frame
from linmod.api.opening import Scheduler, opening, rows_to_predict
from linmod.api.parameters import documented
from linmod.arrays import Floats
from linmod.design import load_for
from linmod.errors import LinmodError
from linmod.estimators.prediction import Interval, residuals_of
from linmod.evaluation.verdicts import validation_with_doubt
from linmod.export import predictions
from linmod.inference.coefficients import Coefficient, coefficients
from linmod.io import Data, ReadArguments, paths_of
from linmod.io.writing import StrPath, check_outputs
from linmod.render import evaluation_view
from linmod.render.blocks import Block
from linmod.render.model_view import model_values, view_of
from linmod.render.notes import notes_of
from linmod.result import plain
from linmod.validation.loop import Validation

if TYPE_CHECKING:
    from linmod.diagnostics.diagnosis import Diagnosis
    from linmod.inference.anova import Anova
    from linmod.inference.effects import Effects
    from linmod.inference.hypotheses import HypothesisTest
    from linmod.inference.importance import Importance
    from linmod.inference.means import Means
    from linmod.inference.predictors import Predictors
    from linmod.inference.slopes import Slopes


def _defined(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


@dataclass(frozen=True, eq=False)
class Model(Fitted):
    """A fitted linear model. It holds no reference to its data, and never changes.

    Every answer uses the model's own kind of standard errors. A method that few jobs call imports
    its own code.
    """

    if not TYPE_CHECKING:  # so that a type checker still rejects these names

        def __getattr__(self, name):
            raise no_attribute(self, name, HABITS.get(name))

    def summary(self) -> Self:
        """The model itself, which prints as R's summary does."""
        return self

    @property
    def validation(self) -> Validation | None:
        """Where `fit` was given folds. That of a search belongs to its Selection."""
        found = validation_with_doubt(self._fit, self._standards)
        return found if found and found.n and not found.searched else None

    @property
    def formula(self) -> str:
        """With `.` written out."""
        return self._fit.formula

    @property
    def terms(self) -> list[str]:
        return list(self._fit.design.terms.labels)

    @property
    def coefficients(self) -> pl.DataFrame:
        """A row per coefficient, with 95% intervals; nulls where it is aliased."""
        return self._coefficients(defaults.LEVEL)

    @property
    def n(self) -> int:
        return self._fit.n

    @property
    def df_residual(self) -> int:
        return self._fit.df_residual

    @property
    def sigma(self) -> float | None:
        return _defined(self._fit.residual_error)

    @property
    def deviance(self) -> float | None:
        """For least squares, the residual sum of squares."""
        return _defined(self._fit.deviance)

    @property
    def dispersion(self) -> float | None:
        """What the family's variance is multiplied by. For least squares, sigma squared."""
        return _defined(self._fit.sigma**2)

    @property
    def r_squared(self) -> float | None:
        return _defined(self._fit.r_squared)

    @property
    def adj_r_squared(self) -> float | None:
        return _defined(self._fit.adj_r_squared)

    @property
    def f_statistic(self) -> float | None:
        return _defined(self._fit.overall.statistic)

    @property
    def f_p_value(self) -> float | None:
        return _defined(self._fit.overall.p_value)

    @property
    def log_likelihood(self) -> float | None:
        return _defined(self._fit.log_likelihood)

    @property
    def aic(self) -> float | None:
        return _defined(self._fit.aic)

    @property
    def bic(self) -> float | None:
        return _defined(self._fit.bic)

    @property
    def notes(self) -> list[str]:
        return notes_of(self._fit)

    @documented
    def confint(self, level: float = defaults.LEVEL) -> pl.DataFrame:
        """The coefficients' confidence intervals."""
        self._fit.require("tests", "confint")
        return self._coefficients(level).select("name", "estimate", "conf_low", "conf_high")

    def _coefficients(self, level: float) -> pl.DataFrame:
        kinds = get_type_hints(Coefficient).items()
        schema = {name: pl.String if kind is str else pl.Float64 for name, kind in kinds}
        return Frame(pl.DataFrame(plain(coefficients(self._fit, level)), schema=schema))

    @documented
    def predict(
        self, new: Data, *, scheduler: Scheduler = None, **reading: Unpack[ReadArguments]
    ) -> Floats:
        """An entry per row, on the formula's scale; NaN where `predict_table` gives a reason.

        A family gives the mean or the probability, and `auto` the response's own units.
        """
        plain_call = scheduler is None and not reading
        if plain_call and (value := one_row.predicted(self._fit, new)) is not None:
            return value
        fits = self._predictions(new, None, (), ["fit"], scheduler, reading)
        return fits.to_series().to_numpy(writable=True)

    @documented
    def predict_interval(
        self,
        new: Data,
        kind: defaults.IntervalKind = "prediction",
        level: float = defaults.LEVEL,
        *,
        scheduler: Scheduler = None,
        **reading: Unpack[ReadArguments],
    ) -> pl.DataFrame:
        """fit, lower and upper. A prediction interval goes by the new row's weight.

        A row without one gets the mean variance of the training rows.
        """
        columns = ["fit", "lower", "upper"]
        return self._predictions(new, Interval(kind, level), (), columns, scheduler, reading)

    @documented
    def predict_table(
        self,
        new: Data,
        *,
        interval: defaults.IntervalKind | None = None,
        level: float = defaults.LEVEL,
        keep_columns: bool | Sequence[str] = (),
        scheduler: Scheduler = None,
        **reading: Unpack[ReadArguments],
    ) -> pl.DataFrame:
        """Predictions with the reason for each gap, and the inputs outside the training range."""
        asked = None if interval is None else Interval(interval, level)
        return self._predictions(new, asked, keep_columns, pl.all(), scheduler, reading)

    @documented
    def write_predictions(
        self,
        new: Data,
        path: StrPath,
        *,
        interval: defaults.IntervalKind | None = None,
        level: float = defaults.LEVEL,
        keep_columns: bool | Sequence[str] = (),
        scheduler: Scheduler = None,
        **reading: Unpack[ReadArguments],
    ) -> predictions.Written:
        """`predict_table`, written as CSV, Parquet or .xlsx, or to standard output for "-".

        `path` is the file; on a cluster, a new folder that gets a Parquet file per partition.
        """
        check_outputs([path], [*paths_of(new), *self._sources, self._file])
        asked = None if interval is None else Interval(interval, level)
        with opening(new, scheduler, reading, self._fit.provenance.options) as opener:
            table, make = rows_to_predict(self._fit, opener, new, asked, keep_columns)
            return predictions.write(table, make, path)

    @documented
    def residuals(
        self, data: Data, *, scheduler: Scheduler = None, **reading: Unpack[ReadArguments]
    ) -> Floats:
        """Actual less predicted, for each row of any table; NaN where either is absent.

        They are on the formula's scale, and are not weighted.
        """
        design = self._fit.design
        needed = (*design.terms.response.inputs, *design.inputs)
        with opening(data, scheduler, reading, self._fit.provenance.options) as opener:
            dataset = opener(data, self._columns, keep_blank=True)
            table = load_for([design], dataset, needed, observations=False)
            parts = table.map(partial(residuals_of, self._fit.portable), "Residuals")
            return np.concatenate(list(parts))

    def _predictions(
        self,
        new: Data,
        interval: Interval | None,
        keep: bool | Sequence[str],
        columns: Any,
        scheduler: Scheduler,
        reading: ReadArguments,
    ) -> pl.DataFrame:
        with opening(new, scheduler, reading, self._fit.provenance.options) as opener:
            table, make = rows_to_predict(self._fit, opener, new, interval, keep)
            frames = table.map(lambda batch: make(batch).select(columns), "Predicting")
            return Frame(pl.concat(frames, how="vertical_relaxed"))

    @documented
    def diagnose(
        self, train: Data, *, scheduler: Scheduler = None, **reading: Unpack[ReadArguments]
    ) -> Diagnosis:
        """Tests, VIF and findings."""
        from linmod.diagnostics.diagnosis import diagnose_data

        self._fit.require("diagnose", "diagnose")
        with opening(train, scheduler, reading, self._fit.provenance.options) as opener:
            return diagnose_data(self._fit, opener(train, self._columns))

    @documented
    def influence(
        self,
        train: Data,
        *,
        dfbetas: bool = False,
        scheduler: Scheduler = None,
        **reading: Unpack[ReadArguments],
    ) -> pl.DataFrame:
        """A row for each row of the training data, with nulls where the fit did not use it.

        `dfbetas` adds how far each row moves each coefficient, in standard errors.
        """
        from linmod.diagnostics.residuals import influence

        self._fit.require("influence", "influence")
        with opening(train, scheduler, reading, self._fit.provenance.options) as opener:
            return Frame(influence(self._fit, opener(train, self._columns), dfbetas))

    @property
    def within_r_squared(self) -> float | None:
        """With effects after |: the share that the terms explain of what those leave."""
        value = self._fit.within_r_squared
        return value if math.isfinite(value) else None

    def absorbed_effects(self) -> pl.DataFrame:
        """A row for each level of each effect after |, with its estimate.

        The first effect holds the intercept, and the first level of each other one is 0.
        """
        from linmod.estimators.absorbing import effect_list

        return Frame(effect_list(self._fit))

    def vcov(self) -> pl.DataFrame:
        """The coefficients' covariance: their names, and a column for each; nulls if aliased."""
        from linmod.inference.hypotheses import vcov

        return Frame(vcov(self._fit))

    @documented
    def test(self, *hypotheses: str, level: float = defaults.LEVEL) -> HypothesisTest:
        """Test hypotheses jointly. For one, also give its estimate and interval.

        `hypotheses` are equations in the names of coefficients, such as "Price + CompPrice = 0"
        or "-x / (2 * I(x^2)) = 40". One such as "Price < 0" is the claim of a one-sided test.
        """
        from linmod.inference.hypotheses import hypothesis_test

        return hypothesis_test(self._fit, hypotheses, level)

    def anova(self, type: Literal[1, 2, 3] = 1) -> Anova:
        """An F test for each term.

        `type` 1 tests each term after those before it; 2, after all that do not hold it; and 3,
        after all the others, with contrasts that sum to zero.
        """
        from linmod.inference.anova import anova

        return anova(self._fit, type)

    def drop1(self) -> Anova:
        """Partial F tests: each term dropped from the whole model."""
        from linmod.inference.anova import drop1

        return drop1(self._fit)

    @documented
    def means(
        self,
        factor: str,
        by: str | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        against: object = None,
        adjust: defaults.Adjustment | None = None,
        level: float = defaults.LEVEL,
    ) -> Means:
        """Adjusted means of a factor's levels, and their differences.

        `factor` is the one whose levels are compared. Other factors' levels weigh equally, and
        numbers stand at their means.

        `by` is a second factor, within each of whose levels the comparison is made.

        `against` is a level to compare each other one with, in place of all pairs.

        `adjust` is how the tests allow for their number: "tukey", or with against "dunnett", by
        default; or "holm", "bonferroni" or "none".
        """
        from linmod.inference.means import means

        smearing = self._fit.training.level_smearing
        return means(self._predictors, smearing, factor, by, level, at, against, adjust)

    @documented
    def slopes(
        self,
        data: Data,
        *,
        variables: str | Sequence[str] = (),
        by: str | None = None,
        at: Mapping[str, Any] | None = None,
        level: float = defaults.LEVEL,
        scheduler: Scheduler = None,
        **reading: Unpack[ReadArguments],
    ) -> Slopes:
        """Each variable's average effect, through its transforms and interactions.

        `data` has the rows to average over. Of the training table, only those of the fit count.

        `variables` are the ones to show; by default, all.

        `by` is a column, over the rows of each of whose values the effects are averaged apart.
        """
        from linmod.diagnostics.residuals import rows_to_average
        from linmod.inference.slopes import slopes

        predictors = self._predictors
        chosen = predictors.chosen([variables] if isinstance(variables, str) else variables)
        if not isinstance(by, str | None):
            raise LinmodError("by= takes one column. To cross two, join them in a new column.")
        with opening(data, scheduler, reading, self._fit.provenance.options) as opener:
            rows, notes = rows_to_average(self._fit, opener(data, self._fit.design.sources), by)
            found = slopes(predictors, chosen, rows, level, by, at)
        return replace(found, notes=(*notes, *found.notes))

    def importance(self) -> Importance:
        """Each term's part of R-squared, averaged over the orders in which terms could enter."""
        from linmod.inference.importance import importance

        return importance(self._fit)

    @documented
    def effects(
        self, *variables: str, at: Mapping[str, Any] | None = None, level: float = defaults.LEVEL
    ) -> Effects:
        """The prediction over each variable's range, with a confidence band. It has `plot()`.

        `variables` are the ones to show; by default, all.
        """
        from linmod.inference.effects import effects

        predictors = self._predictors
        return effects(predictors, predictors.chosen(variables), level, at)

    @property
    def _predictors(self) -> Predictors:
        from linmod.inference.predictors import Predictors

        training = self._fit.training
        return Predictors(self._fit, training.inputs, weighted_means=training.weighted_means)

    @documented
    def save(self, path: StrPath) -> None:
        """Write the model as JSON, for `linmod.load`."""
        from linmod.model_file import files

        check_outputs([path], self._sources)
        files.save(self._fit, path)

    def to_dict(self) -> dict[str, Any]:
        validation = {"validation": plain(self.validation)} if self.validation else {}
        return {**model_values(self._fit), **validation, **self._judgement_values()}

    def _blocks(self) -> list[Block]:
        folds = evaluation_view.validated(self.validation) if self.validation else []
        return [*view_of(self._fit).summary(), *folds, *self._judgement()]


@documented
def load(path: StrPath) -> Model:
    """Open a model that `save` wrote. It predicts bit for bit as it did.

    Examples
    --------
    >>> linmod.fit("Sales ~ Price", "examples/carseats.csv").save("model.json")
    >>> linmod.load("model.json").terms
    ['Price']
    """
    from linmod.model_file import files

    return Model(files.load(path), _file=os.path.abspath(path))
