"""Columns that are in a fit's way: one refusal names them all, and a formula that works."""

import shlex
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeVar

from linmod.design.planning import has_dot
from linmod.errors import ColumnError, LinmodError
from linmod.formula.grammar import Formula
from linmod.formula.nodes import Chain, Dot, Name, Node, Unary
from linmod.formula.terms import expand, split_effects
from linmod.transforms.parsing import parse_formula

R = TypeVar("R")


def past_obstacles(
    attempt: Callable[[Formula, Mapping[str, str]], R], formula: Formula, *, decide: bool = False
) -> R:
    """What `attempt` gives for a formula, and for columns to leave out of its dot, with reasons.

    A refused column leaves the dot where the formula names it within a function, as the refusal
    advises. With `decide`, so does any that cannot be read.
    """
    left_out: dict[str, str] = {}
    while True:
        try:
            return attempt(formula, left_out)
        except ColumnError as error:
            spare = {
                name: f"it cannot be read. {why.removesuffix('.')}"
                for name, why in error.problems.items()
                if has_dot(formula) and name not in left_out
                if name in formula.predictors.sources
                or (decide and error.unreadable and name not in formula.columns)
            }
            if not spare:
                raise _refusal(attempt, formula, left_out, error) from None
            left_out |= spare


def _refusal(
    attempt: Callable[[Formula, Mapping[str, str]], object],
    formula: Formula,
    left_out: Mapping[str, str],
    error: ColumnError,
) -> LinmodError:
    """Tries the formula without each column that is refused, until none is."""
    problems = error.problems
    while shorter := _without(formula, problems):
        try:
            attempt(parse_formula(shorter), left_out)
        except ColumnError as further:
            if further.problems.keys() <= problems.keys():
                break
            problems = further.problems | problems
        except LinmodError as further:
            return LinmodError(f"{ColumnError(problems)} Besides: {further}")
        else:
            them = "them" if len(problems) > 1 else "it"
            return LinmodError(
                f"{ColumnError(problems)} This formula does without {them}: {shlex.quote(shorter)}"
            )
    return ColumnError(problems)


def _without(formula: Formula, columns: Collection[str]) -> str | None:
    """None where nothing would be left to fit."""
    refused = set(columns)
    named = expand(formula, [])
    using = {text for text, node in named.variables.items() if refused & set(node.sources)}
    effects = tuple(node for node in named.absorbed if refused.isdisjoint(node.sources))
    if not has_dot(formula):
        terms = named.only(term for term in named.terms if using.isdisjoint(term))
        return replace(terms, absorbed=effects).text if terms.terms else None
    side, names = split_effects(formula.predictors)[0], tuple(map(Name, columns))
    labels = [":".join(term) for term in named.terms if using.intersection(term)]
    is_sum = isinstance(side, Chain) and side.operators[0] in "+-"
    if Dot() in (side.children if is_sum else [side]):
        labels = [*(name.text for name in names), *labels]
    else:
        side = _with_dot(side, Unary("(", Chain((Dot(), *names), ("-",) * len(names))))
    after = " | " * bool(effects) + " + ".join(node.text for node in effects)
    return f"{formula.response.text} ~ {' - '.join(dict.fromkeys([side.text, *labels]))}{after}"


def _with_dot(node: Node, dot: Node) -> Node:
    return dot if isinstance(node, Dot) else node.rebuilt(partial(_with_dot, dot=dot))
