"""What mean, scale and poly learn: the start of one family of orthogonal polynomials."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from linmod.arrays import Floats
from linmod.formula.nodes import Call, Node


@dataclass(frozen=True)
class Basis:
    """Stieltjes' recurrence in z = x - mean, for polynomials whose mean square is 1:

    q[j + 1] * spreads[j] = (z - centres[j]) * q[j] - spreads[j - 1] * q[j - 1]
    """

    count: int
    mean: float
    centres: tuple[float, ...] = (0.0,)
    spreads: tuple[float, ...] = ()  # the first is the standard deviation, divided by n

    def steps(self, x: Floats) -> Iterator[Floats]:
        """The right-hand sides: one more than there are spreads, for learning the next."""
        z = x - self.mean
        before, current, last = 0.0 * z, np.ones_like(z), 0.0
        for centre, spread in itertools.zip_longest(self.centres, self.spreads, fillvalue=1.0):
            step = (z - centre) * current - last * before
            yield step
            before, current, last = current, step / spread, spread

    def polynomials(self, x: Floats) -> list[Floats]:
        """As R's poly: each has length 1 over the training rows."""
        pairs = zip(self.spreads, self.steps(x), strict=False)
        return [step / (spread * np.sqrt(self.count)) for spread, step in pairs]


def degree_to_learn(node: Node) -> int | None:
    """How many spreads a node needs; None if it learns nothing."""
    if not isinstance(node, Call):
        return None
    if node.function == "poly":
        return None if node.setting("raw", False) else int(node.setting("degree", 1))
    if node.function == "scale":
        return int(node.setting("scale", True))
    return 0 if node.function == "mean" else None
