"""The rows that meet the condition `subset=`.

They are marked as a table is read, and the others leave once any lags have been taken from them.
"""

import itertools
import operator
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from linmod.arrays import Mask
from linmod.design.expressions import expression_of
from linmod.errors import (
    LinmodError,
    TooFewRows,
    counted,
    listing,
    nearest,
    option,
    quoted,
    suggestion,
)
from linmod.formula.grammar import GrammarError
from linmod.formula.nodes import Chain, Name, Node
from linmod.frozen import replace
from linmod.io import Kind
from linmod.io.batch import Batch
from linmod.io.column_type import ColumnRequest, ColumnType
from linmod.io.dataset import Dataset
from linmod.io.table import Partition, Table
from linmod.transforms.evaluator import Evaluator
from linmod.transforms.kinds import check_quoted_dates, variable_kind
from linmod.transforms.parsing import parse_term
from linmod.transforms.transform import as_tuple, constant_of

_MARK = "\0subset"


def marked(table: Table, dataset: Dataset, *, observations: bool = True) -> Table:
    """Mark the rows that meet the condition, in a `table` of all the dataset's rows.

    A model's own subset applies only to `observations`.
    """
    options = dataset.options
    if not (text := options.subset or (options.trained_subset if observations else None)):
        return table
    node = _condition(text, dataset)
    if not options.subset and (absent := [n for n in node.sources if not dataset.has(n)]):
        note = (
            f"All of {table.name} is used: it lacks {listing(absent)} for the fit's subset, {text}."
        )
        return replace(table, notes=(*table.notes, note))
    if not node.sources:
        return table
    own = dataset.load(dict.fromkeys(node.sources, ColumnRequest()), observations=False)
    kinds = {name: own.types[name].kind for name in node.sources}
    if variable_kind(node, kinds) != "logical":
        raise LinmodError(
            f'subset= takes a condition, as in "age > 40", and {quoted(text)} is none.'
        )
    check_quoted_dates(node, kinds)
    if options.subset:
        _check_labels(node, own)
    parts = list(own.map(partial(_outcomes, node, kinds), "Choosing rows"))
    bits = np.packbits(np.concatenate([np.unpackbits(one, count=size) for one, size, *_ in parts]))
    kept, unknown = (sum(one[at] for one in parts) for at in (2, 3))
    if not (kept or options.subset):
        raise LinmodError(
            f"No row of {table.name} meets {quoted(text)}, the subset that the model was fitted "
            f"on. To use all the rows, give {option('subset', 'TRUE')}."
        )
    if not kept:
        raise LinmodError(f"No row of {table.name} meets {quoted(text)}. Check the condition.")
    note = f"Kept the {kept:,} of {counted(table.height, 'row')} of {table.name} where {node.text}."
    note += f" Of the others, {unknown:,} lack a value for that." * bool(unknown)
    partitions = tuple(
        replace(
            one,
            load=partial(_with_mark, one, bits[one.start // 8 : (one.start + one.height) // 8 + 1]),
        )
        for one in table.partitions
    )
    types = {**table.types, _MARK: ColumnType("logical")}
    return replace(table, partitions=partitions, types=types, notes=(*table.notes, note))


def in_subset(table: Table) -> Table:
    """Drop the rows that `marked` left unmarked."""
    if _MARK not in table.types:
        return table
    rest = replace(table, types={name: one for name, one in table.types.items() if name != _MARK})
    if not (kept := rest.where(_is_marked)).height:
        raise TooFewRows(f"No row meets {quoted(table.options.subset)}.")
    return kept.changed(_unmarked)


def _condition(text: str, dataset: Dataset) -> Node:
    try:
        parse_term(text)
    except LinmodError as error:
        advice = "" if isinstance(error, GrammarError) else f" {error}"
        raise LinmodError(
            f'subset= takes a condition, as in "x == 1 & y > 2", not {quoted(text)}.{advice}'
        ) from None
    node = expression_of(text, dataset.header.names)
    if not node.sources and constant_of(node) is not True:
        raise LinmodError(f"subset= names no column in {quoted(text)}. For all rows, write TRUE.")
    return node


def _check_labels(node: Node, table: Table) -> None:
    """Refuse a misspelt label, with which a condition would keep all the rows or none."""
    for part in node.walk():
        if not (isinstance(part, Chain) and part.operators[0] in ("==", "!=", "%in%")):
            continue
        for column, other in itertools.permutations(part.operands[:2]):
            if isinstance(column, Name) and table.types[column.name].kind == "text":
                seen = table.reduce(partial(_labels, column.name), operator.or_, "Checking labels")
                for label in as_tuple(constant_of(other) or ()):
                    if isinstance(label, str) and label not in seen and nearest(label, seen):
                        raise LinmodError(
                            f"In subset=, no row has {column.text} {quoted(label)}. "
                            f"{suggestion(label, sorted(seen), 'labels')}"
                        )


def _labels(name: str, batch: Batch) -> set[str]:
    return set(batch.frame.get_column(name).drop_nulls().unique())


def _outcomes(node: Node, kinds: Mapping[str, Kind], batch: Batch) -> tuple[Any, int, int, int]:
    """A bit for each row; and how many rows there are, meet it, and have no value for it."""
    values = Evaluator(batch, kinds, {}, either_settles=True).number(node)
    return (
        np.packbits(values == 1),
        batch.size,
        int((values == 1).sum()),
        int(np.isnan(values).sum()),
    )


def _with_mark(partition: Partition, bits: Any) -> Batch:
    batch, first = partition.read(), partition.start % 8
    mark = pl.Series(_MARK, np.unpackbits(bits)[first : first + batch.size], dtype=pl.Float64)
    return replace(batch, frame=pl.DataFrame([*batch.frame, mark]))


def _is_marked(batch: Batch) -> Mask:
    return np.asarray(batch.numbers(_MARK) == 1)


def _unmarked(batch: Batch) -> Batch:
    return replace(batch, frame=batch.frame.drop(_MARK))
