"""The model that users hold."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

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
from linmod.frozen import frozen, replace
from linmod.inference.coefficients import Coefficient, coefficient_columns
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


@frozen(eq=False)
class Model(Fitted):
    """A fitted model, as `fit` and `load` return it.

    It holds no reference to its data, and never changes. Every answer uses the model's own kind of
    standard errors. A figure that is undefined for the model is None.
    """

    if not TYPE_CHECKING:  # so that a type checker still rejects these names

        def __getattr__(self, name):
            raise no_attribute(self, name, HABITS.get(name))

    def summary(self) -> Self:
        """Return the model itself, which prints as R's summary does."""
        return self

    @property
    def validation(self) -> Validation | None:
        """The cross-validated error, if `fit` was given folds."""
        found = validation_with_doubt(self._fit, self._standards)
        return found if found and found.n and not found.searched else None

    @property
    def formula(self) -> str:
        """The formula, with `.` written out."""
        return self._fit.formula

    @property
    def terms(self) -> list[str]:
        """The formula's terms."""
        return list(self._fit.design.terms.labels)

    @property
    def coefficients(self) -> pl.DataFrame:
        """A frame of the estimates, with their standard errors, p-values and 95% intervals.

        Its columns are name, term, estimate, std_error, t_value, p_value, conf_low, conf_high and
        standardized. An aliased coefficient has nulls. The standardized one is the estimate times
        its column's standard deviation over the response's; with interactions, it is the
        coefficient that standardised inputs would have. It needs an intercept.
        """
        return self._coefficients(defaults.LEVEL)

    @property
    def n(self) -> int:
        """The number of rows used."""
        return self._fit.n

    @property
    def df_residual(self) -> int:
        """The residual degrees of freedom."""
        return self._fit.df_residual

    @property
    def sigma(self) -> float | None:
        """The residual standard error."""
        return _defined(self._fit.residual_error)

    @property
    def deviance(self) -> float | None:
        """The deviance, or residual sum of squares."""
        return _defined(self._fit.deviance)

    @property
    def dispersion(self) -> float | None:
        """The multiple of the family's variance, or sigma squared."""
        return _defined(self._fit.sigma**2)

    @property
    def r_squared(self) -> float | None:
        """R-squared, including any fixed effects."""
        return _defined(self._fit.r_squared)

    @property
    def adj_r_squared(self) -> float | None:
        """Adjusted R-squared."""
        return _defined(self._fit.adj_r_squared)

    @property
    def f_statistic(self) -> float | None:
        """The F statistic of all the slopes."""
        return _defined(self._fit.overall.statistic)

    @property
    def f_p_value(self) -> float | None:
        """The F statistic's p-value."""
        return _defined(self._fit.overall.p_value)

    @property
    def log_likelihood(self) -> float | None:
        """The log likelihood."""
        return _defined(self._fit.log_likelihood)

    @property
    def aic(self) -> float | None:
        """Akaike's information criterion."""
        return _defined(self._fit.aic)

    @property
    def bic(self) -> float | None:
        """The Bayesian information criterion."""
        return _defined(self._fit.bic)

    @property
    def notes(self) -> list[str]:
        """Sentences on what was dropped or aliased."""
        return notes_of(self._fit)

    @documented
    def confint(self, level: float = defaults.LEVEL) -> pl.DataFrame:
        """Give the coefficients' confidence intervals."""
        self._fit.require("tests", "confint")
        return self._coefficients(level).select("name", "estimate", "conf_low", "conf_high")

    def _coefficients(self, level: float) -> pl.DataFrame:
        names, terms, figures = coefficient_columns(self._fit, level)
        numbers = [[x if math.isfinite(x) else None for x in row] for row in figures.tolist()]
        name, term, *others = (one.name for one in fields(Coefficient))
        labels = [pl.Series(name, names, pl.String), pl.Series(term, terms, pl.String)]
        pairs = zip(others, numbers, strict=True)
        return Frame([*labels, *(pl.Series(*pair, pl.Float64) for pair in pairs)])

    @documented
    def predict(
        self, new: Data, *, scheduler: Scheduler = None, **reading: Unpack[ReadArguments]
    ) -> Floats:
        """Predict each row, as a NumPy array with NaN where there is no prediction.

        Predictions are on the formula's scale. A family gives the mean or the probability, and
        `auto` the response's own units. `predict_table` says why a row has none.

        Columns match by name, and equal rows get equal values to the last bit. In a dict, a single
        value stands for every row.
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
        """Predict each row with an interval, as a frame of `fit`, `lower` and `upper`.

        A prediction interval goes by the new row's weight, and a row without one gets the mean
        variance of the training rows. After a search it is never narrower than the validated error
        implies, or without folds than the full model's.

        Under a penalty or `auto`, it comes from the out-of-fold errors and assumes no distribution.
        It widens with the prediction where those errors do, and stops at zero for a response that
        was never negative. For a Poisson or gamma model it is that of a negative binomial count or
        a gamma amount with the model's mean and variance. With fixed effects it is exact for one
        effect or a balanced panel, and otherwise takes the effects' errors as unrelated.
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
        """Predict each row, and say which rows have no prediction or an unusual input.

        The frame has `fit`, any `lower` and `upper`, and for a log or root response the same in its
        own units, as `fit_original` and so on. `reason` says why a row has no value: a missing
        input, a code such as -999, an unseen level, a transform that is not finite, or a
        combination that training could not estimate. `outside_range` names the inputs beyond their
        training range. `stand_in` names those for which something stood in, in models that can do
        that.

        Kept columns come first, and those of a text file are copied as text. One whose name is
        taken gets input_ before it.
        """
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
        """Write `predict_table` to a CSV, Parquet or .xlsx file.

        The path "-" is standard output. In CSV, text that a spreadsheet would run as a formula gets
        a ' before it.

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
        """Give actual less predicted for each row of any table.

        They are on the formula's scale, are not weighted, and are NaN where either value is absent.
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
        """Check the model's assumptions, and list the faults that matter.

        To be a finding, a fault must be significant at 0.01 and large enough to matter. The worst
        comes first. With weights, each residual is multiplied by the root of its weight. Robust
        errors silence the finding of unequal variance. Clustered errors also silence that of
        autocorrelation, unless neighbours in different clusters are alike too; so do HAC errors,
        unless the residuals are close to a random walk.

        In `vif`, `gvif` is what car::vif gives. `adjusted` is that figure per column and against
        unrelated terms only, so that x is not blamed for resembling I(x^2) or x:z. With no
        intercept any two positive columns are alike, so VIF makes no finding. Durbin-Watson's
        p-value is for positive autocorrelation, as in lmtest::dwtest.
        """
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
        """Give each training row's residual, leverage and Cook's distance.

        The frame has row, fitted, residual, leverage, standardized, studentized and cooks_distance,
        with nulls where the fit did not use the row. Rows are numbered as in their file, header
        included, and those of a data frame from 1.

        `dfbetas` adds how far each row moves each coefficient, in standard errors.
        """
        from linmod.diagnostics.residuals import influence

        self._fit.require("influence", "influence")
        with opening(train, scheduler, reading, self._fit.provenance.options) as opener:
            return Frame(influence(self._fit, opener(train, self._columns), dfbetas))

    @property
    def within_r_squared(self) -> float | None:
        """R-squared within the fixed effects."""
        return _defined(self._fit.within_r_squared)

    def absorbed_effects(self) -> pl.DataFrame:
        """List the fixed effects, as a frame of `effect`, `level` and `estimate`.

        The first effect holds the intercept, and the first level of each other one is 0.
        """
        from linmod.estimators.absorbing import effect_list

        return Frame(effect_list(self._fit))

    def vcov(self) -> pl.DataFrame:
        """Give the coefficients' covariance matrix, as a frame.

        It has their names in `name`, and a column for each, with nulls where one is aliased.
        """
        from linmod.inference.hypotheses import vcov

        return Frame(vcov(self._fit))

    @documented
    def test(self, *hypotheses: str, level: float = defaults.LEVEL) -> HypothesisTest:
        """Test hypotheses on the coefficients jointly, by an F test.

        A single one also gets the estimate of its left side less its right, with an interval. An
        equation may use numbers, + - * / ^, brackets, exp, log and sqrt; one that is not linear
        goes by the delta method. "a = b = c" is two hypotheses, and "a" means "a = 0". Where two
        names could be read at one place the longer wins, and backticks settle any doubt. A
        hypothesis that follows from earlier ones is counted once.

        `hypotheses` are equations in the names of coefficients, such as "Price + CompPrice = 0"
        or "-x / (2 * I(x^2)) = 40". One such as "Price < 0" is the claim of a one-sided test.
        """
        from linmod.inference.hypotheses import hypothesis_test

        return hypothesis_test(self._fit, hypotheses, level)

    def anova(self, type: Literal[1, 2, 3] = 1) -> Anova:
        """Test each term, in an analysis of variance.

        Types 2 and 3 are those of car::Anova, whatever coding the model has. Type 3 tests a term
        that interacts with a number where that number is 0, and has no test of main effects whose
        interaction has an empty cell. With robust errors F is Wald's, and the sums of squares stay
        the ordinary ones. `partial_eta_squared` is a term's sum of squares over that plus the
        residual one. `aliased` lists the terms that are wholly aliased.

        `type` 1 tests each term after those before it; 2, after all that do not hold it; and 3,
        after all the others, with contrasts that sum to zero.
        """
        from linmod.inference.anova import anova

        return anova(self._fit, type)

    def drop1(self) -> Anova:
        """Test dropping each term from the whole model."""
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
        """Give the adjusted mean at each level of a factor, and compare the levels.

        For a log response, each mean is also given in original units, smeared by its own level's
        residuals, and each pair as the `ratio` of the geometric means. A mean that would average
        over an empty cell is undefined, as with a factor that is nested in another. In x + I(x >
        3), the condition follows x unless you ask for its means. With Holm's p-values, the
        intervals are Bonferroni's. Above 20,000 pairs, none is computed.

        `factor` is the one whose levels are compared. Other factors' levels weigh equally, and
        numbers stand at their means.

        `by` is a second factor, within each of whose levels the comparison is made.

        `against` is a level to compare each other one with, in place of all pairs.

        `adjust` is how the tests allow for their number: "tukey", or with against "dunnett", by
        default; or "holm", "bonferroni" or "none".
        """
        from linmod.inference.means import means

        return means(self._predictors, factor, by, level, at, against, adjust)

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
        """Give each variable's average marginal effect, through its curves and interactions.

        For a number this is the change in the prediction per unit, which is a day for a date and a
        second for a timestamp. For a factor it is the change from the baseline, with every row set
        to each level in turn. Rows count equally, or by their sampling weights.

        Derivatives are numerical, and at a kink the two sides are averaged. A variable has no slope
        if it moves the prediction only in steps, or if its slope is infinite in some row.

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
        """Share R-squared out among the terms.

        A term's part is what it adds, averaged over the orders in which the terms could enter (the
        LMG measure). With fixed effects, the within R-squared is shared out. The answer is exact up
        to 20 terms, or fewer if many are wide factors. Above that, up to 2,000 orders are sampled
        with a fixed seed: `exact` is then False, and each part has a `std_error`.
        """
        from linmod.inference.importance import importance

        return importance(self._fit)

    @documented
    def effects(
        self, *variables: str, at: Mapping[str, Any] | None = None, level: float = defaults.LEVEL
    ) -> Effects:
        """Give the prediction over each variable's range, with a confidence band and a `plot()`.

        A variable in an interaction gets a curve for each value of its first partner: the six
        commonest levels of a factor, or a number's mean and one standard deviation to each side.
        Other variables that interactions tie to it stand at their means, with levels weighted by
        their shares of the rows, and all remaining terms at their training averages. In `points`, a
        date counts days since 1970 and a timestamp seconds.

        `variables` are the ones to show; by default, all.
        """
        from linmod.inference.effects import effects

        predictors = self._predictors
        return effects(predictors, predictors.chosen(variables), level, at)

    @property
    def _predictors(self) -> Predictors:
        from linmod.inference.predictors import Predictors

        return Predictors(self._fit, self._fit.training)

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
