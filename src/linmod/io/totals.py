"""Refuses a table in which a row sums up other rows: it would pass for an observation."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from linmod.arrays import Floats, Mask
from linmod.errors import LinmodError, listing, option, quoted
from linmod.frozen import replace
from linmod.io.batch import Batch, place
from linmod.io.table import Table

_TOTAL = "(grand |sub-?)?totals?|totaal|totale|(gesamt|zwischen)?summe|(ins)?gesamt|合计|合計|итого"
_MEAN = "average|mean|avg|mittelwert|durchschnitt"
_OTHER = r"sum|all|overall|median|min|max|minimum|maximum|count|sd|std\.? ?dev\w*"
_MARKED = rf"(?i)(^|\W)({_TOTAL})(\W|$)|^\W*({_MEAN}|{_OTHER})\W*$"
_MOST_MARKED = 200
_FEWEST_UNLABELLED = 5  # rows, below which sums agree by chance


class _Run(NamedTuple):
    """Ordinary rows, and the row after them that may sum them up."""

    sums: Floats  # per column: the sum, the count of values, and the count of those that are not 0
    closer: Floats | None = None
    file: str = ""
    row: int = 0
    label: str = ""


def marked_rows(batch: Batch, specimens: Mapping[str, Collection[str]]) -> dict[int, str]:
    """Rows that some cell, in any column, calls a total or an average, with all such cells.
    A column that has `specimens` is searched only if one of those is so called.
    """
    plain = {
        name
        for name, few in specimens.items()
        if few and not pl.Series([*few]).str.contains(_MARKED).any()
    }
    labels: dict[int, set[str]] = {}
    for cells in batch.frame.get_columns():
        if cells.dtype == pl.String and cells.name not in plain:
            for index in cells.str.contains(_MARKED).arg_true().head(_MOST_MARKED):
                labels.setdefault(int(batch.rows[index]), set()).add(cells[index].strip())
    return {row: ", ".join(sorted(own)) for row, own in labels.items()}


@np.errstate(all="ignore")
def check(
    table: Table, marked: Sequence[Mapping[int, str]], samples: Mapping[int, Floats], first_row: int
) -> None:
    """`first_row` is that of the observations where rows= can be advised, and otherwise 0."""
    filled = (partition for partition in table.partitions if partition.height and samples)
    for _, group in itertools.groupby(filled, lambda partition: partition.source):
        own = tuple(group)
        # A total without a label stands first or last. In a long file it would dwarf the other
        # rows, and that cheap sign spares most of them a pass.
        short = len(own) == 1 and own[0].height == samples[own[0].index].shape[1]
        ends = [(own[end].index, end) for end in (0, -1)]
        ends = [(index, end) for index, end in ends if short or _towers(samples[index], end)]
        labelled = any(marked[partition.index] for partition in own)
        if labelled or (_may_sum(samples[own[0].index]) if short else ends):
            task = partial(_runs, list(table.sample), marked, ends)
            found = replace(table, partitions=own).map(task, "Checking for totals")
            runs = _joined([run for runs in found for run in runs])
            if len(ends) == 2:  # each end is judged with the other as an ordinary row
                _judge(table, _joined([_opened(runs[0]), *runs[1:]]), first_row)
                runs = _joined([*runs[:-2], *map(_opened, runs[-2:])])
            _judge(table, runs, first_row)


def _towers(sample: Floats, end: int) -> bool:
    others = sample[:, :-1] if end else sample[:, 1:]
    largest = np.fmax(np.fmax.reduce(others, 1, initial=0), -np.fmin.reduce(others, 1, initial=0))
    return bool((np.abs(sample[:, end]) / 2 > largest).any())


def _may_sum(values: Floats) -> bool:
    """Whether the first or last row is, in some column, near the sum of all the others."""
    ends = values.take([0, -1], 1)
    gaps = np.abs(values.sum(1, keepdims=True, where=~np.isnan(values)) - 2 * ends)
    return bool(((gaps <= 0.06 + 1e-8 * np.abs(ends)) & (ends != 0)).any())


def _sums(values: Floats) -> Floats:
    return np.array([np.nansum(values, 1), np.isfinite(values).sum(1), (abs(values) > 0).sum(1)])


def _runs(
    columns: Sequence[str],
    marked: Sequence[Mapping[int, str]],
    ends: Sequence[tuple[int, int]],
    batch: Batch,
) -> list[_Run]:
    values = np.array([batch.numbers(name) for name in columns])
    labels = {int(batch.rows[end]): "" for index, end in ends if index == batch.partition}
    labels |= marked[batch.partition]
    runs, start = [], 0
    for stop in np.flatnonzero(np.isin(batch.rows, list(labels))).tolist():
        row = int(batch.rows[stop])
        runs.append(
            _Run(_sums(values[:, start:stop]), values[:, stop], batch.file, row, labels[row])
        )
        start = stop + 1
    return [*runs, _Run(_sums(values[:, start:]))]


def _opened(run: _Run) -> _Run:
    """With a closing row that has no label counted among the ordinary ones."""
    return run if run.label or run.closer is None else _Run(run.sums + _sums(run.closer[:, None]))


def _joined(runs: Sequence[_Run]) -> list[_Run]:
    """Join runs that no closing row divides. The last has none."""
    joined = [runs[0]]
    for run in runs[1:]:
        before = joined.pop().sums if joined[-1].closer is None else 0
        joined.append(run._replace(sums=before + run.sums))
    return joined


def _judge(table: Table, runs: Sequence[_Run], first_row: int) -> None:
    whole = np.sum([run.sums for run in runs], axis=0)
    uses = Counter(run.label for run in runs)
    for run, after in itertools.pairwise(runs):
        # A total sums all the rows; one with a label may sum those just above or below it.
        for rows in (whole, run.sums, after.sums) if run.label else (whole,):
            agree = _agreeing(run, *rows, unique=bool(run.label) and uses[run.label] == 1)
            if not agree.any():
                continue
            remedy = "Remove it"
            if first_row and np.array_equal(run.sums[1], whole[1]):
                remedy = f"Leave it out with {option('rows', [first_row, run.row - 1])}"
            elif first_row == run.row:
                remedy = (
                    f"Leave it out with {option('rows', [run.row + 1, table.options.last_row])}"
                )
            label = f"is labelled {quoted(run.label)}, and " if run.label else ""
            names = listing(itertools.compress(table.sample, agree), 3)
            raise LinmodError(
                f"A totals row seems to stand in {place(run.file, run.row)}: it {label}holds the "
                f"sum or mean of other rows in {names}. {remedy}; or, if it is an observation, "
                "move it and label it otherwise."
            )


def _agreeing(run: _Run, total: Floats, count: Floats, nonzero: Floats, *, unique: bool) -> Mask:
    """The columns in which the closing row sums up the others; none, unless they are enough."""
    values, label = run.closer, run.label.lower()
    assert values is not None
    present = np.isfinite(values)
    usable = (values != 0) & (nonzero >= (2 if label else _FEWEST_UNLABELLED))
    # A total may be printed with fewer digits than its terms.
    gaps = np.fmin(abs(values - total), abs(values - total / np.maximum(count, 1)))
    places = np.zeros(len(values))
    for at in np.flatnonzero(gaps <= 0.06 + 2e-4 * abs(values)):
        printed = np.format_float_positional(values[at], 10, fractional=False)
        places[at] = len(printed.partition(".")[2])
    slack = np.where(places > 0, 0.51 * 10.0**-places, 0) + (2e-4 if label else 1e-9) * abs(values)
    sums = usable & (abs(values - total) <= slack)
    means = usable & (abs(values - total / np.maximum(count, 1)) <= slack) & unique
    says_total, says_mean = re.search(f"{_TOTAL}|sum", label), re.search(_MEAN, label)
    if unique and (says_total or says_mean):
        enough = bool(says_total and sums.any())
        if says_mean:
            enough |= means.sum() >= max(present.sum() / 2, 1 if places[means].any() else 2)
    else:
        # In a lone column, a value of few digits may equal the sum of the others by chance.
        alone = len(values) == 1 and count[0] >= 10 and abs(total[0]) * 10.0 ** places[0] > 500
        enough = sums.any() and (sums | means).sum() >= max(1 if alone else 2, present.sum() / 2)
    return np.asarray((sums | means) & enough)
