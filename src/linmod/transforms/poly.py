"""Functions of the training moments: polynomials, the mean, the standard deviation and scale().

The orthogonal ones follow Stieltjes' recurrence in z = x - mean, and have a mean square of 1:

    q[j + 1] * spreads[j] = (z - centres[j]) * q[j] - spreads[j - 1] * q[j - 1]

The first pass learns the mean, and each further one a spread and a centre.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from linmod import limits
from linmod.arrays import Floats
from linmod.errors import LinmodError, counted
from linmod.transforms.evaluator import Evaluator
from linmod.transforms.quantiles import Statistic
from linmod.transforms.transform import (
    FLAG,
    Learned,
    Setting,
    Transform,
    ValueKind,
    power,
    whole_number,
)

_DDOF = Setting(whole_number(1, least=0), "0, to divide by n, or 1, to divide by n - 1")


class _Sums(NamedTuple):
    rows: int
    first: float
    second: float
    distinct: frozenset[float]  # enough of them to know whether the degree is possible


def _steps(learned: Learned, x: Floats) -> Iterator[Floats]:
    """The right-hand sides of the recurrence: one more than there are spreads."""
    z = x - learned["mean"]
    before, current, last = 0.0 * z, np.ones_like(z), 0.0
    pairs = itertools.zip_longest(learned["centres"], learned["spreads"], fillvalue=1.0)
    for centre, spread in pairs:
        step = (z - centre) * current - last * before
        yield step
        before, current, last = current, step / spread, spread


class Recurrence(Transform):
    """Learns the recurrence. Its start is all that mean() and scale() need."""

    def tally(self, rows: Evaluator) -> _Sums:
        x = rows.number(self.operand)
        x = x[np.isfinite(x)]
        if learned := rows.learned.get(self.text):
            *_, step = _steps(learned, x)
            squares = step**2
            moment = float(squares @ (x - learned["mean"]))
            return _Sums(len(x), squares.sum(), moment, frozenset())
        distinct = np.unique(x[:1000])
        distinct = distinct if len(distinct) >= self.passes else np.unique(x)
        return _Sums(len(x), x.sum(), 0.0, frozenset(distinct[: self.passes].tolist()))

    def merge(self, left: _Sums, right: _Sums) -> _Sums:
        return _Sums(
            left.rows + right.rows,
            left.first + right.first,
            left.second + right.second,
            left.distinct | right.distinct,
        )

    def learn(self, before: Learned | None, total: _Sums) -> Learned:
        if before is None:
            if len(total.distinct) < self.passes:
                raise LinmodError(
                    f"{self.text} needs {counted(self.passes, 'distinct value')}, and "
                    f"{self.operand.text} has {len(total.distinct)}. Leave the term out, or lower "
                    "its degree."
                )
            mean = float(total.first / total.rows)
            return {"count": total.rows, "mean": mean, "centres": [0.0], "spreads": []}
        if not (0 < total.first < np.inf and np.isfinite(total.second)):
            raise LinmodError(
                f"The values in {self.text} are too large or too small. Rescale them."
            )
        return {
            **before,
            "centres": [*before["centres"], float(total.second / total.first)],
            "spreads": [*before["spreads"], float(np.sqrt(total.first / total.rows))],
        }

    def can_use(self, learned: Learned) -> bool:
        match learned:
            case {
                "count": int(n) | float(n),
                "mean": float(),
                "centres": [*centres],
                "spreads": [*spreads],
            }:
                sized = len(centres) == len(spreads) + 1 == self.passes and 0 < n < 2**62
                return sized and all(isinstance(one, float) for one in (*centres, *spreads))
        return False


class Poly(Recurrence):
    settings: ClassVar[Mapping[str, Setting]] = {
        "degree": Setting(
            whole_number(limits.POLY_DEGREE), f"a whole number from 1 to {limits.POLY_DEGREE}"
        ),
        "raw": FLAG,
    }
    nests = False

    @property
    def width(self) -> int:
        return int(self.setting("degree", 1))

    @property
    def passes(self) -> int:
        return 0 if self.setting("raw", False) else self.width + 1

    def design_columns(self, rows: Evaluator) -> list[Any]:
        x = rows.number(self.operand)
        if not self.passes:
            return [power(x, degree) for degree in range(1, self.width + 1)]
        learned = rows.learned[self.text]
        pairs = zip(learned["spreads"], _steps(learned, x), strict=False)
        # As in R, each has length 1 over the training rows.
        return [step / (spread * np.sqrt(learned["count"])) for spread, step in pairs]


def spread_about(learned: Learned, centre: float, ddof: float) -> Any:
    """The root mean square about a centre."""
    count, size = learned["count"], np.hypot(learned["spreads"][0], learned["mean"] - centre)
    return size * np.sqrt(np.float64(count) / (count - ddof))


class Mean(Statistic, Recurrence):
    passes = 1

    def value(self, rows: Evaluator) -> Any:
        return np.float64(rows.learned[self.text]["mean"])


class StandardDeviation(Statistic, Recurrence):
    settings: ClassVar[Mapping[str, Setting]] = {"na.rm": FLAG, "ddof": _DDOF}
    passes = 2

    def kind(self, operands: Sequence[ValueKind]) -> ValueKind:
        return "number"

    def value(self, rows: Evaluator) -> Any:
        learned = rows.learned[self.text]
        return spread_about(learned, learned["mean"], self.setting("ddof", 1))


class Standardizing(Recurrence):
    settings: ClassVar[Mapping[str, Setting]] = {"center": FLAG, "scale": FLAG, "ddof": _DDOF}

    @property
    def passes(self) -> int:
        return 2 if self.setting("scale", True) else 1

    def value(self, rows: Evaluator) -> Any:
        x, learned = rows.value(self.operand), rows.learned[self.text]
        centre = learned["mean"] if self.setting("center", True) else 0.0
        if not learned["spreads"]:
            return x - centre
        return (x - centre) / spread_about(learned, centre, self.setting("ddof", 1))
