"""The keys `design.timeline` and `design.absorbed`: how lags are found, and the levels' parts."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from linmod.design import Design
from linmod.design.absorbed import Absorbed, FixedEffect
from linmod.design.keys import Keys
from linmod.design.learning import learning_calls
from linmod.design.timeline import Timeline, TimeStep
from linmod.formula.nodes import Name, Node
from linmod.formula.terms import crossed_parts
from linmod.model_file.codec import (
    COUNT,
    FLAG,
    INDICES,
    NUMBER,
    TEXT,
    VECTOR,
    Codec,
    Field,
    list_of,
    need,
    one_of,
    optional,
    record,
)
from linmod.transforms.kinds import variable_kind
from linmod.transforms.lags import Earlier, earlier_columns

TIMELINE = record(
    Timeline,
    time=TEXT,
    unit=optional(TEXT),
    step=record(
        TimeStep,
        size=NUMBER,
        calendar=optional(one_of("months", "weeks", "weekdays")),
        weekdays=list_of(COUNT),
    ),
    lags=list_of(record(Earlier.of, column=TEXT, steps=COUNT)),
)


def _read_levels(items: Any, at: str) -> Keys:
    need(type(items) is list and items, at)
    labels = type(items[0]) is str
    return Keys(pl.Series(list_of(TEXT).read(items, at) if labels else VECTOR.read(items, at)))


_EFFECT = record(
    dict,
    expression=TEXT,
    levels=Codec(lambda keys: keys.values.to_list(), _read_levels),
    parts=list_of(VECTOR),
    weights=VECTOR,
    alone=INDICES,
    links=VECTOR,
    in_cluster=FLAG,
    redundant=Field(COUNT, default=0),
).via(
    lambda one: {**vars(one), "expression": one.node.text, "alone": np.flatnonzero(one.alone)}, dict
)
ABSORBED = record(
    dict,
    effects=list_of(_EFFECT),
    centres=VECTOR,
    rounding=Field(VECTOR, "eps"),
    slack=VECTOR,
    total_squares=NUMBER,
    rows_alone=Field(COUNT, "n_alone"),
    fixed_inputs=Field(list_of(TEXT), default=()),
)


def absorbed_of(saved: dict[str, Any], nodes: Sequence[Node]) -> Absorbed:
    """`nodes` are the effects' expressions, which are read once the columns are known."""
    effects = []
    for node, one in zip(nodes, saved["effects"], strict=True):
        count = len(one["levels"])
        need(all(len(row) == count for row in (*one["parts"], one["weights"])), "the effects")
        alone = np.isin(np.arange(count), one["alone"])
        figures = (np.array(one["parts"]), one["weights"], alone, one["links"], one["in_cluster"])
        effects.append(FixedEffect(node, one["levels"], *figures, one["redundant"]))
    return Absorbed(**{**saved, "effects": tuple(effects)})


def conditions(design: Design, nodes: Sequence[Node]) -> Iterator[tuple[str, object]]:
    """`nodes` are all the expressions of the design."""
    kinds = design.kinds
    yield "the lags", earlier_columns([*nodes, *design.terms.absorbed]).keys() <= design.lags.keys()
    if line := design.timeline:
        yield "the lags", kinds.get(line.time) in ("number", "date", "timestamp")
        yield "the lags", line.unit in (None, *kinds) and 0 < line.step.size < np.inf
        yield "the lags", (line.step.calendar == "weekdays") == bool(line.step.weekdays)
        yield "the lags", all(kinds.get(one.name) == kinds.get(one.column, "") for one in line.lags)
    if not (absorbed := design.absorbed):
        return
    yield "the effects", absorbed.effects and design.intercept and not design.all_levels
    yield "the effects", set(design.terms.absorbed_columns) <= set(kinds)
    yield "the effects", not learning_calls(design.terms.absorbed)
    for vector in (absorbed.centres, absorbed.eps, absorbed.slack):
        yield "the effects", len(vector) == design.width and np.isfinite(vector).all()
    yield "the effects", 0 < absorbed.total_squares < np.inf
    for one in absorbed.effects:
        levels = one.levels.values
        yield "the effects", all(variable_kind(part, kinds) for part in crossed_parts(one.node))
        numbers = isinstance(one.node, Name) and kinds[one.node.name] == "number"
        yield "the effects", levels.dtype.is_float() == numbers
        yield "the effects", (levels[1:] > levels[:-1]).all() and (one.weights > 0).all()
        yield "the effects", len(one.parts) == design.width and (np.abs(one.parts) < 1e150).all()
        yield "the effects", len(one.links) in (0, len(levels)) and not one.alone.all()
