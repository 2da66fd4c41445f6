"""What a splitter says: which fold a row is in, and which folds train for which."""

from collections.abc import Sequence
from typing import Protocol

from linmod.arrays import Ints
from linmod.io import Batch


class Splitter(Protocol):
    @property
    def labels(self) -> Sequence[str]:
        """A name for each fold."""

    @property
    def description(self) -> str:
        """Such as "10 folds, seed 0"."""

    def folds(self, batch: Batch) -> Ints:
        """Each row's fold. It must not depend on how the rows are batched."""

    def training(self, fold: int, folds: Sequence[int]) -> Sequence[int]:
        """Those of `folds` that may predict this one. A fold that has none is not predicted."""
        return [other for other in folds if other != fold]

    def trainings(self, folds: Sequence[int]) -> dict[int, tuple[int, ...]]:
        """Each of these folds that others of them can predict, with those others."""
        return {fold: train for fold in folds if (train := tuple(self.training(fold, folds)))}
