"""Runs a command with its progress bar and its cluster, and prints the result."""

import json
import shlex
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from linmod.backends import backend
from linmod.cli.arguments import KnownFlags, as_flags
from linmod.cli.commands import COMMANDS
from linmod.cli.parser import Options
from linmod.errors import (
    LinmodError,
    check_choice,
    check_count,
    import_extra,
    listing,
    without_password,
)
from linmod.render.blocks import wording

PATIENCE_SECONDS = 1.5


def execute(name: str, options: Options, words: Sequence[str]) -> int:
    """Gives the exit status."""
    command = COMMANDS[name]
    as_json = command.has_formats and options.pop("json", False)
    form, strict = options.pop("format", "text"), options.pop("strict", False)
    check_choice("--format", form, ("text", "markdown", "latex", "html"))
    if as_json and form != "text":
        raise LinmodError("Give --json or --format, not both.")
    if name == "explain":  # which prints rows, or a result for one row
        options["form"] = "json" if as_json else form
    lists_rows = name in ("predict", "explain", "forecast") and "output" not in options
    printing_rows = lists_rows and sys.stdout.isatty()
    typed = shlex.join(["linmod", *map(without_password, words)])
    with _advice_as_flags(name):
        with progress_bar(quiet=printing_rows), _workers(options):
            result = command.run(options, typed)
        if result is None:
            return 0
        if as_json:
            print(json.dumps(result.to_dict(), indent=2, allow_nan=False))
        else:
            print(result if form == "text" else getattr(result, f"to_{form}")())
    failed = [one.name for one in result.verdicts if one.status == "fail"] if strict else []
    if failed:
        print(f"linmod: failed under --strict: {listing(failed)}.", file=sys.stderr)
    elif strict and name == "evaluate" and all(one.status != "pass" for one in result.verdicts):
        print("linmod: no verdict passed, so --strict signs nothing off.", file=sys.stderr)
        return 1
    return int(bool(failed))


@contextmanager
def _advice_as_flags(command: str) -> Iterator[None]:
    token = wording.set(partial(as_flags, flags=KnownFlags(command)))
    try:
        yield
    finally:
        wording.reset(token)


@contextmanager
def _workers(options: Options) -> Iterator[None]:
    """Turns --workers into the scheduler of a local cluster, for as long as the command runs."""
    if (count := options.pop("workers", None)) is None:
        yield
        return
    check_count("--workers", count, 1)
    if "scheduler" in options:
        raise LinmodError("Give --scheduler or --workers, not both.")
    import_extra("distributed", "dask", "Running on a cluster")
    from linmod.backends.cluster import local_cluster

    with local_cluster(count) as options["scheduler"]:
        yield


@contextmanager
def progress_bar(*, quiet: bool = False) -> Iterator[None]:
    if quiet or not sys.stderr.isatty():
        yield
        return
    began, bar = time.monotonic(), None

    def listen(label: str, share_done: float) -> None:
        nonlocal bar
        if bar is None and time.monotonic() - began > PATIENCE_SECONDS:
            bar = stack.enter_context(_new_bar())
            bar.add_task(label, total=1.0)
        if bar is not None:
            bar.update(bar.task_ids[0], description=label, completed=share_done)

    with ExitStack() as stack, backend.listening(listen):
        yield


def _new_bar() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn

    columns = ("{task.description}", BarColumn(), TaskProgressColumn())
    return Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
