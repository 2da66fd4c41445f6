"""The groups of options that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from linmod.errors import LinmodError, check_count, import_extra, quoted


def option(text: str, metavar: str | None = None, *names: str) -> Any:
    return Option(*names, help=text, metavar=metavar, show_default=False)


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Lets a command take a dataclass of options, which Typer sees as its fields."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: one.annotation
        for name, one in parameters.items()
        if dataclasses.is_dataclass(one.annotation)
    }
    flat = [one for name, one in parameters.items() if name not in groups]
    flat += [
        one for group in groups.values() for one in inspect.signature(group).parameters.values()
    ]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(
                **{one.name: values.pop(one.name) for one in dataclasses.fields(group)}
            )
        command(**values)

    signature = inspect.Signature([one.replace(kind=one.KEYWORD_ONLY) for one in flat])
    vars(run)["__signature__"] = signature
    run.__annotations__ = {one.name: one.annotation for one in flat}
    return run


@dataclass
class Reading:
    na: Annotated[list[str] | None, option("Also read this as missing; repeatable.", "TEXT")] = None
    no_default_na: Annotated[
        bool, option("Keep NA, NULL and the like as labels.", None, "--no-default-na")
    ] = False
    decimal: Annotated[str | None, option("The decimal mark: . or ,", "MARK")] = None
    sep: Annotated[str | None, option("The separator, such as ; or tab.", "CHAR")] = None
    encoding: Annotated[str | None, option("The text's encoding, such as cp1252.", "NAME")] = None
    date_format: Annotated[str | None, option("Such as %d/%m/%Y.", "FORMAT")] = None
    sheet: Annotated[str | None, option("A workbook's sheet, by name or number.", "NAME")] = None
    scheduler: Annotated[str | None, option("Run on this Dask scheduler.", "ADDRESS")] = None
    workers: Annotated[int | None, option("Run on a local Dask cluster of N workers.", "N")] = None

    @contextmanager
    def arguments(self) -> Iterator[dict[str, Any]]:
        given = dict(vars(self))
        given["default_na"] = False if given.pop("no_default_na") else None
        if given.pop("workers") is None:
            yield given
            return
        check_count("--workers", self.workers, 1)
        if self.scheduler:
            raise LinmodError("Give --scheduler or --workers, not both.")
        import_extra("distributed", "dask", "Running on a cluster")
        from linmod.passes.cluster import local_cluster

        with local_cluster(self.workers or 1) as client:
            yield {**given, "scheduler": client}


@dataclass
class Output:
    json: Annotated[bool, option("Print the result as JSON.", None, "--json")] = False
    format: Annotated[str, option("text, markdown, latex or html.", "NAME")] = "text"


@dataclass
class Judging:
    alpha: Annotated[float, option("The level of the verdicts' tests (0.05).", "P")] = 0.05
    max_relative_rmse: Annotated[str, option("The acceptable error (40%).", "PERCENT")] = "40%"
    strict: Annotated[bool, option("Exit 1 if a verdict fails.", None, "--strict")] = False

    def arguments(self) -> dict[str, Any]:
        text = self.max_relative_rmse.strip()
        try:
            limit = float(text.removesuffix("%"))
        except ValueError:
            raise LinmodError(
                f"--max-relative-rmse must be like 40% or 0.4, not {quoted(text)}."
            ) from None
        is_percent = text.endswith("%") or limit > 1
        return {"alpha": self.alpha, "max_relative_rmse": limit / 100 if is_percent else limit}


@dataclass
class Fitting:
    test: Annotated[list[str] | None, option("Judge the model on this file.", "FILE")] = None
    holdout: Annotated[
        float | None, option("Or on this share of the rows, such as 0.3.", "SHARE")
    ] = None
    folds: Annotated[
        str | None, option("Cross-validate: a count, loo, a column or none.", "FOLDS")
    ] = None
    seed: Annotated[int, option("For the holdout and the folds (0).", "N")] = 0
    weights: Annotated[str | None, option("A column of precision weights.", "COLUMN")] = None
    se: Annotated[str, option("classical, or HC0 to HC3.", "KIND")] = "classical"
    cluster: Annotated[str | None, option("Cluster the errors by this column.", "COLUMN")] = None
    missing: Annotated[str, option("drop rows with gaps, or indicate them.", "HOW")] = "drop"
    lump: Annotated[int | None, option("Pool levels with fewer rows than this.", "N")] = None
    save: Annotated[str | None, option("Write the model, as JSON.", "FILE")] = None
    report: Annotated[str | None, option("Write a report, as HTML.", "FILE")] = None

    def arguments(self) -> dict[str, Any]:
        given = {k: v for k, v in vars(self).items() if k not in ("save", "report", "folds")}
        if self.folds is not None:
            counted = int(self.folds) if self.folds.lstrip("-").isdecimal() else self.folds
            given["folds"] = None if self.folds.lower() in ("none", "0") else counted
        return given
