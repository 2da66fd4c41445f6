"""Formula text to a tree, with R's operator precedence."""

import functools
import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import TypeVar

from linmod import limits
from linmod.errors import LinmodError, is_mark, quoted
from linmod.formula.nodes import (
    COMPARISONS,
    WORDS,
    Call,
    Chain,
    Constant,
    Dot,
    Name,
    Node,
    Unary,
    Word,
)
from linmod.frozen import frozen

T = TypeVar("T")

# Makes a call from a function's name and its arguments, each with the name that it was given.
Binder = Callable[[str, Sequence[tuple[str | None, Node]]], Node]

_TOKEN = re.compile(
    r"""
      (?P<packaged> [A-Za-z]+::[A-Za-z][A-Za-z0-9_.]* )
    | (?P<name> (?: [^\W\d] | \.(?![0-9]) ) (?: [\w.] | [^\x00-\x7f\s] )* )
    | (?P<backticked> `(?: [^`\\] | \\. )+` )
    | (?P<number> (?: [0-9]+\.?[0-9]* | \.[0-9]+ ) (?: [eE][+-]?[0-9]+ )? L? )
    | (?P<string> "(?: [^"\\] | \\. )*" | '(?: [^'\\] | \\. )*' )
    | [<>=!]= | \*\* | %(?: in | / )?% | \S
    """,
    re.VERBOSE | re.DOTALL,
)
# Operators that join two sides, from the loosest. ! stands between & and the comparisons, a sign
# binds tighter than all of them, and ^ tighter still.
_LEVELS = (("|",), ("&",), COMPARISONS, ("+", "-"), ("*", "/"), ("%%", "%/%", "%in%"), (":",))
_COMPARING = _LEVELS.index(COMPARISONS)

# What other languages write, by the text at which reading stops.
_HABITS = {
    "$": "Name a column alone, as in y ~ x: the table is given beside the formula.",
    "[": "To choose rows, name the column alone and give subset=. For fixest's | firm[year], a "
    "trend for each firm, add the term factor(firm):year and keep | firm.",
    ",": "Give the formula alone: the table and the options stand beside it.",
    "&": "Write & for 'and', once.",
    "|": "Write | once: before absorbed effects, or inside I() for 'or'.",
    "and ": "Write & for 'and'.",
    "or ": "Write | for 'or', inside I().",
    "in ": 'Write %in%, as in I(g %in% c("a", "b")).',
    "if ": "Write ifelse(test, yes, no).",
    "=": "Write ~ after the response, and == to compare.",
    "%": "Write %% for a remainder, and %/% to divide without one.",
    "/": "Write %/% to divide without a remainder.",
    "~": "Instruments come last, without brackets, as in y ~ x | educ ~ z1 + z2.",
    "{": "Put arithmetic inside I(), as in I(x^2).",
}
_HOW_TO_WRITE = "Write y ~ a + b, and put a name with spaces or signs in backticks: `list price`."


class GrammarError(LinmodError):
    """Text that cannot be read. Its advice is on how to write a formula."""


@frozen
class Formula:
    response: Node
    predictors: Node  # with any effects after |
    first_stage: tuple[Node, ...] = ()  # what is instrumented, and the instruments

    @property
    def sides(self) -> tuple[Node, ...]:
        return self.response, self.predictors, *self.first_stage

    @property
    def text(self) -> str:
        stage = " ~ ".join(side.text for side in self.first_stage)
        return f"{self.response.text} ~ {self.predictors.text}{stage and ' | ' + stage}"

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for side in self.sides for name in side.sources))


def _check_depth(depth: int) -> None:
    if depth > limits.FORMULA_DEPTH:
        raise LinmodError(
            f"The formula nests more than {limits.FORMULA_DEPTH} deep, which is the limit. "
            "Compute the inner part as a column of the data."
        )


def _shallow(node: Node) -> Node:
    _check_depth(node.depth)
    return node


