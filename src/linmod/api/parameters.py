"""What each public parameter means, said once. `help` and docs/reference.md show it."""

import functools
import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from linmod.io import ReadArguments
from linmod.result import refusing_unknown

F = TypeVar("F", bound=Callable[..., Any])

MEANINGS = {
    "formula": 'The model in R\'s language, such as "y ~ a + log(b)". A dot stands for all the '
    'other columns, and a bare "y" for "y ~ .".',
    "data": "The table: a path, a glob, a folder or a list of those; a SQLite or DuckDB file, or a "
    "postgresql:// URL; a pandas, Polars, Arrow or Dask table; or a dict of columns.",
    "train": "The table that the model was fitted on.",
    "new": "The table of rows to predict.",
    "test": "A table of other rows to judge the model on.",
    "holdout": "In place of test, the share of the rows to set aside, such as 0.3. With time, "
    "a whole number such as 12 counts the last periods.",
    "folds": 'How to cross-validate: a count of folds, "loo" to leave one row out, or a column '
    "whose values are the folds.",
    "seed": "Fixes which rows fall into the holdout and into each fold.",
    "weights": "A column of precision weights. A row of weight 0 is dropped.",
    "se": 'The standard errors: "classical"; "HC0" to "HC3" to allow for unequal variance; or '
    '"HAC" to allow for autocorrelation too, which needs time.',
    "lags": "How many steps of time HAC errors look back. For T periods the default is "
    "4 (T / 100)^(2/9), rounded down.",
    "cluster": "A column whose values mark rows that may be correlated, or a list of two. The "
    "standard errors then allow for that.",
    "unit": "A column that names the patient, firm or the like that a row is of. A unit's rows "
    "stay on one side of every split. cluster implies it.",
    "time": "A column of dates or numbers that orders the rows, for forecasts, lags and HAC. "
    "A fold is then predicted from earlier rows alone, and a holdout is the last share.",
    "missing": '"drop", the default, leaves out a row that lacks a used value. "indicate" keeps '
    "it, and adds a level or an indicator for the missing value.",
    "lump": "Pool every factor's levels that have fewer rows than this.",
    "alpha": "The level of the tests behind the verdicts.",
    "max_relative_rmse": "The largest acceptable RMSE, as a share of the response's mean size.",
    "family": 'The response\'s distribution, where least squares does not suit it: "binomial" for '
    'yes or no, "poisson" for counts and for amounts with zeros, or "gamma" for positive amounts.',
    "loss": '"huber" gives less weight to the rows that lie far from the fit.',
    "penalty": "Shrinks the coefficients of the standardised columns: the larger, the more. There "
    "are then no p-values.",
    "l1_ratio": "The lasso's share of the penalty, from 0 for ridge to 1 for the lasso. The method "
    "elastic_net has 0.5 by default.",
    "penalties": "The penalties to choose among. By default, up to 100 that suit the data.",
    "method": '"backward", "forward", "stepwise", or "best" for an exact search of all subsets; or '
    '"lasso", "ridge" or "elastic_net".',
    "by": 'What a search goes by: "p", "aic", "bic" or "adjr2". The default is "p", and for best '
    'subsets "bic". Under a penalty, "1se" takes the largest penalty within one standard error '
    "of the best.",
    "enter": "A search by p adds a term whose p-value is below this.",
    "remove": "A search by p removes a term whose p-value is this or more.",
    "keep": "Terms that stay in the model, with their main effects. Under a penalty, "
    "they are not penalised.",
    "all_sizes": "Whether best subsets lists the best of each size, or seeks only the best of all, "
    "which is far quicker. By default it lists them up to 40 terms.",
    "confirm": "Refit the chosen terms on the test rows, where their p-values hold.",
    "details": "Print every row and figure. Otherwise long lists are cut.",
    "verbose": "As details, and also keep and print the whole summary before each step.",
    "actual": "The actual values: a sequence, or a column of data.",
    "predicted": "The predictions: a sequence, or a column of data.",
    "parameters": "The count of coefficients besides the intercept, for adjusted R-squared.",
    "models": "A list of models, or a dict that names them.",
    "criteria": "False leaves out AIC, BIC and F, so that rows and responses may differ.",
    "path": "The file's path.",
    "kind": 'A "prediction" interval for a new value, or a "confidence" interval for its mean.',
    "interval": 'Add the ends of a "prediction" or a "confidence" interval.',
    "at": 'Values to hold some variables at, such as {"age": 50}. A list of values gives '
    "an answer at each.",
    "horizon": "How many periods to forecast.",
    "future": "The other inputs in those periods, by time and any unit. Without a time, it has a "
    "row for each period in order, or one row for all.",
    "history": "Rows of the series to start after, in place of the end of the training rows.",
    "level": "The share of cases that an interval should cover.",
    "keep_columns": "Columns of the new rows to copy beside the predictions, or True for all.",
    "command": "What the report shows as the way to make the model again.",
    "scheduler": "The address of a Dask scheduler, or a Client, to run on a cluster.",
    "na": 'More spellings of a missing value, such as ["-999", "pending"].',
    "default_na": "False keeps NA, NULL and the like as labels.",
    "flags": 'Letters that only flag a figure, as in "12.3 p", and are read past.',
    "exact_labels": "True keeps labels apart that differ only in case or spaces.",
    "decimal": 'The decimal mark, "." or ",", where a file does not show it.',
    "sep": "The separator of a text file. A space stands for any run of blanks.",
    "encoding": 'The encoding of a text file, such as "cp1250".',
    "not_na": 'Numbers to keep though they look like a code for missing, such as -999; or "all".',
    "date_format": 'How dates are written: "dmy", "mdy", "ymd", or a pattern such as "%Y%m%d", '
    '"%Y%q" for quarters or "%G-W%V" for weeks.',
    "century": "Two-digit years lie in the hundred years from this one, such as 1930.",
    "serial_dates": "Columns whose numbers are a spreadsheet's serial numbers for dates.",
    "sheet": "A workbook's sheet, by name or by number from 1.",
    "table": "The table or view to read from a database.",
    "query": "In place of table, a query whose result is the table.",
    "subset": 'A condition that a row must meet, such as "age > 40". A model keeps its own, for '
    "the rows that it is judged on.",
    "sampling_weights": "In place of weights, a column of how many cases each row stands for. They "
    "bring robust errors and weighted averages.",
    "label": "A column that names the rows in findings and plots. By default, a table's row names.",
    "header": "The row that holds the column names, as an editor counts; False if none does.",
    "rows": "The first and last row of data, as an editor counts, such as [4, 23]. A last row "
    "of None reads to the end.",
}


def documented(function: F) -> F:
    """Lists the parameters in the docstring, above its examples, and refuses any other.

    A parameter that means something else here is explained in the docstring's own words, in a
    paragraph that starts with its name in backticks.
    """
    text = inspect.cleandoc(function.__doc__ or "")
    names = list(inspect.signature(function).parameters)
    if "reading" in names:
        names = [*names[:-1], *ReadArguments.__annotations__]
    lines = ["Parameters", "----------"]
    for name in names:
        if name in MEANINGS and f"\n\n`{name}`" not in text:
            lines += [name, _wrapped(MEANINGS[name])]
    opening, title, examples = text.partition("\n\nExamples\n")
    function.__doc__ = f"{opening}\n\n" + "\n".join(lines) + title + examples
    return refusing_unknown(function, names)


@functools.cache
def _wrapped(meaning: str) -> str:
    return textwrap.indent(textwrap.fill(meaning, 84), "    ")
