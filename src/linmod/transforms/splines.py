"""Regression splines, with the columns of R's bs() and ns(); and curves of straight pieces.

Column j is how far x has come along piece j, so its coefficient is the slope on that piece.
"""

import itertools
import operator
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from linmod.arrays import Floats, Ints
from linmod.errors import LinmodError, counted
from linmod.transforms.evaluator import Evaluator
from linmod.transforms.quantiles import Values, sample_note
from linmod.transforms.transform import (
    FLAG,
    Learned,
    Setting,
    Transform,
    are_finite,
    are_numbers,
    as_tuple,
    length_of,
    whole_number,
)

MOST_COLUMNS = 200
HIGHEST_DEGREE = 10

_DF = Setting(whole_number(MOST_COLUMNS), f"a whole number from 1 to {MOST_COLUMNS}")
_KNOTS = Setting(are_numbers, "numbers, such as c(40, 60)", learned=True)
MOST_PIECES = 100
_ENDS = Setting(lambda value: are_finite([*as_tuple(value)]), "finite numbers", required=True)


class _Tally(NamedTuple):
    values: Values
    knots: list[float] | None  # as the formula gives them
    boundary: list[float] | None


class Spline(Transform):
    nests = False
    passes = 1

    @property
    def degree(self) -> int:
        return 3

    @property
    def intercept(self) -> bool:
        return bool(self.setting("intercept", self.setting("include_intercept", False)))

    @property
    def _least_width(self) -> int:
        """Its columns where there is no knot."""
        raise NotImplementedError

    @property
    def width(self) -> int:
        if knots := self.argument("knots"):
            return self._least_width + length_of(knots)
        return int(self.setting("df", self._least_width))

    def check(self) -> None:
        boundary = self.argument("Boundary.knots")
        if self.width < self._least_width:
            fault = f"df must be {self._least_width} or more"
        elif self.setting("df", self.width) != self.width:
            fault = f"the knots give {self.width} columns. Give df or knots, not both"
        elif self.width > MOST_COLUMNS:
            fault = f"there are more than {MOST_COLUMNS} columns. Give fewer knots"
        elif boundary and length_of(boundary) != 2:
            fault = "Boundary.knots must be two numbers, such as c(0, 100)"
        else:
            return
        raise LinmodError(f"In {self.text}, {fault}.")

    def tally(self, rows: Evaluator) -> _Tally:
        given = (self.argument(name) for name in ("knots", "Boundary.knots"))
        knots, boundary = (np.sort(rows.vector(node)).tolist() if node else None for node in given)
        x = rows.number(self.operand)
        wanted = knots is None and self.width > self._least_width
        inside = (x >= boundary[0]) & (x <= boundary[1]) if boundary else True
        return _Tally(Values.of(x, rows.batch.start, inside & wanted), knots, boundary)

    def merge(self, left: _Tally, right: _Tally) -> _Tally:
        return left._replace(values=left.values.merge(right.values))

    def learn(self, before: Learned | None, total: _Tally) -> Learned:
        values, x = total.values, self.operand.text
        values.check(self)
        low, high = total.boundary or (values.low, values.high)
        count, knots = self.width - self._least_width, total.knots
        if knots is None:
            shares = np.linspace(0, 1, count + 2)[1:-1].tolist()
            knots = _off_the_ends(values.quantiles(shares), low, high) if len(values.values) else []
        learned = {"knots": knots, "boundary": [low, high], "sampled": values.sampled}
        if self.can_use(learned):
            return learned
        if not 0 < high - low < np.inf:
            fault = "has no finite range to bend over. Leave the term out, or mend Boundary.knots"
        elif total.knots is None:
            fault = f"has too few distinct values of {x} for its knots. Lower df, or give knots"
        else:
            fault = f"needs its knots above {low:.15g} and below {high:.15g}, the ends of {x}"
            fault += ". Move them, or widen the ends with Boundary.knots"
        raise LinmodError(f"{self.text} {fault}.")

    def can_use(self, learned: Learned) -> bool:
        knots, ends = learned.get("knots"), learned.get("boundary")
        if not (are_finite(knots, self.width - self._least_width) and are_finite(ends, 2)):
            return False
        knots, (low, high) = learned["knots"], learned["boundary"]
        inside = 0 < high - low < np.inf and all(low < knot < high for knot in knots)
        return inside and knots == sorted(knots) and isinstance(learned.get("sampled"), bool)

    def note(self, learned: Learned) -> str | None:
        return sample_note(self, learned)

    def curves(self, learned: Learned) -> Any:
        """The columns, as one of SciPy's splines of (x - low) / (high - low)."""
        from scipy.interpolate import BSpline

        (low, high), order = learned["boundary"], self.degree + 1
        inner = (np.array(learned["knots"]) - low) / (high - low)
        knots = np.concatenate([np.zeros(order), inner, np.ones(order)])
        return BSpline(knots, np.eye(len(knots) - order)[:, int(not self.intercept) :], self.degree)

    def _position(self, rows: Evaluator) -> Floats:
        low, high = rows.learned[self.text]["boundary"]
        return np.asarray((rows.number(self.operand) - low) / (high - low))


