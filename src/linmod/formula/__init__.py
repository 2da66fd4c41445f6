"""R's formula language: text to a tree, and a tree to terms. Nothing here runs as code."""

from linmod.formula.grammar import Formula, parse, parse_expression
from linmod.formula.terms import Term, Terms, expand

__all__ = ["Formula", "Term", "Terms", "expand", "parse", "parse_expression"]
