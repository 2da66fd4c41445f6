"""The joint test of linear hypotheses, and the covariance of the coefficients."""

from __future__ import annotations

import ast
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from linmod.arrays import Floats
from linmod.design import Design
from linmod.errors import LinmodError, check_share, listing, nearest, quoted
from linmod.estimators.caveats import caveats
from linmod.estimators.contrasts import contrasts, joint_effects
from linmod.estimators.f_test import f_test, why_untested
from linmod.estimators.model import LinearModel
from linmod.inference.coefficients import Estimates
from linmod.result import Result

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.])"
_TOKEN = re.compile(rf"(?P<number>{_NUMBER})|(?P<sign>==|[-+*/()=])|`(?P<name>[^`]+)`(?![\w.:])")
_UNKNOWN = re.compile(r"(?:\([^()]*\)|`[^`]*`|[^-+*/=\s()])+|\S")
_MOST_LISTED = 40
_LONGEST = 20_000
_DEPENDENT = 1e-12


def _tight(text: str) -> str:
    return re.sub(r"[\s`]", "", text)


class Equations:
    def __init__(self, design: Design) -> None:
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

    def parse(self, text: str) -> list[Floats]:
        """Each row has a last entry for the constant. a = b = c gives two, and a alone is a = 0."""
        if len(text) > _LONGEST:
            raise LinmodError(f"A hypothesis may have {_LONGEST:,} characters. Split it up.")
        try:
            with np.errstate(all="ignore"):
                sides = [
                    self._value(ast.parse(side.strip(), mode="eval").body, text)
                    for side in self._arithmetic(text).split("=")
                ]
        except (SyntaxError, RecursionError, MemoryError):
            raise LinmodError(f"{quoted(text)} is not an equation. {self.usage}") from None
        rows: list[Floats] = [left - right for left, right in itertools.pairwise(sides)] or sides
        if not np.isfinite(rows).all():
            raise LinmodError(f"{quoted(text)} divides by zero or overflows. Correct its numbers.")
        if not all(row[:-1].any() for row in rows):
            raise LinmodError(f"{quoted(text)} says nothing of any coefficient. {self.usage}")
        return rows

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
            elif token:
                words.append(token["sign"][0] if token["sign"] else f"{token['number']}")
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
        if rest[0] in "<>!^,;&":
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
            case ast.Name(id=name):
                row[int(name[1:])] = 1.0
            case ast.Constant(value=int(number) | float(number)):
                row[-1] = float(str(number))
            case ast.UnaryOp(op=sign, operand=operand):
                row = self._value(operand, text) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(left=first, op=sign, right=second):
                row = self._combined(
                    self._value(first, text), sign, self._value(second, text), text
                )
            case _:
                raise SyntaxError
        return row

    def _combined(self, left: Floats, sign: ast.operator, right: Floats, text: str) -> Floats:
        if isinstance(sign, ast.Add | ast.Sub):
            return left + right if isinstance(sign, ast.Add) else left - right
        if not right[:-1].any():
            return np.asarray(left * right[-1] if isinstance(sign, ast.Mult) else left / right[-1])
        if isinstance(sign, ast.Mult) and not left[:-1].any():
            return np.asarray(left[-1] * right)
        raise LinmodError(
            f"{quoted(text)} is not linear: a coefficient can be multiplied or divided only by a "
            'number. Write "a = 2 * b" for "a / b = 2", and a:b for an interaction.'
        )


@dataclass(frozen=True)
class HypothesisTest(Result):
    """The F test that all the hypotheses hold. For one, also its left side less its right."""

    _view = "questions_view:hypothesis_test"

    hypotheses: tuple[str, ...]
    df: int
    df_residual: float
    f_value: float
    p_value: float
    estimate: float
    std_error: float
    t_value: float
    conf_low: float
    conf_high: float
    level: float  # of the interval
    notes: tuple[str, ...]


