"""The rows that a search by robust errors keeps in memory, and each kind of errors on them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from linmod.arrays import Floats, Ints, Mask
from linmod.design import Design, encode
from linmod.errors import LinmodError
from linmod.estimators import TrainingSet
from linmod.estimators.summaries import FoldOf
from linmod.inference.covariance import Covariance
from linmod.inference.covariance.clustered import Clustered, numbered
from linmod.inference.covariance.heteroskedastic import Heteroskedastic
from linmod.inference.covariance.newey_west import NeweyWest, Window
from linmod.inference.covariance.two_way import TwoWay, two_way_meat
from linmod.io import Batch, Table

MOST_CELLS = 30_000_000
MOST_WORK = 30_000_000_000  # rows x columns cubed: about a minute with ten folds


@dataclass(frozen=True)
class Rows:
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
    ) -> Rows:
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

    def of_training(self, train: TrainingSet) -> Rows:
        keep = np.isin(self.folds, list(train.folds))
        names = ("values", "root_weights", "absorbed_leverage", "folds", "alone")
        keys = self.keys.filter(keep) if self.keys.width else self.keys
        return replace(self, keys=keys, **{name: getattr(self, name)[keep] for name in names})

    @property
    def clustered(self) -> bool:
        return isinstance(self.covariance, Clustered | TwoWay)

    @cached_property
    def _clusters(self) -> list[tuple[int, Ints]]:
        """For each column, and for two also for both: how many count, and each row's."""
        columns = self.keys.get_columns()
        ways = [[one] for one in columns] + [columns] * (len(columns) > 1)
        codes = [numbered(labels)[1] for labels in ways]
        return [(len(np.unique(own[~self.alone])), own) for own in codes]

    @cached_property
    def _window(self) -> Window:
        assert isinstance(self.covariance, NeweyWest)
        return self.covariance.window(self.design, self.keys)

    def meat(
        self, directions: Floats, residuals: Floats, leverage: Floats, df: int
    ) -> tuple[Floats, int]:
        """The covariance of the effects along orthonormal directions, and its df."""
        covariance, absorbed = self.covariance, self.design.absorbed
        n = len(residuals) - int(self.alone.sum())
        if isinstance(covariance, Heteroskedastic):
            if covariance.kind in ("HC2", "HC3"):
                freedom = 1 - leverage - self.absorbed_leverage
                scale = np.maximum(freedom, 1e-10) ** (0.5 if covariance.kind == "HC2" else 1)
                sigma = math.sqrt(residuals @ residuals / df)
                residuals = np.where(freedom > 1e-10, residuals / scale, sigma)
            scores = directions.T * residuals
            return scores @ scores.T * (n / df if covariance.kind == "HC1" else 1.0), df
        scores = directions.T * residuals
        if isinstance(covariance, NeweyWest):
            return self._window.meat(scores) * n / df, df
        correction = (n - 1) / (df + (absorbed.df_in_clusters if absorbed else 0))
        counts = [count for count, _ in self._clusters]
        sums = [
            np.reshape([np.bincount(own, row) for row in scores], (len(scores), own.max() + 1))
            for _, own in self._clusters
        ]
        if isinstance(covariance, Clustered):
            meat = sums[0] @ sums[0].T * counts[0] / max(counts[0] - 1, 1)
        else:
            meat = two_way_meat(sums, counts, absorbed=bool(absorbed))
        return meat * correction, min(counts) - 1


def _rows(
    design: Design, columns: tuple[str, ...], fold_of: FoldOf | None, batch: Batch
) -> tuple[pl.DataFrame, Floats, Floats, Floats, Ints, Mask]:
    encoded, zeros = encode(design, batch), np.zeros(batch.size, dtype=np.int64)
    values = np.column_stack([np.ones(batch.size), *encoded.block.written_out(), encoded.response])
    leverage, alone = np.zeros(batch.size), zeros > 0
    if absorbed := design.absorbed:
        leverage = absorbed.variances(encoded.levels) * encoded.root_weights**2
        alone = absorbed.alone(encoded.levels)
    keys = pl.DataFrame([batch.frame.get_column(name) for name in columns])
    return keys, values, encoded.root_weights, leverage, fold_of(batch) if fold_of else zeros, alone
