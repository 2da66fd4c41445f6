"""What a model and a selection share: being judged on test rows, reported and exported."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Unpack

import polars as pl

from linmod import defaults
from linmod.api import forecasting
from linmod.api.opening import Opener, Scheduler, files_read, opening
from linmod.api.parameters import documented
from linmod.api.using import InUse
from linmod.errors import LinmodError
from linmod.evaluation.evaluation import (
    BesideFull,
    Evaluation,
    beside_full,
    evaluate,
    verdicts_without_test,
)
from linmod.evaluation.fit import Fit
from linmod.evaluation.testing import Tested, load_test, score_fit, score_together
from linmod.evaluation.verdicts import Standards, Verdict
from linmod.forecasting.backtest import Backtest
from linmod.frozen import frozen, replace
from linmod.io import Data, Dataset, ReadArguments, Table, paths_of
from linmod.io.writing import StrPath, check_outputs
from linmod.render import evaluation_view, forecast_view
from linmod.render.blocks import Block
from linmod.render.notes import notes_of
from linmod.result import plain
from linmod.selection.trace import Trace

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from linmod.render.figures import Plots

_OURS = {
    'coefficients["estimate"]': ("params", "coef_", "coef", "intercept_"),
    'coefficients["std_error"]': ("bse", "se"),
    'coefficients["t_value"]': ("tvalues",),
    'coefficients["p_value"]': ("pvalues",),
    'coefficients["name"]': ("feature_names_in_", "exog_names"),
    "vcov()": ("cov_params",),
    'test("a = b")': ("t_test", "f_test", "wald_test"),
    "confint()": ("conf_int",),
    "residuals(data)": ("resid", "resid_pearson"),
    "predict(data)": ("fittedvalues", "fitted", "fitted_values"),
    "predict_interval(new)": ("get_prediction",),
    "influence(data)": ("get_influence",),
    "evaluate(test)": ("score",),
    "r_squared": ("rsquared", "r2"),
    "adj_r_squared": ("rsquared_adj",),
    "f_statistic": ("fvalue",),
    "f_p_value": ("f_pvalue",),
    "log_likelihood": ("llf",),
    "n": ("nobs",),
    "df_residual": ("df_resid",),
    "sigma ** 2": ("scale", "mse_resid"),
    "summary()": ("summary2",),
}
HABITS = {habit: ours for ours, habits in _OURS.items() for habit in habits}


def no_attribute(owner: object, name: str, hint: str | None) -> AttributeError:
    message = f"{type(owner).__name__!r} object has no attribute {name!r}"
    if hint:
        return AttributeError(f"{message}. In linmod that is .{hint}")
    return AttributeError(message, name=name, obj=owner)


class Trial(NamedTuple):
    """A model's figures on test rows; after a search, with the full model's beside them."""

    tested: Tested
    beside_full: BesideFull | None = None
    backtest: Backtest | None = None


class Subject(NamedTuple):
    """What a report is of."""

    fit: Fit
    tested: Tested | None
    trace: Trace | None = None
    confirmed: Fit | None = None


def try_on(fit: Fit, full: Fit | None, test: Dataset | Table, by: str | None = None) -> Trial:
    def table(*fits: Fit) -> Table:
        return test if isinstance(test, Table) else load_test(fits, test, by)

    def trial(tested: Tested, rows: Table, beside: BesideFull | None = None) -> Trial:
        return Trial(tested, beside, forecasting.on_test_rows(fit, rows))

    if full is None:
        return trial(score_fit(fit, rows := table(fit), by), rows)
    try:
        both = table(fit, full)
        own, other = score_fit(fit, both, by), score_fit(full, both)
        shared = score_together([fit, full], [both] * 2) if own.skipped or other.skipped else None
    except LinmodError as error:
        # The chosen model may well do without the column that the full one stumbled on.
        alone = score_fit(fit, rows := table(fit), by)
        note = f"The full model was not tested: {error}"
        return trial(replace(alone, notes=(*alone.notes, note)), rows)
    return trial(own, both, beside_full(*(shared or (own, other))) if own.has_predictions else None)


@frozen(eq=False)
class Fitted(InUse):
    _fit: Fit
    _trial: Trial | None = None
    _standards: Standards = Standards()
    _sources: tuple[str, ...] = ()  # the data's files, which no output may overwrite
    _file: str = ""  # that it was loaded from

    @property
    def _full(self) -> Fit | None:
        return None

    @property
    def _columns(self) -> tuple[str, ...]:
        """Those that the data must have."""
        return (*self._fit.design.terms.response.sources, *self._fit.design.sources)

    @property
    def evaluation(self) -> Evaluation | None:
        """The evaluation on the fit's own `test` or `holdout` rows, if any."""
        return self._evaluation(self._trial, self._standards) if self._trial else None

    @property
    def backtest(self) -> Backtest | None:
        """The errors of forecasts by horizon, on test rows or from earlier origins."""
        return (self._trial and self._trial.backtest) or self._fit.backtest

    @property
    def verdicts(self) -> tuple[Verdict, ...]:
        """The checks of the model, each of which passes, fails or is unknown."""
        if evaluation := self.evaluation:
            return evaluation.verdicts
        return verdicts_without_test(self._fit, self._standards)

    @documented
    def evaluate(
        self,
        test: Data = None,
        *,
        by: str | None = None,
        alpha: float | None = None,
        max_relative_rmse: float | None = None,
        scheduler: Scheduler = None,
        **reading: Unpack[ReadArguments],
    ) -> Evaluation:
        """Compare the error on test rows with that on the training rows, and give verdicts.

        Without a table, it uses the fit's own test rows or holdout. Errors divide by the number of
        rows, on training rows too. They and the calibration slope are weighted where the rows have
        the model's weights; correlations and coverage never are. `relative_rmse` and `relative_mae`
        are divided by the mean size of the response. `mape` and `relative_bias` need a response of
        one sign, and `mape` one without zeros. For probabilities, `mse` is the Brier score.

        `by` is a column, or an expression such as "month(day)", to give the errors for each value.
        """
        standards = self._with_standards(alpha, max_relative_rmse)
        with opening(test, scheduler, reading, self._fit.provenance.options) as opener:
            return self._evaluation(self._opened(opener, None, test, by)[1], standards)

    @documented
    def plot(
        self,
        train: Data = None,
        *,
        test: Data = None,
        scheduler: Scheduler = None,
        **reading: Unpack[ReadArguments],
    ) -> Plots:
        """Draw the model's plots, and return them as Matplotlib figures by name.

        Each shows in a notebook, and opens with `.show()`. Without `train`, there are only those
        that need no training rows.
        """
        from linmod.api import plotting

        rows = test if train is None else train
        with opening(rows, scheduler, reading, self._fit.provenance.options) as opener:
            opened, trial = self._opened(opener, train, test)
            return plotting.figures(self._subject(trial), opened)

    @documented
    def forecast(
        self,
        horizon: int,
        future: Data = None,
        *,
        history: Data = None,
        level: float | None = defaults.LEVEL,
        scheduler: Scheduler = None,
        **reading: Unpack[ReadArguments],
    ) -> pl.DataFrame:
        """Forecast the next periods, as a frame of the time, any unit, `fit`, `lower` and `upper`.

        A lagged response is fed back, and logs, roots and differences are undone, so `fit` is a
        mean in the response's own units. The interval allows for the errors on the way and for
        those of the coefficients. It takes the future inputs as certain.

        A forecast starts where the training rows end, which is before any holdout. For a model of
        `auto`, a history must cover the periods since training. Corrections to earlier rows change
        the carried error but no coefficient; give the whole series for them to count in full.

        The fit's subset applies to a history too. A unit that lacks a future row gets no value, and
        a column `reason` says why. If a future input leaves its training range, `outside_range`
        names it. Closed weekdays are skipped, but closed hours are not.

        `level` is the share of cases that an interval should cover, or None for no interval.
        """
        return forecasting.Forecast.of(
            self._fit, horizon, future, history=history, level=level, scheduler=scheduler, **reading
        ).frame()

    @documented
    def plot_forecast(
        self,
        horizon: int,
        future: Data = None,
        *,
        history: Data = None,
        level: float | None = defaults.LEVEL,
        scheduler: Scheduler = None,
        **reading: Unpack[ReadArguments],
    ) -> Figure:
        """Draw the series in `history`, the fit, and the forecast with its band."""
        return forecasting.Forecast.of(
            self._fit, horizon, future, history=history, level=level, scheduler=scheduler, **reading
        ).figure()

    @documented
    def report(
        self,
        path: StrPath,
        train: Data = None,
        *,
        test: Data = None,
        by: str | None = None,
        alpha: float | None = None,
        max_relative_rmse: float | None = None,
        command: str | None = None,
        scheduler: Scheduler = None,
        **reading: Unpack[ReadArguments],
    ) -> None:
        """Write a report on the model, as one HTML file.

        Past 4,000 rows, its plots show the density of at most about 100,000, and the most extreme
        of all. It shows the effects of the 12 strongest variables.

        `train` is the table that the model was fitted on. Without it, the report leaves out the
        checks and plots of the training residuals.

        `by` is a column, or an expression such as "month(day)", to give the errors for each value.
        """
        from linmod.api import reporting

        paths = [*files_read(train, test)[0], *self._sources, self._file]
        check_outputs([path], [*paths_of(train), *paths_of(test), *self._sources, self._file])
        standards = self._with_standards(alpha, max_relative_rmse)
        rows = test if train is None else train
        with opening(rows, scheduler, reading, self._fit.provenance.options) as opener:
            opened, trial = self._opened(opener, train, test, by)
            evaluation = self._evaluation(trial, standards)
            reporting.write(path, self._subject(trial), evaluation, opened, command, paths)

    def to_sql(
        self,
        table: str | Sequence[str],
        dialect: Literal["sqlite", "duckdb", "postgres"] = "sqlite",
        *,
        keep_columns: str | Sequence[str] = (),
        parts: bool = False,
    ) -> str:
        """Write a SQL query that predicts each row of a table.

        It has the column `fit`, and `fit_original` where the response is a log or a root. Both are
        NULL where `predict` gives no value.

        SQLite's dates must be ISO text, and a duration is a time or a number of seconds. A model of
        local timestamps reads a zoned column in the session's zone. Labels match exactly, whatever
        the column's collation, and a logical column matches labels such as Yes and No. Integers are
        divided as floats. The model's own na values count as missing, and every other number is
        taken as it is.

        `table` is a name such as "sales" or "shop.sales", or a list of a name's parts.

        `dialect` is "sqlite", "duckdb" or "postgres".

        `keep_columns` are columns of the table to put beside the predictions, such as its key.

        `parts` adds the baseline and each term's part, as `explain` gives them.
        """
        from linmod.export import predictor, sql

        keep = [keep_columns] if isinstance(keep_columns, str) else keep_columns
        if not (isinstance(keep, list | tuple) and all(isinstance(name, str) for name in keep)):
            raise LinmodError('A query needs the names of its columns, as in keep_columns=["id"].')
        results = predictor.predictions(self._fit, parts=parts)
        return sql.query(results, table, dialect, keep, self._fit.provenance.headers)

    def to_excel(self, path: StrPath, *, parts: bool = False) -> None:
        """Write a workbook that predicts with live formulas.

        The sheet Predict has yellow cells for the inputs and a green one for the prediction, which
        is #N/A where there is none. The sheet Coefficients has the table and the model's notes.
        There are no macros, and a level such as =1+1 stays text.

        `path` is the file, whose name ends in .xlsx.

        `parts` adds the baseline and each term's part, as `explain` gives them.
        """
        from linmod.export import workbook

        check_outputs([path], [*self._sources, self._file])
        workbook.write(self._fit, path, notes_of(self._fit), parts=parts)

    def _with_standards(self, alpha: float | None, max_relative_rmse: float | None) -> Standards:
        given = {"alpha": alpha, "max_relative_rmse": max_relative_rmse}
        return replace(self._standards, **{k: v for k, v in given.items() if v is not None})

    def _subject(self, trial: Trial | None) -> Subject:
        return Subject(self._fit, trial.tested if trial else None)

    def _opened(
        self, opener: Opener, data: Data, test: Data, by: str | None = None
    ) -> tuple[Dataset | None, Trial | None]:
        """The training rows, if given; and the figures on the test rows, or else the fit's own."""
        if by is not None and test is None:
            raise LinmodError(
                "by= needs the test rows, which a model does not keep. Give them with it; for a "
                "holdout, keep the held-out rows in a table of their own."
            )
        train, held = opener.train_and_test(data, test, self._columns, self._columns)
        return train, try_on(self._fit, self._full, held, by) if held else self._trial

    def _evaluation(self, trial: Trial | None, standards: Standards) -> Evaluation:
        tested, beside, ahead = trial or (None, None, None)
        own = trial is self._trial
        record = evaluate(self._fit, tested, standards, held_out=own, backtest=ahead)
        return replace(record, beside_full=beside)

    def _judgement(self) -> list[Block]:
        """What follows the summary."""
        figures = evaluation_view.figures(self.evaluation) if self.evaluation else []
        figures = figures or forecast_view.backtest(self.backtest)
        return [
            *figures,
            *evaluation_view.verdicts([v for v in self.verdicts if not v._in_summary]),
        ]

    def _judgement_values(self) -> dict[str, Any]:
        evaluation = {"evaluation": self.evaluation} if self._trial else {}
        ahead = {"backtest": self.backtest} if self.backtest else {}
        return dict(plain({**evaluation, **ahead, "verdicts": self.verdicts}))