def _word(token: str) -> str:
    """_TOKEN lets any sign beyond ASCII into a name, as `re` has no class for marks."""
    if signs := [sign for sign in re.findall(r"[^\w.:]", token) if not is_mark(sign)]:
        raise LinmodError(
            f"Cannot read the sign {quoted(signs[0])} (U+{ord(signs[0]):04X}) in {quoted(token)}. "
            f"{_HOW_TO_WRITE}"
        )
    return token


def _unquote(token: str) -> str:
    return re.sub(r"\\([\\`'\"])", r"\1", token[1:-1])


class _Parser:
    """Each method reads one construct from the current token on. `depth` counts those around it."""

    def __init__(self, text: str, bind: Binder, saved: bool) -> None:
        self._text, self._bind, self._saved = text, bind, saved
        self._tokens = list(_TOKEN.finditer(text))
        self._words = [*(token[0] for token in self._tokens), "", ""]
        self._at = 0

    def sides(self) -> list[Node]:
        sides = [self._chain(0)]
        while len(sides) < 3 and self._take("~"):
            sides.append(self._chain(0))
        if self._words[self._at]:
            raise self._stuck()
        return [_words_as_names(side) for side in sides]

    def _take(self, *words: str) -> str:
        word = self._words[self._at]
        self._at += word in words
        return word if word in words else ""

    def _expect(self, word: str) -> None:
        if not self._take(word):
            raise self._stuck()

    @property
    def _kind(self) -> str | None:
        return self._tokens[self._at].lastgroup if self._words[self._at] else None

    def _chain(self, depth: int, level: int = 0) -> Node:
        _check_depth(depth)
        if level == len(_LEVELS):
            return self._signed(depth)
        if level == _COMPARING and self._take("!"):
            return _shallow(Unary("!", self._chain(depth + 1, level)))
        operands, operators = [self._chain(depth, level + 1)], []
        while operator := self._take(*_LEVELS[level]):
            operators.append(operator)
            operands.append(self._chain(depth, level + 1))
            if level == _COMPARING:  # a < b < c means nothing
                break
        return _shallow(Chain(tuple(operands), tuple(operators))) if operators else operands[0]

    def _signed(self, depth: int) -> Node:
        _check_depth(depth)
        if sign := self._take("+", "-"):
            return _shallow(Unary(sign, self._signed(depth + 1)))
        base = self._compound(depth + 1) or self._single()
        if self._take("^", "**"):
            return _shallow(Chain((base, self._signed(depth + 1)), ("^",)))
        return base

    def _compound(self, depth: int) -> Node | None:
        """Brackets, a call, or a list or tuple of Python's."""
        word, following = self._words[self._at : self._at + 2]
        if self._kind == "packaged" or (self._kind == "name" and following == "("):
            self._at += 1
            self._expect("(")
            arguments = [] if self._take(")") else self._listed(")", self._argument, depth)
            return _shallow(self._bind(_word(word), arguments))
        if self._take("["):
            items = self._listed("]", self._chain, depth)
        elif self._take("("):
            items = [self._chain(depth)]
            if self._take(")"):
                return _shallow(Unary("(", items[0]))
            self._expect(",")
            items += [] if self._take(")") else self._listed(")", self._chain, depth)
        else:
            return None
        return _shallow(self._bind("c", [(None, item) for item in items]))

    def _listed(self, end: str, read: Callable[[int], T], depth: int) -> list[T]:
        items = [read(depth)]
        while self._take(","):
            items.append(read(depth))
        self._expect(end)
        return items

    def _argument(self, depth: int) -> tuple[str | None, Node]:
        name, following = self._words[self._at : self._at + 2]
        if self._kind != "name" or following != "=":
            return None, self._chain(depth)
        self._at += 2
        return name, self._chain(depth)

    def _single(self) -> Node:
        kind, word = self._kind, self._words[self._at]
        if kind is None:
            raise self._stuck()
        self._at += 1
        if kind == "backticked":
            return Name(_unquote(word), backticks=self._saved)
        if kind == "string":
            return Constant(_unquote(word))
        if kind == "number":
            if not math.isfinite(value := float(word.rstrip("L"))):
                raise LinmodError(f"The number {quoted(word)} in the formula is too large.")
            return Constant(value)
        if word in ("TRUE", "FALSE"):
            return Constant(word == "TRUE")
        if word in WORDS:
            return Word(word)
        return Dot() if word == "." else Name(_word(word))

    def _stuck(self) -> LinmodError:
        text = self._text
        if not self._words[self._at]:
            return LinmodError(
                f"The formula {quoted(text)} ends too soon. Is a bracket open, or a term missing?"
            )
        at = self._tokens[self._at].start()
        advice = [hint for habit, hint in _HABITS.items() if text.startswith(habit, at)]
        return GrammarError(
            f"Cannot read the formula at character {at + 1}, {quoted(text[at : at + 20])}, in "
            f"{quoted(text)}. {' '.join([*advice, _HOW_TO_WRITE])}"
        )


