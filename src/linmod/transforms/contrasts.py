"""Other ways to code a factor than a column for each level but the baseline."""

from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple

import numpy as np

from linmod.arrays import Floats
from linmod.transforms.transform import Setting, Transform

MOST_LEVELS = 200  # as their columns are written out in full, unlike a level's own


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
