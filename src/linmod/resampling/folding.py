"""A table cut into folds, and each fold's summary beside the merge of those that train for it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from linmod import limits
from linmod.arrays import Floats
from linmod.design import Design
from linmod.errors import LinmodError
from linmod.estimators import Summaries, TrainingSet
from linmod.io import Batch, Table
from linmod.linalg import Summary
from linmod.resampling.splits import Split
from linmod.resampling.splitters import Splitter

LevelWeights = Mapping[str, Floats]  # per factor: folds x levels


@dataclass(frozen=True)
class Folding:
    splitter: Splitter
    levels: LevelWeights  # to tell the levels that a fold's training rows lack

    @classmethod
    def of(cls, splitter: Splitter, design: Design, table: Table) -> Folding:
        count = len(splitter.labels)
        cells = min(design.width, table.height) * design.width
        most = min(limits.FOLDS, limits.FOLD_CELLS // cells)
        if count > most:
            raise LinmodError(
                f"{count:,} folds are past the limit of {most:,} for {design.width:,} columns. "
                "Ask for fewer folds."
            )
        if not design.factors:
            return cls(splitter, {})
        return cls(splitter, table.reduce(partial(_level_weights, splitter, design), _add, "Folds"))

    def splits(self, design: Design, summaries: Summaries) -> Iterator[Split]:
        """Of all the folds or, for an estimator that tunes itself, of those that it trains on.

        A training summary is never the total less the fold, which one wild value would ruin.
        """
        folds = sorted(summaries)
        after = list(itertools.accumulate((summaries[f] for f in folds[:0:-1]), Summary.merge))
        before: Summary | None = None
        for index, fold in enumerate(folds):
            training = list(self.splitter.training(fold, folds))
            rest = after.pop() if after else None
            if training:
                # The earlier folds, and the later ones, are each merged already.
                parts: list[Summary | None] = [summaries[one] for one in training]
                if training in (folds[:index], folds[:index] + folds[index + 1 :]):
                    parts = [before, rest if len(training) > index else None]
                merged = functools.reduce(Summary.merge, filter(None, parts))
                train = TrainingSet(design, merged, {one: summaries[one] for one in training})
                yield Split(
                    self.splitter.labels[fold], train, summaries[fold], self._lacking(train)
                )
            before = before.merge(summaries[fold]) if before else summaries[fold]

    @property
    def baseline(self) -> str:
        """What predicts a fold where the model has no term."""
        return "the mean"

    @property
    def within(self) -> tuple[str, ...]:
        """The absorbed effects of which a fold had only new levels."""
        return ()

    @property
    def notes(self) -> list[str]:
        """On the splits that were made."""
        return []

    def _lacking(self, train: TrainingSet) -> dict[str, Floats]:
        weights = {name: one[list(train.folds)].sum(axis=0) for name, one in self.levels.items()}
        return {name: one / one.sum() for name, one in weights.items() if not one.all()}


def _level_weights(splitter: Splitter, design: Design, batch: Batch) -> LevelWeights:
    folds, count, evaluator = splitter.folds(batch), len(splitter.labels), design.evaluator(batch)
    weights = batch.numbers(design.weights) if design.weights else None
    tables = {}
    for name, factor in design.factors.items():
        cells = folds * len(factor.levels) + factor.codes(evaluator)
        sums = np.bincount(cells, weights, count * len(factor.levels))
        tables[name] = sums.reshape(count, -1).astype(float)
    return tables


def _add(left: LevelWeights, right: LevelWeights) -> LevelWeights:
    return {name: left[name] + right[name] for name in left}
