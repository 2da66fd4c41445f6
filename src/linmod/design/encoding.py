"""A batch of rows to a block of the design matrix: the one stage that runs for every batch."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from linmod.arrays import Floats, Ints, Mask
from linmod.design.absorbed import NO_EFFECTS, Absorbed
from linmod.design.design import Design
from linmod.design.variables import Factor, Variable
from linmod.errors import LinmodError
from linmod.io import Batch
from linmod.linalg import Block, Grouped
from linmod.transforms import Evaluator

_MOST_DUMMIES = 12  # up to here BLAS on dummy columns is faster than grouped sums


@dataclass(frozen=True)
class Encoded:
    block: Block
    offset: Floats | None
    actual: Floats | None  # the response on the formula's scale, where the batch has it
    weights: Floats | None
    levels: Sequence[Ints] = ()  # each row's, in each absorbed effect
    absorbed: Absorbed = NO_EFFECTS

    @property
    def alone(self) -> Mask:
        """The rows that the absorbed effects fit exactly, whatever their values."""
        return self.absorbed.alone(self.levels, self.block.size)

    @property
    def effect_leverage(self) -> Floats:
        """What the absorbed effects add to each row's leverage."""
        own = self.absorbed.variances(self.levels)
        return own if self.weights is None else own * self.weights

    @property
    def response(self) -> Floats:
        """What the columns have to explain."""
        assert self.actual is not None
        return self.actual if self.offset is None else self.actual - self.offset

    @cached_property
    def root_weights(self) -> Floats:
        return np.ones(self.block.size) if self.weights is None else np.sqrt(self.weights)

    def with_offset(self, fitted: Floats) -> Floats:
        return fitted if self.offset is None else fitted + self.offset


def encode(design: Design, batch: Batch) -> Encoded:
    """Every row must be one that `screen` finds no fault with."""
    if design.terms.absorbed:
        return _within_effects(design, batch)
    evaluator = design.evaluator(batch)
    values: dict[str, Any] = {
        text: _values(one, evaluator) for text, one in design.variables.items()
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


def _within_effects(design: Design, batch: Batch) -> Encoded:
    if not (absorbed := design.absorbed):
        effects = " + ".join(f"factor({node.text})" for node in design.terms.absorbed)
        raise LinmodError(
            "Only least squares can absorb the effects after |: a penalty and auto cannot. Write "
            f"them as terms, with + {effects}, or use fit or a search without a penalty."
        )
    plain, count = encode(design.without_effects, batch), len(absorbed.effects)
    kept = [one.to_numpy() for one in batch.frame if one.name.startswith(absorbed.tag)]
    own, *rest = kept or _parts_and_within(design, plain, batch)
    levels: list[Any] = rest[:count]
    columns = tuple((one,) for one in rest[count:])
    block = Block(batch.size, design.width, np.arange(1, design.width), columns, ())
    if absorbed.found_anew and plain.actual is not None:
        return Encoded(block, plain.offset, plain.actual - own, plain.weights, levels, absorbed)
    return Encoded(block, plain.with_offset(own), plain.actual, plain.weights, levels, absorbed)


def _parts_and_within(design: Design, plain: Encoded, batch: Batch) -> list[Any]:
    """The effects' part of the response, each row's levels, and what is left of each column."""
    absorbed = design.absorbed
    levels = absorbed.codes(design.evaluator(batch))
    columns = (absorbed.within(at, x, levels) for at, x in enumerate(plain.block.written_out()))
    return [absorbed.part(-1, levels), *levels, *columns]


def with_effects_taken_out(design: Design, batch: Batch) -> Batch:
    """With more columns, that spare `encode` most of its work for this design."""
    found = _parts_and_within(design, encode(design.without_effects, batch), batch)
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
