"""What a formula's functions need of the training rows: passes to learn in, and rows left out.

As in R, a function learns from every training row that has the value, before rows are dropped for
gaps elsewhere.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from linmod.arrays import Mask
from linmod.formula.nodes import Node
from linmod.io import Batch, Kind, Table
from linmod.transforms import Evaluator, Learned, Transform
from linmod.transforms.evaluator import any_of


def learning_calls(nodes: Iterable[Node]) -> dict[str, Transform]:
    inner = (part for node in nodes for part in node.walk())
    return {call.text: call for call in inner if isinstance(call, Transform) and call.passes}


def declared_levels(table: Table) -> dict[str, tuple[str, ...]]:
    return {name: column.declared for name, column in table.types.items() if column.declared}


def learn_transforms(
    nodes: Iterable[Node], table: Table, kinds: Mapping[str, Kind]
) -> dict[str, Learned]:
    calls, declared = learning_calls(nodes), declared_levels(table)
    passes_left = {text: call.passes for text, call in calls.items()}
    learned: dict[str, Learned] = {}
    while any(passes_left.values()):
        ready = [
            call
            for text, call in calls.items()
            if passes_left[text] and not any(map(passes_left.get, learning_calls(call.arguments)))
        ]
        tallied = {call.tally_key: call for call in ready}
        distinct = list(tallied.values())
        task = partial(_tally, distinct, kinds, dict(learned), declared)
        merged = table.reduce(task, partial(_merge, distinct), "Learning")
        totals = dict(zip(tallied, merged, strict=True))
        for call in ready:
            with np.errstate(all="ignore"):
                learned[call.text] = call.learn(learned.get(call.text), totals[call.tally_key])
            passes_left[call.text] -= 1
    return learned


def _tally(
    calls: Sequence[Transform],
    kinds: Mapping[str, Kind],
    learned: Mapping[str, Learned],
    declared: Mapping[str, Sequence[str]],
    batch: Batch,
) -> list[Any]:
    rows = Evaluator(batch, kinds, learned, declared=declared)
    return [call.tally(rows) for call in calls]


def _merge(calls: Sequence[Transform], left: list[Any], right: list[Any]) -> list[Any]:
    return [call.merge(a, b) for call, a, b in zip(calls, left, right, strict=True)]


class Filter(NamedTuple):
    """An expression with gaps of its own, such as cut(x, c(0, 5)), that drops rows."""

    node: Node
    takes_gaps: bool  # whether it drops only the rows that a call in it does not cover

    def dropped(self, rows: Evaluator) -> Mask | None:
        if self.takes_gaps:
            return any_of(outside for _, outside in rows.outside(self.node))
        return rows.missing(self.node)


def passing(filters: Sequence[Filter], rows: Evaluator) -> Mask:
    dropped = any_of(one.dropped(rows) for one in filters)
    return np.ones(rows.batch.size, dtype=bool) if dropped is None else ~dropped
