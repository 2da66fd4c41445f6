"""Rows of the design at chosen values of some predictors, averaged over all the others.

A term's columns depend on its own variables alone. So each term is coded on a small grid of its
own, and the grid of all the predictors, which grows exponentially, is never built.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from functools import cached_property

import numpy as np
import polars as pl

from linmod.arrays import Floats, Ints
from linmod.design import Design, encode, screen
from linmod.design.absorbed import FixedEffect
from linmod.design.variables import Coding, Factor
from linmod.errors import LinmodError
from linmod.formula.nodes import Name
from linmod.frozen import frozen, replace
from linmod.inference.predictors import Predictor, Predictors, level_column
from linmod.io import Batch
from linmod.linalg import Block
from linmod.transforms.levels import MISSING

MOST_CELLS = 50_000_000  # rows times columns


@frozen(kw_only=True)
class _Given(Factor):
    """A factor that reads its levels from a column, and is coded as it was."""

    original: Factor

    @cached_property
    def contrast(self) -> str | None:
        return self.original.contrast

    @classmethod
    def of(cls, factor: Factor, column: str) -> _Given:
        return cls(
            Name(column),
            factor.levels,
            takes_gaps=MISSING in factor.levels,
            groups=factor.groups,
            original=factor,
        )


@frozen(kw_only=True)
class Subdesign(Design):
    """Some terms of a design, in the columns that they have there."""

    flags: Coding

    @cached_property
    def coding(self) -> Coding:
        return self.flags

    @classmethod
    def of(cls, design: Design, terms: Sequence[int], given: Iterable[str] = ()) -> Subdesign:
        """The term after the last is the offsets. A `given` factor reads its `level_column`."""
        design, count = design.without_effects, len(design.terms.terms)
        own = [index for index in terms if index < count]
        kept = design.terms.only(design.terms.terms[index] for index in own)
        variables, kinds = {text: design.variables[text] for text in kept.variables}, {}
        for text in variables.keys() & set(given):
            column = level_column(design.factors[text])
            variables[text], kinds[column] = _Given.of(design.factors[text], column), "text"
        settings = {field.name: getattr(design, field.name) for field in fields(Design)}
        settings |= {
            "terms": replace(
                kept,
                response=Name("\0"),  # in no batch, so that it is never worked out
                variables={text: one.node for text, one in variables.items()},
                offsets=kept.offsets if count in terms else (),
            ),
            "variables": variables,
            "kinds": {**design.kinds, **kinds},
            "weights": None,
        }
        return cls(**settings, flags=tuple(design.coding[index] for index in own))

    @classmethod
    def of_variable(cls, design: Design, factor: str, contrasts: bool) -> Subdesign:
        """A factor as a term by itself, with contrasts or with a column for every level."""
        design = design.without_effects
        alone = replace(design, terms=design.terms.only([(factor,)]))
        return replace(cls.of(alone, [0], [factor]), flags=((contrasts,),))

    def block(self, batch: Batch) -> Block:
        """With the offset as one more column, whose coefficient is 1."""
        encoded = encode(self, batch)
        block = encoded.block
        offset = np.zeros(batch.size) if encoded.offset is None else encoded.offset
        positions = np.append(block.positions, block.width)
        dense = (*block.dense, (offset,))
        return replace(block, width=block.width + 1, positions=positions, dense=dense)

    def matrix(self, batch: Batch) -> Floats:
        """`block` written out, without the constant. A row that cannot be coded is NaN."""
        _check_size(batch.size, self.width)
        coded = np.ones(batch.size, dtype=bool)
        with np.errstate(all="ignore"):
            for fault in screen(self, batch):
                coded &= ~fault.rows
            block = self.block(batch.filter(coded))
        matrix = np.full((batch.size, self.width), np.nan)
        matrix[coded] = block.matrix(slice(0, block.size))[:, 1:]
        return matrix


def columns_of(design: Design, terms: Iterable[int]) -> Ints:
    """Where the columns of a part's `matrix` stand in a function of the whole design."""
    spans = [design.spans[index] for index in terms if index < len(design.spans)]
    return np.array([*(column for span in spans for column in span), design.width], dtype=np.intp)


def batch_of(columns: Iterable[pl.Series], size: int) -> Batch:
    return Batch(pl.DataFrame(list(columns)), np.arange(1, size + 1), "")


def _check_size(rows: int, columns: int) -> None:
    if rows * columns > MOST_CELLS:
        raise LinmodError(
            f"This question needs {rows:,} combinations of values in {columns:,} columns, and the "
            f"limit is {MOST_CELLS:,} cells. Pool rare levels with lump=, and fit again."
        )


