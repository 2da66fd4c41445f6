"""Runs a command, and turns every way that it can end into a line and an exit status."""

import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

import typer

from linmod.cli.commands import app
from linmod.errors import LinmodError, first_line, printable, quoted

REFUSED = 2


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # any name prints in any locale
    # Unwind on SIGTERM as on Ctrl-C, so that no half-written file is left.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    try:
        status = _invoke(arguments)
        sys.stdout.flush()
    except LinmodError as error:
        return _refuse(str(error))
    except typer.TyperException as error:
        return _refuse(_usage(error))
    except MemoryError:
        return _refuse("Out of memory. Use fewer columns, levels or folds.")
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except OSError as error:
        with suppress(OSError):  # what is still buffered would fail again as Python exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return 141  # as a shell reports SIGPIPE
        return _refuse(f"Input or output failed: {error.strerror or first_line(error)}.")
    return status


def _invoke(arguments: Sequence[str]) -> int:
    command = typer.main.get_command(app)
    try:
        with command.make_context("linmod", _completed(arguments)) as context:
            command.invoke(context)
    except typer.Exit as stop:
        return stop.exit_code
    return 0


def _completed(arguments: Sequence[str]) -> list[str]:
    """A bare --keep-columns means all of them, and Typer has no option with an optional value."""
    words = []
    for word, following in zip(arguments, [*arguments[1:], "-"], strict=False):
        words += [word, "*"] if word == "--keep-columns" and following.startswith("-") else [word]
    return words


def _usage(error: typer.TyperException) -> str:
    context = getattr(error, "ctx", None)
    see = f"See `{context.command_path if context else 'linmod'} --help`."
    if close := getattr(error, "possibilities", None):
        return f"{error.message}. Did you mean {quoted(close[0])}?"
    message = " ".join(error.format_message().split())
    return message if message.endswith("?") else f"{message.rstrip('.')}. {see}"


def _refuse(message: str) -> int:
    print(f"linmod: {printable(message)}", file=sys.stderr)
    return REFUSED
