"""Hypotheses as users write them, turned into functions of the coefficients.

One that is not linear gets its tangent at the estimates, which is the delta method.
"""

import ast
import itertools
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from linmod.arrays import Floats
from linmod.errors import LinmodError, listing, nearest, quoted
from linmod.estimators.model import LinearModel

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.])"

_TOKEN = re.compile(
    rf"(?P<number>{_NUMBER})|(?P<sign>==|[<>]=?|\*\*|[-+*/()=^]|(?:exp|log|sqrt)(?=\s*\())|`(?P<name>[^`]+)`(?![\w.:])"
)
_AS_TERM = re.compile(r"(log|sqrt)\s*\(\s*([^()`]+?)\s*\)")  # may be a term that the model lacks
_UNKNOWN = re.compile(r"(?:\([^()]*\)|`[^`]*`|[^-+*/=<>^\s()])+|\S")

_SPELLED = {"==": "=", "^": "**", "<=": "<", ">=": ">"}
# Each with its derivative.
_FUNCTIONS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "exp": (np.exp, np.exp),
    "log": (np.log, np.reciprocal),
    "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
}
_MOST_LISTED = 40

_LONGEST = 20_000


def _tight(text: str) -> str:
    return re.sub(r"[\s`]", "", text)


class Equations:
    def __init__(self, model: LinearModel) -> None:
        design, self._estimates = model.design, np.append(model.estimates, 1.0)
        self.curved = False  # whether any that it has read is not linear
        self.divisors: list[Floats] = []  # those in them that hold a coefficient
        first = int(not design.intercept)
        self._width, self._names = design.width, design.names[first:]
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._loose: dict[str, list[int]] = defaultdict(list)  # without spaces or backticks
        for column, name in enumerate(self._names, first):
            self._exact[name].append(column)
            self._loose[_tight(name)].append(column)
        if design.intercept:
            self._loose.setdefault("Intercept", [0])

    @property
    def usage(self) -> str:
        example = self._names[-1] if self._names else "x"
        return f'Write an equation in the names of coefficients, such as "{example} = 0".'

    @cached_property
    def _longest(self) -> int:
        return max(map(len, self._loose), default=0)

    def parse(self, text: str) -> tuple[list[Floats], str]:
        """The left sides less the right, each with its constant last; and the sign between them.

        a = b = c gives two rows, and a alone is a = 0.
        """
        if len(text) > _LONGEST:
            raise LinmodError(f"A hypothesis may have {_LONGEST:,} characters. Split it up.")
        arithmetic = self._arithmetic(text)
        signs = re.findall("[=<>]", arithmetic)
        if signs[1:] and set(signs) != {"="}:
            raise LinmodError(
                f"{quoted(text)} is one-sided, so can have only one sign. Split it up."
            )
        try:
            with np.errstate(all="ignore"):
                sides = [
                    self._value(ast.parse(side.strip(), mode="eval").body, text)
                    for side in re.split("[=<>]", arithmetic)
                ]
        except (SyntaxError, RecursionError, MemoryError):
            raise LinmodError(f"{quoted(text)} is not an equation. {self.usage}") from None
        rows: list[Floats] = [left - right for left, right in itertools.pairwise(sides)] or sides
        if not np.isfinite(rows).all():
            raise LinmodError(f"{quoted(text)} has no finite value at the estimates. Correct it.")
        if not all(row[:-1].any() for row in rows):
            raise LinmodError(f"{quoted(text)} says nothing of any coefficient. {self.usage}")
        return rows, signs[0] if signs else "="

    def _arithmetic(self, text: str) -> str:
        """With each name as its column, such as c3, and each number in Python's spelling."""
        words, rest = [], text.strip()
        while rest:
            token = _TOKEN.match(rest)
            spelled = None if token and token["number"] else self._name_at(rest)
            if spelled:
                words.append(f"c{self._column(spelled)}")
            elif token and token["name"]:
                words.append(f"c{self._column(token['name'])}")
            elif (term := _AS_TERM.match(rest)) and _tight(term[2]) in self._loose:
                raise LinmodError(
                    f"The model has no coefficient {quoted(term[0])}. For that function of the "
                    f"coefficient of {term[2]}, write {term[1]}(`{term[2]}`)."
                )
            elif token:
                words.append(_SPELLED.get(token[0], token[0]))
            else:
                raise self._unreadable(text, rest)
            rest = rest[len(spelled or (token[0] if token else "")) :].lstrip()
        return " ".join(words)

    def _name_at(self, text: str) -> str | None:
        found, seen = None, ""
        for end, letter in enumerate(text, 1):
            seen += _tight(letter)
            if len(seen) > self._longest:
                break
            whole = not (letter.isspace() or re.match(r"[\w.:`]", text[end : end + 1]))
            if whole and seen in self._loose:
                found = text[:end]
        return found

    def _column(self, name: str) -> int:
        columns = self._exact.get(name) or self._loose.get(_tight(name))
        if not columns:
            raise self._unknown(name)
        if len(columns) > 1:
            raise LinmodError(
                f"{len(columns)} coefficients are called {quoted(name)}. Rename a column or a "
                "level, and fit again."
            )
        return columns[0]

    def _unreadable(self, text: str, rest: str) -> LinmodError:
        if rest[0] in "!,;&":
            return LinmodError(
                f"In {quoted(text)}, {rest[0]} has no meaning. {self.usage} Give several "
                "hypotheses one after another, each in its own quotes."
            )
        word = _UNKNOWN.match(rest)
        return self._unknown(word[0] if word else rest)

    def _unknown(self, name: str) -> LinmodError:
        close = nearest(name, self._names)
        hint = f" Did you mean {quoted(close)}?" if close else ""
        return LinmodError(
            f"The model has no coefficient {quoted(name)}.{hint} The coefficients are "
            f"{listing(self._names, _MOST_LISTED) or 'none'}."
        )

    def _value(self, node: ast.expr, text: str) -> Floats:
        row: Floats = np.zeros(self._width + 1)
        match node:
            case ast.Name(id=name) if name not in _FUNCTIONS:
                row[int(name[1:])] = 1.0
            case ast.Constant(value=int(number) | float(number)):
                row[-1] = float(str(number))
            case ast.UnaryOp(op=sign, operand=operand):
                row = self._value(operand, text) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(left=first, op=sign, right=second):
                row = self._combined(
                    self._value(first, text), sign, self._value(second, text), text
                )
            case ast.Call(func=ast.Name(id=name), args=[inner]) if name in _FUNCTIONS:
                row = self._through(self._value(inner, text), *_FUNCTIONS[name])
            case _:
                raise SyntaxError
        return row

    def _combined(self, left: Floats, sign: ast.operator, right: Floats, text: str) -> Floats:
        match sign:
            case ast.Add() | ast.Sub():
                return left + right if isinstance(sign, ast.Add) else left - right
            case ast.Div() if not right[:-1].any():
                return np.asarray(left / right[-1])
            case ast.Div():
                self.divisors.append(right)
                return self._product(left, self._through(right, np.reciprocal, lambda x: -1 / x**2))
            case ast.Mult():
                return self._product(left, right)
            case ast.Pow() if not right[:-1].any():
                power = right[-1]
                return self._through(left, lambda x: x**power, lambda x: power * x ** (power - 1))
        raise LinmodError(
            f"In {quoted(text)}, a power must be a number. For e to a power, use exp()."
        )

    def _product(self, left: Floats, right: Floats) -> Floats:
        for one, other in ((left, right), (right, left)):
            if not other[:-1].any():
                return np.asarray(one * other[-1])
        self.curved, (a, b) = True, (left @ self._estimates, right @ self._estimates)
        row = a * right + b * left
        row[-1] -= a * b
        return np.asarray(row)

    def _through(
        self, inner: Floats, function: Callable[[Any], Any], derivative: Callable[[Any], Any]
    ) -> Floats:
        at, row = inner @ self._estimates, np.zeros(len(inner))
        if inner[:-1].any():
            self.curved, row[:-1] = True, derivative(at) * inner[:-1]
        row[-1] = function(at) - row @ self._estimates
        return row
