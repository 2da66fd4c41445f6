"""Runs a command, and turns every way that it can end into a line and an exit status."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from linmod.cli.arguments import all_flags, as_flags, parse
from linmod.errors import LinmodError, first_line, printable

REFUSED = 2


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Any name prints on any terminal, and a file or a pipe gets UTF-8 in any locale.
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    # Unwind as on Ctrl-C, so that no half-written file is left. What nohup ignores stays ignored.
    for ending in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    # Loading the libraries makes many objects and no garbage, so the collector's walks through
    # them, as they load and as Python exits, would be a tenth of a small job.
    gc.set_threshold(200_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def run(words: Sequence[str]) -> int:
    if sys.stdout is None:
        return _refuse("Standard output is closed. Send it to a file, or to /dev/null.")
    try:
        status = _invoke(words)
        sys.stdout.flush()
    except LinmodError as error:
        return _refuse(str(error))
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


def _invoke(words: Sequence[str]) -> int:
    command, options = parse(words)
    from linmod.cli.executing import execute  # only now do the numeric libraries load
    from linmod.io.readers import pipe_copies

    token = pipe_copies.set({})
    try:
        return execute(command, vars(options), words)
    finally:
        pipe_copies.reset(token)


def _refuse(message: str) -> int:
    print(f"linmod: {as_flags(printable(message), all_flags())}", file=sys.stderr)
    return REFUSED
