"""SPSS, Stata and SAS files, with their value labels and date formats."""

import codecs
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from linmod.errors import import_extra
from linmod.frozen import frozen, replace
from linmod.io.dates import DAY
from linmod.io.frames import label
from linmod.io.options import ReadOptions
from linmod.io.source import (
    SMALL_ROWS,
    FramePartition,
    Header,
    Load,
    ReadRequest,
    Source,
    damaged,
    partition_rows,
    stored,
)

Labels = Mapping[Any, str]

_READERS = {".sav": "sav", ".zsav": "sav", ".por": "por", ".dta": "dta", ".xpt": "xport"}
_1582, _1960 = -141_428 * DAY, -3_653 * DAY  # where SPSS starts counting, and Stata and SAS
# A display format, the seconds in one of its units, its origin, and the type that it stands for.
_SPSS_DATES = (
    (r"DATETIME|YMDHMS", 1, _1582, pl.Datetime),
    (r"[AEJS]?DATE|QYR|MOYR|WKYR", 1, _1582, pl.Date),
)
_OTHER_DATES = (
    (r"%-?t[cC]", 0.001, _1960, pl.Datetime),
    (r"DATETIME|DATEAMPM|[BE]8601D[TXZN]|IS8601D[TZN]|NLDATM|MDYAMPM|DT", 1, _1960, pl.Datetime),
    (
        r"%-?t?d|(WEEK|WORD|NL)?DAT[EX]|DDMMYY|MMDDYY|(MM|MON)YY|YY(MM|MON|Q)|\w+8601DA|JULIAN",
        DAY,
        _1960,
        pl.Date,
    ),
)
_STATA_PERIODS = {"w": 52, "m": 12, "q": 4, "h": 2}  # in a year


@frozen
class _File:
    path: str
    name: str
    options: ReadOptions

    @property
    def kind(self) -> str:
        return _READERS.get(Path(self.path).suffix.lower(), "sas7bdat")

    def read(self, kind: str | None = None, **settings: Any) -> tuple[pl.DataFrame, Any]:
        package = import_extra("pyreadstat", "stats", f"Reading {self.name}")
        if self.options.encoding:  # iconv knows iso8859-1, but not Python's latin-1
            settings["encoding"] = codecs.lookup(self.options.encoding).name.replace("mac-", "mac")
        try:
            read = getattr(package, f"read_{kind or self.kind}")
            frame, meta = read(self.path, output_format="polars", **settings)
        except (package.ReadstatError, package.PyreadstatError, UnicodeError) as error:
            raise damaged(self.name, error, ", or name its encoding= if it is sound") from None
        return frame, meta


def open_file(path: str, name: str, request: ReadRequest) -> Source:
    file = _File(path, name, request.options)
    _, meta = file.read(metadataonly=True)
    labels = dict(meta.variable_value_labels)
    # SAS keeps labels in a catalog beside the data.
    catalogs = [Path(path).with_suffix(".sas7bcat"), Path(path).with_name("formats.sas7bcat")]
    for catalog in filter(Path.is_file, catalogs if file.kind == "sas7bdat" else ()):
        formats = replace(file, path=str(catalog)).read("sas7bcat")[1].value_labels
        named = {column: formats.get(key) for column, key in meta.variable_to_label.items()}
        labels = {column: found for column, found in named.items() if found} | labels
    by_position = {at: labels[n] for at, n in enumerate(meta.column_names) if n in labels}
    split = partial(_split, file, by_position)
    takes = () if file.kind == "por" else ("encoding",)
    shown = (meta.original_variable_types[column] or "" for column in meta.column_names)
    glimpse = [
        "date" if re.match(r"%-?t?[cCdwmqh]|.*(DAT|YY|YR|8601D)", one) else "" for one in shown
    ]
    header = Header.of(name, meta.column_names)
    return Source(header, split, takes=takes, glimpse=glimpse, value_labels=by_position)


def _frames(
    file: _File, labels: Mapping[int, Labels], wanted: Sequence[int]
) -> Iterator[pl.DataFrame]:
    _, meta = file.read(metadataonly=True)
    kinds, small = meta.readstat_variable_types, (meta.number_rows or 0) <= SMALL_ROWS
    columns = {}
    for at, name in enumerate(meta.column_names):
        if at in (wanted or [0]) or (small and kinds[name] == "string"):
            values = pl.selectors.by_name(name).as_expr()
            if kinds[name] != "string":
                values = values.cast(pl.Float32 if kinds[name] == "float" else pl.Float64)
                gaps = [c for c, text in labels.get(at, {}).items() if text in file.options.na]
                gaps = [c for c in (*gaps, *file.options.missing_numbers) if not isinstance(c, str)]
                values = pl.when(~values.cast(float).is_in(list(map(float, gaps)))).then(values)
                values = _dated(values, meta.original_variable_types[name] or "", file.kind)
            columns[name] = values.alias(str(at))
    size = partition_rows(len(columns))
    settings = {"usecols": list(columns), "row_limit": size, "disable_datetime_conversion": True}
    for offset in itertools.count(0, size):
        frame, _ = file.read(None, row_offset=offset, **settings)
        if frame.height or not offset:
            yield frame.select(columns.values())
        if frame.height < size:
            return


def _dated(values: pl.Expr, shown: str, kind: str) -> pl.Expr:
    """Numbers that their display format calls dates. Times and durations stay seconds."""
    if period := re.match(r"%-?t([wmqh])", shown):
        count, whole = _STATA_PERIODS[period[1]], values.cast(pl.Int64)
        year, within = 1960 + whole // count, whole % count
        if count == 52:
            return pl.date(year, 1, 1) + pl.duration(weeks=within)
        return pl.date(year, 1 + within * (12 // count), 1)
    for pattern, unit, origin, dtype in _SPSS_DATES if kind in ("sav", "por") else _OTHER_DATES:
        if re.match(pattern, shown):
            ticks = (values.cast(pl.Float64) + origin / unit) * (unit * 1e6)
            return ticks.round().cast(pl.Int64, strict=False).cast(pl.Datetime("us")).cast(dtype)
    return values


def _split(
    file: _File, labels: Mapping[int, Labels], wanted: Sequence[int]
) -> list[FramePartition]:
    partitions = stored(partial(_frames, file, labels, wanted), file.name)
    levels: dict[str, Labels | None] = {}
    for at in labels.keys() & set(wanted):
        codes = {code for one in partitions for code in one.load()[str(at)].unique()} - {"", None}
        # A scale with labelled ends stays a number.
        levels[str(at)] = _levels(labels[at]) if codes <= labels[at].keys() else None
    return [
        replace(one, load=partial(_labelled, one.load, levels), schema={}) for one in partitions
    ]


def _levels(labels: Labels) -> Labels:
    """In the order of the codes, of which Stata's missing ones are letters; and all distinct."""
    uses = Counter(labels.values())
    codes = sorted(labels, key=lambda code: (isinstance(code, str), code))
    return {c: labels[c] if uses[labels[c]] == 1 else f"{labels[c]} ({label(c)})" for c in codes}


def _labelled(load: Load, levels: Mapping[str, Labels | None]) -> pl.DataFrame:
    frame = load()
    for key, names in levels.items():
        frame = frame.with_columns(frame[key].alias(f"{key} codes"))
        if names:
            texts = [names.get(code) for code in frame[key]]
            frame = frame.with_columns(pl.Series(key, texts, dtype=pl.Enum(list(names.values()))))
    return frame
