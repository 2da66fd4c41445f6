"""The table of error figures, for a model's rows or for any two columns."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from linmod.arrays import Floats
from linmod.design.encoding import not_finite
from linmod.errors import LinmodError, counted
from linmod.evaluation.correlation import pearson_p_value, spearman_p_value
from linmod.formula.nodes import Name
from linmod.model.tally import (
    ALL_ROWS_UP_TO,
    Accuracy,
    Pairs,
    Ranks,
    Tally,
    joined,
    merge_all,
    sampled,
)
from linmod.tables import Batch, Table


@dataclass(frozen=True)
class Metrics:
    n: int
    mse: float
    mae: float
    rmse: float
    relative_rmse: float
    relative_mae: float
    bias: float
    r_squared: float
    adj_r_squared: float
    pearson: float
    pearson_p_value: float
    spearman: float
    spearman_p_value: float
    weighted: bool


def metrics_of(
    accuracy: Accuracy, ranks: Ranks | None, *, tested: bool, predictors: int | None = None
) -> Metrics:
    """`tested` rows are ones that the model never saw: only there do the p-values mean anything."""
    n, rmse, size = accuracy.n, math.sqrt(accuracy.mse), accuracy.mean_size or math.nan
    unexplained = accuracy.mse / (accuracy.variance or math.nan)
    df = 0 if predictors is None else n - predictors - 1
    return Metrics(
        n=n,
        mse=accuracy.mse,
        mae=accuracy.mae,
        rmse=rmse,
        relative_rmse=rmse / size,
        relative_mae=accuracy.mae / size,
        bias=accuracy.bias,
        r_squared=1 - unexplained,
        adj_r_squared=1 - unexplained * (n - 1) / df if df > 0 else math.nan,
        pearson=accuracy.pearson,
        pearson_p_value=pearson_p_value(accuracy.pearson, n) if tested else math.nan,
        spearman=ranks.spearman if ranks else math.nan,
        spearman_p_value=spearman_p_value(ranks) if ranks and tested else math.nan,
        weighted=accuracy.weighted,
    )


@dataclass
class _Scored:
    tallies: list[Tally]
    actual: list[Floats]
    predicted: list[Floats]

    def merge(self, other: _Scored) -> _Scored:
        tallies = merge_all(self.tallies, other.tallies)
        return _Scored(tallies, self.actual + other.actual, self.predicted + other.predicted)


def score_columns(table: Table, actual: str, predicted: str) -> tuple[Accuracy, Ranks, list[str]]:
    """The figures of two columns, and notes on what was left out of them."""
    task = partial(_score, actual, predicted, table.height)
    scored = table.reduce(task, _Scored.merge, "Scoring")
    if not scored.tallies:
        raise LinmodError(
            f"No row has both {actual} and {predicted}, so there is nothing to score."
        )
    accuracy, notes = scored.tallies[0].accuracy(), list(table.notes)
    if dropped := table.height - accuracy.n:
        notes.append(f"Dropped {counted(dropped, 'row')} with no {actual} or no {predicted}.")
    if table.height > ALL_ROWS_UP_TO:
        notes.append("Spearman comes from a seeded sample of about 2 million rows.")
    return accuracy, Pairs(joined(scored.actual), joined(scored.predicted)).ranks, notes


def _score(actual: str, predicted: str, total: int, batch: Batch) -> _Scored:
    both = np.array([batch.numbers(actual), batch.numbers(predicted)])
    for name, values in zip((actual, predicted), both, strict=True):
        if np.isinf(values).any():
            raise not_finite(Name(name), batch, int(np.isinf(values).argmax()))
    present = ~np.isnan(both).any(axis=0)
    kept = sampled(batch.start, batch.size, total)
    pairs = both[:, kept][:, present[kept]]
    tallies = [Tally.of(both[0, present], both[1, present], None)] if present.any() else []
    return _Scored(tallies, [pairs[0]], [pairs[1]])
