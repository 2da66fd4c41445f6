"""The rows that a search by robust errors keeps in memory, and each kind of errors on them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from linmod.arrays import Floats, Ints, Mask
from linmod.design import Design, encode
from linmod.errors import LinmodError
from linmod.estimators.problem import FoldOf, Problem
from linmod.inference.covariance import Covariance
from linmod.inference.covariance.sandwich import Meat, Sizes
from linmod.io import Batch, Table

MOST_CELLS = 30_000_000
MOST_WORK = 30_000_000_000  # rows x columns cubed: about a minute with ten folds


@dataclass(frozen=True)
class ScoreRows:
    design: Design
    covariance: Covariance
    values: Floats  # the design's columns and the response
    root_weights: Floats
    absorbed_leverage: Floats
    folds: Ints
    keys: pl.DataFrame  # the columns that the errors go by
    alone: Mask  # in an absorbed level

    @classmethod
    def of(
        cls, design: Design, table: Table, covariance: Covariance, fold_of: FoldOf | None
    ) -> ScoreRows:
        cells = table.height * design.width
        if cells > MOST_CELLS or cells * design.width**2 > MOST_WORK:
            raise LinmodError(
                "A search by p steps by the errors asked for, and cannot work those out for "
                f"{table.height:,} rows of {design.width:,} columns at each step. Search with "
                'by="bic", which needs no errors, or search with classical errors and fit the '
                "chosen terms with yours."
            )
        task = partial(_rows, design, covariance.columns, fold_of)
        keys, *arrays = zip(*table.map(task, "Reading rows"), strict=True)
        values, roots, leverage, folds, alone = map(np.concatenate, arrays)
        return cls(design, covariance, values, roots, leverage, folds, pl.concat(keys), alone)

    def of_training(self, train: Problem) -> ScoreRows:
        keep = np.isin(self.folds, list(train.folds))
        names = ("values", "root_weights", "absorbed_leverage", "folds", "alone")
        keys = self.keys.filter(keep) if self.keys.width else self.keys
        return replace(self, keys=keys, **{name: getattr(self, name)[keep] for name in names})

    @cached_property
    def _meat(self) -> Meat:
        return self.covariance.meat(self.design, self.keys, self.alone)

    def meat(
        self, directions: Floats, residuals: Floats, leverage: Floats, df: int
    ) -> tuple[Floats, int]:
        """The covariance of the effects along orthonormal directions, and its df."""
        freedom, sigma = (
            1 - leverage - self.absorbed_leverage,
            math.sqrt(residuals @ residuals / df),
        )
        freedom[freedom <= 1e-10] = np.nan
        scores = directions.T * self.covariance.residuals(residuals, freedom, sigma)
        sizes = Sizes(len(residuals) - int(self.alone.sum()), df, self.design.absorbed)
        return self._meat(scores, sizes)


def rows_for(problem: Problem, covariance: Covariance) -> Callable[[Problem], ScoreRows]:
    """Gives those of any of its folds. They are read once, unless each has its own effects."""
    if problem.design.absorbed:
        return lambda train: ScoreRows.of(train.design, train.rows, covariance, None)
    return ScoreRows.of(problem.design, problem.table, covariance, problem.fold_of).of_training


def _rows(
    design: Design, columns: tuple[str, ...], fold_of: FoldOf | None, batch: Batch
) -> tuple[pl.DataFrame, Floats, Floats, Floats, Ints, Mask]:
    encoded, zeros = encode(design, batch), np.zeros(batch.size, dtype=np.int64)
    values = np.column_stack([np.ones(batch.size), *encoded.block.written_out(), encoded.response])
    leverage, alone = zeros + encoded.effect_leverage, encoded.alone
    keys = pl.DataFrame([batch.frame.get_column(name) for name in columns])
    return keys, values, encoded.root_weights, leverage, fold_of(batch) if fold_of else zeros, alone
