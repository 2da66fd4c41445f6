"""Refuses a table in which a row sums up other rows: it would pass for an observation."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from linmod.arrays import Floats
from linmod.errors import LinmodError, listing, quoted
from linmod.tables.batch import Batch
from linmod.tables.table import Table

_TOTAL = "(grand |sub-?)?totals?|totaal|totale|(gesamt|zwischen)?summe|(ins)?gesamt|合计|合計|итого"
_MARKED = rf"(?i)(^|\W)({_TOTAL})(\W|$)|^\s*(sum|average|mean|avg|all|overall|mittelwert):?\s*$"
_CERTAIN = re.compile(rf"\W*({_TOTAL})\W*", re.IGNORECASE)
_MOST_MARKED = 200
_TOLERANCE = 2e-4  # a total may be printed with fewer digits than its parts


class Marked(NamedTuple):
    row: int
    label: str


class _Run(NamedTuple):
    """Ordinary rows, and the row after them that may sum them up."""

    sums: Floats
    counts: Floats
    closer: Floats | None = None
    where: str = ""
    label: str = ""


def marked_rows(batch: Batch) -> list[Marked]:
    """Rows that some cell, in any column, calls a total or an average."""
    found = {}
    for cells in batch.frame.get_columns():
        if cells.dtype == pl.String:
            for index in cells.str.contains(_MARKED).arg_true().head(_MOST_MARKED):
                found[int(batch.rows[index])] = cells[index].strip()
    return [Marked(*item) for item in sorted(found.items())]


def check(table: Table, marked: Sequence[Sequence[Marked]]) -> None:
    columns = [name for name, reading in table.readings.items() if reading.kind == "number"]
    if not columns:
        return
    filled = (part for part in table.parts if part.height)
    files = [tuple(parts) for _, parts in itertools.groupby(filled, lambda part: part.source)]
    ends = replace(table, parts=tuple(parts[-1] for parts in files))
    towering = list(ends.map(partial(_last_row_towers, columns), "Checking for totals"))
    for parts, towers in zip(files, towering, strict=True):
        marks = {part.index: dict(marked[part.index]) for part in parts}
        if towers or any(marks.values()):
            task = partial(_runs, columns, marks, parts[-1].index if towers else -1)
            found = replace(table, parts=parts).map(task, "Checking for totals")
            _judge(columns, _joined([run for runs in found for run in runs]))


def _last_row_towers(columns: Sequence[str], batch: Batch) -> bool:
    """A cheap sign of a total without a label, which spares most tables a pass."""
    sizes = np.abs(batch.frame.tail(200).select(columns).to_numpy())
    highest = np.nan_to_num(sizes[:-1]).max(axis=0, initial=0)
    for index in np.flatnonzero(sizes[-1] > highest).tolist():
        if sizes[-1, index] >= 0.99 * abs(np.nansum(batch.numbers(columns[index])[:-1])):
            return True
    return False


def _runs(
    columns: Sequence[str], marks: Mapping[int, Mapping[int, str]], last_part: int, batch: Batch
) -> list[_Run]:
    values = np.array([batch.numbers(name) for name in columns])
    labels = marks[batch.part]
    closers = set(np.flatnonzero(np.isin(batch.rows, list(labels))).tolist())
    closers |= {batch.size - 1} if batch.part == last_part else set()
    runs, start = [], 0
    for stop in [*sorted(closers), batch.size]:
        rows = values[:, start:stop]
        run = _Run(np.nansum(rows, axis=1), np.isfinite(rows).sum(axis=1).astype(float))
        if stop < batch.size:
            label = labels.get(int(batch.rows[stop]), "")
            run = run._replace(closer=values[:, stop], where=batch.where(stop), label=label)
        runs.append(run)
        start = stop + 1
    return runs


def _joined(runs: Sequence[_Run]) -> list[_Run]:
    """Join runs that only the end of a part divides. The last has no closer."""
    joined = [runs[0]]
    for run in runs[1:]:
        if joined[-1].closer is None:
            before = joined.pop()
            joined.append(
                run._replace(sums=before.sums + run.sums, counts=before.counts + run.counts)
            )
        else:
            joined.append(run)
    return joined


def _judge(columns: Sequence[str], runs: Sequence[_Run]) -> None:
    whole = _Run(np.sum([r.sums for r in runs], axis=0), np.sum([r.counts for r in runs], axis=0))
    uses = Counter(run.label for run in runs)
    for run, after in itertools.pairwise(runs):
        assert run.closer is not None
        needed = max(2, np.isfinite(run.closer).sum() / 2)
        if run.label and uses[run.label] == 1:
            needed = min(needed, 1 if re.search(_TOTAL, run.label.lower()) else 2)
        for rows in (whole, run, after) if run.label else (whole,):
            enough = (rows.counts >= (2 if run.label else 5)) & (run.closer != 0)
            targets = {"sum": rows.sums}
            if run.label and rows is whole and uses[run.label] == 1:
                targets["mean"] = rows.sums / np.maximum(rows.counts, 1)
            for what, target in targets.items():
                close = np.abs(run.closer - target) <= _TOLERANCE * np.abs(target)
                if (agree := close & enough).sum() >= needed:
                    names = listing(itertools.compress(columns, agree), 3)
                    raise _refusal(run, f"it holds the {what} of other rows in {names}")
        at_end = not after.counts.any() and after.closer is None
        if at_end and uses[run.label] == 1 and _CERTAIN.fullmatch(run.label):
            raise _refusal(run, "it is the last row")


def _refusal(run: _Run, reason: str) -> LinmodError:
    label = f"it is labelled {quoted(run.label)}, and " if run.label else ""
    return LinmodError(
        f"A totals row seems to stand in {run.where}: {label}{reason}. Remove it; or, if it is an "
        "observation, move it further up and label it otherwise."
    )
