"""Functions of one row's numbers, which learn nothing."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from linmod.transforms.evaluator import Evaluator, apply
from linmod.transforms.transform import Setting, Transform, ValueKind, whole_number

FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "expm1": np.expm1,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
}
STEPS: dict[str, Callable[[Any], Any]] = {
    "floor": np.floor,
    "ceiling": np.ceil,
    "trunc": np.trunc,
    "sign": np.sign,
}


class Elementwise(Transform):
    """Any of FUNCTIONS."""

    def kind(self, operands: Sequence[ValueKind]) -> ValueKind:
        keeps_unit = self.function == "abs" and operands[0] in ("days", "seconds")
        return operands[0] if keeps_unit else "number"

    def value(self, rows: Evaluator) -> Any:
        return FUNCTIONS[self.function](rows.value(self.operand))


class Staircase(Transform):
    """Any of STEPS."""

    smooth = False

    def value(self, rows: Evaluator) -> Any:
        return STEPS[self.function](rows.value(self.operand))


class Round(Transform):
    """To the nearer of the two candidates as float64 holds them, and on a tie to the even one."""

    settings: ClassVar[Mapping[str, Setting]] = {
        "digits": Setting(whole_number(15, least=-15), "a whole number from -15 to 15")
    }
    smooth = False

    def value(self, rows: Evaluator) -> Any:
        x, scale = rows.value(self.operand), 10.0 ** self.setting("digits", 0)
        size = np.abs(x)
        steps = np.floor(size * scale)
        down, up = steps / scale, np.ceil(size * scale) / scale
        nearer_down = (size - down < up - size) | ((size - down == up - size) & (steps % 2 == 0))
        return np.where(steps < 1e15, np.copysign(np.where(nearer_down, down, up), x), x)


class Log(Transform):
    settings: ClassVar[Mapping[str, Setting]] = {
        "base": Setting(
            lambda value: type(value) is float and 1 < value < math.inf, "a number above 1"
        )
    }

    @property
    def base(self) -> float:
        return float(self.setting("base", math.e))

    def value(self, rows: Evaluator) -> Any:
        x = rows.value(self.operand)
        exact = {math.e: np.log, 2.0: np.log2, 10.0: np.log10}.get(self.base)
        return exact(x) if exact else np.log(x) / np.log(self.base)


class Power(Transform):
    expressions = ("x", "exponent")

    def value(self, rows: Evaluator) -> Any:
        exponent = self.argument("exponent")
        power = rows.value(exponent) if exponent else self.setting("exponent", None)
        return apply("^", rows.value(self.operand), power)


class AsIs(Transform):
    """I(), inside which operators are arithmetic."""

    takes_text = True

    def kind(self, operands: Sequence[ValueKind]) -> ValueKind:
        return operands[0]

    def value(self, rows: Evaluator) -> Any:
        return rows.value(self.operand)


class Offset(Transform):
    nests = False

    def value(self, rows: Evaluator) -> Any:
        return rows.value(self.operand)