def _words_as_names(node: Node, *, in_calls: bool = False) -> Node:
    """A constant is no term and no response, so there a word such as pi names a column."""
    if isinstance(node, Word) and node.word in WORDS:
        return Name(node.word)
    if isinstance(node, Call) and not in_calls:
        return node
    return node.rebuilt(functools.partial(_words_as_names, in_calls=in_calls))


@functools.lru_cache(maxsize=16)
def _sides(text: str, bind: Binder, saved: bool = False) -> list[Node]:
    if len(text) > limits.FORMULA_LENGTH:
        raise LinmodError(
            f"The formula has {len(text):,} characters, and the limit is "
            f"{limits.FORMULA_LENGTH:,}. Write `.` for all the other columns."
        )
    return _Parser(unicodedata.normalize("NFC", text), bind, saved).sides()


def parse(text: str, bind: Binder) -> Formula:
    """A bare response, such as `Sales` or `log(price)`, stands for `response ~ .`."""
    if not isinstance(text, str) or not text.strip():
        raise LinmodError(f"The formula must be text such as 'y ~ a + b', not {quoted(text)}.")
    if not re.search(r"[~`()]", text) and len(text) <= limits.FORMULA_LENGTH:
        return Formula(Name(unicodedata.normalize("NFC", text.strip())), Dot())
    response, *predictors = _sides(text, bind)
    if not response.columns:
        response = _words_as_names(response, in_calls=True)
    if not response.inputs or Dot() in response.walk():
        raise LinmodError(f"The response {quoted(response.text)} must name a column of the data.")
    if predictors[1:]:
        return _with_instruments(response, *predictors)
    return Formula(response, predictors[0] if predictors else Dot())


def _with_instruments(response: Node, middle: Node, instruments: Node) -> Formula:
    if not (isinstance(middle, Chain) and middle.operators[0] == "|"):
        raise LinmodError(
            "What is instrumented comes after a |. With no other terms, write "
            f"{response.text} ~ 1 | {middle.text} ~ {instruments.text}."
        )
    *parts, instrumented = middle.operands
    if isinstance(instruments, Chain) and instruments.operators[0] == "|":
        raise LinmodError("Instruments come last, after any effects: y ~ x | firm | educ ~ z.")
    if Dot() in (*instrumented.walk(), *instruments.walk()):
        raise LinmodError(
            "`.` cannot stand for instruments, or for what they instrument. Name them."
        )
    predictors = Chain(tuple(parts), middle.operators[1:]) if parts[1:] else parts[0]
    return Formula(response, predictors, (instrumented, instruments))


def parse_expression(text: str, bind: Binder, *, saved: bool = False) -> Node:
    """One side of a formula. In `saved` text, a name keeps backticks that it does not need."""
    sides = _sides(text, bind, saved)
    if len(sides) > 1:
        raise GrammarError(f"{quoted(text)} must be a term, with no ~ in it.")
    return sides[0]
