"""Writing files and workbooks so that a reader sees the whole of one or none of it."""

import io
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from linmod.errors import LinmodError, first_line, quoted

StrPath = str | os.PathLike[str]
_LONGEST_TEXT = 32_767


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place if the block ends well."""
    given = Path(path).expanduser()
    target = given.resolve()
    # A device or a pipe, such as /dev/stdout, is written to and never replaced.
    special = given.exists() and not (given.is_file() or given.is_dir())
    folder = Path(tempfile.gettempdir()) if special else target.parent
    scratch = folder / f".linmod-{uuid.uuid4().hex}.tmp"
    try:
        yield scratch
        if special:
            with scratch.open("rb") as source, given.open("wb") as sink:
                shutil.copyfileobj(source, sink)
        else:
            if target.is_file():
                shutil.copymode(target, scratch)
            os.replace(scratch, target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise LinmodError(
            f"Cannot write {os.fspath(path)}: {error.strerror or first_line(error)}. "
            "Nothing was changed. Choose another place."
        ) from None
    finally:
        if os.path.isdir(scratch):
            shutil.rmtree(scratch)
        elif os.path.exists(scratch):
            scratch.unlink()


def write_text(path: StrPath, text: str) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


def _located(path: StrPath) -> Path:
    return Path("/dev/stdin" if path == "-" else path).expanduser()


def check_outputs(outputs: Iterable[StrPath | None], inputs: Iterable[StrPath]) -> None:
    """Refuse, before any work, an output that is an input, another output or has no folder."""
    sources = [path for path in map(_located, inputs) if path.is_file()]
    seen: set[Path] = set()
    for output in outputs:
        if output is None:
            continue
        name, target = os.fspath(output), Path(output).expanduser().resolve()
        if target.is_file() and any(target.samefile(source) for source in sources):
            raise LinmodError(f"{name} is an input, and would be overwritten. Choose another name.")
        if target in seen:
            raise LinmodError(f"Two outputs are both named {name}. Give each a name of its own.")
        if not target.parent.is_dir():
            raise LinmodError(f"Cannot write {name}: its folder does not exist. Create it first.")
        seen.add(target)


@contextmanager
def workbook(path: StrPath) -> Iterator[Any]:
    """An XlsxWriter workbook, which takes the place of `path` if the block ends well."""
    import xlsxwriter  # type: ignore[import-untyped]

    if not os.fspath(path).lower().endswith(".xlsx"):
        raise LinmodError(f"A workbook's name must end in .xlsx, and {quoted(path)} does not.")
    content = io.BytesIO()
    book = xlsxwriter.Workbook(content, {"in_memory": True})
    yield book
    book.close()
    with replacing(path) as scratch:
        scratch.write_bytes(content.getvalue())


def put(sheet: Any, row: int, column: int, value: object, style: Any = None) -> None:
    """XlsxWriter's own `write` takes text such as {=1+1} for a formula, whatever its options."""
    if isinstance(value, str) and value:
        if len(value) > _LONGEST_TEXT:
            raise LinmodError(f"{quoted(value)} is too long for a cell. Shorten it.")
        if value.startswith("<r>") and value.endswith("</r>"):  # which it would take for markup
            sheet.write_rich_string(
                row, column, value[0], value[1], value[2:], *[style] * bool(style)
            )
        else:
            sheet.write_string(row, column, value, style)
    elif value is None or value == "" or value != value:
        sheet.write_blank(row, column, None, style)
    else:
        sheet.write(row, column, value, style)