def vcov(model: LinearModel) -> pl.DataFrame:
    model.require("tests", "vcov")
    errors = model.std_errors.copy()
    errors[model.aliased] = np.nan
    matrix = model.inference.covariance_root @ model.inference.covariance_root.T
    np.fill_diagonal(matrix, errors**2)
    matrix[np.isnan(errors)] = matrix[:, np.isnan(errors)] = np.nan
    first = model.first_shown
    names = model.design.names[first:]
    columns = {"name": pl.Series(names, dtype=pl.String)}
    for name, values in zip(names, matrix[first:, first:], strict=True):
        while name in columns:  # a frame cannot hold a name twice
            name += "_"
        columns[name] = pl.Series(values, nan_to_null=True)
    return pl.DataFrame(columns)


def hypothesis_test(model: LinearModel, hypotheses: Sequence[str], level: float) -> HypothesisTest:
    model.require("tests", "A test of hypotheses")
    check_share("level", level)
    equations = Equations(model.design)
    if not hypotheses or not all(isinstance(text, str) for text in hypotheses):
        raise LinmodError(f"Give each hypothesis as text. {equations.usage}")
    parsed = [(text, row) for text in hypotheses for row in equations.parse(text)]
    functions = np.array([row for _, row in parsed])
    if model.design.absorbed and functions[:, 0].any():
        raise LinmodError("The effects after | stand in for the intercept, so it cannot be tested.")
    for (text, row), fine in zip(parsed, contrasts(model, functions).estimable, strict=True):
        if not fine:
            raise _not_estimable(model, text, row)
    needed = _independent(functions, [text for text, _ in parsed])
    found = contrasts(model, functions[needed])
    test = f_test(model, joint_effects(model, found))
    table = Estimates.of(found.estimates, found.std_errors, model.df_tests, level)
    rows = table.rows("estimate", "std_error", "t_value", "conf_low", "conf_high")
    estimate, error, t, low, high = rows[0] if len(rows) == 1 else [math.nan] * 5
    notes = list(caveats(model))
    if len(needed) < len(parsed):
        notes.append("A hypothesis that follows from those before it adds no degree of freedom.")
    if model.rss and math.isnan(test.p_value):
        notes.append(f"F has no p-value: {why_untested(model)}.")
    return HypothesisTest(
        tuple(hypotheses),
        *(test.df, test.df_residual, test.statistic, test.p_value),
        *(estimate, error, t, low, high),
        level,
        tuple(notes),
    )


def _independent(functions: Floats, texts: Sequence[str]) -> list[int]:
    """The rows that do not follow from earlier ones. One that contradicts them is refused."""
    sizes = np.abs(functions[:, :-1]).max(axis=0)
    rows = functions[:, :-1][:, sizes > 0] / sizes[sizes > 0]
    constants, kept = functions[:, -1], list[int]()
    for index, row in enumerate(rows):
        weights = np.linalg.lstsq(rows[kept].T, row)[0]
        if np.linalg.norm(row - weights @ rows[kept]) > _DEPENDENT * np.linalg.norm(row):
            kept.append(index)
        elif abs(constants[index] - weights @ constants[kept]) > 1e-9 * (
            np.abs(weights).sum() * np.abs(constants[kept]).max()
        ):
            raise LinmodError(
                f"{quoted(texts[index])} contradicts the hypotheses before it, so they cannot all "
                "hold. Test them one at a time."
            )
    return kept


def _not_estimable(model: LinearModel, text: str, function: Floats) -> LinmodError:
    relations = contrasts(model, np.diag((function != 0).astype(float))[:-1])
    names = [model.design.names[column] for column in np.flatnonzero(~relations.estimable)]
    return LinmodError(
        f"{quoted(text)} cannot be estimated, since the data cannot tell {listing(names)} from "
        "other columns: see what is aliased in the model's notes. Leave one of those out of the "
        "formula, or test another combination."
    )
