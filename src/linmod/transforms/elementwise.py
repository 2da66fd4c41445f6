"""Functions of one row's values, which learn nothing."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import polars as pl

from linmod.arrays import Mask
from linmod.errors import LinmodError
from linmod.transforms.evaluator import Evaluator, any_of, apply
from linmod.transforms.kinds import common_kind, kind_of
from linmod.transforms.transform import (
    ANY_NUMBER,
    FLAG,
    Setting,
    Transform,
    ValueKind,
    whole_number,
)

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


class IfElse(Transform):
    """A gap counts only in the test, and in the branch that a row takes."""

    expressions = ("test", "yes", "no")
    takes_text = True
    fills_gaps = True

    def kind(self, operands: Sequence[ValueKind]) -> ValueKind:
        if operands[0] == "text":
            test = self.operand.text
            raise LinmodError(
                f"In {self.text}, the test {test} is text. Compare it with a level, as in "
                f'{test} == "yes".'
            )
        return common_kind(operands[1:])

    def value(self, rows: Evaluator) -> Any:
        test = rows.value(self.operand)
        chosen = np.where(test != 0, *rows.in_one_unit(self.operands[1:]))
        return np.where(np.isnan(test), np.nan, chosen)

    def labels(self, rows: Evaluator) -> pl.Series:
        test, (yes, no) = rows.number(self.operand), map(rows.label, self.operands[1:])
        return yes.zip_with(pl.Series(test != 0), no).set(pl.Series(np.isnan(test)), None)

    def missing(self, rows: Evaluator) -> Mask | None:
        in_test, in_yes, in_no = map(rows.missing, self.operands)
        if in_yes is None and in_no is None:
            return in_test
        test = rows.number(self.operand)
        branches = ((in_yes, np.abs(test) > 0), (in_no, test == 0))
        return any_of([in_test, *(gaps & taken for gaps, taken in branches if gaps is not None)])


class Extreme(Transform):
    """pmin() and pmax()."""

    expressions = (ANY_NUMBER,)
    settings: ClassVar[Mapping[str, Setting]] = {"na.rm": FLAG}

    def kind(self, operands: Sequence[ValueKind]) -> ValueKind:
        return common_kind([*operands, "number"])

    @property
    def fills_gaps(self) -> bool:
        return bool(self.setting("na.rm", False))

    def value(self, rows: Evaluator) -> Any:
        least, most = (np.fmin, np.fmax) if self.fills_gaps else (np.minimum, np.maximum)
        pick = least if self.function == "pmin" else most
        return functools.reduce(pick, rows.in_one_unit(self.operands))

    def missing(self, rows: Evaluator) -> Mask | None:
        gaps = [mask for mask in map(rows.missing, self.operands) if mask is not None]
        return np.logical_and.reduce(gaps) if len(gaps) == len(self.operands) else None


class IsMissing(Transform):
    takes_text = True
    fills_gaps = True
    smooth = False

    def kind(self, operands: Sequence[ValueKind]) -> ValueKind:
        return "logical"

    def value(self, rows: Evaluator) -> Any:
        if kind_of(self.operand, rows.kinds) == "text":
            return rows.label(self.operand).is_null().cast(pl.Float64).to_numpy()
        return np.isnan(rows.number(self.operand)).astype(float)
