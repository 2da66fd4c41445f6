"""The changes of `what_if`: each a value or an expression, applied to rows that keep their past."""

import datetime
import math
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl

from linmod.design import Design
from linmod.design.expressions import expression_of, kinds_of
from linmod.design.timeline import with_lags
from linmod.errors import LinmodError, quote_name, quoted, suggestion
from linmod.evaluation.fit import Fit
from linmod.formula.nodes import Constant, Name, Node
from linmod.frozen import replace
from linmod.io import Batch, Dataset, Kind, Table
from linmod.io.frames import label
from linmod.transforms import Evaluator
from linmod.transforms.kinds import DAY, MOMENTS, check_quoted_dates, kind_of, quoted_moment

_BEFORE = "\0before "


def parsed_changes(changes: object, fit: Fit, dataset: Dataset) -> dict[str, Node]:
    if not (isinstance(changes, Mapping) and changes):
        raise LinmodError(
            'Give each column that changes with its new value, as in {"Price": "Price * 1.1"}.'
        )
    found = {}
    for name, value in changes.items():
        if name not in fit.design.sources:
            hint = suggestion(str(name), fit.design.sources, "columns that it uses")
            raise LinmodError(f"The model does not use {quoted(name)}, so cannot change it. {hint}")
        value = value.item() if isinstance(value, np.generic) else value
        value = str(value) if isinstance(value, datetime.date) else value
        if not isinstance(value, str | int | float) or value != value:
            raise LinmodError(
                f"The new {name} must be one value or an expression, not {quoted(value)}."
            )
        is_text = fit.design.kinds.get(name) == "text"
        found[name] = (_label if is_text else _number)(name, value, fit, dataset)
    return found


def _number(name: str, value: str | float, fit: Fit, dataset: Dataset) -> Node:
    if not isinstance(value, str):
        return Constant(value if isinstance(value, bool) else float(value))
    if value.strip().startswith(("+", "*")) or value.strip().endswith("%"):
        column = quote_name(name)
        raise LinmodError(
            f"{quoted(value)} could be a change or the new {name}. Write the new value in full, "
            f"as in 10, {column} + 10 or {column} * 1.1."
        )
    if quoted_moment(Constant(value)) and fit.design.kinds.get(name) in MOMENTS:
        return Constant(value)
    return expression_of(value, dataset.header.names)


def _label(name: str, value: str | float, fit: Fit, dataset: Dataset) -> Node:
    """A level's own name comes first, and then an expression in the table's columns."""
    design, seen = fit.design, fit.training.inputs.get(name)
    levels = [*(seen.shares if seen else ())]
    levels += [n for one in design.factors.values() if one.node == Name(name) for n in one.levels]
    for effect in design.absorbed.effects:
        levels += effect.levels.values.to_list() if effect.node == Name(name) else []
    text = design.truths.get(name, {}).get(label(value), label(value))
    node: Node = Constant(text)
    if text not in levels:
        if "(" in text:
            return expression_of(text, dataset.header.names)
        with suppress(LinmodError):
            written = expression_of(text, dataset.header.names)
            if isinstance(written, Name) and dataset.has(written.name):
                return written
            node = written if isinstance(written, Constant) and text[0] in "'\"" else node
    assert isinstance(node, Constant)
    if levels and node.value not in levels:
        hint = suggestion(str(node.value), dict.fromkeys(levels), "levels")
        raise LinmodError(f"The model has no effect for the {name} {quoted(node.value)}. {hint}")
    return node


def with_changes(table: Table, changes: Mapping[str, Node], design: Design) -> Table:
    """All are worked out from the rows as they stand. A lag follows the column that it is of."""
    kinds = kinds_of(table)
    for name, node in changes.items():
        check_quoted_dates(node, kinds)
        kind, wanted = _kind(node, kinds[name], kinds), kinds[name]
        if wanted != "text" and (kind == "text" or (kind in MOMENTS) != (wanted in MOMENTS)):
            raise LinmodError(f"{name} holds {wanted} values, and {node.text} gives none. Mend it.")
    line = design.timeline
    lags = [one for one in design.lags.values() if one.name in kinds]
    table = table.changed(partial(_applied, changes, kinds, [one.name for one in lags]))
    return with_lags(table, lags, line.time, line.unit, line.step)[0] if lags and line else table


def _kind(node: Node, wanted: Kind, kinds: Mapping[str, Kind]) -> str:
    moment = quoted_moment(node) if wanted in MOMENTS else None
    return moment[0] if moment else kind_of(node, kinds)


def _applied(
    changes: Mapping[str, Node], kinds: Mapping[str, Kind], lags: list[str], batch: Batch
) -> Batch:
    rows = Evaluator(batch, kinds, {})
    columns = [batch.frame[name].alias(_BEFORE + name) for name in (*changes, *lags)]
    for name, node in changes.items():
        if kinds[name] == "text":
            columns.append(rows.label(node).alias(name))
            continue
        seconds = {"date": DAY, "timestamp": 1.0}
        unit = seconds.get(_kind(node, kinds[name], kinds), math.nan) / seconds.get(kinds[name], 1)
        values = rows.number(node) * (unit if kinds[name] in MOMENTS else 1.0)
        columns.append(pl.Series(name, values, dtype=pl.Float64))
    return replace(batch, frame=batch.frame.with_columns(columns))


def unchanged(batch: Batch) -> Batch:
    """The rows of `with_changes`, as they were."""
    past = [one for one in batch.frame if one.name.startswith(_BEFORE)]
    columns = (one.alias(one.name.removeprefix(_BEFORE)) for one in past)
    return replace(batch, frame=batch.frame.with_columns(*columns))
