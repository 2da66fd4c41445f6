"""Figures of a column's order, fixed at training: its quantiles, median and ends."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from linmod import seeded
from linmod.arrays import Floats, Mask
from linmod.errors import LinmodError
from linmod.frozen import frozen
from linmod.transforms.evaluator import Evaluator
from linmod.transforms.kinds import common_kind
from linmod.transforms.transform import (
    FLAG,
    Learned,
    Setting,
    Transform,
    ValueKind,
    are_finite,
    are_numbers,
    as_tuple,
)

MOST_VALUES = 1_000_000  # that are held for a column's quantiles: 16 MB, with their keys
_SEED = 2**65  # another stream than those that deal rows into folds and holdouts


@frozen
class Values:
    """A column's finite values or, of too many, those whose rows drew the least keys.

    A key depends on the row's position alone, so the sample is the same however rows are batched.
    """

    count: int
    low: float
    high: float
    values: Floats
    keys: Floats

    @classmethod
    def of(cls, x: Floats, start: int, wanted: Mask | bool = True) -> Values:
        """The ends and the count are those of all the values; only the `wanted` are held."""
        finite = np.isfinite(x)
        held = np.flatnonzero(finite & wanted)
        low, high = x.min(initial=np.inf, where=finite), x.max(initial=-np.inf, where=finite)
        keys = seeded.uniform(start + held, _SEED)
        return cls(int(finite.sum()), float(low), float(high), *_thinned(x[held], keys))

    def merge(self, other: Values) -> Values:
        held = _thinned(np.append(self.values, other.values), np.append(self.keys, other.keys))
        ends = min(self.low, other.low), max(self.high, other.high)
        return Values(self.count + other.count, *ends, *held)

    @property
    def sampled(self) -> bool:
        return self.count > len(self.values) >= MOST_VALUES

    @cached_property
    def _sorted(self) -> Floats:
        return np.sort(self.values)

    def quantiles(self, shares: Sequence[float]) -> list[float]:
        """Hyndman and Fan's type 7, rounded as in R, so that a value at a break falls as there."""
        places = 1 + (len(self.values) - 1) * np.array(shares, dtype=float)
        below = self._sorted[np.floor(places).astype(int) - 1]
        above = self._sorted[np.ceil(places).astype(int) - 1]
        part = places - np.floor(places)
        return list(map(float, np.where(below == above, below, (1 - part) * below + part * above)))

    def check(self, call: Transform) -> None:
        if not self.count:
            raise LinmodError(
                f"{call.text} has nothing to learn from: {call.operand.text} has no finite value. "
                "Leave the term out."
            )


def _thinned(values: Floats, keys: Floats) -> tuple[Floats, Floats]:
    if len(keys) <= MOST_VALUES:
        return values, keys
    kept = keys <= np.partition(keys, MOST_VALUES - 1)[MOST_VALUES - 1]
    return values[kept], keys[kept]


def sample_note(call: Transform, learned: Learned) -> str | None:
    if not learned["sampled"]:
        return None
    return (
        f"The quantiles in {call.text} come from a seeded sample of {MOST_VALUES:,} rows, "
        "and are close to those of all the rows."
    )


class Statistic(Transform):
    """One figure of the training rows, for which a new row needs no value of its own."""

    settings: ClassVar[Mapping[str, Setting]] = {"na.rm": FLAG}

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return ()

    def kind(self, operands: Sequence[ValueKind]) -> ValueKind:
        return common_kind([*operands, "number"])


class Quantile(Statistic):
    """With several shares it is a vector, for knots or breaks."""

    settings: ClassVar[Mapping[str, Setting]] = {
        "probs": Setting(
            lambda value: are_numbers(value) and all(0 <= one <= 1 for one in as_tuple(value)),
            "from 0 to 1, such as 0.9 or c(0.25, 0.75)",
        ),
        "na.rm": FLAG,
    }
    passes = 1

    @property
    def shares(self) -> tuple[float, ...]:
        return as_tuple(self.setting("probs", (0.0, 0.25, 0.5, 0.75, 1.0)))

    @property
    def length(self) -> int | None:
        return len(self.shares) if self.shares[1:] else None

    @property
    def _inner(self) -> bool:
        return any(0 < share < 1 for share in self.shares)

    @property
    def tally_key(self) -> Hashable:
        return (Quantile, self.operand.text, self._inner)

    def tally(self, rows: Evaluator) -> Values:
        return Values.of(rows.number(self.operand), rows.batch.start, self._inner)

    def merge(self, left: Values, right: Values) -> Values:
        return left.merge(right)

    def learn(self, before: Learned | None, total: Values) -> Learned:
        total.check(self)
        inner = total.quantiles(self.shares) if self._inner else [math.nan] * len(self.shares)
        ends = {0.0: total.low, 1.0: total.high}
        values = [ends.get(share, one) for share, one in zip(self.shares, inner, strict=True)]
        return {"values": values, "sampled": total.sampled}

    def can_use(self, learned: Learned) -> bool:
        values, sampled = learned.get("values"), learned.get("sampled")
        return are_finite(values, len(self.shares)) and isinstance(sampled, bool)

    def note(self, learned: Learned) -> str | None:
        return sample_note(self, learned)

    def value(self, rows: Evaluator) -> Any:
        values = rows.learned[self.text]["values"]
        return np.array(values) if self.length else np.float64(values[0])


class NamedQuantile(Quantile):
    settings: ClassVar[Mapping[str, Setting]] = {"na.rm": FLAG}

    @property
    def shares(self) -> tuple[float, ...]:
        return NAMED_QUANTILES[self.function]


NAMED_QUANTILES = {"median": (0.5,), "min": (0.0,), "max": (1.0,), "range": (0.0, 1.0)}
