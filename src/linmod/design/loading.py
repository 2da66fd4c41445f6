"""New data for fitted designs: each column as it was read at training, and its lags joined on."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from linmod.design.design import Design
from linmod.design.encoding import code_column
from linmod.design.outcomes import with_outcomes
from linmod.design.subset import in_subset, marked
from linmod.design.timeline import TimeStep, with_lags
from linmod.errors import LinmodError, quoted
from linmod.formula.nodes import Name
from linmod.frozen import frozen, replace
from linmod.io import ColumnRequest, Dataset, Kind, Table
from linmod.io.batch import Batch
from linmod.io.column_type import ColumnType
from linmod.io.options import ReadOptions
from linmod.io.screening import codes_beyond
from linmod.transforms.dates import clock_columns
from linmod.transforms.lags import Earlier


def load_for(
    designs: Sequence[Design],
    dataset: Dataset,
    needed: Collection[str],
    optional: Collection[str] = (),
    *,
    also: Mapping[str, ColumnRequest] | None = None,
    observations: bool = True,
) -> Table:
    """The designs must read alike. What their lags and absorbed effects need comes by itself."""
    kinds = {name: kind for design in designs for name, kind in design.kinds.items()}
    levels = [name for design in designs for name in design.terms.absorbed_columns]
    known = {name: one for design in designs for name, one in design.lags.items()}
    present = (n for n in optional if dataset.has(known[n].column if n in known else n))
    names = dict.fromkeys([*needed, *levels, *present])
    joins: dict[tuple[str, str | None, TimeStep], dict[str, Earlier]] = {}
    for design in designs:
        own = {name: one for name, one in design.lags.items() if name in names}
        if own and (line := design.timeline):
            joins.setdefault((line.time, line.unit, line.step), {}).update(own)
    lags = [name for own in joins.values() for name in own]
    if len(lags) > len(set(lags)):
        raise LinmodError(
            "These models take the same lag by different times, units or steps. Judge each alone."
        )
    columns = [known[name].column if name in known else name for name in names]
    columns += [name for time, unit, _ in joins for name in (time, unit) if name]
    labels = _numbered_levels(designs, kinds) - {time for time, _, _ in joins}
    wanted = {name: ColumnRequest(kinds.get(name), labels=name in labels) for name in columns}
    outcomes = {
        name: design.outcomes
        for design in designs
        if design.outcomes and (name := design.terms.response.sources[0]) in wanted
    }
    wanted |= dict.fromkeys(outcomes, ColumnRequest("text"))
    table = dataset.load({**wanted, **(also or {})}, observations=observations)
    table = marked(table, dataset, observations=observations)
    for name in outcomes:
        table = with_outcomes(table, name, outcomes[name])
    _check_local(designs, table)
    truths = {n: own for one in designs for n, own in one.truths.items() if n in table.types}
    table = table.changed(partial(_with_labels, truths)) if truths else table
    for join, own in joins.items():
        table = with_lags(table, own.values(), *join)[0]
    table = in_subset(table)
    ranges = {
        name: (ends, table.types[name])
        for design in designs
        for name, ends in design.ranges.items()
        if name in table.types and name not in labels and kinds[name] == "number"
    }
    return table.changed(partial(_with_codes_marked, ranges, table.options))


@frozen(kw_only=True)
class Indexed(Dataset):
    """A pandas table whose index names its rows."""

    index: Any


def _check_local(designs: Sequence[Design], table: Table) -> None:
    """Timestamps with a zone are held in UTC, whose hours are not those that the model learned."""
    for design in designs:
        clocks = (name for node in design.terms.nodes for name in clock_columns(node))
        for name in filter(table.types.__contains__, (*design.local_times, *clocks)):
            if zone := table.types[name].zone:
                raise LinmodError(
                    f"Column {quoted(name)} is in the time zone {quoted(zone)} in {table.name}, "
                    "and the model learned it without one. Give its local times with no zone."
                )


def _with_labels(truths: Mapping[str, Mapping[str, str]], batch: Batch) -> Batch:
    columns = (batch.frame.get_column(name).replace(own) for name, own in truths.items())
    return replace(batch, frame=batch.frame.with_columns(*columns))


def _with_codes_marked(
    ranges: Mapping[str, tuple[tuple[float, float], ColumnType]], options: ReadOptions, batch: Batch
) -> Batch:
    marks = [
        pl.Series(code_column(name), np.isin(batch.numbers(name), codes))
        for name, (ends, read) in ranges.items()
        if (codes := codes_beyond(batch.numbers(name), ends, read, options))
    ]
    return replace(batch, frame=batch.frame.with_columns(marks)) if marks else batch


def _numbered_levels(designs: Sequence[Design], kinds: Mapping[str, Kind]) -> set[str]:
    """Columns of ids that are only effects: 9999 is no code for a gap; a word is a new level."""
    effects = [node for design in designs for node in design.terms.absorbed]
    others = [node for design in designs for node in design.terms.nodes]
    others += [node for node in effects if not isinstance(node, Name)]
    ids = {one.name for one in effects if isinstance(one, Name) and kinds[one.name] == "number"}
    return ids.difference([one.weights for one in designs], *(node.sources for node in others))
