"""Judging what is already there: any predictions, or several models side by side."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

from linmod import defaults
from linmod.api.model import Model
from linmod.api.opening import Scheduler, check_no_reading, opening
from linmod.api.parameters import documented
from linmod.api.selection import Selection
from linmod.design.subset import in_subset, marked
from linmod.errors import LinmodError, check_count
from linmod.evaluation import comparison, evaluation
from linmod.evaluation.comparison import Comparison
from linmod.evaluation.comparison_layout import TableLayout
from linmod.evaluation.evaluation import Score
from linmod.evaluation.fit import Fit
from linmod.evaluation.testing import Tested, load_test, score_together
from linmod.evaluation.verdicts import Standards
from linmod.frozen import replace
from linmod.io import ColumnRequest, Data, ReadArguments, Table, paths_of


@documented
def score(
    actual: Any,
    predicted: Any,
    *,
    data: Data = None,
    parameters: int | None = None,
    alpha: float = defaults.ALPHA,
    max_relative_rmse: float = defaults.MAX_RELATIVE_RMSE,
    scheduler: Scheduler = None,
    **reading: Unpack[ReadArguments],
) -> Score:
    """Judge any model's predictions: two sequences or, with `data`, two of its columns.

    Where the actual values are true or false, the predictions are judged as probabilities.

    Examples
    --------
    >>> linmod.score([1, 2, 3, 4], [2, 3, 4, 5]).rmse
    1.0
    """
    standards = Standards(alpha, max_relative_rmse)
    if parameters is not None:
        check_count("parameters", parameters, 0)
    if data is None:
        data, actual, predicted = {"actual": actual, "predicted": predicted}, "actual", "predicted"
    elif not (isinstance(actual, str) and isinstance(predicted, str)):
        raise LinmodError("With data, actual and predicted must be the names of its columns.")
    with opening(data, scheduler, reading) as opener:
        names = (actual, predicted)
        dataset = opener(data, names)
        table = in_subset(marked(dataset.load(dict.fromkeys(names, ColumnRequest())), dataset))
        return evaluation.score_table(table, *names, parameters, standards)


@documented
def compare(
    models: Sequence[Model | Selection] | Mapping[str, Model | Selection],
    test: Data = None,
    *,
    criteria: bool = True,
    keep: str | Sequence[str] | None = None,
    drop: str | Sequence[str] = (),
    order: str | Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    digits: int | None = None,
    stars: bool | Sequence[float] = True,
    beneath: defaults.Beneath = defaults.BENEATH,
    level: float = defaults.LEVEL,
    figures: str | Sequence[str] | None = None,
    note: str = "",
    caption: str = "",
    add_rows: Mapping[str, Sequence[object]] | None = None,
    standardized: bool = False,
    scheduler: Scheduler = None,
    **reading: Unpack[ReadArguments],
) -> Comparison:
    """Set models side by side, and test each against a neighbour that it is nested in.

    The result's to_latex, to_markdown, to_html and to_excel give a table for a paper. The options
    shape that table alone: to_dict has every coefficient, unrounded. With test rows, the errors are
    on those that every model can predict. Where responses differ, as y and log(y) do, errors are in
    the response's own units, and under `original_units` in to_dict.

    Nesting is told from the data, so y ~ region lies within y ~ town. For a loaded model, or one of
    255 columns or of as many as half its rows, it is told from the formulas and the inputs' means.
    After a search, the stars follow the p-values that allow for it. A model of `auto` lists only
    the coefficients that keep names.

    `keep`, `drop` and `order` name the coefficients to show, to leave out and to put first. A term
    stands for all its coefficients, and a * for any text.

    `rename` gives new names to coefficients, terms, responses and effects, as in {"x": "Price"}.

    `digits` is the number of decimals. By default a figure has four significant digits.

    `stars` is False for none, or their levels, such as [0.1, 0.05, 0.01].

    `beneath` is what stands under each estimate: "se", "t", "p", "interval" or "none".

    `figures` are the rows below the coefficients, from response, fixed_effects, weights, se, n,
    sigma, r_squared, adj_r_squared, within_r_squared, deviance, aic, bic, rmse, test_rmse,
    test_mae, test_r_squared, test_log_loss, test_auc and f_tests; and, only on request,
    f_statistic and r_squared_change.

    `note` is a sentence of your own for the table's foot.

    `caption` is the table's title.

    `add_rows` are rows of your own, as in {"Controls": ["No", "Yes"]}.

    `standardized` shows the coefficients in standard deviations.

    Examples
    --------
    >>> formulas = ["Sales ~ Price", "Sales ~ Price + ShelveLoc"]
    >>> models = [linmod.fit(formula, "examples/carseats.csv") for formula in formulas]
    >>> linmod.compare(models).f_tests[0].df
    2
    """
    if isinstance(models, list | tuple):
        models = {f"Model {number}": model for number, model in enumerate(models, 1)}
    given = models if isinstance(models, Mapping) else {}
    if not given or not all(isinstance(model, Model | Selection) for model in given.values()):
        raise LinmodError("compare takes a list or a dict of models from fit, select or auto.")
    fits = {str(name): model._fit for name, model in given.items()}
    layout = TableLayout(
        keep=_listed(keep),
        drop=_listed(drop),
        order=_listed(order),
        rename=rename or {},
        digits=digits,
        stars=defaults.STARS if stars is True else stars or (),
        beneath=beneath,
        level=level,
        figures=_listed(figures),
        note=note,
        caption=caption,
        add_rows={} if add_rows is None else add_rows,
        standardized=standardized,
    )
    if test is None:
        check_no_reading(scheduler, reading)
    if criteria:
        comparison.check_comparable(fits)
    tested = None if test is None else _score(list(given.values()), test, scheduler, reading)
    sources = [path for model in given.values() for path in (*model._sources, model._file)]
    sources += map(os.path.abspath, paths_of(test))
    return comparison.compare(fits, tested, criteria, layout, sources)


def _listed(names: Any) -> Any:
    """One name, or a column of them, as a list."""
    if isinstance(names, str):
        return [names]
    return list(names) if isinstance(names, Iterable) else names


def _score(
    models: Sequence[Model | Selection], test: Data, scheduler: Scheduler, reading: ReadArguments
) -> list[Tested]:
    """Each model reads the test rows as it read its own. Those that read alike share a table."""
    fits = [model._fit for model in models]
    names = {name for model in models for name in model._columns}
    tables: dict[int, Table] = {}
    # All are scored on the same rows, so a subset applies only where all were fitted on it.
    shared = len({fit.provenance.options.trained_subset for fit in fits}) == 1
    with opening(test, scheduler, reading) as opener:
        for index, fit in enumerate(fits):
            if index not in tables:
                alike = [index]
                for other in range(index + 1, len(fits)):
                    if all(_read_alike(fits[one], fits[other]) for one in alike):
                        alike.append(other)
                options = fit.provenance.options.updated(reading)
                options = options if shared else replace(options, trained_subset=None)
                own = replace(opener, options=options)
                table = load_test([fits[one] for one in alike], own(test, names))
                tables |= dict.fromkeys(alike, table)
        return score_together(fits, [tables[index] for index in range(len(fits))])


def _read_alike(one: Fit, other: Fit) -> bool:
    kinds = other.design.kinds
    same_kinds = all(kinds.get(name, kind) == kind for name, kind in one.design.kinds.items())
    same_kinds &= one.design.outcomes == other.design.outcomes
    return same_kinds and one.provenance.options == other.provenance.options
