"""Numbers to intervals, with R's labels."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import polars as pl

from linmod.arrays import Floats, Mask
from linmod.errors import LinmodError
from linmod.formula.nodes import Node
from linmod.transforms.evaluator import Evaluator
from linmod.transforms.kinds import MOMENTS
from linmod.transforms.levels import LABELS
from linmod.transforms.quantiles import Values
from linmod.transforms.transform import (
    FLAG,
    LONGEST_VECTOR,
    Learned,
    Setting,
    Transform,
    ValueKind,
    are_finite,
    are_numbers,
    as_tuple,
    length_of,
    whole_number,
)


class Cut(Transform):
    """Given breaks stay in the formula, where Inf can stand. Only a count's breaks are learned."""

    settings: ClassVar[Mapping[str, Setting]] = {
        "breaks": Setting(
            are_numbers,
            "a count, or numbers such as c(0, 18, 65, Inf); for dates, see year() and month()",
            required=True,
            learned=True,
        ),
        "labels": LABELS,
        "include.lowest": FLAG,
        "right": FLAG,
        "dig.lab": Setting(whole_number(15), "a whole number from 1 to 15"),
    }
    smooth = False
    domain = "breaks"

    @property
    def _given(self) -> Node:
        return self.arguments[self.parameters.index("breaks")]

    @property
    def passes(self) -> int:
        return int(length_of(self._given) == 1)

    @property
    def _intervals(self) -> int:
        return int(
            as_tuple(self.setting("breaks", 0))[0] if self.passes else length_of(self._given) - 1
        )

    @property
    def _numbered(self) -> bool:
        return self.setting("labels", None) is False

    def check(self) -> None:
        count = as_tuple(self.setting("breaks", 0))[0]
        if self.passes and not whole_number(LONGEST_VECTOR, least=2)(count):
            raise LinmodError(
                f"In {self.text}, one number is a count of intervals, from 2 to "
                f"{LONGEST_VECTOR:,}. To cut at it, write c(-Inf, {self._given.text}, Inf)."
            )
        labels = self.argument("labels")
        if labels and not self._numbered and length_of(labels) != self._intervals:
            raise LinmodError(
                f"{self.text} has {self._intervals} intervals. Give a label for each of them."
            )

    def kind(self, operands: Sequence[ValueKind]) -> ValueKind:
        if operands[0] in MOMENTS:
            x = self.operand.text
            raise LinmodError(
                f"{self.text} needs numbers, but {x} holds dates. Write factor(year({x})), or "
                f'compare it with a date, as in I({x} >= "2020-07-01").'
            )
        return "number" if self._numbered else "text"

    def tally(self, rows: Evaluator) -> Values:
        return Values.of(rows.number(self.operand), rows.batch.start, False)

    def merge(self, left: Values, right: Values) -> Values:
        return left.merge(right)

    def learn(self, before: Learned | None, total: Values) -> Learned:
        total.check(self)
        margin = (total.high - total.low) / 1000
        if not 0 < margin < np.inf:
            raise LinmodError(f"{self.text} has no finite range to cut. Leave the term out.")
        inner = np.linspace(total.low, total.high, self._intervals + 1)[1:-1].tolist()
        return {"breaks": [total.low - margin, *inner, total.high + margin]}

    def can_use(self, learned: Learned) -> bool:
        return are_finite(learned.get("breaks"), self._intervals + 1)

    def breaks(self, rows: Evaluator) -> Floats:
        given = rows.learned[self.text]["breaks"] if self.passes else rows.vector(self._given)
        breaks = np.sort(given)
        if not (breaks[1:] > breaks[:-1]).all():
            raise LinmodError(
                f"The breaks of {self.text} must all differ, and they are "
                f"{', '.join(f'{one:g}' for one in breaks[:12])}. Give fewer, or others."
            )
        return breaks

    def _numbers(self, rows: Evaluator, x: Floats) -> Floats:
        """Each row's interval, from 1; NaN where it has none."""
        breaks, right = self.breaks(rows), self.setting("right", True)
        numbers = np.searchsorted(breaks, x, "left" if right else "right")
        if self.setting("include.lowest", False):
            numbers[x == breaks[0 if right else -1]] = 1 if right else len(breaks) - 1
        return np.where((numbers > 0) & (numbers < len(breaks)), numbers, np.nan)

    def value(self, rows: Evaluator) -> Any:
        return self._numbers(rows, rows.number(self.operand))

    def outside(self, rows: Evaluator) -> Mask:
        x = rows.number(self.operand)
        return np.asarray(np.isnan(self._numbers(rows, x)) & ~np.isnan(x))

    def labels(self, rows: Evaluator) -> pl.Series:
        names = pl.Series([None, *self._names(rows)], dtype=pl.String)
        return names.gather(np.nan_to_num(self.value(rows)).astype(np.intp))

    def declared_levels(self, rows: Evaluator) -> Sequence[str]:
        return () if self._numbered else list(dict.fromkeys(self._names(rows)))

    def _names(self, rows: Evaluator) -> list[str]:
        if labels := self.argument("labels"):
            return rows.fixed_labels(labels)
        right = self.setting("right", True)
        ends = itertools.pairwise(_texts(self.breaks(rows), int(self.setting("dig.lab", 3))))
        names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in ends]
        if self.setting("include.lowest", False):
            closed = 0 if right else -1
            names[closed] = f"[{names[closed][1:-1]}]"
        return names


def _texts(breaks: Floats, least_digits: int) -> list[str]:
    """With as many digits as tell the breaks apart. R pads Inf to the width of a -Inf beside it."""
    infinite = {-np.inf: "-Inf", np.inf: " Inf" if breaks[0] == -np.inf else "Inf"}
    for digits in range(least_digits, 18):
        texts = [infinite.get(one, f"{one + 0.0:.{digits}g}") for one in breaks.tolist()]
        if len(set(texts)) == len(texts):
            break
    return texts
