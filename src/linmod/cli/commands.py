"""The commands: each calls the function of the same name, and prints its result."""

import json
import shlex
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

import linmod
from linmod.cli.options import Fitting, Judging, Output, Reading, grouped, option
from linmod.cli.progress import progress_bar
from linmod.errors import LinmodError, check_choice, counted, printable
from linmod.outputs import check_outputs

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Formula = Annotated[
    str, typer.Argument(metavar="FORMULA", help='Such as "y ~ a + b". A bare y means "y ~ .".')
]
Files = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="Files or globs, as one table; - for input.")
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A file that --save wrote.")]

_FORMATS = ("text", "markdown", "latex", "html")


@app.callback(invoke_without_command=True)
def _top(
    context: typer.Context,
    version: Annotated[bool, option("Print the version.", None, "--version")] = False,
) -> None:
    """Linear regression as analysts practise it: fit, judge, select, predict, report.

    Exit status: 0 done, 1 a verdict failed under --strict, 2 refused.
    """
    if version or not context.invoked_subcommand:
        print(f"linmod {linmod.__version__}" if version else context.get_help())
        raise typer.Exit


def _show(result: Any, output: Output, judging: Judging | None = None) -> None:
    check_choice("--format", output.format, _FORMATS)
    if output.json:
        print(json.dumps(result.to_dict(), indent=2, allow_nan=False))
    else:
        print(result if output.format == "text" else getattr(result, f"to_{output.format}")())
    if judging and judging.strict and any(one.status == "fail" for one in result.verdicts):
        raise typer.Exit(1)


def _train(
    function: str,
    formula: str,
    files: Sequence[str],
    options: tuple[Fitting, Judging, Output, Reading],
    **search: Any,
) -> None:
    from linmod.tables import paths_of

    fitting, judging, output, reading = options
    check_choice("--format", output.format, _FORMATS)
    check_outputs([fitting.save, fitting.report], paths_of([*files, *(fitting.test or ())]))
    if "-" in files and "-" in (fitting.test or ()):
        raise LinmodError("Standard input can be the training rows or the test rows, not both.")
    with progress_bar(), reading.arguments() as read:
        arguments = {**fitting.arguments(), **judging.arguments(), **search, **read}
        result = getattr(linmod, function)(formula, files, **arguments)
        if fitting.save:
            (result.model if function == "select" else result).save(fitting.save)
        if fitting.report:
            command = shlex.join(["linmod", *sys.argv[1:]])
            result.report(fitting.report, files, command=command, **read)
    _show(result, output, judging)


@app.command()
@grouped
def fit(
    formula: Formula,
    files: Files,
    fitting: Fitting,
    judging: Judging,
    output: Output,
    reading: Reading,
) -> None:
    """Fit a model, and print R's summary of it."""
    _train("fit", formula, files, (fitting, judging, output, reading))


@app.command()
@grouped
def select(
    formula: Formula,
    files: Files,
    *,
    method: Annotated[str, option("backward, forward, stepwise or best.", "NAME")] = "backward",
    by: Annotated[str | None, option("p, aic, bic or adjr2 (p; for best, bic).", "NAME")] = None,
    enter: Annotated[float, option("Add a term at p below this (0.05).", "P")] = 0.05,
    remove: Annotated[float, option("Remove a term at p from this up (0.10).", "P")] = 0.10,
    keep: Annotated[list[str] | None, option("Force terms in; repeatable.", "TERMS")] = None,
    confirm: Annotated[bool, option("Refit on the test rows.", None, "--confirm")] = False,
    verbose: Annotated[bool, option("Print each step's summary.", None, "--verbose")] = False,
    fitting: Fitting,
    judging: Judging,
    output: Output,
    reading: Reading,
) -> None:
    """Choose a model's terms, and judge the search in 10 folds."""
    _train(
        "select",
        formula,
        files,
        (fitting, judging, output, reading),
        method=method,
        by=by,
        enter=enter,
        remove=remove,
        keep=[term for terms in keep or () for term in _split_at_commas(terms)],
        confirm=confirm,
        verbose=verbose,
    )


def _split_at_commas(text: str) -> list[str]:
    """But not within brackets or backticks, so that poly(x, 2) stays whole."""
    parts, depth, quoting = [""], 0, False
    for letter in text:
        quoting ^= letter == "`"
        depth += 0 if quoting else (letter == "(") - (letter == ")")
        if letter == "," and not (depth or quoting):
            parts.append("")
        else:
            parts[-1] += letter
    return [part.strip() for part in parts]


