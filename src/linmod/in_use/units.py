"""A model's predictions in the units in which its owner uses them."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from linmod.arrays import Floats
from linmod.estimators.model import LinearModel
from linmod.estimators.response import Response
from linmod.formula.nodes import Name
from linmod.transforms.response import ResponseTransform


@dataclass(frozen=True)
class OwnUnits:
    name: str
    response: Response
    scale: ResponseTransform | None  # the log or root on which the terms add up

    @classmethod
    def of(cls, model: LinearModel) -> OwnUnits:
        response, node = model.response, model.design.terms.response
        name = node.name if isinstance(node, Name) else node.text
        if outcomes := model.design.outcomes:
            name = f"{node.sources[0]} = {outcomes[1]}"
        return cls(
            response.original.column if response.original else name, response, response.transform
        )

    def of_fit(self, predictions: Floats) -> Floats:
        """From what `predict` gives."""
        original = self.response.original
        return original.mean(predictions) if original else predictions

    def mean(self, linear: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return self.of_fit(self.response.mean(linear))

    def slope(self, linear: Floats) -> Floats:
        """The derivative of `mean`."""
        if not (scale := self.response.original):
            return self.response.slope(linear)
        if scale.log_base:
            return np.asarray(scale.log_base * (scale.mean(linear) + scale.shift))
        return np.asarray(2 * (linear + scale.smearing[0]))

    def ratio(self, part: float) -> float:
        """What a part multiplies the prediction or the odds by. NaN where parts do not multiply."""
        base = 1.0 if self.response.has_link else self.scale and self.scale.log_base
        return math.exp(min(base * part, 700)) if base else math.nan
