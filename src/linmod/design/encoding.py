"""A batch of rows to a block of the design matrix: the one stage that runs for every batch."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from linmod.arrays import Floats, Ints, Mask
from linmod.design.design import Design
from linmod.design.expressions import Evaluator
from linmod.design.variables import Factor
from linmod.errors import LinmodError, listing
from linmod.formula.nodes import Name, Node
from linmod.linalg import Block, Grouped
from linmod.tables import Batch

_MOST_DUMMIES = 12  # up to here BLAS on dummy columns is faster than grouped sums


@dataclass(frozen=True)
class Encoded:
    block: Block
    offset: Floats | None
    actual: Floats | None  # the response on the formula's scale, where the batch has it
    weights: Floats | None

    @property
    def response(self) -> Floats:
        """What the columns have to explain."""
        assert self.actual is not None
        return self.actual if self.offset is None else self.actual - self.offset


class Fault(NamedTuple):
    """Rows that the design cannot code, and why."""

    rows: Mask
    reason: str
    variable: Node
    sort: str  # "missing", "unseen" or "not finite"


def encode(design: Design, batch: Batch) -> Encoded:
    """Every row must be one that `screen` finds no fault with."""
    evaluator = Evaluator(batch, design.kinds, design.bases)
    values: dict[str, Any] = {
        text: one.codes(evaluator) if isinstance(one, Factor) else one.values(evaluator)
        for text, one in design.variables.items()
    }
    positions: list[int] = []
    dense: list[tuple[Floats, ...]] = []
    grouped: list[Grouped] = []
    for term, flags, span in zip(design.terms.terms, design.coding, design.spans, strict=True):
        if len(term) == 1 and term[0] not in design.factors:
            positions += span
            dense += [(column,) for column in values[term[0]]]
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
        block,
        sum(offsets[1:], start=offsets[0]) if offsets else None,
        evaluator.number(terms.response) if present >= set(terms.response.inputs) else None,
        batch.numbers(design.weights) if design.weights and design.weights in present else None,
    )


def _cells(
    design: Design, choices: Mapping[str, range], span: range, values: Mapping[str, Any]
) -> Iterator[tuple[Ints, Ints | None, tuple[Floats, ...]]]:
    """Per product of numbers: a column for each cell of the factors, and each row's cell."""
    factors = [name for name in choices if name in design.factors]
    numerics = [name for name in choices if name not in design.factors]
    grid = np.reshape(span, [len(picks) for picks in choices.values()], order="F")
    grid = grid.transpose([list(choices).index(name) for name in numerics + factors])
    codes: Ints | None = None
    if factors:
        shifted = [values[name] - choices[name].start for name in factors]
        shape = grid.shape[len(numerics) :]
        codes = shifted[0] if len(shape) == 1 else np.ravel_multi_index(shifted, shape, mode="clip")
        codes = np.where(np.minimum.reduce(shifted) < 0, math.prod(shape), codes)
    for picks in itertools.product(*(choices[name] for name in numerics)):
        arrays = tuple(values[name][pick] for name, pick in zip(numerics, picks, strict=True))
        yield np.ravel(grid[picks]), codes, arrays


def screen(design: Design, batch: Batch, also: Sequence[Node] = ()) -> list[Fault]:
    """What keeps rows of new data from being coded. `also` are numbers that they must have too."""
    evaluator, faults = Evaluator(batch, design.kinds, design.bases), []
    variables = [(one.node, one) for one in design.variables.values()]
    for node, variable in [*variables, *((node, None) for node in (*design.terms.offsets, *also))]:
        if not (variable and variable.takes_gaps):
            gaps = ((name, batch.missing(name)) for name in node.inputs)
            faults += [
                Fault(rows, f"{name} is missing", node, "missing")
                for name, rows in gaps
                if rows is not None
            ]
        if isinstance(variable, Factor):
            rows = variable.codes(evaluator) < 0
            reason, sort = f"{node.text} has a level not seen in training", "unseen"
        else:
            columns = variable.values(evaluator) if variable else [evaluator.number(node)]
            rows = np.asarray(~np.isfinite(columns).all(axis=0))
            reason, sort = f"{node.text} is not a finite number", "not finite"
        if rows.any():
            faults.append(Fault(rows, reason, node, sort))
    return faults


def not_finite(node: Node, batch: Batch, index: int) -> LinmodError:
    if isinstance(node, Name):
        value = batch.numbers(node.name)[index]
        return LinmodError(
            f"Column '{node.name}' holds {value} in {batch.where(index)}, and a model needs finite "
            f"numbers. Correct it, or declare it missing with --na={value} (na= in Python)."
        )
    cells = (batch.frame.get_column(name)[index] for name in node.inputs)
    told = [f"{cell:.15g}" if isinstance(cell, float) else repr(cell) for cell in cells]
    inputs = listing(f"{name} is {cell}" for name, cell in zip(node.inputs, told, strict=True))
    return LinmodError(
        f"{node.text} is not a finite number in {batch.where(index)}"
        f"{inputs and ', where ' + inputs}. Change the transform, or remove or correct such rows."
    )
