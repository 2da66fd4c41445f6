"""The model that users hold."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np
import polars as pl

from linmod import defaults
from linmod.api import predicting
from linmod.api.exporting import Exports
from linmod.api.habits import HABITS, no_attribute
from linmod.api.judged import Trial
from linmod.api.opening import Scheduler, opening
from linmod.api.parameters import documented
from linmod.api.questions import Questions
from linmod.arrays import Floats
from linmod.design import load_for
from linmod.estimators.prediction import Interval, residuals_of
from linmod.evaluation.verdicts import validation_with_doubt
from linmod.export import predictions
from linmod.inference.coefficients import Coefficient, coefficients
from linmod.io import Data, ReadArguments, paths_of
from linmod.io.writing import StrPath, check_outputs
from linmod.render import model_view, validation_view
from linmod.render.blocks import Block
from linmod.render.notes import notes_of
from linmod.render.values import model_values
from linmod.resampling.validation import Validation
from linmod.result import plain

if TYPE_CHECKING:
    from linmod.api.reporting import Subject
    from linmod.diagnostics.diagnosis import Diagnosis


def _defined(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


@dataclass(frozen=True, eq=False)
class Model(Questions, Exports):
    """A fitted linear model. It holds no reference to its data, and never changes."""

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
        return _defined(self._fit.sigma)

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
        self._fit.require(self._fit.has_inference, "confint")
        return self._coefficients(level).select("name", "estimate", "conf_low", "conf_high")

    def _coefficients(self, level: float) -> pl.DataFrame:
        kinds = Coefficient.__annotations__.items()
        schema = {name: pl.String if kind is str else pl.Float64 for name, kind in kinds}
        return pl.DataFrame(plain(coefficients(self._fit, level)), schema=schema)

    @documented
    def predict(
        self, new: Data, *, scheduler: Scheduler = None, **reading: Unpack[ReadArguments]
    ) -> Floats:
        """An entry per row, on the formula's scale; NaN where `predict_table` gives a reason.

        A model of `auto` always answers in the response's own units.
        """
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
        """`predict_table`, streamed to CSV or Parquet, or as CSV to standard output for "-".

        `path` is the file; on a cluster, a new folder that gets a Parquet file per partition.
        """
        check_outputs([path], [*paths_of(new), *self._sources, self._file])
        asked = None if interval is None else Interval(interval, level)
        with opening(new, scheduler, reading, self._fit.provenance.options) as opener:
            table, make = predicting.prepared(self._fit, opener, new, asked, keep_columns)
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
            table, make = predicting.prepared(self._fit, opener, new, interval, keep)
            frames = table.map(lambda batch: make(batch).select(columns), "Predicting")
            return pl.concat(frames, how="vertical_relaxed")

    @documented
    def diagnose(
        self, train: Data, *, scheduler: Scheduler = None, **reading: Unpack[ReadArguments]
    ) -> Diagnosis:
        """Tests, VIF and findings."""
        from linmod.diagnostics.diagnosis import diagnose_data

        self._fit.require(self._fit.has_sums_of_squares, "diagnose")
        with opening(train, scheduler, reading, self._fit.provenance.options) as opener:
            return diagnose_data(self._fit, opener(train, self._columns))

    @documented
    def influence(
        self, train: Data, *, scheduler: Scheduler = None, **reading: Unpack[ReadArguments]
    ) -> pl.DataFrame:
        """A row for each row of the training data, with nulls where the fit did not use it."""
        from linmod.diagnostics.influence import influence

        self._fit.require(self._fit.has_sums_of_squares, "influence")
        with opening(train, scheduler, reading, self._fit.provenance.options) as opener:
            return influence(self._fit, opener(train, self._columns))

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
        folds = validation_view.errors(self.validation) if self.validation else []
        return [*model_view.summary(self._fit), *folds, *self._judgement()]

    def _subject(self, trial: Trial | None) -> Subject:
        from linmod.api.reporting import Subject

        return Subject(self._fit, trial.tested if trial else None)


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
