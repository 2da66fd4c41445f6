"""A batch of rows to a block of the design matrix, and why some rows cannot be coded."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from linmod.arrays import Floats, Ints, Mask
from linmod.design.design import Design
from linmod.design.variables import Factor, Variable
from linmod.errors import LinmodError, listing, option
from linmod.formula.nodes import Name, Node
from linmod.frozen import frozen, replace
from linmod.io import Batch
from linmod.linalg import Block, Grouped
from linmod.transforms import Evaluator

_MOST_DUMMIES = 12  # up to here BLAS on dummy columns is faster than grouped sums
GAPS = ("missing", "no earlier row")  # the sorts of fault where a value is absent


@frozen
class Encoded:
    design: Design
    batch: Batch
    block: Block
    offset: Floats | None
    actual: Floats | None  # the response on the formula's scale, where the batch has it
    weights: Floats | None
    levels: Sequence[Ints] = ()  # each row's, in each absorbed effect

    def coded_for(self, design: Design) -> "Encoded":
        return self if design is self.design else encode(design, self.batch)

    @property
    def alone(self) -> Mask:
        """The rows that the absorbed effects fit exactly, whatever their values."""
        return self.design.absorbed.alone(self.levels, self.block.size)

    @property
    def effect_leverage(self) -> Floats:
        """What the absorbed effects add to each row's leverage."""
        own = self.design.absorbed.variances(self.levels)
        return own if self.weights is None else own * self.weights

    @property
    def observed(self) -> Floats:
        """`actual`, for rows that must have it."""
        assert self.actual is not None
        return self.actual

    @property
    def response(self) -> Floats:
        """What the columns have to explain."""
        return self.observed if self.offset is None else self.observed - self.offset

    @cached_property
    def root_weights(self) -> Floats:
        return np.ones(self.block.size) if self.weights is None else np.sqrt(self.weights)

    def with_offset(self, fitted: Floats) -> Floats:
        return fitted if self.offset is None else fitted + self.offset


class Reweighted(NamedTuple):
    """What one step of an iterative fit makes of some rows."""

    response: Floats  # on the scale of the sum of the terms, with any offset in it
    weights: Floats  # positive. The user's weights multiply them.
    sums: Any = None  # whatever else the estimator wants added up over the rows

    def applied_to(self, rows: Encoded) -> Encoded:
        weights = self.weights if rows.weights is None else self.weights * rows.weights
        return replace(rows, actual=self.response, weights=weights)


Working = Callable[[Encoded], Reweighted]


def encode(design: Design, batch: Batch) -> Encoded:
    """Every row must be one that `screen` finds no fault with."""
    if design.terms.absorbed:
        return _within_effects(design, batch)
    evaluator = design.evaluator(batch)
    values = {text: _values(one, evaluator) for text, one in design.variables.items()}
    positions: list[int] = []
    dense: list[tuple[Floats, ...]] = []
    grouped: list[Grouped] = []
    for term, flags, span in zip(design.terms.terms, design.coding, design.spans, strict=True):
        if len(term) == 1 and term[0] not in design.factors:
            positions += span
            dense += zip(values[term[0]])
            continue
        if not span:
            continue
        choices = dict(zip(term, design.choices(term, flags), strict=True))
        for columns, codes, arrays in _cells(design, choices, span, values):
            if codes is None:
                positions.append(columns[0])
                dense.append(arrays)
            elif len(columns) <= _MOST_DUMMIES:
                positions += columns.tolist()
                dense += [(codes == cell, *arrays) for cell in range(len(columns))]
            else:
                product = math.prod(arrays[1:], start=arrays[0]) if arrays else None
                grouped.append(Grouped(columns, codes, product))
    block = Block(batch.size, design.width, np.array(positions, np.intp), (*dense,), (*grouped,))

    terms, present = design.terms, set(batch.frame.columns)
    offsets = [evaluator.number(node) for node in terms.offsets]
    return Encoded(
        design,
        batch,
        block,
        sum(offsets[1:], start=offsets[0]) if offsets else None,
        evaluator.number(terms.response) if present >= set(terms.response.inputs) else None,
        design.weights_of(batch),
    )


def _within_effects(design: Design, batch: Batch) -> Encoded:
    absorbed = design.absorbed
    plain, count = encode(design.without_effects, batch), len(absorbed.effects)
    kept = [one.to_numpy() for one in batch.frame if one.name.startswith(absorbed.tag)]
    own, *rest = kept or _parts_and_within(design, plain, absorbed.codes(design.evaluator(batch)))
    levels: list[Any] = rest[:count]
    columns = tuple((one,) for one in rest[count:])
    block = Block(batch.size, design.width, np.arange(1, design.width), columns, ())
    rows = replace(plain, design=design, block=block, levels=levels)
    if absorbed.found_anew and plain.actual is not None:
        return replace(rows, actual=plain.actual - own)
    return replace(rows, offset=plain.with_offset(own))


def _parts_and_within(design: Design, plain: Encoded, levels: Sequence[Ints]) -> list[Any]:
    """The effects' part of the response, each row's levels, and what is left of each column."""
    absorbed = design.absorbed
    columns = (absorbed.within(at, x, levels) for at, x in enumerate(plain.block.written_out()))
    return [absorbed.part(-1, levels), *levels, *columns]


def with_effects_taken_out(design: Design, levels: Sequence[Ints], plain: Encoded) -> Batch:
    """With more columns, that spare `encode` most of its work."""
    found, batch = _parts_and_within(design, plain, levels), plain.batch
    added = [pl.Series(f"{design.absorbed.tag} {at}", one) for at, one in enumerate(found)]
    return replace(batch, frame=pl.DataFrame([*batch.frame, *added]))


def _values(variable: Variable, evaluator: Evaluator) -> Any:
    """A number's columns, or a factor's codes. A factor with contrasts is coded as numbers."""
    if not isinstance(variable, Factor):
        return variable.values(evaluator)
    codes = variable.codes(evaluator)
    return list(variable.matrix.T[:, codes]) if variable.contrast else codes


def _cells(
    design: Design, choices: Mapping[str, range], span: range, values: Mapping[str, Any]
) -> Iterator[tuple[Ints, Ints | None, tuple[Floats, ...]]]:
    """Per product of numbers: a column for each cell of the factors, and each row's cell.

    In x:f:g, the one product is x, and a row's cell is its pair of levels. A row at a baseline
    that has no column gets the code after the last cell.
    """
    factors = [name for name in choices if not isinstance(values[name], list)]
    numerics = [name for name in choices if name not in factors]
    grid = np.reshape(span, [len(picks) for picks in choices.values()], order="F")
    grid = grid.transpose([list(choices).index(name) for name in numerics + factors])
    codes: Ints | None = None
    if factors:
        shifted = [values[name] - choices[name].start for name in factors]
        shape = grid.shape[len(numerics) :]
        codes = shifted[0] if len(shape) == 1 else np.ravel_multi_index(shifted, shape, mode="clip")
        codes = np.where(np.minimum.reduce(shifted) < 0, math.prod(shape), codes)
    for places in np.ndindex(grid.shape[: len(numerics)]):
        pairs = zip(numerics, places, strict=True)
        arrays = tuple(values[name][choices[name][place]] for name, place in pairs)
        yield np.ravel(grid[places]), codes, arrays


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
