"""Folds for a model with absorbed effects, which each fold's training rows must find anew.

Effects found on all the rows would carry every held-out response into its own prediction.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from linmod import limits
from linmod.arrays import Mask
from linmod.design import Design, Sample
from linmod.errors import LinmodError, counted, listing
from linmod.estimators import Summaries, TooFewRows, TrainingSet
from linmod.estimators.absorbing import absorb, can_code, for_held_out, rows_where
from linmod.estimators.summaries import one_pass, total_of
from linmod.io import Batch, Table
from linmod.resampling.folding import Folding
from linmod.resampling.splits import Split
from linmod.resampling.splitters import Splitter


def folding_of(splitter: Splitter, design: Design, sample: Sample) -> Folding:
    folding = Folding.of(splitter, design, sample.table)
    if not design.absorbed:
        return folding
    if len(splitter.labels) > limits.ABSORBED_FOLDS:
        raise LinmodError(
            f"Each fold finds the absorbed effects anew, and {len(splitter.labels):,} folds are "
            f"past the limit of {limits.ABSORBED_FOLDS}. Ask for fewer, such as folds=10."
        )
    return AbsorbedFolding(splitter, folding.levels, sample.table, sample.roles.clusters)


@dataclass(frozen=True)
class AbsorbedFolding(Folding):
    table: Table
    clusters: tuple[str, ...]
    # By fold, as `splits` meets them: the effects with only new levels, and the rows left out.
    _found_anew: dict[int, tuple[str, ...]] = field(default_factory=dict)
    _left_out: Counter[int] = field(default_factory=Counter)

    def rows_of(self, folds: Collection[int]) -> Table:
        return rows_where(self.table, partial(_in_folds, self.splitter, list(folds)))

    def splits(self, design: Design, summaries: Summaries) -> Iterator[Split]:
        folds, precise = sorted(summaries), next(iter(summaries.values())).precise
        count = 0
        for fold in folds:
            if not (training := self.splitter.training(fold, folds)):
                continue
            rows, held = self.rows_of(training), self.rows_of([fold])
            try:
                trained = absorb(design, rows, self.clusters)
            except TooFewRows:  # as for the first fold in time, after a single period
                self._left_out[fold] = held.height
                continue
            own = one_pass(rows, trained, self.splitter.folds, precise)
            judged = for_held_out(trained, held)
            known = rows_where(held, partial(can_code, judged, ()))
            self._found_anew[fold] = judged.absorbed.found_anew
            self._left_out[fold] = held.height - known.height
            if known.height:
                train = TrainingSet(trained, total_of(own), own)
                summary = one_pass(known, judged, None, precise)[0]
                count += 1
                yield Split(self.splitter.labels[fold], train, summary, self._lacking(train))
        if count < 2:
            raise TooFewRows(
                "Fewer than two folds have rows whose absorbed effects the other folds can give. "
                "Try another number of folds, or use holdout=."
            )

    @property
    def baseline(self) -> str:
        return "the effects alone"

    @property
    def within(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for names in self._found_anew.values() for name in names))

    @property
    def notes(self) -> list[str]:
        notes = ["Each fold's training rows found the absorbed effects anew."]
        if new := listing(self.within):
            notes.append(within_note(new))
        if count := self._left_out.total():
            notes.append(f"Left out {counted(count, 'row')} whose effect the training rows lack.")
        return notes


def within_note(effects: str) -> str:
    return (
        f"The held-out rows have new levels of {effects}, whose effects cannot be predicted and "
        f"were taken from those rows. So this judges how well the terms predict differences within "
        f"each {effects}, and says nothing of a new one's level."
    )


def _in_folds(splitter: Splitter, folds: list[int], batch: Batch) -> Mask:
    return np.isin(splitter.folds(batch), folds)