class BasisSpline(Spline):
    """Beyond its ends, the outer polynomials go on."""

    settings: ClassVar[Mapping[str, Setting]] = {
        "df": _DF,
        "knots": _KNOTS,
        "degree": Setting(whole_number(HIGHEST_DEGREE), f"a whole number up to {HIGHEST_DEGREE}"),
        "intercept": FLAG,
        "Boundary.knots": _KNOTS,
        "include_intercept": FLAG,  # as patsy calls it
    }

    @property
    def degree(self) -> int:
        return int(self.setting("degree", 3))

    @property
    def _least_width(self) -> int:
        return self.degree + self.intercept

    def design_columns(self, rows: Evaluator) -> list[Floats]:
        values = self.curves(rows.learned[self.text])(self._position(rows))
        return list(np.ascontiguousarray(values.T))


class NaturalSpline(Spline):
    """Cubic, with no curvature at its ends, and straight beyond them."""

    settings: ClassVar[Mapping[str, Setting]] = {
        "df": _DF,
        "knots": _KNOTS,
        "intercept": FLAG,
        "Boundary.knots": _KNOTS,
    }

    @property
    def _least_width(self) -> int:
        return 1 + self.intercept

    def curves(self, learned: Learned) -> Any:
        cubic = super().curves(learned)
        natural = cubic.c @ _null_space(cubic([0.0, 1.0], nu=2).T)
        return cubic.construct_fast(cubic.t, np.ascontiguousarray(natural), 3)

    def design_columns(self, rows: Evaluator) -> list[Floats]:
        curves, position = self.curves(rows.learned[self.text]), self._position(rows)
        nearest = np.clip(position, 0, 1)
        values, beyond = curves(nearest), np.flatnonzero(position != nearest)
        values[beyond] += (position - nearest)[beyond, None] * curves(nearest[beyond], nu=1)
        return list(np.ascontiguousarray(values.T))


def _off_the_ends(knots: list[float], low: float, high: float) -> list[float]:
    """As in R, a knot that ties put on an end moves an eighth of the way to the next knot."""
    for end in (low, high):
        if end in knots and (others := [knot for knot in knots if knot != end]):
            next_knot = min(others) if end == low else max(others)
            knots = [end + (next_knot - end) / 8 if knot == end else knot for knot in knots]
    return sorted(knots)


def _null_space(constraints: Floats) -> Floats:
    """An orthonormal basis of what is orthogonal to two columns.

    Any would give the same fit. Householder's reflections, with these signs, give R's coefficients.
    """
    basis = np.eye(len(constraints))
    for step in range(2):
        normal = (basis.T @ constraints)[step:, step]
        normal[0] += np.linalg.norm(normal) * (1 if normal[0] >= 0 else -1)
        basis[:, step:] -= np.outer(basis[:, step:] @ normal, 2 * normal / (normal @ normal))
    return basis[:, 2:]


