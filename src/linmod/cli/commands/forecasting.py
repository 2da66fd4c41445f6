"""The command `forecast`."""

import linmod
from linmod import defaults
from linmod.cli.commands.predicting import tell
from linmod.cli.parser import Command, Group, Options, Parser


def _level(text: str) -> float | None:
    return None if text.lower() == "none" else float(text)


def _flags(parser: Parser) -> None:
    add, files = Group(parser, "forecast").add, {"nargs": "+", "action": "extend"}
    add("--horizon", "N", "how many periods", type=int, required=True)
    add("--future", "FILE", "the other inputs in those periods", **files)
    add("--history", "FILE", "start after these rows of the series", **files)
    add("--level", "P", f"the intervals' coverage ({defaults.LEVEL}), or none", type=_level)
    add("-o --output", "FILE", "write CSV, Parquet or .xlsx here, and not to standard output")
    add("--plot", "FILE", "draw it after the history, as .png, .svg or .pdf")


def _forecast(options: Options, typed: str) -> None:
    from linmod.api import forecasting
    from linmod.io import paths_of
    from linmod.io.writing import check_outputs

    path, output, plot = options.pop("model"), options.pop("output", "-"), options.pop("plot", None)
    if options.pop("json", False):
        raise linmod.LinmodError("forecast writes a table of rows. Leave out --json.")
    read = paths_of([*options.get("future", ()), *options.get("history", ())] or None)
    check_outputs([output, plot], [path, *read])
    model = linmod.load(path)
    frame = model.forecast(**options)
    if plot is not None:
        from linmod.render.figures import write

        write(model.plot_forecast(**options), plot)
    tell(forecasting.write(frame, output))


FORECAST = Command(
    "forecast",
    "Forecast the next periods of a series, with intervals.",
    "MODEL",
    (_flags,),
    _forecast,
    has_formats=False,
)
