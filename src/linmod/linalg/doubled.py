"""Double-double arrays: each number is the unevaluated sum of two float64s, about 32 digits.

Sums and products follow Dekker (1971). Matrix products follow Ozaki, Ogita, Oishi and Rump (2012):
operands are cut into slices so short that BLAS multiplies and adds them without rounding.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from linmod.arrays import Floats

LONGEST_SUM = 2**17  # three slices of 18 bits still cover a float64
_SHORT = 500  # terms, that the standard library sums sooner than NumPy would in rounds


def _two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _halves(a: Any) -> tuple[Any, Any]:
    spread = a * (2.0**27 + 1)
    upper = spread - (spread - a)
    return upper, a - upper


def _two_product(a: Any, b: Any) -> tuple[Any, Any]:
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    product = a * b
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2


def _normalized(hi: Any, lo: Any) -> Doubled:
    total = hi + lo
    return Doubled(total, lo - (total - hi))


def _exact_sum(terms: list[float]) -> tuple[float, float]:
    hi = math.fsum(terms)
    return hi, math.fsum([*terms, -hi])


class Doubled:
    """Indexes and broadcasts as a NumPy array does, and mixes with arrays and floats."""

    __slots__ = ("hi", "lo")
    __array_ufunc__ = None  # so that `array + doubled` comes to __radd__

    def __init__(self, hi: Any, lo: Any = None) -> None:
        self.hi: Floats = hi
        self.lo: Floats = np.zeros(np.shape(hi)) if lo is None else lo

    @classmethod
    def difference(cls, left: Floats, right: Floats) -> Doubled:
        return cls(*_two_sum(left, -right))

    @classmethod
    def total(cls, first: Floats, second: Floats, *others: Floats) -> Doubled:
        """The rounding errors are gathered apart, as in `sum_of_products`."""
        hi, lo = _two_sum(first, second)
        for term in others:
            hi, error = _two_sum(hi, term)
            lo += error
        return cls(*_two_sum(hi, lo))

    def __getitem__(self, index: Any) -> Doubled:
        return Doubled(self.hi[index], self.lo[index])

    def __setitem__(self, index: Any, value: Doubled) -> None:
        self.hi[index], self.lo[index] = value.hi, value.lo

    @property
    def T(self) -> Doubled:  # noqa: N802 (NumPy's name)
        return Doubled(self.hi.T, self.lo.T)

    def __neg__(self) -> Doubled:
        return Doubled(-self.hi, -self.lo)

    def __add__(self, other: Doubled | Floats | float) -> Doubled:
        if isinstance(other, Doubled):
            hi, lo = _two_sum(self.hi, other.hi)
            return _normalized(hi, lo + (self.lo + other.lo))
        hi, lo = _two_sum(self.hi, other)
        return _normalized(hi, lo + self.lo)

    __radd__ = __add__

    def __sub__(self, other: Doubled | Floats | float) -> Doubled:
        return self + -other

    def __mul__(self, other: Doubled | Floats | float) -> Doubled:
        if isinstance(other, Doubled):
            hi, lo = _two_product(self.hi, other.hi)
            return _normalized(hi, lo + (self.hi * other.lo + self.lo * other.hi))
        hi, lo = _two_product(self.hi, other)
        return _normalized(hi, lo + self.lo * other)

    __rmul__ = __mul__

    def __truediv__(self, other: Doubled) -> Doubled:
        first = self.hi / other.hi
        product, error = _two_product(other.hi, first)
        left = ((self.hi - product) - error) + (self.lo - other.lo * first)
        return _normalized(first, left / other.hi)

    def scaled(self, power_of_two: Floats) -> Doubled:
        return Doubled(self.hi * power_of_two, self.lo * power_of_two)

    def sqrt(self) -> Doubled:
        first = np.sqrt(self.hi)
        return _normalized(first, (self - Doubled(*_two_product(first, first))).hi / (2 * first))

    def sum(self, axis: int = 0) -> Doubled:
        if self.hi.ndim in (1, 2) and 0 < self.hi.size < _SHORT:
            terms = np.concatenate([self.hi, self.lo], axis).swapaxes(axis, -1)
            with suppress(ValueError, OverflowError):  # infinite terms
                sums = np.array([_exact_sum(row) for row in np.atleast_2d(terms).tolist()])
                return Doubled(*(sums.T if terms.ndim == 2 else sums[0]))
        rest = Doubled(np.moveaxis(self.hi, axis, 0), np.moveaxis(self.lo, axis, 0))
        total = Doubled(np.zeros(rest.hi.shape[1:]))
        while count := len(rest.hi):
            if count % 2:
                total = total + rest[-1]
            rest = rest[: count // 2] + rest[count // 2 : count - count % 2]
        return total


# A float64 array or a Doubled. The summary's algebra is written once for both, and which of the
# two it is given is known only at run time.
Real: TypeAlias = Any


def rounded(value: Real) -> Floats:
    return value.hi if isinstance(value, Doubled) else np.asarray(value)


def zeros_as(kind: Real, shape: int | tuple[int, ...]) -> Real:
    return Doubled(np.zeros(shape)) if isinstance(kind, Doubled) else np.zeros(shape)


def sum_of_products(start: Doubled, terms: Iterable[tuple[Doubled, Any]]) -> Doubled:
    """The rounding errors are gathered apart, as in Ogita, Rump and Oishi's (2005) dot product."""
    hi, lo = start.hi, start.lo
    for factor, values in terms:
        if factor.hi.ndim or factor.lo or abs(factor.hi) != 1:
            product, error = _two_product(factor.hi, values)
            lo = lo + (error + factor.lo * values)
        else:
            product = factor.hi * values
        hi, error = _two_sum(hi, product)
        lo = lo + error
    return Doubled(*_two_sum(hi, lo))


class Slices(NamedTuple):
    """first + second + third + rest, where products among the first three sum exactly."""

    first: Floats
    second: Floats
    third: Floats
    rest: Floats


def sliced(values: Doubled) -> Slices:
    """Cut each row, for sums along the last axis."""
    length = values.hi.shape[-1]
    bits = min(21, (53 - math.ceil(math.log2(max(length, 2)))) // 2)
    _, exponent = np.frexp(np.abs(values.hi).max(axis=-1, keepdims=True))
    # Adding and taking away 1.5 x 2^k rounds to a multiple of 2^(k - 52).
    one = np.ldexp(1.5 * 2.0 ** (52 - bits), exponent)
    two, three = one * 2.0**-bits, one * 4.0**-bits
    first = (values.hi + one) - one
    left = values.hi - first
    second = (left + two) - two
    left -= second
    third = (left + values.lo + three) - three
    left -= third
    left += values.lo
    return Slices(first, second, third, left)


def inner_products(left: Doubled, right: Doubled) -> Doubled:
    """left @ right.T"""
    a, b = sliced(left), sliced(right)
    tail = b.third + b.rest
    small = a.first @ b.rest.T + a.rest @ b.first.T + a.second @ tail.T
    total = Doubled(small + (a.third + a.rest) @ (b.second + tail).T)
    for i, j in ((0, 2), (2, 0), (1, 1), (0, 1), (1, 0), (0, 0)):
        total = total + a[i] @ b[j].T
    return total
