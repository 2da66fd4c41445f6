"""A factor's levels: their order, which there are, their contrasts, and lookalikes."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl

from linmod import limits
from linmod.arrays import Floats
from linmod.errors import LinmodError
from linmod.transforms.evaluator import Evaluator
from linmod.transforms.transform import Learned, Setting, Transform, as_tuple

MISSING = "(missing)"
OTHER = "(other)"

LABELS = Setting(
    lambda value: all(isinstance(one, str) or math.isfinite(one) for one in as_tuple(value)),
    'labels, such as c("low", "high")',
)
MOST_LEVELS = 200  # as their columns are written out in full, unlike a level's own
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_OTHER_WIDTH = re.compile("[\ufb00-\ufb06\uff01-\uffee]+")  # and Latin ligatures
_TYPOGRAPHY = {
    **dict.fromkeys((0x2018, 0x2019), "'"),
    **dict.fromkeys((0x201C, 0x201D), '"'),
    **dict.fromkeys((0x2010, 0x2011, 0x2012, 0x2013, 0x2014, 0x2212), "-"),
}
_LAST_STOP = re.compile(r"(?<=[^\W\d_]) ?[.,;\u3002]$")


def ordered(labels: Iterable[str], declared: Sequence[str] = ()) -> list[str]:
    """In declared order, else by number, else by alphabet ignoring case; MISSING last."""
    rest = set(labels) - {MISSING}
    first = [label for label in declared if label in rest]
    texts = sorted(rest.difference(first), key=lambda text: (text.casefold(), text.swapcase()))
    numbers = pl.Series(texts, dtype=pl.String).cast(pl.Float64, strict=False)
    if not numbers.null_count():
        texts = [texts[index] for index in np.argsort(numbers.to_numpy(), kind="stable")]
    return [*first, *texts, *([MISSING] if MISSING in labels else [])]


class Seen(NamedTuple):
    combinations: frozenset[tuple[str, ...]]  # of the expressions' labels, in some row
    declared: list[Sequence[str]]  # per expression

    def levels(self, index: int = 0) -> list[str]:
        return ordered({labels[index] for labels in self.combinations}, self.declared[index])


class LearnsLevels(Transform):
    """Learns a list of levels from the labels that its expressions have."""

    takes_text = True
    smooth = False

    def tally(self, rows: Evaluator) -> Seen:
        frame = pl.DataFrame({str(at): rows.label(one) for at, one in enumerate(self.operands)})
        seen = frozenset(frame.drop_nulls().unique().iter_rows())
        return Seen(seen, [rows.declared_levels(one) for one in self.operands])

    def merge(self, left: Seen, right: Seen) -> Seen:
        seen = left.combinations | right.combinations
        if len(seen) > limits.LEVELS_BEFORE_LUMPING:
            raise LinmodError(
                f"{self.text} has more than {limits.LEVELS_BEFORE_LUMPING:,} levels, which is the "
                "limit. Use coarser groups."
            )
        return Seen(seen, left.declared)

    def can_use(self, learned: Learned) -> bool:
        levels = learned.get("levels")
        texts = isinstance(levels, list) and all(isinstance(level, str) for level in levels)
        return texts and len(set(learned["levels"])) == len(learned["levels"])


def _sum(count: int) -> Floats:
    return np.vstack([np.eye(count - 1), -np.ones(count - 1)])


def _helmert(count: int) -> Floats:
    level, column = np.indices((count, count - 1))
    return np.where(level <= column, -1.0, level * (level == column + 1))


class Contrast(NamedTuple):
    matrix: Callable[[int], Floats]  # for so many levels: a row each, and one column fewer
    meaning: str  # of column j


CONTRASTS = {
    "Sum": Contrast(_sum, "level j less the mean of all the levels"),
    "Helmert": Contrast(_helmert, "level j + 1 less the mean of those before it, over j + 1"),
}
# What R and patsy call each. Treatment is the usual coding, and needs no matrix.
SPELLINGS = {
    spelling: name
    for name in ("Treatment", *CONTRASTS)
    for spelling in (name, name.lower(), f"contr.{name.lower()}")
}


class ContrastCall(Transform):
    """A contrast that is written as a call: Sum()."""

    expressions = ()
    length = 0

    @property
    def constant(self) -> str:
        return self.function


class Treatment(ContrastCall):
    settings: ClassVar[Mapping[str, Setting]] = {
        "reference": Setting(lambda value: not isinstance(value, tuple), 'a level, such as "Bad"')
    }


def tidied(label: str) -> str:
    """Without what is hard to see. A sign that can mean something stays, as in A+, 1.5 and m²."""
    if not label.isascii():
        label = _OTHER_WIDTH.sub(lambda found: unicodedata.normalize("NFKC", found[0]), label)
        label = unicodedata.normalize("NFC", _INVISIBLE.sub("", label)).translate(_TYPOGRAPHY)
    return _LAST_STOP.sub("", " ".join(label.lower().split()))


def difference(one: str, other: str) -> str:
    """How two labels differ that are the same when tidied."""
    if one.lower() == other.lower():
        return "in case alone"
    if _INVISIBLE.sub("", one).lower().split() == _INVISIBLE.sub("", other).lower().split():
        return "only in its spaces, or in a character that does not show"
    return "only in a last stop, or in the form of a letter or sign"


def loosely(labels: pl.Series) -> pl.Series:
    """Without case, spaces and underscores: as much of `tidied` as every database can do."""
    return labels.str.replace_all("[ _]", "").str.to_lowercase()
