"""A response of two labels. It is read as 0 for the first and 1 for the second, the event."""

import operator
from collections.abc import Mapping, Sequence
from functools import partial

import polars as pl

from linmod.design.design import truths_of
from linmod.errors import LinmodError, listing, quoted
from linmod.formula.grammar import Formula
from linmod.formula.nodes import Constant, Name, Node
from linmod.frozen import replace
from linmod.io.batch import Batch
from linmod.io.column_type import ColumnType
from linmod.io.table import Table
from linmod.transforms.factor import AsFactor
from linmod.transforms.levels import ordered


def as_column(formula: Formula) -> tuple[Formula, bool]:
    """Replace a response `factor(y)` by its column, and say whether it was one."""
    node = formula.response
    if (
        isinstance(node, AsFactor)
        and node.children == (node.operand,)
        and isinstance(node.operand, Name)
    ):
        return replace(formula, response=node.operand), True
    return formula, False


def outcomes_of(table: Table, response: Node) -> tuple[str, ...]:
    """The two labels of a response that is a column of text. Any other response has none."""
    if not (isinstance(response, Name) and table.types[name := response.name].kind == "text"):
        return ()
    seen = table.reduce(partial(_labels, name), operator.or_, "Checking labels")
    labels = ordered(seen, table.types[name].declared or ())
    if len(labels) != 2:
        some = listing(map(quoted, labels), 5) or "none"
        event = Constant(labels[-1] if labels else "yes").text
        raise LinmodError(
            f"A binomial response needs two labels, and {response.text} has {some}. Correct them, "
            f"or name the event, as in I({response.text} == {event})."
        )
    return tuple(labels)


def _labels(name: str, batch: Batch) -> set[str]:
    return set(batch.frame.get_column(name).drop_nulls().unique().sort().head(1000))


def with_outcomes(table: Table, name: str, outcomes: Sequence[str]) -> Table:
    values = {label: float(event) for event, label in enumerate(outcomes)}
    values |= {text: values[label] for text, label in truths_of(outcomes).items()}
    coded = table.changed(partial(_coded, name, outcomes, values))
    return replace(coded, types={**table.types, name: ColumnType("logical")})


def _coded(name: str, outcomes: Sequence[str], values: Mapping[str, float], batch: Batch) -> Batch:
    labels = batch.frame.get_column(name)
    coded = labels.replace_strict(dict(values), default=None, return_dtype=pl.Float64)
    if len(others := (coded.is_null() & labels.is_not_null()).arg_true()):
        raise LinmodError(
            f"{name} is {quoted(labels[others[0]])} in {batch.where(others[0])}, and the model "
            f"knows only {listing(map(quoted, outcomes))}. Correct it, or declare it with na=."
        )
    return replace(batch, frame=batch.frame.with_columns(coded))
