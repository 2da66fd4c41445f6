"""Which rows of new data a design cannot code, and why."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from linmod.arrays import Mask
from linmod.design.design import Design
from linmod.design.variables import Factor
from linmod.errors import LinmodError, listing, option
from linmod.formula.nodes import Name, Node
from linmod.io import Batch
from linmod.transforms import Evaluator

GAPS = ("missing", "no earlier row")  # the sorts of fault where a value is absent


class Fault(NamedTuple):
    """Rows that the design cannot code, and why."""

    rows: Mask
    reason: str
    variable: Node
    # "missing", "no earlier row", "outside", "unseen", "no effect", "not finite", "code" or, from
    # a model, "not estimable"
    sort: str


def screen(design: Design, batch: Batch, also: Sequence[Node] = ()) -> list[Fault]:
    """What keeps rows of new data from being coded. `also` are numbers that they must have too."""
    evaluator, needed_lags = design.evaluator(batch), design.lags.keys() & set(design.required)
    faults: list[Fault] = []
    variables = [(one.node, one) for one in design.variables.values()]
    for node, variable in [*variables, *((node, None) for node in (*design.terms.offsets, *also))]:
        for call, rows in evaluator.outside(node):
            reason = f"{call.operand.text} is outside the {call.domain} of {call.text}"
            faults += [Fault(rows, reason, node, "outside")] if rows.any() else []
        if not (variable and variable.takes_gaps):
            faults += _gaps(design, node, evaluator)
        # A lag that training required is never filled as a gap is.
        for name in filter(needed_lags.__contains__, node.inputs):
            if (absent := batch.missing(name)) is not None:
                fault = _no_earlier_row(design, name, absent, node)
                if not any(one.variable is node and one.reason == fault.reason for one in faults):
                    faults.append(fault)
        if isinstance(variable, Factor):
            rows = variable.codes(evaluator) < 0
            reason, sort = f"{node.text} has a level not seen in training", "unseen"
        else:
            columns = variable.values(evaluator) if variable else [evaluator.number(node)]
            rows = np.asarray(~np.isfinite(columns).all(axis=0))
            reason, sort = f"{node.text} is not a finite number", "not finite"
        if rows.any():
            faults.append(Fault(rows, reason, node, sort))
    return [
        *faults,
        *_codes([*design.terms.nodes[1:], *also], batch),
        *_without_effect(design, evaluator),
    ]


def code_column(name: str) -> str:
    """Where a batch of new rows marks the cells that hold a code such as -999."""
    return f"\0code in {name}"


def _codes(nodes: Sequence[Node], batch: Batch) -> list[Fault]:
    present = set(batch.frame.columns)
    coded = {name: node for node in nodes for name in node.inputs if code_column(name) in present}
    reason = "{} looks like a code for missing: declare it with na=, or keep it with not_na="
    return [
        Fault(batch.frame[code_column(name)].to_numpy(), reason.format(name), node, "code")
        for name, node in coded.items()
    ]


def _without_effect(design: Design, evaluator: Evaluator) -> list[Fault]:
    if not (absorbed := design.absorbed):
        return []
    faults, codes = [], absorbed.codes(evaluator)
    for effect, own in zip(absorbed.effects, codes, strict=True):
        faults += _gaps(design, effect.node, evaluator)
        reason = f"{effect.node.text} has a level not seen in training"
        faults.append(Fault(own < 0, reason, effect.node, "no effect"))
    reason = f"no training rows connect these levels of {listing(absorbed.counts)}"
    faults.append(Fault(absorbed.apart(codes), reason, absorbed.effects[0].node, "no effect"))
    return [fault for fault in faults if fault.rows.any()]


def _gaps(design: Design, node: Node, evaluator: Evaluator) -> list[Fault]:
    gaps = evaluator.missing(node)
    if gaps is None:
        return []
    causes, left = {}, gaps
    for name in node.inputs:
        if (rows := evaluator.batch.missing(name)) is not None:
            causes[name], left = rows & gaps, left & ~rows
    for _, rows in evaluator.outside(node):
        left = left & ~rows
    causes.setdefault(node.text, left)
    faults = []
    for name, rows in causes.items():
        if name in design.lags:
            faults.append(_no_earlier_row(design, name, rows, node))
        else:
            faults.append(Fault(rows, f"{name} is missing", node, "missing"))
    return [fault for fault in faults if fault.rows.any()]


def _no_earlier_row(design: Design, name: str, rows: Mask, node: Node) -> Fault:
    reason = f"the earlier row for {name} is absent, or has no {design.lags[name].column}"
    return Fault(rows, reason, node, "no earlier row")


def not_finite(node: Node, batch: Batch, index: int) -> LinmodError:
    if isinstance(node, Name):
        value = batch.numbers(node.name)[index]
        return LinmodError(
            f"Column '{node.name}' holds {value} in {batch.where(index)}, and a model needs finite "
            f"numbers. Correct it, or declare it missing with {option('na', str(value))}."
        )
    cells = (batch.frame.get_column(name)[index] for name in node.inputs)
    told = [f"{cell:.15g}" if isinstance(cell, float) else repr(cell) for cell in cells]
    inputs = listing(f"{name} is {cell}" for name, cell in zip(node.inputs, told, strict=True))
    return LinmodError(
        f"{node.text} is not a finite number in {batch.where(index)}"
        f"{inputs and ', where ' + inputs}. Change the transform, or remove or correct such rows."
    )