@frozen
class ReferenceGrid:
    """Numbers stand at their means. Levels weigh equally, or `by_shares` as in training."""

    predictors: Predictors
    by_shares: bool = False

    def rows(self, at: Mapping[Predictor, pl.Series], terms: Iterable[int] | None = None) -> Floats:
        """A function of the coefficients for each row of `at`: of all the terms, or of some."""
        design = self.predictors.design
        size = len(next(iter(at.values())))
        _check_size(size, design.width)
        functions = np.zeros((size, design.width + 1))
        functions[:, 0] = 1.0
        for term in range(len(self.predictors.by_term)) if terms is None else terms:
            functions[:, columns_of(design, [term])] += self._averaged(term, at, size)
        return functions

    def _averaged(self, term: int, at: Mapping[Predictor, pl.Series], size: int) -> Floats:
        members = self.predictors.by_term[term]
        fixed = [one for one in members if one in at]
        spread = {one: self._spread(one) for one in members if one not in at}
        shape = (size if fixed else 1, *(len(values) for values, _ in spread.values()))
        part = Subdesign.of(self.predictors.design, [term], self.predictors.given)
        _check_size(math.prod(shape), part.width)
        row, *picks = np.indices(shape).reshape(len(shape), -1)
        columns = [at[one].gather(row).rename(one.column) for one in fixed]
        weights = np.ones(len(row))
        for (one, (values, shares)), pick in zip(spread.items(), picks, strict=True):
            columns.append(values.gather(pick).rename(one.column))
            weights *= shares[pick]
        matrix = part.matrix(batch_of(columns, len(row))) * weights[:, None]
        return np.asarray(matrix.reshape(shape[0], -1, part.width).sum(axis=1))

    def _spread(self, predictor: Predictor) -> tuple[pl.Series, Floats]:
        """The values to average over, and their weights."""
        if not predictor.levels:
            return pl.Series([self.predictors.mean(predictor)]), np.ones(1)
        count = len(predictor.levels)
        shares = self.predictors.shares(predictor) if self.by_shares else None
        return predictor.values, np.full(count, 1 / count) if shares is None else shares


def with_effects(
    predictors: Predictors, functions: Floats, at: Mapping[Predictor, pl.Series], *, equally: bool
) -> Floats:
    """Add the absorbed effects to some functions, in the further columns that `contrasts` takes.

    An effect whose own column is in `at` stands at that level. Any other is averaged: `equally`
    over its levels, or else over the rows. What the effects fix cannot be set without them.
    """
    if not (absorbed := predictors.design.absorbed):
        return functions
    functions, unknown, averaged = functions.copy(), np.zeros(len(functions)), 0.0
    own = {effect: one for one in at if (effect := _effect_of(predictors, one))}
    for one in at:
        if is_fixed(predictors, one):
            unknown += at[one].rank("dense").fill_null(0).to_numpy()
    levels = []
    for effect in absorbed.effects:
        count, shares = len(effect.levels), effect.weights / effect.weights.sum()
        if effect in own:
            weights = np.eye(count)[_places(effect, at[own[effect]])]
            levels.append((weights - shares) / np.sqrt(effect.weights))
        elif equally and absorbed.connected:
            weights = np.full(count, 1 / count)
            averaged += float(np.sum((weights - shares) ** 2 / effect.weights))
        else:
            continue
        parts = weights @ effect.parts.T
        functions[:, 1:-1] -= parts[..., :-1]
        functions[:, -1] += parts[..., -1]
    return np.column_stack([functions, unknown, np.full(len(unknown), averaged**0.5), *levels])


def is_fixed(predictors: Predictors, predictor: Predictor) -> bool:
    """Whether the effects leave nothing of it, and yet it is not one of them."""
    fixed = predictors.fixed_by_effects
    return bool(fixed) and fixed >= set(predictor.inputs) and not _effect_of(predictors, predictor)


def moves_effects(predictors: Predictors, predictor: Predictor) -> bool:
    """Whether it cannot change unless an absorbed effect does."""
    return is_fixed(predictors, predictor) or bool(_effect_of(predictors, predictor))


def _effect_of(predictors: Predictors, predictor: Predictor) -> FixedEffect | None:
    """The absorbed effect that has this predictor's levels, if one does."""
    absorbed = predictors.design.absorbed
    for effect in absorbed.effects if absorbed.connected else ():
        alike = effect.node == Name(predictor.name) and len(effect.levels) == len(predictor.levels)
        if alike and _places(effect, predictor.values).min() >= 0:
            return effect
    return None


def _places(effect: FixedEffect, values: pl.Series) -> Ints:
    if not effect.levels.values.dtype.is_float():
        truths = values.dtype.is_float()
        return effect.levels.places(
            values.cast(bool).cast(str).str.to_uppercase() if truths else values
        )
    return effect.levels.places(pl.Series(values.cast(pl.Float64, strict=False).to_numpy()))
