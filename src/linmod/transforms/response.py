"""Back from a log or square-root response to its own units, by Duan's (1983) smearing."""

from __future__ import annotations

import math

import numpy as np

from linmod.arrays import Floats
from linmod.formula.nodes import Chain, Constant, Name, Node, Unary
from linmod.frozen import frozen, replace
from linmod.transforms.elementwise import AsIs, Log
from linmod.transforms.transform import Transform

_BASES = {"log1p": math.e, "log2": 2.0, "log10": 10.0}


def bare(node: Node) -> Node:
    """Without I() and brackets."""
    while isinstance(node, AsIs) or (isinstance(node, Unary) and node.operator == "("):
        node = node.operand
    return node


def in_own_units(response: Node) -> bool:
    """Whether the response is a column, or a constant multiple of one."""
    match bare(response):
        case Name() | Chain(operands=(Name(), Constant()), operators=("*" | "/",)):
            return True
        case Chain(operands=(Constant(), Name()), operators=("*",)):
            return True
    return False


@frozen
class ResponseTransform:
    column: str
    log_base: float | None  # the logarithm of the base; None for a square root
    shift: float  # added before the transform
    smearing: tuple[float, float] = (1.0, 0.0)  # the means of `smear` over the training residuals

    @classmethod
    def of(cls, response: Node) -> ResponseTransform | None:
        call = bare(response)
        if not isinstance(call, Transform) or call.function not in (*_BASES, "log", "sqrt"):
            return None
        base = call.base if isinstance(call, Log) else _BASES.get(call.function)
        log_base, shift = math.log(base) if base else None, float(call.function == "log1p")
        match bare(call.operand):
            case Name(name=name):
                return cls(name, log_base, shift)
            case (
                Chain(operands=(Name(name), Constant(float(added))), operators=("+",))
                | Chain(operands=(Constant(float(added)), Name(name)), operators=("+",))
            ):
                return cls(name, log_base, shift + added)
            case Chain(operands=(Name(name), Constant(float(taken))), operators=("-",)):
                return cls(name, log_base, shift - taken)
        return None

    def smear(self, residuals: Floats) -> Floats:
        """Per row, the two figures whose means correct a prediction."""
        if self.log_base is None:
            return np.array([residuals, residuals**2])
        return np.array([np.exp(self.log_base * residuals), np.zeros(len(residuals))])

    def smeared(self, first: float, second: float) -> ResponseTransform:
        return replace(self, smearing=(float(first), float(second)))

    def for_normal_errors(self, variance: float) -> ResponseTransform:
        """The same transform, with the smearing of normal errors of this variance."""
        if self.log_base is None:
            return self.smeared(0.0, variance)
        return self.smeared(np.exp(self.log_base**2 * variance / 2), 0.0)

    def apply(self, values: Floats) -> Floats:
        shifted = values + self.shift
        return np.asarray(np.log(shifted) / self.log_base if self.log_base else np.sqrt(shifted))

    def mean(self, fitted: Floats) -> Floats:
        """The mean of the undone (fitted + residual) over the training residuals."""
        first, second = self.smearing
        if self.log_base is None:
            return np.asarray(fitted**2 + 2 * first * fitted + second - self.shift)
        return np.asarray(np.exp(self.log_base * fitted) * first - self.shift)

    def undo(self, values: Floats) -> Floats:
        """The inverse of `apply`, without smearing, as the ends of an interval need it."""
        if self.log_base is None:
            return np.asarray(np.maximum(values, 0) ** 2 - self.shift)
        return np.asarray(np.exp(self.log_base * values) - self.shift)
