"""The algebra of terms: what + - * : / ^ %in% and . stand for."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from linmod import limits
from linmod.errors import LinmodError, option, quoted
from linmod.formula.grammar import Formula
from linmod.formula.nodes import COMPARISONS, Call, Chain, Constant, Dot, Name, Node, Unary
from linmod.frozen import frozen, replace

Term = tuple[str, ...]  # its variables' texts, in the order in which the formula first names them

_Sets = dict[frozenset[int], None]  # an ordered set of terms, each a set of variables' numbers
_MOST_WORK = 3_000_000  # set operations: about a second


@frozen
class Terms:
    response: Node
    intercept: bool
    terms: tuple[Term, ...]  # main effects first, then two-way interactions, and so on
    variables: dict[str, Node]
    offsets: tuple[Node, ...]
    absorbed: tuple[Node, ...] = ()  # the effects after |
    # Both are among the terms of the rows that are fitted. A fitted model has only the first.
    instrumented: tuple[Term, ...] = ()
    instruments: tuple[Term, ...] = ()

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        return (self.response, *self.variables.values(), *self.offsets)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        nodes = (*self.nodes, *self.absorbed)
        return tuple(dict.fromkeys(name for node in nodes for name in node.columns))

    @property
    def absorbed_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for node in self.absorbed for name in node.columns))

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(":".join, self.terms))

    @property
    def exogenous(self) -> tuple[Term, ...]:
        staged = {*self.instrumented, *self.instruments}
        return tuple(term for term in self.terms if term not in staged)

    @property
    def text(self) -> str:
        parts = [*([] if self.intercept else ["0"]), *map(":".join, self.exogenous)]
        parts += [offset.text for offset in self.offsets]
        effects = " + ".join(node.text for node in self.absorbed)
        sides = (" + ".join(map(":".join, one)) for one in (self.instrumented, self.instruments))
        after = filter(None, [effects, " ~ ".join(sides) if self.instrumented else ""])
        return " | ".join([f"{self.response.text} ~ {' + '.join(parts) or '1'}", *after])

    def only(self, terms: Iterable[Term]) -> Terms:
        kept = tuple(terms)
        used = {variable for term in kept for variable in term}
        variables = {text: node for text, node in self.variables.items() if text in used}
        return replace(self, terms=kept, variables=variables)


def expand(formula: Formula, dot: Sequence[str]) -> Terms:
    """The terms of a formula in which `.` stands for the columns `dot`."""
    expansion = _Expansion(dot)
    predictors, absorbed = split_effects(formula.predictors)
    groups = [expansion.terms(predictors, adding=True)]
    intercept = expansion.intercept or bool(absorbed)  # any effect holds a constant
    groups += [expansion.terms(side, adding=True) for side in formula.first_stage]
    texts, offsets = list(expansion.nodes), tuple(expansion.offsets.values())
    ordered = (
        [tuple(map(texts.__getitem__, sorted(one))) for one in sorted(sets, key=len)]
        for sets in groups
    )
    terms, *stage = ([t for t in own if t != (formula.response.text,)] for own in ordered)
    whole = Terms(formula.response, intercept, (), expansion.nodes, offsets, absorbed)
    if not stage:
        _check_not_ivreg(plain := whole.only(terms))
        return plain
    instrumented, instruments = tuple(stage[0]), tuple(t for t in stage[1] if t not in terms)
    if twice := [":".join(term) for term in instrumented if term in (*terms, *instruments)]:
        raise LinmodError(
            f"{twice[0]} is instrumented, so it cannot be an instrument or stand before the | too. "
            "Name it and its interactions only there, as in y ~ x | educ + educ:x ~ z + z:x."
        )
    _check_exogenous([*terms, *instruments], instrumented, expansion.nodes)
    if not (instrumented and instruments):
        raise LinmodError(
            "Name a term to instrument, and an instrument that is none of the other terms, as in "
            "y ~ x | educ ~ z."
        )
    whole = replace(whole, instrumented=instrumented, instruments=instruments)
    return whole.only([*terms, *instrumented, *instruments])


def _check_exogenous(
    others: Sequence[Term], instrumented: Sequence[Term], nodes: Mapping[str, Node]
) -> None:
    """What is made of an instrumented variable shares its correlation with the error."""

    def inputs(term: Term) -> set[str]:
        return {name for text in term for name in nodes[text].inputs}

    for own, other in itertools.product(instrumented, others):
        if inputs(own) <= inputs(other):
            raise LinmodError(
                f"{':'.join(other)} is made of {':'.join(own)}, which is instrumented, so it needs "
                "an instrument too. Move it after the |, as in y ~ x | educ + educ:x ~ z + z:x."
            )


def _check_not_ivreg(terms: Terms) -> None:
    """R's ivreg lists all the exogenous terms after the |, where they would be read as effects.

    A term on both sides shows that, as its own effect would absorb it. One that is there for an
    interaction does not.
    """
    right = [node.text for node in terms.absorbed]
    crossed = {text for term in terms.terms if term[1:] for text in term}
    shared = [label for label in terms.labels if label in right]
    instrumented = [label for label in terms.labels if label not in shared]
    instruments = [label for label in right if label not in shared]
    if instrumented and instruments and (alone := [one for one in shared if one not in crossed]):
        stage = f"{' + '.join(instrumented)} ~ {' + '.join(instruments)}"
        raise LinmodError(
            f"{alone[0]} stands on both sides of the |, as with the instruments of R's ivreg. "
            f"For those, write {terms.response.text} ~ {' + '.join(shared)} | {stage}. To absorb "
            "an effect for each of its values, take it out of the terms."
        )


def split_effects(side: Node) -> tuple[Node, tuple[Node, ...]]:
    """Of `x + z | firm + year`: the terms, and each absorbed effect."""
    if not (isinstance(side, Chain) and side.operators[0] == "|"):
        return side, ()
    terms, effects, *more = side.operands
    if more:
        raise LinmodError(
            "Effects stand after one |, as in y ~ x | firm + year. For instruments, end with a ~ "
            f"between them and what they instrument: y ~ {terms.text} | {effects.text} ~ "
            f"{more[0].text}."
        )
    is_sum = isinstance(effects, Chain) and set(effects.operators) == {"+"}
    found = [_effect(one) for one in (effects.children if is_sum else [effects])]
    return terms, tuple({frozenset(crossed_parts(one)): one for one in found}.values())


def crossed_parts(effect: Node) -> tuple[Node, ...]:
    """Of firm:year, which has a level for each combination."""
    crossed = isinstance(effect, Chain) and set(effect.operators) == {":"}
    return effect.children if crossed else (effect,)


def _effect(node: Node) -> Node:
    match node:
        case Call(function="factor" | "C", arguments=(inner,)):
            return _effect(inner)
        case Chain(operands=operands, operators=("^", *_) | (":", *_)):  # ^ is fixest's spelling
            parts = [part for one in operands for part in crossed_parts(_effect(one))]
            return Chain(tuple(parts), (":",) * (len(parts) - 1))
        case Name() | Call() if node.inputs and Dot() not in node.walk():
            return node
    raise LinmodError(
        f"{quoted(node.text)} cannot be an effect. After |, name columns and join them with +, as "
        "in y ~ x | firm + year, or cross two with a colon. Put a condition inside I(). For "
        "instruments, write y ~ x | educ ~ z."
    )


class _Expansion:
    def __init__(self, dot: Sequence[str]) -> None:
        self._dot = dot
        self._numbers: dict[str, int] = {}
        self._work = 0
        self.nodes: dict[str, Node] = {}
        self.offsets: dict[str, Node] = {}
        self.intercept = True

    def terms(self, node: Node, *, adding: bool) -> _Sets:
        match node:
            case Dot():
                self._spend(20 * len(self._dot))
                return self._checked(
                    dict.fromkeys(self._variable(Name(n)) for n in self._dot), limits.WIDE_COLUMNS
                )
            case Constant(value=float(value)) if value in (0, 1):
                self.intercept = (value == 1) == adding
                return {}
            case Constant():
                raise LinmodError(
                    f"{node.text} is not a term. Put arithmetic inside I(), as in I(2 * x), and a "
                    "column's name in backticks, as in `2024`."
                )
            case Unary(operator="(", operand=Chain(operators=(sign,))) if sign in COMPARISONS:
                pass  # as in R, a comparison in brackets is a variable
            case Unary(operator="(" | "+"):
                return self.terms(node.operand, adding=adding)
            case Unary(operator="-"):
                self.terms(node.operand, adding=not adding)
                return {}
            case Chain(operators=("+" | "-", *_)):
                return self._sum(node, adding)
            case Chain(operators=("^",)):
                return self._power(node, adding)
            case Chain(operators=operators) if set(operators) <= {"*", "/", ":", "%in%"}:
                return self._product(node, adding)
            case Chain(operators=("|", *_)):
                group = node.operands[-1].columns[:1] or ("group",)
                raise LinmodError(
                    f"{quoted(node.text)}: linmod fits no random effects. End the formula with "
                    f"| {Name(group[0]).text} for an intercept per group, or allow for the "
                    f"groups with {option('cluster', group[0])}. Put a condition inside I()."
                )
            case Chain() | Unary():
                raise LinmodError(
                    f"{quoted(node.text)} is not a term. Put a condition or arithmetic inside "
                    "I(), as in y ~ x + I(x > 3)."
                )
            case Call() if node.crossing:
                parts = (self._variable(self._dotless(one)) for one in node.crossing)
                return {frozenset().union(*parts): None}
            case Call(function="offset"):
                if not adding:
                    raise LinmodError(f"{node.text} cannot be taken away. Write offset(-x).")
                self.offsets[self._dotless(node).text] = node
                return {}
        return {self._variable(self._dotless(node)): None}

    def _dotless(self, node: Node) -> Node:
        if any(isinstance(inner, Dot) for inner in node.walk()):
            raise LinmodError(f"`.` cannot stand inside {quoted(node.text)}. Name the column.")
        return node

    def _variable(self, node: Node) -> frozenset[int]:
        self.nodes.setdefault(node.text, node)
        return frozenset([self._numbers.setdefault(node.text, len(self._numbers))])

    def _sum(self, node: Chain, adding: bool) -> _Sets:
        total = self.terms(node.operands[0], adding=adding)
        for operator, operand in node.links:
            if operator == "+":
                total.update(self.terms(operand, adding=adding))
            else:
                for term in self.terms(operand, adding=not adding):
                    total.pop(term, None)
            self._checked(total, limits.WIDE_COLUMNS)
        return total

    def _operand(self, node: Node, whole: Node, adding: bool) -> _Sets:
        if isinstance(node, Call) and node.function == "c":
            raise LinmodError(f"Between terms, %in% nests. For a condition, write I({whole.text}).")
        if isinstance(node, Constant) or any(
            isinstance(inner, Call) and inner.function == "offset" for inner in node.walk()
        ):
            raise LinmodError(
                f"In {quoted(whole.text)}, {quoted(node.text)} cannot be part of an interaction. "
                "Put arithmetic inside I(), and add an offset with +."
            )
        return self.terms(node, adding=adding)

    def _product(self, node: Chain, adding: bool) -> _Sets:
        left = self._operand(node.operands[0], node, adding)
        for operator, operand in node.links:
            right = self._operand(operand, node, adding)
            if operator == "*":
                left = self._checked(left | right | self._interact(left, right))
            elif operator == ":":
                left = self._interact(left, right)
            elif operator == "/":
                left = self._checked(left | self._interact([frozenset().union(*left)], right))
            else:
                left = self._interact(left, [frozenset().union(*right)])
        return left

    def _power(self, node: Chain, adding: bool) -> _Sets:
        base, exponent = node.operands
        terms = self._operand(base, node, adding)
        order = exponent.value if isinstance(exponent, Constant) else None
        alone = len(terms) == 1 and Dot() not in base.walk()
        if alone or type(order) is not float or not order.is_integer() or order < 1:
            raise LinmodError(
                f"In a formula, ^ crosses terms, so {node.text} is not a power. "
                f"Write I({node.text})."
            )
        result = terms
        for _ in range(min(int(order), len(terms)) - 1):
            result = self._interact(terms, result)
        return result

    def _interact(self, left: Iterable[frozenset[int]], right: Iterable[frozenset[int]]) -> _Sets:
        result: _Sets = {}
        for one in left:
            products = [one | other for other in right]
            self._spend(len(products) + sum(map(len, products)) // 8)
            result.update(dict.fromkeys(products))
            self._checked(result)
        return result

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > _MOST_WORK:
            raise LinmodError("The formula is too involved to expand. Write its terms out.")

    def _checked(self, terms: _Sets, most: int = limits.TERMS) -> _Sets:
        if len(terms) > most:
            raise LinmodError(
                f"The formula has more than {most:,} terms, which is the limit. "
                "Name fewer columns, or lower the order of the interactions."
            )
        return terms