@app.command()
@grouped
def evaluate(
    model: ModelFile, files: Files, judging: Judging, output: Output, reading: Reading
) -> None:
    """Judge a saved model on test rows."""
    with progress_bar(), reading.arguments() as read:
        result = linmod.load(model).evaluate(files, **judging.arguments(), **read)
    _show(result, output, judging)


@app.command()
@grouped
def predict(
    model: ModelFile,
    files: Files,
    *,
    out: Annotated[
        str, option("A .csv or .parquet file (else printed).", "FILE", "-o", "--output")
    ] = "-",
    interval: Annotated[str | None, option("prediction or confidence.", "KIND")] = None,
    level: Annotated[float, option("Of the interval (0.95).", "P")] = 0.95,
    keep_columns: Annotated[
        list[str] | None, option("Copy these columns, as in a,b; with no names, all.", "[NAMES]")
    ] = None,
    as_json: Annotated[bool, option("Print the columns as JSON.", None, "--json")] = False,
    reading: Reading,
) -> None:
    """Predict new rows: a row out for each row in."""
    loaded = linmod.load(model)
    check_outputs([out], [model])
    if as_json and out != "-":
        raise LinmodError("Give --json or -o, not both.")
    names = [name.strip("`") for given in keep_columns or () for name in _split_at_commas(given)]
    asked: dict[str, Any] = {
        "interval": interval,
        "level": level,
        "keep_columns": "*" in names or names,
    }
    with progress_bar(quiet=out == "-" and sys.stdout.isatty()), reading.arguments() as read:
        if as_json:
            table = loaded.predict_table(files, **asked, **read).fill_nan(None)
            print(json.dumps(table.to_dict(as_series=False), default=str))
            return
        written = loaded.write_predictions(files, out, **asked, **read)
    values, notes = loaded.to_dict(), []
    if "(" in values["response"]:
        notes.append(f"fit is on the scale of {values['response']}.")
    if interval == "prediction" and values["weights"]:
        notes.append(f"The intervals use each row's {values['weights']}, or 1 where it has none.")
    if written.without_value:
        notes.append(
            f"No value for {counted(written.without_value, 'row')}: see the column reason."
        )
    if written.outside_range:
        rows = counted(written.outside_range, "row")
        notes.append(f"Inputs lie outside the training range in {rows}: see outside_range.")
    for note in notes:
        print(printable(note), file=sys.stderr)


@app.command()
@grouped
def score(
    files: Files,
    *,
    actual: Annotated[str, option("The column of actual values.", "COLUMN")],
    predicted: Annotated[str, option("The column of predictions.", "COLUMN")],
    parameters: Annotated[
        int | None, option("Coefficients besides the intercept, to adjust R-squared.", "K")
    ] = None,
    judging: Judging,
    output: Output,
    reading: Reading,
) -> None:
    """Judge any model's predictions, from two columns of a file."""
    with progress_bar(), reading.arguments() as read:
        result = linmod.score(
            actual, predicted, data=files, parameters=parameters, **judging.arguments(), **read
        )
    _show(result, output, judging)


@app.command()
@grouped
def diagnose(model: ModelFile, files: Files, output: Output, reading: Reading) -> None:
    """Check a saved model's assumptions on its training rows."""
    with progress_bar(), reading.arguments() as read:
        result = linmod.load(model).diagnose(files, **read)
    _show(result, output)


@app.command()
@grouped
def compare(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help="Saved models.")],
    *,
    test: Annotated[list[str] | None, option("Also judge them on this file.", "FILE")] = None,
    no_criteria: Annotated[
        bool, option("Do without AIC, BIC and F tests.", None, "--no-criteria")
    ] = False,
    output: Output,
    reading: Reading,
) -> None:
    """Show saved models side by side."""
    short = [path.replace("\\", "/").rpartition("/")[2].removesuffix(".json") for path in models]
    names = (
        short if len(set(short)) == len(short) else [f"{at}: {p}" for at, p in enumerate(models, 1)]
    )
    loaded = {name: linmod.load(path) for name, path in zip(names, models, strict=True)}
    with progress_bar(), reading.arguments() as read:
        result = linmod.compare(loaded, test, criteria=not no_criteria, **read)
    _show(result, output)


@app.command()
@grouped
def describe(files: Files, output: Output, reading: Reading) -> None:
    """Show what linmod reads in a file, a line per column."""
    with progress_bar(), reading.arguments() as read:
        result = linmod.describe(files, **read)
    _show(result, output)