def knots_among(distinct: Floats, ties: Ints, pieces: int) -> Floats:
    """Quantiles, but no tied value counts for more than one piece, so that no two coincide."""
    counts = ties.astype(float)
    for _ in range(10):
        counts = np.minimum(counts, counts.sum() / pieces)
    shares = np.cumsum(counts) - counts / 2
    places = np.interp(np.linspace(0, counts.sum(), pieces + 1), shares, np.arange(len(counts)))
    steps = np.arange(pieces + 1)
    spare = np.clip(np.round(places) - steps, 0, len(distinct) - 1 - pieces)
    return np.asarray(distinct[np.maximum.accumulate(spare).astype(np.intp) + steps])


def ramp(x: Floats, start: float, end: float) -> Floats:
    """How far x has come from `start` towards `end`, which may lie below it."""
    return np.asarray(
        np.clip(x, start, end) - start if start < end else start - np.clip(x, end, start)
    )


class Curve(Transform):
    """A gap stands at the training median. `is.na(x)` beside it gives gaps a level of their own."""

    settings: ClassVar[Mapping[str, Setting]] = {
        "pieces": Setting(whole_number(MOST_PIECES), f"a whole number from 1 to {MOST_PIECES}")
    }

    @property
    def width(self) -> int:
        return int(self.setting("pieces", 1))

    @property
    def nests(self) -> bool:
        return False

    @property
    def fills_gaps(self) -> bool:
        return True

    def pieces(self, learned: Learned) -> list[tuple[float, float]]:
        """Where each column starts from zero, and where it stops growing."""
        return list(itertools.pairwise(learned["knots"]))

    def design_columns(self, rows: Evaluator) -> list[Floats]:
        learned, x = rows.learned[self.text], rows.number(self.operand)
        x = np.where(np.isnan(x), learned["gap"], x)
        return [ramp(x, *ends) for ends in self.pieces(learned)]

    @property
    def passes(self) -> int:
        return 1

    @property
    def tally_key(self) -> Hashable:
        return Curve, self.operand.text

    def tally(self, rows: Evaluator) -> Values:
        return Values.of(rows.number(self.operand), rows.batch.start)

    def merge(self, left: Values, right: Values) -> Values:
        return left.merge(right)

    def learn(self, before: Learned | None, total: Values) -> Learned:
        total.check(self)
        distinct, counts = np.unique(total.values, return_counts=True)
        if len(distinct) <= self.width:
            raise LinmodError(
                f"{self.text} needs {counted(self.width + 1, 'distinct value')}, and "
                f"{self.operand.text} has {len(distinct)}. Leave the term out, or use fewer pieces."
            )
        inner = knots_among(distinct, counts, self.width)[1:-1].tolist()
        return {"knots": [total.low, *inner, total.high], "gap": total.quantiles([0.5])[0]}

    def can_use(self, learned: Learned) -> bool:
        sized = are_finite(learned.get("knots"), self.width + 1)
        return (
            sized
            and are_finite([learned.get("gap")])
            and (np.diff(learned["knots"]) > 0).all().item()
        )


class Ramp(Curve):
    """Pieces whose ends the formula gives. They need not meet, and may run downwards."""

    settings: ClassVar[Mapping[str, Setting]] = {"start": _ENDS, "end": _ENDS}

    @cached_property
    def _ends(self) -> tuple[tuple[float, ...], ...]:
        return tuple(as_tuple(self.setting(name, ())) for name in self.settings)

    @property
    def width(self) -> int:
        return len(self._ends[0])

    def check(self) -> None:
        starts, ends = self._ends
        if not 0 < len(starts) == len(ends) <= MOST_PIECES or any(map(operator.eq, starts, ends)):
            raise LinmodError(
                f"{self.text} needs an end for each start, and apart from it, for at most "
                f"{MOST_PIECES} pieces. Write it as in ramp(x, c(0, 50), c(50, 80))."
            )

    def pieces(self, learned: Learned) -> list[tuple[float, float]]:
        return list(zip(*self._ends, strict=True))

    def learn(self, before: Learned | None, total: Values) -> Learned:
        total.check(self)
        return {"gap": total.quantiles([0.5])[0]}

    def can_use(self, learned: Learned) -> bool:
        return are_finite([learned.get("gap")])
