"""Test errors for each value of a column."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from linmod.arrays import Floats
from linmod.design import Design
from linmod.errors import LinmodError, quoted
from linmod.formula.nodes import Name
from linmod.io import Batch
from linmod.transforms import Evaluator
from linmod.transforms.levels import MISSING, ordered

MOST_SEGMENTS = 1000


@dataclass(frozen=True)
class Segment:
    segment: str
    n: int
    rmse: float
    mae: float
    bias: float
    coverage: float


@dataclass(frozen=True)
class Sums:
    by: str | None
    # Per label: rows, rows covered, weight, and the weighted errors, their sizes and squares.
    table: dict[str, Floats]

    def __post_init__(self) -> None:
        if len(self.table) > MOST_SEGMENTS:
            raise LinmodError(
                f"{quoted(self.by)} has more than {MOST_SEGMENTS:,} values, which is the limit for "
                "segments. Name a column of coarser groups."
            )

    @classmethod
    def of(
        cls,
        by: str | None,
        design: Design,
        batch: Batch,
        errors: Floats,
        weights: Floats,
        covered: Floats,
    ) -> Sums:
        if by is None:
            return cls(None, {})
        rows = Evaluator(batch, {by: "text", **design.kinds}, {})
        labels = rows.label(Name(by)).fill_null(MISSING)
        codes = labels.rank("dense").to_numpy().astype(np.intp) - 1
        weighted = weights * errors
        figures = (None, covered, weights, weighted, np.abs(weighted), weighted * errors)
        sums = np.array([np.bincount(codes, values) for values in figures]).T
        return cls(by, dict(zip(labels.unique().sort(), sums, strict=True)))

    def merge(self, other: Sums) -> Sums:
        both = {label: sums + self.table.get(label, 0) for label, sums in other.table.items()}
        return Sums(self.by, self.table | both)

    def segments(self) -> tuple[Segment, ...]:
        found = []
        for label in ordered(self.table):
            n, covered, weight, errors, sizes, squares = self.table[label].tolist()
            figures = math.sqrt(squares / weight), sizes / weight, errors / weight, covered / n
            found.append(Segment(label, round(n), *figures))
        return tuple(found)
